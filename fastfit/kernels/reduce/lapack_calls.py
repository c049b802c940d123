"""LAPACK's blocked routines, for systems too large for the cache. Our lower triangles are its upper ones."""

from ...compiler.build import kernel
from ...compiler.primitives import call, fewer, integers_at, scratch, vector_at
from ...records.layouts import Lapack
from ...records.structures import Integers, Matrix

UPPER_TRIANGLE, TRANSPOSED = ord("U"), ord("T")
PANEL = 32  # reflections that are applied together
ARGUMENTS = 9  # that any routine takes by reference, but for arrays


@kernel
def place(room: Integers, value: int) -> int:
    """The address of a copy. The first of the room's numbers counts them."""
    room[0] += 1
    room[room[0]] = value
    return room.address + 8 * room[0]


@kernel
def cleared(address: int) -> Integers:
    room = integers_at(address, ARGUMENTS + 1)
    room[0] = 0
    return room


@kernel
def overwrite_triangle(routine: int, triangle: Matrix, count: int) -> bool:
    """By ``potrf`` or ``potri``. Returns whether the matrix is positive definite."""
    room = cleared(scratch(8 * (ARGUMENTS + 1)))
    side, order, stride = place(room, UPPER_TRIANGLE), place(room, count), place(room, triangle.stride)
    call(routine, side, order, triangle.address, stride, place(room, 0))
    return room[room[0]] == 0


@kernel
def subtract_products(lapack: Lapack, triangle: Matrix, rows: Matrix, count: int) -> None:
    """Take R Rᵀ from a lower triangle, where R is square."""
    room, factors = cleared(scratch(8 * (ARGUMENTS + 1))), vector_at(scratch(16), 2)
    side, form, order = place(room, UPPER_TRIANGLE), place(room, TRANSPOSED), place(room, count)
    factors[0], factors[1] = -1.0, 1.0
    minus, plus, first, second = factors.address, factors.address + 8, rows.address, triangle.address
    first_stride, second_stride = place(room, rows.stride), place(room, triangle.stride)
    call(lapack.syrk, side, form, order, order, minus, first, first_stride, plus, second, second_stride)


@kernel
def reflect_into(lapack: Lapack, triangle: Matrix, columns: Matrix, count: int, size: int) -> None:
    """As `absorb`."""
    room, factors = cleared(scratch(8 * (ARGUMENTS + 1))), scratch(16 * PANEL * count)
    depth, order, slant = place(room, size), place(room, count), place(room, 0)
    panel, status, work = place(room, fewer(PANEL, count)), place(room, 0), factors + 8 * PANEL * count
    upper, upper_step = triangle.address, place(room, triangle.stride)
    lower, lower_step = columns.address, place(room, columns.stride)
    call(lapack.tpqrt, depth, order, slant, panel, upper, upper_step, lower, lower_step, factors, panel, work, status)
