"""A confidence region, as an array that can draw itself."""

from __future__ import annotations

from typing import Any

import numpy as np


class Contour(np.ndarray):
    """``(points, 2)`` values in order around a region. It knows its ``names``, ``level`` and ``best`` fit."""

    names: tuple[str, str]
    level: float
    best: np.ndarray

    def __array_finalize__(self, original: Any) -> None:
        self.__dict__.update(getattr(original, "__dict__", {}))

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        """What is computed from a contour is a plain array."""
        return np.asarray(array)[()]

    def __reduce__(self) -> tuple[Any, ...]:
        return labelled_contour, (np.asarray(self), self.names, self.level, self.best)

    def plot(self, ax: Any = None) -> Any:
        """Draw the region, into ``ax`` if given, as for a second level. Returns the matplotlib ``Figure``."""
        from ..report.plots import plot_contour

        return plot_contour(np.asarray(self), self.names, self.level, self.best, ax)


def labelled_contour(points: np.ndarray, names: tuple[str, str], level: float, best: np.ndarray) -> Contour:
    edge = points.view(Contour)
    edge.names, edge.level, edge.best = names, level, best
    return edge
