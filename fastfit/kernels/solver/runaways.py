"""Telling a parameter that has no finite optimum from one that is merely near zero.

The error of either dwarfs its value. But the first has stopped only because its effect was fading, so its effect
changes with it. An offset or a phase that is zero within its error has the same effect at any value that small.
"""

import math

from ...compiler.build import kernel
from ...compiler.primitives import larger, smaller
from ...records.layouts import GRAM, UNDETERMINED, Solver
from ...records.status import CONVERGED, RUNNING
from ..reduce.passes import system_of
from .covariance import error_dwarfs
from .memory import copy
from .step import MOVING

ENLARGEMENT = 1.513  # of the parameter, in the test. A simple fraction could take a place from one point to another
STEADY = 2.0  # the factor within which the squares of its effect must then stay
GONE = 1e-4  # of those squares


@kernel
def try_next_suspect(solver: Solver) -> int:
    """After a fit has converged: ask for a pass with the next doubtful parameter enlarged, or end."""
    for j in range(solver.suspect, solver.count):
        if solver.held[j] == MOVING and solver.ridge[j] == 0.0 and error_dwarfs(solver, j):
            copy(solver.params, solver.trial, solver.count)
            solver.trial[j] = smaller(larger(ENLARGEMENT * solver.params[j], solver.lower[j]), solver.upper[j])
            solver.request.kind, solver.request.examine, solver.anchoring, solver.suspect = GRAM, 0, 1, j + 1
            return RUNNING
    solver.suspect = 0
    return CONVERGED


@kernel
def judge_suspect(solver: Solver) -> int:
    """A runaway takes with it any parameter whose effect goes as it grows, as the place of an ever steeper step."""
    system, suspect = system_of(solver.fresh, solver.count), solver.suspect - 1
    if solver.fresh.cost < math.inf and not 1.0 / STEADY < system[suspect, suspect] / solver.squares[suspect] < STEADY:
        for j in range(solver.count):
            if j == suspect or (solver.held[j] == MOVING and system[j, j] < GONE * solver.squares[j]):
                solver.flags[j] = UNDETERMINED
    return try_next_suspect(solver)
