"""Losses that bend. Their formulas are in `kernels.reduce.losses`."""

from __future__ import annotations

import math
from ctypes import addressof
from functools import lru_cache
from typing import Any

import numpy as np

from ...compiler.machine import LANES
from ...kernels.entries import address, entry
from ...records.layouts import ABSOLUTE, HUBER, Request
from ...records.settings import Settings
from ..measurements import Data
from .squares import Measure, Squares

DISTANCE = Measure("mean |y - f|", 1, lambda y, fitted, sigma: abs(y - fitted))
SCALED_DISTANCE = Measure("mean |y - f|/sigma", 1, lambda y, fitted, sigma: abs(y - fitted) / sigma)


class Robust(Squares):
    quadratic, robust = False, True

    def check(self, data: Data) -> None:
        if data.covariance is not None:
            raise ValueError(
                "a robust loss judges single points, which a covariance matrix mixes; give sigma for each point"
            )

    def weights(self, settings: Settings, scale: float, normalized: np.ndarray) -> np.ndarray:
        """ψ(r)/r. For |r|, whose weights have no upper limit, that is capped at the weight of one scale."""
        request = Request(loss=HUBER if settings.loss == ABSOLUTE else settings.loss, bend=settings.tuning * scale)
        padded = np.append(normalized, np.zeros(-normalized.size % LANES))
        entry("weigh_residuals")(addressof(request), address(padded), len(padded))
        return np.where(np.isnan(normalized), np.nan, padded[: normalized.size].reshape(normalized.shape))

    def deviance(self, outcome: Any, absolute: bool) -> float:
        return math.nan

    def measure(self, weighted: bool) -> Measure:
        """Outliers would swamp the squares."""
        return SCALED_DISTANCE if weighted else DISTANCE

    def pool(self, settings: Settings, residuals: np.ndarray, dof: float, scale: float) -> np.ndarray:
        """With both signs, their centre is zero under any loss."""
        if settings.loss == ABSOLUTE:  # the curve passes through as many points as it has parameters
            residuals = np.sort(abs(residuals))[-int(dof) :]
        else:
            residuals = residuals * math.sqrt(len(residuals) / dof)
        return np.concatenate([residuals, -residuals])


class Resistant(Robust):
    """An MM-estimate. Its sandwich takes each variance from the few points that bear on it most."""

    dof_share = 1 / 3


class Quantile(Robust):
    """The pinball loss of Koenker and Bassett (1978): qr above the curve, and (q - 1)r below it."""

    def __init__(self, quantile: float) -> None:
        self.quantile = quantile

    def check(self, data: Data) -> None:
        super().check(data)
        if data.sigma_x is not None:
            raise ValueError(
                "loss='quantile' counts the points below the curve, and with sigma_x they slide along it; "
                "use loss='absolute'"
            )

    def _pinball(self, y: Any, fitted: Any, sigma: Any) -> Any:
        residuals = y - fitted if sigma is None else (y - fitted) / sigma
        return residuals * (self.quantile - (residuals < 0))

    def _unweighted_pinball(self, y: Any, fitted: Any, sigma: Any) -> Any:
        return self._pinball(y, fitted, None)

    def measure(self, weighted: bool) -> Measure:
        if weighted:
            return Measure(f"pinball loss of (y - f)/sigma at {self.quantile:g}", 1, self._pinball)
        return Measure(f"pinball loss at {self.quantile:g}", 1, self._unweighted_pinball)

    def prediction_limits(self, mean: np.ndarray, error: np.ndarray, level: float) -> tuple[Any, Any] | None:
        low, high = 0.5 - 0.5 * level, 0.5 + 0.5 * level
        raise ValueError(f"one quantile gives no prediction band; fit quantile={low:g} and quantile={high:g} for it")


quantile_objective = lru_cache(maxsize=256)(Quantile)  # so that fits of one quantile share their measure
