"""A prepared fit of arrays that a caller passes at the last moment."""

import math

from ...compiler.build import kernel
from ...compiler.primitives import call, matrix_at, release, vector_at
from ...records.layouts import (
    AT_BOUND,
    INPUTS,
    LOWER,
    OBSERVED,
    SIGMA,
    START,
    UNDETERMINED,
    UPPER,
    Column,
    Job,
    Outcome,
    Plan,
    Span,
    Vector,
)
from ...records.status import CONVERGED, INDETERMINATE, INVALID_ARRAYS
from ..solver.covariance import covariance_of, outcome_size, params_of
from .drive import copy_job, new_job, outcome_at

# The order of a call's arrays. The predictors follow these.
Y, ERRORS, PARAMS, COV, STATS, PREDICTORS = range(6)
BLIND = 1e12  # the variance inflation from which rounding, or a lasso's damping, can hold a parameter that should move


@kernel
def item(span: Span, index: int) -> Vector:
    return vector_at(span.data + index * span.stride, 1)


@kernel
def sizes_agree(plan: Plan, spans: Span, predictors: int) -> bool:
    """An absent array has the size -1."""
    count, points = plan.job.count, spans[Y].size
    agree = points > 0 and predictors == plan.predictors and (plan.job.points == 0 or plan.job.points == points)
    agree &= spans[PARAMS].size == count and (spans[COV].size < 0 or spans[COV].size == count * count)
    agree &= (spans[STATS].size < 0 or spans[STATS].size >= 3) and (
        abs(spans[ERRORS].size) == 1 or spans[ERRORS].size == points
    )
    for k in range(predictors if agree else 0):
        agree &= spans[PREDICTORS + k].size == points
    return agree and (spans[ERRORS].size < 0 or plan.takes_sigma != 0)


@kernel
def point_at(column: Column, span: Span, reader: int) -> None:
    column.data, column.stride = span.data, 0 if span.size == 1 else span.stride
    column.reader = 0 if column.stride == 8 else reader


@kernel
def is_held_blindly(job: Job, outcome: Outcome) -> bool:
    """Whether rounding may be what holds a parameter at a bound, or at the lasso's zero. One other cannot hide that."""
    held = outcome.inflation > BLIND and (outcome.flags & AT_BOUND != 0 or job.settings.lasso > 0.0)
    for j in range(job.count):
        held |= job.settings.lasso > 0.0 and params_of(outcome, job.count)[j] == 0.0
    return held and job.count > 2 and outcome.rounding == math.inf


@kernel
def solve_in_place(plan: Plan, spans: Span, predictors: int) -> int:
    """`Fitter.solve`. Nothing is read or written before the sizes are known to agree."""
    if not sizes_agree(plan, spans, predictors):
        return INVALID_ARRAYS
    job, count = new_job(), plan.job.count
    spare = copy_job(plan.job, job, 24 * count + outcome_size(count))
    job.points, job.bounds, job.outcomes = spans[Y].size, spare, spare + 24 * count
    point_at(job.columns[OBSERVED], spans[Y], plan.reader)
    if spans[ERRORS].size > 0:
        point_at(job.columns[SIGMA], spans[ERRORS], plan.reader)
    for k in range(predictors):
        point_at(job.columns[INPUTS + k], spans[PREDICTORS + k], plan.reader)
    bounds, limits = matrix_at(job.bounds, 3, count), matrix_at(plan.job.bounds, 3, count)
    for j in range(count):
        value, fixed = item(spans[PARAMS], j)[0], limits[1, j] == limits[2, j]
        bounds[START, j], bounds[LOWER, j], bounds[UPPER, j] = (
            value,
            value if fixed else limits[1, j],
            value if fixed else limits[2, j],
        )

    status, outcome = call(job.solver, job, 0, 1), outcome_at(job.outcomes)
    unsure = outcome.flags & UNDETERMINED != 0 or is_held_blindly(job, outcome)
    status = INDETERMINATE if status == CONVERGED and unsure else status
    if status == CONVERGED:
        for j in range(count):
            item(spans[PARAMS], j)[0] = params_of(outcome, count)[j]
    variance = 1.0 if plan.absolute and spans[ERRORS].size > 0 else outcome.variance
    for k in range(spans[COV].size):
        entry = vector_at(covariance_of(outcome, count).address, count * count)[k]
        item(spans[COV], k)[0] = math.nan if status != CONVERGED else entry * variance if entry != 0.0 else 0.0
    if spans[STATS].size > 0:
        item(spans[STATS], 0)[0], item(spans[STATS], 1)[0] = outcome.chi2, outcome.dof
        item(spans[STATS], 2)[0] = outcome.iterations
    release(job.columns.address)
    return status
