"""Dask collections, recognised and checked without computing them."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from .arrays import as_real


def is_lazy(value: Any) -> bool:
    """Whether it is a Dask collection, or an xarray object backed by one, or a tuple that holds either."""
    if type(value) is tuple:
        return any(map(is_lazy, value))
    return hasattr(type(value), "__dask_graph__") and value.__dask_graph__() is not None


def as_lazy(value: Any, name: str, may_be_complex: bool = False) -> Any:
    """A Dask array of real numbers, with chunks of known sizes."""
    if hasattr(type(value), "dims"):
        value = value.data
    if not hasattr(type(value), "chunks"):
        mend = f"{name}.to_dask_array(lengths=True)" if hasattr(type(value), "dtypes") else "dask.array.from_delayed"
        raise TypeError(f"{name} is a Dask {type(value).__name__}; make it an array with {mend}")
    if math.isnan(value.size):
        raise ValueError(f"{name} has chunks of unknown size; call {name}.compute_chunk_sizes() first")
    if may_be_complex and value.dtype.kind == "c":
        return value.astype(complex)
    if value.dtype.kind == "c":
        raise TypeError(f"{name} is a complex Dask array, which only a batch takes; call .compute() on it")
    if value.dtype.kind not in "biuf":
        as_real(np.empty(0, value.dtype), name)  # which refuses dates and text
    return value if value.dtype.kind in "biuf" and value.dtype.itemsize <= 8 else value.astype(float)
