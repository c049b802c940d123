"""`curve_fit`: SciPy's call, on this library's solver."""

from __future__ import annotations

import copy
import math
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ..evaluate.source import FITTED, RESIDUAL, WEIGHT
from ..problem import scipy_call
from ..problem.data import size_of
from ..problem.diagnosis import check_values, screen
from ..problem.gaps import values_or_none
from ..problem.parameters import PLAIN_NUMBERS, Signature, read_parameters
from ..problem.pipeline import Problem, read_problem
from ..problem.quantities import unwrap
from ..problem.scipy_call import NO_EXTRAS, Extras
from ..records.errors import FitError
from ..records.layouts import ARCTAN, CAUCHY, LOWER, SIGMA, START, SURVEY, UNDETERMINED, Sums
from ..records.solution import Solution, systems_of
from ..records.status import CONVERGED, NOT_FINITE, TOO_FEW_POINTS
from ..results.result import Result
from ..solve import shortcut
from ..solve.policy import confirmed, minimise, raise_failure, settle
from .scipy_callback import Reporter, report_steps

UNBOUNDED = (-math.inf, math.inf)
SEQUENCES = (np.ndarray, list, tuple)  # the kinds of xdata that SciPy converts
DEPENDENT = 1e-7  # the singular value, among unit columns, that the error of forward differences can explain
BEATS = 1e-3  # the share of χ² by which one answer must beat another to be told from it
ROBUST = ("loss", "scale", "tuning")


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
    extras = NO_EXTRAS
    if check_finite and nan_policy != "omit":  # SciPy then does not read it
        nan_policy = None
    if kwargs or method or jac is not None or nan_policy:
        options, extras = scipy_call.read_keywords(kwargs, method, jac, nan_policy)
    if bounds is not UNBOUNDED:
        options["bounds"] = scipy_call.unlabelled(bounds)
    if sigma is not None:
        options["sigma"] = sigma
    if type(p0) not in (tuple, list, np.ndarray) or (type(p0) is np.ndarray and p0.ndim != 1):
        p0 = scipy_call.read_p0(p0)
    usual = p0 is not None and extras.loss is extras.callback is None and "loss" not in options and not full_output
    if usual and (method != "lm" or bounds is UNBOUNDED):
        try:
            quick = shortcut.fit(f, xdata, ydata, p0, options)
        except (TypeError, ValueError):  # SciPy takes more forms of these arguments than `fit` does
            quick = None
        if quick:
            solution = quick._solution
            return solution.params.copy(), solution.inverse * (1.0 if absolute_sigma else solution.outcome.variance)
    try:
        checks_x = (check_finite or (check_finite is nan_policy is None)) and isinstance(xdata, SEQUENCES)
        problem, points = _read_problem(
            f, xdata, ydata, p0, options, extras, method, None if checks_x else nan_policy or ""
        )
        result = _solve(problem, extras)
    except ValueError as error:
        if nan_policy == "raise" and "is NaN" in str(error):
            raise ValueError(f"The input contains nan values: {error}") from None
        raise
    found = result._solution.params.copy(), _covariance(result, extras.loss, absolute_sigma)
    details = (_details(result, points, sigma), result.message, 1) if full_output else ()
    settle(result)
    return *found, *details


def _covariance(result: Result, loss: Any, absolute_sigma: bool) -> np.ndarray:
    outcome = result._solution.outcome
    if outcome.flags & UNDETERMINED or (outcome.dof <= 0 and not absolute_sigma):
        from scipy.optimize import OptimizeWarning

        cause = (
            f"the data do not determine {', '.join(result.undetermined)}" if outcome.flags else "no degrees of freedom"
        )
        warnings.warn(f"Covariance of the parameters could not be estimated: {cause}", OptimizeWarning, stacklevel=3)
        return np.full((len(result.names),) * 2, np.inf)
    robust = loss is not None or result._problem.settings.loss
    inverse, cost = _robust_errors(result, loss) if robust else (result._solution.inverse, outcome.chi2)
    return inverse * (1.0 if absolute_sigma else cost / outcome.dof)


def _read_data(f: Any, xdata: Any, ydata: Any, p0: Any, options: dict[str, Any], policy: Any) -> tuple[Any, Any, Any]:
    """The model, x and y. ``policy`` is None if x must be finite, and else the ``nan_policy``, which may be empty."""
    xdata = scipy_call.read_numbers(xdata) if isinstance(xdata, SEQUENCES) else xdata
    ydata = scipy_call.read_numbers(ydata)
    single = (len(ydata) == 1 if type(ydata) in (tuple, list) else True) and size_of(ydata) == 1
    single = single and unwrap(ydata, "y")[1] is None
    x = None if policy is None else scipy_call.not_finite(xdata, policy)
    if not (single or x is not None) or hasattr(f, "fastfit_adapt"):
        return f, xdata, ydata
    try:
        start = read_parameters(f, p0, options.get("bounds"), None).bounds()[0]
    except ValueError:  # they have units, or a fault that is named later
        return f, xdata, ydata
    if x is not None and (values := values_or_none(f, x, start)) is not None and np.isfinite(values).all():
        f, xdata = scipy_call.Unchecked(f, x), None
        if "jac" in options:
            options["jac"] = scipy_call.Unchecked(options["jac"], x)
    if single:  # one value of y stands for as many as the model returns
        values = values_or_none(f, np.asarray(xdata, float) if isinstance(xdata, SEQUENCES) else xdata, start)
        ydata = ydata if values is None else np.full(values.shape or 1, np.ravel(ydata)[0])
    return f, xdata, ydata


def _read_problem(
    f: Any, xdata: Any, ydata: Any, p0: Any, options: dict[str, Any], extras: Extras, method: Any, policy: Any
) -> tuple[Problem, int | None]:
    """The problem, and the number of its points that are the caller's if some were added."""
    if p0 is not None and not (type(p0) in (tuple, list) and PLAIN_NUMBERS.issuperset(map(type, p0))):
        p0 = scipy_call.read_p0(p0)
    if "bounds" in options:
        options["bounds"] = scipy_call.read_bounds(options["bounds"])
    f, xdata, ydata = _read_data(scipy_call.read_model(f, p0), xdata, ydata, p0, options, policy)
    mixed = False
    if "sigma" in options:
        options["sigma"], mixed = scipy_call.read_sigma(options["sigma"], size_of(ydata))
    robust = {name: options.pop(name) for name in ROBUST if mixed and name in options}
    problem = read_problem(f, xdata, ydata, p0, options, as_scipy=True)
    problem.missing, problem.start_given = (), p0 is not None
    if method == "lm" and np.isfinite(problem.bounds[LOWER:]).any():
        raise ValueError("Method 'lm' only works for unconstrained problems. Use 'trf' or 'dogbox' instead.")
    if extras.callback is not None:
        screen(problem.data, problem.settings)
        problem.source = problem.source.with_data(mask=problem.data.mask)
    if robust or (mixed and extras.loss) or (method in ("trf", "dogbox") and _has_too_few_points(problem)):
        return _whitened(problem, robust)
    return problem, None


def _has_too_few_points(problem: Problem) -> bool:
    data, free = problem.data, np.count_nonzero(problem.free)
    if data.y.size >= free and data.mask is None and not problem.settings.omit_nan:
        return False
    return bool(
        0 < Sums.from_buffer(problem.source.sums(problem.settings, problem.bounds[START], SURVEY).data).used < free
    )


def _whitened(problem: Problem, robust: dict[str, Any]) -> tuple[Problem, int]:
    """The same fit with independent errors of 1, and with its points repeated if they are fewer than the parameters.

    SciPy applies a loss to the residuals that the Cholesky factor of a covariance matrix has whitened.
    """
    source: Any = problem.source
    screen(problem.data, problem.settings)
    source, y = source.with_data(mask=problem.data.mask), np.array(problem.data.y, float)
    weights = source.table(problem.settings, problem.bounds[START])[WEIGHT]
    known = np.flatnonzero(weights)
    index = np.tile(known, math.ceil(source.count / len(known)))
    y = (y if problem.data.covariance is None else source.whiten(y))[index] * weights[index]

    def model(_: Any, *params: Any) -> np.ndarray:
        return np.asarray(source.table(problem.settings, np.array(params, float))[FITTED, index] * weights[index])

    named = scipy_call.Renamed(model, Signature(problem.names, source.count, None))
    other = read_problem(
        named, None, y, problem.bounds[START], robust | {"bounds": problem.bounds[LOWER:]}, as_scipy=True
    )
    other.settings = (other.settings if robust else problem.settings)._replace(
        max_iterations=problem.settings.max_iterations
    )
    other.start_given = problem.start_given
    return other, len(known)


def _solve(problem: Problem, extras: Extras) -> Result:
    """The converged result, or SciPy's exception."""
    report = None if extras.callback is None else Reporter(problem, extras.callback, extras.loss)
    if extras.loss is not None:
        result = confirmed(problem, partial(_reweighted, loss=extras.loss, report=report))
    else:
        if report is not None:
            report_steps(problem, report)
        result = _minimise_inside(problem)
    if problem.settings.loss in (CAUCHY, ARCTAN):
        result = _or_nearest_minimum(problem, result)
    if extras.step is not None and extras.loss is None and not problem.settings.loss:
        result = _or_with_given_step(problem, result, extras.step)
    if result._solution.outcome.status != CONVERGED:
        _raise_as_scipy(result)
    if report is not None:
        report(result.params, last=True)
    return result


def _or_with_given_step(problem: Problem, result: Result, relative: Any) -> Result:
    """A noisy model, or a staircase, has a useful slope only over the step that the caller gave for SciPy's solver."""
    outcome, (start, lower, upper) = result._solution.outcome, problem.bounds
    sound = outcome.status == CONVERGED and not outcome.flags & UNDETERMINED
    if (sound and result.compiled) or not problem.free.all() or outcome.used <= len(start):
        return result
    from scipy.optimize import least_squares

    def residuals(params: np.ndarray) -> np.ndarray:
        return np.asarray(problem.source.table(problem.settings, params)[RESIDUAL])

    if not np.isfinite(residuals(start)).all():
        return result
    limit = problem.settings.max_iterations
    found = least_squares(residuals, start, bounds=(lower, upper), x_scale="jac", diff_step=relative, max_nfev=limit)
    sizes, chi2 = np.linalg.norm(found.jac, axis=0), 2 * found.cost
    determined = found.success and sizes.all() and np.linalg.matrix_rank(found.jac / sizes, DEPENDENT) == len(start)
    if not determined or chi2 > outcome.chi2 * (1 - BEATS if sound else 1 + BEATS):
        return result
    solution, root = copy.copy(result._solution), np.linalg.pinv(found.jac / sizes) / sizes[:, None]
    solution.params[:], solution.inverse[:], solution.flag[:] = found.x, root @ root.T, 0
    solution.outcome.status, solution.outcome.flags = CONVERGED, 0
    solution.outcome.chi2, solution.outcome.dof = chi2, outcome.used - len(start)
    return Result(problem, solution)


def _minimise_inside(problem: Problem) -> Result:
    """A model may be undefined on a bound, as 0/0 is. SciPy moves such a start just inside."""
    result = minimise(problem)
    if result._solution.outcome.status != NOT_FINITE:
        return result
    start, lower, upper = problem.bounds
    inward = 1e-10 * np.minimum(np.maximum(abs(start), 1), upper - lower) * (1.0 * (start == lower) - (start == upper))
    start += inward
    return minimise(problem) if inward.any() else result


def _or_nearest_minimum(problem: Problem, result: Result) -> Result:
    """Of a loss's several minima, SciPy finds the one below the start. That may be lower than the one near Huber's."""
    nearest, outcome = (
        problem.source.solve(problem.settings._replace(huber_first=False), problem.bounds),
        result._solution.outcome,
    )
    sound = nearest.outcome.status == CONVERGED and not nearest.outcome.flags & UNDETERMINED
    return (
        Result(problem, nearest)
        if sound and (outcome.status != CONVERGED or nearest.outcome.cost < outcome.cost)
        else result
    )


def _raise_as_scipy(result: Result) -> None:
    problem, outcome = result._problem, result._solution.outcome
    if outcome.status == TOO_FEW_POINTS and outcome.used:
        check_values(problem.data, problem.settings)
        if not np.isfinite(problem.bounds[LOWER:]).any():
            raise TypeError(
                f"The number of func parameters={len(problem.names)} must not exceed "
                f"the number of data points={outcome.used}"
            )
    raise_failure(result, "Optimal parameters not found")


def _loss_terms(problem: Problem, table: np.ndarray, rho: Callable[..., Any], bend: float) -> np.ndarray:
    with np.errstate(all="ignore"):
        return np.array(rho((table[RESIDUAL] / bend) ** 2), float)


def _reweighted(problem: Problem, loss: tuple[Callable[..., Any], float], report: Reporter | None) -> Result:
    """A loss that only Python can evaluate, as a series of weighted fits."""
    rho, bend = loss
    source, bounds = problem.source, problem.bounds.copy()
    solution: Solution = source.solve(problem.settings._replace(max_iterations=0), bounds)
    for _ in range(problem.settings.max_iterations):
        table = source.table(problem.settings, bounds[START])
        if not np.isfinite(table[RESIDUAL]).all():
            return Result(problem, solution)
        weights = table[WEIGHT] * np.sqrt(np.maximum(_loss_terms(problem, table, rho, bend)[1], 1e-200))
        weighted = source.with_data()
        weighted.columns[SIGMA] = 1 / np.where(weights == 0, 1.0, weights)
        solution = weighted.with_data().solve(problem.settings, bounds)
        moved, bounds[START] = (solution.params - bounds[START]) ** 2, solution.params
        variance = (
            solution.inverse.diagonal() * solution.outcome.chi2 / solution.outcome.used if solution.outcome.used else 0
        )
        if solution.outcome.status != CONVERGED or (moved <= 1e-14 * variance + 1e-26 * bounds[START] ** 2).all():
            return Result(problem, solution)
        if report is not None:
            report(bounds[START])
    raise FitError("Optimal parameters not found: the weights of the loss did not settle", Result(problem, solution))


def _curvature_in_python(result: Result, rho: Callable[..., Any], bend: float) -> tuple[np.ndarray, float]:
    problem, count = result._problem, len(result.names)
    curvature, cost = np.zeros((count, count)), 0.0
    for table in problem.source.tables(problem.settings, result.params, True):
        value, slope, bow = _loss_terms(problem, table, rho, bend)
        weights = np.maximum(slope + 2 * bow * (table[RESIDUAL] / bend) ** 2, np.finfo(float).eps)
        curvature += (table[:count] * weights) @ table[:count].T
        cost += bend**2 * value.sum()
    return curvature, cost


def _robust_errors(result: Result, loss: Any) -> tuple[np.ndarray, float]:
    """The inverse curvature and the cost as SciPy defines them under a loss (Triggs et al., 2000)."""
    problem = result._problem
    if loss is None:
        words = problem.source.sums(problem.settings, result.params, loss=problem.settings.loss)
        curvature, cost = systems_of(words, problem.source.count)[:-1, :-1], Sums.from_buffer(words.data).cost
    else:
        curvature, cost = _curvature_in_python(result, *loss)
    sizes = np.where(problem.free, 1 / np.sqrt(np.maximum(curvature.diagonal(), 1e-300)), 0)
    values, vectors = np.linalg.eigh(curvature * sizes * sizes[:, None], "L")
    kept = values > 1e-15 * values[-1]
    root = vectors[:, kept] * sizes[:, None]
    return root / values[kept] @ root.T, cost


def _details(result: Result, points: int | None, sigma: Any) -> dict[str, Any]:
    """MINPACK's ``infodict``: residuals as f - y, and the QR factors of their Jacobian, unpivoted."""
    problem, count = result._problem, len(result.names)
    table = problem.source.table(problem.settings, result.params, True)
    if sigma is not None and problem.data.covariance is None and points is None:
        signs = scipy_call.signs_of(sigma)
        table = table * (signs if signs.size in (1, table.shape[1]) else 1.0)
    table = table[:, table[WEIGHT] != 0]
    factors = np.linalg.qr(np.vstack([table[:count], -table[RESIDUAL]]).T, "raw")[0]
    details = {
        "nfev": result._solution.outcome.iterations + 1,
        "fvec": -table[RESIDUAL, :points],
        "fjac": factors[:count],
    }
    return details | {"ipvt": np.arange(count, dtype=np.int32), "qtf": factors[count, :count]}
