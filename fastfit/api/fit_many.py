"""`fit_many`."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

from ..backends.batch_problem import BatchProblem
from ..problem.batch.labelled import check_listed_rows, from_xarray, is_xarray, row_labels
from ..problem.dimensions import check_alignment
from ..records.errors import FitWarning
from ..results.batch_result import BatchResult, RowLabels, deliver_batch
from ..solve.rows import solve_batch


def fit_many(
    model: Callable[..., Any],
    x: Any,
    Y: Any,
    p0: Any = None,
    *,
    axis: int | tuple[int, ...] = -1,
    dim: Any = None,
    where: Any = None,
    shared: Any = None,
    **options: Any,
) -> BatchResult:
    """Fit the model to each row of Y, on all cores. A row that fails never stops or alters another.

    Parameters
    ----------
    model : callable
    x : array_like, tuple of array_like, or None
        Shared by the rows, or one for each, by broadcasting against Y. Several predictors are a tuple.
        With a ``DataArray``, also the name of one of its coordinates.
    Y : array_like, DataFrame, DataArray or Dask array
        ``(..., n)``. Masked points are left out, and NaN too with ``nan_policy="omit"``.
    p0 : array_like or dict, optional
        ``(p,)`` or ``(..., p)``. The values of a dict are numbers, or arrays over the rows, as are
        those of ``fixed`` and ``bounds``. What is missing is searched for.
    axis : int or tuple of int
        The axes of Y along which one fit's points lie; ``(-2, -1)`` for a stack of images.
    dim : str or tuple of str, optional
        The same by name, for a ``DataArray``; by default those along which a labelled x runs.
        Other arguments that are ``DataArray`` objects are matched to Y by their dimensions.
    where : array_like of bool, optional
        The rows to fit.
    shared : list of str, optional
        Parameters common to all the rows: a global fit, with the covariance of the whole.
    **options
        As for `fit`. ``sigma`` broadcasts against Y, and cannot be a covariance matrix.

    Returns
    -------
    BatchResult
        If Y is backed by Dask, a lazy one: its arrays are Dask arrays, and ``.compute()`` fits all the rows.

    Warns
    -----
    FitWarning
        Once, with the number of rows that failed or left parameters undetermined.

    Examples
    --------
    >>> import numpy as np, fastfit as ff
    >>> x = np.linspace(0, 4, 20)
    >>> Y = 3 * np.exp(-np.array([[0.5], [1.0], [2.0]]) * x)
    >>> ff.fit_many(lambda x, a, k: a * np.exp(-k * x), x, Y, (2, 1))["k"].round(6)
    array([0.5, 1. , 2. ])
    """
    arguments, coordinates = options | {"x": x, "p0": p0, "where": where}, None
    if is_xarray(Y):
        Y, axis, coordinates = from_xarray(Y, arguments, dim, None if axis == -1 else axis)
    elif dim is not None:
        raise TypeError("dim names a dimension of an xarray DataArray; for other arrays give axis")
    rest = {name: arguments[name] for name in options}
    problem = BatchProblem(model, arguments["x"], Y, arguments["p0"], axis, arguments["where"], rest)
    check_listed_rows(Y, arguments, problem.layout.axes)
    labels = RowLabels(row_labels(Y, arguments, problem.layout.axes), coordinates)
    if (first := problem.template) is not None and first.data.original is None:
        check_alignment(first.model, first.traced, x, first.data.concrete, first.start)
    if problem.template is not None and not problem.together:
        reason = problem.template.reason or "it computes with all of x at once, and x varies by row or has gaps"
        warnings.warn(f"fit_many is slow for this model, a row at a time, because {reason}", FitWarning, stacklevel=2)
    if shared is not None:
        from ..solve.shared.global_fit import solve_shared

        if problem.lazy:
            raise ValueError(
                "shared ties all the rows together, so they cannot be fitted chunk by chunk; pass Y.compute()"
            )
        return deliver_batch(solve_batch(problem, partial(solve_shared, names=shared)), labels)
    if not problem.lazy:
        return deliver_batch(solve_batch(problem), labels)
    from ..results.lazy_batch import map_batch

    return map_batch(problem, labels)
