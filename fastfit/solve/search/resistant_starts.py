"""What an MM-estimate adds to a search, whose own loss cannot resist points far out in x."""

from __future__ import annotations

import numpy as np

from ...evaluate.source import WEIGHT
from ...problem.definition import Problem
from ...problem.far_points import far_out
from ...records.layouts import SEARCHED, Outcome
from ...records.status import CONVERGED
from ...records.trial_round import SAME_SCALE
from ..fits import Fit
from ..linear import solve_plainly
from .starts import fit_by_search

REACH = 1.6  # robust standard deviations of x. Evenly spread points end at 1.35


def far_points_of(problem: Problem) -> np.ndarray | None:
    tables = problem.source.tables(problem.settings, problem.start)
    return far_out(problem.data.x, np.concatenate([table[WEIGHT] != 0 for table in tables]), REACH)


def _is_lower(new: Outcome, old: Outcome) -> bool:
    """By the scale; or by the cost where that is the same, as it is on the floor that rounding sets."""
    if CONVERGED not in (new.status, old.status) or new.status != old.status:
        return bool(new.status == CONVERGED)
    same = SAME_SCALE * old.scale <= new.scale <= old.scale / SAME_SCALE
    return bool(new.cost < SAME_SCALE * old.cost if same else new.scale < old.scale)


def _with_trials(problem: Problem, found: Fit) -> Fit:
    """A search only descends from what it found, where an MM-estimate must also draw samples."""
    fit = Fit(problem, solve_plainly(problem.started_at(found.solution.params)).solution, found.notes)
    fit.outcome.origin = SEARCHED
    return fit


def search_resistantly(found: Fit) -> Fit:
    """The fit that a search found, or one with a lower scale."""
    problem, best = found.problem, found
    if found.outcome.status == CONVERGED and _is_lower((again := _with_trials(problem, found)).outcome, found.outcome):
        best = again
    if (far := far_points_of(problem)) is None:
        return best
    missing = problem.missing or tuple(np.flatnonzero(problem.free).tolist())
    core = fit_by_search(
        problem._replace(source=problem.source.with_data(mask=far), missing=missing, start_given=False)
    )
    if core.outcome.status != CONVERGED:
        return best
    other = _with_trials(problem, core)
    if best is found:  # of equals, a search's has the natural signs and order, which a sample's may lack
        return other if _is_lower(other.outcome, best.outcome) else best
    return best if _is_lower(best.outcome, other.outcome) else other
