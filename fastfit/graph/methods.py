"""The makings of a stand-in's operators."""

from __future__ import annotations

from collections.abc import Callable
from opcode import opname
from types import FrameType
from typing import TYPE_CHECKING, Any

import numpy as np

from .dtypes import BOOL

if TYPE_CHECKING:
    from .tracer import Field, Tracer

NUMBERS = frozenset({float, int, bool, np.float64})
TRACERS: set[type] = set()  # filled by `tracer`


def is_real(value: Any) -> bool:
    return type(value) is float or (type(value) in TRACERS and value.index not in value.tape.dtypes)


def arithmetic(operation: str, reflected: bool = False, typed: bool = True) -> Callable[[Tracer, Any], Any]:
    # Every fit traces its model, so the two usual cases avoid the general `Tape.apply`.
    def method(self: Tracer, other: Any) -> Any:
        tape, shape, kind = self.tape, self.extent, type(other)
        if self.index in tape.dtypes and typed:
            return tape.call(operation, other, self) if reflected else tape.call(operation, self, other)
        if kind in NUMBERS:
            tape.constants.append(other)
            index = -len(tape.constants)
        elif kind in TRACERS and other.tape is tape and (not shape or other.extent in ((), shape)):
            index, shape = other.index, shape or other.extent
        elif reflected:
            return tape.apply(operation, other, self)
        else:
            return tape.apply(operation, self, other)
        return tape.record((operation, index, self.index) if reflected else (operation, self.index, index), shape)

    return method


def comparison(operation: str, reflected: bool = False) -> Callable[[Tracer, Any], Any]:
    compare = arithmetic(operation, reflected, False)

    def method(self: Tracer, other: Any) -> Any:
        result = compare(self, other)
        self.tape.dtypes[result.index] = BOOL
        return result

    return method


def as_ufunc(name: str, reflected: bool = False) -> Callable[..., Any]:
    if reflected:
        return lambda self, other: self.tape.call(name, other, self)
    return lambda self, *other: self.tape.call(name, self, *other)


def multiplied(base: Tracer, times: int) -> Tracer:
    if times == 1:
        return base
    even = multiplied(base, times // 2) ** 2
    return even * base if times % 2 else even


def refusing(reason: str) -> Callable[..., Any]:
    return lambda self, *args, **keywords: self.tape.refuse(reason)


def in_place(method: Callable[..., Any]) -> Callable[[Field, Any], Field]:
    return lambda self, other: self.become(method(self, other))


def takes_result_locally(frame: FrameType) -> bool:
    """Whether the operation under way ends as ``y += a`` does. ``self.y += a`` would store the tracer for good."""
    following = next(code for code in frame.f_code.co_code[frame.f_lasti + 2 :: 2] if opname[code] != "CACHE")
    return opname[following].startswith(("STORE_FAST", "RETURN"))
