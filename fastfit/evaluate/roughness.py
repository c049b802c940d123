"""The noise in a plain Python model's own values, as an adaptive integrator or a root finder leaves it.

Along a short line, ever higher differences of a smooth function fall away, and those of noise level off: Moré and
Wild, "Estimating computational noise" (2011).
"""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from ..records.layouts import LOWER, UPPER
from ..records.solution import Solution
from ..records.solver_state import Solver

Call = Callable[[np.ndarray], np.ndarray]

ORDERS = (4, 5, 6)  # of the differences
LEVEL_OFF = 3.0  # the factor within which they then agree
# The spacing is the less of so many standard errors and such a share of a parameter. An integrator's error is smooth
# over short moves, and yet steep enough to spoil the slopes; so the longer comes first.
SPACINGS = ((3.0, 1e-2), (0.3, 1e-3), (0.03, 1e-4))
NOISY_SHARE = 0.25  # of the points. A kink or a jump of the model itself is at fewer
IN_SCATTERS, IN_NOISES = 2.0, 10.0  # the effect of a secant's step: in scatters of a point, and in the model's noise
STRAIGHT = 0.02  # of the spread of the values: the largest such effect, over which the model is still nearly straight
FIRST_SHARE = 0.005  # of a parameter, for that step, where the fit has no errors yet
ADJUSTMENTS, MOST_ADJUSTED, CLOSE = 3, 10.0, 3.0  # of the step; the largest factor; and one that is not needed
FAILED_STEPS = 2  # since one gained a variance: more than these suggest noise


def _noise_along(values: np.ndarray) -> float:
    """0 unless the differences of these rows level off."""
    sizes = [
        np.quantile(abs(np.diff(values, order, axis=0)).max(axis=0), 1 - NOISY_SHARE)
        / math.comb(2 * order, order) ** 0.5
        for order in ORDERS
    ]
    return float(min(sizes)) if max(sizes) < LEVEL_OFF * min(sizes) else 0.0


def _errors(solution: Solution) -> np.ndarray:
    """The standard errors, by the scatter that the fit leaves."""
    return np.sqrt(solution.inverse.diagonal() * solution.outcome.chi2 / max(solution.outcome.dof, 1))


def in_errors(solution: Solution, point: np.ndarray) -> float:
    """How far the point lies from the fit, in the parameter where that is most."""
    moves = abs(solution.params - point)
    return float((moves[moves > 0] / _errors(solution)[moves > 0]).max(initial=0.0))


def measure_roughness(call: Call, solution: Solution, bounds: np.ndarray) -> float:
    """The relative noise of the values near this fit, or 0 if none shows."""
    params, (_, lower, upper), points = solution.params, bounds, max(ORDERS) + 2
    for times, share in SPACINGS:
        step = np.fmin(np.fmin(times * _errors(solution), share * abs(params)), (upper - lower) / points)
        first = np.clip(params - step * (points - 1) / 2, lower, upper - step * points)  # a fit stalls beside a jump
        values = np.array([call(first + turn * step).copy() for turn in range(points)])
        values = values[:, np.isfinite(values).all(axis=0)]
        if values.any() and (noise := _noise_along(values)):
            return noise / float(np.sqrt(np.mean(values**2)))
    return 0.0


def _axes(solution: Solution, free: np.ndarray) -> np.ndarray:
    """Rows of steps whose effects are independent and a few errors long, or else a short step for each parameter."""
    inverse = solution.inverse[np.ix_(free, free)] * solution.outcome.chi2 / max(solution.outcome.dof, 1)
    with suppress(np.linalg.LinAlgError):
        if np.isfinite(inverse).all():
            return IN_SCATTERS * np.linalg.cholesky(inverse).T
    return np.diag(FIRST_SHARE * np.where(solution.params, abs(solution.params), 1.0)[free])


def _secant(call: Call, params: np.ndarray, step: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """The change of the values over a step. It is the median of four in a row, so a jump does not spoil it."""
    ends = np.sort((bounds[LOWER:] - params)[:, step != 0] / step[step != 0], axis=0)
    low, high = ends[0].max(), ends[1].min()
    share = min(1.0, (high - low) / 5)
    turns = np.clip(-2 * share, low + share / 9, high - 4.5 * share) + share * np.arange(5)
    return np.asarray(np.median(np.diff([call(params + turn * step).copy() for turn in turns], axis=0), axis=0) / share)


def table_in_noise(call: Call, solution: Solution, bounds: np.ndarray, noise: float, used: Any) -> np.ndarray:
    """The slopes and then the values, from steps that are long beside the noise.

    They follow the axes of the fit's covariance. Along single parameters, noise would pass for a difference between
    their effects, and the errors of correlated ones would shrink.
    """
    params, outcome, free = solution.params, solution.outcome, bounds[LOWER] < bounds[UPPER]
    table = np.zeros((len(params) + 1, len(values := call(params))))
    table[-1], used = values, np.isfinite(values) & (True if used is None else used)
    size, spread = (float(np.linalg.norm(each)) for each in (values[used], values[used] - values[used].mean()))
    scatter = spread * math.sqrt(outcome.squares / (outcome.spread or 1.0) / max(outcome.dof, 1))
    effect = min(max(IN_SCATTERS * scatter, IN_NOISES * noise * size), STRAIGHT * spread)
    steps, changes = np.zeros((free.sum(), len(params))), table[:-1][free]
    steps[:, free] = _axes(solution, free)
    for step, change in zip(steps, changes, strict=True):
        change[:] = _secant(call, params, step, bounds)
        for _ in range(ADJUSTMENTS):
            factor = min(np.nan_to_num(effect / np.linalg.norm(change[used])) or 1 / MOST_ADJUSTED, MOST_ADJUSTED)
            if 1 / CLOSE < factor < CLOSE:
                break
            step *= factor
            change[:] = _secant(call, params, step, bounds)
    table[:-1][free] = np.linalg.inv(steps[:, free]) @ changes
    return table


class Patience:
    """Tells when a run has met noise: steps keep failing, and none gains as much as a variance."""

    def __init__(self, points: int, robust: bool) -> None:
        self.points, self.robust = points, robust
        self.failures = 0
        self.mark = math.inf  # the cost from which a gain is counted

    def is_spent(self, solver: Solver) -> bool:
        if self.robust:  # its cost moves with its scale, so only failures in a row tell
            return solver.rejections > FAILED_STEPS
        cost = solver.objective
        if cost * (1 + 1 / self.points) < self.mark:
            self.mark, self.failures = cost, 0
        elif math.isfinite(cost) and solver.rejections:
            self.failures += 1
        return self.failures > FAILED_STEPS and cost != self.mark  # straight after a gain, they are of curvature
