"""What a result says about single points. This is the part that needs the data."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..evaluate.source import FITTED, RESIDUAL, WEIGHT
from ..records.layouts import MASK
from ..solve.fits import Fit
from .curve import MODEL_CHANGED, gives_fitted_squares

DATA_CHANGED = "the data have changed since the fit; data above 1 MB are referenced, not copied"
NOT_PICKLED = "this needs the data, and data above 1 MB are not pickled with a result"


class DataChanged(ValueError):
    """Data that a result refers to are no longer those that were fitted."""


class Totals(NamedTuple):
    squares: float  # Σ(y - f)²
    normalisation: float  # the part of -2 ln L that the data and their errors fix


class Points:
    def __init__(self, fit: Fit) -> None:
        if (problem := fit.problem).data is None:
            raise ValueError(f"{NOT_PICKLED}; use predict(x)")
        self.problem, self.solution, self.objective = problem, fit.solution, problem.objective
        # RANSAC's outliers were left out of the fit, but they have residuals.
        self.source = problem.source.with_column(MASK, problem.data.mask) if fit.consensus else problem.source

    def check(self) -> None:
        """Raise if referenced data, or a model that runs as plain Python, are no longer those that were fitted."""
        problem, outcome = self.problem, self.solution.outcome
        if not problem.data.copied and problem.source.fingerprint(problem.settings) != outcome.fingerprint:
            raise DataChanged(DATA_CHANGED)
        if not problem.source.pointwise and not gives_fitted_squares(problem, self.solution):
            raise ValueError(MODEL_CHANGED)

    def _normalized(self, table: np.ndarray) -> np.ndarray:
        """(y - f)/sigma from a table, NaN at omitted points."""
        return np.where(table[WEIGHT] == 0, np.nan, self.objective.normalized(table))

    def sample(self, index: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        """f and (y - f)/sigma, NaN where not fitted: at all points, or at some of a compiled model's."""
        self.check()
        source = self.problem.source
        table = (source if index is None else source.take(index)).table(self.problem.settings, self.solution.params)
        return table[FITTED], self._normalized(table)

    def _chunks(self, fitted_only: bool = False) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
        """Places, y - f and 1/sigma, both NaN at omitted points."""
        self.check()
        problem, first = self.problem, 0
        source = problem.source if fitted_only else self.source
        plain = problem.data.covariance is None and problem.data.sigma_x is None
        fitted = None if plain else self.fitted().reshape(-1)
        for table in source.tables(problem.settings, self.solution.params):
            part = slice(first, first := first + table.shape[1])
            values = table[FITTED] if fitted is None else fitted[part]
            weights = np.where(table[WEIGHT] == 0, np.nan, table[WEIGHT])
            with np.errstate(all="ignore"):
                residuals = np.asarray(problem.data.y[part]) - values + 0 * weights
            yield part, residuals, weights

    def weighted(self) -> np.ndarray:
        """(y - f)/sigma, in the shape of y."""
        self.check()
        source, settings, params = self.source, self.problem.settings, self.solution.params
        if self.objective.sets_errors:
            weighted = np.concatenate([self._normalized(table) for table in source.tables(settings, params)])
        else:
            weighted = source.row(settings, params, RESIDUAL)
        return weighted.reshape(self.problem.data.shape)

    def fitted(self) -> np.ndarray:
        self.check()
        settings = self.problem.settings._replace(omit_nan=False)
        return self.source.unweighted().row(settings, self.solution.params, FITTED).reshape(self.problem.data.shape)

    def jacobian(self) -> np.ndarray:
        self.check()
        settings, count = self.problem.settings._replace(omit_nan=False), self.source.count
        table = self.source.unweighted().table(settings, self.solution.params, True)
        return table[:count].T.reshape(*self.problem.data.shape, count)

    def errors(self) -> np.ndarray:
        """The given standard error of each point, flat. Only for a fit that has them."""
        self.check()
        return np.asarray(self.problem.data.errors())

    def residuals(self) -> np.ndarray:
        data = self.problem.data
        if data.sigma is data.covariance is None and not self.objective.sets_errors:
            return self.weighted()
        residuals = np.empty(self.source.points)
        for part, values, _ in self._chunks():
            residuals[part] = values
        return residuals.reshape(data.shape)

    @cached_property
    def totals(self) -> Totals:
        problem, squares, normalisation = self.problem, 0.0, 0.0
        for part, residuals, weights in self._chunks(fitted_only=True):
            squares += np.nansum(residuals**2)
            used = ~np.isnan(weights)
            normalisation += self.objective.normalisation(np.asarray(problem.data.y[part], float)[used], weights[used])
        if problem.source.factor is not None:
            normalisation = 2 * np.log(problem.source.factor.diagonal()).sum()
        return Totals(float(squares), float(normalisation))

    def spread(self) -> float:
        """The χ² of the best constant, under a covariance matrix."""
        self.check()
        data = self.problem.data
        pair = self.problem.source.whiten(np.array([data.y, np.ones(data.y.size)]))
        y, ones = pair if data.mask is None else pair[:, ~data.mask]
        return float(np.sum((y - ones * (y @ ones) / (ones @ ones)) ** 2))
