"""The outcomes of all the rows of a batch."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from ..backends.fidelity import NEVER_BEGAN, is_faithful, untraced
from ..evaluate.source import progress_bar
from ..graph.refusals import DIFFERS, Untraceable
from ..problem.batch.batch_problem import BatchProblem
from ..problem.parameters import has_usable_start
from ..records.layouts import LOWER, START, UNDETERMINED, UPPER
from ..records.solution import outcome_dtype
from ..records.status import (
    CONVERGED,
    INVALID_DATA,
    INVALID_START,
    MAX_ITERATIONS,
    NOT_FINITE,
    SKIPPED,
    STALLED,
    Status,
)
from .linear import has_better_basis
from .policy import find_minimum

LONG_ROW = 4_000_000  # effort of one pass, from which a row's own points are spread over the threads
FEW_ROWS = 24  # with no start, up to this many are each searched
COMPARED_ROWS = 16  # from along a batch, at whose solutions a doubtful graph is compared with its function
QUICK = 2_000_000  # points in all, below which no progress bar is worth its import
ROUNDING_MATTERS = 1e-8  # the estimated relative error of a linear fit from which a row gets the care of `fit`
CANCELLING = 1e16  # the variance inflation at which a sum of powers loses half of its digits


def unfitted(outcomes: np.ndarray, status: int) -> None:
    """Mark outcomes as those of fits that never began."""
    for name, (kind, *_) in outcomes.dtype.fields.items():  # type: ignore[union-attr]
        outcomes[name] = np.nan if kind.base.kind == "f" else 0
    outcomes["status"] = status


def pinned(params: np.ndarray) -> np.ndarray:
    """Boxes that hold each row at its parameters, for a single pass."""
    return np.repeat(params[:, None], 3, axis=1)


def solve_alone(problem: BatchProblem, row: int, valid: bool = False) -> np.ndarray:
    """One row's outcome, in an array of one, by all the means that `fit` has."""
    single = problem.row(row, valid)
    single.source.progress = False
    result = find_minimum(single)
    outcome = result._solution.outcome
    if not (
        problem.together
        or is_faithful(single.model, single.traced, single.data, result.params, outcome.status, outcome.flags)
    ):
        raise Untraceable(DIFFERS)  # its graph is its own, which no other row can speak for
    if result._stable and result._solution.outcome.inflation > CANCELLING and problem.series is not None:
        problem.series[row] = (result._stable._problem.model, result._stable.params.tolist())
    return result._solution.words.view(outcome_dtype(len(problem.names)))


def _solve_apart(problem: BatchProblem, rows: slice, outcomes: np.ndarray, show: Callable[[int], Any]) -> None:
    wanted, valid = problem.wanted(rows), problem.valid(rows)
    usable = has_usable_start(problem.row_bounds(rows)) if problem.shared_bounds is None else np.ones(len(valid), bool)
    for place, row in enumerate(range(rows.start, rows.stop)):
        outcome = outcomes[place : place + 1]
        if wanted[place] and usable[place] and valid[place]:
            outcome[:] = solve_alone(problem, row, True)
        else:
            unfitted(outcome, SKIPPED if not wanted[place] else INVALID_DATA if usable[place] else INVALID_START)
        show(row + 1)


def _solve_together(problem: BatchProblem, rows: slice, outcomes: np.ndarray, show: Callable[[int], Any]) -> None:
    assert problem.template is not None
    row_bounds, missing = problem.row_bounds(rows), list(problem.parameters.missing)
    if missing:  # a linear model: zero is the start that suits any units
        row_bounds = row_bounds[:1].copy() if problem.shared_bounds is not None else row_bounds
        row_bounds[:, START, missing] = np.clip(0.0, row_bounds[:, LOWER, missing], row_bounds[:, UPPER, missing])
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
    if problem.linear:
        doubtful = (outcomes["status"] == CONVERGED) & (outcomes["rounding"] > ROUNDING_MATTERS)
        if has_better_basis(problem.template):
            doubtful |= np.isin(outcomes["status"], (STALLED, MAX_ITERATIONS)) | (outcomes["flags"] & UNDETERMINED != 0)
            doubtful |= (outcomes["status"] == CONVERGED) & (outcomes["inflation"] > CANCELLING)
        for place in np.flatnonzero(doubtful).tolist():
            outcomes[place : place + 1] = solve_alone(problem, rows.start + place)


def _telling_rows(outcomes: np.ndarray, doubtful: bool) -> list[int]:
    """Rows from along the batch, those with the least and greatest of each parameter, and some that went badly."""
    status = outcomes["status"]
    if not doubtful:
        return np.flatnonzero(status == NOT_FINITE)[:1].tolist() if np.count_nonzero(status) else []
    fitted = np.flatnonzero(status == CONVERGED)
    groups = [
        status == NOT_FINITE,
        (status != CONVERGED) & ~np.isin(status, NEVER_BEGAN),
        outcomes["flags"] & UNDETERMINED != 0,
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


def bind_plainly(problem: BatchProblem) -> None:
    """Run the model as plain Python from now on."""
    model, problem.model = problem.model, untraced(problem.model)
    try:
        problem._bind()
    finally:
        problem.model = model


def solve_batch(problem: BatchProblem) -> np.ndarray:
    """The outcomes of the graph, or of the function itself if that proves to differ."""
    with suppress(Untraceable):
        outcomes = _solve_as_bound(problem)
        if not problem.together or rows_are_faithful(problem, outcomes):
            return outcomes
    bind_plainly(problem)
    return _solve_as_bound(problem)


def _solve_as_bound(problem: BatchProblem) -> np.ndarray:
    layout, template, progress = problem.layout, problem.template, problem.options.progress
    outcomes = np.empty(layout.rows, outcome_dtype(len(problem.names)))
    problem.series = {}
    if template is None:
        return outcomes
    together = problem.together and layout.points * template.source.in_memory().program.effort <= LONG_ROW
    quick = together and layout.rows * layout.points < QUICK
    with progress_bar(False if quick and not progress else progress, total=layout.rows, unit=" fits") as show:
        if template.missing and together and len(wanted := np.flatnonzero(problem.wanted())) > FEW_ROWS:
            from .search.row_search import search_rows

            unfitted(outcomes, SKIPPED)
            search_rows(problem, wanted, outcomes, show)
        else:
            solve = _solve_together if together and not template.missing else _solve_apart
            for rows in problem.slabs():
                solve(problem, rows, outcomes[rows], show)
                show(rows.stop)
        show(layout.rows)
    return outcomes


def describe_trouble(problem: BatchProblem, outcomes: np.ndarray) -> str:
    """How many rows failed, and why, and how many have undetermined parameters or errors. Empty if none."""
    absolute = problem.options.has_absolute_errors(problem.sigma is not None)
    counts, undetermined, saturated = np.zeros(len(Status), int), 0, 0
    for first in range(0, len(outcomes), 1 << 12):  # short enough to stay in the cache for the other fields
        part = outcomes[first : first + (1 << 12)]
        spare = absolute or (part["dof"] if problem.whole is None else problem.whole.dof) > 0
        if np.count_nonzero(part["status"]) or np.count_nonzero(part["flags"]) or np.count_nonzero(spare ^ True):
            converged, flagged = part["status"] == CONVERGED, part["flags"] & UNDETERMINED != 0
            counts += np.bincount(part["status"], minlength=len(Status))
            undetermined += int(np.count_nonzero(converged & flagged))
            saturated += int(np.count_nonzero(converged & ~(flagged | spare)))
    if not np.count_nonzero(counts):
        return ""
    tried = len(outcomes) - counts[SKIPPED]
    counts[[CONVERGED, SKIPPED]] = 0
    causes = ", ".join(f"{count} {Status(code).name}" for code, count in enumerate(counts) if count)
    parts = [f"{counts.sum()} of {tried} fits failed ({causes}); see .status"] if causes else []
    if undetermined:
        parts.append(f"{undetermined} of {tried} fits have undetermined parameters; see .undetermined")
    if saturated:
        parts.append(f"{saturated} of {tried} fits have no degrees of freedom, so their errors are undefined")
    return ". ".join(parts)
