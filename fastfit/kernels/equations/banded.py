"""The complex linear systems of the implicit method, by Gaussian elimination within the Jacobian's band.

One matrix serves the values and all the sensitivities, which are its right-hand sides, side by side in the lanes.
"""

from ...compiler.build import kernel
from ...compiler.machine import LANES
from ...compiler.primitives import fewer, matrix_at
from ...compiler.vector_primitives import Floats, fma, load, store
from ...records.integration import WIDTH, Course
from ...records.structures import Matrix, Vector


@kernel
def matrices_of(course: Course, pair: int) -> tuple[Matrix, Matrix]:
    size = course.system.states
    offset = 8 * size * size * pair
    return matrix_at(course.real.address + offset, size, size), matrix_at(course.imaginary.address + offset, size, size)


@kernel
def band_ends(course: Course, k: int) -> tuple[int, int]:
    """One past the last row of a column, and past the last column of a row, which exchanges of rows widen."""
    system = course.system
    return fewer(k + 1 + system.below, system.states), fewer(k + 1 + system.below + system.above, system.states)


@kernel
def largest_in_column(real: Matrix, imaginary: Matrix, k: int, stop: int) -> int:
    best = k
    for i in range(k + 1, stop):
        if abs(real[i, k]) + abs(imaginary[i, k]) > abs(real[best, k]) + abs(imaginary[best, k]):
            best = i
    return best


@kernel
def factorise(course: Course, pair: int, shift: float, turn: float) -> None:
    """Of ``shift + i turn`` less the Jacobian, with partial pivoting. The diagonal holds the pivots' reciprocals."""
    (real, imaginary), size, below = matrices_of(course, pair), course.system.states, course.system.below
    for i in range(size):
        for j in range(i - fewer(i, below), band_ends(course, i)[1]):
            real[i, j], imaginary[i, j] = -course.jacobian[i, j], 0.0
        real[i, i], imaginary[i, i] = real[i, i] + shift, turn
    for k in range(size):
        rows, columns = band_ends(course, k)
        best = course.pivots[size * pair + k] = largest_in_column(real, imaginary, k, rows)
        for j in range(k, columns if best != k else k):
            real[k, j], real[best, j] = real[best, j], real[k, j]
            imaginary[k, j], imaginary[best, j] = imaginary[best, j], imaginary[k, j]
        scale = 1.0 / (real[k, k] * real[k, k] + imaginary[k, k] * imaginary[k, k])
        a, b = real[k, k], imaginary[k, k] = real[k, k] * scale, -imaginary[k, k] * scale
        for i in range(k + 1, rows):
            c, d = real[i, k] * a - imaginary[i, k] * b, real[i, k] * b + imaginary[i, k] * a
            real[i, k], imaginary[i, k] = c, d
            stop = columns if c != 0.0 or d != 0.0 else k + 1
            course.system.block.work += stop - k
            for j in range(k + 1, stop):
                real[i, j] -= c * real[k, j] - d * imaginary[k, j]
                imaginary[i, j] -= c * imaginary[k, j] + d * real[k, j]


@kernel
def less_product(x: Floats, y: Floats, a: float, b: float, u: Floats, v: Floats) -> tuple[Floats, Floats]:
    """``(x + iy) - (a + ib)(u + iv)``"""
    return fma(v, b, fma(u, -a, x)), fma(u, -b, fma(v, -a, y))


@kernel
def substitute(course: Course, pair: int, xs: Vector, ys: Vector, first: int) -> None:
    """For the lanes that begin at ``first`` in the first state."""
    (real, imaginary), size = matrices_of(course, pair), course.system.states
    for k in range(size):
        here, there = first + WIDTH * k, first + WIDTH * course.pivots[size * pair + k]
        u, v = load(xs, there), load(ys, there)
        store(xs, there, load(xs, here))
        store(ys, there, load(ys, here))
        store(xs, here, u)
        store(ys, here, v)
        for i in range(k + 1, band_ends(course, k)[0]):
            place = first + WIDTH * i
            x, y = less_product(load(xs, place), load(ys, place), real[i, k], imaginary[i, k], u, v)
            store(xs, place, x)
            store(ys, place, y)
    for k in range(size - 1, -1, -1):
        here = first + WIDTH * k
        x, y = load(xs, here), load(ys, here)
        for j in range(band_ends(course, k)[1] - 1, k, -1):
            place = first + WIDTH * j
            x, y = less_product(x, y, real[k, j], imaginary[k, j], load(xs, place), load(ys, place))
        store(xs, here, x * real[k, k] - y * imaginary[k, k])
        store(ys, here, x * imaginary[k, k] + y * real[k, k])


@kernel
def solve_pair(course: Course, pair: int, xs: Vector, ys: Vector) -> None:
    """In place, for the right-hand sides ``xs + i ys``."""
    system = course.system
    for group in range(course.groups):
        for lane in range(0, WIDTH, LANES):
            substitute(course, pair, xs, ys, WIDTH * system.states * group + lane)
    system.block.work += course.groups * system.states * (10 + fewer(2 * system.below + system.above, system.states))
