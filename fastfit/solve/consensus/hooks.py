"""How the kernel of RANSAC's trials calls back into Python, for a model that was not compiled."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from typing import Any

import numpy as np

from ...backends.local import CompiledSource
from ...evaluate.program import table_program
from ...records.layouts import INPUTS, Column, Job, SettingsRecord
from ...records.solution import Solution
from ...records.status import CONVERGED
from ...records.trial_round import Trials
from ..callbacks import answering, floats_at


class Hooks:
    """The kernel works on ``stand_in``, whose x numbers the points and whose residuals are the model's latest."""

    def __init__(
        self,
        count: int,
        points: int,
        sizes: Callable[[np.ndarray], np.ndarray],
        fit_sample: Callable[[np.ndarray, np.ndarray], Solution],
        refit: Callable[[np.ndarray, float], Solution],
    ) -> None:
        self._sizes, self._fit_sample, self._refit = sizes, fit_sample, refit
        self._count, self._residuals = count, np.zeros(points)
        columns = [self._residuals, None, None, *[np.arange(points, dtype=float)] * count, np.zeros(points)]
        self.stand_in = CompiledSource(table_program(count), [], columns, [False] * (count + 1), points)

    def _write_sizes(self, params: int) -> int:
        self._residuals[:] = self._sizes(floats_at(params, self._count))
        return CONVERGED

    def _fit(self, address: int) -> int:
        job: Any = Job.from_address(address)
        start = floats_at(job.bounds, self._count)
        if job.is_sample:
            numbers = Column.from_address(job.columns + INPUTS * ctypes.sizeof(Column))
            outcome = self._fit_sample(start, floats_at(numbers.data, job.points).astype(int)).outcome
        else:
            outcome = self._refit(start, SettingsRecord.from_address(job.settings).scale).outcome
        ctypes.memmove(job.outcomes, ctypes.addressof(outcome), ctypes.sizeof(outcome))
        return int(outcome.status)

    def serve(self, trials: Trials, run: Callable[[], None]) -> None:
        """Answer the kernel during a run, and then raise whatever the model raised meanwhile."""
        with answering(self._fit, self._write_sizes) as (trials.fit_hook, trials.sizes_hook):
            run()
