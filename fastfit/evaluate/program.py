"""A model's graph with its kernels, each compiled when first needed."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from ctypes import addressof
from functools import cached_property, lru_cache, reduce
from itertools import chain, combinations, starmap
from operator import or_
from typing import Any
from weakref import WeakValueDictionary

from ..compiler.cache import load
from ..compiler.loader import Library
from ..graph.derivatives import gradient
from ..graph.linearity import is_linear
from ..graph.nodes import Graph, Node, Recipe, ancestors
from ..graph.operations import OPERATIONS
from ..graph.parts import amplitudes_of, bits_of, has_added_wave, is_periodic, nonlinear_parameters, phases_of
from ..graph.regression import RegressionRecipe
from ..graph.subgraphs import EQUATIONS, Method, methods_in
from ..graph.symmetry import magnitudes, sign_symmetries
from ..graph.twins import Twin, twins_of
from ..kernels.entries import entry_address
from ..records.capacity import MAX_PARAMETERS
from ..records.integration import TOLERANCE
from ..records.layouts import Anatomy
from ..records.structures import matrix_of
from .exact_calls import Confirmations

# The relative noise that an adaptive solver leaves in the values. A root has none but rounding.
VALUE_ERRORS = {Method.INTEGRAL: 1e-12} | dict.fromkeys(EQUATIONS, TOLERANCE)
BARE = ("bare", "bare across")
Rows = Iterable[list[float]]


def _row_of_twins(first: Twin, second: Twin) -> list[float]:
    pairs = zip(first.parameters + first.constants, second.parameters + second.constants, strict=True)
    return [first.keys, len(first.parameters), len(first.constants), *(first.share or (-1, -1)), *chain(*pairs)]


def new_anatomy(
    count: int, scales: Iterable[int], periodic: bool, phases: int, twins: Iterable[tuple[Twin, Twin]], votes: Rows = ()
) -> Anatomy:
    """``scales`` and ``phases`` are bits. It keeps the matrices that it points to."""
    amplitudes = (bits_of(mask, count) for mask in scales)
    tables = [matrix_of(rows) for rows in (votes, starmap(_row_of_twins, twins), amplitudes)]
    anatomy: Any = Anatomy(*tables, periodic, phases % 2**63)
    anatomy.held = tables
    return anatomy  # type: ignore[no-any-return]


class Program:
    """Everything that follows from the shape of a graph, whatever its numbers."""

    def __init__(self, recipe: Recipe) -> None:
        self.recipe = recipe
        self.count = recipe.parameters
        # Nanoseconds for a point, roughly. It sizes the pieces of work, and must not depend on the machine.
        functions = sum(OPERATIONS[step[0]].effort for step in recipe.steps if step[0] in OPERATIONS)
        self.effort = 1 + len(recipe.steps) // 2 + functions + self.count**2 // 8
        self.verified: set[Any] = set()  # the code objects that were found to agree with it
        methods = methods_in(recipe.steps)
        self.solves, self.integrates = bool(methods), not methods.isdisjoint(EQUATIONS)
        self.value_error = max((VALUE_ERRORS.get(each, 0.0) for each in methods), default=0.0)
        self.confirmations = Confirmations()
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
    def periodic(self) -> bool:
        return is_periodic(self.nodes)

    def _votes(self) -> Iterator[list[float]]:
        """For each sign symmetry, as `choose_signs` reads it. An amplitude counts less, and a phase hardly at all."""
        positive, nonlinear = magnitudes(self.nodes), nonlinear_parameters(self.nodes)
        kinds = ((positive, -1.0), (phases_of(self.nodes), 0.05), (nonlinear, 1.0), (-1, 0.9))
        weights = [next(weight for mask, weight in kinds if mask >> j & 1) for j in range(self.count)]
        return ([weight * (mask >> j & 1) for j, weight in enumerate(weights)] for mask in sign_symmetries(self.nodes))

    @cached_property
    def symmetries(self) -> int:
        """The address of its `Anatomy`."""
        scales = amplitudes_of(self.nodes) or [0] * has_added_wave(self.nodes)
        pairs = (mask for mask in scales if mask.bit_count() > 1)  # of a sine and a cosine
        phases = reduce(or_, pairs, phases_of(self.nodes, scaled=True))
        twins = (pair for alike in twins_of(self.nodes) for pair in combinations(alike, 2))
        self._anatomy = new_anatomy(self.count, scales, self.periodic, phases, twins, self._votes())
        return addressof(self._anatomy)

    def outputs(self) -> tuple[Node, list[Node]]:
        """The value and its derivatives, on a graph of their own."""
        graph = Graph(self.recipe)
        return graph.output, gradient(graph.output, graph.parameters)

    def kernel(self, variant: Any = "full") -> int:
        """The address of a kernel.

        ``"full"`` gives values and the Jacobian, ``"across"`` the same for a fit in each lane, those of `BARE` the same
        without weights or guards, ``"values"`` values alone, and ``"extended"`` the gradient in twice the precision.
        A tuple says which inputs have errors, as `orthogonal_kernel` takes it.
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
            return model_kernel(value, [] if variant == "values" else slopes, self.count, variant)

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


class RegressionProgram(Program):
    """A sum of columns. Its usual kernels loop over them; ``"centered"`` counts each parameter from a constant."""

    LOOPED = ("full", "values", "centered", "extended")

    def is_linear(self, free: int) -> bool:
        return True

    @cached_property
    def symmetries(self) -> int:
        self._anatomy = Anatomy()
        return addressof(self._anatomy)

    def kernel(self, variant: Any = "full") -> int:
        if variant in self.LOOPED:
            return entry_address(f"regression_{variant}")
        if variant in BARE:
            return 0
        if self.count > MAX_PARAMETERS:
            raise ValueError(f"sigma_x is limited to {MAX_PARAMETERS} parameters, and the model has {self.count}")
        return super().kernel(variant)


_in_use: WeakValueDictionary[Recipe, Program] = WeakValueDictionary()


@lru_cache(maxsize=512)
def program_for(recipe: Recipe) -> Program:
    """The same one for as long as anything holds it, since it knows which functions have been compared with it."""
    kind = RegressionProgram if type(recipe) is RegressionRecipe else Program
    return _in_use.get(recipe) or _in_use.setdefault(recipe, kind(recipe))


@lru_cache(maxsize=64)
def table_program(count: int) -> Program:
    return TableProgram(Recipe(count, (("input", count),), count))
