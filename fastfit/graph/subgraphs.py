"""Operations that a solver computes from one of the model's functions: integrals, roots and trajectories.

That function is a *body*, a graph of its own. An operation's name stands for the body too, so that a recipe is still
all that compiling needs.
"""

from __future__ import annotations

import hashlib
from collections.abc import Iterable
from enum import Enum
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

from ..records.integration import SEEDS
from .nodes import Graph, Node, Recipe
from .operations import OPERATIONS, Operation

BY_SOLVER = "solver"  # which `compiler.emission` calls on
SLOPES_IN_A_STEP = 15


class Method(Enum):
    """With the operands that follow the body's own, and the results."""

    INTEGRAL = "from 0 to 1: none; it, and its derivative by each moving operand"
    BRACKETED = "a root: the ends of an interval; it, and the reciprocal of the slope there"
    NEWTON = "a root of several functions: a guess; it, and the inverse of their Jacobian there"
    SYSTEM = "an initial value problem: its limits; the address of its `System`, for an array operator"
    FLOW = "its solution at one time: the limits and that time; the states, each of their derivatives, and their slopes"


EQUATIONS = (Method.SYSTEM, Method.FLOW)
# How often a body is computed for a point, roughly. The first three do several points at a time.
CALLS = {Method.INTEGRAL: 30, Method.BRACKETED: 3, Method.NEWTON: 3, Method.SYSTEM: 6000, Method.FLOW: 200}


class Body(NamedTuple):
    """Its values are numbered as those of a `Recipe` whose parameters are the unknowns and then the operands.

    The unknowns of an initial value problem are the time and the states, and its outputs the slopes and then the
    initial values.
    """

    unknowns: int
    operands: int
    moving: int  # how many of the first operands are differentiated by
    steps: tuple[tuple[Any, ...], ...]
    outputs: tuple[int, ...]

    def nodes(self) -> tuple[list[Node], list[Node], list[Node]]:
        """The unknowns, the operands and the outputs, on a graph of their own."""
        graph = Graph(Recipe(self.unknowns + self.operands, self.steps, 0))
        leaves = graph.parameters
        return leaves[: self.unknowns], leaves[self.unknowns :], [graph.values[index] for index in self.outputs]

    @property
    def effort(self) -> int:
        """Rough nanoseconds for its outputs with their derivatives."""
        functions = sum(OPERATIONS[step[0]].effort for step in self.steps if step[0] in OPERATIONS)
        return 10 + 2 * len(self.outputs) + len(self.steps) // 2 + 3 * functions


@lru_cache(maxsize=512)
def digest_of(body: Body) -> str:
    return hashlib.sha256(repr(tuple(body)).encode()).hexdigest()[:32]


class Solved(str):
    """The name of one result of a solver."""

    method: Method
    body: Body
    result: int

    def __new__(cls, method: Method, body: Body, result: int = 0) -> Solved:
        name = super().__new__(cls, f"{method.name.lower()} {digest_of(body)} {result}")
        name.method, name.body, name.result = method, body, result
        if name not in OPERATIONS:
            has_partials = method in (Method.INTEGRAL, Method.FLOW) and result < name.values
            OPERATIONS[name] = Operation(BY_SOLVER, name._partials if has_partials else None, name._effort())
        return name

    def __reduce__(self) -> tuple[Any, ...]:
        return Solved, (self.method, self.body, self.result)

    @cached_property
    def values(self) -> int:
        """How many of the results are the solution itself."""
        return self.body.unknowns - (self.method in EQUATIONS)

    def _effort(self) -> int:
        """The results share their work, which the first of them bears."""
        groups = -(-self.body.moving // SEEDS) if self.method in EQUATIONS else 1
        return (self.result < self.values) * CALLS[self.method] * self.body.effort * max(groups, 1)

    def _partials(self, result: Node, *operands: Node) -> tuple[Node | None, ...]:
        def plane(number: int) -> Node:
            return result.graph.apply(Solved(self.method, self.body, self.result + number * self.values), *operands)

        partials: list[Node | None] = [None] * len(operands)
        partials[: self.body.moving] = map(plane, range(1, self.body.moving + 1))
        if self.method is Method.FLOW:
            partials[-1] = plane(self.body.moving + 1)
        return tuple(partials)


def methods_in(steps: Iterable[tuple[Any, ...]]) -> frozenset[Method]:
    """Those that any of the steps calls on, in its body too."""
    names = {step[0] for step in steps if type(step[0]) is Solved}
    return frozenset(name.method for name in names).union(*(methods_in(name.body.steps) for name in names))
