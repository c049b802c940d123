"""Hints to the processor, which change no result."""

from __future__ import annotations

from typing import Any

from llvmlite import ir

from . import lanes
from .primitives import primitive


@primitive(None)
def will_write(builder: Any, address: Any) -> None:
    """Begin to bring this memory into the nearest cache. Any address is safe."""
    hints = [ir.IntType(32)(hint) for hint in (1, 3, 1)]
    lanes.call(builder, "llvm.prefetch.p0", ir.VoidType(), [builder.inttoptr(address, lanes.BYTE.as_pointer()), *hints])


@primitive(None)
def will_read(builder: Any, address: Any) -> None:
    """The same for memory that is needed somewhat later, and only to be read."""
    lanes.prefetch(builder, builder.inttoptr(address, lanes.BYTE.as_pointer()))
