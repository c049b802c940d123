"""`curve_fit`: SciPy's call, on this library's solver."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from . import shortcut
from .arguments.arrays import as_real
from .arguments.diagnosis import check_values
from .arguments.options import one_of, positive, whole
from .arguments.parameters import read_parameters
from .engine.interpreted import call_model
from .engine.solution import Solution, systems_of
from .engine.source import RESIDUAL, WEIGHT
from .errors import FitError
from .fitting import minimise, raise_failure
from .kernels.records import ARCTAN, CAUCHY, SIGMA, UNDETERMINED, Sums
from .kernels.status import CONVERGED, NOT_FINITE, TOO_FEW_POINTS
from .problem import Problem, pose
from .results.result import Result

UNBOUNDED = (-math.inf, math.inf)
# These steer MINPACK's and least_squares' iterations. The optimum does not depend on them.
HINTS = frozenset(
    "ftol xtol gtol epsfcn factor diag x_scale diff_step tr_solver tr_options jac_sparsity verbose workers".split()  # noqa: SIM905
)
LOSSES = ("linear", "huber", "soft_l1", "cauchy", "arctan")


def curve_fit(
    f: Callable[..., Any],
    xdata: Any,
    ydata: Any,
    p0: Any = None,
    sigma: Any = None,
    absolute_sigma: bool = False,
    check_finite: bool | None = None,
    bounds: Any = UNBOUNDED,
    method: str | None = None,
    jac: Any = None,
    *,
    full_output: bool = False,
    nan_policy: str | None = None,
    **kwargs: Any,
) -> tuple[Any, ...]:
    """A drop-in for `scipy.optimize.curve_fit`, with its arguments, defaults, exceptions and warnings.

    It reaches the same optimum or a better one, by other iterates. Unlike SciPy it honours masks,
    lets equal bounds fix a parameter, and never returns an unfitted start. Keywords that only tune
    SciPy's iterations, such as ``ftol``, are accepted, and every fit is converged in full.

    Returns
    -------
    popt, pcov : ndarray
        With ``full_output``, also ``infodict``, ``mesg`` and ``ier``.

    Examples
    --------
    >>> import numpy as np, fastfit as ff
    >>> popt, pcov = ff.curve_fit(lambda x, a, b: a * np.exp(-b * x), [0, 1, 2, 3], [4.0, 2.1, 0.9, 0.5])
    >>> popt.round(2)
    array([4.02, 0.7 ])
    """
    options: dict[str, Any] = {}
    loss = None
    if kwargs or method or jac is not None or nan_policy:
        options, loss = _translate(kwargs, method, jac, nan_policy)
    if bounds is not UNBOUNDED:
        options["bounds"] = bounds
    if sigma is not None:
        options["sigma"] = sigma
    if type(p0) is np.ndarray and p0.ndim > 1:
        p0 = p0.ravel()
    if type(ydata) is not np.ndarray or ydata.size == 1:
        ydata = _spread_scalar(f, xdata, ydata, p0, options)
    if (
        p0 is not None
        and loss is None
        and "loss" not in options
        and (method != "lm" or bounds is UNBOUNDED)
        and not full_output
        and (quick := shortcut.fit(f, xdata, ydata, p0, options))
    ):
        solution = quick._solution
        return solution.params.copy(), solution.inverse * (1.0 if absolute_sigma else solution.head.variance)
    try:
        if sigma is not None:
            options["sigma"] = _without_infinity(sigma)
        problem = pose(f, xdata, ydata, p0, options, as_scipy=True)
        problem.missing, problem.start_given = (), p0 is not None
        if method == "lm" and np.isfinite(problem.box[1:]).any():
            raise ValueError("Method 'lm' only works for unconstrained problems. Use 'trf' or 'dogbox' instead.")
        result = _minimise_inside(problem) if loss is None else _reweighted(problem, *loss)
        if problem.options.loss in (CAUCHY, ARCTAN):
            result = _or_nearest_minimum(problem, result)
        head = result._solution.head
        if head.status != CONVERGED:
            _raise_as_scipy(result)
    except ValueError as error:
        if nan_policy == "raise" and "is NaN" in str(error):
            raise ValueError(f"The input contains nan values: {error}") from None
        raise

    if head.flags & UNDETERMINED or (head.dof <= 0 and not absolute_sigma):
        from scipy.optimize import OptimizeWarning

        cause = f"the data do not determine {', '.join(result.undetermined)}" if head.flags else "no degrees of freedom"
        warnings.warn(f"Covariance of the parameters could not be estimated: {cause}", OptimizeWarning, stacklevel=2)
        covariance = np.full((len(problem.names),) * 2, np.inf)
    else:
        robust = loss is not None or problem.options.loss
        inverse, cost = _robust_errors(result, loss) if robust else (result._solution.inverse, head.chi2)
        covariance = inverse * (1.0 if absolute_sigma else cost / head.dof)
    if full_output:
        return result._solution.params.copy(), covariance, _details(result), result.message, 1
    return result._solution.params.copy(), covariance


def _translate(given: dict[str, Any], method: Any, jac: Any, nan_policy: Any) -> tuple[dict[str, Any], Any]:
    """The options of `fit`, and SciPy's ``(ρ, f_scale)`` if the loss is a function."""
    if "args" in given:
        raise ValueError("'args' is not a supported keyword argument.")
    if nan_policy == "propagate":
        raise ValueError("`nan_policy='propagate'` is not supported by this function.")
    if nan_policy not in (None, "raise", "omit"):
        raise ValueError("nan_policy must be one of {None, 'raise', 'omit'}")
    for name in given.keys() - HINTS - {"maxfev", "max_nfev", "loss", "f_scale", "col_deriv"}:
        raise TypeError(f"curve_fit() got an unexpected keyword argument {name!r}")
    if method is not None:
        one_of(method, "method", ("lm", "trf", "dogbox"))
    options: dict[str, Any] = {"nan_policy": "omit"} if nan_policy == "omit" else {}
    if callable(jac):
        options["jac"] = (lambda *args: np.transpose(jac(*args))) if given.get("col_deriv") else jac
    elif jac is not None:
        one_of(jac, "jac", ("2-point", "3-point", "cs"))
    if limit := given.get("max_nfev") or given.get("maxfev"):
        options["max_iter"] = whole(int(limit), "maxfev")
    loss, bend = given.get("loss", "linear"), positive(given.get("f_scale", 1.0), "f_scale")
    if callable(loss):
        return options, (loss, bend)
    if one_of(loss, "loss", LOSSES) != "linear":
        options |= {"loss": loss, "scale": bend, "tuning": 1.0}
    return options, None


def _spread_scalar(f: Callable[..., Any], xdata: Any, ydata: Any, p0: Any, options: dict[str, Any]) -> Any:
    """One value of y stands for as many as the model returns."""
    if not np.isscalar(ydata) and getattr(ydata, "size", 0) != 1:
        return ydata
    start = read_parameters(f, p0, options.get("bounds"), None).box()[0]
    x = np.asarray(xdata, float) if isinstance(xdata, list | tuple | np.ndarray) else xdata
    with np.errstate(all="ignore"):
        return np.full(call_model(f, x, start).shape or 1, np.ravel(ydata)[0])


def _minimise_inside(problem: Problem) -> Result:
    """A model may be undefined on a bound, as 0/0 is. SciPy moves such a start just inside."""
    result = minimise(problem)
    if result._solution.head.status != NOT_FINITE:
        return result
    start, lower, upper = problem.box
    inward = 1e-10 * np.minimum(np.maximum(abs(start), 1), upper - lower) * (1.0 * (start == lower) - (start == upper))
    start += inward
    return minimise(problem) if inward.any() else result


def _or_nearest_minimum(problem: Problem, result: Result) -> Result:
    """Of a loss's several minima, SciPy finds the one below the start. That may be lower than the one near Huber's."""
    nearest, head = (
        problem.source.solve(problem.options._replace(huber_first=False), problem.box),
        result._solution.head,
    )
    sound = nearest.head.status == CONVERGED and not nearest.head.flags & UNDETERMINED
    return Result(problem, nearest) if sound and (head.status != CONVERGED or nearest.head.cost < head.cost) else result


def _without_infinity(sigma: Any) -> Any:
    """In SciPy an infinite error gives a point no weight. So does one far beyond the others."""
    values = as_real(sigma, "sigma")[0]
    if values.ndim != 1 or not (infinite := values == np.inf).any() or infinite.all():
        return sigma
    values = np.array(values, float)
    values[infinite] = 1e100 * np.fmax.reduce(values[~infinite])
    return np.ma.array(values, mask=np.ma.getmask(sigma))


def _raise_as_scipy(result: Result) -> None:
    problem, head = result._problem, result._solution.head
    if head.status == TOO_FEW_POINTS and head.used:
        check_values(problem.data, problem.options)
        if not np.isfinite(problem.box[1:]).any():
            raise TypeError(
                f"The number of func parameters={len(problem.names)} must not exceed "
                f"the number of data points={head.used}"
            )
    raise_failure(result, "Optimal parameters not found")


def _loss_terms(problem: Problem, table: np.ndarray, rho: Callable[..., Any], bend: float) -> np.ndarray:
    with np.errstate(all="ignore"):
        return np.array(rho((table[RESIDUAL] / bend) ** 2), float)


def _reweighted(problem: Problem, rho: Callable[..., Any], bend: float) -> Result:
    """A loss that only Python can evaluate, as a series of weighted fits."""
    source, box = problem.source, problem.box.copy()
    if problem.data.covariance is not None:
        raise ValueError(
            "a robust loss judges single points, which a covariance matrix mixes; give sigma for each point"
        )
    solution: Solution = source.solve(problem.options._replace(max_iterations=0), box)
    for _ in range(problem.options.max_iterations):
        table = source.table(problem.options, box[0])
        if not np.isfinite(table[RESIDUAL]).all():
            return Result(problem, solution)
        weights = table[WEIGHT] * np.sqrt(np.maximum(_loss_terms(problem, table, rho, bend)[1], 1e-200))
        weighted = source.with_data()
        weighted.columns[SIGMA] = 1 / np.where(weights == 0, 1.0, weights)
        solution = weighted.with_data().solve(problem.options, box)
        moved, box[0] = (solution.params - box[0]) ** 2, solution.params
        variance = solution.inverse.diagonal() * solution.head.chi2 / solution.head.used if solution.head.used else 0
        if solution.head.status != CONVERGED or (moved <= 1e-14 * variance + 1e-26 * box[0] ** 2).all():
            return Result(problem, solution)
    raise FitError("Optimal parameters not found: the weights of the loss did not settle", Result(problem, solution))


def _curvature_in_python(result: Result, rho: Callable[..., Any], bend: float) -> tuple[np.ndarray, float]:
    problem, count = result._problem, len(result.names)
    curvature, cost = np.zeros((count, count)), 0.0
    for table in problem.source.tables(problem.options, result.params, True):
        value, slope, bow = _loss_terms(problem, table, rho, bend)
        weights = np.maximum(slope + 2 * bow * (table[RESIDUAL] / bend) ** 2, np.finfo(float).eps)
        curvature += (table[:count] * weights) @ table[:count].T
        cost += bend**2 * value.sum()
    return curvature, cost


def _robust_errors(result: Result, loss: Any) -> tuple[np.ndarray, float]:
    """The inverse curvature and the cost as SciPy defines them under a loss (Triggs et al., 2000)."""
    problem = result._problem
    if loss is None:
        words = problem.source.sums(problem.options, result.params, loss=problem.options.loss)
        curvature, cost = systems_of(words, problem.source.count)[:-1, :-1], Sums.from_buffer(words.data).cost
    else:
        curvature, cost = _curvature_in_python(result, *loss)
    sizes = np.where(problem.free, 1 / np.sqrt(np.maximum(curvature.diagonal(), 1e-300)), 0)
    values, vectors = np.linalg.eigh(curvature * sizes * sizes[:, None], "L")
    kept = values > 1e-15 * values[-1]
    root = vectors[:, kept] * sizes[:, None]
    return root / values[kept] @ root.T, cost


def _details(result: Result) -> dict[str, Any]:
    """MINPACK's ``infodict``: residuals as f - y, and the QR factors of their Jacobian, unpivoted."""
    problem, count = result._problem, len(result.names)
    table = problem.source.table(problem.options, result.params, True)
    table = table[:, table[WEIGHT] != 0]
    factors = np.linalg.qr(np.vstack([table[:count], -table[RESIDUAL]]).T, "raw")[0]
    details = {"nfev": result._solution.head.iterations + 1, "fvec": -table[RESIDUAL], "fjac": factors[:count]}
    return details | {"ipvt": np.arange(count, dtype=np.int32), "qtf": factors[count, :count]}
