"""The Poisson likelihood, as weights on the rows of a block."""

import math

from ...compiler.build import kernel
from ...compiler.machine import LANES
from ...compiler.vector_primitives import Floats, fma, load, log_of_one_plus, root, spread, store, total, where
from ...records.layouts import OBSERVED, Block, Outcome, Request, Sums
from ...records.settings import EPSILON
from .blocks import source

# The information in a bin with a small mean and no count. It is next to none, but keeps the errors finite.
EMPTY_BIN = 0.1
LEAST_MEAN, ENDLESS = 1e-290, 1e290  # below the first a mean is zero, and the second takes the place of its inverse
MEAN_LIFT = 1e-6  # of the lift of a zero count, added to its mean so that a tail that underflows does not feel it


@kernel
def score_counts(block: Block, lift: float) -> tuple[Floats, Floats, Floats, Floats]:
    """Fisher scoring: the residuals become Pearson's.

    Returns the deviance, Σ(y - f)², the negative counts, and by how much the information that is expected of a constant
    background, Σ1/f, exceeds twice that observed, Σy/f².
    A ``lift`` stands in for each zero count, and asks for the observed curvature in place of the expected.
    """
    factors, residuals, counts = block.values, block.residuals, source(block, OBSERVED)
    cost, negative, squares, overstated = spread(0.0), spread(0.0), spread(0.0), spread(0.0)
    for i in range(0, block.size, LANES):
        used = load(block.weights, i) != 0.0
        mean, count = where(used, load(factors, i), 1.0), where(used, load(counts, i), 1.0)
        residual = load(residuals, i)
        if lift:
            added = where(count == 0.0, lift, 0.0)
            mean, count = fma(added, MEAN_LIFT, mean), count + added
            residual = count - mean
        inverse = where(mean > LEAST_MEAN, 1.0 / mean, 0.0)
        excess = residual * inverse
        deviance = count * log_of_one_plus(where(excess > EPSILON - 1.0, excess, EPSILON - 1.0)) - residual
        cost += where(mean > LEAST_MEAN, deviance, where(mean >= 0.0, where(count > 0.0, math.inf, 0.0), math.inf))
        negative += where(count < 0.0, 1.0, 0.0)
        squares = fma(residual, residual, squares)
        overstated = fma(where(mean > LEAST_MEAN, inverse, ENDLESS), 1.0 - 2.0 * count * inverse, overstated)
        factor = root(count) * inverse if lift else root(inverse)
        store(factors, i, factor)
        store(residuals, i, residual / root(count) if lift else residual * factor)
    return cost + cost, squares, negative, overstated


@kernel
def observe_counts(block: Block) -> None:
    """Weigh each bin that expects under one count by y/f², and keep the gradient."""
    factors, residuals, counts = block.values, block.residuals, source(block, OBSERVED)
    for i in range(0, block.size, LANES):
        used = load(block.weights, i) != 0.0
        mean, count = where(used, load(factors, i), 1.0), where(used, load(counts, i), 1.0)
        ratio = where(count > 0.0, count / mean, 0.0)
        factor = root(where(mean >= 1.0, 1.0 / mean, where(count > 0.0, ratio / mean, EMPTY_BIN)))
        store(factors, i, factor)
        store(residuals, i, (ratio - 1.0) / factor)


@kernel
def weigh_counts(block: Block, request: Request, sums: Sums) -> None:
    if request.observed:
        observe_counts(block)
        return
    deviance, squares, negative, overstated = score_counts(block, request.bend)
    sums.cost += total(deviance)
    sums.raw_squares += total(squares)
    sums.invalid += total(negative)
    sums.overstated += total(overstated)


@kernel
def report_counts(sums: Sums, outcome: Outcome) -> None:
    """The variance of a count is known, and its R² goes by plain residuals."""
    outcome.variance, outcome.squares = 1.0, sums.raw_squares
