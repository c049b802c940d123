"""The rows of a table sorted into groups by their labels, on the threads of this process."""

from __future__ import annotations

import math
from ctypes import addressof
from functools import partial
from typing import Any

import numpy as np

from ..kernels.entries import address
from ..problem.batch.group_labels import Keys, LabelColumn
from ..problem.batch.uneven_layout import Arrangement, Groups, move_to
from ..records.labels import SLOT, Labels, Numbering
from ..records.layouts import Queue
from ..records.structures import Integers
from .queues import drain
from .threads import available

PIECE_PAYS = 200_000  # rows, which take a millisecond or two
# Of the number of a slot: a table that the cache holds, and its growth when it is crowded.
FIRST_BITS, MORE_BITS = 17, 3


def _integers(array: np.ndarray | None) -> Integers:
    return Integers() if array is None else Integers(address(array), len(array))


def _queue(rows: int, threads: int | None) -> Queue:
    """A piece for each thread. The order within a group is that of the table, however it is cut."""
    piece = -(-rows // max(min(threads or available(), rows // PIECE_PAYS), 1))
    return Queue(0, -(-rows // piece), piece, rows)


def _move(threads: int | None, values: np.ndarray, places: np.ndarray) -> np.ndarray:
    if len(values) < 2 * PIECE_PAYS or values.itemsize != 8 or not values.flags.c_contiguous:
        return move_to(values, places)
    moved, queue = np.empty_like(values), _queue(len(values), threads)
    drain(queue, "move_to_places", (address(values), address(places), address(moved), addressof(queue)), threads)
    return moved


class Numbered:
    """A column whose labels have a number in each piece of the rows. ``ranks`` give those their place in ``labels``."""

    def __init__(self, column: LabelColumn, threads: int | None) -> None:
        self.threads, self.codes, keys = threads, np.empty(len(column), np.int64), column.keys()
        bits = min(FIRST_BITS, len(column).bit_length() + 1)
        while not self._number(keys, bits):
            bits += MORE_BITS
        self.used, self.ranks = self.sizes > 0, np.empty_like(self.sizes)
        self.labels, self.ranks[self.used] = column.sorted_at(self.firsts[self.used])

    def _number(self, keys: Keys, bits: int) -> bool:
        """False if tables of that size are too small. Half of their slots stay empty."""
        data, queue, most = np.ascontiguousarray(keys.data), _queue(len(self.codes), self.threads), 1 << bits - 1
        offsets = None if keys.offsets is None else np.ascontiguousarray(keys.offsets, np.int64)
        data = data if data.nbytes >= 8 else np.resize(data, 8)
        labels = Labels(address(data), data.nbytes, data.itemsize * (offsets is None), _integers(offsets))
        slots = np.zeros((queue.stop, (SLOT << bits) + 2 * SLOT), np.int64)  # with room to begin at a line of the cache
        pieces = (Numbering * queue.stop)()
        self.firsts, self.sizes = np.zeros((2, queue.stop, 2 * most), np.int64)
        for index, arrays in enumerate(zip(slots, self.firsts, self.sizes, strict=True)):
            own, firsts, sizes = map(_integers, arrays)
            pieces[index] = Numbering(_integers(self.codes), own, bits, firsts, sizes, most)
        drain(queue, "number_labels", (addressof(labels), addressof(pieces), addressof(queue)), self.threads)
        self.piece = queue.piece
        return all(piece.found >= 0 for piece in pieces)

    def by_row(self) -> np.ndarray:
        """The place of each row's label, or -1 if it has none."""
        pieces = np.split(self.codes, range(self.piece, len(self.codes), self.piece))
        return np.concatenate([ranks[codes] for ranks, codes in zip(self.ranks, pieces, strict=True)])

    def arranged(self) -> Arrangement:
        """Rows without a label come last, outside every group. The numbers are used up."""
        size = len(self.labels) + 1
        self.ranks[self.used] %= size
        found = zip(self.ranks, self.sizes, self.used, strict=True)
        counts = np.array([np.bincount(ranks[used], sizes[used], size) for ranks, sizes, used in found], np.int64)
        offsets = np.append(0, counts.sum(axis=0).cumsum()[:-1])
        places, pieces = offsets + counts.cumsum(axis=0) - counts, (Numbering * len(counts))()
        for piece, groups, next_places in zip(pieces, self.ranks, places, strict=True):
            piece.codes, piece.firsts, piece.sizes = _integers(self.codes), _integers(groups), _integers(next_places)
        queue = Queue(0, len(counts), self.piece, len(self.codes))
        drain(queue, "find_places", (addressof(pieces), addressof(queue)), self.threads)
        return Arrangement(offsets, self.codes, partial(_move, self.threads))


def _combined(columns: list[LabelColumn], threads: int | None) -> tuple[Numbered, list[np.ndarray]]:
    """The combinations of labels that occur, and each column's label in each of those."""
    whole: Any = None
    levels: list[np.ndarray] = []
    for column in columns:
        own, mask = Numbered(column, threads), column.mask()
        places, size, numbers = own.by_row(), max(len(own.labels), 1), 0 if whole is None else whole.by_row()
        absent = (numbers < 0) | (places < 0) | (mask is not None and mask)
        whole = Numbered(LabelColumn(np.where(absent, math.nan, numbers * size + places), None), threads)
        earlier, latest = np.divmod(whole.labels.astype(np.int64), size)
        levels = [*(level[earlier] for level in levels), own.labels[latest]]
    return whole, levels


def _check_labelled(columns: list[LabelColumn], arrangement: Arrangement, threads: int | None) -> None:
    for column in columns if arrangement.offsets[-1] < len(columns[0]) else ():
        mask = column.mask()
        if len(rows := np.flatnonzero((Numbered(column, threads).by_row() < 0) & (mask is None or ~mask))):
            raise ValueError(
                f"{column.title} has no label at row {rows[0]} ({len(rows)} in all); pass nan_policy='omit' to leave "
                "such rows out, or give them a label"
            )


def group_rows(columns: list[LabelColumn], omits: bool, threads: Any) -> tuple[Arrangement, Groups]:
    """A row whose label is masked is in no group. Nor is one whose label is missing, if the call ``omits`` NaN."""
    names = tuple(column.name for column in columns)
    if not len(columns[0]):
        return Arrangement(np.zeros(1, np.int64), np.zeros(0, np.int64)), Groups([np.empty(0)] * len(names), names)
    if len(columns) == 1 and columns[0].mask() is None:
        levels = [(numbered := Numbered(columns[0], threads)).labels]
    else:
        numbered, levels = _combined(columns, threads)
    arrangement = numbered.arranged()
    if not omits:
        _check_labelled(columns, arrangement, threads)
    return arrangement, Groups(levels, names)
