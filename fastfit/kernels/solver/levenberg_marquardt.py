"""Levenberg-Marquardt as one step: from the sums at a trial point to the next trial, or a status.

Whoever drives it serves ``solver.request`` at ``solver.trial`` into ``solver.fresh`` and calls
`advance`, until the status is no longer ``RUNNING``. The trust region follows Moré, "The
Levenberg-Marquardt algorithm: implementation and theory" (1978).
"""

import math

from ...compiler.build import kernel
from ...compiler.primitives import call, larger, smaller
from ...records.layouts import GRADIENT, GRAM, LEVENBERG_MARQUARDT, POISSON, QR, SQUARED, START, Solver
from ...records.status import CONVERGED, MAX_ITERATIONS, NOT_FINITE, RUNNING, STALLED
from .covariance import invert, is_running_away
from .digits import is_leap, slope_error
from .landing import keep_off_bounds, may_land
from .memory import EPSILON, PATIENCE, copy, rounding, unit_variance
from .obstacles import CLOSE_ENOUGH, SHORT, leave_edge, lift_constraints, place_probe
from .quadratic import descend_coordinates, foresee
from .review import ask_again, examine_again, retreat, review
from .step import BLOCKED, GRAM_LIMIT, bounded_step, find_damping, find_descent, place_trial, step_length

STUCK, RUNAWAY = 1, 2  # why the solver is lenient


@kernel
def has_converged(solver: Solver) -> bool:
    """Whether what is left after the undamped step is negligible beside the standard errors.

    Steps that shrink at a steady rate leave ``step * rate/(1 - rate)``.
    """
    gain, variance, settings = solver.gain, unit_variance(solver), solver.settings
    left, steady = gain, solver.last_gain > 0.0 and not solver.cut
    if steady:
        # One sharp drop can hide a slower mode, so the rate has a floor.
        rate = larger(math.sqrt(gain / solver.last_gain), 0.1 / math.sqrt(solver.used))
        left *= (rate / (1.0 - rate)) * (rate / (1.0 - rate)) if rate < 0.99 else 1e4
    solver.remaining = left / variance if left else 0.0
    blur = slope_error(solver)
    slope_noise = 10.0 * blur * blur * solver.free / solver.weakest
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
    if steady and solver.last_gain <= gain <= smaller(rounding(solver), CLOSE_ENOUGH * variance):
        return True
    return left <= solver.tolerance * solver.tolerance * variance


@kernel
def take_last_step(solver: Solver) -> int:
    """End without a pass, unless the step could lead out of the model's domain and is worth trying."""
    unsafe = solver.cut != 0 or solver.obstructed != 0 or solver.edge.followed != 0
    lands = False
    place_trial(solver)
    for j in range(solver.count):
        unsafe |= abs(solver.step[j]) > SHORT * larger(abs(solver.params[j]), abs(solver.bounds[START, j]))
        lands |= solver.trial[j] != solver.params[j] and solver.held[j] == BLOCKED
    if unsafe and not (solver.job.linear and solver.request.loss != POISSON):
        worthless = solver.gain <= 4.0 * solver.noise + CLOSE_ENOUGH * unit_variance(solver)
        return CONVERGED if worthless and not lands else RUNNING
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
    exact = solver.job.linear != 0 and request.loss == SQUARED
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
    if not (solver.examined or solver.job.linear) and is_leap(solver):
        return examine_again(solver)
    if solver.rejections == 0 and has_converged(solver) and take_last_step(solver) == CONVERGED:
        return CONVERGED
    if solver.iterations >= settings.max_iterations:
        return MAX_ITERATIONS
    return choose_trial(solver, exact)


@kernel
def choose_trial(solver: Solver, exact: bool) -> int:
    """From the undamped step to one within the trust region. ``exact`` says that the cost is a quadratic."""
    request, settings = solver.request, solver.settings
    request.kind = GRADIENT if exact else QR if solver.weakest < 100.0 * GRAM_LIMIT and solver.triangular else GRAM
    solver.predicted, solver.last_gain = solver.gain, solver.gain
    kept_off = solver.cut != 0 and not may_land(solver)
    if kept_off:
        keep_off_bounds(solver)
        solver.predicted, solver.last_gain = bounded_step(solver, 0.0), 0.0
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

    place_trial(solver)
    if kept_off:
        find_descent(solver)
    request.examine = solver.fragile or ((solver.rejections or solver.cut) and not solver.job.linear)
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
        if (solver.inflation * GRAM_LIMIT > 1.0 or solver.lenient) and not solver.triangular:
            solver.request.kind, solver.unevaluated = QR, 0.0
            solver.settled = 1
            return ask_again(solver)
    return CONVERGED


@kernel
def is_set_free(solver: Solver) -> bool:
    """At a minimum under obstacles, drop those that may no longer be in the way. Returns whether any was."""
    return (solver.edge.followed != 0 and leave_edge(solver)) or (solver.obstructed != 0 and lift_constraints(solver))


@kernel
def search(solver: Solver, status: int) -> int:
    """What follows `review`: the next trial, or the end of the minimisation."""
    while status == RUNNING and not solver.anchoring:
        status = propose(solver)
        if status == STALLED:
            status = reconsider(solver)
        if status != CONVERGED or not is_set_free(solver):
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
        if status == NOT_FINITE:
            return retreat(solver)
        solver.seen = solver.objective if passed else solver.seen
        if solver.settled and status == RUNNING:
            solver.cut = 1  # the factor is out of date
            return finish(solver)
        status = search(solver, status)
        passed = status != RUNNING or solver.request.kind != GRADIENT or solver.anchoring != 0
        if passed or solver.settings.method or not foresee(solver):
            return finish(solver) if status == CONVERGED else status
