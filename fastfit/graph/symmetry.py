"""The sets of parameters whose signs can be reversed together without changing a model.

A node changes sign under a reversal if an odd number of the parameters in its *character* are
reversed. A sum needs equal signs, and most functions an unchanged one. Each such need is a linear
equation modulo 2, and the symmetries are the solutions of all of them.
"""

from __future__ import annotations

from .nodes import Node

EVEN = frozenset({"square", "absolute", "cos", "j0", "hypot"})
ODD = frozenset({"negative", "sin", "tanh", "arcsin", "arctan", "arcsinh", "arctanh", "erf", "cbrt", "j1", "rint"})


def sign_symmetries(nodes: list[Node]) -> list[int]:
    """A basis of the symmetries of the last node, each as a bit mask of parameters."""
    characters: dict[Node, int] = {}
    equations: dict[int, int] = {}  # by their lowest bit, in reduced form

    def require(mask: int) -> None:
        for pivot, equation in equations.items():
            mask ^= equation if mask & pivot else 0
        if mask:
            for pivot, equation in equations.items():
                equations[pivot] ^= mask if equation & mask & -mask else 0
            equations[mask & -mask] = mask

    for node in nodes:
        operation, given = node.operation, [characters[operand] for operand in node.operands]
        character = node.parameters if operation == "parameter" else 0
        if operation in ("multiply", "divide"):
            character = given[0] ^ given[1]
        elif operation in ("add", "subtract"):
            require(given[0] ^ given[1])
            character = given[0]
        elif operation in ODD:
            character = given[0]
        elif operation not in EVEN:
            for mask in given:
                require(mask)
        characters[node] = character
    require(characters[nodes[-1]])

    used = nodes[-1].parameters
    free = [1 << bit for bit in range(used.bit_length()) if used >> bit & 1 and 1 << bit not in equations]
    return [bit | sum(pivot for pivot, equation in equations.items() if equation & bit) for bit in free]


def magnitudes(nodes: list[Node]) -> int:
    """The parameters that are used only through their absolute value."""
    signed = 0
    for node in nodes:
        for operand in node.operands:
            if operand.operation == "parameter" and node.operation != "absolute":
                signed |= operand.parameters
    return nodes[-1].parameters & ~signed if len(nodes) > 1 else 0
