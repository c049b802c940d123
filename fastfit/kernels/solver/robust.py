"""The solver under a loss other than the square: a series of minimisations, each at one bend.

An M-estimator alternates them with estimates of the scale. Least absolute deviations follows the
minimum of a smoothed |r| as the smoothing goes to zero, as an interior-point method follows its
central path.
A last pass takes the unweighted curvature and the moments of ψ for the errors.
"""

import math

from ...compiler.build import kernel
from ...compiler.primitives import larger, smaller, whole_part
from ...records.layouts import ABSOLUTE, ARCTAN, CAUCHY, GRAM, HUBER, MEDIAN, POISSON, SOFT_L1, SQUARED, TUKEY, Solver
from ...records.scaling import GLANCE, INSPECTION, MIDDLE, NORMAL_MEDIAN
from ...records.status import CONVERGED, MAX_ITERATIONS, NOT_FINITE, RUNNING, STALLED
from ..reduce.passes import system_of
from ..reduce.ranks import fitted_zeros
from .counts import advance_counts
from .levenberg_marquardt import finish, search
from .memory import copy, scaling_at, unit_variance
from .review import ask_again, review
from .stages import FOLLOWING, MINIMISING, NARROWING, STARTING, SURVEYING, extrapolate, minimise_at
from .step import is_short
from .tied_errors import felt_step, is_coarse, is_outweighed, take_weighted, widen_errors

HUBER_TUNING = 1.345
ROUGH = 0.3  # the tolerance of a fit that is only a start for another loss
FAIR = 1e-4  # and of one that only gives the scale of a few points, which is far less certain than that
NEARLY_NEWTON = 0.1  # the least curvature with which to leave a minimum for a new loss or scale
COLLAPSED = 1.0 / 16.0  # steps: with a median below this, the curve has settled on the readings' levels


@kernel
def least_scale(solver: Solver) -> float:
    """Below this, residuals are rounding errors."""
    return 10.0 * math.sqrt(solver.rounding_square / solver.used) + 1e-140


@kernel
def owes_zeros(solver: Solver) -> bool:
    """Whether the scale is yet to be taken again, without the residuals that the fit sets to zero."""
    skipped = scaling_at(solver.scaling).skipped
    return solver.settings.scale == 0.0 and skipped != fitted_zeros(whole_part(solver.used), solver.free)


@kernel
def stage_tolerance(solver: Solver) -> float:
    if owes_zeros(solver):
        return larger(FAIR, solver.settings.tolerance)
    return solver.settings.tolerance if solver.request.loss == solver.settings.loss else ROUGH


@kernel
def minimise_at_scale(solver: Solver, tolerance: float) -> int:
    settings = solver.settings
    tuning = settings.tuning if solver.request.loss == settings.loss else HUBER_TUNING
    return minimise_at(solver, tuning * solver.scale, larger(tolerance, stage_tolerance(solver)))


@kernel
def ask(solver: Solver, question: int) -> int:
    scaling_at(solver.scaling).question, solver.request.kind = question, MEDIAN
    return ask_again(solver)


@kernel
def ask_median(solver: Solver) -> int:
    """A scale that leaves out the fitted zeros resists outliers less, so it comes last unless they are the majority."""
    scaling, used = scaling_at(solver.scaling), whole_part(solver.used)
    skips = scaling.final or used < 2 * solver.free or solver.settings.loss == ABSOLUTE
    scaling.skipped = fitted_zeros(used, solver.free) if skips else 0
    return ask(solver, MIDDLE)


@kernel
def noise_scale(solver: Solver) -> float:
    """The normalised median of |r|, which neither rounding nor a plateau may pull down."""
    scaling = scaling_at(solver.scaling)
    shrinkage = math.sqrt(larger(solver.used - solver.free, 1.0) / solver.used) if scaling.final else 1.0
    median = larger(scaling.median / shrinkage, larger(scaling.floor, scaling.clear_median))
    return larger(median / NORMAL_MEDIAN, least_scale(solver))


@kernel
def admit_rounding(solver: Solver) -> bool:
    """Keep the median above half a step from now on, if that changes it."""
    scaling = scaling_at(solver.scaling)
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
        solver.weighted[j] = solver.squares[j] * solver.used / solver.current.slope
    solver.settled, solver.request.weigh = 1, 0
    return minimise_at(solver, solver.request.bend, 0.0)


@kernel
def forget_scales(solver: Solver) -> None:
    scaling = scaling_at(solver.scaling)
    scaling.change = 0.0
    scaling.low, scaling.high = 0.0, math.inf


@kernel
def end_stage(solver: Solver) -> int:
    """The minimum is found and the scale has settled: go on from Huber's loss to the one asked for, or end."""
    if solver.request.loss == solver.settings.loss:
        unseen = solver.settings.scale and solver.settings.with_errors
        return ask(solver, GLANCE) if unseen else ask_moments(solver)
    solver.request.loss = solver.settings.loss
    forget_scales(solver)
    solver.request.least_curvature = NEARLY_NEWTON
    return minimise_at_scale(solver, 0.0 if solver.settings.scale else ROUGH)


@kernel
def choose_pace(solver: Solver, gap: float) -> float:
    """The share of the gap between the scale and its target to close, by a cautious secant rule."""
    scaling = scaling_at(solver.scaling)
    last, pace = scaling.change, 1.0
    if abs(gap) < 0.2 * solver.scale and last != 0.0:
        pace = scaling.pace * (smaller(last / (last - gap), 3.0) if gap / last < 1.0 else 1.5)
        pace = smaller(pace, 1e4)
    if abs(gap) > 10.0 * solver.tolerance * solver.scale:  # its sign is then beyond doubt
        scaling.low, scaling.high = (solver.scale, scaling.high) if gap > 0.0 else (scaling.low, solver.scale)
    # Where the fit jumps between minima no scale equals its own MAD, and halving finds the jump.
    if not scaling.low < solver.scale + pace * gap < scaling.high and scaling.high < math.inf and gap:
        pace = (0.5 * (scaling.low + scaling.high) - solver.scale) / gap
    return pace


@kernel
def rescale(solver: Solver) -> int:
    """One step toward the scale that equals the normalised MAD of its own fit."""
    scaling, target, wanted = scaling_at(solver.scaling), noise_scale(solver), stage_tolerance(solver)
    is_start = solver.request.loss != solver.settings.loss and not owes_zeros(solver)
    if is_start and target > (1.0 + ROUGH) * solver.scale:  # a start need not find such a jump
        solver.scale = target
        return end_stage(solver)
    gap = target - solver.scale
    pace = choose_pace(solver, gap)
    if solver.tolerance <= wanted and (abs(gap * pace) <= wanted * solver.scale or abs(gap) <= least_scale(solver)):
        if owes_zeros(solver):
            scaling.final = 1
            return ask_median(solver)
        if is_start or not admit_rounding(solver):
            return end_stage(solver)
        target = noise_scale(solver)
        gap, pace = target - solver.scale, 1.0
    if abs(gap) > 0.2 * solver.scale:
        solver.request.least_curvature, solver.lenient = NEARLY_NEWTON, 0
    change = abs(gap) / solver.scale
    solver.scale = larger(solver.scale + pace * gap, smaller(target, 0.5 * solver.scale))
    scaling.change, scaling.pace = gap if change < 0.2 else 0.0, pace
    return minimise_at_scale(solver, 0.0 if abs(pace) * change < 1e-4 else smaller(0.01 * change, 0.1))


@kernel
def is_sharp(solver: Solver, margin: float) -> bool:
    """Whether the smoothing leaves an error in Σ|r| below a part in 1e9. Only about ``free`` points feel it."""
    enough = margin * solver.scale * smaller(1e-9 * solver.used / larger(1.0 * solver.free, 1.0), 1e-7)
    return solver.request.bend <= larger(enough, 100.0 * least_scale(solver))


@kernel
def narrow(solver: Solver) -> int:
    solver.lenient = 0
    minimise_at(solver, NARROWING * solver.request.bend, 0.1)
    extrapolate(solver, NARROWING)
    return RUNNING


@kernel
def take_median(solver: Solver) -> int:
    scaling = scaling_at(solver.scaling)
    absolute = solver.settings.loss == ABSOLUTE
    if solver.settings.scale and not absolute:
        return ask_moments(solver)
    # An exact curve also misses its readings while outliers still pull it, so any other case waits for the end.
    last = scaling.final or (absolute and solver.stage != SURVEYING)
    if last or scaling.median <= COLLAPSED * scaling.step * scaling.weight:
        admit_rounding(solver)
    if solver.stage != SURVEYING and not last:
        return rescale(solver)
    solver.scale = noise_scale(solver)
    if scaling.final:
        solver.request.loss, solver.request.least_curvature = solver.settings.loss, NEARLY_NEWTON
        return minimise_at_scale(solver, 0.0)
    if solver.stage == SURVEYING:
        solver.stage, solver.request.loss = MINIMISING, first_loss(solver)
        return minimise_at(solver, solver.scale, 0.1) if absolute else minimise_at_scale(solver, 1.0)
    if not is_sharp(solver, 2.0):
        return narrow(solver)
    # Huber's ψ' counts the residuals in a window, which gives their density at zero.
    window = 1.5 * solver.scale * math.exp(-0.2 * math.log(solver.used))
    solver.request.loss, solver.request.bend = HUBER, larger(window, 0.5 * felt_step(solver))
    status = ask_moments(solver)
    extrapolate(solver, NARROWING / (1.0 - NARROWING))
    return status


@kernel
def take_answer(solver: Solver) -> int:
    """After the median comes one glance at the readings, and an inspection whenever their step could matter."""
    scaling = scaling_at(solver.scaling)
    if scaling.outweighed:
        solver.request.kind, solver.anchoring = GRAM, 0
        return widen_errors(solver)
    if scaling.question == MIDDLE:
        solver.iterations += 1
        if solver.iterations > solver.settings.max_iterations:
            return MAX_ITERATIONS
        if not scaling.median < 1e150:
            return back_off(solver)
        if scaling.coarsest != scaling.coarsest:
            return ask(solver, GLANCE)
    known = scaling.floor > 0.0 and scaling.coarsest < math.inf
    if scaling.question != INSPECTION and is_coarse(solver, scaling.coarsest) and not known:
        return ask(solver, INSPECTION)
    return take_median(solver)


@kernel
def forget_readings(solver: Solver) -> None:
    scaling = scaling_at(solver.scaling)
    scaling.median, scaling.coarsest = NORMAL_MEDIAN * solver.settings.scale, math.nan
    scaling.step = scaling.weight = scaling.least_median = scaling.floor = scaling.clear_median = 0.0
    scaling.misses = scaling.clear = scaling.skipped = scaling.final = scaling.outweighed = 0


@kernel
def first_loss(solver: Solver) -> int:
    """Losses with several minima start from Huber's, which has one."""
    loss = solver.settings.loss
    redescending = loss == TUKEY or loss == CAUCHY or loss == ARCTAN
    return HUBER if redescending and solver.settings.huber_first else SOFT_L1 if loss == ABSOLUTE else loss


@kernel
def set_out(solver: Solver) -> int:
    request, settings = solver.request, solver.settings
    solver.stage, request.least_curvature = MINIMISING, 1.0
    forget_scales(solver)
    forget_readings(solver)
    if settings.loss == POISSON:
        request.loss, request.bend, solver.variance_cap = POISSON, 0.0, 1.0
    elif settings.scale:
        request.loss, solver.scale = first_loss(solver), settings.scale
        minimise_at_scale(solver, 0.0)
    else:
        request.loss, solver.stage = SQUARED, SURVEYING
    return RUNNING


@kernel
def take_moments(solver: Solver) -> int:
    """The factor on (JᵀJ)⁻¹: 1/(2 density)² for |r|, else H1 of Huber, "Robust Statistics" (1981), 7.6."""
    sums, points, free = solver.current, solver.used, solver.free
    if solver.settings.loss == ABSOLUTE:
        sparsity = solver.request.bend * (points - free) / larger(sums.slope - free, 1.0)
        solver.variance = sparsity * sparsity
        if points - free < 3.0:  # one or two residuals have no density, and neither can be called an outlier
            squares = system_of(sums, solver.count)[solver.count, solver.count]
            solver.variance = larger(solver.variance, squares / (points - free))
    else:
        mean = sums.slope / points
        correction = 1.0 + free / points * (sums.slope_square / points - mean * mean) / (mean * mean)
        solver.variance = correction * correction * sums.influence / (points - free) / (mean * mean)
        solver.variance = solver.variance if mean > 0.0 else math.inf
    solver.cut = 1  # the factor is out of date
    status = finish(solver)
    if status == CONVERGED and is_outweighed(solver):
        scaling_at(solver.scaling).outweighed = 1
        return ask(solver, INSPECTION)
    return widen_errors(solver) if status == CONVERGED else status


@kernel
def adapt_curvature(solver: Solver) -> None:
    """Move from IRLS toward Newton's method while steps gain what they predict, and back when they do not."""
    request = solver.request
    if solver.ratio < 0.25:
        request.least_curvature = smaller(10.0 * request.least_curvature, 1.0)
    elif solver.damping == 0.0:
        request.least_curvature = larger(0.1 * request.least_curvature, 1e-6)


@kernel
def is_worth_taking(solver: Solver) -> bool:
    """Whether a minimisation's last step, which no pass has seen, is neither a blind leap nor negligible.

    The next pass at an unchanged point needs no new derivatives of a model that is not compiled.
    """
    tolerance = solver.settings.tolerance
    needed = not 4.0 * solver.noise < solver.gain <= tolerance * tolerance * unit_variance(solver)
    return solver.job.linear != 0 or (needed and is_short(solver, 0.5))


@kernel
def back_off(solver: Solver) -> int:
    """An extrapolation, or a last step that no pass had seen, has left the model's domain."""
    if solver.stage == FOLLOWING:
        solver.stage = MINIMISING
        return ask_again(solver)
    moved = False
    for j in range(solver.count):
        moved |= solver.params[j] != solver.evaluated[j]
        solver.params[j] = solver.evaluated[j]
    return ask_again(solver) if moved else STALLED


@kernel
def advance_robustly(solver: Solver) -> int:
    settings = solver.settings
    if solver.stage == STARTING:
        return set_out(solver)
    if settings.loss == POISSON:
        return advance_counts(solver)
    if solver.request.kind == MEDIAN:
        return take_answer(solver)
    if solver.request.loss < 0:
        return take_weighted(solver)
    status = review(solver)
    if status == NOT_FINITE and solver.objective < math.inf:
        return back_off(solver)
    copy(solver.params, solver.evaluated, solver.count)
    if status == RUNNING and solver.stage == SURVEYING:
        return ask_median(solver)
    if status == RUNNING and solver.settled:
        return take_moments(solver)
    status = search(solver, status)
    if status == RUNNING:
        adapt_curvature(solver)
    if status == CONVERGED and solver.unevaluated != 0.0 and not is_worth_taking(solver):
        copy(solver.evaluated, solver.params, solver.count)
        solver.unevaluated = 0.0
    if settings.loss == ABSOLUTE and (status == CONVERGED or (status == STALLED and is_sharp(solver, 1e3))):
        return ask_median(solver) if is_sharp(solver, 1.0) else narrow(solver)
    if status == CONVERGED:
        return end_stage(solver) if settings.scale or scaling_at(solver.scaling).final else ask_median(solver)
    return status
