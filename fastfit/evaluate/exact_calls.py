"""The real function behind a graph that has a solver in it: how it is called, and when that can be spared."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from ..graph.silence import Silence
from ..graph.solver_calls import CAREFUL
from ..graph.stand_ins import Copies
from ..graph.trace import Trace

SOLVED_ALIKE = 1e-6  # of the largest value: by how much two tight solutions may differ
NEARBY = 0.2  # of each parameter
MOST_NOTED = 64


@contextmanager
def tightened(function: Callable[..., Any], careful: bool) -> Iterator[Callable[..., Any]]:
    """A copy of the model whose solvers give the exact solution, silently. Its own tolerances may allow any error."""
    copies, token, silence = Copies(True), CAREFUL.set(careful), Silence()
    try:
        yield copies.of_model(function)
    finally:
        silence.end()
        CAREFUL.reset(token)
        copies.close()


def numbers_of(traced: Trace) -> int:
    """A hash of all that a graph reads beside its parameters."""
    arrays = [each for each in traced.whole or () if each is not None] + traced.inputs
    constants = [each.values.tobytes() if hasattr(each, "values") else repr(each) for each in traced.constants]
    return hash((*constants, *(each.tobytes() for each in arrays)))


class Confirmations:
    """Where a graph has given the values of a function. One call of that costs more than several fits of the graph.

    So while the graph reads the same numbers, it is not compared again close to where it has passed.
    """

    def __init__(self) -> None:
        self._points: dict[Any, list[list[float]]] = {}

    def note(self, key: Any, params: list[float]) -> None:
        if len(self._points) > MOST_NOTED:
            self._points.clear()
        self._points[key] = [params, *self._points.get(key, [])[:MOST_NOTED]]

    def cover(self, key: Any, params: list[float]) -> bool:
        return any(
            all(abs(value - known) <= NEARBY * abs(known) for value, known in zip(params, point, strict=True))
            for point in self._points.get(key, ())
        )
