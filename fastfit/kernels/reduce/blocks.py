"""Bringing points from the caller's arrays into a block: conversion, weights and checks."""

import math

from ...compiler.build import kernel
from ...compiler.machine import LANES
from ...compiler.primitives import (
    allocate,
    call,
    fewer,
    following,
    integers_at,
    larger,
    local,
    matrix_at,
    record_at,
    vector_at,
    whole_part,
)
from ...compiler.vector_primitives import (
    add_bits,
    fma,
    fold_bits,
    greatest,
    lane_numbers,
    load,
    magnitude,
    mix_bits,
    spread,
    store,
    total,
    where,
)
from ...records.layouts import INPUTS, MASK, OBSERVED, SIGMA, Block, Job, Sums
from ...records.staging import NOTHING, Workspace
from ...records.structures import Vector

CACHE_LINE = 64  # bytes
LONGEST_BLOCK, FEW_ROWS = 256, 10  # points, and rows of them, that the first-level cache holds with room to spare
# A block's scatter has lost digits if it is under the first share of its squares, and the whole's under the second.
CANCELLED, CANCELLED_IN_ALL = 1e-4, 1e-2
new_block, workspace_at = local(Block), record_at(Workspace)


@kernel
def padded(count: int) -> int:
    return (count + LANES - 1) & -LANES


@kernel
def aligned(address: int) -> int:
    """The next boundary of a cache line, for which an allocation needs `CACHE_LINE` more bytes."""
    return (address + CACHE_LINE - 1) & -CACHE_LINE


@kernel
def open_block_for(block: Block, job: Job, params: int, points: int) -> None:
    columns, height = INPUTS + job.inputs, job.count + 2
    block.capacity = padded(fewer(points, LONGEST_BLOCK if height + job.inputs <= FEW_ROWS else LONGEST_BLOCK // 2))
    stride = block.capacity + CACHE_LINE // 8  # rows a power of two apart would compete for the same cache sets
    room = job.staging.room if job.staging.address else 0
    block.memory = allocate(8 * (stride * (2 * height + columns + 1) + columns + room) + 2 * CACHE_LINE)
    weights = matrix_at(aligned(block.memory), 1, stride)
    block.weights, block.rows = weights[0], following(weights, height, stride)
    block.residuals, block.values = block.rows[job.count], block.rows[job.count + 1]
    block.buffers = following(block.rows, columns, stride)
    block.nudged = following(block.buffers, height, stride)
    block.sources = integers_at(following(block.nudged, 1, columns).address, columns)
    block.job, block.params, block.constants, block.nudge = job, params, job.constants, 1.0
    if room:
        block.staging, block.workspace = job.staging, aligned(block.sources.address + 8 * columns)
        workspace_at(block.workspace).holds = NOTHING


@kernel
def open_block(block: Block, job: Job, params: int) -> None:
    """Give a new block its memory, and the address of its parameters."""
    open_block_for(block, job, params, job.points)


@kernel
def source(block: Block, column: int) -> Vector:
    return vector_at(block.sources[column], block.size)


@kernel
def copy_padded(values: Vector, buffer: Vector) -> None:
    """They end in part of a vector. That is stored whole, since a load would wait long for single stores."""
    whole, last = values.size & -LANES, values.size - 1
    for i in range(0, whole, LANES):
        store(buffer, i, load(values, i))
    rest = spread(values[last])
    for lane in range(LANES - 2):
        rest = where(lane_numbers() == lane, values[fewer(whole + lane, last)], rest)
    store(buffer, whole, rest)


@kernel
def gather(block: Block, job: Job, row: int, first: int, count: int) -> None:
    """Point ``block.sources`` at float64 values, padded to whole vectors with the last of them."""
    block.size = padded(count)
    for k in range(INPUTS + job.inputs):
        column, buffer = job.columns[k], block.buffers[k]
        address = column.data + row * column.row_stride + first * column.stride
        block.sources[k] = buffer.address
        if column.data == 0:
            continue
        if column.reader != 0:
            call(column.reader, address, column.stride, count, buffer.address)
            for i in range(count, block.size):
                buffer[i] = buffer[count - 1]
        elif count == block.size:
            block.sources[k] = address
        else:
            copy_padded(vector_at(address, count), buffer)


@kernel
def weigh(block: Block, job: Job, count: int) -> None:
    """Weights of 1/sigma, and 0 for masked points and for the padding."""
    has_sigma, has_mask = job.columns[SIGMA].data != 0, job.columns[MASK].data != 0
    if block.plain != count:
        sigma, mask, used = source(block, SIGMA), source(block, MASK), spread(0.0)
        known = fewer(block.plain, count) & -LANES
        for i in range(known, block.size, LANES):
            weight = spread(1.0)
            if has_sigma:
                weight = where(magnitude(load(sigma, i)) < math.inf, 1.0 / load(sigma, i), math.nan)
            if has_mask:
                weight = where(load(mask, i) != 0.0, 0.0, weight)
            weight = where(lane_numbers() < count - i, weight, 0.0)
            store(block.weights, i, weight)
            used += where(weight != 0.0, 1.0, 0.0)
        block.used = known + total(used)
        block.plain = 0 if has_sigma or has_mask else count


@kernel
def scan(block: Block, job: Job) -> bool:
    """Whether all values are finite and all weights valid. It takes Fletcher's checksum of the data in passing."""
    bits, trend, probe = spread(0.0), spread(0.0), spread(0.0)
    for k in range(INPUTS + job.inputs):
        if job.columns[k].checked or (k < INPUTS and job.columns[k].data != 0):
            values, even, odd = source(block, k), spread(0.0), spread(0.0)
            for i in range(0, block.size, LANES):
                even, odd = odd, fma(load(values, i), 0.0, even)
                bits = add_bits(bits, mix_bits(load(values, i)))  # or reversed signs would cancel
                trend = add_bits(trend, bits)
            probe += even + odd
    block.checksum = fold_bits(bits) + 2 * fold_bits(trend)
    for i in range(0, block.size if job.columns[SIGMA].data else 0, LANES):
        probe += where(load(block.weights, i) < 0.0, math.nan, load(block.weights, i) * 0.0)
    return total(probe) == 0.0


@kernel
def screen(block: Block, job: Job, count: int) -> float:
    """Omit points with NaN if that is the policy, and count the points that are invalid."""
    if scan(block, job):
        return 0.0
    weights, invalid = block.weights, 0.0
    for i in range(count):
        missing, finite = False, 0.0 < weights[i] < math.inf
        for k in range(INPUTS + job.inputs):
            if job.columns[k].checked:
                value = source(block, k)[i]
                missing |= value != value
                finite &= abs(value) < math.inf
        if weights[i] != 0.0 and not finite:
            weights[i] = 0.0
            block.used -= 1.0
            block.plain = 0
            invalid += 0.0 if missing and job.settings.omit_nan else 1.0
    return invalid


@kernel
def load_block(block: Block, job: Job, row: int, first: int, count: int, check: int) -> float:
    """Make the block ready for the model's kernel. Returns how many points are invalid."""
    if block.resident:
        return 0.0
    gather(block, job, row, first, count)
    weigh(block, job, count)
    block.resident = count == job.points
    return screen(block, job, count) if check or job.settings.omit_nan else 0.0


@kernel
def evaluate_block(block: Block, job: Job, row: int, first: int, model: int) -> int:
    """Run a model's kernel on as many points from ``first`` on as the block holds. Returns how many."""
    size = fewer(block.capacity, job.points - first)
    load_block(block, job, row, first, size, 0)
    call(model, block)
    return size


@kernel
def pool_moments(sums: Sums, weight: float, mean: float, squares: float) -> None:
    """Add a group's moments to the sums (Chan, Golub and LeVeque, 1979)."""
    if weight > 0.0:
        share, shift = weight / (sums.weight + weight), mean - sums.mean
        sums.spread += squares + shift * shift * share * sums.weight
        sums.mean = sums.mean + shift * share if share < 0.5 else mean - shift * (sums.weight / (sums.weight + weight))
        sums.weight += weight


@kernel
def survey(block: Block, sums: Sums) -> None:
    """Take the weighted moments of y, about the mean so far; and again about their own, if that lost digits."""
    observed, weights, center = source(block, OBSERVED), block.weights, sums.mean
    for last in range(2):
        mass, moment, squares = spread(0.0), spread(0.0), spread(0.0)
        for i in range(0, block.size, LANES):
            weight = load(weights, i)
            deviation = where(weight != 0.0, (load(observed, i) - center) * weight, 0.0)
            mass, moment, squares = mass + weight * weight, moment + weight * deviation, squares + deviation * deviation
        shift = total(moment) / total(mass)
        scatter = total(squares) - shift * total(moment)
        center += shift
        if last or scatter > CANCELLED * total(squares) or sums.spread > CANCELLED_IN_ALL * total(squares):
            return pool_moments(sums, total(mass), center, larger(scatter, 0.0))


@kernel
def take_magnitude(block: Block, sums: Sums) -> None:
    """Note the largest |y| in use, and the largest |y/sigma|."""
    observed, plain, weighted = source(block, OBSERVED), spread(0.0), spread(0.0)
    for i in range(0, block.size, LANES):
        weight = load(block.weights, i)
        size = where(weight != 0.0, magnitude(load(observed, i)), 0.0)
        plain, weighted = where(size > plain, size, plain), where(size * weight > weighted, size * weight, weighted)
    sums.largest = larger(sums.largest, greatest(plain))
    sums.largest_weighted = larger(sums.largest_weighted, greatest(weighted))


@kernel
def is_wave(job: Job) -> bool:
    return job.symmetries.address != 0 and job.symmetries.periodic != 0


@kernel
def take_breadth(x: Vector, sums: Sums) -> None:
    """Note how far from zero a padded predictor gets, and how close to it."""
    farthest, nearest = spread(0.0), spread(math.inf)
    for i in range(0, x.size, LANES):
        size = magnitude(load(x, i))
        farthest, nearest = where(size > farthest, size, farthest), where(size < nearest, size, nearest)
    sums.farthest, sums.closeness = (
        larger(sums.farthest, greatest(farthest)),
        larger(sums.closeness, greatest(1.0 / nearest)),
    )


@kernel
def add_checksum(sums: Sums, checksum: int) -> None:
    sums.fingerprint = (whole_part(sums.fingerprint) + checksum) & (2**52 - 1)


@kernel
def take_fingerprint(block: Block, first: int, sums: Sums) -> None:
    """Add the checksum of the block that begins there, by which a result can tell that the data have changed."""
    checksum = block.checksum * (2 * first + 1)
    add_checksum(sums, checksum + (checksum >> 52))


@kernel
def survey_block(block: Block, first: int, sums: Sums) -> None:
    """All that a first pass notes of the data, for the block that begins at that point."""
    survey(block, sums)
    take_magnitude(block, sums)
    take_fingerprint(block, first, sums)
    if is_wave(block.job) and block.job.inputs > 0 and block.job.columns[INPUTS].checked:
        take_breadth(source(block, INPUTS), sums)
