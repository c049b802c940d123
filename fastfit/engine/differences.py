"""Derivatives by finite differences.

A step balances rounding against curvature. It is chosen by the parameter's effect on the values,
not by its size, which says nothing about a position or a start near zero. Sizes are norms over the points.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

LOST = 1e3  # roundings, below which an effect is not worth measuring
USELESS = 0.3  # the relative error at which a slope counts as zero, as that of a jump does
NOWHERE = (math.inf, -math.inf)
BLAS_THREADS = 10_000  # points above which a dot product would wake another library's thread pool


def squares(rows: np.ndarray) -> Any:
    """The sums of squares along the last axis."""
    return np.vecdot(rows, rows) if rows.shape[-1] <= BLAS_THREADS else np.einsum("...i,...i", rows, rows)


class Differences:
    """The steps of one fit. ``precision`` is the relative error of the values; ``used`` selects the points.

    Forward differences cost one call for each parameter. A parabola costs two and measures its own
    error, so it serves where a forward step proves wrong, and for every parameter if ``central``.
    """

    def __init__(self, call: Callable[..., Any], bounds: Any, used: Any, precision: float, central: bool) -> None:
        self.call, self.used, self.precision, self.central = call, used, precision, central
        self.lower, self.upper = bounds
        self.free = [j for j, (lower, upper) in enumerate(zip(*bounds, strict=True)) if lower < upper]
        self.steps = [0.0] * len(self.lower)
        self.reach = list(self.steps)  # steps that are known to be short beside the curvature
        self.error = 0.0  # the largest relative error of the latest slopes
        self.blur = 0.0  # the rounding error of the values, relative to them, when a parabola last needed it
        self._shares = list(self.steps)  # of each parameter in the values, which are rounded in proportion
        self._taken = [1.0] * len(self.steps)  # the forward steps, and where each is known to be good
        self._valid = [NOWHERE if j in self.free else (-math.inf, math.inf) for j in range(len(self.steps))]

    def fill(self, params: np.ndarray, table: np.ndarray) -> None:
        """Write the slopes above the values, which are the table's last row."""
        doubtful = self.free
        if not (self.central and any(self._shares)):
            place = params.tolist()
            for value, (low, high) in zip(place, self._valid, strict=True):
                if not low <= value <= high:
                    self._choose_steps(place)
                    self._forward(params, table)
                    wrong = self._review(place, table)
                    doubtful = self.free if self.central else wrong
                    break
            else:
                return self._forward(params, table)
        if doubtful:
            used = np.isfinite(table[-1]) if self.used is None else np.isfinite(table[-1]) & self.used
            level, self.error = math.sqrt(squares(table[-1, used])), 0.0 if self.central else self.error
            rounding = self.precision * math.hypot(level, *self._shares)
            self.blur = rounding / level if level else 0.0
            for j in doubtful:
                self._refine(params, j, table, used, level, rounding)

    def _choose_steps(self, place: list[float]) -> None:
        """Powers of two, which add to a parameter without rounding, and turned back at an upper bound."""
        steps, taken = self.steps, self._taken
        for j in self.free:
            value = place[j]
            if not steps[j]:
                steps[j] = self.reach[j] = self.precision**0.5 * (abs(value) or 1.0)
            taken[j] = step = math.ldexp(0.5, math.frexp(1.5 * steps[j] + 8 * self.precision * abs(value))[1])
            if step > (above := self.upper[j] - value):
                below = min(step, value - self.lower[j])
                taken[j] = -below if below > above else above
        self._divisors = np.array(taken)[:, None]

    def _forward(self, params: np.ndarray, table: np.ndarray) -> None:
        call, taken, moved, values, slopes = self.call, self._taken, list(params), table[-1], table[:-1]
        if len(self.free) < len(taken):
            slopes[:] = values
        for j in self.free:
            value = moved[j]
            moved[j] = value + taken[j]
            table[j] = call(moved)
            moved[j] = value
        slopes -= values
        slopes /= self._divisors

    def _review(self, place: list[float], table: np.ndarray) -> list[int]:
        """The parameters whose forward step proved wrong. The others keep theirs until they have moved far."""
        rows = table if self.used is None else table[:, self.used]
        *sizes, level = np.sqrt(squares(rows)).tolist()
        if not level < math.inf:
            rows = rows[:, np.isfinite(rows[-1])]
            *sizes, level = np.sqrt(squares(rows)).tolist()
        signal = math.sqrt(squares(rows[-1] - rows[-1, :1]))
        signal = signal if signal > 1e-12 * level else level
        self._shares = [size * value if size < math.inf else 0.0 for size, value in zip(sizes, place, strict=True)]
        rounding = self.precision * math.hypot(level, *self._shares)
        wanted, wrong, self.error = math.sqrt(rounding * signal), [], 0.0
        for j in self.free:
            value, step = place[j], self._taken[j]
            effect = sizes[j] * abs(step)
            if signal and LOST * rounding < effect < math.inf:
                ideal = min(wanted / sizes[j], max(0.01 * abs(value), self.reach[j]))
                if 0.01 * ideal < abs(step) < 100 * ideal:
                    self.steps[j], self.error = ideal, max(self.error, rounding / effect + effect / signal)
                    # An amplitude that falls tenfold takes as much from the effect of the others.
                    room = 3 * signal / sizes[j]
                    low = max(value - room, 0.1 * value if value > 0 else -math.inf, self.lower[j] - step)
                    high = min(value + room, 0.1 * value if value < 0 else math.inf, self.upper[j] - step)
                    self._valid[j] = (low, high)
                    continue
            self._valid[j] = NOWHERE
            wrong.append(j)
        return wrong

    def _refine(self, params: np.ndarray, j: int, table: np.ndarray, used: Any, level: float, rounding: float) -> None:
        """The slope of the best parabola, of several with ever better steps."""
        value = abs(float(params[j]))
        # A parameter near zero gives no hint of its units, which may be 1 or those of y.
        least, most = 4 * self.precision * value, max(0.01 * max(value, 1.0), 1e-6 * level)
        step = self.reach[j] if self.central else 0.0
        step = max(step, self.steps[j] * self.precision ** (-1 / 6), least)
        best, size, table[j] = math.inf, 0.0, np.nan
        for _ in range(7):
            found = self._parabola(params, j, step, table[-1], used)
            if found is None:
                ideal = most = step / 100
            else:
                slope, bend, step = found
                effect, bow = (math.sqrt(squares(row[used])) for row in (slope * step, bend * step * step))
                blur = rounding + self.precision * effect
                error = min(blur / effect + bow / effect * bow / effect / 6, 1.0) if effect else 1.0
                if best < 1e-3 and step > self.reach[j] and squares((slope - table[j])[used]) ** 0.5 > 30 * best * size:
                    break  # an odd function looks straight at any step
                if error < best:
                    best, size, table[j] = error, effect / step, slope if error < USELESS else 0.0
                    if error < USELESS:
                        self.reach[j], self.steps[j] = step, step * math.sqrt(blur / max(bow, blur**0.5 * effect**0.5))
                lost, bow = effect + bow <= 10 * blur, max(bow, blur)
                ideal = step * (1e6 if lost else max((3 * blur / bow * effect / bow) ** (1 / 3), 1e-4))
            ideal = max(min(ideal, most), least)
            if step / 8 < ideal < 8 * step or best < 1e3 * self.precision:
                break
            step = ideal
        self._shares[j] = size * value if best < USELESS else 0.0
        self.error = max(self.error, best if best < USELESS or size * most > LOST * rounding else 0.0)

    def _parabola(
        self, params: np.ndarray, j: int, step: float, values: np.ndarray, used: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, float] | None:
        """The first two derivatives and the step, on whichever side the bounds and the model's domain allow."""
        value, moved = float(params[j]), list(params)
        lower, upper = self.lower[j], self.upper[j]
        step, outward = min(step, (upper - lower) / 4.5), 1 if value >= 0 else -1
        sides = [(outward, 2 * outward), (-outward, -2 * outward)]
        for side in [(1, -1), *sides] if step < abs(value) else sides:  # many models end at zero
            places, secants = [value + turn * step for turn in side], []
            if not all(lower <= place <= upper for place in places) or len({value, *places}) < 3:
                continue
            with suppress(ArithmeticError, ValueError):  # this is our probe, not a point of the fit
                for place in places:
                    moved[j] = np.float64(place)
                    secants.append((self.call(moved) - values) / (place - value))
                bend = (secants[1] - secants[0]) / (places[1] - places[0])
                if np.isfinite(bend[used]).all():
                    return secants[0] - bend * (places[0] - value), 2 * bend, step
        return None
