"""What a model can store values in, and putting that back as it was after a call that the user did not ask for."""

from __future__ import annotations

import dis
import sys
from collections import deque
from contextlib import suppress
from functools import cached_property, lru_cache, partial
from itertools import islice
from types import CellType, CodeType, FunctionType, MemberDescriptorType, MethodType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

LIBRARIES = (sys.stdlib_module_names - {"test", "code"}) | {"fastfit", "numpy", "scipy", "numba", "pandas", "xarray"}
STATELESS = frozenset({float, int, bool, str, type(None), np.ndarray, np.float64, np.ufunc})
MUTATORS = frozenset({"__setitem__", "setattr", "append", "extend", "insert", "add", "update", "setdefault", "clear"})
BY_TEXT = frozenset({"setattr", "vars", "__dict__"})  # ways to set attributes that the code does not name
MOST_ITEMS = 32  # of a container, that are looked into. One with more holds data, not objects
MOST_OBJECTS = 200  # that are looked into, the nearest first. Through a library, one can reach the whole process
LONGEST_TAIL = 1024  # of a list that is saved. A long one is a history, which changes at its end
MISSING: Any = object()


class Names(NamedTuple):
    """Those that a function's code has, in its lambdas and comprehensions too."""

    used: frozenset[str]  # globals and attributes
    stored: frozenset[str]  # those that it assigns, and the variables of closures


@lru_cache(maxsize=512)
def names_in(code: CodeType) -> Names:
    inner = [names_in(item) for item in code.co_consts if type(item) is CodeType]
    stores = [each for each in dis.get_instructions(code) if each.opname.startswith(("STORE", "DELETE"))]
    named = [each.argval for each in stores if each.opname.endswith(("_ATTR", "_GLOBAL", "_DEREF"))]
    items = ["__setitem__" for each in stores if each.opname.endswith("_SUBSCR")]
    return Names(
        frozenset([*code.co_names, *items]).union(*(each.used for each in inner)),
        frozenset(named).union(*(each.stored for each in inner)),
    )


def _is_library(module: Any) -> bool:
    return type(module) is str and module.partition(".")[0] in LIBRARIES


@lru_cache(maxsize=512)
def _is_installed(module: Any) -> bool:
    """Whether it is someone else's package, in whose global variables no model keeps its state."""
    return _is_library(module) or "-packages" in str(getattr(sys.modules.get(module), "__file__", ""))


def _read(place: Any, name: str) -> Any:
    """A place is a namespace, a class, the cell of a closure, or an object with slots."""
    if type(place) is dict:
        return place.get(name, MISSING)
    if isinstance(place, type):
        return vars(place).get(name, MISSING)
    try:
        return place.cell_contents if type(place) is CellType else object.__getattribute__(place, name)
    except (AttributeError, ValueError):
        return MISSING


def _write(place: Any, name: str, value: Any) -> None:
    name = "cell_contents" if type(place) is CellType else name
    kind: Any = type if isinstance(place, type) else object
    if type(place) is dict and value is MISSING:
        del place[name]
    elif type(place) is dict:
        place[name] = value
    elif value is MISSING:
        kind.__delattr__(place, name)
    else:
        kind.__setattr__(place, name, value)


class Snapshot:
    """The variables, attributes and containers that a model's code names, and those of its helpers, as they are now."""

    def __init__(self, function: Any) -> None:
        self.used: set[str] = {"__call__"}
        self._stored: set[str] = set()
        self._variables: list[tuple[Any, str, Any]] = []
        self._containers: list[tuple[Any, int, Any]] = []  # each, from where it was saved, and the copy
        self._owners: list[tuple[Any, set[str]]] = []  # of attributes, with the names that were looked up
        self._model, self._pending, self._seen = function, deque([function]), set[int]()
        while self._pending and len(self._seen) < MOST_OBJECTS:
            value = self._pending.popleft()
            if type(value) not in STATELESS and id(value) not in self._seen:
                self._seen.add(id(value))
                self._visit(value)
            if not self._pending:
                self._look_up_attributes()

    def _save(self, place: Any, name: str) -> None:
        value = _read(place, name)
        self._variables.append((place, name, value))
        self._pending.append(value)

    def _visit(self, value: Any) -> None:
        kind = type(value)
        if kind is FunctionType:
            self._visit_function(value)
        elif kind is ModuleType:
            self._owners += [] if _is_installed(value.__name__) else [(value, set())]
        elif kind is MethodType:
            self._pending += value.__func__, value.__self__
        elif kind is partial:
            self._pending += value.func, value.args, value.keywords
        elif kind in (property, cached_property, staticmethod, classmethod):
            self._pending += [getattr(value, name, None) for name in ("fget", "fset", "func", "__func__")]
        elif issubclass(kind, (list, dict, set, deque, tuple)):
            self._visit_container(value)
        elif issubclass(kind, type):
            if not _is_library(value.__module__):
                self._owners.append((value, set()))
                self._pending += value.__bases__
        elif kind is SimpleNamespace or not _is_library(kind.__module__):
            self._owners.append((value, set()))
            self._pending.append(kind)
        elif kind.__dictoffset__:  # a library's wrapper around the user's function
            self._pending += vars(value).get("func"), vars(value).get("__wrapped__")

    def _visit_function(self, function: FunctionType) -> None:
        self._pending += function.__defaults__, function.__kwdefaults__, vars(function).get("__wrapped__")
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            self._save(cell, name)
        module = function.__globals__.get("__name__")
        if function is not self._model and _is_library(module):
            return
        names = names_in(function.__code__)
        self.used |= names.used
        self._stored |= names.stored
        followed = function is self._model or not _is_installed(module)
        for name in names.used:
            if (followed and name in function.__globals__) or name in names.stored:
                self._save(function.__globals__, name)
        if names.stored or vars(function):
            self._owners.append((function, set()))

    def _visit_container(self, container: Any) -> None:
        if isinstance(container, list):
            first = max(len(container) - LONGEST_TAIL, 0)
            self._containers.append((container, first, container[first:]))
        elif not isinstance(container, tuple):
            self._containers.append((container, 0, (dict if isinstance(container, dict) else list)(container)))
        saved = container if isinstance(container, tuple) else self._containers[-1][2]
        self._pending += islice(saved.values() if isinstance(saved, dict) else saved, MOST_ITEMS)

    def _look_up_attributes(self) -> None:
        for owner, done in self._owners:
            kind = type(owner)
            namespace = owner if isinstance(owner, type) else vars(owner) if kind.__dictoffset__ else None
            for name in self.used - done:
                if namespace is not owner and type(getattr(kind, name, None)) is MemberDescriptorType:
                    self._save(owner, name)
                elif namespace is not None and (name in self._stored or _read(namespace, name) is not MISSING):
                    self._save(namespace, name)
            done |= self.used
            if type(namespace) is dict and kind is not ModuleType and self.used & BY_TEXT:
                self._pending += [] if id(namespace) in self._seen else [namespace]

    def restore(self, wholly: bool) -> None:
        """Undo what the model's own code may have changed, or ``wholly``, which could undo another thread's work."""
        for place, name, value in self._variables:
            if (wholly or name in self._stored) and _read(place, name) is not value:
                with suppress(AttributeError, KeyError):  # it is read-only, or another thread has got there first
                    _write(place, name, value)
        for container, first, saved in self._containers if wholly or self.used & MUTATORS else ():
            if isinstance(container, list):
                container[first:] = saved
            elif list(map(id, _contents(container))) != list(map(id, _contents(saved))):
                _refill(container, saved)


def _contents(container: Any) -> list[Any]:
    return [*container, *container.values()] if isinstance(container, dict) else [*container]


def _refill(container: Any, saved: Any) -> None:
    container.clear()
    if isinstance(container, deque):
        container.extend(saved)
    else:
        container.update(saved)
