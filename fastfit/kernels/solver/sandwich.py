"""Covariances of the form H⁻¹VH⁻¹, for a quantile and for an MM-estimate. Each of H and V takes a pass.

All is done on M = G⁻¹H, with G = JᵀJ, which is near the identity however the parameters are scaled. What the result
adds to the pooled covariance is left in ``solver.spare``, as `tied_errors` leaves its own parts.
"""

import math

from ...compiler.build import kernel
from ...compiler.primitives import larger, matrix_at, scratch, smaller
from ...records.scaling import INFLUENCE, S_TUNING, SLOPE, WINDOW
from ...records.solver_state import Solver
from ...records.structures import Matrix
from ..reduce.passes import less_dot, system_of
from ..reduce.sandwich_rows import SLOPE_PER_WEIGHT
from .covariance import is_at_bound
from .stages import M_STEP, ask_weighted, balance

UNEVEN = 1.5  # times what chance gives on normal predictors: a departure of M from the identity that is believed
IN_WINDOW = 40.0  # points for each parameter, up to which it is widened
MOST_SHARE = 0.7  # of the points in the window, if it is only guessed from a narrower one
LEAST_PIVOT = 1e-8  # of M, where no point near the curve bears on a parameter. Its error is then vast
MOST_INFLATION = 1e13  # of a variance, beyond which M has no digits left
# Up to the less of these a linear model's errors are `lmrob`'s. Two points alone on a level have a leverage of a half.
HIGH_LEVERAGE, TIMES_MEAN_LEVERAGE = 0.45, 3.0


@kernel
def multiply(left: Matrix, right: Matrix, product: Matrix, count: int) -> None:
    """The product of ``left`` and the transpose of ``right``."""
    for i in range(count):
        for j in range(count):
            product[i, j] = -less_dot(0.0, left[i], right[j], 0, count)


@kernel
def weighted_gram(solver: Solver, gram: Matrix) -> None:
    """Both triangles of the last pass's."""
    weighted = system_of(solver.fresh, solver.count)
    for i in range(solver.count):
        for j in range(solver.count):
            gram[i, j] = weighted[i, j] if j <= i else weighted[j, i]


@kernel
def prior_curvature(solver: Solver, j: int, variance: float) -> float:
    weight = solver.settings.priors[j].weight if solver.settings.prior_hook else 0.0
    return variance * weight * weight if weight else 0.0


@kernel
def invert_bread(solver: Solver, mixing: Matrix, bread: Matrix) -> None:
    """M⁻¹G⁻¹, which is H⁻¹, by Gauss-Jordan elimination. M is destroyed. Fixed parameters keep their zeros."""
    count, inverse = solver.count, solver.factor.inverse
    for i in range(count):
        for j in range(count):
            bread[i, j] = inverse[i, j]
    for k in range(count):
        pivot = mixing[k, k] if abs(mixing[k, k]) > LEAST_PIVOT else LEAST_PIVOT
        for j in range(count):
            mixing[k, j], bread[k, j] = mixing[k, j] / pivot, bread[k, j] / pivot
        for i in range(count):
            share = mixing[i, k] if i != k and inverse[k, k] != 0.0 else 0.0
            for j in range(count):
                mixing[i, j] -= share * mixing[k, j]
                bread[i, j] -= share * bread[k, j]


@kernel
def adopt_covariance(solver: Solver, covariance: Matrix, factor: float) -> None:
    """Unless it has a variance that is not positive."""
    inverse = solver.factor.inverse
    for j in range(solver.count):
        if inverse[j, j] != 0.0 and not 0.0 < covariance[j, j] < math.inf:
            return
    for i in range(solver.count):
        for j in range(i + 1):
            solver.spare[i, j] += factor * covariance[i, j] - solver.errors.variance * inverse[i, j]


@kernel
def wants_sandwich(solver: Solver) -> bool:
    """Plateaus have a sandwich of their own."""
    estimated = solver.settings.quantile != 0.0 or solver.path.stage == M_STEP
    sound = solver.factor.inflation < MOST_INFLATION and 0.0 < solver.errors.variance < math.inf
    return estimated and sound and solver.scaling.clear == 0


@kernel
def ask_bread(solver: Solver) -> int:
    """A tail may have too few points to show how their density varies, and then needs a wider window for that."""
    request = solver.request
    if solver.path.stage == M_STEP:
        request.at_bound = 0
        for j in range(solver.count):
            request.at_bound |= is_at_bound(solver, j)
        return ask_weighted(solver, SLOPE, request.bend)
    widening = smaller(larger(IN_WINDOW * solver.free / solver.current.slope, 1.0), 1.0 / balance(request))
    request.least_curvature = smaller(widening * solver.current.slope / solver.data.used, MOST_SHARE)
    return ask_weighted(solver, WINDOW, widening * request.bend)


@kernel
def take_window(solver: Solver) -> None:
    """Powell's sandwich (1991), if the density of the residuals at zero differs from point to point."""
    count, inverse, share = solver.count, solver.factor.inverse, solver.fresh.slope / solver.data.used
    room = matrix_at(scratch(8 * 3 * count * count), 3 * count, count)
    gram, mixing = matrix_at(room.address, count, count), matrix_at(room[count].address, count, count)
    bread, departure = matrix_at(room[2 * count].address, count, count), 0.0
    weighted_gram(solver, gram)
    for j in range(count):
        gram[j, j] += share * prior_curvature(solver, j, solver.priors.error_variance)
    multiply(inverse, gram, mixing, count)
    for i in range(count):
        for j in range(count):
            mixing[i, j] = mixing[i, j] / share if inverse[i, i] != 0.0 else 1.0 * (i == j)
    for i in range(count):
        for j in range(count):
            departure += (mixing[i, j] - (i == j)) * (mixing[j, i] - (i == j))
    chance = larger(1.0 - share, 1.0 - MOST_SHARE) * solver.free * (solver.free + 1.0) / solver.fresh.slope
    if not departure > UNEVEN * chance:
        return
    invert_bread(solver, mixing, bread)
    unweighted_gram(solver, gram)
    multiply(bread, gram, mixing, count)
    multiply(mixing, bread, gram, count)
    adopt_covariance(solver, gram, solver.errors.variance)


@kernel
def unweighted_gram(solver: Solver, gram: Matrix) -> None:
    """G, from the pass that gave the pooled covariance."""
    system = system_of(solver.current, solver.count)
    for i in range(solver.count):
        for j in range(i + 1):
            product = -less_dot(0.0, system[i], system[j], 0, j + 1) if solver.triangular else system[i, j]
            gram[i, j] = gram[j, i] = product


@kernel
def take_slopes(solver: Solver) -> int:
    """Keep H⁻¹, and in ``solver.step`` how the estimate moves with the scale. Ask for V."""
    count, inverse, request, bread = solver.count, solver.factor.inverse, solver.request, solver.factor.triangle
    gram = matrix_at(scratch(8 * count * count), count, count)
    mixing = matrix_at(scratch(8 * count * count), count, count)
    weighted_gram(solver, gram)
    for j in range(count):
        gram[j, j] += prior_curvature(solver, j, solver.priors.variance + solver.priors.error_variance)
    multiply(inverse, gram, mixing, count)
    for j in range(count):
        mixing[j, j] = mixing[j, j] - 1.0 if inverse[j, j] != 0.0 else 1.0
        solver.path.waypoint[j] = solver.params[j] - solver.path.waypoint[j]
    invert_bread(solver, mixing, bread)
    for j in range(count):
        solver.step[j] = -less_dot(0.0, bread[j], system_of(solver.fresh, count)[count], 0, count)
    request.shift, request.inverse = solver.path.waypoint.address, inverse.address
    request.earlier_bend = S_TUNING * solver.robust.scale
    high = smaller(HIGH_LEVERAGE, TIMES_MEAN_LEVERAGE * solver.free * SLOPE_PER_WEIGHT / solver.current.slope)
    request.least_leverage = high if solver.job.linear else 0.0
    request.variance = solver.current.influence / (solver.data.used - solver.free)
    return ask_weighted(solver, INFLUENCE, request.bend)


@kernel
def take_influence(solver: Solver) -> None:
    """The covariance of Croux, Dhaene and Hoorelbeke (2003), which allows for the error of the scale, as `lmrob`'s.

    A curve's parameters often rest on few of its points, and its errors then cover only if they are widened.
    """
    count, sums, bread, drift, cross = solver.count, solver.fresh, solver.factor.triangle, solver.step, solver.work
    gram = matrix_at(scratch(8 * count * count), count, count)
    part = matrix_at(scratch(8 * count * count), count, count)
    drifts = sums.slope > 0.0 and solver.scaling.floor == 0.0  # a scale that rounding has set is not the S-step's
    weighted_gram(solver, gram)
    for j in range(count):
        gram[j, j] += prior_curvature(solver, j, solver.priors.variance * solver.priors.variance)
        drift[j] = drift[j] / sums.slope if drifts else 0.0
        cross[j] = -less_dot(0.0, bread[j], system_of(sums, count)[count], 0, count)
    multiply(bread, gram, part, count)
    multiply(part, bread, gram, count)
    for i in range(count):
        for j in range(count):
            gram[i, j] += sums.influence * drift[i] * drift[j] - drift[i] * cross[j] - cross[i] * drift[j]
    shortage = 1.0 if solver.job.linear else solver.data.used / (solver.data.used - solver.free)
    adopt_covariance(solver, gram, shortage)
