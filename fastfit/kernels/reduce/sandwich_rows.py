"""Weights on the rows of a block, whose sums are the parts of a sandwich covariance."""

from ...compiler.build import kernel
from ...compiler.machine import LANES
from ...compiler.primitives import matrix_at, vector_at
from ...compiler.vector_primitives import Floats, fma, load, magnitude, root, spread, store, total, where
from ...records.layouts import Block, Request, Sums
from ...records.scaling import BREAKDOWN
from .blocks import padded

ON_THE_CURVE = 1e-4  # of the window, within which a point is one of those that the fit passes through
SLOPE_PER_WEIGHT = 0.83  # the mean of ψ' over that of ψ/r, on normal errors


@kernel
def bisquare(z: Floats) -> tuple[Floats, Floats, Floats]:
    """Tukey's ρ, which rises to a third, its weight ψ/z and its slope ψ'."""
    square = where(magnitude(z) < 1.0, z * z, 1.0)
    rest = 1.0 - square
    return square * fma(square, square * (1.0 / 3.0) - 1.0, 1.0), rest * rest, rest * (1.0 - 5.0 * square)


@kernel
def weigh_by_window(block: Block, request: Request, sums: Sums) -> None:
    """Keep the rows within the bend. Those that the fit passes through say nothing, and get the weight of any row."""
    inside = spread(0.0)
    for i in range(0, block.size, LANES):
        size = magnitude(load(block.residuals, i)) / request.bend
        weight = where(size < ON_THE_CURVE, request.least_curvature, where(size <= 1.0, 1.0, 0.0))
        inside += where(load(block.weights, i) != 0.0, weight, 0.0)
        store(block.values, i, root(weight))
    sums.slope += total(inside)


@kernel
def weigh_by_slope(block: Block, request: Request) -> None:
    """For Σ(ψ' + 1)JᵀJ, since ψ' itself has no root where it is negative; and for Σψ' r J.

    Rejected points are left out, for one far out in x would swamp the others' digits.
    """
    for i in range(0, block.size, LANES):
        residual = load(block.residuals, i)
        _, weight, slope = bisquare(residual / request.bend)
        slope = SLOPE_PER_WEIGHT * weight if request.at_bound else slope
        factor = root(slope + 1.0)
        store(block.values, i, where(weight > 0.0, factor, 0.0))
        store(block.residuals, i, residual * slope / factor)


@kernel
def leverages(block: Block, request: Request, i: int) -> Floats:
    count, found = block.rows.height - 2, spread(0.0)
    inverse = matrix_at(request.inverse, count, padded(count))
    for j in range(count):
        column = spread(0.0)
        for k in range(count):
            column = fma(load(block.rows[k], i), inverse[j, k], column)
        found = fma(column, load(block.rows[j], i), found)
    return found


@kernel
def weigh_by_influence(block: Block, request: Request, sums: Sums) -> None:
    """For Σψ²JᵀJ and Σψρ₀J, where ρ₀ is the S-step's loss. ``influence`` sums ρ₀² - ¼, and ``slope`` sums ρ₀'r₀.

    A point of leverage h hides that share of its noise. And its one residual is a poor guide to a variance that rests
    on it, so about three times that share of a typical point's is put back.
    """
    count, squares, slopes = block.rows.height - 2, spread(0.0), spread(0.0)
    shift = vector_at(request.shift, count)
    for i in range(0, block.size, LANES):
        residual = earlier = load(block.residuals, i)
        for j in range(count):
            earlier = fma(load(block.rows[j], i), shift[j], earlier)
        weight, z = bisquare(residual / request.bend)[1], earlier / request.earlier_bend
        loss, earlier_weight, _ = bisquare(z)
        influence, leverage = weight * residual, where(weight > 0.0, weight * leverages(block, request, i), 0.0)
        rest = 1.0 - leverage
        hidden = where(leverage > request.least_leverage, (1.0 - rest * rest * rest) * request.variance, 0.0)
        factor = root(fma(influence, influence, hidden))
        squares += where(load(block.weights, i) != 0.0, 9.0 * loss * loss - BREAKDOWN * BREAKDOWN, 0.0)
        slopes += 6.0 * earlier_weight * z * z
        store(block.values, i, factor)
        store(block.residuals, i, where(factor > 0.0, 3.0 * loss * influence / factor, 0.0))
    sums.influence += total(squares)
    sums.slope += total(slopes)
