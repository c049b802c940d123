"""A model that was not compiled, on some of its points."""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from ...backends.tabulated import TabulatedSource
from ...evaluate.plain import PythonEvaluator


def _cutters(x: Any, shape: tuple[int, ...]) -> list[Callable[[np.ndarray], Any]]:
    """The ways in which x may list the points: along its last axes, or along its first."""
    if type(x) is tuple and all(row.size == math.prod(shape) or row.size == 1 for row in x):
        return [lambda index: tuple(row.flat[index] if row.size > 1 else row for row in x)]
    if type(x) is not np.ndarray:
        return []
    points = math.prod(shape)
    ways: list[Any] = []
    for axes in range(1, x.ndim + 1):
        if math.prod(x.shape[-axes:]) == points:
            ways.append(lambda index, axes=axes: x.reshape(*x.shape[:-axes], -1)[..., index])
        if axes < x.ndim and math.prod(x.shape[:axes]) == points:
            ways.append(lambda index, axes=axes: x.reshape(-1, *x.shape[axes:])[index])
    return ways


class Subsets:
    """A model that works point by point gets the x of the chosen points alone. Any other needs a mask."""

    def __init__(self, source: TabulatedSource, used: np.ndarray, probes: list[np.ndarray], size: int) -> None:
        """It is taken to work so if it does at all the ``probes``, on ``size`` points and on more."""
        self.source, self.used, self.size = source, used, size
        model: Any = source.evaluator
        self.model = model
        self.cut: Any = None
        for cut in _cutters(self.model.x, self.model.shape) if probes else ():
            self.cut = cut
            if all(map(self.holds_at, probes)):
                break
            self.cut = None

    def _evaluator(self, index: np.ndarray) -> PythonEvaluator:
        return PythonEvaluator(self.model.function, self.cut(index), index.shape, None)

    def holds_at(self, params: np.ndarray) -> bool:
        """Whether subsets have the values that the same points have in the whole."""
        if self.cut is None:
            return True
        order = np.random.default_rng(0).choice(self.used, min(len(self.used), 64), replace=False)
        parts = [np.sort(part) for part in (order[: self.size], order[::2], order[1::2])]
        # A model that needs all the points may object to a subset in any way.
        with suppress(Exception), np.errstate(all="ignore"):
            whole = self.model.values(params)
            slack = 1e-12 * abs(whole[np.isfinite(whole)]).max()
            return all(np.allclose(self._evaluator(part).values(params), whole[part], 0, slack, True) for part in parts)
        return False

    def narrow(self, chosen: np.ndarray) -> TabulatedSource:
        """`take`, after which those alone are the points in use."""
        source, self.used = self.take(chosen), self.used[np.sort(chosen)]
        return source

    def take(self, chosen: np.ndarray) -> TabulatedSource:
        """Those of the points in use, in their order in the data."""
        index, (y, sigma, _) = self.used[np.sort(chosen)], self.source.columns
        if self.cut is None:
            others = np.ones(self.source.points, bool)
            others[index] = False
            return self.source.with_data(mask=others)
        columns = [y[index], None if sigma is None else sigma[index], None]
        return TabulatedSource(self._evaluator(index), self.source.count, columns)
