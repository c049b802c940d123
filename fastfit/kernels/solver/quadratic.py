"""Steps for a linear model, whose cost the solver knows everywhere after one pass."""

from ...compiler.build import kernel
from ...compiler.primitives import local
from ...records.layouts import GRADIENT, SQUARED
from ...records.solver_state import Lasso, Solver
from ..reduce.passes import system_of
from . import tuning
from .coordinates import descend_coordinates
from .memory import unit_variance
from .step import curvature_times

new_lasso = local(Lasso)


@kernel
def is_quadratic(solver: Solver) -> bool:
    return solver.job.linear != 0 and solver.request.loss == SQUARED


@kernel
def approach_lasso(solver: Solver) -> None:
    """Put the trial point near the minimum."""
    count, lasso, system = solver.count, new_lasso(), system_of(solver.current, solver.count)
    lasso.curvature, lasso.gradient, lasso.params = solver.spare, solver.work, solver.trial
    lasso.strength, lasso.ridge = solver.lasso, solver.ridge
    lasso.lower, lasso.upper = solver.active.lower, solver.active.upper
    for i in range(count):
        for j in range(lasso.curvature.stride):
            lasso.curvature[i, j] = system[i, j] if j <= i else system[j, i] if j < count else 0.0
    for j in range(lasso.curvature.stride):
        lasso.gradient[j] = system[count, j] if j < count else 0.0
    lasso.negligible = tuning.LAST_SWEEP * solver.objective
    descend_coordinates(lasso)
    solver.region.predicted = lasso.gain


@kernel
def start_lasso(solver: Solver) -> bool:
    """Whether the first trial is one by coordinate descent."""
    settings, region = solver.settings, solver.region
    if not (is_quadratic(solver) and settings.lasso > 0.0) or solver.iterations or solver.triangular or settings.method:
        return False
    approach_lasso(solver)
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
