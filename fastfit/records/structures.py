"""How a structure is declared once, with annotations, for Python, the kernels and the generated code.

Python sees a ``ctypes.Structure``; a kernel sees a pointer with typed fields. A field that is called an address is a
pointer, and so is one that is a record, unless that is a `Part`.
"""

from __future__ import annotations

import ctypes
from array import array
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar


class _Indexed(ctypes.Structure):
    embedded = True  # whether a field of this kind holds the structure itself, or its address

    if TYPE_CHECKING:  # kernels index these; Python does not

        def __getitem__(self, index: Any) -> Any: ...
        def __setitem__(self, index: Any, value: Any) -> None: ...


class Vector(_Indexed):
    """Consecutive floats that belong to someone else."""

    _fields_ = (("address", ctypes.c_int64), ("size", ctypes.c_int64))


class Integers(Vector):
    """Consecutive 64-bit integers."""


class Matrix(_Indexed):
    """``height`` rows of ``stride`` floats. ``matrix[i]`` is a vector."""

    _fields_ = (("address", ctypes.c_int64), ("height", ctypes.c_int64), ("stride", ctypes.c_int64))


KINDS: dict[str, type] = {"int": int, "float": float, "Vector": Vector, "Integers": Integers, "Matrix": Matrix}


def _stored(kind: type) -> type:
    return ctypes.c_double if kind is float else kind if getattr(kind, "embedded", False) else ctypes.c_int64


class _Layout(type(ctypes.Structure)):  # type: ignore[misc]
    def __init__(cls, name: str, bases: tuple[type, ...], namespace: dict[str, Any]) -> None:
        super().__init__(name, bases, namespace)
        if "_fields_" in namespace:  # it adds room after another record
            return
        cls.kinds = {field: KINDS[kind] for field, kind in cls.__annotations__.items()}
        if cls.kinds:
            cls._fields_ = [(field, _stored(kind)) for field, kind in cls.kinds.items()]
        KINDS[name] = cls


if TYPE_CHECKING:

    class _Declared(_Indexed):
        kinds: ClassVar[dict[str, type]]
else:
    _Declared = _Layout("_Declared", (_Indexed,), {})


class Record(_Declared):
    """In a kernel, ``record[k]`` is the k-th of an array of them."""

    embedded = False


class Part(Record):
    """A record that lies inside the one whose field it is."""

    embedded = True


def matrix_of(rows: Iterable[Sequence[float]]) -> Matrix:
    """Shorter rows are filled with zeros. It owns its numbers, so keep it for as long as a kernel may read them."""
    rows = list(rows)
    width = max(map(len, rows), default=0)
    numbers = array("d", [number for row in rows for number in (*row, *[0] * (width - len(row)))])
    matrix = Matrix(numbers.buffer_info()[0], len(rows), width)
    matrix.numbers = numbers
    return matrix
