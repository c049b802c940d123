"""The parts that a model is made of: their amplitudes, their shapes and their waves."""

from __future__ import annotations

from functools import reduce
from operator import or_

from .linearity import ADDITIVE, factor_places
from .nodes import Node
from .summations import Summation

PERIODIC = ("sin", "cos")
SIGNS = {"add": (1, 1), "subtract": (1, -1), "negative": (-1,)}
PRODUCTS: dict[str, tuple[int, ...]] = {"multiply": (1, 1), "divide": (1, -1)}


def nonlinear_parameters(nodes: list[Node]) -> int:
    """Those in which the model is not linear even when all the others are held."""
    found = 0
    for node in nodes:
        masks = [operand.parameters for operand in node.operands]
        if factors := len(factor_places(node)):
            found |= reduce(or_, masks[factors:], masks[0] & masks[1] if factors > 1 else 0)
        elif node.operation == "where":
            found |= masks[0]
        elif masks and node.operation not in ADDITIVE:
            found |= node.parameters
    return found


def shaping_parameters(nodes: list[Node]) -> int:
    """Those that reach a curved function of x. The others only mix the shapes, as N and T do in ``T/(1 - T)/N * f``."""
    found = 0
    for node in nodes:
        if node.varies and node.operation not in ADDITIVE:
            curved = node.operands[len(factor_places(node)) :]
            if node.operation == "where" or (node.operation == "divide" and not curved[0].varies):
                curved = node.operands[:1] if node.operation == "where" else ()
            found |= reduce(or_, (operand.parameters for operand in curved), 0)
    return found


def _factors(node: Node, known: dict[Node, int]) -> int:
    """The parameters to which a node is proportional."""
    given = [known[operand] for operand in node.operands]
    if node.operation in SIGNS:
        return given[0] & given[-1]
    if places := factor_places(node):
        return reduce(or_, given[: len(places)])
    return node.parameters * (node.operation == "parameter")


def amplitudes_of(nodes: list[Node]) -> list[int]:
    """For each curved shape, the parameters that scale it, as bits."""
    nonlinear, factors, shapes = nonlinear_parameters(nodes), dict[Node, int](), dict[int, int]()
    for node in nodes:
        factors[node] = _factors(node, factors)
        if node.operation in PRODUCTS and node.varies:
            for bit in (1 << index for index in indices_of(factors[node] & ~nonlinear)):
                shapes[bit] = shapes.get(bit, 0) | node.parameters & nonlinear
    return [sum(bit for bit in shapes if shapes[bit] == shape) for shape in dict.fromkeys(shapes.values()) if shape]


def indices_of(mask: int) -> list[int]:
    return [index for index in range(mask.bit_length()) if mask >> index & 1]


def bits_of(mask: int, count: int) -> list[float]:
    """A 1 or a 0 for each parameter."""
    return [mask >> index & 1 for index in range(count)]


def users_of(nodes: list[Node]) -> dict[Node, list[Node]]:
    users: dict[Node, list[Node]] = {node: [] for node in nodes}
    for node in nodes:
        for operand in node.operands:
            users[operand].append(node)
    return users


def terms_of(root: Node, rules: dict[str, tuple[int, ...]], users: dict[Node, list[Node]]) -> list[tuple[Node, int]]:
    """The terms of a sum with their `SIGNS`, or the factors of a product with their powers, as they were written."""
    found, pending = [], [(root, 1)]
    while pending:
        node, sign = pending.pop()
        if node.operation in rules and (node is root or len(users[node]) == 1):
            pending += [(each, sign * own) for each, own in zip(node.operands, rules[node.operation], strict=True)][
                ::-1
            ]
        else:
            found.append((node, sign))
    return found


def _has_wave(operation: str) -> bool:
    if type(operation) is Summation:
        return any(_has_wave(step[0]) for step in operation.term.steps)
    return operation in (*PERIODIC, "j0", "j1")


def is_periodic(nodes: list[Node]) -> bool:
    """Whether parameters act inside a wave, whose fit has a minimum at each of its side lobes."""
    return any(_has_wave(node.operation) and node.varies and node.parameters for node in nodes)


def has_added_wave(nodes: list[Node]) -> bool:
    """Whether a sine or a cosine that parameters act in is a factor of one term among several."""
    users = users_of(nodes)
    terms = [term for term, _ in terms_of(nodes[-1], SIGNS, users)]
    factors = [factor for term in terms for factor, _ in terms_of(term, PRODUCTS, users)]
    return len(terms) > 1 and any(each.operation in PERIODIC and each.varies and each.parameters for each in factors)


def _passes_on(node: Node, user: Node, scaled: bool) -> bool:
    """Whether a shift of the node is one of its user, the same at every point."""
    if scaled and user.operation in PRODUCTS:
        other = user.operands[user.operands[0] is node]
        return not other.varies and other is not node and (user.operation == "multiply" or user.operands[0] is node)
    return user.operation in SIGNS


def _is_phase(parameter: Node, users: dict[Node, list[Node]], scaled: bool) -> bool:
    """Whether it reaches the model only as a term of the arguments of waves."""
    pending = [parameter]
    while pending:
        node = pending.pop()
        further = [user for user in users[node] if user.operation not in PERIODIC]
        if not users[node] or not all(_passes_on(node, user, scaled) for user in further):
            return False
        pending += further
    return True


def phases_of(nodes: list[Node], scaled: bool = False) -> int:
    """Those in radians; or, if ``scaled``, in any unit, as a delay is."""
    users = users_of(nodes)
    return sum(node.parameters for node in nodes if node.operation == "parameter" and _is_phase(node, users, scaled))
