"""The compiled loop around the solver: one fit, or many."""

from .blocks import open_block
from .build import kernel
from .covariance import conclude
from .passes import new_block, reduce_points, sums_size
from .primitives import call, claim, fewer, local, record_at, release, vector_at
from .records import MEDIAN, Block, Job, Outcome, Solver
from .solver import advance
from .state import begin, close_solver, copy, open_solver
from .status import RUNNING, SKIPPED

new_solver, outcome_at = local(Solver), record_at(Outcome)


@kernel
def start(solver: Solver, row: int) -> int:
    status = begin(solver, row)
    if status == RUNNING and solver.settings.advance_hook:
        return call(solver.settings.advance_hook, solver)
    return status


@kernel
def proceed(solver: Solver) -> int:
    return call(solver.settings.advance_hook, solver) if solver.settings.advance_hook else advance(solver)


@kernel
def solve_row(solver: Solver, block: Block, row: int) -> int:
    job, request = solver.job, solver.request
    block.resident, block.params = 0, solver.trial.address
    skipped = job.skip != 0 and vector_at(job.skip, row + 1)[row] != 0.0
    status = start(solver, row)
    status = SKIPPED if skipped else status
    while status == RUNNING:
        if request.kind == MEDIAN:
            call(solver.settings.median_hook, solver, block, row)
        else:
            reduce_points(block, job, row, request, 0, job.points, solver.fresh)
        status = proceed(solver)
        if solver.iterations > 16 and job.queue.address != 0 and job.queue.stop == 0:
            status = SKIPPED
    conclude(solver, status, row, outcome_at(job.outcomes + row * job.outcome_stride))
    if job.systems:
        words = sums_size(job.count) // 8
        copy(vector_at(solver.current.address, words), vector_at(job.systems + 8 * words * row, words), words)
    return status


@kernel
def solve_rows(job: Job, first: int, stop: int) -> int:
    """Fit rows ``first`` to ``stop``. Returns the status of the last."""
    solver, block, status = new_solver(), new_block(), SKIPPED
    open_solver(solver, job)
    open_block(block, job)
    for row in range(first, stop):
        status = solve_row(solver, block, row)
    release(block.memory)
    close_solver(solver)
    return status


@kernel
def solve_pieces(job: Job) -> None:
    queue = job.queue
    piece = claim(queue)
    while piece < queue.stop:
        solve_rows(job, piece * queue.piece, fewer((piece + 1) * queue.piece, queue.total))
        piece = claim(queue)
