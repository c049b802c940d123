"""A few values of a function as it was fitted, which tell whether it has changed when the data are out of reach."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from ..evaluate.plain import call_model
from ..evaluate.source import sample_indices
from ..graph.trace import unnoticed
from ..problem.measurements import Data, as_argument, rows_of

POINTS = 512
SAME = 1e-7  # of the largest value: another machine rounds otherwise, and a solver may start from its last answer


class Witness(NamedTuple):
    rows: list[np.ndarray]  # values from along each predictor
    shapes: list[tuple[int, ...]]  # that they are stretched to
    stacked: bool
    params: np.ndarray  # a row for each call
    values: Any = None

    def _values_of(self, model: Any) -> np.ndarray:
        rows = tuple(
            np.interp(np.linspace(0, len(row) - 1, math.prod(shape)), np.arange(len(row)), row).reshape(shape)
            for row, shape in zip(self.rows, self.shapes, strict=True)
        )
        x = as_argument(rows if self.stacked else rows[0])
        with unnoticed(model), np.errstate(all="ignore"):
            return np.array([_sample(call_model(model, x, params)) for params in self.params])

    def recognises(self, model: Any) -> bool:
        try:
            values = self._values_of(model)
        except Exception:  # it did not raise before
            return False
        slack = SAME * abs(self.values[np.isfinite(self.values)]).max(initial=0)
        return values.shape == self.values.shape and np.allclose(values, self.values, 0, slack, equal_nan=True)


def _sample(values: Any) -> np.ndarray:
    index = sample_indices(values.size, POINTS) if values.size > POINTS else slice(None)
    return np.array(values.flat[index] if isinstance(values, np.ndarray) else values.ravel()[index], float)


def witness_of(model: Any, data: Data, params: np.ndarray) -> Witness | None:
    """On few points if the model takes them, else on as many as the data have. None if x is not numbers."""
    given = rows_of(data.x)
    rows, whole = [_sample(row) for row in given], [row.shape for row in given]
    used = True if data.mask is None else _sample(data.mask) == 0
    rows = [row[np.isfinite(row) & (used if np.size(used) == row.size else True)] for row in rows]
    if not rows or not all(map(len, rows)):
        return None
    few: list[Any] = [(max(map(len, rows)),)] * len(rows)
    for shapes in (few, whole):
        witness = Witness(rows, shapes, type(data.x) is tuple, np.array(params, ndmin=2))
        try:
            return witness._replace(values=witness._values_of(model))
        except Exception:  # it has an array of its own, or wants a grid
            continue
    return None
