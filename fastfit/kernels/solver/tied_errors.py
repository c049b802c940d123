"""What rounded readings and plateaus add to the covariance of a robust fit. Each part takes a pass of its own.

Points on a plateau show none of the noise of the others, so each parameter takes its error from the points that
determine it: White's sandwich. And where the curve is flat, rounding errs the same way at every point, which no
number of points averages out. With G = JᵀJ, and G' the same with each row weighted by a wave whose period is the
step, G⁻¹G' picks out the combinations of parameters that move such stretches.
"""

import math

from ...compiler.build import kernel
from ...compiler.primitives import larger, matrix_at, scratch
from ...records.layouts import ABSOLUTE
from ...records.scaling import INFLUENCE, NORMAL_MEDIAN, OFF_LEVEL, ON_LEVEL, PINNED, SCATTER, SLOPE, WINDOW
from ...records.solver_state import Solver
from ...records.status import CONVERGED
from .memory import fill
from .sandwich import ask_bread, multiply, take_influence, take_slopes, take_window, wants_sandwich, weighted_gram
from .stages import ask_weighted, balance

UNIFORM = 12.0  # a squared step over the variance of rounding to it
COARSE = 0.8  # medians of |r|. A finer step does not show in a fit whose loss bends at the scale
OUTWEIGHED = 0.4  # the weight of the points that determine a parameter, beside that of all
WINSORISED = 3.0  # scales, at which a residual is capped in the sandwich
LEAST_POOLED = 0.25  # of the pooled variance, which stays however many points tie
LEAST_SHIFT = 0.06  # steps: the bias that a loss's bend leaves on levels, however well the noise dithers them
MEDIAN_STICKING = 1.2  # above 1, since noise can tip a median to the further of two levels
DITHERED = 0.01  # squared steps of scatter beyond that of two levels, which halve the bias of rounding


@kernel
def is_coarse(solver: Solver, step: float) -> bool:
    """Whether a weighted step shows in the fit. A median sticks to a level however many levels the noise spans."""
    median = solver.scaling.median
    return step * math.sqrt(solver.data.used) > median if solver.settings.loss == ABSOLUTE else step > COARSE * median


@kernel
def felt_step(solver: Solver) -> float:
    """The weighted step, if the errors must allow for it; or 0."""
    scaling = solver.scaling
    step = scaling.step * scaling.weight
    return step if scaling.misses and is_coarse(solver, step) else 0.0


@kernel
def is_outweighed(solver: Solver) -> bool:
    """Whether the loss took most of the points that determine some parameter for outliers, and no tie says why."""
    scaling, found = solver.scaling, solver.settings.loss == ABSOLUTE  # whose weights cannot tell
    found |= solver.request.rejects != 0 and solver.job.linear == 0  # nor can sums that lack the rejected points
    for j in range(solver.count):
        free = solver.active.lower[j] < solver.active.upper[j]
        found |= free and solver.errors.weighted[j] < OUTWEIGHED * solver.squares[j]
    return found and not (scaling.clear or scaling.floor or solver.settings.quantile)  # which has its own sandwich


@kernel
def add_covariance(solver: Solver, factor: float, wave: bool) -> None:
    """Add that much of G⁻¹G'G⁻¹ to ``solver.spare``; or for a wave, of MG⁻¹Mᵀ with M = 2G⁻¹G' - I."""
    count, inverse = solver.count, solver.factor.inverse
    size = 8 * count * count
    mixing, whole = matrix_at(scratch(size), count, count), matrix_at(scratch(size), count, count)
    part = matrix_at(scratch(size), count, count)
    weighted_gram(solver, part)
    multiply(inverse, part, mixing, count)
    for i in range(count if wave else 0):
        for j in range(count):
            mixing[i, j] = 2.0 * mixing[i, j] - (i == j) + inverse[i, j] * solver.ridge[j]
    multiply(mixing, inverse, part, count)
    multiply(part, mixing, whole, count)
    for i in range(count):
        for j in range(i + 1):
            solver.spare[i, j] += factor * (whole[i, j] if wave else part[i, j])


@kernel
def take_levels(solver: Solver) -> None:
    """How far rounding may shift a flat stretch, and how much noise it hides, from the pass `ON_LEVEL`.

    A loss that bends within a step leaves the curve anywhere within half a step of the truth. So does noise too
    small to reach a third level, unless the curve lies halfway between two.
    """
    errors, sums, step, absolute = solver.errors, solver.fresh, felt_step(solver), solver.settings.loss == ABSOLUTE
    nearness = sums.slope / solver.data.used  # 1 on a level and 0 halfway
    sticking = MEDIAN_STICKING if absolute else 1.0 - 2.0 * NORMAL_MEDIAN * solver.robust.scale / step
    undithered = nearness / (1.0 + larger(sums.influence / solver.data.used, 0.0) / DITHERED)
    share = larger(sticking, undithered)
    errors.locking = step * step * (share * share / UNIFORM + LEAST_SHIFT * LEAST_SHIFT)
    errors.flat = larger(2.0 * nearness - 1.0, 0.0)
    if not absolute:
        errors.variance += step * step / UNIFORM * larger(errors.flat, sticking)


@kernel
def take_scatter(solver: Solver) -> None:
    """The sandwich stands in for the tied points' share of the pooled variance. It has few degrees of freedom."""
    scaling = solver.scaling
    shortage = scaling.clear / larger(1.0 * scaling.clear - solver.free, 0.5 * scaling.clear)
    like_median = solver.settings.loss == ABSOLUTE or scaling.outweighed != 0  # those points lie beyond the bend
    factor = 0.5 * math.pi / balance(solver.request) if like_median else 1.0  # roughly so for a quantile
    add_covariance(solver, shortage * shortage * factor, False)
    solver.errors.variance *= larger(1.0 - scaling.tied, LEAST_POOLED)


@kernel
def end_widening(solver: Solver) -> int:
    errors, request, inverse = solver.errors, solver.request, solver.factor.inverse
    request.loss, request.bend, request.weigh, solver.anchoring = errors.loss, errors.bend, 0, 0
    for i in range(solver.count if errors.variance > 0.0 else 0):
        for j in range(i + 1):
            inverse[i, j] = inverse[j, i] = inverse[i, j] + solver.spare[i, j] / errors.variance
    return CONVERGED


@kernel
def ask_levels(solver: Solver) -> int:
    return ask_weighted(solver, ON_LEVEL, solver.scaling.step) if felt_step(solver) else end_widening(solver)


@kernel
def widen_errors(solver: Solver) -> int:
    """Follows the inversion. Asks for the first of the passes, if the readings call for any."""
    scaling = solver.scaling
    if not (scaling.clear or felt_step(solver) or wants_sandwich(solver)):
        return CONVERGED
    solver.errors.loss, solver.errors.bend = solver.request.loss, solver.request.bend
    for i in range(solver.count):
        fill(solver.spare[i], 0.0, i + 1)
    if scaling.clear == 0:
        return ask_bread(solver) if wants_sandwich(solver) else ask_levels(solver)
    scale = larger(solver.robust.scale, larger(scaling.clear_median, 0.5 * felt_step(solver)) / NORMAL_MEDIAN)
    return ask_weighted(solver, SCATTER, WINSORISED * scale)


@kernel
def take_weighted(solver: Solver) -> int:
    weighting = solver.request.loss
    if weighting == SLOPE:
        return take_slopes(solver)
    if weighting == SCATTER:
        take_scatter(solver)
    elif weighting == WINDOW:
        take_window(solver)
    elif weighting == INFLUENCE:
        take_influence(solver)
    else:
        return take_wave(solver)
    return ask_levels(solver)


@kernel
def take_wave(solver: Solver) -> int:
    scaling, weighting = solver.scaling, solver.request.loss
    if weighting == ON_LEVEL:
        take_levels(solver)
    add_covariance(solver, solver.errors.locking * solver.data.used, True)
    if weighting == ON_LEVEL:
        return ask_weighted(solver, OFF_LEVEL, scaling.step)
    if weighting == OFF_LEVEL and solver.settings.loss == ABSOLUTE:
        # Slopes of 1/2 or 1/3 of a step pin a median too, and those waves miss them.
        solver.errors.locking *= (1.0 - solver.errors.flat) * (1.0 - solver.errors.flat)
        return ask_weighted(solver, PINNED, scaling.step)
    return end_widening(solver)
