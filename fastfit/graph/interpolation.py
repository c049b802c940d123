"""Tables that are read at a traced x: ``np.interp``, and SciPy's interpolators as piecewise polynomials."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any

import numpy as np

from .dtypes import WHOLE
from .grids import Computed, Grid, Index, Listed, elementwise, grid_of, has_axes, tape_in
from .refusals import unknown_call
from .traced_values import Recorder, Scalar, Traced

UNSORTED = "it interpolates between places that do not ascend; sort them"


def _interval(tape: Recorder, knots: Any, x: Traced) -> Computed:
    """The index of the last knot that is not above x, of those that begin an interval."""
    if tape_in(knots) is None:
        knots = np.asarray(knots, float)
        if len(knots) < 2 or not (knots[:-1] <= knots[1:]).all():
            tape.refuse(UNSORTED)
        found = tape.apply("table_interval", tape.table(knots), x)
        return Computed(found.index, found.extent)
    grid, found = grid_of(tape, knots), tape.lift(0.0)
    for bit in reversed(range((grid.extent[0] - 2).bit_length())):  # by bisection, since the knots move
        tried = np.minimum(found + float(1 << bit), grid.extent[0] - 2.0)
        found = np.where(x >= grid.at((Computed(tried.index, tried.extent),)), tried, found)
    return Computed(found.index, found.extent)


def as_whole(value: Traced) -> Traced:
    """A whole number, with the type of one."""
    whole = value.tape.apply("frozen", value)
    value.tape.dtypes[whole.index] = WHOLE
    return whole  # type: ignore[no-any-return]


def searchsorted(tape: Recorder, a: Any, v: Any, side: str = "left") -> Any:
    """In a solver's function, to which the value at a knot itself makes no difference."""
    if not tape.sums or type(v) is not Scalar or not tape.is_known(a) or tape.is_known(v):
        return NotImplemented
    return as_whole(tape.view(*_interval(tape, np.r_[-math.inf, tape.known(a), math.inf], v)))


def _line(x: Traced, knots: Grid, values: Grid, left: Index, right: Index) -> Any:
    (x0, y0), (x1, y1) = ((knots.at((end,)), values.at((end,))) for end in (left, right))
    return (y1 - y0) / (x1 - x0) * (x - x0) + y0


def _polyline(tape: Recorder, x: Traced, xp: Any, fp: Any) -> Any:
    """It goes on straight beyond its ends."""
    knots, values = grid_of(tape, xp), grid_of(tape, fp)
    if knots.extent != values.extent or len(knots.extent) != 1:
        raise ValueError("the places and the values must be two lists of one length")
    with suppress(Listed):
        left = _interval(tape, xp, x)
        return _line(x, knots, values, left, Computed((tape.view(*left) + 1.0).index, left.extent))
    whole = _line(x, knots, values, 0, 1)
    for left in range(1, knots.extent[0] - 1):  # type: ignore[assignment]
        whole = np.where(x >= knots.at((left,)), _line(x, knots, values, left, left + 1), whole)  # type: ignore[operator]
    return whole


def _ends(tape: Recorder, values: Any) -> tuple[Any, Any]:
    grid = grid_of(tape, values)
    return grid.at((0,)), grid.at((grid.extent[0] - 1,))


def _filled(tape: Recorder, x: Traced, knots: Any, inside: Any, fills: Any) -> Any:
    """With these two values beyond the knots. None means that the interpolator raises there."""
    tape.raises |= fills is None
    (first, last), (below, above) = _ends(tape, knots), (math.nan, math.nan) if fills is None else fills
    return np.where(x < first, below, np.where(x > last, above, inside))


def interp(tape: Recorder, x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None, period: Any = None) -> Any:
    if has_axes(x):
        return elementwise(tape, lambda each: interp(tape, each, xp, fp, left, right, period), x)
    if period is not None:
        tape.refuse("it interpolates with a period; take x % period, and repeat the first entry at the end")
    x, (first, last) = tape.lift(x), _ends(tape, fp)
    fills = first if left is None else left, last if right is None else right
    return _filled(tape, x, xp, _polyline(tape, x, xp, fp), fills)


def _pieces(x: Traced, knots: np.ndarray, coefficients: np.ndarray, extrapolate: Any = True) -> Any:
    """As `scipy.interpolate.PPoly` has them: a row for each power, from the highest."""
    tape = x.tape
    if coefficients.ndim != 2 or coefficients.dtype.kind == "c":
        tape.refuse("it interpolates several curves at once, or complex values; make an interpolator for each")
    if extrapolate == "periodic":
        x = knots[0] + (x - knots[0]) % (knots[-1] - knots[0])
    index = tape.view(*_interval(tape, knots, x))
    offset, value = x - tape.entry(knots, index), tape.entry(coefficients[0], index)
    for row in coefficients[1:]:
        value = value * offset + tape.entry(row, index)
    return value if extrapolate else _filled(tape, x, knots, value, (math.nan, math.nan))


@lru_cache(maxsize=16)
def _as_pieces(knots: bytes, weights: bytes, degree: int, order: int) -> tuple[np.ndarray, np.ndarray]:
    """A B-spline's derivative of that order."""
    spline = sys.modules["scipy.interpolate"].BSpline(np.frombuffer(knots), np.frombuffer(weights), degree)
    breaks = np.unique(spline.t[degree : len(spline.t) - degree])
    powers = range(degree - order, -1, -1)
    return breaks, np.array([spline(breaks[:-1], power + order) / math.factorial(power) for power in powers])


def _b_spline(x: Traced, knots: Any, weights: Any, degree: int, order: int, extrapolate: Any = True) -> Any:
    if np.size(weights) != len(weights) or np.iscomplexobj(weights):
        x.tape.refuse("it interpolates several curves at once, or complex values; make an interpolator for each")
    stored = (np.asarray(each, float).tobytes() for each in (knots, weights))
    return _pieces(x, *_as_pieces(*stored, int(degree), order), extrapolate)


def _by_fitpack(x: Traced, tck: Any, der: int = 0, ext: Any = 0) -> Any:
    """``splev``"""
    knots, _, degree = tck = getattr(tck, "tck", tck)
    ends = knots[degree], knots[-degree - 1]
    if ext in (3, "const"):
        x = x.clip(*ends)
    value = _b_spline(x, *tck, der)  # type: ignore[call-arg]
    if ext in (1, "zeros", 2, "raise"):
        return _filled(x.tape, x, ends, value, (0.0, 0.0) if ext in (1, "zeros") else None)
    return value


def _by_steps(x: Traced, knots: np.ndarray, values: np.ndarray, kind: str) -> Traced:
    """The value of the previous knot. Those of the next and of the nearest are so in a mirror."""
    if kind != "previous":
        edges = knots if kind == "next" else np.append(knots[:-1] / 2 + knots[1:] / 2, knots[-1])
        x, knots, values = -x, -edges[::-1], values[::-1]
    return x.tape.entry(values, x.tape.view(*_interval(x.tape, np.append(knots, math.inf), x)))  # type: ignore[no-any-return]


def _by_interp1d(table: Any, x: Traced) -> Any:
    if table.y.ndim != 1 or table._kind == "nearest-up":
        x.tape.refuse("it interpolates several curves at once, or by 'nearest-up'; make another kind for each")
    if table._kind in ("previous", "next", "nearest"):
        return _beyond(x, table.x, _by_steps(x, table.x, table.y, table._kind), table.bounds_error, table.fill_value)
    if table._kind == "linear":
        return _beyond(x, table.x, _polyline(x.tape, x, table.x, table.y), table.bounds_error, table.fill_value)
    return _beyond(x, table.x, _b_spline(x, *table._spline.tck, 0), table.bounds_error, table.fill_value)  # type: ignore[call-arg]


def _beyond(x: Traced, knots: Any, inside: Any, bounds_error: Any, fill: Any) -> Any:
    """By the rules of ``interp1d``."""
    if type(fill) is str:
        return inside
    fills = fill if type(fill) is tuple else (fill, fill)
    return _filled(x.tape, x, knots, inside, None if bounds_error in (True, None) else fills)


def _rule_of(table: Any) -> Callable[..., Any] | None:
    module: Any = sys.modules["scipy.interpolate"]

    def option(given: Any, own: Any) -> Any:
        return own if given is None else given

    if isinstance(table, module.PPoly):
        return lambda x, nu=0, extrapolate=None: _pieces(
            x, table.x, (table.derivative(nu) if nu else table).c, option(extrapolate, table.extrapolate)
        )
    if isinstance(table, module.BSpline):
        return lambda x, nu=0, extrapolate=None: _b_spline(
            x, table.t, table.c, table.k, nu, option(extrapolate, table.extrapolate)
        )
    if isinstance(table, module.UnivariateSpline):
        return lambda x, nu=0, ext=None: _by_fitpack(x, table._eval_args, nu, option(ext, table.ext))
    return partial(_by_interp1d, table) if isinstance(table, module.interp1d) else None


def _read(original: Callable[..., Any], rule: Callable[..., Any], x: Any, *args: Any, **keywords: Any) -> Any:
    if (tape := tape_in(x)) is None:
        return original(x, *args, **keywords)
    return (
        elementwise(tape, lambda each: rule(tape.lift(each), *args, **keywords), x)
        if has_axes(x)
        else rule(x, *args, **keywords)
    )


class Interpolator:
    """Stands in for one of SciPy's."""

    def __init__(self, original: Any, rule: Callable[..., Any]) -> None:
        self._original, self._rule = original, rule

    def __call__(self, x: Any, *args: Any, **keywords: Any) -> Any:
        return _read(self._original, self._rule, x, *args, **keywords)

    def __getattr__(self, name: str) -> Any:
        value = getattr(self._original, name)
        return partial(construct, value) if name in ("derivative", "antiderivative") else value


def interpolator(value: Any) -> Any:
    """The stand-in for an object of `scipy.interpolate`, if it has one."""
    rule = _rule_of(value)
    return value if rule is None else Interpolator(value, rule)


def splev(original: Callable[..., Any], x: Any, *args: Any, **keywords: Any) -> Any:
    return _read(original, _by_fitpack, x, *args, **keywords)


def construct(original: Callable[..., Any], *args: Any, **keywords: Any) -> Any:
    """An interpolator that the model makes of plain numbers."""
    return interpolator(original(*args, **keywords))


def construct_linear(original: Callable[..., Any], x: Any, y: Any, *args: Any, **keywords: Any) -> Any:
    """One that is linear in its values, which may then depend on parameters."""
    if (tape := tape_in((x, y))) is None or tape.is_known((x, y)):
        return construct(
            original, x if tape is None else tape.known(x), y if tape is None else tape.known(y), *args, **keywords
        )
    if original.__name__ == "interp1d" and (args or (keywords.get("kind", "linear"),)) == ("linear",):
        bounds_error, fill = keywords.get("bounds_error"), keywords.get("fill_value", math.nan)
        return lambda at: _beyond(tape.lift(at), x, _polyline(tape, tape.lift(at), x, y), bounds_error, fill)
    values = tape.as_array(y)
    if not tape.is_known(x) or values.ndim != 1:
        tape.refuse(unknown_call(original.__name__))
    blank, *basis = (
        construct(original, tape.known(x), row, *args, **keywords) for row in np.eye(len(values) + 1, len(values), -1)
    )
    return partial(_combination, blank, basis, values)


def _combination(blank: Any, basis: list[Any], values: Any, *args: Any, **keywords: Any) -> Any:
    """``blank`` interpolates zeros. It is not zero where it fills, or has given slopes at its ends."""
    rest = blank(*args, **keywords)
    return sum((value * (each(*args, **keywords) - rest) for value, each in zip(values, basis, strict=True)), rest)
