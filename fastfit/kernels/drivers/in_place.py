"""A prepared fit of arrays that a caller passes at the last moment."""

import math

from ...compiler.build import kernel
from ...compiler.primitives import call, vector_at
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
)
from ...records.status import CONVERGED, INDETERMINATE, INVALID_ARRAYS, OUT_OF_MEMORY
from ...records.structures import Vector
from ..solver.memory import bounds_of
from ..solver.outcomes import covariance_of, outcome_of, outcome_size, params_of
from .drive import copy_row, copy_settings, new_job, new_settings
from .tied_values import write_ties

# The order of a call's arrays. The predictors follow these.
Y, ERRORS, PARAMS, COV, STATS, PREDICTORS = range(6)
BLIND = 1e12  # the variance inflation from which rounding, or a lasso's damping, can hold a parameter that should move


@kernel
def item(span: Span, index: int) -> Vector:
    return vector_at(span.data + index * span.stride, 1)


@kernel
def is_known(span: Span, known: Vector) -> bool:
    same = span.size == known.size
    for i in range(span.size if same else 0):
        same &= item(span, i)[0] == known[i]
    return same


@kernel
def sizes_agree(plan: Plan, spans: Span, predictors: int) -> bool:
    """An absent array has the size -1."""
    count, points = plan.job.count, spans[Y].size
    agree = points > 0 and predictors == plan.predictors and (plan.job.points == 0 or plan.job.points == points)
    agree &= spans[PARAMS].size == count and (spans[COV].size < 0 or spans[COV].size == count * count)
    agree &= spans[STATS].size < 0 or spans[STATS].size >= 3
    agree &= abs(spans[ERRORS].size) == 1 or spans[ERRORS].size == points
    for k in range(predictors if agree else 0):
        span = spans[PREDICTORS + k]
        agree &= is_known(span, plan.known[k]) if plan.known.height else span.size == points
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
def write_back(plan: Plan, spans: Span, outcome: Outcome, converged: bool) -> None:
    count = plan.job.count
    for j in range(count if converged else 0):
        item(spans[PARAMS], j)[0] = params_of(outcome, count)[j]
    variance = 1.0 if plan.absolute and spans[ERRORS].size > 0 else outcome.variance
    for k in range(spans[COV].size):
        entry = vector_at(covariance_of(outcome, count).address, count * count)[k]
        item(spans[COV], k)[0] = math.nan if not converged else entry * variance if entry != 0.0 else 0.0
    if spans[STATS].size > 0:
        item(spans[STATS], 0)[0], item(spans[STATS], 1)[0] = outcome.chi2, outcome.dof
        item(spans[STATS], 2)[0] = outcome.iterations


@kernel
def solve_in_place(plan: Plan, spans: Span, predictors: int) -> int:
    """`Fitter.solve`. Nothing is read or written before the sizes are known to agree."""
    if not sizes_agree(plan, spans, predictors):
        return INVALID_ARRAYS
    job, count = new_job(), plan.job.count
    job.outcomes, job.points = copy_row(plan.job, 0, job, outcome_size(count)), spans[Y].size
    point_at(job.columns[OBSERVED], spans[Y], plan.reader)
    if spans[ERRORS].size > 0:
        point_at(job.columns[SIGMA], spans[ERRORS], plan.reader)
    for k in range(predictors - plan.known.height):
        point_at(job.columns[INPUTS + k], spans[PREDICTORS + k], plan.reader)
    bounds, outcome = bounds_of(job, 0), outcome_of(job, 0)
    for j in range(count):
        bounds[START, j] = item(spans[PARAMS], j)[0]
        if bounds[LOWER, j] == bounds[UPPER, j]:
            bounds[LOWER, j] = bounds[UPPER, j] = bounds[START, j]
    if job.settings.prior_hook and plan.absolute and spans[ERRORS].size > 0:
        job.settings = new_settings()
        copy_settings(plan.job.settings, job.settings)
        job.settings.prior_variance = 1.0
    status = call(job.solver, job, 0, 1)
    if status == CONVERGED and plan.ties.address:
        write_ties(plan.ties, outcome)
    if status == OUT_OF_MEMORY:
        outcome.chi2, outcome.dof, outcome.iterations = math.nan, math.nan, 0
    elif status == CONVERGED and (outcome.flags & UNDETERMINED != 0 or is_held_blindly(job, outcome)):
        status = INDETERMINATE
    write_back(plan, spans, outcome, status == CONVERGED)
    return status
