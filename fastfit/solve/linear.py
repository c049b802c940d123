"""Models that are linear in their parameters: the solver's one step, and more care where rounding shows."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..backends.binding import trace_model
from ..backends.local import MANY_POINTS, CompiledSource
from ..backends.subsample import sample_indices
from ..compiler.machine import LANES
from ..evaluate.program import program_for
from ..models.formulas import Polynomial
from ..problem.pipeline import ROUNDING_SHOWS, Problem
from ..records.layouts import AT_BOUND, LOWER, MASK, QR, SQUARED, START, UNDETERMINED
from ..records.settings import EPSILON
from ..records.solution import Solution, systems_of
from ..records.status import CONVERGED, MAX_ITERATIONS, STALLED
from ..results.result import Result
from .polynomials.chebyshev import Chebyshev
from .polynomials.recognition import Columns, columns_of

REFINABLE = 1e20  # the variance inflation beyond which the inverse curvature cannot steer a correction
CONSTRAINABLE = 1e8  # and the one up to which slopes in floats show which bounds hold
MOST_EXACT = 40  # parameters, for which that is found in decimals within a second
GAINED = 1 - 1e-9  # the share of a cost that is lower by more than rounding


class SeriesResult(Result):
    """A constrained series. Its coefficients as the model has them cannot be recovered from it in floats."""

    _powers: Solution


def solve_linear(problem: Problem) -> Result:
    source = problem.source
    large = type(problem.model) is Polynomial and source.points > MANY_POINTS and source.count > 2
    if (large or is_constrained(problem)) and has_better_basis(problem):
        return in_chebyshev_basis(problem, solve_plainly)
    result = solve_plainly(problem)
    if result._solution.outcome.inflation > CONSTRAINABLE and not isinstance(result, SeriesResult):
        result = _with_bounds_checked(problem, result)
    outcome = result._solution.outcome
    if outcome.rounding > ROUNDING_SHOWS or outcome.flags & UNDETERMINED or outcome.status in (STALLED, MAX_ITERATIONS):
        if has_better_basis(problem):
            return in_chebyshev_basis(problem, solve_plainly)
        if not (problem.settings.ridge or problem.settings.lasso or isinstance(result, SeriesResult)):
            refine(problem, result._solution)
    return result


def solve_plainly(problem: Problem, near: bool = False) -> Result:
    """``near`` says that the start is already as good as a subsample could make it."""
    source = problem.source
    if (bounds := bounds_of_powers(problem)) is not None:
        series, powers = constrained_fit(problem).solve(problem.settings, bounds)
        return SeriesResult(problem, series, _powers=powers)
    solve = source.solve_whole if near and isinstance(source, CompiledSource) else source.solve
    return Result(problem, solve(problem.settings, problem.bounds, problem.linear))


def _with_bounds_checked(problem: Problem, result: Result) -> Result:
    """Where columns nearly cancel, the slope that holds a parameter at a bound or at zero may be only rounding."""
    from .polynomials.active_set import exact_minimum

    source, settings, outcome = problem.source, problem.settings, result._solution.outcome
    doubtful = outcome.flags & AT_BOUND or settings.lasso or (outcome.status == STALLED and is_constrained(problem))
    if not (doubtful and settings.loss == SQUARED and outcome.cost < math.inf and source.count <= MOST_EXACT):
        return result
    bounds = np.array([result.params, *problem.bounds[LOWER:]])
    bounds[START] = exact_minimum(systems_of(source.sums(settings, bounds[START], QR), source.count), bounds, settings)
    again = source.solve(settings, bounds, True)
    return (
        Result(problem, again) if outcome.status != CONVERGED or again.outcome.cost < GAINED * outcome.cost else result
    )


def refine(problem: Problem, solution: Solution) -> None:
    """Correct a least-squares solution in place, by Newton steps on a gradient in twice the precision."""
    source, outcome, params = problem.source, solution.outcome, solution.params
    if (
        outcome.status != CONVERGED
        or outcome.flags
        or problem.settings.loss != SQUARED
        or outcome.inflation > REFINABLE
    ):
        return
    if not isinstance(source, CompiledSource):  # the extended sums are kept in this process's memory
        return
    count, last = source.count, math.inf
    for _ in range(4):
        memory = np.concatenate([params, np.zeros(2 * LANES * (count + 1))])
        for _ in source.tables(problem.settings, memory, variant="extended"):
            pass
        *gradient, chi2 = (math.fsum(parts) for parts in memory[count:].reshape(count + 1, -1).tolist())
        step = solution.inverse @ gradient
        size = float(np.max(abs(step) / np.sqrt(solution.inverse.diagonal() + 1e-300)))
        if not size < last:
            break
        params += step
        outcome.chi2 = outcome.squares = outcome.cost = max(chi2 - step @ gradient, 0.0)
        outcome.variance = outcome.chi2 / outcome.dof if outcome.dof > 0 else math.inf
        if (abs(step) <= 1e-14 * abs(params)).all():
            break
        last = size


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
    if not (single and problem.source.count > 1 and hasattr(problem.source, "with_model")):
        return False
    return type(problem.model) is Polynomial or (type(problem.model) is not Chebyshev and _columns(problem) is not None)


def as_series(problem: Problem) -> Problem | None:
    """The twin of a polynomial that `has_better_basis`. None if the problem is better solved as it is."""
    source: Any = problem.source
    count, columns = source.count, None if type(problem.model) is Polynomial else _columns(problem)
    sample = source.take(sample_indices(source.points, 1024)) if source.points > 1024 else source.in_memory()
    y, _, mask, x = sample.columns
    usable = np.isfinite(x) & np.isfinite(y) & (True if mask is None else mask == 0)
    low, high = (float(x[usable].min()), float(x[usable].max())) if usable.any() else (0.0, 0.0)
    if low == high:
        return None
    basis, twin = Chebyshev(0.5 * low + 0.5 * high, 0.5 * high - 0.5 * low, count, columns), copy.copy(problem)
    if is_constrained(problem):
        if basis.inflation < CONSTRAINABLE:
            return None
        basis.bounds = problem.bounds.copy()
    twin.model, twin.traced = basis, trace_model(basis, problem.data.x, count, None)
    twin.source = source.with_model(program_for(twin.traced.recipe), twin.traced.constants)
    twin.source.threads, twin.source.progress = source.threads, source.progress
    level = problem.bounds[START, [any(column[1:]) for column in columns].index(False) if columns else 0]
    twin.bounds = np.array([np.eye(count)[0] * level, np.full(count, -np.inf), np.full(count, np.inf)])
    return twin


def bounds_of_powers(problem: Problem) -> np.ndarray | None:
    """If the problem is the twin of a constrained polynomial, that polynomial's box."""
    return problem.model.bounds if type(problem.model) is Chebyshev else None


def constrained_fit(twin: Problem, observed: np.ndarray | None = None, mask: np.ndarray | None = None) -> Any:
    """The `ConstrainedFit` of a twin, on other values of y or with more points omitted if they are given."""
    from .polynomials.constrained import ConstrainedFit

    return ConstrainedFit(twin.model, twin.source.with_data(observed, mask))


def _converted(problem: Problem, stable: Result) -> Solution:
    """The solution of a series, in the model's own coefficients."""
    basis, count = stable._problem.model, problem.source.count
    matrix, solution = stable._to_powers, copy.copy(stable._solution)
    outcome, series, inverse = solution.outcome, stable.params, stable._solution.inverse
    with np.errstate(all="ignore"):
        solution.params[:], solution.inverse[:] = matrix @ series, matrix @ inverse @ matrix.T
        if outcome.flags & UNDETERMINED:
            solution.flag[:], solution.inverse[:] = UNDETERMINED, np.where(np.eye(count), np.inf, np.nan)
        blur = EPSILON * abs(matrix) @ (abs(series).max() + np.sqrt(inverse.diagonal() * outcome.chi2))
        outcome.inflation = basis.inflation
    if stable._consensus is None and (blur > 0.1 * ROUNDING_SHOWS * abs(solution.params)).any():
        refine(problem, solution)
    return solution


def in_chebyshev_basis(problem: Problem, solve: Callable[[Problem], Result]) -> Result:
    """Fit a polynomial in the better basis. Curves and residuals stay there; the coefficients are converted."""
    if (twin := as_series(problem)) is None:
        return solve(problem)
    stable = solve(twin)
    solution = stable._powers if isinstance(stable, SeriesResult) else _converted(problem, stable)
    problem.settings = stable._problem.settings  # with any penalty that was chosen on the way
    if stable._consensus is not None:
        problem.source = problem.source.with_data(mask=twin.source.columns[MASK])
    return Result(problem, solution, stable._notes, _stable=stable, _consensus=stable._consensus)


def constrained_twin(result: Result) -> Problem | None:
    """The twin on which to refit a result, if it is a constrained polynomial that needed one."""
    return as_series(result._problem) if result._stable and is_constrained(result._problem) else None
