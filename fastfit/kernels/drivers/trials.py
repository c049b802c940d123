"""RANSAC's trials: fit a minimal sample, score it on all the points, and refine the best of each piece.

A better curve must win some of the best one's outliers, and a narrow peak may be no more than a few
of them. So half of a curve's trials are *guided*: they take half of their sample from those points.
Where most points already agree, a guided trial is expected to fail, and counts even if it does.

A trial depends only on the seed, its number and earlier rounds, so threads cannot change the answer.
The job's columns are contiguous float64, in random order, and all in use.
"""

import math

from ...compiler.build import kernel
from ...compiler.machine import LANES
from ...compiler.primitives import call, call_kernel, claim, fewer, larger, matrix_at, scratch, vector_at, whole_part
from ...compiler.vector_primitives import load, spread, total, where
from ...records.layouts import INPUTS, START, UNDETERMINED, Block, Job, Outcome, Queue, SettingsRecord
from ...records.limits import LEAST_SCALE
from ...records.status import CONVERGED, INVALID_DATA
from ...records.structures import Vector
from ...records.trial_round import FOUND, INLIERS, RAW_SCORE, SCORE, USABLE, Trials
from ..reduce.blocks import load_block, new_block, open_block
from ..reduce.passes import extent
from ..reduce.ranks import collect_sizes, select
from ..solver.memory import bounds_of, copy
from ..solver.outcomes import outcome_of, outcome_size, params_of
from .drive import copy_row, copy_settings, new_job, new_settings

GLANCE = 64  # the fewest points scored before a decision to give up
HOEFFDING = 5.0  # half the logarithm of the odds against giving up a better trial
WIDER = 2.0  # thresholds: a band that first draws in the inliers that a noisy sample's curve just misses
MOST_TRIMMINGS = 8  # of one trial. The first few gain nearly all
INSIDE = 1.0 + 1e-9  # times the largest residual kept, so that rounding does not put it outside


@kernel
def random_fraction(seed: int, trial: int, draw: int) -> float:
    """A number in [0, 1) from a counter, by SplitMix64's mixing (Steele, Lea and Flood, 2014)."""
    state = seed
    for turn in range(2):
        state += (1 + (draw if turn else trial)) * -0x61C8864680B583EB
        state = (state ^ (state >> 30 & (2**34 - 1))) * -0x40A7B892E31B1A47
        state = (state ^ (state >> 27 & (2**37 - 1))) * -0x6B2FB644ECCEEE15
        state ^= state >> 31 & (2**33 - 1)
    return (state & (2**53 - 1)) * 2.0**-53


@kernel
def aim(trials: Trials, block: Block, params: Vector) -> bool:
    """Make the block's next residuals those of these parameters. False if a plain model refuses them."""
    block.params = params.address
    if not trials.sizes_hook:
        return True
    block.resident = 0
    return call(trials.sizes_hook, params.address) == CONVERGED


@kernel
def fit_from(trials: Trials, job: Job, start: Vector) -> int:
    """Into the job's outcome, which a plain model leaves as it is set here if it refuses the parameters."""
    copy(start, bounds_of(job, 0)[START], job.count)
    if not trials.fit_hook:
        return call_kernel(trials.solver, job, 0, 1)
    copy(start, params_of(outcome_of(job, 0), job.count), job.count)
    outcome_of(job, 0).cost = math.inf
    return call(trials.fit_hook, job)


@kernel
def list_outliers(trials: Trials, block: Block, places: Vector) -> int:
    """List the points beyond the threshold of the block's curve. Returns how many."""
    found = 0
    for i in range(collect_sizes(block, trials.job, 0, trials.values, places)):
        beyond = places[i] > trials.threshold
        places[found] = i
        found += beyond
    block.resident = 0  # scoring takes the points in parts
    return found


@kernel
def take_point(job: Job, point: int, sample: Job, place: int) -> None:
    for k in range(INPUTS + job.inputs):
        if job.columns[k].data:
            vector_at(sample.columns[k].data, place + 1)[place] = vector_at(job.columns[k].data, point + 1)[point]


@kernel
def draw_sample(trials: Trials, trial: int, minimal: Job, chosen: Vector, outliers: Vector, guided: int) -> None:
    """Copy different points into the minimal job's columns, by Floyd's algorithm.

    Half of them come from the first ``guided`` of the outliers, if there are any.
    """
    job = trials.job
    for i in range(minimal.points):
        last, fraction = job.points - minimal.points + i, random_fraction(trials.seed, trial, i)
        point = whole_part(fraction * (last + 1))
        if guided and 2 * i < minimal.points:
            point = whole_part(outliers[whole_part(fraction * guided)])
        for earlier in range(i):
            point = last if chosen[earlier] == point else point
        chosen[i] = point
        take_point(job, point, minimal, i)


@kernel
def truncated_score(trials: Trials, block: Block, bound: float, report: Vector) -> float:
    """The mean of min(r², threshold²) in units of threshold², or infinity once it cannot beat ``bound``.

    Hoeffding's inequality leaves a better trial less than one chance in 20,000 of being given up.
    """
    job, residuals, first = trials.job, block.residuals, 0
    costs, inliers, inverse = spread(0.0), spread(0.0), 1.0 / trials.threshold
    while first < job.points:
        size = fewer(fewer(GLANCE + first, block.capacity), job.points - first)
        load_block(block, job, 0, first, size, 0)
        call(trials.values, block)
        for i in range(0, block.size, LANES):
            z = load(residuals, i) * inverse
            costs += where(z * z <= 1.0, z * z, 1.0)
            inliers += where(z * z <= 1.0, where(load(block.weights, i) != 0.0, 1.0, 0.0), 0.0)
        first += size
        if total(costs) > bound * job.points or total(costs) > bound * first + math.sqrt(HOEFFDING * first):
            return math.inf
    report[INLIERS] = total(inliers)
    return total(costs) / job.points


@kernel
def score(trials: Trials, block: Block, sizes: Vector, params: Vector, bound: float, report: Vector) -> float:
    """With no threshold, the sum of the ``rank`` smallest squares; the largest of them is left in ``sizes[0]``."""
    if not aim(trials, block, params):
        return math.inf
    if trials.threshold > 0.0:
        sizes[0] = trials.threshold
        return truncated_score(trials, block, bound, report)
    edge, squares = select(sizes, collect_sizes(block, trials.job, 0, trials.values, sizes), trials.rank - 1), 0.0
    for i in range(trials.rank):
        squares += sizes[i] * sizes[i]
    sizes[0], report[INLIERS] = edge * INSIDE, trials.rank
    return squares


@kernel
def refit(trials: Trials, whole: Job, start: Vector, threshold: float, steps: int) -> int:
    """Minimise the truncated square, into the job's outcome."""
    whole.settings.scale, whole.settings.max_iterations = threshold, steps
    return fit_from(trials, whole, start)


@kernel
def refine_best(trials: Trials, whole: Job, block: Block, sizes: Vector, report: Vector) -> None:
    """Refit on the inliers, for as long as that lowers the score. Invalid data make the usable trials NaN."""
    count, steps, trimming = whole.count, trials.refining.max_iterations, trials.threshold == 0.0
    best, fitted = vector_at(report.address + 8 * FOUND, count), params_of(outcome_of(whole, 0), count)
    report[SCORE] = score(trials, block, sizes, best, math.inf, report)
    for attempt in range(MOST_TRIMMINGS if trimming else 2):
        inliers, edge, widened = report[INLIERS], sizes[0], not trimming and attempt == 0
        if widened:
            refit(trials, whole, best, WIDER * edge, 1 if whole.linear else steps)
        if refit(trials, whole, fitted if widened else best, larger(edge, LEAST_SCALE), steps) == INVALID_DATA:
            report[USABLE] = math.nan
        refined = score(trials, block, sizes, fitted, math.inf, report)
        improved = refined < report[SCORE]
        if improved:
            report[SCORE] = refined
            copy(fitted, best, count)
        else:
            report[INLIERS] = inliers
        if improved != trimming:  # trimming goes on while it gains; a threshold has a second try if it did not
            return


@kernel
def open_jobs(trials: Trials, minimal: Job, whole: Job, refining: SettingsRecord) -> None:
    """Private copies of the job, each with its start and its outcome: for a minimal sample, and for all the points."""
    job, size, columns = trials.job, outcome_size(trials.job.count), INPUTS + trials.job.inputs
    minimal.outcomes = copy_row(job, 0, minimal, size + 8 * trials.minimal * columns)
    minimal.points, minimal.is_sample, minimal.extended = trials.minimal, 1, 0
    for k in range(columns):
        minimal.columns[k].data = minimal.outcomes + size + 8 * k * trials.minimal if job.columns[k].data else 0
    copy_settings(trials.refining, refining)
    whole.outcomes, whole.settings = copy_row(job, 0, whole, size), refining


@kernel
def is_usable(trials: Trials, status: int, outcome: Outcome, guided: int) -> bool:
    """Noise can leave no curve that passes through a sample, and one within the threshold serves as well."""
    if status == CONVERGED:
        return outcome.flags & UNDETERMINED == 0
    near = trials.minimal * trials.threshold * trials.threshold
    return outcome.cost < (math.inf if 0 < 2 * guided < trials.job.points else near)


@kernel
def run_trials(trials: Trials, queue: Queue) -> None:
    job, count, minimal, whole, block = trials.job, trials.job.count, new_job(), new_job(), new_block()
    open_jobs(trials, minimal, whole, new_settings())
    open_block(block, job, 0)
    sizes, outcome = vector_at(scratch(8 * job.points), job.points), outcome_of(minimal, 0)
    starts, reports = matrix_at(trials.starts, queue.total, count), matrix_at(trials.reports, queue.stop, FOUND + count)
    outliers, found = vector_at(scratch(8 * job.points), job.points), 0
    if trials.threshold > 0.0 and not job.linear and queue.total > 1 and aim(trials, block, starts[1]):
        found = list_outliers(trials, block, outliers)

    piece = claim(queue)
    while piece < queue.stop:
        report, (first, stop) = reports[piece], extent(queue, piece)
        report[RAW_SCORE], report[SCORE], report[USABLE] = trials.bound, math.inf, 0.0
        for trial in range(first, stop):
            guided = found if trial & 2 else 0
            draw_sample(trials, trials.first + trial, minimal, sizes, outliers, guided)
            report[USABLE] += is_usable(trials, fit_from(trials, minimal, starts[trial]), outcome, guided)
            if outcome.cost < math.inf:
                raw = score(trials, block, sizes, params_of(outcome, count), report[RAW_SCORE], report)
                if raw < report[RAW_SCORE]:
                    report[RAW_SCORE] = raw
                    copy(params_of(outcome, count), vector_at(report.address + 8 * FOUND, count), count)
        if report[RAW_SCORE] < trials.bound:
            refine_best(trials, whole, block, sizes, report)
        piece = claim(queue)
