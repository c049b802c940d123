"""The orders of a wave with no free phase: fits that differ by whole or half fringes between x = 0 and the data."""

import math

from ...compiler.build import kernel
from ...compiler.primitives import larger, scratch, smaller, vector_at
from ...records.search_state import PITCH, Exploration
from ...records.structures import Matrix, Vector
from ..reduce.passes import less_dot
from ..solver.doubt import may_be_wrong_order
from ..solver.memory import copy
from ..solver.outcomes import params_of
from .gathering import axis_of, column_of
from .jacobians import table_at
from .screening import is_same_minimum, lowest_cost, polish, pooled, set_trial

REACH = 2  # half fringes to either side


@kernel
def has_other_orders(exploration: Exploration) -> bool:
    """Whether a free frequency may have settled a fringe off."""
    sample, pitches = exploration.sample, exploration.search.roles[PITCH]
    x, farthest, nearest = column_of(sample, axis_of(sample, 0)), 0.0, math.inf
    for i in range(exploration.points if less_dot(0.0, pitches, pitches, 0, sample.count) else 0):
        farthest, nearest = larger(farthest, abs(x[i])), smaller(nearest, abs(x[i]))
    return may_be_wrong_order(sample, exploration.bounds, farthest / nearest)


@kernel
def half_fringe(exploration: Exploration, column: Vector) -> float:
    """The share of a pitch that shifts its wave by one, from where its column changes sign; NaN unless twice."""
    x, crossings, first, last = column_of(exploration.sample, axis_of(exploration.sample, 0)), 0, 0.0, 0.0
    for i in range(1, exploration.points):
        if column[i - 1] * column[i] < 0.0:
            first, last, crossings = first if crossings else x[i], x[i], crossings + 1
    return 2.0 * (last - first) / (last + first) / (crossings - 1)


@kernel
def has_slack_wave(exploration: Exploration, table: Matrix) -> bool:
    """Whether a wave has no whole period in the data. It then stands in for a trend, and is no feature of its own."""
    slack = False
    for j in range(exploration.sample.count):
        if exploration.search.roles[PITCH, j] != 0.0:
            slack |= math.isnan(half_fringe(exploration, table[j]))
    return slack


@kernel
def try_next_orders(exploration: Exploration, j: int) -> bool:
    """Of the best fit, by that pitch. Returns whether one is better."""
    search, count = exploration.search, exploration.sample.count
    params = vector_at(scratch(8 * count), count)
    copy(params_of(pooled(search, 0), count), params, count)
    pitch, share, before = params[j], half_fringe(exploration, table_at(exploration, params, 2)[j]), lowest_cost(search)
    if not abs(share) < 1.0 / REACH:
        return False
    for k in range(2 * REACH):
        params[j] = pitch * (1.0 + share * (k - REACH + (k >= REACH)))
        set_trial(exploration, k, params, False)
    polish(exploration, 2 * REACH)
    return not is_same_minimum(exploration, before, lowest_cost(search))


@kernel
def climb_orders(exploration: Exploration, before: float) -> None:
    """From the best fit, if it is lower than that. Random draws seldom hit the very next one."""
    new = lowest_cost(exploration.search) < before
    for j in range(exploration.sample.count if new and has_other_orders(exploration) else 0):
        gaining = exploration.search.roles[PITCH, j] != 0.0
        while gaining and exploration.passes > 0.0:
            gaining = try_next_orders(exploration, j)
