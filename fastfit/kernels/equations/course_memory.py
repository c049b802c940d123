"""The memory of one integration."""

from ...compiler.build import kernel
from ...compiler.machine import LANES
from ...compiler.primitives import allocate, integers_at, matrix_at, zero_bytes
from ...records.integration import WIDTH, Course
from ...records.structures import Matrix
from ..reduce.blocks import CACHE_LINE, aligned
from .tableaux import ALL_STAGES, NODES, PAIRS


@kernel
def take_rows(course: Course, height: int, stride: int) -> Matrix:
    rows = matrix_at(course.free, height, stride)
    course.free = aligned(course.free + 8 * height * stride)
    return rows


@kernel
def lay_out(course: Course, address: int) -> None:
    states, course.free = course.system.states, address
    gaps, modes = course.system.gap_count, course.system.modes.size
    size = (WIDTH * states * course.groups + 2 * LANES - 1) & -(2 * LANES)  # `combine` takes two vectors at a time
    single, short = take_rows(course, 4, size), take_rows(course, 2, states)
    course.state, course.trial, course.zeros, course.weights = single[0], single[1], single[2], single[3]
    course.sizes, course.peaks = short[0], short[1]
    course.stages, course.spare = take_rows(course, ALL_STAGES, size), take_rows(course, 2, size)
    course.shares, lanes = take_rows(course, 1, ALL_STAGES)[0], take_rows(course, 2, WIDTH * course.groups)
    course.units, course.delays = lanes[0], lanes[1]
    course.probe, course.gaps = take_rows(course, 2, WIDTH * states), take_rows(course, 3, WIDTH * gaps)
    course.idle_gaps, course.other_modes = take_rows(course, 1, gaps)[0], take_rows(course, 1, modes)[0]
    course.other_slopes, course.drifts = take_rows(course, 1, size)[0], take_rows(course, 2, WIDTH)
    course.jacobian = take_rows(course, states, states)
    course.real, course.imaginary = take_rows(course, PAIRS * states, states), take_rows(course, PAIRS * states, states)
    course.pivots = integers_at(take_rows(course, PAIRS, states).address, PAIRS * states)
    course.rises, course.last_rises = take_rows(course, NODES, size), take_rows(course, NODES, size)
    course.defects, course.corrections = take_rows(course, NODES, size), take_rows(course, 2 * PAIRS, size)


@kernel
def give_memory(course: Course) -> None:
    """It is laid out twice: first only to be measured."""
    lay_out(course, 0)
    course.memory = allocate(course.free + CACHE_LINE)
    zero_bytes(aligned(course.memory), course.free)
    lay_out(course, aligned(course.memory))
