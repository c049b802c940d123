"""NumPy's functions that give an array from the neighbours of each point, or move its items about.

Each function takes the tape, and then the arguments as the model passed them.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from .coupling import Recursion, as_operand, extended, is_traced, length_of, operate, rearranged, shape_of, take
from .dtypes import REAL
from .traced_values import Recorder, Traced

PADDINGS = ("constant", "edge", "reflect", "symmetric", "wrap")


def convolved(tape: Recorder, a: Any, v: Any, mode: str, same: Callable[[int, int], tuple[int, int]]) -> Traced:
    """From the two lengths, ``same`` gives the first item and the size of that mode, in which libraries differ."""
    a, v = as_operand(a), as_operand(v)
    n, m = (length_of(tape, each, "a convolution") for each in (a, v))
    spans = {"full": (0, n + m - 1), "valid": (min(n, m) - 1, abs(n - m) + 1), "same": same(n, m)}
    first, size = spans[mode]
    return operate(tape, "convolve", [a, v], [first], (size,))


def _convolve(tape: Recorder, a: Any, v: Any, mode: str = "full") -> Traced:
    return convolved(tape, a, v, mode, lambda n, m: ((min(n, m) - 1) // 2, max(n, m)))


def _correlate(tape: Recorder, a: Any, v: Any, mode: str = "valid") -> Traced:
    return convolved(tape, a, as_operand(v)[::-1], mode, lambda n, m: (n // 2 if m > n else (m - 1) // 2, max(n, m)))


def _flat(tape: Recorder, a: Any, axis: Any, function: str) -> Traced:
    a = tape.lift(as_operand(a)).astype(REAL, False)
    return tape.view(a.index, (a.size if axis is None else length_of(tape, a, function),))  # type: ignore[no-any-return]


def _cumsum(tape: Recorder, a: Any, axis: Any = None, dtype: Any = None) -> Traced:
    if dtype is not None and np.dtype(dtype) != REAL:
        tape.refuse(f"it sums as {np.dtype(dtype).name}")
    a = _flat(tape, a, axis, "cumsum")
    return operate(tape, "running_sum", [a], (), a.shape)


def _cumulative_sum(tape: Recorder, x: Any, *, axis: Any = 0, include_initial: bool = False) -> Any:
    return extended(_cumsum(tape, x, axis), int(include_initial), 0, "constant")


def _accumulate(name: str, initial: float, tape: Recorder, a: Any, axis: Any = None) -> Traced:
    a = _flat(tape, a, axis, f"{name}.accumulate")
    recursion = Recursion(tape, a.size)
    so_far = tape.apply(name, recursion.carry(initial), a)
    recursion.close([so_far])
    return recursion.collect(so_far)


def _diff(tape: Recorder, a: Any, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Any:
    a = as_operand(a)
    if prepend is not None or append is not None:
        length_of(tape, a, "diff with prepend or append")
        a = rearranged(np.hstack, *[each for each in (prepend, a, append) if each is not None], spread=True)
    before = (slice(None),) * range(a.ndim)[axis]
    for _ in range(n):
        later, earlier = ((*before, part) if before else part for part in (slice(1, None), slice(-1)))
        a = a[later] - a[earlier]
    return a


def _ediff1d(tape: Recorder, ary: Any, to_end: Any = None, to_begin: Any = None) -> Any:
    parts = [each for each in (to_begin, _diff(tape, as_operand(ary).ravel()), to_end) if each is not None]
    return rearranged(np.hstack, *parts, spread=True)


def _gradient(tape: Recorder, f: Any, spacing: Any = 1.0, *, axis: Any = None, edge_order: int = 1) -> Any:
    """The slope of the parabola through three points: a mean of its two chords' slopes, or beyond them at an end."""
    f, spacing = as_operand(f), as_operand(spacing)
    size = length_of(tape, f, "gradient")
    if size <= edge_order or edge_order not in (1, 2):
        tape.refuse("it calls gradient on too few points")
    steps = np.diff(spacing) if shape_of(spacing) else spacing
    slopes, places, inset = np.diff(f) / steps, np.arange(size), edge_order - 1
    left, right = np.clip(places - 1, 0, size - 2 - inset), np.clip(places, inset, size - 2)
    before, after = (take(steps, side) if shape_of(steps) else 1.0 for side in (left, right))
    share = (np.where(places == 0, -1.0, 1.0) * before + 2.0 * (places == size - 1) * after) / (before + after)
    first = take(slopes, left)
    return first + share * (take(slopes, right) - first)


def _pad(tape: Recorder, array: Any, pad_width: Any, mode: Any = "constant", constant_values: Any = 0) -> Any:
    array = as_operand(array)
    if mode not in PADDINGS:
        tape.refuse(f"it pads in the mode {mode!r}")
    if array.ndim != 1 or shape_of(fill := as_operand(constant_values)):
        marks = (lambda fill: {"constant_values": fill}) if mode == "constant" else lambda fill: {}
        return rearranged(lambda places, fill: np.pad(places, pad_width, mode, **marks(fill)), array, constant_values)
    before, after = np.broadcast_to(np.ravel(pad_width), 2).tolist()
    return extended(array, before, after, mode, fill)


def _moving(function: Callable[..., Any], tape: Recorder, a: Any, *args: Any, **keywords: Any) -> Any:
    if any(map(is_traced, (*args, *keywords.values()))):
        tape.refuse(f"it calls {function.__name__} with a place that depends on a parameter")
    return rearranged(lambda places: function(places, *args, **keywords), a)


def _joining(function: Callable[..., Any], tape: Recorder, arrays: Any, *args: Any, **keywords: Any) -> Any:
    return rearranged(lambda places: function(places, *args, **keywords), *arrays, spread=True)


def _insert(tape: Recorder, arr: Any, obj: Any, values: Any, axis: Any = None) -> Any:
    return rearranged(lambda places, new: np.insert(places, obj, new, axis), arr, values)


def _append(tape: Recorder, arr: Any, values: Any, axis: Any = None) -> Any:
    return rearranged(lambda places, new: np.append(places, new, axis), arr, values)


_MOVES: tuple[Any, ...] = (
    np.roll,
    np.flip,
    np.flipud,
    np.fliplr,
    np.tile,
    np.repeat,
    np.take,
    np.delete,
    np.resize,
    np.transpose,
)
_MOVES += (np.moveaxis, np.swapaxes, np.broadcast_to, np.squeeze, np.expand_dims)
_JOINS = (np.concatenate, np.hstack, np.vstack)

# By the names of NumPy's functions, and of the methods of its ufuncs.
NEIGHBOURING: dict[str, Callable[..., Any]] = {
    "convolve": _convolve,
    "correlate": _correlate,
    "cumsum": _cumsum,
    "nancumsum": lambda tape, a, axis=None: _cumsum(tape, np.where(a == a, a, 0.0), axis),
    "cumulative_sum": _cumulative_sum,
    "add.accumulate": lambda tape, array, axis=0: _cumsum(tape, array, axis),
    **dict.fromkeys(("cumprod", "multiply.accumulate"), partial(_accumulate, "multiply", 1.0)),
    "maximum.accumulate": partial(_accumulate, "maximum", -np.inf),
    "minimum.accumulate": partial(_accumulate, "minimum", np.inf),
    "diff": _diff,
    "ediff1d": _ediff1d,
    "gradient": _gradient,
    "reshape": lambda tape, a, shape: as_operand(a).reshape(shape),
    "pad": _pad,
    "insert": _insert,
    "append": _append,
    "fftshift": lambda tape, x: _moving(np.fft.fftshift, tape, x),
    "ifftshift": lambda tape, x: _moving(np.fft.ifftshift, tape, x),
    **{function.__name__: partial(_moving, function) for function in _MOVES},
    **{function.__name__: partial(_joining, function) for function in _JOINS},
}
