"""`Result.interval`."""

from __future__ import annotations

import warnings
from typing import TYPE_CHECKING, Any

import numpy as np

from ..problem.options import one_of
from ..records.errors import FitWarning
from .bias import allow_for_bias
from .bootstrap import bootstrap_limits
from .levels import multiplier, read_level
from .profiles import is_quadratic, profile_limits, require_likelihood
from .propagation import require_covariance
from .zero_means import further_change

if TYPE_CHECKING:
    from ..results.result import Result


def _covariance_limits(result: Result, level: float) -> np.ndarray:
    times = multiplier(result, level)
    errors = np.hypot(result.stderr, further_change(result, times))
    half = np.multiply(errors, times, out=np.zeros_like(errors), where=errors != 0)
    return np.stack([result.params - half, result.params + half], axis=1)


def _parabola_limits(result: Result, level: float) -> np.ndarray:
    if endless := result._named(np.isinf(result.stderr)):
        message = f"the limits of {', '.join(endless)} do not exist: the profile never rises that far"
        warnings.warn(message, FitWarning, stacklevel=4)
    return _covariance_limits(result, level)


def interval(result: Result, level: float, method: str, **options: Any) -> np.ndarray:
    level, method = read_level(level), one_of(method, "method", ("covariance", "profile", "bootstrap"))
    for name in options:
        if method != "bootstrap" or name not in ("samples", "seed"):
            raise TypeError(f"{name} is not an option of method={method!r}; only 'bootstrap' has samples and seed")
    if method == "bootstrap":
        limits = bootstrap_limits(result, level, **options)
    elif method == "covariance":
        require_covariance(result)
        limits = _covariance_limits(result, level)
    else:
        require_likelihood(result)
        limits = (
            _parabola_limits(result, level)
            if is_quadratic(result)
            else profile_limits(result, multiplier(result, level))
        )
    return allow_for_bias(result, limits, level, method)
