"""`curve_fit`: SciPy's call, on this library's solver."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from ..inference.estimate import Estimate
from ..problem import scipy_call
from ..problem.complex_parts import COMPLEX
from ..problem.diagnosis import check_values
from ..problem.named_columns import Table, take_columns
from ..problem.parameters import PLAIN_NUMBERS
from ..problem.scipy_call import NO_EXTRAS, Extras
from ..records.layouts import LOWER
from ..records.solution import FLOAT
from ..records.status import CONVERGED, TOO_FEW_POINTS
from ..solve.fits import Fit
from ..solve.quick.complex_shortcut import fit_complex_quickly
from ..solve.quick.shortcut import fit_quickly
from .calls import converged, raise_failure
from .scipy_minimum import solve_as_scipy
from .scipy_output import scipy_covariance, scipy_details
from .scipy_problem import SEQUENCES, read_scipy_problem

UNBOUNDED = (-math.inf, math.inf)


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
    ``ydata`` may be complex, and with ``data=table`` the data and ``sigma`` may name its columns.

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
    if check_finite and nan_policy != "omit":  # SciPy then does not read it
        nan_policy = None
    if "data" in kwargs:
        errors = {"sigma": sigma}
        xdata, ydata = take_columns(Table(kwargs.pop("data")), f, xdata, ydata, p0, errors)
        sigma = errors["sigma"]
    options, extras = _read_options(kwargs, method, jac, nan_policy, bounds, sigma)
    if type(p0) is not np.ndarray or p0.ndim != 1 or p0.dtype is not FLOAT:
        p0 = p0 if type(p0) in (tuple, list) and PLAIN_NUMBERS.issuperset(map(type, p0)) else scipy_call.read_p0(p0)
    if not full_output and (quick := _fit_quickly(f, xdata, ydata, p0, options, extras, method)):
        if not quick.stands:
            return quick.solution.params.copy(), scipy_covariance(converged(quick), None, absolute_sigma)
        variance = 1.0 if absolute_sigma else quick.solution.outcome.variance
        return quick.solution.params.copy(), quick.solution.inverse * variance
    with _naming_nan(nan_policy):
        policy = _policy_for_x(xdata, check_finite, nan_policy)
        problem, points = read_scipy_problem(f, xdata, ydata, p0, options, extras, method, policy)
        estimate = Estimate(_or_scipy_error(solve_as_scipy(problem, extras)))
    found = estimate.params.copy(), scipy_covariance(estimate, extras.loss, absolute_sigma)
    details = (scipy_details(estimate, points, sigma), estimate.message, 1) if full_output else ()
    estimate.settle()
    return *found, *details


def _read_options(
    kwargs: Any, method: Any, jac: Any, nan_policy: Any, bounds: Any, sigma: Any
) -> tuple[dict[str, Any], Extras]:
    usual = not (kwargs or method or nan_policy) and jac is None
    options, extras = ({}, NO_EXTRAS) if usual else scipy_call.read_keywords(kwargs, method, jac, nan_policy)
    if bounds is not UNBOUNDED:
        options["bounds"] = scipy_call.unlabelled(bounds)
    if sigma is not None:
        options["sigma"] = sigma
    return options, extras


def _fit_quickly(f: Any, x: Any, y: Any, p0: Any, options: dict[str, Any], extras: Extras, method: Any) -> Fit | None:
    if p0 is None or extras.loss or extras.callback or "loss" in options or (method == "lm" and "bounds" in options):
        return None
    try:
        fit = (fit_complex_quickly if getattr(y, "dtype", None) is COMPLEX else fit_quickly)(f, x, y, p0, options)
    except (TypeError, ValueError):  # SciPy takes more forms of these arguments than `fit` does
        return None
    if fit is None or (extras.step is not None and not (fit.stands and fit.problem.traced)):
        return None  # over that step, it may have a better slope
    return fit if fit.stands else _or_scipy_error(fit)


def _policy_for_x(x: Any, check_finite: bool | None, nan_policy: str | None) -> str | None:
    """None if x must be finite, and else the ``nan_policy``, which may be empty."""
    checked = (check_finite or check_finite is nan_policy is None) and isinstance(x, SEQUENCES)
    return None if checked else nan_policy or ""


@contextmanager
def _naming_nan(nan_policy: str | None) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        if nan_policy == "raise" and "is NaN" in str(error):
            raise ValueError(f"The input contains nan values: {error}") from None
        raise


def _or_scipy_error(fit: Fit) -> Fit:
    """Unless it has converged."""
    problem, outcome = fit.problem, fit.outcome
    if outcome.status == TOO_FEW_POINTS and outcome.used:
        check_values(problem.data, problem.settings)
        if not np.isfinite(problem.bounds[LOWER:]).any():
            raise TypeError(
                f"The number of func parameters={len(problem.names)} must not exceed "
                f"the number of data points={outcome.used}"
            )
    if outcome.status != CONVERGED:
        raise_failure(fit, "Optimal parameters not found")
    return fit
