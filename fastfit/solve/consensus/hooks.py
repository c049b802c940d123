"""How the kernel of RANSAC's trials calls back into Python, for a model that was not compiled."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Generator
from contextlib import suppress
from typing import Any

import numpy as np

from ...backends.local import CompiledSource
from ...evaluate.program import table_program
from ...records.layouts import INPUTS, Column, Job, SettingsRecord
from ...records.solution import Solution
from ...records.status import CONVERGED, NOT_FINITE
from ...records.trial_round import Trials
from ..search.domain import OUT_OF_DOMAIN

HOOK = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64)


def _floats_at(address: int, size: int) -> np.ndarray:
    return np.array((ctypes.c_double * size).from_address(address))


def _answers(answer: Callable[[int], int], errors: list[BaseException]) -> Generator[int, int, None]:
    """An exception cannot pass through a kernel, so it is kept, and the rest of the round comes to nothing.

    A generator resumes inside its ``try``. A function would meet a waiting Ctrl-C before it got there.
    """
    status = NOT_FINITE
    try:
        while True:
            address, status = (yield status), NOT_FINITE
            with suppress(*OUT_OF_DOMAIN):
                status = status if errors else answer(address)
    except GeneratorExit:
        return
    except BaseException as error:
        errors.append(error)
    while True:
        yield NOT_FINITE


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
        self._residuals[:] = self._sizes(_floats_at(params, self._count))
        return CONVERGED

    def _fit(self, address: int) -> int:
        job: Any = Job.from_address(address)
        start = _floats_at(job.bounds, self._count)
        if job.is_sample:
            numbers = Column.from_address(job.columns + INPUTS * ctypes.sizeof(Column))
            outcome = self._fit_sample(start, _floats_at(numbers.data, job.points).astype(int)).outcome
        else:
            outcome = self._refit(start, SettingsRecord.from_address(job.settings).scale).outcome
        ctypes.memmove(job.outcomes, ctypes.addressof(outcome), ctypes.sizeof(outcome))
        return int(outcome.status)

    def serve(self, trials: Trials, run: Callable[[], None]) -> None:
        """Answer the kernel during a run, and then raise whatever the model raised meanwhile."""
        errors: list[BaseException] = []
        servers = [_answers(answer, errors) for answer in (self._fit, self._write_sizes)]
        for server in servers:
            next(server)
        hooks = [HOOK(server.send) for server in servers]
        trials.fit_hook, trials.sizes_hook = (ctypes.cast(hook, ctypes.c_void_p).value or 0 for hook in hooks)
        run()
        if errors:
            raise errors[0]
