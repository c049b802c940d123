"""Indexing a traced array by anything but a traced mask, and plain arrays by a traced key."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from . import loops
from .dtypes import WHOLE
from .grids import grid_of, tape_in
from .lengths import Indices, mask_in
from .refusals import BY_POSITION, MOST_PIECES
from .rewriting import with_inputs
from .traced_values import TRACED, Field, Recorder, Scalar


class Captured(np.ndarray):
    """A view of a plain array, which takes traced keys, and products with a tuple of parameters."""

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if return_scalar else array.view(Captured)

    def __getitem__(self, key: Any) -> Any:
        first = key[0] if type(key) is tuple and key else key
        if type(first) not in TRACED and type(first) is not Indices:
            return super().__getitem__(key)
        if type(key) is tuple and type(key[-1]) is int:
            return self[(slice(None), *key[1:])][first]
        if type(key) is Scalar and key.tape.sums and key.dtype == WHOLE and self.ndim == 1:  # in a solver's function
            return key.tape.entry(self, key.tape.choose(key < 0, key + len(self), key))
        return first.tape.lift(self)[key]

    def __matmul__(self, other: Any) -> Any:  # type: ignore[override]
        tape = tape_in(other)
        return np.matmul(self, other) if tape is None else tape.call_ufunc(np.matmul, "__call__", (self, other), {})

    def __rmatmul__(self, other: Any) -> Any:  # type: ignore[override]
        tape = tape_in(other)
        return np.matmul(other, self) if tape is None else tape.call_ufunc(np.matmul, "__call__", (other, self), {})

    def dot(self, other: Any) -> Any:  # type: ignore[override]
        tape = tape_in(other)
        return np.dot(self, other) if tape is None else tape.call_function(np.dot, (self, other), {})


def _known(tape: Recorder, field: Field, key: Any) -> Any:
    """The key as plain numbers. Each use of one on the points adds a piece to the graph."""
    parts = key if type(key) is tuple else (key,)
    if field.extent[0] == "selected" or any(type(part) in TRACED and not tape.is_known(part) for part in parts):
        tape.refuse(BY_POSITION)
    if tape.is_points(math.prod(field.extent)):
        tape.saw_size, tape.pieces = True, tape.pieces + 1
    if tape.pieces > MOST_PIECES:
        tape.refuse(BY_POSITION)
    return tuple(np.asarray(part) if type(part) in (*TRACED, Indices) else part for part in parts)


def _whole(array: np.ndarray, extent: tuple[int, ...]) -> np.ndarray:
    return array.reshape(extent) if array.size == math.prod(extent) else np.broadcast_to(array, extent)


def pick(tape: Recorder, field: Field, key: Any) -> Any:
    """``field[key]``"""
    if field.is_mask(key := mask_in(key)):
        return field[key]
    if loops.is_position(tape, key):
        return loops.element(tape, field)
    if any(part is None for part in (key if type(key) is tuple else (key,))):
        return grid_of(tape, field)[key]
    if tape.is_known(field) and tape_in(key) is None:
        return tape.numbers(field)[key]
    key = _known(tape, field, key)
    extent = np.broadcast_to(0, field.extent)[key].shape
    return with_inputs(tape, field, lambda array: _whole(array, field.extent)[key], extent)


def assign(tape: Recorder, field: Field, key: Any, value: Any) -> None:
    """``field[key] = value``"""
    if loops.is_position(tape, key):
        return loops.write(tape, field, value)
    key, traced = mask_in(key), tape.lift(value)
    if field.is_mask(key) and traced.extent in ((), tape.selection(key)):
        field[key] = value
        return None
    if traced.extent and traced.extent[0] == "selected":
        traced = tape.lift(tape.numbers(traced))
    key, chosen = _known(tape, field, key), np.zeros(field.extent, bool)
    chosen[key] = True

    def scattered(array: np.ndarray) -> np.ndarray:
        whole = np.full(field.extent, array.flat[0] if array.size else 0.0)
        whole[key] = _whole(array, traced.extent)
        return whole

    field.overwrite(tape.choose(chosen, with_inputs(tape, traced, scattered, field.extent), field))
    return None
