"""Shapes by which a fit can leave only noise, and yet be a false minimum."""

import math

from ...compiler.build import kernel
from ...compiler.machine import LANES
from ...compiler.primitives import copy_bytes, fewer, larger, matrix_at, smaller
from ...compiler.vector_primitives import fma, load, spread, store
from ...records.layouts import LOWER, OBSERVED, SIGMA, UPPER
from ...records.search_state import LINEAR, PART, Exploration
from ...records.structures import Matrix, Vector
from ..reduce.blocks import is_wave
from .gathering import axis_of, column_of, lanes_of, weight_of
from .jacobians import product, table_numbered, take_out_span, whole_table_at
from .patterns import place_of_largest

SWING = 0.2  # of the range of a curve. A wave with four points in each period stays below that
MOSTLY_ONE = 0.9  # of the squares of a column, or of the leverage that a point can have


@kernel
def has_pole(exploration: Exploration, table: Matrix) -> bool:
    """Whether a linear parameter's effect changes sign beside its largest, as it does where a divisor passes zero."""
    sample, points, found = exploration.sample, exploration.points, False
    along_one_axis = axis_of(sample, 1) == OBSERVED
    for j in range(sample.count if along_one_axis and not is_wave(sample) else 0):  # quick fringes look the same
        if exploration.search.roles[LINEAR, j] == 0.0:
            continue
        column = table[j]
        top = place_of_largest(column, points)
        for i in range(top - 1 if top else 1, fewer(top + 2, points)):
            found |= column[i] * column[top] < 0.0
    return found


@kernel
def rests_on_one_gap(exploration: Exploration, table: Matrix) -> bool:
    """Whether a parameter does nearly all its work at two neighbours, as a spike or a pole among the data does."""
    for j in range(exploration.sample.count):
        most = MOSTLY_ONE * product(exploration, table[j], table[j])
        for i in range(1, exploration.points if exploration.bounds[LOWER, j] < exploration.bounds[UPPER, j] else 0):
            if table[j, i - 1] * table[j, i - 1] + table[j, i] * table[j, i] > most:
                return True
    return False


@kernel
def bends_to_one_point(exploration: Exploration, table: Matrix) -> bool:
    """Whether a point within the data has nearly all the leverage that it can have, as one beside a pole does."""
    count, basis = exploration.sample.count, table_numbered(exploration, 1)
    copy_bytes(table.address, basis.address, 8 * table.height * table.stride)
    take_out_span(exploration, basis, matrix_at(0, 0, 0), basis[count])
    leverages = basis[count]
    for i in range(0, exploration.points, LANES):
        leverage = spread(0.0)
        for j in range(count):
            leverage = fma(load(basis[j], i), load(basis[j], i), leverage)
        store(leverages, i, leverage)
    leverages[0] = 0.0
    return leverages[place_of_largest(leverages, exploration.points - 1)] > MOSTLY_ONE


@kernel
def parts_cancel(exploration: Exploration, params: Vector, table: Matrix) -> bool:
    """Whether a curved part is larger than the data, so that another takes much of it back."""
    sample, roles, size, found = exploration.sample, exploration.search.roles, 0.0, False
    for i in range(exploration.points if exploration.search.parts > 1 else 0):
        reading = column_of(sample, OBSERVED)[i] * weight_of(sample, i)
        size += reading * reading
    for j in range(sample.count if exploration.search.parts > 1 else 0):
        share = params[j] * params[j] * product(exploration, table[j], table[j])
        found |= roles[LINEAR, j] * roles[PART, j] != 0.0 and share > size
    return found


@kernel
def values_of(exploration: Exploration, residuals: Vector, values: Vector) -> None:
    sample = exploration.sample
    for i in range(0, exploration.points, LANES):
        store(values, i, lanes_of(sample, OBSERVED, i) - load(residuals, i) * lanes_of(sample, SIGMA, i))


@kernel
def values_between(exploration: Exploration, params: Vector, x: Vector) -> Vector:
    """Each point's is at a place between it and the one before."""
    given, points = exploration.spare, exploration.points
    copy_bytes(x.address, given.address, 8 * points)
    for i in range(1, points):
        x[i] = given[i - 1] + 0.4 * (given[i] - given[i - 1])  # at the very middle an odd swing would not show
    between = whole_table_at(exploration, params, 1)[params.size]
    copy_bytes(given.address, x.address, 8 * points)
    values_of(exploration, between, between)
    return between


@kernel
def swings_between_points(exploration: Exploration, params: Vector, table: Matrix) -> bool:
    """Whether the curve strays far from two neighbours between them, as an alias or a double pole does.

    So does the top of a narrow peak, which may therefore pass the highest point by as much again.
    """
    sample, points, curve, low, high = exploration.sample, exploration.points, exploration.spare, math.inf, -math.inf
    if exploration.search.table_hook or axis_of(sample, 1) != OBSERVED or axis_of(sample, 0) == OBSERVED:
        return False
    x, swings = column_of(sample, axis_of(sample, 0)), False
    between = values_between(exploration, params, x)
    values_of(exploration, table[params.size], curve)
    for i in range(points):
        low, high = smaller(low, curve[i]), larger(high, curve[i])
    for i in range(1, points):
        inside = larger(low, smaller(high, between[i]))
        swing = larger(inside - larger(curve[i - 1], curve[i]), smaller(curve[i - 1], curve[i]) - inside)
        onward = (x[i] - x[i - 1]) * (x[points - 1] - x[0]) > 0.0  # and not back to the start of another scan
        swings |= onward & (larger(swing * (1.0 / SWING), abs(between[i] - inside)) > high - low)
    return swings
