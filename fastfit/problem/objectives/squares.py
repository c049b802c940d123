"""Least squares, which is also the seam: any other objective overrides what it does differently."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from ...evaluate.source import RESIDUAL
from ...graph.trace import Trace
from ...records.settings import Settings
from ...records.solution import Solution
from ..measurements import Data

Rule = tuple[str, Any, Callable[[Any], Any], str]  # an array's name, the array, which values are bad, and what to do


class Measure(NamedTuple):
    """An error is the ``power``-th root of the mean of the points' losses."""

    name: str
    power: int
    loss: Callable[[Any, Any, Any], Any]  # of y, the prediction and sigma
    rounding: float = 0.0  # the error that says nothing about the model, if the data's size does not set it


SQUARES = Measure("RMSE", 2, lambda y, fitted, sigma: (y - fitted) ** 2)
CHI2 = Measure("RMS of (y - f)/sigma", 2, lambda y, fitted, sigma: ((y - fitted) / sigma) ** 2)


class Slope(NamedTuple):
    """Of a cost that rises from its minimum along a line, not a parabola."""

    move: np.ndarray  # of the parameters off the bound, by one standard error
    straight: float  # the share of the rise over that move that is in proportion to it


class Squares:
    """χ² = Σ((y - f)/sigma)², the likelihood of normal errors."""

    quadratic = True  # whether a linear model's cost is a parabola, which one step solves
    robust = False  # whether it gives points less weight than their errors do. Its cost is then no likelihood
    biased = False  # whether more data leave a bias, which `inference.bias` must measure
    sets_errors = False  # whether the model's values, which must then be positive, set the errors in place of sigma
    dof_share = 1.0  # of the degrees of freedom: those that the estimate of an error is worth
    quantile = 0.0  # the share of the points below the curve, if that is what it fits. Its residuals are then not noise
    errors_from = "from sigma, taken as the true errors (absolute_sigma=True)"
    high_chi2, low_chi2 = "sigma is too small", "sigma may be too large, or the errors correlated"  # their causes

    # Checks

    def check(self, data: Data) -> None:
        """Raise if it does not go with the errors that these data have."""

    def rules(self, data: Data, missing: Rule) -> Iterator[Rule]:
        """What it asks of the values. ``missing`` is the rule that y has for NaN and infinity."""
        return iter(())

    def attach(self, source: Any, traced: Trace | None, data: Data, reason: str) -> Any:
        """The source with any further columns that its kernel needs."""
        return source

    # Variance and likelihood

    def variance(self, mean: Any) -> Any:
        """That of a point at which the model has this value, in units of its sigma squared."""
        return 1.0

    def normalized(self, table: np.ndarray) -> np.ndarray:
        """A table's residuals over their standard errors."""
        return np.asarray(table[RESIDUAL])

    def weights(self, settings: Settings, scale: float, normalized: np.ndarray) -> np.ndarray:
        return 0 * normalized + 1.0

    def normalisation(self, y: np.ndarray, weights: np.ndarray) -> float:
        """The part of -2 ln L that these points and their 1/sigma fix."""
        return -2 * float(np.log(weights).sum())

    def deviance(self, outcome: Any, absolute: bool) -> float:
        """The rest of -2 ln L. Errors that are not ``absolute`` take their most likely scale."""
        points, chi2 = outcome.used, outcome.chi2 if absolute else outcome.squares
        rest = chi2 if absolute else points * (1 + math.log(chi2 / points)) if chi2 else -math.inf
        return float(points * math.log(2 * math.pi) + rest)

    def measure(self, weighted: bool) -> Measure:
        """What its predictions are judged by."""
        return CHI2 if weighted else SQUARES

    def doubt_about_chi2(self, fitted: np.ndarray) -> str:
        """Why χ² is far from its nominal distribution at these values, if it is."""
        return ""

    def slope(self, solution: Solution, cov: np.ndarray, tables: Callable[[], Iterator[Any]] | None) -> Slope | None:
        """None if the minimum is a parabola. ``tables`` have the Jacobian, if all the data are at hand."""
        return None

    # Simulated data

    def simulate(self, truth: np.ndarray, noise: np.ndarray, errors: Any) -> np.ndarray:
        """Measurements of these true values, from noise of unit size. Opposite noise gives opposite errors."""
        return np.asarray(truth + errors * noise)

    def pool(self, settings: Settings, residuals: np.ndarray, dof: float, scale: float) -> np.ndarray:
        """Residuals to resample, corrected for what the fit has taken out of them."""
        centred = residuals - residuals.mean()
        return centred * (scale / (centred.std() or 1))

    def draw(self, truth: np.ndarray, rows: int, random: np.random.Generator, errors: Callable[[], Any]) -> np.ndarray:
        """That many sets of measurements. ``errors()`` resamples those of the fit, where no law gives them."""
        return np.asarray(truth + errors())

    def with_noise_in_x(self, source: Any, noise: Callable[[], np.ndarray]) -> Any:
        """The source as another measurement would have its x."""
        return source

    def prediction_limits(self, mean: np.ndarray, error: np.ndarray, level: float) -> tuple[Any, Any] | None:
        """For a new measurement of an uncertain mean. None if they are symmetric, and follow from the errors."""
        return None
