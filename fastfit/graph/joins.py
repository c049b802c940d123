"""Values laid end to end, as the real and imaginary parts of a spectrum are, or the curves of several data sets.

Every piece is computed at every point, on inputs that are laid out again, and each point picks its own piece.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from .nodes import sources
from .refusals import MOST_PIECES
from .traced_values import Recorder, Traced


def _length(tape: Recorder, piece: Traced) -> int:
    if len(piece.extent) > 1 or tape.grid:
        tape.refuse("it joins arrays of several dimensions, or selections of the points")
    return int(piece.extent[0]) if piece.extent else 1


def _repeat(tape: Recorder, pieces: list[Traced], lengths: list[int], length: int) -> dict[int, int]:
    """Record the pieces of one length again, over all the points. Returns the new index of each old one."""
    count, extent, moved = tape.parameters, (sum(lengths),), dict[int, int]()
    for index in sorted(sources(tape.steps, count, (piece.index for piece in pieces if piece.extent == (length,)))):
        operation, *operands = tape.steps[index - count] if index >= count else ("",)
        if operation == "input" and tape.inputs[operands[0]][0].size == length:
            array = tape.inputs[operands[0]][0]
            parts = [array.ravel() if each == length else np.full(each, array.flat[0]) for each in lengths]
            moved[index] = tape.input(np.concatenate(parts), None, extent).index
        elif operation not in ("input", "number") and not moved.keys().isdisjoint(operands):
            moved[index] = tape.record((operation, *[moved.get(each, each) for each in operands]), extent).index
    return moved


def join(tape: Recorder, arrays: Any, axis: Any = 0) -> Traced:
    if tape.couples:
        return tape.joined(arrays)  # type: ignore[no-any-return]
    if axis not in (0, -1, None) or type(arrays) not in (tuple, list) or len(arrays) > MOST_PIECES:
        tape.refuse(f"it joins more than {MOST_PIECES} arrays, or joins them along another axis")
    tape.read_data()
    pieces = [tape.lift(array) for array in arrays]
    if any(piece.index in tape.dtypes for piece in pieces):
        tape.refuse("it joins masks or whole numbers")
    lengths = [_length(tape, piece) for piece in pieces]
    extent = (sum(lengths),)
    moved = {length: _repeat(tape, pieces, lengths, length) for length in dict.fromkeys(lengths)}
    whole, *others = (
        tape.view(moved[length].get(piece.index, piece.index), extent)
        for piece, length in zip(pieces, lengths, strict=True)
    )
    numbers = tape.input(np.arange(len(pieces), dtype=float).repeat(lengths), None, extent)
    for number, piece in enumerate(others, 1):
        whole = tape.apply("where", numbers == number, piece, whole)
    return whole
