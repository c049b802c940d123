"""What a given start is worth: whether its fit stands without a search, and against what a search has found."""

import math

from ...compiler.build import kernel
from ...compiler.primitives import larger, matrix_at, smaller
from ...records.layouts import LOWER, POISSON, UPPER, Outcome
from ...records.limits import ADRIFT, SIGNIFICANT, WANDERING
from ...records.search_state import Exploration
from ...records.structures import Matrix, Vector
from ..reduce.ranks import select
from ..solver.doubt import is_sound, may_be_side_lobe, weakest_part
from .jacobians import edge_of, noise_in, product, table_at, take_out_span, whole_table_at
from .oddities import bends_to_one_point, has_pole, parts_cancel, rests_on_one_gap
from .orders import has_other_orders, has_slack_wave
from .patterns import is_white, smoothness
from .screening import is_amplitude

ALIKE = 0.5  # the cosine between a column of the Jacobian at the start and at the end, from which it did not wander
SAME = 0.97  # the same after many steps: broad, smooth columns are alike wherever a fit has gone
ROBUST_STEPS = 3  # for each step of a least-squares fit
MOSTLY = 0.5  # the share of a feature that must be in the data for it to be real, and in the start to be pointed at
PLAINLY_WHITE = 1.5  # as `WHITE`, for a fit that may have wandered: a mirrored curve can leave a faint pattern
NEGLIGIBLE_GAIN = 0.01  # variances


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
def weakest_of(exploration: Exploration, params: Vector, table: Matrix) -> float:
    """What the weakest part of a fit explains. Where the model has no amplitudes, that is the whole."""
    sample, count, whole = exploration.sample, exploration.sample.count, math.inf
    for j in range(count):
        exploration.squares[j] = product(exploration, table[j], table[j])
    if sample.symmetries.address == 0 or sample.symmetries.amplitudes.height == 0:
        whole = exploration.spread - product(exploration, table[count], table[count])
    return weakest_part(sample, exploration.bounds, params, exploration.squares, whole)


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
def has_turned_over(exploration: Exploration, end: Matrix) -> bool:
    """Whether a clear part is upside down against the start. The column of its amplitude looks the same either way."""
    count, first, turned = exploration.sample.count, exploration.first, False
    for j in range(count):
        if is_amplitude(exploration.search, j) and exploration.start[j] * first[j] < 0.0:
            explained = first[j] * first[j] * product(exploration, end[j], end[j])
            turned |= explained > SIGNIFICANT * product(exploration, end[count], end[count]) / exploration.points
    return turned


@kernel
def has_stayed(exploration: Exploration, first: Outcome, end: Matrix) -> bool:
    steps = first.iterations / (ROBUST_STEPS if exploration.search.robust else 1)
    if steps > ADRIFT or has_turned_over(exploration, end):
        return False
    return is_alike(exploration, table_at(exploration, exploration.start, 1), end, SAME if steps > WANDERING else ALIKE)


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
def is_plainly_right(exploration: Exploration, sound: bool, end: Matrix, misfit: float) -> bool:
    """Wherever the fit came from. A robust one must explain much, or it may have taken a peak for outliers."""
    search, residuals = exploration.search, end[exploration.sample.count]
    white = misfit <= exploration.floor or smoothness(residuals, exploration.points) < PLAINLY_WHITE
    doubted = (search.robust != 0 and misfit > MOSTLY * exploration.spread) or (search.parts > 1 and not sound)
    if doubted or not (white and is_convincing(exploration, exploration.first, end)):
        return False
    if misfit <= exploration.floor:
        return True
    return not (bends_to_one_point(exploration, end) or parts_cancel(exploration, exploration.first, end))


@kernel
def first_stands(exploration: Exploration, first: Outcome, end: Matrix) -> bool:
    """Whether the converged fit from a given start needs no search: it convinces, or it stayed on a real feature."""
    count, sound = exploration.sample.count, is_sound(first)
    misfit = product(exploration, end[count], end[count])
    if is_plainly_right(exploration, sound, end, misfit):
        return True
    odd = has_pole(exploration, end) or has_other_orders(exploration) or has_slack_wave(exploration, end)
    if odd or not (sound and has_stayed(exploration, first, end)):
        return False
    weakest = weakest_of(exploration, exploration.first, end)
    noise = noise_in(exploration, end[count])  # which other features do not inflate
    variance = smaller(noise * noise, misfit / exploration.points)
    weak = misfit > MOSTLY * exploration.spread
    if weak and (
        rests_on_one_gap(exploration, end)
        or not (exploration.search.robust or shows_in_most_points(exploration, end[count]))
    ):
        return False
    least = smaller(weakest, exploration.spread - misfit)  # a wave's amplitude may scale its mean level too
    return weakest > SIGNIFICANT * variance and not may_be_side_lobe(
        exploration.sample, exploration.bounds, least, misfit
    )


@kernel
def is_as_expected(exploration: Exploration, direct: bool) -> bool:
    """Whether the fit from a start that other rows suggested needs no search: it convinces, and is not mirrored."""
    end = table_at(exploration, exploration.first, 0)
    if not is_convincing(exploration, exploration.first, end):
        return False
    return direct or is_alike(exploration, table_at(exploration, exploration.start, 1), end, 0.0)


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
