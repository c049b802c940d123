"""Whether the fit of a model with no graph may be a side lobe of a wave. It reads the table that the fit left."""

from ...compiler.build import kernel
from ...compiler.primitives import larger
from ...records.layouts import DOUBTFUL, LOWER, UPPER, Job, Outcome
from ...records.status import CONVERGED
from ..reduce.blocks import evaluate_block, new_block, open_block
from .memory import bounds_of
from .outcomes import covariance_of, params_of

RIPPLED = 5.0  # times its largest size: the rises and falls of a column. Those of a peak come to 4


@kernel
def is_weak_ripple(job: Job, outcome: Outcome, j: int) -> bool:
    """Whether the parameter's effect rises and falls, and it or the whole model explains less than is left."""
    block, value = new_block(), params_of(outcome, job.count)[j]
    travel, top, squares, misfit = 0.0, 0.0, 0.0, 0.0
    open_block(block, job, 0)
    for first in range(0, job.points, block.capacity):
        size = evaluate_block(block, job, 0, first, job.model)
        column, residuals, last = block.rows[j], block.rows[job.count], block.rows[j, 0]
        for i in range(size):
            if block.weights[i] != 0.0:
                travel, top, last = travel + abs(column[i] - last), larger(top, abs(column[i])), column[i]
                squares, misfit = squares + column[i] * column[i], misfit + residuals[i] * residuals[i]
    return travel > RIPPLED * top and (value * value * squares < misfit or outcome.spread < 2.0 * outcome.squares)


@kernel
def doubt_ripples(job: Job, outcome: Outcome) -> None:
    """The covariance tells which parameters are plainly strong, so that most fits look at no column."""
    bounds, params, inverse = bounds_of(job, 0), params_of(outcome, job.count), covariance_of(outcome, job.count)
    for j in range(job.count if outcome.status == CONVERGED else 0):
        faint = params[j] * params[j] < inverse[j, j] * outcome.chi2 or outcome.spread < 2.0 * outcome.squares
        if faint and bounds[LOWER, j] < bounds[UPPER, j] and is_weak_ripple(job, outcome, j):
            outcome.origin = DOUBTFUL
