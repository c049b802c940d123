"""Dask takes the declared shapes of an array's blocks on trust. The kernels check no bounds, so fastfit cannot."""

from __future__ import annotations

from functools import partial
from typing import Any

import dask.array as da
import numpy as np
from dask.layers import ArraySliceDep


def places_of(chunks: tuple[tuple[int, ...], ...]) -> Any:
    """An argument for `blockwise` that gives each task the slices of its chunk, at no cost in tasks."""
    return ArraySliceDep(chunks)


def as_declared(block: Any, place: tuple[slice, ...], name: str = "a Dask array") -> Any:
    if np.shape(block) != (shape := tuple(int(part.stop - part.start) for part in place)):
        raise ValueError(
            f"the chunk [{', '.join(f'{part.start}:{part.stop}' for part in place)}] of {name} was declared "
            f"with shape {shape}, but its block has shape {np.shape(block)}; correct the shape given to Dask"
        )
    return block


def checked(array: Any, name: str = "a Dask array") -> Any:
    """The same array, which raises for a block of the wrong shape when it is computed."""
    axes = tuple(range(array.ndim))
    places = places_of(array.chunks)
    return da.blockwise(
        partial(as_declared, name=name), axes, array, axes, places, axes, align_arrays=False, meta=array._meta
    )
