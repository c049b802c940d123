"""The outcome of a function's latest trace, for as long as all that the function reads stays the same.

Whoever uses such a graph still compares it with the function, at the solution of each fit. One with a solver in it is
compared less often, so it is kept only if the function can read nothing unseen.
"""

from __future__ import annotations

from functools import cached_property
from types import BuiltinFunctionType, MethodType
from typing import Any, NamedTuple

import numpy as np

from ..graph.captures import ALWAYS_COPIED
from ..graph.refusals import DIFFERS, Untraceable
from ..graph.state import FreeValues, Snapshot
from ..graph.subgraphs import methods_in
from ..graph.trace import Trace
from .exact_calls import numbers_of
from .tracing import identity, remember, trace_model

MOST_KEPT = 64  # functions. Each is kept alive, with what it captures
# Of the objects of libraries, those that no one changes: by their type, or else by the module of that.
CONSTANT_TYPES = (BuiltinFunctionType, type(np.sum), np.generic, np.dtype, complex, range, slice, type(Trace.recipe))
CONSTANT_MODULES = ("scipy.stats._continuous_distns", "scipy.stats._discrete_distns")

# By the function's identity and its number of parameters.
_traces: dict[Any, Reusable] = {}
_solving: dict[Any, tuple[Surroundings, Trace]] = {}  # and by the fingerprint of x
_refusals: dict[Any, Refusal] = {}
_latest_refused: dict[Any, int] = {}
REFUSED: set[Any] = set()  # the identities that have been in `_refusals`
_solvers: set[Any] = set()  # the identities in `_solving`, so that no other model pays for a fingerprint


def _is_table(value: Any) -> bool:
    """Whether it is a small one of pandas."""
    return hasattr(type(value), "iloc") and 8 * value.size <= ALWAYS_COPIED


def _arrays_in(state: Snapshot) -> list[np.ndarray] | None:
    """All that the model can read. None if it holds something else that might change unseen."""
    arrays = state.arrays.copy()
    inner = {id(part) for table in filter(_is_table, state.objects) for part in (table, *vars(table).values())}
    for value in (each for each in state.objects if id(each) not in inner):
        kind = type(value)
        if kind.__module__.startswith("scipy.interpolate."):
            arrays += [each for each in vars(value).values() if type(each) is np.ndarray]
        elif not (issubclass(kind, CONSTANT_TYPES) or kind.__module__ in CONSTANT_MODULES or kind is np.vectorize):
            return None
    return arrays if state.is_complete and sum(array.nbytes for array in arrays) <= ALWAYS_COPIED else None


class Surroundings:
    """A function with all that it reads, as that is now."""

    def __init__(self, model: Any) -> None:
        self.model, self.state = model, Snapshot(model)
        self._code, self._defaults = getattr(model, "__code__", None), getattr(model, "__defaults__", None)
        self.arrays = _arrays_in(self.state)
        self._contents = [array.tobytes() for array in self.arrays or ()]
        self._tables = [(table, table.copy()) for table in self.state.objects if _is_table(table)]

    def are_those_of(self, model: Any) -> bool:
        if not (model is self.model or (type(model) is MethodType and model == self.model)):
            return False
        if self._code is not getattr(model, "__code__", None) or self._defaults is not getattr(
            model, "__defaults__", None
        ):
            return False
        if self._tables and not all(table.equals(copy) for table, copy in self._tables):
            return False
        if self.arrays and self._contents != [array.tobytes() for array in self.arrays]:
            return False
        return not self.state.changes()


class Refusal(NamedTuple):
    """Why a function could not be traced."""

    surroundings: Surroundings
    seen: Any  # the fingerprint of x, or None if it holds for any
    reason: str
    free_values: FreeValues


class Reusable:
    """A trace on one predictor."""

    def __init__(self, model: Any, x: np.ndarray, count: int) -> None:
        self.traced: Trace = trace_model(model, x, count, x.copy)
        self.surroundings = Surroundings(model)
        self.x = None if self.traced.portable else x.tobytes()
        self.free_values = None if self.traced.portable else FreeValues(self.surroundings.state)

    @cached_property
    def columns(self) -> np.ndarray | None:
        """The inputs of a graph that holds for this x alone, side by side. None unless each lists the points."""
        shape, inputs = self.traced.shape, self.traced.inputs
        if not (all(each.shape == shape for each in inputs) and np.isfinite(np.frombuffer(self.x or b"")).all()):
            return None
        return np.array(inputs, float).reshape(len(inputs), -1).T

    @cached_property
    def numbers(self) -> int:
        return numbers_of(self.traced)


def _keep(known: dict[Any, Any], key: Any, entry: Any, surroundings: Surroundings, solves: bool = False) -> None:
    if len(known) > MOST_KEPT:
        known.clear()
    if surroundings.arrays is not None and (surroundings.state.sees_all or not solves):
        known[key] = entry


def reusable_trace(model: Any, x: np.ndarray, count: int) -> Reusable:
    """Raises `Untraceable`."""
    kept = _traces.get(key := (identity(model), count))
    if kept is None or not kept.surroundings.are_those_of(model) or (kept.x is not None and kept.x != x.tobytes()):
        kept = Reusable(model, x, count)
        _keep(_traces, key, kept, kept.surroundings, bool(methods_in(kept.traced.recipe.steps)))
    return kept


def _fingerprint(x: Any) -> Any:
    """Of a few predictors that are plain arrays. Anything else has one that is equal to no other."""
    if type(x) is np.ndarray and x.nbytes <= ALWAYS_COPIED:
        return x.shape, x.dtype, x.tobytes()
    rows = tuple(map(_fingerprint, x)) if type(x) is tuple else (None,)
    return rows if all(type(row) is tuple for row in rows) else object()


def known_solving(model: Any, x: Any, count: int) -> Trace | None:
    """Its graph on the same numbers, if that has a solver in it. Those take far longer to trace than to fit."""
    if (who := identity(model)) not in _solvers:
        return None
    surroundings, traced = _solving.get((who, count, _fingerprint(x)), (None, None))
    return traced if surroundings is not None and surroundings.are_those_of(model) else None


def note_solving(model: Any, x: Any, traced: Trace) -> None:
    if not traced.stateful and type(seen := _fingerprint(x)) is tuple:
        remember(_solvers, who := identity(model))
        surroundings = Surroundings(model)
        _keep(_solving, (who, traced.recipe.parameters, seen), (surroundings, traced), surroundings, True)


def forget(model: Any, count: int) -> None:
    _traces.pop((identity(model), count), None)
    _solving.clear()


def known_refusal(model: Any, x: Any, count: int) -> Refusal | None:
    """That of its trace with this x, if nothing has changed since."""
    known = _refusals.get((identity(model), count))
    if known is None or (known.seen is not None and known.seen != _fingerprint(x)):
        return None
    return known if known.surroundings.are_those_of(model) else None


def note_refusal(model: Any, x: Any, count: int, refusal: Untraceable) -> None:
    """From the second time that this very function comes, since one that is made afresh for each fit never gains."""
    if refusal.reason != DIFFERS:
        key = identity(model), count
        if _latest_refused.get(key) == id(model):
            surroundings, seen = Surroundings(model), None if refusal.final else _fingerprint(x)
            known = Refusal(surroundings, seen, str(refusal), FreeValues(surroundings.state))
            _keep(_refusals, key, known, surroundings)
            remember(REFUSED, key[0])
        _latest_refused.clear()
        _latest_refused[key] = id(model)
