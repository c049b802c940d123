"""The stand-in for an x of several predictors."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from .methods import refusing
from .refusals import NEEDS_ARRAY
from .tracer import Tape, Tracer, is_everything


class Stack:
    """Several predictors, to be unpacked or indexed as the rows of an array."""

    __class__ = np.ndarray  # type: ignore[assignment]
    __array__ = refusing(NEEDS_ARRAY)

    def __init__(self, tape: Tape, rows: list[Tracer]) -> None:
        self.tape, self.rows = tape, rows

    def copy(self) -> Stack:
        return Stack(self.tape, [row.copy() for row in self.rows])

    def __len__(self) -> int:
        return len(self.rows)

    def __iter__(self) -> Iterator[Tracer]:
        return iter(self.rows)

    def __getitem__(self, key: Any) -> Any:
        first, *rest = key if type(key) is tuple else (key,)
        if not isinstance(first, int | np.integer) or not all(map(is_everything, rest)):
            self.tape.refuse("it slices across the predictors")
        return self.rows[first]
