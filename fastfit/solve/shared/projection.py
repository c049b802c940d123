"""The minimum of a global fit.

The solver steps the common parameters alone. For each of its trials every row refits its own, and what is
left of the row's curvature (the Schur complement) adds to one small system: variable projection,
after Golub and Pereyra (1973). The cost is linear in the rows.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ...backends.batch_problem import BatchProblem
from ...evaluate.source import CHUNK, DerivedSource
from ...kernels.entries import address
from ...problem.batch.batch_data import SLAB_VALUES
from ...problem.objectives.catalogue import objective_of
from ...records.layouts import AT_BOUND, GRAM, LOWER, QR, START, UPPER, Request, Sums
from ...records.settings import Settings
from ...records.solution import Solution, held_at, outcome_dtype, sums_words, symmetric, systems_of
from ...records.status import CONVERGED, MAX_ITERATIONS, NOT_FINITE, SKIPPED, STALLED
from ..single_row import unfitted
from ..verdict import BEGAN
from .elimination import Elimination, eliminate
from .restarts import restart

ATTEMPTS = 12  # each with the rows that found a lower valley in the one before, and without those that failed
NUDGE = 1e-9  # of the common parameters' start, which takes it off any round number
PRESSED = 0.01  # the slope of a row's cost, in standard errors, that is more than its fit can have left over


class Profile(DerivedSource):
    """The rows in use as one source, whose parameters are the common ones."""

    def __init__(self, problem: BatchProblem, common: list[int], row_bounds: np.ndarray, used: np.ndarray) -> None:
        self.problem, self.common, self.row_bounds, self.used = problem, common, row_bounds, used
        self.count, self.points, self.progress = len(common), 0, problem.options.progress or False
        self.given, self.lowest = row_bounds[:, START].copy(), math.inf
        self.near = False  # whether the start is so near the end that its terms have their final sizes
        self.slope_error = 1e-8 if problem.template and problem.template.reason else 5e-14

    def _solve_rows(self, settings: Settings, row_bounds: np.ndarray, systems: np.ndarray | None = None) -> np.ndarray:
        problem, count = self.problem, row_bounds.shape[2]
        outcomes = np.empty(len(row_bounds), outcome_dtype(count))
        for rows in problem.slabs():
            if problem.together:
                extras: Any = {"skip": 1.0 - self.used[rows], "systems": None if systems is None else systems[rows]}
                problem.source(rows).solve_rows(
                    settings, row_bounds[rows], outcomes=outcomes[rows], batch=len(row_bounds), **extras
                )
                continue
            unfitted(outcomes[rows], SKIPPED)
            for row in (rows.start + np.flatnonzero(self.used[rows])).tolist():
                source = problem.row(row, valid=True).source
                if systems is None:
                    outcomes[row : row + 1] = source.solve(settings, row_bounds[row]).as_row()
                else:
                    request = Request(GRAM, settings.loss, weigh=1)
                    source.reduce(settings, request, row_bounds[row, START].copy(), address(systems[row]), math.inf)
        return outcomes

    def refit(self, params: np.ndarray) -> np.ndarray:
        """Every row's outcome with the common parameters held, from the best of its fits so far."""
        row_bounds = self.row_bounds.copy()
        row_bounds[:, :, self.common] = params
        outcomes = self._solve_rows(self.problem.options.settings, row_bounds)
        if (outside := outcomes["status"] == NOT_FINITE).any():
            self.restart(outcomes, params, outside)
        return outcomes

    def restart(self, outcomes: np.ndarray, params: np.ndarray, wanted: np.ndarray) -> bool:
        """Let these rows try other starts, with the common parameters held. Returns whether any has gained."""
        problem, settings = self.problem, self.problem.options.settings

        def solve(rows: np.ndarray, starts: np.ndarray) -> np.ndarray:
            row_bounds = self.row_bounds[rows]
            row_bounds[:, START] = np.clip(starts, row_bounds[:, LOWER], row_bounds[:, UPPER])
            row_bounds[:, :, self.common] = params
            if problem.together:
                step = SLAB_VALUES // problem.layout.points + 1
                parts = [slice(first, first + step) for first in range(0, len(rows), step)]
                return np.concatenate(
                    [problem.source(rows[part]).solve_rows(settings, row_bounds[part]) for part in parts]
                )
            sources = (problem.row(row, valid=True).source for row in rows.tolist())
            return np.concatenate(
                [each.solve_rows(settings, bounds[None]) for each, bounds in zip(sources, row_bounds, strict=True)]
            )

        return restart(solve, outcomes, self.given, wanted)

    def set_out(self, bounds: np.ndarray) -> np.ndarray:
        """The rows' first fits. Those that have none take no part.

        At a round value the model's domain can be wider than anywhere near it: an exponent of 1 allows a negative base.
        Rows that settled there would block every step, so the start is moved off it.
        """
        start = bounds[START].copy()
        bounds[START] = np.clip(
            start * (1 + np.where(start * (1 + NUDGE) > bounds[UPPER], -NUDGE, NUDGE)), bounds[LOWER], bounds[UPPER]
        )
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

    def _triangles(self, rows: np.ndarray, params: np.ndarray) -> np.ndarray:
        """L with L Lᵀ = JᵀJ for each of these rows, by QR."""
        problem, count, settings = self.problem, params.shape[1], self.problem.options.settings
        words, request = np.zeros((len(rows), sums_words(count))), Request(QR, settings.loss, weigh=1)
        if problem.together:
            for first in range(0, len(rows), step := CHUNK // problem.layout.points + 1):
                part = slice(first, first + step)
                problem.source(rows[part]).reduce_rows(settings, request, params[rows[part]], words[part])
        else:
            for row, sums in zip(rows.tolist(), words, strict=True):
                problem.row(row, valid=True).source.reduce(settings, request, params[row], address(sums), math.inf)
        return np.tril(systems_of(words, count)[:, :-1, :-1])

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
        count, used, params = self.row_bounds.shape[2], np.flatnonzero(self.used), outcomes["params"]
        words = np.zeros((len(outcomes), sums_words(count)))
        self._solve_rows(self.problem.options.settings._replace(max_iterations=0), held_at(params), words)
        systems, own = (
            symmetric(systems_of(words, count)[used]),
            self.row_bounds[used, LOWER] < self.row_bounds[used, UPPER],
        )
        if holding:
            rows = outcomes[used]
            held = rows["flag"] & AT_BOUND != 0
            if objective_of(
                self.problem.options.settings
            ).sets_errors:  # a mean at zero is kept there by its endless weight
                held &= (rows["params"][:, None] == self.row_bounds[used, LOWER:]).any(axis=1)
            own &= ~held & ~self._is_pressed(systems, rows)
        own[:, self.common] = False
        return eliminate(
            systems,
            own,
            self.common,
            lambda chosen: self._triangles(used[chosen], params),
            20 * self.slope_error,
            as_triangle,
        )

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


def minimise_common(
    profile: Profile, outcomes: np.ndarray, bounds: np.ndarray, tolerance: float, steps: int
) -> Solution | None:
    """The solution for the common parameters, if there is one. The rows' outcomes are updated in place."""
    used, slope_error = profile.used, max(profile.slope_error, 1e-11)
    outer = Settings(tolerance=tolerance, max_iterations=steps, slope_error=slope_error)
    for _ in range(ATTEMPTS):
        if not used.any():
            break
        profile.remember(outcomes)
        for near in (False, True):  # where the terms of the model cancel, their rounding may be what stalls it
            profile.lowest, profile.near = math.inf, near
            solution = profile.solve(outer, bounds)
            bounds[START] = solution.params
            if solution.outcome.status != STALLED:
                break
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
