"""The products of every pair of rows of a block: JᵀJ, Jᵀr and rᵀr in one sweep."""

from __future__ import annotations

from typing import Any

from .lanes import INTEGER, Lanes, Routine, Variable, load, totals
from .machine import LANES

# The running sums that stay in registers, of which AVX-512 has 32 and others 16; and the side of such a square.
MOST_SUMS, TILE = (28, 4) if LANES == 8 else (11, 3)
MOST_IN_BANDS = 10  # rows, up to which each sweep takes whole rows of the triangle


def _products(routine: Routine, down: list[Any], along: list[Any], pairs: list[tuple[int, int]]) -> list[Lanes]:
    """For each pair (i, j), the product of rows ``down[i]`` and ``along[j]``, not yet summed over the lanes."""
    builder, (rows, stride, size) = routine.builder, routine.arguments[:3]
    sums = [Variable(routine.number(0)) for _ in pairs]
    with routine.loop(size, LANES) as point:
        first, second = (
            [load(builder, routine.pointer(rows, builder.add(builder.mul(k, stride), point))) for k in side]
            for side in (down, along)
        )
        for (i, j), total in zip(pairs, sums, strict=True):
            total.set(first[i].fma(second[j], total.get()))
    return [total.get() for total in sums]


def _add_tile(routine: Routine, count: Any, across: bool, top: Any, left: Any, widths: list[int]) -> None:
    """``widths`` are those of its rows."""
    builder, system = routine.builder, routine.arguments[3]
    down = [builder.add(top, INTEGER(i)) for i in range(len(widths))]
    along = [builder.add(left, INTEGER(j)) for j in range(widths[-1])]
    pairs = [(i, j) for i, width in enumerate(widths) for j in range(width)]
    values = _products(routine, down, along, pairs)
    whole = None if across else totals(values)
    for i in range(len(widths)):
        row = [k for k, pair in enumerate(pairs) if pair[0] == i]
        start = builder.add(builder.mul(down[i], count), left)
        for j, addend in enumerate([values[k] for k in row] if whole is None else [whole.shuffle(row)]):
            index = builder.mul(builder.add(start, INTEGER(j)), INTEGER(LANES if across else 1))
            (load(builder, place := routine.pointer(system, index), addend.width) + addend).store(place)


def _bands(count: int) -> list[list[int]]:
    """The widths of the triangle's rows, in as few groups as the registers hold."""
    bands: list[list[int]] = [[]]
    for width in range(1, count + 1):
        if sum(bands[-1]) + width > MOST_SUMS:
            bands.append([])
        bands[-1].append(width)
    return bands


def _add_squares(routine: Routine, count: int, across: bool) -> None:
    """In loops, so that the code does not grow with the count."""

    def band(top: Any, height: int) -> None:
        with routine.loop(top, TILE) as left:
            _add_tile(routine, INTEGER(count), across, top, left, [TILE] * height)
        _add_tile(routine, INTEGER(count), across, top, top, [*range(1, height + 1)])

    covered = INTEGER(count - count % TILE)
    with routine.loop(covered, TILE) as top:
        band(top, TILE)
    if count % TILE:
        band(covered, count % TILE)


def gram_kernel(count: int, across: bool) -> bytes:
    """``run(rows, stride, size, system)`` adds to the lower triangle of a ``count`` × ``count`` matrix.

    ``across`` keeps the lanes apart, in a matrix of vectors.
    """
    routine = Routine(4)
    if count > MOST_IN_BANDS:
        _add_squares(routine, count, across)
    else:
        for widths in _bands(count):
            _add_tile(routine, INTEGER(count), across, INTEGER(widths[0] - 1), INTEGER(0), widths)
    return routine.finish()


def tile_kernel() -> bytes:
    """``run(rows, stride, size, system, count, top, left)`` adds to one square of a matrix with ``count`` columns."""
    routine = Routine(7)
    count, top, left = routine.arguments[4:]
    _add_tile(routine, count, False, top, left, [TILE] * TILE)
    return routine.finish()
