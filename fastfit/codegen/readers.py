"""Conversion of any real NumPy dtype, at any stride, to a block of float64."""

from __future__ import annotations

import numpy as np
from llvmlite import ir

from .lanes import BYTE, DOUBLE, INTEGER, Routine, call


def reader_kernel(dtype: np.dtype) -> bytes:
    """``run(source, stride, count, target)``, with the stride in bytes."""
    routine = Routine(4)
    builder = routine.builder
    source, stride, count, target = routine.arguments
    stored = ir.IntType(8 * dtype.itemsize)
    with routine.loop(count) as index:
        place = routine.pointer(source, builder.mul(index, stride), BYTE)
        value = builder.load(builder.bitcast(place, stored.as_pointer()), align=1)
        if not dtype.isnative:
            value = call(builder, f"llvm.bswap.{stored}", stored, [value])
        if dtype.kind != "f":
            value = (builder.sitofp if dtype.kind == "i" else builder.uitofp)(value, DOUBLE)
        elif stored == INTEGER:
            value = builder.bitcast(value, DOUBLE)
        else:
            narrow = ir.FloatType() if dtype.itemsize == 4 else ir.HalfType()
            value = builder.fpext(builder.bitcast(value, narrow), DOUBLE)
        builder.store(value, routine.pointer(target, index))
    return routine.finish()
