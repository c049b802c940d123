"""The noise of the inliers, when most points may be outliers, and whether a consensus is more than chance."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ..engine.source import FITTED, WEIGHT
from .sampling import Best, Sampler

SCALES = 3.0  # in the automatic threshold
TRUNCATED_RMS = 0.98658  # of normal errors within three standard deviations


class Cluster(NamedTuple):
    params: np.ndarray
    scale: float
    sizes: np.ndarray  # of all the residuals, in order


def stands_out(sizes: np.ndarray, near: float, far: float, free: int, margin: float = 3.0) -> bool:
    """Whether more residuals lie within ``near`` than the best of all samples would find in an even spread.

    The spread is that of the residuals within wider windows, up to ``far``. Chernoff's bound gives the chance.
    """
    close = np.count_nonzero(sizes <= near) - free
    for width in (3 * near, 10 * near, 100 * near, far):
        if near < width <= far and close > 0:
            total, expected = np.count_nonzero(sizes <= width) - free, near / width
            surprise = close * math.log(close / total / expected)
            if close < total:
                surprise += (total - close) * math.log((1 - close / total) / (1 - expected))
            if close > expected * total and surprise > free * math.log(len(sizes)) + margin:
                return True
    return False


def _grow(sampler: Sampler, best: Best, crowded: bool) -> Cluster:
    """From a trimmed fit to the scale that equals the noise of the points within three of it.

    ``crowded`` expects outliers close around the inliers, and so lets the scale grow more warily.
    """
    params, free = best.params, sampler.minimal
    table = sampler.source.table(sampler.problem.options, params)
    floor = 1e-13 * float(np.nanquantile(abs(table[FITTED] * table[WEIGHT]), 0.9)) + 1e-140
    sizes, count = np.sort(sampler.sizes(params)), best.inliers
    scale = max(sizes[count - 1] / (1.5 if crowded else 0.6745), floor)
    # The first gate is wide for few points: a trimmed fit makes its own residuals look too small.
    for allowance in (0.0,) if crowded else (8.0, 0.0):
        for _ in range(30):
            params = sampler.refit(params, SCALES * scale * (1 + allowance / max(count - free, 1)))
            sizes, before = np.sort(sampler.sizes(params)), (count, scale)
            inside = np.searchsorted(sizes, SCALES * scale * (1 + allowance / max(count - free, 1)), "right")
            count = min(max(int(inside), free + 1), len(sizes))
            rms = math.sqrt(sizes[:count] @ sizes[:count] / max(count - free, 1)) / TRUNCATED_RMS
            # Outliers that fall inside the gate inflate a mean square sooner than a median.
            typical = sizes[min((count + free) // 2, count - 1)] / 0.6745
            scale = max(min(rms, typical * (1 + (1 if crowded else 5) / math.sqrt(count))), floor)
            if count == before[0] and abs(scale - before[1]) <= 0.01 * scale:
                break
    return Cluster(params, scale, sizes)


def estimate_noise(sampler: Sampler, limit: int, confidence: float) -> Cluster | None:
    """Trim to a half, as the most stable choice; but if a quarter shows a far tighter cluster, that is the one."""
    points, free = sampler.points, sampler.minimal
    half, quarter = (points + free + 1) // 2, free + math.ceil(0.25 * (points - free))
    compiled = sampler.problem.traced is not None
    # Few points have many local minima, and trials on them cost little.
    least = min(50_000 // points, 800) if compiled else 32
    # Clean data need none of these trials, so by default they take only part of the limit.
    most = max(20_000, limit // 5) if compiled else max(1000, limit // 100)
    best = sampler.search(max(min(limit // 2, most // 5), 1), confidence, rank=half, least=least)
    cluster = best and _grow(sampler, best, False)
    if quarter < free + 3 or sampler.drawn >= limit:
        return cluster
    best = sampler.search(min(limit - sampler.drawn, most), confidence, rank=quarter)
    tight = best and _grow(sampler, best, True)
    if tight is None or cluster is None:
        return cluster or tight
    distinct = tight.scale < 0.6 * cluster.scale and stands_out(
        tight.sizes, 2 * tight.scale, 2 * cluster.scale, free, 5.0
    )
    return tight if distinct else cluster
