"""NumPy's and SciPy's functions, in terms of the primitive operations."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from . import complex_values
from .dtypes import BOOL, REAL, dtype_of
from .joins import join
from .operations import PRIMITIVES
from .traced_values import NUMBERS, TRACED, Recorder, Scalar, Traced

POWERS = ("power", "float_power")
LARGEST = float(np.finfo(float).max)


def power(tape: Recorder, base: Any, exponent: Any) -> Traced:
    """Unlike a formula, it sees which operand is a plain number."""
    if type(base) in TRACED:
        return base**exponent
    is_number = type(base) in NUMBERS or isinstance(base, np.integer | np.floating)
    if type(exponent) in TRACED and is_number and 0 < base < math.inf and base != 1:
        return tape.apply("quick_power", tape.apply("exp", exponent * math.log(base)), base, exponent)
    return tape.apply("power", base, exponent)


def _logarithm(base: int) -> Callable[[Traced], Traced]:
    return lambda a: a.tape.apply(f"quick_log{base}", np.log(a) / math.log(base), a)


def _floor_divide(a: Any, b: Any) -> Any:
    """Where the remainder is not finite, the quotient is that of plain division, or -1 for a sign that differs."""
    rest = a % b
    beyond = np.where(b == 0, a / b, np.where(rest != rest, rest, -1.0))
    return np.where(abs(rest) < math.inf, np.rint((a - rest) / b), beyond)


def _logaddexp(a: Any, b: Any) -> Any:
    gap = np.where(np.isinf(a) & (a == b), 0.0, a - b)
    return np.where(gap > 0, a + np.log1p(np.exp(-gap)), b + np.log1p(np.exp(gap)))


def _sinh(x: Any) -> Any:
    return 0.5 * (np.expm1(x) - np.expm1(-x))


def _sinc(x: Any) -> Any:
    angle = math.pi * x
    square = angle**2
    # The series keeps the derivative from cancelling near zero.
    return np.where(square < 1e-4, 1 - square / 6 * (1 - square / 20 * (1 - square / 42)), np.sin(angle) / angle)


def _voigt(x: Any, sigma: Any, gamma: Any) -> Any:
    """With no Gaussian width it is the Lorentzian, which a very small one gives to every digit."""
    width = math.sqrt(2) * np.where(abs(sigma) <= 1e-9 * abs(gamma), 1e-9 * gamma + 1e-290, sigma)
    return x.tape.apply("wofz_real", x / width, gamma / width) / (math.sqrt(math.pi) * width)


# Ufuncs that are no primitive, by name. Their operands are all traced.
FORMULAS: dict[str, Callable[..., Any]] = {
    "positive": lambda a: a.copy(),
    "conjugate": lambda a: a.copy(),
    "reciprocal": lambda a: 1 / a,
    "fabs": abs,
    "sign": lambda a: np.where(a != a, a, 1.0 * (a > 0) - (a < 0)),
    "heaviside": lambda a, middle: np.where(a == 0, middle, np.where(a != a, a, a > 0)),
    "ceil": lambda a: -np.floor(-a),
    "trunc": lambda a: np.where(a < 0, np.ceil(a), np.floor(a)),
    "floor_divide": _floor_divide,
    "fmax": lambda a, b: np.where((a >= b) | (b != b), a, b),
    "fmin": lambda a, b: np.where((a <= b) | (b != b), a, b),
    "greater": lambda a, b: b < a,
    "greater_equal": lambda a, b: b <= a,
    "logical_not": lambda a: a == 0,
    "logical_xor": lambda a, b: (a != 0) != (b != 0),
    "isnan": lambda a: a != a,
    "isfinite": lambda a: abs(a) < math.inf,
    "isinf": lambda a: abs(a) == math.inf,
    "exp2": lambda a: 2.0**a,
    "exp10": lambda a: 10.0**a,
    "log2": _logarithm(2),
    "log10": _logarithm(10),
    "logaddexp": _logaddexp,
    "tan": lambda a: np.sin(a) / np.cos(a),
    "sinh": _sinh,
    "cosh": lambda a: 0.5 * (np.exp(a) + np.exp(-a)),
    "deg2rad": lambda a: a * (math.pi / 180),
    "radians": lambda a: a * (math.pi / 180),
    "rad2deg": lambda a: a * (180 / math.pi),
    "degrees": lambda a: a * (180 / math.pi),
    "expit": lambda a: 1 / (1 + np.exp(-a)),
    "logit": lambda a: np.log(a / (1 - a)),
    "ndtr": lambda a: 0.5 * a.tape.apply("erfc", a * -math.sqrt(0.5)),
    "voigt_profile": _voigt,
    "wofz": lambda a: complex_values.apply(a.tape, "wofz", a),
    "fmod": lambda a, b: np.copysign(abs(a) % abs(b), a),
    "signbit": lambda a: np.copysign(1.0, a) < 0,
    "lgamma": lambda a: a.tape.apply("gammaln", a),
    "xlogy": lambda a, b: np.where((a == 0) & (b == b), 0.0, a * np.log(b)),
}
UFUNCS = PRIMITIVES | {*FORMULAS, *POWERS}  # all that can be traced


def _clip(tape: Recorder, a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    for operation, limit in (("maximum", a_min), ("maximum", min), ("minimum", a_max), ("minimum", max)):
        if limit is not None:
            a = tape.call(operation, a, limit)
    return a.copy()


def _full_like(tape: Recorder, a: Traced, fill_value: Any, dtype: Any = None) -> Any:
    dtype = a.dtype if dtype is None else np.dtype(dtype)
    if dtype == np.complex128:
        return _full_like(tape, a, 0.0, REAL) + complex(fill_value)
    if dtype == BOOL:
        return _full_like(tape, a, fill_value, REAL) != 0
    if dtype != REAL:
        tape.refuse(f"it makes an array of {dtype.name}; use float64")
    filled = tape.lift(fill_value).astype(REAL, False)
    return tape.view(filled.index, a.extent) if a.extent else filled


def _at_least_1d(tape: Recorder, a: Traced) -> Traced:
    tape.doubtful |= type(a) is Scalar  # a number stands for an array of one, which could be changed in place
    return a


def _select(tape: Recorder, condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    for condition, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        default = tape.choose(condition, choice, default)
    return default


def _piecewise(tape: Recorder, x: Any, condlist: Any, funclist: Any, *args: Any, **keywords: Any) -> Any:
    conditions = list(condlist) if type(condlist) in (list, tuple) else [condlist]
    if dtype_of(x) != REAL:
        tape.refuse("it calls piecewise on whole numbers")
    x = tape.lift(x)
    pieces = [piece(x.copy(), *args, **keywords) if callable(piece) else piece for piece in funclist]
    default = pieces.pop() if len(pieces) == len(conditions) + 1 else 0.0
    return _select(tape, conditions[::-1], pieces[::-1], default).astype(REAL, False)  # the last true condition wins


def _polyval(tape: Recorder, p: Any, x: Any) -> Any:
    x = tape.lift(x)
    return reduce(lambda total, coefficient: total * x + coefficient, p, _full_like(tape, x, 0.0))


def _isclose(tape: Recorder, a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8) -> Any:
    return ((abs(a - b) <= atol + rtol * abs(b)) & np.isfinite(b)) | (a == b)


def _nan_to_num(
    tape: Recorder, x: Any, copy: bool = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None
) -> Any:
    high, low = LARGEST if posinf is None else posinf, -LARGEST if neginf is None else neginf
    value = np.where(x != x, nan, np.where(x == math.inf, high, np.where(x == -math.inf, low, x)))
    return value if copy or not x.extent else x.overwrite(value)


def _put(tape: Recorder, a: Any, mask: Any, values: Any) -> None:
    if type(a) not in TRACED or not a.extent:
        tape.refuse("it writes to a number, or to a buffer that outlives the call; use np.where")
    a[...] = np.where(mask, values, a)


def _round(tape: Recorder, a: Any, decimals: int = 0) -> Any:
    if decimals:  # the model means it to be smooth
        tape.refuse("it rounds to decimals, which leaves no derivative; leave that out")
    return np.rint(a)


# NumPy's other functions, by name. Each takes the tape, and then the arguments as the model passed them.
FUNCTIONS: dict[str, Callable[..., Any]] = dict(
    where=lambda tape, condition, x, y: tape.choose(condition, x, y),
    concatenate=join,
    hstack=join,
    append=lambda tape, arr, values: join(tape, (arr, values)),
    clip=_clip,
    select=_select,
    piecewise=_piecewise,
    polyval=_polyval,
    sinc=lambda tape, x: _sinc(x.astype(REAL, False)),
    full_like=_full_like,
    zeros_like=lambda tape, a, dtype=None: _full_like(tape, a, 0.0, dtype),
    empty_like=lambda tape, a, dtype=None: _full_like(tape, a, 0.0, dtype),
    ones_like=lambda tape, a, dtype=None: _full_like(tape, a, 1.0, dtype),
    ravel=lambda tape, a: a.ravel(),
    reshape=lambda tape, a, shape: a.reshape(shape),
    copy=lambda tape, a: a.copy(),
    real=lambda tape, a: a,
    real_if_close=lambda tape, a, tol=100: a,
    imag=lambda tape, a: _full_like(tape, a, 0.0, REAL),
    angle=lambda tape, z: np.arctan2(0.0, z),
    iscomplexobj=lambda tape, x: False,
    isrealobj=lambda tape, x: True,
    result_type=lambda tape, *arrays: np.result_type(
        *(each.dtype if type(each) in TRACED else each for each in arrays)
    ),
    isclose=_isclose,
    nan_to_num=_nan_to_num,
    putmask=_put,
    copyto=lambda tape, dst, src, where=True: _put(tape, dst, where, src),
    place=lambda tape, arr, mask, vals: arr.__setitem__(mask, vals),
    round=_round,
    around=_round,
    i0=lambda tape, x: tape.call("i0", x),
    atleast_1d=_at_least_1d,
    shape=lambda tape, a: a.shape,
    size=lambda tape, a: a.size,
    ndim=lambda tape, a: a.ndim,
)
