"""Vector registers as values in a kernel, with their arithmetic."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeAlias

from llvmlite import ir
from numba.core import types
from numba.extending import lower_builtin, models, register_model, type_callable

from . import lanes, vector_math
from .lanes import BYTE, DOUBLE, INTEGER
from .machine import LANES
from .numba_types import item_pointer, tag
from .primitives import primitive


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


def _as_lanes(builder: Any, value: Any) -> lanes.Lanes:
    if isinstance(value.type, ir.VectorType):
        return lanes.Lanes(builder, value)
    return lanes.spread(builder, value if value.type == DOUBLE else builder.sitofp(value, DOUBLE))


def _on_lanes(function: Callable[..., lanes.Lanes]) -> Callable[..., Any]:
    return lambda builder, *values: function(*(_as_lanes(builder, value) for value in values)).value


@primitive(FLOATS)
def load(builder: Any, vector: Any, index: Any) -> Any:
    return tag(builder, lanes.load(builder, item_pointer(builder, vector, index, LANES)).value, "floats")


@primitive(None)
def store(builder: Any, vector: Any, index: Any, value: Any) -> None:
    tag(builder, _as_lanes(builder, value).store(item_pointer(builder, vector, index, LANES)), "floats")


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
exponential = primitive(FLOATS)(_on_lanes(vector_math.exp))
logarithm = primitive(FLOATS)(_on_lanes(vector_math.log))
sine = primitive(FLOATS)(_on_lanes(vector_math.sin))
arctan = primitive(FLOATS)(_on_lanes(vector_math.arctan))
log_of_one_plus = primitive(FLOATS)(_on_lanes(vector_math.log1p))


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
