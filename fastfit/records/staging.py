"""The records of a staged model, whose points are coupled, so that it computes its whole curve at once."""

from __future__ import annotations

import ctypes
from typing import Any

from .structures import Record, Vector

NOTHING, VALUES, SLOPES = range(3)  # how much of the curve a workspace holds
MARGIN = 72  # floats after each array of a workspace, so that a kernel may write eight whole vectors at a time


class Operands(Record):
    """One call of an array operator. A result that is one number has the size 1."""

    result: Vector
    first: Vector
    second: Vector
    numbers: Vector  # its operands that are no arrays
    spare: Vector  # as long as either operand of any convolution, and two margins


class Workspace(Record):
    """The head of a block's room for the whole curve. The parameters that the curve is for follow it."""

    holds: int
    nudge: float
    row: int  # of a batch whose rows have their own x


def head_size(count: int) -> int:
    """In floats: a `Workspace`, the parameters, and then the addresses of the values and of each slope."""
    return (ctypes.sizeof(Workspace) // 8 + 2 * count + 1 + 7) & -8


def array_room(size: Any) -> Any:
    """The floats that an array takes in a workspace, in whole cache lines."""
    return (size + (MARGIN + 7)) & -8
