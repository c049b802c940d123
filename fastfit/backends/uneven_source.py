"""A pointwise model on rows of unequal length, which lie end to end in its columns."""

from __future__ import annotations

from ctypes import addressof
from typing import Any, Self

import numpy as np

from ..kernels.entries import address, entry
from ..records.layouts import GRAM, Job, Request
from ..records.settings import Settings
from .local import CompiledSource
from .subsample import SAMPLES_PAY, allow_samples


class UnevenSource(CompiledSource):
    """``whole`` has all the points as one row, and ``extents`` the first point and the length of each row.

    It serves only what fits, or passes over, each row by itself. ``points`` is the mean length, which sizes the work.
    """

    def __init__(self, whole: CompiledSource, extents: np.ndarray) -> None:
        vars(self).update(vars(whole))
        self.whole, self.extents = whole, np.ascontiguousarray(extents, np.int64)
        self.points = int(extents[:, 1].sum()) // max(len(extents), 1) + 1

    def job(self, settings: Settings, variant: Any = None, **fields: int) -> Job:
        job = self.whole.job(settings, variant, extents=address(self.extents), **fields)
        job.points, job.held = int(self.extents[:, 1].max(initial=0)), (job.held, self.extents)
        return allow_samples(job) if job.points >= SAMPLES_PAY else job

    def of_rows(self, rows: Any) -> Self:
        return type(self)(self.whole, self.extents[rows])

    def unweighted(self) -> Self:
        return type(self)(self.whole.unweighted(), self.extents)

    def _suits_lockstep(self, settings: Settings, linear: bool) -> bool:
        return False

    def solve_each(
        self, settings: Settings, row_bounds: np.ndarray, linear: bool, *, batch: int = 0, **rows: np.ndarray
    ) -> np.ndarray:
        return self.solve_rows(settings, row_bounds, linear, batch=batch)

    def reduce_rows(self, settings: Settings, request: Request, params: np.ndarray, sums: np.ndarray) -> None:
        if request.kind == GRAM:
            return super().reduce_rows(settings, request, params, sums)
        for rows in self._waves(len(params)):
            job, some = self.of_rows(rows).job(settings), params[rows]
            entry("reduce_uneven")(addressof(job), addressof(request), address(some), len(some), address(sums[rows]))
        return None

    def values_of_rows(self, params: np.ndarray) -> np.ndarray:
        """End to end."""
        params, ends = np.ascontiguousarray(params), np.append(0, self.extents[:, 1].cumsum())
        values = np.empty(ends[-1])
        for rows in self._waves(len(params)):
            job, some = self.of_rows(rows).job(Settings(), "values"), params[rows]
            entry("tabulate_uneven")(addressof(job), address(some), len(some), address(values[ends[rows.start] :]))
        return values
