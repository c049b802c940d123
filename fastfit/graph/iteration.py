"""Stand-ins for ``len``, ``range``, ``zip`` and ``enumerate``, with which a model loops over the points."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any

from . import loops
from .complex_values import ComplexValue
from .lengths import Indices, Length
from .refusals import MOST_PIECES
from .traced_values import Field, Recorder

# The tape of the model that this thread is tracing, unless that leaves the model's own arrays and loops as they are.
ACTIVE: ContextVar[Recorder] = ContextVar("tape", default=None)


def length_of(original: Callable[..., Any], value: Any) -> Any:
    return value.shape[0] if type(value) in (Field, Indices, ComplexValue) else original(value)


def positions_in(original: Callable[..., Any], *args: Any) -> Any:
    tape, stop = ACTIVE.get(), args[-1] if args else None
    if (
        tape is None
        or tape.couples
        or not (len(args) == 1 or (len(args) == 2 and type(args[0]) is int and args[0] == 0))
    ):
        return original(*args)
    if type(stop) is int and stop > MOST_PIECES and (stop,) == tape.points and tape.loop is None:
        tape.saw_size = True
    elif not (type(stop) is Length and stop.extent == tape.points and len(stop.extent) == 1):
        return original(*args)
    return _Positions(tape, tape.points)


class _Positions:
    def __init__(self, tape: Recorder, extent: Any) -> None:
        self.tape, self.extent = tape, extent

    def __iter__(self) -> Iterator[Any]:
        return (loops.position(self.tape) for _ in loops.turns(self.tape, self.extent))


def _looped(sequences: tuple[Any, ...]) -> Any:
    """The first of them over which a loop is one over the points."""
    tape = ACTIVE.get()
    return next((each for each in sequences if type(each) is _Positions or (tape and tape.is_looped_over(each))), None)


class _Together:
    """Sequences of the points, side by side."""

    def __init__(self, first: Any, sequences: Any) -> None:
        self.tape, self.extent, self.sequences = first.tape, first.extent, sequences

    def __iter__(self) -> Iterator[Any]:
        self.sequences = [self.tape.gathered(each) for each in self.sequences]
        return (self._items() for _ in loops.turns(self.tape, self.extent))

    def _items(self) -> tuple[Any, ...]:
        tape = self.tape
        return tuple(
            loops.position(tape)
            if type(each) is _Positions
            else each._items()
            if type(each) is _Together
            else loops.element(tape, each)
            for each in self.sequences
        )


def zipped(original: Callable[..., Any], *sequences: Any, **keywords: Any) -> Any:
    first = _looped(sequences)
    return original(*sequences, **keywords) if first is None else _Together(first, sequences)


def enumerated(original: Callable[..., Any], iterable: Any, start: int = 0) -> Any:
    first = iterable if type(iterable) is _Together else _looped((iterable,))
    if first is None:
        return original(iterable, start)
    pairs = _Together(first, (_Positions(first.tape, first.extent), iterable))
    return ((index + start, item) for index, item in pairs) if start else pairs
