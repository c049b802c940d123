"""The order in which a staged graph's arrays are computed: array operators alternate with pointwise stages."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from .array_operators import ARRAYS, CARRIED, COUPLING, LOOP, STORED, carried_pairs, pointwise_part
from .nodes import Node, ancestors

FETCH = "fetch"


class Stage(NamedTuple):
    """One call of an array operator, one `FETCH` of an input, or one sweep over the points.

    A sweep computes `STORED` nodes of one size, or the `LOOP` nodes of one recursion.
    """

    kind: str
    nodes: list[Node]
    size: Node | None  # of each result, if that is an array

    @property
    def is_sweep(self) -> bool:
        return self.kind in (STORED, LOOP)

    def results(self) -> list[Node]:
        """What a sweep computes at each point."""
        following = [each for node in self.nodes if self.kind == LOOP for _, each in carried_pairs(node)]
        return [node.operands[0] for node in self.nodes] + following


def _fed_values(stage: Stage) -> list[Node]:
    """What a recursion computes that needs no earlier turn. A sweep before it does that on whole vectors."""
    nodes, inside = pointwise_part(stage.results()), set[Node]()
    for node in nodes:
        if node.operation == CARRIED or (node.operation not in COUPLING and not inside.isdisjoint(node.operands)):
            inside.add(node)
    used = {each for node in inside if node.operation != CARRIED for each in node.operands}
    computed = (node for node in nodes if node.varies and node.operands and node.operation not in ARRAYS)
    return [node for node in computed if node in used and node not in inside]


def _levels(outputs: Sequence[Node]) -> dict[Node, int]:
    """Each as early as it can be. But results that no stage reads wait to the end, to share their work there."""
    nodes, levels = ancestors(outputs), dict[Node, int]()
    for node in nodes:
        levels[node] = max((levels[each] for each in node.operands), default=0) + (node.operation in COUPLING)
    read = {each for node in nodes for each in node.operands}
    last = {node: len(nodes) for node in outputs if node.operation == STORED and node not in read}
    return {node: last.get(node, level) for node, level in levels.items() if node.operation in COUPLING}


def _grouped(outputs: Sequence[Node]) -> list[Stage]:
    levels, stages = _levels(outputs), dict[Any, Stage]()
    for node in sorted(levels, key=levels.__getitem__):
        kind, size = node.operation, node.operands[-1] if node.operation in ARRAYS else None
        if kind == STORED and node.operands[0].operation == "input":
            kind = FETCH
        key = (levels[node], size) if kind == STORED else (levels[node], node.operands[1]) if kind == LOOP else node
        stages.setdefault(key, Stage(kind, [], size)).nodes.append(node)
    return list(stages.values())


def stages_of(outputs: Sequence[Node]) -> list[Stage]:
    """For those arrays. Each input is fetched once, before the first stage that reads it."""
    stages, done = list[Stage](), set[Node]()

    def add(stage: Stage) -> None:
        for node in pointwise_part(stage.results()) if stage.is_sweep else ():
            if node.operation == "input":
                add(Stage(FETCH, [node.then(STORED, stage.size)], stage.size))
        if nodes := [node for node in stage.nodes if node not in done]:
            stages.append(stage._replace(nodes=nodes))
            done.update(nodes)

    for stage in _grouped(outputs):
        if stage.kind == LOOP:
            add(Stage(STORED, [node.then(STORED, stage.size) for node in _fed_values(stage)], stage.size))
        add(stage)
    return stages
