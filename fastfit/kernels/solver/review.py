"""The first half of the solver's step: taking in a pass, and accepting or rejecting its trial point."""

import math

from ...compiler.build import kernel
from ...compiler.primitives import larger, smaller
from ...records.layouts import GRADIENT, GRADIENT_DESCENT, LEVENBERG_MARQUARDT, QR, SQUARED, TRUNCATED, Job, Sums
from ...records.limits import LARGEST_MAGNITUDE, SMALLEST_MAGNITUDE
from ...records.solver_state import Solver, TrustRegion
from ...records.status import INVALID_DATA, NOT_FINITE, RUNNING, TOO_FEW_POINTS
from ..reduce.passes import system_of
from . import tuning
from .digits import column_square, drop_noise, has_lost_digits, measured_noise
from .landing import refuse_landing
from .memory import copy, rounding
from .obstacles import meet_obstacle, review_probe
from .step import find_descent, step_length


@kernel
def trial_objective(solver: Solver) -> float:
    """The cost and penalty at the trial point, or infinity if its system is unusable."""
    count, objective = solver.count, solver.fresh.cost
    system = system_of(solver.fresh, count)
    for j in range(count):
        size = abs(solver.trial[j])
        objective += size * (solver.ridge[j] * size + solver.lasso[j]) + 0.0 * (system[j, j] + system[count, j])
    return larger(objective, 0.0) if objective == objective else math.inf  # rounding can take a deviance below 0


@kernel
def adopt(solver: Solver, objective: float) -> None:
    """Make the trial point the current one."""
    count = solver.count
    system = system_of(solver.fresh, count)
    if solver.request.kind == GRADIENT:
        for i in range(count):
            copy(system_of(solver.current, count)[i], system[i], i + 1)
    else:
        solver.triangular = solver.request.kind == QR
    solver.precision.examined, solver.precision.fragile = solver.request.examine, 0
    if solver.precision.examined:
        drop_noise(solver)
    solver.current, solver.fresh = solver.fresh, solver.current
    # A residual is rounded in proportion to y, and to each parameter's share of the model.
    magnitude = solver.data.square if solver.request.loss == SQUARED else 0.0
    for j in range(count):
        value = solver.params[j] = solver.progress.evaluated[j] = solver.trial[j]
        square = solver.squares[j] = column_square(solver.current, count, solver.triangular != 0, j)
        solver.region.metric[j] = larger(solver.region.metric[j], square + solver.ridge[j])
        magnitude += square * value * value
    precision, error = solver.precision, solver.settings.value_error
    precision.noise = precision.plain_noise = larger(magnitude * error * error, measured_noise(solver))
    if solver.robust.scale > 0.0:
        precision.plain_noise *= solver.data.used / larger(solver.current.slope, tuning.LEAST_WEIGHT)
    solver.objective = objective
    solver.region.rejections = 0
    find_descent(solver)


@kernel
def ask_again(solver: Solver) -> int:
    """Ask for a new pass at the current point."""
    copy(solver.params, solver.trial, solver.count)
    solver.anchoring, solver.request.examine = 1, solver.precision.fragile
    return RUNNING


@kernel
def ask_by_qr(solver: Solver) -> int:
    solver.request.kind = QR
    return ask_again(solver)


@kernel
def examine_again(solver: Solver) -> int:
    solver.precision.fragile = 1
    return ask_again(solver)


@kernel
def retreat(solver: Solver, failure: int) -> int:
    """If the last step, which no pass had seen, has left the model's domain, take it back. Otherwise fail."""
    unseen = False
    for j in range(solver.count if solver.objective < math.inf else 0):
        unseen |= solver.params[j] != solver.progress.evaluated[j]
        solver.params[j] = solver.progress.evaluated[j]
    return ask_again(solver) if unseen else failure


@kernel
def has_usable_magnitude(job: Job, sums: Sums) -> bool:
    """Whether the squares of y neither overflow, nor underflow so that any start would seem to fit.

    RANSAC's truncated square takes points of any size for outliers, and leaves this to the fit of its inliers.
    """
    if job.is_sample or job.settings.loss == TRUNCATED or sums.largest == 0.0:
        return True
    low, high = smaller(sums.largest, sums.largest_weighted), larger(sums.largest, sums.largest_weighted)
    return low > SMALLEST_MAGNITUDE and high < LARGEST_MAGNITUDE


@kernel
def summarise_data(solver: Solver, sums: Sums) -> None:
    solver.data.used, solver.data.spread, solver.data.fingerprint = sums.used, sums.spread, sums.fingerprint
    solver.data.square = sums.spread + sums.weight * sums.mean * sums.mean
    solver.data.breadth = sums.farthest * sums.closeness


@kernel
def anchor(solver: Solver) -> int:
    """Take a pass that has nothing to be compared with."""
    fresh, objective, settings = solver.fresh, trial_objective(solver), solver.settings
    if solver.request.survey:
        solver.request.survey, solver.first_order.initial = 0, objective
        summarise_data(solver, fresh)
        if not has_usable_magnitude(solver.job, fresh):
            return INVALID_DATA
        if fresh.used < (solver.free if settings.ridge + settings.lasso == 0.0 else 1) or fresh.used == 0.0:
            return TOO_FEW_POINTS if fresh.invalid == 0.0 else INVALID_DATA
    if fresh.invalid > 0.0:
        return INVALID_DATA
    if objective == math.inf:
        return NOT_FINITE
    adopt(solver, objective)
    if solver.region.radius == 0.0:
        solver.region.radius = larger(tuning.FIRST_REACH * step_length(solver, solver.params), math.sqrt(objective))
    solver.anchoring = 0
    return RUNNING


@kernel
def gain_by_slopes(solver: Solver) -> float:
    """The last step's gain, by the trapezoid rule."""
    count, gain = solver.count, 0.0
    here, there = system_of(solver.current, count)[count], system_of(solver.fresh, count)[count]
    for j in range(count):
        step = solver.trial[j] - solver.params[j]
        gain += step * (2.0 * solver.descent[j] + there[j] - here[j] - solver.ridge[j] * step)
    return gain


@kernel
def has_overreached(solver: Solver) -> bool:
    """Whether the step is far longer by the parameters' effects at its end than it was by those at its start.

    A parameter with next to no effect, as the angle of a round spot, is then sent anywhere at no cost. The step
    fails, and the effects at its end measure the next one.
    """
    count, triangular, square = solver.count, solver.request.kind == QR, 0.0
    for j in range(count):
        step = solver.trial[j] - solver.params[j]
        solver.work[j] = column_square(solver.fresh, count, triangular, j)
        square += solver.work[j] * step * step
    longest = tuning.OVERREACH * solver.region.length
    if solver.job.linear or not square > longest * longest:
        return False
    for j in range(count):
        solver.region.metric[j] = larger(solver.region.metric[j], solver.work[j])
    return True


@kernel
def actual_gain(solver: Solver, objective: float) -> float:
    actual, predicted, blur = solver.objective - objective, solver.region.predicted, rounding(solver)
    if predicted <= blur and actual >= -tuning.ROUNDING_MARGIN * blur:
        # A gain too small to measure is trusted, or large fits would stall short of the minimum. Under
        # a robust loss one wild point can hide large gains, which the gradients still show.
        trusted = solver.request.loss == SQUARED or predicted <= tuning.ROUNDING_MARGIN * solver.precision.noise
        actual = predicted if trusted else gain_by_slopes(solver)
    if actual > 0.0 and solver.settings.method == LEVENBERG_MARQUARDT and has_overreached(solver):
        return 0.0
    return actual


@kernel
def resize_region(region: TrustRegion, actual: float) -> None:
    if region.ratio < tuning.POOR:
        parabola = region.predicted / (2.0 * region.predicted - actual)  # where the cost along the step is least
        shrink = tuning.SHRINKAGE if actual >= 0.0 else larger(tuning.MOST_SHRINKAGE, parabola)
        reach = region.length if region.ratio < tuning.ACCEPTABLE else tuning.SHRUNK_FROM * region.length
        region.radius = shrink * smaller(region.radius, reach)
        region.damping /= shrink
    elif region.ratio >= tuning.GOOD or region.damping == 0.0:
        region.radius = tuning.GROWTH * region.length
        region.damping /= tuning.GROWTH


@kernel
def judge_step(solver: Solver, objective: float) -> None:
    actual, method = actual_gain(solver, objective), solver.settings.method
    solver.iterations += 1
    solver.region.ratio = actual / solver.region.predicted if actual != solver.region.predicted else 1.0
    if solver.region.ratio < tuning.ACCEPTABLE and refuse_landing(solver):
        return
    resize_region(solver.region, actual)
    blind = method > GRADIENT_DESCENT or solver.settings.learning_rate > 0.0  # these take steps uphill too
    if solver.region.ratio >= tuning.ACCEPTABLE or (blind and objective < math.inf):
        solver.region.accepted = 1
        adopt(solver, objective)
        return
    solver.region.rejections += 1
    solver.progress.last_gain = 0.0
    if method == LEVENBERG_MARQUARDT and meet_obstacle(solver, objective < math.inf):
        adopt(solver, objective)
        solver.region.radius = math.sqrt(objective)


@kernel
def review(solver: Solver) -> int:
    """Accept or reject the trial point, and resize the trust region."""
    solver.region.accepted = 0
    if solver.anchoring:
        return anchor(solver)
    objective = trial_objective(solver)
    if solver.request.examine and objective < math.inf and has_lost_digits(solver):
        if not solver.precision.examined:  # the current point may be no better
            return examine_again(solver)
        objective = math.inf
    if solver.obstacles.probe:
        review_probe(solver, objective < math.inf)
    else:
        judge_step(solver, objective)
    return RUNNING
