"""The compiled loop around the solver: one fit, or many."""

import ctypes

from ...compiler.build import kernel
from ...compiler.primitives import (
    allocate,
    call_kernel,
    claim,
    copy_bytes,
    integers_at,
    local,
    record_at,
    release,
    vector_at,
)
from ...records.layouts import (
    AFTER_FIT,
    AFTER_PASS,
    AT_MINIMUM,
    GRAM,
    INPUTS,
    MEDIAN,
    OBSERVED,
    SIGMA,
    SURVEY,
    Block,
    Column,
    Job,
    Outcome,
    SettingsRecord,
)
from ...records.limits import ROUNDING_SHOWS
from ...records.solver_state import Solver
from ...records.status import CONVERGED, MAX_ITERATIONS, OUT_OF_MEMORY, RUNNING, SKIPPED
from ..reduce.blocks import new_block, open_block
from ..reduce.passes import extent, reduce_points, sums_size
from ..solver.covariance import conclude
from ..solver.edges import advance_on_edge, keep_to_edge
from ..solver.levenberg_marquardt import advance
from ..solver.memory import (
    begin,
    bounds_of,
    bounds_size,
    copy,
    is_measured,
    open_solver,
    resume,
    take_system,
    was_misled,
)
from ..solver.outcomes import outcome_at, outcome_of
from ..solver.runaways import judge_suspect, try_next_suspect
from .refinement import is_abandoned, refine_row

JOB_SIZE, COLUMN_SIZE, SETTINGS_SIZE = ctypes.sizeof(Job), ctypes.sizeof(Column), ctypes.sizeof(SettingsRecord)
BRIEF = 16  # steps, within which a fit does not ask whether it is abandoned
new_settings = local(SettingsRecord)
new_solver, new_job, column_at = local(Solver), local(Job), record_at(Column)


@kernel
def first_request(solver: Solver, status: int) -> int:
    if status == RUNNING and solver.settings.advance_hook:
        return call_kernel(solver.settings.advance_hook, solver)
    return status


@kernel
def start(solver: Solver, row: int) -> int:
    solver.priors.row, solver.priors.repeats, solver.priors.steps, solver.priors.first_steps = row, 0, 0, 0
    return first_request(solver, begin(solver, row))


@kernel
def start_again(solver: Solver) -> int:
    """From the minimum, since the priors have another weight."""
    priors = solver.priors
    if priors.steps + solver.iterations >= solver.settings.max_iterations:
        return MAX_ITERATIONS
    priors.first_steps = priors.first_steps if priors.repeats else solver.iterations
    priors.repeats, priors.steps = priors.repeats + 1, priors.steps + solver.iterations + 1
    copy(solver.params, solver.work, solver.count)
    status = begin(solver, priors.row)
    for j in range(solver.count):
        solver.params[j] = solver.trial[j] = solver.work[j]
    return first_request(solver, status)


@kernel
def hand_over(solver: Solver) -> int:
    """Give a finished pass to whoever asked for it: the solver, or what looks at an edge or at a runaway."""
    if solver.degeneracy.suspect:
        return judge_suspect(solver)
    if solver.edge.task:
        status = advance_on_edge(solver)
    else:
        hook = solver.settings.advance_hook
        status = call_kernel(hook, solver) if hook else advance(solver)
        status = keep_to_edge(solver, status) if solver.edge.task or solver.edge.followed else status
    if status == CONVERGED and solver.settings.with_errors and not solver.job.linear:
        return try_next_suspect(solver)
    return status


@kernel
def proceed(solver: Solver) -> int:
    """Take in a finished pass, with any priors."""
    hook = solver.settings.prior_hook
    if hook:
        call_kernel(hook, solver, AFTER_PASS)
    status = hand_over(solver)
    return start_again(solver) if status == CONVERGED and hook and call_kernel(hook, solver, AT_MINIMUM) else status


@kernel
def write_outcome(solver: Solver, status: int, outcome: Outcome) -> None:
    conclude(solver, status, outcome)
    if solver.settings.prior_hook:
        call_kernel(solver.settings.prior_hook, solver, AFTER_FIT)


@kernel
def is_skipped(job: Job, row: int) -> bool:
    return job.skip != 0 and vector_at(job.skip, row + 1)[row] != 0.0


@kernel
def serve(solver: Solver, block: Block, row: int) -> int:
    """Answer the solver's request from the data, and let it proceed."""
    if solver.request.kind == MEDIAN:
        call_kernel(solver.settings.median_hook, solver, block, row)
    else:
        reduce_points(block, solver.job, row, solver.request, 0, solver.job.points, solver.fresh)
    return proceed(solver)


@kernel
def serve_from_lane(solver: Solver, block: Block, row: int, state: int) -> int:
    """The same for the first pass where a lane of the lockstep has got to. That may have the system already."""
    resume(solver, state)
    if not is_measured(state):
        reduce_points(block, solver.job, row, solver.request, 0, solver.job.points, solver.fresh)
        return start(solver, row) if was_misled(solver, state) else proceed(solver)
    solver.request.kind = SURVEY
    reduce_points(block, solver.job, row, solver.request, 0, solver.job.points, solver.fresh)
    solver.request.kind = GRAM
    take_system(solver, state)
    return proceed(solver)


@kernel
def serve_afresh(solver: Solver) -> int:
    """The same for a caller who rewrites the job's columns between passes."""
    block = new_block()
    open_block(block, solver.job, solver.trial.address)
    return serve(solver, block, 0)


@kernel
def open_fit(solver: Solver, job: Job) -> int:
    """Begin a fit that Python drives."""
    open_solver(solver, job)
    return start(solver, 0)


@kernel
def close_fit(solver: Solver, status: int) -> None:
    if status != RUNNING:
        write_outcome(solver, status, outcome_of(solver.job, 0))
    release(solver.memory)


@kernel
def solve_row(solver: Solver, block: Block, row: int, progress: int) -> int:
    """``progress`` is 0, or the address of the state to resume from."""
    job = solver.job
    block.resident, block.params = 0, solver.trial.address
    status = start(solver, row)
    status = SKIPPED if is_skipped(job, row) else status
    if progress and status == RUNNING:
        status = serve_from_lane(solver, block, row, progress)
    while status == RUNNING:
        status = serve(solver, block, row)
        if solver.iterations > BRIEF and is_abandoned(job):
            status = SKIPPED
    outcome = outcome_of(job, row)
    write_outcome(solver, status, outcome)
    if job.extended and outcome.rounding > ROUNDING_SHOWS:
        refine_row(block, job, row, outcome)
    if job.systems:
        copy_bytes(solver.current.address, job.systems + sums_size(job.count) * row, sums_size(job.count))
    return status


@kernel
def job_for_rows(whole: Job, spare: Job) -> Job:
    """The job itself; or, if its rows differ in length, a copy to aim at one of them at a time."""
    if not whole.extents:
        return whole
    copy_job(whole, spare, 0)
    spare.extents = 0
    return spare


@kernel
def aim_at_row(whole: Job, job: Job, row: int) -> None:
    if whole.extents:
        place = integers_at(whole.extents + 16 * row, 2)
        job.points = place[1]
        for k in range(INPUTS + job.inputs):
            column = whole.columns[k]
            job.columns[k].data = column.data + place[0] * column.stride if column.data else 0


@kernel
def solve_rows(whole: Job, first: int, stop: int) -> int:
    """Fit rows ``first`` to ``stop``. Returns the status of the last."""
    job, solver, block, status = job_for_rows(whole, new_job()), new_solver(), new_block(), SKIPPED
    open_solver(solver, job)
    open_block(block, job, solver.trial.address)
    for row in range(first, stop):
        aim_at_row(whole, job, row)
        starter = job.settings.start_hook if job.settings.start_hook else job.sampler
        if starter and call_kernel(starter, job, row):
            status = outcome_of(job, row).status
        else:
            status = solve_row(solver, block, row, 0)
    return status


@kernel
def solve_pieces(job: Job) -> None:
    queue = job.queue
    piece = claim(queue)
    while piece < queue.stop:
        first, stop = extent(queue, piece)
        solve_rows(job, first, stop)
        piece = claim(queue)


@kernel
def copy_settings(original: SettingsRecord, settings: SettingsRecord) -> None:
    copy_bytes(original.address, settings.address, SETTINGS_SIZE)


@kernel
def copy_job(original: Job, job: Job, spare: int) -> int:
    """Copy a job and its columns into a new one. Returns the address of that many spare bytes."""
    size = COLUMN_SIZE * (INPUTS + original.inputs)
    memory = allocate(size + spare)
    copy_bytes(original.address, job.address, JOB_SIZE)
    copy_bytes(original.columns.address, memory, size)
    job.columns, job.memory = column_at(memory), memory
    return memory + size


@kernel
def copy_row(original: Job, row: int, job: Job, spare: int) -> int:
    """The same, with a copy of one row's start and bounds."""
    size = bounds_size(original.count)
    job.bounds, job.bounds_stride = copy_job(original, job, size + spare), 0
    copy_bytes(bounds_of(original, row).address, job.bounds, size)
    return job.bounds + size


@kernel
def unpack_job(original: Job, job: Job, points: int, x: int, y: int, sigma: int, numbers: int) -> None:
    """Copy a job for other contiguous data. ``numbers`` are the start, the bounds and then the constants."""
    copy_job(original, job, 0)
    job.points, job.bounds, job.constants = points, numbers, numbers + bounds_size(job.count)
    job.columns[OBSERVED].data, job.columns[SIGMA].data = y, sigma
    for k in range(job.inputs):
        job.columns[INPUTS + k].data = x + 8 * points * k


@kernel
def solve_packed(original: Job, points: int, x: int, y: int, sigma: int, numbers: int, outcome: int) -> int:
    job, outcome_at(outcome).status = new_job(), OUT_OF_MEMORY  # unless the fit gets as far as its own status
    unpack_job(original, job, points, x, y, sigma, numbers)
    job.outcomes = outcome
    return solve_rows(job, 0, 1)
