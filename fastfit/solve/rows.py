"""The outcomes of all the rows of a batch."""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from ..backends.batch_problem import BatchProblem
from ..backends.fidelity import NEVER_BEGAN, is_faithful
from ..evaluate.source import progress_bar
from ..graph.refusals import Untraceable
from ..problem.definition import start_at_zero
from ..problem.parameters import has_usable_start
from ..problem.ties import fill_in_ties
from ..records.layouts import GIVEN, SEARCHED
from ..records.solution import outcome_dtype
from ..records.status import (
    CONVERGED,
    INVALID_START,
    NOT_FINITE,
    SKIPPED,
)
from .fits import BatchFit
from .linear import has_better_basis
from .single_row import CANCELLING, solve_alone, unfitted
from .verdict import is_undetermined, needs_more_digits, notable_rows

LONG_ROW = 4_000_000  # effort of one pass, from which a row's own points are spread over the threads
COMPARED_ROWS = 16  # from along a batch, at whose solutions a doubtful graph is compared with its function
QUICK = 2_000_000  # points in all, below which no progress bar is worth its import
ROUNDING_MATTERS = 1e-8  # the estimated relative error of a linear fit from which a row gets the care of `fit`


def _solve_apart(fit: BatchFit, rows: slice, show: Callable[[int], Any]) -> None:
    problem, outcomes = fit.problem, fit.outcomes[rows]
    wanted, refusals = problem.wanted(rows), problem.refusals(rows)
    usable = has_usable_start(problem.row_bounds(rows)) if problem.shared_bounds is None else np.ones_like(wanted)
    for place, row in enumerate(range(rows.start, rows.stop)):
        outcome = outcomes[place : place + 1]
        if wanted[place] and usable[place] and not refusals[place]:
            outcome[:] = solve_alone(problem, row, True, fit.series)
        else:
            unfitted(outcome, SKIPPED if not wanted[place] else refusals[place] if usable[place] else INVALID_START)
        show(row + 1)


def rescue_rows(problem: BatchProblem, rows: slice, outcomes: np.ndarray, row_bounds: np.ndarray) -> None:
    """Judge the starts of those that are in doubt, and search where one described nothing."""
    if not problem.options.rescue or problem.linear:
        return
    notable = notable_rows(outcomes)
    if len(doubtful := notable[outcomes["origin"][notable] != GIVEN]):
        from .search.row_search import Slab

        Slab(problem, rows, outcomes, row_bounds).search(doubtful)


def _try_constraints(problem: BatchProblem, rows: slice, outcomes: np.ndarray, row_bounds: np.ndarray) -> None:
    """The starts that ties and priors suggest, as in `policy.find_minimum`."""
    if problem.template and (problem.options.ties or problem.options.settings.priors):
        from .search.constrained_starts import try_constrained_starts

        template = problem.template._replace(options=problem.options)
        try_constrained_starts(template, problem.source(rows), outcomes, row_bounds)


def _may_have_far_points(problem: BatchProblem) -> bool:
    """Whether an MM-estimate may need the second search that only a row by itself gets."""
    if problem.template is None or not problem.options.settings.estimator or problem.linear:
        return False
    from .search.resistant_starts import far_points_of

    return problem.has_own_x or far_points_of(problem.template) is not None


def _solve_together(fit: BatchFit, rows: slice, show: Callable[[int], Any]) -> None:
    problem, outcomes = fit.problem, fit.outcomes[rows]
    assert problem.template is not None
    row_bounds, missing = problem.row_bounds(rows), problem.parameters.missing
    if missing:  # of a linear model
        row_bounds = row_bounds[:1].copy() if problem.shared_bounds is not None else row_bounds
        start_at_zero(row_bounds, missing)
        row_bounds = np.broadcast_to(row_bounds, (len(outcomes), *row_bounds.shape[1:]))
    problem.source(rows).solve_rows(
        problem.options.settings,
        row_bounds,
        problem.linear,
        outcomes=outcomes,
        skip=None if problem.skip is None else 1.0 - problem.wanted(rows),
        show=lambda done: show(rows.start + done),
        batch=problem.batch,
    )
    rescue_rows(problem, rows, outcomes, row_bounds)
    _try_constraints(problem, rows, outcomes, row_bounds)
    doubtful = outcomes["origin"] == SEARCHED if _may_have_far_points(problem) else False
    if problem.linear:
        doubtful = (outcomes["status"] == CONVERGED) & (outcomes["rounding"] > ROUNDING_MATTERS)
        if has_better_basis(problem.template):
            doubtful |= needs_more_digits(outcomes, math.inf)
            doubtful |= (outcomes["status"] == CONVERGED) & (outcomes["inflation"] > CANCELLING)
    for place in np.flatnonzero(doubtful).tolist():
        outcomes[place : place + 1] = solve_alone(problem, rows.start + place, series=fit.series)


def _search_together(fit: BatchFit, rows: slice, show: Callable[[int], Any]) -> None:
    from .search.row_search import Slab

    problem, outcomes = fit.problem, fit.outcomes[rows]
    usable = has_usable_start(row_bounds := problem.row_bounds(rows))
    Slab(problem, rows, outcomes, row_bounds).find_starts(problem.wanted(rows) & usable)
    outcomes["status"][problem.wanted(rows) & ~usable] = INVALID_START
    _try_constraints(problem, rows, outcomes, row_bounds)


def _telling_rows(outcomes: np.ndarray, doubtful: bool) -> list[int]:
    """Rows from along the batch, those with the least and greatest of each parameter, and some that went badly."""
    status = outcomes["status"]
    if not doubtful:
        return np.flatnonzero(status == NOT_FINITE)[:1].tolist() if np.count_nonzero(status) else []
    fitted = np.flatnonzero(status == CONVERGED)
    groups = [
        status == NOT_FINITE,
        (status != CONVERGED) & ~np.isin(status, NEVER_BEGAN),
        is_undetermined(outcomes),
    ]
    rows = {row for group in groups for row in np.flatnonzero(group)[:2].tolist()}
    if len(fitted):
        params = outcomes["params"][fitted]
        spread = np.linspace(0, len(fitted) - 1, COMPARED_ROWS).astype(int)
        rows.update(
            fitted[np.r_[spread, params.argmin(0), params.argmax(0), outcomes["chi2"][fitted].argmax()]].tolist()
        )
    return sorted(rows)


def rows_are_faithful(problem: BatchProblem, outcomes: np.ndarray) -> bool:
    """Whether the function stands behind the outcomes of its graph, in the rows most likely to tell."""
    traced = None if problem.template is None else problem.template.traced
    if traced is None or problem.model is None:
        return True
    for row in _telling_rows(outcomes, traced.doubtful):
        single, outcome = problem.row(row), outcomes[row]
        if not is_faithful(problem.model, single.traced, single.data, outcome["params"], *outcome[["status", "flags"]]):
            return False
    return True


def solve_rows(problem: BatchProblem) -> BatchFit:
    """Each row by itself, with the model as it is bound."""
    layout, template, progress = problem.layout, problem.template, problem.options.progress
    fit = BatchFit(problem, np.empty(layout.rows, outcome_dtype(len(problem.names))), {})
    if template is None:
        return fit
    together = problem.together and layout.points * template.source.effort <= LONG_ROW
    together = together and not (template.missing and _may_have_far_points(problem))
    quick = together and layout.rows * layout.points < QUICK
    with progress_bar(False if quick and not progress else progress, total=layout.rows, unit=" fits") as show:
        for rows in problem.slabs():
            (_solve_apart if not together else _search_together if template.missing else _solve_together)(
                fit, rows, show
            )
            show(rows.stop)
    return fit


def _fit_of_graph(problem: BatchProblem, minimise: Callable[[BatchProblem], BatchFit]) -> BatchFit | None:
    with suppress(Untraceable):
        fit = minimise(problem)
        if not (fit.problem.together or fit.shared) or rows_are_faithful(fit.problem, fit.outcomes):
            return fit
    return None


def solve_batch(problem: BatchProblem, minimise: Callable[[BatchProblem], BatchFit] = solve_rows) -> BatchFit:
    """As `policy.solve`: the fits of the graph, or of the function itself if that proves to differ."""
    fit = _fit_of_graph(problem, minimise) or minimise(problem.as_plain_python())
    if problem.options.ties:
        fill_in_ties(problem.options.ties, fit.outcomes)
    return fit
