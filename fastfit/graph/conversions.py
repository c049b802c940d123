"""Stand-ins for the functions that never ask their operands, and so would turn a traced value into a number.

Each takes the original, and then its arguments. With plain numbers it does what the original does.
"""

from __future__ import annotations

import builtins
import cmath
import math
import sys
from collections.abc import Callable
from functools import partial, reduce
from types import SimpleNamespace
from typing import Any

import numpy as np

from . import distributions, interpolation, loops, reductions
from .complex_values import RULES, ComplexValue
from .dtypes import BOOL, REAL, WHOLE
from .functions import UFUNCS
from .grids import SINGLE, Entries, Grid, grid_of, holds_objects, settled, stacked, tape_in
from .interpolation import as_whole
from .iteration import ACTIVE, enumerated, length_of, positions_in, zipped
from .lengths import Length, extent_of, shape_of
from .own_steps import OwnSteps
from .positions import Captured
from .refusals import ONE_NUMBER
from .special_formulas import SPECIAL
from .traced_values import NUMBERS, TRACED, Field, Recorder, Scalar, Stack

ARRAYS = (*SINGLE, Grid, Stack, Entries)


class Followed(np.ndarray):
    """Real numbers whose type the conversions keep, so that it sees all that is computed from them."""


def _of_numbers(name: str, original: Callable[..., Any], *operands: Any) -> Any:
    """A function of `math`."""
    for operand in operands:
        if type(operand) is Scalar:
            if Field in map(type, operands):
                operand.tape.refuse(ONE_NUMBER)
            if name == "log" and len(operands) == 2:
                return np.log(operands[0]) / np.log(operands[1])
            if name == "hypot":
                return reduce(np.hypot, operands)
            return operand.tape.call(name, *operands)
    return original(*operands)


def _of_complex(name: str, original: Callable[..., Any], z: Any) -> Any:
    """A function of `cmath`."""
    return getattr(np, name)(z + 0j) if type(z) in (Scalar, ComplexValue) else original(z)


def _beats(operation: str, earlier: Any, later: Scalar) -> Any:
    """Python keeps the earlier of two values unless the later beats it, which NaN never does. No parameter is NaN."""
    tape, index = later.tape, later.index
    if tape.dtypes and index in tape.dtypes:
        return tape.call(operation, later, earlier)
    other = tape.lift(earlier).index
    best = tape.record((operation, index, other), ())
    if 0 <= index < tape.parameters:
        return best
    return tape.record(("where", tape.record(("not_equal", index, index), ()).index, other, best.index), ())


def _extreme(operation: str, original: Callable[..., Any], *args: Any, **keywords: Any) -> Any:
    """``max`` or ``min``."""
    items = args[0] if len(args) == 1 else args
    if type(items) is Field and not keywords:
        return getattr(np, original.__name__)(items)
    items = items if type(items) is tuple else tuple(items)
    if (
        keywords
        or Scalar not in map(type, items)
        or not all(type(item) is Scalar or type(item) in NUMBERS for item in items)
    ):
        return original(items, **keywords)
    best = items[0]
    for item in items[1:]:
        if type(item) is not Scalar:
            best = best.tape.call(operation, best, item) if type(best) is Scalar else original(best, item)
        else:
            best = _beats(operation, best, item)
    return best


def _of_array(original: Callable[..., Any], items: Any, *args: Any, **keywords: Any) -> Any:
    """``sum``, ``any`` or ``all``."""
    if type(items) is Field and not (args or keywords):
        return getattr(np, original.__name__)(items, *([0] if original is sum and items.dtype != BOOL else []))
    return original(items, *args, **keywords)


def _rows(tape: Recorder, rows: Any) -> Any:
    """The matrix of a loop that has made a list for each point. Otherwise None."""
    if not (tape.looped and len(rows) == loops.TURNS and all(type(row) in (list, tuple) for row in rows)):
        return None
    columns = [tape.gathered(list(column)) for column in zip(*rows, strict=True)]
    return None if list in map(type, columns) else stacked(tape, columns, 1)


def as_array(value: Any) -> Any:
    """A list that holds traced values, or that a loop over the points has made, as an array."""
    if type(value) not in (list, tuple) and not (type(value) is np.ndarray and holds_objects(value)):
        return value
    if (tape := tape_in(value) or ACTIVE.get()) is None or (array := tape.gathered(value)) is not value:
        return value if tape is None else array
    if (matrix := _rows(tape, value)) is not None:
        return matrix
    if tape_in(value) is None:
        return value
    grid = grid_of(tape, value)
    return tape.as_array(grid) if tape.is_small(grid) or len(grid.extent) == 1 else settled(grid)


def _array(original: Callable[..., Any], value: Any, dtype: Any = None, **keywords: Any) -> Any:
    value = as_array(value)
    if type(value) not in ARRAYS:
        converted = original(value, dtype=dtype, **keywords)
        if issubclass(type(value), Followed):
            return converted.view(type(value))
        return (
            converted.view(Captured) if ACTIVE.get() and type(converted) is np.ndarray and converted.ndim else converted
        )
    copy = keywords.get("copy", original is np.array)
    if keywords.get("ndmin", 0) > 1:
        value = np.atleast_2d(value)
    if dtype is not None and (type(value) in SINGLE or np.dtype(dtype) != REAL):
        return value.astype(dtype, copy) if type(value) in SINGLE else value.astype(dtype)
    return value.copy() if copy else value


def _fromiter(original: Callable[..., Any], items: Any, dtype: Any, count: Any = -1) -> Any:
    items = as_array(list(items))
    return _array(np.asarray, items, dtype) if type(items) in ARRAYS else original(items, dtype, count)


def _on_arrays(original: Callable[..., Any], *args: Any, **keywords: Any) -> Any:
    """A function of NumPy's that would not look into a list for traced values."""
    return original(*map(as_array, args), **keywords)


def _full(original: Callable[..., Any], shape: Any, fill_value: Any, dtype: Any = None) -> Any:
    tape = tape_in(fill_value) or ACTIVE.get()
    kind = np.dtype(
        dtype if dtype is not None else fill_value.dtype if type(fill_value) in SINGLE else np.asarray(fill_value).dtype
    )
    if (
        tape is None
        or kind not in (REAL, BOOL, np.complex128)
        or np.ndim(fill_value)
        or not (extent := extent_of(shape))
    ):
        return original(shape, fill_value, dtype)
    if kind != REAL and extent != tape.points:
        return original(shape, fill_value, dtype)
    if kind == BOOL:
        return tape.spread(fill_value, extent) != 0
    return tape.filled(extent, fill_value + (0.0 if kind == REAL else 0j))


def _blank(
    fill: float, original: Callable[..., Any], shape: Any, dtype: Any = float, *args: Any, **keywords: Any
) -> Any:
    """``np.zeros`` and its kin."""
    if args or keywords or ACTIVE.get() is None:
        return original(shape, dtype, *args, **keywords)
    return _full(lambda *_: original(shape, dtype), shape, fill, dtype or float)


def _blank_like(fill: float, original: Callable[..., Any], a: Any, dtype: Any = None, **keywords: Any) -> Any:
    if keywords or type(a) not in (np.ndarray, Captured) or ACTIVE.get() is None:
        return original(as_array(a), dtype, **keywords)
    return _full(lambda *_: original(a, dtype), a.shape, fill, dtype or a.dtype)


def _full_like(original: Callable[..., Any], a: Any, fill_value: Any, dtype: Any = None, **keywords: Any) -> Any:
    if keywords or type(a) not in (np.ndarray, Captured):
        return original(a, fill_value, dtype, **keywords)
    return _full(lambda *_: original(a, fill_value, dtype), a.shape, fill_value, dtype or a.dtype)


def _captured(original: Callable[..., Any], *args: Any, **keywords: Any) -> Any:
    """An array that the model makes of plain numbers, and may then index by a traced key."""
    made = original(*(int(each) if type(each) is Length else each for each in args), **keywords)
    return tape.captured(made) if (tape := ACTIVE.get()) else made


def _broadcast(original: Callable[..., Any], *arrays: Any) -> Any:
    if (tape := tape_in(arrays)) is None:
        return original(*arrays)
    extent = tape.common_extent(*arrays)
    return SimpleNamespace(shape=extent and shape_of(tape, extent), size=Length(tape, extent) if extent else 1)


def _poly1d(original: Callable[..., Any], coefficients: Any, *args: Any, **keywords: Any) -> Any:
    if args or keywords or tape_in(coefficients) is None:
        return original(coefficients, *args, **keywords)
    return partial(np.polyval, as_array(list(coefficients)))


def vectorized(original: Any, function: Callable[..., Any], *args: Any, **keywords: Any) -> Any:
    """A call of what `np.vectorize` made, with the traceable copy of its function."""
    given = {key: as_array(value) for key, value in (*enumerate(args), *keywords.items())}
    if (tape := tape_in(list(given.values()))) is None:
        return original(*args, **keywords)
    if original.signature or set(map(np.dtype, original.otypes or "d")) - {REAL, np.dtype(complex)}:
        tape.refuse("it vectorizes with a signature, or to another type than float; leave those options out")
    arrays = {
        key: tape.lift(value)
        for key, value in given.items()
        if key not in original.excluded and type(value) is not Scalar and (type(value) in ARRAYS or np.ndim(value))
    }

    def at_point(*elements: Any) -> Any:
        own: dict[Any, Any] = given | dict(zip(arrays, elements, strict=True))
        return function(*[own.pop(index) for index in range(len(args))], **own)

    if not any(array.extent for array in arrays.values()):
        return at_point(*arrays.values())
    return loops.at_each_point(tape, at_point, list(arrays.values()))


def _vectorize(original: Any, *args: Any, **keywords: Any) -> Any:
    made = original(*args, **keywords)
    return partial(vectorized, made, made.pyfunc) if callable(made.pyfunc) else made


def _special(original: Callable[..., Any], *args: Any, **keywords: Any) -> Any:
    """One of `scipy.special` that is written in Python."""
    if (tape := tape_in(args)) is None or any(keywords.values()) or (tape.is_known(args) and tape.has_read):
        return original(*args, **keywords)
    return tape.call(original.__name__, *args)


def _of_matrices(original: Callable[..., Any], *args: Any, **keywords: Any) -> Any:
    """One of `scipy.linalg` that NumPy has too."""
    if keywords or tape_in(args) is None:
        return original(*args, **keywords)
    return _on_arrays(getattr(np.linalg, original.__name__), *args)


def _by_weights(original: Callable[..., Any], y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Any:
    """A rule of quadrature. Its weights are what it gives for each row of the identity."""
    if (tape := tape_in(y := as_array(y))) is None or tape.is_known((y, x)):
        return original(y, x=x, dx=dx, axis=axis)
    tape.doing = original.__name__
    if original.__name__ == "trapezoid":
        return reductions.trapezoid(tape, y, x, dx, axis)
    nodes = grid_of(tape, y).extent[axis]
    if tape.is_points(nodes) and len(grid_of(tape, y).extent) == 1:
        return original(y, x=x, dx=dx, axis=axis)
    return reductions.weighted(tape, y, original(np.eye(nodes), x=tape.known(x), dx=dx), axis)


def coupling(
    rule: Callable[..., Any], otherwise: Callable[..., Any], original: Any, *args: Any, **keywords: Any
) -> Any:
    """One of SciPy's functions that has a rule for coupled points."""
    tape, given = ACTIVE.get(), (args, list(keywords.values()))
    if OwnSteps in map(type, args[:1]) and original.__module__.startswith("scipy.interpolate"):
        return partial(args[0].interp, steps=args[0], values=args[1])
    if tape is None or not tape.couples:
        return otherwise(*args, **keywords)
    if tape.is_known(given):
        return otherwise(*tape.known(args), **dict(zip(keywords, tape.known(given[1]), strict=True)))
    return rule(tape, original, *map(tape.gathered, args), **keywords)


class _Joiner:
    """``np.r_``"""

    def __getitem__(self, key: Any) -> Any:
        if tape_in(key) is None:
            return np.r_[key]
        return np.hstack(
            [np.r_[each] if type(each) is slice else each for each in (key if type(key) is tuple else [key])]
        )


class _NumberType(type):
    """Stands in for ``float`` or ``complex``, as a function, as a dtype and in `isinstance`."""

    original: Any
    dtype: np.dtype

    def __call__(cls, *parts: Any) -> Any:
        if (
            parts
            and type(parts[0]) in TRACED
            and cls.dtype == REAL
            and (cls.original is not float or not parts[0].extent)
        ):
            return parts[0].astype(float, False)
        if cls.dtype != REAL and tape_in(parts) is not None:
            return parts[0] + 1j * (parts[1] if len(parts) > 1 else 0.0)
        return cls.original(*parts)

    def __instancecheck__(cls, value: Any) -> bool:
        return issubclass(value.dtype.type, cls.original) if type(value) is Scalar else isinstance(value, cls.original)

    def __subclasscheck__(cls, kind: type) -> bool:
        return issubclass(kind, cls.original)

    def __eq__(cls, other: Any) -> bool:
        return other is cls or bool(other == cls.original)

    def __hash__(cls) -> int:
        return hash(cls.original)


class _WholeType(_NumberType):
    """Stands in for ``int``, with which a solver's function picks from a table by its time."""

    def __call__(cls, *parts: Any, **keywords: Any) -> Any:
        if not (parts and type(value := parts[0]) is Scalar and value.tape.sums and not value.tape.is_known(value)):
            return int(*parts, **keywords)
        return value if value.dtype == WHOLE else as_whole(np.trunc(value))

    def __getattr__(cls, name: str) -> Any:
        return getattr(int, name)


_MATH = {name: name for name in vars(math) if name in UFUNCS and name != "remainder"}
_MATH |= {name: "arc" + name[1:] for name in ("asin", "acos", "atan", "atan2", "asinh", "acosh", "atanh")}
_MATH["pow"] = "power"
_ON_ARRAYS = "sum mean prod max min amax amin average any all dot inner outer einsum tensordot interp transpose reshape"
_ON_ARRAYS += " atleast_1d squeeze where clip real cumsum diff trapezoid convolve correlate"
_RULES: list[tuple[Any, Callable[..., Any]]] = [
    *((getattr(math, name), partial(_of_numbers, ufunc)) for name, ufunc in _MATH.items()),
    *((getattr(cmath, name), partial(_of_complex, name)) for name in vars(cmath) if name in RULES),
    (cmath.phase, partial(_of_complex, "angle")),
    (math.fsum, lambda original, items: sum(items) if tape_in(items := list(items)) else original(items)),
    (
        math.isclose,
        lambda original, a, b, **keywords: (
            _is_close(a, b, **keywords) if tape_in((a, b)) else original(a, b, **keywords)
        ),
    ),
    (max, partial(_extreme, "maximum")),
    (min, partial(_extreme, "minimum")),
    *((function, _of_array) for function in (sum, any, all)),
    (len, length_of),
    (range, positions_in),
    (zip, zipped),
    (enumerate, enumerated),
    *(
        (function, _array)
        for function in (np.array, np.asarray, np.asanyarray, np.ascontiguousarray, np.asarray_chkfinite)
    ),
    *((getattr(np, name), _on_arrays) for name in _ON_ARRAYS.split()),
    *((function, _on_arrays) for function in (np.linalg.solve, np.linalg.inv, np.linalg.det)),
    *((function, partial(_blank, float(function is np.ones))) for function in (np.zeros, np.empty, np.ones)),
    *(
        (each, partial(_blank_like, float(each is np.ones_like)))
        for each in (np.zeros_like, np.empty_like, np.ones_like)
    ),
    (np.full, _full),
    (np.full_like, _full_like),
    (np.fromiter, _fromiter),
    (np.linspace, _captured),
    (np.arange, _captured),
    (np.broadcast, _broadcast),
    (np.poly1d, _poly1d),
    (np.vectorize, _vectorize),
]


def _is_close(a: Any, b: Any, rel_tol: float = 1e-9, abs_tol: float = 0.0) -> Any:
    return abs(a - b) <= np.maximum(rel_tol * np.maximum(abs(a), abs(b)), abs_tol)


# By the identity of the original.
STAND_INS: dict[int, Any] = {id(original): partial(rule, original) for original, rule in _RULES}
STAND_INS[id(np.r_)] = _Joiner()
for _kind in (float, np.float64, complex, np.complex128):
    STAND_INS[id(_kind)] = _NumberType(_kind.__name__, (), {"original": _kind, "dtype": np.dtype(_kind)})
STAND_INS[id(int)] = _WholeType("int", (), {"original": int, "dtype": WHOLE})
for _name in ("exit", "quit"):  # which would close the standard input, on a side that no fit may take
    STAND_INS[id(getattr(builtins, _name, sys.exit))] = sys.exit

# SciPy is not imported for this, so its functions are known by their names.
IN_SCIPY: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("factorial", "comb", *(name for name in SPECIAL if name.startswith("spherical"))), _special),
    **dict.fromkeys(("trapezoid", "simpson"), _by_weights),
    **dict.fromkeys(
        ("interp1d", "CubicSpline", "InterpolatedUnivariateSpline", "make_interp_spline"),
        interpolation.construct_linear,
    ),
    **dict.fromkeys(
        ("UnivariateSpline", "PchipInterpolator", "Akima1DInterpolator", "BSpline"), interpolation.construct
    ),
    **dict.fromkeys(("solve", "inv", "det"), _of_matrices),
    "splev": interpolation.splev,
    "apply_where": distributions.apply_where,
    "_lazywhere": distributions.lazywhere,
}
