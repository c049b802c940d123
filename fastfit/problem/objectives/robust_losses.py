"""The weights that a robust loss gives to residuals."""

from __future__ import annotations

from ctypes import addressof

import numpy as np

from ...compiler.machine import LANES
from ...kernels.entries import address, entry
from ...records.layouts import ABSOLUTE, HUBER, Request
from ...records.settings import Settings


def robust_weights(settings: Settings, scale: float, residuals: np.ndarray) -> np.ndarray:
    """ψ(r)/r. For |r|, whose weights have no upper limit, that is capped at the weight of one scale."""
    request = Request(loss=HUBER if settings.loss == ABSOLUTE else settings.loss, bend=settings.tuning * scale)
    padded = np.append(residuals, np.zeros(-residuals.size % LANES))
    entry("weigh_residuals")(addressof(request), address(padded), len(padded))
    return np.where(np.isnan(residuals), np.nan, padded[: residuals.size].reshape(residuals.shape))
