"""Like parts of a model that only a tie or a prior tells apart. A search may have given each the other's place."""

from __future__ import annotations

from functools import lru_cache
from itertools import combinations

import numpy as np

from ...evaluate.program import program_for
from ...evaluate.source import Source
from ...evaluate.tracing import trace_model
from ...graph.nodes import Recipe
from ...graph.refusals import Untraceable
from ...graph.twins import twins_of
from ...problem.definition import Problem
from ...problem.ties import fill_in_ties, untied
from ...records.layouts import LOWER, SEARCHED, START, UPPER
from ..verdict import costs_of, is_sound

GAINED = 1 - 1e-6  # the share of a cost that is lower by more than the solver's tolerance
MOST_SWEEPS = 3


@lru_cache(maxsize=64)
def _exchanges_in(recipe: Recipe) -> list[np.ndarray]:
    """For each two like parts, the order of the parameters in which they have changed places."""
    orders = []
    for twins in twins_of(program_for(recipe).nodes):
        for first, second in combinations(twins, 2):
            orders.append(order := np.arange(recipe.parameters))
            order[first.parameters + second.parameters] = second.parameters + first.parameters
    return orders


def _exchanges_of(problem: Problem) -> list[np.ndarray]:
    ties, priors, traced, data = problem.options.ties, problem.settings.priors, problem.traced, problem.data
    if traced is None or not problem.is_at_hand:
        return []
    try:
        traced = trace_model(untied(problem.model), data.x, len(problem.names), data.concrete) if ties else traced
    except Untraceable:
        return []
    marked = [tie.place for tie in ties] + [index for index, prior in enumerate(priors) if prior.weight]
    return [order for order in _exchanges_in(traced.recipe) if (order[marked] != marked).any()]


def try_exchanges(problem: Problem, source: Source, outcomes: np.ndarray, row_bounds: np.ndarray) -> None:
    """Refit the rows of that source with such parts exchanged. A lower minimum replaces one that a search found."""
    searched = ((outcomes["origin"] == SEARCHED) | bool(problem.missing)) & (costs_of(outcomes) < np.inf)
    orders = _exchanges_of(problem) if searched.any() else []
    for _ in range(MOST_SWEEPS if orders else 0):
        before = costs_of(outcomes)
        for order in orders:
            fill_in_ties(problem.options.ties, filled := outcomes.copy())
            bounds = np.array(row_bounds)
            bounds[:, START] = np.clip(filled["params"][:, order], bounds[:, LOWER], bounds[:, UPPER])
            found = source.solve_rows(problem.settings, bounds)
            found["origin"] = SEARCHED
            better = searched & is_sound(found) & (costs_of(found) < GAINED * costs_of(outcomes))
            outcomes[better] = found[better]
        if np.array_equal(before, costs_of(outcomes)):
            return
