"""The values and errors of tied parameters, for a caller in compiled code. `problem.ties` says how they work."""

from ...compiler.build import kernel
from ...compiler.primitives import whole_part
from ...records.layouts import INPUTS, Block, Job, Outcome
from ...records.structures import Matrix
from ..reduce.blocks import evaluate_block, new_block, open_block, source
from ..solver.outcomes import covariance_of, params_of


@kernel
def along_slopes(block: Block, point: int, covariance: Matrix, row: int) -> float:
    """The covariance of a tied parameter with another. The slope by a fixed one need not be finite."""
    product = 0.0
    for j in range(covariance.height):
        product += block.rows[j, point] * covariance[row, j] if covariance[row, j] != 0.0 else 0.0
    return product


@kernel
def write_ties(ties: Job, outcome: Outcome) -> None:
    """The job has a point for each tie, whose x is the place of that parameter."""
    params, covariance, block = params_of(outcome, ties.count), covariance_of(outcome, ties.count), new_block()
    open_block(block, ties, params.address)
    for first in range(0, ties.points, block.capacity):
        for i in range(evaluate_block(block, ties, 0, first, ties.model)):
            index = whole_part(source(block, INPUTS)[i])
            params[index] = block.values[i]
            for k in range(ties.count):
                if k != index:
                    covariance[index, k] = covariance[k, index] = along_slopes(block, i, covariance, k)
            covariance[index, index] = along_slopes(block, i, covariance, index)
