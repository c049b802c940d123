"""Which columns a lasso needs. Those whose slope nears the penalty join a set, on which coordinates descend."""

import math

from ...compiler.build import kernel
from ...compiler.gram import TILE
from ...compiler.machine import LANES
from ...compiler.primitives import (
    call,
    copy_bytes,
    fewer,
    following,
    integers_at,
    matrix_at,
    scratch,
    vector_at,
    zero_bytes,
)
from ...compiler.vector_primitives import fma, load, store
from ...records.layouts import LOWER, START, UPPER
from ...records.solver_state import WorkingSet
from ...records.structures import Matrix, Vector
from ..reduce.blocks import CACHE_LINE, aligned, padded
from ..reduce.passes import dot, less_dot
from ..reduce.ranks import select
from ..solver.coordinates import add_multiple, descend_coordinates
from ..solver.covariance import mirror
from ..solver.quadratic import new_lasso

FIRST_SET = 32  # columns. After that, as many may join as are not zero
NEARLY = 0.9  # of the penalty: a slope with which a column joins beside those that exceed it, to save a round
ROUGH, FINE = 1e-6, 1e-11  # of the cost: the gain of a last sweep while columns still join, and at the end
MOST_ROUNDS = 60
CROWDED, TALL = 0.4, 2.0  # members and points, for each column
FIRST_ROOM = 1024  # members. Memory for all the columns would be new to the process in each fit, and so slow
BAND = 16 * TILE  # new members, which stay in the cache while all the others pass
OVERHANG = TILE  # rows and columns of zeros after the members'
SET_VECTORS = 11  # that `lay_out` hands out


@kernel
def first_column(work: WorkingSet) -> int:
    """The number of its parameter: 1 with an intercept."""
    return work.bounds.stride - work.width


@kernel
def stride_for(size: int) -> int:
    """An odd number of cache lines, or rows would compete for the same sets. It never falls as the size grows."""
    return ((8 * size + CACHE_LINE - 1) // CACHE_LINE | 1) * CACHE_LINE // 8


@kernel
def center(work: WorkingSet, row: Vector) -> float:
    """Take out what the intercept makes up for, and return that."""
    mean = -less_dot(0.0, row, work.weights, 0, work.points) * work.centering
    for i in range(work.points):
        row[i] -= mean * work.weights[i]
    return mean


@kernel
def admit(work: WorkingSet, j: int) -> None:
    lasso, size = work.lasso, padded(work.points)
    place, column = work.size, j - first_column(work)
    if place == work.rows.height:
        work.overflowed = 1
        return
    row, numbers = work.rows[place], vector_at(work.matrix, work.points * work.width)
    first, step = (column, work.width) if work.by_rows else (column * work.points, 1)
    zero_bytes(row.address + 8 * (size - LANES), 8 * LANES)
    for i in range(work.points):
        row[i] = work.weights[i] * (numbers[first + i * step] if column >= 0 else 1.0)
    work.means[place], work.members[place], work.outside[j] = center(work, row), j, 0.0
    work.size += 1
    lasso.params[place], lasso.lower[place] = work.bounds[START, j], work.bounds[LOWER, j]
    lasso.upper[place], lasso.strength[place] = work.bounds[UPPER, j], work.strength * work.penalized[j]
    lasso.ridge[place] = work.ridge * work.penalized[j]


@kernel
def multiply_new(work: WorkingSet, first: int) -> None:
    """Add the products of the members from ``first`` on to the lower triangle. The last squares overhang it."""
    rows, system, size = work.rows, work.lasso.curvature, work.rows.stride
    zero_bytes(rows[work.size].address, 8 * OVERHANG * size)
    for band in range(first, work.size, BAND):
        stop = fewer(band + BAND, work.size)
        for left in range(0, stop, TILE):
            for top in range(band, stop, TILE):
                if left < top + TILE:
                    call(work.tile, rows.address, size, size, system.address, system.stride, top, left)


@kernel
def extend_curvature(work: WorkingSet) -> None:
    """To those that have joined. Its rows move apart, so that it stays compact enough for the cache."""
    old = work.lasso.curvature
    if old.height == work.size:
        return
    new = work.lasso.curvature = matrix_at(old.address, work.size, stride_for(work.size + OVERHANG))
    for k in range(old.height - 1, -1, -1):
        for j in range(k, -1, -1):
            new[k, j] = old[k, j]
        zero_bytes(new[k].address + 8 * (k + 1), 8 * (new.stride - k - 1))
    zero_bytes(new[old.height].address, 8 * (work.size + OVERHANG - old.height) * new.stride)
    multiply_new(work, old.height)
    mirror(new, work.size)


@kernel
def find_residuals(work: WorkingSet) -> None:
    size = padded(work.points)
    copy_bytes(work.observed.address, work.residuals.address, 8 * size)
    for k in range(work.size):
        if work.lasso.params[k] != 0.0:
            add_multiple(work.residuals, -work.lasso.params[k], work.rows[k], size)


@kernel
def descend_set(work: WorkingSet, share: float) -> None:
    lasso, size = work.lasso, padded(work.points)
    extend_curvature(work)
    count, cost = work.size, dot(work.residuals, work.residuals, size)
    for k in range(count):
        lasso.gradient[k] = dot(work.rows[k], work.residuals, size)
        cost += lasso.strength[k] * abs(lasso.params[k])
    lasso.negligible = share * cost
    descend_coordinates(lasso)
    find_residuals(work)


@kernel
def add_four_rows(slopes: Vector, rows: Matrix, pulls: Vector, first: int) -> None:
    """Each times its pull."""
    a, b, c, d, whole = rows[first], rows[first + 1], rows[first + 2], rows[first + 3], rows.stride & -LANES
    p, q, r, s = pulls[first], pulls[first + 1], pulls[first + 2], pulls[first + 3]
    for j in range(0, whole, LANES):
        half = fma(load(a, j), p, fma(load(b, j), q, load(slopes, j)))
        store(slopes, j, fma(load(c, j), r, fma(load(d, j), s, half)))
    for j in range(whole, rows.stride):
        slopes[j] += p * a[j] + q * b[j] + r * c[j] + s * d[j]


@kernel
def pull_columns(work: WorkingSet, pulls_at: int, slopes_at: int) -> None:
    """Add ``pulls @ matrix`` to the slopes."""
    points, width = work.points, work.width
    pulls, slopes = vector_at(pulls_at, points), vector_at(slopes_at, width)
    if work.by_rows:
        rows = matrix_at(work.matrix, points, width)
        for i in range(0, points - 3, 4):
            add_four_rows(slopes, rows, pulls, i)
        for i in range(points & -4, points):
            for j in range(width):
                slopes[j] += pulls[i] * rows[i, j]
    else:
        for j in range(width):
            slopes[j] -= less_dot(0.0, matrix_at(work.matrix, width, points)[j], pulls, 0, points)


@kernel
def find_slopes(work: WorkingSet) -> int:
    """Of each parameter outside the set, in a direction that its bounds allow. Returns how many exceed the penalty."""
    zero_bytes(work.slopes.address, 8 * work.bounds.stride)
    for i in range(work.points):
        work.pulls[i] = work.weights[i] * work.residuals[i]
    pull_columns(work, work.pulls.address, work.slopes.address + 8 * first_column(work))
    steep = 0
    for j in range(work.bounds.stride):
        free = work.bounds[UPPER, j] > 0.0 if work.slopes[j] > 0.0 else work.bounds[LOWER, j] < 0.0
        work.slopes[j] = abs(work.slopes[j]) * work.outside[j] if free else 0.0
        steep += work.slopes[j] > 0.5 * work.strength
    return steep


@kernel
def admit_steepest(work: WorkingSet) -> None:
    count, least, room, near = work.bounds.stride, NEARLY * 0.5 * work.strength, FIRST_SET, 0
    for k in range(work.size):
        room += work.lasso.params[k] != 0.0
    for j in range(count):
        work.spare[near] = work.slopes[j]
        near += work.slopes[j] > least
    least = select(work.spare, near, near - fewer(room, near))
    for j in range(count):
        if work.slopes[j] >= least:
            admit(work, j)


@kernel
def lay_out(work: WorkingSet, memory: int, room: int) -> None:
    """The two matrices, for that many members, are filled as they are used."""
    count, size, lasso = work.bounds.stride, padded(work.points), work.lasso
    vectors = matrix_at(aligned(memory), SET_VECTORS, padded(count))
    per_point = following(vectors, 3, size)
    zero_bytes(vectors.address, following(per_point, 0, 0).address - vectors.address)
    lasso.gradient, lasso.params, lasso.strength, lasso.ridge = vectors[0], vectors[1], vectors[2], vectors[3]
    lasso.lower, lasso.upper, work.means, work.outside = vectors[4], vectors[5], vectors[6], vectors[7]
    work.slopes, work.spare, work.members = vectors[8], vectors[9], integers_at(vectors[10].address, count)
    work.observed, work.residuals, work.pulls = per_point[0], per_point[1], per_point[2]
    work.rows = following(per_point, room, size)
    lasso.curvature = following(following(work.rows, OVERHANG, size), 0, 0)


@kernel
def open_set(work: WorkingSet) -> float:
    """A free intercept follows the others exactly, or it would make a narrow valley with them. Returns y's mean."""
    bounds = work.bounds
    follows = first_column(work) and work.penalized[0] == 0.0 and -bounds[LOWER, 0] == bounds[UPPER, 0] == math.inf
    work.centering = -1.0 / less_dot(0.0, work.weights, work.weights, 0, work.points) if follows else 0.0
    for i in range(work.points):
        work.observed[i] = work.weights[i] * work.y[i]
    for j in range(1 if follows else 0, bounds.stride):
        work.outside[j] = 1.0
        if j < first_column(work) or bounds[START, j] != 0.0 or work.penalized[j] == 0.0:
            admit(work, j)
    return center(work, work.observed)


@kernel
def is_crowded(work: WorkingSet) -> bool:
    """Whether so many columns are needed that the solver may as well take all, which the points determine."""
    return work.size > CROWDED * work.width and work.points > TALL * work.width


@kernel
def descend_within(work: WorkingSet, room: int) -> None:
    """Move the start as far as a set of that many members allows."""
    work.lasso, work.size, work.overflowed = new_lasso(), 0, 0
    side = room + OVERHANG
    words = SET_VECTORS * padded(work.bounds.stride) + side * stride_for(side) + (3 + side) * padded(work.points)
    lay_out(work, scratch(8 * words + CACHE_LINE), room)
    level = open_set(work)
    find_residuals(work)
    for _ in range(MOST_ROUNDS):
        work.crowded = is_crowded(work)
        if work.crowded or work.overflowed:
            break
        descend_set(work, ROUGH)
        if find_slopes(work) == 0:
            descend_set(work, FINE)
            break
        admit_steepest(work)
    for k in range(work.size):
        work.bounds[START, work.members[k]] = work.lasso.params[k]
        level -= work.means[k] * work.lasso.params[k]
    if work.centering:
        work.bounds[START, 0] = level


@kernel
def find_support(work: WorkingSet) -> None:
    """Replace the start by a point near the minimum, with its zeros; or stop at a set that is ``crowded``."""
    descend_within(work, fewer(FIRST_ROOM, work.bounds.stride))
    if work.overflowed and not work.crowded:
        descend_within(work, work.bounds.stride)
