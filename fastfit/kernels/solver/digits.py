"""What the solver does where a formula loses its digits, as ``(1 + b*t)**(1/b)`` does when b goes to 0.

A trial is examined if it follows a failed step or lands on a bound, and so is every trial while the model is seen to
be fragile, and the current point before a leap. A derivative that drowns in its own rounding error puts the trial
outside the model's domain. One that is only what is left of a difference that should be zero is set to zero.
"""

import math

from ...compiler.build import kernel
from ...compiler.primitives import larger
from ...records.layouts import QR, Sums
from ...records.solver_state import Solver
from ..reduce.drift import NUDGE
from ..reduce.passes import system_of
from . import tuning
from .memory import drops_weak, fill, is_free


@kernel
def column_square(sums: Sums, count: int, triangular: bool, j: int) -> float:
    """The squared norm of one column of the Jacobian."""
    row = system_of(sums, count)[j]
    if not triangular:
        return row[j]
    square = 0.0
    for k in range(j + 1):
        square += row[k] * row[k]
    return square


@kernel
def is_leap(solver: Solver) -> bool:
    """Whether the step is as long in some parameter as a derivative that is only noise would make it."""
    leap = False
    for j in range(0 if solver.precision.examined or solver.job.linear else solver.count):
        value = abs(solver.params[j])
        leap |= abs(solver.step[j]) > tuning.LEAP * (value if value else 1.0)
    return leap


@kernel
def has_drifted(solver: Solver, j: int, share: float) -> bool:
    """Whether a free parameter's fresh column drifted by more than that share."""
    count, fresh = solver.count, solver.fresh
    square = column_square(fresh, count, solver.request.kind == QR, j)
    return is_free(solver, j) and system_of(fresh, count)[j, count] > share * square


@kernel
def has_lost_digits(solver: Solver) -> bool:
    """Whether a derivative is noise at the trial, and not small beside what it is at the current point."""
    count, lost = solver.count, False
    for j in range(count):
        large = system_of(solver.fresh, count)[j, count] > tuning.NOTICEABLE * solver.squares[j] > 0.0
        lost |= large and has_drifted(solver, j, tuning.BLURRED)
    return lost


@kernel
def drop_noise(solver: Solver) -> None:
    """Clear the fresh columns that are noise."""
    count, system = solver.count, system_of(solver.fresh, solver.count)
    for j in range(count):
        solver.precision.fragile |= has_drifted(solver, j, tuning.FRAGILE)
        if has_drifted(solver, j, tuning.STILL_BLURRED if solver.anchoring else tuning.BLURRED):
            fill(system[j], 0.0, j + 1)
            for i in range(count if solver.request.kind == QR else j, count + 1):
                system[i, j] = 0.0
            solver.region.metric[j] = 0.0


@kernel
def slope_error(solver: Solver) -> float:
    """The relative error of the derivatives. Where the solver is stuck, it goes by what it has measured."""
    share, system = 0.0, system_of(solver.current, solver.count)
    for j in range(solver.count if drops_weak(solver) and solver.precision.examined else 0):
        if is_free(solver, j) and solver.squares[j] > 0.0:
            share = larger(share, system[j, solver.count] / solver.squares[j])
    return larger(solver.settings.slope_error, math.sqrt(share) / NUDGE)


@kernel
def measured_noise(solver: Solver) -> float:
    """Σ(rounding error of a residual)², as far as an examination has shown it."""
    return larger(solver.current.drift / (NUDGE * NUDGE), 0.0) if solver.precision.examined else 0.0
