"""`fit`, and the path from a checked problem to its result."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import Any, NoReturn

from ..backends.fidelity import call_last, is_faithful, untraced
from ..graph.refusals import DIFFERS
from ..problem.diagnosis import explain_refusal
from ..problem.pipeline import Problem, bind_checked, read_problem
from ..records.errors import FitError, FitWarning
from ..records.layouts import MASK, START, UNDETERMINED
from ..records.status import CONVERGED, MAX_ITERATIONS
from ..results.result import Result
from . import shortcut
from .linear import solve_linear, solve_plainly
from .verdict import explains_little


def fit(model: Callable[..., Any], x: Any, y: Any, p0: Any = None, **options: Any) -> Result:
    """Fit ``model(x, *params)`` to y.

    Parameters
    ----------
    model : callable
        A NumPy function, as written for SciPy, or one of `fastfit.models`.
    x : array_like, tuple of array_like, or None
        Several predictors are a tuple or a ``(k, n)`` array. None is the sample index.
    y : array_like
        Any shape that the model returns. Masked points are left out.
    p0 : sequence or dict, optional
        The start. What is missing is searched for.
    sigma : float or array_like, optional
        Standard errors of y: one value, one for each point, or a covariance matrix.
    absolute_sigma : bool, default True
        Whether ``sigma`` is the true error. Otherwise the covariance is scaled by reduced χ².
    sigma_x : float or array_like, optional
        Standard errors of x, for orthogonal distance regression.
    bounds : (lower, upper) or dict, optional
        As in SciPy, or such as ``{"b": (0, None)}``. Equal bounds fix a parameter.
    fixed : dict, optional
        Such as ``{"c": 0.0}``.
    loss : {"squared", "huber", "tukey", "cauchy", "arctan", "soft_l1", "absolute", "poisson"}
    scale, tuning : float, optional
        A robust loss bends at ``tuning * scale``. The scale is estimated unless given.
    ridge, lasso : float or "cv", optional
        Add ``ridge*Σp² + lasso*Σ|p|``. ``"cv"`` chooses by cross-validation, shuffled by ``seed``.
    penalize : list of str, optional
        The parameters to penalise: by default all but a built-in model's intercept.
    method : {"auto", "lm", "gauss-newton", "gradient-descent", "adam", "rmsprop"}
    learning_rate : float, optional
        For the last three methods, in parameters scaled by their effect.
    jac : callable, optional
        ``jac(x, *params)`` of shape ``(n, p)``, for a model that cannot be compiled.
    nan_policy : {"raise", "omit"}
    tol : float, default 1e-7
        Stop when the distance left is this many standard errors. With finite differences the
        default is 1e-7 for each degree of freedom, up to 1e-5.
    max_iter, threads : int, optional
    progress : bool, optional

    Returns
    -------
    Result

    Raises
    ------
    FitError
        If the fit does not converge.

    Examples
    --------
    >>> import numpy as np, fastfit as ff
    >>> result = ff.fit(lambda x, a, b: a * np.exp(-b * x), [0, 1, 2, 3], [4.0, 2.1, 0.9, 0.5], (3, 1))
    >>> result.params.round(2)
    array([4.02, 0.7 ])
    """
    return shortcut.fit(model, x, y, p0, options) or deliver(
        confirmed(read_problem(model, x, y, p0, options), find_minimum)
    )


def minimise(problem: Problem) -> Result:
    """The best result that the problem's options allow, whether or not it converged."""
    return settle(confirmed(problem, find_minimum))


def confirmed(problem: Problem, solve: Callable[[Problem], Result]) -> Result:
    """``solve(problem)``, and again as plain Python if the function is not its graph where that ends."""
    if problem.traced is None:
        return solve(problem)
    before = (problem.bounds.copy(), problem.settings, problem.options, problem.missing, problem.source)
    result = solve(problem)
    outcome = result._solution.outcome
    if is_faithful(problem.model, problem.traced, problem.data, result._solution.params, outcome.status, outcome.flags):
        return result
    problem.bounds[:], problem.settings, problem.options, problem.missing, compiled = before
    if not compiled.is_local:
        raise ValueError(f"Dask arrays need a model that can be compiled, and this cannot because {DIFFERS}")
    source, problem.traced, problem.reason = bind_checked(
        untraced(problem.model), problem.data, problem.bounds[START], problem.options
    )
    problem.source, problem.linear = source.with_data(mask=compiled.columns[MASK]), False
    problem.source.threads, problem.source.progress = compiled.threads, compiled.progress
    return solve(problem)


def settle(result: Result) -> Result:
    """Note what the function is now, if curves will need it, and leave it at the solution."""
    problem = result._problem
    traced = problem.traced
    if (traced is None or traced.stateful or not traced.portable) and result._solution.outcome.status == CONVERGED:
        if not problem.data.copied:
            result._curve.remember(problem.data, result.params)
        if problem.source.is_local:
            call_last(problem.model, traced, problem.data, result._solution.params)
        if problem.free_values is not None:
            problem.free_values.settle()
    return result


def find_minimum(problem: Problem) -> Result:
    """As `minimise`, of the model as it was bound."""
    if problem.options.validated:
        from .selection.penalty import choose_penalties

        choose_penalties(problem)
    if problem.missing:
        from .search.starts import fit_by_search

        return fit_by_search(problem)
    if problem.linear:
        return solve_linear(problem)
    result = solve_plainly(problem)
    outcome = result._solution.outcome
    if outcome.status != CONVERGED or outcome.flags & UNDETERMINED or explains_little(outcome):
        from .search.starts import rescue

        return rescue(problem, result)
    return result


def raise_failure(result: Result, heading: str = "the fit failed") -> NoReturn:
    """Raise `ValueError` if the input was at fault, else `FitError`."""
    problem = result._problem
    explain_refusal(result._solution, problem.source, problem.data, problem.settings, problem.free.sum(), problem.names)
    message = f"{heading}: {result.message}"
    if result.status == MAX_ITERATIONS and not problem.options.limited:
        values = zip(problem.names, problem.bounds[START], result.params, strict=True)
        if grown := [name for name, start, last in values if abs(last) > 1e4 * abs(start) > 0]:
            message += f"; {', '.join(grown)} kept growing, so the data may not determine them"
    raise FitError(message, result)


def deliver(result: Result) -> Result:
    """The result of a public call, or the error or warning that its outcome deserves."""
    outcome = result._solution.outcome
    if outcome.status != CONVERGED:
        raise_failure(result)
    if outcome.flags & UNDETERMINED:
        names = ", ".join(result.undetermined)
        message = f"the data do not determine {names}: each has no effect, or another parameter can make up for it"
        warnings.warn(message, FitWarning, stacklevel=3)
    elif outcome.dof <= 0 and not result.absolute_sigma:
        message = "there are no degrees of freedom: the curve passes through the points, and the errors are undefined"
        warnings.warn(message, FitWarning, stacklevel=3)
    return settle(result)
