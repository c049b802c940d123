"""Goodness of fit and the scale of the errors, for one fit or for arrays of them."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..kernels.records import POISSON, SQUARED, TRUNCATED


def per_degree(chi2: Any, dof: Any) -> Any:
    with np.errstate(all="ignore"):
        return np.where(dof > 0, np.divide(chi2, dof), np.nan)


def explained_share(chi2: Any, spread: Any) -> Any:
    """R², which is undefined for constant data."""
    with np.errstate(all="ignore"):
        return np.where(spread > 0, 1 - np.divide(chi2, spread), np.nan)


def error_variance(loss: int, absolute: bool, chi2: Any, dof: Any, robust: Any) -> Any:
    """The factor on the inverse curvature matrix. Infinite if no scatter is left to estimate it from."""
    if loss == POISSON or (absolute and loss in (SQUARED, TRUNCATED)):
        return 1.0
    if isinstance(chi2, float):
        return np.inf if dof <= 0 else chi2 / dof if loss in (SQUARED, TRUNCATED) else robust
    return np.where(dof <= 0, np.inf, per_degree(chi2, dof) if loss in (SQUARED, TRUNCATED) else robust)


def scaled(inverse: np.ndarray, variance: Any) -> np.ndarray:
    """``inverse * variance``, where a fixed parameter keeps its zeros and an undetermined one its infinity."""
    if np.ndim(variance) == 0 and 0 < variance < np.inf:
        return inverse * variance
    with np.errstate(invalid="ignore"):
        return np.where((inverse == 0) | np.isinf(inverse), inverse, inverse * variance)
