"""NumPy's and SciPy's functions, in terms of the primitive operations."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from . import complex_values
from .joins import join
from .operations import OPERATIONS
from .tracer import COMPLEX, FUNCTIONS, TRACERS, UFUNCS, UNARY, Tape, Tracer, complete_methods


def _primitive(name: str) -> Callable[..., Tracer]:
    def rule(tape: Tape, *operands: Any) -> Tracer:
        if len(operands) == 1:
            return tape.record((name, operands[0].index), operands[0].extent)
        return tape.apply(name, *operands)

    return rule


def _formula(function: Callable[..., Any]) -> Callable[..., Tracer]:
    return lambda tape, *operands: function(*map(tape.lift, operands))


def _power(tape: Tape, base: Any, exponent: Any) -> Tracer:
    if type(base) in TRACERS:
        return base**exponent
    if np.ndim(base) == 0 and not np.iscomplexobj(base) and 0 < base < math.inf:
        return tape.apply("exp", exponent * math.log(base))
    return tape.apply("power", base, exponent)


def _sinh(x: Any) -> Any:
    return 0.5 * (np.expm1(x) - np.expm1(-x))


def _sinc(x: Any) -> Any:
    angle = math.pi * x
    square = angle**2
    # The series keeps the derivative from cancelling near zero.
    return np.where(square < 1e-4, 1 - square / 6 * (1 - square / 20 * (1 - square / 42)), np.sin(angle) / angle)


def _voigt(x: Any, sigma: Any, gamma: Any) -> Any:
    """With no Gaussian width it is the Lorentzian, which a very small one gives to every digit."""
    width = math.sqrt(2) * np.where(sigma == 0, 1e-9 * gamma + 1e-290, sigma)
    return x.tape.apply("wofz_real", x / width, gamma / width) / (math.sqrt(math.pi) * width)


FORMULAS: dict[str, Callable[..., Any]] = {
    "positive": lambda a: a.copy(),
    "conjugate": lambda a: a.copy(),
    "reciprocal": lambda a: 1 / a,
    "fabs": abs,
    "sign": lambda a: np.where(a != a, a, (a > 0) - (a < 0)),
    "heaviside": lambda a, middle: np.where(a == 0, middle, a > 0),
    "ceil": lambda a: -np.floor(-a),
    "trunc": lambda a: np.where(a < 0, np.ceil(a), np.floor(a)),
    "floor_divide": lambda a, b: np.rint((a - a % b) / b),
    "fmax": lambda a, b: np.where((a >= b) | (b != b), a, b),
    "fmin": lambda a, b: np.where((a <= b) | (b != b), a, b),
    "greater": lambda a, b: b < a,
    "greater_equal": lambda a, b: b <= a,
    "logical_not": lambda a: a == 0,
    "invert": lambda a: a == 0,
    "logical_xor": lambda a, b: (a != 0) != (b != 0),
    "bitwise_and": lambda a, b: a & b,
    "bitwise_or": lambda a, b: a | b,
    "isnan": lambda a: a != a,
    "isfinite": lambda a: abs(a) < math.inf,
    "isinf": lambda a: abs(a) == math.inf,
    "exp2": lambda a: 2.0**a,
    "exp10": lambda a: 10.0**a,
    "log2": lambda a: np.log(a) / math.log(2),
    "log10": lambda a: np.log(a) / math.log(10),
    "logaddexp": lambda a, b: np.where(a > b, a + np.log1p(np.exp(b - a)), b + np.log1p(np.exp(a - b))),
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
    "lgamma": lambda a: a.tape.apply("gammaln", a),
    "xlogy": lambda a, b: np.where(a == 0, 0.0, a * np.log(b)),
}
UFUNCS.update({name: _primitive(name) for name in OPERATIONS})
UFUNCS.update({name: _formula(function) for name, function in FORMULAS.items()})
UFUNCS.update(power=_power, float_power=_power)
UNARY.update({getattr(np, name): name for name in OPERATIONS if getattr(getattr(np, name, None), "nin", 0) == 1})
COMPLEX.update(dict.fromkeys(complex_values.COMPLEX_TYPES, complex_values.apply))
complete_methods()


def _clip(tape: Tape, a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    for operation, limit in (("maximum", a_min), ("maximum", min), ("minimum", a_max), ("minimum", max)):
        if limit is not None:
            a = tape.apply(operation, a, limit)
    return a


def _full_like(tape: Tape, a: Tracer, fill_value: Any, dtype: Any = None) -> Any:
    if dtype is not None and np.dtype(dtype) == np.complex128:
        return _full_like(tape, a, 0.0) + complex(fill_value)
    if dtype is not None and np.dtype(dtype) != np.float64:
        tape.refuse(f"it makes an array of {np.dtype(dtype).name}")
    filled = tape.lift(fill_value)
    return tape.view(filled.index, a.extent) if a.extent else filled


def _select(tape: Tape, condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    for condition, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        default = tape.apply("where", condition, choice, default)
    return default


def _piecewise(tape: Tape, x: Any, condlist: Any, funclist: Any, *args: Any, **keywords: Any) -> Any:
    conditions = list(condlist) if type(condlist) in (list, tuple) else [condlist]
    x = tape.lift(x)
    pieces = [piece(x.copy(), *args, **keywords) if callable(piece) else piece for piece in funclist]
    default = pieces.pop() if len(pieces) == len(conditions) + 1 else 0.0
    return _select(tape, conditions[::-1], pieces[::-1], default)  # the last true condition wins


def _polyval(tape: Tape, p: Any, x: Any) -> Any:
    x = tape.lift(x)
    return reduce(lambda total, coefficient: total * x + coefficient, p[1:], _full_like(tape, x, p[0]))


FUNCTIONS.update(
    where=lambda tape, condition, a, b: tape.apply("where", condition, a, b),
    concatenate=join,
    hstack=join,
    append=lambda tape, arr, values: join(tape, (arr, values)),
    clip=_clip,
    select=_select,
    piecewise=_piecewise,
    polyval=_polyval,
    sinc=lambda tape, x: _sinc(x),
    full_like=_full_like,
    zeros_like=lambda tape, a, dtype=None: _full_like(tape, a, 0.0, dtype),
    empty_like=lambda tape, a, dtype=None: _full_like(tape, a, 0.0, dtype),
    ones_like=lambda tape, a, dtype=None: _full_like(tape, a, 1.0, dtype),
    ravel=lambda tape, a: a.ravel(),
    reshape=lambda tape, a, shape: a.reshape(shape),
    copy=lambda tape, a: a.copy(),
    real=lambda tape, a: a,
    atleast_1d=lambda tape, a: a,
    shape=lambda tape, a: a.shape,
    size=lambda tape, a: a.size,
    ndim=lambda tape, a: a.ndim,
)
