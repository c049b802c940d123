"""NumPy's sums, extremes and products with matrices, on values that depend on parameters.

Each function takes the tape, and then the arguments as the model passed them.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

from .coupling import as_operand, is_traced, operate, picked, rearranged, shape_of, table, take
from .dtypes import REAL, WHOLE
from .refusals import MOST_PIECES
from .traced_values import Recorder, Traced


def _real(tape: Recorder, value: Any) -> Traced:
    return tape.lift(as_operand(value)).astype(REAL, False)  # type: ignore[no-any-return]


def _axes(shape: tuple[int, ...], axis: Any) -> list[int]:
    """Those to reduce, in order."""
    every = np.arange(len(shape))
    return every.tolist() if axis is None else sorted(every[np.ravel(axis)].tolist())


def _ones(tape: Recorder, size: int) -> Traced:
    return tape.view(tape.record(("number", 1.0), ()).index, (size,))  # type: ignore[no-any-return]


def total(tape: Recorder, a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Traced:
    if dtype is not None and np.dtype(dtype) != REAL:
        tape.refuse(f"it sums as {np.dtype(dtype).name}")
    a = _real(tape, a)
    if a.extent[:1] == ("selected",):
        mask = tape.view(*a.extent[1:])
        return total(tape, np.where(mask, tape.view(a.index, mask.extent), 0.0))
    shape, axes = a.shape, _axes(a.shape, axis)
    kept = [place for place in range(len(shape)) if place not in axes]
    ones, left = _ones(tape, math.prod(shape[place] for place in axes)), tuple(shape[place] for place in kept)
    if not kept:
        result = operate(tape, "inner", [a, ones])
    elif kept + axes == sorted(kept + axes):
        result = operate(tape, "dot_rows", [a, ones], (), left)
    else:
        a = a if axes + kept == sorted(axes + kept) else rearranged(lambda places: places.transpose(axes + kept), a)
        result = operate(tape, "add_rows", [a, ones], (), left)
    whole = tuple(1 if place in axes else size for place, size in enumerate(shape))
    return tape.view(result.index, whole) if keepdims and kept else result


def _mean(tape: Recorder, a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Traced:
    if is_traced(a) and a.extent[:1] == ("selected",):
        return total(tape, a) / total(tape, tape.view(*a.extent[1:]))
    shape = shape_of(a := as_operand(a))
    return total(tape, a, axis, dtype, keepdims=keepdims) / math.prod(shape[place] for place in _axes(shape, axis))


def _average(tape: Recorder, a: Any, axis: Any = None, weights: Any = None) -> Traced:
    if weights is None:
        return _mean(tape, a, axis)
    a, weights = as_operand(a), as_operand(weights)
    if shape_of(a) != shape_of(weights):
        tape.refuse("it averages with weights of another shape")
    return total(tape, a * weights, axis) / np.sum(weights, axis)


def _variance(tape: Recorder, a: Any, *, ddof: int = 0) -> Traced:
    return total(tape, (a - _mean(tape, a)) ** 2) / (a.size - ddof)


def _known(a: Any, otherwise: float) -> Any:
    return np.where(a == a, a, otherwise)


def _place_of_extreme(sign: int, tape: Recorder, a: Any, axis: Any = None) -> Traced:
    a = _real(tape, a)
    if axis is not None and a.ndim > 1:
        tape.refuse("it takes the extremes along one axis of several")
    place = operate(tape, "argmax", [a if sign > 0 else -a])
    tape.dtypes[place.index] = WHOLE
    return place


def _extreme(sign: int, tape: Recorder, a: Any, axis: Any = None) -> Any:
    a = _real(tape, a)
    return take(a, _place_of_extreme(sign, tape, a, axis))


def _norm(tape: Recorder, x: Any, ord: Any = None) -> Any:
    if ord is None or (ord == 2 and x.ndim == 1):
        return np.sqrt(operate(tape, "inner", [x, x]))
    if x.ndim != 1 or ord not in (1, math.inf):
        tape.refuse(f"it takes the norm of order {ord}")
    return total(tape, abs(x)) if ord == 1 else _extreme(1, tape, abs(x))


def product(tape: Recorder, a: Any, b: Any) -> Any:
    """``a @ b``, where one is a vector or the sum has few terms, as over the species in a mixture."""
    a, b = as_operand(a), as_operand(b)
    left, right = shape_of(a), shape_of(b)
    if not (left and right):
        return a * b
    if len(left) == len(right) == 2 and left[1] == right[0] <= MOST_PIECES:
        return reduce(operator.add, (a[:, k : k + 1] * b[k : k + 1] for k in range(left[1])))
    if left[-1] != right[0] or min(len(left), len(right)) > 1 or len(right) > 2:
        tape.refuse(f"it multiplies matrices of the shapes {left} and {right}")
    if len(right) > 1:
        return operate(tape, "add_rows", [b, a], (), right[1:])
    return operate(tape, "dot_rows" if len(left) > 1 else "inner", [a, b], (), left[:-1])


def _einsum(tape: Recorder, subscripts: str, *operands: Any, optimize: Any = False) -> Any:
    """A matrix or a vector, times a vector."""
    given, _, wanted = subscripts.replace(" ", "").partition("->")
    pairs = sorted(zip(given.split(","), operands, strict=True), key=lambda pair: -len(pair[0]))
    (names, matrix), (summed, vector) = pairs[0], pairs[-1]
    simple = len(pairs) == 2 and len(summed) == names.count(summed) == 1 and len(set(names)) == len(names) <= 2
    if not simple or ("->" in subscripts and wanted != names.replace(summed, "")):
        tape.refuse(f"it calls einsum with {subscripts!r} on whole curves")
    return product(tape, matrix, vector) if names.endswith(summed) else product(tape, vector, matrix)


def _bincount(tape: Recorder, x: Any, weights: Any = None, minlength: int = 0) -> Traced:
    size = len(np.bincount(x, minlength=minlength))
    return operate(tape, "add_at", [weights, table(tape, np.asarray(x))], (), (size,))


def _reduceat(tape: Recorder, array: Any, indices: Any, axis: int = 0) -> Traced:
    starts = np.asarray(indices)
    if array.ndim != 1 or (np.diff(starts) <= 0).any() or not 0 <= starts[0] <= starts[-1] < array.size:
        tape.refuse("it calls reduceat on several axes, or with indices that do not rise")
    bins = np.searchsorted(starts, np.arange(array.size), "right") - 1
    return operate(tape, "add_at", [array, table(tape, bins)], (), starts.shape)


def _trapezoid(tape: Recorder, y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Any:
    """The weight of a point is half the distance between its neighbours."""
    y = as_operand(y)
    size = shape_of(y)[axis]
    after, before = np.minimum(np.arange(size) + 1, size - 1), np.maximum(np.arange(size) - 1, 0)
    if x is not None and shape_of(x := as_operand(x)) != (size,):
        tape.refuse("it integrates over an x of several axes")
    weights = 0.5 * (after - before if x is None else take(x, after) - take(x, before))
    if y.ndim == 2 and axis in (0, -2):
        area = product(tape, weights, y)
    else:
        area = product(tape, y if axis in (-1, y.ndim - 1) else np.moveaxis(y, axis, -1), weights)
    return area * dx if x is None else area


_max, _min = partial(_extreme, 1), partial(_extreme, -1)

# By the names of NumPy's functions, and of the methods of its ufuncs.
REDUCING: dict[str, Callable[..., Any]] = {
    "sum": total,
    "nansum": lambda tape, a, axis=None: total(tape, _known(a, 0.0), axis),
    "add.reduceat": _reduceat,
    "bincount": _bincount,
    "mean": _mean,
    "nanmean": lambda tape, a: total(tape, _known(a, 0.0)) / total(tape, a == a),
    "average": _average,
    "var": _variance,
    "std": lambda tape, a, *, ddof=0: np.sqrt(_variance(tape, a, ddof=ddof)),
    "norm": _norm,
    **dict.fromkeys(("max", "amax"), _max),
    **dict.fromkeys(("min", "amin"), _min),
    "nanmax": lambda tape, a: picked(a.ravel(), _place_of_extreme(1, tape, _known(a, -math.inf))),
    "nanmin": lambda tape, a: picked(a.ravel(), _place_of_extreme(-1, tape, _known(a, math.inf))),
    "ptp": lambda tape, a: _max(tape, a) - _min(tape, a),
    "argmax": partial(_place_of_extreme, 1),
    "argmin": partial(_place_of_extreme, -1),
    **dict.fromkeys(("dot", "matmul"), product),
    **dict.fromkeys(("inner", "vdot"), lambda tape, a, b: product(tape, *sorted((a, b), key=np.ndim, reverse=True))),
    "einsum": _einsum,
    "outer": lambda tape, a, b: np.reshape(as_operand(a), (-1, 1)) * np.ravel(as_operand(b)),
    "count_nonzero": lambda tape, a: total(tape, a != 0),
    "any": lambda tape, a, axis=None: total(tape, a != 0, axis) > 0,
    "all": lambda tape, a, axis=None: total(tape, a == 0, axis) == 0,
    "allclose": lambda tape, *args, **keywords: np.all(np.isclose(*args, **keywords)),
    **dict.fromkeys(("trapezoid", "trapz"), _trapezoid),
}
