"""The starts that ties and priors suggest, of which the search, judging by the data alone, knows nothing."""

from __future__ import annotations

import numpy as np

from ...evaluate.source import Source
from ...problem.definition import Problem
from ...problem.options import Options
from ...records.layouts import LOWER, SEARCHED, START, UPPER
from ...records.limits import SIGNIFICANT
from ..verdict import costs_of, is_sound
from .exchanges import GAINED, try_exchanges
from .searcher import curable_statuses


def _try_prior_means(options: Options, source: Source, outcomes: np.ndarray, row_bounds: np.ndarray) -> None:
    """Refit the rows of that source that lie far from a prior, from its mean. A lower minimum replaces the first."""
    means, weights = np.array(options.settings.priors).T
    far = ~((((outcomes["params"] - means) * weights) ** 2).max(axis=1) < SIGNIFICANT)
    if not (far := far & (curable_statuses(options) >> outcomes["status"] & 1 != 0)).any():
        return
    bounds = np.array(row_bounds)
    bounds[:, START] = np.clip(np.where(weights > 0, means, bounds[:, START]), bounds[:, LOWER], bounds[:, UPPER])
    found = source.solve_rows(options.settings, bounds)
    found["origin"] = SEARCHED
    better = far & is_sound(found) & (costs_of(found) < GAINED * costs_of(outcomes))
    outcomes[better] = found[better]


def try_constrained_starts(problem: Problem, source: Source, outcomes: np.ndarray, row_bounds: np.ndarray) -> None:
    """Improve the outcomes of that source's rows, in place."""
    if problem.settings.priors and not problem.is_direct:
        _try_prior_means(problem.options, source, outcomes, row_bounds)
    try_exchanges(problem, source, outcomes, row_bounds)
