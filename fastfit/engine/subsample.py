"""A start from samples, as `kernels.samples` makes it, for a fit whose passes Python drives."""

from __future__ import annotations

from ctypes import addressof
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np

from ..kernels.records import SAMPLE_ITERATIONS, SAMPLE_TOLERANCE, SMALLEST_SAMPLE, Job
from .native import address, entry, entry_address
from .settings import Options, prepare
from .solution import Solution

if TYPE_CHECKING:
    from .compiled import CompiledSource

SAMPLES_PAY = 24 * SMALLEST_SAMPLE  # points, below which no fit starts from samples


@lru_cache(maxsize=16)
def sample_indices(points: int, size: int, samples: int = 1) -> np.ndarray:
    """Rows of indices, one from each of ``size`` equal stretches, at places that no period can match."""
    places = (np.arange(size) + np.random.default_rng(0).random((samples, size))) * (points / size)
    return np.minimum(places.astype(np.int64), points - 1)


def allow_samples(job: Job) -> Job:
    """Let the compiled loop start the job's fits from samples, if they are large enough."""
    job.sampler, job.solver = entry_address("solve_sampled"), entry_address("solve_rows")
    return job


def solve_from_samples(source: CompiledSource, options: Options, box: np.ndarray, linear: bool) -> Solution:
    settings, near = prepare(options), box.copy()
    if source.points >= SAMPLES_PAY and (size := entry("sample_size")(settings.address, source.count, source.points)):
        tolerance = max(options.tolerance, SAMPLE_TOLERANCE)
        rough = options._replace(tolerance=tolerance, max_iterations=SAMPLE_ITERATIONS, with_errors=True)
        rows = source.take(sample_indices(source.points, size, 2)).solve_rows(rough, np.array((box, box)), linear)
        job = Job(settings.address, count=source.count, linear=linear, box=address(near))
        arguments = addressof(job), address(rows), address(rows) + rows.itemsize
        if entry("judge_samples")(*arguments):
            whole = source.solve_whole(options, near, linear)
            if entry("bears_out")(*arguments, addressof(whole.head)):
                return whole
    return source.solve_whole(options, box, linear)
