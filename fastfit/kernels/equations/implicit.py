"""A step of the Radau IIA method of order 9, for stiff equations.

Hairer and Wanner, "Solving Ordinary Differential Equations II" (1996), section IV.8. Newton's iteration is done in the
basis of the eigenvectors of the method's matrix, where it falls into systems of the size of the Jacobian. The
sensitivities are corrected with the values and by the same matrices, so they converge to the derivatives of the step.
"""

import math

from ...compiler.build import kernel
from ...compiler.machine import LANES
from ...compiler.vector_primitives import load, store
from ...records.integration import Course
from ...records.structures import Vector
from .banded import factorise, solve_pair
from .duals import combine, copy_duals, find_jacobian, find_shares, set_weights, squared_norm
from .sliding import find_slopes
from .tableaux import (
    NODES,
    PAIRS,
    eigenvalues,
    from_pairs,
    implicit_dense,
    implicit_inside,
    implicit_nodes,
    implicit_slopes,
    to_pairs,
)

IMPLICIT_ORDER = NODES + 1.0  # the power of the step that its estimated error goes by
MOST_CORRECTIONS = 10
CORRECTED = 0.3  # of the error allowed, what Newton's iteration may leave at all the nodes together
# Times the error allowed in a step, that between its nodes. It does not add up, and that at its end is far smaller.
BETWEEN = 10.0
DIVERGED = 100.0  # the error that is reported for a step which Newton's iteration does not solve


@kernel
def extrapolate(course: Course, step: float) -> None:
    """Guess the rises from the polynomial of the last step, if that was implicit too."""
    for node in range(NODES):
        if course.last_step:
            find_shares(implicit_dense(), 1.0 + implicit_nodes()[0, node] * step / course.last_step, course.shares)
            course.shares[NODES - 1] -= 1.0
            combine(course.shares, NODES, course.last_rises, 1.0, course.zeros, course.rises[node])
        else:
            copy_duals(course.zeros, course.rises[node])


@kernel
def add_duals(first: Vector, second: Vector, target: Vector) -> None:
    for i in range(0, target.size, LANES):
        store(target, i, load(first, i) + load(second, i))


@kernel
def correct(course: Course, step: float) -> float:
    """One turn of Newton's iteration. Returns the size of the correction."""
    spare, defects, corrections, squares = course.spare[0], course.defects, course.corrections, 0.0
    for node in range(NODES):
        add_duals(course.state, course.rises[node], spare)
        find_slopes(course, course.time + implicit_nodes()[0, node] * step, spare, defects[node])
        combine(implicit_slopes()[node], NODES, course.rises, -1.0 / step, defects[node], defects[node])
    for row in range(2 * PAIRS):
        combine(to_pairs()[row], NODES, defects, 1.0, course.zeros, corrections[row])
    for pair in range(PAIRS):
        solve_pair(course, pair, corrections[2 * pair], corrections[2 * pair + 1])
    for node in range(NODES):
        combine(from_pairs()[node], 2 * PAIRS, corrections, 1.0, course.zeros, spare)
        add_duals(course.rises[node], spare, course.rises[node])
        squares += squared_norm(course, spare)
    return math.sqrt(squares)


@kernel
def collocate(course: Course, step: float) -> bool:
    """Whether the iteration converges. The sensitivities lag a turn behind the values, so the second may be longer."""
    last = 0.0
    for turn in range(MOST_CORRECTIONS):
        size = correct(course, step)
        if size <= CORRECTED or (turn > 0 and size * size <= CORRECTED * (last - size)):
            return True
        if not size < (last if turn > 1 else math.inf):
            break
        last = size
    return False


@kernel
def error_inside(course: Course, step: float) -> float:
    """From the defect of the polynomial between two nodes, divided by the first matrix.

    The usual estimate is of the error at the end of the step. That is small in a stiff state however long the step,
    and would leave the dense output unchecked.
    """
    inside, defect, imaginary = implicit_inside(), course.corrections[0], course.corrections[1]
    combine(inside[1], NODES, course.rises, 1.0, course.state, course.spare[0])
    find_slopes(course, course.time + inside[0, 0] * step, course.spare[0], defect)
    combine(inside[2], NODES, course.rises, -1.0 / step, defect, defect)
    copy_duals(course.zeros, imaginary)
    solve_pair(course, 0, defect, imaginary)
    return math.sqrt(squared_norm(course, defect)) / BETWEEN


@kernel
def try_implicit(course: Course, step: float) -> float:
    """Make the trial. Returns its error, over that allowed."""
    find_jacobian(course)
    for pair in range(PAIRS):
        factorise(course, pair, eigenvalues()[pair, 0] / step, eigenvalues()[pair, 1] / step)
    extrapolate(course, step)
    set_weights(course, course.state)
    if not collocate(course, step):
        return DIVERGED
    add_duals(course.state, course.rises[NODES - 1], course.trial)
    set_weights(course, course.trial)
    return error_inside(course, step)


@kernel
def within_implicit(course: Course, part: float, target: Vector) -> None:
    find_shares(implicit_dense(), part, course.shares)
    combine(course.shares, NODES, course.rises, 1.0, course.state, target)
