"""A global fit: some parameters are common to all the rows.

The solver steps the common ones alone. For each of its trials every row refits its own, and what is
left of the row's curvature (the Schur complement) adds to one small system: variable projection,
after Golub and Pereyra (1973). The cost is linear in the rows.
"""

from __future__ import annotations

import ctypes
import math
from typing import Any, NoReturn

import numpy as np

from ..arguments.options import one_of
from ..arguments.parameters import has_usable_start
from ..engine.native import address
from ..engine.settings import Options
from ..engine.solution import outcome_dtype, sums_words, symmetric, systems_of
from ..engine.source import CHUNK, Source
from ..kernels.records import AT_BOUND, GRAM, POISSON, QR, SQUARED, UNDETERMINED, Request, Sums
from ..kernels.status import CONVERGED, INVALID_DATA, MAX_ITERATIONS, SKIPPED, STALLED
from ..results.global_row import Whole
from .elimination import INFLATION, Elimination, eliminate, upper_triangle
from .problem import BatchProblem
from .solving import pinned, solve_batch, unfitted

FITTED = (CONVERGED, MAX_ITERATIONS, STALLED)  # the statuses that have a cost
ATTEMPTS = 4  # each without the rows that failed in the one before


class Profile(Source):
    """The rows in use as one source, whose parameters are the common ones."""

    def __init__(self, problem: BatchProblem, common: list[int], boxes: np.ndarray, used: np.ndarray) -> None:
        self.problem, self.common, self.boxes, self.used = problem, common, boxes, used
        self.count, self.points, self.progress = len(common), 0, problem.choices.progress or False
        self.lowest = math.inf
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
        return self._solve_rows(self.problem.choices.options, boxes)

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

    def eliminate(self, outcomes: np.ndarray, held: int, as_triangle: bool = False) -> Elimination:
        """Solve out each row's own parameters, but for those with a flag among the bits ``held``."""
        count, used, params = self.boxes.shape[2], np.flatnonzero(self.used), outcomes["params"]
        words = np.zeros((len(outcomes), sums_words(count)))
        self._solve_rows(self.problem.choices.options._replace(max_iterations=0), pinned(params), words)
        own = (self.boxes[used, 1] < self.boxes[used, 2]) & (outcomes["flag"][used] & held == 0)
        own[:, self.common] = False
        return eliminate(
            symmetric(systems_of(words, count)[used]),
            own,
            self.common,
            lambda chosen: self._triangles(used[chosen], params),
            20 * self.slope_error,
            as_triangle,
        )

    def reduce(self, options: Options, request: Request, params: np.ndarray, sums: int, worth: float) -> None:
        words = np.ctypeslib.as_array((ctypes.c_double * sums_words(self.count)).from_address(sums))
        words[:] = 0.0
        outcomes, head, system = self.refit(params), Sums.from_address(sums), systems_of(words, self.count)
        rows = outcomes[self.used]
        head.used = rows["dof"].sum()
        head.cost = rows["cost"].sum() if np.isin(rows["status"], FITTED).all() else math.inf
        if not head.cost < min(1.001 * worth, math.inf) + 1e-300:
            return
        if head.cost < self.lowest:
            self.lowest, self.boxes[self.used, 0] = head.cost, rows["params"]
        elimination = self.eliminate(outcomes, AT_BOUND, request.kind == QR)
        system[:] = elimination.system
        if self.near:  # the solver judges rounding by the size of the data, for which the model's terms stand in
            head.weight, head.spread = 1.0, rows["spread"].sum()
            head.mean = float(np.linalg.norm(elimination.effects * rows["params"]))

    def _no_points(self, *args: Any, **keywords: Any) -> NoReturn:
        raise NotImplementedError("the points belong to the rows")

    tables = with_data = unweighted = _no_points


def _start(problem: BatchProblem, common: list[int]) -> tuple[np.ndarray, np.ndarray]:
    """Every row's box, and the box of the common parameters."""
    boxes = np.concatenate([problem.boxes(rows) for rows in problem.slabs()])
    if problem.parameters.missing:
        apart = solve_batch(problem)
        found = (apart["status"] == CONVERGED) & (apart["flags"] & UNDETERMINED == 0)
        if found.any():
            boxes[:, 0] = np.clip(
                np.where(found[:, None], apart["params"], np.median(apart["params"][found], axis=0)),
                boxes[:, 1],
                boxes[:, 2],
            )
    voting = problem.wanted() & has_usable_start(boxes)
    if not voting.any():
        return boxes, boxes[0][:, common]
    starts, lower, upper = np.moveaxis(boxes[voting][:, :, common], 1, 0)
    lower, upper = lower.max(axis=0), upper.min(axis=0)
    if not (lower <= upper).all():
        raise ValueError(
            "a shared parameter has one value, which cannot be within the bounds, or fixed, as the rows ask"
        )
    return boxes, np.array([np.clip(np.median(starts, axis=0), lower, upper), lower, upper])


def solve_shared(problem: BatchProblem, names: Any) -> np.ndarray:
    options = problem.choices.options
    names = [names] if isinstance(names, str) else list(names)
    common = sorted({problem.names.index(one_of(name, "each name in shared", problem.names)) for name in names})
    if not common or not problem.layout.rows:
        return solve_batch(problem)
    if options.loss not in (SQUARED, POISSON) or options.ridge or options.lasso or options.method:
        raise ValueError("shared combines with loss='squared' or 'poisson' and method='lm', without ridge or lasso")
    problem.shared = tuple(problem.names[index] for index in common)
    boxes, box = _start(problem, common)
    used = problem.wanted()
    invalid = [] if problem.together else used & ~np.concatenate([problem.valid(rows) for rows in problem.slabs()])
    used[invalid] = False
    profile = Profile(problem, common, boxes, used)
    slope_error = max(profile.slope_error, 1e-11)
    outer = Options(tolerance=options.tolerance, max_iterations=options.max_iterations, slope_error=slope_error)
    outcomes = profile.refit(box[0])
    outcomes["status"][invalid] = INVALID_DATA
    used &= np.isin(outcomes["status"], FITTED)
    for _ in range(ATTEMPTS):
        if not used.any():
            break
        for near in (False, True):  # where the terms of the model cancel, their rounding may be what stalls it
            profile.lowest, profile.near = math.inf, near
            solution = profile.solve(outer, box)
            box[0] = solution.params
            if solution.head.status != STALLED:
                break
        outcomes[used] = profile.refit(box[0])[used]
        if solution.head.status != CONVERGED or (outcomes["status"][used] == CONVERGED).all():
            _combine(profile, outcomes, solution)
            return outcomes
        used &= outcomes["status"] == CONVERGED
    outcomes["status"][used] = STALLED
    return outcomes


def _common_root(profile: Profile, outcomes: np.ndarray, solution: Any) -> np.ndarray:
    """F with F Fᵀ the unscaled covariance of the common parameters that have a finite error."""
    variances = solution.inverse.diagonal()
    known = (variances > 0) & (variances < math.inf)
    if solution.head.inflation < INFLATION:
        return np.linalg.cholesky(solution.inverse[known][:, known])
    lower = profile.eliminate(outcomes, AT_BOUND, True).system[:-1, :-1]
    return np.linalg.inv(upper_triangle(lower[known].T))


def _combine(profile: Profile, outcomes: np.ndarray, solution: Any) -> None:
    """Give each row its part of the covariance of the whole fit."""
    used, common, head = profile.used, profile.common, solution.head
    if head.status != CONVERGED:
        outcomes["status"][used] = head.status
        return
    profile.problem.whole = Whole(common, head.dof, _common_root(profile, outcomes, solution))
    _, inverse, response, effects = profile.eliminate(outcomes, 0)
    lost = solution.flag & UNDETERMINED != 0
    flags = outcomes["flag"][used]
    flags |= UNDETERMINED * ((inverse.diagonal(0, 1, 2) == 0) & (profile.boxes[used, 1] < profile.boxes[used, 2]))
    flags[:, common] = solution.flag
    dragged = abs(response) * effects[:, :, None] > 1e-6 * effects[:, None, common]
    flags |= UNDETERMINED * dragged[:, :, lost].any(axis=2)
    inverse += response @ np.where(lost | lost[:, None], 0.0, solution.inverse) @ response.transpose(0, 2, 1)
    outcomes["inflation"][used] = (inverse.diagonal(0, 1, 2) * effects**2).max(axis=1)
    unknown = flags & UNDETERMINED != 0
    inverse[unknown[:, None] | unknown[:, :, None]] = np.nan
    inverse[unknown[:, None] & np.eye(flags.shape[1], dtype=bool)] = np.inf
    outcomes["inverse"][used], outcomes["flag"][used] = inverse, flags
    outcomes["flags"][used] = np.bitwise_or.reduce(flags, axis=1)
    if profile.problem.choices.options.loss == SQUARED:
        outcomes["variance"][used] = outcomes["chi2"][used].sum() / head.dof if head.dof > 0 else math.inf
