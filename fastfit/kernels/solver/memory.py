"""The solver's memory, the start of a fit, and small questions about its state."""

import ctypes
import math

from ...compiler.build import kernel
from ...compiler.machine import LANES
from ...compiler.primitives import allocate, integers_at, larger, matrix_at, record_at, smaller, vector_at, whole_part
from ...records.lane_rows import COST, ITERATIONS, LAST_GAIN, MEASURED, PARAMS, RADIUS
from ...records.layouts import BOUND_ROWS, GRAM, LOWER, SQUARED, START, UPPER, Job, Request
from ...records.scaling import Scaling
from ...records.settings import EPSILON
from ...records.solver_state import Solver
from ...records.status import INVALID_START, RUNNING
from ...records.structures import Integers, Matrix, Part, Record, Vector
from ..reduce.blocks import padded
from ..reduce.passes import sums_at, sums_size, system_of
from . import tuning


def _number_of(kinds: tuple[type, ...], layout: type[Record]) -> int:
    """Of the fields in a record and its parts."""
    return sum(_number_of(kinds, kind) if issubclass(kind, Part) else kind in kinds for kind in layout.kinds.values())


VECTORS, MATRICES = _number_of((Vector, Integers), Solver), _number_of((Matrix,), Solver)
REQUEST_SIZE, SCALING_SIZE = ctypes.sizeof(Request), ctypes.sizeof(Scaling)
request_at, scaling_at = record_at(Request), record_at(Scaling)


@kernel
def next_bytes(solver: Solver, size: int) -> int:
    solver.unassigned += size
    return solver.unassigned - size


@kernel
def next_vector(solver: Solver) -> Vector:
    return vector_at(next_bytes(solver, 8 * padded(solver.count)), padded(solver.count))


@kernel
def next_matrix(solver: Solver) -> Matrix:
    return matrix_at(next_bytes(solver, 8 * solver.count * padded(solver.count)), solver.count, padded(solver.count))


@kernel
def open_solver(solver: Solver, job: Job) -> None:
    count, settings, active, factor = job.count, job.settings, solver.active, solver.factor
    solver.job, solver.settings, solver.count = job, settings, count
    size = 8 * (VECTORS + MATRICES * count) * padded(count) + 2 * sums_size(count) + REQUEST_SIZE + SCALING_SIZE
    solver.memory = solver.unassigned = allocate(size)
    solver.params, solver.trial, solver.step = next_vector(solver), next_vector(solver), next_vector(solver)
    solver.descent, solver.squares, solver.work = next_vector(solver), next_vector(solver), next_vector(solver)
    solver.ridge, solver.lasso, solver.region.metric = next_vector(solver), next_vector(solver), next_vector(solver)
    active.lower, active.upper = next_vector(solver), next_vector(solver)
    active.floor, active.ceiling = next_vector(solver), next_vector(solver)
    active.held = integers_at(next_vector(solver).address, count)
    solver.flags = integers_at(next_vector(solver).address, count)
    solver.progress.evaluated, solver.path.waypoint = next_vector(solver), next_vector(solver)
    solver.edge.slopes, solver.errors.weighted = next_vector(solver), next_vector(solver)
    solver.first_order.mean, solver.first_order.mean_square = next_vector(solver), next_vector(solver)
    factor.pivots, factor.triangle, factor.inverse = next_vector(solver), next_matrix(solver), next_matrix(solver)
    solver.current = sums_at(next_bytes(solver, sums_size(count)))
    solver.fresh = sums_at(next_bytes(solver, sums_size(count)))
    solver.request = request_at(next_bytes(solver, REQUEST_SIZE))
    solver.scaling, solver.spare = scaling_at(next_bytes(solver, SCALING_SIZE)), next_matrix(solver)
    solver.obstacles.normals, solver.obstacles.crossings = next_matrix(solver), next_matrix(solver)
    for j in range(count):
        share = vector_at(settings.penalized, count)[j] if settings.penalized else 1.0
        solver.ridge[j], solver.lasso[j] = share * settings.ridge, share * settings.lasso


@kernel
def copy(source: Vector, target: Vector, count: int) -> None:
    for j in range(count):
        target[j] = source[j]


@kernel
def fill(target: Vector, value: float, count: int) -> None:
    for j in range(count):
        target[j] = value


@kernel
def bounds_size(count: int) -> int:
    return 8 * BOUND_ROWS * count


@kernel
def bounds_of(job: Job, row: int) -> Matrix:
    return matrix_at(job.bounds + row * job.bounds_stride, BOUND_ROWS, job.count)


@kernel
def forget(solver: Solver) -> None:
    """Clear what an earlier fit may have left."""
    region, progress, obstacles, degeneracy = solver.region, solver.progress, solver.obstacles, solver.degeneracy
    solver.free = solver.iterations = solver.triangular = solver.path.stage = 0
    solver.precision.examined = solver.precision.fragile = 0
    solver.data.used, solver.data.spread, solver.data.fingerprint = 0.0, math.nan, math.nan
    region.radius, region.damping, region.accepted, region.rejections = 0.0, 0.0, 0, 0
    progress.last_gain, progress.unevaluated, progress.remaining, progress.settled = 0.0, 0.0, math.nan, 0
    obstacles.obstructed = obstacles.kinks = obstacles.probe = obstacles.culprit = obstacles.axial = 0
    obstacles.jump, obstacles.jump_length, obstacles.has_barrier, solver.first_order.steps = 0.0, 0.0, 0, 0.0
    solver.edge.task = solver.edge.followed = solver.edge.bent = 0
    degeneracy.lost = 0
    degeneracy.stuck, degeneracy.running_away, degeneracy.suspect, degeneracy.next_look = 0, 0, 0, tuning.PATIENCE
    solver.objective = progress.variance_cap = degeneracy.milestone = solver.active.landing_gain = math.inf
    solver.robust.scale = solver.errors.variance = solver.factor.inflation = math.nan


@kernel
def begin(solver: Solver, row: int) -> int:
    """Take the start and the bounds of one row, and ask for the first pass."""
    request, bounds, status = solver.request, bounds_of(solver.job, row), RUNNING
    forget(solver)
    solver.active.given, solver.progress.tolerance, solver.anchoring = bounds, solver.settings.tolerance, 1
    for j in range(solver.count):
        value, lower, upper = bounds[START, j], bounds[LOWER, j], bounds[UPPER, j]
        solver.params[j] = solver.trial[j] = value
        solver.active.lower[j], solver.active.upper[j], solver.region.metric[j], solver.flags[j] = lower, upper, 0.0, 0
        solver.free += lower < upper
        if not (lower <= value <= upper and abs(value) < math.inf):
            status = INVALID_START
    request.kind, request.loss, request.survey, request.weigh = GRAM, SQUARED, 1, 1
    request.examine = request.observed = 0
    return status


@kernel
def state_height(count: int) -> int:
    return PARAMS + 2 * count + (count + 1) * (count + 1)


@kernel
def resume(solver: Solver, address: int) -> None:
    """Go on from where a lane of the lockstep has got to."""
    count = solver.count
    state = matrix_at(address, state_height(count), LANES)
    solver.iterations = whole_part(state[ITERATIONS, 0])
    solver.region.radius, solver.progress.last_gain = state[RADIUS, 0], state[LAST_GAIN, 0]
    for j in range(count if solver.iterations else 0):
        solver.params[j] = solver.trial[j] = state[PARAMS + j, 0]
        solver.region.metric[j] = state[PARAMS + count + j, 0]


@kernel
def is_measured(address: int) -> bool:
    return matrix_at(address, PARAMS, LANES)[MEASURED, 0] != 0.0


@kernel
def was_misled(solver: Solver, address: int) -> bool:
    """Whether such a lane has come here by a cost that the fresh pass does not bear out, as one on panels can."""
    error = abs(matrix_at(address, PARAMS, LANES)[COST, 0] - solver.fresh.cost)
    borne_out = error <= tuning.LIKE_COST * solver.fresh.cost + tuning.LIKE_SPREAD * solver.fresh.spread < math.inf
    return solver.iterations > 0 and solver.settings.loss == SQUARED and not borne_out


@kernel
def take_system(solver: Solver, address: int) -> None:
    """That of such a lane, as the fresh one."""
    count, system = solver.count, system_of(solver.fresh, solver.count)
    state = matrix_at(address, state_height(count), LANES)
    for i in range(count + 1):
        for j in range(i + 1):
            system[i, j] = state[PARAMS + 2 * count + i * (count + 1) + j, 0]
    solver.fresh.cost = system[count, count]


@kernel
def unit_variance(solver: Solver) -> float:
    """The rise in the objective that a move of one standard error makes."""
    return smaller(solver.objective / larger(solver.data.used - solver.free, 1.0), solver.progress.variance_cap)


@kernel
def rounding(solver: Solver) -> float:
    """The change in the objective that rounding alone can make."""
    summing = EPSILON * solver.objective * (tuning.ROUNDINGS + math.sqrt(solver.data.used))
    typical = math.sqrt(smaller(solver.objective / solver.data.used, solver.progress.variance_cap))
    return summing + tuning.ROUNDINGS * typical * math.sqrt(solver.precision.plain_noise) + solver.precision.noise


@kernel
def is_free(solver: Solver, j: int) -> bool:
    return solver.active.given[LOWER, j] < solver.active.given[UPPER, j]


@kernel
def lies_on_bound(solver: Solver, j: int, value: float) -> bool:
    return value == solver.active.lower[j] or value == solver.active.upper[j]


@kernel
def within_bounds(solver: Solver, j: int, value: float) -> float:
    return smaller(larger(value, solver.active.lower[j]), solver.active.upper[j])


@kernel
def drops_weak(solver: Solver) -> bool:
    """Whether parameters that are nearly dependent on others, or have nearly no effect, are held."""
    return solver.degeneracy.stuck != 0 or solver.degeneracy.running_away != 0


@kernel
def restore_weak(solver: Solver) -> None:
    solver.degeneracy.stuck = solver.degeneracy.running_away = 0
