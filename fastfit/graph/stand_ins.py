"""Copies of a model in which the conversions that no object can intercept let a traced value through.

``float(a)``, ``math.exp(a)`` and ``np.asarray(x)`` never ask their operand. A copy has its own
globals, so nothing that other code can see is patched.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from types import CellType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from .functions import UFUNCS
from .state import names_in
from .traced_values import TRACED, Field, Scalar, Stack


class Followed(np.ndarray):
    """Real numbers whose type the conversions keep, so that it sees all that is computed from them."""


def _scalar_function(original: Callable[..., Any], name: str) -> Callable[..., Any]:
    def function(*operands: Any) -> Any:
        for operand in operands:
            if type(operand) is Scalar and len(operands) == (2 if name in ("power", "arctan2", "hypot") else 1):
                return operand.tape.call(name, *operands)
        return original(*operands)

    return function


def _conversion(original: Callable[..., Any]) -> Callable[..., Any]:
    def function(value: Any, dtype: Any = None, **keywords: Any) -> Any:
        traced = type(value) in TRACED or type(value) is Stack
        if traced and np.dtype(dtype) == np.float64 and keywords.keys() <= {"copy"}:
            copy = keywords.get("copy", original is np.array)
            if dtype is not None and type(value) is not Stack:
                return value.astype(dtype, copy)
            return value.copy() if copy else value
        converted = original(value, dtype=dtype, **keywords)
        return converted.view(type(value)) if issubclass(type(value), Followed) else converted

    return function


def _sum(terms: Any, *args: Any, **keywords: Any) -> Any:
    over_terms = type(terms) in (list, tuple) and (args, keywords) in (((0,), {}), ((), {"axis": 0}))
    if not over_terms or Field not in map(type, terms):
        return np.sum(terms, *args, **keywords)
    first = terms[0]  # which must be a new array, and a whole number if it is a mask
    return sum(terms[1:], first.copy() if type(first) is Field and first.dtype == float else 1 * first)


class _FloatType(type):
    dtype = np.dtype(float)
    original: Any

    def __call__(cls, value: Any = 0.0) -> Any:
        return value.astype(float, False) if type(value) is Scalar else cls.original(value)

    def __instancecheck__(cls, value: Any) -> bool:
        if type(value) is Scalar:
            value.note_type_test()
        return isinstance(value, cls.original)


class _Proxy:
    """A module or another object, whose attributes are looked up through their stand-ins."""

    def __init__(self, original: Any) -> None:
        self._original = original

    def __getattr__(self, name: str) -> Any:
        return _stand_in(getattr(self._original, name))


class _Normal(_Proxy):
    """``scipy.stats.norm``, which is NaN unless its scale is positive."""

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        return self._original(*args, **keywords)

    def pdf(self, x: Any, loc: Any = 0, scale: Any = 1) -> Any:
        scale = np.where(scale > 0, scale, np.nan)
        return np.exp(-0.5 * ((x - loc) / scale) ** 2) / (math.sqrt(2 * math.pi) * scale)

    def cdf(self, x: Any, loc: Any = 0, scale: Any = 1) -> Any:
        from scipy.special import ndtr

        return ndtr((x - loc) / np.where(scale > 0, scale, np.nan))


_UFUNC_NAMES = {name: name for name in vars(math) if name in UFUNCS and name != "remainder"}
_UFUNC_NAMES |= {name: "arc" + name[1:] for name in ("asin", "acos", "atan", "atan2", "asinh", "acosh", "atanh")}
_UFUNC_NAMES["pow"] = "power"
_CONVERSIONS = (np.array, np.asarray, np.asanyarray, np.ascontiguousarray)
_STAND_INS: dict[int, Any] = {
    **{id(getattr(math, name)): _scalar_function(getattr(math, name), ufunc) for name, ufunc in _UFUNC_NAMES.items()},
    **{id(function): _conversion(function) for function in _CONVERSIONS},
    **{id(kind): _FloatType(kind.__name__, (), {"original": kind}) for kind in (float, np.float64)},
    id(np.sum): _sum,
}
_MODULES = ("math", "numpy", "scipy", "scipy.stats")


def _stand_in(value: Any) -> Any:
    if type(value) is ModuleType:
        return _Proxy(value) if value.__name__ in _MODULES else value
    if type(value).__name__ == "norm_gen" and type(value).__module__.startswith("scipy."):
        return _Normal(value)
    return _STAND_INS.get(id(value), value)


def is_jitted(value: Any) -> bool:
    return type(value).__module__.startswith("numba.") and hasattr(value, "py_func")


def with_traceable_scalars(function: Any, depth: int = 3) -> Any:
    """A copy of the function that uses the stand-ins.

    Helpers from the same module or in its closure, and ``@njit`` functions, are copied in the same way.
    """
    function = function.py_func if is_jitted(function) else function
    if type(function) is partial:
        return partial(with_traceable_scalars(function.func, depth), *function.args, **function.keywords)
    if type(function) is MethodType:
        return MethodType(with_traceable_scalars(function.__func__, depth), function.__self__)
    if type(function) is not FunctionType:
        call = type(function).__call__ if callable(function) else None
        return with_traceable_scalars(MethodType(call, function), depth) if type(call) is FunctionType else function

    def replaced(value: Any, is_helper: bool) -> Any:
        helper = depth and ((is_helper and type(value) is FunctionType) or is_jitted(value))
        return with_traceable_scalars(value, depth - 1) if helper else _stand_in(value)

    scope = function.__globals__
    names = {"float": float} | scope
    for name in names_in(function.__code__).used & names.keys():
        value = names[name]
        names[name] = replaced(value, type(value) is FunctionType and value.__globals__ is scope)
    cells = list(function.__closure__ or ())
    for index, cell in enumerate(cells):
        with suppress(ValueError):  # it is empty
            if (value := replaced(cell.cell_contents, True)) is not cell.cell_contents:
                cells[index] = CellType(value)
    copy = FunctionType(function.__code__, names, None, function.__defaults__, tuple(cells))
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy
