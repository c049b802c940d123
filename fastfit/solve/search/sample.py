"""The points on which a search of large data is made."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ...backends.local import CompiledSource
from ...evaluate.source import sample_indices
from ...records.layouts import MASK, OBSERVED
from .searcher import WHOLE

SAMPLE_SIZES = (256, 1024, 8192)
BIN = 16  # points whose mean shows a peak that single ones do not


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


def samples_of(whole: CompiledSource) -> Iterator[tuple[CompiledSource, float]]:
    """Larger and larger ones, each with its `Search.band`. The later ones hold the highest and the lowest points."""
    for level, size in enumerate(SAMPLE_SIZES):
        size = max(size, 12 * whole.count)
        if whole.points <= max(1.5 * size, WHOLE):
            yield whole, 0.0
            return
        index = sample_indices(whole.points, size)
        yield (
            whole.take(np.union1d(index, _extremes(whole, size // 8)) if level else index),
            0.5 * whole.points * (level > 1),
        )
