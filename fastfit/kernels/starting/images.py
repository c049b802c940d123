"""Images of the best fit, with parameters reflected or exchanged, in which the graph shows no symmetry.

One may be a better fit, or the same curve with the guessed signs and order. A sigmoid is the same with its levels
exchanged and its width reversed, and a difference of two decays with its rates exchanged and its amplitude reversed.
"""

import math

from ...compiler.build import kernel
from ...compiler.primitives import copy_bytes, integers_at, scratch
from ...records.layouts import LOWER, START, UPPER, Outcome
from ...records.search_state import DELAY, LINEAR, MISSING, PHASE, SCREENED, Exploration, Search
from ...records.structures import Integers, Vector
from ..solver.doubt import is_sound
from ..solver.memory import copy
from ..solver.outcomes import outcome_size, params_of
from .drawing import trial_of
from .screening import (
    MOST_DRAWS,
    cost_of,
    fit_to_end,
    is_as_low,
    is_pooled,
    polish,
    pooled,
    screen_candidates,
    set_trial,
    solve_trials,
    sort_tried,
    tried,
)
from .surveying import survey_row

MOST_SHAPING, MOST_REFLECTIONS = 6, 8  # parameters, and images of each order of them: fewer in all than `MOST_DRAWS`
RESEMBLING = 0.7  # of the spread of y: the most that a mirror image may leave, before it is polished
FORM_DRAWS, FORM_FITS = 96, 8  # candidates that are screened, and polished, in search of another form
IMAGES = 4  # of a parameter with an unexpected sign, each twice as far from zero, since the mirror need not stand there


@kernel
def is_odd(exploration: Exploration, params: Vector, j: int) -> bool:
    """Whether it has another sign than was guessed. That of a phase says nothing."""
    roles = exploration.search.roles
    return (params[j] < 0.0) != (exploration.bounds[START, j] < 0.0) and roles[PHASE, j] + roles[DELAY, j] == 0.0


@kernel
def count_odd(exploration: Exploration, params: Vector) -> int:
    count = 0
    for j in range(params.size):
        count += is_odd(exploration, params, j)
    return count


@kernel
def try_mirror_images(exploration: Exploration) -> bool:
    """A curve that is nearly symmetric also fits upside down and back to front, so an unexpected sign is suspect.

    Each nonlinear parameter is reflected in turn, and the best of those that change the fit but little is polished.
    Returns whether one was. A sum of parts has other means.
    """
    search, count, bounds = exploration.search, exploration.sample.count, exploration.bounds
    best, number = pooled(search, 0), 0
    odd = search.found > 0 and search.parts < 2 and count_odd(exploration, params_of(best, count)) > 0
    for j in range(count if odd else 0):
        value, image = params_of(best, count)[j], -params_of(best, count)[j]
        for _ in range(IMAGES if is_odd(exploration, params_of(best, count), j) else 1):
            if search.roles[LINEAR, j] == 0.0 and bounds[LOWER, j] < image < bounds[UPPER, j] and number < MOST_DRAWS:
                params_of(best, count)[j] = image
                set_trial(exploration, number, params_of(best, count), True)
                number += 1
            image *= 2.0
        params_of(best, count)[j] = value
    if number == 0:
        return False
    solve_trials(exploration, search.screening, number, exploration.outcomes)
    sort_tried(exploration, number, False)
    for k in range(number):
        image = tried(exploration, exploration.order[k])
        if cost_of(image) < RESEMBLING * exploration.spread and not is_pooled(exploration, image):
            set_trial(exploration, 0, params_of(image, count), False)
            polish(exploration, 1)
            return True
    return False


@kernel
def mix_anew(exploration: Exploration, number: int) -> None:
    """Solve so many trials. Linear parameters begin at zero, or a wild image's cost would be lost in cancellation."""
    search = exploration.search
    for k in range(number):
        trial = trial_of(exploration, k)
        for j in range(trial.stride):
            trial[START, j] *= search.roles[LINEAR, j] == 0.0 or not trial[LOWER, j] <= 0.0 <= trial[UPPER, j]
    solve_trials(exploration, search.polishing if search.curved else search.screening, number, exploration.outcomes)


@kernel
def is_same_curve(exploration: Exploration, number: int) -> bool:
    """As the first trial's."""
    return is_as_low(exploration, cost_of(tried(exploration, number)), cost_of(tried(exploration, 0)))


@kernel
def add_reflections(exploration: Exploration, params: Vector, shaping: Integers, number: int) -> int:
    """Trials from that number on: these values, and each choice of the odd ones reflected. Returns the next number."""
    first = number
    set_trial(exploration, first, params, True)
    number += 1
    for k in range(shaping.size):
        known = number - first if is_odd(exploration, params, shaping[k]) and number - first < MOST_REFLECTIONS else 0
        for earlier in range(first, first + known):
            image = trial_of(exploration, number)[START]
            copy(trial_of(exploration, earlier)[START], image, params.size)
            image[shaping[k]] *= -1.0
            set_trial(exploration, number, image, True)
            number += 1
    return number


@kernel
def set_images(exploration: Exploration, params: Vector, shaping: Integers) -> int:
    """The first trial is the fit itself. Returns how many there are."""
    number = add_reflections(exploration, params, shaping, 0)
    for k in range(shaping.size):
        for m in range(k):
            i, j = shaping[k], shaping[m]
            params[i], params[j] = params[j], params[i]
            number = add_reflections(exploration, params, shaping, number)
            params[i], params[j] = params[j], params[i]
    return number


@kernel
def prefer_guessed_signs(exploration: Exploration, params: Vector, shaping: Integers) -> None:
    number = set_images(exploration, params, shaping)
    mix_anew(exploration, number)
    for k in range(1, number):
        image = params_of(tried(exploration, k), params.size)
        if count_odd(exploration, image) < count_odd(exploration, params) and is_same_curve(exploration, k):
            copy(image, params, params.size)


@kernel
def put_in_order(exploration: Exploration, params: Vector, i: int, j: int) -> None:
    """That of their start, or else ascending. If only one has a start, the search has kept to it."""
    start, missing = exploration.bounds[START], exploration.search.roles[MISSING]
    if missing[i] != missing[j] or (params[i] > params[j]) == (start[i] > start[j] and missing[i] == 0.0):
        return
    for number in range(2):
        set_trial(exploration, number, params, True)
        params[i], params[j] = params[j], params[i]
    mix_anew(exploration, 2)
    image = params_of(tried(exploration, 1), params.size)
    if count_odd(exploration, image) <= count_odd(exploration, params) and is_same_curve(exploration, 1):
        copy(image, params, params.size)


@kernel
def may_change_form(search: Search, outcome: Outcome) -> bool:
    """Screening does not see priors or penalties, which tell the forms apart."""
    settings = search.job.settings
    return is_sound(outcome) and settings.priors.address == 0 and settings.ridge + settings.lasso == 0.0


@kernel
def choose_image(exploration: Exploration, outcome: Outcome) -> None:
    search, bounds, count = exploration.search, exploration.bounds, exploration.sample.count
    params, listed, size = params_of(outcome, count), integers_at(scratch(8 * count), count), 0
    for j in range(count):
        listed[size] = j
        size += search.roles[SCREENED, j] == 0.0 and bounds[LOWER, j] < bounds[UPPER, j]
    shaping = integers_at(listed.address, size)
    if size > MOST_SHAPING or not may_change_form(search, outcome):
        return
    if count_odd(exploration, params):
        prefer_guessed_signs(exploration, params, shaping)
    for k in range(size):
        for m in range(k + 1, size):
            put_in_order(exploration, params, shaping[k], shaping[m])


@kernel
def looks_mirrored(exploration: Exploration, params: Vector) -> bool:
    """Another form of a curve changes one sign to make up for another, and is not linear in both."""
    curved = False
    for j in range(params.size):
        curved |= is_odd(exploration, params, j) and exploration.search.roles[LINEAR, j] == 0.0
    return curved and exploration.search.entangled != 0 and count_odd(exploration, params) > 1


@kernel
def polish_less_odd_draws(exploration: Exploration, odd: int) -> int:
    """The best of a fresh round that have fewer unexpected signs than that. Returns how many."""
    count, chosen = exploration.sample.count, 0
    survey_row(exploration)
    screen_candidates(exploration, FORM_DRAWS)
    sort_tried(exploration, FORM_DRAWS, False)
    for k in range(FORM_DRAWS):
        drawn = tried(exploration, exploration.order[k])
        if chosen < FORM_FITS and cost_of(drawn) < math.inf and count_odd(exploration, params_of(drawn, count)) < odd:
            set_trial(exploration, chosen, params_of(drawn, count), False)
            chosen += 1
    solve_trials(exploration, exploration.search.polishing, chosen, exploration.outcomes)
    return chosen


@kernel
def find_other_form(exploration: Exploration, best: Outcome) -> bool:
    """Replace the fit by one as good with more of the guessed signs. A Fano line with q is also one with -1/q, and no
    image shows that. Returns whether there is one."""
    count, odd = exploration.sample.count, count_odd(exploration, params_of(best, exploration.sample.count))
    if not (may_change_form(exploration.search, best) and looks_mirrored(exploration, params_of(best, count))):
        return False
    least = odd
    for k in range(polish_less_odd_draws(exploration, odd)):
        near = cost_of(tried(exploration, k)) < best.cost * (1.0 + 1.0 / exploration.points) + exploration.floor
        if near and count_odd(exploration, params_of(tried(exploration, k), count)) < least:
            new = fit_to_end(exploration, params_of(tried(exploration, k), count))
            better = is_sound(new) and count_odd(exploration, params_of(new, count)) < least
            if better and is_as_low(exploration, cost_of(new), best.cost):
                copy_bytes(new.address, best.address, outcome_size(count))
                least = count_odd(exploration, params_of(best, count))
    return least < odd
