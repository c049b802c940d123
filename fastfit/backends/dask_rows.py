"""The rows of a batch on Dask: each chunk of them is a task."""

from __future__ import annotations

import copy
from collections.abc import Callable
from functools import partial
from typing import Any
from uuid import uuid4

import dask.array as da
import numpy as np

from ..models.formulas import Polynomial
from ..problem.batch.row_layout import Rows
from ..problem.dask_arrays import in_chunks
from .batch_problem import BatchProblem


def for_workers(problem: BatchProblem, with_model: bool = False) -> BatchProblem:
    """The problem without its rows and, if its graph will do, without the user's function."""
    options = problem.options._replace(progress=False, threads=problem.options.threads or 1)
    bare, template = problem.without_rows().replace(options=options), problem.template
    if template is None or not problem.together or with_model or (template.traced and template.traced.doubtful):
        return bare
    model = problem.model if type(problem.model) is Polynomial else None
    options = options._replace(jac=options.jac and True)
    (data := copy.copy(template.data)).original = None
    template = template._replace(model=model, options=options, data=data)
    return bare.replace(model=model, options=options, original=None, template=template)


def _unwrapped(function: Callable[..., Any], *blocks: Any) -> Any:
    arrays = []
    for block in blocks:
        while type(block) is list:  # Dask nests a list for each axis of points
            (block,) = block
        arrays.append(block)
    return function(*arrays)


def over_rows(function: Any, arrays: list[Any], depth: int, tail: tuple[int, ...], dtype: Any) -> Any:
    """Map blocks that share their first ``depth`` axes, and are whole along the rest, to those axes and ``tail``."""
    new = {-1 - index: size for index, size in enumerate(tail)}
    return da.blockwise(
        partial(_unwrapped, function),
        (*range(depth), *new),
        *(item for array in arrays for item in (array, tuple(range(array.ndim)))),
        name=f"fastfit-{uuid4().hex}",
        new_axes=new,
        align_arrays=False,
        meta=np.empty((0,) * (depth + len(tail)), dtype),
    )


def chunked(varying: list[Rows]) -> list[Any]:
    """The arrays, cut between the same rows as Y and never between the points of a row."""
    y, depth = varying[0].given, len(varying[0].leading)
    if max(y.numblocks[depth:]) > 1:
        y = y.rechunk(("auto",) * depth + (-1,) * (y.ndim - depth))
    arrays = [y]
    for rows in varying[1:]:
        sizes = enumerate(rows.given.shape)
        chunks = tuple(y.chunks[axis] if axis < depth and size == y.shape[axis] else -1 for axis, size in sizes)
        arrays.append(in_chunks(rows.given, chunks, resident=False))
    return arrays
