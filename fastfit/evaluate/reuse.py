"""The outcome of a function's latest trace, for as long as all that the function reads stays the same.

Whoever uses such a graph still compares it with the function, at the solution of each fit.
"""

from __future__ import annotations

from functools import cached_property
from types import BuiltinFunctionType, MethodType
from typing import Any

import numpy as np

from ..graph.captures import ALWAYS_COPIED
from ..graph.refusals import DIFFERS, Untraceable
from ..graph.state import FreeValues, Snapshot
from ..graph.trace import Trace
from .exact_calls import numbers_of
from .tracing import identity, trace_model

MOST_KEPT = 64  # functions. Each is kept alive, with what it captures
# Of the objects of libraries, those that no one changes: by their type, or else by the module of that.
CONSTANT_TYPES = (BuiltinFunctionType, type(np.sum), np.generic, np.dtype, complex, range, slice)
CONSTANT_MODULES = ("scipy.stats._continuous_distns", "scipy.stats._discrete_distns")

# By the function's identity and its number of parameters.
_traces: dict[Any, Reusable] = {}
_refusals: dict[Any, tuple[Surroundings, str]] = {}
_latest_refused: dict[Any, int] = {}


def _arrays_in(state: Snapshot) -> list[np.ndarray] | None:
    """All that the model can read. None if it holds something else that might change unseen."""
    arrays = state.arrays.copy()
    for value in state.objects:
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

    def are_those_of(self, model: Any) -> bool:
        if not (model is self.model or (type(model) is MethodType and model == self.model)):
            return False
        if self._code is not getattr(model, "__code__", None) or self._defaults is not getattr(
            model, "__defaults__", None
        ):
            return False
        return self._contents == [array.tobytes() for array in self.arrays or ()] and not self.state.changes()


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


def _keep(known: dict[Any, Any], key: Any, entry: Any, surroundings: Surroundings) -> None:
    if len(known) > MOST_KEPT:
        known.clear()
    if surroundings.arrays is not None:
        known[key] = entry


def reusable_trace(model: Any, x: np.ndarray, count: int) -> Reusable:
    """Raises `Untraceable`."""
    kept = _traces.get(key := (identity(model), count))
    if kept is None or not kept.surroundings.are_those_of(model) or (kept.x is not None and kept.x != x.tobytes()):
        kept = Reusable(model, x, count)
        _keep(_traces, key, kept, kept.surroundings)
    return kept


def forget(model: Any, count: int) -> None:
    _traces.pop((identity(model), count), None)


def known_refusal(model: Any, count: int) -> str:
    """Why it could not be traced with any x, if nothing has changed since. Otherwise empty."""
    surroundings, reason = _refusals.get((identity(model), count), (None, ""))
    return reason if surroundings is not None and surroundings.are_those_of(model) else ""


def note_refusal(model: Any, count: int, refusal: Untraceable) -> None:
    """From the second time that this very function comes, since one that is made afresh for each fit never gains."""
    if refusal.final and refusal.reason != DIFFERS:
        key = identity(model), count
        if _latest_refused.get(key) == id(model):
            _keep(_refusals, key, (surroundings := Surroundings(model), str(refusal)), surroundings)
        _latest_refused.clear()
        _latest_refused[key] = id(model)
