"""The errors of a fit to counts in which empty bins have a mean of nearly zero.

Fisher's information, Σ(∂f)²/f, then grows without limit, for it counts on counts that were not seen. The observed
information does not. And where a mean is pressed against zero the fit is at a bound, from which the deviance rises in
proportion to the distance, not to its square: the error across that bound is the distance at which it has risen by 1.
"""

import math

from ...compiler.build import kernel
from ...compiler.primitives import larger, scratch, vector_at
from ...records.layouts import AT_BOUND, GRAM, QR, UNDETERMINED
from ...records.solver_state import Solver
from ...records.status import CONVERGED
from ..reduce.passes import less_dot, system_of
from .covariance import invert
from .memory import copy, drops_weak, fill, restore_weak
from .review import adopt, ask_by_qr, trial_objective
from .step import BLOCKED, DEPENDENT

UNDERSTATED = 4.0  # the ratio of an observed variance to Fisher's from which the observed ones are reported
PRESSED = 1e-6  # the fall of the deviance, were negative means allowed, from which the fit is at a bound
INVOLVED = 0.3  # of the largest share that a parameter has in that bound


@kernel
def ask_observed(solver: Solver) -> int:
    """After a fit has converged: one more pass, if the expected information may be overstated."""
    for j in range(solver.count if solver.settings.with_errors and not solver.data.square else 0):
        if solver.active.held[j] != BLOCKED:
            solver.flags[j] = UNDETERMINED  # with no counts at all, the curvature claims an error of zero
    if not (solver.current.overstated > 0.0 and solver.settings.with_errors and solver.free and solver.data.square):
        return CONVERGED
    solver.request.observed, solver.precision.fragile = 1, 0
    return ask_by_qr(solver)


@kernel
def variance_along_gradient(solver: Solver) -> float:
    """gᵀCg, with Cg left in ``solver.step``."""
    for j in range(solver.count):
        solver.step[j] = -less_dot(0.0, solver.factor.inverse[j], solver.descent, 0, solver.count)
    return -less_dot(0.0, solver.step, solver.descent, 0, solver.count)


@kernel
def limit_by_profile(solver: Solver) -> float:
    """Shrink the covariance along the gradient to what the profile allows. Returns that variance, or 0 if it is free.

    A move that raises the deviance by 2s through its slope adds s²/q through its curvature, where q = gᵀCg.
    """
    fall, direction = variance_along_gradient(solver), solver.step
    if not fall > larger(PRESSED, solver.progress.tolerance * solver.progress.tolerance):
        return 0.0
    reach = fall / (math.sqrt(fall * fall + fall) + fall)
    for i in range(solver.count):
        for j in range(solver.count):
            solver.factor.inverse[i, j] -= direction[i] * direction[j] / fall * (1.0 - reach * reach / fall)
    return reach * reach


@kernel
def flag_the_bound(solver: Solver) -> None:
    shares, largest = solver.work, 0.0
    for j in range(solver.count):
        shares[j] = abs(solver.descent[j]) * math.sqrt(larger(solver.factor.inverse[j, j], 0.0))
        largest = larger(largest, shares[j])
    for j in range(solver.count):
        solver.flags[j] = AT_BOUND if shares[j] > INVOLVED * largest else 0


@kernel
def exchange_sums(solver: Solver) -> None:
    """Make the fresh sums the current ones, at the same point and cost."""
    fill(solver.region.metric, 0.0, solver.count)
    adopt(solver, solver.objective)


@kernel
def take_observed(solver: Solver) -> int:
    """Report the errors from the observed information if Fisher's are far smaller, and else return to those."""
    count, request, degeneracy, was_triangular = solver.count, solver.request, solver.degeneracy, solver.triangular
    if trial_objective(solver) == math.inf:
        request.observed = 0
        return CONVERGED
    system_of(solver.fresh, count)[count, count] = system_of(solver.current, count)[count, count]
    solver.fresh.raw_squares = solver.current.raw_squares
    expected, metric = vector_at(scratch(8 * count), count), vector_at(scratch(8 * count), count)
    blind = False  # a mean of exactly zero has no weight in Fisher's, which then misses what that bound determines
    for j in range(count):
        expected[j] = solver.factor.inverse[j, j]
        blind |= solver.active.held[j] == DEPENDENT and not drops_weak(solver)
    copy(solver.region.metric, metric, count)
    exchange_sums(solver)
    expected_across, reasons = variance_along_gradient(solver), (degeneracy.stuck, degeneracy.running_away)
    restore_weak(solver)
    invert(solver, True)
    across = limit_by_profile(solver)
    pressed = understated = across > (0.0 if blind else UNDERSTATED * expected_across)
    for j in range(count):
        variance = math.inf if solver.active.held[j] == DEPENDENT else solver.factor.inverse[j, j]
        understated |= variance > UNDERSTATED * expected[j] > 0.0
    if pressed:
        flag_the_bound(solver)
    if not understated:
        request.observed, request.kind = 0, QR if was_triangular else GRAM
        degeneracy.stuck, degeneracy.running_away = reasons
        exchange_sums(solver)
        copy(metric, solver.region.metric, count)
        invert(solver, True)
    return CONVERGED
