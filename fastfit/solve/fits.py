"""What solving gives: for one problem, and for the rows of a batch."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..backends.batch_problem import BatchProblem
from ..problem.definition import Problem
from ..records.layouts import LOWER, START, UPPER
from ..records.solution import Solution


class Consensus(NamedTuple):
    """What RANSAC found."""

    inliers: Any
    threshold: float
    trials: int
    doubts: tuple[str, ...]


class Whole(NamedTuple):
    """What a row needs to know of a global fit that has converged."""

    common: list[int]  # the parameters that the rows share
    dof: float
    root: np.ndarray  # F with F Fᵀ the unscaled covariance of those of them that have a finite error
    used: np.ndarray  # the rows that took part
    measure_bias: Callable[[], Any] | None = None  # gives their `Bias`, if they can have one


@dataclass(eq=False)
class Fit:
    problem: Problem
    solution: Solution
    notes: tuple[str, ...] = ()  # on how it was found
    stable: Fit | None = None  # the same fit in a basis in which its curve can be computed accurately
    powers: Solution | None = None  # of such a fit, if its constrained coefficients cannot be recovered in floats
    consensus: Consensus | None = None
    shared: bool = False  # whether it is one row of a global fit, which cannot be refitted alone
    whole: Whole | None = None
    batch: tuple[BatchFit, int] | None = None  # that global fit and the row's number, unless a pickle left them behind
    stands = False  # whether it is known to have converged, with nothing to warn of or to settle

    @property
    def outcome(self) -> Any:
        return self.solution.outcome

    @cached_property
    def names(self) -> tuple[str, ...]:
        return self.problem.names

    @cached_property
    def absolute_sigma(self) -> bool:
        return self.problem.options.has_absolute_errors(self.problem.data.has_errors)

    def named(self, chosen: Any) -> tuple[str, ...]:
        return tuple(name for name, flag in zip(self.names, chosen, strict=True) if flag)


class BatchFit(NamedTuple):
    problem: BatchProblem
    outcomes: np.ndarray  # a structured array
    series: dict[int, Any] | None = None  # by row, a better basis and coefficients where powers cancel, if known
    shared: tuple[str, ...] = ()  # the parameters that are common to the rows
    whole: Whole | None = None

    def bounds_at_solution(self) -> np.ndarray:
        """Every row's, with its fit as the start. What they fix, as they do a tied parameter, stays where it is."""
        row_bounds = np.concatenate([self.problem.row_bounds(rows) for rows in self.problem.slabs()])
        params = self.outcomes["params"].reshape(len(row_bounds), -1)
        np.copyto(row_bounds[:, START], params, where=row_bounds[:, LOWER] < row_bounds[:, UPPER])
        return row_bounds
