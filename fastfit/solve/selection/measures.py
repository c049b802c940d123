"""How far predictions are from the data, and how far the data are from their own mean."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from ...evaluate.source import CHUNK
from ...problem.measurements import Data
from .folds import Folds


class Measure(NamedTuple):
    """An error is the ``power``-th root of the mean of the points' losses."""

    name: str
    power: int
    loss: Callable[[Any, Any, Any], Any]  # of y, the prediction and sigma


def _deviance(y: Any, fitted: Any, sigma: Any) -> Any:
    from scipy.special import kl_div

    return 2 * np.maximum(kl_div(y, fitted), 0)


SQUARES = Measure("RMSE", 2, lambda y, fitted, sigma: (y - fitted) ** 2)
CHI2 = Measure("RMS of (y - f)/sigma", 2, lambda y, fitted, sigma: ((y - fitted) / sigma) ** 2)
DISTANCE = Measure("mean |y - f|", 1, lambda y, fitted, sigma: abs(y - fitted))
SCALED_DISTANCE = Measure("mean |y - f|/sigma", 1, lambda y, fitted, sigma: abs(y - fitted) / sigma)
DEVIANCE = Measure("root mean deviance", 2, _deviance)


def sigma_of(data: Data) -> np.ndarray | None:
    return data.sigma if data.covariance is None else np.sqrt(data.covariance.diagonal())


def measure_for(losses: Iterable[str], data: Data) -> Measure:
    """What fits under these losses can all be judged by. Outliers would swamp a robust fit's squares."""
    losses, weighted = set(losses), sigma_of(data) is not None
    if losses - {"squared", "poisson"}:
        return SCALED_DISTANCE if weighted else DISTANCE
    return DEVIANCE if losses == {"poisson"} else CHI2 if weighted else SQUARES


class Scatter(NamedTuple):
    spreads: np.ndarray  # the χ² of the best constant, for the training points and the test points of each fold
    rounding: float  # the size of a weighted residual that says nothing about the model


def scatter_of(data: Data, folds: Folds) -> Scatter:
    sigma, omitted, groups = sigma_of(data), folds.omitted, folds.number + 1
    # Moments about a typical value do not cancel, whatever the offset of y.
    some = data.y if omitted is None else data.y[~omitted]
    some = np.sort(some[:: len(some) // 64 + 1])
    middle, moments = float(some[len(some) // 2]), np.zeros((3, groups))
    size = max(CHUNK // 4, groups)
    for first in range(0, data.y.size, size):
        part = slice(first, first + size)
        used = slice(None) if omitted is None else ~omitted[part]
        labels, offsets = folds.labels[part][used].astype(np.intp), np.subtract(data.y[part][used], middle, dtype=float)
        weighted = offsets
        if sigma is not None:
            weights = np.asarray(sigma[part][used], float) ** -2
            moments[0] += np.bincount(labels, weights, groups)
            weighted = weights * offsets
        moments[1] += np.bincount(labels, weighted, groups)
        moments[2] += np.bincount(labels, weighted * offsets, groups)
    if sigma is None:
        moments[0] = [*folds.sizes, folds.used - folds.sizes.sum()]
    others = np.cumsum(moments[:, :0:-1], axis=1)[:, ::-1].copy()
    others[:, 1:] += np.cumsum(moments[:, :-2], axis=1)
    mass, total, squares = np.stack([others, moments[:, :-1]], axis=1)
    spreads = squares - total * (total / mass)
    mass_of_all, _, squares_of_all = moments.sum(axis=1) / folds.used
    rounding = 1e-14 * abs(middle) * mass_of_all**0.5 + 1e-9 * squares_of_all**0.5
    return Scatter(np.where(spreads > 1e-14 * squares, spreads, 0.0), float(rounding))
