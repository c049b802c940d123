"""Conversion of any real NumPy dtype, at any stride, to a block of float64."""

from __future__ import annotations

from typing import Any

import numpy as np
from llvmlite import ir

from .lanes import BYTE, DOUBLE, INTEGER, Lanes, Routine, call, prefetch
from .machine import LANES


def _from_half(bits: Lanes) -> Lanes:
    """By integer arithmetic, since a processor without the instruction would need a library that may not be there."""
    size = bits & 0x7FFF
    normal = ((size << 42) + ((1023 - 15) << 52)).floats()
    subnormal = (size | (1075 - 24) << 52).floats() - 2.0 ** (52 - 24)
    value = (size < 0x400).select(subnormal, (size < 0x7C00).select(normal, (size << 42 | 0x7FF << 52).floats()))
    return (value.bits() | (bits >> 15) << 63).floats()


def reader_kernel(dtype: np.dtype) -> bytes:
    """``run(source, stride, count, target)``, with the stride in bytes."""
    routine = Routine(4)
    builder = routine.builder
    source, stride, count, target = routine.arguments
    stored = ir.IntType(8 * dtype.itemsize)

    def place(index: Any) -> Any:
        return routine.pointer(source, builder.mul(index, stride), BYTE)

    def fetch(index: Any, width: int) -> Any:
        return builder.load(builder.bitcast(place(index), ir.VectorType(stored, width).as_pointer()), align=1)

    def convert(index: Any, value: Any) -> None:
        bits, width = value.type, value.type.count
        floats = ir.VectorType(DOUBLE, width)
        if not dtype.isnative:
            value = call(builder, f"llvm.bswap.v{width}{stored}", bits, [value])
        if dtype.kind != "f":
            value = (builder.sitofp if dtype.kind == "i" else builder.uitofp)(value, floats)
        elif stored == INTEGER:
            value = builder.bitcast(value, floats)
        elif dtype.itemsize == 4:
            value = builder.fpext(builder.bitcast(value, ir.VectorType(ir.FloatType(), width)), floats)
        else:
            value = _from_half(Lanes(builder, builder.zext(value, ir.VectorType(INTEGER, width)))).value
        Lanes(builder, value).store(routine.pointer(target, index))

    whole = builder.and_(count, INTEGER(-LANES))
    with builder.if_else(builder.icmp_signed("==", stride, INTEGER(dtype.itemsize))) as (contiguous, strided):
        with contiguous, routine.loop(whole, LANES) as index:
            prefetch(builder, place(builder.add(index, count)))  # the next block travels while this one is worked on
            convert(index, fetch(index, LANES))
        with strided:
            # Neighbouring columns of a table ask for different rows of the next block.
            ahead = builder.add(count, builder.and_(builder.udiv(source, INTEGER(dtype.itemsize)), INTEGER(LANES - 1)))
            with routine.loop(whole, LANES) as index:
                prefetch(builder, place(builder.add(index, ahead)))
                value = ir.Constant(ir.VectorType(stored, LANES), None)
                for lane in map(INTEGER, range(LANES)):
                    item = builder.extract_element(fetch(builder.add(index, lane), 1), INTEGER(0))
                    value = builder.insert_element(value, item, lane)
                convert(index, value)
    with routine.loop(builder.sub(count, whole)) as index:
        convert(builder.add(whole, index), fetch(builder.add(whole, index), 1))
    return routine.finish()
