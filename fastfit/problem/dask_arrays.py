"""Dask arrays as the workers need them.

Dask takes the declared shapes of an array's blocks on trust. The kernels check no bounds, so fastfit cannot.
"""

from __future__ import annotations

from functools import partial
from typing import Any

import dask.array as da
import numpy as np
from dask.base import get_scheduler
from dask.layers import ArraySliceDep

from .lazy import is_lazy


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


class Resident(da.Array):
    """An array from memory that is kept on the workers, and outlives them.

    Its graph points to the workers' copy while their scheduler is the active one, and else to the original.
    """

    scheduler: Any
    persisted: Any

    @classmethod
    def of(cls, array: Any) -> Resident:
        resident = cls(array.dask, array.name, array.chunks, meta=array._meta)
        resident.scheduler, resident.persisted = get_scheduler(), array.persist().dask
        return resident

    @property
    def dask(self) -> Any:
        sent = hasattr(self, "persisted") and get_scheduler() == self.scheduler
        return self.persisted if sent else self.original

    @dask.setter
    def dask(self, graph: Any) -> None:
        self.original = graph


def in_chunks(array: Any, chunks: Any, resident: bool = True) -> Any:
    """Any array as a Dask array of the given chunks. One from memory goes to the workers once, if ``resident``."""
    if is_lazy(array):
        return array.rechunk(chunks)
    array = da.from_array(array, chunks, name=False)
    return Resident.of(array) if resident else array
