"""A start from samples, as `kernels.samples` makes it, for a fit whose passes Python drives."""

from __future__ import annotations

from ctypes import addressof
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np

from ..kernels.entries import address, entry, entry_address
from ..records.layouts import SMALLEST_SAMPLE, Job, Queue
from ..records.settings import Settings, prepare
from ..records.solution import Solution, outcome_words
from .queues import drain

if TYPE_CHECKING:
    from .local import CompiledSource

SAMPLES_PAY = 24 * SMALLEST_SAMPLE  # points, below which no fit starts from samples
LONG_SAMPLE = 5_000_000  # effort of a pass over one, from which its fit must answer Ctrl-C


@lru_cache(maxsize=16)
def sample_indices(points: int, size: int) -> np.ndarray:
    """An index from each of ``size`` equal stretches, at places that no period can match."""
    places = (np.arange(size) + np.random.default_rng(0).random(size)) * (points / size)
    return np.minimum(places.astype(np.int64), points - 1)


def allow_samples(job: Job) -> Job:
    """Let the compiled loop start the job's fits from samples, if they are large enough."""
    job.sampler, job.solver = entry_address("solve_sampled"), entry_address("solve_rows")
    return job


def solve_from_samples(source: CompiledSource, settings: Settings, bounds: np.ndarray, linear: bool) -> Solution:
    prepared = prepare(settings)
    if source.points >= SAMPLES_PAY and (size := entry("sample_size")(prepared.address, source.count, source.points)):
        near, outcomes, queue = bounds.copy(), np.empty((2, outcome_words(source.count))), Queue(0, 2, 1, 2)
        first, stride = address(outcomes), outcomes.strides[0]
        job = allow_samples(source.for_samples(2 * size).job(settings, None, linear, address(near), first, 0, stride))
        job.queue = addressof(queue)  # type: ignore[assignment]
        watch = None if size * source.program.effort < LONG_SAMPLE else lambda: None
        drain(queue, "fit_samples", (addressof(job), size), source.threads, watch)
        if entry("judge_samples")(addressof(job), first, first + stride):
            whole = source.solve_whole(settings, near, linear)
            if entry("bears_out")(addressof(job), first, first + stride, addressof(whole.outcome)):
                return whole
    return source.solve_whole(settings, bounds, linear)
