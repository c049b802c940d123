"""What stops even a tiny step: a kink in the cost, or the edge of the model's domain.

Either becomes a constraint, along which the solver goes on. At the minimum under such constraints they
are lifted. The fit has converged when they come straight back, with nothing left to gain along them.
"""

import math

from ...compiler.build import kernel
from ...compiler.primitives import larger, smaller
from ...records.layouts import LOWER, UPPER
from ...records.solver_state import Solver
from ...records.status import RUNNING
from ..reduce.passes import system_of
from . import tuning
from .memory import copy, rounding, unit_variance, within_bounds
from .step import (
    factorize,
    find_descent,
    forward,
    hold_at_bounds,
    is_short,
    nominal_size,
    place_trial,
    project,
    steepness,
)

OBLIQUE = -1  # as the task of an `Edge`: it has just been met


@kernel
def tiny_gain(solver: Solver) -> float:
    """A step that promises no more than this, and fails, has met an obstacle or rounding."""
    tolerance = solver.progress.tolerance if solver.path.stage else 0.0
    close = larger(tuning.CLOSE_ENOUGH, tuning.TINY_IN_STAGE * tolerance * tolerance) * unit_variance(solver)
    hidden = tuning.HIDDEN_GAIN * solver.progress.variance_cap
    return larger(close, smaller(tuning.TINY_ROUNDINGS * rounding(solver), hidden))


@kernel
def go_along(solver: Solver) -> None:
    """Set out afresh under one more constraint."""
    if not solver.obstacles.obstructed:
        solver.obstacles.arrival = solver.objective
    solver.obstacles.obstructed, solver.region.rejections, solver.region.radius = 1, 0, math.sqrt(solver.objective)


@kernel
def jump_persists(solver: Solver) -> bool:
    """Whether the gradient changed about as much over this failed step as over a far longer one.

    Along a smooth cost, however curved, the change shrinks with the step.
    """
    count, variance, jump = solver.count, unit_variance(solver), 0.0
    gradient, beyond = system_of(solver.current, count)[count], system_of(solver.fresh, count)[count]
    for j in range(count):
        if solver.region.metric[j] > 0.0:
            jump += (beyond[j] - gradient[j]) * (beyond[j] - gradient[j]) / solver.region.metric[j] / variance
    length = solver.region.length / math.sqrt(variance)
    if length > solver.obstacles.jump_length or jump < tuning.PERSISTS * solver.obstacles.jump:
        solver.obstacles.jump, solver.obstacles.jump_length = jump, length
    return length < tuning.SHORTER * solver.obstacles.jump_length and jump > tuning.ABRUPT * length * length


@kernel
def find_kink(solver: Solver) -> bool:
    """If the gradient jumped within the failed step, keep later steps at right angles to the jump.

    Returns whether the way leads on beyond the kink instead, so that the step should be taken after all.
    """
    count = solver.count
    hold_at_bounds(solver)
    factorize(solver, 0.0)
    here, across, normal = solver.work, solver.step, solver.obstacles.normals[solver.obstacles.kinks]
    gradient, beyond = system_of(solver.current, count)[count], system_of(solver.fresh, count)[count]
    slope = overlap = 0.0
    for j in range(count):
        here[j] = solver.descent[j]
        across[j] = normal[j] = beyond[j] - gradient[j]
        slope += (here[j] + across[j]) * (solver.trial[j] - solver.params[j])
    forward(solver, here)
    forward(solver, across)
    jump = project(solver, across, solver.obstacles.kinks)
    for j in range(count):
        overlap -= here[j] * across[j] * solver.factor.pivots[j]
    found = slope < 0.0 and jump >= tuning.KINK_GAIN * solver.region.predicted
    if found and overlap < jump:
        solver.obstacles.kinks += 1
        go_along(solver)
    return found and overlap >= jump


@kernel
def size_of(solver: Solver, j: int) -> float:
    """A parameter's size, for choosing a move. One that is zero, as its start was, has only its error."""
    size, metric = nominal_size(solver, j), solver.region.metric[j]
    return size if size or not metric else math.sqrt(unit_variance(solver) / metric)


@kernel
def place_probe(solver: Solver) -> int:
    """The next trial in the search for a parameter that by itself took the failed step out of the domain.

    Each part of the step is tried alone. The first to fail must then fail with any other parameter moved
    either way, by a larger share, or else the edge is oblique and cannot serve as a bound: `edges` follows those.
    """
    count, number, culprit = solver.count, solver.obstacles.probe - 1, solver.obstacles.culprit
    place_trial(solver)
    for j in range(count):
        if j != (number if number < count else culprit):
            shift = 0.0
            if j == number % count:
                share = tuning.PROBE_REACH * abs(solver.step[culprit]) / size_of(solver, culprit)
                share = smaller(larger(share, tuning.LEAST_PROBE), tuning.MOST_PROBE)
                shift = (share if number < 2 * count else -share) * size_of(solver, j)
            solver.trial[j] = within_bounds(solver, j, solver.params[j] + shift)
    return RUNNING


@kernel
def set_bound(solver: Solver, j: int) -> None:
    """Let the edge that one parameter has met serve as its bound."""
    bounds = solver.active.upper if solver.step[j] > 0.0 else solver.active.lower
    bounds[j] = solver.params[j]
    find_descent(solver)
    go_along(solver)


@kernel
def is_tiny(solver: Solver) -> bool:
    return solver.region.predicted <= tiny_gain(solver) and is_short(solver, tuning.SHORT)


@kernel
def review_probe(solver: Solver, finite: bool) -> None:
    count, probe = solver.count, solver.obstacles.probe
    solver.obstacles.probe = probe + 1
    if probe <= count and not finite:
        solver.obstacles.culprit, solver.obstacles.probe = probe - 1, count + 1
    elif probe >= count and finite:
        solver.obstacles.probe = 0
        if probe > count and not solver.edge.followed:
            solver.edge.task, solver.edge.side = OBLIQUE, math.copysign(1.0, solver.step[solver.obstacles.culprit])
    elif probe == 3 * count:
        solver.obstacles.probe, solver.obstacles.axial = 0, 1
        if is_tiny(solver):
            set_bound(solver, solver.obstacles.culprit)


@kernel
def meet_obstacle(solver: Solver, finite: bool) -> bool:
    """After a failed step, find out what is in the way, if it is near. Returns whether to step over it."""
    if not finite:
        # An oblique edge must be met early: next to it the derivatives may grow without limit.
        early = is_short(solver, tuning.SHORT) and not (solver.obstacles.axial or solver.edge.followed)
        solver.obstacles.probe = (early or is_tiny(solver)) and not solver.obstacles.has_barrier
        return False
    return jump_persists(solver) and is_tiny(solver) and solver.obstacles.kinks < solver.count and find_kink(solver)


@kernel
def leave_edge(solver: Solver) -> bool:
    """At a minimum along an oblique edge, let go of it if the cost falls inward. Returns whether it did."""
    pull, multiplier = solver.work, 0.0
    hold_at_bounds(solver)
    factorize(solver, 0.0)
    copy(solver.descent, pull, solver.count)
    forward(solver, pull)
    for j in range(solver.count):
        multiplier += solver.edge.side * pull[j] * solver.obstacles.crossings[0, j] * solver.factor.pivots[j]
    if not multiplier < -math.sqrt(tiny_gain(solver)):
        return False
    solver.edge.followed = solver.obstacles.kinks = solver.region.rejections = 0
    solver.progress.last_gain, solver.region.radius = 0.0, math.sqrt(solver.objective)
    return True


@kernel
def lift_constraints(solver: Solver) -> bool:
    """At a minimum along obstacles, drop them if the way there gained anything. Returns whether it did."""
    tiny = tiny_gain(solver)
    if solver.obstacles.arrival - solver.objective <= larger(tuning.WORTH_LIFTING * tiny, rounding(solver)):
        return False
    copy(solver.active.given[LOWER], solver.active.lower, solver.count)
    copy(solver.active.given[UPPER], solver.active.upper, solver.count)
    solver.obstacles.obstructed, solver.region.rejections, solver.obstacles.kinks = 0, 0, solver.edge.followed
    solver.progress.unevaluated = solver.progress.last_gain = 0.0
    find_descent(solver)
    solver.region.radius = tuning.FIRST_FEEL * tiny / math.sqrt(steepness(solver) + tiny)
    return True


@kernel
def drop_obstacles(solver: Solver) -> bool:
    """At a minimum under obstacles, drop those that may no longer be in the way. Returns whether any was."""
    if solver.edge.followed and leave_edge(solver):
        return True
    return solver.obstacles.obstructed != 0 and lift_constraints(solver)
