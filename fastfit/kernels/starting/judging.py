"""What a given start is worth: whether its fit stands without a search, and against what a search has found."""

import math

from ...compiler.build import kernel
from ...compiler.primitives import call, copy_bytes, fewer, larger, matrix_at, smaller
from ...records.layouts import LOWER, OBSERVED, POISSON, UPPER, Outcome
from ...records.limits import SIGNIFICANT, WANDERING
from ...records.search_state import LINEAR, Exploration
from ...records.structures import Matrix, Vector
from ..reduce.blocks import evaluate_block, new_block, open_block
from ..reduce.passes import less_dot
from ..reduce.ranks import select
from ..solver.doubt import is_sound, is_wave, may_be_side_lobe, weakest_part
from .gathering import axis_of, column_of
from .patterns import CLIP, is_white, noise_of, smoothness

ALIKE = 0.5  # the cosine between a column of the Jacobian at the start and at the end, from which it did not wander
SAME = 0.97  # the same after many steps: broad, smooth columns are alike wherever a fit has gone
ROBUST_STEPS = 3  # for each step of a least-squares fit
MOSTLY = 0.5  # the share of a feature that must be in the data for it to be real, and in the start to be pointed at
PLAINLY_WHITE = 1.5  # as `WHITE`, for a fit that may have wandered: a mirrored curve can leave a faint pattern
MOSTLY_ONE = 0.9  # of the squares of a column
NEGLIGIBLE_GAIN = 0.01  # variances


@kernel
def table_numbered(exploration: Exploration, number: int) -> Matrix:
    height = exploration.sample.count + 1
    return matrix_at(exploration.tables[number * height].address, height, exploration.tables.stride)


@kernel
def whole_table_at(exploration: Exploration, params: Vector, number: int) -> Matrix:
    """The weighted Jacobian and then the weighted residuals, in one of three tables."""
    search, sample, count = exploration.search, exploration.sample, exploration.sample.count
    table, block = table_numbered(exploration, number), new_block()
    if search.table_hook:
        search.asked, search.table = params.address, table
        call(search.table_hook, search)
    else:
        open_block(block, sample, params.address)
        for first in range(0, sample.points, block.capacity):
            size = evaluate_block(block, sample, 0, first, search.job.model)
            for j in range(count + 1):
                copy_bytes(block.rows[j].address, table[j].address + 8 * first, 8 * size)
    return table


@kernel
def edge_of(exploration: Exploration) -> float:
    """The residual from which a point is an outlier."""
    return CLIP * exploration.noise if exploration.search.robust else 1e150


@kernel
def table_at(exploration: Exploration, params: Vector, number: int) -> Matrix:
    """The same with outliers cut off, and anything whose square would not be finite."""
    table, count = whole_table_at(exploration, params, number), exploration.sample.count
    edge = edge_of(exploration)
    for i in range(exploration.points):
        table[count, i] = larger(-edge, smaller(edge, table[count, i]))
    return table


@kernel
def is_in_domain(exploration: Exploration, params: Vector) -> bool:
    """Whether the model is finite there, though its squares may not be. Counts need more."""
    residuals, inside = (
        whole_table_at(exploration, params, 0)[params.size],
        exploration.search.job.settings.loss != POISSON,
    )
    for i in range(exploration.points):
        inside &= abs(residuals[i]) < math.inf
    return inside


@kernel
def product(exploration: Exploration, a: Vector, b: Vector) -> float:
    return -less_dot(0.0, a, b, 0, exploration.points)


@kernel
def noise_in(exploration: Exploration, residuals: Vector) -> float:
    return noise_of(residuals, column_of(exploration.sample, OBSERVED), exploration.points, exploration.spare)


@kernel
def weakest_of(exploration: Exploration, params: Vector, table: Matrix) -> float:
    """What the weakest part of a fit explains. Where the model has no amplitudes, that is the whole."""
    sample, count, whole = exploration.sample, exploration.sample.count, math.inf
    for j in range(count):
        exploration.squares[j] = product(exploration, table[j], table[j])
    if sample.symmetries.address == 0 or sample.symmetries.amplitudes.height == 0:
        whole = exploration.spread - product(exploration, table[count], table[count])
    return weakest_part(sample, exploration.bounds, params, exploration.squares, whole)


@kernel
def has_pole(exploration: Exploration, table: Matrix) -> bool:
    """Whether a linear parameter's effect changes sign beside its largest, as it does where a divisor passes zero."""
    sample, points, found = exploration.sample, exploration.points, False
    along_one_axis = axis_of(sample, 1) == OBSERVED
    for j in range(sample.count if along_one_axis and not is_wave(sample) else 0):  # quick fringes look the same
        column, top = table[j], 0
        for i in range(points):
            top = i if abs(column[i]) > abs(column[top]) else top
        for i in range(top - 1 if top else 1, fewer(top + 2, points)):
            found |= column[i] * column[top] < 0.0 and exploration.search.roles[LINEAR, j] != 0.0
    return found


@kernel
def is_convincing(exploration: Exploration, params: Vector, table: Matrix) -> bool:
    """Whether a fit leaves only noise, and needs all of its parts to do so."""
    residuals = table[exploration.sample.count]
    misfit = product(exploration, residuals, residuals)
    if misfit <= exploration.floor:
        return True
    variance = misfit / exploration.points
    believed = exploration.telling != 0 or variance < exploration.search.variance
    explains = smaller(weakest_of(exploration, params, table), exploration.spread - misfit) > SIGNIFICANT * variance
    if not (believed and explains) or has_pole(exploration, table):
        return False
    return is_white(residuals, exploration.points, exploration.spare, 1.0)


@kernel
def is_alike(exploration: Exploration, start: Matrix, end: Matrix, cosine: float) -> bool:
    """Whether every free parameter has at the end about the effect that it had at the start."""
    for j in range(exploration.sample.count):
        sizes = math.sqrt(product(exploration, start[j], start[j])) * math.sqrt(product(exploration, end[j], end[j]))
        free = exploration.bounds[LOWER, j] < exploration.bounds[UPPER, j]
        if free and not product(exploration, start[j], end[j]) > cosine * sizes:
            return False
    return True


@kernel
def has_stayed(exploration: Exploration, first: Outcome, end: Matrix) -> bool:
    slow = first.iterations > WANDERING * (ROBUST_STEPS if exploration.search.robust else 1)
    return is_alike(exploration, table_at(exploration, exploration.start, 1), end, SAME if slow else ALIKE)


@kernel
def rests_on_one_point(exploration: Exploration, table: Matrix) -> bool:
    """Whether a parameter does nearly all its work at a single point, as a spike or a pole among the data does."""
    for j in range(exploration.sample.count):
        most = MOSTLY_ONE * product(exploration, table[j], table[j])
        for i in range(exploration.points if exploration.bounds[LOWER, j] < exploration.bounds[UPPER, j] else 0):
            if table[j, i] * table[j, i] > most:
                return True
    return False


@kernel
def median_of_side(exploration: Exploration, values: Vector, curve: Vector, middle: float, side: bool) -> float:
    """Over the points at which the curve is above that level, or at which it is not."""
    size = 0
    for i in range(exploration.points):
        exploration.spare[size] = values[i]
        size += (curve[i] > middle) == side
    return select(exploration.spare, size, size // 2) if size else 0.0


@kernel
def shows_in_most_points(exploration: Exploration, residuals: Vector) -> bool:
    """Whether the fit rises with the typical point. A dip that makes up for a missed peak does not."""
    y, curve, low, high = exploration.residuals, exploration.running, math.inf, -math.inf
    for i in range(exploration.points):
        curve[i] = y[i] - residuals[i]
        low, high = smaller(low, curve[i]), larger(high, curve[i])
    middle = 0.5 * (low + high)
    rise = median_of_side(exploration, y, curve, middle, True) - median_of_side(exploration, y, curve, middle, False)
    fitted = median_of_side(exploration, curve, curve, middle, True) - median_of_side(
        exploration, curve, curve, middle, False
    )
    return rise > MOSTLY * fitted


@kernel
def bends_to_one_point(exploration: Exploration, table: Matrix) -> bool:
    """Whether a point within the data has nearly all the leverage that it can have, as one beside a pole does."""
    count, basis = exploration.sample.count, table_numbered(exploration, 1)
    copy_bytes(table.address, basis.address, 8 * table.height * table.stride)
    take_out_span(exploration, basis, matrix_at(0, 0, 0), basis[count])
    for i in range(1, exploration.points - 1):
        leverage = 0.0
        for j in range(count):
            leverage += basis[j, i] * basis[j, i]
        if leverage > MOSTLY_ONE:
            return True
    return False


@kernel
def is_plainly_right(exploration: Exploration, sound: bool, end: Matrix, misfit: float) -> bool:
    """Wherever the fit came from. A robust one must explain much, or it may have taken a peak for outliers."""
    search, residuals = exploration.search, end[exploration.sample.count]
    white = misfit <= exploration.floor or smoothness(residuals, exploration.points) < PLAINLY_WHITE
    doubted = (search.robust != 0 and misfit > MOSTLY * exploration.spread) or (search.parts > 1 and not sound)
    if doubted or not (white and is_convincing(exploration, exploration.first, end)):
        return False
    return misfit <= exploration.floor or not bends_to_one_point(exploration, end)


@kernel
def first_stands(exploration: Exploration, first: Outcome) -> bool:
    """Whether the converged fit from a given start needs no search: it convinces, or it stayed on a real feature."""
    end, count, sound = table_at(exploration, exploration.first, 0), exploration.sample.count, is_sound(first)
    misfit = product(exploration, end[count], end[count])
    if is_plainly_right(exploration, sound, end, misfit):
        return True
    if not (sound and has_stayed(exploration, first, end)) or has_pole(exploration, end):
        return False
    weakest = weakest_of(exploration, exploration.first, end)
    noise = noise_in(exploration, end[count])  # which other features do not inflate
    variance = smaller(noise * noise, misfit / exploration.points)
    weak = misfit > MOSTLY * exploration.spread
    if weak and (
        rests_on_one_point(exploration, end)
        or not (exploration.search.robust or shows_in_most_points(exploration, end[count]))
    ):
        return False
    least = smaller(weakest, exploration.spread - misfit)  # a wave's amplitude may scale its mean level too
    return weakest > SIGNIFICANT * variance and not may_be_side_lobe(exploration.sample, least, misfit)


@kernel
def is_as_expected(exploration: Exploration, direct: bool) -> bool:
    """Whether the fit from a start that other rows suggested needs no search: it convinces, and is not mirrored."""
    end = table_at(exploration, exploration.first, 0)
    if not is_convincing(exploration, exploration.first, end):
        return False
    return direct or is_alike(exploration, table_at(exploration, exploration.start, 1), end, 0.0)


@kernel
def take_out(exploration: Exploration, direction: Vector, values: Vector) -> None:
    """Leave of the values what is orthogonal to a unit direction."""
    share = product(exploration, direction, values)
    for i in range(exploration.points):
        values[i] -= share * direction[i]


@kernel
def take_out_span(exploration: Exploration, table: Matrix, earlier: Matrix, values: Vector) -> None:
    """The same for the free columns of a Jacobian, which are made orthonormal, also to ``earlier`` ones."""
    for j in range(exploration.sample.count):
        before = product(exploration, table[j], table[j])
        for k in range(earlier.height):
            take_out(exploration, earlier[k], table[j])
        for k in range(j):
            take_out(exploration, table[k], table[j])
        left = product(exploration, table[j], table[j])
        usable = exploration.bounds[LOWER, j] < exploration.bounds[UPPER, j] and 1e-16 * before < left < math.inf
        for i in range(exploration.points):
            table[j, i] = table[j, i] / math.sqrt(left) if usable else 0.0
        take_out(exploration, table[j], values)


@kernel
def points_at_feature(exploration: Exploration, start: Matrix, first: Matrix, best: Matrix) -> bool:
    """Whether the first fit has a feature that the best one lacks, the data hold it, and the start was on it.

    The feature is their difference, less whatever the best fit could imitate, such as a background. A broad dip that
    only makes up for a missed peak is gone from the best fit's residuals; a second, smaller line is still there.
    """
    count, feature = exploration.sample.count, exploration.running
    for i in range(exploration.points):
        feature[i] = best[count, i] - first[count, i] if abs(first[count, i]) < edge_of(exploration) else 0.0
    take_out_span(exploration, best, matrix_at(0, 0, 0), feature)
    size, held = product(exploration, feature, feature), product(exploration, feature, best[count])
    noise = noise_in(exploration, best[count])
    if not (held > MOSTLY * size and held * held > SIGNIFICANT * noise * noise * size):
        return False
    take_out_span(exploration, start, matrix_at(best.address, count, best.stride), feature)
    return product(exploration, feature, feature) < (1.0 - MOSTLY) * size


@kernel
def first_prevails(exploration: Exploration, found: Vector, sound: bool) -> bool:
    """Whether the fit from the caller's start is kept in spite of this one. If not, note what that must gain."""
    search, count = exploration.search, exploration.sample.count
    first, best = table_at(exploration, exploration.first, 0), table_at(exploration, found, 2)
    before, after = product(exploration, first[count], first[count]), product(exploration, best[count], best[count])
    search.gain, search.margin = (before - after) / (after + exploration.floor) * exploration.points, NEGLIGIBLE_GAIN
    if not sound or (has_pole(exploration, first) and not has_pole(exploration, best)):
        return False
    bent = bends_to_one_point(exploration, first)
    start = table_at(exploration, exploration.start, 1)
    if is_alike(exploration, start, first, ALIKE):  # a faint signal is not given up for a peak in the noise
        search.margin = SIGNIFICANT
    elif bent:  # it has wandered to a single point, which is no feature
        return False
    return points_at_feature(exploration, start, first, best)
