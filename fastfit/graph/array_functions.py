"""NumPy's functions and methods on whole arrays, as a `ThoroughTape` traces them.

What has no rule is computed by NumPy if no parameter is in it, or number by number if its arrays are small.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from . import reductions, small_matrices
from .branches import anywhere
from .dtypes import BOOL, REAL
from .functions import FUNCTIONS
from .grids import Entries, Grid, elementwise, grid_of, has_axes, holds_objects, settled, stacked, without_objects
from .interpolation import interp, searchsorted
from .joins import join
from .lengths import Indices, Length, extent_of, shape_of
from .refusals import MOST_PIECES, unknown_call
from .traced_values import Field, Recorder, Scalar, Stack

# Those of `FUNCTIONS` that treat each entry alone.
ENTRYWISE = frozenset({"where", "clip", "sinc", "real", "imag", "nan_to_num", "isclose", "copy", "i0", "angle"})
REDUCTIONS = {"add": np.sum, "multiply": np.prod, "maximum": np.max, "minimum": np.min}
REDUCTIONS |= {"logical_or": np.any, "logical_and": np.all}  # type: ignore[dict-item]
# Methods that are functions too, with the array first.
METHODS = frozenset(
    {"sum", "mean", "prod", "max", "min", "any", "all", "dot", "squeeze", "nonzero", "round", "cumsum", "cumprod"}
    | {"ravel", "copy", "clip", "swapaxes", "std", "var", "repeat", "take", "argmax", "argmin", "argsort"}
)


def _as_mask(a: Any) -> Any:
    return a.copy() if a.dtype == BOOL else a != 0


def _is_of_points(a: Any) -> bool:
    return type(a) is Field and (a.extent[0] == "selected" or a.tape.is_points(math.prod(a.extent)))


def _any(truth: bool, tape: Recorder, a: Any, axis: Any = None) -> Any:
    """Without ``truth``, `np.all`."""
    if _is_of_points(a) and axis is None and not tape.literal:
        return np.bool_(anywhere(tape, _as_mask(a), truth) == truth)
    return reductions.reduced(tape, np.logical_or if truth else np.logical_and, a, axis) != 0


def _nonzero(tape: Recorder, a: Any) -> Any:
    if type(a) is not Field:
        return NotImplemented
    mask = _as_mask(a)
    return tuple(Indices(mask, axis) for axis in range(1 if a.extent[0] == "selected" else len(a.extent)))


def _count(tape: Recorder, a: Any) -> Any:
    return Length(tape, tape.selection(_as_mask(a))) if _is_of_points(a) else NotImplemented


def _unless_known(rule: Callable[..., Any]) -> Callable[..., Any]:
    """NumPy is quicker, once and for all, on an array that holds no parameter."""

    def function(tape: Recorder, *args: Any, **keywords: Any) -> Any:
        known = not {Grid, Stack} & set(map(type, args)) and tape.is_known((args, list(keywords.values())))
        return NotImplemented if known else rule(tape, *args, **keywords)

    return function


def _sum(tape: Recorder, a: Any, *args: Any, **keywords: Any) -> Any:
    if _is_of_points(a) and a.dtype == BOOL and not (args or keywords):
        return _count(tape, a)
    return _unless_known(reductions.total)(tape, a, *args, **keywords)


def _transpose(tape: Recorder, a: Any, axes: Any = None) -> Any:
    if type(a) is Scalar or (type(a) is Field and (len(a.extent) == 1 or a.extent[0] == "selected")):
        return a
    grid = grid_of(tape, a)
    every = range(len(grid.extent))
    order = every[::-1] if axes is None else [every[axis] for axis in axes]
    back = [order.index(axis) for axis in every]
    return settled(Grid(tape, tuple(grid.extent[k] for k in order), lambda at: grid.at(tuple(at[k] for k in back))))


def _reshape(tape: Recorder, a: Any, shape: Any) -> Any:
    """Axes of length 1 come and go by indexing. Any other change is one of the layout."""
    grid = grid_of(tape, a)
    wanted = np.broadcast_to(0, grid.extent).reshape(shape).shape
    if [length for length in wanted if length != 1] == [length for length in grid.extent if length != 1]:
        core = grid_of(tape, grid[tuple(0 if length == 1 else slice(None) for length in grid.extent)])
        return core[tuple(None if length == 1 else slice(None) for length in wanted)]
    if type(a) is Field or not any(map(tape.is_points, grid.extent)):
        return a.reshaped(wanted) if type(a) is Field else NotImplemented
    return as_field(tape, grid).reshaped(wanted)


def as_field(tape: Recorder, grid: Grid) -> Field:
    """A few rows are laid end to end."""
    rows = grid[tuple(0 if length == 1 else slice(None) for length in grid.extent)]
    if type(rows) is Entries:
        tape.refuse("it builds an array number by number; loop over x itself or range(len(x)), or use whole arrays")
    if type(rows) is Grid and tape.couples and len(rows.extent) == 2 and rows.extent[0] > rows.extent[1]:
        rows = np.transpose(as_field(tape, _transpose(tape, rows)))  # its columns are fewer
    if type(rows) is Grid:
        if len(rows.extent) > 2 or len(rows) > MOST_PIECES:
            tape.refuse(f"it returns more than {MOST_PIECES} rows that it computes apart; pass each point's own x")
        rows = join(tape, list(rows))
    return tape.view(tape.lift(rows).index, grid.extent)


def _squeeze(tape: Recorder, a: Any) -> Any:
    if type(a) is Scalar or (type(a) is Field and 1 not in a.extent):
        return a
    return _reshape(tape, a, [length for length in grid_of(tape, a).extent if length != 1])


def _expand_dims(tape: Recorder, a: Any, axis: int) -> Any:
    grid = grid_of(tape, a)
    return grid[(*[slice(None)] * range(len(grid.extent) + 1)[axis], None)]


def _blocks(tape: Recorder, arrays: Any, axis: int) -> Any:
    """Vectors and matrices, as the rows or else the columns of one matrix."""
    grids = [grid_of(tape, each) for each in arrays]
    if any(len(grid.extent) not in (1, 2) for grid in grids):
        return NotImplemented
    lines = [[grid] if len(grid.extent) == 1 else _transpose(tape, grid) if axis else grid for grid in grids]
    return stacked(tape, [line for each in lines for line in each], axis)


def _concatenate(tape: Recorder, arrays: Any, axis: Any = 0) -> Any:
    kinds = set(map(type, arrays))
    if Grid in kinds:
        return _blocks(tape, arrays, axis % 2)
    if tape.is_known(arrays) or (Field not in kinds and tape.is_small(arrays)):
        return NotImplemented
    return join(tape, [part for each in arrays for part in (each if has_axes(each) else [each])], axis)


def _hstack(tape: Recorder, arrays: Any) -> Any:
    return _concatenate(tape, arrays, int(Grid in map(type, arrays)))


def _broadcast_to(tape: Recorder, array: Any, shape: Any) -> Any:
    extent = extent_of(shape)
    if type(array) in (Scalar, Field) and array.extent in ((), extent):
        return tape.spread(array, extent)
    return elementwise(tape, lambda value, _: value, array, Grid(tape, extent, lambda at: 0.0))


def _broadcast_arrays(tape: Recorder, *arrays: Any) -> Any:
    extent = tape.common_extent(*arrays)
    return tuple(_broadcast_to(tape, tape.lift(each), shape_of(tape, extent) if extent else ()) for each in arrays)


def _like(fill: float | None, tape: Recorder, a: Any, *args: Any, **keywords: Any) -> Any:
    if type(a) in (Field, Scalar):
        return FUNCTIONS["full_like"](tape, a, *(() if fill is None else (fill,)), *args, **keywords)
    return tape.filled(grid_of(tape, a).extent, args[0] if fill is None else fill)


def _linspace(tape: Recorder, start: Any, stop: Any, num: int = 50, endpoint: bool = True) -> Any:
    shares = np.linspace(0, 1, num, endpoint)
    shares = shares[:, None] if Field in (type(start), type(stop)) else shares
    return elementwise(tape, lambda low, high, share: low + (high - low) * share, start, stop, shares)


def _vander(tape: Recorder, x: Any, N: int, increasing: bool = False) -> Any:
    return stacked(tape, [x**power for power in range(N)][:: 1 if increasing else -1], 1)


def _outer(tape: Recorder, function: Callable[..., Any], a: Any, b: Any) -> Any:
    second = grid_of(tape, b)
    return elementwise(tape, function, grid_of(tape, a)[(..., *[None] * len(second.extent))], second)


def _size(name: str, tape: Recorder, a: Any) -> Any:
    return getattr(a, name) if type(a) in (Field, Scalar) else attribute(tape, a, name)


RULES: dict[str, Callable[..., Any]] = {
    "any": partial(_any, True),
    "all": partial(_any, False),
    "nonzero": _nonzero,
    "flatnonzero": lambda tape, a: _nonzero(tape, a.ravel())[0],
    "count_nonzero": _count,
    "sum": _sum,
    "mean": _unless_known(reductions.mean),
    "average": _unless_known(reductions.average),
    **dict.fromkeys(("trapezoid", "trapz"), _unless_known(reductions.trapezoid)),
    **{
        name: _unless_known(lambda tape, *args, by=by, **keywords: reductions.reduced(tape, by, *args, **keywords))
        for names, by in ((["prod"], operator.mul), (["max", "amax"], np.maximum), (["min", "amin"], np.minimum))
        for name in names
    },
    "norm": _unless_known(reductions.norm),
    "einsum": _unless_known(reductions.einsum),
    "dot": _unless_known(reductions.dot),
    "matmul": _unless_known(reductions.matmul),
    "tensordot": _unless_known(reductions.tensordot),
    "inner": _unless_known(lambda tape, a, b: reductions.tensordot(tape, a, b, (-1, -1))),
    "outer": lambda tape, a, b: _outer(tape, operator.mul, np.ravel(a), np.ravel(b)),
    "stack": lambda tape, arrays, axis=0: settled(stacked(tape, arrays, axis)),
    "vstack": lambda tape, arrays: _blocks(tape, arrays, 0),
    "column_stack": lambda tape, arrays: _blocks(tape, arrays, 1),
    "concatenate": _concatenate,
    "hstack": _hstack,
    "append": lambda tape, arr, values: _concatenate(tape, (arr, values)),
    "transpose": _transpose,
    "reshape": _reshape,
    "ravel": lambda tape, a: a.ravel() if type(a) is Field else _reshape(tape, a, -1),
    "squeeze": _squeeze,
    "expand_dims": _expand_dims,
    "atleast_2d": lambda tape, a: a if len(grid_of(tape, a).extent) > 1 else _reshape(tape, a, (1, -1)),
    "broadcast_to": _broadcast_to,
    "broadcast_arrays": _broadcast_arrays,
    "zeros_like": partial(_like, 0.0),
    "empty_like": partial(_like, 0.0),
    "ones_like": partial(_like, 1.0),
    "full_like": partial(_like, None),
    "linspace": _unless_known(_linspace),
    "vander": _vander,
    **{name: getattr(small_matrices, name) for name in ("solve", "inv", "det")},
    "interp": interp,
    "searchsorted": searchsorted,
    "polyval": lambda tape, p, x: (
        elementwise(tape, lambda each: np.polyval(list(p), each), x) if has_axes(x) else NotImplemented
    ),
    **{name: partial(_size, name) for name in ("shape", "size", "ndim")},
}


def _by_numpy(tape: Recorder, name: str, function: Callable[..., Any], args: Any, keywords: dict[str, Any]) -> Any:
    everything = (args, list(keywords.values()))
    if tape.is_known(everything):
        return tape.captured(function(*tape.known(args), **dict(zip(keywords, tape.known(everything[1]), strict=True))))
    if not tape.is_small(everything) or name in ("round", "around", "unique"):
        tape.refuse(unknown_call(name), final=True)

    def as_objects(value: Any) -> Any:
        if type(value) in (list, tuple):
            return type(value)(map(as_objects, value))
        return tape.as_array(value).view(np.ndarray) if type(value) in (Scalar, Field, Grid, Entries) else value

    try:
        result = function(*as_objects(args), **{key: as_objects(value) for key, value in keywords.items()})
    except TypeError:  # it has no loop for objects
        tape.refuse(unknown_call(name), final=True)
    return result.view(Entries) if holds_objects(result) else result


def call_function(tape: Recorder, function: Any, args: Any, keywords: dict[str, Any]) -> Any:
    name = "nonzero" if function is np.where and len(args) == 1 else function.__name__
    tape.doing = name
    if name in RULES and (result := RULES[name](tape, *args, **keywords)) is not NotImplemented:
        return result
    if name in ENTRYWISE and any(map(has_axes, args)):
        return elementwise(tape, lambda *entries: function(*entries, **keywords), *args)
    if name in FUNCTIONS and name not in RULES.keys() - {"polyval"}:
        return FUNCTIONS[name](tape, *args, **keywords)
    return _by_numpy(tape, name, function, args, keywords)


def _value_of_ufunc(tape: Recorder, ufunc: np.ufunc, method: str, inputs: Any, keywords: dict[str, Any]) -> Any:
    name = ufunc.__name__
    if ufunc is np.matmul:
        return tape.call_function(ufunc, inputs, keywords)
    if method == "reduce" and name in REDUCTIONS:
        options = {key: value for key, value in keywords.items() if key == "axis" or value not in (None, False)}
        return tape.call_function(REDUCTIONS[name], inputs, {"axis": 0} | options)
    if method == "outer" and not keywords:
        return _outer(tape, ufunc, *inputs)
    if method == "__call__" and not keywords and name in tape.ufuncs:
        inputs = [tape.gathered(each) for each in inputs]
        return elementwise(tape, ufunc, *inputs) if any(map(has_axes, inputs)) else ufunc(*map(_plain, inputs))
    return _by_numpy(
        tape, name if method == "__call__" else f"{name}.{method}", getattr(ufunc, method), inputs, keywords
    )


def _plain(value: Any) -> Any:
    """An array of one object, as that object."""
    return value.item() if holds_objects(value) else value


def call_ufunc(tape: Recorder, ufunc: np.ufunc, method: str, inputs: Any, keywords: dict[str, Any]) -> Any:
    keywords = {key: value for key, value in keywords.items() if key != "dtype" or np.dtype(value) not in (REAL, BOOL)}
    (target, *_), chosen = keywords.pop("out", (None,)), keywords.pop("where", True)
    result = _value_of_ufunc(tape, ufunc, method, inputs, keywords)
    if chosen is not True:
        result = np.where(chosen, result, math.nan if target is None else target)
    if target is None or not (type(target) in (Field, Grid) or holds_objects(target)):
        return result if target is None else tape.instead_of_buffer(result, target)
    target[...] = tape.as_array(result) if holds_objects(target) else result
    return target


def attribute(tape: Recorder, array: Any, name: str) -> Any:
    """What `Traced` leaves open of an array's names, and all those of a `Grid` or a `Stack`."""
    if name in METHODS:
        return partial(getattr(np, name), array)
    if name in ("shape", "size", "ndim"):
        tape.saw_size = True
        return getattr(np.broadcast_to(0, grid_of(tape, array).extent), name)
    members = {
        "T": lambda: _transpose(tape, array),
        "transpose": lambda: lambda *axes: np.transpose(array, axes if len(axes) > 1 else (axes or (None,))[0]),
        "reshape": lambda: lambda *shape: np.reshape(array, shape if len(shape) > 1 else shape[0]),
        "flatten": lambda: partial(np.ravel, array),
        "real": lambda: np.real(array),
        "imag": lambda: np.imag(array),
        "astype": lambda: lambda dtype: elementwise(tape, lambda entry: tape.lift(entry).astype(dtype), array),
        "fill": lambda: partial(array.__setitem__, ...),
        "tolist": lambda: lambda: [row.tolist() if np.ndim(row) else row for row in array] if np.ndim(array) else array,
        "flat": lambda: array.ravel(),
        "item": lambda: (lambda: array) if type(array) is Scalar else tape.as_array(array).item,
    }
    if name in members:
        return members[name]()
    if not (tape.is_known(array) or tape.is_small(array)):
        tape.refuse(unknown_call(f".{name}"))
    return getattr(without_objects(tape.known(array)) if tape.is_known(array) else tape.as_array(array), name)
