"""An integral from 0 to 1 in each lane, with its derivatives under the sign.

Panels of Gauss's rule are laid from left to right, each as wide as its error allows, so a lane needs no stack. The
error is judged by the integrand's two highest Legendre coefficients, as null rules: Berntsen and Espelid, "Error
estimation in automatic quadrature routines" (1991). A cubic change of the variable first weakens any singularity at
an end, as in Shampine, "Vectorized adaptive quadrature in MATLAB" (2008).
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np
from numpy.polynomial import legendre

from ..graph.derivatives import gradient
from ..graph.subgraphs import Body
from .lanes import INTEGER, Lanes, Variable, constant_array, iterate, load, loop
from .node_values import Emit, NodeValues

NODES = 21
# Of the integral of the integrand's size, in the null rules. For a smooth one, the error is about its square.
TOLERANCE = 1e-10
MOST_PANELS = 2000  # that are tried
FIRST_WIDTH = 0.5
MAY_WIDEN = 1e-4  # of the error allowed: twice the width would then pass too
FAR = 0.997  # from here on an infinite range has gone so far that a formula may overflow, though its value is 0


def _rule() -> np.ndarray:
    """For each node: its place, its weight, and its weight in each null rule."""
    places, weights = legendre.leggauss(NODES)
    nulls = weights[:, None] * legendre.legvander(places, NODES - 1)[:, -2:] * math.sqrt(2 * NODES)
    return np.column_stack([places + 1, weights, nulls]) / 2


def _panel(integrands: Callable[[Lanes], list[Lanes]], count: int, left: Lanes, width: Lanes) -> list[Lanes]:
    """Its error, the integral of the size of the first integrand, and that of each."""
    builder, rule = left.builder, _rule()
    table, sums = constant_array(builder, rule), [Variable(left.like(0)) for _ in range(3 + count)]
    with loop(builder, INTEGER(rule.size), rule.shape[1]) as (row, _):
        place, weight, *nulls = (
            load(builder, builder.gep(table, [builder.add(row, INTEGER(column))]), 1).shuffle([0] * left.width)
            for column in range(rule.shape[1])
        )
        v = width.fma(place, left)
        share, stretch = v * v * (3 - 2 * v), 6 * v * (1 - v)
        values = [((share < FAR) | (abs(each) < math.inf)).select(each * stretch, 0) for each in integrands(share)]
        terms = [*((values[0], null) for null in nulls), *((each, weight) for each in (abs(values[0]), *values))]
        for total, (value, factor) in zip(sums, terms, strict=True):
            total.set(value.fma(factor, total.get()))
    odd, even, *integrals = (total.get() * width for total in sums)
    return [abs(odd) + abs(even), *integrals]


def integral(emit: Emit, body: Body, operands: Sequence[Lanes]) -> list[Lanes]:
    """NaN where the integrand is not finite, or the panels do not reach the end."""
    unknowns, leaves, (integrand,) = body.nodes()
    outputs, zero = [integrand, *gradient(integrand, leaves[: body.moving])], operands[0].like(0)

    def integrands(share: Lanes) -> list[Lanes]:
        return list(map(NodeValues(emit, [*unknowns, *leaves], [share, *operands]), outputs))

    def advance(left: Lanes, width: Lanes, covered: Lanes, scale: Lanes, *totals: Lanes) -> tuple[Lanes, list[Lanes]]:
        error, size, *parts = _panel(integrands, len(outputs), left, width)
        scale = (covered + size > scale).select(covered + size, scale)
        good = error <= TOLERANCE * scale
        left, covered = good.select(left + width, left), good.select(covered + size, covered)
        width = width * good.select((error <= MAY_WIDEN * TOLERANCE * scale).select(2, 1), 0.5)
        width = (width > 1 - left).select(1 - left, width)
        totals = tuple(good.select(total + part, total) for total, part in zip(totals, parts, strict=True))
        return (left < 1) & (size < math.inf), [left, width, covered, scale, *totals]

    start = [zero, zero.like(FIRST_WIDTH), zero, zero, *[zero] * len(outputs)]
    left, _, _, _, *totals = iterate(advance, start, MOST_PANELS)
    return [(left >= 1).select(total, math.nan) for total in totals]
