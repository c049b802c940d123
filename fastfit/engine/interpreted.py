"""A model run as plain Python, with the user's Jacobian or finite differences."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .settings import EPSILON, Options


def fits_shape(value: tuple[int, ...], wanted: tuple[int, ...]) -> bool:
    """Whether a model's value lists the points of y one for one. Axes of length 1 do not count."""
    first, second = ([size for size in shape if size != 1] for shape in (value, wanted))
    return math.prod(value) == math.prod(wanted) and (first == second or len(first) < 2 or len(second) < 2)


def spread_over(value: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """A model's value as one number for each point of y."""
    if value.shape != shape and not fits_shape(value.shape, shape):
        try:
            value = np.broadcast_to(value, shape)
        except ValueError:
            raise ValueError(
                f"the model returns shape {value.shape} but y has shape {shape}; give one y for each value"
            ) from None
    return value.reshape(-1)


def call_model(function: Callable[..., Any], x: Any, params: Any) -> np.ndarray:
    """The model's value, as an array. It gets its own copy of x, which it is free to change."""
    if type(x) is tuple:
        x = tuple(row.copy() for row in x)
    value = function(x.copy() if type(x) is np.ndarray else x, *params)
    value = np.ma.filled(value.astype(float), np.nan) if type(value).__name__ == "MaskedArray" else np.asarray(value)
    if value.dtype.kind == "c":
        raise TypeError("the model returns complex values; fit np.concatenate([f.real, f.imag]) to the same of y")
    if value.dtype.kind not in "biuf":
        try:
            return np.array([float(item) for item in value.flat]).reshape(value.shape)
        except (TypeError, ValueError):
            raise TypeError(f"the model must return real numbers, not {value.flat[0]!r}") from None
    return value


class PythonEvaluator:
    """The `Evaluator` of a function that was not compiled.

    A difference step balances rounding against curvature. It is chosen by the parameter's effect on
    the values, not by its size, which says nothing about a position or a start near zero.
    """

    def __init__(
        self, function: Callable[..., Any], x: Any, shape: tuple[int, ...], jac: Callable[..., Any] | None
    ) -> None:
        self.function, self.x, self.shape, self.jac = function, x, shape, jac
        self.precision = EPSILON
        self.central = False
        self._box: list[list[float]] | None = None
        self._steps: dict[int, float] = {}
        self._first: tuple[np.ndarray, np.ndarray] | None = None
        self._last: Any = None

    def is_linear(self, free: int) -> bool:
        return False

    def _call(self, params: np.ndarray) -> np.ndarray:
        value = call_model(self.function, self.x, params)
        if value.dtype.kind == "f" and value.dtype.itemsize < 8:
            self.precision = float(np.finfo(value.dtype).eps) / 2
        self._last = params
        return spread_over(value.astype(float), self.shape)

    def values(self, params: np.ndarray) -> np.ndarray:
        if self._first is not None and self._first[0].tobytes() == params.tobytes():
            return self._first[1]
        return self._call(params)

    def prepare(self, options: Options, box: np.ndarray, careful: bool) -> Options | None:
        if careful and self.jac is not None:
            return None
        self._box, self._steps = box.tolist(), {}
        self._first = (box[0].copy(), self._call(box[0].copy()) if not careful else self.values(box[0].copy()))
        if careful:  # the values may be rougher than their type shows, as those of an ODE solver are
            self.precision = max(self.precision, 1e-9)
        self.central = careful or self.precision > EPSILON
        if self.jac is not None:
            return options._replace(value_error=self.precision, slope_error=self.precision)
        slope_error = self.precision ** (2 / 3 if self.central else 1 / 2)
        tolerance = 1e-5 if options.tolerance == Options().tolerance else options.tolerance
        return options._replace(value_error=self.precision, slope_error=slope_error, tolerance=tolerance)

    def check(self) -> None:
        if self._first is not None and self._last.tobytes() != self._first[0].tobytes():
            params, before = self._first
            again = self._call(params)
            if again.tobytes() != before.tobytes() and np.nanmax(abs(again - before)) > 1e-9 * np.nanmax(abs(before)):
                raise ValueError(
                    "the model gave different values for the same parameters: it draws random numbers or keeps "
                    "state. Draw them once, outside the model"
                )

    def slopes(self, params: np.ndarray, values: np.ndarray, out: np.ndarray) -> None:
        if self.jac is not None:
            out[:] = self._user_slopes(params, out.shape)
            return
        finite = values if math.isfinite(values.sum()) else values[np.isfinite(values)]
        top, bottom = (float(finite.max()), float(finite.min())) if finite.size else (0.0, 0.0)
        level = max(top, -bottom)
        signal = top - bottom if top - bottom > 1e-12 * level else level
        for j, value in enumerate(params.tolist()):
            lower, upper = (self._box[1][j], self._box[2][j]) if self._box else (-math.inf, math.inf)
            if lower < upper:
                self._difference(params, j, (lower, value, upper), values, level, signal, out[j])

    def _user_slopes(self, params: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        assert self.jac is not None
        slopes = call_model(self.jac, self.x, params)
        if slopes.size != math.prod(shape) or (slopes.shape[-1] != shape[0] and shape[0] > 1):
            raise ValueError(f"jac returns shape {slopes.shape}; it must be (points, parameters) = {shape[::-1]}")
        return slopes.reshape(shape[::-1]).T

    def _difference(
        self,
        params: np.ndarray,
        j: int,
        span: tuple[float, float, float],
        values: np.ndarray,
        level: float,
        signal: float,
        out: np.ndarray,
    ) -> None:
        lower, value, upper = span
        order = 1 / 3 if self.central else 1 / 2
        least = 4 * self.precision * abs(value)
        step = self._steps.get(j) or self.precision**order * (abs(value) or 1.0)
        most = max(0.01 * abs(value), step)
        backward, ideal = False, step
        for attempt in range(6):
            step = max(step, least)
            ahead, behind = min(value + step, upper), max(value - step, lower)
            if not self.central or backward:
                ahead, behind = (
                    (value, behind) if backward or ahead - value < value - behind - least else (ahead, value)
                )
            ends = []
            for place in (ahead, behind):
                moved = params.copy()
                moved[j] = place
                ends.append(values if place == value else self._call(moved))
            change = np.subtract(ends[0], ends[1], out=out)
            effect = float(abs(change).max())
            if not math.isfinite(effect):
                broken = ~np.isfinite(change)
                if not backward and value > lower and np.isfinite(values[broken]).any():
                    backward = True  # the step left the model's domain
                    continue
                change[broken] = 0.0
                effect = float(abs(change).max())
            rounding = self.precision * (level + effect * abs(value) / step)
            wanted = rounding**order * (signal or effect) ** (1 - order)
            ideal = step * wanted / effect if effect else step * 1e6
            if effect < 100 * rounding or not effect:  # lost in rounding, as for a start of 1e-17
                most = max(most, min(ideal, 1e6 * step)) if attempt < 4 and abs(value) < 1e-3 else most
            ideal = max(min(ideal, most), least)
            if step / 100 < ideal < step * 100:
                break
            step = ideal
        self._steps[j] = ideal if effect else 0.0
        out /= (ahead - behind) or 1.0
