"""Round after round, until a fit convinces or more of them bring nothing."""

import math

from ...compiler.build import kernel
from ...compiler.primitives import fewer
from ...records.search_state import Exploration
from ...records.status import CONVERGED
from ..drivers.refinement import is_abandoned
from ..reduce.blocks import is_wave
from ..solver.doubt import is_sound
from ..solver.memory import copy
from ..solver.outcomes import params_of
from .images import is_odd, try_mirror_images
from .jacobians import product, table_at
from .judging import MOSTLY, is_convincing
from .oddities import has_pole
from .orders import climb_orders
from .patterns import highest_bump, is_white, smoothness
from .screening import (
    FLAW,
    blur_of,
    count_nonlinear,
    is_amplitude,
    is_same_minimum,
    lowest_cost,
    pooled,
    run_round,
)
from .surveying import FEW_POINTS, survey_row

EXCURSION = 6  # idle rounds: two that vary the best fit, a fresh one, and three that vary what that found
MOST_ROUNDS = 48  # and a few more for each part
LEEWAY = 1.5  # on the limits of white noise, within which a pattern may well be chance, and earns few further rounds
FAINT, LITTLE = 0.2, 0.2  # nor does a correlation of neighbours below the first, if the second share of y is left
MANY_POINTS = 200  # from which a fit that leaves little pattern can hardly be far from the best
CONFIRMED = 3  # fits from different starts that must end at the best one, where nothing else speaks for it
WELL_CONFIRMED = 8  # and where it leaves a pattern


@kernel
def review_best(exploration: Exploration) -> bool:
    """Returns whether the best fit convinces."""
    search, count, best = exploration.search, exploration.sample.count, pooled(exploration.search, 0)
    table = table_at(exploration, params_of(best, count), 2)
    faint = abs(smoothness(table[count], exploration.points)) < FAINT * math.sqrt(exploration.points)
    white = is_white(table[count], exploration.points, exploration.spare, LEEWAY)
    search.noise_only = best.cost <= exploration.floor or white or (faint and best.cost < LITTLE * exploration.spread)
    exploration.has_pole = has_pole(exploration, table)
    bump, first, length = highest_bump(table[count], exploration.points, exploration.spare)
    inside = first > 0 and first + length < exploration.points
    exploration.has_bump = inside and bump > MOSTLY * product(exploration, table[count], table[count])
    return best.cost <= exploration.floor or (
        best.status == CONVERGED and is_convincing(exploration, params_of(best, count), table)
    )


@kernel
def may_be_alias(exploration: Exploration) -> bool:
    """Whether the best fit is a wave that leaves much, or that so few points could follow by chance."""
    search = exploration.search
    return is_wave(search.job) and (
        exploration.points <= FEW_POINTS or pooled(search, 0).cost > LITTLE * exploration.spread
    )


@kernel
def is_plausible(exploration: Exploration) -> bool:
    return exploration.search.noise_only != 0 and not (may_be_alias(exploration) or exploration.has_pole)


@kernel
def confirms_first(exploration: Exploration) -> bool:
    """Whether the search, which drew its own starts, has ended where the caller's did, and could hardly do better.

    Either most of its fits end there, so that there are few minima; or a model of one part leaves little to gain.
    A wave has many minima, of which the widest need not be the lowest.
    """
    search, best = exploration.search, pooled(exploration.search, 0)
    if exploration.rounds == 0 or search.found == 0 or is_wave(search.job):
        return False
    if not is_same_minimum(exploration, exploration.first_cost, best.cost):
        return False
    if search.parts > 1 and exploration.has_bump:  # which may be the place of one of them
        return False
    if exploration.hits >= CONFIRMED and 2 * exploration.hits > exploration.polished:
        return True
    return search.parts < 2 and is_sound(best) and best.cost < LITTLE * exploration.spread and not exploration.has_pole


@kernel
def has_odd_amplitude(exploration: Exploration) -> bool:
    """Whether a part of the best fit has another sign than was guessed."""
    params, odd = params_of(pooled(exploration.search, 0), exploration.sample.count), False
    for j in range(params.size):
        odd |= is_amplitude(exploration.search, j) and is_odd(exploration, params, j)
    return odd


@kernel
def patience_when_convinced(exploration: Exploration) -> int:
    """A sum of parts has many minima that look good, above all where two cancel. An idle parameter, as of a branch
    that is never taken, may have a use in another fit."""
    search = exploration.search
    if not is_sound(pooled(search, 0)):
        return 1 + 2 * EXCURSION if search.parts > 1 else EXCURSION // 2
    if search.parts < 2:
        return 0
    return EXCURSION if has_odd_amplitude(exploration) else fewer(2 * search.parts - 3, EXCURSION)


@kernel
def patience_of(exploration: Exploration, convinced: bool) -> int:
    """The rounds in a row that must bring nothing, for the search to end."""
    search = exploration.search
    if convinced:
        return patience_when_convinced(exploration)
    if not search.patient or count_nonlinear(exploration) == 0:
        return 1
    plausible = is_plausible(exploration)
    if search.found and search.parts < 2 and is_sound(pooled(search, 0)):
        if plausible and (exploration.fresh_hits >= CONFIRMED or exploration.points > FEW_POINTS):
            return exploration.fresh_hits < CONFIRMED
        explains = pooled(search, 0).cost < exploration.spread  # more than a constant would
        if exploration.fresh_hits >= WELL_CONFIRMED and explains and not is_wave(search.job):
            return 2  # the model is merely imperfect
    if plausible and exploration.points > MANY_POINTS:
        return EXCURSION
    return EXCURSION * fewer(1 + count_nonlinear(exploration) // 2, 4) - 1


@kernel
def choose_base(exploration: Exploration, idle: int) -> None:
    """Rounds vary the best fit. While that brings nothing, most of them follow another line from a fresh start."""
    search, count, turn = exploration.search, exploration.sample.count, idle % EXCURSION
    # Dips between peaks imitate the peaks, and draw most free trials. So every other line keeps the guessed signs.
    exploration.signed = search.parts > 1 and 2 <= idle % (2 * EXCURSION) < EXCURSION
    if search.found == 0 or turn == 2:
        survey_row(exploration)
        return
    if turn < 2:
        exploration.base_cost = pooled(search, 0).cost
        copy(params_of(pooled(search, 0), count), exploration.base, count)
    copy(table_at(exploration, exploration.base, 2)[count], exploration.residuals, exploration.points)


@kernel
def run_rounds(exploration: Exploration) -> bool:
    """Until a fit convinces, or several rounds in a row bring nothing. Returns whether one does."""
    search, idle, most = exploration.search, 0, MOST_ROUNDS + 4 * exploration.search.parts
    climb_orders(exploration, math.inf)
    convinced = search.found > 0 and review_best(exploration)
    while exploration.rounds < most and exploration.passes > 0.0 and not is_abandoned(search.job):
        if idle >= patience_of(exploration, convinced) or confirms_first(exploration):
            break
        before = lowest_cost(search)
        if exploration.rounds:
            choose_base(exploration, idle)
        run_round(exploration)
        climb_orders(exploration, before)
        after = lowest_cost(search)
        idle = 0 if after < before - FLAW * blur_of(exploration, after) else idle + 1
        convinced = review_best(exploration) if after != before else convinced
    if try_mirror_images(exploration):
        convinced = review_best(exploration)
    search.noise_only &= exploration.points > FEW_POINTS
    search.confirmed |= convinced or exploration.hits > 1 or count_nonlinear(exploration) == 0 or search.noise_only != 0
    search.exhausted = exploration.passes <= 0.0 and not convinced
    return convinced
