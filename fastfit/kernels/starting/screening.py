"""One round: draw candidates, solve out their linear parameters, polish the best, and keep the best of those."""

import math

from ...compiler.build import kernel
from ...compiler.machine import LANES
from ...compiler.primitives import call, call_kernel, copy_bytes, fewer, larger, scratch, smaller, vector_at, whole_part
from ...records.layouts import LOWER, START, UPPER, Outcome, SettingsRecord
from ...records.limits import NOTICEABLE
from ...records.search_state import LINEAR, PART, PHASE, PITCH, POOL, SCREENED, WORK, Exploration, Search
from ...records.status import MAX_ITERATIONS, STALLED
from ...records.structures import Vector
from ..solver.doubt import is_sound
from ..solver.memory import bounds_size, copy
from ..solver.outcomes import covariance_of, outcome_at, outcome_size, params_of
from .drawing import chance, draw_vector, lean_toward_residuals, trial_of
from .gathering import sort_order

DRAWS = 16  # candidates in the first round, for each nonlinear parameter
MOST_DRAWS = 512
MOST_POLISHED = 24
FINISHED = 2  # different fits of a round that are taken to their end
SAME_COST = 1e-5  # variances, by which the costs of equivalent fits differ
FLAW = 1e3  # times that: what a fit that is not sound must gain to rank first
OCTAVE = 20.0  # and what the logarithm of its frequencies counts, so that the lowest alias wins


@kernel
def pooled(search: Search, place: int) -> Outcome:
    return outcome_at(search.pool + place * outcome_size(search.job.count))


@kernel
def lowest_cost(search: Search) -> float:
    return pooled(search, 0).cost if search.found else math.inf


@kernel
def brief_size(count: int) -> int:
    """That of an outcome with no covariance."""
    return outcome_size(count) - 8 * count * count


@kernel
def tried(exploration: Exploration, number: int) -> Outcome:
    return outcome_at(exploration.outcomes + number * brief_size(exploration.sample.count))


@kernel
def cost_of(outcome: Outcome) -> float:
    return outcome.cost if outcome.status <= STALLED and outcome.cost >= 0.0 else math.inf


@kernel
def solve_trials(exploration: Exploration, settings: SettingsRecord, number: int, outcomes: int) -> None:
    """Fit from the first so many trials."""
    search, sample = exploration.search, exploration.sample
    screening = settings.address == search.screening.address
    sample.settings, sample.bounds, sample.outcomes = settings, exploration.trials, outcomes
    sample.bounds_stride, sample.outcome_stride = bounds_size(sample.count), brief_size(sample.count)
    sample.model, sample.linear = search.screener if screening else search.job.model, screening and search.curved == 0
    sample.is_candidate, sample.candidate_work = settings.address != search.finishing.address, 0
    if search.solve_hook:
        search.asked, search.rows = sample.address, number
        call(search.solve_hook, search)
        exploration.passes *= search.work > 0.0  # the hook takes away the work of a slow model
    else:
        call_kernel(search.solver, sample, 0, number)
    sample.is_candidate = 0
    exploration.passes -= search.work / exploration.points * sample.candidate_work / WORK
    for k in range(number):
        exploration.passes -= 1 + outcome_at(outcomes + k * sample.outcome_stride).iterations


@kernel
def is_amplitude(search: Search, j: int) -> bool:
    """Whether a parameter says how much there is of one part."""
    return search.roles[SCREENED, j] != 0.0 and search.roles[PART, j] != 0.0 and search.roles[PHASE, j] == 0.0


@kernel
def set_trial(exploration: Exploration, number: int, params: Vector, held: bool) -> None:
    """If ``held``, all but those that screening moves are fixed."""
    trial, bounds, roles = trial_of(exploration, number), exploration.bounds, exploration.search.roles
    for j in range(exploration.sample.count):
        lower, upper = bounds[LOWER, j], bounds[UPPER, j]
        if exploration.signed and is_amplitude(exploration.search, j) and lower < 0.0 < upper:
            lower, upper = (lower, 0.0) if bounds[START, j] < 0.0 else (0.0, upper)
        value, fixed = larger(lower, smaller(upper, params[j])), held and roles[SCREENED, j] == 0.0
        trial[START, j], trial[LOWER, j], trial[UPPER, j] = value, value if fixed else lower, value if fixed else upper


@kernel
def blur_of(exploration: Exploration, cost: float) -> float:
    return SAME_COST * cost / exploration.points + exploration.floor


@kernel
def is_same_minimum(exploration: Exploration, cost: float, lowest: float) -> bool:
    return abs(cost - lowest) < FLAW * blur_of(exploration, lowest)


@kernel
def is_as_low(exploration: Exploration, cost: float, lowest: float) -> bool:
    return cost < math.inf and cost <= lowest + FLAW * blur_of(exploration, lowest)


@kernel
def rank_of(exploration: Exploration, outcome: Outcome) -> float:
    """Its cost; but of equivalent fits the least odd comes first: sound, of the guessed signs, and the lowest alias."""
    params, roles, cost = params_of(outcome, exploration.sample.count), exploration.search.roles, cost_of(outcome)
    oddness = 0.0 if is_sound(outcome) else FLAW
    for j in range(params.size):
        oddness += (params[j] < 0.0) != (exploration.bounds[START, j] < 0.0)
        oddness += OCTAVE * roles[PITCH, j] * math.log(abs(params[j]) + 1e-300) if roles[PITCH, j] else 0.0
    return cost + blur_of(exploration, cost) * oddness if cost < math.inf else math.inf


@kernel
def sort_tried(exploration: Exploration, number: int, ranked: bool) -> None:
    keys = vector_at(scratch(8 * number), number)
    for k in range(number):
        keys[k] = rank_of(exploration, tried(exploration, k)) if ranked else cost_of(tried(exploration, k))
    sort_order(keys, exploration.order, number)


@kernel
def is_pooled(exploration: Exploration, outcome: Outcome) -> bool:
    """Whether a fit of the same cost is there, and is no more odd."""
    blur = blur_of(exploration, outcome.cost)
    for place in range(exploration.search.found):
        other = pooled(exploration.search, place)
        if (
            abs(other.cost - outcome.cost) < 100.0 * blur
            and rank_of(exploration, other) < rank_of(exploration, outcome) + 5.0 * blur
        ):
            return True
    return False


@kernel
def count_nonlinear(exploration: Exploration) -> int:
    bounds, count = exploration.bounds, 0
    for j in range(bounds.stride):
        count += exploration.search.roles[LINEAR, j] == 0.0 and bounds[LOWER, j] < bounds[UPPER, j]
    return count


@kernel
def fit_to_end(exploration: Exploration, params: Vector) -> Outcome:
    """The outcome lies behind the pool, until the next."""
    new, exploration.signed = pooled(exploration.search, POOL), 0
    set_trial(exploration, 0, params, False)
    solve_trials(exploration, exploration.search.finishing, 1, new.address)
    return new


@kernel
def finish_trial(exploration: Exploration, params: Vector) -> None:
    add_to_pool(exploration, fit_to_end(exploration, params))


@kernel
def add_to_pool(exploration: Exploration, new: Outcome) -> None:
    search, size, place = exploration.search, outcome_size(exploration.sample.count), exploration.search.found
    if cost_of(new) == math.inf or is_pooled(exploration, new):
        return
    while place > 0 and rank_of(exploration, new) < rank_of(exploration, pooled(search, place - 1)):
        place -= 1
    for later in range(fewer(search.found, POOL - 1), place, -1):
        copy_bytes(pooled(search, later - 1).address, pooled(search, later).address, size)
    if place < POOL:
        copy_bytes(new.address, pooled(search, place).address, size)
    search.found = fewer(search.found + 1, POOL)


@kernel
def polish(exploration: Exploration, number: int) -> None:
    """From the first so many trials. Those that may change the best fit, or be its rival, are finished."""
    search, finished, fresh = exploration.search, 0, exploration.base_cost == math.inf
    before = lowest_cost(search)
    solve_trials(exploration, search.polishing, number, exploration.outcomes)
    sort_tried(exploration, number, True)
    for k in range(number):
        outcome, best = tried(exploration, exploration.order[k]), lowest_cost(search)
        near = cost_of(outcome) < best * (1.0 + NOTICEABLE / exploration.points)
        promising = near or (k == 0 and outcome.status == MAX_ITERATIONS and outcome.cost < 2.0 * best)
        if promising and finished < FINISHED and not is_pooled(exploration, outcome):
            finish_trial(exploration, params_of(outcome, exploration.sample.count))
            finished += 1
    if number and cost_of(tried(exploration, exploration.order[0])) < exploration.base_cost:
        exploration.base_cost = tried(exploration, exploration.order[0]).cost
        copy(
            params_of(tried(exploration, exploration.order[0]), exploration.base.size),
            exploration.base,
            exploration.base.size,
        )
    lowest = pooled(search, 0).cost if search.found else -1.0
    same, hits = is_same_minimum(exploration, before, lowest), 0
    for k in range(number):
        hits += is_same_minimum(exploration, cost_of(tried(exploration, k)), lowest)
    exploration.polished, exploration.hits = exploration.polished + number, same * exploration.hits + hits
    exploration.fresh_hits = same * exploration.fresh_hits + fresh * hits


@kernel
def weakest_term(exploration: Exploration) -> int:
    """The part of the best fit whose amplitude is least certain: it is idle, or another can make up for it."""
    search, count, weakest, least = exploration.search, exploration.sample.count, 0, math.inf
    for j in range(count if search.found else 0):
        value = params_of(pooled(search, 0), count)[j]
        clarity = value * value / covariance_of(pooled(search, 0), count)[j, j]
        if is_amplitude(search, j) and clarity < least:
            weakest, least = whole_part(search.roles[PART, j]), clarity
    return weakest


@kernel
def screen_candidates(exploration: Exploration, number: int) -> None:
    search = exploration.search
    weakest = weakest_term(exploration) if search.found and exploration.base_cost == pooled(search, 0).cost else 0
    lean_toward_residuals(exploration)
    for first in range(0, number, LANES):
        draw_vector(exploration, weakest, first)
    for k in range(number):
        set_trial(exploration, k, trial_of(exploration, k)[START], True)
    solve_trials(exploration, search.screening, number, exploration.outcomes)


@kernel
def shake(exploration: Exploration, trial: Vector) -> None:
    """Screening ignores errors in x, with which the best line may even lie past the vertical."""
    for j in range(trial.size):
        if exploration.search.roles[LINEAR, j]:
            factor = math.copysign(math.exp(4.0 * chance(exploration) - 1.0), chance(exploration) - 0.7)
            trial[j] = larger(exploration.bounds[LOWER, j], smaller(exploration.bounds[UPPER, j], factor * trial[j]))


@kernel
def run_round(exploration: Exploration) -> None:
    """Later rounds are larger, since the first has shown that the problem is not easy."""
    search, count, nonlinear = exploration.search, exploration.sample.count, count_nonlinear(exploration)
    share = search.share * fewer(1 + exploration.rounds, 3)
    number = fewer(8 * (4 + whole_part(share * DRAWS * nonlinear / 8.0) - fewer(nonlinear, 2)), MOST_DRAWS)
    screen_candidates(exploration, number)
    sort_tried(exploration, number, False)
    # The very best are often alike, so half of those polished come from further down.
    wanted, chosen, last = fewer(3 + whole_part(share * larger(nonlinear - 1.0, 0.5)), MOST_POLISHED), 0, -1.0
    for k in range(number):
        outcome = tried(exploration, exploration.order[k])
        due = 2 * chosen < wanted or 3 * k * wanted >= (2 * chosen - wanted) * number
        if (
            chosen < wanted
            and due
            and last * (1.0 + 1e-9) < cost_of(outcome) < math.inf
            and not is_pooled(exploration, outcome)
        ):
            set_trial(exploration, chosen, params_of(outcome, count), False)
            chosen, last = chosen + 1, outcome.cost
    for k in range(wanted if chosen and search.screener != search.job.model else 0):
        if chosen < number:
            set_trial(exploration, chosen, trial_of(exploration, k // 3)[START], False)
            shake(exploration, trial_of(exploration, chosen)[START])
            chosen += 1
    polish(exploration, chosen)
    exploration.rounds, exploration.signed = exploration.rounds + 1, 0
