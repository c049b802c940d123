"""The sizes of the parameters in a model that has a solver, whose equations its graph does not show.

A *sketch* of the model has those equations in their place, as sums whose terms must be alike in size: a state, its
initial value, and its slope times the time that the data span. Each state or root is one more parameter there. But a
state may grow far beyond its start, as the infected do. So in a second sketch all are as large as the largest at first.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from itertools import count as count_from
from typing import Any

from ...graph.nodes import Node, ancestors
from ...graph.subgraphs import EQUATIONS, Body, Method, Solved
from ...records.search_state import CONSTANT
from .magnitudes import typical_sizes
from .script import Script, Value

# That data span, of a rate which they can determine. A candidate has one for all its rates, which often go together.
LIFETIMES = (1.0, 40.0)


def solved_nodes(nodes: list[Node]) -> set[Node]:
    """Those that a solver computes, or that are computed from such."""
    found = set[Node]()
    for node in nodes:
        if type(node.operation) is Solved or not found.isdisjoint(node.operands):
            found.add(node)
    return found


def _is_by_logarithm(node: Node) -> bool:
    """Whether it is a quantity of which a parameter is the logarithm."""
    constant_base = node.operation == "exp" or (node.operation == "power" and not node.operands[0].parameters)
    return constant_base and node.operands[-1].operation == "parameter"


class Sketch:
    """``stand_ins`` are the further parameters that take the place of quantities such as ``exp(log_rate)``."""

    def __init__(self, script: Script, nodes: list[Node], count: int, pooled: bool) -> None:
        self.graph, self._numbers, self._script, self._pooled = nodes[-1].graph, count_from(count), script, pooled
        self._lifetimes = self.graph.leaf("drawn", script.between(*LIFETIMES))
        self.stand_ins: dict[Node, Node] = {}
        self._sums: list[Node] = []
        self._unknowns: dict[Any, list[Node]] = {}
        value = self._redrawn(nodes, {})[nodes[-1]]
        # The last two operands of `where` are a sum too, and its first says nothing about size.
        self.nodes = ancestors([reduce(lambda rest, each: each.then("where", rest, rest), self._sums, value)])

    def _unknown(self) -> Node:
        return self.graph.leaf("parameter", next(self._numbers))

    def _redrawn(self, nodes: list[Node], new: dict[Node, Node]) -> dict[Node, Node]:
        for node in (node for node in nodes if node not in new):
            if not node.operands:
                new[node] = self.graph.leaf(node.operation, node.value)
            else:
                new[node] = self._step(node, [new[each] for each in node.operands])
        return new

    def _step(self, node: Node, operands: list[Node]) -> Node:
        operation: Any = node.operation
        if _is_by_logarithm(node) and node.graph is self.graph:
            return self.stand_ins.setdefault(node, self._unknown())
        if operation == "integrate":
            return self._states(operands[1].operation, operands[1].operands, operands[0])
        if operation in ("solution", "frozen"):
            return operands[0]
        if operation in ("table_entry", "table_interval"):
            return self.graph.leaf("number", 1.0)
        if type(operation) is Solved and operation.method is not Method.SYSTEM:
            return self._result(operation, operands)
        return self.graph.apply(operation, *operands)

    def _outputs(self, body: Body, unknowns: Sequence[Node], operands: Sequence[Node]) -> list[Node]:
        own, leaves, outputs = body.nodes()
        new = self._redrawn(ancestors(outputs), dict(zip(own + leaves, [*unknowns, *operands], strict=False)))
        return [new[output] for output in outputs]

    def _largest_in(self, initial: list[Node]) -> Node | None:
        script, nodes = self._script, ancestors(initial)
        sizes = [abs(script.read(CONSTANT, node.value)) for node in nodes if node.operation == "constant"]
        sizes += [script.value(abs(node.value)) for node in nodes if node.operation == "number" and node.value]
        return self.graph.leaf("drawn", reduce(Value.most, sizes)) if sizes else None

    def _states(self, name: Any, operands: Sequence[Node], time: Node) -> Node:
        """Which of them are measured is not known, so it is their sum."""
        if (key := (name.body, *operands)) not in self._unknowns:
            states = self._unknowns[key] = [self._unknown() for _ in range(name.values)]
            outputs = self._outputs(name.body, [time, *states], operands)
            if self._pooled and (largest := self._largest_in(outputs[len(states) :])):
                states[:] = [largest] * len(states)
                outputs = self._outputs(name.body, [time, *states], operands)
            for state, slope, initial in zip(states, outputs, outputs[len(states) :], strict=False):
                self._sums += [state + slope * time / self._lifetimes, state + initial]
        return reduce(Node.__add__, self._unknowns[key])

    def _result(self, name: Solved, operands: list[Node]) -> Node:
        """The equations of a root are in the graph already, in the step that follows it."""
        if name.method in EQUATIONS:
            return self._states(name, operands[:-1], operands[-1])
        if name.method is Method.INTEGRAL:
            return self._outputs(name.body, [self.graph.leaf("number", 0.5)], operands)[0]
        if name.result >= name.values:
            return self.graph.leaf("number", 0.0)
        return self._unknown() + operands[name.result - name.values]  # and its guess


def sketched_sizes(script: Script, nodes: list[Node], free: int) -> tuple[dict[int, Value], dict[Node, Value]]:
    """As `typical_sizes`; and those of the quantities whose logarithms are free parameters."""
    count, is_first = len(nodes[-1].graph.parameters), script.random() < 0.5
    first, second = (Sketch(script, nodes, count, pooled) for pooled in (False, True))
    own, pooled = (typical_sizes(script, each.nodes, free | -1 << count) for each in (first, second))
    sizes = {index: is_first.choose(size, pooled[index]) for index, size in own.items() if index < count}
    return sizes, {
        node: is_first.choose(own[each.value], pooled[second.stand_ins[node].value])
        for node, each in first.stand_ins.items()
        if node.parameters & free
    }
