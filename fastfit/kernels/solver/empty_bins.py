"""The errors of a fit to counts in which empty bins have a mean of nearly zero.

Fisher's information, Σ(∂f)²/f, then grows without limit, for it counts on counts that were not seen. The observed
information does not. And where a mean is pressed against zero the fit is at a bound, from which the deviance rises in
proportion to the distance, not to its square: the error across that bound is the distance at which it has risen by 1.
"""

import math

from ...compiler.build import kernel
from ...compiler.primitives import larger
from ...records.layouts import AT_BOUND, GRAM, QR, Solver
from ...records.status import CONVERGED
from ..reduce.passes import less_dot, system_of
from .covariance import invert
from .memory import copy
from .review import adopt, ask_again, trial_objective
from .step import DEPENDENT

UNDERSTATED = 4.0  # the ratio of an observed variance to Fisher's from which the observed ones are reported
PRESSED = 1e-6  # the fall of the deviance, were negative means allowed, from which the fit is at a bound
INVOLVED = 0.3  # of the largest share that a parameter has in that bound


@kernel
def ask_observed(solver: Solver) -> int:
    """After a fit has converged: one more pass, if the expected information may be overstated."""
    if not (solver.current.slope > 0.0 and solver.settings.with_errors and solver.free and solver.data_square):
        return CONVERGED
    solver.request.observed, solver.request.kind, solver.fragile = 1, QR, 0
    return ask_again(solver)


@kernel
def variance_along_gradient(solver: Solver) -> float:
    """gᵀCg, with Cg left in ``solver.step``."""
    for j in range(solver.count):
        solver.step[j] = -less_dot(0.0, solver.inverse[j], solver.descent, 0, solver.count)
    return -less_dot(0.0, solver.step, solver.descent, 0, solver.count)


@kernel
def limit_by_profile(solver: Solver) -> float:
    """Shrink the covariance along the gradient to what the profile allows. Returns that variance, or 0 if it is free.

    A move that raises the deviance by 2s through its slope adds s²/q through its curvature, where q = gᵀCg.
    """
    fall, direction = variance_along_gradient(solver), solver.step
    if not fall > larger(PRESSED, solver.tolerance * solver.tolerance):
        return 0.0
    reach = fall / (math.sqrt(fall * fall + fall) + fall)
    for i in range(solver.count):
        for j in range(solver.count):
            solver.inverse[i, j] -= direction[i] * direction[j] / fall * (1.0 - reach * reach / fall)
    return reach * reach


@kernel
def flag_the_bound(solver: Solver) -> None:
    shares, largest = solver.work, 0.0
    for j in range(solver.count):
        shares[j] = abs(solver.descent[j]) * math.sqrt(larger(solver.inverse[j, j], 0.0))
        largest = larger(largest, shares[j])
    for j in range(solver.count):
        solver.flags[j] = AT_BOUND if shares[j] > INVOLVED * largest else 0


@kernel
def exchange_sums(solver: Solver) -> None:
    """Make the fresh sums the current ones, at the same point and cost."""
    for j in range(solver.count):
        solver.metric[j] = 0.0
    adopt(solver, solver.objective)
    solver.cut = 1  # the factor is out of date


@kernel
def take_observed(solver: Solver) -> int:
    """Report the errors from the observed information if Fisher's are far smaller, and else return to those."""
    count, request, was_triangular, expected = solver.count, solver.request, solver.triangular, solver.waypoint
    if trial_objective(solver) == math.inf:
        request.observed = 0
        return CONVERGED
    system_of(solver.fresh, count)[count, count] = system_of(solver.current, count)[count, count]
    solver.fresh.influence = solver.current.influence
    blind = False  # a mean of exactly zero has no weight in Fisher's, which then misses what that bound determines
    for j in range(count):
        expected[j], blind = solver.inverse[j, j], blind or (solver.held[j] == DEPENDENT and not solver.lenient)
    copy(solver.metric, solver.first_moment, count)
    exchange_sums(solver)
    expected_across, lenient, solver.lenient = variance_along_gradient(solver), solver.lenient, 0
    invert(solver)
    across = limit_by_profile(solver)
    pressed = understated = across > (0.0 if blind else UNDERSTATED * expected_across)
    for j in range(count):
        variance = math.inf if solver.held[j] == DEPENDENT else solver.inverse[j, j]
        understated |= variance > UNDERSTATED * expected[j] > 0.0
    if pressed:
        flag_the_bound(solver)
    if not understated:
        request.observed, request.kind, solver.lenient = 0, QR if was_triangular else GRAM, lenient
        exchange_sums(solver)
        copy(solver.first_moment, solver.metric, count)
        invert(solver)
    return CONVERGED
