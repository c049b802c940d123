"""Solving each row's own parameters out of a global fit, which leaves the Schur complement of the common ones.

It is taken from JᵀJ where that keeps half its digits, and otherwise from the row's QR triangle.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

INFLATION = 1e8  # of rounding errors, from which JᵀJ has lost half its digits


class Elimination(NamedTuple):
    system: np.ndarray  # of the common parameters, laid out as in `Sums`
    inverse: np.ndarray  # each row's covariance, were the common parameters known. 0 for a dependent parameter
    response: np.ndarray  # how far each of a row's parameters rises with each common one
    effects: np.ndarray  # the norms of each row's Jacobian columns


def upper_triangle(columns: np.ndarray) -> np.ndarray:
    return np.asarray(np.linalg.qr(columns, "r"))


def _by_triangles(
    lower: np.ndarray, scales: np.ndarray, common: list[int], limit: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """From L with L Lᵀ = JᵀJ: the inverses, the responses, and the triangles left to the common parameters."""
    count, scales = lower.shape[1], scales.copy()
    columns, stacked = lower.swapaxes(1, 2), np.zeros((len(lower), 2 * count, count + len(common)))
    stacked[:, :count, count:] = columns[:, :, common]
    while True:
        # A parameter that takes no part gets a column that is orthogonal to all the others.
        stacked[:, :count, :count] = columns * scales[:, None]
        stacked[:, count:, :count] = np.eye(count) * (scales == 0)[:, None]
        upper = upper_triangle(stacked)
        dependent = abs(upper.diagonal(0, 1, 2)[:, :count]) < limit
        if not dependent.any():
            break
        scales[dependent & (dependent.cumsum(axis=1) == 1)] = 0.0
    root = scales[:, :, None] * np.linalg.inv(upper[:, :count, :count])
    response = np.eye(count)[:, common] - root @ upper[:, :count, count:]
    return root @ root.swapaxes(1, 2), response, upper[:, count:, count:]


def _keeps_digits(reduced: np.ndarray, sizes: np.ndarray) -> bool:
    kept = sizes > 0
    scaled = reduced[kept][:, kept] / sizes[kept] / sizes[kept, None]
    return bool(np.isfinite(scaled).all() and (np.linalg.eigvalsh(scaled) * INFLATION > 1).all())


def eliminate(
    systems: np.ndarray,
    own: np.ndarray,
    common: list[int],
    triangles: Callable[[np.ndarray], np.ndarray],
    limit: float,
    as_triangle: bool,
) -> Elimination:
    """``systems`` are the rows' symmetric sums, and ``own`` marks the parameters to solve out.

    ``triangles`` gives L for the chosen rows. A column is dependent if less than the share ``limit`` of it is left.
    """
    count = own.shape[1]
    gram, effects = systems[:, :count, :count], np.sqrt(systems.diagonal(0, 1, 2)[:, :count])
    scales = np.where(own & (effects > 0), 1 / np.maximum(effects, 1e-150), 0.0)
    pairs = scales[:, None] * scales[:, :, None]
    inverse = np.linalg.inv(gram * pairs + 1e-15 * np.eye(count)) * pairs
    response = np.eye(count)[:, common] - inverse @ gram[:, :, common]
    sound = (abs(inverse.diagonal(0, 1, 2)) * effects**2 < INFLATION).all(axis=1)
    while True:
        rest = np.zeros((0, len(common)))
        if not sound.all():
            inverse[~sound], response[~sound], left = _by_triangles(triangles(~sound), scales[~sound], common, limit)
            rest = left.reshape(-1, len(common))
        # In this form an error in the response has only a second-order effect.
        reduced = np.einsum("rjk,rjl->kl", response[sound], (gram @ response)[sound]) + rest.T @ rest
        # What is left of a common parameter's column is the difference of columns of this size.
        sizes = np.sqrt(np.einsum("rjk->k", (response * effects[:, :, None]) ** 2))
        if not sound.any() or (not as_triangle and _keeps_digits(reduced, sizes)):
            break
        sound[:] = False
    system = np.zeros((len(common) + 1,) * 2)
    kept = np.append(reduced.diagonal() > (limit * sizes) ** 2, True)
    system[:-1, :-1] = upper_triangle(rest * kept[:-1]).T if as_triangle else reduced
    system[-1] = *np.einsum("rj,rjk->k", systems[:, count, :count], response), systems[:, count, count].sum()
    system[~kept], system[-1, ~kept] = 0.0, 0.0
    if not as_triangle:
        system[:, ~kept] = 0.0
    return Elimination(system, inverse, response, effects)
