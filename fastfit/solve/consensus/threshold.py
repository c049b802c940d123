"""The noise of the inliers, when most points may be outliers, and whether a consensus is more than chance."""

from __future__ import annotations

import math
from contextlib import suppress
from ctypes import addressof
from typing import NamedTuple

import numpy as np

from ...evaluate.source import FITTED, RESIDUAL, WEIGHT
from ...kernels.entries import address, entry
from ...records.layouts import HUBER, LOWER, OBSERVED
from ...records.limits import LEAST_SCALE
from ...records.scaling import NORMAL_MEDIAN, REPEATS, ROWS, Scaling
from ...records.status import CONVERGED
from ..callbacks import OUT_OF_DOMAIN
from .sampling import REFINING, Best, Sampler

SCALES = 3.0  # in the automatic threshold
TRUNCATED_RMS = 0.98658  # of normal errors within three standard deviations


class Cluster(NamedTuple):
    params: np.ndarray
    scale: float
    sizes: np.ndarray  # of all the residuals, in order
    crowded: bool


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


def _least_scale(sampler: Sampler, params: np.ndarray, median: float) -> float:
    """The floor that a robust loss has too: from the readings' step and plateaus, or else from the arithmetic."""
    table = sampler.source.table(sampler.problem.settings, params)
    used = table[WEIGHT] != 0
    residuals, fitted, weights = (table[row, used] for row in (RESIDUAL, FITTED, WEIGHT))
    readings, found = np.empty((ROWS, size := len(weights))), Scaling(median=median)
    values = sampler.source.columns[OBSERVED][used] + 0.0
    readings[:REPEATS] = values, np.fmin(abs(residuals) / weights, 1e300), fitted, weights
    entry("inspect_readings")(address(readings), size, size, sampler.minimal, addressof(found))
    rounding = 1e-13 * float(np.nanquantile(abs(fitted * weights), 0.9)) + LEAST_SCALE
    return float(max(found.least_median / NORMAL_MEDIAN, found.clear_median / NORMAL_MEDIAN, rounding))


def _first_gate(dof: int) -> float:
    """In scales. A trimmed fit makes its own residuals look too small, so this widens as Student's quantiles do."""
    return SCALES * (1 + 8 / dof + 32 / dof**3)


def _grow(sampler: Sampler, best: Best, crowded: bool, scale: float = 0.0) -> Cluster:
    """`_settle` above the floor, which a fit that has collapsed onto ties shows more clearly than its start did."""
    median = np.sort(sampler.sizes(best.params))[best.inliers // 2]
    cluster = _settle(sampler, best, crowded, scale, _least_scale(sampler, best.params, median))
    if cluster.scale < 0.1 * median and (floor := _least_scale(sampler, cluster.params, cluster.scale)) > cluster.scale:
        return _settle(sampler, best._replace(params=cluster.params), crowded, floor, floor)
    return cluster


def _settle(sampler: Sampler, best: Best, crowded: bool, scale: float, floor: float) -> Cluster:
    """From a trimmed fit, or one at a ``scale``, to the scale that equals the noise of the points within three of it.

    ``crowded`` expects outliers close around the inliers, and so lets the scale grow more warily.
    """
    params, free = best.params, sampler.minimal
    sizes, count = np.sort(sampler.sizes(params)), best.inliers
    scale = max(scale or sizes[count - 1] / (1.5 if crowded else NORMAL_MEDIAN), floor)
    for widened in (False,) if crowded else (True, False):
        for _ in range(30):
            gate = scale * (_first_gate(max(count - free, 1)) if widened else SCALES)
            params = sampler.refit(params, gate)
            sizes, before = np.sort(sampler.sizes(params)), (count, scale)
            inside = np.searchsorted(sizes, gate, "right")
            count = min(max(int(inside), free + 1), len(sizes))
            rms = math.sqrt(sizes[:count] @ sizes[:count] / max(count - free, 1)) / TRUNCATED_RMS
            # Outliers that fall inside the gate inflate a mean square sooner than a median.
            typical = sizes[min((count + free) // 2, count - 1)] / NORMAL_MEDIAN
            scale = max(min(rms, typical * (1 + (1 if crowded else 5) / math.sqrt(count))), floor)
            if count == before[0] and abs(scale - before[1]) <= 0.01 * scale:
                break
    return Cluster(params, scale, sizes, crowded)


def _is_plateau(sampler: Sampler, cluster: Cluster, width: float = 0.0) -> bool:
    """Whether the members are one reading, to within that weighted width, but for those that any curve could reach."""
    table, free = sampler.source.table(sampler.problem.settings, cluster.params), sampler.minimal
    inside = (table[WEIGHT] != 0) & (abs(table[RESIDUAL]) <= SCALES * cluster.scale)
    members = sampler.source.columns[OBSERVED][inside]
    if len(members) <= 2 * free:
        return False
    return int(np.count_nonzero(abs(members - np.median(members)) * table[WEIGHT, inside] > width)) <= free


def _extends(sampler: Sampler, wide: Cluster, plateau: Cluster) -> bool:
    """Whether a curve holds a plateau's points too, and leaves it to follow others, as a peak among zeros does."""
    curved, flat = (sampler.source.table(sampler.problem.settings, each.params) for each in (wide, plateau))
    used, threshold = curved[WEIGHT] != 0, SCALES * wide.scale
    held, level = abs(curved[RESIDUAL]) <= threshold, abs(flat[RESIDUAL]) <= SCALES * plateau.scale
    further = np.count_nonzero(used & held & (abs(curved[RESIDUAL] - flat[RESIDUAL]) > threshold))
    return bool(held[used & level].mean() >= 0.9 and further > 2 * sampler.minimal)


def _beyond_plateau(sampler: Sampler, plateau: Cluster) -> Cluster:
    """Trimming can keep a plateau alone, which determines nothing. Huber's loss lets no point go."""
    bounds = np.array([sampler.starts[0], *sampler.problem.bounds[LOWER:]])
    settings = REFINING._replace(loss=HUBER, tuning=1.0, scale=0.0, max_iterations=200)
    with suppress(*OUT_OF_DOMAIN):
        solution = sampler.source.solve(settings._replace(omit_nan=sampler.problem.settings.omit_nan), bounds)
        if solution.outcome.status == CONVERGED:
            start, scale = Best(solution.params, 0.0, sampler.points // 2 + 1), solution.outcome.scale
            wide = _settle(sampler, start, False, scale, scale)
            return wide if _extends(sampler, wide, plateau) else plateau
    return plateau


def _trim(sampler: Sampler, limit: int, most: int, confidence: float) -> Cluster | None:
    """Trim to a half, as the most stable choice; but if a quarter shows a far tighter cluster, that is the one."""
    points, free = sampler.points, sampler.minimal
    half, quarter = (points + free + 1) // 2, free + math.ceil(0.25 * (points - free))
    # Few points have many local minima, and trials on them cost little.
    least = 32 if sampler.subsets else min(50_000 // points, 800)
    best = sampler.trim(max(min(limit // 2, most // 5), 1), confidence, half, least)
    cluster = best and _grow(sampler, best, False)
    if quarter < free + 3 or sampler.drawn >= limit:
        return cluster
    best = sampler.trim(min(limit - sampler.drawn, most), confidence, quarter)
    tight = best and _grow(sampler, best, True)
    if tight is None or cluster is None:
        return cluster or tight
    distinct = tight.scale < 0.6 * cluster.scale and stands_out(
        tight.sizes, 2 * tight.scale, 2 * cluster.scale, free, 5.0
    )
    if distinct and _is_plateau(sampler, tight, 0.5 * cluster.scale):  # a correction may have blurred its ties
        return cluster if _extends(sampler, cluster, tight) else tight
    return tight if distinct else cluster


def estimate_noise(sampler: Sampler, limit: int, confidence: float) -> Cluster | None:
    """A trimmed fit gives the scale. It can ignore a whole peak, so the best consensus at that scale replaces it."""
    # Clean data need none of these trials, so by default they take only part of the limit.
    most = max(1000, limit // 100) if sampler.subsets else max(20_000, limit // 5)
    cluster = _trim(sampler, limit, most, confidence)
    if cluster and _is_plateau(sampler, cluster):
        cluster = _beyond_plateau(sampler, cluster)
    stop = min(limit, sampler.drawn + most)
    while cluster and sampler.drawn < stop:
        threshold = SCALES * cluster.scale
        held = sampler.judge(cluster.params, threshold)
        best = sampler.search(stop - sampler.drawn, confidence, threshold, best=held)
        if best is None or best.score > held.score - 0.1 / sampler.points:
            break
        # A clump far out in x can outnumber the good points that it displaces, and only trimming resists that.
        if (
            sampler.problem.linear
            and sampler.sizes(best.params)[sampler.sizes(held.params) <= threshold].max() > 2 * threshold
        ):
            break
        cluster = _grow(sampler, best, cluster.crowded, cluster.scale)
        if np.searchsorted(cluster.sizes, SCALES * cluster.scale, "right") <= held.inliers:
            break
    return cluster
