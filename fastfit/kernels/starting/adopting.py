"""From the contenders to a row's outcome, and the loops over rows."""

import ctypes
import math

from ...compiler.build import kernel
from ...compiler.primitives import (
    allocate,
    call,
    call_kernel,
    claim,
    copy_bytes,
    integers_at,
    larger,
    local,
    record_at,
    smaller,
)
from ...records.layouts import (
    DOUBTFUL,
    LOWER,
    POISSON,
    SEARCHED,
    SQUARED,
    START,
    UPPER,
    Job,
    Outcome,
    Queue,
    SettingsRecord,
)
from ...records.search_state import POOL, Search
from ...records.status import CONVERGED, NO_START, NOT_FINITE
from ...records.structures import Vector
from ..drivers.drive import SETTINGS_SIZE, aim_at_row, copy_row, copy_settings, job_for_rows, new_job, unpack_job
from ..reduce.passes import extent
from ..solver.doubt import is_sound
from ..solver.memory import bounds_of
from ..solver.outcomes import outcome_at, outcome_of, outcome_size, params_of
from .exploring import explore, lacks_start
from .judging import NEGLIGIBLE_GAIN
from .screening import cost_of, pooled

MUCH, MOST_OF = 0.1, 0.5  # of the spread of y
RUNAWAY_GAIN = 0.1  # variances, by which a runaway is stopped short of its limit
SEARCH_SIZE = ctypes.sizeof(Search)
new_search, settings_at = local(Search), record_at(SettingsRecord)


@kernel
def fit_contender(search: Search, row: int, job: Job, start: Vector) -> Outcome:
    """All the data, under the caller's own options."""
    bounds, outcome = bounds_of(job, 0), outcome_of(job, 0)
    for j in range(job.count):
        bounds[START, j] = larger(bounds[LOWER, j], smaller(bounds[UPPER, j], start[j]))
    if search.finish_hook:
        search.asked, search.rows = job.address, 1
        call(search.finish_hook, search)
    else:
        call_kernel(search.solver, job, row, row + 1)
    return outcome


@kernel
def is_scale_estimated(job: Job, outcome: Outcome) -> bool:
    """Then it differs from fit to fit, and with it the meaning of the cost."""
    return outcome.scale > 0.0 and job.settings.scale == 0.0


@kernel
def is_lower(job: Job, new: Outcome, old: Outcome) -> bool:
    if (new.status == CONVERGED) != (old.status == CONVERGED) or cost_of(old) == math.inf:
        return new.status == CONVERGED or (cost_of(old) == math.inf and cost_of(new) < math.inf)
    return new.scale < old.scale if is_scale_estimated(job, new) else cost_of(new) < old.cost * (1.0 - 1e-9)


@kernel
def replaces(search: Search, new: Outcome, old: Outcome) -> bool:
    """Whether what a search found takes the place of the fit from a given start."""
    if new.status != CONVERGED or cost_of(old) == math.inf:
        return new.status == CONVERGED
    gain = (old.cost - new.cost) / (new.cost + 1e-23 * new.spread + 1e-300) * larger(new.dof, 1.0)
    gain = search.gain if is_scale_estimated(search.job, old) else gain
    if is_sound(old):
        return is_sound(new) and gain > search.margin
    return gain > (-NEGLIGIBLE_GAIN if is_sound(new) or old.status != CONVERGED else RUNAWAY_GAIN)


@kernel
def is_nothing(search: Search, outcome: Outcome) -> bool:
    """Whether the best that a search found is no answer: it leaves much, and is a lone find or has idle parameters."""
    if outcome.status != CONVERGED or search.robust:
        return outcome.status == NOT_FINITE
    if not search.confirmed:
        return outcome.squares > MUCH * outcome.spread
    return not is_sound(outcome) and search.noise_only == 0 and outcome.squares > MOST_OF * outcome.spread


@kernel
def fit_contenders(search: Search, row: int, job: Job, best: Outcome) -> None:
    """And the reserves, for as long as none converges."""
    exact = job.settings.loss == SQUARED and search.finish_hook == 0  # the pool is in its true order
    for k in range(search.found):
        if k < (1 if exact else search.contenders) or best.status != CONVERGED:
            new = fit_contender(search, row, job, params_of(pooled(search, k), job.count))
            if k == 0 or is_lower(job, new, best):
                copy_bytes(new.address, best.address, outcome_size(job.count))
    if best.status == NOT_FINITE and job.settings.loss == POISSON:  # positive parameters mostly give positive means
        params = params_of(pooled(search, search.found - 1), job.count)
        for j in range(job.count):
            params[j] = abs(params[j])
        copy_bytes(fit_contender(search, row, job, params).address, best.address, outcome_size(job.count))


@kernel
def adopt_best(search: Search, row: int) -> None:
    """Write the row's outcome, unless the one that it has from a given start is to be kept."""
    job, size, outcome, missing = (
        new_job(),
        outcome_size(search.job.count),
        outcome_of(search.job, row),
        lacks_start(search),
    )
    job.outcomes = copy_row(search.job, row, job, 2 * size)
    job.outcome_stride, job.sampler, job.skip, best = 0, 0, 0, outcome_at(job.outcomes + size)
    if search.contenders:
        fit_contenders(search, row, job, best)
    elif missing:  # its status says what is wrong with the data or the model
        best = fit_contender(search, row, job, bounds_of(search.job, row)[START])
    if missing or (search.contenders > 0 and replaces(search, best, outcome)):
        copy_bytes(best.address, outcome.address, size)
        outcome.origin = SEARCHED
        outcome.status = NO_START if missing and is_nothing(search, outcome) else outcome.status


@kernel
def copy_search(original: Search, search: Search) -> None:
    """A private one, with settings and a pool of its own."""
    size = 3 * SETTINGS_SIZE + (POOL + 1) * outcome_size(original.job.count)
    memory = allocate(size)
    copy_bytes(original.address, search.address, SEARCH_SIZE)
    search.memory, search.pool = memory, memory + 3 * SETTINGS_SIZE
    search.screening, search.polishing, search.finishing = (
        settings_at(memory),
        settings_at(memory)[1],
        settings_at(memory)[2],
    )
    copy_settings(original.screening, search.screening)
    copy_settings(original.polishing, search.polishing)
    copy_settings(original.finishing, search.finishing)


@kernel
def search_row(search: Search, row: int) -> None:
    outcome = outcome_of(search.job, row)
    if (outcome.origin != DOUBTFUL or search.curable >> outcome.status & 1 != 0) and not explore(search, row):
        adopt_best(search, row)


@kernel
def search_pieces(original: Search, rows: int, queue: Queue) -> None:
    """``rows`` is the address of their numbers, which the queue counts."""
    search, piece = new_search(), claim(queue)
    copy_search(original, search)
    search.job = job_for_rows(original.job, new_job())
    while piece < queue.stop:
        first, stop = extent(queue, piece)
        for k in range(first, stop):
            search.found, row = 0, integers_at(rows, stop)[k]
            aim_at_row(original.job, search.job, row)
            search_row(search, row)
        piece = claim(queue)


@kernel
def search_packed(original: Search, points: int, x: int, y: int, sigma: int, numbers: int, outcome: int) -> int:
    """As `solve_packed`. Returns whether the search has something to say, which only the general way can."""
    search, job = new_search(), new_job()
    copy_search(original, search)
    search.job = job
    unpack_job(original.job, job, points, x, y, sigma, numbers)
    job.outcomes = outcome
    search_row(search, 0)
    return search.exhausted != 0 or (search.rival != 0 and outcome_at(outcome).origin == SEARCHED)
