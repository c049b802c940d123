"""Whether the fit of a model with no graph may be a side lobe of a wave. It reads the table that the fit left."""

import math

from ...compiler.build import kernel
from ...compiler.primitives import larger
from ...records.layouts import DOUBTFUL, LOWER, UPPER, Block, Job, Outcome
from ...records.status import CONVERGED
from ..reduce.blocks import evaluate_block, new_block, open_block
from .memory import bounds_of
from .outcomes import covariance_of, params_of

RIPPLED = 5.0  # times its largest size: the rises and falls of a column. Those of a peak come to 4
PATTERN = 3.0  # standard deviations of the correlation of neighbouring residuals


@kernel
def measure_row(block: Block, job: Job, j: int) -> tuple[float, float, bool]:
    """Of a row of the weighted table: its squares, its products of neighbours, and whether it rises and falls."""
    travel, top, squares, products, last = 0.0, 0.0, 0.0, 0.0, 0.0
    for first in range(0, job.points, block.capacity):
        for i in range(evaluate_block(block, job, 0, first, job.model)):
            if block.weights[i] != 0.0:
                value = block.rows[j, i]
                travel, top = travel + abs(value - last), larger(top, abs(value))
                squares, products, last = squares + value * value, products + value * last, value
    return squares, products, travel > RIPPLED * top


@kernel
def doubt_ripples(job: Job, outcome: Outcome) -> None:
    """If a parameter's effect rises and falls, and the fit leaves a pattern, or more than that or the whole explains.

    The covariance tells which parameters are plainly strong, so that most fits look at no column.
    """
    bounds, params, inverse = bounds_of(job, 0), params_of(outcome, job.count), covariance_of(outcome, job.count)
    block = new_block()
    open_block(block, job, 0)
    misfit, products, _ = measure_row(block, job, job.count)
    poor = products * math.sqrt(1.0 * outcome.used) > PATTERN * misfit or outcome.spread < 2.0 * outcome.squares
    for j in range(job.count if outcome.status == CONVERGED else 0):
        square = params[j] * params[j]
        if (poor or square < inverse[j, j] * outcome.chi2) and bounds[LOWER, j] < bounds[UPPER, j]:
            squares, _, rippled = measure_row(block, job, j)
            if rippled and (poor or square * squares < misfit):
                outcome.origin = DOUBTFUL
