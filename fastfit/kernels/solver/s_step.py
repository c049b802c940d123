"""The first step of an MM-estimate: the nearest minimum of the M-scale of the residuals (Rousseeuw and Yohai, 1984).

That scale s solves Σρ(r/s) = (n - p)/2, for a bisquare ρ that rises to 1. The solver minimises Σρ at one scale, and
Newton's method then corrects the scale. At a minimum, the parameters' own move does not enter its derivative.
"""

import math

from ...compiler.build import kernel
from ...compiler.primitives import larger, smaller
from ...records.layouts import TUKEY
from ...records.scaling import BREAKDOWN, M_ESTIMATE, NORMAL_MEDIAN, S_ESTIMATE, S_TUNING
from ...records.solver_state import Solver
from . import tuning
from .memory import fill
from .readings import TIED_SHARE
from .stages import S_STEP, least_scale, minimise_at

OVERSTATED = 1e4  # times the median residual: a rounding error that typical points cannot have


@kernel
def takes_s_step(solver: Solver) -> bool:
    """Not for a curve among plateaus: the least scale would be that of a flat line, which misses the whole peak."""
    on_plateaus = solver.scaling.tied >= TIED_SHARE and not solver.job.linear
    return solver.settings.estimator != M_ESTIMATE and solver.data.used > solver.free and not on_plateaus


@kernel
def begin_s_step(solver: Solver) -> int:
    """The survey weighed all points alike. Those far out in x overstate the parameters' effects, and their rounding."""
    scale = solver.scaling.median / NORMAL_MEDIAN
    solver.robust.scale = scale if 0.0 < OVERSTATED * scale < least_scale(solver) else solver.robust.scale
    fill(solver.region.metric, 0.0, solver.count)
    solver.path.stage, solver.request.loss = S_STEP, TUKEY
    return minimise_at(solver, S_TUNING * solver.robust.scale, tuning.ROUGH)


@kernel
def scale_factor(losses: float, squares: float, wanted: float, points: float) -> float:
    """Newton's step in the logarithm of the scale, from the bisquare's Σρ and Σψz in units of the bend.

    The scale falls faster than by half only if all that lies within the bend is far within it, as in an exact fit.
    """
    step = (3.0 * losses - wanted) / (6.0 * squares + 1e-300)
    least = smaller(tuning.MOST_FALL, tuning.FAR_WITHIN * math.sqrt(squares / points))
    return larger(math.exp(smaller(step, -math.log(tuning.MOST_FALL))), least)


@kernel
def has_found_scale(solver: Solver) -> bool:
    """At a minimum, correct the scale. Unless that was negligible, ask for the minimum at the new one."""
    sums, robust, bend, used = solver.current, solver.robust, solver.request.bend, solver.data.used
    losses = sums.slope_square - solver.progress.unevaluated / (bend * bend)
    factor, least = scale_factor(losses, sums.influence, BREAKDOWN * (used - solver.free), used), least_scale(solver)
    robust.low, robust.high = (robust.scale, robust.high) if factor > 1.0 else (robust.low, robust.scale)
    scale = larger(robust.scale * factor, least)
    if robust.gap * (factor - 1.0) < 0.0 and not robust.low < scale < robust.high:  # it swings about the root
        scale = math.sqrt(robust.low * robust.high)
    change, robust.gap, robust.scale = abs(scale / robust.scale - 1.0), factor - 1.0, scale
    wanted = tuning.ROUGH_SCALE if solver.settings.estimator == S_ESTIMATE else tuning.FAIR
    exact = factor < 1.0 and scale <= tuning.STILL_SHARP * least
    if exact or (change <= wanted and solver.progress.tolerance <= tuning.FOR_SCALE * wanted):
        return True
    tolerance = smaller(larger(change, tuning.FOR_SCALE * wanted), tuning.ROUGH)
    if tolerance < solver.progress.tolerance:  # a rougher minimum may have misled
        robust.low, robust.high = 0.0, math.inf
    minimise_at(solver, S_TUNING * scale, tolerance)
    return False
