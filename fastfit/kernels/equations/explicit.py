"""A step of Dormand and Prince's explicit Runge-Kutta method of order 8, with its dense output of order 7.

Hairer, Nørsett and Wanner, "Solving Ordinary Differential Equations I" (1993), sections II.5 and II.6. At the
tolerance that a fit needs, it takes about half the slopes of their method of order 5.
"""

import math

from ...compiler.build import kernel
from ...records.integration import Course
from ...records.structures import Vector
from .duals import combine, find_shares, set_weights, squared_norm
from .sliding import find_slopes
from .tableaux import ALL_STAGES, STAGES, explicit_coupling, explicit_dense, explicit_errors, explicit_nodes

EXPLICIT_ORDER = 8.0  # the power of the step that its estimated error goes by


@kernel
def add_stages(course: Course, step: float, first: int, stop: int) -> None:
    place, nodes = course.spare[0], explicit_nodes()[0]
    for stage in range(first, stop):
        combine(explicit_coupling()[stage], stage, course.stages, step, course.state, place)
        find_slopes(course, course.time + nodes[stage] * step, place, course.stages[stage])


@kernel
def estimate(course: Course, step: float, which: int) -> float:
    combine(explicit_errors()[which], STAGES, course.stages, step, course.zeros, course.spare[0])
    return squared_norm(course, course.spare[0])


@kernel
def try_explicit(course: Course, step: float) -> float:
    """Make the trial. Returns its error, over that allowed."""
    add_stages(course, step, 1, STAGES)
    combine(explicit_coupling()[STAGES], STAGES, course.stages, step, course.state, course.trial)
    set_weights(course, course.trial)
    fifth, third = estimate(course, step, 0), estimate(course, step, 1)
    return fifth / math.sqrt(fifth + 0.01 * third) if fifth != 0.0 else 0.0


@kernel
def open_explicit(course: Course, step: float) -> None:
    """Find the further stages that the dense output needs."""
    add_stages(course, step, STAGES + 1, ALL_STAGES)


@kernel
def within_explicit(course: Course, step: float, part: float, target: Vector) -> None:
    find_shares(explicit_dense(), part, course.shares)
    combine(course.shares, ALL_STAGES, course.stages, step, course.state, target)
