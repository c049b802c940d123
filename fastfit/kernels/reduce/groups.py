"""One pass that reduces each group of points, however they are interleaved, to a triangle of its own."""

from ...compiler.build import kernel
from ...compiler.primitives import call, following, integers_at, matrix_at, scratch, vector_at, whole_part, zero_bytes
from ...records.layouts import Block, Job, Queue
from ...records.structures import Integers, Matrix, Vector
from .blocks import CACHE_LINE, aligned, new_block, open_block, padded
from .passes import absorb, new_cursor, walk

ENOUGH = 192  # points that a group collects before it is worth a round of reflections


@kernel
def deal(block: Block, labels: Vector, waiting: Matrix, filled: Integers, places: Integers) -> None:
    """Append each point's column of the block to those that wait in its group's rows."""
    side = waiting.height // filled.size
    for i in range(labels.size):
        group = whole_part(labels[i])
        places[i] = group * side * waiting.stride + filled[group]
        filled[group] += 1
    for j in range(side):
        row, target = block.rows[j], vector_at(waiting[j].address, (waiting.height - j) * waiting.stride)
        for i in range(labels.size):
            target[places[i]] = row[i]


@kernel
def settle(job: Job, waiting: Matrix, filled: Integers, triangles: int, least: int) -> None:
    """Absorb the points of each group that has at least that many waiting."""
    side = waiting.height // filled.size
    for group in range(filled.size):
        if filled[group] >= least:
            columns, size = matrix_at(waiting[group * side].address, side, waiting.stride), padded(filled[group])
            for j in range(side):
                for i in range(filled[group], size):
                    columns[j, i] = 0.0
            triangle = matrix_at(triangles + 8 * side * side * group, side, side)
            if job.gram:
                call(job.gram, columns.address, columns.stride, size, triangle.address)
            else:
                absorb(job.lapack, triangle, columns, side, size)
            filled[group] = 0


@kernel
def reduce_groups(job: Job, params: int, labels: int, reader: int, groups: int, queue: Queue, results: int) -> None:
    """For each piece and group, make a matrix of zeros the L with L Lᵀ = [J r]ᵀ[J r] over those points.

    If the job has a ``gram``, make it the lower triangle of that product itself.
    ``labels`` is the address of a byte for each point, and ``reader`` converts bytes.
    """
    block, cursor, side = new_block(), new_cursor(), job.count + 1
    open_block(block, job, params)
    stride = ENOUGH + block.capacity + CACHE_LINE // 8
    memory = scratch(8 * (groups * side * stride + 2 * block.capacity + groups) + CACHE_LINE)
    waiting = matrix_at(aligned(memory), groups * side, stride)
    converted = following(waiting, 1, block.capacity).address
    places = integers_at(converted + 8 * block.capacity, block.capacity)
    filled = integers_at(places.address + 8 * block.capacity, groups)
    zero_bytes(filled.address, 8 * groups)
    while walk(cursor, block, job, queue, 0):
        call(reader, labels + cursor.first, 1, cursor.size, converted)
        deal(block, vector_at(converted, cursor.size), waiting, filled, places)
        more = cursor.first + cursor.size < cursor.stop
        settle(job, waiting, filled, results + 8 * side * side * groups * cursor.piece, ENOUGH if more else 1)
