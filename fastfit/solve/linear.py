"""Models that are linear in their parameters: the solver's one step, and more care where rounding shows."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..backends.local import MANY_POINTS
from ..evaluate.program import program_for
from ..evaluate.source import sample_indices
from ..evaluate.tracing import trace_model
from ..models.formulas import Polynomial
from ..problem.definition import Problem, frozen
from ..records.layouts import ABSOLUTE, AT_BOUND, LOWER, MASK, QR, SQUARED, START, UNDETERMINED
from ..records.limits import ROUNDING_SHOWS
from ..records.scaling import MM_ESTIMATE
from ..records.settings import EPSILON
from ..records.solution import Solution, started_at, systems_of
from ..records.status import CONVERGED, STALLED
from .fits import Fit
from .polynomials.chebyshev import Chebyshev
from .polynomials.recognition import Columns, columns_of
from .verdict import needs_more_digits, needs_refining

CONSTRAINABLE = 1e8  # and the one up to which slopes in floats show which bounds hold
MOST_EXACT = 40  # parameters, for which that is found in decimals within a second
FAR_OUT = 20.0  # median distances from the median of x
GAINED = 1 - 1e-9  # the share of a cost that is lower by more than rounding


def solve_linear(problem: Problem) -> Fit:
    source = problem.source
    large = source.points > MANY_POINTS and source.count > 2
    if (large or is_constrained(problem)) and has_better_basis(problem):
        return in_chebyshev_basis(problem, solve_plainly)
    fit = solve_plainly(problem)
    if fit.outcome.inflation > CONSTRAINABLE and fit.powers is None:
        fit = _with_bounds_checked(fit)
    if needs_more_digits(fit.outcome):
        if has_better_basis(problem):
            return in_chebyshev_basis(problem, solve_plainly)
        penalized = problem.settings.ridge or problem.settings.lasso
        if not (penalized or fit.powers) and needs_refining(fit.solution, problem.settings, fit.outcome.rounding):
            source.refine(problem.settings, fit.solution)
    return fit


def solve_plainly(problem: Problem, near: bool = False) -> Fit:
    """``near`` says that the start is already as good as a subsample could make it."""
    if problem.settings.estimator == MM_ESTIMATE:
        from .consensus.resistant import solve_from_trials

        return Fit(problem, solve_from_trials(problem))
    if (bounds := bounds_of_powers(problem)) is not None:
        series, powers = constrained_fit(problem).solve(problem.settings, bounds)
        return Fit(problem, series, powers=powers)
    if problem.settings.loss == ABSOLUTE and problem.source.points > MANY_POINTS:
        from .quantile_band import solve_in_band, suits_band

        if suits_band(problem) and (solution := solve_in_band(problem)) is not None:
            return Fit(problem, solution)
    return Fit(problem, problem.source.solve(problem.settings, problem.bounds, problem.linear, near))


def _with_bounds_checked(fit: Fit) -> Fit:
    """Where columns nearly cancel, the slope that holds a parameter at a bound or at zero may be only rounding."""
    from .polynomials.active_set import exact_minimum

    problem, outcome = fit.problem, fit.outcome
    source, settings = problem.source, problem.settings
    doubtful = outcome.flags & AT_BOUND or settings.lasso or (outcome.status == STALLED and is_constrained(problem))
    if not (doubtful and settings.loss == SQUARED and outcome.cost < math.inf and source.count <= MOST_EXACT):
        return fit
    bounds = started_at(fit.solution.params, problem.bounds)
    bounds[START] = exact_minimum(systems_of(source.sums(settings, bounds[START], QR), source.count), bounds, settings)
    again = source.solve(settings, bounds, True)
    return Fit(problem, again) if outcome.status != CONVERGED or again.outcome.cost < GAINED * outcome.cost else fit


def is_constrained(problem: Problem) -> bool:
    """Whether bounds or penalties act on the parameters one by one."""
    settings = problem.settings
    return bool(
        settings.ridge or settings.lasso or problem.options.validated or np.isfinite(problem.bounds[LOWER:]).any()
    )


def _columns(problem: Problem) -> Columns | None:
    traced = problem.traced
    if traced is None or traced.stacked or traced.flattens or not traced.portable:
        return None
    return columns_of(program_for(traced.recipe), tuple(traced.constants))


def has_better_basis(problem: Problem) -> bool:
    """Whether the model is a compiled polynomial."""
    single = problem.linear and problem.traced is not None and problem.traced.predictors == [0]
    if problem.options.ties or problem.settings.priors:  # they are stated in the model's own coefficients
        return False
    if problem.settings.estimator and is_constrained(problem):  # its trials meet the bounds in those too
        return False
    if not (single and problem.source.count > 1 and problem.source.pointwise):
        return False
    return type(problem.model) is Polynomial or (type(problem.model) is not Chebyshev and _columns(problem) is not None)


def as_series(problem: Problem) -> Problem | None:
    """The twin of a polynomial that `has_better_basis`. None if the problem is better solved as it is."""
    source, count = problem.source, problem.source.count
    columns = None if type(problem.model) is Polynomial else _columns(problem)
    sample = source.take(sample_indices(source.points, 1024)) if source.points > 1024 else source.in_memory()
    y, _, mask, x = sample.columns
    usable = np.isfinite(x) & np.isfinite(y) & (True if mask is None else mask == 0)
    if problem.settings.estimator and usable.any():  # the basis must suit the points that it keeps
        distances = abs(x - np.median(x[usable]))
        usable &= distances <= (FAR_OUT * np.median(distances[usable]) or math.inf)
    low, high = (float(x[usable].min()), float(x[usable].max())) if usable.any() else (0.0, 0.0)
    if low == high:
        return None
    basis = Chebyshev(0.5 * low + 0.5 * high, 0.5 * high - 0.5 * low, count, columns)
    if is_constrained(problem):
        if basis.inflation < CONSTRAINABLE:
            return None
        basis.bounds = problem.bounds
    traced = trace_model(basis, problem.data.x, count, None)
    series = source.with_model(program_for(traced.recipe), traced.constants)
    series.threads, series.progress = source.threads, source.progress
    level = problem.start[[any(column[1:]) for column in columns].index(False) if columns else 0]
    bounds = np.array([np.eye(count)[0] * level, np.full(count, -np.inf), np.full(count, np.inf)])
    return problem._replace(model=basis, traced=traced, source=series, bounds=frozen(bounds))


def bounds_of_powers(problem: Problem) -> np.ndarray | None:
    """If the problem is the twin of a constrained polynomial, that polynomial's box."""
    return problem.model.bounds if type(problem.model) is Chebyshev else None


def constrained_fit(twin: Problem, observed: np.ndarray | None = None, mask: np.ndarray | None = None) -> Any:
    """The `ConstrainedFit` of a twin, on other values of y or with more points omitted if they are given."""
    from .polynomials.constrained import ConstrainedFit

    return ConstrainedFit(twin.model, twin.source.with_data(observed, mask))


def _converted(problem: Problem, stable: Fit) -> Solution:
    """The solution of a series, in the model's own coefficients."""
    basis, count = stable.problem.model, problem.source.count
    matrix, solution = basis.to_powers(count), copy.copy(stable.solution)
    outcome, series, inverse = solution.outcome, stable.solution.params, stable.solution.inverse
    with np.errstate(all="ignore"):
        solution.params[:], solution.inverse[:] = matrix @ series, matrix @ inverse @ matrix.T
        if outcome.flags & UNDETERMINED:
            solution.flag[:], solution.inverse[:] = UNDETERMINED, np.where(np.eye(count), np.inf, np.nan)
        blur = EPSILON * abs(matrix) @ (abs(series).max() + np.sqrt(inverse.diagonal() * outcome.chi2))
        outcome.inflation, relative = basis.inflation, blur / abs(solution.params)
    shows = stable.consensus is None and (relative > 0.1 * ROUNDING_SHOWS).any()
    if shows and needs_refining(solution, problem.settings, relative):
        problem.source.refine(problem.settings, solution)
    return solution


def in_chebyshev_basis(problem: Problem, minimise: Callable[[Problem], Fit]) -> Fit:
    """Fit a polynomial in the better basis. Curves and residuals stay there; the coefficients are converted."""
    if (twin := as_series(problem)) is None:
        return minimise(problem)
    stable = minimise(twin)
    solution = stable.powers or _converted(problem, stable)
    problem = problem._replace(options=stable.problem.options)  # with any penalty that was chosen on the way
    if stable.consensus is not None:
        problem = problem._replace(source=problem.source.with_data(mask=stable.problem.source.columns[MASK]))
    return Fit(problem, solution, stable.notes, stable, consensus=stable.consensus)
