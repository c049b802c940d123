"""`fit`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ..inference.estimate import Estimate
from ..problem.complex_parts import COMPLEX
from ..problem.named_columns import Table, take_columns
from ..results.result import Result
from ..solve.policy import solve
from ..solve.quick.complex_shortcut import fit_complex_quickly
from ..solve.quick.shortcut import fit_quickly
from ..solve.quick.tied_shortcut import fit_tied_quickly
from .calls import deliver, read_call


def fit(model: Callable[..., Any], x: Any, y: Any, p0: Any = None, *, data: Any = None, **options: Any) -> Result:
    """Fit ``model(x, *params)`` to y.

    Parameters
    ----------
    model : callable
        A NumPy function, as written for SciPy, or one of `fastfit.models`.
    x : array_like, tuple of array_like, or None
        Several predictors are a tuple or a ``(k, n)`` array. None is the sample index.
    y : array_like
        Any shape that the model returns. Masked points are left out. If it is complex, its real and
        imaginary parts each count as a point with the error ``sigma``.
    p0 : sequence or dict, optional
        The start. What is missing is searched for. A dict also names the parameters of ``f(x, *p)`` or ``f(x, **p)``.
    rescue : bool, default True
        Whether a start that describes nothing is replaced by a search. If not, the fit is the minimum below it.
    data : table, optional
        Of pandas, polars or pyarrow. x, y, ``sigma`` and ``sigma_x`` may then name its columns.
    sigma : float or array_like, optional
        Standard errors of y: one value, one for each point, or a covariance matrix.
    absolute_sigma : bool, default True
        Whether ``sigma`` is the true error. If not, or without ``sigma``, the covariance is scaled by reduced χ².
        It has no bearing under a robust loss.
    sigma_x : float or array_like, optional
        Standard errors of x, for orthogonal distance regression.
    bounds : (lower, upper) or dict, optional
        As in SciPy, or such as ``{"b": (0, None)}``. Equal bounds fix a parameter.
    fixed : dict, optional
        Such as ``{"c": 0.0}``.
    tied : dict, optional
        Parameters that are functions of others, which those take by name: ``{"b": lambda a: a / 2}``.
    priors : dict, optional
        Earlier measurements of parameters, as ``{"b": (mean, sigma)}``. Such a sigma is always the true error.
    loss : {"squared", "huber", "tukey", "cauchy", "arctan", "soft_l1", "absolute", "quantile", "mm", "poisson"}
        ``"mm"`` resists up to half of the points as outliers, also far out in x.
    quantile : float
        For ``loss="quantile"``: the share of the points that lie below the curve.
    scale, tuning : float, optional
        A robust loss bends at ``tuning * scale``. By default they are the normalised MAD, with a floor for ties, and
        the constant for 95% efficiency.
    ridge, lasso : float or "cv", optional
        Add ``ridge*Σp² + lasso*Σ|p|``. ``"cv"`` chooses the strength by cross-validation.
    penalize : list of str, optional
        The parameters to penalise: by default all but a built-in model's intercept.
    method : {"auto", "lm", "gauss-newton", "gradient-descent", "adam", "rmsprop"}
        ``"auto"`` is a direct solve for a linear model, and else ``"lm"``.
    learning_rate : float, optional
        For the last three methods, in parameters scaled by their effect.
    jac : callable, optional
        ``jac(x, *params)`` of shape ``(n, p)``, for a model that cannot be compiled.
    nan_policy : {"raise", "omit"}
        Masks are always honoured.
    tol : float, default 1e-7
        Stop when the distance left is this many standard errors. With finite differences the
        default is 1e-7 for each degree of freedom, up to 1e-5; for the first-order methods it is 1e-5.
    max_iter : int, default 2000
        For the first-order methods, 200,000.
    threads : int, optional
        By default the cores that the process may use, when the work is large enough.
    progress : bool, optional
        A progress bar. By default only on a terminal, after two seconds.
    seed : int, default 0
        For whatever draws random numbers.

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
    if data is not None:
        x, y = take_columns(Table(data), model, x, y, p0, options)
    is_complex = getattr(y, "dtype", None) is COMPLEX
    quickly = fit_complex_quickly if is_complex else fit_tied_quickly if "tied" in options else fit_quickly
    if (quick := quickly(model, x, y, p0, options)) and quick.stands:
        return Result(Estimate(quick))
    return deliver(quick or solve(read_call(model, x, y, p0, options)))
