"""Complex values inside a real model, as in an impedance or a Voigt profile: each is a pair of real ones."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from .traced_values import MAX_WHOLE_EXPONENT, NUMBERS, TRACED, Field, Recorder

# The real and the imaginary part: traced values, arrays or numbers. Parts that are zero are computed with like any
# others, in NumPy's order of operations, because the sign of a zero chooses the side of a branch cut.
Pair = tuple[Any, Any]
ALIKE = ("atleast_1d", "ravel", "squeeze", "copy", "nan_to_num", "zeros_like", "empty_like")  # for both parts


def _multiply(z: Pair, w: Pair) -> Pair:
    (a, b), (c, d) = z, w
    return a * c - b * d, a * d + b * c


def _divide(z: Pair, w: Pair) -> Pair:
    """By Smith's method (1962), in which nothing is squared."""
    (a, b), (c, d) = z, w
    larger = c if type(d) is float and d == 0 else np.where(abs(c) >= abs(d), c, d)
    u, v = c / larger, d / larger
    scale = 1 / (c * u + d * v)
    return (a * u + b * v) * scale, (b * u - a * v) * scale


def _size(z: Pair) -> Any:
    return np.hypot(*z)


def _angle(z: Pair) -> Any:
    return np.arctan2(z[1], z[0])


def _polar(size: Any, angle: Any) -> Pair:
    return size * np.cos(angle), size * np.sin(angle)


def _exp(z: Pair) -> Pair:
    return _polar(np.exp(z[0]), z[1])


def _log(z: Pair) -> Pair:
    return np.log(_size(z)), _angle(z)


def _sqrt(z: Pair) -> Pair:
    """The larger part comes from a sum, which cannot cancel. A reciprocal shows the sign of a zero."""
    a, b = z
    large = np.sqrt(0.5 * (_size(z) + abs(a)))
    small = np.where(large == 0, 0.0, 0.5 * b / large)
    return np.where(a < 0, abs(small), large), np.where(a < 0, np.where(np.reciprocal(b) < 0, -large, large), small)


def _power(z: Pair, w: Pair) -> Pair:
    exponent = w[0]
    if type(w[1]) not in NUMBERS or w[1]:
        (real, imaginary), vanishes = _exp(_multiply(w, _log(z))), _size(z) == 0
        return np.where(vanishes, 0.0, real), np.where(vanishes, 0.0, imaginary)
    if type(exponent) in NUMBERS and exponent == 0.5:
        return _sqrt(z)
    if type(exponent) not in NUMBERS or not 0 < abs(exponent) <= MAX_WHOLE_EXPONENT or exponent % 1:
        return _polar(_size(z) ** exponent, exponent * _angle(z))
    if exponent < 0:
        return _divide((1.0, 0.0), _power(z, (-exponent, 0.0)))
    if exponent == 1:
        return z
    half = _power(z, (exponent // 2, 0.0))
    return _multiply(_multiply(half, half), z) if exponent % 2 else _multiply(half, half)


def _tanh(z: Pair) -> Pair:
    steep, sine, cosine = np.tanh(z[0]), np.sin(z[1]), np.cos(z[1])
    return _divide((steep * cosine, sine), (cosine, steep * sine))


def _primitive(name: str, z: Pair) -> Pair:
    tape = next(part.tape for part in z if type(part) in TRACED)
    return tape.apply(f"{name}_real", *z), tape.apply(f"{name}_imag", *z)


def _erfc(z: Pair) -> Pair:
    """exp(-z²) w(iz) on the right, where neither factor overflows before the product does. The left is its mirror."""
    left = z[0] < 0
    a, b = (np.where(left, -part, part) for part in z)
    real, imaginary = _multiply(_exp(((b - a) * (b + a), -2 * a * b)), _primitive("wofz", (-b, a)))
    return np.where(left, 2 - real, real), np.where(left, -imaginary, imaginary)


def _erf(z: Pair) -> Pair:
    real, imaginary = _erfc(z)
    return 1 - real, -imaginary


def _turned(function: Callable[[Pair], Pair], z: Pair) -> Pair:
    """-i f(iz)"""
    real, imaginary = function((-z[1], z[0]))
    return imaginary, -real


def _arctanh(z: Pair) -> Pair:
    a, b = z
    return 0.25 * np.log1p(4 * a / ((1 - a) ** 2 + b * b)), 0.5 * np.arctan2(2 * b, (1 - a) * (1 + a) - b * b)


# By NumPy's names. Those that give a pair are complex.
RULES: dict[str, Callable[..., Any]] = {
    "add": lambda z, w: (z[0] + w[0], z[1] + w[1]),
    "subtract": lambda z, w: (z[0] - w[0], z[1] - w[1]),
    "multiply": _multiply,
    "divide": _divide,
    "power": _power,
    "negative": lambda z: (-z[0], -z[1]),
    "conjugate": lambda z: (z[0], -z[1]),
    "square": lambda z: _multiply(z, z),
    "reciprocal": lambda z: _divide((1.0, 0.0), z),
    "sqrt": _sqrt,
    "exp": _exp,
    "log": _log,
    "sin": lambda z: (np.sin(z[0]) * np.cosh(z[1]), np.cos(z[0]) * np.sinh(z[1])),
    "cos": lambda z: (np.cos(z[0]) * np.cosh(z[1]), -np.sin(z[0]) * np.sinh(z[1])),
    "sinh": lambda z: (np.sinh(z[0]) * np.cos(z[1]), np.cosh(z[0]) * np.sin(z[1])),
    "cosh": lambda z: (np.cosh(z[0]) * np.cos(z[1]), np.sinh(z[0]) * np.sin(z[1])),
    "tanh": _tanh,
    "tan": partial(_turned, _tanh),
    "arctanh": _arctanh,
    "arctan": partial(_turned, _arctanh),
    "log10": lambda z: tuple(part / math.log(10) for part in _log(z)),
    "wofz": partial(_primitive, "wofz"),
    "erfcx": lambda z: _primitive("wofz", (-z[1], z[0])),
    "erfc": _erfc,
    "erf": _erf,
    "erfi": partial(_turned, _erf),
    "loggamma": partial(_primitive, "loggamma"),
    "gamma": lambda z: _exp(_primitive("loggamma", z)),
    "isnan": lambda z: np.isnan(z[0]) | np.isnan(z[1]),
    "isfinite": lambda z: np.isfinite(z[0]) & np.isfinite(z[1]),
    "where": lambda test, z, w: (np.where(test[0], z[0], w[0]), np.where(test[0], z[1], w[1])),
    "absolute": _size,
    "angle": _angle,
    "real": lambda z: z[0],
    "imag": lambda z: z[1],
}


def _pair(value: Any) -> Pair:
    if type(value) is ComplexValue:
        return value.parts
    if type(value) in TRACED or type(value) in NUMBERS:
        return value, 0.0
    value = value if type(value) is complex else np.asanyarray(value)[()]
    return value.real, value.imag if np.iscomplexobj(value) else 0.0


def apply(tape: Recorder, operation: str, *values: Any) -> Any:
    """An operation of which an operand is complex."""
    if operation not in RULES:
        tape.refuse(f"it calls {operation} on a complex value; write that with its real and imaginary parts")
    if tape.thorough and tape.has_axes(values):
        return tape.call(operation, *values)
    pairs = [_pair(value) for value in values]
    extent = next((part.extent for pair in pairs for part in pair if type(part) in TRACED and part.extent), ())
    with np.errstate(all="ignore"):
        result = RULES[operation](*pairs)

    def own(part: Any) -> Any:
        """A new traced value, since the model may change an operand in place."""
        part = tape.lift(part)
        return tape.view(part.index, part.extent or extent)

    return _as_complex(tape, result, extent, own) if type(result) is tuple else own(result)


def _as_complex(tape: Recorder, pair: Pair, extent: Any, own: Callable[[Any], Any]) -> ComplexValue:
    parts = [part.astype(float) if type(part) in TRACED or isinstance(part, np.ndarray) else part for part in pair]
    if not any(type(part) in TRACED and (part.extent or not extent) for part in parts):
        parts[0] = own(parts[0])
    return ComplexValue(tape, (parts[0], parts[1]))


def _method(operation: str, reflected: bool = False) -> Callable[..., Any]:
    if reflected:
        return lambda self, other: apply(self.tape, operation, other, self)
    return lambda self, *other: apply(self.tape, operation, self, *other)


def _in_place(operation: str) -> Callable[..., Any]:
    def method(self: ComplexValue, other: Any) -> Any:
        result = apply(self.tape, operation, self, other)
        if not self.extent:
            return result
        self.parts = tuple(
            old.overwrite(self.tape.lift(new)) if type(old) is Field and old.extent == result.extent else new
            for old, new in zip(self.parts, result.parts, strict=True)
        )
        return self

    return method


class ComplexValue:
    """A complex value in the model. At least one of its parts is traced."""

    __array_priority__ = __pandas_priority__ = 5000
    dtype = np.dtype(complex)

    def __init__(self, tape: Recorder, parts: Pair) -> None:
        self.tape = tape
        self.parts: Any = parts

    @property
    def extent(self) -> Any:
        return next((part.extent for part in self.parts if type(part) is Field), ())

    def map(self, function: Callable[[Any], Any]) -> ComplexValue:
        """For what treats both parts alike, as indexing does."""
        return ComplexValue(self.tape, (function(self._part(0)), function(self._part(1))))

    def __getitem__(self, key: Any) -> Any:
        real, imaginary = self.real[key], self.imag[key]
        return (
            ComplexValue(self.tape, (real, imaginary))
            if type(real) is type(imaginary) in TRACED
            else real + 1j * imaginary
        )

    def __setitem__(self, key: Any, value: Any) -> None:
        self.real[key], self.imag[key] = _pair(value)

    def __iter__(self) -> Any:
        return self.tape.iterate(self)

    def copy(self) -> ComplexValue:
        return self.map(lambda part: part.copy())

    def astype(self, dtype: Any, copy: bool = True) -> Any:
        value = self if np.dtype(dtype).kind == "c" else self.real.astype(dtype, False)
        return value.copy() if copy else value

    def sum(self, *args: Any, **keywords: Any) -> ComplexValue:
        return self.map(lambda part: part.sum(*args, **keywords))

    shape, size = property(lambda self: self.real.shape), property(lambda self: self.real.size)
    ndim = property(lambda self: self.real.ndim)

    def _part(self, which: int) -> Any:
        """A view, as in NumPy: what is written to either shows in both."""
        parts = list(self.parts)
        if type(parts[which]) is not Field:
            parts[which] = apply(self.tape, ("real", "imag")[which], self)
            self.parts = tuple(parts)
        return parts[which]

    __add__, __radd__, __iadd__ = _method("add"), _method("add", True), _in_place("add")
    __sub__, __rsub__, __isub__ = _method("subtract"), _method("subtract", True), _in_place("subtract")
    __mul__, __rmul__, __imul__ = _method("multiply"), _method("multiply", True), _in_place("multiply")
    __truediv__, __rtruediv__, __itruediv__ = _method("divide"), _method("divide", True), _in_place("divide")
    __pow__, __rpow__, __ipow__ = _method("power"), _method("power", True), _in_place("power")
    __neg__, __abs__ = _method("negative"), _method("absolute")
    __eq__, __ne__, __bool__ = _method("equal"), _method("not_equal"), _method("bool")
    conj = conjugate = _method("conjugate")
    real, imag = property(lambda self: self._part(0)), property(lambda self: self._part(1))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **keywords: Any) -> Any:
        if method != "__call__" or keywords:
            self.tape.refuse(f"it calls {ufunc.__name__} with options, on a complex value")
        return apply(self.tape, ufunc.__name__, *inputs)

    def __array_function__(self, function: Any, types: Any, args: Any, keywords: Any) -> Any:
        if function in (np.real, np.imag):
            return getattr(self, function.__name__)
        if function is np.real_if_close:  # if it is not close, the function's own values will show that
            self.tape.doubtful = True
            return self.real
        if function.__name__ in ALIKE and args[0] is self:
            return self.map(lambda part: function(part, *args[1:], **keywords))
        if function in (np.iscomplexobj, np.shape, np.size, np.ndim):
            return function is np.iscomplexobj or getattr(self, function.__name__)
        if function.__name__ not in RULES:
            return self.tape.call_function(function, args, keywords)
        if function is np.angle and (keywords.get("deg") or any(args[1:])):
            return np.degrees(np.angle(args[0]))
        return apply(self.tape, function.__name__, *(args[:1] if function is np.angle else args))


COMPLEX_TYPES = frozenset({complex, np.complex128, ComplexValue})
