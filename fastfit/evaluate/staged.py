"""A compiled model whose points are coupled. It stores the Jacobian of one curve, and of each stage on the way."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

from ..graph.array_operators import ARRAYS, LOOP, OPERATORS, STORED, pointwise_part
from ..graph.nodes import Graph, Node, Recipe, ancestors
from ..graph.operations import OPERATIONS
from ..graph.refusals import Untraceable
from ..graph.schedule import FETCH, Stage, stages_of
from ..graph.subgraphs import Solved
from ..graph.tangents import staged_gradient
from ..records.staging import MARGIN, array_room, head_size
from .program import BARE, Program

MOST_STORED = 1 << 25  # floats in a workspace, of which each thread has one: 256 MB
LONGEST_PASS = 100_000_000  # rough nanoseconds. Nothing can interrupt a pass, and NumPy is little slower on so much
TOO_LARGE = (
    f"its points are coupled, and their arrays with their derivatives would take more than {8 * MOST_STORED >> 20} MB, "
    "or a pass more than about 0.1 s"
)
UNEQUAL = "it combines arrays of different shapes, whose points are coupled"
SERIAL = 4  # times the effort of a point in a vector, that of one in a recursion


class Needs(NamedTuple):
    """What a staged model takes for given sizes: floats, as in `Staging`, and rough nanoseconds for a pass."""

    spare: int
    room: int
    effort: int
    lengths: tuple[tuple[int, int], ...]  # each input that is read, and the size that it must have


def _sizes_agree(stage: Stage) -> bool:
    """Whether a sweep reads only arrays of its own size."""
    read = pointwise_part(stage.results()) if stage.is_sweep else ()
    return all(node.operands[-1] is stage.size for node in read if node.operation in ARRAYS)


def _effort(stage: Stage, size_of: Callable[[Node], int]) -> float:
    node = stage.nodes[0]
    size = size_of(node) if node.operation in ARRAYS else 1
    if not stage.is_sweep:
        operator = OPERATORS[node.operation]
        solvers = sum(OPERATIONS[each.operation].effort for each in node.operands if type(each.operation) is Solved)
        return solvers + operator.effort(size, *map(size_of, node.operands[: operator.arrays]))
    steps = [OPERATIONS[each.operation] for each in pointwise_part(stage.results()) if each.operation in OPERATIONS]
    return size * (len(stage.nodes) / 4 + sum(0.25 + step.effort for step in steps)) * SERIAL ** (stage.kind == LOOP)


class StagedProgram(Program):
    """The output of its recipe is an array. It has the variants ``"full"`` and ``"values"``."""

    def __reduce__(self) -> tuple[Any, ...]:
        return staged_program, (self.recipe,)

    @cached_property
    def nodes(self) -> list[Node]:
        curve = Graph(self.recipe).output
        return ancestors([curve.operands[0] if curve.operation == STORED else curve])

    def outputs(self) -> tuple[Node, list[Node]]:
        graph = Graph(self.recipe)
        return graph.output, staged_gradient(graph.output, graph.parameters)

    def kernel(self, variant: Any = "full") -> int:
        return 0 if variant in ("extended", *BARE) else super().kernel(variant)

    def _compiler(self, variant: Any) -> Callable[[], bytes]:
        def compile_kernel() -> bytes:
            from ..compiler.staged_kernel import staged_kernel

            value, slopes = self.outputs()
            return staged_kernel(value, {"full": slopes, "values": []}[variant], self.count)

        return compile_kernel

    @cached_property
    def _schedules(self) -> list[list[Stage]]:
        """Those of both variants, which share a workspace."""
        value, slopes = self.outputs()
        return [stages_of([value, *slopes]), stages_of([value])]

    @cached_property
    def _size_places(self) -> list[int]:
        """The constants that are sizes."""
        return sorted({stage.size.value for stage in self._schedules[0] if stage.size is not None})

    def needs(self, constants: Sequence[float]) -> Needs:
        """Raises `Untraceable` past the limits."""
        return _needs(self, *[int(constants[place]) for place in self._size_places])


@lru_cache(maxsize=512)
def _needs(program: StagedProgram, *given: int) -> Needs:
    sizes, stages = dict(zip(program._size_places, given, strict=True)), program._schedules[0]

    def size_of(array: Node) -> int:
        return sizes[array.operands[-1].value]

    def floats(stages: list[Stage]) -> int:
        arrays = Counter(size_of(node) for stage in stages if stage.size is not None for node in stage.nodes)
        return sum(number * array_room(size) for size, number in arrays.items())

    convolved = [node for stage in stages if stage.kind == "convolve" for node in stage.nodes[0].operands[:2]]
    spare = array_room(max(map(size_of, convolved), default=0) + 2 * MARGIN)
    room = head_size(program.count) + spare + max(map(floats, program._schedules))
    effort = sum(_effort(stage, size_of) for stage in stages)
    if not all(map(_sizes_agree, stages)):
        raise Untraceable(UNEQUAL)
    if room > MOST_STORED or effort > LONGEST_PASS:
        raise Untraceable(TOO_LARGE)
    fetched = [stage.nodes[0] for stage in stages if stage.kind == FETCH]
    return Needs(spare, room, int(effort), tuple((node.operands[0].value, size_of(node)) for node in fetched))


@lru_cache(maxsize=512)
def staged_program(recipe: Recipe) -> StagedProgram:
    return StagedProgram(recipe)
