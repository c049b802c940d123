"""The start of an MM-estimate: RANSAC's trials, scored by the M-scale of their residuals.

This is the fast S-algorithm of Salibian-Barrera and Yohai (2006). The best trial of each piece descends to a minimum of
that scale, and the lowest minimum wins. The first piece has no trials: it descends from the given start.
"""

import math

from ...compiler.build import kernel
from ...compiler.machine import LANES
from ...compiler.primitives import (
    call,
    call_kernel,
    claim,
    fewer,
    integers_at,
    larger,
    local,
    matrix_at,
    scratch,
    smaller,
    vector_at,
    whole_part,
)
from ...compiler.vector_primitives import load, magnitude, spread, store, total, where
from ...records.layouts import (
    INPUTS,
    LEVENBERG_MARQUARDT,
    LOWER,
    MASK,
    SQUARED,
    START,
    UPPER,
    Block,
    Job,
    Outcome,
    Queue,
    SettingsRecord,
)
from ...records.limits import LEAST_SCALE
from ...records.scaling import BREAKDOWN, NORMAL_MEDIAN, S_ESTIMATE, S_TUNING
from ...records.status import CONVERGED, MAX_ITERATIONS
from ...records.structures import Integers, Matrix, Vector
from ...records.trial_round import (
    CONFIDENCE,
    FOUND,
    LINEAR_TOLERANCE,
    MINIMAL_STEPS,
    MINIMAL_TOLERANCE,
    PER_PARAMETER,
    S_PIECES,
    S_STEPS,
    SAME_SCALE,
    SCORE,
    TRIMMED_POINTS,
    Trials,
)
from ..reduce.blocks import evaluate_block, load_block, new_block, open_block, padded, source
from ..reduce.passes import less_dot
from ..reduce.ranks import HUGE, select
from ..reduce.sandwich_rows import bisquare
from ..solver.equivalents import choose_equivalent
from ..solver.memory import bounds_of, copy, fill
from ..solver.outcomes import outcome_at, outcome_of, outcome_size, params_of
from ..solver.s_step import scale_factor
from .drive import copy_row, copy_settings, is_skipped, new_job, new_settings
from .trials import aim, draw_sample, fit_from, open_jobs, random_fraction, take_point

FEWEST_IN_PIECE, MOST_IN_PIECE = 8.0, 128.0  # trials. The most keep the confidence at 25% outliers on 19 parameters
FLAT_SAMPLES = 2.0  # clean samples of a curve for each one that tells
RARE = 16  # points on which a parameter acts, up to which all are scored: a sample could miss a small group
INDEPENDENT = 1e-9  # of an entry: the least that an earlier row must leave of it
RAW_STEPS, RAW_CHANGE = 30, 0.03  # for a trial's scale, which only ranks it
new_trials, new_queue = local(Trials), local(Queue)


@kernel
def loss_sums(sizes: Vector, scale: float) -> tuple[float, float]:
    """Σρ and Σψz, as `scale_factor` takes them."""
    losses, squares, inverse = spread(0.0), spread(0.0), 1.0 / (S_TUNING * scale)
    for i in range(0, sizes.size, LANES):
        z = load(sizes, i) * inverse
        loss, weight, _ = bisquare(z)
        losses, squares = losses + loss, squares + where(z < 1.0, weight * z * z, 0.0)
    return total(losses), total(squares)


@kernel
def raw_scale(trials: Trials, block: Block, sizes: Vector, params: Vector, bound: float) -> float:
    """Roughly the M-scale of the residuals, or infinity if one sum shows that it is not below ``bound``."""
    job, wanted = trials.job, BREAKDOWN * (trials.job.points - trials.minimal)
    if not aim(trials, block, params):
        return math.inf
    for first in range(0, job.points, block.capacity):
        for i in range(0, evaluate_block(block, job, 0, first, trials.values), LANES):
            size = magnitude(load(block.residuals, i))
            store(sizes, first + i, where(load(block.weights, i) != 0.0, where(size < HUGE, size, HUGE), 0.0))
    if bound < math.inf and 3.0 * loss_sums(sizes, bound)[0] >= wanted:
        return math.inf
    middle = select(sizes, job.points, (job.points + trials.minimal) // 2) if bound == math.inf else bound
    scale = larger(middle / NORMAL_MEDIAN if bound == math.inf else bound, LEAST_SCALE)
    for _ in range(RAW_STEPS):
        losses, squares = loss_sums(sizes, scale)
        factor = scale_factor(losses, squares, wanted, job.points)
        scale = larger(smaller(scale * factor, bound), LEAST_SCALE)
        if abs(factor - 1.0) < RAW_CHANGE:
            break
    return scale


@kernel
def tabulate_design(trials: Trials, block: Block, design: Matrix) -> None:
    """A row of a linear model's free columns for each point."""
    job, bounds = trials.job, bounds_of(trials.job, 0)
    block.params = job.bounds
    for first in range(0, job.points, block.capacity):
        for i in range(evaluate_block(block, job, 0, first, job.model)):
            for j in range(job.count):
                design[first + i, j] = block.rows[j, i] if bounds[LOWER, j] < bounds[UPPER, j] else 0.0


@kernel
def eliminate(basis: Matrix, found: int, pivots: Integers) -> bool:
    """Reduce the next row by those found. Returns whether any of it is left, whatever the sizes of rows and columns."""
    row, pivots[found] = basis[found], -1
    for k in range(found):
        share = row[pivots[k]] / basis[k, pivots[k]]
        for j in range(row.size):
            left = row[j] - share * basis[k, j]
            row[j] = left if abs(left) > INDEPENDENT * abs(row[j]) else 0.0
    for j in range(row.size):
        if row[j] != 0.0:
            pivots[found] = j
            return True
    return False


@kernel
def draw_independent(trials: Trials, trial: int, minimal: Job, design: Matrix, basis: Matrix, pivots: Integers) -> None:
    """Draw points until their rows span the design (Koller and Stahel, 2017). With dummy columns few samples do.

    Random draws are followed by a sweep, which finds a group of one. If the columns themselves are dependent, the
    first point is repeated.
    """
    job, found = trials.job, 0
    offset = whole_part(random_fraction(trials.seed, trial, -2) * job.points)
    for draw in range(2 * job.points):
        drawn = whole_part(random_fraction(trials.seed, trial, draw) * job.points)
        point = drawn if draw < job.points else (offset + draw) % job.points
        copy(design[point], basis[found], job.count)
        if eliminate(basis, found, pivots):
            take_point(job, point, minimal, found)
            found += 1
            if found == minimal.points:
                return
    for place in range(found, minimal.points):
        take_point(minimal if found else job, 0, minimal, place)


@kernel
def trials_in_piece(trials: Trials) -> int:
    """Enough in all for a clean sample if half of the points are outliers."""
    clean = math.exp(trials.minimal * math.log(BREAKDOWN)) / (1.0 if trials.job.linear else FLAT_SAMPLES)
    needed = -math.log(1.0 - CONFIDENCE) / clean / (S_PIECES - 1)
    return whole_part(smaller(larger(needed + 1.0, FEWEST_IN_PIECE), MOST_IN_PIECE))


@kernel
def run_resistant_trials(trials: Trials, queue: Queue) -> None:
    """Each piece reports its minimum and the scale there. Half of a curve's trials start from the piece's best."""
    job, count, minimal, whole, block = trials.job, trials.job.count, new_job(), new_job(), new_block()
    open_jobs(trials, minimal, whole, new_settings())
    open_block(block, job, 0)
    sizes, outcome = vector_at(scratch(8 * padded(job.points)), padded(job.points)), outcome_of(minimal, 0)
    start, reports = bounds_of(job, 0)[START], matrix_at(trials.reports, S_PIECES, FOUND + count)
    design = matrix_at(scratch(8 * count * (job.points + count)), job.points, count)
    basis, number = matrix_at(design.address + 8 * count * job.points, count, count), trials_in_piece(trials)
    pivots = integers_at(scratch(8 * count), count)
    if job.linear:
        tabulate_design(trials, block, design)

    piece = claim(queue)
    while piece < queue.stop:
        best, least = vector_at(reports[piece].address + 8 * FOUND, count), math.inf
        copy(start, best, count)
        for trial in range(piece * number, (piece + 1) * number if piece else 0):
            if job.linear:
                draw_independent(trials, trial, minimal, design, basis, pivots)
            else:
                draw_sample(trials, trial, minimal, sizes, sizes, 0)
            fit_from(trials, minimal, best if trial & 1 and not job.linear else start)
            found = params_of(outcome, count)
            scale = raw_scale(trials, block, sizes, found, least) if outcome.cost < math.inf else math.inf
            if scale < least:
                least = scale
                copy(found, best, count)
        status, minimum = fit_from(trials, whole, best), outcome_of(whole, 0)
        reached = (status == CONVERGED or status == MAX_ITERATIONS) and minimum.scale > 0.0
        reports[piece, SCORE] = minimum.scale if reached else math.inf
        copy(params_of(minimum, count), best, count)
        piece = claim(queue)


@kernel
def is_rare(block: Block, i: int, seen: Vector) -> bool:
    """Whether the point is among the first on which some parameter acts."""
    rare = False
    for j in range(seen.size):
        if seen[j] < RARE and block.rows[j, i] != 0.0:
            seen[j], rare = seen[j] + 1.0, True
    return rare


@kernel
def aim_at_room(scored: Job, room: Matrix, points: int) -> None:
    scored.points = points
    for k in range(room.height):
        column = scored.columns[k]
        column.data, column.stride, column.reader = room[k].address if column.data and k != MASK else 0, 8, 0


@kernel
def gather_scored(job: Job, row: int, size: int, scored: Job, room: Matrix) -> None:
    """The valid points of a row; or of each of ``size`` equal stretches one, at places that no period can match."""
    block, seen = new_block(), vector_at(scratch(8 * job.count), job.count)
    open_block(block, job, scored.bounds)
    fill(seen, 0.0, job.count)
    length_of_stretch = job.points / size
    found, stretch, due, seeking = 0, 0, 0.0, job.linear != 0 and size < job.points
    for first in range(0, job.points, block.capacity):
        length = fewer(block.capacity, job.points - first)
        load_block(block, job, row, first, length, 1)
        if seeking:
            call(job.model, block)
        for i in range(length):
            rare = seeking and block.weights[i] != 0.0 and is_rare(block, i, seen)
            if block.weights[i] != 0.0 and (rare or first + i >= due) and found < room.stride:
                for k in range(room.height):
                    room[k, found] = source(block, k)[i]
                found, stretch = found + 1, stretch + (first + i >= due)
                due = math.floor((stretch + random_fraction(0, stretch, 0)) * length_of_stretch) - (size == job.points)
        seeking = seeking and -less_dot(0.0, seen, seen, 0, job.count) < RARE * RARE * job.count
    aim_at_room(scored, room, found)


@kernel
def trial_settings(job: Job, minimal: SettingsRecord, refining: SettingsRecord) -> None:
    """Those of a minimal sample and of a descent. Priors and methods wait for the fit of all the data."""
    copy_settings(job.settings, refining)
    refining.method, refining.estimator, refining.max_iterations = LEVENBERG_MARQUARDT, S_ESTIMATE, S_STEPS
    refining.start_hook = refining.prior_hook = refining.descend_hook = refining.with_errors = refining.omit_nan = 0
    refining.learning_rate = 0.0
    copy_settings(refining, minimal)
    minimal.loss, minimal.advance_hook, minimal.max_iterations = SQUARED, 0, MINIMAL_STEPS
    minimal.tolerance = LINEAR_TOLERANCE if job.linear else MINIMAL_TOLERANCE


@kernel
def try_row(job: Job, row: int, queue: Queue, reports: int) -> None:
    """Run the queue's pieces on a row. Each thread that shares them draws the same points to score."""
    trials, scored, minimal, refining = new_trials(), new_job(), new_settings(), new_settings()
    bounds = bounds_of(job, row)
    for j in range(job.count):
        trials.minimal += bounds[LOWER, j] < bounds[UPPER, j]
    size = fewer(job.points, whole_part(larger(1.0 * TRIMMED_POINTS, 1.0 * PER_PARAMETER * trials.minimal)))
    columns, most = INPUTS + job.inputs, fewer(size + 1 + RARE * job.count, job.points)
    room = matrix_at(copy_row(job, row, scored, 8 * columns * most), columns, most)
    gather_scored(job, row, size, scored, room)
    trial_settings(job, minimal, refining)
    scored.settings, scored.is_sample, scored.skip, scored.systems, scored.sampler = minimal, 1, 0, 0, 0
    scored.extended, trials.job, trials.refining, trials.reports = 0, scored, refining, reports
    trials.values, trials.solver, trials.seed = job.model, job.settings.solve_hook, job.settings.seed
    if 0 < trials.minimal < scored.points:
        run_resistant_trials(trials, queue)


@kernel
def pick_start(job: Job, row: int, reports: int, outcome: Outcome) -> int:
    """Write the lowest minimum to an outcome, with the signs and the order of the given start. 0 if there is none."""
    table, least = matrix_at(reports, S_PIECES, FOUND + job.count), math.inf
    for piece in range(S_PIECES):
        if table[piece, SCORE] < SAME_SCALE * least:
            least = table[piece, SCORE]
            copy(vector_at(table[piece].address + 8 * FOUND, job.count), params_of(outcome, job.count), job.count)
    if least < math.inf:
        choose_equivalent(job, bounds_of(job, row), outcome, False)
    return least < math.inf


@kernel
def solve_resistantly(job: Job, row: int) -> int:
    """Fit one row from its trials. Returns whether its outcome is written; if not, it must be fitted from its start."""
    if is_skipped(job, row) or job.settings.max_iterations == 0 or job.points == 0:
        return 0
    near, settings, queue, count = new_job(), new_settings(), new_queue(), job.count
    best = outcome_at(copy_row(job, row, near, outcome_size(count) + 8 * S_PIECES * (FOUND + count)))
    reports, queue.stop = matrix_at(best.address + outcome_size(count), S_PIECES, FOUND + count), S_PIECES
    for piece in range(S_PIECES):
        reports[piece, SCORE] = math.inf
    try_row(job, row, queue, reports.address)
    if not pick_start(job, row, reports.address, best):
        return 0
    copy(params_of(best, count), bounds_of(near, 0)[START], count)
    copy_settings(job.settings, settings)
    near.settings, near.sampler, settings.start_hook = settings, 0, 0
    call_kernel(settings.solve_hook, near, row, row + 1)
    return 1
