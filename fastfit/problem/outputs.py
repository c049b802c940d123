"""Models with several outputs for each x. The real and imaginary parts of a complex value are two."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .gaps import probes_from, values_or_none
from .measurements import Data, rows_of

SAME = 1e-4  # of the largest value: an ODE solver takes other steps when it is asked for fewer points


class Outputs(NamedTuple):
    """The axes that a model's value has beside those of x."""

    before: tuple[int, ...]
    after: tuple[int, ...] = ()
    joined: bool = False  # whether the model merges one of them with that of x, by `concatenate` or `ravel`

    @property
    def number(self) -> int:
        return math.prod(self.before + self.after)

    def in_parts(self) -> Outputs:
        """If each is complex."""
        return self._replace(before=(2, *self.before))

    def by_point(self, values: np.ndarray) -> np.ndarray:
        """One fit's values with three axes, of which the middle one runs along x."""
        return values.reshape(math.prod(self.before), -1, math.prod(self.after))

    def spread(self, values: Any, rows: int = 0) -> Any:
        """Values for each x, repeated for each output. Their first ``rows`` axes number the fits of a batch."""
        key = (slice(None),) * rows + (None,) * len(self.before) + (...,) + (None,) * len(self.after)
        return np.broadcast_to(values[key], values.shape[:rows] + self.before + values.shape[rows:] + self.after)

    def numbers(self, points: int) -> np.ndarray:
        """Which output each of one fit's values is."""
        numbers = np.arange(float(self.number)).reshape(math.prod(self.before), 1, -1)
        return numbers.repeat(points, axis=1).reshape(-1)


PARTS = Outputs((2,))  # of complex values


def layouts_of(shape: tuple[int, ...], points: tuple[int, ...]) -> list[Outputs]:
    """The ways in which a y of that shape can hold several outputs for an x of that one, the likeliest first."""
    if math.prod(shape) <= math.prod(points) or not points or not math.prod(points):
        return []
    places = [place for place in range(len(shape)) if shape[place : place + len(points)] == points]
    if places or len(points) > 1 or shape[-1] % points[0]:
        return [Outputs(shape[:place], shape[place + len(points) :]) for place in reversed(places)]
    number = shape[-1] // points[0]
    return [Outputs((*shape[:-1], number), (), True), Outputs(shape[:-1], (number,), True)]


def points_of(x: Any) -> tuple[int, ...]:
    """The shape that the predictors have together. Empty if they have none."""
    if len(rows := rows_of(x)) == 1:
        return tuple(rows[0].shape)
    try:
        return np.broadcast_shapes(*(row.shape for row in rows))
    except ValueError:
        return ()


def _told_apart(layouts: list[Outputs], model: Any, data: Data, params: np.ndarray, whole: np.ndarray) -> Outputs:
    """Without the last x, the values at the others stay, even those of an ODE or a running sum."""
    shorter = data.with_x([row[:-1] if row.ndim else row for row in rows_of(data.x)])
    fewer = values_or_none(model, shorter.concrete(), params)
    slack = SAME * abs(whole[np.isfinite(whole)]).max(initial=0)
    for layout in layouts:
        kept = layout.by_point(whole)[:, :-1].reshape(-1)
        if fewer is not None and fewer.size == kept.size and np.allclose(fewer.reshape(-1), kept, 0, slack, True):
            return layout
    return layouts[0]


def find_outputs(model: Any, data: Data, start: Any) -> Outputs | None:
    """None unless y has several values for each x, and the model computes each. It is called only if y has."""
    if data.original is not None or not (layouts := layouts_of(data.shape, points_of(data.x))):
        return None
    params = probes_from(start)[-1]
    whole = values_or_none(model, data.concrete(), params)
    if whole is None or whole.size != data.y.size:
        return None
    return layouts[0] if len(layouts) == 1 else _told_apart(layouts, model, data, params, whole)


def _picked(value: Any, before: tuple[int, ...], after: tuple[int, ...]) -> Any:
    for index in before:
        value = value[index]
    return value[(..., *after)] if after else value


def one_output(func: Callable[..., Any], outputs: Outputs, stacked: bool) -> Callable[..., Any]:
    """The model with a last predictor that says which output is wanted, so that it has one value for each point."""
    keys = [(before, after) for before in np.ndindex(outputs.before) for after in np.ndindex(outputs.after)]

    def model(predictors: Any, *params: Any) -> Any:
        *x, which = predictors
        value = func((*x,) if stacked else x[0], *params)
        chosen = _picked(value, *keys[0])
        for number in range(1, len(keys)):
            chosen = np.where(which == number, _picked(value, *keys[number]), chosen)
        return chosen

    model.func = getattr(func, "func", func)  # type: ignore[attr-defined]  # by which the tracer knows it again
    return model
