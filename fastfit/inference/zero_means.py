"""A fit to counts that is at a bound, because a mean has reached zero.

From there the deviance rises along a line, not a parabola. A limit at which it has risen by z² then lies up to z²
standard errors away, not z.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..evaluate.source import FITTED, RESIDUAL, WEIGHT
from ..records.layouts import AT_BOUND

if TYPE_CHECKING:
    from ..results.result import Result

NO_MEAN = 1e-5  # counts; the solver's barrier leaves about 1e-8


class Slope(NamedTuple):
    move: np.ndarray  # of the parameters off the bound, by one standard error
    straight: float  # the share of the rise over that move that is in proportion to it


def _gradient(result: Result) -> tuple[np.ndarray, float]:
    """That of half the deviance, and the lowest mean."""
    problem, count = result._problem, len(result.names)
    gradient, lowest = np.zeros(count), math.inf
    for table in problem.source.tables(problem.settings, result.params, True):
        table = table[:, table[WEIGHT] != 0]
        means, residuals = table[FITTED], table[RESIDUAL]
        gradient -= table[:count] @ np.divide(residuals, means, out=np.full(len(means), -1.0), where=means > 0)
        lowest = min(lowest, means.min(initial=math.inf))
    return gradient, lowest


def slope_at_zero(result: Result) -> Slope | None:
    """None unless a mean is at zero. Without all the data, the whole rise is taken to be straight."""
    pressed = np.flatnonzero((result._solution.flag == AT_BOUND) & (result.stderr > 0))
    if result.loss != "poisson" or not len(pressed):
        return None
    cov = np.where(np.isfinite(result.cov), result.cov, 0.0)
    if result._shared or result._problem.data is None:
        return Slope(cov[pressed[0]] / result.stderr[pressed[0]], 1.0)
    result._points.check()
    gradient, lowest = _gradient(result)
    reach = math.sqrt(max(gradient @ cov @ gradient, 0.0))
    return Slope(cov @ gradient / reach, min(2 * reach, 1.0)) if lowest < NO_MEAN and reach else None


def further_change(result: Result, multiplier: float) -> np.ndarray:
    """An independent change of the parameters, to add to those of the covariance for limits that many errors out."""
    if multiplier <= 1 or (slope := slope_at_zero(result)) is None:
        return np.zeros(len(result.names))
    straight, rise = slope.straight, multiplier**2
    distance = 2 * rise / (straight + math.sqrt(straight**2 + 4 * (1 - straight) * rise))
    return slope.move * math.sqrt(max(distance**2 / rise - 1, 0.0))
