"""Where the parts of an outcome lie."""

import ctypes

from ...compiler.build import kernel
from ...compiler.hints import will_read
from ...compiler.primitives import integers_at, matrix_at, record_at, vector_at
from ...records.layouts import Job, Outcome
from ...records.structures import Integers, Matrix, Vector

OUTCOME_SIZE, outcome_at = ctypes.sizeof(Outcome), record_at(Outcome)
AHEAD = 32  # outcomes, in which memory can arrive


@kernel
def outcome_of(job: Job, row: int) -> Outcome:
    return outcome_at(job.outcomes + row * job.outcome_stride)


@kernel
def outcome_size(count: int) -> int:
    return OUTCOME_SIZE + 8 * count * (2 + count)


@kernel
def params_of(outcome: Outcome, count: int) -> Vector:
    return vector_at(outcome.address + OUTCOME_SIZE, count)


@kernel
def flags_of(outcome: Outcome, count: int) -> Integers:
    return integers_at(params_of(outcome, count).address + 8 * count, count)


@kernel
def covariance_of(outcome: Outcome, count: int) -> Matrix:
    return matrix_at(flags_of(outcome, count).address + 8 * count, count, count)


@kernel
def list_notable(outcomes: int, size: int, stride: int, rows: int) -> int:
    """Write the rows that have any status, flag or origin but the usual, or no degree of freedom. Returns how many."""
    listed, number = integers_at(rows, size), 0
    for row in range(size):
        outcome = outcome_at(outcomes + row * stride)
        will_read(outcome.address + AHEAD * stride)
        listed[number] = row
        number += (outcome.status | outcome.flags | outcome.origin != 0) | (outcome.dof <= 0.0)
    return number
