"""What residuals show: their noise, a pattern, and the peaks of their spectrum."""

import math

from ...compiler.build import kernel
from ...compiler.machine import LANES
from ...compiler.primitives import (
    copy_bytes,
    fewer,
    following,
    integers_at,
    larger,
    matrix_at,
    scratch,
    smaller,
    vector_at,
    whole_part,
    zero_bytes,
)
from ...compiler.vector_primitives import (
    Floats,
    greatest,
    lane_numbers,
    load,
    magnitude,
    sine,
    spread,
    store,
    total,
    where,
)
from ...records.search_state import PEAKS
from ...records.structures import Vector
from ..reduce.blocks import padded
from ..reduce.passes import less_dot
from ..reduce.ranks import select
from .gathering import sort_order

WHITE = 2.5  # standard deviations of the correlation of neighbours, within which residuals have no pattern
TELLING = 4.0  # and from which y has one
ALTERNATING = 4.0  # and by which it may be negative, as a fit makes it a little
BUMP = 12.0  # variances beyond the most that a stretch of normal errors is expected to explain
CLIP = 2.0  # noise scales, beyond which a robust fit's residuals are outliers
QUARTILE_JUMPS = 2.2  # a normal error's standard deviation over the first quartile of the jumps between two
LONGEST_SPECTRUM = 1 << 22  # which resolves half a million periods
OVERSAMPLING = 4.0  # frequencies for each period across the data
ON_GRID = 0.01  # of the smallest step: how near to its multiples all the steps must be


@kernel
def smoothness(values: Vector, size: int) -> float:
    """The correlation of neighbours, in standard deviations of white noise."""
    sums = spread(0.0)
    for i in range(0, size, LANES):
        sums += where(lane_numbers() < size - i, load(values, i), 0.0)
    mean = total(sums) / size
    squares = -less_dot(size * mean * mean, values, values, 0, size)
    products = -less_dot(
        mean * ((size + 1) * mean - values[0] - values[size - 1]),
        values,
        vector_at(values.address + 8, size),
        0,
        size - 1,
    )
    return products / (squares + 1e-300) * math.sqrt(size)


@kernel
def place_of_largest(values: Vector, size: int) -> int:
    """The first, by magnitude. They have room for whole vectors."""
    largest, places = spread(0.0), spread(0.0)
    for i in range(0, size, LANES):
        sizes = where(lane_numbers() < size - i, magnitude(load(values, i)), 0.0)
        largest, places = where(sizes > largest, sizes, largest), where(sizes > largest, lane_numbers() + i, places)
    return whole_part(-greatest(where(largest < greatest(largest), -math.inf, 0.0 - places)))


@kernel
def highest_bump(values: Vector, size: int, sums: Vector) -> tuple[float, int, int]:
    """The most that the mean of any stretch explains, and its first point and length. Lengths double, and overlap."""
    most, first, length, width, stride = 0.0, 0, 1, 1, 1
    copy_bytes(values.address, sums.address, 8 * size)
    while size > 0:
        top = place_of_largest(sums, size)
        if sums[top] * sums[top] > most * width:
            most, first, length = sums[top] * sums[top] / width, top * stride, width
        step, apart = (2, 2) if width > stride else (1, 1)
        size = (size - apart + step - 1) // step
        for i in range(size):
            sums[i] = sums[step * i] + sums[step * i + apart]
        width, stride = 2 * width, stride * step
    return most, first, length


@kernel
def is_white(values: Vector, size: int, spare: Vector, leeway: float) -> bool:
    """Whether they show no pattern and no bump, with limits that are so many times the usual ones."""
    if not -leeway * ALTERNATING < smoothness(values, size) < leeway * WHITE:
        return False
    variance = -less_dot(0.0, values, values, 0, size) / size
    explained, _, _ = highest_bump(values, size, spare)
    return explained <= (2.0 * math.log(size) + leeway * BUMP) * variance


@kernel
def noise_of(values: Vector, readings: Vector, size: int, spare: Vector) -> float:
    """From the jumps between neighbouring residuals, of which most may be signal or outliers.

    Where many readings tie, as sparse counts do, it is from the others.
    """
    untied = 0
    for i in range(1, size):
        spare[untied] = abs(values[i] - values[i - 1])
        untied += spare[untied] > 0.0 and readings[i] != readings[i - 1]
    if untied == 0:
        return 0.0
    rank = size // 4 - (size - 1 - untied)
    typical = QUARTILE_JUMPS * select(spare, untied, rank if rank >= 0 else untied // 4)
    return larger(typical, 1e-3 * select(spare, untied, 3 * untied // 4))


@kernel
def turn_lanes(real: Vector, imaginary: Vector, a: int, b: int, cosine: Floats, sine_: Floats) -> None:
    x, y = load(real, b) * cosine + load(imaginary, b) * sine_, load(imaginary, b) * cosine - load(real, b) * sine_
    store(real, b, load(real, a) - x)
    store(real, a, load(real, a) + x)
    store(imaginary, b, load(imaginary, a) - y)
    store(imaginary, a, load(imaginary, a) + y)


@kernel
def transform(real: Vector, imaginary: Vector) -> None:
    """The discrete Fourier transform in place, by Cooley and Tukey's halving. The size is a power of two."""
    size, j = real.size, 0
    for i in range(1, size):
        bit = size >> 1
        while j & bit:
            j, bit = j ^ bit, bit >> 1
        j ^= bit
        if i < j:
            real[i], real[j], imaginary[i], imaginary[j] = real[j], real[i], imaginary[j], imaginary[i]
    cosines, sines, half = vector_at(scratch(8 * padded(size)), size), vector_at(scratch(8 * padded(size)), size), 1
    while half < size:
        for k in range(0, half, LANES):
            angles = (lane_numbers() + k) * (math.pi / half)
            store(cosines, k, sine(angles + 0.5 * math.pi))
            store(sines, k, sine(angles))
        for first in range(0, size, 2 * half):
            for k in range(0, half & -LANES, LANES):
                turn_lanes(real, imaginary, first + k, first + k + half, load(cosines, k), load(sines, k))
            for k in range(half & -LANES, half):
                a, b = first + k, first + k + half
                x, y = real[b] * cosines[k] + imaginary[b] * sines[k], imaginary[b] * cosines[k] - real[b] * sines[k]
                real[a], real[b], imaginary[a], imaginary[b] = (
                    real[a] + x,
                    real[a] - x,
                    imaginary[a] + y,
                    imaginary[a] - y,
                )
        half *= 2


@kernel
def resolved_periods(x: Vector, band: float, spare: Vector) -> float:
    """Points on a grid, even with gaps, alias beyond half its rate. Scattered ones reach about their number.

    A scattered sample has no aliases of its own, so it resolves the ``band`` of the data that it came from.
    """
    order, steps, least, on_grid = integers_at(scratch(8 * x.size), x.size), 0, math.inf, True
    sort_order(x, order, x.size)
    for i in range(1, x.size):
        spare[steps] = x[order[i]] - x[order[i - 1]]
        if spare[steps] > 0.0:
            least, steps = smaller(least, spare[steps]), steps + 1
    if steps == 0:
        return 1.0
    for i in range(steps):
        multiple = smaller(spare[i] / least, 1e15)
        on_grid &= abs(multiple - whole_part(multiple + 0.5)) < ON_GRID
    span = x[order[x.size - 1]] - x[order[0]]
    limit = smaller(0.5 * span / (least if on_grid else select(spare, steps, steps // 2)), 16.0 * x.size)
    return limit if on_grid and limit < x.size else smaller(larger(limit, band), LONGEST_SPECTRUM / 8 - 1)


@kernel
def find_peaks(x: Vector, values: Vector, limit: float, peaks: Vector) -> float:
    """Write the highest `PEAKS` of the periodogram, in periods across x. Returns what the highest explains."""
    size, low, high, mean = 64, math.inf, -math.inf, 0.0
    while size < 4.0 * OVERSAMPLING * limit and size < LONGEST_SPECTRUM:
        size *= 2
    room = matrix_at(scratch(8 * (2 * size + PEAKS)), 2, size)
    zero_bytes(room.address, 8 * (2 * size + PEAKS))
    power, heights = room[0], following(room, 1, PEAKS)[0]
    for i in range(x.size):
        low, high, mean = smaller(low, x[i]), larger(high, x[i]), mean + values[i] / x.size
    for i in range(x.size if high > low else 0):
        power[whole_part((x[i] - low) / (high - low) * (size / OVERSAMPLING) + 0.5)] += values[i] - mean
    transform(power, room[1])
    stop = fewer(whole_part(OVERSAMPLING * limit) + 2, size)
    for i in range(stop):
        power[i] = power[i] * power[i] + room[1, i] * room[1, i]
    for k in range(PEAKS):
        peaks[k] = 1.0
    for i in range(1, stop - 1):
        k = PEAKS if power[i - 1] <= power[i] >= power[i + 1] else 0
        while k > 0 and power[i] > heights[k - 1]:
            k -= 1
            if k + 1 < PEAKS:
                heights[k + 1], peaks[k + 1] = heights[k], peaks[k]
            heights[k], peaks[k] = power[i], i / OVERSAMPLING
    return 2.0 * heights[0] / x.size
