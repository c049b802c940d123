"""`models.linear` on many columns."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..evaluate.program import table_program
from ..evaluate.source import WEIGHT, Source
from ..records.layouts import INPUTS, OBSERVED, SIGMA, SQUARED, SURVEY, Sums
from ..records.settings import Settings
from ..records.solution import Solution
from .local import CompiledSource
from .sparse_fit import Design, solve_sparsely

FEWEST_SPARSE = 128  # columns, from which a working set gains on multiplying them all together
TALL = 4  # points for each column, from which that takes twice as many
MOST_COPIED = 1 << 25  # numbers of a design, for that. A larger one is streamed


def suits_working_set(settings: Settings, points: int, width: int) -> bool:
    plain = settings.loss == SQUARED and not (settings.method or settings.priors) and settings.max_iterations > 0
    fewest = FEWEST_SPARSE * (2 if points >= TALL * width else 1)
    return plain and settings.lasso > 0 and width >= fewest and points * width <= MOST_COPIED


class RegressionSource(CompiledSource):
    """A lasso is fitted on the columns that it needs."""

    def is_sparse(self, settings: Settings) -> bool:
        single = self.variant == "full" and all(each is None or each.ndim == 1 for each in self.columns)
        return suits_working_set(settings, self.points, len(self.checked)) and single

    def _data_alone(self) -> CompiledSource:
        """Under a model of one parameter, whose sums take no room."""
        return CompiledSource(table_program(1), [], self.columns, self.checked, self.points)

    def fingerprint(self, settings: Settings) -> float:
        return self._data_alone().fingerprint(settings._replace(penalized=(), priors=()))

    def _design(self, weights: np.ndarray) -> Design:
        used = weights != 0
        matrix, y = np.array(self.columns[INPUTS:], float), np.where(used, self.columns[OBSERVED], 0.0).astype(float)
        matrix[:, ~used] = 0.0
        return Design(matrix.T, y, weights, self.columns[SIGMA])

    def _fit_sparsely(self, settings: Settings, row_bounds: Any, masks: Any) -> list[Solution] | None:
        """None if the data are at fault, which the solver will report."""
        alone, plain = self._data_alone(), Settings(omit_nan=settings.omit_nan)
        survey = Sums.from_buffer(alone.sums(plain, np.ones(1), SURVEY).data)
        if survey.invalid or not survey.used:
            return None
        design = self._design(weights := alone.table(plain, np.ones(1))[WEIGHT])
        penalized, solutions = np.array(settings.penalized or [True] * self.count), list[Solution]()
        for bounds, mask in zip(row_bounds, masks, strict=True):
            fold = design._replace(weights=np.where(mask, 0.0, weights))
            solutions.append(solve_sparsely(fold, settings, bounds, penalized, self.threads))
            solutions[-1].outcome.fingerprint = survey.fingerprint
        return solutions

    def solve(self, settings: Settings, bounds: np.ndarray, linear: bool = False, near: bool = False) -> Solution:
        found = linear and self.is_sparse(settings) and self._fit_sparsely(settings, [bounds], [False])
        return found[0] if found else super().solve(settings, bounds, linear, near)

    def solve_each(
        self, settings: Settings, row_bounds: np.ndarray, linear: bool, *, batch: int = 0, **rows: np.ndarray
    ) -> np.ndarray:
        if not (linear and self.is_sparse(settings)):
            return super().solve_each(settings, row_bounds, linear, batch=batch, **rows)
        if rows.keys() == {"mask"} and (found := self._fit_sparsely(settings, row_bounds, rows["mask"])):
            return np.concatenate([solution.as_row(settings.with_errors) for solution in found])
        return Source.solve_each(self, settings, row_bounds, linear, batch=batch, **rows)
