"""The instructions of a graph inside another's operation: the term of a sum, or the body of a solver."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from ..graph.nodes import Node
from .lanes import Lanes

Emit = Callable[[str, Sequence[Lanes]], Lanes]


class NodeValues:
    """Each node is written once, when it is first asked for."""

    def __init__(self, emit: Emit, leaves: Iterable[Node], values: Sequence[Lanes]) -> None:
        self._emit, self._first = emit, values[0]
        # New handles, so that no work from inside a loop is shared with code after it.
        self._known = {leaf: value.wrap(value.value) for leaf, value in zip(leaves, values, strict=True)}

    def __call__(self, node: Node) -> Lanes:
        known, pending = self._known, [node]
        while pending:
            if (top := pending[-1]) in known:
                pending.pop()
            elif top.operation == "number":
                known[top] = self._first.like(top.value)
            elif missing := [each for each in top.operands if each not in known]:
                pending += missing
            else:
                known[top] = self._emit(top.operation, [known[each] for each in top.operands])
        return known[node]
