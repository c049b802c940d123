"""The solver's memory, and the start of a fit."""

import ctypes
import math

from ...compiler.build import kernel
from ...compiler.machine import LANES
from ...compiler.primitives import (
    allocate,
    integers_at,
    larger,
    matrix_at,
    record_at,
    release,
    smaller,
    vector_at,
    whole_part,
)
from ...records.layouts import GRAM, LOWER, SQUARED, START, UPPER, Edge, Job, Request, Solver, Vector
from ...records.scaling import Scaling
from ...records.status import INVALID_START, RUNNING
from ..reduce.blocks import padded
from ..reduce.passes import sums_at, sums_size

EPSILON = 2.0**-53
REQUEST_SIZE, SCALING_SIZE, EDGE_SIZE = map(ctypes.sizeof, (Request, Scaling, Edge))
VECTORS = 22
PATIENCE = 32  # steps between two looks for a runaway parameter
# A fit under way. The parameters are followed by their metric.
ITERATIONS, RADIUS, LAST_GAIN, PARAMS = range(4)
request_at, scaling_at, edge_at = record_at(Request), record_at(Scaling), record_at(Edge)


@kernel
def open_solver(solver: Solver, job: Job) -> None:
    count, settings = job.count, job.settings
    solver.job, solver.settings, solver.count = job, settings, count
    stride = padded(count)
    height = VECTORS + 5 * count
    solver.memory = allocate(8 * height * stride + 2 * sums_size(count) + REQUEST_SIZE + SCALING_SIZE + EDGE_SIZE)
    rows = matrix_at(solver.memory, height, stride)
    solver.params, solver.trial, solver.lower, solver.upper = rows[0], rows[1], rows[2], rows[3]
    solver.ridge, solver.lasso, solver.floor, solver.ceiling = rows[4], rows[5], rows[6], rows[7]
    solver.descent, solver.step, solver.work, solver.squares = rows[8], rows[9], rows[10], rows[11]
    solver.metric, solver.pivots, solver.held = rows[12], rows[13], integers_at(rows[14].address, count)
    solver.first_moment, solver.second_moment, solver.waypoint = rows[15], rows[16], rows[17]
    solver.evaluated, solver.flags = rows[18], integers_at(rows[19].address, count)
    solver.factor = matrix_at(rows[VECTORS].address, count, stride)
    solver.spare = matrix_at(rows[VECTORS + count].address, count, stride)
    solver.inverse = matrix_at(rows[VECTORS + 2 * count].address, count, stride)
    solver.normals = matrix_at(rows[VECTORS + 3 * count].address, count, stride)
    solver.crossings = matrix_at(rows[VECTORS + 4 * count].address, count, stride)
    solver.current = sums_at(solver.memory + 8 * height * stride)
    solver.fresh = sums_at(solver.current.address + sums_size(count))
    solver.request = request_at(solver.fresh.address + sums_size(count))
    solver.scaling = solver.request.address + REQUEST_SIZE
    solver.edge = edge_at(solver.scaling + SCALING_SIZE)
    solver.edge.slopes, solver.weighted = rows[20], rows[21]
    for j in range(count):
        share = vector_at(settings.penalized, count)[j] if settings.penalized else 1.0
        solver.ridge[j], solver.lasso[j] = share * settings.ridge, share * settings.lasso


@kernel
def close_solver(solver: Solver) -> None:
    release(solver.memory)


@kernel
def copy(source: Vector, target: Vector, count: int) -> None:
    for j in range(count):
        target[j] = source[j]


@kernel
def begin(solver: Solver, row: int) -> int:
    """Take the start and the bounds of one row, and ask for the first pass."""
    count, request, status = solver.count, solver.request, RUNNING
    bounds = solver.bounds = matrix_at(solver.job.bounds + row * solver.job.bounds_stride, 3, count)
    solver.free = 0
    for j in range(count):
        value, lower, upper = bounds[START, j], bounds[LOWER, j], bounds[UPPER, j]
        solver.params[j] = solver.trial[j] = value
        solver.lower[j], solver.upper[j], solver.metric[j], solver.flags[j] = lower, upper, 0.0, 0
        solver.free += lower < upper
        if not (lower <= value <= upper and abs(value) < math.inf):
            status = INVALID_START
    request.kind, request.loss, request.survey, request.weigh = GRAM, SQUARED, 1, 1
    solver.iterations = solver.triangular = solver.rejections = solver.lenient = 0
    solver.stage = solver.moved = solver.settled = solver.obstructed = solver.kinks = solver.probe = solver.culprit = 0
    solver.anchoring = 1
    request.examine = request.observed = solver.examined = solver.fragile = solver.suspect = 0
    solver.edge.task = solver.edge.followed = solver.edge.bent = solver.upright = 0
    solver.used = solver.radius = solver.damping = solver.unevaluated = solver.steps = 0.0
    solver.last_gain = solver.jump = solver.jump_length = 0.0
    solver.next_look = PATIENCE
    solver.objective = solver.variance_cap = solver.milestone = solver.landing_gain = math.inf
    solver.spread = solver.fingerprint = solver.scale = solver.variance = solver.inflation = solver.remaining = math.nan
    solver.tolerance = solver.settings.tolerance
    return status


@kernel
def resume(solver: Solver, address: int) -> None:
    """Go on from where a lane of the lockstep has got to."""
    count = solver.count
    state = matrix_at(address, PARAMS + 2 * count, LANES)
    solver.iterations, solver.radius, solver.last_gain = (
        whole_part(state[ITERATIONS, 0]),
        state[RADIUS, 0],
        state[LAST_GAIN, 0],
    )
    for j in range(count if solver.iterations else 0):
        solver.params[j] = solver.trial[j] = state[PARAMS + j, 0]
        solver.metric[j] = state[PARAMS + count + j, 0]


@kernel
def unit_variance(solver: Solver) -> float:
    """The rise in the objective that a move of one standard error makes."""
    return smaller(solver.objective / larger(solver.used - solver.free, 1.0), solver.variance_cap)


@kernel
def rounding(solver: Solver) -> float:
    """The change in the objective that rounding alone can make."""
    summing = EPSILON * solver.objective * (8.0 + math.sqrt(solver.used))
    typical = math.sqrt(smaller(solver.objective / solver.used, solver.variance_cap))
    return summing + 8.0 * typical * math.sqrt(solver.rounding_square) + solver.noise
