"""Forward differences of a plain Python model, and the judgement of their steps. Sizes are norms over the points."""

import math

from ..codegen.machine import LANES
from .build import kernel
from .difference_rows import AHEAD, ERROR, LOST, LOWER, PRECISION, REACH, ROWS, SHARE, STEP, UPPER, WRONG
from .primitives import fma, larger, load, matrix_at, smaller, spread, store, total, vector_at, where
from .records import Matrix, Vector


@kernel
def distance(row: Vector, origin: float, values: Vector, used: Vector) -> float:
    """The norm of ``row - origin`` over the points that are used and have a finite value."""
    squares = spread(0.0)
    for i in range(0, used.size, LANES):
        term = where(load(used, i) + 0.0 * load(values, i) == 1.0, load(row, i) - origin, 0.0)
        squares = fma(term, term, squares)
    return math.sqrt(total(squares))


@kernel
def judge_steps(state: Matrix, params: Vector, level: float, signal: float) -> int:
    """Choose the next steps, and count those that proved wrong. The shares come in as the slopes' sizes."""
    squares = level * level
    for j in range(params.size):
        share = state[SHARE, j] * params[j]
        squares += share * share if abs(share) < math.inf else 0.0
    rounding, wrong = state[PRECISION, 0] * math.sqrt(squares), 0
    state[ERROR, 0] = 0.0
    for j in range(params.size):
        size, step = state[SHARE, j], abs(state[AHEAD, j] - params[j])
        effect = size * step
        ideal = smaller(math.sqrt(rounding * signal) / size, larger(0.01 * abs(params[j]), state[REACH, j]))
        state[SHARE, j], state[WRONG, j] = size * params[j] if size < math.inf else 0.0, 0.0
        if LOST * rounding < effect < math.inf and 0.01 * ideal < step < 100.0 * ideal:
            state[STEP, j] = ideal
            state[ERROR, 0] = larger(state[ERROR, 0], rounding / effect + effect / signal)
        elif state[LOWER, j] < state[UPPER, j]:
            state[WRONG, j] = 1.0
            wrong += 1
    return wrong


@kernel
def take_differences(state_at: int, params_at: int, count: int, table_at: int, used_at: int, size: int) -> int:
    """Turn each row of moved values into a slope. The table's last row has the values at the parameters."""
    state, params = matrix_at(state_at, ROWS, count), vector_at(params_at, count)
    table, used = matrix_at(table_at, count + 1, size), vector_at(used_at, size)
    values = table[count]
    for j in range(count):
        row, free, scale = table[j], state[LOWER, j] < state[UPPER, j], 1.0 / (state[AHEAD, j] - params[j])
        for i in range(0, size, LANES):
            store(row, i, (load(row, i) - load(values, i)) * scale if free else spread(0.0))
        state[SHARE, j] = distance(row, 0.0, values, used)
    first = 0
    while first < size - 1 and used[first] + 0.0 * values[first] != 1.0:
        first += 1
    level, signal = distance(values, 0.0, values, used), distance(values, values[first], values, used)
    return judge_steps(state, params, level, signal if signal > 1e-12 * level else level)
