"""The points of one row as a job of their own, in the order in which neighbours are alike."""

import math

from ...compiler.build import kernel
from ...compiler.primitives import copy_bytes, fewer, integers_at, larger, scratch, smaller, vector_at
from ...compiler.vector_primitives import Floats, load, spread
from ...records.layouts import INPUTS, MASK, OBSERVED, POISSON, SIGMA, Job
from ...records.structures import Integers, Vector
from ..drivers.drive import copy_job
from ..reduce.blocks import load_block, new_block, open_block, padded, source
from ..solver.memory import copy

LIKE = 3.0  # standard deviations of a count
SMOOTHER = 0.9  # times the jumps of y in the order of x, below which the given order is kept, as an image's is


@kernel
def sort_order(keys: Vector, order: Integers, size: int) -> None:
    """Write the indices that sort the keys, with ties as they were, by merging runs. None may be NaN."""
    other, width = integers_at(scratch(8 * size), size), 1
    for i in range(size):
        order[i] = i
    while width < size:
        for first in range(0, size, 2 * width):
            left, middle, stop = first, fewer(first + width, size), fewer(first + 2 * width, size)
            right = middle
            for i in range(first, stop):
                from_left = right == stop or (left < middle and keys[order[left]] <= keys[order[right]])
                other[i] = order[left if from_left else right]
                left, right = left + from_left, right + (not from_left)
        for i in range(size):
            order[i] = other[i]
        width *= 2


@kernel
def column_of(sample: Job, k: int) -> Vector:
    return vector_at(sample.columns[k].data, sample.points)


@kernel
def lanes_of(sample: Job, k: int, first: int) -> Floats:
    """Of that column, or 1 if it has none. Those past its end may be anything."""
    data = sample.columns[k].data
    return load(vector_at(data, padded(sample.points)), first) if data else spread(1.0)


@kernel
def axis_of(sample: Job, skipped: int) -> int:
    """The column of the first predictor after so many; of an input, if x is not among them; or else of y."""
    predictors = 0
    for k in range(INPUTS, INPUTS + sample.inputs):
        predictors |= sample.columns[k].checked
    for k in range(INPUTS, INPUTS + sample.inputs):
        if sample.columns[k].data != 0 and sample.columns[k].checked == predictors:
            if skipped == 0:
                return k
            skipped -= 1
    return OBSERVED


@kernel
def weight_of(sample: Job, i: int) -> float:
    return 1.0 / column_of(sample, SIGMA)[i] if sample.columns[SIGMA].data else 1.0


@kernel
def copy_used(job: Job, row: int, sample: Job, places: Integers) -> bool:
    """False if any point is invalid."""
    block, first, used = new_block(), 0, 0
    open_block(block, job, 0)
    while first < job.points:
        size = fewer(block.capacity, job.points - first)
        if load_block(block, job, row, first, size, 1) > 0.0:
            return False
        before = used
        for i in range(size):
            places[used] = first + i
            used += block.weights[i] != 0.0
        for k in range(INPUTS + job.inputs):
            given, target = source(block, k), column_of(sample, k)
            for i in range(before, used if job.columns[k].data != 0 and k != MASK else 0):
                target[i] = given[places[i] - first]
        first += size
    sample.points = used
    return True


@kernel
def put_in_order(sample: Job, places: Integers, spare: Vector) -> None:
    axis, points, y, rises, falls = axis_of(sample, 0), sample.points, column_of(sample, OBSERVED), 0, 0
    x = column_of(sample, axis)
    for i in range(1, points):
        rises, falls = rises + (x[i] > x[i - 1]), falls + (x[i] < x[i - 1])
    if rises == 0 or falls == 0 or axis == OBSERVED:
        return
    order, as_given, as_sorted = integers_at(scratch(8 * points), points), 0.0, 0.0
    sort_order(x, order, points)
    for i in range(1, points):
        as_given, as_sorted = as_given + abs(y[i] - y[i - 1]), as_sorted + abs(y[order[i]] - y[order[i - 1]])
    if as_given < SMOOTHER * as_sorted:
        return
    for k in range(INPUTS + sample.inputs):
        if sample.columns[k].data:
            copy(column_of(sample, k), spare, points)
            for i in range(points):
                column_of(sample, k)[i] = spare[order[i]]
    for i in range(points):
        order[i] = places[order[i]]
    copy_bytes(order.address, places.address, 8 * points)


@kernel
def counts_as_weighted(sample: Job) -> None:
    """Counts as weighted data, whose cost is finite whatever the sign of the model.

    A weight from a point's own count would favour the low ones. So it is from its neighbours, where they are like it.
    """
    y, last = column_of(sample, OBSERVED), sample.points - 1
    for i in range(sample.points):
        nearby = 0.5 * (y[i - 1 if i else fewer(1, last)] + y[i + 1 if i < last else i - (i > 0)])
        reach = LIKE * math.sqrt(y[i] + 1.0)
        column_of(sample, SIGMA)[i] = math.sqrt(larger(y[i] - reach, smaller(nearby, y[i] + reach)) + 1.0)


@kernel
def gather_row(job: Job, row: int, sample: Job, places: Integers, spare: Vector) -> bool:
    """Make ``sample`` a job on contiguous copies, with no start yet. False if any point is invalid."""
    stride, counts = 8 * padded(job.points), job.settings.loss == POISSON
    room = copy_job(job, sample, stride * (INPUTS + job.inputs))
    sample.skip, sample.systems, sample.sampler, sample.extended, sample.is_sample = 0, 0, 0, 0, 1
    for k in range(INPUTS + job.inputs):
        column, present = sample.columns[k], (job.columns[k].data != 0 and k != MASK) or (counts and k == SIGMA)
        column.data, column.stride, column.row_stride, column.reader = room + k * stride if present else 0, 8, 0, 0
    if not copy_used(job, row, sample, places):
        return False
    put_in_order(sample, places, spare)
    if counts:
        counts_as_weighted(sample)
    return True
