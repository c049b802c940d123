"""Counts. The deviance's kernel is `kernels.reduce.deviance`, and its solver `kernels.solver.counts`."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ...evaluate.source import FITTED, RESIDUAL, WEIGHT
from ...records.layouts import AT_BOUND
from ...records.solution import Solution
from ..measurements import Data
from .squares import Measure, Rule, Slope, Squares

FEW_COUNTS = 5  # the mean count below which Pearson's χ² is far from its nominal distribution
NO_MEAN = 1e-5  # counts; the solver's barrier leaves about 1e-8


def _deviance(y: Any, fitted: Any, sigma: Any) -> Any:
    from scipy.special import kl_div

    return 2 * np.maximum(kl_div(y, fitted), 0)


def _gradient(tables: Iterator[np.ndarray], count: int) -> tuple[np.ndarray, float]:
    """That of half the deviance, and the lowest mean."""
    gradient, lowest = np.zeros(count), math.inf
    for table in tables:
        table = table[:, table[WEIGHT] != 0]
        means, residuals = table[FITTED], table[RESIDUAL]
        gradient -= table[:count] @ np.divide(residuals, means, out=np.full(len(means), -1.0), where=means > 0)
        lowest = min(lowest, means.min(initial=math.inf))
    return gradient, lowest


DEVIANCE = Measure("root mean deviance", 2, _deviance, 1e-4)


class Poisson(Squares):
    quadratic, sets_errors = False, True
    errors_from = "from Poisson statistics, not rescaled"
    high_chi2, low_chi2 = "the counts vary more than Poisson's law allows", "The counts may be scaled or smoothed"

    def check(self, data: Data) -> None:
        if not (data.sigma is data.covariance is data.sigma_x is None):
            raise ValueError("loss='poisson' takes the errors from the counts; leave out sigma and sigma_x")

    def rules(self, data: Data, missing: Rule) -> Iterator[Rule]:
        yield "y", data.y, lambda values: values < 0, "; loss='poisson' needs counts, which are not negative"

    def variance(self, mean: Any) -> Any:
        return np.maximum(mean, 0)

    def normalized(self, table: np.ndarray) -> np.ndarray:
        """Pearson's."""
        with np.errstate(all="ignore"):
            return np.where(table[RESIDUAL] == 0, 0.0, table[RESIDUAL] / np.sqrt(table[FITTED]))

    def normalisation(self, y: np.ndarray, weights: np.ndarray) -> float:
        from scipy.special import gammaln, xlogy

        return 2 * float(np.sum(gammaln(y + 1) + y - xlogy(y, y)))

    def deviance(self, outcome: Any, absolute: bool) -> float:
        return float(outcome.cost)

    def measure(self, weighted: bool) -> Measure:
        return DEVIANCE

    def doubt_about_chi2(self, fitted: np.ndarray) -> str:
        return f"Many expected counts are below {FEW_COUNTS}" if np.mean(fitted < FEW_COUNTS) > 0.2 else ""

    def slope(self, solution: Solution, cov: np.ndarray, tables: Callable[[], Iterator[Any]] | None) -> Slope | None:
        """Where a mean has reached zero. Without all the data, the whole rise is taken to be straight."""
        pressed = np.flatnonzero((solution.flag == AT_BOUND) & (cov.diagonal() > 0))
        if not len(pressed):
            return None
        first, known = pressed[0], np.where(np.isfinite(cov), cov, 0.0)
        if tables is None:
            return Slope(known[first] / math.sqrt(cov[first, first]), 1.0)
        gradient, lowest = _gradient(tables(), solution.count)
        reach = math.sqrt(max(gradient @ known @ gradient, 0.0))
        return Slope(known @ gradient / reach, min(2 * reach, 1.0)) if lowest < NO_MEAN and reach else None

    def simulate(self, truth: np.ndarray, noise: np.ndarray, errors: Any) -> np.ndarray:
        """The counts at the quantiles of that normal noise."""
        from scipy.special import ndtr, pdtr

        share, mean = ndtr(noise), np.maximum(truth, 0)
        counts = np.maximum(np.round(mean + np.sqrt(mean) * noise + (noise**2 - 1) / 6), 0)  # by Cornish and Fisher
        for _ in range(4):  # that guess is seldom more than one off
            counts += 1.0 * (pdtr(counts, mean) < share) - ((counts > 0) & (pdtr(counts - 1, mean) >= share))
        return np.asarray(counts)

    def draw(self, truth: np.ndarray, rows: int, random: np.random.Generator, errors: Callable[[], Any]) -> np.ndarray:
        return random.poisson(np.maximum(truth, 0), (rows, len(truth))).astype(float)

    def prediction_limits(self, mean: np.ndarray, error: np.ndarray, level: float) -> tuple[Any, Any] | None:
        """Quantiles of the negative binomial of variance ``mean + error²``."""
        from scipy.special import nbdtrik

        excess = np.maximum(error**2 / mean, 1e-6)
        lower, upper = (
            np.where(mean > 0, np.ceil(nbdtrik(tail, mean / excess, 1 / (1 + excess))), np.where(mean == 0, 0, np.nan))
            for tail in (0.5 - 0.5 * level, 0.5 + 0.5 * level)
        )
        return np.where(np.isinf(error), 0, lower)[()], np.where(np.isinf(error), np.inf, upper)[()]
