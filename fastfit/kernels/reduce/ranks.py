"""Order statistics of the residuals."""

import math

from ...compiler.build import kernel
from ...compiler.machine import LANES
from ...compiler.primitives import (
    allocate,
    call,
    fewer,
    integers_at,
    larger,
    load,
    magnitude,
    release,
    smaller,
    spread,
    store,
    total,
    vector_at,
    where,
    whole_part,
)
from ...records.layouts import Block, Job, Queue, Vector
from .blocks import load_block
from .passes import new_block, new_cursor, open_walk, walk


@kernel
def partition(values: Vector, first: int, stop: int, pivot: float, with_equal: bool) -> int:
    """Move what is below the pivot to the front, without branching on the data. Returns where it ends."""
    for i in range(first, stop):
        value = values[i]
        values[i] = values[first]
        values[first] = value
        first += (value < pivot) | (with_equal & (value == pivot))
    return first


@kernel
def select(values: Vector, size: int, rank: int) -> float:
    """The value of that rank, with none larger before it (Hoare's FIND). None may be NaN."""
    first, stop = 0, size
    while stop - first > 1:
        # Sampling off the middle and the ends keeps sorted and V-shaped residuals from being a worst case.
        span = stop - first
        a, b, c = values[first + span * 3 // 16], values[first + span * 7 // 16], values[first + span * 11 // 16]
        pivot = larger(smaller(a, b), smaller(larger(a, b), c))
        split = partition(values, first, stop, pivot, False)
        if split == first:
            split = partition(values, first, stop, pivot, True)
            if rank < split:
                return pivot
        first, stop = (first, split) if rank < split else (split, stop)
    return values[rank]


@kernel
def collect_sizes(block: Block, job: Job, row: int, model: int, sizes: Vector) -> int:
    """List the absolute residuals of the points in use, NaN as the largest. Returns how many."""
    residuals, first, found = block.rows[job.count], 0, 0
    while first < job.points:
        size = fewer(block.capacity, job.points - first)
        load_block(block, job, row, first, size, 0)
        call(model, block)
        for i in range(size):
            sizes[found] = smaller(1e300, abs(residuals[i]))
            found += block.weights[i] != 0.0
        first += size
    return found


@kernel
def middle(values: Vector, size: int, skipped: int) -> float:
    """The median of all but the ``skipped`` smallest of some values that are not negative."""
    rank = (size + skipped) // 2
    upper = select(values, size, rank)
    lower = upper if (size + skipped) % 2 else 0.0
    for i in range(rank):
        lower = larger(lower, values[i])
    return 0.5 * (lower + upper)


@kernel
def fitted_zeros(points: int, free: int) -> int:
    """How many of the smallest residuals a scale must leave out, since a fit can set ``free`` of them to zero.

    With enough points a parameter for intervals to cover, the textbook's median is kept. With only one or two
    others, the last zero stays in, so that a single outlier is not the median.
    """
    if points > (4 if points < 20 else 3) * free:
        return 0
    return free if points >= free + 3 else fewer(free, points) - (free > 0)


@kernel
def find_median(block: Block, job: Job, row: int, skipped: int) -> float:
    sizes = vector_at(allocate(8 * job.points), job.points)
    median = middle(sizes, collect_sizes(block, job, row, job.model, sizes), skipped)
    release(sizes.address)
    return median


@kernel
def sift_pieces(job: Job, params: int, start: int, queue: Queue, limits: int, room: int, counts: int) -> None:
    """List each piece's absolute residuals that lie within two limits, at the piece's own place in ``room``.

    Each piece adds to three counts: its points in use, those below the limits, and those listed.
    """
    block, cursor, sizes = new_block(), new_cursor(), vector_at(room, queue.total)
    low, high = vector_at(limits, 2)[0], vector_at(limits, 2)[1]
    open_walk(cursor, block, job, params)
    while walk(cursor, block, job, queue, start):
        tally, residuals, below = integers_at(counts + 24 * cursor.piece, 3), block.rows[job.count], spread(0.0)
        for i in range(0, block.size, LANES):
            size = magnitude(load(residuals, i))
            size = where(load(block.weights, i) != 0.0, where(size < 1e300, size, 1e300), math.nan)
            below += where(size < low, 1.0, 0.0)
            store(residuals, i, where(size < low, math.nan, size))
        first = found = cursor.piece * queue.piece + tally[2]
        for i in range(cursor.size):
            sizes[found] = residuals[i]
            found += residuals[i] <= high
        tally[0], tally[1], tally[2] = (
            tally[0] + whole_part(block.used),
            tally[1] + whole_part(total(below)),
            tally[2] + found - first,
        )
    release(block.memory)
