"""Numba types for vectors, matrices and records: bare views with no reference counts.

Indices are never negative. ``NUMBA_BOUNDSCHECK=1`` makes one that is out of range stop the process.
"""

from __future__ import annotations

import ctypes
import operator
import typing
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import (
    lower_builtin,
    lower_getattr_generic,
    lower_setattr_generic,
    models,
    register_model,
    type_callable,
)

from ..records.structures import Integers, Matrix, Part, Record, Vector
from .lanes import BYTE, DOUBLE, INTEGER, call
from .machine import CHECK_BOUNDS


class ViewType(types.Type):
    def __init__(self, layout: Any) -> None:
        self.layout = layout
        self.fields = [name for name, _ in (Matrix if layout is Matrix else Vector)._fields_]
        self.item = types.int64 if layout is Integers else types.float64
        super().__init__(f"fastfit.{layout.__name__}")


class RecordType(types.Type):
    def __init__(self, layout: Any) -> None:
        self.layout = layout
        super().__init__(f"fastfit.{layout.__name__}")


@register_model(ViewType)
class _ViewModel(models.StructModel):
    def __init__(self, manager: Any, kind: ViewType) -> None:
        sizes = [(name, types.int64) for name in kind.fields[1:]]
        super().__init__(manager, kind, [("address", types.CPointer(kind.item)), *sizes])


@register_model(RecordType)
class _RecordModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: RecordType) -> None:
        super().__init__(manager, kind, BYTE.as_pointer())


def numba_type(kind: Any) -> Any:
    """The Numba type that an annotation stands for."""
    if isinstance(kind, types.Type):
        return kind
    if typing.get_origin(kind) is tuple:
        return types.Tuple([numba_type(part) for part in typing.get_args(kind)])
    if hasattr(kind, "numba_type"):
        return kind.numba_type
    if kind in (Vector, Integers, Matrix):
        return ViewType(kind)
    if kind is not None and issubclass(kind, Record):
        return RecordType(kind)
    return {int: types.int64, float: types.float64, bool: types.boolean, None: types.none}[kind]


@infer_getattr
class _ViewFields(AttributeTemplate):
    key = ViewType

    def generic_resolve(self, kind: ViewType, name: str) -> Any:
        return types.int64 if name in kind.fields else None


@lower_getattr_generic(ViewType)
def _view_field(context: Any, builder: Any, kind: ViewType, view: Any, name: str) -> Any:
    value = builder.extract_value(view, kind.fields.index(name))
    return builder.ptrtoint(value, INTEGER) if name == "address" else value


@infer_getattr
class _RecordFields(AttributeTemplate):
    key = RecordType

    def generic_resolve(self, kind: RecordType, name: str) -> Any:
        if name == "address":
            return types.int64
        return numba_type(kind.layout.kinds[name]) if name in kind.layout.kinds else None


def tag(builder: Any, access: Any, region: str) -> Any:
    """Tell LLVM that a store to a vector cannot change a field, nor a store to one field another."""
    module = builder.module
    node = module.add_metadata([region, module.add_metadata(["fastfit"]), INTEGER(0)])
    access.set_metadata("tbaa", module.add_metadata([node, node, INTEGER(0)]))
    return access


def field_pointer(builder: Any, layout: Any, record: Any, name: str, stored: Any) -> Any:
    return builder.bitcast(builder.gep(record, [INTEGER(getattr(layout, name).offset)]), stored.as_pointer())


@lower_getattr_generic(RecordType)
def _get_field(context: Any, builder: Any, kind: RecordType, record: Any, name: str) -> Any:
    if name not in kind.layout.kinds:
        return builder.ptrtoint(record, INTEGER)
    if issubclass(field := kind.layout.kinds[name], Part):
        return field_pointer(builder, kind.layout, record, name, BYTE)
    place = field_pointer(builder, kind.layout, record, name, context.get_value_type(numba_type(field)))
    value = tag(builder, builder.load(place), f"{kind}.{name}")
    if name == "count":  # a build for one number of parameters defines this as a constant
        known = call(builder, "known_count", INTEGER, [])
        value = builder.select(builder.icmp_signed("!=", known, INTEGER(0)), known, value)
    return value


@lower_setattr_generic(RecordType)
def _set_field(context: Any, builder: Any, signature: Any, args: Any, name: str) -> None:
    kind, given = signature.args
    field = numba_type(kind.layout.kinds[name])
    place = field_pointer(builder, kind.layout, args[0], name, context.get_value_type(field))
    tag(builder, builder.store(context.cast(builder, args[1], given, field), place), f"{kind}.{name}")


def _check(builder: Any, index: Any, size: Any) -> None:
    if CHECK_BOUNDS:
        with builder.if_then(builder.icmp_unsigned(">=", index, size), likely=False):
            call(builder, "abort", ir.VoidType(), [])


def item_pointer(builder: Any, vector: Any, index: Any, width: int = 1) -> Any:
    for end in (index, builder.add(index, INTEGER(width - 1))):
        _check(builder, end, builder.extract_value(vector, 1))
    return builder.gep(builder.extract_value(vector, 0), [index], inbounds=True)


def _row(builder: Any, matrix: Any, index: Any) -> Any:
    data, height, stride = cgutils.unpack_tuple(builder, matrix, 3)
    _check(builder, index, height)
    start = builder.gep(data, [builder.mul(index, stride)], inbounds=True)
    return cgutils.make_anonymous_struct(builder, [start, stride])


def _item(builder: Any, view: Any, index: Any) -> Any:
    if index.type != INTEGER:
        view, index = _row(builder, view, builder.extract_value(index, 0)), builder.extract_value(index, 1)
    return item_pointer(builder, view, index)


@type_callable(operator.getitem)
def _type_getitem(context: Any) -> Any:
    def typer(view: Any, index: Any) -> Any:
        if isinstance(view, RecordType):
            return view
        if isinstance(view, ViewType):
            return ViewType(Vector) if view.layout is Matrix and isinstance(index, types.Integer) else view.item
        return None

    return typer


@type_callable(operator.setitem)
def _type_setitem(context: Any) -> Any:
    return lambda view, index, value: types.none if isinstance(view, ViewType) else None


@lower_builtin(operator.getitem, RecordType, types.Integer)
def _neighbour(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.gep(args[0], [builder.mul(args[1], INTEGER(ctypes.sizeof(signature.args[0].layout)))])


@lower_builtin(operator.getitem, ViewType, types.Any)
def _getitem(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    if isinstance(signature.return_type, ViewType):
        return _row(builder, *args)
    value = builder.load(_item(builder, *args))
    return tag(builder, value, "floats" if value.type == DOUBLE else "integers")


@lower_builtin(operator.setitem, ViewType, types.Any, types.Any)
def _setitem(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    value = context.cast(builder, args[2], signature.args[2], signature.args[0].item)
    store = builder.store(value, _item(builder, args[0], args[1]))
    tag(builder, store, "floats" if value.type == DOUBLE else "integers")
    return context.get_dummy_value()
