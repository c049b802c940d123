"""The places at which a body jumps or bends as its unknowns move, and the same body with each of them held.

A comparison, a `floor` or the interval of a table is a *switch*, and its value a *mode*. A held body reads the modes
as leaves, and so is smooth. Its *gaps* are positive for as long as the modes are the true ones.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from .nodes import Node, ancestors

MODE = "mode"
JUMPS = ("less", "less_equal", "floor", "table_interval")


class Held(NamedTuple):
    outputs: list[Node]
    switches: list[Node]  # the true value of each mode
    gaps: list[Node]
    timed: int  # how many of the first gaps depend on no unknown but the first


def _with_switches_shown(node: Node, operands: list[Node], bends: bool) -> Node:
    """The same step on other operands. Unless ``bends``, a mere kink is left to the control of the step's error."""
    operation, a, b = node.operation, operands[0], operands[-1]
    if operation == "remainder":
        return a - b * (a / b).then("floor")
    if operation == "rint":
        return (a + 0.5).then("floor")
    if operation == "copysign":
        return b.then("less", 0).then("where", -1, 1) * a.then("absolute")
    if bends and operation == "absolute":
        return a.then("less", 0).then("where", -a, a)
    if bends and operation in ("maximum", "minimum"):
        return a.then("less", b).then("where", *((b, a) if operation == "maximum" else (a, b)))
    return node.graph.apply(operation, *operands)


def _gaps_of(operation: str, mode: Node, a: Node, b: Any = None) -> list[Node]:
    if operation == "floor":
        return [a - mode, mode + 1 - a]
    if operation == "table_interval":
        return [b - a.then("table_entry", mode), a.then("table_entry", mode + 1) - b]
    return [mode.then("where", b - a, a - b)]


def held(outputs: list[Node], unknowns: int) -> Held:
    """The unknowns are that many of the graph's first parameters. The first of them is the time."""
    every = (1 << unknowns) - 1
    shown: dict[Node, Node] = {}
    for node in ancestors(outputs):
        operands, reach = [shown[each] for each in node.operands], node.parameters & every
        shown[node] = _with_switches_shown(node, operands, reach == 1) if operands and reach else node
    smooth, switches, gaps = dict[Node, Node](), list[Node](), (list[Node](), list[Node]())
    for node in ancestors(shown[each] for each in outputs):
        operands, reach = [smooth[each] for each in node.operands], node.parameters & every
        if reach and node.operation in JUMPS:
            smooth[node] = node.graph.leaf(MODE, len(switches))
            gaps[reach > 1].extend(_gaps_of(node.operation, smooth[node], *operands))
            switches.append(node)
        else:
            smooth[node] = node.graph.apply(node.operation, *operands) if operands else node
    return Held([smooth[shown[each]] for each in outputs], switches, gaps[0] + gaps[1], len(gaps[0]))
