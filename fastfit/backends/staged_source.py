"""A staged model on the threads of this process. A fit is one thread's work, since any point needs the whole curve."""

from __future__ import annotations

from array import array
from collections.abc import Iterator, Sequence
from ctypes import addressof
from functools import cache
from typing import Any, Self

import numpy as np

from ..evaluate.pointwise import ABSENT, column_fields
from ..evaluate.staged import UNEQUAL, StagedProgram
from ..graph.array_operators import STAGE_KERNELS
from ..graph.refusals import Untraceable
from ..kernels.entries import address, entry, entry_address
from ..records.layouts import INPUTS, Job, Queue, Request, Staging
from ..records.settings import Settings
from ..records.solution import Solution
from .local import CompiledSource


@cache
def _kernel_addresses() -> array[int]:
    return array("q", map(entry_address, STAGE_KERNELS))


class StagedSource(CompiledSource):
    """Its columns are a likeness of each input, for the search to probe, and then the number of each point.

    The model reads its inputs from ``whole``. None there stands for a predictor, which is its own column until points
    are taken from it. If those have rows, a last column numbers the rows.
    """

    def __init__(
        self,
        program: StagedProgram,
        constants: list[float],
        columns: list[Any],
        checked: list[bool],
        points: int,
        whole: Sequence[np.ndarray | None],
    ) -> None:
        super().__init__(program, constants, columns, checked, points)
        self.whole, self._needs = whole, program.needs(constants)
        self.effort = self._effort_of(points)
        inputs = self._whole_inputs()
        if any(inputs[index] is None or inputs[index].shape[-1] != size for index, size in self._needs.lengths):
            raise Untraceable(UNEQUAL)  # the kernel would read past an end

    def _effort_of(self, points: int) -> int:
        """A few points cost as much as all."""
        return 2 + self.count**2 // 8 + self._needs.effort // max(points, 1)

    def _whole_inputs(self) -> list[Any]:
        return [self.columns[column] if each is None else each for column, each in enumerate(self.whole, INPUTS)]

    @property
    def _numbers_rows(self) -> bool:
        return len(self.checked) > len(self.whole) + 1

    def _with_row_numbers(self) -> Self:
        rows = max((len(each) for each in self._whole_inputs() if each is not None and each.ndim > 1), default=0)
        if self._numbers_rows or not rows:
            return self
        numbers = np.broadcast_to(np.arange(float(rows))[:, None], (rows, self.points))
        other = self.with_columns([*self.columns, numbers], self.points)
        other.checked = [*self.checked, False]
        return other

    def with_columns(self, columns: list[Any], points: int) -> Self:
        other = super().with_columns(columns, points)
        other.effort = self._effort_of(points)
        return other

    def take(self, index: np.ndarray) -> Self:
        other = super(StagedSource, self._with_row_numbers()).take(index)
        other.whole = self._whole_inputs()
        return other

    def job(self, settings: Settings, variant: Any = None, **fields: int) -> Job:
        source, numbers, table = self._with_row_numbers(), INPUTS + len(self.whole), list[int]()
        for each in self._whole_inputs():
            table += ABSENT if each is None else column_fields(each)
        inputs, kernels = array("q", table), _kernel_addresses()
        places = (kernels.buffer_info()[0], inputs.buffer_info()[0], numbers, (numbers + 1) * source._numbers_rows)
        staging = Staging(*places, self._needs.spare, self._needs.room)
        job = super(StagedSource, source).job(settings, variant, staging=addressof(staging), **fields)
        job.held += (staging, inputs)
        return job

    def solve(self, settings: Settings, bounds: np.ndarray, linear: bool = False, near: bool = False) -> Solution:
        return self._solve_at_once(settings, bounds, linear, False)

    def reduce(self, settings: Settings, request: Request, params: np.ndarray, sums: int, worth: float) -> None:
        job, queue = self.job(settings), Queue(0, 1, self.points, self.points)
        entry("reduce_pieces")(addressof(job), addressof(request), address(params), addressof(queue), sums)

    def tables(self, settings: Settings, params: np.ndarray, jacobian: bool = False) -> Iterator[np.ndarray]:
        job, height = self.job(settings, None if jacobian else "values"), 2 + self.count * jacobian
        table, queue = np.empty((height + 1, self.points)), Queue(0, 1, self.points, self.points)
        params = np.ascontiguousarray(params, float)
        entry("tabulate")(addressof(job), address(params), 0, addressof(queue), address(table), height)
        yield table

    def refine(self, settings: Settings, solution: Solution) -> None:
        """The operators have no twins in twice the precision."""

    def _piece(self) -> int:
        return max(self.points, 1)

    def _suits_lockstep(self, settings: Settings, linear: bool) -> bool:
        return False
