"""Pictures of a fit and of a confidence region."""

from __future__ import annotations

import copy
import math
from itertools import cycle
from typing import Any

import numpy as np

from ..inference.estimate import Estimate
from ..inference.levels import read_level
from ..problem.options import one_of
from .canvas import CURVE, GREY, INK, OUTLIER, SERIES, new_figure
from .marks import MOST_BARS, colour_of, draw_beyond, draw_points
from .scales import choose_scale, choose_scales
from .scene import Scene
from .summary import chi2_words, parameter_rows

MOST_LISTED = 8  # parameters
MOST_LINES, LINE_HEIGHT = (
    14,
    0.27,
)  # beside the data in a figure of the usual height; and the inches for each further one
MOST_PIXELS = 1000  # along one side of an image
RESIDUAL = "normalised residual"


def _percent(level: float) -> str:
    return f"{100 * level:.4g}%"


def _draw_data(axes: Any, scene: Scene, level: float | None) -> None:
    if scene.x is None:
        draw_points(axes, scene, scene.fitted, scene.y, scene.used, (scene.errors()[0], None))
        shown = scene.fitted[scene.used & np.isfinite(scene.fitted)]
        ends = [shown.min(), shown.max()] if len(shown) else []
        axes.plot(ends, ends, color=CURVE, linewidth=1.5, label="data = fit", zorder=3)
        return
    fresh = not axes.has_data()
    for name, each in scene.by_output().items():
        assert each.x is not None
        draw_points(axes, each, each.x, each.y, each.used, each.errors())
        _draw_curve(axes, each, name, level)
    if fresh:
        choose_scales(axes, scene)


def _draw_curve(axes: Any, scene: Scene, name: str, level: float | None) -> None:
    line, few, colour = scene.line(level), len(scene.y) <= MOST_BARS, colour_of(scene, CURVE)
    axes.plot(line.x, line.y, color=colour, linewidth=1.5, label=name or "fit", zorder=1.9 if few else 3)
    if level and line.band is not None:
        label = f"{_percent(level)} confidence"
        axes.fill_between(line.x, *line.band, color=colour, alpha=0.22, linewidth=0, label=label, zorder=1.5)
    parts = scene.components(line.x)
    for (part, values), colour in zip(parts.items(), cycle(SERIES[1:])):
        label = part if len(parts) < len(SERIES) else ""
        axes.plot(line.x, values, "--", color=colour, linewidth=1, label=label, gid="component", zorder=1.7)


def _draw_nyquist(axes: Any, scene: Scene) -> None:
    """The imaginary part against the real one. An impedance has it negative, and is drawn upside down by custom."""
    real, imaginary = scene.by_output().values()
    sign, whole = -1 if np.sum(imaginary.y[imaginary.used]) < 0 else 1, copy.copy(real)
    whole.output, whole.outliers = None, real.outliers | imaginary.outliers
    whole.doubted = (real.doubted | imaginary.doubted) & ~whole.outliers
    bars = imaginary.errors()[0], real.errors()[0]
    draw_points(axes, whole, real.y, sign * imaginary.y, real.used & imaginary.used, bars)
    across, up = real.line(None), imaginary.line(None)
    curve = (across.y, up.y) if np.array_equal(across.x, up.x) else (real.fitted, imaginary.fitted)
    axes.plot(curve[0], sign * curve[1], color=CURVE, linewidth=1.5, label="fit", zorder=1.9)
    axes.set_aspect("equal", "datalim")
    _label(axes, "x", None, "Re y")
    _label(axes, "y", None, "Im y" if sign > 0 else "\N{MINUS SIGN}Im y")


def _draw_guides(axes: Any, reach: float) -> None:
    axes.axhline(0, color=CURVE, linewidth=1, zorder=1.8)
    for height in (-1, 1):
        axes.axhline(height, color=CURVE, linewidth=0.7, linestyle=(0, (4, 3)), zorder=1.8)
    axes.set_ylim(-reach, reach)
    axes.locator_params("y", integer=True, nbins=5)


def _draw_residuals(axes: Any, scene: Scene, by_x: bool, reach: float) -> None:
    fresh = not axes.has_data()
    for each in scene.by_output().values():
        x = each.x if by_x and each.x is not None else each.fitted
        draw_points(axes, each, x, each.residuals, abs(each.residuals) <= reach)
        draw_beyond(axes, each, x, reach)
    if fresh:
        choose_scale(axes, "x", (scene.x if by_x and scene.x is not None else scene.fitted)[scene.used])
    _draw_guides(axes, reach)
    axes.set_ylabel(RESIDUAL.replace(" ", "\n"))


def _draw_histogram(axes: Any, scene: Scene, reach: float, orientation: str = "horizontal") -> None:
    """Of the points that the fit rests on: all but RANSAC's outliers."""
    values = scene.residuals[scene.used & ~scene.outliers if scene.estimate.fit.consensus else scene.used]
    bins = int(np.clip(2 * reach * len(values) ** (1 / 3) / max(2.5, reach / 2), 7, 61)) | 1
    counts, edges = np.histogram(values, bins, (-reach, reach))
    density = counts / (max(len(values), 1) * (edges[1] - edges[0]))
    axes.stairs(density, edges, orientation=orientation, fill=True, color=GREY, alpha=0.55, linewidth=0)
    places = np.union1d(np.linspace(-1, 1, 161) * min(reach, 5), [-reach, reach])
    curve = (places, np.exp(-0.5 * places**2) / math.sqrt(2 * math.pi))
    upright = orientation == "vertical"
    axes.plot(*curve[:: 1 if upright else -1], color=CURVE, linewidth=1.3)
    axes.text(0.96, 0.96, "N(0, 1)", color=CURVE, size="small", ha="right", va="top", transform=axes.transAxes)
    if upright:
        axes.set(xlim=(-reach, reach), xlabel=RESIDUAL, ylabel="density")
    else:
        axes.set(ylim=(-reach, reach), xlabel="density")


def _caption(estimate: Estimate) -> str:
    rows = parameter_rows(estimate)
    lines = [f"{name} = {value}{remark and f' ({remark})'}" for name, value, remark in rows[:MOST_LISTED]]
    lines += [f"and {len(rows) - MOST_LISTED} more"] * (len(rows) > MOST_LISTED)
    if not estimate.success:
        return "\n".join(["NOT CONVERGED", *lines])
    plain = not (estimate.unweighted or estimate.objective.robust)
    return "\n".join([*lines, f"χ²/dof = {chi2_words(estimate)}"] if plain else lines)


def _write_caption(axes: Any, estimate: Estimate) -> None:
    axes.set_axis_off()
    axes.text(0, 1, _caption(estimate), size="small", va="top", linespacing=1.6, parse_math=False)


def _legend(axes: Any, source: Any, **place: Any) -> None:
    entries = dict(zip(*source.get_legend_handles_labels()[::-1], strict=True))
    parts = [line.get_label() for line in source.lines if line.get_gid() == "component"]
    order = sorted(entries, key=lambda label: (label in parts, "confidence" in label, "fit" in label, label))
    legend = axes.legend([entries[label] for label in order], order, frameon=False, fontsize="small", **place)
    for text in legend.texts:
        text.set_parse_math(False)


def _own_panels(scene: Scene, shared: bool) -> list[Any]:
    """Axes for the data, the residuals, the histogram and the caption. Before them goes any Nyquist plot."""
    # The right column is as wide as its text, so that the layout need not squeeze the panels for it.
    lines = _caption(scene.estimate).splitlines()
    side = float(np.clip(0.07 * max(map(len, lines)), 1.55, 4))
    widths = (3.8, 3.6, side) if scene.has_plane else (4.8, side)
    figure = new_figure(sum(widths) + 0.8 * (len(widths) - 1), 4.7)
    cells = figure.add_gridspec(2, len(widths), width_ratios=widths, height_ratios=(2.5, 1))
    if scene.has_plane:
        _draw_nyquist(figure.add_subplot(cells[:, 0]), scene)
    main = figure.add_subplot(cells[0, -2])
    below = figure.add_subplot(cells[1, -2], sharex=main if shared else None)
    beside = figure.add_subplot(cells[1, -1], sharey=below)
    main.tick_params(labelbottom=not shared)
    main.xaxis.offsetText.set_visible(not shared)
    beside.tick_params(labelleft=False)
    figure.align_ylabels([main, below])
    return [main, below, beside, figure.add_subplot(cells[0, -1])]


def _make_room(figure: Any, lines: int) -> None:
    """For a caption and a legend of that many lines together."""
    figure.set_figheight(figure.get_figheight() + LINE_HEIGHT * max(lines - MOST_LINES, 0))


def _given_panels(ax: Any, most: int) -> list[Any]:
    panels = list(np.ravel(ax))
    if not 1 <= len(panels) <= most or not all(hasattr(each, "errorbar") for each in panels):
        raise TypeError(f"ax must be a matplotlib Axes, or up to {most} of them in the order of the panels")
    return panels


def _label(axes: Any, side: str, given: Any, usual: str) -> None:
    """The caller's own axes may have a label already."""
    axis = getattr(axes, f"{side}axis")
    axis.set_label_text(given or axis.get_label_text() or usual)


def _plot_curve(scene: Scene, against: str, ax: Any, level: float | None, xlabel: Any, ylabel: Any) -> Any:
    by_x = against == "x" and scene.x is not None
    shared = by_x or scene.x is None
    main, *others = _own_panels(scene, shared) if ax is None else _given_panels(ax, 3)
    reach, along = scene.reach(), xlabel or ("fitted value" if scene.x is None else "x")
    _draw_data(main, scene, level)
    _label(main, "y", ylabel, "y")
    if not (others and shared):
        _label(main, "x", xlabel, along)
    if others:
        _draw_residuals(others[0], scene, by_x, reach)
        others[0].set_xlabel(along if shared else "fitted value")
    if len(others) > 1:
        _draw_histogram(others[1], scene, reach)
    if ax is None:
        _write_caption(others[2], scene.estimate)
        _legend(others[2], main, loc="lower left", borderaxespad=0, borderpad=0)
        _make_room(main.figure, len(_caption(scene.estimate).splitlines()) + len(others[2].get_legend().texts))
    return main.figure


def _pixels(scene: Scene, values: np.ndarray) -> tuple[np.ndarray, ...]:
    """Coordinates and an image, thinned to what a figure can show. Of marks, none is lost."""
    assert scene.grid is not None
    shape, across, up, transposed = scene.grid
    image, (down, along) = values.reshape(shape), (-(-size // MOST_PIXELS) for size in shape)
    if image.dtype == bool:
        for axis, step in enumerate((down, along)):
            image = np.logical_or.reduceat(image, np.arange(0, shape[axis], step), axis)
    else:
        image = image[::down, ::along]
    across, up = across[::along].astype(float), up[::down].astype(float)
    return (up, across, image.T) if transposed else (across, up, image)


def _plot_images(scene: Scene, ax: Any, xlabel: Any, ylabel: Any) -> Any:
    if ax is None:
        figure = new_figure(9.6, 4.6)
        cells = figure.add_gridspec(2, 3, height_ratios=(1.7, 1))
        panels = [figure.add_subplot(cells[place]) for place in ((0, 0), (0, 1), (0, 2), (1, 2))]
        _write_caption(figure.add_subplot(cells[1, :2]), scene.estimate)
    else:
        panels = _given_panels(ax, 4)
    reach, observed = scene.reach(), np.where(scene.used, scene.y, np.nan)
    trusted = observed[scene.used & ~scene.outliers]
    levels = {"vmin": trusted.min(), "vmax": trusted.max()} if len(trusted) else {}
    images = (
        ("data", observed, levels),
        ("fit", scene.fitted, levels),
        (RESIDUAL, scene.residuals, {"vmin": -reach, "vmax": reach, "cmap": "RdBu_r"}),
    )
    for axes, (title, values, colours) in zip(panels, images, strict=False):
        across, up, image = _pixels(scene, values)
        mesh = axes.pcolormesh(across, up, image, shading="nearest", rasterized=True, **colours)
        if 0.4 < np.ptp(up) / np.ptp(across) < 2.5:  # the two are likely in one unit, and a circle should be round
            axes.set_aspect("equal")
        axes.figure.colorbar(mesh, cax=axes.inset_axes((1.03, 0, 0.05, 1)))
        axes.set_title(title, size="medium")
        axes.set_xlabel(xlabel or "x")
        if title == "data" and scene.outliers.any():
            rows, columns = np.nonzero(_pixels(scene, scene.outliers)[2])
            size = 4 if len(rows) <= MOST_BARS else 1
            axes.plot(across[columns], up[rows], "x", color=OUTLIER, ms=size, mew=size / 4, label="outliers")
    panels[0].set_ylabel(ylabel or "y")
    if len(panels) > 3:
        _draw_histogram(panels[3], scene, reach, "vertical")
    return panels[0].figure


def plot_result(estimate: Estimate, against: str, ax: Any, level: float | None, xlabel: Any, ylabel: Any) -> Any:
    one_of(against, "against", ("x", "fitted"))
    level = None if level is None else read_level(level)
    with np.errstate(all="ignore"):
        scene = Scene(estimate)
        if scene.grid is not None and against == "x":
            return _plot_images(scene, ax, xlabel, ylabel)
        if scene.has_plane and against == "x" and hasattr(ax, "errorbar"):
            ax.set(xlabel=xlabel or ax.get_xlabel(), ylabel=ylabel or ax.get_ylabel())
            _draw_nyquist(ax, scene)
            return ax.figure
        return _plot_curve(scene, against, ax, level, xlabel, ylabel)


def plot_contour(points: np.ndarray, names: tuple[str, str], level: float, best: np.ndarray, ax: Any) -> Any:
    axes = new_figure(4.4, 3.7).add_subplot() if ax is None else _given_panels(ax, 1)[0]
    edge = np.concatenate([points, points[:1]]).T
    style = ("-", "--", ":", "-.")[sum(line.get_gid() == "contour" for line in axes.lines) % 4]
    axes.fill(*edge, color=CURVE, alpha=0.15, linewidth=0)
    axes.plot(*edge, style, color=CURVE, linewidth=1.4, label=_percent(level), gid="contour")
    axes.plot(*best, "+", color=INK, markersize=8, label="best fit")
    axes.set_xlabel(names[0], parse_math=False)
    axes.set_ylabel(names[1], parse_math=False)
    _legend(axes, axes)
    return axes.figure
