"""The code of an initial value problem: its functions of duals, its `System`, and a call of the integrator."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from llvmlite import ir

from ..graph.derivatives import ALWAYS_FINITE
from ..graph.nodes import Node, ancestors
from ..graph.operations import OPERATIONS
from ..graph.parts import indices_of
from ..graph.subgraphs import Body, digest_of
from ..graph.switches import MODE, Held, held
from ..records.integration import ABSOLUTE, ALONG_TIME, WIDTH, System
from ..records.layouts import Block, Job
from .lanes import DOUBLE, INTEGER, Lanes, Routine, lane_by_lane, load
from .node_values import Emit, NodeValues


class Equations(NamedTuple):
    time: Node
    states: list[Node]
    operands: list[Node]
    moving: int
    initial: list[Node]
    held: Held  # the slopes

    @property
    def first_mode(self) -> int:
        """Its place among the numbers."""
        return 1 + len(self.operands) + ABSOLUTE + len(self.states)

    def band(self) -> tuple[int, int]:
        """The diagonals of the Jacobian below the main one, and above it."""
        every = (1 << len(self.states)) - 1
        offsets = [
            i - j for i, slope in enumerate(self.held.outputs) for j in indices_of(slope.parameters >> 1 & every)
        ]
        return max([0, *offsets]), -min([0, *offsets])


@lru_cache(maxsize=16)
def _equations_of(body: Body) -> Equations:
    (time, *states), operands, outputs = body.nodes()
    slopes, initial = outputs[: len(states)], outputs[len(states) :]
    return Equations(time, states, operands, body.moving, initial, held(slopes, body.unknowns))


class DualRoutine(Routine):
    """One of a `System`'s functions. Each value is one number, with a vector of tangents unless that is zero."""

    def __init__(self, emit: Emit, equations: Equations, module: Any, name: str) -> None:
        super().__init__(4, module, name)
        self.equations, (self._numbers, self._duals, self._result, self._first) = equations, self.arguments
        modes = [equations.time.graph.leaf(MODE, k) for k in range(len(equations.held.switches))]
        places = {equations.time: self.pointer(self._numbers)}
        places |= {node: self.pointer(self._numbers, k) for k, node in enumerate(equations.operands, 1)}
        places |= {node: self.pointer(self._numbers, k) for k, node in enumerate(modes, equations.first_mode)}
        places |= {node: self.pointer(self._duals, WIDTH * k) for k, node in enumerate(equations.states)}
        self.value = NodeValues(emit, places, [load(self.builder, place, 1) for place in places.values()])

    def _seed(self, position: int) -> Lanes:
        """1 in the lane that is for the operand at that position, if this group has it."""
        builder, lanes = self.builder, ir.Constant(ir.VectorType(INTEGER, WIDTH), list(range(-1, WIDTH - 1)))
        lane = Lanes(builder, builder.bitcast(builder.sub(INTEGER(position), self._first), ir.VectorType(INTEGER, 1)))
        return lane.shuffle([0] * WIDTH).equals(Lanes(builder, lanes)).select(1, 0)

    def _factor(self, node: Node, partial: Any) -> Lanes:
        """As in `derivatives`, a partial derivative that is not finite counts as zero."""
        product = node.graph.leaf("number", 1.0)
        for factor in partial if isinstance(partial, tuple) else (partial,):
            product = product * factor
        product = product if node.operation in ALWAYS_FINITE else product.then("finite_part")
        return self.value(product).shuffle([0] * WIDTH)

    def _tangent(self, node: Node, tangents: dict[Node, Lanes]) -> Lanes | None:
        if node.operation == "where":  # the side that is not taken may be NaN
            test, *sides = node.operands
            chosen = self.value(test).shuffle([0] * WIDTH).differs(0)
            return chosen.select(*(tangents.get(side, 0) for side in sides))
        total, rule = None, OPERATIONS[node.operation].partials
        for operand, partial in zip(node.operands, rule(node, *node.operands), strict=True) if rule else ():
            if partial is not None and operand in tangents:
                factor = self._factor(node, partial)
                total = tangents[operand] * factor if total is None else tangents[operand].fma(factor, total)
        return total

    def write_duals(self, outputs: list[Node], timed: bool = False) -> None:
        """By forward differentiation. Only if ``timed`` has the time a tangent."""
        equations, builder = self.equations, self.builder
        tangents = {node: self._seed(k) for k, node in enumerate(equations.operands[: equations.moving])}
        tangents |= {equations.time: self._seed(ALONG_TIME)} if timed else {}
        for k, node in enumerate(equations.states):
            tangents[node] = load(builder, self.pointer(self._duals, WIDTH * k), WIDTH)
        for node in ancestors(outputs):
            if not tangents.keys().isdisjoint(node.operands) and (tangent := self._tangent(node, tangents)):
                tangents[node] = tangent
        for k, node in enumerate(outputs):
            value, tangent = self.value(node).shuffle([0] * WIDTH), tangents.get(node) or self.number(0, WIDTH)
            value.shuffle([0, *range(WIDTH + 1, 2 * WIDTH)], tangent).store(self.pointer(self._result, WIDTH * k))

    def write_modes(self) -> None:
        for place, switch in enumerate(self.equations.held.switches, self.equations.first_mode):
            self.value(switch).store(self.pointer(self._numbers, place))


def _functions(emit: Emit, body: Body, builder: Any) -> dict[str, Any]:
    """Their addresses, by the fields of a `System`. Integrations of the same equations share them."""
    equations, module, addresses = _equations_of(body), builder.module, {}
    writers = {
        "initial": lambda routine: routine.write_duals(equations.initial),
        "slopes": lambda routine: routine.write_duals(equations.held.outputs),
        "gaps": lambda routine: routine.write_duals(equations.held.gaps, True),
        "sense": DualRoutine.write_modes,
    }
    for field, write in writers.items():
        if (name := f"{field}_{digest_of(body)}") not in module.globals:
            write(routine := DualRoutine(emit, equations, module, name))
            routine.builder.ret(INTEGER(0))
        addresses[field] = builder.ptrtoint(module.globals[name], INTEGER)
    return addresses


def _room(builder: Any, element: Any, count: int) -> Any:
    with builder.goto_entry_block():
        return builder.alloca(element, count)


def _system(emit: Emit, body: Body, builder: Any, operands: Sequence[Any]) -> Any:
    """The address of a `System` for these single numbers. The function that is being written has a block to work on."""
    equations = _equations_of(body)
    size, (below, above) = equations.first_mode + len(equations.held.switches), equations.band()
    numbers, record = _room(builder, DOUBLE, size), _room(builder, INTEGER, ctypes.sizeof(System) // 8)
    for place, operand in enumerate(operands, 1):
        builder.store(operand, builder.gep(numbers, [INTEGER(place)]))

    def vector(first: int, stop: int) -> tuple[Any, int]:
        return builder.ptrtoint(builder.gep(numbers, [INTEGER(first)]), INTEGER), stop - first

    fields = _functions(emit, body, builder) | {
        "block": builder.function.args[0],
        "states": len(equations.states),
        "moving": body.moving,
        "gap_count": len(equations.held.gaps),
        "timed": equations.held.timed,
        "below": below,
        "above": above,
        "forced": int(any(slope.parameters & 1 for slope in equations.held.outputs)),
        "effort": body.effort,
        "numbers": vector(0, size),
        "limits": vector(1 + body.operands, equations.first_mode),
        "modes": vector(equations.first_mode, size),
    }
    for name, value in fields.items():
        for word, part in enumerate(value if type(value) is tuple else (value,), getattr(System, name).offset // 8):
            builder.store(INTEGER(part) if type(part) is int else part, builder.gep(record, [INTEGER(word)]))
    return builder.ptrtoint(record, INTEGER)


def system(emit: Emit, body: Body, operands: Sequence[Lanes]) -> list[Lanes]:
    """A number whose bits are the address."""
    builder = operands[0].builder
    address = _system(emit, body, builder, [builder.extract_element(each.value, INTEGER(0)) for each in operands])
    return [Lanes(builder, builder.bitcast(address, ir.VectorType(DOUBLE, 1)))]


def flow(emit: Emit, body: Body, operands: Sequence[Lanes]) -> list[Lanes]:
    """The integrator takes one lane after another."""
    builder, planes = operands[0].builder, body.moving + 2
    count = planes * (body.unknowns - 1)

    def field(address: Any, layout: Any, name: str) -> Any:
        record = builder.inttoptr(address, INTEGER.as_pointer())
        return builder.load(builder.gep(record, [INTEGER(getattr(layout, name).offset // 8)]))

    def integrate(*numbers: Any) -> list[Any]:
        time, results = _room(builder, DOUBLE, 1), _room(builder, DOUBLE, count)
        builder.store(numbers[-1], time)
        arguments = [_system(emit, body, builder, numbers[:-1]), builder.ptrtoint(time, INTEGER), INTEGER(1)]
        arguments += [builder.ptrtoint(results, INTEGER), INTEGER(planes)]
        integrator = field(field(builder.function.args[0], Block, "job"), Job, "integrator")
        builder.call(builder.inttoptr(integrator, ir.FunctionType(INTEGER, [INTEGER] * 5).as_pointer()), arguments)
        return [builder.load(builder.gep(results, [INTEGER(place)])) for place in range(count)]

    return lane_by_lane(operands, integrate, count)
