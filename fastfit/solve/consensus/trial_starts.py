"""Starts for the trials, where the caller gave none."""

from __future__ import annotations

import numpy as np

from ...evaluate.plain import restore_signs
from ...evaluate.source import sample_indices
from ...problem.definition import Problem
from ...records.solution import Solution
from ..search.sample import samples_of
from ..search.searcher import WHOLE
from ..search.starts import Searcher

CANDIDATES = 128


def _searcher(problem: Problem, robust: bool) -> Searcher:
    return Searcher(problem, problem.missing or tuple(range(len(problem.names))), robust)


def varied_starts(problem: Problem) -> np.ndarray:
    """The result of a search, which many outliers can mislead, in turn with random candidates."""
    searcher = _searcher(problem, True)
    searcher.explore()
    start = searcher.pool["params"][0].copy() if searcher.search.found else problem.start
    searcher.open(searcher.whole if searcher.plain else next(samples_of(searcher.whole))[0])
    return np.insert(searcher.candidates(CANDIDATES, start), range(0, CANDIDATES + 1, 2), start, axis=0)


def naturally(problem: Problem, params: np.ndarray, threshold: float) -> np.ndarray:
    """Of the equivalent fits that random starts lead to, the one with the signs, phases and order of a search."""
    searcher, solution = _searcher(problem, False), Solution.blank(len(params))
    solution.params[:] = params
    if searcher.plain:
        restore_signs(searcher.plain.evaluator.values, solution, problem.bounds)
        return solution.params
    inliers = searcher.whole.with_data(mask=searcher.whole.beyond(problem.settings, params, threshold))
    searcher.open(inliers.take(sample_indices(inliers.points, WHOLE)) if inliers.points > WHOLE else inliers)
    searcher.pool[:1] = solution.as_row()
    searcher.run("naturalise")
    return searcher.pool["params"][0].copy()
