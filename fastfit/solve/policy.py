"""The one way from a problem to its fit, whichever verb posed it."""

from __future__ import annotations

from collections.abc import Callable

from ..backends.fidelity import is_faithful
from ..backends.in_memory import as_plain_python
from ..problem.definition import Problem
from ..problem.ties import fill_in_ties
from ..records.layouts import DOUBTFUL, SEARCHED
from ..records.solution import Solution
from ..records.status import INVALID_DATA, NOT_FINITE, TOO_FEW_POINTS
from .fits import Fit
from .linear import solve_linear, solve_plainly


def solve(problem: Problem, minimise: Callable[[Problem], Fit] | None = None) -> Fit:
    """`find_minimum`, or ``minimise``; and again as plain Python if the function is not its graph where that ends."""
    minimise = minimise or find_minimum
    fit = minimise(problem)
    fit = fit if is_confirmed(problem, fit.solution) else minimise(as_plain_python(problem))
    if problem.options.ties:
        fill_in_ties(problem.options.ties, fit.solution.as_row())
    return fit


def is_confirmed(problem: Problem, solution: Solution) -> bool:
    outcome = solution.outcome
    return is_faithful(problem.model, problem.traced, problem.data, solution.params, outcome.status, outcome.flags)


def find_minimum(problem: Problem) -> Fit:
    """The best fit that the options allow of the model as it is bound, whether or not it converged."""
    if problem.options.validated:
        from .selection.penalty import choose_penalties

        if isinstance(chosen := choose_penalties(problem), Fit):
            return chosen
        problem = chosen
    fit = _from_any_start(problem)
    resistant = problem.settings.estimator and fit.outcome.origin == SEARCHED
    if resistant and fit.outcome.status not in (INVALID_DATA, TOO_FEW_POINTS):
        from .search.resistant_starts import search_resistantly

        fit = search_resistantly(fit)
    if problem.options.ties or problem.settings.priors:
        from .search.constrained_starts import try_constrained_starts

        try_constrained_starts(problem, problem.source, fit.solution.as_row(), problem.bounds[None])
    return fit


def _from_any_start(problem: Problem) -> Fit:
    if problem.missing:
        from .search.starts import fit_by_search

        return fit_by_search(problem)
    return rescue_if_doubtful(find_nearest_minimum(problem))


def rescue_if_doubtful(fit: Fit) -> Fit:
    if fit.problem.linear or fit.outcome.origin != DOUBTFUL:
        return fit
    from .search.starts import rescue

    return rescue(fit)


def find_nearest_minimum(problem: Problem) -> Fit:
    """The one below the start."""
    fit = solve_linear(problem) if problem.linear else solve_plainly(problem)
    if fit.outcome.status == NOT_FINITE and problem.traced is None and problem.start_given:
        problem.source.table(problem.settings, problem.start)  # what the model raises at the caller's start passes
    return fit
