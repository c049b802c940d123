"""The steps of the textbook methods. The pass, the bounds and the stop test are Levenberg-Marquardt's.

Parameters are measured by their effect on the residuals, so no learning rate depends on units.
"""

import math

from ...compiler.build import kernel
from ...compiler.primitives import larger, smaller
from ...records.layouts import ADAM, GAUSS_NEWTON, GRADIENT_DESCENT
from ...records.solver_state import Solver
from ...records.status import DIVERGED, RUNNING
from . import tuning
from .memory import fill
from .step import MOVING, curvature_times, hold_at_bounds, predicted_gain


@kernel
def steepest_step(solver: Solver) -> None:
    """Down the gradient: at the given rate, or nearly to the minimum of the local model along it."""
    step, slope = solver.step, 0.0
    for j in range(solver.count):
        if solver.active.held[j] == MOVING and solver.region.metric[j] > 0.0:
            step[j] = solver.descent[j] / solver.region.metric[j]
            slope += step[j] * solver.descent[j]
    curvature = curvature_times(solver, step, solver.work)
    for j in range(solver.count):
        curvature += solver.ridge[j] * step[j] * step[j]
    rate = solver.settings.learning_rate or tuning.SHORT_OF_MINIMUM * slope / curvature
    for j in range(solver.count):
        step[j] *= rate


@kernel
def adaptive_step(solver: Solver) -> None:
    """Adam (Kingma and Ba, 2015), or without its momentum RMSprop. The rate falls while the cost rises."""
    past, momentum = solver.first_order, tuning.MOMENTUM if solver.settings.method == ADAM else 0.0
    if past.steps == 0.0:
        past.rate, past.previous = 1.0, math.inf
        fill(past.mean, 0.0, solver.count)
        fill(past.mean_square, 0.0, solver.count)
    past.rate = smaller(past.rate * (tuning.SLOWER if solver.objective > past.previous else tuning.FASTER), 1.0)
    past.steps, past.previous = past.steps + 1.0, solver.objective
    rate = past.rate * (solver.settings.learning_rate or tuning.LEARNING_RATE) * math.sqrt(past.initial)
    for j in range(solver.count):
        descent = solver.descent[j] if solver.active.held[j] == MOVING else 0.0
        # Plain means at first, which is what the paper's correction for bias achieves.
        past.mean[j] += (descent - past.mean[j]) * larger(1.0 - momentum, 1.0 / past.steps)
        past.mean_square[j] += (descent * descent - past.mean_square[j]) * larger(1.0 - tuning.MEMORY, 1.0 / past.steps)
        size = math.sqrt(past.mean_square[j]) * math.sqrt(solver.region.metric[j])
        solver.step[j] = rate * past.mean[j] / size if size > 0.0 else 0.0


@kernel
def descend(solver: Solver) -> int:
    """Replace the Gauss-Newton step in ``solver.step`` by the method's own, halved for each rejection."""
    method = solver.settings.method
    if method != GAUSS_NEWTON:
        grown = solver.objective > tuning.DIVERGENCE * solver.first_order.initial
        if grown or (solver.region.rejections and solver.settings.learning_rate):
            return DIVERGED
        hold_at_bounds(solver)
        if method == GRADIENT_DESCENT:
            steepest_step(solver)
        else:
            adaptive_step(solver)
    if method != GAUSS_NEWTON or solver.region.rejections:
        share = math.exp(-math.log(2.0) * solver.region.rejections)
        for j in range(solver.count):
            least, most = solver.active.floor[j] - solver.params[j], solver.active.ceiling[j] - solver.params[j]
            solver.step[j] = smaller(larger(share * solver.step[j], least), most)
        solver.region.predicted, solver.progress.last_gain = abs(predicted_gain(solver)), 0.0
    solver.region.damping = 0.0
    return RUNNING
