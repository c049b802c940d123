"""The parts that a model is made of: their amplitudes, and which of them are interchangeable."""

from __future__ import annotations

from functools import reduce
from operator import or_
from typing import Any, NamedTuple

from .linearity import ADDITIVE, factor_places
from .nodes import Node, ancestors
from .summations import Summation

LARGEST_TWIN = 200  # nodes of a part that is compared with others
PERIODIC = ("sin", "cos")
SIGNS = {"add": (1, 1), "subtract": (1, -1), "negative": (-1,)}
PRODUCTS: dict[str, tuple[int, ...]] = {"multiply": (1, 1), "divide": (1, -1)}


class Share(NamedTuple):
    """A parameter that weighs one part, while its rest weighs another: ``f*a + (1 - f)*b``."""

    parameter: int
    whole: int  # the number of that constant


class Twin(NamedTuple):
    """One of several parts of the same shape. The lists of two twins pair up."""

    parameters: list[int]  # its own, and first those by which twins are sorted: positions, then other nonlinear ones
    keys: int  # the number of those
    constants: list[int]  # twins are interchangeable only while these have equal values
    share: Share | None  # by which the two divide a whole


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


def _own_parameters(term: Node, inside: set[Node], users: dict[Node, list[Node]]) -> int:
    """Those that reach the model's value through this term alone."""
    shared = 0
    for node in inside - {term}:
        shared |= 0 if inside.issuperset(users[node]) else node.parameters
    return term.parameters & ~shared if len(users[term]) == 1 else 0


def _shape(
    node: Node, own: int, parameters: list[int], constants: list[int], known: dict[Node, int], steps: list[Any]
) -> int:
    """Add a node to the steps, with its own parameters and its constants numbered as they are met."""
    if node not in known:
        operands = tuple(_shape(each, own, parameters, constants, known, steps) for each in node.operands)
        listed = constants if node.operation == "constant" else parameters if node.parameters & own else None
        if listed is not None and not operands:
            listed.append(node.value)
        known[node] = len(steps)
        steps.append((node.operation, operands or (node.value if listed is None else None)))
    return known[node]


def _only_way(node: Node, users: dict[Node, list[Node]]) -> set[Node]:
    """The node, and those that follow for as long as each has one user."""
    way = {node}
    while len(users[node]) == 1:
        way.add(node := users[node][0])
    return way


def _shares(nodes: list[Node], users: dict[Node, list[Node]]) -> dict[Node, tuple[Node, Share]]:
    """For each node through which alone a share or its rest acts: which of the two that is."""
    shares = {}
    for rest in nodes:
        if rest.operation == "subtract" and [each.operation for each in rest.operands] == ["constant", "parameter"]:
            whole, parameter = rest.operands
            if len(others := [user for user in users[parameter] if user is not rest]) == 1:
                share, own, its = Share(parameter.value, whole.value), *(_only_way(n, users) for n in (*others, rest))
                shares |= dict.fromkeys(own - its, (parameter, share)) | dict.fromkeys(its - own, (rest, share))
    return shares


def _twin(
    term: Node, nonlinear: int, users: dict[Node, list[Node]], weight: Node | None = None, share: Share | None = None
) -> tuple[Any, Twin] | None:
    """Its shape, and its lists. A share and its rest have the same shape."""
    inside = set(ancestors([term]))
    if len(inside) > LARGEST_TWIN or not (own := _own_parameters(term, inside, users)) & nonlinear:
        return None
    parameters, constants, steps, positions = list[int](), list[int](), list[Any]([share]), 0
    _shape(term, own, parameters, constants, {weight: 0} if weight else {}, steps)
    for node in inside:
        if node.operation in SIGNS and any(each.varies and not each.parameters for each in node.operands):
            positions |= node.parameters
    parameters.sort(key=lambda index: (not nonlinear >> index & 1, not positions >> index & 1))
    return tuple(steps), Twin(parameters, (own & nonlinear).bit_count(), constants, share)


def twins_of(nodes: list[Node]) -> list[list[Twin]]:
    """The sets of terms of a sum, or factors of a product, that can change places."""
    users, nonlinear, sets = users_of(nodes), nonlinear_parameters(nodes), dict[Any, list[Twin]]()
    shares = _shares(nodes, users)
    for root in nodes if nonlinear.bit_count() > 1 else ():
        rules = SIGNS if root.operation in SIGNS else PRODUCTS
        if root.operation in rules and not (len(users[root]) == 1 and users[root][0].operation in rules):
            for term, sign in terms_of(root, rules, users):
                if twin := _twin(term, nonlinear, users, *shares.get(term, ())):
                    sets.setdefault((root, sign, twin[0]), []).append(twin[1])
    return [sorted(twins) for twins in sets.values() if len(twins) > 1]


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
