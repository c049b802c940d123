"""Starts for a global fit, from the rows' own fits.

Where each row shows the common parameters, the median of those fits will do. Faint rows mostly fit their own noise, and
only a few find what all of them hold. So each fit is a candidate, judged by the cost that it leaves in many rows.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ...backends.batch_problem import BatchProblem
from ...evaluate.source import sample_indices
from ...problem.parameters import has_usable_start
from ...records.layouts import LOWER, START, UPPER
from ...records.status import SKIPPED
from ..rows import solve_batch
from ..verdict import costs_of, is_sound
from .projection import Profile, common_bounds

# The rows whose own fits are candidates, and those that judge them. A model that is fitted a row at a time has fewer.
SCOUTS, JUDGES = 48, 512
SLOW_SCOUTS, SLOW_JUDGES = 8, 16
TRIAL_STEPS = 20  # of a row that judges a candidate


class Start(NamedTuple):
    rows: np.ndarray  # every row's start and bounds
    common: np.ndarray  # those of the common parameters

    def moved_to(self, params: np.ndarray) -> Start:
        return self._replace(common=np.array([np.clip(params, *self.common[LOWER:]), *self.common[LOWER:]]))


def some_of(chosen: np.ndarray, most: int) -> np.ndarray:
    """The numbers of the chosen rows, or of a fair sample of them."""
    rows = np.flatnonzero(chosen)
    return rows if len(rows) <= most else rows[sample_indices(len(rows), most)]


def start_of(problem: BatchProblem, common: list[int], apart: np.ndarray | None = None) -> Start:
    """As it was given; or from the outcomes of the rows ``apart``, for those that they do not skip."""
    row_bounds, voting = np.concatenate([problem.row_bounds(rows) for rows in problem.slabs()]), problem.wanted()
    if apart is not None and (found := is_sound(apart)).any():
        voting = apart["status"] != SKIPPED
        fitted = np.where(found[:, None], apart["params"], np.median(apart["params"][found], axis=0))
        row_bounds[voting, START] = np.clip(fitted, row_bounds[:, LOWER], row_bounds[:, UPPER])[voting]
    usable = has_usable_start(row_bounds)
    if not (voting & usable).any():
        return Start(row_bounds, row_bounds[0][:, common])
    start = Start(row_bounds, common_bounds(row_bounds[problem.wanted() & usable], common))
    return start.moved_to(np.median(row_bounds[voting & usable, START][:, common], axis=0))


def _fits_of(problem: BatchProblem, rows: np.ndarray) -> np.ndarray:
    """The outcomes of all the rows, of which only those are fitted."""
    skip = np.ones(problem.layout.rows, bool)
    skip[rows] = False
    some = problem.replace(skip=problem.layout.per_row(skip.reshape(problem.layout.leading), "where"))
    return solve_batch(some.replace(options=problem.options._replace(progress=False))).outcomes


def _without_start(problem: BatchProblem) -> BatchProblem:
    assert problem.template is not None
    missing = tuple(index for index in range(len(problem.names)) if problem.parameters.free >> index & 1)
    return problem.replace(
        parameters=problem.parameters._replace(missing=missing), template=problem.template._replace(missing=missing)
    )


def _most_promising(profile: Profile, candidates: np.ndarray) -> int:
    """The number of the candidate that leaves the least cost. A row that has no fit counts as its worst one."""
    costs = np.array([costs_of(profile.refit_some(candidate, TRIAL_STEPS)) for candidate in candidates])
    worst = np.max(costs, axis=0, where=costs < np.inf, initial=0.0)
    return int(np.minimum(costs, worst).sum(axis=1).argmin())


def search_common(
    problem: BatchProblem, common: list[int], apart: np.ndarray | None, valid: np.ndarray, reached: np.ndarray | None
) -> Start | None:
    """The best start that the ``valid`` rows suggest. None if it promises no more than the values already ``reached``.

    Unless they have been fitted ``apart``, some are now: from the given start, and from none.
    """
    scouts, judges = (SCOUTS, JUDGES) if problem.together else (SLOW_SCOUTS, SLOW_JUDGES)
    if apart is None:
        rows = some_of(valid, scouts)
        # The start of a row that is fitted by itself is not judged again, once the common parameters are known.
        apart = _fits_of(problem, rows if problem.together else np.flatnonzero(valid))
        found = [apart, _fits_of(_without_start(problem), rows)]
    else:
        found = [apart]
    start = start_of(problem, common, apart)
    params = [each["params"][some_of(is_sound(each), scouts)][:, common] for each in found]
    known = [] if reached is None else [reached]
    candidates = np.clip(np.vstack([*known, start.common[START], *params]), *start.common[LOWER:])
    used = np.zeros(len(valid), bool)
    used[some_of(valid, judges)] = True
    best = _most_promising(Profile(problem, common, start.rows, used), candidates)
    return None if best < len(known) else start.moved_to(candidates[best])
