"""Forward differences of a plain Python model, and the judgement of their steps. Sizes are norms over the points."""

import math

from ...compiler.build import kernel
from ...compiler.machine import LANES
from ...compiler.primitives import larger, local, smaller, vector_at
from ...compiler.vector_primitives import load, spread, store
from ...records.difference_rows import AHEAD, KNOWN, LEAST, LOST, MOST, REACH, SHARE, STEP, WRONG
from ...records.layouts import GRADIENT, MEDIAN, Request, Steps
from ...records.solver_state import Solver
from ...records.structures import Vector
from .blocks import new_block, open_block
from .known_slopes import distance, expect_values, guess_slopes, write_known_slope
from .passes import reduce_points

HOPEFUL = 1.001  # times the objective: a trial that costs more will be rejected, whatever its slopes
LONGEST = 0.01  # of a parameter: a step that is short beside the curvature of most models
LATITUDE = 100.0  # the factor by which a step may miss the ideal, at the loss of two digits
FLAT = 1e-12  # of the values: a variation that is only rounding
new_request = local(Request)


@kernel
def needs_slopes(solver: Solver) -> int:
    """Whether the pass that is asked for needs a true Jacobian. The job's columns hold the trial's values."""
    asked, job = solver.request, solver.job
    if solver.edge.task:  # only the cost matters, and differences on the very edge would spoil the steps
        return 0
    if asked.kind == MEDIAN or solver.anchoring or solver.settings.method:
        return asked.kind != MEDIAN
    block, request = new_block(), new_request()
    request.kind, request.loss, request.bend, request.tilt = GRADIENT, asked.loss, asked.bend, asked.tilt
    open_block(block, job, 0)
    reduce_points(block, job, 0, request, 0, job.points, solver.fresh)
    return solver.fresh.cost <= HOPEFUL * solver.objective


@kernel
def judge_steps(steps: Steps, params: Vector, level: float, signal: float) -> int:
    """Choose the next steps, and count those that proved wrong. The shares come in as the slopes' sizes."""
    state, squares = steps.state, level * level
    for j in range(params.size):
        share = state[SHARE, j] * params[j]
        squares += share * share if abs(share) < math.inf else 0.0
    rounding, wrong, steps.error = steps.precision * math.sqrt(squares), 0, 0.0
    for j in range(params.size):
        size, step = state[SHARE, j], abs(state[AHEAD, j] - params[j])
        effect = size * step
        ideal = smaller(math.sqrt(rounding * signal) / size, larger(LONGEST * abs(params[j]), state[REACH, j]))
        state[SHARE, j], state[WRONG, j] = size * params[j] if size < math.inf else 0.0, 0.0
        if LOST * rounding < effect < math.inf and ideal / LATITUDE < step < LATITUDE * ideal:
            state[STEP, j] = ideal
            steps.error = larger(steps.error, rounding / effect + effect / signal)
        elif state[LEAST, j] < state[MOST, j]:
            state[WRONG, j] = 1.0
            wrong += 1
    return wrong


@kernel
def take_differences(steps: Steps, params_at: int) -> int:
    """Turn each row of moved values into a slope. The table's last row has the values at the parameters."""
    state, table, count, size = steps.state, steps.table, steps.state.stride, steps.table.stride
    params, values, used = vector_at(params_at, count), table[count], vector_at(steps.used, size)
    for j in range(count):
        row, free, scale = table[j], state[LEAST, j] < state[MOST, j], 1.0 / (state[AHEAD, j] - params[j])
        if state[KNOWN, j]:
            write_known_slope(steps, params, j)
        else:
            for i in range(0, size, LANES):
                store(row, i, (load(row, i) - load(values, i)) * scale if free else spread(0.0))
        state[SHARE, j] = distance(row, 0.0, values, used)
    first = 0
    while first < size - 1 and used[first] + 0.0 * values[first] != 1.0:
        first += 1
    expect_values(steps, params)
    if steps.may_guess:
        guess_slopes(steps, params, first)
    level, signal = distance(values, 0.0, values, used), distance(values, values[first], values, used)
    wrong = judge_steps(steps, params, level, signal if signal > FLAT * level else level)
    for j in range(count):
        state[KNOWN, j] *= state[WRONG, j] == 0.0
    steps.may_guess &= wrong > 0
    return wrong
