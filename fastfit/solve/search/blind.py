"""What stands in for the search's kernels when the model has no graph."""

from __future__ import annotations

import copy
from contextlib import suppress
from typing import Any

import numpy as np

from ...backends.local import CompiledSource
from ...backends.tabulated import TabulatedSource
from ...evaluate.differences import new_table
from ...evaluate.plain import restore_signs
from ...evaluate.program import table_program
from ...evaluate.source import Source
from ...problem.definition import Problem
from ...problem.measurements import rows_of
from ...records.layouts import INPUTS, LOWER, MASK, OBSERVED, SIGMA, START, UPPER
from ...records.settings import Settings
from ...records.solution import Solution, started_at
from ...records.status import CONVERGED
from ..callbacks import OUT_OF_DOMAIN
from .allowance import Allowance, TooLong

PLAIN_PASSES = 1500  # that a search may take, each with a call for every parameter: the model may be slow
STRAIGHT = 1e-7  # of the rise along a parameter: the bend within which it counts as linear
SMALLEST_SCREENED = 1e-10  # singular value of the linear parameters' unit columns


def stand_in_for(problem: Problem) -> CompiledSource:
    """The data with x as the inputs, or with the numbers of the points if it has none. Its kernel is never called."""
    source, points = problem.source, problem.source.points
    rows = [np.ravel(row) for row in rows_of(problem.data.x) if row.size == points] or [np.arange(points)]
    return CompiledSource(
        table_program(source.count), [], [*source.columns[:INPUTS], *rows], [True] * len(rows), points
    )


class PlainModel:
    """Its data as the kernels weigh them."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.linear = problem, list[int]()
        source: Any = copy.copy(problem.source)
        self.source: Source = source
        self.evaluator = source.evaluator = copy.copy(source.evaluator)
        self.allowance = self.evaluator.function = Allowance(self.evaluator.function)
        with suppress(*OUT_OF_DOMAIN), np.errstate(all="ignore"):
            self.evaluator.values(problem.start)
        self.probed = False  # for linear parameters
        self.settings = Settings(omit_nan=problem.settings.omit_nan)
        self.y = np.asarray(self.source.columns[OBSERVED], float)
        self.used = np.isfinite(self.y) if (mask := self.source.columns[MASK]) is None else np.isfinite(self.y) & ~mask
        sigma = self.source.columns[SIGMA]
        if problem.objective.sets_errors:
            sigma = np.sqrt(problem.objective.variance(self.y) + 1)
            self.source = TabulatedSource(self.evaluator, self.source.count, [self.y, sigma, mask])
        self.weights = 1.0 if sigma is None else 1 / sigma[self.used]

    def _values(self, params: np.ndarray, indices: list[int], amount: Any) -> np.ndarray:
        """Weighted, after a move of those parameters."""
        params = params.copy()
        params[indices] += amount
        with suppress(*OUT_OF_DOMAIN):
            return np.asarray(self.evaluator.values(params)[self.used] * self.weights)
        return np.full(np.count_nonzero(self.used), np.nan)

    def _is_straight(self, candidates: np.ndarray, indices: list[int]) -> bool:
        """Whether the values follow a line along these parameters together, at two candidates where they move."""
        tried = 0
        for params in candidates:
            steps = 0.37 * (abs(params[indices]) + 1)
            start, middle, end = (self._values(params, indices, turn * steps) for turn in range(3))
            if (rise := abs(end - start).max(initial=0)) > 1e-6 * abs(start).max(initial=0):
                if abs(start + end - 2 * middle).max() > STRAIGHT * rise:
                    return False
                if (tried := tried + 1) == 2:
                    break
        return tried > 0

    def find_linear(self, candidates: np.ndarray) -> None:
        """Once: the parameters that can be solved out."""
        for index in () if self.probed else np.flatnonzero(np.isinf(self.problem.bounds[UPPER])).tolist():
            if self._is_straight(candidates, [index]) and self._is_straight(candidates, [*self.linear, index]):
                self.linear.append(index)
        self.probed = True

    def screen(self, settings: Settings, bounds: np.ndarray) -> Solution:
        """Solve for the linear parameters, by a call for each."""
        solution, linear = Solution.blank(self.source.count), self.linear
        params = solution.params
        params[:], lower = bounds[START], self.problem.bounds[LOWER, linear]
        params[linear] = np.maximum(lower, 0)
        base = self._values(params, [], 0.0)
        residuals = self.y[self.used] * self.weights - base
        if linear and np.isfinite(base).all():
            columns = np.array([self._values(params, [index], 1.0) - base for index in linear]).T
            sizes = abs(columns).max(axis=0) + 1e-300
            if np.isfinite(sizes).all():
                step = np.linalg.lstsq(columns / sizes, residuals, rcond=SMALLEST_SCREENED)[0] / sizes
                params[linear] += (step := np.maximum(step, lower - params[linear]))
                residuals = residuals - columns @ step
        solution.outcome.cost = abs(residuals).sum() if settings.robust else residuals @ residuals
        return solution

    def solve(self, settings: Settings, bounds: np.ndarray) -> Solution:
        if self.allowance.is_spent:
            raise TooLong("the search has reached its limit of work")
        solution = self.source.solve(settings._replace(omit_nan=self.settings.omit_nan), bounds)
        if settings.with_errors and solution.outcome.status == CONVERGED:  # with the signs that were guessed
            restore_signs(self.evaluator.values, solution, self.problem.bounds)
        return solution

    def table(self, params: np.ndarray, places: np.ndarray) -> np.ndarray:
        """The weighted Jacobian and residuals, at these of the points."""
        table, sigma = new_table(len(params), len(self.y)), self.source.columns[SIGMA]
        session = self.evaluator.session(table, started_at(params, self.problem.bounds), self.used)
        try:
            table[-1] = session.values(params)
            session.slopes(params)
        except OUT_OF_DOMAIN:
            table[:] = np.nan
        table[-1] = self.y - table[-1]
        return np.asarray(table[:, places] / (1.0 if sigma is None else sigma[places]))
