"""Steps for a linear model, whose cost the solver knows everywhere after one pass."""

import math

from ...compiler.build import kernel
from ...compiler.machine import LANES
from ...compiler.primitives import fma, larger, load, smaller, store
from ...records.layouts import Solver
from ..reduce.passes import system_of
from .memory import unit_variance
from .step import curvature_times

MOST_SWEEPS = 100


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
    solver.predicted = 0.0
    for _ in range(MOST_SWEEPS):
        gain = 0.0
        for j in range(count):
            old, stiffness = trial[j], curvature[j, j] + solver.ridge[j]
            pull = gradient[j] + curvature[j, j] * old
            free = math.copysign(larger(abs(pull) - 0.5 * solver.lasso[j], 0.0), pull) / stiffness + 0.0
            new = smaller(larger(free, solver.lower[j]), solver.upper[j])
            if new != old and stiffness > 0.0:
                gain += (new - old) * (2.0 * pull - stiffness * (new + old)) - solver.lasso[j] * (abs(new) - abs(old))
                trial[j], column = new, curvature[j]
                for i in range(0, curvature.stride, LANES):
                    store(gradient, i, fma(load(column, i), old - new, load(gradient, i)))
        solver.predicted += gain
        if gain <= 1e-12 * solver.predicted:
            break


@kernel
def foresee(solver: Solver) -> bool:
    """Answer the request for a gradient from the curvature, unless that would lose digits that a pass would keep."""
    count, step, change = solver.count, solver.step, solver.work
    left, error = solver.objective - solver.predicted, solver.settings.value_error / solver.weakest
    if solver.triangular or left < 1e-3 * solver.seen or solver.seen * error * error > 1e-22 * unit_variance(solver):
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
