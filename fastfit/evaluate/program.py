"""A model's graph with its kernels, each compiled when first needed."""

from __future__ import annotations

from array import array
from collections.abc import Callable
from functools import cached_property, lru_cache
from typing import Any

from ..compiler.cache import load
from ..compiler.loader import Library
from ..graph.derivatives import gradient
from ..graph.linearity import is_linear
from ..graph.nodes import Graph, Node, Recipe, ancestors
from ..graph.operations import OPERATIONS
from ..graph.symmetry import magnitudes, sign_symmetries


class Program:
    """Everything that follows from the shape of a graph, whatever its numbers."""

    def __init__(self, recipe: Recipe) -> None:
        self.recipe = recipe
        self.count = recipe.parameters
        # Nanoseconds for a point, roughly. It sizes the pieces of work, and must not depend on the machine.
        functions = sum(OPERATIONS[step[0]].effort for step in recipe.steps if step[0] in OPERATIONS)
        self.effort = 1 + len(recipe.steps) // 2 + functions + self.count**2 // 8
        self.verified: set[Any] = set()  # the code objects that were found to agree with it
        self._libraries: list[Library] = []
        self._addresses: dict[Any, int] = {}
        self._linear: dict[int, bool] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return program_for, (self.recipe,)

    @cached_property
    def nodes(self) -> list[Node]:
        """The nodes that the value needs, the value last."""
        return ancestors([Graph(self.recipe).output])

    def is_linear(self, free: int) -> bool:
        if free not in self._linear:
            self._linear[free] = is_linear(self.nodes, free)
        return self._linear[free]

    @cached_property
    def symmetries(self) -> int:
        """The address of the sign symmetries, as `choose_signs` reads them. An amplitude's vote counts less."""
        positive, votes = magnitudes(self.nodes), []
        symmetries = sign_symmetries(self.nodes)
        for symmetry in symmetries:
            for bit in (1 << index for index in range(self.count)):
                votes.append(0 if not symmetry & bit else -1 if positive & bit else 0.9 if self.is_linear(bit) else 1)
        self._votes = array("d", [len(symmetries), *votes])
        return self._votes.buffer_info()[0] if symmetries else 0

    def outputs(self) -> tuple[Node, list[Node]]:
        """The value and its derivatives, on a graph of their own."""
        graph = Graph(self.recipe)
        return graph.output, gradient(graph.output, graph.parameters)

    def kernel(self, variant: Any = "full") -> int:
        """The address of a kernel.

        ``"full"`` gives values and the Jacobian, ``"across"`` the same for a fit in each lane,
        ``"values"`` values alone, and ``"extended"`` the gradient in twice the precision. A tuple
        says which inputs have errors, as `orthogonal_kernel` takes it.
        """
        if variant not in self._addresses:
            library = load((type(self).__name__, self.recipe, variant), self._compiler(variant))
            self._libraries.append(library)
            self._addresses[variant] = library.address("run")
        return self._addresses[variant]

    def _compiler(self, variant: Any) -> Callable[[], bytes]:
        def compile_kernel() -> bytes:
            from ..compiler.model_kernel import model_kernel

            value, slopes = self.outputs()
            if variant == "extended":
                from ..compiler.extended import extended_kernel

                return extended_kernel(value, slopes)
            if isinstance(variant, tuple):
                from ..compiler.orthogonal_kernel import orthogonal_kernel

                return orthogonal_kernel(value, slopes, *variant)
            return model_kernel(value, [] if variant == "values" else slopes, self.count, variant == "across")

        return compile_kernel


class TableProgram(Program):
    """A model whose Jacobian columns and values are its inputs, computed elsewhere."""

    def __reduce__(self) -> tuple[Any, ...]:
        return table_program, (self.count,)

    def is_linear(self, free: int) -> bool:
        return False

    def outputs(self) -> tuple[Node, list[Node]]:
        graph = Graph(self.recipe)
        return graph.output, [graph.leaf("input", index) for index in range(self.count)]


@lru_cache(maxsize=512)
def program_for(recipe: Recipe) -> Program:
    return Program(recipe)


@lru_cache(maxsize=64)
def table_program(count: int) -> Program:
    return TableProgram(Recipe(count, (("input", count),), count))
