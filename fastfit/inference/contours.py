"""The joint confidence region of two parameters.

It is cut into slices between the first parameter's profile limits, and each slice is searched from
its own lowest point. Rays from the minimum would miss the ends of a curved valley.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ..problem.options import whole
from ..records.layouts import LOWER
from ..solve.crossing import BOUND, CROSSED, EDGE
from .bias import bias_of
from .estimate import Estimate
from .levels import joint_multiplier, read_level
from .profiles import ENDINGS, Remarks, Surface, is_quadratic, require_likelihood
from .propagation import covariance_root


def _require_closed(name: str, endings: list[int]) -> None:
    for ending in set(endings) - {CROSSED, BOUND, EDGE}:
        raise ValueError(
            f"the region does not close, as a limit of {name} {ENDINGS[ending]}; lower the level, or fit with bounds"
        )


def _ellipse(estimate: Estimate, pair: list[int], multiplier: float, angles: np.ndarray) -> np.ndarray:
    if not np.isfinite(estimate.stderr[pair]).all():
        raise ValueError("the region does not close, as the errors are infinite; fix a parameter, or add points")
    root: Any = np.linalg.qr(np.pad(covariance_root(estimate)[pair].T, ((0, 2), (0, 0))), "r")
    root *= np.copysign(1.0, root.diagonal())[:, None]
    return estimate.params[pair] - multiplier * np.stack([np.cos(angles), np.sin(angles)], axis=1) @ root


def _trace(estimate: Estimate, pair: list[int], multiplier: float, angles: np.ndarray) -> np.ndarray:
    (first, second), surface, best = pair, Surface(estimate, multiplier), estimate.params
    limits, endings, reached = surface.limits(pair)
    for side, index in enumerate(pair):
        _require_closed(estimate.names[index], endings[side::2])
    low, high = limits[::2]
    places = np.clip(0.5 * (low + high) - 0.5 * (high - low) * np.cos(angles), low, high)
    tips = np.where((places < best[first])[:, None], reached[0], reached[2]) - best
    shares = np.divide(places - best[first], tips[:, first], out=np.zeros_like(places), where=tips[:, first] != 0)
    starts, held = best + shares[:, None] * tips, np.zeros(tips.shape, bool)
    starts[:, first], held[:, first] = places, True
    valley, heights = surface.refit_from_either(starts, best + (shares > 0.5)[:, None] * tips, held)

    edge, rows = valley[:, pair], np.flatnonzero(np.array(heights) < 1 - 1e-5)  # a tip is on the edge already
    if len(rows):
        bases, inverse = np.array(heights)[rows], estimate.solution.inverse
        with np.errstate(all="ignore"):
            given_first = inverse - np.outer(inverse[first], inverse[first] / inverse[first, first])
        lengths = np.where(angles[rows] < math.pi, -1, 1) * np.sqrt(1 - bases)
        held[:, second] = True
        directions = lengths[:, None] * surface.directions([second], given_first)
        indices = [second] * len(rows)
        edge[rows, 1], ends, _ = surface.walk(valley[rows], bases.tolist(), directions, indices, held[rows])
        _require_closed(estimate.names[second], ends)
        endings += ends
    remarks = ["part of the contour is a bound, or the end of the model's domain"] * (set(endings) != {CROSSED})
    if (strays := ~(np.array(heights) < 1.01)).any():
        edge[strays] = np.nan
        remarks.append(f"{strays.sum()} points of the contour are NaN: the refits lost the valley there")
    Remarks(surface.remark_on_minimum(), remarks).warn(stacklevel=4)
    return edge


def contour(estimate: Estimate, pair: list[int], level: float, points: int) -> np.ndarray:
    level, (first, second) = read_level(level), (estimate.names[index] for index in pair)
    angles = np.linspace(0, 2 * math.pi, whole(points, "points", 4), endpoint=False)
    require_likelihood(estimate)
    if first == second or not estimate.problem.free[pair].all():
        raise ValueError(f"a contour needs two different free parameters, not {first} and {second}")
    edge = (_ellipse if is_quadratic(estimate) else _trace)(estimate, pair, joint_multiplier(estimate, level), angles)
    if bias := bias_of(estimate):
        edge = np.clip(edge - bias.size[pair], *estimate.problem.bounds[LOWER:, pair])
    return edge
