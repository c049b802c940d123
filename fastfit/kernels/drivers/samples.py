"""A start for a large fit, from fits of two small samples.

It saves about half the passes over the data. It must not change the answer, so it is used only if both
samples resolve the model at the given start and reach the same well-determined minimum,
and kept only if all the data agree.
"""

from ...compiler.build import kernel
from ...compiler.machine import LANES
from ...compiler.primitives import (
    call,
    call_kernel,
    claim,
    fewer,
    larger,
    matrix_at,
    scratch,
    smaller,
    vector_at,
    whole_part,
    zero_bytes,
)
from ...compiler.vector_primitives import load, store, total, where
from ...records.layouts import (
    ABSOLUTE,
    DOUBTFUL,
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
from ...records.limits import WANDERING
from ...records.status import CONVERGED, SKIPPED
from ..reduce.blocks import evaluate_block, new_block, open_block
from ..solver.doubt import DIRECT
from ..solver.memory import bounds_of
from ..solver.outcomes import covariance_of, outcome_at, outcome_of, outcome_size, params_of
from .drive import copy_row, copy_settings, is_skipped, new_job, new_settings

# A sample has that share of the points, within these sizes, and at least that many for each parameter.
THINNING, LARGEST_SAMPLE, PER_PARAMETER = 128, 4096, 32.0
SAMPLES_IN_WHOLE = 24  # below which fitting two of them costs more than the passes that it saves
FEWEST_STEPS = 50  # of max_iter: below it the caller is counting steps from the given start
SAMPLE_TOLERANCE, SAMPLE_STEPS = 0.05, 200  # a sample's own error is far larger, and a slow fit is no good sign
AGREEMENT = 5.0  # standard errors, which chance exceeds once in a million
COSTLIER = 1.5  # times the samples' mean cost, from which the whole holds something that they missed
ROUNDED_VALUE, ROUNDED_COST = 1e-20, 1e-24  # of a squared parameter and of the spread of y, in an exact fit
LARGEST_SHARE = 0.25  # of one point, in the squares of a parameter's effect on a sample


@kernel
def sample_size(settings: SettingsRecord, count: int, points: int) -> int:
    """The points in each sample, or 0 if samples would not pay."""
    least = larger(1.0 * SMALLEST_SAMPLE, PER_PARAMETER * count)
    size = whole_part(larger(1.0 * fewer(points // THINNING, LARGEST_SAMPLE), least))
    penalised = settings.ridge + settings.lasso > 0.0 or settings.prior_hook != 0
    plain = settings.method == LEVENBERG_MARQUARDT and not penalised
    pays = settings.loss != TRUNCATED and settings.max_iterations >= FEWEST_STEPS and points >= SAMPLES_IN_WHOLE * size
    return size if plain and pays else 0


@kernel
def is_convex(job: Job) -> bool:
    return job.linear != 0 and (job.settings.loss == SQUARED or job.settings.loss == ABSOLUTE)


@kernel
def agree(first: Outcome, second: Outcome, count: int, j: int, a: float, b: float) -> bool:
    """Whether two values of a parameter are the same, but for the error of the samples' difference and rounding."""
    variance = covariance_of(first, count)[j, j] * first.variance + covariance_of(second, count)[j, j] * second.variance
    return (a - b) * (a - b) <= AGREEMENT * AGREEMENT * variance + ROUNDED_VALUE * a * a


@kernel
def judge_samples(job: Job, first: Outcome, second: Outcome) -> int:
    """Whether the two fits give a start, which is then written to the job's bounds."""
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
def confirms_samples(job: Job, first: Outcome, second: Outcome, whole: Outcome) -> int:
    """Whether the fit of all the data, from the job's start, is what the samples promised."""
    count, typical = job.count, (first.cost + second.cost) / (first.used + second.used)
    most = COSTLIER * typical * whole.used + ROUNDED_COST * whole.spread
    expected = job.settings.loss != SQUARED or whole.cost <= most
    for j in range(count):
        expected &= agree(first, second, count, j, params_of(whole, count)[j], vector_at(job.bounds, count)[j])
    if first.iterations > DIRECT and not job.linear:  # the long way from the start was the sample's
        whole.origin = DOUBTFUL
        whole.iterations += first.iterations if first.iterations > WANDERING else 0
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
    bounds, notes = bounds_of(sample, 0), matrix_at(scratch(8 * 2 * count * LANES), 2 * count, LANES)
    zero_bytes(notes.address, 8 * notes.height * LANES)
    open_block(block, sample, sample.bounds)
    for first in range(0, sample.points, block.capacity):
        evaluate_block(block, sample, 0, first, sample.model)
        for j in range(count):
            squares, top = load(notes[j], 0), load(notes[count + j], 0)
            for i in range(0, block.size, LANES):
                square = load(block.rows[j], i) * load(block.rows[j], i)
                squares, top = squares + square, where(square > top, square, top)
            store(notes[j], 0, squares)
            store(notes[count + j], 0, top)
    for j in range(count):
        few = where(load(notes[count + j], 0) < LARGEST_SHARE * total(load(notes[j], 0)), 0.0, 1.0)
        seen &= total(few) == 0.0 or bounds[LOWER, j] == bounds[UPPER, j]
    return seen


@kernel
def fit_sample(job: Job, row: int, number: int, size: int, outcome: Outcome) -> None:
    sample, rough = new_job(), new_settings()
    room = copy_row(job, row, sample, 8 * size * (INPUTS + job.inputs))
    copy_settings(job.settings, rough)
    rough.tolerance, rough.max_iterations = larger(rough.tolerance, SAMPLE_TOLERANCE), SAMPLE_STEPS
    rough.with_errors = sample.is_sample = 1
    sample.settings, sample.points, sample.outcomes = rough, size, outcome.address
    sample.skip = sample.systems = sample.sampler = sample.extended = 0
    draw(job, row, number, sample, room)
    outcome.status = SKIPPED
    if is_convex(job) or sees_the_start(sample):
        call_kernel(job.solver, sample, 0, 1)


@kernel
def fit_samples(job: Job, size: int) -> None:
    """Fit the samples in the job's queue, into its outcomes."""
    number = claim(job.queue)
    while number < job.queue.stop:
        fit_sample(job, 0, number, size, outcome_of(job, number))
        number = claim(job.queue)


@kernel
def solve_sampled(job: Job, row: int) -> int:
    """Fit one row from samples. Returns whether its outcome is written; if not, it must be fitted from its start."""
    count, size = job.count, sample_size(job.settings, job.count, job.points)
    if size == 0 or job.staging.address or is_skipped(job, row):  # a staged sample costs as much as the whole
        return 0
    near, stride = new_job(), outcome_size(count)
    room = copy_row(job, row, near, 2 * stride)
    first, second, near.sampler = outcome_at(room), outcome_at(room + stride), 0
    fit_sample(job, row, 0, size, first)
    fit_sample(job, row, 1, size, second)
    done = judge_samples(near, first, second)
    if done:
        call_kernel(job.solver, near, row, row + 1)
        done = confirms_samples(near, first, second, outcome_of(job, row))
    return done
