"""Reading a `Table` on whole vectors. No index leads outside it."""

from __future__ import annotations

from llvmlite import ir

from ..graph.tables import DENSITY, HEADER, LENGTH
from .lanes import DOUBLE, INTEGER, Lanes, corrected, iterate
from .vector_math import floor

MOST_HALVINGS = 64


def _stored(table: Lanes, places: Lanes) -> Lanes:
    builder, result = table.builder, ir.Constant(places.value.type, None)
    start = builder.inttoptr(builder.extract_element(table.bits().value, INTEGER(0)), DOUBLE.as_pointer())
    for lane in map(INTEGER, range(places.width)):
        place = builder.fptosi(builder.extract_element(places.value, lane), INTEGER)
        result = builder.insert_element(result, builder.load(builder.gep(start, [place])), lane)
    return places.wrap(result)


def _within(index: Lanes, last: Lanes) -> Lanes:
    """NaN becomes zero."""
    index = (index > last).select(last, index)
    return (index > 0).select(index, 0)


def table_entry(table: Lanes, index: Lanes) -> Lanes:
    return _stored(table, _within(index, _stored(table, index.like(LENGTH)) - 1) + HEADER)


def table_interval(table: Lanes, x: Lanes) -> Lanes:
    """Even spacing gives it at once. Where that guess is wrong, by bisection."""
    last = _stored(table, x.like(LENGTH)) - 2
    guess = floor(_within((x - _stored(table, x.like(HEADER))) * _stored(table, x.like(DENSITY)), last))
    wrong = ((guess > 0) & (x < table_entry(table, guess))) | ((guess < last) & (x >= table_entry(table, guess + 1)))

    def halve(low: Lanes, high: Lanes) -> tuple[Lanes, list[Lanes]]:
        middle = floor((low + high + 1) * 0.5)
        reached = x >= _stored(table, middle + HEADER)
        low, high = reached.select(middle, low), reached.select(high, middle - 1)
        return low < high, [low, high]

    return corrected(wrong, [guess], lambda: iterate(halve, [x.like(0), last], MOST_HALVINGS)[:1])[0]
