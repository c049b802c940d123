"""Expression graphs whose equal subexpressions are one node."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

LEAVES = ("parameter", "constant", "input", "number")
# A value varies from point to point if an operand does; but these always do, and these array operators never.
SPREADS = frozenset({"input", "stored", "carried", "bell"})
REDUCTIONS = frozenset({"item", "inner", "argmax"})

# Under a threshold, the last bit of a value decides the result.
ROUNDINGS = frozenset({"floor", "rint", "remainder"})
THRESHOLDS = frozenset({*ROUNDINGS, "less", "less_equal", "equal", "not_equal"})
KINKS = frozenset({"absolute", "maximum", "minimum", "argmax", "locate"})

# A quick formula is recorded with the function that it stands for: the step's operands are the formula's
# result, and then the function's. Under a threshold the graph takes the function, which is exact where NumPy is.
EXACT_FORMS = {"quick_log10": "log10", "quick_log2": "log2", "quick_power": "float_power"}


class Recipe(NamedTuple):
    """A traced model without its numbers: hashable, picklable, and all that compiling needs.

    A step is an operation and its operands. Operand ``k`` is a parameter if ``0 <= k < count``,
    step ``k - count`` above that, and constant ``~k`` if negative. The steps ``("input", k)`` and
    ``("number", value)`` have no operands.
    """

    parameters: int
    steps: tuple[tuple[Any, ...], ...]
    output: int


def sources(steps: Sequence[tuple[Any, ...]], count: int, indices: Iterable[int]) -> set[int]:
    """These values of a recipe with ``count`` parameters, and all that they are computed from."""
    found = set(indices)
    for index in range(max(found, default=0), count - 1, -1):
        if index in found and steps[index - count][0] not in LEAVES:
            found.update(steps[index - count][1:])
    return found


def _under_thresholds(recipe: Recipe) -> set[int]:
    """The values that reach a threshold. The test for NaN, ``a != a``, is none."""
    tested = (operands for name, *operands in recipe.steps if name in THRESHOLDS and operands[:1] != operands[1:])
    return sources(recipe.steps, recipe.parameters, (index for operands in tested for index in operands))


def _binary(operation: str, reflected: bool = False) -> Callable[[Node, Any], Node]:
    if reflected:
        return lambda self, other: self.graph.apply(operation, other, self)
    return lambda self, other: self.graph.apply(operation, self, other)


class Node:
    """One operation. ``order`` sorts operands before their users."""

    __slots__ = ("graph", "operands", "operation", "order", "parameters", "value", "varies")

    def __init__(self, graph: Graph, operation: str, operands: tuple[Node, ...], value: Any) -> None:
        self.graph, self.operation, self.operands, self.value = graph, operation, operands, value
        self.order = len(graph.nodes)
        self.varies: bool = operation in SPREADS or (
            operation not in REDUCTIONS and any(operand.varies for operand in operands)
        )
        self.parameters: int = 1 << value if operation == "parameter" else 0  # a bit for each that it uses
        for operand in operands:
            self.parameters |= operand.parameters

    __add__, __radd__ = _binary("add"), _binary("add", True)
    __sub__, __rsub__ = _binary("subtract"), _binary("subtract", True)
    __mul__, __rmul__ = _binary("multiply"), _binary("multiply", True)
    __truediv__, __rtruediv__ = _binary("divide"), _binary("divide", True)

    def __neg__(self) -> Node:
        return self.graph.apply("negative", self)

    def then(self, operation: str, *others: Any) -> Node:
        return self.graph.apply(operation, self, *others)

    def is_number(self, value: float) -> bool:
        return self.operation == "number" and self.value == value


class Graph:
    """The nodes of one model, and of whatever is derived from it."""

    def __init__(self, recipe: Recipe) -> None:
        self.nodes: dict[tuple[Any, ...], Node] = {}
        self.parameters = [self.leaf("parameter", index) for index in range(recipe.parameters)]
        built, decisive = list(self.parameters), _under_thresholds(recipe)

        def operand(index: int) -> Node:
            return built[index] if index >= 0 else self.leaf("constant", ~index)

        for operation, *rest in recipe.steps:
            if operation in LEAVES:
                built.append(self.leaf(operation, rest[0]))
                continue
            operands = [operand(index) for index in rest]
            exact = len(built) in decisive
            # The C library's power is slow, and a value that moves with a parameter is not at a threshold for long.
            if operation.endswith("power") and any(node.varies for node in operands):
                exact = exact and not any(node.parameters for node in operands)
            if operation in EXACT_FORMS:
                built.append(self.apply(EXACT_FORMS[operation], *operands[1:]) if exact else operands[0])
            else:
                built.append(self.apply("float_power" if exact and operation == "power" else operation, *operands))
        self.values, self.output = built, operand(recipe.output)

    def leaf(self, operation: str, value: Any) -> Node:
        return self._intern(operation, (), value)

    def apply(self, operation: str, *operands: Any) -> Node:
        nodes = tuple(item if isinstance(item, Node) else self.leaf("number", float(item)) for item in operands)
        if operation == "multiply" and (nodes[0].is_number(1) or nodes[1].is_number(1)):
            return nodes[nodes[0].is_number(1)]
        return self._intern(operation, nodes, None)

    def _intern(self, operation: str, operands: tuple[Node, ...], value: Any) -> Node:
        key = (operation, operands, value)
        if key not in self.nodes:
            self.nodes[key] = Node(self, operation, operands, value)
        return self.nodes[key]


def ancestors(outputs: Iterable[Node]) -> list[Node]:
    """The outputs and all that they are computed from, operands first."""
    seen = set(outputs)
    pending = list(seen)
    while pending:
        for operand in pending.pop().operands:
            if operand not in seen:
                seen.add(operand)
                pending.append(operand)
    return sorted(seen, key=lambda node: node.order)
