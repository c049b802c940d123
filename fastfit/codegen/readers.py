"""Conversion of any real NumPy dtype, at any stride, to a block of float64."""

from __future__ import annotations

from typing import Any

import numpy as np
from llvmlite import ir

from .lanes import BYTE, DOUBLE, INTEGER, Lanes, Routine, call
from .machine import LANES


def reader_kernel(dtype: np.dtype) -> bytes:
    """``run(source, stride, count, target)``, with the stride in bytes."""
    routine = Routine(4)
    builder = routine.builder
    source, stride, count, target = routine.arguments
    stored = ir.IntType(8 * dtype.itemsize)
    ahead = builder.mul(count, stride)

    def convert(index: Any, width: int) -> None:
        place = routine.pointer(source, builder.mul(index, stride), BYTE)
        # The next block's memory can travel while this one is worked on.
        hints = [builder.gep(place, [ahead]), *(ir.IntType(32)(hint) for hint in (0, 2, 1))]
        call(builder, "llvm.prefetch.p0", ir.VoidType(), hints)
        bits, floats = ir.VectorType(stored, width), ir.VectorType(DOUBLE, width)
        value = builder.load(builder.bitcast(place, bits.as_pointer()), align=1)
        if not dtype.isnative:
            value = call(builder, f"llvm.bswap.v{width}{stored}", bits, [value])
        if dtype.kind != "f":
            value = (builder.sitofp if dtype.kind == "i" else builder.uitofp)(value, floats)
        elif stored == INTEGER:
            value = builder.bitcast(value, floats)
        else:
            narrow = ir.FloatType() if dtype.itemsize == 4 else ir.HalfType()
            value = builder.fpext(builder.bitcast(value, ir.VectorType(narrow, width)), floats)
        Lanes(builder, value).store(routine.pointer(target, index))

    contiguous = builder.icmp_signed("==", stride, INTEGER(dtype.itemsize))
    whole = builder.select(contiguous, builder.and_(count, INTEGER(-LANES)), INTEGER(0))
    with routine.loop(whole, LANES) as index:
        convert(index, LANES)
    with routine.loop(builder.sub(count, whole)) as index:
        convert(builder.add(whole, index), 1)
    return routine.finish()
