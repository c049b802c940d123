"""A curve that is computed on one grid, and read on another.

Linear interpolation is written out. Any other routine that is linear in the curve is a matrix, which SciPy itself
gives as its answer for the identity.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from .coupling import as_operand, is_traced, length_of, operate, shape_of, table, take, tape_of
from .totals import product
from .traced_values import Recorder

Original = Callable[..., Any]
LONGEST_PROBED = 2048  # points of a curve. The matrix, and the time to find it, grow with their square


def _chords(tape: Recorder, x: Any, knots: Any, values: Any) -> tuple[Any, Any, Any]:
    """For each x: the value at the knot below it, the rise to the next, and the share of the way to that."""
    if (size := length_of(tape, knots, "an interpolation")) < 2 or shape_of(values) != (size,):
        tape.refuse("it interpolates between fewer than two points, or values of several axes")
    if tape_of(x, knots) is None:
        below = np.searchsorted(knots, x, "right")
    else:
        below = operate(tape, "locate", [knots, x], (), shape_of(x) or (1,))
        below = tape.view(below.index, shape_of(x))
    left = np.minimum(np.maximum(below - 1, 0), size - 2)
    right = left + 1
    start, low = take(knots, left), take(values, left)
    return low, take(values, right) - low, (x - start) / (take(knots, right) - start)


def interp(tape: Recorder, x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Any:
    x, xp, fp = map(as_operand, (x, xp, fp))
    low, rise, share = _chords(tape, x, xp, fp)
    result = low + rise * np.minimum(np.maximum(share, 0.0), 1.0)
    result = result if left is None else np.where(share < 0, left, result)
    return result if right is None else np.where(share > 1, right, result)


class _Key:
    """An argument that is equal to another with the same numbers."""

    def __init__(self, value: Any) -> None:
        self.value = value.copy() if isinstance(value, np.ndarray) else value
        plain = isinstance(value, np.ndarray | list | range)
        self._identity = (np.shape(value), np.asarray(value, float).tobytes()) if plain else repr(value)

    def __hash__(self) -> int:
        return hash(self._identity)

    def __eq__(self, other: object) -> bool:
        return type(other) is _Key and self._identity == other._identity


@lru_cache(maxsize=4)
def _matrix(answer: Callable[..., Any], size: int, *arguments: _Key, **keywords: _Key) -> tuple[np.ndarray, np.ndarray]:
    """Of an affine function of a curve along the first axis: its matrix, and its value for zeros."""
    given = {name: key.value for name, key in keywords.items()}
    table = np.asarray(answer(np.eye(size, size + 1), *[key.value for key in arguments], **given), float)
    return table[..., :-1] - table[..., -1:], table[..., -1].copy()


def _probed(tape: Recorder, answer: Callable[..., Any], curve: Any, *arguments: Any, **keywords: Any) -> Any:
    size = length_of(tape, curve := as_operand(curve), "a spline, a smoother or a rule of integration")
    if tape_of(*arguments, *keywords.values()) is not None:
        tape.refuse(
            "both the values and the grid of a spline, a smoother or a rule of integration depend on parameters"
        )
    if size > LONGEST_PROBED:
        tape.refuse(f"it gives more than {LONGEST_PROBED} values to a spline, a smoother or a rule of integration")
    keys = {name: _Key(value) for name, value in keywords.items()}
    matrix, offset = _matrix(answer, size, *map(_Key, arguments), **keys)
    result = product(tape, table(tape, matrix), curve)
    return result + offset if offset.any() else result


@lru_cache(maxsize=16)
def _along_first_axis(original: Original) -> Callable[..., Any]:
    return lambda *args, **keywords: original(*args, **keywords, axis=0)


def _linear_routine(tape: Recorder, original: Original, y: Any, *args: Any, axis: int = -1, **keywords: Any) -> Any:
    return _probed(tape, _along_first_axis(original), y, *args, **keywords)


@lru_cache(maxsize=16)
def _spline_at(original: Original) -> Callable[..., Any]:
    return lambda values, knots, x, *args, **keywords: original(knots, values, *args, **keywords, axis=0)(x)


def _spline(tape: Recorder, original: Original, x: Any, y: Any, *args: Any, **keywords: Any) -> Callable[[Any], Any]:
    values = as_operand(y).copy()
    return lambda new: _probed(tape, _spline_at(original), values, x, new, *args, **keywords)


def _interp1d(
    tape: Recorder,
    original: Original,
    x: Any,
    y: Any,
    kind: Any = "linear",
    *,
    bounds_error: Any = None,
    fill_value: Any = np.nan,
    assume_sorted: bool = False,
) -> Callable[[Any], Any]:
    """Knots that move must rise. An x beyond them, for which SciPy may raise, is outside the domain."""
    if kind not in ("linear", "slinear", 1):
        return _spline(tape, original, x, y, kind, bounds_error=bounds_error, fill_value=fill_value)
    knots, values = as_operand(x).copy(), as_operand(y).copy()
    if not (is_traced(knots) or assume_sorted):
        order = np.argsort(knots, kind="stable")
        knots, values = knots[order], take(values, order)
    fills = (
        (np.nan,) * 2 if bounds_error is not False else fill_value if type(fill_value) is tuple else (fill_value,) * 2
    )

    def at(new: Any) -> Any:
        if type(fill_value) is not str:
            return interp(tape, new, knots, values, *fills)
        low, rise, share = _chords(tape, as_operand(new), knots, values)
        return low + rise * share

    return at


# By the package and the name of SciPy's function or class. Each takes the tape and that, and then its arguments.
RESAMPLERS: dict[tuple[str, str], Callable[..., Any]] = {
    ("interpolate", "interp1d"): _interp1d,
    ("interpolate", "CubicSpline"): _spline,
    ("interpolate", "make_interp_spline"): _spline,
    ("integrate", "simpson"): _linear_routine,
    ("integrate", "cumulative_simpson"): _linear_routine,
    ("signal", "savgol_filter"): _linear_routine,
}
