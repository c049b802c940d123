"""A start from samples, as `kernels.drivers.samples` makes it, for a fit whose passes Python drives."""

from __future__ import annotations

from ctypes import addressof

import numpy as np

from ..evaluate.source import Source, prepare
from ..kernels.entries import address, entry, entry_address
from ..records.layouts import SMALLEST_SAMPLE, Job, Queue
from ..records.settings import Settings
from ..records.solution import Solution, outcome_words
from .queues import drain

SAMPLES_PAY = 24 * SMALLEST_SAMPLE  # points, below which no fit starts from samples
LONG_SAMPLE = 5_000_000  # effort of a pass over one, from which its fit must answer Ctrl-C


def allow_samples(job: Job) -> Job:
    """Let the compiled loop start the job's fits from samples, if they are large enough."""
    job.sampler, job.solver = entry_address("solve_sampled"), entry_address("solve_rows")
    return job


def solve_from_samples(source: Source, settings: Settings, bounds: np.ndarray, linear: bool) -> Solution:
    prepared = prepare(settings)
    if source.points >= SAMPLES_PAY and (size := entry("sample_size")(prepared.address, source.count, source.points)):
        near, outcomes, queue = bounds.copy(), np.empty((2, outcome_words(source.count))), Queue(0, 2, 1, 2)
        first, stride = address(outcomes), outcomes.strides[0]
        job = source.for_samples(2 * size).job(settings, linear=linear, bounds=address(near), outcomes=first)
        allow_samples(job).outcome_stride = stride
        job.queue = addressof(queue)  # type: ignore[assignment]
        watch = None if size * source.effort < LONG_SAMPLE else lambda: None
        drain(queue, "fit_samples", (addressof(job), size), source.threads, watch)
        if entry("judge_samples")(addressof(job), first, first + stride):
            whole = source.solve(settings, near, linear, near=True)
            if entry("confirms_samples")(addressof(job), first, first + stride, addressof(whole.outcome)):
                return whole
    return source.solve(settings, bounds, linear, near=True)
