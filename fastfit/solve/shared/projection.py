"""The minimum of a global fit.

The solver steps the common parameters alone. For each of its trials every row refits its own, and what is
left of the row's curvature (the Schur complement) adds to one small system: variable projection,
after Golub and Pereyra (1973). The cost is linear in the rows.
"""

from __future__ import annotations

import math

import numpy as np

from ...backends.batch_problem import BatchProblem
from ...evaluate.source import DerivedSource
from ...problem.objectives.catalogue import objective_of
from ...records.layouts import AT_BOUND, GRAM, LOWER, QR, START, UPPER, Request, Sums
from ...records.settings import Settings
from ...records.solution import Solution, outcome_dtype, sums_words, symmetric, systems_of
from ...records.status import CONVERGED, MAX_ITERATIONS, NOT_FINITE, SKIPPED, STALLED
from ..single_row import unfitted
from ..verdict import BEGAN
from .elimination import Elimination, eliminate
from .restarts import restart
from .shared_priors import divide_priors, with_priors

ATTEMPTS = 12  # each with the rows that found a lower valley in the one before, and without those that failed
NUDGE = 1e-9  # of the common parameters' start, which takes it off any round number
PRESSED = 0.01  # the slope of a row's cost, in standard errors, that is more than its fit can have left over


class Profile(DerivedSource):
    """The rows in use as one source, whose parameters are the common ones."""

    def __init__(self, problem: BatchProblem, common: list[int], row_bounds: np.ndarray, used: np.ndarray) -> None:
        self.problem, self.common, self.row_bounds, self.used = problem, common, row_bounds, used
        self.count, self.points, self.progress = len(common), 0, problem.options.progress or False
        self.settings, self.outer = divide_priors(problem.options.settings, common)
        self.given, self.lowest = row_bounds[:, START].copy(), math.inf
        self.near = False  # whether the start is so near the end that its terms have their final sizes
        self.slope_error = 1e-8 if problem.template and problem.template.reason else 5e-14

    def _solve_rows(
        self, rows: np.ndarray, row_bounds: np.ndarray, params: np.ndarray, batch: int = 0, steps: int = 0
    ) -> np.ndarray:
        """The outcomes of these rows, with the common parameters held. It takes their bounds over."""
        row_bounds[:, :, self.common] = params
        settings = self.settings._replace(max_iterations=steps) if steps else self.settings
        sources = self.problem.sources(rows)
        parts = [source.solve_each(settings, row_bounds[part], False, batch=batch) for part, source in sources]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def refit(self, params: np.ndarray) -> np.ndarray:
        """Every row's outcome with the common parameters held, from the best of its fits so far."""
        used, outcomes = np.flatnonzero(self.used), np.empty(len(self.used), outcome_dtype(self.row_bounds.shape[2]))
        unfitted(outcomes, SKIPPED)
        if len(used):
            outcomes[used] = self._solve_rows(used, self.row_bounds[used], params, len(used) * self.problem.together)
        if (outside := outcomes["status"] == NOT_FINITE).any():
            self.restart(outcomes, params, outside)
        return outcomes

    def refit_some(self, params: np.ndarray, steps: int) -> np.ndarray:
        """The outcomes of the rows in use alone, after at most that many steps."""
        used = np.flatnonzero(self.used)
        return self._solve_rows(used, self.row_bounds[used], params, steps=steps)

    def restart(self, outcomes: np.ndarray, params: np.ndarray, wanted: np.ndarray) -> bool:
        """Let these rows try other starts, with the common parameters held. Returns whether any has gained."""

        def solve(rows: np.ndarray, starts: np.ndarray) -> np.ndarray:
            row_bounds = self.row_bounds[rows]
            row_bounds[:, START] = np.clip(starts, row_bounds[:, LOWER], row_bounds[:, UPPER])
            return self._solve_rows(rows, row_bounds, params)

        return restart(solve, outcomes, self.given, wanted)

    def set_out(self, bounds: np.ndarray) -> np.ndarray:
        """The rows' first fits. Those that have none take no part.

        At a round value the model's domain can be wider than anywhere near it: an exponent of 1 allows a negative base.
        Rows that settled there would block every step, so the start is moved off it.
        """
        start = bounds[START].copy()
        nudge = np.where(start * (1 + NUDGE) > bounds[UPPER], -NUDGE, NUDGE)
        bounds[START] = np.clip(start * (1 + nudge), bounds[LOWER], bounds[UPPER])
        outcomes = self.refit(bounds[START])
        if (outside := np.count_nonzero(outcomes["status"] == NOT_FINITE)) > 0:
            unmoved = self.refit(start)
            if np.count_nonzero(unmoved["status"] == NOT_FINITE) < outside:  # the start lies on the domain's edge
                outcomes, bounds[START] = unmoved, start
        self.used &= np.isin(outcomes["status"], BEGAN)
        return outcomes

    def remember(self, outcomes: np.ndarray) -> None:
        """Make these fits the starts of the next."""
        self.row_bounds[self.used, START] = outcomes["params"][self.used]

    def _systems(self, kind: int, rows: np.ndarray, params: np.ndarray) -> np.ndarray:
        """The lower triangles of these rows' sums, each at its own parameters."""
        settings, params = self.settings._replace(priors=()), params[rows]
        words = np.zeros((len(rows), sums_words(params.shape[1])))
        for part, source in self.problem.sources(rows):
            source.reduce_rows(settings, Request(kind, settings.loss, weigh=1), params[part], words[part])
        return with_priors(systems_of(words, params.shape[1]), kind, params, self.settings)

    def _is_pressed(self, systems: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Which parameters have a slope left at their row's minimum, and so cannot follow the common ones.

        Something holds them: the domain's edge, a kink, or a point where their effect vanishes, as that of b² does.
        """
        squares, slopes = systems.diagonal(0, 1, 2)[:, :-1], systems[:, -1, :-1]
        share = max(PRESSED, 10 * self.problem.options.settings.tolerance) ** 2
        rounding = (100 * self.slope_error) ** 2 * (squares * rows["params"] ** 2).sum(axis=1)
        return slopes**2 > squares * (share * rows["cost"].sum() / max(rows["dof"].sum(), 1) + rounding)[:, None]

    def eliminate(self, outcomes: np.ndarray, holding: bool, as_triangle: bool = False) -> Elimination:
        """Solve out each row's own parameters; if ``holding``, only those that are free to move."""
        used, params = np.flatnonzero(self.used), outcomes["params"]
        systems = symmetric(self._systems(GRAM, used, params))
        own = self.row_bounds[used, LOWER] < self.row_bounds[used, UPPER]
        if holding:
            rows = outcomes[used]
            held = rows["flag"] & AT_BOUND != 0
            if objective_of(self.problem.options.settings).sets_errors:  # a mean at zero is held by its endless weight
                held &= (rows["params"][:, None] == self.row_bounds[used, LOWER:]).any(axis=1)
            own &= ~held & ~self._is_pressed(systems, rows)
        own[:, self.common] = False

        def triangles(chosen: np.ndarray) -> np.ndarray:
            return np.tril(self._systems(QR, used[chosen], params)[:, :-1, :-1])

        return eliminate(systems, own, self.common, triangles, 20 * self.slope_error, as_triangle)

    def reduce(self, settings: Settings, request: Request, params: np.ndarray, sums: int, worth: float) -> None:
        words = self.words_at(sums)
        words[:] = 0.0
        outcomes, head, system = self.refit(params), Sums.from_address(sums), systems_of(words, self.count)
        rows = outcomes[self.used]
        head.used = rows["dof"].sum()
        head.cost = rows["cost"].sum() if np.isin(rows["status"], BEGAN).all() else math.inf
        if not head.cost < 1.001 * worth + 1e-300:
            return
        if head.cost < self.lowest:
            self.lowest = head.cost
            self.remember(outcomes)
        elimination = self.eliminate(outcomes, True, request.kind == QR)
        system[:] = elimination.system
        if self.near:  # the solver judges rounding by the size of the data, for which the model's terms stand in
            head.weight, head.spread = 1.0, rows["spread"].sum()
            head.mean = float(np.linalg.norm(elimination.effects * rows["params"]))


def common_bounds(row_bounds: np.ndarray, common: list[int]) -> np.ndarray:
    """The start and the bounds of the common parameters, from those of the rows."""
    starts, lower, upper = np.moveaxis(row_bounds[:, :, common], 1, 0)
    lower, upper = lower.max(axis=0), upper.min(axis=0)
    if not (lower <= upper).all():
        raise ValueError(
            "a shared parameter has one value, which cannot be within the bounds, or fixed, as the rows ask"
        )
    return np.array([np.clip(np.median(starts, axis=0), lower, upper), lower, upper])


def settle_common(profile: Profile, bounds: np.ndarray, tolerance: float, steps: int) -> Solution:
    """The minimum below the start, with each row in its own valley. The start is moved there."""
    slope_error = max(profile.slope_error, 1e-11)
    outer = profile.outer._replace(tolerance=tolerance, max_iterations=steps, slope_error=slope_error)
    for near in (False, True):  # where the terms of the model cancel, their rounding may be what stalls it
        profile.lowest, profile.near = math.inf, near
        solution = profile.solve(outer, bounds)
        bounds[START] = solution.params
        if solution.outcome.status != STALLED:
            break
    return solution


def minimise_common(
    profile: Profile, outcomes: np.ndarray, bounds: np.ndarray, tolerance: float, steps: int
) -> Solution | None:
    """The solution for the common parameters, if there is one. The rows' outcomes are updated in place."""
    used = profile.used
    for _ in range(ATTEMPTS):
        if not used.any():
            break
        profile.remember(outcomes)
        solution = settle_common(profile, bounds, tolerance, steps)
        outcomes[used] = profile.refit(bounds[START])[used]
        if solution.outcome.status == MAX_ITERATIONS:
            return solution
        if not profile.problem.linear and profile.restart(outcomes, bounds[START], used):
            continue
        if solution.outcome.status not in (CONVERGED, STALLED) or (outcomes["status"][used] == CONVERGED).all():
            return solution
        used &= outcomes["status"] == CONVERGED  # a row short of its minimum also misleads the common steps
    outcomes["status"][used] = STALLED
    return None
