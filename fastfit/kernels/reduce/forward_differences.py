"""Forward differences of a plain Python model, and the judgement of their steps. Sizes are norms over the points."""

import math

from ...compiler.build import kernel
from ...compiler.machine import LANES
from ...compiler.primitives import larger, local, smaller, vector_at
from ...compiler.vector_primitives import fma, load, spread, store, total, where
from ...records.difference_rows import AHEAD, LEAST, LOST, MOST, REACH, SHARE, STEP, WRONG
from ...records.layouts import GRADIENT, MEDIAN, Request, Steps
from ...records.solver_state import Solver
from ...records.structures import Vector
from .blocks import new_block, open_block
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
def distance(row: Vector, origin: float, values: Vector, used: Vector) -> float:
    """The norm of ``row - origin`` over the points that are used and have a finite value."""
    squares = spread(0.0)
    for i in range(0, used.size, LANES):
        term = where(load(used, i) + 0.0 * load(values, i) == 1.0, load(row, i) - origin, 0.0)
        squares = fma(term, term, squares)
    return math.sqrt(total(squares))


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
        for i in range(0, size, LANES):
            store(row, i, (load(row, i) - load(values, i)) * scale if free else spread(0.0))
        state[SHARE, j] = distance(row, 0.0, values, used)
    first = 0
    while first < size - 1 and used[first] + 0.0 * values[first] != 1.0:
        first += 1
    level, signal = distance(values, 0.0, values, used), distance(values, values[first], values, used)
    return judge_steps(steps, params, level, signal if signal > FLAT * level else level)
