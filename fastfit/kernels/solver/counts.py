"""The solver on counts: Fisher scoring, and a barrier where a fitted mean presses against zero."""

import math

from ...compiler.build import kernel
from ...records.layouts import Solver
from ...records.status import CONVERGED, NOT_FINITE, RUNNING, STALLED
from ..reduce.deviance import ENDLESS
from .empty_bins import ask_observed, take_observed
from .levenberg_marquardt import advance, search
from .review import ask_again, review
from .stages import FOLLOWING, MINIMISING, NARROWING, PRESSING, extrapolate, minimise_at

FIRST_LIFT, LAST_LIFT = 1e-2, 2e-8  # of zero counts


@kernel
def lift_zeros(solver: Solver, lift: float) -> int:
    """Minimise with that in place of each zero count."""
    last = lift <= LAST_LIFT
    minimise_at(solver, lift, solver.settings.tolerance if last else 0.1)
    solver.variance_cap, solver.lenient, solver.settled = 1.0 if last else lift, 0, 0
    return RUNNING


@kernel
def minimise_deviance(solver: Solver) -> int:
    """Fisher scoring, unless the best fit has a mean of zero somewhere, as one with no background has.

    The weight 1/mean then grows without limit and stops all progress. A small count in place of each
    zero is a logarithmic barrier, whose minimum can be followed to the edge as the count shrinks.
    """
    lift = solver.request.bend
    if lift == 0.0:
        if solver.fresh.cost == math.inf and not solver.anchoring:
            solver.stage = PRESSING
        settled, status = solver.settled, advance(solver)
        slow = status == RUNNING and (solver.triangular or solver.iterations > (12 if solver.stage == PRESSING else 40))
        # A mean of exactly zero has no weight, so its share of the gradient is missing and passes for a kink.
        blind = solver.obstructed != 0 and solver.current.slope >= ENDLESS
        if not (slow or blind or status == STALLED) or settled or solver.settings.method or solver.data_square == 0.0:
            return status
        solver.stage = MINIMISING
        return lift_zeros(solver, FIRST_LIFT)
    status = review(solver)
    if status == NOT_FINITE and solver.stage == FOLLOWING:
        solver.stage = MINIMISING
        return ask_again(solver)
    status = search(solver, status)
    if lift > LAST_LIFT and (status == CONVERGED or status == STALLED):
        lift_zeros(solver, NARROWING * lift)
        extrapolate(solver, NARROWING)
        return RUNNING
    if status == CONVERGED:  # one more pass, on the true counts
        status, solver.settled = lift_zeros(solver, 0.0), 1
    return status


@kernel
def advance_counts(solver: Solver) -> int:
    if solver.request.observed:
        return take_observed(solver)
    status = minimise_deviance(solver)
    return ask_observed(solver) if status == CONVERGED else status
