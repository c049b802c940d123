"""What has been worked out from the trace of a pure formula, which need not be traced for each fit."""

from __future__ import annotations

from types import CodeType, FunctionType
from typing import Any

from ..graph.purity import Formula
from .tracing import MOST_KNOWN

MOST_EACH = 32  # keys of one function

_formulas: dict[CodeType, tuple[Formula, dict[Any, Any]]] = {}
_families: dict[Any, Any] = {}  # of built-in models, whose graph follows from their type and their counts
_traces: dict[CodeType, int] = {}


def recall(model: Any, key: Any) -> Any:
    """Or None. A key holds the numbers of parameters and of predictors."""
    if type(model) is not FunctionType:
        return _families.get((type(model), key))
    known = _formulas.get(model.__code__)
    return known[1].get(key) if known and known[0].holds_for(model) else None


def keep_if_pure(model: Any, key: Any, value: Any) -> None:
    """From a trace that has just been made. A proof that fails or lapses is tried again after twice as many.

    A value is kept only from a trace that came after the proof, so that no other thread can change a number between.
    """
    if len(_traces) + len(_families) > MOST_KNOWN:
        for known in (_traces, _formulas, _families):
            known.clear()
    if type(model) is FunctionType:
        _keep_of_function(model, key, value)
    elif hasattr(type(model), "fastfit_family"):
        _families[type(model), key] = value


def _keep_of_function(model: FunctionType, key: Any, value: Any) -> None:
    code = model.__code__
    number = _traces[code] = _traces.get(code, 0) + 1
    if (known := _formulas.get(code)) and known[0].holds_for(model):
        if len(known[1]) < MOST_EACH:
            known[1][key] = value
    elif number.bit_count() == 1 and (formula := Formula(model)).is_pure:
        _formulas[code] = formula, {}
