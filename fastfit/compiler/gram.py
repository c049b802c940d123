"""The products of every pair of rows of a block: JᵀJ, Jᵀr and rᵀr in one sweep."""

from __future__ import annotations

from typing import Any

from .lanes import INTEGER, Lanes, Routine, Variable, load, totals
from .machine import LANES

# The largest tiles whose running sums stay in registers: 32 with AVX-512, otherwise 16.
WHOLE, TILE = (7, 4) if LANES == 8 else (5, 3)


def _products(routine: Routine, down: list[Any], along: list[Any], pairs: list[tuple[int, int]]) -> list[Lanes]:
    """For each pair (i, j), the product of rows ``down[i]`` and ``along[j]``, not yet summed over the lanes."""
    builder, (rows, stride, size, _) = routine.builder, routine.arguments
    sums = [Variable(routine.number(0)) for _ in pairs]
    with routine.loop(size, LANES) as point:
        first, second = (
            [load(builder, routine.pointer(rows, builder.add(builder.mul(k, stride), point))) for k in side]
            for side in (down, along)
        )
        for (i, j), total in zip(pairs, sums, strict=True):
            total.set(first[i].fma(second[j], total.get()))
    return [total.get() for total in sums]


def _add_tile(routine: Routine, count: int, across: bool, top: Any, height: int, left: Any, width: int) -> None:
    builder, system = routine.builder, routine.arguments[-1]
    down = [builder.add(top, INTEGER(i)) for i in range(height)]
    along = [builder.add(left, INTEGER(j)) for j in range(width)]
    pairs = [(i, j) for i in range(height) for j in range(i + 1 if left is top else width)]
    values = _products(routine, down, along, pairs)
    whole = None if across else totals(values)
    for i in range(height):
        row = [k for k, pair in enumerate(pairs) if pair[0] == i]
        start = builder.add(builder.mul(down[i], INTEGER(count)), left)
        for j, addend in enumerate([values[k] for k in row] if whole is None else [whole.shuffle(row)]):
            index = builder.mul(builder.add(start, INTEGER(j)), INTEGER(LANES if across else 1))
            (load(builder, place := routine.pointer(system, index), addend.width) + addend).store(place)


def gram_kernel(count: int, across: bool) -> bytes:
    """``run(rows, stride, size, system)`` adds to the lower triangle of a ``count`` × ``count`` matrix.

    ``across`` keeps the lanes apart, in a matrix of vectors.
    """
    routine = Routine(4)

    def band(top: Any, height: int) -> None:
        with routine.loop(top, side) as left:
            _add_tile(routine, count, across, top, height, left, side)
        _add_tile(routine, count, across, top, height, top, height)

    side = count if count <= WHOLE else TILE
    covered = INTEGER(count - count % side)
    with routine.loop(covered, side) as top:
        band(top, side)
    if count % side:
        band(covered, count % side)
    return routine.finish()
