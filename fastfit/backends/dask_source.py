"""A compiled model on Dask arrays.

A task holds the model's graph and numbers, never the user's function, and a worker compiles it for itself.
Tasks have no side effects, so Dask may run one again; and their sums are merged in the order of the chunks.
"""

from __future__ import annotations

import ctypes
import math
from collections.abc import Callable, Iterator
from functools import partial
from operator import methodcaller
from typing import Any, Self
from uuid import uuid4

import dask
import dask.array as da
import numpy as np

from ..evaluate.pointwise import Pointwise
from ..evaluate.source import replace_data, sample_indices
from ..kernels.entries import address, entry, lapack_for
from ..problem.dask_arrays import as_declared, checked, in_chunks, places_of
from ..problem.lazy import is_lazy
from ..records.layouts import MASK, OBSERVED, Request, Sums
from ..records.settings import Settings
from ..records.solution import Solution, sums_words
from .local import CompiledSource
from .medians import Bracket, Sifted, median
from .subsample import solve_from_samples

SAMPLED_VALUES = 1 << 19  # over all the columns of the sample that a search sees
SMALLEST_SAMPLE = 1 << 14

Work = Callable[[CompiledSource], Any]  # on one chunk


def _apply(model: CompiledSource, masked: bool, work: Work, place: tuple[slice, ...], *blocks: Any) -> Any:
    """Put the model on one chunk. Each of its columns is None, a number, or ... for the next of the blocks."""
    points, remaining = (
        place[0].stop - place[0].start,
        iter([np.asarray(as_declared(block, place)) for block in blocks]),
    )
    columns = [
        next(remaining) if kind is ... else None if kind is None else np.broadcast_to(kind, points)
        for kind in model.columns
    ]
    for block in blocks:
        if masked and np.ma.is_masked(block):
            columns = replace_data(columns, None, block.mask)
    with np.errstate(all="ignore"):
        return work(model.with_columns(columns, points))


def _reduce(settings: Settings, request: bytes, params: np.ndarray, source: CompiledSource) -> np.ndarray:
    words = np.empty((1, sums_words(source.count)))
    source.reduce(settings, Request.from_buffer_copy(request), params, address(words), math.inf)
    return words


def _sift(settings: Settings, params: np.ndarray, bracket: Bracket, source: CompiledSource) -> list[Sifted]:
    return list(source.sift(settings, params, bracket))


def _pick(index: Any, source: CompiledSource) -> list[Any]:
    columns = [None if column is None else column[index] for column in source.columns]
    return replace_data(columns, None, np.zeros(len(source.columns[OBSERVED][index]), bool))


class DaskSource(Pointwise):
    """``columns`` are flat Dask arrays chunked alike, or None, or NumPy arrays of one repeated number.

    ``explain(options, first, columns)`` raises for the invalid point in a chunk that starts at ``first``.
    """

    is_local, lost = False, Exception
    masked = True  # whether the masks of masked chunks count

    def __init__(self, model: CompiledSource, columns: list[Any], explain: Callable[..., None]) -> None:
        super().__init__(model.program, model.constants, columns, model.checked, model.points)
        self.variant, self.explain = model.variant, explain
        self.chunks = (tuple(size for size in columns[OBSERVED].chunks[0] if size),)
        self.edges = np.cumsum((0, *self.chunks[0]))
        self._hold(columns)

    def _hold(self, columns: list[Any]) -> None:
        def is_number(index: int, column: Any) -> bool:
            return index != OBSERVED and not is_lazy(column) and not column.strides[0]

        def cut(column: Any) -> Any:
            # A task checks the blocks that it gets, but cutting them anew would hide a wrong length from it.
            recut = is_lazy(column) and column.chunks != self.chunks
            return in_chunks(checked(column) if recut else column, self.chunks)

        self.columns = [
            column if column is None or is_number(index, column) else cut(column)
            for index, column in enumerate(columns)
        ]
        self._sample: CompiledSource | None = None

    def _in_process(self, columns: list[Any], points: int) -> CompiledSource:
        source = CompiledSource(self.program, self.constants, columns, self.checked, points)
        source.variant = self.variant
        return source

    def _task(self, work: Work) -> tuple[Any, list[Any]]:
        """A function of a chunk's place and one block from each of the arrays, and those arrays."""
        layout = [... if is_lazy(column) else None if column is None else column[0] for column in self.columns]
        model = self._in_process(layout, 0)
        model.threads = self.threads or 1  # Dask runs a task on each core already
        return partial(_apply, model, self.masked, work), list(filter(is_lazy, self.columns))

    def _stacked(self, work: Work, width: int) -> Any:
        """The row of that width that ``work`` gives for each chunk."""
        function, arrays = self._task(work)
        return da.blockwise(
            function,
            "ij",
            *(item for array in (places_of(self.chunks), *arrays) for item in (array, "i")),
            name=f"fastfit-{uuid4().hex}",
            adjust_chunks={"i": (1,) * len(self.chunks[0])},
            new_axes={"j": width},
            align_arrays=False,
            meta=np.empty((0, 0)),
        )

    def _each(self, works: dict[int, Work]) -> Iterator[Any]:
        """A Dask ``Delayed`` for each of the numbered chunks, with work of its own."""
        blocks = [array.to_delayed() for array in filter(is_lazy, self.columns)]
        for number, work in works.items():
            function = partial(self._task(work)[0], (slice(*self.edges[number : number + 2].tolist()),))
            yield dask.delayed(function, name=f"fastfit-{uuid4().hex}")(*(row[number] for row in blocks))

    def _all(self, work: Work) -> Iterator[Any]:
        return self._each(dict.fromkeys(range(len(self.chunks[0])), work))

    def reduce(self, settings: Settings, request: Request, params: np.ndarray, sums: int, worth: float) -> None:
        words = sums_words(self.count)
        parts = np.ascontiguousarray(self._stacked(partial(_reduce, settings, bytes(request), params), words).compute())
        ctypes.memset(sums, 0, 8 * words)
        entry("merge")(sums, address(parts), len(parts), self.count, request.kind, lapack_for(self.count))
        if Sums.from_address(sums).invalid:
            # Only here is the chunk known. Looking for the point later would fetch all that come before it.
            number = next(number for number, part in enumerate(parts) if Sums.from_buffer(part.data).invalid)
            (chunk,) = self._each({number: partial(_pick, slice(None))})
            self.explain(settings, int(self.edges[number]), chunk.compute())

    def median(self, settings: Settings, params: np.ndarray, skipped: int) -> float:
        def sift(bracket: Bracket) -> Iterator[Sifted]:
            for parts in dask.compute(*self._all(partial(_sift, settings, params, bracket))):
                yield from parts

        return median(sift, partial(self.in_memory().sift, settings, params), self.points, skipped)

    def tables(self, settings: Settings, params: np.ndarray, jacobian: bool = False) -> Iterator[np.ndarray]:
        return (table.compute() for table in self._all(methodcaller("table", settings, np.array(params), jacobian)))

    def take(self, index: np.ndarray) -> CompiledSource:  # type: ignore[override]
        places, back = np.unique(index, return_inverse=True)
        groups = enumerate(np.split(places, np.searchsorted(places, self.edges[1:-1])))
        works: Any = {number: partial(_pick, group - self.edges[number]) for number, group in groups if len(group)}
        columns = [
            None if parts[0] is None else np.concatenate(parts)[back]
            for parts in zip(*dask.compute(*self._each(works)), strict=True)
        ]
        floats = [column if column is None or k == MASK else column.astype(float) for k, column in enumerate(columns)]
        return self._in_process(floats, len(index))

    def in_memory(self) -> CompiledSource:  # type: ignore[override]
        if self._sample is None:
            size = max(SAMPLED_VALUES // len(self.columns), SMALLEST_SAMPLE)
            index = np.arange(self.points) if self.points <= size else sample_indices(self.points, size)
            self._sample = self.take(index)
        return self._sample

    def solve(self, settings: Settings, bounds: np.ndarray, linear: bool = False, near: bool = False) -> Solution:
        if near or (linear and not settings.loss):
            return super().solve(settings, bounds, linear)
        return solve_from_samples(self, settings, bounds, linear)

    def for_samples(self, size: int) -> CompiledSource:
        return self.take(sample_indices(self.points, size))

    def with_columns(self, columns: list[Any], points: int) -> Self:
        other = super().with_columns(columns, points)
        other._hold(columns)
        return other

    def with_data(self, observed: np.ndarray | None = None, mask: np.ndarray | None = None) -> Self:
        return super().with_data(observed, None if mask is None else in_chunks(mask, self.chunks))

    def unweighted(self) -> Self:
        other = super().unweighted()
        other.masked = False
        return other
