"""The steps of the textbook methods. The pass, the bounds and the stop test are Levenberg-Marquardt's.

Parameters are measured by their effect on the residuals, so no learning rate depends on units.
"""

import math

from ...compiler.build import kernel
from ...compiler.primitives import larger, smaller
from ...records.layouts import ADAM, GAUSS_NEWTON, GRADIENT_DESCENT, Solver
from ...records.status import DIVERGED, RUNNING
from .step import MOVING, curvature_times, hold_at_bounds, predicted_gain

MOMENTUM, MEMORY = 0.9, 0.99


@kernel
def steepest_step(solver: Solver) -> None:
    """Down the gradient: at the given rate, or nearly to the minimum of the local model along it."""
    step, slope = solver.step, 0.0
    for j in range(solver.count):
        if solver.held[j] == MOVING and solver.metric[j] > 0.0:
            step[j] = solver.descent[j] / solver.metric[j]
            slope += step[j] * solver.descent[j]
    curvature = curvature_times(solver, step, solver.work)
    for j in range(solver.count):
        curvature += solver.ridge[j] * step[j] * step[j]
    # Going all the way makes successive steps zigzag.
    rate = solver.settings.learning_rate if solver.settings.learning_rate else 0.9 * slope / curvature
    for j in range(solver.count):
        step[j] *= rate


@kernel
def adaptive_step(solver: Solver) -> None:
    """Adam (Kingma and Ba, 2015), or without its momentum RMSprop. The rate falls while the cost rises."""
    settings = solver.settings
    momentum = MOMENTUM if settings.method == ADAM else 0.0
    solver.steps += 1.0
    solver.rate = solver.rate * 0.9 if solver.objective > solver.previous else smaller(solver.rate * 1.02, 1.0)
    solver.previous = solver.objective
    rate = solver.rate * (settings.learning_rate if settings.learning_rate else 0.1) * math.sqrt(solver.initial)
    for j in range(solver.count):
        descent = solver.descent[j] if solver.held[j] == MOVING else 0.0
        # Plain means at first, which is what the paper's correction for bias achieves.
        solver.first_moment[j] += (descent - solver.first_moment[j]) * larger(1.0 - momentum, 1.0 / solver.steps)
        solver.second_moment[j] += (descent * descent - solver.second_moment[j]) * larger(
            1.0 - MEMORY, 1.0 / solver.steps
        )
        size = math.sqrt(solver.second_moment[j]) * math.sqrt(solver.metric[j])
        solver.step[j] = rate * solver.first_moment[j] / size if size > 0.0 else 0.0


@kernel
def descend(solver: Solver) -> int:
    """Replace the Gauss-Newton step in ``solver.step`` by the method's own, halved for each rejection."""
    method = solver.settings.method
    if method != GAUSS_NEWTON:
        if solver.objective > 1e8 * solver.initial or (solver.rejections and solver.settings.learning_rate):
            return DIVERGED
        if solver.steps == 0.0:
            solver.rate, solver.previous = 1.0, math.inf
            for j in range(solver.count):
                solver.first_moment[j] = solver.second_moment[j] = 0.0
        hold_at_bounds(solver)
        if method == GRADIENT_DESCENT:
            steepest_step(solver)
        else:
            adaptive_step(solver)
    if method != GAUSS_NEWTON or solver.rejections:
        share = math.exp(-math.log(2.0) * solver.rejections)
        for j in range(solver.count):
            value = solver.params[j]
            solver.step[j] = smaller(larger(share * solver.step[j], solver.floor[j] - value), solver.ceiling[j] - value)
        solver.predicted, solver.last_gain = abs(predicted_gain(solver)), 0.0
    solver.damping = 0.0
    return RUNNING
