"""Passes over the data, which reduce any number of points to one small system."""

import ctypes
import math

from ...compiler.build import kernel
from ...compiler.machine import LANES
from ...compiler.primitives import (
    call,
    claim,
    copy_bytes,
    fewer,
    larger,
    local,
    matrix_at,
    record_at,
    scratch,
    whole_part,
    zero_bytes,
)
from ...compiler.vector_primitives import fma, lane_numbers, load, magnitude, spread, store, store_bytes, total, where
from ...records.layouts import GRAM, QR, SQUARED, SURVEY, Block, Cursor, Job, Lapack, Queue, Request, Sums
from ...records.structures import Matrix, Vector
from .blocks import (
    add_checksum,
    evaluate_block,
    load_block,
    new_block,
    open_block,
    padded,
    pool_moments,
    survey_block,
)
from .drift import drift_square, find_drift
from .lapack_calls import reflect_into

SUMS_SIZE = ctypes.sizeof(Sums)
new_cursor, sums_at = local(Cursor), record_at(Sums)


@kernel
def system_of(sums: Sums, count: int) -> Matrix:
    return matrix_at(sums.address + SUMS_SIZE, count + 1, count + 1)


@kernel
def sums_size(count: int) -> int:
    return SUMS_SIZE + 8 * (count + 1) * (count + 1)


@kernel
def dot(a: Vector, b: Vector, size: int) -> float:
    even, odd = spread(0.0), spread(0.0)
    for i in range(0, size, LANES):
        even, odd = odd, fma(load(a, i), load(b, i), even)
    return total(even + odd)


@kernel
def less_dot(value: float, a: Vector, b: Vector, first: int, stop: int) -> float:
    """``value - Σ a[k] b[k]`` over any range."""
    if stop - first >= LANES:
        odd = (stop - first) & LANES - 1  # the first vector overlaps the second, and counts only these
        even, other = where(lane_numbers() < odd, load(a, first) * load(b, first), 0.0), spread(0.0)
        for k in range(first + odd, stop, LANES):
            even, other = other, fma(load(a, k), load(b, k), even)
        return value - total(even + other)
    for k in range(first, stop):
        value -= a[k] * b[k]
    return value


@kernel
def absorb(lapack: Lapack, triangle: Matrix, columns: Matrix, count: int, size: int) -> None:
    """Update L so that L Lᵀ gains C Cᵀ, by Householder reflections. C is destroyed."""
    if lapack.address:
        return reflect_into(lapack, triangle, columns, count, size)
    for j in range(count):
        column, corner = columns[j], triangle[j, j]
        below = dot(column, column, size)
        if below == 0.0:
            continue
        norm = -math.copysign(math.sqrt(corner * corner + below), corner)
        leading = corner - norm
        triangle[j, j] = norm
        for k in range(j + 1, count):
            other = columns[k]
            amount = (leading * triangle[k, j] + dot(column, other, size)) / norm / leading
            triangle[k, j] += amount * leading
            for i in range(0, size, LANES):
                store(other, i, fma(load(column, i), amount, load(other, i)))


@kernel
def goes_bare(block: Block, job: Job, request: Request) -> bool:
    return job.bare != 0 and block.guarded == 0 and request.kind == GRAM and request.loss == SQUARED


@kernel
def add_drift(block: Block, request: Request, sums: Sums) -> None:
    count, weighed = block.rows.height - 2, request.loss != SQUARED and request.weigh != 0
    for j in range(count):
        system_of(sums, count)[j, count] += drift_square(block, block.nudged[j], weighed)
    sums.drift += drift_square(block, block.nudged[count], weighed)


@kernel
def reduce_blocks(block: Block, job: Job, row: int, request: Request, start: int, stop: int, sums: Sums) -> None:
    count, rows = job.count, block.rows
    system = system_of(sums, count)
    zero_bytes(sums.address, SUMS_SIZE)  # a constant size needs no call
    zero_bytes(system.address, 8 * system.height * system.stride)
    while start < stop:  # a range with that step would cost a division
        first, size = start, fewer(block.capacity, stop - start)
        start += size
        sums.invalid += load_block(block, job, row, first, size, request.survey)
        sums.used += block.used
        if request.survey:
            survey_block(block, first, sums)
        if request.kind == SURVEY:
            continue
        if request.examine:
            find_drift(block, job)
        else:
            call(job.bare if block.plain and goes_bare(block, job, request) else job.model, block)
        if request.loss != SQUARED:
            call(job.settings.reweigh_hook, block, request, sums)
        if request.examine:
            add_drift(block, request, sums)
        if request.kind == GRAM:
            call(job.gram, rows.address, rows.stride, block.size, system.address)
        else:
            for j in range(count + 1):
                system[count, j] += dot(rows[j], rows[count], block.size)
            if request.kind == QR:
                absorb(job.lapack, system, rows, count, block.size)
    if request.loss == SQUARED:
        sums.cost = system[count, count]


@kernel
def reduce_points(block: Block, job: Job, row: int, request: Request, start: int, stop: int, sums: Sums) -> None:
    """Reduce points ``start`` to ``stop`` at the parameters that ``block.params`` points to.

    The model's bare kernel gives the very numbers of its usual one, unless they are not all finite.
    """
    while True:
        reduce_blocks(block, job, row, request, start, stop, sums)
        trace = 0.0
        for j in range(job.count if goes_bare(block, job, request) else 0):
            trace += system_of(sums, job.count)[j, j]
        if trace < math.inf:
            return
        block.guarded = 1


@kernel
def extent(queue: Queue, piece: int) -> tuple[int, int]:
    """The first item of a piece, and the one after its last."""
    return piece * queue.piece, fewer((piece + 1) * queue.piece, queue.total)


@kernel
def reduce_pieces(job: Job, request: Request, params: int, queue: Queue, results: int) -> None:
    """Reduce pieces from the queue until none is left, piece k into the k-th sums at ``results``."""
    block = new_block()
    open_block(block, job, params)
    # Summing in private keeps threads from writing to neighbouring memory.
    size = sums_size(job.count)
    private = sums_at(scratch(size))
    piece = claim(queue)
    while piece < queue.stop:
        first, stop = extent(queue, piece)
        reduce_points(block, job, 0, request, first, stop, private)
        copy_bytes(private.address, results + size * piece, size)
        piece = claim(queue)


@kernel
def reduce_rows(job: Job, request: Request, params: int, rows: int, results: int) -> None:
    """Reduce each row at its own parameters, into consecutive sums."""
    block = new_block()
    open_block(block, job, params)
    for row in range(rows):
        block.params, block.resident = params + 8 * job.count * row, 0
        reduce_points(block, job, row, request, 0, job.points, sums_at(results + sums_size(job.count) * row))


@kernel
def merge(whole: Sums, parts: int, number: int, count: int, kind: int, lapack: Lapack) -> None:
    """Add consecutive sums to ``whole``, in order."""
    system, size = system_of(whole, count), padded(count)
    columns = matrix_at(scratch(8 * count * size if kind == QR else 0), count, size)
    for index in range(number):
        part = sums_at(parts + index * sums_size(count))
        whole.cost += part.cost
        whole.used += part.used
        whole.invalid += part.invalid
        whole.influence += part.influence
        whole.slope += part.slope
        whole.slope_square += part.slope_square
        whole.raw_squares += part.raw_squares
        whole.overstated += part.overstated
        whole.drift += part.drift
        whole.largest = larger(whole.largest, part.largest)
        whole.largest_weighted = larger(whole.largest_weighted, part.largest_weighted)
        whole.farthest, whole.closeness = larger(whole.farthest, part.farthest), larger(whole.closeness, part.closeness)
        add_checksum(whole, whole_part(part.fingerprint))
        pool_moments(whole, part.weight, part.mean, part.spread)
        addend = system_of(part, count)
        for i in range(count):
            system[i, count] += addend[i, count]
        for i in range(count if kind == QR else 0, count + 1):
            for j in range(i + 1):
                system[i, j] += addend[i, j]
        if kind == QR:
            for i in range(count):
                for j in range(size):
                    columns[i, j] = addend[i, j] if j <= i else 0.0
            absorb(lapack, system, columns, count, size)


@kernel
def walk(cursor: Cursor, block: Block, job: Job, queue: Queue, start: int) -> bool:
    """Evaluate the model on the next block of the queue's points, counted from ``start``. False if none is left."""
    cursor.first += cursor.size
    if cursor.first == cursor.stop:
        cursor.piece = claim(queue)
        if cursor.piece >= queue.stop:
            return False
        cursor.first, cursor.stop = extent(queue, cursor.piece)
    cursor.size = fewer(block.capacity, cursor.stop - cursor.first)
    load_block(block, job, 0, start + cursor.first, cursor.size, 0)
    call(job.model, block)
    return True


@kernel
def mark_pieces(job: Job, request: Request, params: int, marks: int, queue: Queue) -> None:
    """Set a byte for each point of the queue's pieces: 1 if it is omitted, or its residual passes the bend."""
    block, cursor = new_block(), new_cursor()
    open_block(block, job, params)
    while walk(cursor, block, job, queue, 0):
        for i in range(0, cursor.size, LANES):
            inside = magnitude(load(block.residuals, i)) <= request.bend
            store_bytes(marks + cursor.first + i, where(inside, load(block.weights, i), 0.0) == 0.0)


@kernel
def tabulate_rows(job: Job, params: int, rows: int, address: int) -> None:
    """Write the model's values for each row, at that row's parameters."""
    block, table = new_block(), matrix_at(address, rows, job.points)
    open_block(block, job, params)
    for row in range(rows):
        block.params, block.resident = params + 8 * job.count * row, 0
        for first in range(0, job.points, block.capacity):
            size = evaluate_block(block, job, row, first, job.model)
            copy_bytes(block.values.address, table[row].address + 8 * first, 8 * size)


@kernel
def tabulate_row(job: Job, params: int, address: int, residuals: int, queue: Queue) -> None:
    """Write the model's values at the queue's points; or the weighted residuals, with NaN at omitted points."""
    block, cursor = new_block(), new_cursor()
    open_block(block, job, params)
    row = block.residuals if residuals else block.values
    while walk(cursor, block, job, queue, 0):
        for i in range(0, block.size * residuals, LANES):
            store(row, i, where(load(block.weights, i) != 0.0, load(row, i), math.nan))
        copy_bytes(row.address, address + 8 * cursor.first, 8 * cursor.size)


@kernel
def tabulate(job: Job, params: int, start: int, queue: Queue, address: int, height: int) -> None:
    """Write the last ``height`` of a block's rows, and then the weights, for the queue's points after ``start``."""
    block, cursor, table = new_block(), new_cursor(), matrix_at(address, height + 1, queue.total)
    open_block(block, job, params)
    while walk(cursor, block, job, queue, start):
        for j in range(height + 1):
            values = block.rows[job.count + 2 - height + j] if j < height else block.weights
            copy_bytes(values.address, table[j].address + 8 * cursor.first, 8 * cursor.size)
