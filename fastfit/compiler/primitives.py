"""What kernels need from the machine: memory, atomics and calls by address.

Memory is released when the kernel that owns it returns. If there is none to be had, that kernel and all its callers
return at once, and the entry point gives the status ``OUT_OF_MEMORY``.
"""

from __future__ import annotations

import ctypes
import os
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import lower_builtin, type_callable

from ..records.status import OUT_OF_MEMORY
from ..records.structures import Integers, Matrix, Vector
from . import lanes
from .lanes import BYTE, DOUBLE, INTEGER
from .numba_types import RecordType, field_pointer, numba_type


def primitive(result: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Let kernels call a function of an IR builder and IR values as a function of the values."""

    def register(emit: Callable[..., Any]) -> Callable[..., Any]:
        type_callable(emit)(
            lambda context: lambda a=0, b=0, c=0, d=0, e=0, f=0, g=0, h=0, i=0, j=0, k=0, m=0, n=0: numba_type(result)
        )

        @lower_builtin(emit, types.VarArg(types.Any))
        def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            value = emit(builder, *args)
            return context.get_dummy_value() if result is None else value

        return emit

    return register


def _address(builder: Any, value: Any) -> Any:
    return value if value.type == INTEGER else builder.ptrtoint(value, INTEGER)


def _view(layout: type, element: Any) -> Callable[..., Any]:
    def emit(builder: Any, address: Any, *sizes: Any) -> Any:
        return cgutils.make_anonymous_struct(builder, [builder.inttoptr(address, element.as_pointer()), *sizes])

    return primitive(layout)(emit)


vector_at, integers_at, matrix_at = _view(Vector, DOUBLE), _view(Integers, INTEGER), _view(Matrix, DOUBLE)


@primitive(Matrix)
def following(builder: Any, matrix: Any, height: Any, stride: Any) -> Any:
    """A matrix that begins where another ends. Unlike an address, it lets LLVM see that the two are apart."""
    first, *sizes = cgutils.unpack_tuple(builder, matrix, 3)
    return cgutils.make_anonymous_struct(builder, [builder.gep(first, [builder.mul(*sizes)]), height, stride])


def constant_matrix(make: Callable[[], Any]) -> Callable[..., Any]:
    """A primitive that gives a NumPy array, which is made when a kernel is compiled. A vector is its one row."""

    def emit(builder: Any) -> Any:
        values = make()
        address, stride = _address(builder, lanes.constant_array(builder, values)), values.shape[-1]
        return matrix_at(builder, address, INTEGER(values.size // stride), INTEGER(stride))

    return primitive(Matrix)(emit)


def record_at(layout: type) -> Callable[..., Any]:
    """A primitive that views an address as a record."""
    return primitive(RecordType(layout))(lambda builder, address: builder.inttoptr(address, BYTE.as_pointer()))


def fail_if(builder: Any, condition: Any) -> None:
    """Return from the kernel as Numba does for an exception."""
    with builder.if_then(condition, likely=False):
        builder.ret(builder.function.return_value.type(1))


def _own(builder: Any, slot: Any) -> None:
    """Have `release_on_return` free whatever address the slot holds by then."""
    vars(builder.function).setdefault("owned", []).append(slot)


@primitive(None)
def release(builder: Any, address: Any) -> None:
    lanes.call(builder, "free", ir.VoidType(), [builder.inttoptr(address, BYTE.as_pointer())])


def release_on_return(function: Any) -> None:
    for block in function.blocks:
        for slot in getattr(function, "owned", ()) if isinstance(block.terminator, ir.Ret) else ():
            builder = ir.IRBuilder()
            builder.position_before(block.terminator)
            release(builder, builder.load(slot))


def local(layout: Any) -> Callable[..., Any]:
    """A primitive that gives a record of zeros. It lasts until the calling kernel returns, as does its ``memory``."""

    def emit(builder: Any) -> Any:
        with builder.goto_entry_block():
            room = builder.alloca(kind := ir.ArrayType(INTEGER, ctypes.sizeof(layout) // 8))
            builder.store(kind(None), room)
            record = builder.bitcast(room, BYTE.as_pointer())
            if "memory" in layout.kinds:
                _own(builder, field_pointer(builder, layout, record, "memory", INTEGER))
        return record

    return primitive(RecordType(layout))(emit)


@primitive(int)
def allocate(builder: Any, size: Any) -> Any:
    """That many bytes, for the ``memory`` of a record."""
    pointer = lanes.call(builder, "malloc", BYTE.as_pointer(), [builder.or_(size, INTEGER(1))])  # 0 may give NULL
    fail_if(builder, cgutils.is_null(builder, pointer))
    return builder.ptrtoint(pointer, INTEGER)


@primitive(int)
def scratch(builder: Any, size: Any) -> Any:
    """That many bytes, until the calling kernel returns. Not for use in a loop."""
    _own(builder, slot := cgutils.alloca_once(builder, INTEGER))
    builder.store(address := allocate(builder, size), slot)
    return address


@primitive(None)
def zero_bytes(builder: Any, address: Any, size: Any) -> None:
    cgutils.memset(builder, builder.inttoptr(address, BYTE.as_pointer()), size, 0)


@primitive(None)
def copy_bytes(builder: Any, source: Any, target: Any, size: Any) -> None:
    """The only way to copy a record: LLVM is told that floats and fields never share memory."""
    places = (builder.inttoptr(address, BYTE.as_pointer()) for address in (target, source))
    cgutils.raw_memcpy(builder, *places, size, 1)


@primitive(int)
def call(builder: Any, address: Any, *operands: Any) -> Any:
    """Call compiled code by its address. Arguments are integers and records."""
    function = ir.FunctionType(INTEGER, [INTEGER] * len(operands)).as_pointer()
    return builder.call(builder.inttoptr(address, function), [_address(builder, item) for item in operands])


@primitive(int)
def call_kernel(builder: Any, address: Any, *operands: Any) -> Any:
    """The same for an entry point that returns a status or nothing. Its failure to allocate is the caller's too."""
    status = call(builder, address, *operands)
    fail_if(builder, builder.icmp_signed("==", status, INTEGER(OUT_OF_MEMORY)))
    return status


@primitive(int)
def claim(builder: Any, queue: Any) -> Any:
    """The number of a piece of the queue that no other thread has."""
    return builder.atomic_rmw("add", builder.bitcast(queue, INTEGER.as_pointer()), INTEGER(1), "seq_cst")


@primitive(int)
def shared(builder: Any, address: Any) -> Any:
    """An integer that other threads write."""
    return builder.load_atomic(builder.inttoptr(address, INTEGER.as_pointer()), "seq_cst", 8)


@primitive(bool)
def replace(builder: Any, address: Any, old: Any, new: Any) -> Any:
    """Atomically, write ``new`` if the integer is still ``old``. Returns whether it was."""
    return builder.extract_value(
        builder.cmpxchg(builder.inttoptr(address, INTEGER.as_pointer()), old, new, "seq_cst"), 1
    )


@primitive(None)
def give_way(builder: Any) -> None:
    """Let any other thread that waits for this core have it."""
    lanes.call(builder, "sched_yield" if os.name == "posix" else "SwitchToThread", ir.IntType(32), [])


# Numba's own int, min and max each compile a helper.
@primitive(int)
def whole_part(builder: Any, value: Any) -> Any:
    return builder.fptosi(value, INTEGER)


@primitive(float)
def larger(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", b, a), b, a)


@primitive(float)
def smaller(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", b, a), b, a)


@primitive(int)
def fewer(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.icmp_signed("<", b, a), b, a)
