"""The end of a fit: the inverse curvature, what the data leave undetermined, and the outcome."""

import ctypes
import math

from ...compiler.build import kernel
from ...compiler.primitives import integers_at, larger, matrix_at, vector_at, whole_part
from ...records.layouts import (
    AT_BOUND,
    LOWER,
    POISSON,
    SQUARED,
    UNDETERMINED,
    UPPER,
    Integers,
    Matrix,
    Outcome,
    Solver,
    Vector,
)
from ...records.status import CONVERGED
from ..reduce.passes import less_dot, system_of
from .memory import unit_variance
from .step import BLOCKED, DEPENDENT, GRAM_LIMIT, MOVING, curvature_times, factorize, has_faded, solve

OUTCOME_SIZE = ctypes.sizeof(Outcome)


@kernel
def outcome_size(count: int) -> int:
    return OUTCOME_SIZE + 8 * count * (2 + count)


@kernel
def params_of(outcome: Outcome, count: int) -> Vector:
    return vector_at(outcome.address + OUTCOME_SIZE, count)


@kernel
def flags_of(outcome: Outcome, count: int) -> Integers:
    return integers_at(outcome.address + OUTCOME_SIZE + 8 * count, count)


@kernel
def covariance_of(outcome: Outcome, count: int) -> Matrix:
    return matrix_at(outcome.address + OUTCOME_SIZE + 16 * count, count, count)


@kernel
def invert(solver: Solver) -> None:
    """Invert the curvature of all free parameters, and measure its conditioning."""
    count, inverse, factor, held = solver.count, solver.inverse, solver.factor, solver.held
    stale = solver.cut != 0
    for j in range(count):
        value, lower, upper = solver.params[j], solver.lower[j], solver.upper[j]
        unused = lower == upper or (solver.lasso[j] > 0.0 and (value == 0.0 or value == lower or value == upper))
        stale |= solver.held[j] != (BLOCKED if unused else MOVING)
        solver.held[j] = BLOCKED if unused else MOVING
    if stale:
        factorize(solver, 0.0)
    undone, scaled = solver.spare, solver.work  # the inverse of the unit triangle, transposed
    for j in range(count):
        undone[j, j] = 1.0
    for i in range(count):
        for j in range(i):
            undone[j, i] = less_dot(0.0, factor[i], undone[j], j, i) if held[i] == held[j] == MOVING else 0.0
    solver.inflation = 1.0 if solver.weakest > 0.0 else math.inf
    for i in range(count):
        for k in range(i, count):
            scaled[k] = -undone[i, k] * solver.pivots[k]
        for j in range(i + 1):
            inverse[i, j] = inverse[j, i] = less_dot(
                0.0, scaled, undone[j], i, count if held[i] == held[j] == MOVING else i
            )
        solver.inflation = larger(solver.inflation, inverse[i, i] * (solver.squares[i] + solver.ridge[i]))


@kernel
def is_running_away(solver: Solver) -> bool:
    """Whether the last step enlarged a parameter that its error already dwarfs."""
    solver.cut = 1  # the factor is out of date
    invert(solver)
    found = False
    for j in range(solver.count):
        value = solver.params[j]
        found |= solver.step[j] * value > 0.0 and solver.inverse[j, j] * unit_variance(solver) > 1e3 * value * value
    return found


@kernel
def error_dwarfs(solver: Solver, j: int) -> bool:
    """Whether a parameter's error is a thousand times its value, or rounding alone leaves it three digits."""
    value, variance = solver.params[j], 1e-6 * unit_variance(solver) + 1e6 * solver.noise
    return solver.inverse[j, j] * variance > value * value > 0.0


@kernel
def has_run_away(solver: Solver, j: int) -> bool:
    """Whether a parameter was on its way to infinity, and stopped only because its error grew faster.

    Its error then dwarfs it, and its effect has faded or is all but matched by other parameters'.
    """
    inverse, square = solver.inverse[j, j], solver.squares[j]
    dwarfed = inverse * unit_variance(solver) > 1e8 * solver.params[j] * solver.params[j] and not solver.job.linear
    return dwarfed and solver.ridge[j] == 0.0 and (inverse * square > 1e10 or square < 1e-10 * solver.metric[j])


@kernel
def is_idle(solver: Solver, j: int) -> bool:
    """Whether the data are constant and a parameter's share in them is lost in rounding. A χ² of 0 would hide that."""
    share, rounding = solver.squares[j] * solver.params[j] * solver.params[j], 100.0 * solver.noise
    curved = not solver.job.linear and solver.held[j] != BLOCKED
    return curved and solver.spread <= rounding and 0.0 < share <= rounding


@kernel
def mark_undetermined(solver: Solver, outcome: Outcome) -> None:
    """Flag each dependent parameter, and every other that can make up for a change in it."""
    count, shares = solver.count, solver.step
    flags = flags_of(outcome, count)
    least = larger(1e-4 if solver.lenient else 1e-10, 1e3 * solver.settings.slope_error)
    for j in range(count):
        if has_run_away(solver, j) or is_idle(solver, j):
            flags[j] |= UNDETERMINED
        elif solver.settings.loss == POISSON and solver.data_square == 0.0 and solver.held[j] != BLOCKED:
            flags[j] |= UNDETERMINED  # with no counts at all, the curvature claims an error of zero
        elif solver.held[j] == DEPENDENT:
            flags[j] |= UNDETERMINED
            for k in range(count):
                solver.work[k] = 1.0 if k == j else 0.0
            curvature_times(solver, solver.work, shares)
            solve(solver, shares)
            for k in range(count):
                if shares[k] * shares[k] * solver.squares[k] > least * solver.squares[j] > 0.0 and not has_faded(
                    solver, j
                ):
                    flags[k] |= UNDETERMINED


@kernel
def write_covariance(solver: Solver, outcome: Outcome) -> None:
    """A⁻¹JᵀJA⁻¹ with A = JᵀJ + ridge, and the effective degrees of freedom."""
    count, inverse = solver.count, solver.inverse
    flags = flags_of(outcome, count)
    covariance = covariance_of(outcome, count)
    if outcome.status == CONVERGED:
        mark_undetermined(solver, outcome)
        if solver.lenient:  # what was given up to end the search is still free, and widens the others' errors
            solver.lenient, solver.cut = 0, 1
            invert(solver)
    known = outcome.status == CONVERGED and solver.settings.lasso == 0.0
    for i in range(count):
        for j in range(count):
            covariance[i, j] = inverse[i, j] if known else math.nan
    if outcome.status != CONVERGED:
        return
    for k in range(count):
        if solver.lasso[k] > 0.0 and solver.params[k] == 0.0 and solver.lower[k] < solver.upper[k]:
            outcome.dof += 1.0
    for i in range(count if solver.settings.ridge > 0.0 else 0):
        outcome.dof += solver.ridge[i] * inverse[i, i]
        for k in range(count):
            solver.work[k] = inverse[i, k] * solver.ridge[k]
        for j in range(i + 1):
            covariance[i, j] = covariance[j, i] = less_dot(covariance[i, j], solver.work, inverse[j], 0, count)
    for i in range(count):
        if flags[i] & UNDETERMINED:
            flags[i] &= ~(solver.flags[i] & AT_BOUND)  # a mean that only tends to zero meets no bound
            for j in range(count):
                covariance[i, j] = covariance[j, i] = math.nan if solver.held[j] != BLOCKED else 0.0
            covariance[i, i] = math.inf


@kernel
def rounding_error(solver: Solver) -> float:
    """By Wedin's bound: the data's own rounding, and the residuals times the condition number."""
    size, worst = math.sqrt(solver.data_square) + math.sqrt(solver.inflation * solver.objective), 0.0
    for j in range(solver.count):
        worst = larger(worst, solver.inverse[j, j] / (solver.params[j] * solver.params[j]))
    return solver.settings.value_error * size * math.sqrt(worst / solver.used)


@kernel
def is_constrained(solver: Solver) -> bool:
    constrained = solver.settings.ridge + solver.settings.lasso > 0.0
    for j in range(solver.count):
        constrained |= solver.bounds[LOWER, j] > -math.inf or solver.bounds[UPPER, j] < math.inf
    return constrained


@kernel
def choose_signs(solver: Solver, row: int, outcome: Outcome) -> None:
    """Of solutions that differ only in signs, take the one most like the start.

    A parameter's vote is its weight in that choice. A negative vote asks for a positive value.
    """
    count, job = solver.count, solver.job
    params, start = params_of(outcome, count), vector_at(job.bounds + row * job.bounds_stride, count)
    symmetries = matrix_at(
        job.symmetries + 8, whole_part(vector_at(job.symmetries, 1)[0]) if job.symmetries else 0, count
    )
    for m in range(symmetries.height):
        votes, balance = symmetries[m], 0.0
        for j in range(count):
            if votes[j] != 0.0:
                wanted = 1.0 if votes[j] < 0.0 else math.copysign(votes[j], start[j]) if start[j] else 1e-3 * votes[j]
                balance += wanted * math.copysign(1.0, params[j])
                balance += 0.0 if solver.lower[j] <= -params[j] <= solver.upper[j] else math.inf
        for j in range(count if balance < 0.0 else 0):
            if votes[j] != 0.0:
                params[j] = -params[j]
                for k in range(count if solver.settings.with_errors else 0):
                    covariance_of(outcome, count)[j, k] *= -1.0
                    covariance_of(outcome, count)[k, j] *= -1.0


@kernel
def conclude(solver: Solver, status: int, row: int, outcome: Outcome) -> None:
    count, sums = solver.count, solver.current
    params = params_of(outcome, count)
    flags = flags_of(outcome, count)
    outcome.iterations, outcome.used = solver.iterations, whole_part(solver.used)
    outcome.dof, outcome.spread = solver.used - solver.free, solver.spread
    outcome.scale, outcome.inflation = solver.scale, solver.inflation
    outcome.distance = math.sqrt(solver.remaining)
    outcome.cost = larger(solver.objective - solver.unevaluated, 0.0)
    outcome.chi2 = system_of(sums, count)[count, count] if solver.objective < math.inf else math.nan
    if solver.request.loss == SQUARED and solver.unevaluated != 0.0:
        change = solver.unevaluated  # of the objective; the penalty's part is taken out again
        for j in range(count):
            new, old = solver.params[j], solver.params[j] - solver.step[j]
            change += solver.ridge[j] * (new - old) * (new + old) + solver.lasso[j] * (abs(new) - abs(old))
        outcome.chi2 = larger(outcome.chi2 - change, 0.0)
    outcome.status, outcome.fingerprint = status, solver.fingerprint
    for j in range(count):
        value, lower, upper = solver.params[j], solver.lower[j], solver.upper[j]
        params[j] = value
        pressed = value == lower or value == upper or (solver.edge.followed != 0 and solver.normals[0, j] != 0.0)
        flags[j] = solver.flags[j] | (AT_BOUND if pressed and solver.bounds[LOWER, j] < solver.bounds[UPPER, j] else 0)
    if solver.settings.with_errors:
        write_covariance(solver, outcome)
    if status == CONVERGED:
        choose_signs(solver, row, outcome)
    loss = solver.settings.loss
    outcome.squares = sums.influence if loss == POISSON else outcome.chi2
    estimate = outcome.chi2 / outcome.dof if loss == SQUARED else solver.variance
    outcome.variance = 1.0 if loss == POISSON else estimate if outcome.dof > 0.0 else math.inf
    outcome.rounding = rounding_error(solver) if solver.job.linear and solver.inflation > 100.0 else 0.0
    if solver.job.linear and solver.inflation * GRAM_LIMIT > 1.0 and is_constrained(solver):
        outcome.rounding = math.inf  # it may have decided which bounds hold
    outcome.flags = 0
    for j in range(count):
        outcome.flags |= flags[j]
