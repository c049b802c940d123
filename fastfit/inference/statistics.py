"""Goodness of fit and the scale of the errors, for one fit or for arrays of them."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..records.solution import Solution


def per_degree(chi2: Any, dof: Any) -> Any:
    with np.errstate(all="ignore"):
        return np.where(dof > 0, np.divide(chi2, dof), np.nan)


def explained_share(chi2: Any, spread: Any) -> Any:
    """R², which is undefined for constant data."""
    with np.errstate(all="ignore"):
        return np.where(spread > 0, 1 - np.divide(chi2, spread), np.nan)


def is_exact(solution: Solution) -> bool:
    """Whether χ² is lost beside the spread of the data, or beside one parameter's share of the model."""
    outcome, pairs = solution.outcome, zip(solution.params.tolist(), solution.inverse.diagonal().tolist(), strict=True)
    return outcome.chi2 <= 1e-26 * outcome.spread or any(
        outcome.chi2 * unit < 1e-29 * p * p for p, unit in pairs if unit > 0
    )


def scaled(inverse: np.ndarray, variance: Any) -> np.ndarray:
    """``inverse * variance``, where a fixed parameter keeps its zeros and an undetermined one its infinity."""
    if isinstance(variance, float) and 0 < variance < np.inf:
        return inverse * variance
    with np.errstate(invalid="ignore"):
        return np.where((inverse == 0) | np.isinf(inverse), inverse, inverse * variance)
