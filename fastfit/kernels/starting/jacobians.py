"""The Jacobian and the residuals of a fit on a search's sample, and the algebra of their columns.

Each column has room for whole vectors. What lies past its points is never read as one.
"""

import math

from ...compiler.build import kernel
from ...compiler.machine import LANES
from ...compiler.primitives import call, copy_bytes, matrix_at
from ...compiler.vector_primitives import load, spread, store, where
from ...records.layouts import LOWER, OBSERVED, UPPER
from ...records.search_state import Exploration
from ...records.structures import Matrix, Vector
from ..reduce.blocks import evaluate_block, new_block, open_block
from ..reduce.passes import less_dot
from .gathering import column_of
from .patterns import CLIP, noise_of


@kernel
def table_numbered(exploration: Exploration, number: int) -> Matrix:
    height = exploration.sample.count + 1
    return matrix_at(exploration.tables[number * height].address, height, exploration.tables.stride)


@kernel
def whole_table_at(exploration: Exploration, params: Vector, number: int) -> Matrix:
    """The weighted Jacobian and then the weighted residuals, in one of three tables."""
    search, sample, count = exploration.search, exploration.sample, exploration.sample.count
    table, block = table_numbered(exploration, number), new_block()
    if search.table_hook:
        search.asked, search.table = params.address, table
        call(search.table_hook, search)
    else:
        open_block(block, sample, params.address)
        for first in range(0, sample.points, block.capacity):
            size = evaluate_block(block, sample, 0, first, search.job.model)
            for j in range(count + 1):
                copy_bytes(block.rows[j].address, table[j].address + 8 * first, 8 * size)
    return table


@kernel
def edge_of(exploration: Exploration) -> float:
    """The residual from which a point is an outlier."""
    return CLIP * exploration.noise if exploration.search.robust else 1e150


@kernel
def cut_off(exploration: Exploration, residuals: Vector, target: Vector) -> None:
    """Outliers, and anything whose square would not be finite. NaN is the worst."""
    edge = edge_of(exploration)
    for i in range(0, exploration.points, LANES):
        values = load(residuals, i)
        store(target, i, where(values < edge, where(values < -edge, -edge, values), edge))


@kernel
def table_at(exploration: Exploration, params: Vector, number: int) -> Matrix:
    """`whole_table_at`, with its residuals `cut_off`."""
    table = whole_table_at(exploration, params, number)
    cut_off(exploration, table[exploration.sample.count], table[exploration.sample.count])
    return table


@kernel
def product(exploration: Exploration, a: Vector, b: Vector) -> float:
    return -less_dot(0.0, a, b, 0, exploration.points)


@kernel
def noise_in(exploration: Exploration, residuals: Vector) -> float:
    return noise_of(residuals, column_of(exploration.sample, OBSERVED), exploration.points, exploration.spare)


@kernel
def take_out(exploration: Exploration, direction: Vector, values: Vector) -> None:
    """Leave of the values what is orthogonal to a unit direction."""
    share = product(exploration, direction, values)
    for i in range(0, exploration.points, LANES):
        store(values, i, load(values, i) - share * load(direction, i))


@kernel
def take_out_span(exploration: Exploration, table: Matrix, earlier: Matrix, values: Vector) -> None:
    """The same for the free columns of a Jacobian, which are made orthonormal, also to ``earlier`` ones."""
    for j in range(exploration.sample.count):
        before = product(exploration, table[j], table[j])
        for k in range(earlier.height):
            take_out(exploration, earlier[k], table[j])
        for k in range(j):
            take_out(exploration, table[k], table[j])
        left = product(exploration, table[j], table[j])
        usable = exploration.bounds[LOWER, j] < exploration.bounds[UPPER, j] and 1e-16 * before < left < math.inf
        scale = 1.0 / math.sqrt(left)
        for i in range(0, exploration.points, LANES):
            store(table[j], i, load(table[j], i) * scale if usable else spread(0.0))
        take_out(exploration, table[j], values)
