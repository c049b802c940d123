"""The routes of functions that are pure formulas, which need not be traced for each fit."""

from __future__ import annotations

from types import CodeType, FunctionType
from typing import Any

from ...evaluate.tracing import MOST_KNOWN
from ...graph.purity import Formula
from ...models.formulas import Polynomial
from .routes import Route

Found = tuple[Route, list[float]]  # with the numbers that the model captures
MOST_ROUTES = 16  # of one function

_formulas: dict[CodeType, tuple[Formula, dict[Any, Found]]] = {}
_polynomials: dict[Any, Found] = {}  # whose graph follows from their number of parameters
_traces: dict[CodeType, int] = {}


def known_route(model: Any, key: Any) -> Found | None:
    if type(model) is Polynomial:
        return _polynomials.get(key)
    known = _formulas.get(model.__code__) if type(model) is FunctionType else None
    return known[1].get(key) if known and known[0].holds_for(model) else None


def note_route(model: Any, key: Any, found: Found) -> None:
    """Of a trace that has just been made. A proof that fails or lapses is tried again after twice as many.

    A route is kept only from a trace that came after the proof, so that no other thread can change a number between.
    """
    if type(model) is Polynomial and len(_polynomials) < MOST_KNOWN:
        _polynomials[key] = found
    if type(model) is not FunctionType:
        return
    if len(_traces) > MOST_KNOWN:
        _traces.clear()
        _formulas.clear()
    code = model.__code__
    number = _traces[code] = _traces.get(code, 0) + 1
    if (known := _formulas.get(code)) and known[0].holds_for(model):
        if len(known[1]) < MOST_ROUTES:
            known[1][key] = found
    elif number.bit_count() == 1 and (formula := Formula(model)).is_pure:
        _formulas[code] = formula, {}
