"""The fits that a search hands on, each in the most natural of its equivalent forms."""

import math

from ...compiler.build import kernel
from ...compiler.primitives import fewer, larger, smaller, whole_part
from ...records.layouts import LOWER, OBSERVED, POISSON, SQUARED, START, UPPER, Outcome
from ...records.limits import NOTICEABLE
from ...records.search_state import DELAY, LINEAR, MISSING, PART, PHASE, POOL, Exploration, Search
from ...records.structures import Vector
from ..solver.doubt import is_sound
from ..solver.equivalents import choose_equivalent
from ..solver.memory import copy
from ..solver.outcomes import covariance_of, params_of
from .drawing import trial_of
from .gathering import column_of
from .images import choose_image, count_odd, find_other_form
from .judging import NEGLIGIBLE_GAIN
from .screening import cost_of, is_as_low, is_same_minimum, pooled, set_trial, solve_trials, tried

RIVAL, DIFFERENT = 4.0, 25.0  # in variances: how much worse a rival may be, and how far off in some parameter
LIFT = 0.5  # counts, by which data are raised to find a start whose means are all positive


@kernel
def wrapped(angle: float) -> float:
    turns = whole_part(smaller(abs(angle) / (2.0 * math.pi) + 0.5, 1e15))
    return angle - math.copysign(2.0 * math.pi * turns, angle)


@kernel
def turn_phases(exploration: Exploration, outcome: Outcome) -> None:
    """Bring each phase within ±π of its guess, or of 0, turned half round if amplitudes then have the guessed signs."""
    search, count = exploration.search, exploration.sample.count
    params = params_of(outcome, count)
    for j in range(count):
        if search.roles[PHASE, j] != 0.0:
            phase, least, center = (
                params[j],
                math.inf,
                0.0 if search.roles[MISSING, j] else exploration.bounds[START, j],
            )
            for k in range(2):
                params[j] = center + wrapped(phase - center + k * math.pi)
                set_trial(exploration, k, params, True)
                trial = trial_of(exploration, k)
                trial[LOWER, j] = trial[UPPER, j] = trial[START, j]
            params[j] = phase
            solve_trials(exploration, search.screening, 2, exploration.outcomes)
            for k in range(2):
                new = params_of(tried(exploration, k), count)
                wrong = 1.0 * count_odd(exploration, new)
                lowest = smaller(cost_of(tried(exploration, 0)), cost_of(tried(exploration, 1)))
                if wrong < least and is_as_low(exploration, cost_of(tried(exploration, k)), lowest):
                    least = wrong
                    copy(new, params, count)


@kernel
def set_delay_trial(exploration: Exploration, number: int, params: Vector, j: int) -> float:
    """Only that is free, from its guess. The second trial reverses its wave. Returns how many signs are unexpected."""
    trial, bounds, roles, wrong = trial_of(exploration, number), exploration.bounds, exploration.search.roles, 0.0
    for m in range(params.size):
        scales = roles[LINEAR, m] != 0.0 and roles[PART, m] == roles[PART, j] != 0.0
        value = -params[m] if number and scales and bounds[LOWER, m] <= -params[m] <= bounds[UPPER, m] else params[m]
        trial[START, m] = trial[LOWER, m] = trial[UPPER, m] = value
        wrong += scales and (value < 0.0) != (bounds[START, m] < 0.0)
    trial[LOWER, j], trial[UPPER, j] = bounds[LOWER, j], bounds[UPPER, j]
    trial[START, j] = (
        larger(bounds[LOWER, j], smaller(bounds[UPPER, j], 0.0)) if roles[MISSING, j] else bounds[START, j]
    )
    return wrong


@kernel
def shorten_delays(exploration: Exploration, outcome: Outcome) -> None:
    """A phase in other units has a period that is not known. So it is fitted again from its guess, or from 0."""
    count = exploration.sample.count
    params = params_of(outcome, count)
    for j in range(count):
        if exploration.search.roles[DELAY, j] != 0.0:
            reversed_first = set_delay_trial(exploration, 0, params, j) > set_delay_trial(exploration, 1, params, j)
            solve_trials(exploration, exploration.search.polishing, 2, exploration.outcomes)
            for k in range(2):
                new = tried(exploration, k ^ reversed_first)
                if is_same_minimum(exploration, cost_of(new), outcome.cost):
                    copy(params_of(new, count), params, count)
                    break


@kernel
def make_natural(exploration: Exploration, outcome: Outcome) -> None:
    """Of equivalent fits, take the one with the guessed signs, or else positive ones, and its parts in order."""
    exploration.sample.settings = exploration.search.finishing
    choose_equivalent(exploration.sample, exploration.bounds, outcome, True)
    turn_phases(exploration, outcome)
    shorten_delays(exploration, outcome)


@kernel
def find_rival(search: Search) -> int:
    best, count = pooled(search, 0), search.job.count
    for place in range(1, search.found):
        other = pooled(search, place)
        for j in range(
            count
            if is_sound(other) and NEGLIGIBLE_GAIN / 10.0 < (other.cost - best.cost) / best.variance < RIVAL
            else 0
        ):
            distance = params_of(other, count)[j] - params_of(best, count)[j]
            if distance * distance > DIFFERENT * best.variance * covariance_of(best, count)[j, j]:
                return place
    return 0


@kernel
def name_contenders(exploration: Exploration) -> None:
    """The best fit, and those that may overtake it on all the data or under the true loss. The rest are reserves."""
    search, sample, best = exploration.search, exploration.sample, pooled(exploration.search, 0)
    for place in range(search.found):
        search.contenders += pooled(search, place).cost <= best.cost * (1.0 + NOTICEABLE / exploration.points)
        make_natural(exploration, pooled(search, place))
    search.rival = find_rival(search) if search.job.settings.loss == SQUARED else 0
    choose_image(exploration, best)
    if find_other_form(exploration, best):
        make_natural(exploration, best)
        choose_image(exploration, best)
    if search.job.settings.loss == POISSON:  # one whose means are more likely to be positive
        for i in range(exploration.points):
            column_of(sample, OBSERVED)[i] += LIFT
        set_trial(exploration, 0, params_of(best, sample.count), False)
        search.found = fewer(search.found + 1, POOL)
        solve_trials(exploration, search.finishing, 1, pooled(search, search.found - 1).address)
