"""The exact median of values that stay on the workers.

Floats that are not negative have the order of their bits as integers. So histograms of the leading
bits, then of the next, close in on a rank until few enough values are left to fetch (a radix select).
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np

BITS = 14  # of each histogram
FETCHED = 1 << 20


def _within(values: np.ndarray, prefix: int, shift: int) -> np.ndarray:
    bits = values.view(np.int64)
    return bits[bits >> shift == prefix]


def _histogram(values: np.ndarray, prefix: int, shift: int, width: int) -> np.ndarray:
    digits = _within(values, prefix, shift) >> (shift - width) & (1 << width) - 1
    return np.bincount(digits, minlength=1 << width)[None]


def median(mapped: Callable[..., Any], skipped: int = 0) -> float:
    """``mapped(function, shape)`` stacks, as a Dask array, ``function(values)`` of that shape for each chunk.

    The ``skipped`` smallest values do not count.
    """

    @cache
    def counts(prefix: int, shift: int) -> np.ndarray:
        width = min(BITS, shift)
        histogram = partial(_histogram, prefix=prefix, shift=shift, width=width)
        return mapped(histogram, (1, 1 << width)).sum(axis=0).compute()

    @cache
    def fetch(prefix: int, shift: int) -> np.ndarray:
        return np.sort(mapped(partial(_within, prefix=prefix, shift=shift), (np.nan,)).compute())

    def select(rank: int) -> int:
        prefix, shift = 0, 63
        while shift:
            bins, width = counts(prefix, shift), min(BITS, shift)
            digit = int(np.searchsorted(bins.cumsum(), rank, side="right"))
            rank, prefix, shift = rank - int(bins[:digit].sum()), prefix << width | digit, shift - width
            if shift and bins[digit] <= FETCHED:
                return int(fetch(prefix, shift)[rank])
        return prefix

    total = int(counts(0, 63).sum()) + skipped
    return float(np.array([select((total - 1) // 2), select(total // 2)], np.int64).view(float).mean())
