"""A model with no graph, called around one point: the effect of each parameter, and of one on another."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from ...records.layouts import LOWER, UPPER

Values = Callable[[np.ndarray], np.ndarray]  # weighted, in the order of the axis; NaN where the model refuses

STEP = 0.37  # of a parameter, and no simple fraction of a period
FELT = 1e-5  # of the values: the least rise over a step that shows its shape
STRAIGHT = 1e-7  # of that rise: a bend that is only rounding


def size_of(values: np.ndarray) -> float:
    return float(abs(values).max(initial=0.0))


def as_bits(indices: Iterable[int]) -> int:
    return sum(1 << index for index in set(indices))


def _gain(rise: np.ndarray, bend: np.ndarray, rounding: float) -> float:
    if size_of(bend) <= rounding:
        return 1.0
    share = float(bend[top := abs(rise).argmax()] / rise[top])
    return 1 + share if size_of(bend - share * rise) <= rounding else math.nan


class Probe:
    """The model around one point. ``rises`` are over ``steps``, of the parameters that have an effect there."""

    def __init__(self, values: Values, params: np.ndarray, bounds: np.ndarray, rungs: int = 1) -> None:
        self.rungs = rungs  # to either side
        self.values, self.params, self.bounds, self.base = values, params, bounds, values(params)
        # A probe is read again with each later one, and the model may be slow.
        self._gains, self.pitches = dict[tuple[int, int], float](), dict[int, Any]()
        self.steps, self.rises = dict[int, float](), dict[int, np.ndarray]()
        for index in np.flatnonzero(bounds[LOWER] < bounds[UPPER]).tolist() if np.isfinite(self.base).all() else ():
            self._find_step(index, *(bounds[LOWER:, index] - params[index]))

    def _rise(self, *indices: int) -> np.ndarray:
        params = self.params.copy()
        for index in indices:
            params[index] += self.steps[index]
        return np.asarray(self.values(params) - self.base)

    def _find_step(self, index: int, below: float, above: float) -> None:
        """With room for two of them. A parameter near zero gives no hint of its units."""
        for size in (abs(self.params[index]), abs(self.params[index]) + 1.0):
            self.steps[index] = min(STEP * size, above / 2) if above >= -below else max(-STEP * size, below / 2)
            if FELT * size_of(self.base) < size_of(rise := self._rise(index)) < math.inf:
                self.rises[index] = rise
                return

    def gain(self, first: int, second: int) -> float | None:
        """By which a step of one multiplies the other's effect. NaN if that changes shape, and None without one."""
        if first not in self.rises or second not in self.rises:
            return None
        if (first, second) not in self._gains:
            one, other = self.rises[first], self.rises[second]
            bend, rounding = self._rise(first, second) - one - other, STRAIGHT * max(size_of(one), size_of(other))
            self._gains[second, first] = _gain(one, bend, rounding)
            self._gains[first, second] = _gain(other, bend, rounding)
        return self._gains[first, second]


def coupled(probes: list[Probe], index: int, others: Iterable[int]) -> list[int]:
    """Those whose effect a step of it changes. One that is coupled to itself is not linear."""
    return [other for other in others if any(probe.gain(index, other) not in (1, None) for probe in probes)]


def keeps_shape(probes: list[Probe], index: int, other: int) -> bool:
    """That of the other's effect."""
    return not any(math.isnan(probe.gain(index, other) or 0.0) for probe in probes)
