"""What a model can store values in, and putting that back as it was after a call that the user did not ask for."""

from __future__ import annotations

import dis
import gc
import sys
import threading
from collections import deque
from contextlib import suppress
from functools import cached_property, lru_cache, partial
from itertools import islice, pairwise
from types import CellType, CodeType, FunctionType, MemberDescriptorType, MethodType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

LIBRARIES = (sys.stdlib_module_names - {"test", "code"}) | {"fastfit", "numpy", "scipy", "numba", "pandas", "xarray"}
STATELESS = frozenset({float, int, bool, str, type(None), np.ndarray, np.float64, np.ufunc})
BY_TEXT = frozenset({"setattr", "vars", "__dict__"})  # ways to set attributes that the code does not name
# Ways to read what the code does not name: by a text, from a file or from the process.
BY_DETOUR = frozenset({"getattr", "attrgetter", "globals", "eval", "exec", "environ", "getenv", "open", "fromfile"})
BY_DETOUR |= {"load", "loadtxt", "genfromtxt", "read_text"}
MOST_ITEMS = 32  # of a container, that are looked into. One with more holds data, not objects
MOST_OBJECTS = 200  # that are looked into, the nearest first. Through a library, one can reach the whole process
LONGEST_TAIL = 1024  # of a list that is saved. A long one is a history, which changes at its end
MOST_PARTS = 10_000  # of a new entry, among which a stand-in is looked for
NUMBER_TYPES = (int, float, complex, np.number, np.bool_)
MISSING: Any = object()
KEYED_CALLS = frozenset({"setattr", "setdefault", "update"})  # which assign under a key that they are passed
LOADS = ("LOAD_GLOBAL", "LOAD_NAME")
STORES = ("STORE_ATTR", "STORE_GLOBAL", "STORE_DEREF", "DELETE_ATTR", "DELETE_GLOBAL", "DELETE_DEREF")
CALLS = ("LOAD_METHOD", "LOAD_ATTR")
FILLERS = ("append", "appendleft", "extend", "insert", "add", "update", "setdefault", "pop", "remove", "clear")
LITERALS = ("LOAD_CONST", "LOAD_SMALL_INT")
AFTER_KEY = ("STORE_SUBSCR", "COPY")  # in `memo["size"] = ...` and `memo["calls"] += ...`


class Names(NamedTuple):
    """Those that a function's code has, in its lambdas and comprehensions too."""

    used: set[str]  # globals and attributes
    loaded: set[str]  # the globals that it reads
    stored: set[str]  # those that it assigns, and the variables of closures
    texts: set[str]  # its literal strings, and the keywords of its calls
    keys: set[Any]  # the literal keys and indices of the items that it assigns
    filled: set[str]  # those, other than its local variables, on which it calls a method such as `append`


def _note(names: Names, step: dis.Instruction, following: dis.Instruction) -> None:
    if following.opname in CALLS and following.argval in FILLERS and step.opname in (*LOADS, *CALLS, "LOAD_DEREF"):
        names.filled.add(step.argval)
    if step.opname in LOADS:
        names.loaded.add(step.argval)
    elif step.opname in STORES:
        names.stored.add(step.argval)
    elif step.opname in LITERALS and following.opname in AFTER_KEY and type(step.argval) in (str, int):
        names.keys.add(step.argval)


@lru_cache(maxsize=512)
def names_in(code: CodeType) -> Names:
    literals = [each for item in code.co_consts for each in (item if type(item) is tuple else (item,))]
    texts = {each for each in literals if type(each) is str}
    names = Names(
        set(code.co_names), set(), set(), texts, set() if KEYED_CALLS.isdisjoint(code.co_names) else {*texts}, set()
    )
    for step, following in pairwise(dis.get_instructions(code)):  # the last one returns or raises
        _note(names, step, following)
    inner = [names_in(item) for item in code.co_consts if type(item) is CodeType]
    return Names(*(set.union(*sets) for sets in zip(names, *inner, strict=True)))


@lru_cache(maxsize=512)
def is_library(module: Any) -> bool:
    return type(module) is str and module.partition(".")[0] in LIBRARIES


@lru_cache(maxsize=512)
def is_installed(module: Any) -> bool:
    """Whether it is someone else's package, in whose global variables no model keeps its state."""
    return is_library(module) or "-packages" in str(getattr(sys.modules.get(module), "__file__", ""))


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


def _holds(value: Any, tape: Any) -> bool:
    """Whether a stand-in of that tape is among the value's parts."""
    pending, seen = deque([value]), set[int]()
    while tape is not None and pending and len(seen) < MOST_PARTS:
        if (value := pending.popleft()) is tape:
            return True
        if id(value) not in seen and not issubclass(kind := type(value), (type, ModuleType, FunctionType)):
            seen.add(id(value))
            pending += value.flat if kind is np.ndarray and value.dtype == object else gc.get_referents(value)
    return False


class Snapshot:
    """The variables, attributes and containers that a model's code names, and those of its helpers, as they are now."""

    def __init__(self, function: Any) -> None:
        self.used: set[str] = {"__call__"}
        self.objects: list[Any] = []  # those of libraries that it came to, but for NumPy's arrays
        self.arrays: list[np.ndarray] = []
        self.is_complete = True  # whether it has looked into all that it came to
        self._meets_package = False  # someone else's, whose global variables are not looked into
        self._stored: set[str] = set()
        self._texts: set[str] = set()
        self._keys: set[Any] = set()
        self._filled: set[str] = set()
        self._alone = threading.active_count() == 1
        self._variables: list[tuple[Any, str, Any]] = []
        self._containers: list[tuple[Any, int, Any]] = []  # each, from where it was saved, and the copy
        self._owners: list[tuple[Any, set[str]]] = []  # of attributes, with the names that were looked up
        self._model, self._pending, self._seen = function, deque([function]), set[int]()
        while self._pending and len(self._seen) < MOST_OBJECTS:
            value = self._pending.popleft()
            if type(value) not in STATELESS and id(value) not in self._seen:
                self._seen.add(id(value))
                self._visit(value)
            elif type(value) is np.ndarray:
                self.arrays.append(value)
            if not self._pending:
                self._look_up_attributes()
        self.is_complete &= not self._pending

    def _save(self, place: Any, name: str) -> None:
        value = _read(place, name)
        self._variables.append((place, name, value))
        self._pending += () if value is MISSING else (value,)

    def _visit(self, value: Any) -> None:
        kind = type(value)
        if kind is FunctionType:
            self._visit_function(value)
        elif kind is ModuleType:
            self._visit_module(value)
        elif kind is MethodType:
            self._pending += value.__func__, value.__self__
        elif kind is partial:
            self._pending += value.func, value.args, value.keywords
        elif kind in (property, cached_property, staticmethod, classmethod):
            self._pending += [getattr(value, name, None) for name in ("fget", "fset", "func", "__func__")]
        elif issubclass(kind, (list, dict, set, deque, tuple)):
            self._visit_container(value)
        elif issubclass(kind, type):
            if not is_library(value.__module__):
                self._owners.append((value, set()))
                self._pending += value.__bases__
        elif kind is SimpleNamespace or not is_library(kind.__module__):
            self._owners.append((value, set()))
            self._pending.append(kind)
        else:
            self.objects.append(value)
            fields = vars(value) if kind.__dictoffset__ else {}
            self._pending += map(fields.get, ("func", "pyfunc", "__wrapped__"))  # it may wrap the user's function
            for name in [*fields] if hasattr(kind, "iloc") else ():  # pandas replaces these when a table grows
                self._save(fields, name)

    def _visit_module(self, module: ModuleType) -> None:
        if is_installed(module.__name__):
            self._meets_package |= not is_library(module.__name__)
        else:
            self._owners.append((module, set()))

    def _visit_function(self, function: FunctionType) -> None:
        self._pending += function.__defaults__, function.__kwdefaults__, vars(function).get("__wrapped__")
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            self._save(cell, name)
        module = function.__globals__.get("__name__")
        if function is not self._model and is_library(module):
            return
        names = names_in(function.__code__)
        self.used |= names.used
        self._stored |= names.stored
        self._texts |= names.texts
        self._keys |= names.keys
        self._filled |= names.filled
        followed = function is self._model or not is_installed(module)
        self._meets_package |= not followed
        for name in names.used:
            if (followed and name in names.loaded and name in function.__globals__) or name in names.stored:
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
        self.is_complete &= len(container) <= MOST_ITEMS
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

    def only_read(self) -> list[tuple[Any, str, Any]]:
        """The place, name and value of each variable and item of a dict that the code names, but does not assign."""
        found = [each for each in self._variables if each[1] not in self._stored]
        for container, _, saved in self._containers:
            if type(container) is dict:
                found += [(container, key, saved[key]) for key in self._texts - self._keys if key in saved]
        return found

    @property
    def sees_all(self) -> bool:
        """Whether the model has no way to read anything else."""
        return not self._meets_package and self.used.isdisjoint(BY_DETOUR)

    @property
    def assigns(self) -> bool:
        """Whether anything that the code assigns could outlast a call."""
        return bool(self._keys and self._containers) or any(name in self._stored for _, name, _ in self._variables)

    @property
    def fills(self) -> bool:
        """Whether the code changes a container that outlasts a call. Among threads that cannot always be undone."""
        return any(
            name in self._filled and isinstance(each, list | dict | set | deque) for _, name, each in self._variables
        )

    def changes(self) -> list[int]:
        """Which of the variables and containers are no longer as they were."""
        changed = [_read(place, name) is not value for place, name, value in self._variables]
        for container, first, saved in self._containers:
            now = container[first:] if first else container.copy()
            changed.append(list(map(id, _contents(now))) != list(map(id, _contents(saved))))
        return [place for place, differs in enumerate(changed) if differs]

    def restore(self, tape: Any = None) -> None:
        """Undo the model's changes, and no other thread's.

        Where there are other threads, a change is the model's if it has stored a stand-in of the ``tape``, or if the
        code assigns to that name or literal key, as it does to say what a cache is for.
        """
        for place, name, value in self._variables:
            now = _read(place, name)
            if now is not value and (self._alone or name in self._stored or _holds(now, tape)):
                with suppress(AttributeError, KeyError):  # it is read-only, or another thread has got there first
                    _write(place, name, value)
        for container, first, saved in self._containers:
            if self._alone:
                _refill(container, first, saved)
            elif isinstance(container, dict):
                self._restore_keys(container, saved, tape)
            elif not isinstance(container, set):  # which cannot hold a stand-in
                with suppress(IndexError):  # another thread has shortened it
                    self._restore_entries(container, first, saved, tape)

    def _restore_keys(self, container: dict[Any, Any], saved: dict[Any, Any], tape: Any) -> None:
        for key, now in dict(container).items():
            value = saved.get(key, MISSING)
            if now is not value and ((type(key) is str and key in self._keys) or _holds(now, tape)):
                if value is MISSING:
                    container.pop(key, None)
                else:
                    container[key] = value

    def _restore_entries(self, container: Any, first: int, saved: list[Any], tape: Any) -> None:
        """Of a list or a deque. An entry that was added is taken out, and one that was assigned is put back."""
        entries, known = container[first:] if first else list(container), set(map(id, saved))
        grown = len(entries) > len(saved)
        for index, now in reversed(list(enumerate(entries, first))):
            if (len(entries) == len(saved) and index in self._keys) or (id(now) not in known and _holds(now, tape)):
                if not grown:
                    container[index] = saved[index - first]
                elif container[index] is now:
                    del container[index]


def _contents(container: Any) -> list[Any]:
    return [*container, *container.values()] if isinstance(container, dict) else [*container]


def _refill(container: Any, first: int, saved: Any) -> None:
    if isinstance(container, list):
        container[first:] = saved
    elif list(map(id, _contents(container))) != list(map(id, _contents(saved))):
        container.clear()
        (container.extend if isinstance(container, deque) else container.update)(saved)


def _copy_of(value: Any) -> Any:
    """A number, or those of a short array, list or tuple. None for anything else."""
    if type(value) is np.ndarray and value.size <= MOST_ITEMS:
        value = value.ravel().tolist()
    items = tuple(value) if type(value) in (list, tuple) and len(value) <= MOST_ITEMS else (value,)
    for item in items:
        if not issubclass(type(item), NUMBER_TYPES) or item != item:
            return None
    return items or None


class FreeValues:
    """The numbers that a model reads from its surroundings. One may matter only at an x that the data do not reach."""

    def __init__(self, state: Snapshot | None = None) -> None:
        found = () if state is None else state.only_read()
        self._values = [(place, name, copy) for place, name, value in found if (copy := _copy_of(value))]
        self._settled = False

    def __reduce__(self) -> tuple[Any, ...]:
        return FreeValues, ()  # a copy of the model has other surroundings

    def settle(self) -> None:
        """At the end of the fit. What has changed since its start is the model's own state."""
        if not self._settled:
            self._values, self._settled = [each for each in self._values if _is_unchanged(*each)], True

    def have_changed(self) -> bool:
        return self._settled and not all(_is_unchanged(*each) for each in self._values)


def _is_unchanged(place: Any, name: Any, copy: Any) -> bool:
    return bool(_copy_of(_read(place, name)) == copy)
