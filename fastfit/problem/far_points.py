"""The points that lie far out in x, where a wrong one has the most leverage."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..records.scaling import NORMAL_MEDIAN
from .measurements import rows_of


def predictors_of(x: Any, points: int) -> list[np.ndarray]:
    """Empty unless x is arrays with a value for each point."""
    if isinstance(x, np.ndarray) and x.ndim == 2 and len(x) == points and x.size > points:
        return list(x.T)
    rows = rows_of(x)
    return list(rows) if all(row.size == points for row in rows) else []


def far_out(x: Any, used: np.ndarray, reach: float) -> np.ndarray | None:
    """The used points beyond that many robust standard deviations of a predictor. None unless they are a minority."""
    far = np.zeros(used.size, bool)
    for predictor in predictors_of(x, used.size) if used.any() else ():
        values = np.asarray(predictor, float).reshape(-1)
        distances = abs(values - np.median(values[used]))
        if spread := np.median(distances[used]) / NORMAL_MEDIAN:  # a dummy column has none
            far |= used & (distances > reach * spread)
    return far if 0 < 2 * np.count_nonzero(far) < np.count_nonzero(used) else None
