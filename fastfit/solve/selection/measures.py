"""How far predictions are from the data, and how far the data are from their own mean."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ...evaluate.source import CHUNK
from ...problem.measurements import Data
from ...problem.objectives.squares import Measure, Squares
from .folds import Folds


def measure_for(objectives: Iterable[Squares], data: Data) -> Measure:
    """What fits under these objectives can all be judged by: the measure that they share, a robust one, or squares."""
    objectives, weighted = list(objectives), data.errors() is not None
    measures = {each.measure(weighted) for each in [each for each in objectives if each.robust] or objectives}
    return measures.pop() if len(measures) == 1 else Squares().measure(weighted)


class Scatter(NamedTuple):
    spreads: np.ndarray  # the χ² of the best constant, for the training points and the test points of each fold
    rounding: float  # the size of a weighted residual that says nothing about the model


def scatter_of(data: Data, folds: Folds) -> Scatter:
    sigma, omitted, groups = data.errors(), folds.omitted, folds.number + 1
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
