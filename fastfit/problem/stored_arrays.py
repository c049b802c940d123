"""HDF5 datasets and zarr arrays, streamed into a memory map.

A fit passes over its data many times. So they are decompressed once, a block at a time, into a temporary file that has
no name and ends with the last array that refers to it. Neither package is imported.
"""

from __future__ import annotations

import errno
import itertools
import math
import shutil
import tempfile
from collections.abc import Iterator
from typing import Any

import numpy as np

BLOCK_BYTES = 4 << 20  # that are read at a time, unless one chunk is larger


def _blocks(shape: tuple[int, ...], chunks: tuple[int, ...] | None, itemsize: int) -> Iterator[tuple[slice, ...]]:
    """Made of whole chunks, so that each is decompressed once, and as long as can be along the last axes."""
    block = [min(pair) for pair in zip(chunks or (1,) * len(shape), shape, strict=True)]
    for axis in reversed(range(len(shape))):
        block[axis] = min(block[axis] * max(BLOCK_BYTES // (itemsize * math.prod(block)), 1), shape[axis])
    cuts = zip(shape, block, strict=True)
    return itertools.product(*([slice(at, at + step) for at in range(0, size, step)] for size, step in cuts))


def _check_room(size: int, name: str) -> None:
    """A write to a map on a full disk would end the process."""
    if (free := shutil.disk_usage(folder := tempfile.gettempdir()).free) < size:
        raise OSError(
            errno.ENOSPC,
            f"{name} is streamed through a temporary file of {size / 1e9:.3g} GB, and {folder} has {free / 1e9:.3g} GB "
            "free; set TMPDIR to a larger disk, or pass dask.array.from_array of it",
        )


def streamed(stored: Any, name: str) -> np.ndarray:
    """The values, in memory if they are few or are not numbers."""
    if stored.shape is None:
        raise ValueError(f"{name} is an empty dataset; there is nothing to fit")
    size = math.prod(stored.shape) * stored.dtype.itemsize
    if size <= BLOCK_BYTES or stored.dtype.kind not in "biufc":
        return np.asarray(stored[...])
    _check_room(size, name)
    with tempfile.TemporaryFile() as file:
        values = np.asarray(np.memmap(file, stored.dtype.newbyteorder("="), "w+", shape=stored.shape))
    chunks = getattr(stored, "chunks", None)  # which h5py's views of a field or of another dtype do not tell
    for block in _blocks(stored.shape, chunks, stored.dtype.itemsize):
        values[block] = stored[block]
    return values
