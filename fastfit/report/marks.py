"""Points on one panel: with error bars, as dots or as a density, according to their number."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..evaluate.source import CHUNK
from .canvas import DOUBTED, INK, OUTLIER, SERIES
from .scene import Scene

MOST_BARS, MOST_DOTS = 300, 20_000


def _density(axes: Any, x: np.ndarray, y: np.ndarray, chosen: np.ndarray, colour: str) -> None:
    """Every point is counted, and a lone one stays visible."""
    from matplotlib.colors import LinearSegmentedColormap, PowerNorm, to_rgba

    chosen = chosen & np.isfinite(x) & np.isfinite(y)
    if not chosen.any():
        return
    x, y = (x, y) if chosen.all() else (x[chosen], y[chosen])
    # Cells about square, and large enough that most of those in the crowd are not empty by chance.
    box, fineness = axes.get_position(), min(np.sqrt(len(x)) / 6, 45)
    sides = np.array([box.width, box.height]) * axes.figure.bbox.size / axes.figure.dpi
    edges = [
        np.linspace(float(each.min()), float(each.max()) + (each.min() == each.max()), int(side * fineness) + 2)
        for each, side in zip((x, y), sides, strict=True)
    ]
    width, height = len(edges[0]) - 1, len(edges[1]) - 1
    counts = np.zeros(width * height, np.int64)
    for first in range(0, len(x), CHUNK):
        column, row = (
            np.minimum(((each[first : first + CHUNK] - at[0]) * (cells / (at[-1] - at[0]))).astype(np.intp), cells - 1)
            for each, at, cells in zip((x, y), edges, (width, height), strict=True)
        )
        counts += np.bincount(row * width + column, minlength=len(counts))
    shades = LinearSegmentedColormap.from_list(
        "", [to_rgba(colour, 0.2), to_rgba(colour, 0.6 if colour == INK else 0.3)]
    )
    image = np.ma.masked_equal(counts.reshape(height, width), 0)
    mesh = axes.pcolormesh(*edges, image, cmap=shades, norm=PowerNorm(0.5, 0), rasterized=True, zorder=1)
    mesh.sticky_edges.x.clear()
    mesh.sticky_edges.y.clear()
    axes.autoscale_view()


def colour_of(scene: Scene, usual: str) -> str:
    """Each of several outputs has one of its own."""
    return usual if scene.output is None else SERIES[scene.output % len(SERIES)]


def draw_points(axes: Any, scene: Scene, x: np.ndarray, y: np.ndarray, shown: np.ndarray, bars: Any = None) -> None:
    """``bars`` are the errors in y and in x. Outliers and down-weighted points get marks of their own."""
    total = np.count_nonzero(scene.used)
    size = 4.0 if total <= 100 else 3.0 if total <= MOST_BARS else 2.0 if total <= 3000 else 1.2
    kinds = (
        ("data", ~(scene.outliers | scene.doubted), colour_of(scene, INK), {"marker": "o", "mew": 0}),
        ("down-weighted", scene.doubted, DOUBTED, {"marker": "o", "mfc": "white", "mew": size / 4}),
        ("outliers", scene.outliers, OUTLIER, {"marker": "x", "mew": size / 3.3}),
    )
    for label, kind, colour, marks in kinds:
        chosen = kind & shown
        number = np.count_nonzero(chosen)
        style = {"color": colour, "linestyle": "none", "label": label, "zorder": 2, **marks}
        style["markersize"] = size if label == "data" else size + 1
        if number > MOST_DOTS:
            _density(axes, x, y, chosen, colour)
            axes.plot([], [], **style | {"marker": "s", "alpha": 0.6, "markersize": 5, "mfc": colour, "mew": 0})
        elif number and bars and bars[0] is not None and total <= MOST_BARS:
            lengths = (None if each is None else each[chosen] for each in bars)
            axes.errorbar(x[chosen], y[chosen], *lengths, elinewidth=size / 4.5, **style)
        elif number:
            many = number > MOST_BARS
            axes.plot(x[chosen], y[chosen], rasterized=number > 3000, alpha=0.6 if many else 1, **style)


def draw_beyond(axes: Any, scene: Scene, x: np.ndarray, reach: float) -> None:
    """Arrowheads at the edge for residuals that are off the scale."""
    for sign, marker in ((1, "^"), (-1, "v")):
        beyond = sign * scene.residuals > reach
        for kind, colour in ((beyond & scene.outliers, OUTLIER), (beyond & ~scene.outliers, INK)):
            places = x[kind].astype(float)
            if len(places) > MOST_BARS:  # one for each place that the eye can tell apart
                cells = np.rint((places - places.min()) * (MOST_BARS / (np.ptp(places) or 1))).astype(np.intp)
                kept = np.full(MOST_BARS + 1, np.nan)
                kept[cells] = places
                places = kept[~np.isnan(kept)]
            if len(places):
                axes.plot(places, np.full(len(places), 0.95 * sign * reach), marker, color=colour, ms=4.5, mew=0)
