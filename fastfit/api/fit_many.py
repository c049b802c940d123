"""`fit_many`."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ..backends.batch_problem import BatchProblem
from ..problem.batch.labelled import check_listed_rows, from_xarray, is_xarray, row_labels
from ..problem.batch.listed_rows import is_uneven
from ..problem.batch.uneven_layout import Groups
from ..problem.dimensions import check_alignment
from ..problem.named_columns import Table, lists_names, take_columns
from ..records.errors import FitWarning
from ..results.batch_result import BatchResult, RowLabels, deliver_batch
from ..solve.fits import BatchFit
from ..solve.rows import solve_batch
from .batch_calls import read_grouped, read_listed


def fit_many(
    model: Callable[..., Any],
    x: Any,
    Y: Any,
    p0: Any = None,
    *,
    data: Any = None,
    by: Any = None,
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
        ``(..., n)``. Masked points are left out, and NaN too with ``nan_policy="omit"``. In a list,
        the rows may differ in length; x and ``sigma`` are then lists too.
    p0 : array_like or dict, optional
        ``(p,)`` or ``(..., p)``. The values of a dict are numbers, or arrays over the rows, as are
        those of ``fixed`` and ``bounds``. What is missing is searched for.
    data : table, optional
        Of pandas, polars or pyarrow, whose columns the other arguments may name.
    by : str, array_like, or a list of those, optional
        A label for each point, in any order. Each group of points is then a row, and the rows come in the
        order of the sorted labels. What is given for each row may also be a column, or be keyed by label.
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
    >>> table = {"t": [0, 0, 1, 1, 2, 2, 3], "size": [0, 1, 2, 4, 4.1, 7.1, 10], "plant": list("bababaa")}
    >>> batch = ff.fit_many(ff.models.line, "t", "size", data=table, by="plant")
    >>> batch.groups, batch["slope"].round(2)
    (array(['a', 'b'], dtype=object), array([3.01, 2.05]))
    """
    arguments, table = options | {"x": x, "p0": p0, "where": where}, None if data is None else Table(data)
    listed = Y if table is not None and by is None and lists_names(Y) else None
    if table is not None:
        arguments["x"], Y = take_columns(table, model, x, Y, p0, arguments)
    if by is not None or is_uneven(Y):
        if axis != -1 or dim is not None:
            raise TypeError("axis and dim say where the points of equal rows lie; these are in groups, or in a list")
        Y, arrangement, groups = (
            read_listed(Y, arguments) if by is None else read_grouped(model, Y, by, table, arguments)
        )
        problem, labels = _pose(model, Y, arrangement, arguments), RowLabels(groups=groups)
    else:
        problem, labels = _read_array(model, Y, axis, dim, arguments)
    if listed and problem.layout.leading == (len(listed),):
        labels = RowLabels(groups=Groups([np.array(listed, object)], (None,)))
    _check_template(problem, x)
    if shared is not None:
        return deliver_batch(_solve_together(problem, shared), labels)
    if not problem.lazy:
        return deliver_batch(solve_batch(problem), labels)
    from ..results.lazy_batch import map_batch

    return map_batch(problem, labels)


def _pose(model: Any, y: Any, axis: Any, arguments: dict[str, Any]) -> BatchProblem:
    options = dict(arguments)
    return BatchProblem(model, options.pop("x"), y, options.pop("p0"), axis, options.pop("where"), options)


def _read_array(model: Any, y: Any, axis: Any, dim: Any, arguments: dict[str, Any]) -> tuple[BatchProblem, RowLabels]:
    coordinates = None
    if is_xarray(y):
        y, axis, coordinates = from_xarray(y, arguments, dim, None if axis == -1 else axis)
    elif dim is not None:
        raise TypeError("dim names a dimension of an xarray DataArray; for other arrays give axis")
    problem = _pose(model, y, axis, arguments)
    check_listed_rows(y, arguments, problem.layout.axes)
    return problem, RowLabels(row_labels(y, arguments, problem.layout.axes), coordinates)


def _check_template(problem: BatchProblem, x: Any) -> None:
    if (first := problem.template) is None:
        return
    if first.data.original is None:
        check_alignment(first.model, first.traced, x, first.data.concrete, first.start)
    if not problem.together:
        reason = first.reason or "it computes with all of x at once, and x varies by row or has gaps"
        warnings.warn(f"fit_many is slow for this model, a row at a time, because {reason}", FitWarning, stacklevel=3)


def _solve_together(problem: BatchProblem, shared: Any) -> BatchFit:
    from ..solve.shared.global_fit import solve_shared

    if problem.lazy:
        raise ValueError("shared ties all the rows together, so they cannot be fitted chunk by chunk; pass Y.compute()")
    return solve_batch(problem, partial(solve_shared, names=shared))
