"""`Result.interval`."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..problem.options import one_of
from .bias import allow_for_bias
from .bootstrap import bootstrap_limits
from .default_limits import within_domain
from .estimate import Estimate
from .global_profiles import global_limits
from .levels import further_change, multiplier, multipliers, read_level
from .profiles import Remarks, is_quadratic, profile_limits, require_likelihood
from .propagation import require_covariance


def symmetric_limits(estimate: Estimate, level: float) -> np.ndarray:
    errors = np.hypot(estimate.stderr, further_change(estimate, multiplier(estimate, level)))
    half = np.multiply(errors, multipliers(estimate, level), out=np.zeros_like(errors), where=errors != 0)
    limits = np.stack([estimate.params - half, estimate.params + half], axis=1)
    return allow_for_bias(estimate, limits, level, "covariance")


def _profile_limits(estimate: Estimate, level: float, wanted: np.ndarray, remarks: Remarks) -> np.ndarray:
    if estimate.fit.batch:
        return allow_for_bias(estimate, global_limits(estimate, level, wanted, remarks), level, "profile")
    require_likelihood(estimate)
    if not is_quadratic(estimate):
        return allow_for_bias(estimate, profile_limits(estimate, level, wanted, remarks), level, "profile")
    if endless := estimate.fit.named(np.isinf(estimate.stderr)):
        remarks.endings.append(f"the limits of {', '.join(endless)} do not exist: the profile never rises that far")
    return symmetric_limits(estimate, level)


def read_method(method: Any, options: dict[str, Any]) -> str:
    one_of(method, "method", ("auto", "covariance", "profile", "bootstrap"))
    for name in options:
        if method != "bootstrap" or name not in ("samples", "seed"):
            raise TypeError(f"{name} is not an option of method={method!r}; only 'bootstrap' has samples and seed")
    return str(method)


def find_limits(
    estimate: Estimate, level: float, method: str, remarks: Remarks, wanted: Any = None, **options: Any
) -> np.ndarray:
    """Only those of the ``wanted`` parameters need be right. By default all are."""
    wanted = np.ones(len(estimate.names), bool) if wanted is None else wanted
    if method == "bootstrap":
        return allow_for_bias(estimate, bootstrap_limits(estimate, level, **options), level, method)
    if method == "profile":
        return _profile_limits(estimate, level, wanted, remarks)
    require_covariance(estimate)
    if method == "auto" and (saved := estimate.saved_limits(level)) is not None:
        return saved
    limits = symmetric_limits(estimate, level)
    return limits if method == "covariance" else within_domain(estimate, level, limits, wanted, remarks)


def interval(estimate: Estimate, level: float, method: str, **options: Any) -> np.ndarray:
    remarks = Remarks([], [])
    limits = find_limits(estimate, read_level(level), read_method(method, options), remarks, **options)
    remarks.warn(stacklevel=3)
    return limits
