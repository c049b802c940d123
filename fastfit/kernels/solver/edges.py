"""Following an edge of the model's domain that depends on several parameters, as that of ``sqrt(a + b*x)`` does.

This is the reduced gradient method, for a constraint that shows only in whether the model is finite. The edge is a
limit on one parameter, found by bisection. A survey gives the limit's slopes, and the solver steps along them as along
a kink. Each trial is then restored to a small margin inside the edge, where the derivatives are still finite.
These passes come between the solver's own, and it sees none of them.
"""

import math

from ...compiler.build import kernel
from ...compiler.primitives import larger
from ...records.layouts import GRADIENT, MEDIAN
from ...records.settings import EPSILON
from ...records.solver_state import Solver
from ...records.status import CONVERGED, RUNNING
from ..reduce.passes import system_of
from . import tuning
from .memory import copy, fill, within_bounds
from .obstacles import OBLIQUE, size_of
from .review import ask_again

# The tasks. The first four locate the limit; the last two take the cost at the margin and on the edge itself.
ENTERING, SURVEYING, RESTORING, ENDING, ARRIVING, TOUCHING = range(1, 7)


@kernel
def grain(solver: Solver) -> float:
    """The precision to which a limit is located."""
    return tuning.GRAIN * EPSILON * larger(solver.edge.scale, abs(solver.edge.expected))


@kernel
def within_margin(solver: Solver, limit: float) -> float:
    """The culprit's value at the margin, which must be wider for finite differences."""
    return limit - solver.edge.side * tuning.MARGIN * math.sqrt(solver.settings.slope_error) * solver.edge.scale


@kernel
def pause(solver: Solver) -> None:
    edge, request = solver.edge, solver.request
    edge.kind, edge.anchoring = request.kind, solver.anchoring
    request.kind, request.examine, solver.anchoring = GRADIENT, 0, 0


@kernel
def unpause(solver: Solver) -> int:
    edge = solver.edge
    solver.request.kind, solver.anchoring, edge.task = edge.kind, edge.anchoring, 0
    return RUNNING


@kernel
def locate(solver: Solver, task: int) -> int:
    """Begin to look for the limit at the trial's other parameters, from where the slopes put it."""
    edge, expected = solver.edge, solver.edge.limit
    for j in range(solver.count):
        expected += edge.slopes[j] * (solver.trial[j] - solver.params[j])
    edge.task, edge.expected, edge.inside, edge.outside = task, expected, math.nan, math.nan
    edge.stride = grain(solver)
    solver.trial[edge.culprit] = within_bounds(solver, edge.culprit, expected)
    return RUNNING


@kernel
def narrow_down(solver: Solver) -> bool:
    """Take in a pass, and choose the next. False if the limit is located, or is not to be found: one side is NaN."""
    edge, culprit = solver.edge, solver.edge.culprit
    value = solver.trial[culprit]
    if solver.fresh.cost < math.inf:
        edge.inside = value
    else:
        edge.outside = value
    following = 0.5 * (edge.inside + edge.outside)
    if following != following:
        following = value + edge.stride * (edge.side if value == edge.inside else -edge.side)
        following = within_bounds(solver, culprit, following)
        edge.stride *= tuning.WIDENING
        if edge.stride > tuning.FARTHEST * tuning.WIDENING * edge.scale:
            return False
    solver.trial[culprit] = following
    closest = grain(solver) / tuning.GRAIN
    return following != edge.inside and following != edge.outside and not abs(edge.inside - edge.outside) < closest


@kernel
def survey_place(solver: Solver, j: int, direction: float) -> float:
    return within_bounds(solver, j, solver.params[j] + direction * tuning.SURVEY_SHARE * size_of(solver, j))


@kernel
def survey_edge(solver: Solver, shift: int) -> int:
    """Locate the limit after the next move: each other parameter down, then up. At the end, go to the margin."""
    edge, count = solver.edge, solver.count
    copy(solver.params, solver.trial, count)
    while shift < 2 * count:
        j = shift // 2
        if j != edge.culprit and survey_place(solver, j, -1.0) < survey_place(solver, j, 1.0):
            edge.shift, solver.trial[j] = shift, survey_place(solver, j, 1.0 if shift % 2 else -1.0)
            return locate(solver, SURVEYING)
        shift += 1
    edge.scale = abs(edge.limit)
    for j in range(count):
        edge.scale += abs(edge.slopes[j] * solver.params[j])
    edge.task, solver.trial[edge.culprit] = ARRIVING, within_margin(solver, edge.limit)
    return RUNNING


@kernel
def take_slope(solver: Solver, limit: float) -> int:
    edge, j = solver.edge, solver.edge.shift // 2
    if edge.shift % 2:
        rise, run = limit - edge.behind, survey_place(solver, j, 1.0) - survey_place(solver, j, -1.0)
        edge.slopes[j] = rise / run if abs(rise) > grain(solver) else 0.0
    edge.behind = limit
    return survey_edge(solver, edge.shift + 1)


@kernel
def arrive(solver: Solver) -> int:
    """Go on from the margin with the slopes as a constraint, unless the way out to it is uphill."""
    edge, culprit = solver.edge, solver.edge.culprit
    unpause(solver)
    inward = edge.side * (solver.trial[culprit] - solver.params[culprit]) <= 0.0
    if not solver.fresh.cost < (math.inf if inward or edge.followed else solver.current.cost):
        return ask_again(solver)
    if not edge.followed:
        edge.followed, solver.obstacles.kinks, solver.region.radius = 1, 1, 0.0
        fill(solver.region.metric, 0.0, solver.count)  # it has grown with the derivatives, on the way to the edge
    for j in range(solver.count):
        solver.obstacles.normals[0, j] = 1.0 if j == culprit else -edge.slopes[j]
    solver.params[culprit], solver.progress.last_gain = solver.trial[culprit], 0.0
    return ask_again(solver)


@kernel
def touch(solver: Solver) -> int:
    """End on the edge itself if the cost is lower there. The covariance stays that of the margin."""
    count, change = solver.count, solver.fresh.cost - solver.current.cost
    unpause(solver)
    if change < 0.0:
        copy(solver.trial, solver.params, count)
        solver.objective += change
        solver.current.influence, solver.current.raw_squares = solver.fresh.influence, solver.fresh.raw_squares
        system_of(solver.current, count)[count, count] = system_of(solver.fresh, count)[count, count]
    return CONVERGED


@kernel
def give_up(solver: Solver) -> int:
    """There is no limit to be found. A trial then goes to the solver as it is, and a survey comes to nothing."""
    task = solver.edge.task
    unpause(solver)
    return CONVERGED if task == ENDING else RUNNING if task == RESTORING else ask_again(solver)


@kernel
def advance_on_edge(solver: Solver) -> int:
    """Take in a pass that was made for the edge's task."""
    edge = solver.edge
    if edge.task >= ARRIVING:
        return arrive(solver) if edge.task == ARRIVING else touch(solver)
    if narrow_down(solver):
        return RUNNING
    limit = edge.inside
    if not abs(edge.outside - limit) < math.inf:
        return give_up(solver)
    if edge.task == SURVEYING:
        return take_slope(solver, limit)
    if edge.task == ENTERING:
        edge.limit = limit
        return survey_edge(solver, 0)
    if edge.task == ENDING:
        # The function itself may round otherwise than its graph, and must be finite here too.
        edge.task, solver.trial[edge.culprit] = TOUCHING, limit - edge.side * grain(solver)
        return RUNNING
    inside = within_margin(solver, limit)
    edge.bent = abs(limit - edge.expected) > tuning.BENT * abs(limit - inside)
    solver.trial[edge.culprit] = within_bounds(solver, edge.culprit, inside)
    return unpause(solver)


@kernel
def enter(solver: Solver) -> None:
    edge, culprit = solver.edge, solver.obstacles.culprit
    edge.culprit, edge.limit = culprit, solver.params[culprit]
    edge.scale = size_of(solver, culprit)
    fill(edge.slopes, 0.0, solver.count)


@kernel
def keep_to_edge(solver: Solver, status: int) -> int:
    """Come between the solver and the pass that it has asked for, or the end of its fit."""
    edge, culprit = solver.edge, solver.edge.culprit
    task = ENDING if status == CONVERGED else RESTORING
    if edge.task == OBLIQUE and status != CONVERGED:
        enter(solver)
        task = ENTERING
    elif not edge.followed or not (status == RUNNING or status == CONVERGED) or solver.obstacles.probe:
        edge.task = 0
        return status
    else:
        edge.limit = solver.params[culprit] - within_margin(solver, 0.0)
        moved = False
        for j in range(solver.count):
            moved |= solver.trial[j] != solver.params[j]
        if status == RUNNING and solver.region.accepted and edge.bent and solver.request.kind != MEDIAN:
            task, edge.bent = ENTERING, 0
        elif status == RUNNING and not moved:
            return status
    if task != RESTORING:
        copy(solver.params, solver.trial, solver.count)
    pause(solver)
    return locate(solver, task)
