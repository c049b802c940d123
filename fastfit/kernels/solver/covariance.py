"""The end of a fit: the inverse curvature, what the data leave undetermined, and the outcome."""

import math

from ...compiler.build import kernel
from ...compiler.primitives import fewer, larger, vector_at, whole_part
from ...records.layouts import (
    AT_BOUND,
    DOUBTFUL,
    GIVEN,
    LOWER,
    POISSON,
    SQUARED,
    UNDETERMINED,
    UPPER,
    Outcome,
)
from ...records.solver_state import Solver
from ...records.status import CONVERGED
from ...records.structures import Matrix
from ..reduce.blocks import padded
from ..reduce.deviance import report_counts
from ..reduce.lapack_calls import overwrite_triangle, subtract_products
from ..reduce.passes import less_dot, system_of
from . import tuning
from .coordinates import add_multiple
from .doubt import is_doubtful
from .equivalents import choose_equivalent
from .memory import drops_weak, fill, is_free, lies_on_bound, restore_weak, unit_variance
from .outcomes import covariance_of, flags_of, params_of
from .step import BLOCKED, DEPENDENT, MOVING, curvature_times, factorize, has_faded, share_of, solve


@kernel
def invert_factor(solver: Solver) -> None:
    count, inverse, factor, held = solver.count, solver.factor.inverse, solver.factor.triangle, solver.active.held
    undone, scaled = solver.spare, solver.work  # the inverse of the unit triangle, transposed
    for i in range(count):
        undone[i, i] = 1.0
        for j in range(i):
            undone[j, i] = less_dot(0.0, factor[i], undone[j], j, i) if held[i] == held[j] == MOVING else 0.0
    for i in range(count):
        for k in range(i, count):
            scaled[k] = -undone[i, k] * solver.factor.pivots[k]
        for j in range(i + 1):
            both = held[i] == held[j] == MOVING
            inverse[i, j] = inverse[j, i] = less_dot(0.0, scaled, undone[j], i, count) if both else 0.0


@kernel
def invert_diagonal(solver: Solver) -> None:
    """Only that, which is all that a lasso reads. The inverse of the unit triangle is built up by whole rows."""
    count, factor, held, undone = solver.count, solver.factor.triangle, solver.active.held, solver.spare
    fill(solver.work, 0.0, count)
    for i in range(count):
        row, moving = undone[i], held[i] == MOVING
        fill(row, 0.0, padded(i + 1))
        for k in range(i if moving else 0):
            if held[k] == MOVING:
                add_multiple(row, -factor[i, k], undone[k], padded(k + 1))
        row[i] = 1.0
        for j in range(i + 1 if moving else 0):
            solver.work[j] += row[j] * row[j] * solver.factor.pivots[i]
    for j in range(count):
        solver.factor.inverse[j, j] = solver.work[j]


@kernel
def mirror(matrix: Matrix, count: int) -> None:
    """From the lower triangle to the upper, in bands that stay in the cache."""
    for first in range(0, count, tuning.BAND):
        for i in range(first, count):
            for j in range(first, fewer(first + tuning.BAND, i)):
                matrix[j, i] = matrix[i, j]


@kernel
def invert_blocks(solver: Solver) -> None:
    """The same by LAPACK."""
    count, inverse, factor, held = solver.count, solver.factor.inverse, solver.factor.triangle, solver.active.held
    roots = solver.work
    for i in range(count):
        roots[i] = inverse[i, i] = 1.0 / math.sqrt(solver.factor.pivots[i]) if held[i] == MOVING else 1.0
        for j in range(i):
            inverse[i, j] = factor[i, j] * roots[j] if held[i] == held[j] == MOVING else 0.0
    overwrite_triangle(solver.job.lapack.potri, inverse, count)
    for i in range(count):
        inverse[i, i] = inverse[i, i] if held[i] == MOVING else 0.0
    mirror(inverse, count)


@kernel
def invert(solver: Solver, stale: bool) -> None:
    """Invert the curvature of all free parameters, and measure its conditioning.

    The last factor serves, unless it is ``stale`` or left out other parameters.
    """
    count, inverse, held = solver.count, solver.factor.inverse, solver.active.held
    for j in range(count):
        value, lower, upper = solver.params[j], solver.active.lower[j], solver.active.upper[j]
        unused = lower == upper or (solver.lasso[j] > 0.0 and (value == 0.0 or lies_on_bound(solver, j, value)))
        state = BLOCKED if unused else MOVING
        stale, held[j] = stale | (held[j] != state), state
    if stale:
        factorize(solver, 0.0)
    if solver.settings.lasso > 0.0 and solver.settings.ridge == 0.0 and solver.settings.loss == SQUARED:
        invert_diagonal(solver)
    elif solver.job.lapack.address:
        invert_blocks(solver)
    else:
        invert_factor(solver)
    solver.factor.inflation = 1.0 if solver.factor.weakest > 0.0 else math.inf
    for i in range(count):
        solver.factor.inflation = larger(solver.factor.inflation, inverse[i, i] * (solver.squares[i] + solver.ridge[i]))


@kernel
def has_run_away(solver: Solver, j: int) -> bool:
    """Whether a parameter was on its way to infinity, and stopped only because its error grew faster.

    Its error then dwarfs it, and its effect has faded or is all but matched by other parameters'.
    """
    value, inverse, square = solver.params[j], solver.factor.inverse[j, j], solver.squares[j]
    lost = inverse * square > tuning.LOST_INFLATION or square < tuning.LOST_EFFECT * solver.region.metric[j]
    dwarfed = inverse * unit_variance(solver) > tuning.RUN_AWAY * value * value
    return dwarfed and lost and solver.ridge[j] == 0.0 and not solver.job.linear


@kernel
def is_idle(solver: Solver, j: int) -> bool:
    """Whether the data are constant and a parameter's share in them is lost in rounding. A χ² of 0 would hide that."""
    share, rounding = share_of(solver, j), tuning.CONSTANT_DATA * solver.precision.noise
    curved = not solver.job.linear and solver.active.held[j] != BLOCKED
    return curved and solver.data.spread <= rounding and 0.0 < share <= rounding


@kernel
def mark_undetermined(solver: Solver, outcome: Outcome) -> None:
    """Flag each dependent parameter, and every other that can make up for a change in it."""
    count, shares, flags = solver.count, solver.step, flags_of(outcome, solver.count)
    least = tuning.NEARLY_MAKES_UP if drops_weak(solver) else tuning.MAKES_UP
    least = larger(least, tuning.MAKES_UP_BLUR * solver.settings.slope_error)
    for j in range(count):
        if has_run_away(solver, j) or is_idle(solver, j):
            flags[j] |= UNDETERMINED
        elif solver.active.held[j] == DEPENDENT:
            flags[j] |= UNDETERMINED
            for k in range(count):
                solver.work[k] = 1.0 if k == j else 0.0
            curvature_times(solver, solver.work, shares)
            solve(solver, shares)
            for k in range(0 if has_faded(solver, j) else count):
                if shares[k] * shares[k] * solver.squares[k] > least * solver.squares[j] > 0.0:
                    flags[k] |= UNDETERMINED


@kernel
def allow_for_penalties(solver: Solver, outcome: Outcome) -> None:
    """From A⁻¹ to A⁻¹JᵀJA⁻¹ with A = JᵀJ + ridge, and to the effective degrees of freedom."""
    count, inverse, covariance = solver.count, solver.factor.inverse, covariance_of(outcome, solver.count)
    for k in range(count):
        if solver.lasso[k] > 0.0 and solver.params[k] == 0.0 and solver.active.lower[k] < solver.active.upper[k]:
            outcome.dof += 1.0
    if solver.settings.ridge == 0.0:
        return
    scaled, lapack = solver.spare, solver.job.lapack
    for i in range(count):
        outcome.dof += solver.ridge[i] * inverse[i, i]
        for k in range(count):
            scaled[i, k] = inverse[i, k] * math.sqrt(solver.ridge[k])
        for j in range(0 if lapack.address else i + 1):
            covariance[i, j] = less_dot(covariance[i, j], scaled[i], scaled[j], 0, count)
    if lapack.address:
        subtract_products(lapack, covariance, scaled, count)
    mirror(covariance, count)


@kernel
def write_covariance(solver: Solver, outcome: Outcome) -> None:
    count, flags, covariance = solver.count, flags_of(outcome, solver.count), covariance_of(outcome, solver.count)
    if outcome.status != CONVERGED:
        return fill(vector_at(covariance.address, count * count), math.nan, count * count)
    mark_undetermined(solver, outcome)
    if drops_weak(solver):  # what was held to end the search is still free, and widens the others' errors
        restore_weak(solver)
        invert(solver, True)
    for i in range(count):
        for j in range(count):
            covariance[i, j] = solver.factor.inverse[i, j] if solver.settings.lasso == 0.0 else math.nan
    allow_for_penalties(solver, outcome)
    for i in range(count):
        if flags[i] & UNDETERMINED:
            flags[i] &= ~(solver.flags[i] & AT_BOUND)  # a mean that only tends to zero meets no bound
            for j in range(count):
                covariance[i, j] = covariance[j, i] = math.nan if solver.active.held[j] != BLOCKED else 0.0
            covariance[i, i] = math.inf


@kernel
def is_constrained(solver: Solver) -> bool:
    constrained = solver.settings.ridge + solver.settings.lasso > 0.0
    for j in range(solver.count):
        constrained |= solver.active.given[LOWER, j] > -math.inf or solver.active.given[UPPER, j] < math.inf
    return constrained


@kernel
def rounding_error(solver: Solver) -> float:
    """By Wedin's bound: the data's own rounding, and the residuals times the condition number."""
    if solver.factor.inflation * tuning.GRAM_LIMIT > 1.0 and is_constrained(solver):
        return math.inf  # it may have decided which bounds hold
    size, worst = math.sqrt(solver.data.square) + math.sqrt(solver.factor.inflation * solver.objective), 0.0
    for j in range(solver.count):
        worst = larger(worst, solver.factor.inverse[j, j] / (solver.params[j] * solver.params[j]))
    return solver.settings.value_error * size * math.sqrt(worst / solver.data.used)


@kernel
def chi_square(solver: Solver) -> float:
    """At the parameters, even if no pass has seen the last step to them."""
    count, gain = solver.count, solver.progress.unevaluated
    chi2 = system_of(solver.current, count)[count, count] if solver.objective < math.inf else math.nan
    if solver.request.loss != SQUARED or gain == 0.0:
        return chi2
    for j in range(count):  # the penalty's part of that gain is taken out again
        new, old = solver.params[j], solver.params[j] - solver.step[j]
        gain += solver.ridge[j] * (new - old) * (new + old) + solver.lasso[j] * (abs(new) - abs(old))
    return larger(chi2 - gain, 0.0)


@kernel
def is_at_bound(solver: Solver, j: int) -> bool:
    on_edge = solver.edge.followed != 0 and solver.obstacles.normals[0, j] != 0.0
    return is_free(solver, j) and (on_edge or lies_on_bound(solver, j, solver.params[j]))


@kernel
def judge_outcome(solver: Solver, outcome: Outcome) -> None:
    """Say whether its start is in doubt, and give it the form that is most like that."""
    outcome.origin = DOUBTFUL if solver.settings.with_errors and is_doubtful(solver, outcome) else GIVEN
    if outcome.status == CONVERGED:
        choose_equivalent(solver.job, solver.active.given, outcome, False)


@kernel
def conclude(solver: Solver, status: int, outcome: Outcome) -> None:
    count, data, loss, flags = solver.count, solver.data, solver.settings.loss, flags_of(outcome, solver.count)
    outcome.status, outcome.iterations = status, solver.iterations
    outcome.distance = math.sqrt(solver.progress.remaining)
    outcome.used, outcome.dof = whole_part(data.used), data.used - solver.free
    outcome.spread, outcome.fingerprint = data.spread, data.fingerprint
    outcome.scale, outcome.inflation = solver.robust.scale, solver.factor.inflation
    outcome.cost = larger(solver.objective - solver.progress.unevaluated, 0.0)
    outcome.chi2 = outcome.squares = chi_square(solver)
    for j in range(count):
        params_of(outcome, count)[j] = solver.params[j]
        flags[j] = solver.flags[j] | (AT_BOUND if is_at_bound(solver, j) else 0)
    if solver.settings.with_errors:
        write_covariance(solver, outcome)
    estimate = outcome.chi2 / outcome.dof if loss == SQUARED else solver.errors.variance
    outcome.variance = estimate if outcome.dof > 0.0 else math.inf
    if loss == POISSON:
        report_counts(solver.current, outcome)
    doubtful = solver.job.linear != 0 and solver.factor.inflation > tuning.WELL_CONDITIONED
    outcome.rounding, outcome.flags = rounding_error(solver) if doubtful else 0.0, 0
    for j in range(count):
        outcome.flags |= flags[j]
    judge_outcome(solver, outcome)
