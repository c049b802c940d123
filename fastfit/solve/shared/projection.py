"""The minimum of a global fit.

The solver steps the common parameters alone. For each of its trials every row refits its own, and what is
left of the row's curvature (the Schur complement) adds to one small system: variable projection,
after Golub and Pereyra (1973). The cost is linear in the rows.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ...evaluate.source import CHUNK, DerivedSource
from ...kernels.entries import address
from ...problem.batch.batch_problem import SLAB_VALUES, BatchProblem
from ...records.layouts import AT_BOUND, GRAM, POISSON, QR, Request, Sums
from ...records.settings import Options
from ...records.solution import Solution, outcome_dtype, sums_words, symmetric, systems_of
from ...records.status import CONVERGED, MAX_ITERATIONS, NOT_FINITE, SKIPPED, STALLED
from ..rows import pinned, unfitted
from .elimination import Elimination, eliminate
from .restarts import FITTED, restart

ATTEMPTS = 12  # each with the rows that found a lower valley in the one before, and without those that failed
NUDGE = 1e-9  # of the common parameters' start, which takes it off any round number
PRESSED = 0.01  # the slope of a row's cost, in standard errors, that is more than its fit can have left over


class Profile(DerivedSource):
    """The rows in use as one source, whose parameters are the common ones."""

    def __init__(self, problem: BatchProblem, common: list[int], boxes: np.ndarray, used: np.ndarray) -> None:
        self.problem, self.common, self.boxes, self.used = problem, common, boxes, used
        self.count, self.points, self.progress = len(common), 0, problem.choices.progress or False
        self.given, self.lowest = boxes[:, 0].copy(), math.inf
        self.near = False  # whether the start is so near the end that its terms have their final sizes
        self.slope_error = 1e-8 if problem.template and problem.template.reason else 5e-14

    def _solve_rows(self, options: Options, boxes: np.ndarray, systems: np.ndarray | None = None) -> np.ndarray:
        problem, count = self.problem, boxes.shape[2]
        outcomes = np.empty(len(boxes), outcome_dtype(count))
        for rows in problem.slabs():
            if problem.together:
                extras: Any = {"skip": 1.0 - self.used[rows], "systems": None if systems is None else systems[rows]}
                problem.source(rows).solve_rows(
                    options, boxes[rows], outcomes=outcomes[rows], batch=len(boxes), **extras
                )
                continue
            unfitted(outcomes[rows], SKIPPED)
            for row in (rows.start + np.flatnonzero(self.used[rows])).tolist():
                source = problem.row(row, valid=True).source
                if systems is None:
                    outcomes[row : row + 1] = source.solve(options, boxes[row]).words.view(outcomes.dtype)
                else:
                    request = Request(GRAM, options.loss, weigh=1)
                    source.reduce(options, request, boxes[row, 0].copy(), address(systems[row]), math.inf)
        return outcomes

    def refit(self, params: np.ndarray) -> np.ndarray:
        """Every row's outcome with the common parameters held, from the best of its fits so far."""
        boxes = self.boxes.copy()
        boxes[:, :, self.common] = params
        outcomes = self._solve_rows(self.problem.choices.options, boxes)
        if (outside := outcomes["status"] == NOT_FINITE).any():
            self.restart(outcomes, params, outside)
        return outcomes

    def restart(self, outcomes: np.ndarray, params: np.ndarray, wanted: np.ndarray) -> bool:
        """Let these rows try other starts, with the common parameters held. Returns whether any has gained."""
        problem, options = self.problem, self.problem.choices.options

        def solve(rows: np.ndarray, starts: np.ndarray) -> np.ndarray:
            boxes = self.boxes[rows]
            boxes[:, 0] = np.clip(starts, boxes[:, 1], boxes[:, 2])
            boxes[:, :, self.common] = params
            if problem.together:
                step = SLAB_VALUES // problem.layout.points + 1
                parts = [slice(first, first + step) for first in range(0, len(rows), step)]
                return np.concatenate([problem.source(rows[part]).solve_rows(options, boxes[part]) for part in parts])
            sources = (problem.row(row, valid=True).source for row in rows.tolist())
            return np.concatenate(
                [each.solve_rows(options, box[None]) for each, box in zip(sources, boxes, strict=True)]
            )

        return restart(solve, outcomes, self.given, wanted)

    def set_out(self, box: np.ndarray) -> np.ndarray:
        """The rows' first fits. Those that have none take no part.

        At a round value the model's domain can be wider than anywhere near it: an exponent of 1 allows a negative base.
        Rows that settled there would block every step, so the start is moved off it.
        """
        start = box[0].copy()
        box[0] = np.clip(start * (1 + np.where(start * (1 + NUDGE) > box[2], -NUDGE, NUDGE)), box[1], box[2])
        outcomes = self.refit(box[0])
        if (outside := np.count_nonzero(outcomes["status"] == NOT_FINITE)) > 0:
            unmoved = self.refit(start)
            if np.count_nonzero(unmoved["status"] == NOT_FINITE) < outside:  # the start lies on the domain's edge
                outcomes, box[0] = unmoved, start
        self.used &= np.isin(outcomes["status"], FITTED)
        return outcomes

    def remember(self, outcomes: np.ndarray) -> None:
        """Make these fits the starts of the next."""
        self.boxes[self.used, 0] = outcomes["params"][self.used]

    def _triangles(self, rows: np.ndarray, params: np.ndarray) -> np.ndarray:
        """L with L Lᵀ = JᵀJ for each of these rows, by QR."""
        problem, count, options = self.problem, params.shape[1], self.problem.choices.options
        words, request = np.zeros((len(rows), sums_words(count))), Request(QR, options.loss, weigh=1)
        if problem.together:
            for first in range(0, len(rows), step := CHUNK // problem.layout.points + 1):
                part = slice(first, first + step)
                problem.source(rows[part]).reduce_rows(options, request, params[rows[part]], words[part])
        else:
            for row, sums in zip(rows.tolist(), words, strict=True):
                problem.row(row, valid=True).source.reduce(options, request, params[row], address(sums), math.inf)
        return np.tril(systems_of(words, count)[:, :-1, :-1])

    def _is_pressed(self, systems: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Which parameters have a slope left at their row's minimum, and so cannot follow the common ones.

        Something holds them: the domain's edge, a kink, or a point where their effect vanishes, as that of b² does.
        """
        squares, slopes = systems.diagonal(0, 1, 2)[:, :-1], systems[:, -1, :-1]
        share = max(PRESSED, 10 * self.problem.choices.options.tolerance) ** 2
        rounding = (100 * self.slope_error) ** 2 * (squares * rows["params"] ** 2).sum(axis=1)
        return slopes**2 > squares * (share * rows["cost"].sum() / max(rows["dof"].sum(), 1) + rounding)[:, None]

    def eliminate(self, outcomes: np.ndarray, holding: bool, as_triangle: bool = False) -> Elimination:
        """Solve out each row's own parameters; if ``holding``, only those that are free to move."""
        count, used, params = self.boxes.shape[2], np.flatnonzero(self.used), outcomes["params"]
        words = np.zeros((len(outcomes), sums_words(count)))
        self._solve_rows(self.problem.choices.options._replace(max_iterations=0), pinned(params), words)
        systems, own = symmetric(systems_of(words, count)[used]), self.boxes[used, 1] < self.boxes[used, 2]
        if holding:
            rows = outcomes[used]
            held = rows["flag"] & AT_BOUND != 0
            if self.problem.choices.options.loss == POISSON:  # a mean at zero is kept there by its endless weight
                held &= (rows["params"][:, None] == self.boxes[used, 1:]).any(axis=1)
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

    def reduce(self, options: Options, request: Request, params: np.ndarray, sums: int, worth: float) -> None:
        words = self.words_at(sums)
        words[:] = 0.0
        outcomes, head, system = self.refit(params), Sums.from_address(sums), systems_of(words, self.count)
        rows = outcomes[self.used]
        head.used = rows["dof"].sum()
        head.cost = rows["cost"].sum() if np.isin(rows["status"], FITTED).all() else math.inf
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
    profile: Profile, outcomes: np.ndarray, box: np.ndarray, tolerance: float, steps: int
) -> Solution | None:
    """The solution for the common parameters, if there is one. The rows' outcomes are updated in place."""
    used, slope_error = profile.used, max(profile.slope_error, 1e-11)
    outer = Options(tolerance=tolerance, max_iterations=steps, slope_error=slope_error)
    for _ in range(ATTEMPTS):
        if not used.any():
            break
        profile.remember(outcomes)
        for near in (False, True):  # where the terms of the model cancel, their rounding may be what stalls it
            profile.lowest, profile.near = math.inf, near
            solution = profile.solve(outer, box)
            box[0] = solution.params
            if solution.head.status != STALLED:
                break
        outcomes[used] = profile.refit(box[0])[used]
        if solution.head.status == MAX_ITERATIONS:
            return solution
        if not profile.problem.linear and profile.restart(outcomes, box[0], used):
            continue
        if solution.head.status not in (CONVERGED, STALLED) or (outcomes["status"][used] == CONVERGED).all():
            return solution
        used &= outcomes["status"] == CONVERGED  # a row short of its minimum also misleads the common steps
    outcomes["status"][used] = STALLED
    return None
