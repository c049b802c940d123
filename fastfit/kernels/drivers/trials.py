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
    spread,
    total,
    vector_at,
    where,
    whole_part,
)
from ...records.layouts import (
    FOUND,
    INLIERS,
    INPUTS,
    RAW_SCORE,
    SCORE,
    UNDETERMINED,
    USABLE,
    Block,
    Job,
    Queue,
    Trials,
    Vector,
)
from ...records.status import CONVERGED, INVALID_DATA
from ..reduce.blocks import load_block, open_block
from ..reduce.passes import new_block
from ..reduce.ranks import collect_sizes, select
from ..solver.covariance import outcome_size, params_of
from ..solver.memory import copy
from .drive import copy_job, copy_settings, new_job, new_settings, outcome_at

GLANCE = 64  # the fewest points scored before a decision to give up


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
def list_outliers(trials: Trials, block: Block, params: Vector, places: Vector) -> int:
    """List the points beyond the threshold of a curve. Returns how many."""
    block.params, found = params.address, 0
    for i in range(collect_sizes(block, trials.job, 0, trials.values, places)):
        beyond = places[i] > trials.threshold
        places[found] = i
        found += beyond
    block.resident = 0  # scoring takes the points in parts
    return found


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
        for k in range(INPUTS + job.inputs):
            if job.columns[k].data:
                column = vector_at(job.columns[k].data, job.points)
                vector_at(minimal.columns[k].data, minimal.points)[i] = column[point]


@kernel
def truncated_score(trials: Trials, block: Block, bound: float, report: Vector) -> float:
    """The mean of min(r², threshold²) in units of threshold², or infinity once it cannot beat ``bound``.

    Hoeffding's inequality leaves a better trial less than one chance in 20,000 of being given up.
    """
    job, residuals, first = trials.job, block.rows[trials.job.count], 0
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
        if total(costs) > bound * job.points or total(costs) > bound * first + math.sqrt(5.0 * first):
            return math.inf
    report[INLIERS] = total(inliers)
    return total(costs) / job.points


@kernel
def score(trials: Trials, block: Block, sizes: Vector, params: Vector, bound: float, report: Vector) -> float:
    """With no threshold, the sum of the ``rank`` smallest squares; the largest of them is left in ``sizes[0]``."""
    block.params = params.address
    if trials.threshold > 0.0:
        sizes[0] = trials.threshold
        return truncated_score(trials, block, bound, report)
    edge, squares = select(sizes, collect_sizes(block, trials.job, 0, trials.values, sizes), trials.rank - 1), 0.0
    for i in range(trials.rank):
        squares += sizes[i] * sizes[i]
    sizes[0], report[INLIERS] = edge * (1.0 + 1e-9), trials.rank
    return squares


@kernel
def refit(trials: Trials, whole: Job, start: Vector, threshold: float, steps: int) -> int:
    """Minimise the truncated square, into the job's outcome."""
    whole.settings.scale, whole.settings.max_iterations = threshold, steps
    copy(start, vector_at(whole.bounds, whole.count), whole.count)
    return call(trials.solver, whole, 0, 1)


@kernel
def refine_best(trials: Trials, whole: Job, block: Block, sizes: Vector, report: Vector) -> None:
    """Refit on the inliers, for as long as that lowers the score. Invalid data make the usable trials NaN."""
    count, steps, trimming = whole.count, trials.refining.max_iterations, trials.threshold == 0.0
    best, fitted = vector_at(report.address + 8 * FOUND, count), params_of(outcome_at(whole.outcomes), count)
    report[SCORE] = score(trials, block, sizes, best, math.inf, report)
    for attempt in range(8 if trimming else 2):
        inliers, edge, widened = report[INLIERS], sizes[0], not trimming and attempt == 0
        if widened:  # a wider band first draws in the inliers that a noisy sample's curve just misses
            refit(trials, whole, best, 2.0 * edge, 1 if whole.linear else steps)
        if refit(trials, whole, fitted if widened else best, larger(edge, 1e-140), steps) == INVALID_DATA:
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
def open_job(trials: Trials, job: Job, points: int) -> int:
    """A private copy of the job, with its box and an outcome. Returns room for ``points`` in each column."""
    count = trials.job.count
    extra = 24 * count + outcome_size(count)
    spare = copy_job(trials.job, job, extra + 8 * points * (INPUTS + trials.job.inputs))
    copy_bytes(trials.job.bounds, spare, 24 * count)
    job.bounds, job.outcomes = spare, spare + 24 * count
    return spare + extra


@kernel
def run_trials(trials: Trials, queue: Queue) -> None:
    job, minimal, whole, block, settings = trials.job, new_job(), new_job(), new_block(), new_settings()
    count, room = job.count, open_job(trials, minimal, trials.minimal)
    minimal.points, minimal.is_sample = trials.minimal, 1
    for k in range(INPUTS + job.inputs):
        minimal.columns[k].data = room + 8 * k * trials.minimal if job.columns[k].data else 0
    open_job(trials, whole, 0)
    copy_settings(trials.refining, settings)
    whole.settings = settings
    open_block(block, job, job.points)
    sizes, outcome = vector_at(allocate(16 * job.points), job.points), outcome_at(minimal.outcomes)
    starts, reports = matrix_at(trials.starts, queue.total, count), matrix_at(trials.reports, queue.stop, FOUND + count)
    outliers, found = vector_at(sizes.address + 8 * job.points, job.points), 0
    if trials.threshold > 0.0 and not job.linear and queue.total > 1:
        found = list_outliers(trials, block, starts[1], outliers)

    piece = claim(queue)
    while piece < queue.stop:
        report = reports[piece]
        report[RAW_SCORE], report[SCORE], report[USABLE] = trials.bound, math.inf, 0.0
        for trial in range(piece * queue.piece, fewer((piece + 1) * queue.piece, queue.total)):
            guided = found if trial & 2 else 0
            draw_sample(trials, trials.first + trial, minimal, sizes, outliers, guided)
            copy(starts[trial], vector_at(minimal.bounds, count), count)
            if call(trials.solver, minimal, 0, 1) == CONVERGED:
                report[USABLE] += (outcome.flags & UNDETERMINED) == 0
            else:  # noise can leave no curve that passes through a sample, and one within the threshold serves as well
                near = trials.minimal * trials.threshold * trials.threshold
                report[USABLE] += outcome.cost < (math.inf if 0 < 2 * guided < job.points else near)
            if outcome.cost < math.inf:
                raw = score(trials, block, sizes, params_of(outcome, count), report[RAW_SCORE], report)
                if raw < report[RAW_SCORE]:
                    report[RAW_SCORE] = raw
                    copy(params_of(outcome, count), vector_at(report.address + 8 * FOUND, count), count)
        if report[RAW_SCORE] < trials.bound:
            refine_best(trials, whole, block, sizes, report)
        piece = claim(queue)
    release(sizes.address)
    release(block.memory)
    release(whole.columns.address)
    release(minimal.columns.address)
