"""Proof from a function's code that it is a formula of its arguments and of numbers, so that its graph cannot change.

Only what is listed here is allowed. Whatever else a function names might give another value at the next call.
"""

from __future__ import annotations

import builtins
import dis
import math
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from .functions import FUNCTIONS
from .state import MISSING, names_in

LAZY = frozenset({"numpy", "scipy", "fastfit"})  # packages whose ``__getattr__`` only imports
CONSTANTS = frozenset({float, int, complex, bool, str, type(None), np.float64, np.float32, np.int64})
CALLABLES = (abs, bool, enumerate, float, int, isinstance, len, list, max, min, pow, range, reversed, sum, tuple, zip)
OF_NUMPY = (np.array, np.asanyarray, np.asarray, np.dtype, np.errstate, np.float64, np.ndarray)
PURE = frozenset(
    map(id, (*CALLABLES, *OF_NUMPY, *vars(math).values(), *(getattr(np, name, None) for name in FUNCTIONS)))
)
MOST_FUNCTIONS = 32


def _imports(code: CodeType) -> bool:
    inner = (each for each in code.co_consts if type(each) is CodeType)
    return dis.opmap["IMPORT_NAME"] in code.co_code[::2] or any(map(_imports, inner))


class Formula:
    """A function's bindings: all the variables that it and its helpers read, each with its value."""

    def __init__(self, model: FunctionType) -> None:
        self._root = model.__globals__, model.__closure__, model.__defaults__
        self._names: list[tuple[dict[str, Any], str, Any]] = []
        self._cells: list[tuple[Any, Any]] = []
        self._helpers: list[tuple[FunctionType, CodeType, Any]] = []
        self._owners: list[Any] = []  # of attributes: the modules and the functions
        self._used: set[str] = set()
        self.is_pure = self._admits_function(model) and self._admits_attributes()
        del self._helpers[:1]  # the model may be made afresh for each fit, and is known by its code

    def holds_for(self, model: Any) -> bool:
        """Whether a function of the same code is that formula now."""
        namespace, closure, defaults = self._root
        if model.__globals__ is not namespace or model.__closure__ is not closure or model.__defaults__ is not defaults:
            return False
        for place, name, value in self._names:
            if place.get(name, MISSING) is not value:
                return False
        return not (self._cells or self._helpers) or self._rest_holds()

    def _rest_holds(self) -> bool:
        try:
            cells = all(cell.cell_contents is value for cell, value in self._cells)
        except ValueError:  # one has been deleted
            return False
        return cells and all(
            each.__code__ is code and each.__defaults__ is given for each, code, given in self._helpers
        )

    def _admits(self, value: Any) -> bool:
        kind = type(value)
        if kind in CONSTANTS or id(value) in PURE or any(value is each for each in self._owners):
            return True
        if kind is ModuleType:
            self._owners.append(value)
            return "__getattr__" not in vars(value) or value.__name__.partition(".")[0] in LAZY
        if kind is np.ufunc:
            return not value.types[0].startswith("O")  # as one of `np.frompyfunc` does
        return all(map(self._admits, value)) if kind is tuple else kind is FunctionType and self._admits_function(value)

    def _admits_name(self, place: dict[str, Any], name: str, otherwise: Any = None) -> bool:
        self._names.append((place, name, place.get(name, MISSING)))
        return self._admits(place.get(name, otherwise))

    def _admits_function(self, function: FunctionType) -> bool:
        code, names = function.__code__, names_in(function.__code__)
        if names.stored or code.co_kwonlyargcount or _imports(code) or len(self._helpers) > MOST_FUNCTIONS:
            return False
        self._used |= names.used
        self._owners.append(function)
        self._helpers.append((function, code, function.__defaults__))
        try:
            self._cells += (cells := [(cell, cell.cell_contents) for cell in function.__closure__ or ()])
        except ValueError:
            return False
        read = (self._admits_name(function.__globals__, name, vars(builtins).get(name)) for name in names.loaded)
        return self._admits((function.__defaults__, *(value for _, value in cells))) and all(read)

    def _admits_attributes(self) -> bool:
        """Any name in the code may be looked up on any of the owners, and what that gives may be an owner too."""
        done: set[tuple[int, str]] = set()
        while left := [(o, n) for o in self._owners for n in self._used if n in vars(o) and (id(o), n) not in done]:
            done.update((id(owner), name) for owner, name in left)
            if not all(self._admits_name(vars(owner), name) for owner, name in left):
                return False
        return not any(name.startswith("__") for name in self._used)
