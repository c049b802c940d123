"""Derivatives by finite differences.

A step balances rounding against curvature. It is chosen by the parameter's effect on the values,
not by its size, which says nothing about a position or a start near zero. Sizes are norms over the points.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import suppress
from ctypes import addressof
from typing import Any

import numpy as np

from ..compiler.machine import LANES
from ..kernels.entries import address, entry
from ..records.difference_rows import AHEAD, CALLED, KNOWN, LOST, REACH, ROWS, SHARE, STEP, WRONG
from ..records.layouts import Steps

USELESS = 0.3  # the relative error at which a slope counts as zero, as that of a jump does
BLAS_THREADS = 10_000  # points above which a dot product would wake another library's thread pool


def squares(row: np.ndarray) -> float:
    return row.dot(row) if len(row) <= BLAS_THREADS else np.einsum("i,i", row, row)


def new_table(count: int, points: int) -> np.ndarray:
    """Room for the slopes and then the values, with rows that are padded to whole vectors."""
    return np.zeros((count + 1, -(-points // LANES) * LANES))[:, :points]


def _judge_step(effect: float, bow: float, blur: float) -> tuple[float, float]:
    """The relative error of a parabola's slope, and the factor on its step that would minimise that.

    The arguments are the sizes, over that step, of its linear term, its quadratic term and the rounding.
    """
    error = min(blur / effect + bow / effect * bow / effect / 6, 1.0) if effect else 1.0
    lost, bow = effect + bow <= 10 * blur, max(bow, blur)
    return error, 1e6 if lost else max((3 * blur / bow * effect / bow) ** (1 / 3), 1e-4)


class Differences:
    """The steps of one fit after another, into one `new_table`.

    Forward differences cost one call for each parameter, but for an amplitude or an offset if `Steps.may_guess`.
    A parabola costs two and measures its own error, so it serves where a forward step proves wrong, and for every
    parameter if ``central``.
    """

    def __init__(self, table: np.ndarray, used: Any) -> None:
        self.table, self._rows, count, size = table, list(table), len(table) - 1, table.strides[0] // 8
        self._state = state = np.empty((ROWS, count))
        self._words = state.reshape(-1)
        self.steps, self.reach, self._ahead, self._shares = state[STEP], state[REACH], state[AHEAD], state[SHARE]
        self._used = np.zeros(size)
        self._used[: table.shape[1]] = 1.0 if used is None else used
        self._test, self._known = new_table(1, table.shape[1]), state[KNOWN]
        self._tested: tuple[list[Any], list[float]] = ([], [])  # the latest parameters, and their KNOWN
        views = (address(state), len(state), count), (address(table), count + 1, size), (address(self._test), 2, size)
        self.record = Steps(*views, address(self._used))
        self._kernel, self._address = entry("take_differences"), addressof(self.record)

    def begin(self, call: Callable[..., Any], bounds: np.ndarray, precision: float, central: bool) -> None:
        """``precision`` is the relative error of the values."""
        self.call, self.precision, self.central = call, precision, central
        start, lower, upper = bounds.tolist()
        self.lower, self.upper, root = lower, upper, math.sqrt(precision)
        self.free = [(j, upper[j], self._rows[j]) for j in range(len(start)) if lower[j] < upper[j]]
        self.blur = 0.0  # the rounding error of the values, relative to them, when a parabola last needed it
        steps = [root * (abs(value) or 1.0) for value in start]
        self._words[:] = lower + upper + steps + steps + [0.0] * ((ROWS - AHEAD) * len(start))
        record = self.record
        record.precision, record.error, record.may_guess, record.guessed = precision, 0.0, False, False

    @property
    def error(self) -> float:
        """The largest relative error of the latest slopes."""
        return self.record.error

    def rounding_of(self, values: np.ndarray) -> float:
        """The relative error that rounding, of the parameters too, leaves in these values."""
        level = math.sqrt(squares(values[np.isfinite(values)]))
        return self.precision * math.hypot(level, *self._shares) / level if level else math.inf

    def fill(self, params: np.ndarray) -> None:
        """Write the slopes above the values, which are the table's last row."""
        if not (self.central and self._shares.any()):  # the first parabolas too start from what forward steps show
            call, moved, steps, places = self.call, [*params.flat], self.steps.tolist(), self._ahead
            self._tested = (moved, known := self._known.tolist())
            for j, upper, row in self.free:
                value = moved[j]
                ahead = value + steps[j]
                if ahead > upper:
                    behind = max(value - steps[j], self.lower[j])
                    ahead = np.float64(behind if value - behind > upper - value else upper)
                moved[j] = places[j] = ahead
                if not known[j]:
                    row[...] = call(moved)
                moved[j] = value
            if not self._kernel(self._address, address(params)) and not self.central:
                return
        table = self.table
        used = np.isfinite(table[-1]) & (self._used[: table.shape[1]] == 1)
        level = math.sqrt(squares(table[-1, used]))
        rounding = self.precision * math.hypot(level, *self._shares)
        self.blur = rounding / level if level else 0.0
        errors = [
            self._refine(params, j, used, level, rounding)
            for j, _, _ in self.free
            if self.central or self._state[WRONG, j]
        ]
        self.record.error = max([0.0 if self.central else self.error, *errors])

    def has_guessed_wrong(self) -> bool:
        """In the latest slopes, as for a model that is clipped only near its fit."""
        if not self.record.guessed:
            return False
        moved = [new if known else old for old, known, new in zip(*self._tested, self._ahead.flat, strict=True)]
        self._test[CALLED] = self.call(moved)
        return not entry("guess_holds")(self._address)

    def _refine(self, params: np.ndarray, j: int, used: np.ndarray, level: float, rounding: float) -> float:
        """Write the slope of the best parabola, of several with ever better steps. Returns its relative error."""
        table, value = self.table, abs(float(params[j]))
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
                error, growth = _judge_step(effect, bow, blur)
                if best < 1e-3 and step > self.reach[j] and squares((slope - table[j])[used]) ** 0.5 > 30 * best * size:
                    break  # an odd function looks straight at any step
                if error < best:
                    best, size, table[j] = error, effect / step, slope if error < USELESS else 0.0
                    if error < USELESS:
                        self.reach[j], self.steps[j] = step, step * math.sqrt(blur / max(bow, blur**0.5 * effect**0.5))
                ideal = step * growth
            ideal = max(min(ideal, most), least)
            if step / 8 < ideal < 8 * step or best < 1e3 * self.precision:
                break
            step = ideal
        self._shares[j] = size * value if best < USELESS else 0.0
        return best if best < USELESS or size * most > LOST * rounding else 0.0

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
