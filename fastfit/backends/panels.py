"""A few points that stand in for the many of each row, while the rows of a batch take their first steps.

Over a short stretch of x, a smooth model is a polynomial of low degree. Least squares then sees only the projection of
y on such polynomials. But for a constant, it is a fit of that projection at the nodes of the Gauss rule whose measure
is the stretch's own points (Golub and Welsch, 1969). The rows share x, and so the nodes.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from ..evaluate.pointwise import Pointwise
from ..graph.nodes import KINKS, THRESHOLDS, Node
from ..kernels.entries import address
from ..records.layouts import NODES, SIGMA, Panels
from ..records.settings import Settings
from ..records.structures import Integers, Matrix, Vector

LONGEST, FEWEST = 128, 4  # points in a panel, which any block holds; and panels
# Of a column of the Jacobian, what the polynomials of a panel may miss: for one pass over the points to end a fit, and
# for the panels to be of any use.
FAITHFUL, USEFUL = 3e-7, 3e-5
EDGES = KINKS | THRESHOLDS | {"copysign", "table_interval"}
SHRINKS = 0.33  # of the points: the most nodes that still pay
IDLE = 1e-7  # of the heaviest node's weight: that of one which a panel has too few distinct points for


def _powers(places: np.ndarray) -> np.ndarray:
    return np.vander(places.ravel(), NODES, True).reshape(*places.shape, NODES)


class Rules:
    """The Gauss rules of the panels between those edges. Each array has a row for each panel, padded with no weight."""

    def __init__(self, x: np.ndarray, weights: np.ndarray, edges: np.ndarray) -> None:
        self.edges, lengths = edges, np.diff(edges)
        self.inside = np.arange(max(lengths.max(), NODES)) < lengths[:, None]
        self.index = edges[:-1, None] + np.where(self.inside, np.arange(self.inside.shape[1]), 0)
        x, self.weights = x[self.index], weights[self.index] * self.inside
        low, high = x.min(axis=1, keepdims=True), x.max(axis=1, keepdims=True)
        middle, half = low / 2 + high / 2, np.where(high > low, high - low, 1.0) / 2
        self.places = (x - middle) / half
        basis = np.linalg.qr(self.weights[..., None] * _powers(self.places))[0]
        self.roots, turn = np.linalg.eigh(basis.transpose(0, 2, 1) @ (self.places[..., None] * basis))
        shares = (self.weights[:, None] @ basis @ turn)[:, 0]
        signs = np.sign(shares) * (abs(shares) > IDLE * abs(shares).max(axis=1, keepdims=True))
        self.nodes, self.shares = np.clip(middle + half * self.roots, low, high), shares * signs
        self.basis = basis @ (turn * signs[:, None])  # orthonormal polynomials, that each vanish at all nodes but one

    def missed(self, at_points: np.ndarray, at_nodes: np.ndarray) -> np.ndarray:
        """For each panel, the most that interpolation from its nodes misses of any of those functions."""
        weighted = at_points[self.index] * self.weights[..., None]
        left = weighted - self.basis @ (self.shares[..., None] * at_nodes)
        return np.sqrt((left**2).sum(axis=1) / ((weighted**2).sum(axis=(0, 1)) + 1e-300)).max(axis=1)  # type: ignore[no-any-return]

    def record(self) -> Panels:
        projection = np.linalg.pinv(self.shares[..., None] * _powers(self.roots))
        projection = projection / np.where(self.shares > 0, self.shares, np.inf)[:, None]
        padded = (np.append(each[self.inside], np.zeros(NODES)) for each in (self.places, self.weights**2))
        *vectors, projection = held = [
            np.ascontiguousarray(each) for each in (*padded, self.nodes, self.shares, projection)
        ]
        panels: Any = Panels(
            Integers(address(self.edges), len(self.edges)),
            *(Vector(address(each), each.size) for each in vectors),
            Matrix(address(projection), self.nodes.size, NODES),
        )
        panels.held = (self.edges, held)
        return panels  # type: ignore[no-any-return]


def _slopes_and_values(source: Pointwise, x: np.ndarray, params: np.ndarray) -> np.ndarray:
    """Along a last axis."""
    there = source.with_columns([np.zeros(x.size), None, None, x.ravel()], x.size)
    return np.hstack(list(there.tables(Settings(), params, True)))[: source.count + 1].T.reshape(*x.shape, -1)


def _rules_for(source: Pointwise, x: np.ndarray, weights: np.ndarray, start: np.ndarray) -> Rules | None:
    """Halve each panel in which the model at the start is no polynomial, for as long as few nodes do."""
    points, at_points, useful = len(x), _slopes_and_values(source, x, start), None
    edges = np.append(np.arange(0, points, min(LONGEST, -(-points // (FEWEST * NODES)) * NODES)), points)
    while NODES * (len(edges) - 1) <= SHRINKS * points:
        rules, lengths = Rules(x, weights, edges), np.diff(edges)
        missed = rules.missed(at_points, _slopes_and_values(source, rules.nodes, start))
        useful, rough = rules if missed.max() <= USEFUL else None, ~(missed <= FAITHFUL) & (lengths > NODES)
        if not rough.any():
            break
        edges = np.union1d(edges, (edges[:-1] + -(-lengths // (2 * NODES)) * NODES)[rough])
    return useful


def _has_moving_edge(nodes: list[Node]) -> bool:
    """A kink or a jump that parameters place. The cost then has a minimum between any two points, which nodes lack."""
    return any(node.operation in EDGES and node.varies and node.parameters for node in nodes)


@np.errstate(all="ignore")
def panels_for(source: Pointwise, start: np.ndarray) -> Panels | None:
    """None unless the rows share one predictor and their weights, and the model is smooth along that."""
    sigma, mask, *inputs = source.columns[SIGMA:]
    if mask is not None or len(inputs) != 1 or any(each is not None and each.ndim > 1 for each in (sigma, *inputs)):
        return None
    if _has_moving_edge(source.program.nodes):
        return None
    x, weights = inputs[0].astype(float), np.ones(source.points) if sigma is None else 1 / sigma.astype(float)
    rules = _rules_for(source, x, weights, start) if np.isfinite(np.ptp(x) + weights @ weights) else None
    return rules.record() if rules else None
