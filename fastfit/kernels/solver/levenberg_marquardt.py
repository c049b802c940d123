"""Levenberg-Marquardt as one step: from the sums at a trial point to the next trial, or a status.

Whoever drives it serves ``solver.request`` at ``solver.trial`` into ``solver.fresh`` and calls
`advance`, until the status is no longer ``RUNNING``. The trust region follows Moré, "The
Levenberg-Marquardt algorithm: implementation and theory" (1978).
"""

import math

from ...compiler.build import kernel
from ...compiler.primitives import call
from ...records.layouts import GRADIENT, GRAM, QR
from ...records.solver_state import Solver
from ...records.status import CONVERGED, DIVERGED, MAX_ITERATIONS, NOT_FINITE, RUNNING, STALLED
from . import tuning
from .digits import is_leap
from .landing import keep_off_bounds, may_land
from .memory import copy
from .obstacles import drop_obstacles, place_probe
from .quadratic import is_quadratic, predict_pass, start_lasso
from .review import ask_by_qr, examine_again, retreat, review
from .runaways import look_for_runaway
from .step import bounded_step, find_damping, find_descent, place_trial, step_length
from .stopping import finish, has_converged, is_futile, reconsider, take_last_step


@kernel
def advance(solver: Solver) -> int:
    """Take in a pass, and ask for the next or end."""
    measured = True
    while True:
        status = review(solver)
        if status == NOT_FINITE:
            return retreat(solver, NOT_FINITE)
        if measured:
            solver.progress.measured = solver.objective
        if status == RUNNING and solver.progress.settled:
            return finish(solver, True)
        status = search(solver, status)
        if status == CONVERGED:
            return finish(solver, solver.active.shortened != 0)
        if status != RUNNING or not predict_pass(solver):
            return status
        measured = False


@kernel
def search(solver: Solver, status: int) -> int:
    """What follows `review`: the next trial, or the end of the minimisation."""
    while status == RUNNING and not solver.anchoring:
        status = propose(solver)
        if status == STALLED:
            status = reconsider(solver)
        if status != CONVERGED or not drop_obstacles(solver):
            break
        status = RUNNING
    if status == CONVERGED and solver.progress.unevaluated != 0.0:
        copy(solver.trial, solver.params, solver.count)
    return status


@kernel
def propose(solver: Solver) -> int:
    """Stop, or choose the next trial point."""
    if solver.obstacles.probe:
        return place_probe(solver)
    if start_lasso(solver):
        return RUNNING
    look_for_runaway(solver)
    solver.progress.gain = undamped_step(solver)
    if needs_qr(solver):
        return ask_by_qr(solver)
    if is_leap(solver):
        return examine_again(solver)
    if solver.region.rejections == 0 and has_converged(solver) and take_last_step(solver):
        return CONVERGED
    if solver.iterations >= solver.settings.max_iterations:
        return MAX_ITERATIONS
    return choose_trial(solver)


@kernel
def undamped_step(solver: Solver) -> float:
    """The Gauss-Newton step within the bounds. Returns its gain."""
    slide = tuning.SLIDE_QR if solver.triangular else tuning.SLIDE_GRAM
    return bounded_step(solver, slide if solver.settings.lasso else 0.0)


@kernel
def needs_qr(solver: Solver) -> bool:
    sound = solver.factor.weakest >= tuning.GRAM_LIMIT and solver.progress.gain < math.inf
    return not (sound or solver.triangular)


@kernel
def choose_trial(solver: Solver) -> int:
    """From the undamped step to one within the trust region."""
    request, region, exact = solver.request, solver.region, is_quadratic(solver)
    request.kind = GRADIENT if exact else QR if solver.factor.weakest < tuning.GRAM_SAFE and solver.triangular else GRAM
    region.predicted = solver.progress.last_gain = solver.progress.gain
    kept_off = solver.active.shortened != 0 and not may_land(solver)
    if kept_off:
        keep_off_bounds(solver)
        region.predicted, solver.progress.last_gain = bounded_step(solver, 0.0), 0.0
    region.length = step_length(solver, solver.step)
    if not solver.settings.descend_hook:
        damp(solver)
    elif call(solver.settings.descend_hook, solver) == DIVERGED:
        return DIVERGED
    place_trial(solver)
    if kept_off:
        find_descent(solver)
    risky = (region.rejections or solver.active.shortened) and not solver.job.linear
    request.examine = solver.precision.fragile or risky
    return STALLED if is_futile(solver) else RUNNING


@kernel
def damp(solver: Solver) -> None:
    """Shorten the step to the radius. A quadratic cost needs no trust region until a step has failed."""
    region = solver.region
    if region.length <= (1.0 + tuning.RADIUS_SLACK) * region.radius or (is_quadratic(solver) and not region.rejections):
        region.damping = 0.0
    else:
        region.damping = find_damping(solver)
        region.predicted, solver.progress.last_gain = bounded_step(solver, region.damping), 0.0
        region.length = step_length(solver, solver.step)
