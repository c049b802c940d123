"""`Result.interval`."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np

from ..problem.options import one_of
from ..records.errors import FitWarning
from .bias import allow_for_bias
from .bootstrap import bootstrap_limits
from .estimate import Estimate
from .global_profiles import global_limits
from .levels import further_change, multiplier, multipliers, read_level
from .profiles import is_quadratic, profile_limits, require_likelihood
from .propagation import require_covariance


def _covariance_limits(estimate: Estimate, level: float) -> np.ndarray:
    errors = np.hypot(estimate.stderr, further_change(estimate, multiplier(estimate, level)))
    half = np.multiply(errors, multipliers(estimate, level), out=np.zeros_like(errors), where=errors != 0)
    return np.stack([estimate.params - half, estimate.params + half], axis=1)


def _parabola_limits(estimate: Estimate, level: float) -> np.ndarray:
    if endless := estimate.fit.named(np.isinf(estimate.stderr)):
        message = f"the limits of {', '.join(endless)} do not exist: the profile never rises that far"
        warnings.warn(message, FitWarning, stacklevel=4)
    return _covariance_limits(estimate, level)


def interval(estimate: Estimate, level: float, method: str, **options: Any) -> np.ndarray:
    level, method = read_level(level), one_of(method, "method", ("covariance", "profile", "bootstrap"))
    for name in options:
        if method != "bootstrap" or name not in ("samples", "seed"):
            raise TypeError(f"{name} is not an option of method={method!r}; only 'bootstrap' has samples and seed")
    if method == "bootstrap":
        limits = bootstrap_limits(estimate, level, **options)
    elif method == "covariance":
        require_covariance(estimate)
        limits = _covariance_limits(estimate, level)
    elif estimate.fit.batch:
        limits = global_limits(estimate, level, np.ones(len(estimate.names), bool))
    else:
        require_likelihood(estimate)
        limits = _parabola_limits(estimate, level) if is_quadratic(estimate) else profile_limits(estimate, level)
    return allow_for_bias(estimate, limits, level, method)
