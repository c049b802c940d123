"""The minimum that SciPy's keywords ask for, where `fit` has no option for them."""

from __future__ import annotations

import copy
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ..evaluate.source import RESIDUAL, WEIGHT
from ..problem.definition import Problem
from ..problem.residual_call import inward_step
from ..problem.scipy_call import Extras
from ..records.layouts import ARCTAN, CAUCHY, SIGMA, START
from ..records.status import CONVERGED, MAX_ITERATIONS, NOT_FINITE
from ..solve.fits import Fit
from ..solve.linear import solve_plainly
from ..solve.policy import solve
from ..solve.verdict import is_sound
from .scipy_callback import Reporter, report_steps

DEPENDENT = 1e-7  # the singular value, among unit columns, that the error of forward differences can explain

BEATS = 1e-3  # the share of χ² by which one answer must beat another to be told from it


def _or_with_given_step(fit: Fit, relative: Any) -> Fit:
    """A noisy model, or a staircase, has a useful slope only over the step that the caller gave for SciPy's solver."""
    problem, outcome, sound = fit.problem, fit.outcome, is_sound(fit.outcome)
    start, lower, upper = problem.bounds
    if (sound and problem.traced) or not problem.free.all() or outcome.used <= len(start):
        return fit
    from scipy.optimize import least_squares

    def residuals(params: np.ndarray) -> np.ndarray:
        return np.asarray(problem.source.table(problem.settings, params)[RESIDUAL])

    if not np.isfinite(residuals(start)).all():
        return fit
    limit = problem.settings.max_iterations
    found = least_squares(residuals, start, bounds=(lower, upper), x_scale="jac", diff_step=relative, max_nfev=limit)
    sizes, chi2 = np.linalg.norm(found.jac, axis=0), 2 * found.cost
    determined = found.success and sizes.all() and np.linalg.matrix_rank(found.jac / sizes, DEPENDENT) == len(start)
    if not determined or chi2 > outcome.chi2 * (1 - BEATS if sound else 1 + BEATS):
        return fit
    solution, root = copy.copy(fit.solution), np.linalg.pinv(found.jac / sizes) / sizes[:, None]
    solution.params[:], solution.inverse[:], solution.flag[:] = found.x, root @ root.T, 0
    solution.outcome.status, solution.outcome.flags = CONVERGED, 0
    solution.outcome.chi2, solution.outcome.dof = chi2, outcome.used - len(start)
    return Fit(problem, solution)


def _minimise_inside(problem: Problem) -> Fit:
    """A model may be undefined on a bound, as 0/0 is. SciPy moves such a start just inside."""
    fit = solve(problem)
    if fit.outcome.status != NOT_FINITE:
        return fit
    inward = inward_step(problem.bounds)
    return solve(problem.started_at(problem.start + inward)) if inward.any() else fit


def _or_nearest_minimum(fit: Fit) -> Fit:
    """Of a loss's several minima, SciPy finds the one below the start. That may be lower than the one near Huber's."""
    nearest = solve_plainly(fit.problem.with_settings(huber_first=False))
    lower = fit.outcome.status != CONVERGED or nearest.outcome.cost < fit.outcome.cost
    return nearest if is_sound(nearest.outcome) and lower else fit


def loss_terms_of(table: np.ndarray, rho: Callable[..., Any], bend: float) -> np.ndarray:
    with np.errstate(all="ignore"):
        return np.array(rho((table[RESIDUAL] / bend) ** 2), float)


def _reweighted(problem: Problem, loss: tuple[Callable[..., Any], float], report: Reporter | None) -> Fit:
    """A loss that only Python can evaluate, as a series of weighted fits."""
    rho, bend = loss
    source, bounds = problem.source, problem.bounds.copy()
    solution = problem.look_at(problem.start)
    for _ in range(problem.settings.max_iterations):
        table = source.table(problem.settings, bounds[START])
        if not np.isfinite(table[RESIDUAL]).all():
            return Fit(problem, solution)
        weights = table[WEIGHT] * np.sqrt(np.maximum(loss_terms_of(table, rho, bend)[1], 1e-200))
        solution = source.with_column(SIGMA, 1 / np.where(weights == 0, 1.0, weights)).solve(problem.settings, bounds)
        moved, bounds[START] = (solution.params - bounds[START]) ** 2, solution.params
        variance = solution.inverse.diagonal() * solution.outcome.chi2 / max(solution.outcome.used, 1)
        if solution.outcome.status != CONVERGED or (moved <= 1e-14 * variance + 1e-26 * bounds[START] ** 2).all():
            return Fit(problem, solution)
        if report is not None:
            report(bounds[START])
    solution.outcome.status = MAX_ITERATIONS
    return Fit(problem, solution, ("the weights of the loss did not settle",))


def solve_as_scipy(problem: Problem, extras: Extras) -> Fit:
    report = None if extras.callback is None else Reporter(problem, extras.callback, extras.loss)
    if extras.loss is not None:
        fit = solve(problem, partial(_reweighted, loss=extras.loss, report=report))
    else:
        if report is not None:
            report_steps(problem, report)
        fit = _minimise_inside(problem)
    if problem.settings.loss in (CAUCHY, ARCTAN):
        fit = _or_nearest_minimum(fit)
    if extras.step is not None and extras.loss is None and not problem.settings.loss:
        fit = _or_with_given_step(fit, extras.step)
    if report is not None and fit.outcome.status == CONVERGED:
        report(fit.solution.params, last=True)
    return fit
