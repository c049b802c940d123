"""A little of a fit's data, which can be kept where the data cannot."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..evaluate.source import CHUNK, sample_indices
from ..problem.measurements import Data, rows_of

SAMPLED_X = 512


def sample_of_x(data: Data) -> Any:
    """Some of the points that were fitted: a flat array, or a tuple of them. None if x is not such numbers."""
    rows = rows_of(data.x)
    try:
        shape = np.broadcast_shapes(*(row.shape for row in rows))
    except ValueError:  # the predictors differ in length
        return None
    if not rows or not shape:
        return None
    size = int(np.prod(shape))
    index = sample_indices(size, SAMPLED_X) if size > SAMPLED_X else np.arange(size)
    spread = [np.broadcast_to(row, shape) for row in rows]
    sample = np.array([(row.flat if isinstance(row, np.ndarray) else row.ravel())[index] for row in spread], float)
    used = np.isfinite(sample).all(axis=0)
    if isinstance(data.mask, np.ndarray) and data.mask.size == size:
        used &= ~data.mask[index]
    if not used.any():
        return None
    return tuple(sample[:, used]) if type(data.x) is tuple else sample[0, used]


def moments_of(y: np.ndarray, sigma: Any, mask: Any) -> np.ndarray:
    """The count, Σ|y/sigma| and Σ(y/sigma)² along the last axis. They know the data again in any order."""
    sums = np.zeros((*y.shape[:-1], 3))
    for part in (np.s_[..., first : first + CHUNK] for first in range(0, y.shape[-1], CHUNK)):
        with np.errstate(all="ignore"):
            sizes = abs(np.divide(y[part], 1.0 if sigma is None else sigma[part], dtype=float))
            used = np.isfinite(sizes) & (True if mask is None else mask[part] == 0)
            sums += np.stack([used.sum(-1), sizes.sum(-1, where=used), np.square(sizes).sum(-1, where=used)], -1)
    return sums
