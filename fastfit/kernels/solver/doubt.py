"""Whether a start may have described nothing. Every fit asks, so this reads only what the solver has at its end."""

import math

from ...compiler.build import kernel
from ...compiler.primitives import fewer, larger, smaller
from ...records.layouts import LOWER, POISSON, START, UNDETERMINED, UPPER, Job, Outcome
from ...records.limits import ADRIFT, DIRECT, NOTICEABLE
from ...records.solver_state import Solver
from ...records.status import CONVERGED, NOT_FINITE
from ...records.structures import Matrix, Vector
from ..reduce.blocks import is_wave

NARROW = 3.0  # the largest |x| over the least. From this on, a wrong order of a wave leaves more than it explains
CLOSE = 0.5  # of the size of the model's weakest part: a change that leaves a curve like that of the start


@kernel
def is_sound(outcome: Outcome) -> bool:
    return outcome.status == CONVERGED and outcome.flags & UNDETERMINED == 0


@kernel
def weakest_part(job: Job, bounds: Matrix, params: Vector, squares: Vector, whole: float) -> float:
    """The least that any curved part of the model explains, or the ``whole``. ``squares`` are of J's columns."""
    for m in range(job.symmetries.amplitudes.height if job.symmetries.address else 0):
        size = -1.0
        for j in range(job.count):
            if job.symmetries.amplitudes[m, j] != 0.0 and bounds[LOWER, j] < bounds[UPPER, j]:
                size = larger(size, params[j] * params[j] * squares[j])
        whole = size if 0.0 <= size < whole else whole
    return whole


@kernel
def may_be_side_lobe(job: Job, bounds: Matrix, weakest: float, misfit: float) -> bool:
    """A side lobe of a wave is significant, and is reached directly. But it leaves more than it explains.

    If its shape has no free amplitude, nothing tells what it explains apart from its background.
    """
    if not is_wave(job):
        return False
    scaled = job.symmetries.amplitudes.height == 0  # it is the whole model
    for m in range(job.symmetries.amplitudes.height):
        for j in range(job.count):
            scaled |= job.symmetries.amplitudes[m, j] != 0.0 and bounds[LOWER, j] < bounds[UPPER, j]
    return weakest < misfit or not scaled


@kernel
def may_be_wrong_order(job: Job, bounds: Matrix, breadth: float) -> bool:
    """A wave with no free phase, seen far from its origin, fits nearly as well with a fringe more or less before it."""
    locked = is_wave(job) and 0.0 < breadth < NARROW
    for j in range(fewer(job.count, 63) if locked else 0):
        locked &= job.symmetries.phases >> j & 1 == 0 or bounds[LOWER, j] == bounds[UPPER, j]
    return locked


@kernel
def ends_close_by(solver: Solver, weakest: float) -> bool:
    """By each parameter's largest effect on the way. Few noisy points take many steps even from the truth."""
    close = not solver.robust.scale > 0.0
    for j in range(solver.count):
        move = solver.params[j] - solver.active.given[START, j]
        close &= solver.region.metric[j] * move * move < CLOSE * CLOSE * weakest
    return close


@kernel
def is_doubtful(solver: Solver, outcome: Outcome) -> bool:
    """Unless it went directly to a sound minimum, at which each part of the model explains something."""
    if not is_sound(outcome):
        return outcome.status <= NOT_FINITE
    # A robust fit need not explain its outliers.
    whole = math.inf if outcome.scale > 0.0 else outcome.spread - outcome.squares
    variance, misfit = outcome.variance, outcome.dof * outcome.variance
    if solver.settings.loss == POISSON:  # its sums of squares are not weighted, but χ² and the Jacobian are
        whole *= outcome.chi2 / outcome.squares
        variance, misfit = smaller(1.0, outcome.chi2 / outcome.used), outcome.chi2
    weakest = weakest_part(solver.job, solver.active.given, solver.params, solver.squares, whole)
    indirect = outcome.iterations > DIRECT or solver.priors.first_steps > DIRECT
    if outcome.iterations > ADRIFT or (indirect and not ends_close_by(solver, weakest)):
        return True
    if outcome.dof > 0.0 and weakest < NOTICEABLE * variance:
        return True
    job, bounds = solver.job, solver.active.given
    return may_be_side_lobe(job, bounds, weakest, misfit) or may_be_wrong_order(job, bounds, solver.data.breadth)
