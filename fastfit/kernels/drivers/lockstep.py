"""The easy steps of many small fits, one fit in each lane of the vector registers.

With few points, a step is one long chain of dependent operations, which takes no longer for a whole
vector of fits. Only a full Gauss-Newton step that gains what it should, inside the bounds and the
trust region, is taken here. At anything else, and at the end, the fit is handed to the solver at the very
point that it would have reached alone, with the sums there. Every verdict is the solver's.

Long rows take those steps on the nodes of `backends.panels`, and the solver then makes its own pass over the points.
"""

import math

from ...compiler.build import kernel
from ...compiler.machine import LANES
from ...compiler.primitives import (
    allocate,
    call,
    call_kernel,
    claim,
    fewer,
    larger,
    local,
    matrix_at,
    vector_at,
    whole_part,
    zero_bytes,
)
from ...compiler.vector_primitives import Floats, fma, load, magnitude, root, spread, store, total, where
from ...records.layouts import BOUND_ROWS, INPUTS, OBSERVED, POISSON, Block, Job, LaneKernels, Lockstep, Panels
from ...records.solver_state import Solver
from ...records.structures import Matrix, Vector
from ..reduce.blocks import CACHE_LINE, aligned, following, load_block, new_block, open_block, open_block_for, source
from ..reduce.deviance import score_counts
from ..reduce.losses import scale_rows
from ..reduce.passes import extent
from ..solver import tuning
from ..solver.memory import COST, ITERATIONS, LAST_GAIN, MEASURED, PARAMS, RADIUS, bounds_of, open_solver, state_height
from .drive import is_skipped, new_solver
from .panel_moments import project_row

MOST_STEPS = 40  # after which a fit is not an easy one
EXACT = 1e-26  # of the squared length of the parameters: a gain that may be only rounding
# The rows of `Lockstep.notes`.
ROW, NEGLIGIBLE, LEAST_SHRINKAGE, OBJECTIVE, GAIN, LENGTH, GOING, BUSY, LEFT_OUT, NOTES = range(10)
new_lockstep = local(Lockstep)


@kernel
def open_lockstep(group: Lockstep, job: Job, panels: Panels) -> None:
    count, columns, points = job.count, INPUTS + job.inputs, panels.nodes.size if panels.address else job.points
    state, bounds, work, system = state_height(count), BOUND_ROWS * count, 2 * count, (count + 1) * (count + 1)
    size = 8 * LANES * (NOTES + state + bounds + work + system + (columns + 2) * points)
    group.memory = allocate(size + CACHE_LINE)
    group.notes = matrix_at(aligned(group.memory), NOTES, LANES)
    group.state = following(group.notes, state, LANES)
    group.bounds = following(group.state, bounds, LANES)
    group.work = following(group.bounds, work, LANES)
    group.system = matrix_at(group.state[state - system].address, system, LANES)
    group.factor = following(group.work, system, LANES)
    group.points = following(group.factor, columns + 1, LANES * points)
    group.panels, group.projected = panels, following(group.points, 1, 2 * points)[0]
    zero_bytes(group.notes.address, size)
    for i in range(points if panels.address else 0):
        store(group.points[INPUTS], LANES * i, panels.nodes[i])
        store(group.points[columns], LANES * i, panels.shares[i])


@kernel
def put_in_lane(values: Vector, size: int, target: Vector, lane: int) -> None:
    for i in range(size):
        target[i * LANES + lane] = values[i]


@kernel
def take_points(group: Lockstep, block: Block, job: Job, row: int, lane: int, first: bool) -> float:
    """Returns how many are in use. What all rows share is there already, unless this is the lane's first."""
    columns = INPUTS + job.inputs
    if group.panels.address:
        group.notes[LEFT_OUT, lane] = project_row(group.panels, block, job, row, group.projected)
        put_in_lane(group.projected, group.panels.nodes.size, group.points[OBSERVED], lane)
        return 1.0 * job.points
    block.resident = 0
    load_block(block, job, row, 0, job.points, 0)
    for k in range(columns + 1):
        if k == columns:
            wanted = first or not block.plain or job.settings.omit_nan != 0
        else:
            wanted = (k == OBSERVED or k >= INPUTS) and (first or job.columns[k].row_stride != 0)
        put_in_lane(block.weights if k == columns else source(block, k), job.points * wanted, group.points[k], lane)
    return block.used


@kernel
def take_row(group: Lockstep, block: Block, job: Job, row: int, lane: int, first: bool) -> None:
    """Put its points and its bounds in a lane."""
    count, used = job.count, take_points(group, block, job, row, lane, first)
    bounds, dof = vector_at(bounds_of(job, row).address, BOUND_ROWS * count), used
    for j in range(BOUND_ROWS * count):
        group.bounds[j, lane] = bounds[j]
    for j in range(count):
        group.state[PARAMS + j, lane], group.state[PARAMS + count + j, lane] = bounds[j], 0.0
        dof -= bounds[count + j] < bounds[2 * count + j]
    group.state[ITERATIONS, lane] = group.state[RADIUS, lane] = group.state[LAST_GAIN, lane] = 0.0
    group.notes[ROW, lane], group.notes[GAIN, lane] = row, 0.0
    group.notes[NEGLIGIBLE, lane] = job.settings.tolerance * job.settings.tolerance / larger(dof, 1.0)
    group.notes[LEAST_SHRINKAGE, lane] = tuning.LEAST_RATE * tuning.LEAST_RATE / used


@kernel
def reduce_lanes(group: Lockstep, wide: Block, job: Job, model: int, gram: int) -> Floats:
    """Each lane's system at its trial point, which the first rows of the bounds hold. Returns the costs."""
    count, columns, cost, counts = job.count, INPUTS + job.inputs, spread(0.0), job.settings.loss == POISSON
    for k in range(group.system.height):
        store(group.system[k], 0, 0.0)
    first = 0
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
    return cost if counts else load(group.system[count * (count + 2)], 0) + load(group.notes[LEFT_OUT], 0)


@kernel
def get(rows: Matrix, row: int) -> Floats:
    return load(rows[row], 0)


@kernel
def measure_lanes(group: Lockstep, wide: Block, job: Job, kernels: LaneKernels) -> Floats:
    """By the bare kernel, until a row has a point to omit or a slope that is not finite."""
    while True:
        bare = kernels.bare != 0 and wide.guarded == 0
        cost, trace = reduce_lanes(group, wide, job, kernels.bare if bare else kernels.model, kernels.gram), spread(0.0)
        for j in range(job.count if bare else 0):
            trace += get(group.system, j * (job.count + 2))
        if total(where(trace < math.inf, 0.0, get(group.notes, BUSY))) == 0.0:
            return cost
        wide.guarded = 1


@kernel
def put_where(chosen: Floats, rows: Matrix, row: int, value: Floats) -> None:
    store(rows[row], 0, where(chosen != 0.0, value, get(rows, row)))


@kernel
def eliminate(group: Lockstep, job: Job) -> Floats:
    """Solve for the step, into the first rows of ``work``. Returns the gain, or NaN if ill-conditioned."""
    count, system, work, gain = job.count, group.factor, group.work, spread(0.0)
    side = count + 1
    for j in range(count):
        store(work[count + j], 0, get(group.system, j * side + j))
        for i in range(j, side):
            store(system[i * side + j], 0, get(group.system, i * side + j))
    for j in range(count):
        pivot, free = get(system, j * side + j), get(group.bounds, count + j) < get(group.bounds, 2 * count + j)
        inverse = where(free, where(pivot > tuning.GRAM_SAFE * get(work, count + j), 1.0 / pivot, math.nan), 0.0)
        store(work[j], 0, get(system, count * side + j) * inverse)
        gain = fma(get(work, j), get(system, count * side + j), gain)
        for i in range(j + 1, count):
            share = get(system, i * side + j) * inverse
            for k in range(i, side):
                store(system[k * side + i], 0, get(system, k * side + i) - share * get(system, k * side + j))
            store(system[j * side + i], 0, share)
    for back in range(count):
        j = count - 1 - back
        for i in range(j + 1, count):
            store(work[j], 0, get(work, j) - get(system, j * side + i) * get(work, i))
    return gain


@kernel
def record_step(group: Lockstep, job: Job, taken: Floats, cost: Floats) -> None:
    """Where a step is taken, make the trial point the current one, as `review` would."""
    state = group.state
    put_where(taken, state, ITERATIONS, get(state, ITERATIONS) + 1.0)
    put_where(taken, state, COST, cost)
    put_where(taken, state, LAST_GAIN, get(group.notes, GAIN))
    put_where(taken, state, RADIUS, tuning.GROWTH * get(group.notes, LENGTH))
    for j in range(job.count):
        put_where(taken, state, PARAMS + j, get(group.bounds, j))


@kernel
def reach(group: Lockstep, job: Job) -> Floats:
    """The length of the last step, by the parameters' effects at its end."""
    square = spread(0.0)
    for j in range(job.count):
        step = get(group.bounds, j) - get(group.state, PARAMS + j)
        square = fma(get(group.system, j * (job.count + 2)) * step, step, square)
    return root(square)


@kernel
def step_lanes(group: Lockstep, job: Job, cost: Floats) -> None:
    """Move each lane's trial point, and note which lanes can go on."""
    count, notes, state, bounds = job.count, group.notes, group.state, group.bounds
    fresh = get(notes, GAIN) == 0.0
    going = where(fresh, 1.0, where(get(notes, OBJECTIVE) - cost >= tuning.POOR * get(notes, GAIN), 1.0, 0.0))
    going = where(fresh, 1.0, where(reach(group, job) <= tuning.OVERREACH * get(notes, LENGTH), going, 0.0))
    record_step(group, job, where(fresh, 0.0, going), cost)
    store(state[MEASURED], 0, going * (0.0 if job.settings.loss == POISSON or group.panels.address else 1.0))
    gain = eliminate(group, job)
    length, size = spread(0.0), spread(0.0)
    for j in range(count):
        value, step, square = get(bounds, j), get(group.work, j), get(group.work, count + j)
        lower, upper, metric = get(bounds, count + j), get(bounds, 2 * count + j), get(state, PARAMS + count + j)
        metric = where(square > metric, square, metric)
        put_where(going, state, PARAMS + count + j, metric)
        length, size = fma(metric * step, step, length), fma(metric * value, value, size)
        inside = where(value + step > lower, where(value + step < upper, 1.0, 0.0), 0.0)
        inside = where(magnitude(step) <= tuning.LEAP * where(value != 0.0, magnitude(value), 1.0), inside, 0.0)
        going *= where(lower < upper, where(value > lower, where(value < upper, inside, 0.0), 0.0), 1.0)
        store(bounds[j], 0, value + step)
    length, radius = root(length), where(fresh, tuning.FIRST_REACH * root(size), get(state, RADIUS))
    going = where(length <= (1.0 + tuning.RADIUS_SLACK) * radius, going, 0.0)
    going = where(get(state, ITERATIONS) + 1.0 < fewer(job.settings.max_iterations, MOST_STEPS), going, 0.0)
    # The solver stops no sooner than this: `has_converged` expects at least so much to be left.
    # With the rate r = √shrinkage, its (r/(1 - r))² exceeds r²(1 + 2r), and from r = 1/2 on it exceeds 1.
    shrinkage = where(fresh, 1.0, gain / get(state, LAST_GAIN))
    shrinkage = where(shrinkage > get(notes, LEAST_SHRINKAGE), shrinkage, get(notes, LEAST_SHRINKAGE))
    left = gain * where(shrinkage < 0.25, shrinkage * (1.0 + 2.0 * root(shrinkage)), 1.0)
    going = where(left > get(notes, NEGLIGIBLE) * cost, going, 0.0)
    going = where(gain > EXACT * size, going, 0.0)
    store(notes[OBJECTIVE], 0, cost)
    store(notes[GAIN], 0, gain)
    store(notes[LENGTH], 0, length)
    store(notes[GOING], 0, going)


@kernel
def solve_together(group: Lockstep, solver: Solver, block: Block, wide: Block, kernels: LaneKernels) -> None:
    job, queue, solve_row = solver.job, solver.job.queue, kernels.solve_row
    row = stop = begun = 0
    while True:
        for lane in range(LANES):
            if group.notes[GOING, lane] != 0.0:
                continue
            if group.notes[BUSY, lane]:
                finished = whole_part(group.notes[ROW, lane])
                call_kernel(solve_row, solver, block, finished, group.state.address + 8 * lane)
                group.notes[BUSY, lane] = 0.0
            while not group.notes[BUSY, lane]:
                if row == stop:
                    piece = claim(queue)
                    if piece >= queue.stop:
                        break
                    row, stop = extent(queue, piece)
                if is_skipped(job, row):
                    call_kernel(solve_row, solver, block, row, 0)
                else:
                    take_row(group, block, job, row, lane, not begun & 1 << lane)
                    group.notes[BUSY, lane], begun = 1.0, begun | 1 << lane
                    wide.guarded |= block.plain == 0
                row += 1
        if total(get(group.notes, BUSY)) == 0.0:
            return
        step_lanes(group, job, measure_lanes(group, wide, job, kernels))


@kernel
def solve_in_lockstep(job: Job, kernels: LaneKernels) -> None:
    """Fit the rows of the job's queue. Without panels, each has no more points than a block holds."""
    group, solver, block, wide = new_lockstep(), new_solver(), new_block(), new_block()
    open_lockstep(group, job, kernels.panels)
    open_solver(solver, job)
    open_block(block, job, solver.trial.address)
    open_block_for(wide, job, group.bounds.address, group.points.stride)
    solve_together(group, solver, block, wide, kernels)
