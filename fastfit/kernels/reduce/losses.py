"""Losses other than the square, as weights on the rows of a block.

A loss ρ is scaled to equal r² near zero. With ψ = ρ'/2, a row is multiplied by the root of its
curvature and its residual replaced so that the same sums give the gradient Jᵀψ.
"""

import math

from ...compiler.build import kernel
from ...compiler.machine import LANES
from ...compiler.primitives import vector_at
from ...compiler.vector_primitives import (
    Floats,
    arctan,
    fma,
    load,
    log_of_one_plus,
    magnitude,
    root,
    spread,
    store,
    total,
    where,
)
from ...records.layouts import ARCTAN, CAUCHY, HUBER, POISSON, SOFT_L1, TUKEY, Block, Request, Sums
from ...records.scaling import INFLUENCE, OFF_LEVEL, PINNED, SCATTER, SLOPE, WINDOW
from .deviance import weigh_counts
from .sandwich_rows import bisquare, weigh_by_influence, weigh_by_slope, weigh_by_window

SPIKE = 1e-3  # steps from a level, within which the curve is pinned to it
NEARBY = 2.5  # steps, within which a reading counts toward the scatter
WHOLE = 1.5 * 2.0**52  # adding this and taking it away again rounds to a whole number


@kernel
def loss_terms(loss: int, z: Floats) -> tuple[Floats, Floats, Floats]:
    """ρ, the weight ψ/z and the slope ψ', for residuals in units of the bend."""
    square, size = z * z, magnitude(z)
    if loss == HUBER:
        near = size <= 1.0
        return where(near, square, size + size - 1.0), where(near, 1.0, 1.0 / size), where(near, 1.0, 0.0)
    if loss == TUKEY:
        return bisquare(z)
    if loss == CAUCHY:
        weight = 1.0 / (1.0 + square)
        return log_of_one_plus(square), weight, weight * (weight + weight - 1.0)
    if loss == ARCTAN:
        weight = 1.0 / fma(square, square, 1.0)
        return arctan(square), weight, weight * (4.0 * weight - 3.0)
    if loss == SOFT_L1:
        length = root(1.0 + square)
        weight = 1.0 / length
        return 2.0 * square / (length + 1.0), weight, weight * weight * weight
    inside = where(size <= 1.0, 1.0, 0.0)  # the truncated square
    return where(size <= 1.0, square, 1.0), inside, inside


@kernel
def tilted_terms(tilt: float, balance: float, z: Floats) -> tuple[Floats, Floats, Floats]:
    """The same for the smoothed 2(|z| + tz)/√(1 - t²), whose minimum stays at 0. With no tilt it is `SOFT_L1`."""
    length = root(fma(z - tilt, z - tilt, balance * balance))
    both = 1.0 / (length * (length + 1.0))
    inverse = both * (length + 1.0)
    weight = fma(tilt * (z - 2.0 * tilt), both, inverse) * (1.0 / balance)
    return 2.0 * balance * z * z / (length + 1.0 - tilt * z), weight, balance * inverse * inverse * inverse


@kernel
def bend_residuals(block: Block, request: Request, sums: Sums) -> None:
    factors, residuals, bend, inverse = block.values, block.residuals, request.bend, 1.0 / request.bend
    cost, influence, slopes, slope_squares = spread(0.0), spread(0.0), spread(0.0), spread(0.0)
    tilt = request.tilt if request.loss == SOFT_L1 else 0.0
    balance = math.sqrt(1.0 - tilt * tilt)
    for i in range(0, block.size, LANES):
        residual = load(residuals, i)
        z = residual * inverse
        value, weight, slope = tilted_terms(tilt, balance, z) if tilt else loss_terms(request.loss, z)
        cost += value
        if request.weigh:
            least = weight * request.least_curvature
            factor = root(where(slope > least, slope, least))
            slopes = fma(factor, factor, slopes)
            influence = fma(weight * z, z, influence)
            store(factors, i, factor)
            store(residuals, i, residual * where(factor > 0.0, weight / factor, 0.0))
        else:
            slope = where(load(block.weights, i) != 0.0, slope, 0.0)
            influence = fma(weight * residual, weight * residual, influence)
            slopes += slope
            slope_squares = fma(slope, slope, slope_squares)
            store(factors, i, where(weight > 0.0, 1.0, 0.0))
    sums.cost += total(cost) * bend * bend
    sums.influence += total(influence)
    sums.slope += total(slopes)
    sums.slope_square += total(cost if request.weigh else slope_squares)


@kernel
def weigh_by_scatter(block: Block, request: Request) -> None:
    """Weigh each row by its residual, up to the bend."""
    for i in range(0, block.size, LANES):
        size = magnitude(load(block.residuals, i))
        store(block.values, i, where(size < request.bend, size, request.bend))


@kernel
def weigh_by_level(block: Block, request: Request, sums: Sums) -> None:
    """Weigh the rows by a wave of the residual, whose period is the readings' step, given as the bend.

    It is a triangle, or a spike for `PINNED`, and its mean is a half.
    ``influence`` sums the scatter beyond the least that readings on levels can have, in squared steps.
    """
    phase, waves, excess = 0.25 if request.loss == OFF_LEVEL else 0.0, spread(0.0), spread(0.0)
    for i in range(0, block.size, LANES):
        weight = load(block.weights, i)
        steps = load(block.residuals, i) / (weight * request.bend) + phase
        offset = magnitude(steps - ((steps + WHOLE) - WHOLE))
        shape = where(offset < SPIKE, 1.0, 0.5) - SPIKE if request.loss == PINNED else 1.0 - 2.0 * offset
        wave = where(offset <= 0.5, shape, 0.0)
        waves += wave
        excess += where(magnitude(steps) < NEARBY, steps * steps - offset * (1.0 - offset), 0.0)
        store(block.values, i, root(wave))
    sums.slope += total(waves)
    sums.influence += total(excess)


@kernel
def scale_rows(block: Block) -> None:
    for j in range(block.rows.height - 2):
        row, factors = block.rows[j], block.values
        for i in range(0, block.size, LANES):
            store(row, i, load(row, i) * load(factors, i))


@kernel
def reweigh(block: Block, request: Request, sums: Sums) -> None:
    """Apply the request's loss to a filled block. The row of the model's values makes way for the factors."""
    if request.loss == POISSON:
        weigh_counts(block, request, sums)
    elif request.loss == SCATTER:
        weigh_by_scatter(block, request)
    elif request.loss == WINDOW:
        weigh_by_window(block, request, sums)
    elif request.loss == SLOPE:
        weigh_by_slope(block, request)
    elif request.loss == INFLUENCE:
        weigh_by_influence(block, request, sums)
    elif request.loss < 0:
        weigh_by_level(block, request, sums)
    else:
        bend_residuals(block, request, sums)
    if request.weigh or request.rejects:
        scale_rows(block)


@kernel
def weigh_residuals(request: Request, address: int, size: int) -> None:
    """Replace residuals, padded to whole vectors, by their weights."""
    values = vector_at(address, size)
    for i in range(0, size, LANES):
        store(values, i, loss_terms(request.loss, load(values, i) / request.bend)[1])
