"""A picture of each term of a joint fit."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ..inference.joint_estimate import JointEstimate
from .canvas import new_figure
from .plots import plot_result

MOST_COLUMNS = 3


def _own_panels(number: int) -> list[list[Any]]:
    """For each term, axes for its data and its residuals."""
    rows = math.ceil(number / MOST_COLUMNS)
    columns = math.ceil(number / rows)
    figure = new_figure(1 + 3.4 * columns, 3.9 * rows)
    cells = figure.add_gridspec(2 * rows, columns, height_ratios=(2.5, 1) * rows)
    places = [divmod(index, columns) for index in range(number)]
    return [[figure.add_subplot(cells[2 * row + below, column]) for below in (0, 1)] for row, column in places]


def plot_terms(estimate: JointEstimate, against: str, ax: Any, level: float | None, xlabel: Any, ylabel: Any) -> Any:
    number = len(estimate.terms)
    panels = _own_panels(number) if ax is None else list(np.ravel(ax))
    if len(panels) != number:
        raise TypeError(f"ax must be {number} matplotlib Axes, one for each term")
    for axes, (key, term) in zip(panels, estimate.terms.items(), strict=True):
        figure = plot_result(term, against, axes, level, xlabel, ylabel)
        np.ravel(axes)[0].set_title(key if isinstance(key, str) else f"term {key}", size="medium", parse_math=False)
    return figure
