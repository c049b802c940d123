"""One row of a batch, by all the means that `fit` has."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..backends.batch_problem import BatchProblem
from ..graph.refusals import DIFFERS, Untraceable
from .policy import find_minimum, is_confirmed

CANCELLING = 1e16  # the variance inflation at which a sum of powers loses half of its digits


def unfitted(outcomes: np.ndarray, status: int) -> None:
    """Mark outcomes as those of fits that never began."""
    for name, (kind, *_) in outcomes.dtype.fields.items():  # type: ignore[union-attr]
        outcomes[name] = np.nan if kind.base.kind == "f" else 0
    outcomes["status"] = status


def solve_alone(
    problem: BatchProblem, row: int, valid: bool = False, series: dict[int, Any] | None = None
) -> np.ndarray:
    """Its outcome, in an array of one. ``series`` receives its better basis, if its powers cancel."""
    single = problem.row(row, valid)
    single.source.progress = False
    fit = find_minimum(single)
    if not (problem.together or is_confirmed(single, fit.solution)):
        raise Untraceable(DIFFERS)  # its graph is its own, which no other row can speak for
    if fit.stable and fit.outcome.inflation > CANCELLING and series is not None:
        series[row] = (fit.stable.problem.model, fit.stable.solution.params.tolist())
    return fit.solution.as_row()
