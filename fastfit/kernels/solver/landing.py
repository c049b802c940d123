"""How a step meets a bound: it stays off until little else is left to gain, as an interior method's would.

An amplitude that lands on zero too soon takes other parameters' effect with it. And many a model is undefined
on the very bound, as 1/R is at 0, which must not shrink the trust region of all the other parameters.
"""

from ...compiler.build import kernel
from ...compiler.primitives import larger, smaller
from ...records.layouts import Solver
from .obstacles import SHORT, set_bound, tiny_gain
from .step import is_short

KEPT = 0.5  # of the distance to a bound. From rough starts, a tenth ends in a false minimum more often
NEARLY_DONE = 0.01  # the share of the objective that is left to gain
FAITHFUL = 1e-3  # by how much a gain may miss its prediction, for the model to pass as linear
RETRY = 1e-3  # of the gain at which a landing failed


@kernel
def is_eager(solver: Solver) -> bool:
    """A linear model has no surprises at a bound, a lasso must reach its zeros, and other methods clip their steps."""
    return solver.job.linear != 0 or solver.settings.lasso > 0.0 or solver.settings.method != 0


@kernel
def may_land(solver: Solver) -> bool:
    share = 1.0 if solver.moved and abs(solver.ratio - 1.0) < FAITHFUL else NEARLY_DONE
    limit = larger(smaller(share * solver.objective, solver.landing_gain), tiny_gain(solver))
    return is_eager(solver) or solver.gain <= limit


@kernel
def keep_off_bounds(solver: Solver) -> None:
    """Narrow the box of the next step, until `find_descent` restores it."""
    for j in range(solver.count):
        value = solver.params[j]
        solver.floor[j] = value - (1.0 - KEPT) * (value - solver.floor[j])
        solver.ceiling[j] = value + (1.0 - KEPT) * (solver.ceiling[j] - value)


@kernel
def has_landed(solver: Solver, j: int) -> bool:
    value = solver.trial[j]
    return value != solver.params[j] and (value == solver.lower[j] or value == solver.upper[j])


@kernel
def refuse_landing(solver: Solver) -> bool:
    """Whether a failed step is put down to its landing. If next to nothing is left, the bound comes to meet it."""
    landed, near = False, solver.gain <= tiny_gain(solver) and is_short(solver, SHORT)
    can_keep_off = tiny_gain(solver) < solver.gain <= solver.landing_gain
    for j in range(solver.count if solver.cut and not is_eager(solver) and (near or can_keep_off) else 0):
        if has_landed(solver, j):
            landed, solver.landing_gain = True, RETRY * solver.gain
            if near:
                set_bound(solver, j)
    return landed
