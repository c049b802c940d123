"""How a step meets a bound: it stays off until little else is left to gain, as an interior method's would.

An amplitude that lands on zero too soon takes other parameters' effect with it. And many a model is undefined
on the very bound, as 1/R is at 0, which must not shrink the trust region of all the other parameters.
"""

from ...compiler.build import kernel
from ...compiler.primitives import larger, smaller
from ...records.solver_state import Solver
from . import tuning
from .memory import lies_on_bound
from .obstacles import set_bound, tiny_gain
from .step import is_short


@kernel
def is_eager(solver: Solver) -> bool:
    """A linear model has no surprises at a bound, a lasso must reach its zeros, and other methods clip their steps."""
    return solver.job.linear != 0 or solver.settings.lasso > 0.0 or solver.settings.method != 0


@kernel
def may_land(solver: Solver) -> bool:
    share = 1.0 if solver.region.accepted and abs(solver.region.ratio - 1.0) < tuning.FAITHFUL else tuning.NEARLY_DONE
    limit = larger(smaller(share * solver.objective, solver.active.landing_gain), tiny_gain(solver))
    return is_eager(solver) or solver.progress.gain <= limit


@kernel
def keep_off_bounds(solver: Solver) -> None:
    """Narrow the bounds of the next step, until `find_descent` restores it."""
    for j in range(solver.count):
        value = solver.params[j]
        solver.active.floor[j] = value - (1.0 - tuning.KEPT) * (value - solver.active.floor[j])
        solver.active.ceiling[j] = value + (1.0 - tuning.KEPT) * (solver.active.ceiling[j] - value)


@kernel
def refuse_landing(solver: Solver) -> bool:
    """Whether a failed step is put down to its landing. If next to nothing is left, the bound comes to meet it."""
    landed, near = False, solver.progress.gain <= tiny_gain(solver) and is_short(solver, tuning.SHORT)
    can_keep_off = tiny_gain(solver) < solver.progress.gain <= solver.active.landing_gain
    for j in range(solver.count if solver.active.shortened and not is_eager(solver) and (near or can_keep_off) else 0):
        if solver.trial[j] != solver.params[j] and lies_on_bound(solver, j, solver.trial[j]):
            landed, solver.active.landing_gain = True, tuning.RETRY * solver.progress.gain
            if near:
                set_bound(solver, j)
    return landed
