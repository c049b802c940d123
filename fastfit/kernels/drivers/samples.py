"""A start for a large fit, from fits of two small samples.

It saves about half the passes over the data. It must not change the answer, so it is used only if both
samples resolve the model at the given start and reach the same well-determined minimum,
and kept only if all the data agree.
"""

from ...compiler.build import kernel
from ...compiler.machine import LANES
from ...compiler.primitives import (
    allocate,
    call,
    claim,
    copy_bytes,
    fewer,
    larger,
    load,
    matrix_at,
    release,
    smaller,
    spread,
    store,
    total,
    vector_at,
    where,
    whole_part,
)
from ...records.layouts import (
    ABSOLUTE,
    INPUTS,
    LEVENBERG_MARQUARDT,
    LOWER,
    SMALLEST_SAMPLE,
    SQUARED,
    TRUNCATED,
    UNDETERMINED,
    UPPER,
    Job,
    Outcome,
    SettingsRecord,
)
from ...records.status import CONVERGED, SKIPPED
from ..reduce.blocks import load_block, open_block
from ..reduce.passes import new_block
from ..solver.covariance import covariance_of, outcome_size, params_of
from .drive import copy_job, copy_settings, is_skipped, new_job, new_settings, outcome_at

LARGEST_SHARE = 0.25  # of one point, in the squares of a parameter's effect on a sample


@kernel
def sample_size(settings: SettingsRecord, count: int, points: int) -> int:
    """The points in each sample, or 0 if samples would not pay."""
    size = whole_part(larger(larger(1.0 * fewer(points >> 7, 4096), 1.0 * SMALLEST_SAMPLE), 32.0 * count))
    plain = settings.method == LEVENBERG_MARQUARDT and settings.loss != TRUNCATED and settings.max_iterations >= 50
    return size if plain and settings.ridge + settings.lasso == 0.0 and points >= 24 * size else 0


@kernel
def is_convex(job: Job) -> bool:
    return job.linear != 0 and (job.settings.loss == SQUARED or job.settings.loss == ABSOLUTE)


@kernel
def agree(first: Outcome, second: Outcome, count: int, j: int, a: float, b: float) -> bool:
    """Whether two values of a parameter are within five standard errors of the samples' difference, or rounding."""
    variance = covariance_of(first, count)[j, j] * first.variance + covariance_of(second, count)[j, j] * second.variance
    return (a - b) * (a - b) <= 25.0 * variance + 1e-20 * a * a


@kernel
def judge_samples(job: Job, first: Outcome, second: Outcome) -> int:
    """Whether the two fits give a start, which is then written to the job's box."""
    count, alike = job.count, True
    if first.status != CONVERGED or second.status != CONVERGED or (first.flags | second.flags) & UNDETERMINED:
        return 0
    for j in range(count):
        a, b = params_of(first, count)[j], params_of(second, count)[j]
        one, other = covariance_of(first, count)[j, j], covariance_of(second, count)[j, j]
        alike &= abs(one - other) <= smaller(one, other) and agree(first, second, count, j, a, b)
        vector_at(job.bounds, count)[j] = 0.5 * (a + b)
    return alike or is_convex(job)


@kernel
def bears_out(job: Job, first: Outcome, second: Outcome, whole: Outcome) -> int:
    """Whether the fit of all the data, from the job's start, is what the samples promised."""
    count, typical = job.count, (first.cost + second.cost) / (first.used + second.used)
    expected = job.settings.loss != SQUARED or whole.cost <= 1.5 * typical * whole.used + 1e-24 * whole.spread
    for j in range(count):
        expected &= agree(first, second, count, j, params_of(whole, count)[j], vector_at(job.bounds, count)[j])
    return is_convex(job) or (expected and whole.status == CONVERGED)


@kernel
def draw(job: Job, row: int, number: int, sample: Job, room: int) -> None:
    """The first or the second sample: a point from every other equal stretch, at places that no period can match."""
    size, stretch = sample.points, job.points / (2.0 * sample.points)
    for k in range(INPUTS + job.inputs):
        column, target, state = job.columns[k], vector_at(room + 8 * size * k, size), number
        for i in range(size if column.data else 0):
            state = state * 6364136223846793005 + 1442695040888963407  # Knuth's generator for MMIX
            place = (2 * i + number + (state >> 40 & (2**24 - 1)) * 2.0**-24) * stretch
            address = column.data + row * column.row_stride + whole_part(place) * column.stride
            if column.reader:
                call(column.reader, address, column.stride, 1, target.address + 8 * i)
            else:
                target[i] = vector_at(address, 1)[0]
        column = sample.columns[k]
        column.data, column.stride, column.reader = target.address if column.data else 0, 8, 0


@kernel
def sees_the_start(sample: Job) -> bool:
    """Whether each parameter acts on many of the sample's points at the start. A narrow peak falls between them."""
    block, count, seen = new_block(), sample.count, True
    bounds, notes = matrix_at(sample.bounds, 3, count), matrix_at(allocate(16 * count * LANES), 2 * count, LANES)
    open_block(block, sample, sample.points)
    block.params = sample.bounds
    for first in range(0, sample.points, block.capacity):
        load_block(block, sample, 0, first, fewer(block.capacity, sample.points - first), 0)
        call(sample.model, block)
        for j in range(count):
            squares, top = spread(0.0), spread(0.0)
            if first:
                squares, top = load(notes[j], 0), load(notes[count + j], 0)
            for i in range(0, block.size, LANES):
                square = load(block.rows[j], i) * load(block.rows[j], i)
                squares, top = squares + square, where(square > top, square, top)
            store(notes[j], 0, squares)
            store(notes[count + j], 0, top)
    for j in range(count):
        few = where(load(notes[count + j], 0) < LARGEST_SHARE * total(load(notes[j], 0)), 0.0, 1.0)
        seen &= total(few) == 0.0 or bounds[LOWER, j] == bounds[UPPER, j]
    release(notes.address)
    release(block.memory)
    return seen


@kernel
def fit_sample(job: Job, row: int, number: int, size: int, outcome: Outcome) -> None:
    sample, rough = new_job(), new_settings()
    room = copy_job(job, sample, 8 * size * (INPUTS + job.inputs))
    copy_settings(job.settings, rough)
    rough.tolerance, rough.max_iterations, rough.with_errors = larger(rough.tolerance, 0.05), 200, 1
    sample.settings, sample.points, sample.outcomes = rough, size, outcome.address
    sample.bounds, sample.skip, sample.systems, sample.sampler = job.bounds + row * job.bounds_stride, 0, 0, 0
    sample.is_sample, sample.extended = 1, 0
    draw(job, row, number, sample, room)
    outcome.status = SKIPPED
    if is_convex(job) or sees_the_start(sample):
        call(job.solver, sample, 0, 1)
    release(sample.columns.address)


@kernel
def fit_samples(job: Job, size: int) -> None:
    """Fit the samples in the job's queue, into its outcomes."""
    number = claim(job.queue)
    while number < job.queue.stop:
        fit_sample(job, 0, number, size, outcome_at(job.outcomes + number * job.outcome_stride))
        number = claim(job.queue)


@kernel
def solve_sampled(job: Job, row: int) -> int:
    """Fit one row from samples. Returns whether its outcome is written; if not, it must be fitted from its start."""
    count, size = job.count, sample_size(job.settings, job.count, job.points)
    if size == 0 or is_skipped(job, row):
        return 0
    near, stride = new_job(), outcome_size(count)
    near.bounds = copy_job(job, near, 24 * count + 2 * stride)
    near.bounds_stride = near.sampler = 0
    copy_bytes(job.bounds + row * job.bounds_stride, near.bounds, 24 * count)
    first, second = outcome_at(near.bounds + 24 * count), outcome_at(near.bounds + 24 * count + stride)
    fit_sample(job, row, 0, size, first)
    fit_sample(job, row, 1, size, second)
    done = judge_samples(near, first, second)
    if done:
        call(job.solver, near, row, row + 1)
        done = bears_out(near, first, second, outcome_at(job.outcomes + row * job.outcome_stride))
    release(near.columns.address)
    return done
