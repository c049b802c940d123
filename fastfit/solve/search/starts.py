"""A fit with no start, and the rescue of one whose start failed."""

from __future__ import annotations

import math

import numpy as np

from ...backends.local import CompiledSource
from ...evaluate.source import WEIGHT, free_mask
from ...problem.definition import Problem, frozen
from ...records.layouts import HUBER, LOWER, OBSERVED, SIGMA, SQUARED, START, UPPER
from ...records.settings import Settings
from ...records.solution import Solution, started_at
from ...records.status import CONVERGED, MAX_ITERATIONS, NOT_FINITE, STALLED
from ..fits import Fit
from ..linear import solve_plainly
from ..verdict import SIGNIFICANT, is_significant, is_sound
from .blind import blind_starts
from .roles import structure_of
from .rounds import WORK, Search
from .sample import Sample, smoothness

SAMPLE_SIZES = (192, 1024, 8192)


def _holds_elsewhere(whole: CompiledSource, search: Search) -> bool:
    """Whether a wave shows in other points too. A sample with runs of neighbours has faint aliases."""
    if not search.structure.frequencies:
        return True
    bounds = started_at(search.found[0].params, search.bounds)
    return is_significant(Sample(whole, 4001).source.solve(Settings(max_iterations=0), bounds).outcome)


def explore(
    problem: Problem, whole: CompiledSource, robust: bool, missing: tuple[int, ...], lift: float
) -> Search | None:
    """Search on larger and larger samples, until a fit convinces or more points bring nothing."""
    search = None
    for level, size in enumerate(SAMPLE_SIZES):
        size = max(size, 12 * whole.count)
        size = size if whole.points > 1.5 * size else whole.points
        sample = Sample(whole, size, with_extremes=level > 0, full_band=level > 1)
        if sample.points < max(int(problem.free.sum()), 2):
            continue
        columns = sample.source.columns
        sample.y, columns[SIGMA] = problem.objective.for_search(sample.y, columns[SIGMA], lift)
        columns[OBSERVED] = sample.y
        earlier, search = search, Search(sample, problem.bounds, missing, robust, problem.options.seed)
        if earlier is not None and earlier.found:
            search.improve(np.array([solution.params for solution in earlier.found]))
            search.rounds = 1
        parts = max(len(search.structure.groups), 1)
        patience = 2 + parts if level == 1 or (level == 0 and sample.is_whole) else 1
        convinced = search.run(patience, (4 + 4 * parts) if level < 2 else 2 + parts)
        if sample.is_whole or (convinced and (level == 0 or _holds_elsewhere(whole, search))):
            break
    return search if search is not None and search.found else None


def _contenders(problem: Problem, search: Search) -> list[np.ndarray]:
    """The best fit, and those so nearly as good that they may overtake it on all the data or under the true loss."""
    best, *others = search.found[:3]
    if (search.sample.is_whole and problem.settings.loss == SQUARED) or search.passes_left <= 0:
        return [best.params]
    low, high = best.outcome.cost * (1 + 1e-5), best.outcome.cost * (1 + 9 / search.sample.points)
    return [best.params, *(other.params for other in others if low < other.outcome.cost < high)]


def _notes(problem: Problem, search: Search, robust: bool) -> tuple[str, ...]:
    if search.passes_left <= 0 and not search.is_convincing():
        return ("it reached its limit of work, so a better fit may exist: give p0",)
    if not search.sample.is_whole or robust or not (rival := search.rival()):
        return ()
    values = ", ".join(f"{name}={value:.4g}" for name, value in zip(problem.names, rival[0].params, strict=True))
    return (f"a different solution fits about as well (Δχ² = {rival[1]:.2g}): {values}",)


def _starts(
    problem: Problem, robust: bool, missing: tuple[int, ...], lift: float = 0.0
) -> tuple[list[np.ndarray], tuple[str, ...]]:
    """Starts, the best first, and anything to say about them."""
    whole = problem.source.in_memory()
    with np.errstate(all="ignore"):
        if whole is None:
            return blind_starts(problem, missing, robust), ()
        search = explore(problem, whole, robust, missing, lift)
        if search is None:
            return [], ()
        return [search.naturally(params) for params in _contenders(problem, search)], _notes(problem, search, robust)


def preferring_positive(problem: Problem) -> Problem:
    """The middle of two bounds stands in for a missing start, but its sign is no guess of the caller's."""
    bounds = problem.bounds.copy()
    for index in problem.missing:
        if bounds[START, index] < 0 < bounds[UPPER, index]:
            bounds[START, index] = 0.5 * bounds[UPPER, index]
    return problem._replace(bounds=frozen(bounds))


def robust_start(problem: Problem) -> np.ndarray:
    """A start despite outliers: for the parameters that have none, or else for all."""
    return (_starts(problem, True, problem.missing or tuple(range(len(problem.names))))[0] or [problem.bounds[START]])[
        0
    ]


def _best_fit(problem: Problem, missing: tuple[int, ...], lift: float = 0.0) -> Fit | None:
    starts, notes = _starts(problem, problem.objective.robust, missing, lift)
    attempt, source = problem, problem.source
    if source.pointwise and source.is_local and not (problem.options.limited or problem.settings.method):
        affordable = max(int(WORK // (source.points * source.effort)), 200)
        attempt = problem.with_settings(max_iterations=min(problem.settings.max_iterations, affordable))
    if lift:
        starts += [np.clip(abs(start), *problem.bounds[LOWER:]) for start in starts[:1] if (start < 0).any()]
    solutions = [solve_plainly(attempt.started_at(start), near=True).solution for start in starts]
    if problem.objective.sets_errors and not lift and not any(is_sound(each.outcome) for each in solutions):
        return _best_fit(problem, missing, 0.5)

    def rank(solution: Solution) -> tuple[bool, float]:
        outcome = solution.outcome
        # An estimated scale differs from fit to fit, and with it the meaning of the cost.
        estimated = outcome.scale > 0 and not problem.settings.scale
        return outcome.status != CONVERGED, outcome.scale if estimated else outcome.cost

    return Fit(problem, min(solutions, key=rank), notes) if solutions else None


def fit_by_search(problem: Problem) -> Fit:
    problem = preferring_positive(problem)
    fit = _best_fit(problem, problem.missing)
    if fit is None or fit.outcome.status == NOT_FINITE:
        return solve_plainly(problem)  # whose status names what is wrong with the data or the model
    return Fit(problem, fit.solution, ("the start was found by a search", *fit.notes))


def _leaves_only_noise(problem: Problem, fit: Fit) -> bool:
    """Whether a sample of the residuals shows no pattern and no peak, so that a search has nothing to find."""
    whole = problem.source.in_memory()
    if whole is None:
        table = problem.source.table(problem.settings, fit.solution.params)
        table = table[:, table[WEIGHT] != 0]
    elif structure_of(whole.program, free_mask(problem.bounds)).frequencies and not is_significant(fit.outcome):
        return False  # a fast wave looks like noise
    else:
        sample = Sample(whole, SAMPLE_SIZES[1], with_extremes=True)
        table = sample.source.table(Settings(), fit.solution.params)
    residuals = problem.objective.symmetric_residuals(table)
    if fit.outcome.scale > 0:  # a robust loss has been told that peaks are outliers
        limit = 4 * np.nanmedian(abs(residuals))
        residuals = np.clip(residuals, -limit, limit)
    # The largest of many normal errors is a little below sqrt(2 ln n) standard deviations, each 1.5 medians.
    sizes, peak = abs(residuals), max(8, 1.5 * (1 + math.sqrt(2 * math.log(problem.source.points))))
    return len(sizes) >= 30 and abs(smoothness(residuals)) < 2.5 and np.nanmax(sizes) < peak * np.nanmedian(sizes)


def _is_curable(problem: Problem, first: Fit) -> bool:
    options, status = problem.options, first.outcome.status
    if options.method not in ("auto", "lm"):
        return False
    if is_sound(first.outcome):  # it explains little, as a penalty may well intend
        return not (problem.settings.ridge or problem.settings.lasso or _leaves_only_noise(problem, first))
    if status == MAX_ITERATIONS:
        return not options.limited
    return status in (CONVERGED, STALLED) or (status == NOT_FINITE and not problem.start_given)


def _is_preferable(problem: Problem, found: Fit, first: Fit) -> bool:
    new, old = found.outcome, first.outcome
    estimated = old.scale > 0 and not problem.settings.scale
    before, after = (old.scale**2, new.scale**2) if estimated else (old.cost, new.cost)
    if estimated and after >= before and not is_sound(first.outcome):
        # Where most points tie, a curve that misses the peak has the smaller scale.
        at_new = problem.settings._replace(scale=new.scale)
        before, after = (problem.source.sums(at_new, each.solution.params, loss=HUBER)[0] for each in (first, found))
    if new.status != CONVERGED or not before < math.inf:
        return bool(new.status == CONVERGED)
    if is_sound(first.outcome):  # the caller's minimum stands, unless the other is beyond doubt
        return bool((before - after) * new.dof > SIGNIFICANT * after)
    variance = before / max(old.used, 1)
    if is_sound(found.outcome) or old.status != CONVERGED:
        return bool(after <= before + 1e-3 * variance)
    return bool(after < before - 0.1 * variance)  # a runaway is stopped a little short of its limit


def rescue(problem: Problem, first: Fit) -> Fit:
    """A better fit than the one from the given start, if a search finds one."""
    found = _best_fit(problem, tuple(range(len(problem.names)))) if _is_curable(problem, first) else None
    if found is None or not _is_preferable(problem, found, first):
        return first
    cause = "did not converge"
    if first.outcome.status == CONVERGED:
        cause = "explained almost nothing" if is_sound(first.outcome) else "left parameters without effect"
    note = f"the fit from p0 {cause}, so the start was found by a search"
    return Fit(problem, found.solution, (note, *found.notes))
