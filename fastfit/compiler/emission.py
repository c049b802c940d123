"""The instructions of one operation of a graph."""

from __future__ import annotations

from collections.abc import Sequence

from llvmlite import ir

from ..graph.derivatives import gradient
from ..graph.nodes import Graph
from ..graph.operations import BY_SCIPY, OPERATIONS
from ..graph.special_slopes import OUTPUTS
from ..graph.subgraphs import Method, Solved
from ..graph.summations import Summation
from . import lookups, shape_slopes, special_math, vector_math
from .equation_code import flow, system
from .lanes import DOUBLE, INTEGER, Lanes, Variable, call, lane_by_lane, loop
from .loader import SCIPY_PREFIX
from .node_values import NodeValues
from .quadrature import integral
from .root_finding import bracketed_root, newton_root

SKIP_DISPATCH = ir.IntType(32)(0)  # the last argument of a function that Cython also offers to Python
SOLVERS = {
    Method.INTEGRAL: integral,
    Method.BRACKETED: bracketed_root,
    Method.NEWTON: newton_root,
    Method.SYSTEM: system,
    Method.FLOW: flow,
}


def _by_scipy(operation: str, operands: Sequence[Lanes]) -> Lanes:
    """The code names the function, and the loader finds its address in each process."""
    builder, (name, _, part) = operands[0].builder, operation.rpartition("_")
    if name not in OUTPUTS:
        symbol = SCIPY_PREFIX + operation
        return lane_by_lane(operands, lambda *numbers: [call(builder, symbol, DOUBLE, [*numbers, SKIP_DISPATCH])])[0]
    (x,) = operands

    def values(number: ir.Value) -> list[ir.Value]:
        with builder.goto_entry_block():
            slots = [builder.alloca(DOUBLE) for _ in range(OUTPUTS[name])]
        call(builder, SCIPY_PREFIX + name, ir.VoidType(), [number, *slots])
        return [builder.load(slot) for slot in slots]

    if name not in x.derived:
        x.derived[name] = lane_by_lane(operands, values, OUTPUTS[name])
    return x.derived[name][int(part)]


def _sums(name: Summation, operands: Sequence[Lanes], by: Sequence[int]) -> list[Lanes]:
    """The sum and its derivatives by those operands, in one loop."""
    graph, first = Graph(name.term), operands[0]
    outputs = [graph.output, *gradient(graph.output, [graph.parameters[index] for index in by])]
    number, *totals = (Variable(first.like(0)) for _ in range(len(outputs) + 1))
    with loop(first.builder, INTEGER(name.terms)):
        value = NodeValues(emit, graph.parameters, [*operands, number.get()])
        for total, output in zip(totals, outputs, strict=True):
            total.set(total.get() + value(output))
        number.set(number.get() + 1)
    return [total.get() for total in totals]


def _summation(name: Summation, operands: Sequence[Lanes]) -> Lanes:
    """The value shares its loop with the derivatives that every fit needs. That by x is rarely asked for."""
    if name.by is not None and name.by not in name.moving:
        return _sums(name, operands, [name.by])[1]
    key, derived = (name.term, name.terms, *operands), operands[0].derived
    if key not in derived:
        derived[key] = dict(zip((None, *name.moving), _sums(name, operands, name.moving), strict=True))
    return derived[key][name.by]


def _solved(name: Solved, operands: Sequence[Lanes]) -> Lanes:
    """All the results of a solver come from one run."""
    key, derived = (name.method, name.body, *operands), operands[0].derived
    if key not in derived:
        derived[key] = SOLVERS[name.method](emit, name.body, operands)
    return derived[key][name.result]


def emit(operation: str, operands: Sequence[Lanes]) -> Lanes:
    if type(operation) is Summation:
        return _summation(operation, operands)
    if type(operation) is Solved:
        return _solved(operation, operands)
    compute = OPERATIONS[operation].compute
    if not isinstance(compute, str):
        return compute(*operands)
    if compute == BY_SCIPY:
        return _by_scipy(operation, operands)
    for module in (vector_math, special_math, shape_slopes, lookups):
        if hasattr(module, compute):
            return getattr(module, compute)(*operands)
    return operands[0].each(compute, *operands[1:])
