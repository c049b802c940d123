"""A start for a large fit, from fits of two small samples.

It saves about half the passes over the data. It must not change the answer, so it is used only
if both samples reach the same well-determined minimum, and kept only if all the data agree.
"""

from __future__ import annotations

from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np

from ..kernels.records import ABSOLUTE, LEVENBERG_MARQUARDT, SQUARED, TRUNCATED, UNDETERMINED
from ..kernels.status import CONVERGED
from .settings import Options
from .solution import Solution

if TYPE_CHECKING:
    from .compiled import CompiledSource


@lru_cache(maxsize=16)
def sample_indices(points: int, size: int, samples: int = 1) -> np.ndarray:
    """Rows of indices, one from each of ``size`` equal stretches, at places that no period can match."""
    places = (np.arange(size) + np.random.default_rng(0).random((samples, size))) * (points / size)
    return np.minimum(places.astype(np.int64), points - 1)


def _sample_size(source: CompiledSource) -> int:
    return max(min(source.points // 128, 4096), 256, 32 * source.count)


def wants_samples(source: CompiledSource, options: Options) -> bool:
    plain = options.method == LEVENBERG_MARQUARDT and options.loss != TRUNCATED and options.max_iterations >= 50
    return plain and not options.ridge + options.lasso and source.points >= 24 * _sample_size(source)


def _agree(first: np.ndarray, second: np.ndarray, variance: np.ndarray) -> bool:
    """Whether two estimates are within five standard errors of their difference, or within rounding."""
    return bool(((first - second) ** 2 <= 25 * variance + 1e-20 * first**2).all())


def solve_from_samples(source: CompiledSource, options: Options, box: np.ndarray, linear: bool) -> Solution:
    samples = source.take(sample_indices(source.points, _sample_size(source), 2))
    rough = options._replace(tolerance=max(options.tolerance, 0.05), max_iterations=200, with_errors=True)
    rows = samples.solve_rows(rough, np.array((box, box)), linear)
    first, second = map(Solution.of_row, rows)
    if all(fit.head.status == CONVERGED and not fit.head.flags & UNDETERMINED for fit in (first, second)):
        squared = options.loss == SQUARED
        spreads = first.inverse.diagonal(), second.inverse.diagonal()
        variance = spreads[0] * first.head.variance + spreads[1] * second.head.variance
        convex = linear and options.loss in (SQUARED, ABSOLUTE)
        alike = (abs(spreads[0] - spreads[1]) <= np.minimum(*spreads)).all()
        if convex or (alike and _agree(first.params, second.params, variance)):
            near = box.copy()
            near[0] = 0.5 * (first.params + second.params)
            whole = source.solve_whole(options, near, linear)
            head = whole.head
            typical = (first.head.cost + second.head.cost) / (first.head.used + second.head.used)
            expected = not squared or head.cost <= 1.5 * typical * head.used + 1e-24 * head.spread
            if convex or (head.status == CONVERGED and expected and _agree(whole.params, near[0], variance)):
                return whole
    return source.solve_whole(options, box, linear)
