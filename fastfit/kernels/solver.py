"""Levenberg-Marquardt as one step: from the sums at a trial point to the next trial, or a status.

Whoever drives it serves ``solver.request`` at ``solver.trial`` into ``solver.fresh`` and calls
`advance`, until the status is no longer ``RUNNING``. The trust region follows Moré, "The
Levenberg-Marquardt algorithm: implementation and theory" (1978).
"""

import math

from .build import kernel
from .covariance import invert, is_running_away
from .obstacles import CLOSE_ENOUGH, lift_constraints, meet_obstacle, place_probe, review_probe
from .passes import system_of
from .primitives import call, larger, smaller
from .quadratic import descend_coordinates, foresee
from .records import GRADIENT, GRADIENT_DESCENT, GRAM, LEVENBERG_MARQUARDT, POISSON, QR, SQUARED, Solver
from .state import EPSILON, PATIENCE, copy, rounding, unit_variance
from .status import CONVERGED, INVALID_DATA, MAX_ITERATIONS, NOT_FINITE, RUNNING, STALLED, TOO_FEW_POINTS
from .step import (
    BLOCKED,
    FIRST_REACH,
    GRAM_LIMIT,
    bounded_step,
    find_damping,
    find_descent,
    place_trial,
    predicted_gain,
    step_length,
)

STUCK, RUNAWAY = 1, 2  # why the solver is lenient


@kernel
def trial_objective(solver: Solver) -> float:
    """The cost and penalty at the trial point, or infinity if its system is unusable."""
    count, objective = solver.count, solver.fresh.cost
    system = system_of(solver.fresh, count)
    for j in range(count):
        size = abs(solver.trial[j])
        objective += size * (solver.ridge[j] * size + solver.lasso[j]) + 0.0 * (system[j, j] + system[count, j])
    return objective if objective == objective else math.inf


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
    solver.current, solver.fresh = solver.fresh, solver.current
    # A residual is rounded in proportion to y, and to each parameter's share of the model.
    magnitude = solver.data_square if solver.request.loss == SQUARED else 0.0
    for j in range(count):
        square = system[j, j]
        if solver.triangular:
            square = 0.0
            for k in range(j + 1):
                square += system[j, k] * system[j, k]
        value = solver.params[j] = solver.trial[j]
        solver.squares[j] = square
        solver.metric[j] = larger(solver.metric[j], square + solver.ridge[j])
        magnitude += square * value * value
    solver.noise = magnitude * solver.settings.value_error * solver.settings.value_error
    solver.rounding_square = solver.noise
    if solver.request.loss != SQUARED and solver.request.loss != POISSON:
        solver.rounding_square *= solver.used / larger(solver.current.slope, 1e-3)
    solver.objective = objective
    solver.rejections = 0
    find_descent(solver)


@kernel
def ask_again(solver: Solver) -> int:
    """Ask for a new pass at the current point."""
    copy(solver.params, solver.trial, solver.count)
    solver.anchoring = 1
    return RUNNING


@kernel
def anchor(solver: Solver) -> int:
    """Take a pass that has nothing to be compared with."""
    fresh, objective, settings = solver.fresh, trial_objective(solver), solver.settings
    if solver.request.survey:
        solver.request.survey = 0
        solver.used, solver.spread, solver.fingerprint = fresh.used, fresh.spread, fresh.fingerprint
        solver.data_square = fresh.spread + fresh.weight * fresh.mean * fresh.mean
        solver.initial = objective
        if solver.data_square < 1e-270 and fresh.mean != 0.0:  # any fit would look perfect
            return INVALID_DATA
        if fresh.used < (solver.free if settings.ridge + settings.lasso == 0.0 else 1) or fresh.used == 0.0:
            return TOO_FEW_POINTS if fresh.invalid == 0.0 else INVALID_DATA
    if fresh.invalid > 0.0:
        return INVALID_DATA
    if objective == math.inf:
        return NOT_FINITE
    adopt(solver, objective)
    if solver.radius == 0.0:
        solver.radius = larger(FIRST_REACH * step_length(solver, solver.params), math.sqrt(objective))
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
def review(solver: Solver) -> int:
    """Accept or reject the trial point, and resize the trust region."""
    solver.moved = 0
    if solver.anchoring:
        return anchor(solver)
    objective, blur = trial_objective(solver), rounding(solver)
    if solver.probe:
        review_probe(solver, objective < math.inf)
        return RUNNING
    solver.iterations += 1
    actual, predicted = solver.objective - objective, solver.predicted
    if predicted <= blur and actual >= -10.0 * blur:
        # A gain too small to measure is trusted, or large fits would stall short of the minimum. Under
        # a robust loss one wild point can hide large gains, which the gradients still show.
        actual = (
            predicted if solver.request.loss == SQUARED or predicted <= 10.0 * solver.noise else gain_by_slopes(solver)
        )
    ratio = solver.ratio = actual / predicted if actual != predicted else 1.0
    if ratio < 0.25:
        shrink = 0.5 if actual >= 0.0 else larger(0.1, predicted / (2.0 * predicted - actual))
        solver.radius = shrink * smaller(solver.radius, solver.length if ratio < 1e-4 else 10.0 * solver.length)
        solver.damping /= shrink
    elif ratio >= 0.75 or solver.damping == 0.0:
        solver.radius = 2.0 * solver.length
        solver.damping *= 0.5

    method = solver.settings.method
    blind = method > GRADIENT_DESCENT or solver.settings.learning_rate > 0.0  # these take steps uphill too
    if ratio >= 1e-4 or (blind and objective < math.inf):
        solver.was_cut, solver.moved = solver.cut, 1
        adopt(solver, objective)
        return RUNNING
    solver.rejections += 1
    solver.last_gain = 0.0
    if method == LEVENBERG_MARQUARDT:
        meet_obstacle(solver, objective < math.inf)
    return RUNNING


@kernel
def has_converged(solver: Solver) -> bool:
    """Whether what is left after the undamped step is negligible beside the standard errors.

    Steps that shrink at a steady rate leave ``step * rate/(1 - rate)``.
    """
    gain, variance, settings = solver.gain, unit_variance(solver), solver.settings
    slope_noise = 10.0 * settings.slope_error * settings.slope_error * solver.free / solver.weakest
    if gain <= 4.0 * solver.noise + slope_noise * variance:
        return True
    if solver.job.linear and solver.request.loss == SQUARED and settings.method == LEVENBERG_MARQUARDT:
        # The step is exact but for rounding, unless it changes which bounds hold.
        exact = not solver.cut and gain <= 0.999 * solver.objective
        for j in range(solver.count):
            exact &= solver.held[j] != BLOCKED or solver.lower[j] == solver.upper[j]
        error = EPSILON / (math.sqrt(solver.weakest) if solver.triangular else solver.weakest)
        if exact and gain * error * error <= 1e-24 * variance * (1.0 - gain / solver.objective):
            return True
    left = gain
    if solver.last_gain > 0.0 and not solver.cut:
        if gain >= solver.last_gain and gain <= smaller(rounding(solver), CLOSE_ENOUGH * variance):
            return True
        # One sharp drop can hide a slower mode, so the rate has a floor.
        rate = larger(math.sqrt(gain / solver.last_gain), 0.1 / math.sqrt(solver.used))
        left *= (rate / (1.0 - rate)) * (rate / (1.0 - rate)) if rate < 0.99 else 1e4
    return left <= solver.tolerance * solver.tolerance * variance


@kernel
def take_last_step(solver: Solver) -> int:
    place_trial(solver)
    solver.unevaluated = solver.gain
    return CONVERGED


@kernel
def look_for_runaway(solver: Solver) -> None:
    """Give up what is nearly lost, for as long as many steps gain next to nothing while a parameter grows.

    Steps toward a minimum that is merely far away gain a fair share of what the undamped step promises.
    """
    if not (solver.settings.method or solver.job.linear or solver.lenient == STUCK):
        crawling = solver.milestone - solver.objective < smaller(1e-3 * unit_variance(solver), 0.01 * solver.gain)
        solver.lenient = RUNAWAY if crawling and is_running_away(solver) else 0
    solver.milestone, solver.next_look = solver.objective, solver.iterations + PATIENCE


@kernel
def propose(solver: Solver) -> int:
    """Stop, or choose the next trial point."""
    request, settings = solver.request, solver.settings
    if solver.probe:
        place_probe(solver)
        return RUNNING
    exact = solver.job.linear and request.loss == SQUARED
    if exact and settings.lasso > 0.0 and solver.iterations == 0 and not (solver.triangular or settings.method):
        descend_coordinates(solver)
        if solver.predicted > 0.0 and settings.max_iterations:
            request.kind, solver.weakest, solver.cut, solver.length = GRADIENT, 1.0, 1, solver.radius
            return RUNNING
    if solver.iterations >= solver.next_look and solver.rejections == 0:
        look_for_runaway(solver)
    # With more parameters than points, the lasso must be free to slide along a flat direction.
    least = 0.0 if settings.lasso == 0.0 else 1e-20 if solver.triangular else 1e-13
    solver.gain = bounded_step(solver, least)
    if not solver.triangular and not (solver.weakest >= GRAM_LIMIT and solver.gain < math.inf):
        request.kind = QR
        return ask_again(solver)
    if solver.rejections == 0 and has_converged(solver):
        return take_last_step(solver)
    if solver.iterations >= settings.max_iterations:
        return MAX_ITERATIONS

    request.kind = GRADIENT if exact else QR if solver.weakest < 100.0 * GRAM_LIMIT and solver.triangular else GRAM
    solver.predicted, solver.last_gain = solver.gain, solver.gain
    solver.length = step_length(solver, solver.step)
    if settings.descend_hook:
        status = call(settings.descend_hook, solver)
        if status != RUNNING:
            return status
    elif solver.length <= 1.1 * solver.radius or (exact and solver.rejections == 0):
        solver.damping = 0.0
    else:
        solver.damping = find_damping(solver)
        solver.predicted, solver.last_gain = bounded_step(solver, solver.damping), 0.0
        solver.length = step_length(solver, solver.step)

    if solver.cut and not solver.was_cut and not solver.job.linear and settings.lasso == 0.0:
        # Stop short the first time. An amplitude that lands on zero takes other parameters' effect with it.
        for j in range(solver.count):
            solver.step[j] *= 0.9
        solver.predicted, solver.last_gain = predicted_gain(solver), 0.0
    place_trial(solver)
    hidden = request.loss != SQUARED and solver.predicted > 1e-3 * solver.variance_cap and solver.rejections < 50
    if solver.rejections > 0 and not (solver.predicted > rounding(solver) or hidden):
        return STALLED
    return RUNNING


@kernel
def reconsider(solver: Solver) -> int:
    """Judge a point from which no step makes progress."""
    solver.gain = bounded_step(solver, 0.0)
    near = larger(100.0 * CLOSE_ENOUGH * unit_variance(solver), 10.0 * rounding(solver))
    if solver.gain <= smaller(near, larger(0.01 * unit_variance(solver), 100.0 * solver.noise)):
        return CONVERGED
    if solver.lenient:
        return STALLED
    # The Jacobian is singular at some true minima, such as a² at 0. Try once without what is nearly lost.
    solver.lenient, solver.radius, solver.request.kind = STUCK, 0.0, QR
    return ask_again(solver)


@kernel
def finish(solver: Solver) -> int:
    """Invert the curvature, after one more pass by QR if the covariance needs it."""
    solver.kinks = 0
    if solver.settings.with_errors:
        invert(solver)
        if solver.inflation * GRAM_LIMIT > 1.0 and not solver.triangular:
            solver.request.kind, solver.unevaluated = QR, 0.0
            solver.settled = 1
            return ask_again(solver)
    return CONVERGED


@kernel
def search(solver: Solver, status: int) -> int:
    """What follows `review`: the next trial, or the end of the minimisation."""
    while status == RUNNING:
        status = propose(solver)
        if status == STALLED:
            status = reconsider(solver)
        if not (status == CONVERGED and solver.obstructed and lift_constraints(solver)):
            break
        status = RUNNING
    if status == CONVERGED and solver.unevaluated != 0.0:
        copy(solver.trial, solver.params, solver.count)
    return status


@kernel
def advance(solver: Solver) -> int:
    passed = True
    while True:
        status = review(solver)
        solver.seen = solver.objective if passed else solver.seen
        if solver.settled and status == RUNNING:
            solver.cut = 1  # the factor is out of date
            return finish(solver)
        status = search(solver, status)
        passed = status != RUNNING or solver.request.kind != GRADIENT or solver.anchoring != 0
        if passed or solver.settings.method or not foresee(solver):
            return finish(solver) if status == CONVERGED else status
