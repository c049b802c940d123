"""What stops even a tiny step: a kink in the cost, or the edge of the model's domain.

Either becomes a constraint, along which the solver goes on. At the minimum under such constraints they
are lifted. The fit has converged when they come straight back, with nothing left to gain along them.
"""

import math

from ...compiler.build import kernel
from ...compiler.primitives import larger, smaller
from ...records.layouts import LOWER, POISSON, START, UPPER, Solver
from ..reduce.passes import system_of
from .memory import copy, rounding, unit_variance
from .step import MOVING, factorize, find_descent, forward, hold_at_bounds, is_short, place_trial, project

# Where rounding or an obstacle stops all progress, a point this close to the minimum counts as on it.
# Like every gain here it is a squared distance, in standard errors.
CLOSE_ENOUGH = 1e-6
SHORT = 1e-3  # the share of each parameter's size within which a step is short
OBLIQUE = -1  # as the task of an `Edge`: it has just been met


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
def find_kink(solver: Solver) -> bool:
    """If the gradient jumped within the failed step, keep later steps at right angles to the jump.

    Returns whether the way leads on beyond the kink instead, so that the step should be taken after all.
    """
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
    found = slope < 0.0 and jump >= 1000.0 * solver.predicted
    if found and overlap < jump:
        solver.kinks += 1
        go_along(solver)
    return found and overlap >= jump


@kernel
def size_of(solver: Solver, j: int) -> float:
    """A parameter's size, for choosing a move. One that is zero, as its start was, has only its error."""
    size = larger(abs(solver.params[j]), abs(solver.bounds[START, j]))
    return size if size or not solver.metric[j] else math.sqrt(unit_variance(solver) / solver.metric[j])


@kernel
def place_probe(solver: Solver) -> None:
    """The next trial in the search for a parameter that by itself took the failed step out of the domain.

    Each part of the step is tried alone. The first to fail must then fail with any other parameter moved
    either way, by a larger share, or else the edge is oblique and cannot serve as a bound: `edges` follows those.
    """
    count, number, culprit = solver.count, solver.probe - 1, solver.culprit
    place_trial(solver)
    for j in range(count):
        if j != (number if number < count else culprit):
            shift = 0.0
            if j == number % count:
                share = smaller(larger(100.0 * abs(solver.step[culprit]) / size_of(solver, culprit), 1e-6), 0.1)
                shift = (share if number < 2 * count else -share) * size_of(solver, j)
            solver.trial[j] = smaller(larger(solver.params[j] + shift, solver.lower[j]), solver.upper[j])


@kernel
def set_bound(solver: Solver, j: int) -> None:
    """Let the edge that one parameter has met serve as its bound."""
    bounds = solver.upper if solver.step[j] > 0.0 else solver.lower
    bounds[j] = solver.params[j]
    find_descent(solver)
    go_along(solver)


@kernel
def is_tiny(solver: Solver) -> bool:
    return solver.predicted <= tiny_gain(solver) and is_short(solver, SHORT)


@kernel
def review_probe(solver: Solver, finite: bool) -> None:
    count, probe = solver.count, solver.probe
    solver.probe = probe + 1
    if probe <= count and not finite:
        solver.culprit, solver.probe = probe - 1, count + 1
    elif probe >= count and finite:
        solver.probe = 0
        if probe > count and not solver.edge.followed:
            solver.edge.task, solver.edge.side = OBLIQUE, math.copysign(1.0, solver.step[solver.culprit])
    elif probe == 3 * count:
        solver.probe, solver.upright = 0, 1
        if is_tiny(solver):
            set_bound(solver, solver.culprit)


@kernel
def meet_obstacle(solver: Solver, finite: bool) -> bool:
    """After a failed step, find out what is in the way, if it is near. Returns whether to step over it."""
    if not finite:
        # An oblique edge must be met early: next to it the derivatives may grow without limit.
        near = is_tiny(solver) or (is_short(solver, SHORT) and not (solver.upright or solver.edge.followed))
        solver.probe = near and solver.request.loss != POISSON  # counts have a barrier of their own
        return False
    return jump_persists(solver) and is_tiny(solver) and solver.kinks < solver.count and find_kink(solver)


@kernel
def leave_edge(solver: Solver) -> bool:
    """At a minimum along an oblique edge, let go of it if the cost falls inward. Returns whether it did."""
    pull, multiplier = solver.work, 0.0
    hold_at_bounds(solver)
    factorize(solver, 0.0)
    copy(solver.descent, pull, solver.count)
    forward(solver, pull)
    for j in range(solver.count):
        multiplier += solver.edge.side * pull[j] * solver.crossings[0, j] * solver.pivots[j]
    if not multiplier < -math.sqrt(tiny_gain(solver)):
        return False
    solver.edge.followed = solver.kinks = solver.rejections = 0
    solver.last_gain, solver.radius = 0.0, math.sqrt(solver.objective)
    return True


@kernel
def lift_constraints(solver: Solver) -> bool:
    """At a minimum along obstacles, drop them if the way there gained anything. Returns whether it did."""
    tiny = tiny_gain(solver)
    if solver.arrival - solver.objective <= larger(1e-3 * tiny, rounding(solver)):
        return False
    copy(solver.bounds[LOWER], solver.lower, solver.count)
    copy(solver.bounds[UPPER], solver.upper, solver.count)
    solver.obstructed, solver.rejections, solver.kinks = 0, 0, solver.edge.followed
    solver.unevaluated = solver.last_gain = slope = 0.0
    find_descent(solver)
    hold_at_bounds(solver)
    for j in range(solver.count):
        if solver.held[j] == MOVING and solver.metric[j] > 0.0:
            slope += solver.descent[j] * solver.descent[j] / solver.metric[j]
    solver.radius = 0.4 * tiny / math.sqrt(slope + tiny)  # so that one step can find an obstacle that is still there
    return True
