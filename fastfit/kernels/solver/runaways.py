"""Telling a parameter that has no finite optimum from one that is merely near zero.

The error of either dwarfs its value. But the first has stopped only because its effect was fading, so its effect
changes with it. An offset or a phase that is zero within its error has the same effect at any value that small.
"""

import math

from ...compiler.build import kernel
from ...compiler.primitives import smaller
from ...records.layouts import GRAM, UNDETERMINED
from ...records.solver_state import Solver
from ...records.status import CONVERGED, RUNNING
from ..reduce.passes import system_of
from . import tuning
from .covariance import invert
from .memory import copy, unit_variance, within_bounds
from .step import MOVING


@kernel
def is_running_away(solver: Solver) -> bool:
    """Whether the last step enlarged a parameter that its error already dwarfs."""
    invert(solver, True)
    found = False
    for j in range(solver.count):
        value, variance = solver.params[j], solver.factor.inverse[j, j] * unit_variance(solver)
        found |= solver.step[j] * value > 0.0 and variance > tuning.GROWING * value * value
    return found


@kernel
def most_inflated(solver: Solver) -> int:
    """One more than the parameter that the others most nearly make up for, if they nearly do; else 0.

    Pivots alone can miss it: each may be fair while their product is not.
    """
    found, most = 0, 1.0 / (tuning.NEARLY_DEPENDENT * tuning.NEARLY_DEPENDENT)
    for j in range(solver.count):
        inflation = solver.factor.inverse[j, j] * solver.squares[j]
        if inflation > most:
            found, most = j + 1, inflation
    return found


@kernel
def give_up_vaguest(solver: Solver) -> bool:
    """Hold the parameter that its error dwarfs most, unless one is held. A runaway's slope can end as noise."""
    if solver.degeneracy.lost:
        return False
    invert(solver, True)
    most = tuning.GROWING / unit_variance(solver)
    for j in range(solver.count):
        square = solver.params[j] * solver.params[j]
        if solver.factor.inverse[j, j] > most * square > 0.0:
            solver.degeneracy.lost, most = j + 1, solver.factor.inverse[j, j] / square
    return solver.degeneracy.lost != 0


@kernel
def renew_metric(solver: Solver) -> None:
    """Effects that were large long ago give the trust region a shape in which steps crawl. What has faded stays so."""
    for j in range(solver.count):
        if solver.squares[j] >= tuning.FADED * solver.region.metric[j]:
            solver.region.metric[j] = solver.squares[j] + solver.ridge[j]


@kernel
def look_for_runaway(solver: Solver) -> None:
    """Hold what is nearly lost, for as long as many steps gain next to nothing while a parameter grows.

    Steps toward a minimum that is merely far away gain a fair share of what the undamped step promises.
    """
    degeneracy = solver.degeneracy
    if solver.iterations < degeneracy.next_look or solver.region.rejections:
        return
    if not (solver.settings.method or solver.job.linear or degeneracy.stuck):
        crawl = smaller(tuning.CRAWL * unit_variance(solver), tuning.CRAWL_SHARE * solver.progress.gain)
        degeneracy.running_away = degeneracy.milestone - solver.objective < crawl and is_running_away(solver)
        degeneracy.lost = most_inflated(solver) if degeneracy.running_away else 0
        if degeneracy.milestone - solver.objective < tuning.SLOW * unit_variance(solver):
            renew_metric(solver)
    degeneracy.milestone, degeneracy.next_look = solver.objective, solver.iterations + tuning.PATIENCE


@kernel
def error_dwarfs(solver: Solver, j: int) -> bool:
    """Whether a parameter's error is a thousand times its value, or rounding alone leaves it three digits."""
    rounding = solver.precision.noise if solver.settings.value_error <= tuning.ONLY_ROUNDING else 0.0
    variance = tuning.DOUBTFUL * unit_variance(solver) + tuning.DOUBTFUL_NOISE * rounding
    return solver.factor.inverse[j, j] * variance > solver.params[j] * solver.params[j] > 0.0


@kernel
def try_next_suspect(solver: Solver) -> int:
    """After a fit has converged: ask for a pass with the next doubtful parameter enlarged, or end."""
    for j in range(solver.degeneracy.suspect, solver.count):
        if solver.active.held[j] == MOVING and solver.ridge[j] == 0.0 and error_dwarfs(solver, j):
            copy(solver.params, solver.trial, solver.count)
            solver.trial[j] = within_bounds(solver, j, tuning.ENLARGEMENT * solver.params[j])
            solver.request.kind, solver.request.examine, solver.anchoring, solver.degeneracy.suspect = GRAM, 0, 1, j + 1
            return RUNNING
    solver.degeneracy.suspect = 0
    return CONVERGED


@kernel
def judge_suspect(solver: Solver) -> int:
    """A runaway takes with it any parameter whose effect goes as it grows, as the place of an ever steeper step."""
    system, suspect = system_of(solver.fresh, solver.count), solver.degeneracy.suspect - 1
    change = system[suspect, suspect] / solver.squares[suspect]
    if solver.fresh.cost < math.inf and not 1.0 / tuning.STEADY < change < tuning.STEADY:
        for j in range(solver.count):
            if j == suspect or (solver.active.held[j] == MOVING and system[j, j] < tuning.GONE * solver.squares[j]):
                solver.flags[j] = UNDETERMINED
    return try_next_suspect(solver)
