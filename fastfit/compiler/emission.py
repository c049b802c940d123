"""The instructions of one operation of a graph."""

from __future__ import annotations

from collections.abc import Sequence

from llvmlite import ir

from ..graph.operations import BY_SCIPY, OPERATIONS
from ..graph.special_slopes import OUTPUTS
from . import shape_slopes, special_math, vector_math
from .lanes import DOUBLE, Lanes, call, lane_by_lane
from .loader import SCIPY_PREFIX

SKIP_DISPATCH = ir.IntType(32)(0)  # the last argument of a function that Cython also offers to Python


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


def emit(operation: str, operands: Sequence[Lanes]) -> Lanes:
    compute = OPERATIONS[operation].compute
    if not isinstance(compute, str):
        return compute(*operands)
    if compute == BY_SCIPY:
        return _by_scipy(operation, operands)
    for module in (vector_math, special_math, shape_slopes):
        if hasattr(module, compute):
            return getattr(module, compute)(*operands)
    return operands[0].each(compute, *operands[1:])
