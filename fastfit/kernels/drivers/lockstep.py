"""The easy steps of many small fits, one fit in each lane of the vector registers.

With few points, a step is one long chain of dependent operations, which takes no longer for a whole vector of fits, and
little longer for several vectors in turn. Only a full Gauss-Newton step that gains what it should, inside the bounds
and the trust region, is taken here. At anything else, and at any end but a plain one, the fit is handed to the solver
at the very point that it would have reached alone, with the sums there.

Long rows take those steps on the nodes of `backends.panels`, and the solver then makes its own pass over the points.
"""

import math

from ...compiler.build import kernel
from ...compiler.hints import will_write
from ...compiler.machine import LANES
from ...compiler.primitives import (
    allocate,
    call,
    call_kernel,
    claim,
    fewer,
    following,
    integers_at,
    larger,
    local,
    matrix_at,
    vector_at,
    whole_part,
    zero_bytes,
)
from ...compiler.vector_primitives import Floats, load, spread, store, total, where
from ...records.lane_rows import (
    BUSY,
    FRESH_COST,
    GAIN,
    GOING,
    ITERATIONS,
    LAST_GAIN,
    LEAST_SHRINKAGE,
    LEFT_OUT,
    MEASURED,
    MOST_STEPS,
    NEGLIGIBLE,
    NOTES,
    PARAMS,
    RADIUS,
    ROW,
    SETTLED,
    SIDE_BY_SIDE,
    UNWEIGHTED,
)
from ...records.layouts import (
    BOUND_ROWS,
    INPUTS,
    OBSERVED,
    POISSON,
    SQUARED,
    Block,
    Cursor,
    Job,
    LaneKernels,
    Lockstep,
    Panels,
)
from ...records.solver_state import Solver
from ...records.structures import Vector
from ..reduce.blocks import CACHE_LINE, aligned, load_block, new_block, open_block, open_block_for, source, survey_block
from ..reduce.deviance import score_counts
from ..reduce.losses import scale_rows
from ..reduce.passes import SUMS_SIZE, extent, new_cursor, sums_at
from ..solver import tuning
from ..solver.memory import bounds_of, forget, open_solver, state_height
from ..solver.outcomes import outcome_of, outcome_size
from .drive import is_skipped, new_solver
from .lane_endings import end_in_lane, entry_of, may_end_in_lanes
from .panel_moments import project_row

MOST_VECTORS, CACHED = 4, 128  # of fits; and the vectors of points of all those that the first-level cache holds
EASY = 40  # steps, after which a fit is not an easy one
new_lockstep = local(Lockstep)


@kernel
def turn_to(group: Lockstep, job: Job, vector: int) -> None:
    """Lay the matrices over the memory of that vector of fits."""
    count, system = job.count, (job.count + 1) * (job.count + 1)
    group.notes = matrix_at(aligned(group.memory) + vector * group.size, NOTES, LANES)
    group.state = following(group.notes, state_height(count), LANES)
    group.system = following(following(group.notes, state_height(count) - system, LANES), system, LANES)
    group.bounds = following(group.state, BOUND_ROWS * count, LANES)
    group.swept = following(group.bounds, system, LANES)
    group.points = following(group.swept, INPUTS + job.inputs + 1, LANES * group.length)
    group.surveys = sums_at(following(group.points, 1, 1).address)


@kernel
def open_lockstep(group: Lockstep, job: Job, panels: Panels) -> None:
    count, columns, length = job.count, INPUTS + job.inputs, panels.nodes.size if panels.address else job.points
    rows = NOTES + state_height(count) + BOUND_ROWS * count + (count + 1) * (count + 1) + (columns + 1) * length
    group.panels, group.length, group.size = panels, length, LANES * (8 * rows + SUMS_SIZE)
    group.vectors = MOST_VECTORS if MOST_VECTORS * length <= CACHED else SIDE_BY_SIDE
    group.memory = allocate(group.vectors * (group.size + 8 * LANES) + 16 * length + CACHE_LINE)
    zero_bytes(aligned(group.memory), group.vectors * group.size)
    group.idle = integers_at(aligned(group.memory) + group.vectors * group.size, group.vectors * LANES)
    group.projected = vector_at(group.idle.address + 8 * group.idle.size, 2 * length)
    for vector in range(group.vectors):
        turn_to(group, job, vector)
        store(group.notes[MOST_STEPS], 0, fewer(job.settings.max_iterations, EASY))
        for i in range(length if panels.address else 0):
            store(group.points[INPUTS], LANES * i, panels.nodes[i])
            store(group.points[columns], LANES * i, panels.shares[i])


@kernel
def put_in_lane(values: Vector, size: int, target: Vector, lane: int) -> None:
    for i in range(size):
        target[i * LANES + lane] = values[i]


@kernel
def take_points(group: Lockstep, block: Block, job: Job, row: int, lane: int) -> float:
    """Returns how many are in use. What all rows share is there already, unless this is the lane's first."""
    columns, first, survey = INPUTS + job.inputs, group.notes[LEAST_SHRINKAGE, lane] == 0.0, group.surveys[lane]
    if group.panels.address:
        group.notes[LEFT_OUT, lane] = project_row(group.panels, block, job, row, group.projected)
        put_in_lane(group.projected, group.length, group.points[OBSERVED], lane)
        return 1.0 * job.points
    block.resident, surveyed = 0, may_end_in_lanes(group, job)
    zero_bytes(survey.address, SUMS_SIZE)
    survey.invalid, survey.used = load_block(block, job, row, 0, job.points, surveyed), block.used
    if surveyed:
        survey_block(block, 0, survey)
    put_in_lane(source(block, OBSERVED), job.points, group.points[OBSERVED], lane)
    for k in range(INPUTS, columns):
        if first or job.columns[k].row_stride != 0:
            put_in_lane(source(block, k), job.points, group.points[k], lane)
    if not (block.plain and group.notes[UNWEIGHTED, lane]):
        put_in_lane(block.weights, job.points, group.points[columns], lane)
    group.notes[UNWEIGHTED, lane] = block.plain
    return block.used


@kernel
def take_row(group: Lockstep, block: Block, job: Job, row: int, lane: int) -> None:
    """Put its points and its bounds in a lane."""
    count, used = job.count, take_points(group, block, job, row, lane)
    bounds, dof = vector_at(bounds_of(job, row).address, BOUND_ROWS * count), used
    for offset in range(0, outcome_size(count), CACHE_LINE):  # or its stores would hold up all that follow
        will_write(outcome_of(job, row).address + offset)
    for j in range(BOUND_ROWS * count):
        group.bounds[j, lane] = bounds[j]
    for j in range(count):
        group.state[PARAMS + j, lane], group.state[PARAMS + count + j, lane] = bounds[j], 0.0
        dof -= bounds[count + j] < bounds[2 * count + j]
    group.state[ITERATIONS, lane] = group.state[RADIUS, lane] = group.state[LAST_GAIN, lane] = 0.0
    group.notes[ROW, lane], group.notes[BUSY, lane], group.notes[GAIN, lane] = row, 1.0, 0.0
    group.notes[NEGLIGIBLE, lane] = job.settings.tolerance * job.settings.tolerance / larger(dof, 1.0)
    group.notes[LEAST_SHRINKAGE, lane] = tuning.LEAST_RATE * tuning.LEAST_RATE / used


@kernel
def reduce_lanes(group: Lockstep, wide: Block, job: Job, model: int, gram: int) -> Floats:
    """Each lane's system at its trial point, which the first rows of the bounds hold. Returns the costs."""
    count, columns, cost, counts = job.count, INPUTS + job.inputs, spread(0.0), job.settings.loss == POISSON
    for i in range(count + 1):
        for j in range(i + 1):
            store(group.system[entry_of(job, i, j)], 0, 0.0)
    first, wide.params = 0, group.bounds.address
    while first < group.points.stride:
        wide.size = fewer(wide.capacity, group.points.stride - first)
        for k in range(columns):
            wide.sources[k] = group.points[k].address + 8 * first
        wide.weights = vector_at(group.points[columns].address + 8 * first, wide.size)
        call(model, wide)
        if counts:
            cost += score_counts(wide, 0.0)[0]
            scale_rows(wide)
        call(gram, wide.rows.address, wide.rows.stride, wide.size, group.system.address)
        first += wide.size
    return cost if counts else load(group.system[entry_of(job, count, count)], 0) + load(group.notes[LEFT_OUT], 0)


@kernel
def measure_lanes(group: Lockstep, wide: Block, job: Job, kernels: LaneKernels) -> None:
    """By the bare kernel, until a row has a point to omit or a slope that is not finite."""
    while True:
        bare = kernels.bare != 0 and wide.guarded == 0
        cost, trace = reduce_lanes(group, wide, job, kernels.bare if bare else kernels.model, kernels.gram), spread(0.0)
        store(group.notes[FRESH_COST], 0, cost)
        for j in range(job.count if bare else 0):
            trace += load(group.system[entry_of(job, j, j)], 0)
        if total(where(trace < math.inf, 0.0, load(group.notes[BUSY], 0))) == 0.0:
            return
        wide.guarded = 1


@kernel
def list_idle(group: Lockstep, job: Job) -> int:
    """The lanes that do not go on, counted through all the vectors. Returns how many. No branch waits on them."""
    number = 0
    for vector in range(group.vectors):
        turn_to(group, job, vector)
        for lane in range(LANES):
            group.idle[number] = vector * LANES + lane
            number += group.notes[GOING, lane] * group.notes[BUSY, lane] == 0.0
    return number


@kernel
def next_row(cursor: Cursor, solver: Solver, block: Block, kernels: LaneKernels) -> int:
    """That is to be fitted; or -1."""
    job, queue = solver.job, solver.job.queue
    while cursor.piece < queue.stop:
        if cursor.first == cursor.stop:
            cursor.piece = claim(queue)
            cursor.first, cursor.stop = extent(queue, cursor.piece)
            continue
        cursor.first += 1
        if not is_skipped(job, cursor.first - 1):
            return cursor.first - 1
        call_kernel(kernels.solve_row, solver, block, cursor.first - 1, 0)
    return -1


@kernel
def end_fit(group: Lockstep, solver: Solver, block: Block, kernels: LaneKernels, lane: int) -> None:
    settled = group.notes[SETTLED, lane] != 0.0 and may_end_in_lanes(group, solver.job)
    if not (settled and end_in_lane(solver, group, lane)):
        row = whole_part(group.notes[ROW, lane])
        group.state[MEASURED, lane] *= solver.settings.loss == SQUARED and group.panels.address == 0
        call_kernel(kernels.solve_row, solver, block, row, group.state.address + 8 * lane)
    group.notes[BUSY, lane] = 0.0


@kernel
def solve_together(group: Lockstep, solver: Solver, block: Block, wide: Block, kernels: LaneKernels) -> None:
    job, cursor, busy = solver.job, new_cursor(), 0
    while True:
        idle = list_idle(group, job)
        for k in range(idle):
            turn_to(group, job, group.idle[k] // LANES)
            if group.notes[BUSY, group.idle[k] & LANES - 1]:
                end_fit(group, solver, block, kernels, group.idle[k] & LANES - 1)
                busy -= 1
        for k in range(idle):
            row = next_row(cursor, solver, block, kernels)
            if row >= 0:
                turn_to(group, job, group.idle[k] // LANES)
                take_row(group, block, job, row, group.idle[k] & LANES - 1)
                busy, wide.guarded = busy + 1, wide.guarded | (block.plain == 0)
        if busy == 0:
            return
        for vector in range(group.vectors):
            turn_to(group, job, vector)
            measure_lanes(group, wide, job, kernels)
        for vector in range(0, group.vectors, SIDE_BY_SIDE):
            turn_to(group, job, vector)
            addresses = group.notes.address, group.state.address, group.bounds.address, group.swept.address
            call(kernels.steps, addresses[0], addresses[1], addresses[2], addresses[3], group.size)


@kernel
def solve_in_lockstep(job: Job, kernels: LaneKernels) -> None:
    """Fit the rows of the job's queue. Without panels, each has no more points than a block holds."""
    group, solver, block, wide = new_lockstep(), new_solver(), new_block(), new_block()
    open_lockstep(group, job, kernels.panels)
    open_solver(solver, job)
    forget(solver)
    open_block(block, job, solver.trial.address)
    open_block_for(wide, job, 0, LANES * group.length)
    solve_together(group, solver, block, wide, kernels)
