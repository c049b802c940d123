"""The kernels of the array operators, which `graph.array_operators` describes.

Each may write a `MARGIN` past the end of its result, and reads nothing past the end of an operand.
"""

import math

from ...compiler.build import kernel
from ...compiler.machine import LANES
from ...compiler.primitives import call, fewer, integers_at, record_at, vector_at, whole_part
from ...compiler.vector_primitives import fma, load, spread, store, total
from ...records.integration import System
from ...records.staging import MARGIN, Operands
from ...records.structures import Vector

GROUP = 8 * LANES  # results of a convolution that are summed side by side, enough to keep the multipliers busy
WIDEST_BELL = 1e7  # points on each side, beyond which a Gaussian filter is outside its domain
system_at = record_at(System)


@kernel
def part(values: Vector, first: int, size: int) -> Vector:
    return vector_at(values.address + 8 * first, size)


@kernel
def with_margin(result: Vector) -> Vector:
    return vector_at(result.address, result.size + MARGIN)


@kernel
def clear(values: Vector, size: int) -> None:
    for i in range(0, size, LANES):
        store(values, i, 0.0)


@kernel
def copy_values(values: Vector, target: Vector) -> None:
    for i in range(0, values.size & -LANES, LANES):
        store(target, i, load(values, i))
    for i in range(values.size & -LANES, values.size):
        target[i] = values[i]


@kernel
def nonzero_span(values: Vector) -> tuple[int, int]:
    first, stop = 0, values.size
    while stop > 0 and values[stop - 1] == 0.0:
        stop -= 1
    while first < stop and values[first] == 0.0:
        first += 1
    return first, stop


@kernel
def convolve_group(signal: Vector, place: int, taps: Vector, first: int, stop: int, result: Vector) -> None:
    """``result[i] = Σ taps[k] signal[place + i - k]`` for a `GROUP` of i, and k from ``first`` to ``stop``.

    From one tap to the one a vector later, the signal moves by a whole register. So most of it need not be loaded
    again. The last two vectors are, or the whole would not fit in 16 registers.
    """
    s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = spread(0.0)
    for phase in range(first, fewer(first + LANES, stop)):
        at = place - phase
        w1, w2, w3 = load(signal, at + LANES), load(signal, at + 2 * LANES), load(signal, at + 3 * LANES)
        w4, w5 = load(signal, at + 4 * LANES), load(signal, at + 5 * LANES)
        for k in range(phase, stop, LANES):
            tap, w0 = spread(taps[k]), load(signal, place - k)
            s0, s1, s2, s3 = fma(w0, tap, s0), fma(w1, tap, s1), fma(w2, tap, s2), fma(w3, tap, s3)
            s4, s5, s6 = fma(w4, tap, s4), fma(w5, tap, s5), fma(load(signal, place - k + 6 * LANES), tap, s6)
            s7 = fma(load(signal, place - k + 7 * LANES), tap, s7)
            w1, w2, w3, w4, w5 = w0, w1, w2, w3, w4
    store(result, 0, s0)
    store(result, LANES, s1)
    store(result, 2 * LANES, s2)
    store(result, 3 * LANES, s3)
    store(result, 4 * LANES, s4)
    store(result, 5 * LANES, s5)
    store(result, 6 * LANES, s6)
    store(result, 7 * LANES, s7)


@kernel
def convolve(operands: Operands) -> None:
    """The shorter operand gives the taps, of which zeros at either end are skipped. The other is put between zeros."""
    signal, taps, padded = operands.first, operands.second, operands.spare
    if signal.size < taps.size:
        signal, taps = taps, signal
    clear(padded, GROUP)
    clear(part(padded, GROUP + signal.size, GROUP), GROUP)
    copy_values(signal, part(padded, GROUP, signal.size))
    lowest, highest = nonzero_span(taps)
    for i in range(0, operands.result.size, GROUP):
        place = whole_part(operands.numbers[0]) + i
        first = place - signal.size + 1 if place - signal.size >= lowest else lowest
        stop = fewer(highest, place + fewer(GROUP, operands.result.size - i))
        convolve_group(padded, GROUP + place, taps, first, stop, part(operands.result, i, GROUP))


@kernel
def item_at(values: Vector, place: float) -> float:
    return values[whole_part(place)] if 0.0 <= place < values.size else 0.0


@kernel
def item(operands: Operands) -> None:
    operands.result[0] = item_at(operands.first, operands.numbers[0])


@kernel
def window(operands: Operands) -> None:
    values, result, first = operands.first, operands.result, whole_part(operands.numbers[0])
    low, high = -fewer(first, 0), fewer(result.size, values.size - first)
    if low > 0 or high < result.size:
        clear(with_margin(result), result.size)
    if low < high:
        copy_values(part(values, first + low, high - low), part(result, low, high - low))


@kernel
def take(operands: Operands) -> None:
    values, places, result = operands.first, operands.second, operands.result
    for i in range(result.size):
        result[i] = item_at(values, places[i])


@kernel
def add_at(operands: Operands) -> None:
    values, places, result = operands.first, operands.second, operands.result
    clear(with_margin(result), result.size)
    for i in range(values.size):
        if 0.0 <= places[i] < result.size:
            result[whole_part(places[i])] += values[i]


@kernel
def running_sum(operands: Operands) -> None:
    values, result, so_far = operands.first, operands.result, 0.0
    for i in range(result.size):
        so_far += values[i]
        result[i] = so_far


@kernel
def inner_product(a: Vector, b: Vector) -> float:
    s0 = s1 = s2 = s3 = spread(0.0)
    grouped, whole = b.size & -(4 * LANES), b.size & -LANES
    for i in range(0, grouped, 4 * LANES):
        s0, s1 = fma(load(a, i), load(b, i), s0), fma(load(a, i + LANES), load(b, i + LANES), s1)
        s2 = fma(load(a, i + 2 * LANES), load(b, i + 2 * LANES), s2)
        s3 = fma(load(a, i + 3 * LANES), load(b, i + 3 * LANES), s3)
    for i in range(grouped, whole, LANES):
        s0 = fma(load(a, i), load(b, i), s0)
    rest = 0.0
    for i in range(whole, b.size):
        rest += a[i] * b[i]
    return total((s0 + s1) + (s2 + s3)) + rest


@kernel
def inner(operands: Operands) -> None:
    operands.result[0] = inner_product(operands.first, operands.second)


@kernel
def dot_rows(operands: Operands) -> None:
    matrix, vector, result = operands.first, operands.second, operands.result
    for i in range(result.size):
        result[i] = inner_product(part(matrix, i * vector.size, vector.size), vector)


@kernel
def add_rows(operands: Operands) -> None:
    matrix, weights, result = operands.first, operands.second, operands.result
    clear(with_margin(result), result.size)
    for k in range(weights.size):
        row, weight = part(matrix, k * result.size, result.size), weights[k]
        for i in range(0, result.size & -LANES, LANES):
            store(result, i, fma(load(row, i), weight, load(result, i)))
        for i in range(result.size & -LANES, result.size):
            result[i] += row[i] * weight


@kernel
def argmax(operands: Operands) -> None:
    """As NumPy's: the first of equals, or the first NaN."""
    values, best, highest = operands.first, 0, -math.inf
    for i in range(values.size):
        if not values[i] <= highest:
            best, highest = i, values[i]
            if highest != highest:
                break
    operands.result[0] = best


@kernel
def count_up_to(knots: Vector, value: float) -> int:
    low, high = 0, knots.size
    while low < high:
        middle = (low + high) >> 1
        low, high = (low, middle) if value < knots[middle] else (middle + 1, high)
    return low


@kernel
def locate(operands: Operands) -> None:
    """The answer for one value is often that for the next, or one more."""
    knots, values, result, found = operands.first, operands.second, operands.result, 0
    for i in range(result.size):
        found += found < knots.size and knots[found] <= values[i]
        if not (0 < found < knots.size and knots[found - 1] <= values[i] < knots[found]):
            found = count_up_to(knots, values[i])
        result[i] = found


@kernel
def folded(offset: int, period: int, reach: int) -> int:
    """The place among the offsets from ``-reach`` to ``reach`` that reads the same point of an extended signal."""
    if abs(offset) > reach:
        offset = (offset + reach) % period - reach if period else reach if offset > 0 else -reach
    return offset + reach


@kernel
def bell(operands: Operands) -> None:
    width, radius, power = operands.numbers[0], operands.numbers[1], whole_part(operands.numbers[2])
    result, period = operands.result, whole_part(operands.numbers[3])
    clear(with_margin(result), result.size)
    if not 0.0 <= radius <= WIDEST_BELL:
        result[result.size >> 1] = math.nan
        return
    for offset in range(whole_part(radius) + 1):
        weight = math.exp(-0.5 / (width * width) * (offset * offset))
        for _ in range(power):
            weight *= offset
        result[folded(offset, period, result.size >> 1)] += weight
        if offset:
            result[folded(-offset, period, result.size >> 1)] += weight


@kernel
def integrate(operands: Operands) -> None:
    system, times, result = system_at(integers_at(operands.numbers.address, 1)[0]), operands.first, operands.result
    planes = result.size // (times.size * system.states)
    call(system.block.job.integrator, system, times.address, times.size, result.address, planes)


@kernel
def solution(operands: Operands) -> None:
    size = operands.result.size
    copy_values(part(operands.first, whole_part(operands.numbers[0]) * size, size), operands.result)
