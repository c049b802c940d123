"""The noise in a plain Python model's own values, as an adaptive integrator or a root finder leaves it.

Along a short line, ever higher differences of a smooth function fall away, and those of noise level off: Moré and
Wild, "Estimating computational noise" (2011).
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from ..records.solution import Solution
from ..records.solver_state import Solver

ORDERS = (4, 5, 6)  # of the differences
LEVEL_OFF = 3.0  # the factor within which they then agree
# The spacing is the less of so many standard errors and such a share of a parameter. An integrator's error is smooth
# over short moves, and yet steep enough to spoil the slopes; so the longer comes first.
SPACINGS = ((3.0, 1e-2), (0.3, 1e-3), (0.03, 1e-4))
NOISY_SHARE = 0.25  # of the points. A kink or a jump of the model itself is at fewer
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


def measure_roughness(call: Callable[[np.ndarray], np.ndarray], solution: Solution, bounds: np.ndarray) -> float:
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


def noise_that_hides(stalled: Solution, values: np.ndarray) -> float:
    """The least relative noise that could hide the gain which a stalled fit was promised, up to one variance.

    Noise δ moves the cost by at most 2 |r| |δ|. It is the larger guess where a jump lies off the line measured.
    """
    outcome = stalled.outcome
    if not (outcome.spread > 0 and outcome.distance > 0):
        return 0.0
    gain = min(outcome.distance, 1.0) ** 2 / max(outcome.dof, 1)  # as a share of the cost
    misfit = math.sqrt(min(outcome.squares / outcome.spread, 1.0)) * float(np.nanstd(values))
    return gain * misfit / (2 * math.sqrt(np.nanmean(values**2)))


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
