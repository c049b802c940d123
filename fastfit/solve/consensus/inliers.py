"""From the best trial to a fit of the points that agree with that very fit."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ...evaluate.source import RESIDUAL, WEIGHT
from ...problem.definition import Problem
from ...problem.outputs import PARTS, Outputs, find_outputs
from ...records.layouts import SEARCHED
from ...records.status import CONVERGED, INVALID_DATA, NO_CONSENSUS, NOT_FINITE, TOO_FEW_POINTS
from ...records.trial_round import SCORED_POINTS, TRIMMED_POINTS
from ..fits import Consensus, Fit
from ..linear import has_better_basis, in_chebyshev_basis, solve_plainly
from ..policy import find_minimum, solve
from ..verdict import is_sound
from .sampling import Sampler, refit, trials_needed
from .threshold import SCALES, estimate_noise, stands_out

MOST_REFITS = 30
# The modulus that complex noise passes as rarely as real noise passes `SCALES`.
COMPLEX_SCALES = math.sqrt(-2 * math.log(math.erfc(SCALES / math.sqrt(2))))


class Demands(NamedTuple):
    threshold: float | None  # None: estimate it
    confidence: float
    limit: int  # of trials


def _failure(problem: Problem, params: np.ndarray, threshold: float | None, trials: int) -> Fit:
    """The refusal that `fit` would give these data, or else no consensus."""
    solution = problem.look_at(params)
    if solution.outcome.status not in (INVALID_DATA, NOT_FINITE, TOO_FEW_POINTS):
        solution.outcome.status = NO_CONSENSUS
    nothing = np.zeros(problem.source.points, bool)
    return Fit(problem, solution, consensus=Consensus(nothing, threshold or math.nan, trials, ()))


def _best_within(sampler: Sampler, threshold: float, confidence: float, limit: int) -> np.ndarray | None:
    """The parameters with the best consensus, unless chance could have given it."""
    best, free = sampler.search(limit, confidence, threshold), sampler.minimal
    if best is None:
        return None
    if best.inliers >= max(0.25 * sampler.points, min(free + 2, sampler.points)):
        return best.params
    sizes = sampler.sizes(best.params)
    return best.params if stands_out(sizes, threshold, max(float(np.median(sizes)), 3 * threshold), free) else None


def _beyond(problem: Problem, params: np.ndarray, threshold: float, outputs: Outputs | None) -> np.ndarray:
    """Which values are omitted, or belong to an x that has a residual above the threshold in size."""
    if outputs is None:
        return problem.source.beyond(problem.settings, params, threshold)
    table = problem.source.table(problem.settings, params)
    omitted = table[WEIGHT] == 0
    sizes = np.where(omitted, 0.0, abs(table[RESIDUAL]))
    if problem.data.is_complex:
        sizes = np.tile(np.hypot(*sizes.reshape(2, -1)), 2)
    return omitted | outputs.spread(~(outputs.by_point(sizes) <= threshold).all(axis=(0, 2))).reshape(-1)


def _fit_inliers(problem: Problem, params: np.ndarray, threshold: float) -> tuple[Fit, np.ndarray]:
    """Fit the points within the threshold, until the fit has the same ones within it. Returns the others too."""
    source, outputs = problem.source, find_outputs(problem.model, problem.data, params)
    outputs = outputs or (PARTS if problem.data.is_complex else None)
    outliers = _beyond(problem, params, threshold, outputs)
    for remaining in reversed(range(MOST_REFITS)):
        inliers = problem._replace(source=source.with_data(mask=outliers)).started_at(params)
        inliers.source.progress = source.progress
        fit = find_minimum(inliers) if problem.options.validated else solve_plainly(inliers, near=True)
        unmoved = all(map(_same, fit.solution.params.tolist(), params.tolist()))
        if unmoved or fit.outcome.status != CONVERGED or not remaining:
            break
        beyond = _beyond(problem, fit.solution.params, threshold, outputs)
        # A strong penalty pulls the fit away from the consensus, which must not follow it.
        if np.array_equal(beyond, outliers) or source.points - np.count_nonzero(beyond) < fit.outcome.used / 2:
            break
        params, outliers = fit.solution.params, beyond
    return fit, outliers


def _same(first: float, second: float) -> bool:
    return abs(first - second) <= 1e-14 * abs(first)


def _doubts(sampler: Sampler, outcome: Any, demands: Demands) -> Iterator[str]:
    threshold, confidence, limit = demands
    needed = trials_needed(outcome.used * sampler.points / sampler.total, sampler.points, sampler.minimal, confidence)
    if (sampler.drawn >= limit or not threshold) and sampler.usable < needed:
        yield f"{sampler.drawn} trials did not reach a confidence of {confidence}; raise max_trials"
    # Normal errors cut at 2.5 standard deviations have a root mean square of 0.955. Chance can raise it.
    if (
        threshold
        and outcome.dof > 0
        and threshold < 2.5 / 0.955 * math.sqrt(outcome.chi2) / (math.sqrt(outcome.dof) + 1)
    ):
        yield f"the threshold {threshold:g} is under 2.5 noise scales: it cuts off good points, and the errors shrink"


def _best_trial(sampler: Sampler, demands: Demands) -> tuple[np.ndarray | None, float | None]:
    """Its parameters, and the threshold."""
    threshold, confidence, limit = demands
    if not sampler.minimal:
        raise ValueError("ransac needs a free parameter; all are fixed")
    if sampler.points <= sampler.minimal:
        return None, threshold
    if threshold is not None:
        return _best_within(sampler, threshold, confidence, limit), threshold
    cluster = estimate_noise(sampler, limit, confidence)
    scales = COMPLEX_SCALES if sampler.problem.data.is_complex else SCALES
    return (cluster.params, scales * cluster.scale) if cluster else (None, None)


def _from_starts(problem: Problem, starts: np.ndarray, demands: Demands, searched: bool, masked: bool = False) -> Fit:
    sampler = Sampler(problem, SCORED_POINTS if demands.threshold else TRIMMED_POINTS, starts, masked)
    params, threshold = _best_trial(sampler, demands)
    if params is None or threshold is None:
        return _failure(problem, starts[0], threshold, sampler.drawn)
    if sampler.subsets and not sampler.subsets.holds_at(params):  # the start hid that the model mixes the points
        return _from_starts(problem, starts, demands, searched, masked=True)
    if sampler.points < sampler.total:
        whole = refit(problem.source, problem, params, threshold, tolerance=0.1)
        if whole.outcome.status == INVALID_DATA:
            return _failure(problem, params, threshold, sampler.drawn)
        params = whole.params
    if searched:
        from .trial_starts import naturally

        params = naturally(problem, params, threshold)
    fit, outliers = _fit_inliers(problem, params, threshold)
    fit.consensus = Consensus(~outliers, threshold, sampler.drawn, tuple(_doubts(sampler, fit.outcome, demands)))
    return fit


def _find(problem: Problem, demands: Demands) -> Fit:
    """The consensus from the given start; or from a search, if there is no start or it leads to none."""
    first = None if problem.missing else _from_starts(problem, problem.bounds[:1], demands, searched=False)
    if first and (problem.linear or is_sound(first.outcome) or not problem.options.rescue):
        return first
    from .trial_starts import varied_starts

    fit = _from_starts(problem, varied_starts(problem), demands, searched=True)
    if first and fit.outcome.status != CONVERGED:
        return first
    fit.outcome.origin = SEARCHED if first else fit.outcome.origin
    fit.notes = (f"{'p0 led to no sound fit, so ' if first else ''}the start was found by a search",)
    return fit


def find_consensus(problem: Problem, demands: Demands) -> Fit:
    if not problem.source.is_local:
        raise ValueError("ransac is not available on Dask arrays; use fit with loss='tukey', or .compute() the data")
    if problem.data.covariance is not None:
        raise ValueError("ransac judges single points, which a covariance matrix mixes; give sigma for each point")
    if problem.objective.sets_errors:
        loss = problem.options.loss
        raise ValueError(f"ransac judges residuals, not counts; in place of loss={loss!r} give sigma=np.sqrt(y + 1)")
    find = partial(_find, demands=demands)
    return (
        in_chebyshev_basis(problem, find)
        if problem.source.count > 2 and has_better_basis(problem)
        else solve(problem, find)
    )
