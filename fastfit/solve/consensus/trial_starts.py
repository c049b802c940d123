"""Starts for the trials, where the caller gave none."""

from __future__ import annotations

import numpy as np

from ...problem.definition import Problem
from ...records.layouts import START
from ..search.blind import blind_candidates, blind_naturally
from ..search.rounds import Search, screen
from ..search.sample import Sample
from ..search.starts import SAMPLE_SIZES, robust_start

CANDIDATES = 128


def _sought(problem: Problem) -> tuple[int, ...]:
    return problem.missing or tuple(range(len(problem.names)))


def _candidates(problem: Problem) -> np.ndarray:
    """Random values of the nonlinear parameters, with the linear ones to match."""
    whole, bounds, missing = problem.source.in_memory(), problem.bounds, _sought(problem)
    if whole is None:
        return blind_candidates(problem, missing, CANDIDATES)
    sample = Sample(whole, SAMPLE_SIZES[0])
    if sample.points <= 2:
        return bounds[:0]
    search = Search(sample, bounds, missing, True, problem.options.seed)
    row_bounds = np.tile(bounds, (CANDIDATES, 1, 1))
    row_bounds[:, START] = search.drawer.draw(
        bounds[START], search.given[:, None].repeat(CANDIDATES, 1), search.residuals
    )
    return screen(sample.source, search.structure, row_bounds, search.screening)["params"]


def varied_starts(problem: Problem) -> np.ndarray:
    """The result of a search, which many outliers can mislead, in turn with random candidates."""
    start = robust_start(problem)
    with np.errstate(all="ignore"):
        candidates = _candidates(problem)
    return np.insert(candidates, range(0, len(candidates) + 1, 2), start, axis=0)


def naturally(problem: Problem, params: np.ndarray, threshold: float) -> np.ndarray:
    """Of the equivalent fits that random starts lead to, the one with the signs and phases that a search gives."""
    whole = problem.source.in_memory()
    with np.errstate(all="ignore"):
        if whole is None:
            return blind_naturally(problem, params)
        inliers = Sample(whole.with_data(mask=whole.beyond(problem.settings, params, threshold)), SAMPLE_SIZES[1])
        if inliers.points <= len(params):
            return params
        return Search(inliers, problem.bounds, _sought(problem), False).naturally(params)
