"""The Poisson likelihood, as weights on the rows of a block."""

import math

from ..codegen.machine import LANES
from .blocks import source
from .build import kernel
from .primitives import Floats, fma, load, log_of_one_plus, root, spread, store, where
from .records import OBSERVED, Block


@kernel
def score_counts(block: Block, lift: float) -> tuple[Floats, Floats, Floats]:
    """Fisher scoring: the residuals become Pearson's. Returns the deviance, Σ(y - f)² and the negative counts.

    A ``lift`` stands in for each zero count, and asks for the observed curvature in place of the expected.
    """
    factors = block.rows[block.rows.height - 1]
    residuals, counts = block.rows[block.rows.height - 2], source(block, OBSERVED)
    cost, negative, squares = spread(0.0), spread(0.0), spread(0.0)
    for i in range(0, block.size, LANES):
        used = load(block.weights, i) != 0.0
        mean, count, residual = (
            where(used, load(factors, i), 1.0),
            where(used, load(counts, i), 1.0),
            load(residuals, i),
        )
        if lift:
            added = where(count == 0.0, lift, 0.0)
            mean, count = fma(added, 1e-6, mean), count + added  # a tail that underflows must not feel it
            residual = count - mean
        inverse = where(mean > 1e-290, 1.0 / mean, 0.0)
        excess = residual * inverse
        deviance = count * log_of_one_plus(where(excess > 2.0**-53 - 1.0, excess, 2.0**-53 - 1.0)) - residual
        cost += where(mean > 1e-290, deviance, where(mean >= 0.0, where(count > 0.0, math.inf, 0.0), math.inf))
        negative += where(count < 0.0, 1.0, 0.0)
        squares = fma(residual, residual, squares)
        factor = root(count) * inverse if lift else root(inverse)
        store(factors, i, factor)
        store(residuals, i, residual / root(count) if lift else residual * factor)
    return cost + cost, squares, negative
