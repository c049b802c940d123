"""Models that are linear in their parameters: the solver's one step, and more care where rounding shows."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .codegen.machine import LANES
from .engine.binding import trace_model
from .engine.compiled import MANY_POINTS, CompiledSource
from .engine.program import program_for
from .engine.settings import EPSILON
from .engine.solution import Solution
from .engine.subsample import sample_indices
from .kernels.records import SQUARED, UNDETERMINED
from .kernels.status import CONVERGED, MAX_ITERATIONS, STALLED
from .models import Polynomial
from .problem import ROUNDING_SHOWS, Problem
from .results.result import Result

REFINABLE = 1e20  # the variance inflation beyond which the inverse curvature cannot steer a correction


def solve_linear(problem: Problem) -> Result:
    source, options = problem.source, problem.options
    plain = hasattr(source, "with_model") and not (options.ridge or options.lasso)
    polynomial = plain and has_better_basis(problem)
    if polynomial and source.points > MANY_POINTS and source.count > 2:
        return in_chebyshev_basis(problem, solve_plainly)
    result = solve_plainly(problem)
    head = result._solution.head
    doubtful = head.rounding > ROUNDING_SHOWS or head.flags & UNDETERMINED or head.status in (STALLED, MAX_ITERATIONS)
    if doubtful and polynomial:
        return in_chebyshev_basis(problem, solve_plainly)
    if doubtful and plain:
        refine(problem, result._solution)
    return result


def solve_plainly(problem: Problem, near: bool = False) -> Result:
    """``near`` says that the start is already as good as a subsample could make it."""
    source = problem.source
    solve = source.solve_whole if near and isinstance(source, CompiledSource) else source.solve
    return Result(problem, solve(problem.options, problem.box, problem.linear))


def refine(problem: Problem, solution: Solution) -> None:
    """Correct a least-squares solution in place, by Newton steps on a gradient in twice the precision."""
    source, head, params = problem.source, solution.head, solution.params
    if head.status != CONVERGED or head.flags or problem.options.loss != SQUARED or head.inflation > REFINABLE:
        return
    if not isinstance(source, CompiledSource):  # the extended sums are kept in this process's memory
        return
    count, last = source.count, math.inf
    for _ in range(4):
        memory = np.concatenate([params, np.zeros(2 * LANES * (count + 1))])
        for _ in source.tables(problem.options, memory, variant="extended"):
            pass
        *gradient, chi2 = (math.fsum(parts) for parts in memory[count:].reshape(count + 1, -1).tolist())
        step = solution.inverse @ gradient
        size = float(np.max(abs(step) / np.sqrt(solution.inverse.diagonal() + 1e-300)))
        if not size < last:
            break
        params += step
        head.chi2 = head.squares = head.cost = max(chi2 - step @ gradient, 0.0)
        head.variance = head.chi2 / head.dof if head.dof > 0 else math.inf
        if (abs(step) <= 1e-14 * abs(params)).all():
            break
        last = size


def has_better_basis(problem: Problem) -> bool:
    """Whether the model is a polynomial whose coefficients are not constrained one by one."""
    unbounded = problem.linear and not np.isfinite(problem.box[1:]).any()
    single = problem.traced is not None and problem.traced.predictors == [0]
    return type(problem.model) is Polynomial and unbounded and single and problem.source.count > 1


class Chebyshev:
    """A series in the Chebyshev polynomials of ``(x - middle)/half``, which are nearly orthogonal over the data."""

    def __init__(self, middle: float, half: float) -> None:
        self.middle, self.inverse = middle, 1 / half

    def __call__(self, x: Any, *coefficients: Any) -> Any:
        t = (x - self.middle) * self.inverse
        twice, before, term = t + t, 1.0, t
        value = coefficients[0] + coefficients[1] * t
        for coefficient in coefficients[2:]:
            before, term = term, twice * term - before
            value = value + coefficient * term
        return value

    def to_powers(self, count: int) -> np.ndarray:
        """The matrix that turns its coefficients into those of plain powers of x."""
        terms = np.zeros((count, count + 1))
        terms[0, 1] = 1
        for k in range(1, count):
            product = (terms[k - 1, :-1] - self.middle * terms[k - 1, 1:]) * self.inverse
            terms[k, 1:] = 2 * product - terms[k - 2, 1:] if k > 1 else product
        return terms[:, 1:].T


def in_chebyshev_basis(problem: Problem, solve: Callable[[Problem], Result]) -> Result:
    """Fit a polynomial in the better basis. Curves and residuals stay there; the coefficients are converted."""
    source: Any = problem.source
    count = source.count
    sample = source.take(sample_indices(source.points, 1024)) if source.points > 1024 else source.in_memory()
    y, _, mask, x = sample.columns
    usable = np.isfinite(x) & np.isfinite(y) & (True if mask is None else mask == 0)
    low, high = (float(x[usable].min()), float(x[usable].max())) if usable.any() else (0.0, 0.0)
    if low == high:
        return solve(problem)
    basis, twin = Chebyshev(0.5 * low + 0.5 * high, 0.5 * high - 0.5 * low), copy.copy(problem)
    twin.model, twin.traced = basis, trace_model(basis, problem.data.x, count, None)
    twin.source = source.with_model(program_for(twin.traced.recipe), twin.traced.constants)
    twin.source.threads, twin.source.progress = source.threads, source.progress
    twin.box = np.array([np.eye(count)[0] * problem.box[0, 0], *problem.box[1:]])
    stable = solve(twin)

    matrix, solution = basis.to_powers(count), copy.copy(stable._solution)
    head, series, inverse = solution.head, stable.params, stable._solution.inverse
    with np.errstate(all="ignore"):
        solution.params[:], solution.inverse[:] = matrix @ series, matrix @ inverse @ matrix.T
        if head.flags & UNDETERMINED:
            solution.flag[:], solution.inverse[:] = UNDETERMINED, np.where(np.eye(count), np.inf, np.nan)
        blur = EPSILON * abs(matrix) @ (abs(series).max() + np.sqrt(inverse.diagonal() * head.chi2))
        head.inflation = np.max(solution.inverse.diagonal() * head.used * max(-low, high) ** (2.0 * np.arange(count)))
    if stable._consensus is None and (blur > 0.1 * ROUNDING_SHOWS * abs(solution.params)).any():
        refine(problem, solution)
    if stable._consensus is not None:
        problem.source = source.with_data(mask=twin.source.columns[2])
    return Result(problem, solution, stable._notes, _stable=stable, _consensus=stable._consensus)
