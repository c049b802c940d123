"""The outcomes of all the rows of a batch."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ..engine.solution import outcome_dtype
from ..engine.source import progress_bar
from ..fitting import minimise
from ..kernels.status import INVALID_DATA, INVALID_START, SKIPPED
from .problem import BatchProblem

LONG_ROW = 4_000_000  # effort of one pass, from which a row's own points are spread over the threads
FEW_ROWS = 24  # with no start, up to this many are each searched
QUICK = 2_000_000  # points in all, below which no progress bar is worth its import


def unfitted(outcomes: np.ndarray, status: int) -> None:
    """Mark outcomes as those of fits that never began."""
    for name, (kind, *_) in outcomes.dtype.fields.items():  # type: ignore[union-attr]
        outcomes[name] = np.nan if kind.base.kind == "f" else 0
    outcomes["status"] = status


def _solve_apart(problem: BatchProblem, rows: slice, outcomes: np.ndarray, show: Callable[[int], Any]) -> None:
    boxes, skip = problem.boxes(rows), problem.skipped(rows)
    for place, (start, lower, upper) in enumerate(boxes):
        outcome, status = outcomes[place : place + 1], INVALID_DATA
        if skip is not None and skip[place]:
            status = SKIPPED
        elif not ((lower <= start) & (start <= upper) & np.isfinite(start)).all():
            status = INVALID_START
        elif problem.is_valid(rows.start + place):
            single = problem.row(rows.start + place)
            single.source.progress = False
            outcome[:] = minimise(single)._solution.words.view(outcomes.dtype)
            status = 0
        if status:
            unfitted(outcome, status)
        show(place + 1)


def solve_batch(problem: BatchProblem) -> np.ndarray:
    layout, choices = problem.layout, problem.choices
    outcomes = np.empty(layout.rows, outcome_dtype(len(problem.names)))
    searching = problem.template is not None and bool(problem.template.missing)
    quick = problem.together and layout.rows * layout.points < QUICK
    with progress_bar(
        choices.progress or (False if quick else choices.progress), total=layout.rows, unit=" fits"
    ) as show:
        if searching and problem.together and len(wanted := np.flatnonzero(problem.wanted())) > FEW_ROWS:
            from ..search.rows import search_rows

            unfitted(outcomes, SKIPPED)
            search_rows(problem, wanted, outcomes, show)
            show(layout.rows)
            return outcomes
        for rows in problem.slabs():

            def show_slab(done: int, first: int = rows.start) -> None:
                show(first + done)

            source = problem.source(rows) if problem.together else None
            if source is None or searching or source.points * source.program.effort > LONG_ROW:
                _solve_apart(problem, rows, outcomes[rows], show_slab)
            else:
                source.solve_rows(
                    choices.options,
                    problem.boxes(rows),
                    problem.linear,
                    outcomes=outcomes[rows],
                    skip=problem.skipped(rows),
                    show=show_slab,
                    batch=layout.rows,
                )
            show(rows.stop)
    return outcomes
