"""The points on which a search is made, in the order of x, and what they suggest."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from ...backends.local import CompiledSource
from ...evaluate.source import sample_indices
from ...graph.nodes import Node, ancestors
from ...records.layouts import INPUTS, MASK, OBSERVED, SIGMA

BIN = 16  # points whose mean shows a peak that single ones do not
LONGEST_SPECTRUM = 1 << 22  # which resolves half a million periods


def _extremes(whole: CompiledSource, stretches: int) -> np.ndarray:
    """The highest and the lowest point of each stretch, among which are the tops of the narrowest peaks."""
    y, mask, length = whole.columns[OBSERVED], whole.columns[MASK], whole.points // stretches
    if whole.points > 1 << 25:  # passes of NumPy over more would cost as much as the fit
        return np.empty(0, int)
    if mask is not None or np.isnan(y.max()):
        unusable = np.isnan(y) if mask is None else np.isnan(y) | mask
        y = np.where(unusable, y[unusable.argmin()], y)
    rows = y[: length * stretches].reshape(stretches, length)
    places = np.transpose([(row.argmax(), row.argmin()) for row in rows])  # NumPy copies a read-only whole
    places += length * np.arange(stretches)
    # The flanks of the very highest and lowest, at all distances, give such a peak its width.
    order = np.argsort(y[places], axis=1)
    tops = np.append(places[0, order[0, -3:]], places[1, order[1, :3]])
    distances = np.geomspace(1, length + 1, 12).astype(int)
    flanks = np.clip(tops[:, None] + np.append(distances, -distances), 0, len(y) - 1)
    sums = np.einsum("ij->i", y[: len(y) // BIN * BIN].reshape(-1, BIN), dtype=float)
    bins = np.argpartition(sums, (3, -4))[np.arange(-4, 4)]
    return np.concatenate([places, flanks, BIN * bins[:, None] + np.arange(BIN)], axis=None)


class Sample:
    """At most about ``size`` usable points of a source, as a source of their own."""

    def __init__(self, whole: CompiledSource, size: int, with_extremes: bool = False, full_band: bool = False) -> None:
        """``full_band`` looks for all the frequencies that the whole can resolve, which takes a long transform."""
        self.is_whole = whole.points <= size
        self.band = 0.5 * whole.points if full_band and not self.is_whole else 0.0
        index = np.arange(whole.points) if self.is_whole else sample_indices(whole.points, size)
        if with_extremes and not self.is_whole:
            index = np.union1d(index, _extremes(whole, size // 8))
        columns = whole.take(index).columns[: INPUTS + len(whole.checked)]
        self.checked = [k for k, checked in enumerate(whole.checked, INPUTS) if checked]
        usable = np.isfinite(sum(columns[k] for k in (OBSERVED, *self.checked)))
        if columns[SIGMA] is not None:
            usable &= (columns[SIGMA] > 0) & (columns[SIGMA] < np.inf)
        if columns[MASK] is not None:
            usable &= columns[MASK] == 0
        order = np.flatnonzero(usable)
        self.axes = self.checked or [k for k in range(INPUTS, len(columns)) if columns[k] is not None]
        if self.axes:
            order = order[np.lexsort([columns[k][order] for k in self.axes])]
        columns = [None if column is None or k == MASK else column[order] for k, column in enumerate(columns)]
        self.source = whole.with_columns(columns, len(order))
        self.source.variant = "full"
        self.y, self.inputs, self.constants, self.points = (
            columns[OBSERVED],
            columns[INPUTS:],
            whole.constants,
            len(order),
        )
        self._peaks: dict[Any, Any] = {}

    def weighted(self, values: np.ndarray) -> np.ndarray:
        sigma = self.source.columns[SIGMA]
        return values if sigma is None else values / sigma

    def noise(self) -> float:
        """A rough scale from neighbouring points; where many tie, from those that differ."""
        jumps = np.sort(abs(self.weighted(np.append(np.diff(self.y), 0.0))[:-1]))
        untied = jumps[jumps > 0] if jumps[-1] > 0 else jumps
        typical = 3 * jumps[len(jumps) // 4] or untied[len(untied) // 4]
        return float(max(typical, 1e-3 * jumps[3 * len(jumps) // 4], 1e-100))

    @cached_property
    def deviations(self) -> np.ndarray:
        """The residuals before there is a fit."""
        return self.weighted(self.y - np.partition(self.y, self.points // 2)[self.points // 2])

    @cached_property
    def _landmarks(self) -> np.ndarray:
        """The ends of the predictors, their values nearest to zero, and a few points between."""
        marks: set[Any] = {self.points // 4, self.points // 2, 3 * self.points // 4}
        for row in (self.source.columns[k] for k in self.axes[:4]):
            marks |= {row.argmin(), row.argmax(), np.where(row == 0, np.inf, abs(row)).argmin()}
        return np.array(sorted(marks))

    def probes(self, residuals: np.ndarray, foci: int, spread: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """A column of points for each candidate: its foci, their neighbours, and the landmarks.

        Foci lean toward large residuals. Where ``spread`` is set, each lies in a share of them of its own.
        """
        squares = np.nan_to_num(residuals / (abs(residuals).max() or 1.0)) ** 2
        running = np.cumsum(squares + 0.5 * squares.mean() + 1e-300)
        shares = rng.integers(0, 1024, (foci, len(spread)))
        if spread.any():
            shares = np.where(spread, (1024 * np.arange(foci)[:, None] + 256 + shares // 2) // foci, shares)
        chosen = np.searchsorted(running, np.arange(0.5, 1024) * (running[-1] / 1024))[shares]
        points = np.empty((2 * foci + len(self._landmarks), len(spread)), int)
        points[:foci], points[foci : 2 * foci], points[2 * foci :] = chosen, abs(chosen - 1), self._landmarks[:, None]
        return np.minimum(points, self.points - 1, out=points)

    def cycles(self, residuals: np.ndarray, node: Node, number: int, rng: np.random.Generator) -> np.ndarray:
        """Numbers of periods across the data: peaks of the residuals' spectrum, and any up to the Nyquist limit."""
        axis = next(each.value for each in ancestors([node]) if each.operation == "input")
        if axis not in self._peaks or self._peaks[axis][0] is not residuals:
            self._peaks[axis] = (residuals, *_spectral_peaks(self.inputs[axis], residuals, self.band))
        _, peaks, limit = self._peaks[axis]
        way, place = rng.random((2, number))
        near = peaks[(len(peaks) * rng.random(number) ** 3).astype(int)] + 0.3 * (place - 0.5)
        anywhere = np.where(way < 0.8, limit * place, 0.1 * (10 * limit) ** place)
        # A squared or rectified wave shows at twice its frequency.
        return np.where(way < 0.5, near, np.where(way < 0.6, 0.5 * near, anywhere))


def _spectral_peaks(x: np.ndarray, values: np.ndarray, band: float) -> tuple[np.ndarray, float]:
    """The highest peaks of the periodogram, in periods across x, and the number of periods that can be resolved.

    A scattered sample has no aliases of its own, so it resolves the ``band`` of the data that it came from.
    """
    steps = np.diff(np.sort(x))
    steps = steps[steps > 0]
    if not len(steps):
        return np.ones(1), 1.0
    span = steps.sum()
    # Points on a grid, even with gaps, alias beyond half its rate. Scattered ones reach about their number.
    multiples = steps / steps.min()
    on_grid = abs(multiples - np.rint(multiples)).max() < 0.01
    limit = min(0.5 * span / steps.min() if on_grid else 0.5 * span / np.median(steps), 16.0 * len(x))
    if not (on_grid and limit < len(x)):
        limit = min(max(limit, band), LONGEST_SPECTRUM / 8 - 1)
    size = min(1 << int(np.ceil(np.log2(24 * limit + 64))), LONGEST_SPECTRUM)
    cells = np.rint((x - x.min()) * (size / 4 / span)).astype(int)
    power = abs(np.fft.rfft(np.bincount(cells, np.nan_to_num(values - values.mean()), size)))[: int(4 * limit) + 2]
    tops = np.flatnonzero((power[1:-1] >= power[:-2]) & (power[1:-1] >= power[2:])) + 1
    return (tops[np.argsort(-power[tops])[:8]] / 4 if len(tops) else np.ones(1)), limit


def smoothness(residuals: np.ndarray) -> Any:
    """The correlation of neighbours along the last axis, in standard deviations of white noise. NaN counts as 0."""
    residuals = np.nan_to_num(residuals)
    products = np.einsum("...i,...i", residuals[..., 1:], residuals[..., :-1])
    return products / (np.einsum("...i,...i", residuals, residuals) + 1e-300) * np.sqrt(residuals.shape[-1])
