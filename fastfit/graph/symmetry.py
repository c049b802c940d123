"""The sets of parameters whose signs can be reversed together without changing a model.

A node changes sign under a reversal if an odd number of the parameters in its *character* are
reversed. A sum needs equal signs, and most functions an unchanged one. Each such need is a linear
equation modulo 2, and the symmetries are the solutions of all of them.
"""

from __future__ import annotations

from functools import reduce
from operator import xor

from .array_operators import linear_operands
from .nodes import Graph, Node, ancestors
from .operations import EVEN, ODD, OPERATIONS
from .summations import Summation


def _character(node: Node, given: list[int]) -> tuple[int, list[int]]:
    """From those of its operands, the node's character and the equations that it needs."""
    if not given:
        return 0, []
    if node.operation in ("multiply", "divide"):
        return given[0] ^ given[1], []
    if node.operation in ("add", "subtract"):
        return given[0], [given[0] ^ given[1]]
    if type(node.operation) is Summation:  # whose term takes its operands, and then its own number
        return _character_of_last(ancestors([Graph(node.operation.term).output]), [*given, 0])
    if places := linear_operands(node):
        return reduce(xor, given[: len(places)]), given[len(places) :]
    parity = OPERATIONS[node.operation].parity if node.operation in OPERATIONS else 0
    return given[0] if parity == ODD else 0, [] if parity in (EVEN, ODD) else given


def _character_of_last(nodes: list[Node], parameters: list[int]) -> tuple[int, list[int]]:
    """The same for a whole graph, from the characters of its parameters."""
    characters, equations = dict[Node, int](), []
    for node in nodes:
        if node.operation == "parameter":
            characters[node] = parameters[node.value]
        else:
            characters[node], needs = _character(node, [characters[operand] for operand in node.operands])
            equations += needs
    return characters[nodes[-1]], equations


def _null_space(equations: list[int], unknowns: int) -> list[int]:
    """A basis of the solutions, by Gauss-Jordan elimination modulo 2."""
    reduced: dict[int, int] = {}  # by their lowest bit
    for mask in equations:
        for pivot, row in reduced.items():
            mask ^= row if mask & pivot else 0
        if lowest := mask & -mask:
            reduced = {pivot: row ^ mask if row & lowest else row for pivot, row in reduced.items()} | {lowest: mask}
    free = [1 << bit for bit in range(unknowns.bit_length()) if unknowns >> bit & 1 and 1 << bit not in reduced]
    return [bit | sum(pivot for pivot, row in reduced.items() if row & bit) for bit in free]


def sign_symmetries(nodes: list[Node]) -> list[int]:
    """A basis of the symmetries of the last node, each as a bit mask of parameters."""
    used = nodes[-1].parameters
    character, equations = _character_of_last(nodes, [1 << index for index in range(used.bit_length())])
    return _null_space([*equations, character], used)


def magnitudes(nodes: list[Node]) -> int:
    """The parameters that are used only through their absolute value."""
    signed = 0
    for node in nodes:
        for operand in node.operands:
            if operand.operation == "parameter" and node.operation != "absolute":
                signed |= operand.parameters
    return nodes[-1].parameters & ~signed if len(nodes) > 1 else 0
