"""What the losses other than the square share: a series of minimisations, and the path through their minima."""

import math

from ...compiler.build import kernel
from ...compiler.primitives import larger, smaller
from ...records.layouts import GRAM, QR, Solver
from .review import ask_again

STARTING, SURVEYING, MINIMISING, FOLLOWING, PRESSING = range(5)
NARROWING = 0.3  # of a smoothing or a barrier, from one minimisation to the next


@kernel
def minimise_at(solver: Solver, bend: float, tolerance: float) -> int:
    request = solver.request
    request.bend, request.kind, solver.tolerance = bend, QR if solver.triangular else GRAM, tolerance
    solver.variance_cap = smaller(bend, solver.scale) * smaller(bend, solver.scale)
    solver.last_gain = solver.unevaluated = solver.radius = 0.0
    solver.ratio, solver.arrival, solver.milestone = 1.0, math.inf, math.inf
    return ask_again(solver)


@kernel
def extrapolate(solver: Solver, factor: float) -> None:
    """Put the trial point further along the line through the last two minima."""
    for j in range(solver.count):
        value = solver.params[j]
        ahead = value + factor * (value - solver.waypoint[j]) if solver.stage == FOLLOWING else value
        solver.trial[j] = smaller(larger(ahead, solver.lower[j]), solver.upper[j])
        solver.waypoint[j], solver.metric[j] = value, 0.0
    solver.stage = FOLLOWING
