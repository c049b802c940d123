"""The kernel of one model: its values, residuals and Jacobian on one block of points."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ..graph.nodes import KINKS, THRESHOLDS, Node, ancestors
from ..graph.operations import OPERATIONS
from ..records.layouts import INPUTS, OBSERVED, Block
from .emission import emit
from .lanes import INTEGER, Lanes, Routine, load, prefetch
from .machine import LANES

LIGHT_EFFORT = 8 if LANES == 8 else 4  # of a function that has registers enough for four vectors side by side


class NodeRoutine(Routine):
    """``run(block)``, which computes nodes of a graph at the block's parameters. The first output is the value."""

    def __init__(self, outputs: Sequence[Node], exact_division: bool = False) -> None:
        super().__init__(1)
        (self.block,) = self.arguments
        self.params, self.constants = (self.field(self.block, Block, name) for name in ("params", "constants"))
        # Multiplying by a reciprocal can be one ulp off, which only a threshold would notice.
        value_nodes = ancestors(outputs[:1])
        self._reciprocals = not exact_division and not any(node.operation in THRESHOLDS for node in value_nodes)
        self._unnudged = set(ancestors(node for node in value_nodes if node.operation in THRESHOLDS | KINKS))
        self._nudge = load(self.builder, self.pointer(self.block, vars(Block)["nudge"].offset // 8), 1)
        self._single: dict[Node, Lanes] = {}
        self.builder.store(INTEGER(0), self.pointer(self.block, vars(Block)["work"].offset // 8, INTEGER))

    def field(self, record: Any, layout: type, name: str) -> Any:
        """The first word of a record's field."""
        return self.integer(record, getattr(layout, name).offset // 8)

    def hoist(self, nodes: Sequence[Node], width: int = 1) -> None:
        """Compute those that are the same at every point once, before the loop, on that many lanes."""
        single = self._single
        for node in (node for node in nodes if node not in single):
            if node.operation == "number":
                single[node] = self.number(node.value, width)
            elif node.operation == "parameter":
                single[node] = load(self.builder, self.pointer(self.params, node.value * width), width)
            elif node.operation == "constant":
                single[node] = load(self.builder, self.pointer(self.constants, node.value), 1).shuffle([0] * width)
            elif not node.varies:
                single[node] = self._apply(node, single)
        for node in nodes:
            if node.varies and node.operation == "divide" and node.operands[1] in single:
                self._inverse(single[node.operands[1]])

    def use_width(self, width: int) -> None:
        """Work on that many points at a time from here on."""

        def widened(value: Lanes) -> Lanes:
            return value.shuffle([lane % value.width for lane in range(width)])

        self._width, self._common = width, {node: widened(value) for node, value in self._single.items()}
        for node, value in self._single.items():
            if "inverse" in value.derived:
                self._common[node].derived["inverse"] = widened(value.derived["inverse"])

    @staticmethod
    def _inverse(value: Lanes) -> Lanes:
        if "inverse" not in value.derived:
            value.derived["inverse"] = 1 / value
        return value.derived["inverse"]

    def _is_nudged(self, node: Node) -> bool:
        """Rounding is noise only in what changes with the parameters. Before a kink, a nudge could be a jump."""
        changing = node if node.operation in ("add", "subtract") else node.operands[0]
        return bool(changing.parameters) and node not in self._unnudged

    def _apply(self, node: Node, values: dict[Node, Lanes]) -> Lanes:
        operands = [values[operand] for operand in node.operands]
        if node.operation == "divide" and node.operands[0].is_number(1):
            return self._inverse(operands[1])
        if node.operation == "divide" and node.varies and self._reciprocals:
            return operands[0] * self._inverse(operands[1])
        if node.operation in ("add", "subtract", "log", "power") and self._is_nudged(node):
            nudge = self._nudge.shuffle([0] * operands[0].width)
            if node.operation in ("add", "subtract"):  # which costs no more than the sum alone
                return operands[0].fma(nudge, operands[1] if node.operation == "add" else -operands[1])
            operands[0] = operands[0].derived.setdefault("nudged", operands[0] * nudge)  # a power has its log already
        return emit(node.operation, operands)


class BlockRoutine(NodeRoutine):
    """It evaluates a pointwise graph at the block's points.

    ``across`` gives each lane parameters of its own, which then lie in memory as a vector each.
    """

    def __init__(self, outputs: Sequence[Node], exact_division: bool = False, across: bool = False) -> None:
        super().__init__(outputs, exact_division)
        self.size, self._sources, self._weights, self._rows = (
            self.field(self.block, Block, name) for name in ("size", "sources", "weights", "rows")
        )
        self._stride = self.integer(self.block, vars(Block)["rows"].offset // 8 + 2)
        nodes = ancestors(outputs)
        self._addresses = {
            column: self.integer(self._sources, column)
            for column in (OBSERVED, *(INPUTS + node.value for node in nodes if node.operation == "input"))
        }
        self.hoist(nodes, LANES if across else 1)
        self.use_width(LANES)

    def column(self, column: int, point: Any) -> Lanes:
        address = self._addresses[column] if column in self._addresses else self.integer(self._sources, column)
        return load(self.builder, self.pointer(address, point), self._width)

    def prefetch(self, point: Any) -> None:
        """Let the same points of the next block travel from memory while these are worked on."""
        for address in self._addresses.values():
            for offset in range(0, self._width, 8):
                later = self.builder.add(self.builder.add(point, self.size), INTEGER(offset))
                prefetch(self.builder, self.pointer(address, later))

    def weight(self, point: Any) -> Lanes:
        return load(self.builder, self.pointer(self._weights, point), self._width)

    def evaluate(self, outputs: Sequence[Node], point: Any, moved: dict[int, Lanes] | None = None) -> list[Lanes]:
        """The outputs at one vector of points, with the inputs in ``moved`` replaced."""
        values = dict(self._common)
        for node in ancestors(outputs):
            if node.operation == "input":
                given = (moved or {}).get(node.value)
                values[node] = self.column(INPUTS + node.value, point) if given is None else given
            elif node.varies:
                values[node] = self._apply(node, values)
        return [values[node] for node in outputs]

    def place(self, row: int, point: Any) -> Any:
        return self.pointer(self._rows, self.builder.add(self.builder.mul(INTEGER(row), self._stride), point))

    def write(self, row: int, point: Any, value: Lanes) -> None:
        value.store(self.place(row, point))

    def write_weighted(self, first: int, point: Any, values: Sequence[Lanes], weight: Lanes) -> None:
        used = weight.differs(0)  # an omitted point may hold NaN
        for row, value in enumerate(values, first):
            self.write(row, point, used.select(value * weight, 0))


def widths_for(nodes: Sequence[Node]) -> tuple[int, ...]:
    """A function is one long chain of dependent steps. If there are few, vectors side by side fill the waits."""
    efforts = [OPERATIONS[node.operation].effort for node in nodes if node.varies and node.operation in OPERATIONS]
    calls = len(efforts) - efforts.count(0)
    if not 0 < calls <= 6:
        return (LANES,)
    return (4 * LANES if calls <= 3 and max(efforts) <= LIGHT_EFFORT else 2 * LANES), LANES


class BareRoutine(BlockRoutine):
    """For points whose weights are all 1. It lets a slope be NaN or infinite, which spares a test of each."""

    def _is_nudged(self, node: Node) -> bool:
        return False

    def _apply(self, node: Node, values: dict[Node, Lanes]) -> Lanes:
        return values[node.operands[0]] if node.operation == "finite_part" else super()._apply(node, values)

    def write_weighted(self, first: int, point: Any, values: Sequence[Lanes], weight: Lanes) -> None:
        for row, value in enumerate(values, first):
            self.write(row, point, value)

    def clear_padding(self, rows: int) -> None:
        last = self.builder.sub(self.size, INTEGER(LANES))
        for row in range(rows):
            self.write(row, last, load(self.builder, self.place(row, last)) * self.weight(last))


def model_kernel(value: Node, slopes: Sequence[Node], count: int, variant: str) -> bytes:
    """Fill a block's rows. With no ``slopes``, the Jacobian's rows are left as they are."""
    outputs, across = [value, *slopes], "across" in variant
    routine = (BareRoutine if "bare" in variant else BlockRoutine)(outputs, across=across)
    builder, done = routine.builder, INTEGER(0)
    for width in widths_for(ancestors([value])):
        routine.use_width(width)
        span = builder.and_(builder.sub(routine.size, done), INTEGER(-width))
        with routine.loop(span, width) as offset:
            point = builder.add(done, offset)
            if not across:
                routine.prefetch(point)
            fitted, *columns = routine.evaluate(outputs, point)
            residual = routine.column(OBSERVED, point) - fitted
            routine.write_weighted(count - len(columns), point, [*columns, residual], routine.weight(point))
            if not isinstance(routine, BareRoutine):  # which serves only the sums of squares
                routine.write(count + 1, point, fitted)
        done = builder.add(done, span)
    if isinstance(routine, BareRoutine) and not across:
        routine.clear_padding(count + 1)
    return routine.finish()
