"""When the solver has converged or stalled, and its last step."""

import math

from ...compiler.build import kernel
from ...compiler.primitives import larger, smaller
from ...records.layouts import LEVENBERG_MARQUARDT, SQUARED
from ...records.settings import EPSILON
from ...records.solver_state import Solver
from ...records.status import CONVERGED, STALLED
from . import tuning
from .covariance import invert
from .digits import slope_error
from .memory import drops_weak, rounding, unit_variance
from .quadratic import is_quadratic
from .review import ask_by_qr
from .runaways import give_up_vaguest
from .step import BLOCKED, bounded_step, nominal_size, place_trial


@kernel
def gain_left(solver: Solver) -> float:
    """After the undamped step. Steps that shrink at a steady rate leave ``step * rate/(1 - rate)``."""
    progress = solver.progress
    if not progress.last_gain > 0.0 or solver.active.shortened:
        return progress.gain
    rate = larger(math.sqrt(progress.gain / progress.last_gain), tuning.LEAST_RATE / math.sqrt(solver.data.used))
    steps = rate / (1.0 - rate)
    return progress.gain * (steps * steps if rate < tuning.SLOWEST_RATE else tuning.SLOWEST_LEFT)


@kernel
def is_exact_step(solver: Solver) -> bool:
    """The step of a linear model is exact but for rounding, unless it changes which bounds hold."""
    active, gain, weakest = solver.active, solver.progress.gain, solver.factor.weakest
    exact = not active.shortened and gain <= tuning.NEARLY_ALL * solver.objective
    for j in range(solver.count):
        exact &= active.held[j] != BLOCKED or active.lower[j] == active.upper[j]
    error = EPSILON / (math.sqrt(weakest) if solver.triangular else weakest)
    return exact and gain * error * error <= tuning.EXACT_STEP * unit_variance(solver) * (1.0 - gain / solver.objective)


@kernel
def has_converged(solver: Solver) -> bool:
    """Whether what is left after the undamped step is negligible beside the standard errors, or lost in rounding."""
    progress, gain, left, variance = solver.progress, solver.progress.gain, gain_left(solver), unit_variance(solver)
    progress.remaining, blur = left / variance if left else 0.0, slope_error(solver)
    slope_noise = tuning.SLOPE_NOISE * blur * blur * solver.free / solver.factor.weakest
    if gain <= tuning.NOISE_GAIN * solver.precision.noise + slope_noise * variance:
        return True
    if is_quadratic(solver) and solver.settings.method == LEVENBERG_MARQUARDT and is_exact_step(solver):
        return True
    stagnant = 0.0 < progress.last_gain <= gain and not solver.active.shortened
    if stagnant and gain <= smaller(rounding(solver), tuning.CLOSE_ENOUGH * variance):
        return True
    return left <= progress.tolerance * progress.tolerance * variance


@kernel
def take_last_step(solver: Solver) -> bool:
    """End without a pass, unless the step is worth trying and could leave the domain, or its gain be only noise."""
    unsafe, lands = solver.active.shortened != 0 or solver.obstacles.obstructed != 0 or solver.edge.followed != 0, False
    unsafe |= 0.0 < tuning.DROWNED * solver.data.square < solver.precision.noise
    place_trial(solver)
    for j in range(solver.count):
        unsafe |= abs(solver.step[j]) > tuning.SHORT * nominal_size(solver, j)
        lands |= solver.trial[j] != solver.params[j] and solver.active.held[j] == BLOCKED
    if unsafe and (solver.obstacles.has_barrier or not solver.job.linear):
        worthless = tuning.NOISE_GAIN * solver.precision.noise + tuning.CLOSE_ENOUGH * unit_variance(solver)
        return solver.progress.gain <= worthless and not lands
    solver.progress.unevaluated = solver.progress.gain
    return True


@kernel
def is_futile(solver: Solver) -> bool:
    """Whether failed steps have shrunk the next one until its gain would be lost in rounding."""
    region = solver.region
    hidden = solver.request.loss != SQUARED and region.predicted > tuning.HIDDEN_GAIN * solver.progress.variance_cap
    hidden &= region.rejections < tuning.HIDDEN_TRIES
    return region.rejections > 0 and not (region.predicted > rounding(solver) or hidden)


@kernel
def reconsider(solver: Solver) -> int:
    """Judge a point from which no step makes progress."""
    solver.progress.gain, variance = bounded_step(solver, 0.0), unit_variance(solver)
    near = larger(tuning.STUCK_CLOSE * variance, tuning.ROUNDING_MARGIN * rounding(solver))
    farthest = larger(tuning.STUCK_FARTHEST * variance, tuning.STUCK_NOISE * solver.precision.noise)
    if solver.progress.gain <= smaller(near, farthest):
        return CONVERGED
    if drops_weak(solver) and not (solver.progress.gain < variance and give_up_vaguest(solver)):
        return STALLED
    # The Jacobian is singular at some true minima, such as a² at 0. Try once without what is nearly lost.
    solver.degeneracy.stuck, solver.region.radius = 1, 0.0
    return ask_by_qr(solver)


@kernel
def finish(solver: Solver, stale: bool) -> int:
    """Invert the curvature, after one more pass by QR if the covariance needs it. ``stale`` is as for `invert`."""
    solver.obstacles.kinks = 0
    if solver.settings.with_errors:
        invert(solver, stale)
        if (solver.factor.inflation * tuning.GRAM_LIMIT > 1.0 or drops_weak(solver)) and not solver.triangular:
            solver.progress.unevaluated, solver.progress.settled = 0.0, 1
            return ask_by_qr(solver)
    return CONVERGED
