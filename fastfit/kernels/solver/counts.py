"""The solver on counts: Fisher scoring, and a barrier where a fitted mean presses against zero."""

import math

from ...compiler.build import kernel
from ...records.layouts import POISSON
from ...records.solver_state import Solver
from ...records.status import CONVERGED, NOT_FINITE, RUNNING, STALLED
from ..reduce.deviance import ENDLESS
from . import tuning
from .empty_bins import ask_observed, take_observed
from .levenberg_marquardt import advance, search
from .memory import restore_weak
from .review import review
from .stages import FOLLOWING, MINIMISING, PRESSING, STARTING, back_off, extrapolate, minimise_at

FIRST_LIFT, LAST_LIFT = 1e-2, 2e-8  # of zero counts
SLOW, SLOW_IF_PRESSING = 40, 12  # steps after which the barrier is tried; fewer once one has met a negative mean


@kernel
def lift_zeros(solver: Solver, lift: float) -> int:
    """Minimise with that in place of each zero count."""
    last = lift <= LAST_LIFT
    minimise_at(solver, lift, solver.settings.tolerance if last else tuning.ON_PATH)
    solver.progress.variance_cap, solver.progress.settled = 1.0 if last else lift, 0
    restore_weak(solver)
    return RUNNING


@kernel
def score_plainly(solver: Solver) -> int:
    """Fisher scoring, unless the best fit has a mean of zero somewhere, as one with no background has.

    The weight 1/mean then grows without limit and stops all progress.
    """
    if solver.fresh.cost == math.inf and not solver.anchoring:
        solver.path.stage = PRESSING
    settled, status = solver.progress.settled, advance(solver)
    patience = SLOW_IF_PRESSING if solver.path.stage == PRESSING else SLOW
    slow = status == RUNNING and (solver.triangular or solver.iterations > patience)
    # A mean of exactly zero has no weight, so its share of the gradient is missing and passes for a kink.
    blind = solver.obstacles.obstructed != 0 and solver.current.overstated >= ENDLESS
    if not (slow or blind or status == STALLED) or settled or solver.settings.method or solver.data.square == 0.0:
        return status
    solver.path.stage = MINIMISING
    return lift_zeros(solver, FIRST_LIFT)


@kernel
def follow_barrier(solver: Solver) -> int:
    """A small count in place of each zero is a logarithmic barrier, whose minimum leads to the edge as it shrinks."""
    lift, status = solver.request.bend, review(solver)
    if status == NOT_FINITE and solver.path.stage == FOLLOWING:
        return back_off(solver)
    status = search(solver, status)
    if lift > LAST_LIFT and (status == CONVERGED or status == STALLED):
        lift_zeros(solver, tuning.NARROWING * lift)
        extrapolate(solver, tuning.NARROWING)
        return RUNNING
    if status == CONVERGED:  # one more pass, on the true counts
        status, solver.progress.settled = lift_zeros(solver, 0.0), 1
    return status


@kernel
def advance_counts(solver: Solver) -> int:
    request = solver.request
    if solver.path.stage == STARTING:
        request.loss, request.bend, solver.path.stage = POISSON, 0.0, MINIMISING
        solver.progress.variance_cap, solver.obstacles.has_barrier = 1.0, 1
        return RUNNING
    if request.observed:
        return take_observed(solver)
    status = follow_barrier(solver) if request.bend else score_plainly(solver)
    return ask_observed(solver) if status == CONVERGED else status
