"""A series on one face of its constraints, for the solver to minimise any loss there."""

from __future__ import annotations

import numpy as np

from ...evaluate.source import DerivedSource, Source
from ...records.layouts import QR, SQUARED, Request, Sums
from ...records.scaling import Scaling
from ...records.settings import Settings
from ...records.solution import Solution, symmetric, systems_of
from .active_set import Constraints, Face, Quadratic
from .decimals import cholesky, exactly, forward, identity


class FaceSource(DerivedSource):
    """Its parameters are the free coefficients, mixed so that their least-squares curvature is the identity.

    Floats then suffice. The penalties are no longer one term for each parameter, so they are added to the sums here.
    """

    weighed: tuple[Request, np.ndarray]  # the last request in which the loss weighed the points, and its series

    def __init__(
        self, source: Source, to_series: np.ndarray, constraints: Constraints, face: Face, squares: Quadratic
    ) -> None:
        self.source, self.face, self.count, self.points = source, face, source.count, source.points
        point, free, signs = face
        self.moves = 0 * identity(self.count)  # of the coefficients, for each parameter
        self.moves[np.ix_(free, free)] = forward(cholesky(constraints.stiffness(squares, free)), identity(free.sum())).T
        self.series, self.basis = (to_series @ point).astype(float), (to_series @ self.moves).astype(float)
        # The solver judges rounding by the sizes of the parameters, so they start at their shares of the curve.
        self.origin = (point @ squares.curvature @ self.moves).astype(float)
        self.penalty = constraints.penalty(point)
        self.slope = ((constraints.ridge * point + constraints.lasso * signs / 2) @ self.moves).astype(float)
        self.root = (np.sqrt(constraints.ridge)[:, None] * self.moves).astype(float)

    def _series_at(self, params: np.ndarray) -> np.ndarray:
        return np.asarray(self.series + self.basis @ (params - self.origin))

    def reduce(self, settings: Settings, request: Request, params: np.ndarray, sums: int, worth: float) -> None:
        series, stretch = self._series_at(params), self.root @ (params - self.origin)
        request = Request.from_buffer_copy(request)
        request.examine = 0  # a series loses no digits
        self.source.reduce(settings, request, series, sums, worth)
        if (request.weigh and request.loss >= SQUARED) or not hasattr(self, "weighed"):
            self.weighed = request, series
        words = self.words_at(sums)
        system = systems_of(words, self.count)
        if request.kind == QR:
            rows = np.vstack([np.tril(system[:-1, :-1]).T @ self.basis, self.root])
            system[:-1, :-1] = np.asarray(np.linalg.qr(rows, "r")).T
        else:
            system[:-1, :-1] = self.basis.T @ symmetric(system[:-1, :-1]) @ self.basis + self.root.T @ self.root
        system[-1, :-1] = system[-1, :-1] @ self.basis - self.slope - stretch @ self.root
        Sums.from_address(sums).cost += self.penalty + 2 * self.slope @ (params - self.origin) + stretch @ stretch

    def median(self, settings: Settings, params: np.ndarray, skipped: int) -> float:
        return self.source.median(settings, self._series_at(params), skipped)

    def examine(self, settings: Settings, params: np.ndarray, free: int, scaling: Scaling) -> None:
        self.source.examine(settings, self._series_at(params), free, scaling)

    def minimum(self, settings: Settings) -> tuple[np.ndarray, Solution]:
        """The coefficients, and the solver's outcome."""
        reach = np.where(self.face.free, np.inf, 0.0)
        bounds = np.array([self.origin, self.origin - reach, self.origin + reach])
        with np.errstate(all="ignore"):
            solution = self.solve(settings._replace(ridge=0.0, lasso=0.0), bounds, True)
        return self.face.point + self.moves @ exactly(np.nan_to_num(solution.params - self.origin)), solution

    def widening(self, solution: Solution) -> np.ndarray:
        """What the solver added to the coefficients' covariance for tied readings. Without that, its own is 1."""
        excess = np.nan_to_num(solution.inverse, posinf=0) - np.diag(self.face.free)
        return np.asarray(self.moves @ exactly(np.where(abs(excess) > 1e-6, excess, 0)) @ self.moves.T)
