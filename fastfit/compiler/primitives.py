"""What kernels need from the machine: memory, vector registers, atomics and calls by address."""

from __future__ import annotations

import ctypes
import operator
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeAlias

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import lower_builtin, models, register_model, type_callable

from ..records.layouts import Integers, Matrix, Vector
from . import lanes, vector_math
from .lanes import BYTE, DOUBLE, INTEGER
from .machine import LANES
from .numba_types import RecordType, item_pointer, numba_type


class LanesType(types.Type):
    def __init__(self, element: Any) -> None:
        self.element = element
        super().__init__(f"fastfit.Lanes({element})")


@register_model(LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: LanesType) -> None:
        super().__init__(manager, kind, ir.VectorType(kind.element, LANES))


FLOATS, TRUTHS = LanesType(DOUBLE), LanesType(ir.IntType(1))

if TYPE_CHECKING:
    Floats: TypeAlias = Any
else:
    Floats = type("Floats", (), {"numba_type": FLOATS})  # the annotation of a vector register


def primitive(result: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Let kernels call a function of an IR builder and IR values as a function of the values."""

    def register(emit: Callable[..., Any]) -> Callable[..., Any]:
        type_callable(emit)(
            lambda context: lambda a=None, b=None, c=None, d=None, e=None, f=None, g=None, h=None: numba_type(result)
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


def record_at(layout: type) -> Callable[..., Any]:
    """A primitive that views an address as a record."""
    return primitive(RecordType(layout))(lambda builder, address: builder.inttoptr(address, BYTE.as_pointer()))


def local(layout: Any) -> Callable[..., Any]:
    """A primitive that gives an uninitialised record, which lasts until the calling kernel returns."""

    def emit(builder: Any) -> Any:
        room = cgutils.alloca_once(builder, ir.ArrayType(INTEGER, ctypes.sizeof(layout) // 8))
        return builder.bitcast(room, BYTE.as_pointer())

    return primitive(RecordType(layout))(emit)


@primitive(int)
def allocate(builder: Any, size: Any) -> Any:
    return builder.ptrtoint(lanes.call(builder, "malloc", BYTE.as_pointer(), [size]), INTEGER)


@primitive(None)
def release(builder: Any, address: Any) -> None:
    lanes.call(builder, "free", ir.VoidType(), [builder.inttoptr(address, BYTE.as_pointer())])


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


def _as_lanes(builder: Any, value: Any) -> lanes.Lanes:
    if isinstance(value.type, ir.VectorType):
        return lanes.Lanes(builder, value)
    return lanes.spread(builder, value if value.type == DOUBLE else builder.sitofp(value, DOUBLE))


def _on_lanes(function: Callable[..., lanes.Lanes]) -> Callable[..., Any]:
    return lambda builder, *values: function(*(_as_lanes(builder, value) for value in values)).value


@primitive(FLOATS)
def load(builder: Any, vector: Any, index: Any) -> Any:
    return lanes.load(builder, item_pointer(builder, vector, index, LANES)).value


@primitive(None)
def store(builder: Any, vector: Any, index: Any, value: Any) -> None:
    _as_lanes(builder, value).store(item_pointer(builder, vector, index, LANES))


@primitive(None)
def store_bytes(builder: Any, address: Any, truths: Any) -> None:
    kind = ir.VectorType(BYTE, LANES)
    builder.store(builder.zext(truths, kind), builder.inttoptr(address, kind.as_pointer()), align=1)


@primitive(float)
def total(builder: Any, value: Any) -> Any:
    return lanes.Lanes(builder, value).total()


@primitive(float)
def greatest(builder: Any, value: Any) -> Any:
    """The largest of the lanes, of which none is NaN."""
    rest = lanes.Lanes(builder, value)
    while half := rest.width // 2:
        low, high = rest.shuffle(list(range(half))), rest.shuffle(list(range(half, 2 * half)))
        rest = (high > low).select(high, low)
    return builder.extract_element(rest.value, INTEGER(0))


@primitive(FLOATS)
def lane_numbers(builder: Any) -> Any:
    return ir.Constant(lanes.VECTOR, [float(lane) for lane in range(LANES)])


@primitive(int)
def fold_bits(builder: Any, value: Any) -> Any:
    """The lanes as integers, each times an odd number of its own, summed."""
    odd = lanes.Lanes(builder, ir.Constant(ir.VectorType(INTEGER, LANES), list(range(1, 2 * LANES, 2))))
    return (lanes.Lanes(builder, value).bits() * odd).total()


add_bits = primitive(FLOATS)(_on_lanes(lambda a, b: (a.bits() + b.bits()).floats()))
mix_bits = primitive(FLOATS)(_on_lanes(lambda a: (a.bits() ^ (a.bits() >> 32)).floats()))
spread = primitive(FLOATS)(_on_lanes(lambda value: value))
where = primitive(FLOATS)(_on_lanes(lanes.Lanes.select))
fma = primitive(FLOATS)(_on_lanes(lanes.Lanes.fma))
magnitude = primitive(FLOATS)(_on_lanes(abs))
root = primitive(FLOATS)(_on_lanes(vector_math.sqrt))
arctan = primitive(FLOATS)(_on_lanes(vector_math.arctan))
log_of_one_plus = primitive(FLOATS)(_on_lanes(vector_math.log1p))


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


def _register_operator(symbol: Any, function: Callable[..., lanes.Lanes], result: LanesType) -> None:
    type_callable(symbol)(lambda context: lambda a, b: result if FLOATS in (a, b) else None)
    for pair in ((LanesType, LanesType), (LanesType, types.Number), (types.Number, LanesType)):
        lower_builtin(symbol, *pair)(lambda context, builder, _, args: _on_lanes(function)(builder, *args))


for _name in ("add", "sub", "mul", "truediv"):
    for _symbol in (_name, "i" + _name):
        _register_operator(getattr(operator, _symbol), getattr(operator, _name), FLOATS)
for _name in ("lt", "le", "gt", "ge"):
    _register_operator(getattr(operator, _name), getattr(operator, _name), TRUTHS)
_register_operator(operator.eq, lanes.Lanes.equals, TRUTHS)
_register_operator(operator.ne, lanes.Lanes.differs, TRUTHS)
