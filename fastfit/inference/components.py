"""The curves of the parts of a fitted sum."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..problem.data import read_predictors
from ..problem.measurements import as_argument
from .curve import MODEL_CHANGED
from .estimate import Estimate
from .witness import SAME


def _as_given(estimate: Estimate, x: Any) -> Any:
    """x as the model takes it."""
    if x is None:
        return estimate.problem.data.concrete()
    numbers = read_predictors(x := estimate.units.new_x(x), None)[0]
    return x if numbers is None else as_argument(numbers)


def components(estimate: Estimate, x: Any) -> dict[str, np.ndarray]:
    """The parts are called as they are now, so their sum is checked against the fitted curve."""
    whole = estimate.as_given(estimate.predict(x))
    if estimate.parts is None:
        return {estimate.model_name: whole}
    with np.errstate(all="ignore"):
        curves = estimate.parts.components(_as_given(estimate, x), *estimate.params[: len(estimate.parts.names)])
        curves = {name: _shaped_as(whole, np.asarray(values)) for name, values in curves.items()}
        sizes = sum(map(abs, curves.values()))
        if np.any(abs(sum(curves.values()) - whole) > SAME * np.max(sizes, where=np.isfinite(sizes), initial=0)):
            raise ValueError(MODEL_CHANGED)
    return curves


def _shaped_as(whole: np.ndarray, values: np.ndarray) -> np.ndarray:
    values = values.reshape(whole.shape) if values.size == whole.size else values
    return np.asarray(values + np.zeros(whole.shape))[()]
