"""What the losses other than the square share: a series of minimisations, and the path through their minima."""

import math

from ...compiler.build import kernel
from ...compiler.primitives import smaller
from ...records.layouts import GRAM, QR, Request
from ...records.limits import LEAST_SCALE
from ...records.solver_state import Solver
from ...records.status import STALLED
from . import tuning
from .memory import within_bounds
from .review import ask_again, retreat

STARTING, SURVEYING, MINIMISING, FOLLOWING, PRESSING, S_STEP, M_STEP = range(7)


@kernel
def least_scale(solver: Solver) -> float:
    """Below this, residuals are rounding errors."""
    return tuning.ROUNDING_MARGIN * math.sqrt(solver.precision.plain_noise / solver.data.used) + LEAST_SCALE


@kernel
def balance(request: Request) -> float:
    """2√(q(1 - q)) for a quantile q, which is 1 for the median."""
    return math.sqrt(1.0 - request.tilt * request.tilt)


@kernel
def ask_weighted(solver: Solver, weighting: int, bend: float) -> int:
    request = solver.request
    request.kind, request.loss, request.bend, request.weigh = GRAM, weighting, bend, 1
    return ask_again(solver)


@kernel
def minimise_at(solver: Solver, bend: float, tolerance: float) -> int:
    request = solver.request
    request.bend, request.kind, solver.progress.tolerance = bend, QR if solver.triangular else GRAM, tolerance
    solver.progress.variance_cap = smaller(bend, solver.robust.scale) * smaller(bend, solver.robust.scale)
    solver.progress.last_gain = solver.progress.unevaluated = solver.region.radius = 0.0
    solver.region.ratio, solver.obstacles.arrival, solver.degeneracy.milestone = 1.0, math.inf, math.inf
    return ask_again(solver)


@kernel
def extrapolate(solver: Solver, factor: float) -> None:
    """Put the trial point further along the line through the last two minima."""
    for j in range(solver.count):
        value = solver.params[j]
        ahead = value + factor * (value - solver.path.waypoint[j]) if solver.path.stage == FOLLOWING else value
        solver.trial[j] = within_bounds(solver, j, ahead)
        solver.path.waypoint[j], solver.region.metric[j] = value, 0.0
    solver.path.stage = FOLLOWING


@kernel
def back_off(solver: Solver) -> int:
    """An extrapolation, or a last step that no pass had seen, has left the model's domain."""
    if solver.path.stage != FOLLOWING:
        return retreat(solver, STALLED)
    solver.path.stage = MINIMISING
    return ask_again(solver)
