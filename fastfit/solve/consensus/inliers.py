"""`ransac`."""

from __future__ import annotations

import copy
import math
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ...backends.local import CompiledSource
from ...problem.diagnosis import check_values
from ...problem.options import positive, whole
from ...problem.pipeline import Problem, read_problem
from ...problem.quantities import unwrap
from ...problem.units import NO_UNITS
from ...records.errors import FitWarning
from ...records.layouts import LOWER, POISSON, START
from ...records.status import CONVERGED, INVALID_DATA, NO_CONSENSUS, NOT_FINITE, TOO_FEW_POINTS
from ...results.result import Result
from ..linear import has_better_basis, in_chebyshev_basis, solve_plainly
from ..policy import confirmed, deliver, minimise
from .sampling import Sampler, refit, trials_needed
from .threshold import SCALES, estimate_noise, stands_out

# The points on which trials are scored, with a threshold and without.
SCORED_POINTS, TRIMMED_POINTS = 4096, 1024
MOST_REFITS = 30


class Consensus(NamedTuple):
    inliers: Any
    threshold: float
    trials: int
    doubts: tuple[str, ...]


def ransac(
    model: Callable[..., Any],
    x: Any,
    y: Any,
    p0: Any = None,
    *,
    threshold: float | None = None,
    confidence: float = 0.999,
    max_trials: int = 100_000,
    **options: Any,
) -> Result:
    """Fit the points that agree with each other, when many or most are outliers.

    Minimal samples are fitted and scored by the truncated square of all the residuals, and each new
    best is refined. The result is a fit to the points within the threshold of that very fit, and
    its errors are conditional on them.

    Parameters
    ----------
    model, x, y, p0, **options
        As for `fit`. ``seed`` (0) chooses the samples; the same seed gives the same bits on any threads.
        A loss, a penalty or a method applies to the last fit.
    threshold : float, optional
        The largest residual of an inlier, in the units of y, or of ``sigma`` if that is given. By
        default three noise scales, estimated in a way that survives 70% of outliers.
    confidence : float
        The chance wanted that some sample held only inliers.
    max_trials : int
        The most samples to draw. A `FitWarning` says if they did not give that confidence.

    Returns
    -------
    Result
        With ``inliers``, ``threshold`` and ``trials``.

    Raises
    ------
    FitError
        If no trial finds more inliers than chance would.

    Examples
    --------
    >>> import numpy as np, fastfit as ff
    >>> x = np.arange(20.0)
    >>> y = 2 * x + 0.1 * np.cos(2.4 * x) + 30 * (x > 15)
    >>> result = ff.ransac(ff.models.line, x, y)
    >>> round(result["slope"], 2), np.flatnonzero(~result.inliers)
    (2.0, array([16, 17, 18, 19]))
    """
    if positive(confidence, "confidence") >= 1:
        raise ValueError(f"confidence must be below 1, not {confidence}")
    problem = read_problem(model, x, y, p0, options)
    threshold = None if threshold is None else _read_threshold(problem, threshold)
    find = partial(_find, threshold=threshold, confidence=confidence, limit=whole(max_trials, "max_trials"))
    if not problem.source.is_local:
        raise ValueError("ransac is not available on Dask arrays; use fit with loss='tukey', or .compute() the data")
    if problem.data.covariance is not None:
        raise ValueError("ransac judges single points, which a covariance matrix mixes; give sigma for each point")
    if problem.settings.loss == POISSON:
        raise ValueError("ransac judges residuals, not counts; in place of loss='poisson' give sigma=np.sqrt(y + 1)")
    conditioned = problem.source.count > 2 and isinstance(problem.source, CompiledSource) and has_better_basis(problem)
    result = deliver(in_chebyshev_basis(problem, find) if conditioned else confirmed(problem, find))
    for doubt in result._consensus.doubts:
        warnings.warn(doubt, FitWarning, stacklevel=2)
    return result


def _read_threshold(problem: Problem, given: Any) -> float:
    """In the unit of y, or as a number of sigmas."""
    if unwrap(given, "threshold")[1] is None:
        return positive(given, "threshold")
    if problem.data.sigma is not None:
        raise ValueError("with sigma, threshold counts standard errors; give it as a bare number")
    return positive(float((problem.units or NO_UNITS).sigma(given, "threshold")), "threshold")


def _failure(problem: Problem, params: np.ndarray, threshold: float | None, trials: int) -> Result:
    """The refusal that `fit` would give these data, or else no consensus."""
    check_values(problem.data, problem.settings)
    solution = problem.source.solve(
        problem.settings._replace(max_iterations=0), np.array([params, *problem.bounds[LOWER:]])
    )
    if solution.outcome.status not in (NOT_FINITE, TOO_FEW_POINTS):
        solution.outcome.status = NO_CONSENSUS
    nothing = np.zeros(problem.source.points, bool)
    return Result(problem, solution, _consensus=Consensus(nothing, threshold or math.nan, trials, ()))


def _best_within(sampler: Sampler, threshold: float, confidence: float, limit: int) -> np.ndarray | None:
    """The parameters with the best consensus, unless chance could have given it."""
    best, free = sampler.search(limit, confidence, threshold), sampler.minimal
    if best is None:
        return None
    if best.inliers >= max(0.25 * sampler.points, min(free + 2, sampler.points)):
        return best.params
    sizes = sampler.sizes(best.params)
    return best.params if stands_out(sizes, threshold, max(float(np.median(sizes)), 3 * threshold), free) else None


def _fit_inliers(problem: Problem, threshold: float) -> tuple[Result, np.ndarray]:
    """Fit the points within the threshold, until the fit has the same ones within it. Returns the others too."""
    source, bounds = problem.source, problem.bounds
    outliers = source.beyond(problem.settings, bounds[START], threshold)
    for remaining in reversed(range(MOST_REFITS)):
        problem.source = source.with_data(mask=outliers)
        problem.source.progress = source.progress
        result = minimise(problem) if problem.options.validated else solve_plainly(problem, near=True)
        params = result._solution.params
        unmoved = all(map(_same, params.tolist(), bounds[START].tolist()))
        if unmoved or result._solution.outcome.status != CONVERGED or not remaining:
            break
        beyond = source.beyond(problem.settings, params, threshold)
        # A strong penalty pulls the fit away from the consensus, which must not follow it.
        if (
            np.array_equal(beyond, outliers)
            or source.points - np.count_nonzero(beyond) < result._solution.outcome.used / 2
        ):
            break
        bounds[START], outliers = params, beyond
    return result, outliers


def _same(first: float, second: float) -> bool:
    return abs(first - second) <= 1e-14 * abs(first)


def _find(problem: Problem, threshold: float | None, confidence: float, limit: int) -> Result:
    """The consensus from the given start; or from a search, if there is no start or it leads to none."""
    if problem.linear:
        return _find_from_starts(problem, problem.bounds[:1], threshold, confidence, limit)
    first = None
    if not problem.missing:
        attempt = copy.copy(problem)
        attempt.bounds = problem.bounds.copy()
        first = _find_from_starts(attempt, problem.bounds[:1], threshold, confidence, limit)
        if first.success and not first.undetermined:
            return first
    from .trial_starts import varied_starts

    result = _find_from_starts(problem, varied_starts(problem), threshold, confidence, limit, searched=True)
    if first is not None and not result.success:
        return first
    result.__dict__["_notes"] = (f"{'p0 led to no sound fit, so ' if first else ''}the start was found by a search",)
    return result


def _find_from_starts(
    problem: Problem,
    starts: np.ndarray,
    threshold: float | None,
    confidence: float,
    limit: int,
    searched: bool = False,
    masked: bool = False,
) -> Result:
    given = threshold
    sampler, params = Sampler(problem, SCORED_POINTS if given else TRIMMED_POINTS, starts, masked), None
    if not sampler.minimal:
        raise ValueError("ransac needs a free parameter; all are fixed")
    if sampler.points > sampler.minimal:
        if threshold is not None:
            params = _best_within(sampler, threshold, confidence, limit)
        elif cluster := estimate_noise(sampler, limit, confidence):
            params, threshold = cluster.params, SCALES * cluster.scale
    if params is None or threshold is None:
        return _failure(problem, starts[0], threshold, sampler.drawn)
    if sampler.subsets and not sampler.subsets.holds_at(params):  # the start hid that the model mixes the points
        return _find_from_starts(problem, starts, given, confidence, limit, searched, masked=True)
    if sampler.points < sampler.total:
        whole = refit(problem.source, problem, params, threshold, tolerance=0.1)
        if whole.outcome.status == INVALID_DATA:
            return _failure(problem, params, threshold, sampler.drawn)
        params = whole.params
    if searched:
        from .trial_starts import naturally

        params = naturally(problem, params, threshold)
    problem.bounds[START], problem.missing = params, ()
    result, outliers = _fit_inliers(problem, threshold)
    outcome, doubts = result._solution.outcome, []
    cut_short = sampler.drawn >= limit or not given
    inliers = outcome.used * sampler.points / sampler.total
    if cut_short and sampler.usable < trials_needed(inliers, sampler.points, sampler.minimal, confidence):
        doubts.append(f"{sampler.drawn} trials did not reach a confidence of {confidence}; raise max_trials")
    # Normal errors cut at 2.5 standard deviations have a root mean square of 0.955. Chance can raise it.
    if given and outcome.dof > 0 and threshold < 2.5 / 0.955 * math.sqrt(outcome.chi2) / (math.sqrt(outcome.dof) + 1):
        doubts.append(
            f"the threshold {threshold:g} is under 2.5 noise scales: it cuts off good points, and the errors shrink"
        )
    result.__dict__["_consensus"] = Consensus(~outliers, threshold, sampler.drawn, tuple(doubts))
    return result
