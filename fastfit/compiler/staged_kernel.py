"""The kernel of a staged model: its pointwise stages, with calls of the array operators between them."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from typing import Any

from llvmlite import ir

from ..graph.array_operators import (
    ARRAYS,
    CARRIED,
    LOOP,
    OPERATORS,
    STAGE_KERNELS,
    STORED,
    carried_pairs,
    pointwise_part,
)
from ..graph.nodes import Node
from ..graph.schedule import FETCH, Stage, stages_of
from ..records.layouts import Block, Staging
from ..records.staging import SLOPES, VALUES, Operands, Workspace, array_room, head_size
from .lanes import DOUBLE, INTEGER, Lanes, Variable, load
from .machine import LANES
from .model_kernel import NodeRoutine, widths_for

MOST_NUMBERS = 4  # among the operands of an operator


class StagedRoutine(NodeRoutine):
    """The arrays lie one after another in the block's workspace, each padded with its last value."""

    def __init__(self, outputs: Sequence[Node], count: int) -> None:
        super().__init__(outputs)
        builder, staging = self.builder, self.field(self.block, Block, "staging")
        workspace = self.field(self.block, Block, "workspace")
        self._kernels, self._spare_size = (self.field(staging, Staging, name) for name in ("kernels", "spare"))
        self.curves = self._after(workspace, INTEGER(ctypes.sizeof(Workspace) // 8 + count))
        self._spare = self._after(workspace, INTEGER(head_size(count)))
        self._free = self._after(self._spare, self._spare_size)
        self._operands, self._numbers, self._number = (
            builder.ptrtoint(builder.alloca(DOUBLE, size), INTEGER)
            for size in (ctypes.sizeof(Operands) // 8, MOST_NUMBERS, 1)
        )
        self.addresses: dict[Node, Any] = {}  # of each array, and of each varying value that is stored

    def _after(self, address: Any, floats: Any) -> Any:
        return self.builder.add(address, self.builder.shl(floats, INTEGER(3)))

    def call(self, kernel: str, *arguments: Any) -> Any:
        kind = ir.FunctionType(INTEGER, [INTEGER] * len(arguments)).as_pointer()
        address = self.integer(self._kernels, STAGE_KERNELS.index(kernel))
        return self.builder.call(self.builder.inttoptr(address, kind), arguments)

    def size_of(self, array: Node) -> Any:
        return self.builder.fptosi(self.builder.load(self.pointer(self.constants, array.operands[-1].value)), INTEGER)

    def _take_room(self, array: Node) -> Any:
        size = Lanes(self.builder, self.builder.bitcast(self.size_of(array), ir.VectorType(INTEGER, 1)))
        address = self._free
        self._free = self._after(address, self.builder.bitcast(array_room(size).value, INTEGER))
        return address

    def _keep(self, array: Node, address: Any, padded: bool = True) -> None:
        self.addresses[array] = address
        if padded:
            end = self._after(address, self.size_of(array))
            load(self.builder, self.pointer(end, -1), 1).shuffle([0] * LANES).store(self.pointer(end))
        if array.operation == STORED and array.operands[0].varies:
            self.addresses[array.operands[0]] = address

    def _scalar(self, node: Node) -> Lanes:
        self.hoist(pointwise_part([node]))
        return self._single[node]

    def fetch(self, array: Node, in_place: bool) -> None:
        index, room = INTEGER(array.operands[0].value), self._take_room(array)
        address = self.call("fetch_input", self.block, index, room, self.size_of(array), INTEGER(int(in_place)))
        self._keep(array, address, not in_place)

    def operate(self, node: Node) -> None:
        is_array, arrays = node.operation in ARRAYS, OPERATORS[node.operation].arrays
        numbers = node.operands[arrays : -1 if is_array else None]
        for place, number in enumerate(numbers):
            self._scalar(number).store(self.pointer(self._numbers, place))
        result = (self._take_room(node), self.size_of(node)) if is_array else (self._number, INTEGER(1))
        fields = {"result": result, "numbers": (self._numbers, INTEGER(len(numbers)))}
        fields["spare"] = (self._spare, self._spare_size)
        for name, array in zip(("first", "second"), node.operands[:arrays], strict=False):
            fields[name] = (self.addresses[array], self.size_of(array))
        for name, vector in fields.items():
            for word, value in enumerate(vector, getattr(Operands, name).offset // 8):
                self.builder.store(value, self.pointer(self._operands, word, INTEGER))
        self.call(node.operation, self._operands)
        if is_array:
            self._keep(node, result[0])
        else:
            self._single[node] = load(self.builder, self.pointer(self._number), 1)

    def _evaluate(self, nodes: list[Node], point: Any, carried: dict[Node, Variable]) -> dict[Node, Lanes]:
        values = dict(self._common)
        for node in nodes:
            if node in self.addresses:
                values[node] = load(self.builder, self.pointer(self.addresses[node], point), self._width)
            elif node.varies:
                values[node] = carried[node].get() if node.operation == CARRIED else self._apply(node, values)
        return values

    def sweep(self, stage: Stage) -> None:
        """A recursion takes one point at a time, and any other stage whole vectors."""
        builder, nodes, recursive = self.builder, pointwise_part(stage.results(), self.addresses), stage.kind == LOOP
        self.hoist(nodes)
        following = dict(pair for node in stage.nodes if recursive for pair in carried_pairs(node))
        carried = {node: Variable(self._scalar(node.operands[0])) for node in following}
        targets, size = [self._take_room(node) for node in stage.nodes], self.size_of(stage.nodes[0])
        size, done = size if recursive else builder.add(size, INTEGER(LANES - 1)), INTEGER(0)
        for width in (1,) if recursive else widths_for([node for node in nodes if node not in self.addresses]):
            self.use_width(width)
            span = builder.and_(builder.sub(size, done), INTEGER(-width))
            with self.loop(span, width) as offset:
                point = builder.add(done, offset)
                values = self._evaluate(nodes, point, carried)
                for node, target in zip(stage.nodes, targets, strict=True):
                    values[node.operands[0]].store(self.pointer(target, point))
                for node, variable in carried.items():
                    variable.set(values[following[node]])
            done = builder.add(done, span)
        for node, target in zip(stage.nodes, targets, strict=True):
            self._keep(node, target)


def staged_kernel(value: Node, slopes: Sequence[Node], count: int) -> bytes:
    """As `model_kernel`, where the outputs are whole arrays."""
    outputs = [value, *slopes]
    routine, stages = StagedRoutine(outputs, count), stages_of(outputs)
    builder, swept = routine.builder, [each for stage in stages if stage.is_sweep for each in stage.results()]
    padded = {*pointwise_part(swept), *(node.operands[0] for node in outputs)}  # which are read in whole vectors
    current = routine.call("is_current", routine.block, INTEGER(SLOPES if slopes else VALUES))
    with builder.if_then(builder.icmp_signed("==", current, INTEGER(0))):
        for stage in stages:
            if stage.is_sweep:
                routine.sweep(stage)
            elif stage.kind == FETCH:
                routine.fetch(stage.nodes[0], padded.isdisjoint([stage.nodes[0], stage.nodes[0].operands[0]]))
            else:
                routine.operate(stage.nodes[0])
        for place, node in enumerate(outputs):
            builder.store(routine.addresses[node], routine.pointer(routine.curves, place, INTEGER))
    routine.call("gather_points", routine.block, routine.curves, INTEGER(len(slopes)), routine.size_of(value))
    return routine.finish()
