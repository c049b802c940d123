"""What stops even a tiny step: a kink in the cost, or the edge of the model's domain.

Either becomes a constraint, along which the solver goes on. At the minimum under such constraints they
are lifted. The fit has converged when they come straight back, with nothing left to gain along them.
"""

import math

from .build import kernel
from .passes import system_of
from .primitives import larger, smaller
from .records import POISSON, Solver
from .state import copy, rounding, unit_variance
from .step import MOVING, factorize, find_descent, forward, hold_at_bounds, is_short, place_trial, project

# Where rounding or an obstacle stops all progress, a point this close to the minimum counts as on it.
# Like every gain here it is a squared distance, in standard errors.
CLOSE_ENOUGH = 1e-6


@kernel
def tiny_gain(solver: Solver) -> float:
    """A step that promises no more than this, and fails, has met an obstacle or rounding."""
    close = larger(CLOSE_ENOUGH, 0.01 * solver.tolerance * solver.tolerance if solver.stage else 0.0)
    return larger(close * unit_variance(solver), smaller(100.0 * rounding(solver), 1e-3 * solver.variance_cap))


@kernel
def go_along(solver: Solver) -> None:
    """Set out afresh under one more constraint."""
    if not solver.obstructed:
        solver.arrival = solver.objective
    solver.obstructed, solver.rejections, solver.radius = 1, 0, math.sqrt(solver.objective)


@kernel
def jump_persists(solver: Solver) -> bool:
    """Whether the gradient changed about as much over this failed step as over a far longer one.

    Along a smooth cost, however curved, the change shrinks with the step.
    """
    count, variance, jump = solver.count, unit_variance(solver), 0.0
    gradient, beyond = system_of(solver.current, count)[count], system_of(solver.fresh, count)[count]
    for j in range(count):
        if solver.metric[j] > 0.0:
            jump += (beyond[j] - gradient[j]) * (beyond[j] - gradient[j]) / solver.metric[j] / variance
    length = solver.length / math.sqrt(variance)
    if length > solver.jump_length or jump < 0.5 * solver.jump:
        solver.jump, solver.jump_length = jump, length
    return length < 0.2 * solver.jump_length and jump > 100.0 * length * length


@kernel
def find_kink(solver: Solver) -> None:
    """If the gradient jumped within the failed step, keep later steps at right angles to the jump."""
    count = solver.count
    hold_at_bounds(solver)
    factorize(solver, 0.0)
    here, across, normal = solver.work, solver.step, solver.normals[solver.kinks]
    gradient, beyond = system_of(solver.current, count)[count], system_of(solver.fresh, count)[count]
    slope = overlap = 0.0
    for j in range(count):
        here[j] = solver.descent[j]
        across[j] = normal[j] = beyond[j] - gradient[j]
        slope += (here[j] + across[j]) * (solver.trial[j] - solver.params[j])
    forward(solver, here)
    forward(solver, across)
    jump = project(solver, across, solver.kinks)
    for j in range(count):
        overlap -= here[j] * across[j] * solver.pivots[j]
    if slope < 0.0 and jump >= 1000.0 * solver.predicted and overlap < jump:
        solver.kinks += 1
        go_along(solver)


@kernel
def place_probe(solver: Solver) -> None:
    """The next trial in the search for a parameter that by itself took the failed step out of the domain.

    Each part of the step is tried alone. The first to fail must then fail with any other parameter
    moved either way, or else the edge is oblique and cannot serve as a bound.
    """
    count, number = solver.count, solver.probe - 1
    place_trial(solver)
    for j in range(count):
        if j != (number if number < count else solver.culprit):
            shift = 0.0
            if j == number % count and solver.metric[j] > 0.0:
                shift = (0.01 if number < 2 * count else -0.01) * math.sqrt(unit_variance(solver) / solver.metric[j])
            solver.trial[j] = smaller(larger(solver.params[j] + shift, solver.lower[j]), solver.upper[j])


@kernel
def review_probe(solver: Solver, finite: bool) -> None:
    count, probe = solver.count, solver.probe
    if finite:
        solver.probe = probe + 1 if probe < count else 0
    elif probe <= count:
        solver.culprit, solver.probe = probe - 1, count + 1
    elif probe < 3 * count:
        solver.probe += 1
    else:
        j, solver.probe = solver.culprit, 0
        bounds = solver.upper if solver.step[j] > 0.0 else solver.lower
        bounds[j] = solver.params[j]
        find_descent(solver)
        go_along(solver)


@kernel
def is_tiny(solver: Solver) -> bool:
    return solver.predicted <= tiny_gain(solver) and is_short(solver, 1e-3)


@kernel
def meet_obstacle(solver: Solver, finite: bool) -> None:
    """After a failed step, find out what is in the way, if it is very near."""
    if not finite:
        solver.probe = is_tiny(solver) and solver.request.loss != POISSON  # counts have a barrier of their own
    elif jump_persists(solver) and is_tiny(solver) and solver.kinks < solver.count:
        find_kink(solver)


@kernel
def lift_constraints(solver: Solver) -> bool:
    """At a minimum along obstacles, drop them if the way there gained anything. Returns whether it did."""
    tiny = tiny_gain(solver)
    if solver.arrival - solver.objective <= larger(1e-3 * tiny, rounding(solver)):
        return False
    copy(solver.box[1], solver.lower, solver.count)
    copy(solver.box[2], solver.upper, solver.count)
    solver.obstructed = solver.kinks = solver.rejections = 0
    solver.unevaluated = solver.last_gain = slope = 0.0
    find_descent(solver)
    hold_at_bounds(solver)
    for j in range(solver.count):
        if solver.held[j] == MOVING and solver.metric[j] > 0.0:
            slope += solver.descent[j] * solver.descent[j] / solver.metric[j]
    solver.radius = 0.4 * tiny / math.sqrt(slope + tiny)  # so that one step can find an obstacle that is still there
    return True
