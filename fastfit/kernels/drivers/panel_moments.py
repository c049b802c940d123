"""A row's values at the nodes of `backends.panels`."""

from ...compiler.build import kernel
from ...compiler.hints import will_read
from ...compiler.machine import LANES
from ...compiler.primitives import vector_at
from ...compiler.vector_primitives import fma, load, spread, store, total
from ...records.layouts import NODES, OBSERVED, Block, Job, Panels
from ...records.structures import Vector
from ..reduce.blocks import gather, source


@kernel
def take_moments(panels: Panels, first: int, y: Vector, next_row: int, moments: Vector) -> float:
    """Of ``y - y[0]`` with the first `NODES` powers of the place. Returns its weighted squares."""
    m0 = m1 = m2 = m3 = m4 = m5 = m6 = m7 = squares = spread(0.0)
    for i in range(0, y.size, LANES):
        will_read(next_row + 8 * i)
        place, deviation = load(panels.places, first + i), load(y, i) - y[0]
        a0, second = deviation * load(panels.masses, first + i), place * place
        a1, a2, fourth = a0 * place, a0 * second, second * second
        a3, squares = a1 * second, fma(a0, deviation, squares)
        m0, m1, m2, m3 = m0 + a0, m1 + a1, m2 + a2, m3 + a3
        m4, m5, m6, m7 = fma(a0, fourth, m4), fma(a1, fourth, m5), fma(a2, fourth, m6), fma(a3, fourth, m7)
    moments[0], moments[1], moments[2], moments[3] = total(m0), total(m1), total(m2), total(m3)
    moments[4], moments[5], moments[6], moments[7] = total(m4), total(m5), total(m6), total(m7)
    return total(squares)


@kernel
def project_row(panels: Panels, block: Block, job: Job, row: int, values: Vector) -> float:
    """Write its values at the nodes, with the room for `NODES` more. Returns the squares that the polynomials leave."""
    moments, squares, explained = vector_at(values.address + 8 * panels.nodes.size, NODES), 0.0, spread(0.0)
    for k in range(panels.edges.size - 1):
        first = panels.edges[k]
        gather(block, job, row, first, panels.edges[k + 1] - first)
        y = source(block, OBSERVED)
        squares += take_moments(panels, first, y, y.address + job.columns[OBSERVED].row_stride, moments)
        for node in range(0, NODES, LANES):
            rise = spread(0.0)
            for power in range(NODES):
                rise = fma(load(panels.projection[NODES * k + power], node), moments[power], rise)
            store(values, NODES * k + node, rise + y[0])
            weighted = rise * load(panels.shares, NODES * k + node)
            explained = fma(weighted, weighted, explained)
    return squares - total(explained)
