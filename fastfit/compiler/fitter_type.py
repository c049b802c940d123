"""`Fitter` as a Numba type, so that `solve` can be called from a user's compiled code.

The value is the address of a `Plan` and a reference that keeps its owner alive. The caller's machine
code only lists its arrays and jumps to the address in the plan, so its cache holds none of ours.
"""

from __future__ import annotations

import hashlib
from pathlib import Path
from typing import Any

from llvmlite import ir
from numba.core import cgutils, errors, types
from numba.core.imputils import lower_constant
from numba.extending import NativeValue, intrinsic, models, overload_method, register_model, unbox

from ..graph.nodes import Recipe
from ..graph.trace import is_delicate
from ..records.capacity import MAX_PARAMETERS
from .lanes import BYTE, DOUBLE, INTEGER

SPAN = 3  # words that describe an array: its address, size and stride
# Part of the type's name, which makes a user's cache miss when the code below has changed.
_VERSION = hashlib.sha256(Path(__file__).read_bytes()).hexdigest()[:8]
_frozen: list[Any] = []  # Fitters whose address is written into machine code


class FitterType(types.Type):
    """``orientation`` is how a matrix holds predictors: 0 not at all, 1 in its rows, 2 in its columns."""

    def __init__(self, orientation: int) -> None:
        self.orientation = orientation
        super().__init__(f"fastfit.Fitter({orientation}, {_VERSION})")


_TYPES = [FitterType(orientation) for orientation in range(3)]


def numba_type_of(recipe: Recipe, stacked: bool, transposed: int) -> FitterType:
    """``stacked`` says that the Fitter's x is several predictors, and ``transposed`` that they are columns."""
    if is_delicate(recipe):
        raise TypeError(
            "this Fitter cannot be used in compiled code, because the model rounds or compares a function such as log "
            "or sin, where the last bit decides; compute that beforehand, and pass it as a further predictor"
        )
    return _TYPES[stacked + transposed]


@register_model(FitterType)
class _FitterModel(models.StructModel):
    def __init__(self, manager: Any, kind: FitterType) -> None:
        super().__init__(manager, kind, [("owner", types.MemInfoPointer(types.voidptr)), ("plan", types.int64)])


@unbox(FitterType)
def _unbox(kind: FitterType, fitter: Any, c: Any) -> Any:
    value = cgutils.create_struct_proxy(kind)(c.context, c.builder)
    prepared = c.pyapi.object_getattr_string(fitter, "_prepared")
    number = c.pyapi.object_getattr_string(prepared, "address")
    value.plan = c.pyapi.long_as_longlong(number)
    value.owner = c.pyapi.nrt_meminfo_new_from_pyobject(c.builder.inttoptr(value.plan, BYTE.as_pointer()), prepared)
    c.pyapi.decref(number)
    c.pyapi.decref(prepared)
    return NativeValue(value._getvalue())


@lower_constant(FitterType)
def _constant(context: Any, builder: Any, kind: FitterType, fitter: Any) -> Any:
    _frozen.append(fitter)
    value = cgutils.create_struct_proxy(kind)(context, builder)
    # A dynamic address keeps the caller out of Numba's cache, where it would be stale in the next process.
    value.plan = builder.ptrtoint(context.add_dynamic_addr(builder, fitter._prepared.address, "Fitter"), INTEGER)
    return value._getvalue()


def _is_absent(kind: Any) -> bool:
    return kind is None or isinstance(kind, types.NoneType | types.Omitted)


def _check(kind: Any, name: str, written: bool = False) -> None:
    kind = kind.type if isinstance(kind, types.Optional) else kind
    if not isinstance(kind, types.Array) or kind.dtype != types.float64:
        raise errors.TypingError(f"Fitter.solve needs {name} as a float64 array, not {kind}")
    if written and not kind.mutable:
        raise errors.TypingError(f"{name} is read-only, and Fitter.solve writes to it; pass a copy")


def _span(builder: Any, data: Any, shape: list[Any], strides: list[Any]) -> list[Any]:
    """The fields of a `Span`. An array whose items are not evenly spaced gets the size 0, which no fit accepts."""
    size, even, stride = INTEGER(1), ir.IntType(1)(1), strides[-1] if strides else INTEGER(8)
    for length, step in zip(shape[::-1], strides[::-1], strict=True):
        follows = builder.icmp_signed("==", step, builder.mul(size, stride))
        even = builder.and_(even, builder.or_(follows, builder.icmp_signed("<=", length, INTEGER(1))))
        size = builder.mul(size, length)
    return [data, builder.select(even, size, INTEGER(0)), stride]


def _fields(context: Any, builder: Any, kind: Any, value: Any) -> tuple[Any, list[Any], list[Any]]:
    array = context.make_array(kind)(context, builder, value)
    sizes = (cgutils.unpack_tuple(builder, each, kind.ndim) for each in (array.shape, array.strides))
    return (builder.ptrtoint(array.data, INTEGER), *sizes)


def _describe(context: Any, builder: Any, kind: Any, value: Any) -> list[Any]:
    absent = [INTEGER(0), INTEGER(-1), INTEGER(0)]
    if _is_absent(kind):
        return absent
    if isinstance(kind, types.Optional):
        optional = context.make_helper(builder, kind, value)
        present = cgutils.as_bool_bit(builder, optional.valid)
        words = _describe(context, builder, kind.type, optional.data)
        return [builder.select(present, word, other) for word, other in zip(words, absent, strict=True)]
    if isinstance(kind, types.Number):
        slot = cgutils.alloca_once(builder, DOUBLE)
        builder.store(context.cast(builder, value, kind, types.float64), slot)
        return [builder.ptrtoint(slot, INTEGER), INTEGER(1), INTEGER(8)]
    return _span(builder, *_fields(context, builder, kind, value))


def _store_span(builder: Any, spans: Any, index: Any, words: list[Any]) -> None:
    for field, word in enumerate(words):
        builder.store(word, builder.gep(spans, [builder.add(builder.mul(index, INTEGER(SPAN)), INTEGER(field))]))


def _store_predictors(builder: Any, spans: Any, first: int, fields: Any, axis: int) -> Any:
    """List those of a matrix, along that axis, from span ``first`` on. Returns their number, or 0 if too many."""
    data, shape, strides = fields
    count, step = shape.pop(axis), strides.pop(axis)
    count = builder.select(builder.icmp_signed("<=", count, INTEGER(MAX_PARAMETERS)), count, INTEGER(0))
    with cgutils.for_range(builder, count) as loop:
        row = _span(builder, builder.add(data, builder.mul(loop.index, step)), shape, strides)
        _store_span(builder, spans, builder.add(loop.index, INTEGER(first)), row)
    return count


@intrinsic
def _solve(typing: Any, fitter: Any, x: Any, y: Any, sigma: Any, params: Any, cov: Any, stats: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        plan = cgutils.create_struct_proxy(fitter)(context, builder, args[0]).plan
        matrix = isinstance(x, types.Array) and x.ndim > 1 and fitter.orientation
        rows = [] if matrix else [(x, args[1])]
        if isinstance(x, types.BaseTuple):
            rows = list(zip(x, cgutils.unpack_tuple(builder, args[1]), strict=True))
        arrays = [*zip(signature.args[2:], args[2:], strict=True), *rows]
        spans = cgutils.alloca_once(builder, INTEGER, SPAN * (len(arrays) + (MAX_PARAMETERS if matrix else 0)))
        for index, (kind, value) in enumerate(arrays):
            _store_span(builder, spans, INTEGER(index), _describe(context, builder, kind, value))
        predictors = INTEGER(len(rows))
        if matrix:
            fields = _fields(context, builder, x, args[1])
            predictors = _store_predictors(builder, spans, len(arrays), fields, 1 - fitter.orientation)
        function = ir.FunctionType(INTEGER, [INTEGER] * 3).as_pointer()
        target = builder.inttoptr(builder.load(builder.inttoptr(plan, INTEGER.as_pointer())), function)
        return builder.call(target, [plan, builder.ptrtoint(spans, INTEGER), predictors])

    return types.int64(fitter, x, y, sigma, params, cov, stats), emit


@overload_method(FitterType, "solve")
def _solve_method(fitter, x, y, params, sigma=None, cov=None, stats=None):  # type: ignore[no-untyped-def]
    for row in x if isinstance(x, types.BaseTuple) else (x,):
        _check(row, "x")
    _check(y, "y")
    _check(params, "params", True)
    if not _is_absent(sigma) and not isinstance(sigma, types.Float | types.Integer):
        _check(sigma, "sigma")
    for kind, name in ((cov, "cov"), (stats, "stats")):
        if not _is_absent(kind):
            _check(kind, name, True)
    return lambda fitter, x, y, params, sigma=None, cov=None, stats=None: _solve(
        fitter, x, y, sigma, params, cov, stats
    )
