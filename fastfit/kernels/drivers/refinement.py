"""Iterative refinement of a linear least-squares fit: Newton steps on a gradient in twice the precision.

See Björck, "Iterative refinement of linear least squares solutions" (1967). The covariance is the inverse curvature.
"""

import math

from ...compiler.build import kernel
from ...compiler.machine import LANES
from ...compiler.primitives import larger, matrix_at, scratch, zero_bytes
from ...records.layouts import LOWER, SQUARED, UPPER, Block, Job, Outcome
from ...records.settings import EPSILON
from ...records.status import CONVERGED
from ...records.structures import Vector
from ..reduce.blocks import evaluate_block, new_block, open_block
from ..reduce.passes import less_dot
from ..solver.memory import bounds_of, copy
from ..solver.outcomes import covariance_of, params_of

REFINABLE = 1e20  # the variance inflation beyond which the inverse curvature cannot steer a correction
MOST_CORRECTIONS = 4  # each gains as many digits as the first solution had
NEGLIGIBLE = 1e-14  # of a parameter: a correction after which the next would be lost in rounding


@kernel
def is_abandoned(job: Job) -> bool:
    return job.queue.address != 0 and job.queue.stop == 0


@kernel
def compensated_sum(parts: Vector) -> float:
    """With the error of each addition carried beside the sum (Knuth's two-sum)."""
    high = low = 0.0
    for k in range(parts.size):
        before, high = high, high + parts[k]
        share = high - before
        low += (before - (high - share)) + (parts[k] - share)
    return high + low


@kernel
def take_gradient(block: Block, job: Job, row: int, gradient: Vector) -> bool:
    """Write Jᵀr and then rᵀr, whose parts the kernel adds up behind the block's parameters. False if abandoned."""
    parts = matrix_at(block.params + 8 * job.count, job.count + 1, 2 * LANES)
    zero_bytes(parts.address, 8 * parts.height * parts.stride)
    for first in range(0, job.points, block.capacity):
        if is_abandoned(job):
            return False
        evaluate_block(block, job, row, first, job.extended)
    for j in range(parts.height):
        gradient[j] = compensated_sum(parts[j])
    return True


@kernel
def find_correction(job: Job, row: int, outcome: Outcome, gradient: Vector, step: Vector) -> float:
    """Write Newton's step. Returns its largest part in standard errors, or infinity if it would cross a bound."""
    count, size = job.count, 0.0
    inverse, bounds = covariance_of(outcome, count), bounds_of(job, row)
    for j in range(count):
        step[j] = -less_dot(0.0, inverse[j], gradient, 0, count)
        landing = params_of(outcome, count)[j] + step[j]
        if not abs(landing) < math.inf or (job.bounds and not bounds[LOWER, j] <= landing <= bounds[UPPER, j]):
            return math.inf
        size = larger(size, abs(step[j]) / math.sqrt(inverse[j, j]))
    return size


@kernel
def refine_row(block: Block, job: Job, row: int, outcome: Outcome) -> None:
    """Correct the outcome for as long as the corrections shrink, if it is a plain and determined minimum."""
    count, settings, last = job.count, job.settings, math.inf
    plain = settings.loss == SQUARED and settings.ridge + settings.lasso == 0.0 and settings.with_errors != 0
    plain &= settings.prior_hook == 0
    if not plain or outcome.status != CONVERGED or outcome.flags or outcome.inflation > REFINABLE:
        return
    work = matrix_at(scratch(8 * (3 + 2 * LANES) * (count + 1)), 3, count + 1)
    gradient, step, point = work[0], work[1], work[2]  # the last has the room for the kernel's sums behind it
    params, block.params = params_of(outcome, count), point.address
    for _ in range(MOST_CORRECTIONS):
        copy(params, point, count)
        size = find_correction(job, row, outcome, gradient, step) if take_gradient(block, job, row, gradient) else last
        if not size < last:
            break
        last, done = size, True
        for j in range(count):
            params[j] += step[j]
            done &= abs(step[j]) <= NEGLIGIBLE * abs(params[j])
        outcome.chi2 = outcome.squares = outcome.cost = larger(less_dot(gradient[count], step, gradient, 0, count), 0.0)
        outcome.variance, outcome.rounding = outcome.chi2 / outcome.dof if outcome.dof > 0.0 else math.inf, EPSILON
        if done:
            break


@kernel
def refine(job: Job, outcome: Outcome) -> None:
    """The same for a fit that Python drove, whatever its ``rounding``. The job needs no bounds."""
    block = new_block()
    open_block(block, job, 0)
    refine_row(block, job, 0, outcome)
