"""The arguments of a batch from xarray or pandas: matched by their labels, and then made plain."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from ...records.capacity import MAX_PARAMETERS
from ..arrays import is_pandas
from ..lazy import is_lazy
from ..pairing import check_beside, check_indexes, conflict, differ, indexes_of, labelled_in, mismatch
from .row_layout import Layout

PER_POINT, PER_ROW = ("x", "sigma", "sigma_x"), ("p0", "where", "fixed", "bounds")


class Coordinates(NamedTuple):
    """The dimensions of the rows, and the coordinates that lie along those alone."""

    dims: tuple[Hashable, ...]
    coords: Any

    def to_index(self, shape: tuple[int, ...]) -> Any:
        """A pandas index of all the rows."""
        import xarray

        return xarray.DataArray(np.broadcast_to(False, shape), self.coords, self.dims).to_series().index


def is_xarray(value: Any) -> bool:
    return type(value).__module__.startswith("xarray.") and hasattr(value, "dims")


def _leaves(value: Any) -> Iterator[Any]:
    """What the tuples, short lists and dicts of an argument hold."""
    if isinstance(value, Mapping) or type(value) is tuple or (type(value) is list and len(value) <= MAX_PARAMETERS):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _leaves(item)
    else:
        yield value


def _converted(value: Any, convert: Callable[[Any], Any]) -> Any:
    """The same argument, with each ``DataArray`` in it converted."""
    if not any(map(is_xarray, _leaves(value))):
        return value
    if isinstance(value, Mapping):
        return {key: _converted(item, convert) for key, item in value.items()}
    return tuple(_converted(item, convert) for item in value) if type(value) in (tuple, list) else convert(value)


def _plain(array: Any, name: str, y: Any, dims: tuple[Hashable, ...]) -> Any:
    """The values with an axis for each of ``dims``, of length 1 where the array has none."""
    import xarray

    if foreign := [dim for dim in array.dims if dim not in dims]:
        raise ValueError(f"{name} has the dimension {foreign[0]!r}; it may have only {', '.join(map(repr, dims))}")
    try:
        xarray.align(y, array, join="exact", copy=False)
    except ValueError:
        raise ValueError(f"{name} and Y have different coordinates; match them with {name}.reindex_like(Y)") from None
    return array.variable.set_dims(dims).data if array.ndim or not is_lazy(array) else array.values


def _coordinate(y: Any, name: Any) -> Any:
    if not isinstance(name, str):
        return name
    if name not in y.coords and name not in y.dims:
        raise ValueError(f"x names {name!r}, which is not a coordinate of Y; they are {', '.join(map(str, y.coords))}")
    return y[name]


def _point_dims(y: Any, x: Any, dim: Any, axis: Any) -> Any:
    """The axes of the points: by ``dim``, or ``axis``, or else those along which a labelled x runs."""
    if dim is None:
        lines = [item.dims for item in _leaves(x) if is_xarray(item)]
        if axis is not None or not lines or any(len(dims) != 1 for dims in lines):
            return -1 if axis is None else axis
        dim = list(dict.fromkeys(dims[0] for dims in lines))
    elif axis is not None:
        raise ValueError("dim and axis both say where the points lie; give one of them")
    names = list(dim) if type(dim) in (tuple, list) else [dim]
    for name in names:
        if name not in y.dims:
            raise ValueError(f"dim {name!r} is not a dimension of Y; they are {', '.join(map(repr, y.dims))}")
    return y.get_axis_num(names)


def _by_parameter(p0: Any, y: Any) -> Any:
    """A ``DataArray`` of starts has one dimension that Y lacks, along which the parameters lie."""
    extra = [dim for dim in p0.dims if dim not in y.dims] if is_xarray(p0) and not isinstance(p0, Mapping) else None
    if extra is None:
        return p0
    if len(extra) > 1:
        raise ValueError(f"p0 may have one dimension that Y lacks, for the parameters, but it has {extra}")
    starts = tuple(p0.transpose(*extra, ...)) if extra else (p0,)
    named = bool(extra) and p0[extra[0]].dtype.kind in "OUT"
    return dict(zip(p0[extra[0]].values.tolist(), starts, strict=True)) if named else starts


def _check_per_point(name: str, item: Any, y: Any, axis: int) -> None:
    check_beside(name, item, "Y", indexes_of(y), axis)
    if item.ndim == 1 and axis == 0 and is_pandas(y) and differ(indexes_of(item)[0], y.index):
        raise mismatch(name, "Y")


def _check_per_row(name: str, item: Any, value: Any, y: Any, axis: int) -> None:
    """The item is the argument's ``value`` or a part of it. A vector that is p0, or a bound, lists the parameters."""
    by_parameter = item is value if name == "p0" else name == "bounds" and not isinstance(value, Mapping)
    if by_parameter and item.ndim == 1:
        return
    if (differ if is_pandas(y) else conflict)(indexes_of(item)[0], indexes_of(y)[1 - axis]):
        raise mismatch(name, "Y")


def _check_pandas(name: str, value: Any, y: Any, axes: list[int]) -> None:
    """Beside a DataFrame, or a DataArray with two dimensions, labels must be those of the axis that they will meet."""
    for item in _leaves(value) if y.ndim == 2 and len(axes) == 1 else ():
        if not (is_pandas(item) or (is_xarray(item) and is_pandas(y))) or not indexes_of(item):
            continue
        if name in PER_POINT:
            _check_per_point(name, item, y, axes[0])
        else:
            _check_per_row(name, item, value, y, axes[0])


def from_xarray(y: Any, arguments: dict[str, Any], dim: Any, axis: Any) -> tuple[Any, Any, Coordinates]:
    """Y's values, their axes of points, and the rows' coordinates. The other arguments are changed in place."""
    if isinstance(y, Mapping):
        raise TypeError("Y is a Dataset; choose one of its variables, as in Y['signal']")
    x = arguments["x"]
    arguments["x"] = tuple(_coordinate(y, item) for item in x) if type(x) is tuple else _coordinate(y, x)
    arguments["p0"] = _by_parameter(arguments["p0"], y)
    axis = _point_dims(y, arguments["x"], dim, axis)
    axes = Layout(y.shape, axis).axes
    rows = tuple(name for index, name in enumerate(y.dims) if index not in axes)
    for name in arguments.keys() & {*PER_POINT, *PER_ROW}:
        dims = y.dims if name in PER_POINT else rows
        _check_pandas(name, arguments[name], y, axes)
        arguments[name] = _converted(arguments[name], lambda array: _plain(array, name, y, dims))  # noqa: B023
    along_points = [name for name, values in y.coords.items() if not set(values.dims) <= set(rows)]
    return y.data, axis, Coordinates(rows, y.coords.to_dataset().drop_vars(along_points).coords)


def _of_row(value: Any, row: int, rows: int) -> Any:
    """What an argument holds for one row, where it may be a list with an entry for each."""
    if type(value) is tuple:
        return tuple(_of_row(item, row, rows) for item in value)
    return value[row] if type(value) is list and len(value) == rows else value


def check_listed_rows(y: Any, arguments: dict[str, Any], axes: list[int]) -> None:
    """Each labelled array in a list of rows must match the x and the errors of its own row, as in `fit`."""
    given = {name: arguments[name] for name in PER_POINT if name in arguments}
    if type(y) is np.ndarray or not labelled_in(y):
        if len(given) > 1:  # what the rows share must still agree
            check_indexes(**{name: value for name, value in given.items() if getattr(value, "ndim", 0) == 1})
    elif type(y) not in (list, tuple):
        if y.ndim == 1:
            check_indexes(**given, Y=y)
    elif 0 in axes:
        check_indexes(Y=y)
    else:
        for row, values in enumerate(y):
            check_indexes(**{name: _of_row(value, row, len(y)) for name, value in given.items()}, Y=values)


def row_labels(y: Any, arguments: dict[str, Any], axes: list[int]) -> Any:
    """The labels of a ``DataFrame``'s fits. Other pandas arguments must carry Y's labels, in the same order."""
    if not is_pandas(y) or y.ndim != 2 or len(axes) != 1:
        return None
    for name in arguments.keys() & {*PER_POINT, *PER_ROW}:
        _check_pandas(name, arguments[name], y, axes)
    return y.axes[1 - axes[0]]
