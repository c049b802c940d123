"""A linear least-squares problem as a few rows that have the same χ² for any parameters.

A row is a point's weighted Jacobian and then its weighted residual, at some central parameters.
Orthogonal transformations of rows keep their sum of squares, so any number of them can be replaced
by the triangle of their QR factorisation. Unlike JᵀJ, that does not square the condition number.
"""

from __future__ import annotations

from collections.abc import Iterator
from ctypes import addressof
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from ...backends.local import LONGEST_WAVE, MANY_POINTS, CompiledSource
from ...backends.queues import drain
from ...evaluate.program import Program, program_for
from ...evaluate.tracing import trace_model
from ...graph.regression import MOST_TRACED, regression_recipe
from ...kernels.entries import address, reader_address
from ...records.layouts import Queue
from ...records.settings import Settings
from ...records.solution import symmetric
from .folds import Folds

MOST_GROUPS = 32  # that one pass keeps apart
SMALLEST_PIVOT = 1e-4  # relative, in sums of products that keep twelve digits
BATCH_EFFORT = 16_384  # folds times rows, up to which masking the rows is quicker than halving them again


class Batch(NamedTuple):
    """Rows that stand for all the data, among which those of some folds can still be told apart."""

    folds: slice
    columns: np.ndarray  # the rows, transposed
    labels: np.ndarray

    @property
    def held_out(self) -> np.ndarray:
        return self.labels == np.arange(self.folds.start, self.folds.stop)[:, None]

    def source(self, center: np.ndarray) -> CompiledSource:
        """The rows as data for the solver, with a mask for each fold."""
        return source_of_rows(self.columns, self.held_out, center)

    def compact_source(self, center: np.ndarray) -> CompiledSource:
        """The same as one triangle for each fold, which pays if it is to be solved many times."""
        if len(self.labels) <= 2 * len(self.columns):
            return self.source(center)
        whole = source_of_rows(self.columns, None, center)
        triangles = [_triangles(whole, Settings(), center, mask.view(np.uint8), 2)[0] for mask in self.held_out]
        return source_of_rows(np.ascontiguousarray(np.transpose(triangles, (2, 0, 1))), None, center)


def source_of_rows(columns: np.ndarray, mask: np.ndarray | None, center: np.ndarray) -> CompiledSource:
    *slopes, residuals = columns
    count, points = len(slopes), residuals.shape[-1]
    program = _program(count) if count <= MOST_TRACED else program_for(regression_recipe(False, count))
    source = CompiledSource(program, center.tolist(), [residuals, None, mask, *slopes], [False] * count, points)
    source.variant = "full" if count <= MOST_TRACED else "centered"
    return source


@cache
def _program(count: int) -> Program:
    """Σ slope*(parameter - center), where the slopes are its inputs and the centers its constants."""

    def change(slopes: Any, *params: Any) -> Any:
        terms = [(params[j] - (j + 0.25)) * slope for j, slope in enumerate(slopes)]
        return sum(terms[1:], terms[0])

    return program_for(trace_model(change, (np.empty(2),) * count, count, None).recipe)


def triangle_of(rows: np.ndarray) -> np.ndarray:
    return np.asarray(np.linalg.qr(rows, mode="r")) if rows.shape[-2] > rows.shape[-1] else rows


def _triangles(source: CompiledSource, settings: Settings, center: np.ndarray, labels: Any, groups: int) -> np.ndarray:
    """A triangle for each label."""
    parts = _reduce_groups(source, settings, center, labels, groups, False)
    return triangle_of(parts.transpose(1, 0, 3, 2).reshape(groups, -1, source.count + 1))


def _roots(source: CompiledSource, settings: Settings, center: np.ndarray, folds: Folds) -> np.ndarray | None:
    """The same from sums of products, in less than half the time. None unless each is well conditioned."""
    products = symmetric(_reduce_groups(source, settings, center, folds.labels, folds.number + 1, True).sum(axis=0))
    used, roots = products.any(axis=(1, 2)), np.zeros_like(products)
    try:
        roots[used] = np.linalg.cholesky(products[used], upper=True)
    except np.linalg.LinAlgError:
        return None
    sound = roots.diagonal(0, 1, 2) ** 2 >= SMALLEST_PIVOT * products.diagonal(0, 1, 2)
    return roots if sound.all() else None


def _reduce_groups(
    source: CompiledSource, settings: Settings, center: np.ndarray, labels: Any, groups: int, products: bool
) -> np.ndarray:
    """One pass, in pieces that depend on the problem alone."""
    points, side = source.points, source.count + 1
    most = max(2, min(256, 2_000_000 // (groups * side * side)))
    piece = max(points // most, 25_000, 8 * groups * side) // 256 * 256 + 256
    queue = Queue(0, -(-points // piece), piece, points)
    job, parts = source.job(settings), np.zeros((queue.stop, groups, side, side))
    job.gram *= products
    arguments = (addressof(job), address(center), address(labels), reader_address(labels.dtype), groups)
    watch = None if points * source.program.effort < LONGEST_WAVE else lambda: None
    drain(queue, "reduce_groups", (*arguments, addressof(queue), address(parts)), source.threads, watch)
    return parts


def _halved(rows: np.ndarray, labels: np.ndarray, rest: np.ndarray) -> Iterator[Batch]:
    """Batches for sorted labels. To each half of the folds, the other half is a triangle: the cost is n log n."""
    first, stop = int(labels[0]), int(labels[-1]) + 1
    if stop - first <= 5 or (stop - first) * len(rows) <= BATCH_EFFORT:
        columns = np.ascontiguousarray(np.concatenate([rows, rest]).T)
        yield Batch(slice(first, stop), columns, np.append(labels, np.full(len(rest), -1)))
        return
    middle = np.searchsorted(labels, (first + stop) // 2)
    lower, upper = slice(middle), slice(middle, None)
    for own, other in ((lower, upper), (upper, lower)):
        yield from _halved(rows[own], labels[own], triangle_of(np.concatenate([rows[other], rest])))


def reduce_folds(source: CompiledSource, settings: Settings, center: np.ndarray, folds: Folds) -> list[Batch]:
    groups, side = folds.number + 1, source.count + 1
    if groups <= MOST_GROUPS and source.points > groups * side:
        rows: Any = _roots(source, settings, center, folds) if source.points > MANY_POINTS else None
        rows = (_triangles(source, settings, center, folds.labels, groups) if rows is None else rows).reshape(-1, side)
        labels = np.arange(groups).repeat(side)
    else:
        order = np.argsort(folds.labels, kind="stable")
        rows, labels = source.table(settings, center, True)[:side].T[order], folds.labels[order].astype(int)
    end = np.searchsorted(labels, folds.number)
    rest = rows[end:][rows[end:].any(axis=1)]
    return list(_halved(rows[:end], labels[:end], triangle_of(rest)))
