"""Arithmetic that is written down, for `kernels.starting.drawing` to do for each vector of candidates."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from ...records import search_state as kinds

OPERANDS = 3


def _operator(kind: int, reflected: bool = False) -> Callable[[Value, Any], Value]:
    return lambda self, other: self.script.apply(kind, *((other, self) if reflected else (self, other)))


class Value:
    """A number for each candidate. A truth is 1 or 0."""

    def __init__(self, script: Script, place: int) -> None:
        self.script, self.place = script, place

    __add__, __radd__ = _operator(kinds.ADD), _operator(kinds.ADD, True)
    __sub__, __rsub__ = _operator(kinds.SUBTRACT), _operator(kinds.SUBTRACT, True)
    __mul__, __rmul__ = _operator(kinds.MULTIPLY), _operator(kinds.MULTIPLY, True)
    __truediv__, __rtruediv__ = _operator(kinds.DIVIDE), _operator(kinds.DIVIDE, True)
    __lt__, __gt__ = _operator(kinds.LESS), _operator(kinds.LESS, True)
    least, most = _operator(kinds.LEAST), _operator(kinds.MOST)

    def __neg__(self) -> Value:
        return 0.0 - self

    def __abs__(self) -> Value:
        return self.then(kinds.MAGNITUDE)

    def __pow__(self, exponent: Any) -> Value:
        """That of its size, unless the exponent is ±1."""
        if exponent in (1, -1):
            return self if exponent == 1 else 1.0 / self
        return (self.log() * exponent).exp()

    def then(self, kind: int) -> Value:
        return self.script.apply(kind, self)

    def exp(self) -> Value:
        return self.then(kinds.EXP)

    def log(self) -> Value:
        """That of its size."""
        return abs(self).then(kinds.LOG)

    def choose(self, chosen: Any, otherwise: Any) -> Value:
        return self.script.apply(kinds.WHERE, self, chosen, otherwise)

    def unless_infinite(self, otherwise: Any) -> Value:
        """Or NaN."""
        return (abs(self) < math.inf).choose(self, otherwise)


class Script:
    """Equal steps are written once, and those that no parameter needs are left out."""

    def __init__(self) -> None:
        self.steps: dict[tuple[Any, ...], Value] = {}

    def read(self, kind: int, *numbers: float) -> Value:
        return self.steps.setdefault((kind, *numbers), Value(self, len(self.steps)))

    def value(self, number: Any) -> Value:
        return number if type(number) is Value else self.read(kinds.NUMBER, float(number))

    def apply(self, kind: int, *operands: Any) -> Value:
        return self.read(kind, *(self.value(each).place for each in operands))

    def settle(self, index: int, wanted: Any) -> Value:
        """What a parameter becomes: that, within its bounds, unless the candidate keeps another fit's."""
        return self.read(kinds.SETTLE, self.value(wanted).place, index)

    def random(self) -> Value:
        """Evenly from 0 to 1."""
        return self.read(kinds.RANDOM, len(self.steps))

    def either(self, share: float, chosen: Any, otherwise: Any) -> Value:
        return (self.random() < share).choose(chosen, otherwise)

    def between(self, low: Any, high: Any) -> Value:
        """Evenly in the logarithm."""
        return low * (self.random() * (self.value(high) / low).log()).exp()

    def signed(self, size: Value, positive: float = 0.5) -> Value:
        return self.either(positive, size, -size)

    def rows(self) -> list[list[float]]:
        def operands(kind: int, *numbers: Any) -> tuple[int, ...]:
            return numbers[: OPERANDS if kind > kinds.SETTLE else kind == kinds.SETTLE]

        needed: set[int] = set()
        for step, value in reversed(self.steps.items()):
            if step[0] == kinds.SETTLE or value.place in needed:
                needed.update((value.place, *operands(*step)))
        places, rows = {old: new for new, old in enumerate(sorted(needed))}, []
        for step, value in self.steps.items():
            if value.place in needed:
                used = [places[each] for each in operands(*step)]
                rows.append([step[0], *used, *step[1 + len(used) :], 0, 0, 0][: 1 + OPERANDS])
        return rows
