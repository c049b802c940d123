"""A root in each lane, with the inverse of the Jacobian there. Both are NaN where none is found."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import reduce

from ..graph.derivatives import gradient
from ..graph.subgraphs import Body
from .lanes import Lanes, iterate
from .node_values import Emit, NodeValues

MOST_TURNS = 200
CLOSE = 1e-9  # of the root: after a step of Newton's that is this short, the error is lost in rounding
# Of the range that was searched. A step below the first is none, even at a root of 0. One above the second is not
# noise, so what cannot be improved on is a jump or a minimum, and no root.
NEGLIGIBLE, NOISE = 1e-30, 1e-8
NUDGE = 1e-4  # of its size, from a guess at which the Jacobian is singular
DAMPING = 4.0  # the factor by which a failed step is shortened, and the next after a success lengthened

Square = list[list[Lanes]]


def _equations(emit: Emit, body: Body, operands: Sequence[Lanes]) -> Callable[..., tuple[list[Lanes], Square]]:
    unknowns, leaves, outputs = body.nodes()
    jacobian = [gradient(output, unknowns) for output in outputs]

    def at(*point: Lanes) -> tuple[list[Lanes], Square]:
        value = NodeValues(emit, [*unknowns, *leaves], [*point, *operands[: body.operands]])
        return list(map(value, outputs)), [list(map(value, row)) for row in jacobian]

    return at


def _larger(a: Lanes, b: Lanes) -> Lanes:
    """NaN if the second is."""
    return (a >= b).select(a, b)


def _finite(value: Lanes) -> Lanes:
    return (abs(value) < math.inf).select(value, 0)


def bracketed_root(emit: Emit, body: Body, operands: Sequence[Lanes]) -> list[Lanes]:
    """Newton's method, with a bisection whenever its step leaves the bracket or is not half that before the last."""
    equations, (a, b) = _equations(emit, body, operands), operands[body.operands :]
    ((at_a,), _), ((at_b,), _), width = equations(a), equations(b), abs(b - a)
    rising, falling = (at_a <= 0) & (at_b >= 0), (at_a >= 0) & (at_b <= 0)

    def advance(x: Lanes, low: Lanes, high: Lanes, last: Lanes, before: Lanes, *_: Lanes) -> tuple[Lanes, list[Lanes]]:
        (value,), ((slope,),) = equations(x)
        low, high = (value < 0).select(x, low), (value < 0).select(high, x)
        step = value.equals(0).select(0, value / slope)
        short = abs(step) <= CLOSE * abs(x)
        sound = short | (((x - step - low) * (x - step - high) <= 0) & (abs(step) <= 0.5 * before))
        following = sound.select(x - step, 0.5 * (low + high))
        moved = abs(following - x)
        going = (moved > NEGLIGIBLE * width) & ~(short & (last <= CLOSE * abs(x))) & value.equals(value)
        return going, [going.select(following, x), low, high, moved, last, step, slope]

    first = at_a.equals(0).select(a, at_b.equals(0).select(b, 0.5 * (a + b)))
    start = [(rising | falling).select(first, math.nan), rising.select(a, b), rising.select(b, a), *[width] * 4]
    root, *_, step, slope = iterate(advance, start, MOST_TURNS)
    return [(abs(step) <= NOISE * width).select(root, math.nan), _finite(1 / slope)]


def _inverse(matrix: Square) -> Square:
    """By Gauss-Jordan elimination, in which each lane exchanges rows by itself."""
    size = len(matrix)
    rows = [[*row, *(row[0].like(float(i == j)) for j in range(size))] for i, row in enumerate(matrix)]
    for k in range(size):
        for i in range(k + 1, size):
            larger, pairs = abs(rows[i][k]) > abs(rows[k][k]), list(zip(rows[k], rows[i], strict=True))
            rows[k], rows[i] = [larger.select(b, a) for a, b in pairs], [larger.select(a, b) for a, b in pairs]
        scale = 1 / rows[k][k]
        pivot = [entry * scale for entry in rows[k]]
        rows = [[(-row[k]).fma(*pair) for pair in zip(pivot, row, strict=True)] for row in rows]
        rows[k] = pivot
    return [row[size:] for row in rows]


def _product(entries: Sequence[Lanes], vector: Sequence[Lanes]) -> list[Lanes]:
    """Of a matrix in C's order."""
    size = len(vector)
    return [reduce(Lanes.__add__, map(Lanes.__mul__, entries[i : i + size], vector)) for i in range(0, size**2, size)]


def _length(steps: Sequence[Lanes], scales: Sequence[Lanes]) -> Lanes:
    return reduce(Lanes.__add__, (abs(step) / scale for step, scale in zip(steps, scales, strict=True)))


def newton_root(emit: Emit, body: Body, operands: Sequence[Lanes]) -> list[Lanes]:
    """Newton's method from a guess. A step is shortened until the next, by the same Jacobian, would be shorter still.

    That test does not depend on the units of the equations: Deuflhard, "Newton Methods for Nonlinear Problems" (2004).
    """
    equations, guess, size = _equations(emit, body, operands), operands[body.operands :], body.unknowns
    scales, zero = [each.equals(0).select(1, abs(each)) for each in guess], guess[0].like(0)

    def advance(share: Lanes, length: Lanes, *state: Lanes) -> tuple[Lanes, list[Lanes]]:
        point, step, inverse = state[:size], state[size : 2 * size], state[2 * size :]
        trial = [x - share * each for x, each in zip(point, step, strict=True)]
        values, jacobian = equations(*trial)
        reach = [_larger(scale, abs(x)) for scale, x in zip(scales, point, strict=True)]
        is_last = _length(step, [CLOSE * abs(x) + NEGLIGIBLE * each for x, each in zip(point, reach, strict=True)]) <= 1
        better = _length(_product(inverse, values), reach) < _length(step, reach)
        taken = better | (~(length < math.inf) & (_length(values, reach) < math.inf)) | is_last
        fresh = [entry for row in _inverse(jacobian) for entry in row]
        following = [_length(values, reach).equals(0).select(0, each) for each in _product(fresh, values)]
        new_length = _length(following, reach)
        following = [(new_length < math.inf).select(a, -NUDGE * b) for a, b in zip(following, reach, strict=True)]
        going = ~(is_last & (length < math.inf)) & (taken | (length > NOISE)) & (share > NEGLIGIBLE)
        share = taken.select((share * DAMPING < 1).select(share * DAMPING, 1), share / DAMPING)
        pairs = zip([new_length, *trial, *following, *fresh], [length, *state], strict=True)
        return going & (is_last | taken | (length < math.inf)), [share, *(taken.select(*pair) for pair in pairs)]

    _, length, *state = iterate(advance, [zero + 1, zero + math.inf, *guess, *[zero] * (size + size**2)], MOST_TURNS)
    return [*((length <= NOISE).select(x, math.nan) for x in state[:size]), *map(_finite, state[2 * size :])]
