"""Measuring what rounding does to a model's values and derivatives.

The model's kernel multiplies a term of each sum, and the operand of each logarithm, by `Block.nudge`. With a
nudge of some units in the last place, its rows drift by as many times their rounding error. This is stochastic
arithmetic with one fixed perturbation, and it needs no code beside the kernel that is there.
"""

from ...compiler.build import kernel
from ...compiler.machine import LANES
from ...compiler.primitives import call, copy_bytes
from ...compiler.vector_primitives import fma, load, magnitude, spread, store, total, where
from ...records.layouts import Block, Job
from ...records.limits import SQUARABLE
from ...records.settings import EPSILON
from ...records.structures import Vector

NUDGE = 128.0  # in rounding errors: enough to stand out from the real ones


@kernel
def find_drift(block: Block, job: Job) -> None:
    """Fill the block's rows, and ``block.nudged`` with their change under the nudge."""
    rows, nudged = block.rows, block.nudged
    block.nudge = 1.0 + NUDGE * EPSILON
    call(job.model, block)
    copy_bytes(rows.address, nudged.address, 8 * rows.height * rows.stride)
    block.nudge = 1.0
    call(job.model, block)
    for j in range(job.count + 1):
        for i in range(0, block.size, LANES):
            store(nudged[j], i, load(nudged[j], i) - load(rows[j], i))


@kernel
def drift_square(block: Block, drift: Vector, weighed: bool) -> float:
    """Under the factors of a loss, if ``weighed``. A point that the nudge takes out of the domain does not count."""
    factors, squares = block.values, spread(0.0)
    for i in range(0, block.size, LANES):
        change = load(drift, i) * load(factors, i) if weighed else load(drift, i)
        squares = where(magnitude(change) < SQUARABLE, fma(change, change, squares), squares)
    return total(squares)
