"""Logarithmic axes, for data that span decades."""

from __future__ import annotations

from typing import Any

import numpy as np

from .marks import MOST_DOTS
from .scene import Scene

DECADES = 2.5  # that the data must span
CROWDED = 0.1  # the share of a linear axis into which half of the points must fall


def _spans_decades(values: np.ndarray) -> bool:
    """A density of very many points has cells of equal size, and so keeps linear axes."""
    if not 2 < len(values) <= MOST_DOTS or not values.min() >= 0 or np.count_nonzero(values) < 0.5 * len(values):
        return False
    positive = np.unique(values[values > 0])
    return bool(positive[-1] > 10**DECADES * positive[0] and np.median(positive) < CROWDED * positive[-1])


def choose_scale(axes: Any, side: str, values: np.ndarray) -> bool:
    """Returns whether that axis is made logarithmic. A zero, as the control of a dose has, gets a place at its end."""
    if getattr(axes, f"get_{side}scale")() != "linear" or not _spans_decades(values):
        return False
    set_scale, least = getattr(axes, f"set_{side}scale"), float(values[values > 0].min())
    if values.min() > 0:
        set_scale("log")
    else:
        set_scale("symlog", linthresh=10 ** np.floor(np.log10(least)), linscale=0.7)
        axes.autoscale_view()
    return True


def choose_scales(axes: Any, scene: Scene) -> None:
    """For the panel of the data. Small values of y must be measured well enough to deserve the room."""
    assert scene.x is not None
    choose_scale(axes, "x", scene.x[scene.used])
    y, fitted = scene.y[scene.used], scene.fitted[scene.used]
    if _spans_decades(fitted) and y.min() >= 0 and fitted.min() > 0 and choose_scale(axes, "y", y):
        # A band or a component may fall far lower than the data.
        axes.set_ylim(0.5 * y.min() or -0.2 * y[y > 0].min(), 2 * max(y.max(), fitted.max()))
