"""The exact median of more values than should be held at once."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable

import numpy as np

KEPT = 1 << 20
Sifted = tuple[int, int, np.ndarray]  # of some values: how many, how many below a bracket, and those on it or within


def _bracket(sample: np.ndarray, ranks: list[float], low: float, high: float) -> tuple[float, float, float]:
    """Limits around those ranks of a sample, six standard deviations wide on a side, and its share between them."""
    reach = 3 * math.sqrt(len(sample))
    first, last = int(ranks[0] - reach), int(ranks[1] + reach)
    sample.sort()
    low, high = sample[first] if first > 0 else low, sample[last] if last < len(sample) else high
    return low, high, min(2 * reach / len(sample), 1)


def median(sift: Callable[[float, float], Iterable[Sifted]], most: int, sample: np.ndarray, skipped: int = 0) -> float:
    """The median of at most ``most`` finite values, which ``sift(low, high)`` goes through afresh on each call.

    The ``skipped`` smallest do not count.

    Each pass counts the values below a bracket and keeps a sample of those within, at random so that no period
    in the data can bias it. Each sample, from the given one on, narrows the bracket until all in it can be kept.
    """
    low, high, inside = -math.inf, math.inf, most
    if len(sample):
        low, high, share = _bracket(sample, [len(sample) / 2] * 2, low, high)
        inside = int(share * most) + 1
    rng = np.random.default_rng(0) if most > KEPT else None
    while True:
        every = -(-inside // KEPT)
        total = below = through = on_low = on_high = 0
        kept = []
        for seen, under, values in sift(low, high):
            total, below = total + seen, below + under
            on_low += int(np.count_nonzero(values == low))
            on_high += int(np.count_nonzero(values == high)) if high > low else 0
            values = values[(values > low) & (values < high)]
            number = (through + len(values)) // every - through // every
            kept.append(values if rng is None or every == 1 else values[rng.integers(0, len(values) or 1, number)])
            through += len(values)
        sample = np.concatenate(kept)
        ranks = [(total + skipped - 1) // 2 - below - on_low, (total + skipped) // 2 - below - on_low]
        if ranks[0] < -on_low or ranks[1] >= through + on_high:  # the sample misled: start again
            low, high, inside = -math.inf, math.inf, most
        elif every == 1 or ranks[1] < 0 or ranks[0] >= through:
            return _middle(sample, ranks, low, high, through)
        else:
            low, high, share = _bracket(sample, [rank / every for rank in ranks], low, high)
            inside = int(share * through) + 1


def _middle(inside: np.ndarray, ranks: list[int], low: float, high: float, size: int) -> float:
    first, second = ranks
    if 0 <= second < size:
        inside.partition(second)
    upper = low if second < 0 else high if second >= size else inside[second]
    lower = upper if first == second else low if first < 0 else high if first >= size else inside[:second].max()
    return float(0.5 * (lower + upper))
