"""``solve``, ``inv`` and ``det`` of a small matrix of traced numbers, such as the masses in an equation of motion.

They are expanded in minors. Elimination would choose its pivots by comparisons, each a switch in such an equation.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from .grids import Entries
from .traced_values import Recorder

MOST_ROWS = 6  # the minors double in number with each
Places = tuple[int, ...]


def _minors(matrix: np.ndarray) -> Callable[[Places, Places], Any]:
    @cache
    def minor(rows: Places, columns: Places) -> Any:
        total: Any = 0.0 if rows else 1.0
        for place, column in enumerate(columns):
            term = matrix[rows[0], column] * minor(rows[1:], _without(columns, place))
            total = total - term if place % 2 else total + term
        return total

    return minor


def _without(places: Places, place: int) -> Places:
    return places[:place] + places[place + 1 :]


def _is_small_square(tape: Recorder, a: Any) -> bool:
    shape = np.shape(a)
    return len(shape) == 2 and shape[0] == shape[1] <= MOST_ROWS and not tape.is_known(a) and tape.is_small(a)


def det(tape: Recorder, a: Any) -> Any:
    if not _is_small_square(tape, a):
        return NotImplemented
    every = tuple(range(len(a)))
    return _minors(tape.as_array(a))(every, every)


def inv(tape: Recorder, a: Any) -> Any:
    if not _is_small_square(tape, a):
        return NotImplemented
    minor, every = _minors(tape.as_array(a)), tuple(range(len(a)))
    inverse, scale = np.empty(np.shape(a), object), 1 / minor(every, every)
    for i, j in np.ndindex(inverse.shape):
        inverse[i, j] = minor(_without(every, j), _without(every, i)) * (-scale if (i + j) % 2 else scale)
    return inverse.view(Entries)


def solve(tape: Recorder, a: Any, b: Any) -> Any:
    """A matrix of plain numbers may have any size."""
    if np.ndim(a) != 2 or tape.is_known((a, b)):
        return NotImplemented
    inverse = tape.captured(np.linalg.inv(tape.known(a))) if tape.is_known(a) else inv(tape, a)
    return inverse if inverse is NotImplemented else inverse @ b
