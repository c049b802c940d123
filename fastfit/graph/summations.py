"""A sum of many like terms, as one operation whose kernel is a loop. Written out, it would take long to compile."""

from __future__ import annotations

from functools import lru_cache
from typing import Any

import numpy as np

from .interpretation import value_by_numpy
from .nodes import Graph, Node, Recipe, ancestors
from .operations import OPERATIONS, Operation
from .tables import Table

BY_LOOP = "loop"  # which `compiler.emission` writes


class Summation(str):
    """The name of such an operation. It spells the term out, so that a recipe is still all that compiling needs.

    The parameters of the ``term`` are the operands, and then the term's number. ``moving`` lists the operands that
    depend on the model's parameters. With ``by``, it is the derivative by that operand.
    """

    term: Recipe
    terms: int
    moving: tuple[int, ...]
    by: int | None

    def __new__(cls, term: Recipe, terms: int, moving: tuple[int, ...], by: int | None = None) -> Summation:
        name = super().__new__(cls, f"sum{(tuple(term), terms, moving, by)}")
        name.term, name.terms, name.moving, name.by = term, terms, moving, by
        if name not in OPERATIONS:
            effort = sum(1 + OPERATIONS[step[0]].effort for step in term.steps if step[0] in OPERATIONS)
            partials = name._partials if by is None else None
            OPERATIONS[name] = Operation(BY_LOOP, partials, terms * effort, by_numpy=name._by_numpy)
        return name

    def __reduce__(self) -> tuple[Any, ...]:
        return Summation, (self.term, self.terms, self.moving, self.by)

    def _partials(self, result: Node, *operands: Node) -> tuple[Node, ...]:
        names = (Summation(self.term, self.terms, self.moving, by) for by in range(len(operands)))
        return tuple(result.graph.apply(name, *operands) for name in names)

    def _by_numpy(self, *operands: Any) -> Any:
        spread = [each if type(each) is Table else np.asarray(each)[..., None] for each in operands]
        return value_by_numpy(self.term, [*spread, np.arange(self.terms)], (), ()).sum(axis=-1)


@lru_cache(maxsize=512)
def sums_a_curve(recipe: Recipe) -> bool:
    """Whether stages would be quicker: a sum takes a curve term by term, or as a stored matrix does at every point."""
    for node in ancestors([Graph(recipe).output]):
        if type(node.operation) is Summation:
            varying = sum(operand.varies << place for place, operand in enumerate(node.operands))
            term = ancestors([Graph(node.operation.term).output])
            at_point = {each.operation for each in term if each.operands and each.parameters & varying}
            if at_point <= {"table_entry", "add", "multiply"}:
                return True
    return False
