"""The kernels of `models.linear`, for any number of columns. They do what a generated kernel does for a few."""

from ...compiler.build import kernel
from ...compiler.machine import LANES
from ...compiler.primitives import matrix_at, vector_at
from ...compiler.vector_primitives import Floats, fma, load, spread, store, where
from ...records.layouts import INPUTS, OBSERVED, Block
from ...records.structures import Vector
from .blocks import source


@kernel
def weighted(block: Block, i: int, value: Floats) -> Floats:
    """An omitted point may hold NaN."""
    return where(load(block.weights, i) != 0.0, value * load(block.weights, i), 0.0)


@kernel
def column_for(block: Block, j: int) -> Vector:
    """That of a parameter other than the intercept."""
    return source(block, INPUTS + j - (block.job.count - block.job.inputs))


@kernel
def sum_columns(block: Block, centers: int, slopes: bool) -> None:
    """Each parameter counts from its center, if those have an address."""
    count, values, size = block.job.count, block.values, block.size
    params, first = vector_at(block.params, count), count - block.job.inputs
    for i in range(0, size, LANES):
        store(values, i, spread(params[0] if first else 0.0))
        if slopes and first:
            store(block.rows[0], i, load(block.weights, i))
    for j in range(first, count):
        column, row = column_for(block, j), block.rows[j]
        coefficient = params[j] - vector_at(centers, count)[j] if centers else params[j]
        for i in range(0, size, LANES):
            store(values, i, fma(load(column, i), coefficient, load(values, i)))
            if slopes:
                store(row, i, weighted(block, i, load(column, i)))
    for i in range(0, size, LANES):
        store(block.residuals, i, weighted(block, i, load(source(block, OBSERVED), i) - load(values, i)))


@kernel
def regression_full(block: Block) -> None:
    sum_columns(block, 0, True)


@kernel
def regression_values(block: Block) -> None:
    sum_columns(block, 0, False)


@kernel
def regression_centered(block: Block) -> None:
    sum_columns(block, block.constants, True)


@kernel
def add_product(high: Vector, low: Vector, i: int, factor: Floats, other: Floats, its_error: Floats) -> None:
    """Add ``factor*(other + its_error)`` to a sum whose rounding error is carried beside it."""
    product, before = factor * other, load(high, i)
    after = before + product
    share = after - before
    lost = (before - (after - share)) + (product - share) + fma(factor, other, 0.0 - product)
    store(high, i, after)
    store(low, i, load(low, i) + fma(factor, its_error, lost))


@kernel
def entry_of(block: Block, j: int, i: int) -> Floats:
    """A derivative, without its weight."""
    entry = load(column_for(block, j), i) if j >= block.job.count - block.job.inputs else spread(1.0)
    return where(load(block.weights, i) != 0.0, entry, 0.0)


@kernel
def regression_extended(block: Block) -> None:
    """As `extended_kernel`."""
    count, high, low, zero = block.job.count, block.residuals, block.values, spread(0.0)
    params, sums = vector_at(block.params, count), matrix_at(block.params + 8 * count, 2 * count + 2, LANES)
    for i in range(0, block.size, LANES):
        weight = load(block.weights, i)
        store(high, i, where(weight != 0.0, load(source(block, OBSERVED), i), 0.0))
        store(low, i, zero)
        for j in range(count):
            add_product(high, low, i, entry_of(block, j, i), spread(-params[j]), zero)
        whole = (load(high, i) + load(low, i)) * weight
        add_product(sums[2 * count], sums[2 * count + 1], 0, whole, whole, zero)
        for _ in range(2):
            residual, error = load(high, i), load(low, i)
            store(high, i, zero)
            store(low, i, zero)
            add_product(high, low, i, weight, residual, error)
        for j in range(count):
            add_product(sums[2 * j], sums[2 * j + 1], 0, entry_of(block, j, i), load(high, i), load(low, i))
