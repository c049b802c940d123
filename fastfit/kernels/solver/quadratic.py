"""Steps for a linear model, whose cost the solver knows everywhere after one pass."""

import math

from ...compiler.build import kernel
from ...compiler.machine import LANES
from ...compiler.primitives import larger
from ...compiler.vector_primitives import fma, load, store
from ...records.layouts import GRADIENT, SQUARED
from ...records.solver_state import Solver
from ..reduce.passes import system_of
from . import tuning
from .memory import unit_variance, within_bounds
from .step import curvature_times


@kernel
def is_quadratic(solver: Solver) -> bool:
    return solver.job.linear != 0 and solver.request.loss == SQUARED


@kernel
def descend_coordinates(solver: Solver) -> None:
    """Put the trial point near the lasso's minimum, by soft thresholding (Friedman, Hastie and Tibshirani, 2010).

    This finds most of the zeros for the price of one factorisation. The active set would pay one for each.
    """
    count, trial, gradient, curvature = solver.count, solver.trial, solver.work, solver.spare
    system = system_of(solver.current, count)
    for i in range(count):
        for j in range(curvature.stride):
            curvature[i, j] = system[i, j] if j <= i else system[j, i] if j < count else 0.0
    for j in range(curvature.stride):
        gradient[j] = system[count, j] if j < count else 0.0
    solver.region.predicted = 0.0
    for _ in range(tuning.MOST_SWEEPS):
        gain = 0.0
        for j in range(count):
            old, stiffness = trial[j], curvature[j, j] + solver.ridge[j]
            pull = gradient[j] + curvature[j, j] * old
            free = math.copysign(larger(abs(pull) - 0.5 * solver.lasso[j], 0.0), pull) / stiffness + 0.0
            new = within_bounds(solver, j, free)
            if new != old and stiffness > 0.0:
                gain += (new - old) * (2.0 * pull - stiffness * (new + old)) - solver.lasso[j] * (abs(new) - abs(old))
                trial[j], column = new, curvature[j]
                for i in range(0, curvature.stride, LANES):
                    store(gradient, i, fma(load(column, i), old - new, load(gradient, i)))
        solver.region.predicted += gain
        if gain <= tuning.LAST_SWEEP * solver.region.predicted:
            break


@kernel
def start_lasso(solver: Solver) -> bool:
    """Whether the first trial is one by coordinate descent."""
    settings, region = solver.settings, solver.region
    if not (is_quadratic(solver) and settings.lasso > 0.0) or solver.iterations or solver.triangular or settings.method:
        return False
    descend_coordinates(solver)
    if region.predicted > 0.0 and settings.max_iterations:
        solver.request.kind, solver.factor.weakest, region.length = GRADIENT, 1.0, region.radius
        return True
    return False


@kernel
def predict_pass(solver: Solver) -> bool:
    """Answer the request for a gradient from the curvature, unless that would lose digits that a pass would keep."""
    if solver.request.kind != GRADIENT or solver.anchoring or solver.settings.method or solver.triangular:
        return False
    count, step, change, measured = solver.count, solver.step, solver.work, solver.progress.measured
    left, error = solver.objective - solver.region.predicted, solver.settings.value_error / solver.factor.weakest
    if left < tuning.KEEPS_DIGITS * measured or measured * error * error > tuning.EXACT_PASS * unit_variance(solver):
        return False
    here, there = system_of(solver.current, count)[count], system_of(solver.fresh, count)[count]
    for j in range(count):
        step[j] = solver.trial[j] - solver.params[j]
    there[count] = here[count] + curvature_times(solver, step, change)
    for j in range(count):
        there[j] = here[j] - change[j]
        there[count] -= 2.0 * step[j] * here[j]
        system_of(solver.fresh, count)[j, j] = 0.0
    solver.fresh.cost, solver.fresh.invalid = there[count], 0.0
    return True
