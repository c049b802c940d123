"""The exact median of more values than should be held at once."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable

import numpy as np

KEPT = 1 << 20


def median(chunks: Callable[[], Iterable[np.ndarray]], most: int) -> float:
    """The median of at most ``most`` finite values, which ``chunks()`` yields afresh on each call.

    Each pass counts the values below a bracket and keeps a regular sample of those within. The
    sample narrows the bracket until all that is in it can be kept.
    """
    low, high, inside, margin = -math.inf, math.inf, most, 4.0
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
            kept.append(values[-through % every :: every].copy() if every > 1 else values)
            through += len(values)
        sample = np.concatenate(kept)
        ranks = [(total - 1) // 2 - below - on_low, total // 2 - below - on_low]
        if ranks[0] < -on_low or ranks[1] >= through + on_high:  # the sample misled: start again, wider
            low, high, inside, margin = -math.inf, math.inf, most, 4 * margin
        elif every == 1 or ranks[1] < 0 or ranks[0] >= through:
            return _middle(sample, ranks, low, high, through)
        else:
            sample.sort()
            reach = margin * math.sqrt(len(sample))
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
