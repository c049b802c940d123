"""Losses that bend. Their formulas are in `kernels.reduce.losses`."""

from __future__ import annotations

import math
from ctypes import addressof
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
