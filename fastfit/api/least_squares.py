"""`least_squares`: SciPy's call, on this library's solver."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from ..evaluate.source import RESIDUAL
from ..inference.estimate import Estimate
from ..problem import residual_call
from ..problem.options import read_options
from ..problem.pipeline import read_problem
from ..problem.residual_call import as_model
from ..problem.scipy_call import Extras, read_keywords
from ..problem.wrapping import Wrapped
from ..records.capacity import MAX_PARAMETERS
from ..records.errors import FitError
from ..records.layouts import ARCTAN, CAUCHY, LOWER, START
from ..records.settings import Settings
from ..records.status import Status
from ..solve.quick.residual_shortcut import Minimum, keep_graph, minimise_quickly
from ..solve.verdict import check_input
from .scipy_minimum import solve_as_scipy
from .scipy_problem import OfResiduals, whitened
from .scipy_result import FINISHED, STOPPED, UNFINISHED, optimize_result, under_loss

UNBOUNDED = (-math.inf, math.inf)
TOLERANCE = 1e-8
CONVERGED = Status.CONVERGED.message


def least_squares(
    fun: Callable[..., Any],
    x0: Any,
    jac: Any = "2-point",
    bounds: Any = UNBOUNDED,
    method: str = "trf",
    ftol: float | None = TOLERANCE,
    xtol: float | None = TOLERANCE,
    gtol: float | None = TOLERANCE,
    x_scale: Any = None,
    loss: Any = "linear",
    f_scale: float = 1.0,
    diff_step: Any = None,
    tr_solver: str | None = None,
    tr_options: Any = None,
    jac_sparsity: Any = None,
    max_nfev: int | None = None,
    verbose: int = 0,
    args: Any = (),
    kwargs: Any = None,
    callback: Callable[..., Any] | None = None,
    workers: Any = None,
) -> Any:
    """A drop-in for `scipy.optimize.least_squares`, with its arguments, defaults, result and exceptions.

    ``fun`` is compiled with exact derivatives, as a model is. The answer is the minimum below ``x0``, converged in
    full whatever the tolerances. A sparse problem, or one of more than 500 variables, is passed on to SciPy.

    Returns
    -------
    scipy.optimize.OptimizeResult

    Examples
    --------
    >>> import numpy as np, fastfit as ff
    >>> x, y = np.array([4.0, 1, -2, 1]), np.array([2.0, 5, 2, -1])
    >>> ff.least_squares(lambda p: np.hypot(x - p[0], y - p[1]) - p[2], [0, 0, 1]).x.round(6)
    array([1., 2., 3.])
    """
    residual_call.check_choices(method, jac, loss, tr_solver, verbose, max_nfev)
    count = len(start := residual_call.read_x0(x0))
    usual = bounds is UNBOUNDED
    sides = [-math.inf] * count + [math.inf] * count if usual else residual_call.read_sides(bounds, start, method)
    if not (x_scale is None and ftol is xtol is gtol is TOLERANCE):
        residual_call.check_tuning(method, x_scale, count, ftol=ftol, xtol=xtol, gtol=gtol)
    model, status, message = as_model(fun, count, args, kwargs), FINISHED, CONVERGED
    plain = callback is jac_sparsity is None and not callable(loss)
    slopes = as_model(jac, count, args, kwargs) if callable(jac) else None
    found = _quickly(model, start, sides, loss, f_scale, max_nfev) if plain else None
    if not found or (slopes and not residual_call.is_dense(slopes(None, *start), found.jacobian.shape)):
        table = np.array(start + sides).reshape(3, count)
        residuals = residual_call.first_residuals(model, table, method)
        if not _is_small_and_dense(slopes, jac_sparsity, table, residuals.size):
            given = (jac, bounds, method, ftol, xtol, gtol)
            later = {"x_scale": x_scale, "callback": callback, "workers": workers, "tr_options": tr_options}
            rest = {"loss": loss, "f_scale": f_scale, "diff_step": diff_step, "tr_solver": tr_solver, "args": args}
            rest |= {"jac_sparsity": jac_sparsity, "max_nfev": max_nfev, "verbose": verbose, "kwargs": kwargs}
            return _by_scipy(fun, x0, *given, **rest, **later)
        keywords = {"loss": loss, "f_scale": f_scale, "diff_step": diff_step, "callback": callback}
        found, status, message = _minimise(model, slopes, table, residuals, method, max_nfev, keywords)
    result = optimize_result(
        found if loss == "linear" else under_loss(found, loss, f_scale), sides, method, jac, status, message
    )
    if verbose:
        print(f"{message}\n{result.nfev} passes, cost {result.cost:.4e}, optimality {result.optimality:.2e}")
    return result


def _by_scipy(*arguments: Any, **keywords: Any) -> Any:
    """Older versions of it lack some keywords, and have other defaults than None."""
    from scipy.optimize import least_squares as theirs

    return theirs(*arguments, **{name: value for name, value in keywords.items() if value is not None})


def _is_small_and_dense(jac: Wrapped | None, sparsity: Any, bounds: np.ndarray, points: int) -> bool:
    count = bounds.shape[1]
    if jac is None:
        return count <= MAX_PARAMETERS and sparsity is None
    return count <= MAX_PARAMETERS and residual_call.is_dense(jac(None, *bounds[START]), (points, count))


def _steps(max_nfev: Any) -> int:
    """The first evaluation is that of the start."""
    return Settings().max_iterations if max_nfev is None else math.ceil(min(max_nfev, 2**62)) - 1


@lru_cache(maxsize=64)
def _settings(loss: str, f_scale: float, max_nfev: Any) -> Settings:
    options = read_keywords({"loss": loss, "f_scale": f_scale}, None, None, None)[0]
    return read_options(options, None, ()).settings._replace(max_iterations=_steps(max_nfev))


def _quickly(model: Wrapped, start: Any, sides: Any, loss: str, f_scale: Any, max_nfev: Any) -> Minimum | None:
    """Of a loss with several minima, the general way tries two."""
    if loss == "linear" and max_nfev is None:
        return minimise_quickly(model, start, sides, None)
    settings = _settings(loss, float(f_scale), max_nfev)
    return None if settings.loss in (CAUCHY, ARCTAN) else minimise_quickly(model, start, sides, settings)


def _check_loss(extras: Extras, residuals: np.ndarray) -> None:
    if extras.loss and (shape := np.shape(extras.loss[0]((residuals / extras.loss[1]) ** 2))) != (3, residuals.size):
        raise ValueError(f"The return value of `loss` has wrong shape: {shape}, and it must be {(3, residuals.size)}")


def _minimise(
    model: Wrapped, jac: Any, bounds: np.ndarray, first: np.ndarray, method: str, max_nfev: Any, keywords: Any
) -> tuple[Minimum, int, str]:
    """With SciPy's status, and a message. ``first`` are the residuals at the start."""
    if method == "lm" and keywords.pop("callback") is not None:
        warnings.warn("Callback function specified, but not supported with `lm` method.", stacklevel=3)
    options, extras = read_keywords(keywords, None, jac, None)
    _check_loss(extras, first)
    given = options | {"bounds": bounds[LOWER:], "rescue": False}
    problem = posed = read_problem(OfResiduals(), model, None, np.zeros(first.size), bounds[START], given)
    if first.size < bounds.shape[1]:
        posed = whitened(problem, {})[0]._replace(options=problem.options)
    try:
        estimate = Estimate(solve_as_scipy(posed.with_settings(max_iterations=_steps(max_nfev)), extras))
        status, message = FINISHED if estimate.success else UNFINISHED, estimate.message
    except FitError as stop:
        estimate, status, message = stop.result._inner, STOPPED, "Stopped because `callback` raised `StopIteration`."
    check_input(estimate.fit)
    if posed is problem:
        keep_graph(model, estimate.problem)
    params, source = estimate.solution.params.copy(), (estimate.problem if posed is problem else problem).source
    jacobian = source.table(Settings(), params, True)[:RESIDUAL].T
    residuals = np.atleast_1d(model(None, *params))  # last, for a function that keeps state
    passes = estimate.solution.outcome.iterations + 1
    return (
        Minimum(params, residuals, jacobian, residuals @ jacobian, 0.5 * residuals @ residuals, passes),
        status,
        message,
    )
