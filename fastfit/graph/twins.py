"""Parts of a model that can change places."""

from __future__ import annotations

from typing import Any, NamedTuple

from .nodes import Node, ancestors
from .parts import PRODUCTS, SIGNS, nonlinear_parameters, terms_of, users_of

LARGEST_TWIN = 200  # nodes of a part that is compared with others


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
    shares: dict[Node, tuple[Node, Share]] = {}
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
