"""The minimum of a convex cost under bounds and a lasso, by a primal active-set method in decimals.

After Nocedal and Wright, "Numerical Optimization" (2006), 16.5. The lasso's orthant is one more bound.
"""

from __future__ import annotations

from collections.abc import Callable
from decimal import Context, Decimal, localcontext
from typing import Any, NamedTuple

import numpy as np

from ...records.layouts import START
from ...records.settings import Settings
from .decimals import exactly, solve

REGULARIZER = 1e-28  # of each column's curvature, added to it so that no direction is quite flat
TRIANGLE_DIGITS = 80  # for the normal equations of a triangle of floats, which cancel at most down to that
MOST_CHANGES = 50  # of the face, for each coefficient. A convex cost needs one or two


class Quadratic(NamedTuple):
    """The cost pᵀ ``curvature`` p - 2 ``pull``·p, apart from a constant and the penalties."""

    curvature: np.ndarray
    pull: np.ndarray


def quadratic_of(system: np.ndarray, params: np.ndarray) -> Quadratic:
    """From the system of a `QR` pass at those parameters."""
    triangle = exactly(np.tril(system[:-1, :-1]))
    curvature = triangle @ triangle.T
    curvature += np.diag(curvature.diagonal() * Decimal(REGULARIZER) + Decimal("1e-999"))
    return Quadratic(curvature, exactly(system[-1, :-1]) + curvature @ exactly(params))


class Face(NamedTuple):
    """A point, which of its coefficients are free to move, and the sign that the lasso assumes for each."""

    point: np.ndarray
    free: np.ndarray
    signs: np.ndarray


class Constraints:
    """The bounds and the penalties of each coefficient."""

    def __init__(self, bounds: np.ndarray, settings: Settings) -> None:
        self.start, self.lower, self.upper = exactly(bounds)
        shares = np.array(settings.penalized or [True] * bounds.shape[1])
        self.ridge, self.lasso = exactly(shares * settings.ridge), exactly(shares * settings.lasso)

    def penalty(self, point: np.ndarray) -> float:
        return float(self.ridge @ point**2 + self.lasso @ abs(point))

    def first_face(self, point: np.ndarray) -> Face:
        point = np.minimum(np.maximum(point, self.lower), self.upper)
        held = (point == self.lower) | (point == self.upper) | ((point == 0) & (self.lasso > 0))
        return Face(point, ~held, np.where(point < 0, -1, 1).astype(object))

    def stiffness(self, cost: Quadratic, free: np.ndarray) -> np.ndarray:
        return np.asarray((cost.curvature + np.diag(self.ridge))[np.ix_(free, free)])

    def descent(self, cost: Quadratic, point: np.ndarray, signs: Any) -> np.ndarray:
        """Minus half the gradient."""
        return np.asarray(cost.pull - cost.curvature @ point - self.ridge * point - self.lasso * signs / 2)

    def lowest_on(self, face: Face, cost: Quadratic) -> np.ndarray:
        """The minimum with the held coefficients as they are, whatever the bounds of the others."""
        point, free, signs = face.point.copy(), face.free, face.signs
        if free.any():
            point[free] += solve(self.stiffness(cost, free), self.descent(cost, point, signs)[free])
        return point

    def blocked(self, face: Face, target: np.ndarray) -> Face | None:
        """The smaller face at the first bound on the way to the target. None if the way is clear."""
        point, free, signs = face
        floor = np.where((self.lasso > 0) & (signs > 0), np.maximum(self.lower, 0 * abs(point)), self.lower)
        ceiling = np.where((self.lasso > 0) & (signs < 0), np.minimum(self.upper, 0 * abs(point)), self.upper)
        nearest = np.minimum(np.maximum(target, floor), ceiling)
        if not len(crossing := np.flatnonzero(free & (nearest != target))):
            return None
        shares = (nearest - point)[crossing] / (target - point)[crossing]
        first, point, free = crossing[shares.argmin()], point + shares.min() * (target - point), free.copy()
        point[first], free[first] = nearest[first], False
        return Face(point, free, signs)

    def released(self, face: Face, cost: Quadratic) -> Face | None:
        """The larger face in which the cost falls most steeply from this one's minimum. None if it falls in none."""
        point, best, steepest = self.lowest_on(face, cost), None, 0
        for direction, room in ((1, point < self.upper), (-1, point > self.lower)):
            signs = np.where(point == 0, direction, np.where(point < 0, -1, 1)).astype(object)
            slopes = direction * self.descent(cost, point, signs)
            for index in np.flatnonzero(room & ~face.free & (slopes > 0)):
                if (steepness := slopes[index] ** 2 / cost.curvature[index, index]) > steepest:
                    chosen = np.arange(len(point)) == index
                    best = Face(face.point, face.free | chosen, np.where(chosen, signs, face.signs))
                    steepest = steepness
        return best

    def minimise(self, start: np.ndarray, solve_face: Callable[[Face], tuple[np.ndarray, Quadratic]]) -> Face | None:
        """``solve_face`` gives the minimum on a face, and the cost near it. None if the faces do not settle."""
        face, seen = self.first_face(start), set()
        for _ in range(MOST_CHANGES * len(start)):
            target, cost = solve_face(face)
            if smaller := self.blocked(face, target):
                face = smaller
                continue
            face = face._replace(point=target)
            key = (tuple(face.free * face.signs), tuple(target[~face.free]))
            # To come back to a face shows that what was released there had nothing to gain.
            if key in seen or not (larger := self.released(face, cost)):
                return face
            seen.add(key)
            face = larger
        return None

    def least_squares(self, cost: Quadratic) -> Face | None:
        return self.minimise(self.start, lambda face: (self.lowest_on(face, cost), cost))


def exact_minimum(system: np.ndarray, bounds: np.ndarray, settings: Settings) -> np.ndarray:
    """Of any linear model, from the system of a `QR` pass at the start in ``bounds``."""
    with localcontext(Context(prec=TRIANGLE_DIGITS)):
        face = Constraints(bounds, settings).least_squares(quadratic_of(system, bounds[START]))
    return np.asarray(bounds[START] if face is None else face.point, float)
