"""What `least_squares` returns of a small problem, in one call."""

from ...compiler.build import kernel
from ...compiler.primitives import copy_bytes, matrix_at, vector_at
from ...records.layouts import OBSERVED, Job
from ..reduce.blocks import evaluate_block, new_block, open_block, source
from ..reduce.passes import dot
from .drive import new_job, unpack_job

ROUNDING = 1e-9  # of the residuals, by which a graph may differ from its function
CANCELLATION = 1e-13  # and of their terms, which may be far larger


@kernel
def tabulate_packed(original: Job, points: int, x: int, y: int, numbers: int, params: int, results: int) -> int:
    """Write Jᵀy and yᵀy, and then the columns of J. Returns whether the graph's values are y, the function's own.

    The arguments are those of `solve_packed`, and the results start as zeros.
    """
    job, block, count = new_job(), new_block(), original.count
    unpack_job(original, job, points, x, y, 0, numbers)
    open_block(block, job, params)
    sums, table = vector_at(results, count + 1), matrix_at(results + 8 * (count + 1), count, points)
    differences = terms = 0.0
    for first in range(0, points, block.capacity):
        size, values = evaluate_block(block, job, 0, first, job.model), source(block, OBSERVED)
        differences += dot(block.residuals, block.residuals, block.size)
        for i in range(size):
            sums[count] += values[i] * values[i]
        for j in range(count):
            slopes, value = block.rows[j], vector_at(params, count)[j]
            sums[j] += dot(slopes, values, block.size)
            terms += value * value * dot(slopes, slopes, block.size)
            copy_bytes(slopes.address, table[j].address + 8 * first, 8 * size)
    return differences <= ROUNDING * ROUNDING * sums[count] + CANCELLATION * CANCELLATION * terms
