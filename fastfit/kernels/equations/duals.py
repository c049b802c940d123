"""What both methods do with a state and its sensitivities, which are to them one long vector."""

import math

from ...compiler.build import kernel
from ...compiler.machine import LANES
from ...compiler.primitives import call, fewer, larger, smaller
from ...compiler.vector_primitives import fma, lane_numbers, load, magnitude, spread, store, total, where
from ...records.integration import ABSOLUTE, ALONG_TIME, SEEDS, WIDTH, Course
from ...records.structures import Matrix, Vector

FAINT = 1e-4  # of its peak: down to this, the error allowed in a state falls with it
UNDERFLOW = 1e-200  # an error that is always allowed, so that a state may die away
LOOSER = 10.0  # times the error allowed in the values, that in the sensitivities, which only steer and give errors


@kernel
def combine_from(
    shares: Vector, later: int, count: int, rows: Matrix, factor: float, base: Vector, target: Vector
) -> None:
    """``target = base + factor Σ shares[k] rows[k]``, over the first row and those from ``later`` up to ``count``."""
    for i in range(0, target.size, 2 * LANES):
        low, high = load(rows[0], i) * shares[0], load(rows[0], i + LANES) * shares[0]
        for k in range(later, count):
            share = spread(shares[k])
            low, high = fma(load(rows[k], i), share, low), fma(load(rows[k], i + LANES), share, high)
        store(target, i, fma(low, factor, load(base, i)))
        store(target, i + LANES, fma(high, factor, load(base, i + LANES)))


@kernel
def combine(shares: Vector, count: int, rows: Matrix, factor: float, base: Vector, target: Vector) -> None:
    """Over the first ``count`` rows, which is one or more."""
    combine_from(shares, 1, count, rows, factor, base, target)


@kernel
def copy_duals(duals: Vector, target: Vector) -> None:
    for i in range(0, target.size, LANES):
        store(target, i, load(duals, i))


@kernel
def find_shares(dense: Matrix, part: float, shares: Vector) -> None:
    """Those of the stages in a dense output, at that part of the step."""
    for i in range(0, dense.stride, LANES):
        share = spread(0.0)
        for k in range(dense.height - 1, -1, -1):
            share = fma(share, part, load(dense[k], i))
        store(shares, i, share * part)


@kernel
def for_each_group(course: Course, function: int, time: float, state: Vector, result: Vector) -> None:
    system = course.system
    system.numbers[0] = time
    for group in range(course.groups):
        offset = 8 * WIDTH * system.states * group
        call(function, system.numbers.address, state.address + offset, result.address + offset, SEEDS * group)
    system.block.work += course.groups * system.effort


@kernel
def set_weights(course: Course, other: Vector) -> None:
    """For a step from the state to another. A sensitivity counts by what a change of its operand's own size does."""
    states, tolerance = course.system.states, course.tolerance
    for i in range(states):
        floor = tolerance * FAINT * larger(course.peaks[i], course.sizes[i])
        allowed = tolerance * larger(abs(course.state[WIDTH * i]), abs(other[WIDTH * i]))
        allowed += smaller(floor, larger(course.system.limits[ABSOLUTE + i], FAINT * FAINT * FAINT * floor))
        allowed += UNDERFLOW
        for group in range(course.groups):
            for lane in range(0, WIDTH, LANES):
                place = WIDTH * (group * states + i) + lane
                own = where(lane_numbers() + lane > 0.0, magnitude(load(other, place)), 0.0) * (LOOSER * tolerance)
                store(course.weights, place, 1.0 / fma(load(course.units, WIDTH * group + lane), allowed, own))


@kernel
def squared_norm(course: Course, errors: Vector) -> float:
    """In units of the errors allowed."""
    squares = spread(0.0)
    for i in range(0, errors.size, LANES):
        share = load(errors, i) * load(course.weights, i)
        squares = fma(share, share, squares)
    return total(squares)


@kernel
def find_jacobian(course: Course) -> None:
    """At the state, exactly: the slopes carry unit vectors in place of sensitivities."""
    system, duals, slopes = course.system, course.probe[0], course.probe[1]
    system.numbers[0] = course.time
    for first in range(0, system.states, SEEDS):
        for i in range(system.states):
            for lane in range(0, WIDTH, LANES):
                unit = where(lane_numbers() + lane == 1.0 + (i - first), 1.0, 0.0)
                store(duals, WIDTH * i + lane, where(lane_numbers() + lane > 0.0, unit, course.state[WIDTH * i]))
        call(system.slopes, system.numbers.address, duals.address, slopes.address, ALONG_TIME)
        system.block.work += system.effort
        for i in range(system.states):
            for j in range(first, fewer(first + SEEDS, system.states)):
                course.jacobian[i, j] = slopes[WIDTH * i + 1 + j - first]


@kernel
def fastest_rate(course: Course) -> float:
    """Roughly the largest eigenvalue of the Jacobian, from products of its entries that have no units but time."""
    jacobian, square = course.jacobian, 0.0
    for i in range(jacobian.height):
        for j in range(i, fewer(i + 1 + course.system.above, jacobian.height)):
            square = larger(square, abs(jacobian[i, j] * jacobian[j, i]))
    return math.sqrt(square)
