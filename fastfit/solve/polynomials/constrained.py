"""A polynomial with bounds or penalties on coefficients that nearly cancel.

The data are reduced in floats, in the Chebyshev basis. What is left is small enough to solve in decimals.
"""

from __future__ import annotations

import copy
import math
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np

from ...evaluate.source import Source
from ...kernels.entries import address
from ...problem.objectives.catalogue import objective_of
from ...records.layouts import AT_BOUND, LOWER, QR, SQUARED, START, UNDETERMINED, UPPER, Request, Sums
from ...records.settings import Settings
from ...records.solution import Solution, held_at, sums_words, systems_of
from ...records.status import CONVERGED, STALLED, TOO_FEW_POINTS
from .active_set import Constraints, Face, Quadratic, quadratic_of
from .chebyshev import Chebyshev
from .decimals import cholesky, exactly, forward, identity, solve
from .faces import FaceSource

FLAT = 1e22  # the variance inflation of a series that the data do not determine


class Solutions(NamedTuple):
    """One fit in both bases."""

    series: Solution
    powers: Solution


class _Unusable(Exception):
    """A pass met invalid data, or a mean that counts cannot have."""


class ConstrainedFit:
    """``source`` is the series on the data."""

    def __init__(self, basis: Chebyshev, source: Source) -> None:
        self.basis, self.source, self.count = basis, source, source.count
        self._squares: Quadratic | None = None
        self._level = 0.0  # the constant of that quadratic
        self._widening: Any = 0  # of the covariance, by the last robust fit
        self.used = 0.0

    def _cost_near(self, settings: Settings, request: Request, series: np.ndarray) -> tuple[Quadratic, Sums]:
        words, request.kind = np.empty(sums_words(self.count)), QR
        self.source.reduce(settings, request, series, address(words), math.inf)
        system, sums = np.tril(systems_of(words, self.count)), Sums.from_buffer(words.data)
        if sums.invalid or not np.isfinite(system).all() or not system[0, 0]:
            raise _Unusable
        to_series = self.basis.to_series
        curvature, pull = quadratic_of(system, series)
        return Quadratic(to_series.T @ curvature @ to_series, pull @ to_series), sums

    def squares(self, settings: Settings) -> Quadratic:
        """χ², from one pass for all the fits of these data."""
        if self._squares is None:
            self._squares, sums = self._cost_near(settings, Request(QR, SQUARED, survey=1), np.zeros(self.count))
            self._level, self.used = sums.cost, sums.used
        return self._squares

    def _held_at(self, settings: Settings, point: np.ndarray) -> Solution:
        series = (self.basis.to_series @ point).astype(float)
        return self.source.solve(settings._replace(ridge=0.0, lasso=0.0), held_at(series))

    def _minimum(self, settings: Settings, constraints: Constraints) -> tuple[Face | None, Solution]:
        squares, to_series = self.squares(settings), self.basis.to_series
        face = constraints.least_squares(squares)
        start = constraints.start if face is None else face.point
        if settings.loss == SQUARED:
            solution = self._held_at(settings, start)
            solution.outcome.cost += constraints.penalty(start)
            return face, solution
        if not settings.robust and self._held_at(settings, start).outcome.status:
            start = constraints.start  # least squares gave a negative mean
        solutions = []

        def solve_face(face: Face) -> tuple[np.ndarray, Quadratic]:
            source = FaceSource(self.source, to_series, constraints, face, squares)
            point, solution = source.minimum(settings)
            solutions.append(solution)
            self._widening = source.widening(solution) if settings.robust else 0
            return point, self._cost_near(settings, *source.weighed)[0]

        return constraints.minimise(start, solve_face), solutions[-1]

    def _write_errors(self, settings: Settings, constraints: Constraints, face: Face, fit: Solutions) -> None:
        """As the solver has them: A⁻¹JᵀJA⁻¹ with A = JᵀJ + ridge, and the effective degrees of freedom."""
        outcome, cost, to_series = fit.series.outcome, self.squares(settings), self.basis.to_series
        if objective_of(settings).sets_errors:
            cost = self._cost_near(settings, Request(QR, settings.loss, weigh=1), fit.series.params)[0]
        free = constraints.lower < constraints.upper
        moving = free & (face.free | (constraints.lasso == 0))
        inverse = 0 * identity(self.count)
        inverse[np.ix_(moving, moving)] = solve(constraints.stiffness(cost, moving), identity(moving.sum()))
        zeros = free & (constraints.lasso > 0) & (face.point == 0)
        outcome.dof = outcome.used - free.sum() + zeros.sum() + float(constraints.ridge @ inverse.diagonal())
        if settings.loss == SQUARED:
            outcome.variance = outcome.chi2 / outcome.dof if outcome.dof > 0 else math.inf
        powers = inverse - inverse * constraints.ridge @ inverse + self._widening
        fit.powers.inverse[:], fit.series.inverse[:] = powers, to_series @ powers @ to_series.T
        lost = fit.series.inverse.diagonal().max() * self._weight(cost) > FLAT
        for solution, unknown in zip(fit, (np.ones(self.count, bool), moving), strict=True):
            if settings.lasso:
                solution.inverse[:] = np.nan
            if lost:
                solution.flag[unknown] |= UNDETERMINED
                solution.inverse[np.ix_(unknown, unknown)] = np.where(np.eye(unknown.sum()), np.inf, np.nan)

    def _weight(self, cost: Quadratic) -> float:
        """The curvature for a change of the series by 1, roughly."""
        return float(max(cost.curvature.diagonal() / (self.basis.to_series**2).sum(axis=0)))

    def solve(self, settings: Settings, bounds: np.ndarray) -> Solutions:
        """``bounds`` is that of the model's own coefficients."""
        with self.basis.precision(), np.errstate(all="ignore"):
            constraints = Constraints(bounds, settings)
            try:
                face, solution = self._minimum(settings, constraints)
            except _Unusable:  # the solver names the cause
                face, solution = None, self._held_at(settings, constraints.start)
            outcome, point = solution.outcome, constraints.start if face is None else face.point
            if outcome.status == CONVERGED and face is None:
                outcome.status = STALLED
            free = bounds[LOWER] < bounds[UPPER]
            if outcome.status == CONVERGED and outcome.used < free.sum() and not settings.ridge + settings.lasso:
                outcome.status = TOO_FEW_POINTS
            solution.params[:], solution.flag[:], solution.inverse[:] = self.basis.to_series @ point, 0, np.nan
            fit = Solutions(solution, copy.copy(solution))
            fit.powers.params[:] = point
            fit.powers.flag[:] = AT_BOUND * (free & (fit.powers.params == bounds[LOWER:]).any(axis=0))
            if face is not None and outcome.status == CONVERGED and settings.with_errors:
                self._write_errors(settings, constraints, face, fit)
        fit.powers.outcome.dof, fit.powers.outcome.variance = outcome.dof, outcome.variance
        for each, inflation in zip(fit, (1.0, self.basis.inflation), strict=True):
            each.outcome.flags = np.bitwise_or.reduce(each.flag)
            each.outcome.inflation, each.outcome.rounding = inflation, 0.0
        return fit

    def solve_rows(self, settings: Settings, row_bounds: np.ndarray, linear: bool = True) -> np.ndarray:
        """As a `Source` does, in the model's own coefficients."""
        return np.concatenate([self.solve(settings, bounds).powers.as_row() for bounds in row_bounds])

    def corner(self, settings: Settings, bounds: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
        """For the penalised coefficients, once the others have made up for them.

        Returns their triangle, its inverse, their pull at zero, and the χ² that is left without any penalty.
        """
        with self.basis.precision():
            free, squares = bounds[LOWER] < bounds[UPPER], self.squares(settings)
            penalized = free & np.array(settings.penalized)
            order, others = [*np.flatnonzero(free & ~penalized), *np.flatnonzero(penalized)], (free & ~penalized).sum()
            fixed = exactly(np.where(free, 0.0, bounds[START]))
            lower = cholesky(squares.curvature[np.ix_(order, order)])
            parts = forward(lower, (squares.pull - squares.curvature @ fixed)[order])
            left = Decimal(self._level) + fixed @ (squares.curvature @ fixed - 2 * squares.pull) - parts @ parts
            lower = lower[others:, others:]
            arrays = (lower, forward(lower, identity(len(lower))), lower @ parts[others:])
            triangle, inverse, pull = (each.astype(float) for each in arrays)
        return triangle, inverse, pull, max(float(left), 0.0)
