"""The search of one row: judge the fit from a given start, run rounds until one convinces, and name the contenders."""

import math

from ...compiler.build import kernel
from ...compiler.machine import LANES
from ...compiler.primitives import (
    copy_bytes,
    fewer,
    matrix_at,
)
from ...records.layouts import DOUBTFUL, LOWER, START, UPPER, Outcome
from ...records.limits import ADRIFT, SIGNIFICANT
from ...records.search_state import LINEAR, MISSING, POOL, Exploration, Search
from ...records.status import CONVERGED, NOT_FINITE
from ...records.structures import Matrix, Vector
from ..drivers.drive import new_job
from ..reduce.passes import less_dot
from ..solver.doubt import DIRECT, is_sound
from ..solver.memory import copy
from ..solver.outcomes import outcome_of, outcome_size, params_of
from .contenders import make_natural, name_contenders
from .drawing import mark_columns
from .images import try_mirror_images
from .jacobians import product, table_at
from .judging import MOSTLY, first_prevails, first_stands, is_as_expected, is_in_domain
from .oddities import has_pole, parts_cancel, swings_between_points
from .orders import has_other_orders
from .rounds import run_rounds
from .screening import (
    MOST_DRAWS,
    add_to_pool,
    cost_of,
    finish_trial,
    fit_to_end,
    polish,
    pooled,
    run_round,
    screen_candidates,
    set_trial,
    tried,
)
from .surveying import is_featureless, new_exploration, open_exploration, survey_row


@kernel
def lacks_start(search: Search) -> bool:
    return less_dot(0.0, search.roles[MISSING], search.roles[MISSING], 0, search.job.count) != 0.0


@kernel
def is_partial(exploration: Exploration) -> bool:
    """Whether a nonlinear parameter that is free has a start."""
    roles, bounds, given = exploration.search.roles, exploration.bounds, False
    for j in range(bounds.stride):
        given |= roles[MISSING, j] + roles[LINEAR, j] == 0.0 and bounds[LOWER, j] < bounds[UPPER, j]
    return given


@kernel
def is_same(a: Vector, b: Vector) -> bool:
    same = True
    for j in range(a.size):
        same &= a[j] == b[j]
    return same


@kernel
def seed_pool(exploration: Exploration, seeds: int) -> None:
    """Polish what an earlier sample left in the pool, or what the caller put there."""
    search = exploration.search
    for k in range(seeds):
        set_trial(exploration, k, params_of(pooled(search, k), search.job.count), False)
    search.found = 0
    if seeds:
        polish(exploration, seeds)


@kernel
def seek(exploration: Exploration) -> None:
    """With no start, or part of one. That is held in the first round, and its fit then counts as a given start's."""
    search, count = exploration.search, exploration.sample.count
    given = is_partial(exploration)
    if given:
        exploration.holding = 1
        run_round(exploration)
        exploration.holding = 0
    if given and search.found:
        copy(params_of(pooled(search, 0), count), exploration.first, count)
        for j in range(count):
            guessed = search.roles[MISSING, j] + search.roles[LINEAR, j] == 0.0
            exploration.start[j] = exploration.bounds[START, j] if guessed else exploration.first[j]
    sound = given and search.found > 0 and is_sound(pooled(search, 0))
    search.settled = run_rounds(exploration)
    if not search.settled and search.solve_hook == 0:  # the placeholders are where SciPy would start
        set_trial(exploration, 0, exploration.bounds[START], False)
        polish(exploration, 1)
    if sound and first_prevails(exploration, params_of(pooled(search, 0), count), True):
        search.found = 0
        finish_trial(exploration, exploration.first)


@kernel
def rescue(exploration: Exploration, first: Outcome) -> None:
    """The pool is left empty if the fit from the given start is to be kept."""
    search, count, sound = exploration.search, exploration.sample.count, is_sound(first)
    if first.status == CONVERGED or (search.parts > 1 and cost_of(first) < math.inf):
        again = fit_to_end(exploration, exploration.first)
        if first.status == CONVERGED and first.iterations <= ADRIFT:
            exploration.first_cost = cost_of(again)
        if search.parts > 1 or has_other_orders(exploration):  # some of its parts may be right, or the next order
            add_to_pool(exploration, again)
    search.settled = run_rounds(exploration)
    for place in range(search.found):  # a sound fit is never traded for one whose parameters run away
        if is_sound(pooled(search, place)) or not sound:
            copy_bytes(pooled(search, place).address, pooled(search, POOL).address, outcome_size(count))
            copy_bytes(pooled(search, POOL).address, pooled(search, 0).address, outcome_size(count))
            search.found *= not first_prevails(exploration, params_of(pooled(search, 0), count), sound)
            return
    search.found = 0


@kernel
def began_right(exploration: Exploration, first: Outcome, end: Matrix) -> bool:
    """Whether the start had most of a clear signal, and its fit leaves only noise. Faint parts may wander in that."""
    count, spread = exploration.sample.count, exploration.spread
    before = table_at(exploration, exploration.start, 1)[count]
    misfit = product(exploration, end[count], end[count])
    clear = is_sound(first) and spread - misfit > SIGNIFICANT * misfit / exploration.points
    if not (clear and spread - product(exploration, before, before) > MOSTLY * (spread - misfit)):
        return False
    odd = has_pole(exploration, end) or parts_cancel(exploration, exploration.first, end)
    return not odd and is_featureless(exploration, end[count], misfit)


@kernel
def given_start_stands(exploration: Exploration, first: Outcome) -> bool:
    search = exploration.search
    search.settled = 1
    if first.status == NOT_FINITE:  # if the model is not, the fault is the caller's, who is told of it
        return search.start_given != 0 and not is_in_domain(exploration, exploration.start)
    if first.status == CONVERGED:
        end = table_at(exploration, exploration.first, 0)
        is_smooth = not swings_between_points(exploration, exploration.first, end)
        if is_smooth and (first_stands(exploration, first, end) or began_right(exploration, first, end)):
            return True
    search.settled = 0  # more points may show more
    harmless = first.squares <= 2.0 * first.spread
    return harmless and is_featureless(exploration, exploration.residuals, exploration.spread)


@kernel
def explore(search: Search, row: int) -> int:
    """Leave the contenders in the pool. Returns whether the row's outcome, if it has one, stands as it is."""
    exploration, first, count, missing = (
        new_exploration(),
        outcome_of(search.job, row),
        search.job.count,
        lacks_start(search),
    )
    search.contenders = search.settled = search.rival = search.noise_only = search.exhausted = 0
    search.confirmed &= search.found > 0
    if not open_exploration(exploration, search, row, new_job()):
        return 0
    survey_row(exploration)
    copy(params_of(first, count), exploration.first, count)
    copy(exploration.bounds[START], exploration.start, count)
    if not missing and given_start_stands(exploration, first):
        return 1
    if search.script.height == 0:  # it was only to judge
        return 0
    tried_another = missing and first.origin == DOUBTFUL and is_sound(first)  # a start that suited other rows
    if tried_another and is_as_expected(exploration, first.iterations <= DIRECT):
        copy_bytes(first.address, search.pool, outcome_size(count))
        search.found = search.contenders = search.confirmed = 1
        make_natural(exploration, pooled(search, 0))
        try_mirror_images(exploration)
        make_natural(exploration, pooled(search, 0))
        return is_same(params_of(pooled(search, 0), count), exploration.first)
    mark_columns(exploration)
    seed_pool(exploration, search.found)
    if missing:
        seek(exploration)
    else:
        rescue(exploration, first)
    if search.found:
        name_contenders(exploration)
    return 0


@kernel
def draw_starts(search: Search, number: int, starts: int) -> int:
    """Write up to `MOST_DRAWS` screened candidates of the first row, for another algorithm. Returns how many."""
    exploration, count = new_exploration(), search.job.count
    if not open_exploration(exploration, search, 0, new_job()):
        return 0
    survey_row(exploration)
    mark_columns(exploration)
    search.found, number = 0, fewer(number, MOST_DRAWS) & -LANES
    screen_candidates(exploration, number)
    for k in range(number):
        copy(params_of(tried(exploration, k), count), matrix_at(starts, number, count)[k], count)
    return number


@kernel
def naturalise(search: Search) -> None:
    """`make_natural`, of the parameters in the pool's first place."""
    exploration = new_exploration()
    if open_exploration(exploration, search, 0, new_job()):
        survey_row(exploration)
        make_natural(exploration, pooled(search, 0))
