"""The solver under a loss other than the square: a series of minimisations, each at one bend.

An M-estimator alternates them with estimates of the scale. Least absolute deviations follows the
minimum of a smoothed |r| as the smoothing goes to zero, as an interior-point method follows its
central path. A quantile tilts that loss. An MM-estimate takes its scale from `s_step`, and keeps it.
A last pass takes the unweighted curvature and the moments of ψ for the errors.
"""

import math

from ...compiler.build import kernel
from ...compiler.primitives import larger, smaller, whole_part, zero_bytes
from ...records.layouts import ABSOLUTE, ARCTAN, CAUCHY, GRAM, HUBER, MEDIAN, POISSON, SOFT_L1, SQUARED, TUKEY
from ...records.limits import SQUARABLE
from ...records.scaling import GLANCE, INSPECTION, MIDDLE, NORMAL_MEDIAN, S_ESTIMATE
from ...records.solver_state import Solver
from ...records.status import CONVERGED, MAX_ITERATIONS, NOT_FINITE, RUNNING, STALLED
from ..reduce.passes import system_of
from ..reduce.ranks import fitted_zeros
from . import tuning
from .counts import advance_counts
from .levenberg_marquardt import search
from .memory import SCALING_SIZE, copy, restore_weak, unit_variance
from .review import ask_again, review
from .s_step import begin_s_step, has_found_scale, takes_s_step
from .stages import (
    M_STEP,
    MINIMISING,
    S_STEP,
    STARTING,
    SURVEYING,
    back_off,
    balance,
    extrapolate,
    least_scale,
    minimise_at,
)
from .step import is_short
from .stopping import finish
from .tied_errors import felt_step, is_coarse, is_outweighed, take_weighted, widen_errors


@kernel
def owes_zeros(solver: Solver) -> bool:
    """Whether the scale is yet to be taken again, without the residuals that the fit sets to zero."""
    zeros = fitted_zeros(whole_part(solver.data.used), solver.free)
    return solver.settings.scale == 0.0 and solver.scaling.skipped != zeros


@kernel
def stage_tolerance(solver: Solver) -> float:
    if owes_zeros(solver):
        return larger(tuning.FAIR, solver.settings.tolerance)
    return solver.settings.tolerance if solver.request.loss == solver.settings.loss else tuning.ROUGH


@kernel
def minimise_at_scale(solver: Solver, tolerance: float) -> int:
    settings = solver.settings
    scales = settings.tuning if solver.request.loss == settings.loss else tuning.HUBER_TUNING
    return minimise_at(solver, scales * solver.robust.scale, larger(tolerance, stage_tolerance(solver)))


@kernel
def ask(solver: Solver, question: int) -> int:
    solver.scaling.question, solver.request.kind = question, MEDIAN
    return ask_again(solver)


@kernel
def ask_median(solver: Solver) -> int:
    """A scale that leaves out the fitted zeros resists outliers less, so it comes last unless they are the majority."""
    scaling, used = solver.scaling, whole_part(solver.data.used)
    skips = solver.robust.final or used < 2 * solver.free or solver.settings.loss == ABSOLUTE
    scaling.skipped = fitted_zeros(used, solver.free) if skips else 0
    return ask(solver, MIDDLE)


@kernel
def noise_scale(solver: Solver) -> float:
    """The normalised median of |r|, which neither rounding nor a plateau may pull down."""
    scaling, used = solver.scaling, solver.data.used
    shrinkage = math.sqrt(larger(used - solver.free, 1.0) / used) if solver.robust.final else 1.0
    median = larger(scaling.median / shrinkage, larger(scaling.floor, scaling.clear_median))
    return larger(median / NORMAL_MEDIAN, least_scale(solver))


@kernel
def admit_rounding(solver: Solver) -> bool:
    """Keep the median above half a step from now on, if that changes it."""
    scaling = solver.scaling
    rounded = scaling.floor == 0.0 and scaling.median < scaling.least_median
    if rounded:
        scaling.floor = scaling.least_median
        forget_scales(solver)
    return rounded


@kernel
def ask_moments(solver: Solver) -> int:
    if not solver.settings.with_errors:
        return CONVERGED
    for j in range(solver.count):
        solver.errors.weighted[j] = solver.squares[j] * solver.data.used / solver.current.slope
    solver.progress.settled, solver.request.weigh = 1, 0
    solver.request.rejects = solver.path.stage == M_STEP  # a point far out in x would seem to determine the curve
    return minimise_at(solver, solver.request.bend, 0.0)


@kernel
def forget_scales(solver: Solver) -> None:
    solver.robust.gap, solver.robust.low, solver.robust.high = 0.0, 0.0, math.inf


@kernel
def end_stage(solver: Solver) -> int:
    """The minimum is found and the scale has settled: go on from Huber's loss to the one asked for, or end."""
    if solver.request.loss == solver.settings.loss:
        unseen = solver.settings.scale and solver.settings.with_errors
        return ask(solver, GLANCE) if unseen else ask_moments(solver)
    solver.request.loss = solver.settings.loss
    forget_scales(solver)
    solver.request.least_curvature = tuning.NEARLY_NEWTON
    return minimise_at_scale(solver, 0.0 if solver.settings.scale else tuning.ROUGH)


@kernel
def choose_pace(solver: Solver, gap: float) -> float:
    """The share of the gap between the scale and its target to close, by a cautious secant rule."""
    robust, scale, last, pace = solver.robust, solver.robust.scale, solver.robust.gap, 1.0
    if abs(gap) < tuning.SMALL_CHANGE * scale and last != 0.0:
        factor = smaller(last / (last - gap), tuning.MOST_SECANT) if gap / last < 1.0 else tuning.NO_SECANT
        pace = smaller(robust.pace * factor, tuning.MOST_PACE)
    if abs(gap) > tuning.SURE_GAP * solver.progress.tolerance * scale:
        robust.low, robust.high = (scale, robust.high) if gap > 0.0 else (robust.low, scale)
    # Where the fit jumps between minima no scale equals its own MAD, and halving finds the jump.
    if not robust.low < scale + pace * gap < robust.high and robust.high < math.inf and gap:
        pace = (0.5 * (robust.low + robust.high) - scale) / gap
    return pace


@kernel
def rescale(solver: Solver) -> int:
    """One step toward the scale that equals the normalised MAD of its own fit."""
    robust, scale, target, wanted = solver.robust, solver.robust.scale, noise_scale(solver), stage_tolerance(solver)
    is_start = solver.request.loss != solver.settings.loss and not owes_zeros(solver)
    if is_start and target > (1.0 + tuning.ROUGH) * scale:  # a start need not find such a jump
        solver.robust.scale = target
        return end_stage(solver)
    gap = target - scale
    pace = choose_pace(solver, gap)
    if solver.progress.tolerance <= wanted and (abs(gap * pace) <= wanted * scale or abs(gap) <= least_scale(solver)):
        if owes_zeros(solver):
            solver.robust.final = 1
            return ask_median(solver)
        if is_start or not admit_rounding(solver):
            return end_stage(solver)
        target = noise_scale(solver)
        gap, pace = target - scale, 1.0
    change = abs(gap) / scale
    if change > tuning.SMALL_CHANGE:
        solver.request.least_curvature = tuning.NEARLY_NEWTON
        restore_weak(solver)
    robust.scale = larger(scale + pace * gap, smaller(target, tuning.MOST_FALL * scale))
    robust.gap, robust.pace = gap if change < tuning.SMALL_CHANGE else 0.0, pace
    tolerance = smaller(tuning.CHANGE_TOLERANCE * change, tuning.ON_PATH)
    return minimise_at_scale(solver, 0.0 if abs(pace) * change < tuning.LAST_CHANGE else tolerance)


@kernel
def is_sharp(solver: Solver, margin: float) -> bool:
    """Whether the smoothing leaves a negligible error in Σ|r|. Only about ``free`` points feel it."""
    scales = smaller(tuning.SHARP * solver.data.used / larger(1.0 * solver.free, 1.0), tuning.SHARP_SCALES)
    least = tuning.LEAST_SMOOTHING * least_scale(solver)
    return solver.request.bend <= larger(margin * solver.robust.scale * scales, least)


@kernel
def narrow(solver: Solver) -> int:
    restore_weak(solver)
    minimise_at(solver, tuning.NARROWING * solver.request.bend, tuning.ON_PATH)
    extrapolate(solver, tuning.NARROWING)
    return RUNNING


@kernel
def after_s_minimum(solver: Solver) -> int:
    """Once the scale is found, the readings are looked at as they would be after a median."""
    solver.iterations += 1
    if not has_found_scale(solver):
        return RUNNING if solver.iterations <= solver.settings.max_iterations else MAX_ITERATIONS
    if solver.settings.estimator == S_ESTIMATE:
        return CONVERGED
    solver.scaling.median = NORMAL_MEDIAN * solver.robust.scale
    return ask(solver, GLANCE)


@kernel
def begin_m_step(solver: Solver) -> int:
    admit_rounding(solver)
    solver.robust.scale, solver.path.stage = noise_scale(solver), M_STEP
    solver.robust.final, solver.request.least_curvature = 1, 1.0
    copy(solver.params, solver.path.waypoint, solver.count)
    restore_weak(solver)
    return minimise_at_scale(solver, 0.0)


@kernel
def set_out_at_scale(solver: Solver) -> int:
    """The survey has given the first one."""
    if takes_s_step(solver):
        return begin_s_step(solver)
    if solver.settings.estimator == S_ESTIMATE:
        return STALLED
    solver.path.stage, solver.request.loss = MINIMISING, first_loss(solver)
    if solver.settings.loss == ABSOLUTE:
        return minimise_at(solver, solver.robust.scale, tuning.ON_PATH)
    return minimise_at_scale(solver, 1.0)


@kernel
def take_median(solver: Solver) -> int:
    scaling, absolute = solver.scaling, solver.settings.loss == ABSOLUTE
    if solver.settings.scale and not absolute:
        return ask_moments(solver)
    # An exact curve also misses its readings while outliers still pull it, so any other case waits for the end.
    last = solver.robust.final or (absolute and solver.path.stage != SURVEYING)
    if last or scaling.median <= tuning.COLLAPSED * scaling.step * scaling.weight:
        admit_rounding(solver)
    if solver.path.stage != SURVEYING and not last:
        return rescale(solver)
    solver.robust.scale = noise_scale(solver)
    if solver.robust.final:
        solver.request.loss, solver.request.least_curvature = solver.settings.loss, tuning.NEARLY_NEWTON
        return minimise_at_scale(solver, 0.0)
    if solver.path.stage == SURVEYING:
        return set_out_at_scale(solver)
    if not (solver.settings.at_minimum or is_sharp(solver, tuning.STILL_SHARP)):
        return narrow(solver)
    # Huber's ψ' counts the residuals in a window, which gives their density at zero.
    window = tuning.WINDOW * solver.robust.scale * math.exp(tuning.WINDOW_POWER * math.log(solver.data.used))
    window *= balance(solver.request)  # in a tail the density changes sooner, and the scale is of uncentred residuals
    solver.request.loss, solver.request.bend = HUBER, larger(window, 0.5 * felt_step(solver))
    status = ask_moments(solver)
    extrapolate(solver, tuning.NARROWING / (1.0 - tuning.NARROWING))
    return status


@kernel
def take_answer(solver: Solver) -> int:
    """After the median comes one glance at the readings, and an inspection whenever their step could matter."""
    scaling = solver.scaling
    if scaling.outweighed:
        solver.request.kind, solver.anchoring = GRAM, 0
        return widen_errors(solver)
    if scaling.question == MIDDLE:
        solver.iterations += 1
        if solver.iterations > solver.settings.max_iterations:
            return MAX_ITERATIONS
        if not scaling.median < SQUARABLE:
            return back_off(solver)
        if scaling.coarsest != scaling.coarsest:
            return ask(solver, GLANCE)
    known = scaling.floor > 0.0 and scaling.coarsest < math.inf
    if scaling.question != INSPECTION and is_coarse(solver, scaling.coarsest) and not known:
        return ask(solver, INSPECTION)
    return begin_m_step(solver) if solver.path.stage == S_STEP else take_median(solver)


@kernel
def first_loss(solver: Solver) -> int:
    """Losses with several minima start from Huber's, which has one."""
    loss = solver.settings.loss
    redescending = loss == TUKEY or loss == CAUCHY or loss == ARCTAN
    return HUBER if redescending and solver.settings.huber_first else SOFT_L1 if loss == ABSOLUTE else loss


@kernel
def set_out(solver: Solver) -> int:
    request, settings = solver.request, solver.settings
    solver.path.stage, request.least_curvature = MINIMISING, 1.0
    request.rejects, request.tilt = 0, 2.0 * settings.quantile - 1.0 if settings.quantile else 0.0
    forget_scales(solver)
    zero_bytes(solver.scaling.address, SCALING_SIZE)
    solver.scaling.median, solver.scaling.coarsest, solver.robust.final = NORMAL_MEDIAN * settings.scale, math.nan, 0
    if settings.scale:
        request.loss, solver.robust.scale = first_loss(solver), settings.scale
        minimise_at_scale(solver, 0.0)
    else:
        request.loss, solver.path.stage = SQUARED, SURVEYING
    return RUNNING


@kernel
def take_moments(solver: Solver) -> int:
    """The factor on (JᵀJ)⁻¹: q(1 - q)/density² for a quantile, else H1 of Huber, "Robust Statistics" (1981), 7.6."""
    sums, points, free = solver.current, solver.data.used, solver.free
    if solver.settings.loss == ABSOLUTE:
        near, tilt = larger(sums.slope - free, 1.0), solver.request.tilt
        sparsity = solver.request.bend * (points - free) / near
        sparsity *= balance(solver.request) * (1.0 + tuning.FEW_IN_WINDOW * tilt * tilt / near)
        solver.errors.variance = sparsity * sparsity
        if points - free < 3.0:  # one or two residuals have no density, and neither can be called an outlier
            squares = system_of(sums, solver.count)[solver.count, solver.count]
            solver.errors.variance = larger(solver.errors.variance, squares / (points - free))
    else:
        mean = sums.slope / points
        correction = 1.0 + free / points * (sums.slope_square / points - mean * mean) / (mean * mean)
        solver.errors.variance = correction * correction * sums.influence / (points - free) / (mean * mean)
        solver.errors.variance = solver.errors.variance if mean > 0.0 else math.inf
    status = finish(solver, True)
    if status == CONVERGED and is_outweighed(solver):
        solver.scaling.outweighed = 1
        return ask(solver, INSPECTION)
    return widen_errors(solver) if status == CONVERGED else status


@kernel
def adapt_curvature(solver: Solver) -> None:
    """Move from IRLS toward Newton's method while steps gain what they predict, and back when they do not."""
    request = solver.request
    if solver.region.ratio < tuning.POOR:
        request.least_curvature = smaller(tuning.TO_IRLS * request.least_curvature, 1.0)
    elif solver.region.damping == 0.0:
        request.least_curvature = larger(tuning.TO_NEWTON * request.least_curvature, tuning.NEWTON)


@kernel
def is_worth_taking(solver: Solver) -> bool:
    """Whether a minimisation's last step, which no pass has seen, is neither a blind leap nor negligible.

    The next pass at an unchanged point needs no new derivatives of a model that is not compiled.
    """
    negligible = solver.settings.tolerance * solver.settings.tolerance * unit_variance(solver)
    needed = not tuning.NOISE_GAIN * solver.precision.noise < solver.progress.gain <= negligible
    return solver.job.linear != 0 or (needed and is_short(solver, tuning.BLIND_STEP))


@kernel
def after_minimum(solver: Solver) -> int:
    if solver.progress.unevaluated != 0.0 and not is_worth_taking(solver):
        copy(solver.progress.evaluated, solver.params, solver.count)
        solver.progress.unevaluated = 0.0
    if solver.path.stage == S_STEP:
        return after_s_minimum(solver)
    if solver.settings.loss == ABSOLUTE:
        return ask_median(solver) if is_sharp(solver, 1.0) else narrow(solver)
    return end_stage(solver) if solver.settings.scale or solver.robust.final else ask_median(solver)


@kernel
def minimise_robustly(solver: Solver) -> int:
    """Take in a pass of one minimisation."""
    status = review(solver)
    if status == NOT_FINITE and solver.objective < math.inf:
        return back_off(solver)
    copy(solver.params, solver.progress.evaluated, solver.count)
    if status == RUNNING and solver.path.stage == SURVEYING:
        solver.path.stage = MINIMISING if solver.settings.at_minimum else SURVEYING
        return ask_median(solver)
    if status == RUNNING and solver.progress.settled:
        return take_moments(solver)
    status = search(solver, status)
    if status == RUNNING:
        adapt_curvature(solver)
    if status == STALLED and solver.settings.loss == ABSOLUTE and is_sharp(solver, tuning.NEARLY_SHARP):
        return ask_median(solver) if is_sharp(solver, 1.0) else narrow(solver)
    return after_minimum(solver) if status == CONVERGED else status


@kernel
def advance_robustly(solver: Solver) -> int:
    if solver.settings.loss == POISSON:
        return advance_counts(solver)
    if solver.path.stage == STARTING:
        return set_out(solver)
    if solver.request.kind == MEDIAN:
        return take_answer(solver)
    return take_weighted(solver) if solver.request.loss < SQUARED else minimise_robustly(solver)
