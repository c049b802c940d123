"""A step of Dormand and Prince's explicit Runge-Kutta method of order 8, with its dense output of order 7.

Hairer, Nørsett and Wanner, "Solving Ordinary Differential Equations I" (1993), sections II.5 and II.6. At the
tolerance that a fit needs, it takes about half the slopes of their method of order 5.
"""

import math

from ...compiler.build import kernel
from ...compiler.primitives import whole_part
from ...records.integration import Course
from ...records.structures import Vector
from .duals import combine_from, find_shares, set_weights, squared_norm
from .sliding import find_slopes
from .tableaux import (
    ALL_STAGES,
    STAGES,
    WEIGHED,
    explicit_coupling,
    explicit_dense,
    explicit_errors,
    explicit_nodes,
    explicit_resumes,
)


@kernel
def explicit_growth(error: float) -> float:
    """Of the step, that brings its error to 1. That goes by its eighth power."""
    return math.sqrt(math.sqrt(math.sqrt(1.0 / error)))


@kernel
def add_stages(course: Course, step: float, first: int, stop: int) -> None:
    place, nodes = course.spare[0], explicit_nodes()[0]
    for stage in range(first, stop):
        later = whole_part(explicit_resumes()[0, stage])
        combine_from(explicit_coupling()[stage], later, stage, course.stages, step, course.state, place)
        find_slopes(course, course.time + nodes[stage] * step, place, course.stages[stage])


@kernel
def estimate(course: Course, step: float, which: int) -> float:
    combine_from(explicit_errors()[which], WEIGHED, STAGES, course.stages, step, course.zeros, course.spare[0])
    return squared_norm(course, course.spare[0])


@kernel
def try_explicit(course: Course, step: float) -> float:
    """Make the trial. Returns its error, over that allowed."""
    add_stages(course, step, 1, STAGES)
    combine_from(explicit_coupling()[STAGES], WEIGHED, STAGES, course.stages, step, course.state, course.trial)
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
    combine_from(course.shares, WEIGHED, ALL_STAGES, course.stages, step, course.state, target)
