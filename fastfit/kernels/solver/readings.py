"""What the readings say about the noise when residuals cannot: the step of their rounding, and their plateaus.

Most residuals of rounded readings can be zero, and so can those on a *plateau*, a value that many readings
share: empty bins, or a saturated detector. Their median then says nothing of the noise.
"""

import math

from ...compiler.build import kernel
from ...compiler.primitives import copy_bytes, fewer, integers_at, larger, matrix_at, scratch, smaller, vector_at
from ...records.layouts import OBSERVED, Block, Job
from ...records.scaling import DISTANCE, FITTED, GLANCE, INSPECTION, REPEATS, ROWS, SPARE, VALUE, WEIGHT, Scaling
from ...records.solver_state import Solver
from ...records.structures import Matrix, Vector
from ..reduce.blocks import evaluate_block, load_block, new_block, open_block, source
from ..reduce.ranks import HUGE, find_median, fitted_zeros, middle, select

STRETCHES, STRETCH = 8, 32  # of the points at a glance. A plateau of a fifth of them cannot lie between two
GLANCED = STRETCHES * STRETCH
MOST_PLATEAUS = 5  # each holds at least this fraction of the readings
FEWEST_TIES = 3.0  # equal readings that are no accident
TIED_SHARE = 1.0 / 3.0  # of the readings on all plateaus, below which the median holds up
NOISIER = 3.0  # times the median residual, which shows that readings that do not tie are a plateau all the same
MOST_STEPS = 64  # between neighbouring readings
LEEWAY = 1e-3  # of a step: enough for float32, and too little for chance
UNEVEN = 0.25  # of a step: how much a second rounding may change it
FINEST = 1e-6  # of a gap at a glance, whose readings may lie far apart
HOPELESS = 16  # readings between levels for each one on them
NEIGHBOURING = 1.5  # steps from the curve, within which a reading is no outlier
FURTHER = 10.0  # steps beyond those, over which the density of outliers is taken
BY_CHANCE = 1.5  # standard deviations by which the count of outliers at one step may pass that density
LEAST_MISS = 0.25  # steps: a nearer reading is on the curve's own level
MISSES_PER_STRAY = 4  # readings on the next level for each one between, for uneven levels to count
REACH_IN_MEDIANS = 3.0  # two standard deviations, within which a reading belongs to the curve
GLIMPSED = 0.25  # of the smallest plateau's share, which may be all that a glance sees of it
SAME_READING = 1e-14  # the relative difference that a few roundings leave
SINGLE_PRECISION = 2e-7  # and that a rounding to float32 leaves
COUNTABLE = 1e12  # steps, beyond which floats cannot tell whether a reading is on a level


@kernel
def count_repeats(values: Vector, repeats: Vector, size: int) -> int:
    """Count equal values in a hash table. Returns the place of the most common, or of the least of those."""
    slots, commonest = 8, 0
    while slots < 2 * size:
        slots *= 2
    bits = integers_at(scratch(8 * (size + slots)), size)
    places = integers_at(bits.address + 8 * size, slots)
    copy_bytes(values.address, bits.address, 8 * size)
    for slot in range(slots):
        places[slot] = -1
    for i in range(size):
        slot = ((bits[i] ^ bits[i] >> 32) * -0x61C8864680B583EB) >> 32 & (slots - 1)
        while places[slot] >= 0 and bits[places[slot]] != bits[i]:
            slot = (slot + 1) & (slots - 1)
        first = places[slot] = i if places[slot] < 0 else places[slot]
        repeats[i] = 0.0
        repeats[first] += 1.0
        if repeats[first] > 1.0 and repeats[first] >= repeats[commonest]:
            commonest = first if repeats[first] > repeats[commonest] or values[i] < values[commonest] else commonest
    return commonest


@kernel
def is_apart(value: float, other: float) -> bool:
    """Whether two readings differ by more than arithmetic on the same reading could make them."""
    return abs(value - other) > SAME_READING * abs(value)


@kernel
def common_step(values: Vector, size: int, origin: float) -> float:
    """The step that divides the gaps to the two readings nearest to ``origin`` (Euclid), or 0."""
    short, long = math.inf, math.inf
    for i in range(size):
        gap = abs(values[i] - origin)
        if gap < long and gap != short and is_apart(origin, values[i]):
            short, long = smaller(gap, short), larger(gap, short)
    nearest = short
    while short >= FINEST * nearest and long < math.inf:
        rest = abs(long - short * math.floor(long / short + 0.5))
        if rest <= (LEEWAY if short * MOST_STEPS >= nearest else FINEST) * short:
            return short
        short, long = rest, short
    return 0.0


@kernel
def glance(block: Block, job: Job, row: int, scaling: Scaling) -> None:
    """Bound the step from a few stretches of y, which spares most fits an inspection."""
    readings, seen, weights = matrix_at(scratch(8 * ROWS * GLANCED), ROWS, GLANCED), 0, 0.0
    values, whole = readings[VALUE], job.points <= GLANCED
    length = block.capacity if whole else STRETCH
    for stretch in range(-(-job.points // length) if whole else STRETCHES):
        first = stretch * length if whole else stretch * (job.points - length) // (STRETCHES - 1)
        size = fewer(length, job.points - first)
        load_block(block, job, row, first, size, 0)
        for i in range(size):
            values[seen] = source(block, OBSERVED)[i] + 0.0
            seen += block.weights[i] != 0.0
            weights += block.weights[i]
    scaling.coarsest = math.inf
    if whole or seen >= STRETCH:
        commonest = count_repeats(values, readings[REPEATS], seen)
        if readings[REPEATS, commonest] < larger(GLIMPSED * seen / MOST_PLATEAUS, FEWEST_TIES):
            step = common_step(values, seen, values[commonest])
            for k in range(1, 4):  # any one of them may be an outlier, and off the levels
                step = larger(step, common_step(values, seen, values[k * seen // 4]))
            scaling.coarsest = 2.0 * step * weights / seen  # with room for weights that are not typical


@kernel
def telling_gaps(readings: Matrix, size: int, origin: float, reach: float) -> tuple[float, float, float]:
    """Three lengths that may be whole steps, or infinity.

    From a reading to the nearest that is repeated, and to the nearest within reach of the curve; and from the curve
    to the nearest reading out of its reach.
    """
    repeated, near, missed = math.inf, math.inf, math.inf
    for i in range(size):
        value, distance = readings[VALUE, i], readings[DISTANCE, i]
        gap = abs(value - origin) if is_apart(origin, value) else math.inf
        repeated = smaller(repeated, gap if readings[REPEATS, i] > 1.0 else math.inf)
        near = smaller(near, gap if distance <= reach else math.inf)
    least = reach + (FINEST * near if near < math.inf else 0.0)
    for i in range(size):
        gap, distance = abs(readings[VALUE, i] - origin), readings[DISTANCE, i]
        if distance > least and gap > 0.0:  # a gap of about that length is free of the curve's error
            missed = smaller(missed, gap if abs(gap - distance) <= 0.5 * gap else distance)
    return repeated, near, missed


@kernel
def tally_levels(readings: Matrix, size: int, origin: float, step: float, reach: float) -> tuple[int, int, int]:
    """Count the readings within reach of the curve: those at the origin, on other levels, and between levels."""
    level, others, strays = 0, 0, 0
    for i in range(size):
        if readings[DISTANCE, i] <= reach:
            steps = abs(readings[VALUE, i] - origin) / step
            on_level = steps < COUNTABLE and abs(steps - math.floor(steps + 0.5)) <= LEEWAY
            level += steps <= LEEWAY
            others += on_level and steps > LEEWAY
            strays += not on_level
            if strays > HOPELESS * (1 + level + others):
                break
    return level, others, strays


@kernel
def uneven_step(readings: Matrix, size: int, level: float) -> float:
    """The gap from the curve's level to the next, if it misses readings there and next to none lie between; or 0.

    Levels that were converted to other units and rounded again are a step apart only roughly.
    """
    gap = telling_gaps(readings, size, level, 0.0)[0]
    missed, above, below, strays = 0, 0, 0, 0
    for i in range(size):
        offset = (readings[VALUE, i] - level) / gap
        missed += abs(abs(offset) - 1.0) <= LEEWAY and 0.5 * gap < readings[DISTANCE, i] <= NEIGHBOURING * gap
        if readings[REPEATS, i] > 0.0 and LEEWAY < abs(offset) <= NEIGHBOURING:
            above += abs(offset - 1.0) <= UNEVEN
            below += abs(offset + 1.0) <= UNEVEN
            strays += 1
    return gap if missed >= 2 and missed > MISSES_PER_STRAY * (strays - (above > 0) - (below > 0)) else 0.0


@kernel
def widest_step(readings: Matrix, size: int, level: float, reach: float) -> float:
    """Different readings near the curve lie on different levels. Else a far code such as 9999 would pass for a step."""
    span, others = 0.0, 0
    for i in range(size):
        gap = abs(readings[VALUE, i] - level)
        if readings[DISTANCE, i] <= reach and readings[REPEATS, i] > 0.0 and gap > SINGLE_PRECISION * abs(level):
            span, others = larger(span, gap), others + 1
    return span / UNEVEN if others >= 2 else math.inf


@kernel
def find_step(readings: Matrix, size: int, origin: float, reach: float, widest: float) -> float:
    """The coarsest part of a gap whose levels hold the readings near the curve, or 0. Outliers may lie anywhere."""
    most, found = 3, 0.0  # any three readings lie near the levels of some step
    repeated, near, missed = telling_gaps(readings, size, origin, reach)
    for kind in range(3):
        gap = repeated if kind == 0 else near if kind == 1 else missed
        for parts in range(1, MOST_STEPS + 1 if gap < math.inf else 0):
            step = gap / parts
            if step > widest:
                continue
            level, others, strays = tally_levels(readings, size, origin, step, larger(NEIGHBOURING * step, reach))
            if level + others > most and others >= 2 and others >= 2 * strays:
                most, found = level + others, step
            if strays == 0 and found == step:
                return found
            if strays == 0:
                break
    return found


@kernel
def count_misses(readings: Matrix, size: int, scaling: Scaling) -> None:
    """One miss may be an outlier on an exact curve, and so may as many as lie at each of the steps further out."""
    step, misses, outliers = scaling.step, 0, 0.0
    for i in range(size):
        steps = readings[DISTANCE, i] / step
        misses += LEAST_MISS < steps <= NEIGHBOURING
        outliers += 1.0 / FURTHER if NEIGHBOURING < steps <= NEIGHBOURING + FURTHER else 0.0
    rounded = misses > 1.0 + outliers + BY_CHANCE * math.sqrt(outliers)
    scaling.misses, scaling.least_median = misses, 0.5 * step * scaling.weight if rounded else 0.0


@kernel
def measure_rises(readings: Matrix, size: int, free: int, reach: float) -> float:
    """Leave in ``SPARE`` how far the curve is from any plateau, where it is nearer to the reading; elsewhere 0.

    Returns the share of the readings that lie on plateaus.
    """
    plateaus, found, tied = vector_at(scratch(8 * MOST_PLATEAUS), MOST_PLATEAUS), 0, 0.0
    for i in range(size):
        if readings[REPEATS, i] >= larger(size / MOST_PLATEAUS, larger(free + 1.0, FEWEST_TIES)):
            plateaus[found] = readings[VALUE, i]
            found, tied = found + 1, tied + readings[REPEATS, i]
    for i in range(size):
        rise = math.inf if tied >= TIED_SHARE * size else 0.0
        for k in range(found):
            rise = smaller(rise, abs(readings[FITTED, i] - plateaus[k]) if readings[VALUE, i] != plateaus[k] else 0.0)
        readings[SPARE, i] = rise if rise > larger(readings[DISTANCE, i], reach) else 0.0
    return tied / size


@kernel
def measure_rises_from_median(readings: Matrix, size: int, reach: float) -> float:
    """The same for a plateau that a small correction has blurred: the readings within reach of their median."""
    copy_bytes(readings[VALUE].address, readings[SPARE].address, 8 * size)
    level, tied = select(readings[SPARE], size, size // 2), 0.0
    for i in range(size):
        tied += abs(readings[VALUE, i] - level) <= reach
    for i in range(size):
        rise = abs(readings[FITTED, i] - level) if tied >= TIED_SHARE * size else 0.0
        readings[SPARE, i] = rise if rise > larger(readings[DISTANCE, i], reach) else 0.0
    return tied / size


@kernel
def measure_clear(readings: Matrix, size: int, free: int, scaling: Scaling) -> None:
    """The median residual where the curve rises furthest from the plateaus, since noise often grows with it."""
    spare, risen, rises, high, clear = readings[SPARE], 0, 0.0, 0, 0
    for i in range(size):
        risen, rises = risen + (spare[i] > 0.0), rises + spare[i]
    for i in range(size):
        high += spare[i] * risen > rises
    least = rises / risen if high > 2 * free else 0.0
    for i in range(size):
        counts = spare[i] > least
        spare[clear] = readings[DISTANCE, i] * readings[WEIGHT, i]
        clear += counts
    scaling.clear_median = middle(spare, clear, fitted_zeros(clear, free)) if clear > free else 0.0
    explained = larger(scaling.least_median, NOISIER * scaling.median * scaling.outweighed)  # by rounding, or chance
    scaling.clear = clear if scaling.clear_median > explained else 0


@kernel
def inspect_readings(address: int, stride: int, size: int, free: int, scaling: Scaling) -> None:
    """Find the step and the plateaus in a table of readings, around a curve that leaves ``scaling.median``."""
    readings, closest = matrix_at(address, ROWS, stride), 0
    for i in range(size):
        readings[SPARE, i] = readings[WEIGHT, i]
        closest = i if readings[DISTANCE, i] < readings[DISTANCE, closest] else closest
    scaling.weight = middle(readings[SPARE], size, 0)
    reach = REACH_IN_MEDIANS * scaling.median / scaling.weight
    commonest = count_repeats(readings[VALUE], readings[REPEATS], size)
    origin = readings[VALUE, commonest if readings[REPEATS, commonest] >= FEWEST_TIES else closest]
    if scaling.floor == 0.0:
        widest = widest_step(readings, size, readings[VALUE, closest], reach)
        step, uneven = find_step(readings, size, origin, reach, widest), uneven_step(readings, size, origin)
        uneven = uneven if uneven else uneven_step(readings, size, readings[VALUE, closest])
        scaling.step = uneven if NEIGHBOURING * step < uneven <= widest else step  # the finer is a second rounding's
        count_misses(readings, size, scaling)
    scaling.tied = measure_rises(readings, size, free, larger(reach, NEIGHBOURING * scaling.step))
    if scaling.outweighed and scaling.tied < TIED_SHARE:
        scaling.tied = measure_rises_from_median(readings, size, reach)
    measure_clear(readings, size, free, scaling)
    plateau = scaling.tied >= TIED_SHARE and readings[REPEATS, commonest] < size
    scaling.coarsest = math.inf if plateau else scaling.step * scaling.weight


@kernel
def inspect_points(block: Block, job: Job, row: int, free: int, scaling: Scaling) -> None:
    readings, found = matrix_at(scratch(8 * ROWS * job.points), ROWS, job.points), 0
    for first in range(0, job.points, block.capacity):
        for i in range(evaluate_block(block, job, row, first, job.model)):
            weight = block.weights[i]
            readings[VALUE, found] = source(block, OBSERVED)[i] + 0.0  # which makes -0 equal to 0 in its bits
            readings[DISTANCE, found] = smaller(HUGE, abs(block.residuals[i]) / weight)
            readings[FITTED, found], readings[WEIGHT, found] = block.values[i], weight
            found += weight != 0.0
    if found:
        inspect_readings(readings.address, job.points, found, free, scaling)


@kernel
def examine_row(block: Block, job: Job, row: int, free: int, scaling: Scaling) -> None:
    if scaling.question == GLANCE:
        glance(block, job, row, scaling)
    elif scaling.question == INSPECTION:
        inspect_points(block, job, row, free, scaling)
    else:
        scaling.median = find_median(block, job, row, scaling.skipped)


@kernel
def examine(job: Job, params: int, free: int, scaling: Scaling) -> None:
    """Answer the question of a fit that Python drives."""
    block = new_block()
    open_block(block, job, params)
    examine_row(block, job, 0, free, scaling)


@kernel
def answer_question(solver: Solver, block: Block, row: int) -> None:
    """Serve a `MEDIAN` request."""
    examine_row(block, solver.job, row, solver.free, solver.scaling)
