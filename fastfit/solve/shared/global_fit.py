"""A global fit, in which some parameters are common to all the rows: its start, and each row's errors."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import numpy as np

from ...backends.batch_problem import BatchProblem
from ...evaluate.plain import restore_signs
from ...evaluate.source import FITTED
from ...problem.options import one_of
from ...problem.parameters import has_usable_start
from ...problem.ties import refuse_tied
from ...records.layouts import AT_BOUND, DOUBTFUL, LOWER, SEARCHED, SQUARED, START, UNDETERMINED, UPPER
from ...records.settings import Settings
from ...records.solution import Solution
from ...records.status import CONVERGED
from ..fits import BatchFit, Whole
from ..rows import rescue_rows, solve_batch, solve_rows
from .common_starts import Start, search_common, start_of
from .elimination import INFLATION, upper_triangle
from .projection import Profile, minimise_common
from .shared_counts import profile_reach
from .shared_doubts import improves, is_doubtful, points_at_feature, reached_by
from .shared_priors import with_variance_estimated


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


def _solve(problem: BatchProblem, common: list[int]) -> BatchFit:
    """No row can mend a start of the common parameters that describes nothing. The rows' own fits suggest others."""
    missing, options, refusals = problem.parameters.missing, problem.options, _refusals(problem)
    apart = solve_batch(problem).outcomes if missing else None
    first, faint_rows = _solve_from(problem, common, start := start_of(problem, common, apart), refusals)
    if problem.linear or options.limited or not (missing or options.rescue) or not is_doubtful(first, faint_rows):
        return first
    best, valid = first, problem.wanted() & (refusals == 0) & has_usable_start(start.rows)
    if valid.any() and (other := search_common(problem, common, apart, valid, reached_by(first))):
        again = _solve_from(problem, common, other, refusals)[0]
        best = again if improves(again, first, not missing) else first
    if missing or best is first:
        return best
    if points_at_feature(start.common[START], first, best):
        return first
    best.outcomes["origin"][best.outcomes["status"] == CONVERGED] = SEARCHED
    return best


def _refusals(problem: BatchProblem) -> np.ndarray:
    """For each row, the status that says why it cannot be fitted, if its first pass will not; or 0."""
    if problem.together:
        return np.zeros(problem.layout.rows, int)
    return np.concatenate([problem.refusals(rows) for rows in problem.slabs()])


def _turn_signs(profile: Profile, outcomes: np.ndarray, bounds: np.ndarray) -> bool:
    """Give common parameters the sign of their start, if the curves stay the same. Returns whether any has changed."""
    problem, common, rows = profile.problem, profile.common, np.flatnonzero(profile.used)
    row = int(rows[(outcomes["spread"] - outcomes["squares"])[rows].argmax()])
    given, solution = problem.row_bounds(slice(row, row + 1))[0], Solution.of_row(outcomes[row])
    if problem.linear or not (given[START, common] * bounds[START] < 0).any():
        return False
    values = partial(problem.row(row, True).source.row, Settings(), which=FITTED)
    with np.errstate(all="ignore"):
        restore_signs(values, solution, given)
    turned = solution.params != outcomes["params"][row]
    params, (_, lower, upper) = outcomes["params"][rows] * (1 - 2 * turned), profile.row_bounds[rows].swapaxes(0, 1)
    has_prior = any(prior.weight and turned[index] for index, prior in enumerate(problem.options.settings.priors))
    if has_prior or not turned[common].any() or not ((lower <= params) & (params <= upper)).all():
        return False
    outcomes["params"][rows], bounds[START] = params, params[0, common]
    return True


def _solve_from(problem: BatchProblem, common: list[int], start: Start, refusals: np.ndarray) -> tuple[BatchFit, float]:
    """The fit, and the share of its rows that would doubt their own part of it."""
    settings, bounds, used = problem.options.settings, start.common.copy(), problem.wanted()
    invalid = used & (refusals != 0)
    used[invalid] = False
    profile = Profile(problem, common, start.rows.copy(), used)
    outcomes = profile.set_out(bounds)
    outcomes["status"][invalid] = refusals[invalid]
    origins = _rescued(profile, outcomes, bounds[START])
    solution = minimise_common(profile, outcomes, bounds, settings.tolerance, settings.max_iterations)
    if solution and solution.outcome.status == CONVERGED and _turn_signs(profile, outcomes, bounds):
        solution = minimise_common(profile, outcomes, bounds, settings.tolerance, settings.max_iterations)
    whole = None if solution is None else _combine(profile, outcomes, solution, bounds)
    faint_rows = float(np.mean(outcomes["origin"][used] == DOUBTFUL)) if whole else 1.0
    outcomes["origin"] = origins
    return BatchFit(problem, outcomes, {}, tuple(problem.names[index] for index in common), whole), faint_rows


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
