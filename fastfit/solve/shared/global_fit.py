"""A global fit, in which some parameters are common to all the rows: its start, and each row's errors."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import numpy as np

from ...backends.batch_problem import BatchProblem
from ...problem.options import one_of
from ...problem.parameters import has_usable_start
from ...problem.ties import refuse_tied
from ...records.layouts import AT_BOUND, LOWER, SEARCHED, SQUARED, START, UNDETERMINED, UPPER
from ...records.solution import Solution
from ...records.status import CONVERGED
from ..fits import BatchFit, Whole
from ..rows import rescue_rows, solve_batch, solve_rows
from ..verdict import is_sound
from .elimination import INFLATION, upper_triangle
from .projection import Profile, common_bounds, minimise_common
from .shared_counts import profile_reach
from .shared_priors import with_variance_estimated

MOSTLY = 0.5  # of the spread of y: a fit that leaves more may have missed what the rows hold


def _start(problem: BatchProblem, common: list[int], from_apart: bool) -> tuple[np.ndarray, np.ndarray]:
    """Every row's start and bounds, and those of the common parameters: as given, or from the rows' own fits."""
    row_bounds = np.concatenate([problem.row_bounds(rows) for rows in problem.slabs()])
    if from_apart:
        apart = solve_batch(problem).outcomes
        found = is_sound(apart)
        if found.any():
            row_bounds[:, START] = np.clip(
                np.where(found[:, None], apart["params"], np.median(apart["params"][found], axis=0)),
                row_bounds[:, LOWER],
                row_bounds[:, UPPER],
            )
    voting = problem.wanted() & has_usable_start(row_bounds)
    if not voting.any():
        return row_bounds, row_bounds[0][:, common]
    return row_bounds, common_bounds(row_bounds[voting], common)


def _rescued(profile: Profile, outcomes: np.ndarray, common: np.ndarray) -> np.ndarray:
    """Judge each row's own start, with the common parameters held at theirs. Returns the outcomes' origins."""
    problem = profile.problem
    for rows in problem.slabs() if problem.together and not problem.parameters.missing else ():
        row_bounds = np.array(problem.row_bounds(rows))
        row_bounds[:, :, profile.common] = common
        rescue_rows(problem, rows, outcomes[rows], row_bounds)
    return outcomes["origin"].copy()


def solve_shared(problem: BatchProblem, names: Any) -> BatchFit:
    settings = problem.options.settings
    names = [names] if isinstance(names, str) else list(names)
    common = sorted({problem.names.index(one_of(name, "each name in shared", problem.names)) for name in names})
    if not common or not problem.layout.rows:
        return solve_rows(problem)
    if settings.robust or settings.ridge or settings.lasso or settings.method:
        raise ValueError("shared combines with loss='squared' or 'poisson' and method='lm', without ridge or lasso")
    for index in set(common) & set(problem.options.tied):
        refuse_tied(problem.names[index], "shared")
    if settings.priors and not settings.prior_variance:
        return with_variance_estimated(problem, common, partial(_solve, common=common))
    return _solve(problem, common)


def _is_doubtful(fit: BatchFit) -> bool:
    """Whether it failed, lost the effect of a common parameter, or explains little."""
    if fit.whole is None:
        return True
    rows = fit.outcomes[fit.whole.used]
    lost = (rows["flag"][0, fit.whole.common] & UNDETERMINED).any()
    return bool(lost or rows["squares"].sum() > MOSTLY * rows["spread"].sum())


def _replaces(new: BatchFit, old: BatchFit) -> bool:
    """Only if it keeps as many rows, and those of both gain more than a move of one standard error would."""
    if new.whole is None or old.whole is None:
        return new.whole is not None
    both = new.whole.used & old.whole.used
    before, after = old.outcomes["cost"][both].sum(), new.outcomes["cost"][both].sum()
    return bool(new.whole.used.sum() >= old.whole.used.sum() and before - after > after / max(new.whole.dof, 1))


def _solve(problem: BatchProblem, common: list[int]) -> BatchFit:
    """No row can mend a start of the common parameters that describes nothing. The rows' own fits give another."""
    missing, options = bool(problem.parameters.missing), problem.options
    fit = _solve_from(problem, common, missing)
    if missing or problem.linear or options.limited or not options.rescue or not _is_doubtful(fit):
        return fit
    if not _replaces(again := _solve_from(problem, common, True), fit):
        return fit
    again.outcomes["origin"][again.outcomes["status"] == CONVERGED] = SEARCHED
    return again


def _solve_from(problem: BatchProblem, common: list[int], from_apart: bool) -> BatchFit:
    settings = problem.options.settings
    row_bounds, bounds = _start(problem, common, from_apart)
    used, refusals = problem.wanted(), np.zeros(problem.layout.rows, int)
    for rows in () if problem.together else problem.slabs():
        refusals[rows] = problem.refusals(rows)
    invalid = used & (refusals != 0)
    used[invalid] = False
    profile = Profile(problem, common, row_bounds, used)
    outcomes = profile.set_out(bounds)
    outcomes["status"][invalid] = refusals[invalid]
    origins = _rescued(profile, outcomes, bounds[START])
    solution = minimise_common(profile, outcomes, bounds, settings.tolerance, settings.max_iterations)
    whole = None if solution is None else _combine(profile, outcomes, solution, bounds)
    outcomes["origin"] = origins
    return BatchFit(problem, outcomes, {}, tuple(problem.names[index] for index in common), whole)


def _common_root(profile: Profile, outcomes: np.ndarray, solution: Solution) -> np.ndarray:
    """F with F Fᵀ the unscaled covariance of the common parameters that have a finite error."""
    variances = solution.inverse.diagonal()
    known = (variances > 0) & (variances < math.inf)
    if solution.outcome.inflation < INFLATION:
        return np.linalg.cholesky(solution.inverse[known][:, known])
    lower = profile.eliminate(outcomes, True, True).system[:-1, :-1]
    return np.linalg.inv(upper_triangle(lower[known].T))


def _covariance_of_counts(
    profile: Profile,
    outcomes: np.ndarray,
    bounds: np.ndarray,
    common: np.ndarray,
    response: np.ndarray,
    flags: np.ndarray,
) -> np.ndarray:
    """Each row's covariance, from its own fit's and the ``common`` one. It flags the common parameters at a bound."""
    rows, moves = outcomes[profile.used], []
    own = rows["inverse"]
    for j in np.flatnonzero(common.diagonal() > 0).tolist():
        direction = common[j] / math.sqrt(common[j, j])
        if reach := profile_reach(profile, outcomes, bounds, direction):
            own, common = reach.rows["inverse"], common - np.outer(direction, direction)
            moves.append(reach.rows["params"] - rows["params"])
            flags[:, profile.common[j]] |= AT_BOUND * reach.pressed
    return own + response @ common @ response.swapaxes(1, 2) + sum(move[:, None] * move[:, :, None] for move in moves)


def _combine(profile: Profile, outcomes: np.ndarray, solution: Solution, bounds: np.ndarray) -> Whole | None:
    """Give each row its part of the covariance of the whole fit."""
    problem, used, common, outcome = profile.problem, profile.used, profile.common, solution.outcome
    if outcome.status != CONVERGED:
        outcomes["status"][used] = outcome.status
        return None
    root = _common_root(profile, outcomes, solution)
    _, inverse, response, effects = profile.eliminate(outcomes, False)
    lost = solution.flag & UNDETERMINED != 0
    flags = outcomes["flag"][used]
    flags[:, common] = solution.flag
    dragged = abs(response) * effects[:, :, None] > 1e-6 * effects[:, None, common]
    flags |= UNDETERMINED * dragged[:, :, lost].any(axis=2)
    known, squared = np.where(lost | lost[:, None], 0.0, solution.inverse), problem.options.settings.loss == SQUARED
    if squared:
        free = (profile.row_bounds[used, LOWER] < profile.row_bounds[used, UPPER]) & ~np.isin(
            range(flags.shape[1]), common
        )
        flags |= UNDETERMINED * (free & (inverse.diagonal(0, 1, 2) == 0))
        inverse += response @ known @ response.swapaxes(1, 2)
    else:
        inverse = _covariance_of_counts(profile, outcomes, bounds, known, response, flags)
    outcomes["inflation"][used] = (np.where(effects**2 > 0, inverse.diagonal(0, 1, 2), 0) * effects**2).max(axis=1)
    unknown = flags & UNDETERMINED != 0
    inverse[unknown[:, None] | unknown[:, :, None]] = np.nan
    inverse[unknown[:, None] & np.eye(flags.shape[1], dtype=bool)] = np.inf
    outcomes["inverse"][used], outcomes["flag"][used] = inverse, flags
    outcomes["flags"][used] = np.bitwise_or.reduce(flags, axis=1)
    if squared:
        outcomes["variance"][used] = outcomes["chi2"][used].sum() / outcome.dof if outcome.dof > 0 else math.inf
    return Whole(common, outcome.dof, root, used)
