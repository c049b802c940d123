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

    def fill(self, params: np.ndarray, table: np.ndarray) -> None:
        """Write the slopes above the values, which are the table's last row."""
        if self.central and any(self._shares):
            doubtful = self.free
        else:
            doubtful = self._forward(params, table)
            doubtful = self.free if self.central else doubtful
        if doubtful:
            used = np.isfinite(table[-1]) if self.used is None else np.isfinite(table[-1]) & self.used
            level, self.error = math.sqrt(squares(table[-1, used])), 0.0 if self.central else self.error
            rounding = self.precision * math.hypot(level, *self._shares)
            self.blur = rounding / level if level else 0.0
            for j in doubtful:
                self._refine(params, j, table, used, level, rounding)

    def _forward(self, params: np.ndarray, table: np.ndarray) -> list[int]:
        """Forward differences. Returns the parameters whose step proved wrong."""
        call, steps, reach, shares, upper = self.call, self.steps, self.reach, self._shares, self.upper
        moved, place, taken = list(params), params.tolist(), [1.0] * len(steps)
        values, slopes, least = table[-1], table[:-1], 4 * self.precision
        if len(self.free) < len(steps):
            slopes[:] = values
        for j in self.free:
            value, kept = place[j], moved[j]
            if not steps[j]:
                steps[j] = reach[j] = math.sqrt(self.precision) * (abs(value) or 1.0)
            ahead = value + steps[j] + least * abs(value)
            if ahead > upper[j]:
                behind = max(2 * value - ahead, self.lower[j])
                ahead = behind if value - behind > upper[j] - value else upper[j]
            moved[j], taken[j] = np.float64(ahead), ahead - value
            table[j] = call(moved)
            moved[j] = kept
        slopes -= values
        slopes /= np.array(taken)[:, None]

        rows = table if self.used is None else table[:, self.used]
        *sizes, level = np.sqrt(squares(rows)).tolist()
        if not level < math.inf:
            rows = rows[:, np.isfinite(rows[-1])]
            *sizes, level = np.sqrt(squares(rows)).tolist()
        signal = math.sqrt(squares(rows[-1] - rows[-1, :1]))
        signal = signal if signal > 1e-12 * level else level
        shares[:] = [size * value if size < math.inf else 0.0 for size, value in zip(sizes, place, strict=True)]
        rounding = self.precision * math.hypot(level, *shares)
        wanted, doubtful, error = math.sqrt(rounding * signal), [], 0.0
        for j in self.free:
            step = abs(taken[j])
            effect = sizes[j] * step
            if signal and LOST * rounding < effect < math.inf:
                ideal = min(wanted / sizes[j], max(0.01 * abs(place[j]), reach[j]))
                if 0.01 * step < ideal < 100 * step:
                    steps[j], error = ideal, max(error, rounding / effect + effect / signal)
                    continue
            doubtful.append(j)
        self.error = error
        return doubtful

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
                if best < 1e-3 and squares((slope - table[j])[used]) > (30 * best * size) ** 2 and step > self.reach[j]:
                    break  # an odd function looks straight at any step
                if error < best:
                    best, size, table[j] = error, effect / step, slope if error < USELESS else 0.0
                    if error < USELESS:
                        self.reach[j], self.steps[j] = step, step * math.sqrt(blur / max(bow, math.sqrt(blur * effect)))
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
