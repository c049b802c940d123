"""Order statistics of the residuals."""

import math

from ...compiler.build import kernel
from ...compiler.machine import LANES
from ...compiler.primitives import fewer, integers_at, larger, scratch, smaller, vector_at, whole_part
from ...compiler.vector_primitives import load, magnitude, spread, store, total, where
from ...records.layouts import Block, Job, Queue
from ...records.structures import Vector
from .blocks import evaluate_block, new_block, open_block
from .passes import new_cursor, walk

HUGE = 1e300  # in place of a residual that is not finite, so that two of them still have a mean
FEW_POINTS = 20  # below which intervals need four points a parameter to cover, and not three
USED, BELOW, LISTED, TALLIES = range(4)  # what `sift_pieces` counts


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
    found = 0
    for first in range(0, job.points, block.capacity):
        for i in range(evaluate_block(block, job, row, first, model)):
            sizes[found] = smaller(HUGE, abs(block.residuals[i]))
            found += block.weights[i] != 0.0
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
    if points > (4 if points < FEW_POINTS else 3) * free:
        return 0
    return free if points >= free + 3 else fewer(free, points) - (free > 0)


@kernel
def find_median(block: Block, job: Job, row: int, skipped: int) -> float:
    sizes = vector_at(scratch(8 * job.points), job.points)
    return middle(sizes, collect_sizes(block, job, row, job.model, sizes), skipped)


@kernel
def sift_pieces(job: Job, params: int, start: int, queue: Queue, limits: int, room: int, counts: int) -> None:
    """List each piece's absolute residuals that lie within two limits, at the piece's own place in ``room``.

    Each piece adds to three counts: its points in use, those below the limits, and those listed.
    """
    block, cursor, sizes = new_block(), new_cursor(), vector_at(room, queue.total)
    open_block(block, job, params)
    residuals, low, high = block.residuals, vector_at(limits, 2)[0], vector_at(limits, 2)[1]
    while walk(cursor, block, job, queue, start):
        tally, below = integers_at(counts + 8 * TALLIES * cursor.piece, TALLIES), spread(0.0)
        for i in range(0, block.size, LANES):
            size = magnitude(load(residuals, i))
            size = where(load(block.weights, i) != 0.0, where(size < HUGE, size, HUGE), math.nan)
            below += where(size < low, 1.0, 0.0)
            store(residuals, i, where(size < low, math.nan, size))
        first = found = cursor.piece * queue.piece + tally[LISTED]
        for i in range(cursor.size):
            sizes[found] = residuals[i]
            found += residuals[i] <= high
        tally[USED] += whole_part(block.used)
        tally[BELOW] += whole_part(total(below))
        tally[LISTED] += found - first
