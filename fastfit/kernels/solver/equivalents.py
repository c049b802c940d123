"""Of solutions that are the same curve, the one that is most like the start."""

import math

from ...compiler.build import kernel
from ...compiler.primitives import vector_at, whole_part
from ...records.layouts import (
    LOWER,
    START,
    TWIN_CONSTANTS,
    TWIN_KEYS,
    TWIN_PAIRS,
    TWIN_PARAMETERS,
    TWIN_SHARE,
    TWIN_WHOLE,
    UPPER,
    Job,
    Outcome,
)
from ...records.structures import Matrix, Vector
from .outcomes import covariance_of, flags_of, params_of

TIE_BREAK = 1e-3  # of the vote of a parameter whose start has no sign


@kernel
def has_prior(job: Job, j: int) -> bool:
    """Which tells a parameter from its negative, and from its twin."""
    return job.settings.priors.address != 0 and job.settings.priors[j].weight != 0.0


@kernel
def negate(job: Job, outcome: Outcome, j: int) -> None:
    params_of(outcome, job.count)[j] *= -1.0
    for k in range(job.count if job.settings.with_errors else 0):
        covariance_of(outcome, job.count)[j, k] *= -1.0
        covariance_of(outcome, job.count)[k, j] *= -1.0


@kernel
def choose_signs(job: Job, bounds: Matrix, outcome: Outcome) -> None:
    """A parameter's vote is its weight in the choice. A negative vote asks for a positive value."""
    count, params, start = job.count, params_of(outcome, job.count), bounds[START]
    for m in range(job.symmetries.votes.height):
        votes, balance = job.symmetries.votes[m], 0.0
        for j in range(count):
            if votes[j] != 0.0:
                like_start = math.copysign(votes[j], start[j]) if start[j] else TIE_BREAK * votes[j]
                balance += (1.0 if votes[j] < 0.0 else like_start) * math.copysign(1.0, params[j])
                allowed = bounds[LOWER, j] <= -params[j] <= bounds[UPPER, j] and not has_prior(job, j)
                balance += 0.0 if allowed else math.inf
        for j in range(count if balance < 0.0 else 0):
            if votes[j] != 0.0:
                negate(job, outcome, j)


@kernel
def pair(twins: Vector, k: int) -> tuple[int, int]:
    return whole_part(twins[TWIN_PAIRS + 2 * k]), whole_part(twins[TWIN_PAIRS + 2 * k + 1])


@kernel
def constant_of(job: Job, index: int) -> float:
    return vector_at(job.constants, index + 1)[index]


@kernel
def may_swap_share(job: Job, bounds: Matrix, twins: Vector) -> bool:
    """Whether nothing tells the share of one part from the rest, which the other has."""
    j, whole = whole_part(twins[TWIN_SHARE]), constant_of(job, whole_part(twins[TWIN_WHOLE]))
    unpulled = job.settings.ridge + job.settings.lasso == 0.0 and not has_prior(job, j)
    return unpulled and whole - bounds[UPPER, j] == bounds[LOWER, j]


@kernel
def are_interchangeable(job: Job, bounds: Matrix, twins: Vector) -> bool:
    """Whether two parts of one shape have the same bounds, penalties and constants too."""
    size, same = whole_part(twins[TWIN_PARAMETERS]), twins[TWIN_SHARE] < 0.0 or may_swap_share(job, bounds, twins)
    for k in range(size):
        i, j = pair(twins, k)
        same &= bounds[LOWER, i] == bounds[LOWER, j] and bounds[UPPER, i] == bounds[UPPER, j]
        same &= not (has_prior(job, i) or has_prior(job, j))
        penalized = vector_at(job.settings.penalized, job.count)
        same &= job.settings.penalized == 0 or penalized[i] == penalized[j]
    for k in range(size, size + whole_part(twins[TWIN_CONSTANTS])):
        i, j = pair(twins, k)
        same &= constant_of(job, i) == constant_of(job, j)
    return same


@kernel
def is_out_of_order(start: Vector, params: Vector, twins: Vector, searched: bool) -> bool:
    """By the first key in which the start tells them apart, and else ascending.

    Parts that moved from the start by themselves are left alone if any key still has its order: a narrow line stays
    the narrow one when it passes the centre of a broad one.
    """
    reversed_keys = 0
    for k in range(whole_part(twins[TWIN_KEYS])):
        i, j = pair(twins, k)
        if start[i] != start[j]:
            if (start[i] < start[j]) == (params[i] < params[j]) or params[i] == params[j]:
                return False
            reversed_keys += 1
            if searched:
                return True
    for k in range(0 if reversed_keys else whole_part(twins[TWIN_KEYS])):
        i, j = pair(twins, k)
        if params[i] != params[j]:
            return params[i] > params[j]
    return reversed_keys > 0


@kernel
def exchange(job: Job, outcome: Outcome, i: int, j: int) -> None:
    params, flags, inverse = (
        params_of(outcome, job.count),
        flags_of(outcome, job.count),
        covariance_of(outcome, job.count),
    )
    params[i], params[j], flags[i], flags[j] = params[j], params[i], flags[j], flags[i]
    for k in range(job.count if job.settings.with_errors else 0):
        inverse[i, k], inverse[j, k] = inverse[j, k], inverse[i, k]
    for k in range(job.count if job.settings.with_errors else 0):
        inverse[k, i], inverse[k, j] = inverse[k, j], inverse[k, i]


@kernel
def exchange_parts(job: Job, outcome: Outcome, twins: Vector) -> None:
    for k in range(whole_part(twins[TWIN_PARAMETERS])):
        i, j = pair(twins, k)
        exchange(job, outcome, i, j)
    if twins[TWIN_SHARE] >= 0.0:
        share = whole_part(twins[TWIN_SHARE])
        negate(job, outcome, share)
        params_of(outcome, job.count)[share] += constant_of(job, whole_part(twins[TWIN_WHOLE]))


@kernel
def choose_equivalent(job: Job, bounds: Matrix, outcome: Outcome, searched: bool) -> None:
    """Its signs, and then the order of its interchangeable parts."""
    if job.symmetries.address == 0:
        return
    choose_signs(job, bounds, outcome)
    for _ in range(job.count):  # each exchange leaves fewer pairs out of order
        exchanged = False
        for m in range(job.symmetries.twins.height):
            twins = job.symmetries.twins[m]
            params = params_of(outcome, job.count)
            if is_out_of_order(bounds[START], params, twins, searched) and are_interchangeable(job, bounds, twins):
                exchanged = True
                exchange_parts(job, outcome, twins)
        if not exchanged:
            return
