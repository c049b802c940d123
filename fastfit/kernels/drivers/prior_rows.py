"""Priors, as further measurements that join the sums of every pass before the solver sees them.

Their errors are absolute, while the sums are in units of the data's ``sigma``. So a prior is weighed by the variance of
a point. If that is not known, the fit is repeated until the variance that it was given is the one that it leaves.
"""

import math

from ...compiler.build import kernel
from ...compiler.primitives import larger, matrix_at, scratch, zero_bytes
from ...records.layouts import (
    ABSOLUTE,
    AFTER_PASS,
    AT_MINIMUM,
    GRAM,
    MEDIAN,
    POISSON,
    QR,
    SOFT_L1,
    SQUARED,
    Outcome,
    Sums,
)
from ...records.limits import FEWEST_DOF, LEAST_NOISE, LEAST_VARIANCE, SETTLED, SWUNG
from ...records.scaling import SCATTER
from ...records.solver_state import Solver
from ...records.structures import Vector
from ..reduce.blocks import padded
from ..reduce.passes import absorb, system_of
from ..solver.covariance import chi_square, invert
from ..solver.memory import is_free
from ..solver.outcomes import outcome_of


@kernel
def is_robust(solver: Solver) -> bool:
    return solver.settings.loss != SQUARED and solver.settings.loss != POISSON


@kernel
def counted_priors(solver: Solver) -> int:
    number = 0
    for j in range(solver.count):
        number += solver.settings.priors[j].weight != 0.0 and is_free(solver, j)
    return number


@kernel
def prior_squares(solver: Solver, params: Vector) -> float:
    squares = 0.0
    for j in range(solver.count):
        prior = solver.settings.priors[j]
        squares += ((prior.mean - params[j]) * prior.weight) * ((prior.mean - params[j]) * prior.weight)
    return squares


@kernel
def weight_in_pass(solver: Solver) -> float:
    """What a rise of 1 in χ² is worth in the sums that were asked for."""
    request, priors = solver.request, solver.priors
    if request.loss < 0:  # the weights of a wave have a mean of a half, and a sandwich adds its own priors
        return 0.0 if request.loss <= SCATTER else 0.5 * priors.error_variance
    if not request.weigh:  # the pass from which a robust fit takes its errors
        return priors.error_variance
    if solver.settings.loss == ABSOLUTE and request.loss == SOFT_L1:  # whose cost is 2 bend |r|
        return request.bend * math.sqrt(priors.variance)
    return priors.variance


@kernel
def take_survey(solver: Solver, sums: Sums) -> None:
    """Make a first guess at the variance. A robust loss counts residuals to find its median, so it counts no prior."""
    priors, settings = solver.priors, solver.settings
    priors.least = LEAST_NOISE * (sums.spread + sums.weight * sums.mean * sums.mean) / sums.used + LEAST_VARIANCE
    if not priors.repeats:
        guess = settings.scale * settings.scale if settings.scale else larger(sums.cost / sums.used, priors.least)
        priors.variance = priors.error_variance = settings.prior_variance if settings.prior_variance else guess
    if sums.used > 0.0 and not is_robust(solver):
        sums.used += counted_priors(solver)


@kernel
def add_priors(solver: Solver) -> None:
    sums, count, kind = solver.fresh, solver.count, solver.request.kind
    if kind == MEDIAN:
        return
    if solver.request.survey:
        take_survey(solver, sums)
    system, factor = system_of(sums, count), weight_in_pass(solver)
    for j in range(count):
        prior = solver.settings.priors[j]
        system[count, j] += factor * prior.weight * prior.weight * (prior.mean - solver.trial[j])
        system[j, j] += factor * prior.weight * prior.weight if kind == GRAM else 0.0
    if kind == QR:
        columns = matrix_at(scratch(8 * count * padded(count)), count, padded(count))
        zero_bytes(columns.address, 8 * count * columns.stride)
        for j in range(count):
            columns[j, j] = math.sqrt(factor) * solver.settings.priors[j].weight
        absorb(solver.job.lapack, system, columns, count, columns.stride)
    squares = factor * prior_squares(solver, solver.trial)
    system[count, count] += squares
    sums.cost += squares


@kernel
def data_variance(solver: Solver) -> float:
    """χ² of the data over their own degrees of freedom: what a prior determines does not use up a point (REML)."""
    variance, dof = solver.priors.variance, solver.data.used - counted_priors(solver) - solver.free
    if not solver.settings.with_errors:
        invert(solver, True)
    for j in range(solver.count):
        weight = solver.settings.priors[j].weight
        dof += variance * weight * weight * solver.factor.inverse[j, j]
    solver.priors.unknown = dof < FEWEST_DOF
    squares = chi_square(solver) - variance * prior_squares(solver, solver.params)
    return variance if solver.priors.unknown else squares / dof


@kernel
def revise_variance(solver: Solver) -> bool:
    """At a minimum: whether the variance has changed enough to call for another."""
    priors, settings = solver.priors, solver.settings
    variance = solver.robust.scale * solver.robust.scale if is_robust(solver) else data_variance(solver)
    variance = error_variance = larger(variance, priors.least)
    if is_robust(solver) and settings.with_errors and solver.errors.variance < math.inf:
        error_variance = larger(solver.errors.variance, priors.least)
    first, second = math.log(variance / priors.variance), math.log(error_variance / priors.error_variance)
    if not priors.repeats:
        priors.change, priors.slack = 0.0, SETTLED * settings.tolerance
    priors.slack *= SWUNG if (first + second) * priors.change < -0.5 * priors.change * priors.change else 1.0
    priors.change = first + second
    if not abs(first) + abs(second) > priors.slack:
        return False
    priors.variance, priors.error_variance = variance, error_variance
    return True


@kernel
def report_priors(solver: Solver, outcome: Outcome) -> None:
    """A prior counts in χ² and in the degrees of freedom, but not among the points, nor in R²."""
    priors, settings = solver.priors, solver.settings
    outcome.iterations += priors.steps
    if is_robust(solver):
        outcome.dof += counted_priors(solver)
    elif outcome.used:
        outcome.used -= counted_priors(solver)
    if settings.loss != POISSON:
        outcome.squares = larger(outcome.chi2 - weight_in_pass(solver) * prior_squares(solver, solver.params), 0.0)
    if settings.loss == SQUARED and not settings.prior_variance:
        outcome.variance = math.inf if priors.unknown else priors.variance
        outcome.dof = 0.0 if priors.unknown else outcome.dof


@kernel
def heed_priors(solver: Solver, moment: int) -> int:
    """Returns whether the fit must be repeated."""
    if moment == AT_MINIMUM:
        return solver.settings.prior_variance == 0.0 and revise_variance(solver)
    if moment == AFTER_PASS:
        add_priors(solver)
    else:
        report_priors(solver, outcome_of(solver.job, solver.priors.row))
    return 0
