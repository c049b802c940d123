"""Most models are ``amplitude * shape + offset``, and the slopes by those two follow from the values without a call.

They are guessed from one table of differences. The last table that relied on the guess is put to the test by one call.
Here the shares of `Steps.state` are still the sizes of the slopes.
"""

import math

from ...compiler.build import kernel
from ...compiler.machine import LANES
from ...compiler.primitives import vector_at
from ...compiler.vector_primitives import fma, load, magnitude, spread, store, total, where
from ...records.difference_rows import AHEAD, AMPLITUDE, BASE, CALLED, EXPECTED, GUESSED_AT, KNOWN, OFFSET, SHARE
from ...records.layouts import Steps
from ...records.structures import Vector

ALIKE = 1e-6  # relative: what forward differences may leave in a slope
ROUNDINGS, SMALLEST = 64.0, 1e-300  # by which a call may miss its expected value: a millionth of the step's effect
SHRUNK = 0.05  # of an amplitude at its guess, below which the error of its base would show


@kernel
def distance(row: Vector, origin: float, values: Vector, used: Vector) -> float:
    """The norm of ``row - origin`` over the points that are used and have a finite value."""
    squares = spread(0.0)
    for i in range(0, used.size, LANES):
        term = where(load(used, i) + 0.0 * load(values, i) == 1.0, load(row, i) - origin, 0.0)
        squares = fma(term, term, squares)
    return math.sqrt(total(squares))


@kernel
def offset_at(steps: Steps, params: Vector) -> float:
    offset = 0.0
    for j in range(params.size):
        offset += params[j] if steps.state[KNOWN, j] == OFFSET else 0.0
    return offset


@kernel
def is_within(steps: Steps, gaps: Vector, origin: float, values: Vector, floor: float, share: float) -> bool:
    """Whether each differs from the origin by at most that share of its value. The least may weigh most in the fit."""
    used, strays = vector_at(steps.used, gaps.size), spread(0.0)
    for i in range(0, used.size, LANES):
        near = magnitude(load(gaps, i) - origin) < share * (magnitude(load(values, i)) + floor) + SMALLEST
        strays += where(near, 0.0, where(load(used, i) + 0.0 * load(values, i) == 1.0, 1.0, 0.0))
    return total(strays) == 0.0


@kernel
def guess_amplitude(steps: Steps, params: Vector, j: int, least: int) -> None:
    """Its base is read at the ``least`` value, whose difference has the least error."""
    state, values, used = steps.state, steps.table[params.size], vector_at(steps.used, steps.table.stride)
    rest, offset = steps.test[CALLED], offset_at(steps, params)
    for i in range(0, used.size, LANES):
        store(rest, i, load(values, i) - params[j] * load(steps.table[j], i))
    is_level = distance(rest, rest[least], values, used) < ALIKE * abs(params[j]) * state[SHARE, j]
    if is_level and is_within(steps, rest, rest[least], values, abs(rest[least]), ALIKE):
        base = rest[least] - offset
        state[KNOWN, j], state[GUESSED_AT, j] = AMPLITUDE, params[j]
        state[BASE, j] = base if abs(base) > ALIKE * (abs(values[least]) + abs(offset)) else 0.0


@kernel
def guess_slopes(steps: Steps, params: Vector, least: int) -> None:
    """From any point in use. Another parameter that only lifts the curve would move an amplitude's base."""
    state, values, used = steps.state, steps.table[params.size], vector_at(steps.used, steps.table.stride)
    lifted = False
    for i in range(used.size):
        least = i if used[i] == 1.0 and abs(values[i]) < abs(values[least]) else least
    for j in range(params.size):
        row = steps.table[j]
        is_level = distance(row, row[least], values, used) < ALIKE * state[SHARE, j]
        state[KNOWN, j] = OFFSET * (is_level and abs(row[least] - 1.0) < ALIKE)
        lifted |= is_level and state[KNOWN, j] == 0.0
    for j in range(0 if lifted else params.size):
        if state[KNOWN, j] == 0.0:
            guess_amplitude(steps, params, j, least)


@kernel
def write_known_slope(steps: Steps, params: Vector, j: int) -> None:
    """It is NaN if the guess no longer serves."""
    state, row, values = steps.state, steps.table[j], steps.table[params.size]
    used, base, scale = vector_at(steps.used, row.size), state[BASE, j] + offset_at(steps, params), 1.0 / params[j]
    if state[KNOWN, j] == AMPLITUDE and not abs(params[j]) > SHRUNK * abs(state[GUESSED_AT, j]):
        state[KNOWN, j], scale = 0.0, math.nan
    for i in range(0, row.size, LANES):
        slope = spread(1.0) if state[KNOWN, j] == OFFSET else (load(values, i) - base) * scale
        store(row, i, where(load(used, i) == 1.0, slope, 0.0))


@kernel
def expect_values(steps: Steps, params: Vector) -> None:
    """Those after a step of all the parameters whose slopes were guessed."""
    state, expected, steps.guessed, steps.floor = steps.state, steps.test[EXPECTED], 0, abs(offset_at(steps, params))
    for i in range(0, expected.size, LANES):
        store(expected, i, load(steps.table[params.size], i))
    for j in range(params.size):
        if state[KNOWN, j]:
            step, steps.guessed, steps.floor = state[AHEAD, j] - params[j], 1, steps.floor + abs(state[BASE, j])
            for i in range(0, expected.size, LANES):
                store(expected, i, load(expected, i) + step * load(steps.table[j], i))


@kernel
def guess_holds(steps: Steps) -> int:
    expected, called = steps.test[EXPECTED], steps.test[CALLED]
    for i in range(0, expected.size, LANES):
        store(called, i, load(called, i) - load(expected, i))
    return is_within(steps, called, 0.0, expected, steps.floor, ROUNDINGS * steps.precision)
