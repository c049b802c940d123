"""A calibration curve read backwards: the x at which it reaches a y, and the error of that x."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy.optimize.elementwise import find_root

from ..problem.arrays import as_real, with_nan
from ..problem.parameters import takes_table
from ..records.errors import FitWarning
from ..records.settings import EPSILON
from .estimate import Estimate
from .propagation import covariance_root, curve_errors, require_covariance

GRID = 1025  # points over the data, on which the curve must not turn
OUTWARD = np.geomspace(1e-3, 1e15, 1500)  # in spans of the data: where it is followed beyond them
INWARD = np.geomspace(1, 1e-300, 3000)  # of an end of the data: where it is followed towards zero
ROUNDING = 1e-11  # of its values: a fall that is no turn
FIRST_STEP, SHORTER, TINY = 2e-3, 8, 1e-300  # of the differences for its slope: in spans, their ratio, and the least
AGREED, NEAR = 1e-6, 1e-2  # relative changes of that slope

Curve = Callable[[np.ndarray], np.ndarray]


def _values(estimate: Estimate, x: np.ndarray) -> np.ndarray:
    with np.errstate(all="ignore"):
        return estimate.predict(x.ravel()).reshape(x.shape)


def _grid_over_data(estimate: Estimate) -> np.ndarray:
    sample = estimate.sample_x
    if type(sample) is tuple and len(sample) == 1 and takes_table(estimate.curve.model):
        (sample,) = sample
    if sample is None or type(sample) is tuple or estimate.is_complex:
        raise ValueError("inverse needs a real curve of one predictor")
    low, high = sample.min(), sample.max()
    if low == high:
        raise ValueError("inverse needs data at more than one x")
    decades: Any = np.geomspace(low or 1e-12 * high, high, GRID) if low >= 0 else []
    return np.unique(np.concatenate([np.linspace(low, high, GRID), sample, decades]))


def _require_pointwise(estimate: Estimate, grid: np.ndarray) -> None:
    with np.errstate(all="ignore"):
        whole, some = estimate.predict(grid), estimate.predict(grid[len(grid) // 3 :: 2])
    if whole.shape != grid.shape:
        raise ValueError("inverse needs a curve with one value for each x")
    slack = 1e-6 * np.ptp(whole[np.isfinite(whole)]) + ROUNDING * abs(some)
    if (abs(whole[len(grid) // 3 :: 2] - some) > slack).any():
        raise ValueError("inverse needs a curve whose value at one x does not depend on the others, as this one's does")


def _followed(curve: Curve, x: np.ndarray, value: float, size: float) -> tuple[np.ndarray, np.ndarray]:
    """As far along x as the curve is finite and goes on rising from that value."""
    try:
        values = curve(x)
    except (ArithmeticError, ValueError):  # somewhere out there its domain ends
        if len(x) == 1:
            return x[:0], x[:0]
        near, values = _followed(curve, x[: len(x) // 2], value, size)
        far = _followed(curve, x[len(near) :], values[-1], size) if len(near) == len(x) // 2 else (x[:0], x[:0])
        return np.append(near, far[0]), np.append(values, far[1])
    with np.errstate(all="ignore"):
        rising = np.isfinite(values) & (values >= np.fmax.accumulate(np.append(value, values))[:-1] - ROUNDING * size)
    count = len(x) if rising.all() else int(rising.argmin())
    return x[:count], values[:count]


def _beyond(end: float, span: float) -> np.ndarray:
    """Points from an end of the data outward, in the direction of the span, with all the decades on the way to zero."""
    points = np.concatenate([end + span * OUTWARD, np.append(end * INWARD, 0.0) if end * span < 0 else []])
    points = np.unique(points[np.isfinite(points) & (points != end)])
    return points if span > 0 else points[::-1]


def _table(curve: Curve, grid: np.ndarray, values: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of a rising curve, extended beyond the data where that is needed to reach the targets."""
    span, size = grid[-1] - grid[0], abs(values).max()
    if (targets > values[-1]).any():
        further, higher = _followed(curve, _beyond(grid[-1], span), values[-1], size)
        grid, values = np.append(grid, further), np.append(values, higher)
    if (targets < values[0]).any():
        further, lower = _followed(lambda x: -curve(x), _beyond(grid[0], -span), -values[0], size)
        grid, values = np.append(further[::-1], grid), np.append(-lower[::-1], values)
    return grid, np.maximum.accumulate(values)


def _roots(curve: Curve, grid: np.ndarray, values: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """NaN where the table does not reach a target, or the curve jumps over it."""
    reached = (values[0] <= targets) & (targets <= values[-1])
    above = np.searchsorted(values, targets[reached]).clip(1)
    x, slack = np.full(targets.shape, np.nan), 1e-6 * (values[above] - values[above - 1])
    if reached.any():
        found = find_root(lambda x, y: curve(x) - y, (grid[above - 1], grid[above]), args=(targets[reached],))
        misses, ends = abs(np.array(found.f_bracket)), np.array(found.bracket)
        nearest = np.where(misses[0] < misses[1], ends[0], ends[1])
        blur = 1e7 * slack * EPSILON * abs(nearest) / (grid[above] - grid[above - 1]) + ROUNDING * abs(targets[reached])
        x[reached] = np.where(misses.min(axis=0) <= slack + blur, nearest, np.nan)
    return x


def _slopes(curve: Curve, x: np.ndarray, grid: np.ndarray, span: float) -> np.ndarray:
    """By ever shorter central differences, until two agree, or have come near and rounding parts them again."""
    step, going = FIRST_STEP * np.maximum(span, 1e-3 * abs(x)), np.arange(len(x))
    best, last, doubt = np.full(len(x), np.nan), np.full(len(x), np.nan), np.full(len(x), np.inf)
    while len(going):
        left, right = np.maximum(x[going] - step[going], grid[0]), np.minimum(x[going] + step[going], grid[-1])
        slope = (curve(right) - curve(left)) / (right - left)
        change = abs(slope / last[going] - 1)
        better = change < doubt[going]
        best[going[better]], doubt[going[better]], last[going] = slope[better], change[better], slope
        step /= SHORTER
        going = going[(doubt[going] > np.where(better, AGREED, NEAR)) & (step[going] > EPSILON * abs(x[going]) + TINY)]
    return np.where(np.isnan(best), last, best)


def _read(estimate: Estimate, y: Any, sigma: Any) -> tuple[np.ndarray, np.ndarray]:
    targets = with_nan(*as_real(estimate.units.new_y(y), "y")).astype(float)
    errors = np.zeros(()) if sigma is None else with_nan(*as_real(estimate.units.sigma(sigma), "sigma"))
    if (errors < 0).any():
        raise ValueError("sigma is the error of y, and cannot be negative")
    try:
        targets, errors = np.broadcast_arrays(targets, errors)
    except ValueError:
        raise ValueError(f"sigma has shape {errors.shape}; give one value, or the shape of y {targets.shape}") from None
    return targets, errors


def _rising(estimate: Estimate) -> tuple[float, np.ndarray, np.ndarray]:
    """The sign that makes the curve rise, a grid over the data, and its values there with that sign."""
    _require_pointwise(estimate, grid := _grid_over_data(estimate))
    values = _values(estimate, grid)
    grid, values = grid[np.isfinite(values)], values[np.isfinite(values)]
    values = (sign := 1.0 if values[-1] >= values[0] else -1.0) * values
    if (turned := values < np.maximum.accumulate(values) - ROUNDING * abs(values).max()).any():
        turn = grid[1 + np.argmax(np.diff(np.sign(np.diff(values))) != 0)] if turned[1] else grid[turned.argmax() - 1]
        raise ValueError(f"the curve is not monotonic over the data, as it turns near x = {turn:.4g}; fit one side")
    if values[-1] == values[0]:
        raise ValueError("the curve is flat, so no y tells of an x")
    return sign, grid, values


def _signed(estimate: Estimate, sign: float, x: np.ndarray) -> np.ndarray:
    return sign * _values(estimate, x)


def inverse(estimate: Estimate, y: Any, sigma: Any) -> tuple[Any, Any]:
    require_covariance(estimate)
    targets, errors = _read(estimate, y, sigma)
    sign, grid, values = _rising(estimate)
    curve, span, basis = partial(_signed, estimate, sign), grid[-1] - grid[0], estimate.stable or estimate
    grid, values = _table(curve, grid, values, sign * targets)
    x, stderr = _roots(curve, grid, values, sign * targets), np.full(targets.shape, np.nan)
    if (found := ~np.isnan(x)).any():
        with np.errstate(all="ignore"):
            of_curve = curve_errors(basis, basis.jacobian(x[found]), covariance_root(basis))
            stderr[found] = np.hypot(of_curve, errors[found]) / abs(_slopes(curve, x[found], grid, span))
    if (missed := ~found & ~np.isnan(targets)).any():
        message = f"the curve does not reach y = {targets[missed][0]:g} ({missed.sum()} in all), so that x is NaN"
        warnings.warn(message, FitWarning, stacklevel=3)
    return (x, stderr) if x.ndim else (float(x), float(stderr))
