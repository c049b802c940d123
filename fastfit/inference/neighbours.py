"""The correlation of residuals that are neighbours along the curve.

Which points are neighbours must not depend on their noise, or a sound fit would show a pattern. So ties have no
order, and a point whose x holds noise is placed at its foot on the curve.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..evaluate.source import FITTED
from ..problem.far_points import predictors_of
from ..records.layouts import INPUTS
from ..records.settings import Settings
from .estimate import Estimate

SLIDES = 3  # Gauss-Newton steps toward a foot
MOST_COORDINATES = 5  # of an implicit curve: the terms of a conic
NEAR = 0.3  # in spreads of each predictor: points that lie farther from an implicit curve do not trace it
SMALL_STEP = 1e-4  # of a predictor's spread, for the slope of an implicit curve


class Pattern(NamedTuple):
    correlation: float = np.nan
    pairs: int = 0
    expected: float = 0.0  # of a sound fit: with errors in x, more points fall outside a bend than inside


def _picked(values: Any, index: np.ndarray | None) -> np.ndarray:
    return np.asarray(values.reshape(-1) if index is None else values.flat[index], float)


def _model(estimate: Estimate, index: np.ndarray | None) -> Callable[[np.ndarray], np.ndarray]:
    """The curve at the sampled points, as a function of a row for each predictor."""
    problem, params = estimate.problem, estimate.params
    traced, x = problem.traced, problem.data.x

    def compiled(places: np.ndarray) -> np.ndarray:
        assert traced is not None
        source = (problem.source if index is None else problem.source.take(index)).unweighted()
        for column, predictor in enumerate(traced.predictors, INPUTS):
            if predictor is not None:
                source.columns[column] = places[predictor]
        return source.row(Settings(), params, FITTED)

    def called(places: np.ndarray) -> np.ndarray:
        moved = tuple(places.reshape(len(x), *x[0].shape)) if type(x) is tuple else places.T
        return estimate.curve.values(moved, params).reshape(-1)

    return compiled if traced is not None and traced.symbolic and problem.source.pointwise else called


def _feet(model: Any, x: np.ndarray, y: np.ndarray, errors: np.ndarray, sigma: Any) -> tuple[np.ndarray, np.ndarray]:
    """Each point's nearest place on the curve, and the mean residual that the bend there makes of the noise."""
    steps, shifts = np.eye(len(x))[:, :, None] * errors, np.zeros_like(x)
    for _ in range(SLIDES):
        feet = x + shifts * errors
        value, above, below = model(feet), *(np.array([model(feet + s * step) for step in steps]) for s in (1, -1))
        tilts = 0.5 * (above - below)
        variance = sigma**2 + (tilts**2).sum(axis=0)
        moved = tilts * (y - value + (tilts * shifts).sum(axis=0)) / variance
        shifts = np.where(np.isfinite(moved), moved, shifts)
    bends = ((above + below - 2 * value) * (1 - tilts**2 / variance)).sum(axis=0) / np.sqrt(variance)
    return x + shifts * errors, np.clip(np.nan_to_num(0.5 * bends), -1, 1)


def _standardised(rows: np.ndarray) -> np.ndarray:
    spreads = rows.std(axis=1, keepdims=True)
    return np.asarray(rows / np.where(spreads > 0, spreads, 1))


def _along_curve(x: np.ndarray, fitted: np.ndarray) -> np.ndarray:
    """x; or the order of the data if that is a far shorter way, as it is round a curve with two branches."""
    path = _standardised(np.array([x, fitted]))
    return x if abs(np.diff(path[:, np.argsort(x)])).sum() <= 2 * abs(np.diff(path)).sum() else np.arange(len(x))


def _in_order(residuals: np.ndarray, along: np.ndarray) -> tuple[float, int]:
    """1 - d/2, for the d of Durbin and Watson, averaged over all the orders of points that tie."""
    _, groups, sizes = np.unique(along, return_inverse=True, return_counts=True)
    means, squares = (np.bincount(groups, values) / sizes for values in (residuals, residuals**2))
    products = np.sum(sizes * means**2 - squares) + means[1:] @ means[:-1] + 0.5 * (squares[0] + squares[-1])
    return float(products / (sizes @ squares + 1e-300)), len(residuals) - 1


def _as_quadratic(x: np.ndarray, y: np.ndarray) -> Callable[[np.ndarray], np.ndarray] | None:
    """y as a function of several predictors, if it is one, such as 0 or x² + y². It then holds no noise of its own."""
    pairs = np.triu_indices(len(x) + 1)
    if not 1 < len(x) <= MOST_COORDINATES or len(y) <= len(pairs[0]):
        return None
    middle, spread = x.mean(axis=1, keepdims=True), x.std(axis=1, keepdims=True) + 1e-300

    def terms(places: np.ndarray) -> np.ndarray:
        factors = np.vstack([np.ones(places.shape[1]), (places - middle) / spread])
        return np.asarray(factors[pairs[0]] * factors[pairs[1]]).T

    weights = np.linalg.lstsq(terms(x), y)[0]
    exact = abs(terms(x) @ weights - y).max() <= 1e-12 * abs(y).max()
    return (lambda places: terms(places) @ weights) if exact else None


def _among_nearest(residuals: np.ndarray, places: np.ndarray) -> tuple[float, int]:
    """Over the pairs that each point makes with the two nearest to it. A repeated point counts once."""
    from scipy.spatial import KDTree

    places, first = np.unique(_standardised(places).T, axis=0, return_index=True)
    if len(places) < 3:
        return 0.0, 0
    nearest = KDTree(places).query(places, 3)[1]
    pairs = np.unique(np.sort(np.concatenate([nearest[:, :2], nearest[:, ::2]])), axis=0)
    left, right = residuals[first][pairs.T]
    return float(2 * left @ right / (left @ left + right @ right + 1e-300)), len(pairs)


def pattern_of(estimate: Estimate, index: Any, kept: np.ndarray, fitted: np.ndarray, residuals: np.ndarray) -> Pattern:
    """Of the ``kept`` points among those at ``index``, or among all if that is None."""
    data, expected = estimate.problem.data, 0.0
    x = np.array([_picked(row, index) for row in predictors_of(data.x, data.y.size)])
    y, model = _picked(data.y, index), _model(estimate, index)
    implicit = _as_quadratic(x[:, kept], y[kept]) if len(x) else None  # as in f(x, y) = 0
    if data.sigma_x is not None and len(x) == len(data.sigma_x):
        errors = estimate.scale * np.array([_picked(each, index) for each in (*data.sigma_x, data.sigma)])
        x, bends = _feet(model, x, y, errors[:-1], errors[-1])
        expected = float(np.mean(bends[kept] ** 2))
    elif implicit:
        spread = x[:, kept].std(axis=1, keepdims=True)
        feet = _feet(lambda places: model(places) - implicit(places), x, 0 * y, SMALL_STEP * spread, 0.0)[0]
        x, implicit = feet, implicit if (abs(feet - x)[:, kept].mean(axis=1) <= NEAR * spread.T).all() else None
    residuals, fitted = residuals[kept], fitted[kept]
    if implicit:
        return Pattern(*_among_nearest(residuals, x[:, kept]), expected)
    as_given = np.sum(np.array(data.shape) > 1) > 1 or np.ptp(y[kept]) == 0
    along = _along_curve(x[0, kept], fitted) if len(x) == 1 else np.arange(len(fitted)) if as_given else fitted
    return Pattern(*_in_order(residuals, along), expected)
