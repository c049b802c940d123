"""The exact median of more values than should be held at once."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

KEPT = 1 << 20


class Sifted(NamedTuple):
    """Some values, seen through a bracket."""

    counts: tuple[int, ...]  # of all, and of those below it, on its low end, within it and on its high end
    kept: np.ndarray  # a sample of those within


class Bracket(NamedTuple):
    low: float = -math.inf
    high: float = math.inf
    every: int = 1  # one in so many of the values within is kept

    def sifted(self, total: int, below: int, values: np.ndarray) -> Sifted:
        """``values`` are those on it or within. They are thinned at random, so that no period can bias them."""
        low, high, every = self
        on_low, on_high = np.count_nonzero(values == low), np.count_nonzero(values == high) if high > low else 0
        kept = within = values[(values > low) & (values < high)]
        if every > 1:
            kept = np.random.default_rng(len(within)).choice(within, -(-len(within) // every))
        return Sifted((total, below, int(on_low), len(within), int(on_high)), kept)

    def narrowed(self, sample: np.ndarray, shares: list[float], inside: int) -> Bracket:
        """Around those quantiles of a sample of the ``inside`` values, by six standard deviations on a side."""
        size, reach = len(sample), 3 * math.sqrt(len(sample))
        first, last = int(shares[0] * size - reach), int(shares[1] * size + reach)
        sample.sort()
        left = inside * min(2 * reach / size, 1) if size else inside
        low, high = sample[first] if first > 0 else self.low, sample[last] if last < size else self.high
        return Bracket(low, high, int(left // KEPT) + 1)


Sift = Callable[[Bracket], Iterable[Sifted]]


def median(sift: Sift, sift_sample: Sift, most: int, skipped: int = 0) -> float:
    """The median of at most ``most`` finite values but the ``skipped`` smallest. ``sift`` goes through them afresh.

    Each pass counts the values below a bracket and keeps a sample of those within. Each sample, from the
    given one on, narrows the bracket until all in it can be kept.
    """
    bracket = Bracket().narrowed(np.concatenate([part.kept for part in sift_sample(Bracket())]), [0.5, 0.5], most)
    while True:
        counts, kept = zip(*sift(bracket), strict=True)
        total, below, on_low, within, on_high = map(sum, zip(*counts, strict=True))
        ranks = [(total + skipped - 1) // 2 - below - on_low, (total + skipped) // 2 - below - on_low]
        if ranks[0] < -on_low or ranks[1] >= within + on_high:  # the sample misled: start again
            bracket = Bracket(every=most // KEPT + 1)
        elif bracket.every == 1 or not within or ranks[1] < 0 or ranks[0] >= within:
            return _middle(np.concatenate(kept), ranks, bracket.low, bracket.high, within)
        else:
            bracket = bracket.narrowed(np.concatenate(kept), [rank / within for rank in ranks], within)


def _middle(inside: np.ndarray, ranks: list[int], low: float, high: float, size: int) -> float:
    first, second = ranks
    if 0 <= second < size:
        inside.partition(second)
    upper = low if second < 0 else high if second >= size else inside[second]
    lower = upper if first == second else low if first < 0 else high if first >= size else inside[:second].max()
    return float(0.5 * (lower + upper))
