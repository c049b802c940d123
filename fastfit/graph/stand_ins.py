"""Copies of a model, and of all that it calls, in which a name gives the stand-in for its value.

``float(a)``, ``max(a, b)`` and ``np.asarray(x)`` never ask their operand. A copy has its own
globals, so nothing that other code can see is patched.
"""

from __future__ import annotations

import builtins
import logging
import sys
from contextlib import suppress
from functools import cache, lru_cache, partial
from types import CellType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from .conversions import IN_SCIPY, STAND_INS, Followed, coupling, vectorized
from .coupled_tape import COUPLING_IN_SCIPY
from .distributions import Distribution
from .grids import tape_in
from .interpolation import interpolator
from .positions import Captured
from .solver_calls import SOLVERS, call_solver
from .state import MOST_ITEMS, is_library

__all__ = ["Copies", "Followed", "is_jitted", "with_traceable_scalars"]

UNCHANGED = frozenset({float, int, bool, str, complex, type(None), np.float64, np.ufunc})
NUMERICAL = ("math", "cmath", "numpy", "scipy")
FORMULAS_OF_SCIPY = ("scipy.stats._continuous_distns", "scipy.stats._discrete_distns", "scipy.stats._distn_infra")
# An object whose class has other special methods could not be mistaken for its stand-in.
ORDINARY = frozenset(
    f"__{name}__"
    for name in "init call repr str eq hash setattr delattr post_init getstate setstate replace annotate_func".split()  # noqa: SIM905
)
CACHED = type(cache(len))


def is_jitted(value: Any) -> bool:
    return type(value).__module__.startswith("numba.") and hasattr(value, "py_func")


class _Scope(dict[str, Any]):
    """The globals of a copy, and its builtins. It holds what the copy assigns, and looks up the rest when asked."""

    def __init__(self, original: dict[str, Any], copies: Copies) -> None:
        self.original, self.copies = original, copies
        self.reset()

    def reset(self) -> None:
        self.clear()
        self.update(__name__=self.original.get("__name__"), __builtins__=self, __import__=self._import)

    def __missing__(self, name: str) -> Any:
        value = self.original[name] if name in self.original else vars(builtins)[name]
        return value if type(value) in UNCHANGED else self.copies.of(value)

    def _import(self, name: str, scope: Any = None, local: Any = None, names: Any = (), level: int = 0) -> Any:
        return self.copies.of(builtins.__import__(name, self.original, local, names, level))


class _Library:
    """A numerical module, whose attributes are looked up once."""

    def __init__(self, original: ModuleType) -> None:
        self._original = original

    def __getattr__(self, name: str) -> Any:
        value = getattr(self._original, name)
        stand_in = Copies(True).of(value)
        if type(stand_in) is not Distribution:  # which has copies of its own
            setattr(self, name, stand_in)
        return stand_in


_library = cache(_Library)


class _Object:
    """A module, a class or an object of the user's, whose attributes and methods are stand-ins."""

    __slots__ = ("_copies", "_original")

    def __init__(self, original: Any, copies: Copies) -> None:
        object.__setattr__(self, "_original", original)
        object.__setattr__(self, "_copies", copies)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._original)

    def __getattr__(self, name: str) -> Any:
        original, copies = self._original, self._copies
        if type(member := getattr(type(original), name, None)) is property:
            return copies.of(member.fget)(self)
        value = getattr(original, name)
        if type(value) is MethodType and value.__self__ is original:
            return MethodType(copies.of(value.__func__), self)
        return value if name.startswith("__") else copies.of(value)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._original, name, _original_of(value))

    def __eq__(self, other: Any) -> Any:
        return self._original == _original_of(other)

    def __hash__(self) -> int:
        return hash(self._original)

    def __instancecheck__(self, value: Any) -> bool:
        return isinstance(_original_of(value), self._original)

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        kind, copies = self._original, self._copies
        if not isinstance(kind, type):
            return copies.of(type(kind).__call__)(self, *args, **keywords)
        if type(kind.__init__) is not FunctionType or kind.__setattr__ is not object.__setattr__:  # type: ignore[misc]
            return copies.of(kind(*args, **keywords))
        made = copies.of(object.__new__(kind))
        copies.of(kind.__init__)(made, *args, **keywords)  # type: ignore[misc]
        return made


def _original_of(value: Any) -> Any:
    if type(value) is Captured:
        return value.view(np.ndarray)
    return value._original if type(value) is _Object else value


@lru_cache(maxsize=512)
def _is_ordinary(kind: Any) -> bool:
    own = [each for each in kind.__mro__ if each.__name__ not in ("object", "ABC", "Generic")]
    methods = {name for each in own for name, value in vars(each).items() if callable(value) and name.startswith("__")}
    return bool(own) and methods <= ORDINARY and not any(is_library(each.__module__) for each in own)


def _unless_plain(cached: Any, function: Any, *args: Any, **keywords: Any) -> Any:
    """A traced value is no key for a cache, so it goes to the function itself."""
    return (cached if tape_in((args, list(keywords.values()))) is None else function)(*args, **keywords)


def _in_scipy(value: Any, package: str) -> Any:
    """The stand-in for a function or a class of one of SciPy's packages, if it has one."""
    if (package, value.__name__) in SOLVERS:
        return partial(call_solver, SOLVERS[package, value.__name__], value)
    stand_in = partial(IN_SCIPY[value.__name__], value) if value.__name__ in IN_SCIPY else value
    rule = COUPLING_IN_SCIPY.get((package, value.__name__))
    return stand_in if rule is None else partial(coupling, rule, stand_in, value)


class _QuietLog:
    """Stands in for a logger, whose handlers no `Silence` reaches."""

    def __init__(self, original: Any) -> None:
        self._original = original

    def __getattr__(self, name: str) -> Any:
        if name in ("debug", "info", "warning", "warn", "error", "exception", "critical", "log"):
            return lambda *args, **keywords: None
        return getattr(self._original, name)


class Copies:
    """Those of one trace. Unless ``deep``, the user's objects and arrays are left as they are."""

    def __init__(self, deep: bool) -> None:
        self.deep = deep
        self._made: dict[int, tuple[Any, Any]] = {}  # by the identity of the original, which is kept alive
        self._scopes: dict[int, _Scope] = {}

    def of(self, value: Any) -> Any:
        """The stand-in for any value, which may be the value itself."""
        if type(value) in UNCHANGED or (key := id(value)) in STAND_INS:
            return STAND_INS.get(id(value), value)
        if key not in self._made:
            self._made[key] = value, value  # for a container that holds itself
            self._made[key] = value, self._stand_in(value)
        return self._made[key][1]

    def of_model(self, model: Any) -> Any:
        if type(model) is FunctionType:
            return self._function(model)
        call = type(model).__call__
        if (copy := self.of(model)) is model and type(call) is FunctionType:
            return MethodType(self.of(call), model)
        return copy

    def undo_assignments(self) -> bool:
        """To global variables. Returns whether there were any."""
        assigned = [scope for scope in self._scopes.values() if len(scope) > 3 + ("__warningregistry__" in scope)]
        for scope in assigned:
            scope.reset()
        return bool(assigned)

    def close(self) -> None:
        """Break the cycles, which would keep the model's objects, and the traced values in them, alive."""
        for scope in self._scopes.values():
            scope.clear()
        self._made.clear()
        self._scopes.clear()

    def _stand_in(self, value: Any) -> Any:
        kind = type(value)
        if kind is FunctionType or isinstance(value, type):
            return self._definition(value)
        if kind is np.ndarray:
            return value.view(Captured) if self.deep and value.ndim and value.dtype.kind in "biuf" else value
        if kind is ModuleType:
            if value.__name__.partition(".")[0] in NUMERICAL:
                return _library(value)
            return (
                _QuietLog(value) if value is logging else value if is_library(value.__name__) else _Object(value, self)
            )
        if kind in (list, tuple, dict):
            return self._container(value)
        return self._callable(value) or self._instance(value)

    def _definition(self, value: Any) -> Any:
        """Of a function or a class."""
        module = value.__module__ or ""
        if module.startswith("scipy.") and (stand_in := _in_scipy(value, module.split(".")[1])) is not value:
            return stand_in
        if type(value) is not FunctionType:
            return _Object(value, self) if self.deep and _is_ordinary(value) else value
        module = value.__globals__.get("__name__") or ""
        wraps_model = value.__closure__ and is_library(module) and module.startswith("fastfit.")
        return (
            self._function(value)
            if not is_library(module) or wraps_model or module.startswith(FORMULAS_OF_SCIPY)
            else value
        )

    def _function(self, function: FunctionType) -> FunctionType:
        original, cells = function.__globals__, function.__closure__
        if (scope := self._scopes.get(id(original))) is None:
            scope = self._scopes[id(original)] = _Scope(original, self)
        defaults = function.__defaults__
        if defaults and not UNCHANGED.issuperset(map(type, defaults)):
            defaults = tuple(map(self.of, defaults))
        copy = FunctionType(function.__code__, scope, None, defaults, cells and tuple(map(self._cell, cells)))
        copy.__kwdefaults__ = function.__kwdefaults__ and {
            key: self.of(each) for key, each in function.__kwdefaults__.items()
        }
        copy.__dict__ = function.__dict__
        return copy

    def _cell(self, cell: CellType) -> CellType:
        with suppress(ValueError):  # it is empty
            value = cell.cell_contents
            if not isinstance(value, type) and (stand_in := self.of(value)) is not value:  # `super` needs its class
                return CellType(stand_in)
        return cell

    def _container(self, container: Any) -> Any:
        """A copy, if it holds functions or their like."""
        items = container.values() if type(container) is dict else container
        if len(items) > MOST_ITEMS or not any(callable(item) or hasattr(item, "dist") for item in list(items)):
            return container
        if type(container) is dict:
            return {key: self.of(item) for key, item in container.items()}
        return type(container)(map(self.of, container))

    def _callable(self, value: Any) -> Any:
        """The stand-in for what wraps a function. None for anything else."""
        kind = type(value)
        if kind is MethodType:
            owner = self.of(value.__self__)
            if type(owner) is Distribution:
                return getattr(owner, value.__name__)
            return MethodType(self.of(value.__func__), owner)
        if kind is partial:
            keywords = {key: self.of(each) for key, each in value.keywords.items()}
            return partial(self.of(value.func), *map(self.of, value.args), **keywords)
        if kind.__name__ == "_Function" and getattr(value, "__module__", "").startswith("scipy.fft"):
            return _in_scipy(value, "fft")
        if hasattr(kind, "fastfit_identity"):  # a model that this library has made of the user's functions
            return self.of(value.__wrapped__)
        if kind is np.vectorize:
            return partial(vectorized, value, self.of(value.pyfunc))
        if kind is CACHED or is_jitted(value):
            inner = self.of(value.__wrapped__ if kind is CACHED else value.py_func)
            return partial(_unless_plain, value, inner) if kind is CACHED else inner
        return None

    def _instance(self, value: Any) -> Any:
        kind: Any = type(value)
        stats = sys.modules.get("scipy.stats")
        if issubclass(kind, logging.Logger):
            return _QuietLog(value)
        if kind.__module__.startswith("scipy.interpolate."):
            return interpolator(value)
        if stats and issubclass(kind, (stats.rv_continuous, stats.rv_discrete)):
            return Distribution(value, _Object(value, self))
        if stats and issubclass(kind, stats.distributions.rv_frozen):
            return self.of(value.dist)(*value.args, **value.kwds)
        return _Object(value, self) if self.deep and _is_ordinary(kind) else value


def with_traceable_scalars(function: Any) -> Any:
    """A copy of the function that uses the stand-ins, for a call on real numbers."""
    return Copies(False).of_model(function)
