"""The exact median of more values than should be held at once."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable

import numpy as np

KEPT = 1 << 20


def median(chunks: Callable[[], Iterable[np.ndarray]], most: int) -> float:
    """The median of at most ``most`` finite values, which ``chunks()`` yields afresh on each call.

    Each pass counts the values below a bracket and keeps a sample of those within, at random so
    that no period in the data can bias it. The sample narrows the bracket until all that is in it can be kept.
    """
    low, high, inside = -math.inf, math.inf, most
    rng = np.random.default_rng(0) if most > KEPT else None
    while True:
        every = -(-inside // KEPT)
        total = below = through = on_low = on_high = 0
        kept = []
        for values in chunks():
            total += len(values)
            if low > -math.inf or high < math.inf:
                below += int(np.count_nonzero(values < low))
                on_low += int(np.count_nonzero(values == low))
                on_high += int(np.count_nonzero(values == high)) if high > low else 0
                values = values[(values > low) & (values < high)]
            number = (through + len(values)) // every - through // every
            kept.append(values if rng is None or every == 1 else values[rng.integers(0, len(values) or 1, number)])
            through += len(values)
        sample = np.concatenate(kept)
        ranks = [(total - 1) // 2 - below - on_low, total // 2 - below - on_low]
        if ranks[0] < -on_low or ranks[1] >= through + on_high:  # the sample misled: start again
            low, high, inside = -math.inf, math.inf, most
        elif every == 1 or ranks[1] < 0 or ranks[0] >= through:
            return _middle(sample, ranks, low, high, through)
        else:
            sample.sort()
            reach = 3 * math.sqrt(len(sample))  # six standard deviations of a rank
            first, last = int(ranks[0] / every - reach), int(ranks[1] / every + reach)
            low, high = sample[first] if first > 0 else low, sample[last] if last < len(sample) else high
            inside = min(through, int(2 * reach * every))


def _middle(inside: np.ndarray, ranks: list[int], low: float, high: float, size: int) -> float:
    first, second = ranks
    if 0 <= second < size:
        inside.partition(second)
    upper = low if second < 0 else high if second >= size else inside[second]
    lower = upper if first == second else low if first < 0 else high if first >= size else inside[:second].max()
    return float(0.5 * (lower + upper))
