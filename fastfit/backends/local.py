"""A compiled model on arrays that this process can address."""

from __future__ import annotations

import operator
from array import array
from collections.abc import Callable, Iterator
from ctypes import addressof, memset
from functools import partial
from typing import Any, Self

import numpy as np

from ..compiler.machine import LANES
from ..evaluate.program import Program
from ..evaluate.source import CHUNK, RESIDUAL, Source, replace_data
from ..kernels.entries import address, entry, entry_address, gram_address, reader_address
from ..records.layouts import MASK, POISSON, SIGMA, SQUARED, Job, Queue, Request
from ..records.scaling import GLANCE, Scaling
from ..records.settings import Settings, prepare
from ..records.solution import FLOAT, Solution, outcome_dtype, sums_words
from .medians import Sifted, median
from .queues import drain
from .subsample import SAMPLES_PAY, allow_samples, sample_indices, solve_from_samples

ABSENT = (0, 0, 0, 0, 0)
UNDESCRIBED: tuple[list[Any], array[int]] = ([], array("q"))
# Amounts of work, in the rough nanoseconds of `Program.effort`.
THREADS_PAY = 300_000  # a pass below this runs on one thread
LONGEST_CALL = 10_000_000_000  # of a fit that takes all its steps, in the thread that answers Ctrl-C
SMALLEST_PIECE = 40_000
LONGEST_WAVE = 150_000_000  # between two looks at Ctrl-C
MANY_POINTS = 20_000  # from which a pass costs more than the Python around it
INSPECTED = 1 << 18  # readings, at most, in which a step and plateaus are sought
MOST_UNROLLED = 8  # parameters, for which a batch has kernels of its own
LOCKSTEP_PAYS = 2000  # fits, below which compiling the kernels for a fit in each lane does not
UNROLLING_PAYS = 100_000  # fits, below which compiling a solver for one number of parameters does not


def most_at_once(program: Program, inputs: int, settings: Settings) -> int:
    """The points up to which one compiled call beats threads driven from Python, which handles each column."""
    return ((1 if settings.loss else 2) * THREADS_PAY + 30_000 * min(inputs, 64)) // program.effort


class CompiledSource(Source):
    """``columns`` are y, sigma, the mask and the model's inputs. Each is None, ``(points,)`` or ``(rows, points)``."""

    is_local = True
    variant: Any = "full"
    _described = UNDESCRIBED

    def __init__(
        self, program: Program, constants: list[float], columns: list[Any], checked: list[bool], points: int
    ) -> None:
        self.program = program
        self.count = program.count
        self.constants = constants
        self.columns = columns
        self.checked = checked  # for each input, whether NaN in it is missing data
        self.points = points

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_described": UNDESCRIBED}  # addresses mean nothing in another process

    def with_columns(self, columns: list[Any], points: int) -> Self:
        other = object.__new__(type(self))  # `copy.copy`, in a fifth of the time
        other.__dict__.update(self.__dict__)
        other.columns, other.points, other.progress, other._described = columns, points, False, UNDESCRIBED
        return other

    def with_model(self, program: Program, constants: list[float]) -> Self:
        """Another graph of the same inputs and number of parameters."""
        other = self.with_columns(self.columns, self.points)
        other.program, other.constants = program, constants
        return other

    def with_data(self, observed: np.ndarray | None = None, mask: np.ndarray | None = None) -> Self:
        return self.with_columns(replace_data(self.columns, observed, mask), self.points)

    def take(self, index: np.ndarray) -> Self:
        """The chosen points."""
        columns = [
            None
            if column is None
            else column.take(index, -1).astype(float, copy=False)
            if column.flags.c_contiguous
            else column[..., index].astype(float)
            for column in self.columns
        ]
        return self.with_columns(columns, index.shape[-1])

    def is_linear(self, free: int) -> bool:
        return self.variant == "full" and self.program.is_linear(free)

    def in_memory(self) -> Self:
        return self

    def for_samples(self, size: int) -> CompiledSource:
        """A fair sample of at least that many points, for the kernels to draw from."""
        return self

    def symmetries(self) -> int:
        return self.program.symmetries

    def _column_records(self) -> array[int]:
        """They are kept for as long as the columns are the same arrays."""
        known, records = self._described
        if len(known) != len(self.columns) or not all(map(operator.is_, known, self.columns)):
            table: list[int] = []
            for column, checked in zip(self.columns, (True, False, False, *self.checked), strict=True):
                if column is None:
                    table += ABSENT
                else:
                    if column.shape[-1] != self.points:  # the kernels would read past its end
                        raise ValueError(f"an array of shape {column.shape} does not list the {self.points} points")
                    strides = column.strides
                    reader = 0 if strides[-1] == 8 and column.dtype is FLOAT else reader_address(column.dtype)
                    table += (address(column), strides[-1], strides[0] if len(strides) > 1 else 0, reader, checked)
            records = array("q", table)
            self._described = (self.columns.copy(), records)
        return records

    def job(self, settings: Settings, variant: Any = None, *rest: int) -> Job:
        """A job for the kernels. ``rest`` are the fields from ``linear`` on."""
        held = (self._column_records(), array("d", self.constants), prepare(settings), self)
        job = Job(
            held[2].address,
            self.program.kernel(variant or self.variant),
            gram_address(self.count),
            self.program.symmetries,
            self.count,
            len(self.checked),
            held[1].buffer_info()[0],
            held[0].buffer_info()[0],
            self.points,
            *rest,
        )
        job.held = held
        return job

    def solve(self, settings: Settings, bounds: np.ndarray, linear: bool = False) -> Solution:
        if self.points > most_at_once(self.program, len(self.checked), settings):
            return solve_from_samples(self, settings, bounds, linear)
        return self._solve_at_once(settings, bounds, linear, self.points >= SAMPLES_PAY)

    def solve_whole(self, settings: Settings, bounds: np.ndarray, linear: bool) -> Solution:
        """Without a start from samples."""
        if self.points > most_at_once(self.program, len(self.checked), settings):
            return super().solve(settings, bounds, linear)
        return self._solve_at_once(settings, bounds, linear, False)

    def _is_brief(self, settings: Settings, rows: int) -> bool:
        """Whether that many fits end soon enough for Ctrl-C, even if they take all their steps."""
        return rows * (self.points + 50) * self.program.effort * (settings.max_iterations + 1) < LONGEST_CALL

    def _solve_at_once(self, settings: Settings, bounds: np.ndarray, linear: bool, sampled: bool) -> Solution:
        solution = Solution.blank(self.count)
        job = self.job(settings, None, linear, address(bounds), addressof(solution.outcome))
        if sampled:
            allow_samples(job)
        if self._is_brief(settings, 1):
            entry("solve_rows")(addressof(job), 0, 1)
        else:
            job.queue = addressof(queue := Queue(0, 1, 1, 1))  # type: ignore[assignment]
            drain(queue, "solve_pieces", (addressof(job),), 1, lambda: None)
        return solution

    def solve_rows(
        self,
        settings: Settings,
        row_bounds: np.ndarray,
        linear: bool = False,
        *,
        outcomes: np.ndarray | None = None,
        skip: np.ndarray | None = None,
        systems: np.ndarray | None = None,
        show: Callable[[int], Any] | None = None,
        batch: int = 0,
    ) -> np.ndarray:
        """A fit for each box, of the matching row of any column that has rows.

        ``batch`` is the number of rows in the whole of which these are a part. It decides what is worth compiling.
        """
        rows, count = len(row_bounds), self.count
        if outcomes is None:
            outcomes = np.empty(rows, outcome_dtype(self.count, settings.with_errors))
        row_bounds = row_bounds if row_bounds[0].flags.c_contiguous else np.ascontiguousarray(row_bounds)
        addresses = [0 if item is None else address(item) for item in (skip, systems)]
        strides = (row_bounds.strides[0], outcomes.strides[0])
        job = self.job(settings, None, linear, address(row_bounds), address(outcomes), *strides, *addresses)
        if batch and self.points >= SAMPLES_PAY:
            allow_samples(job)
        effort = (self.points + 50) * self.program.effort * min(settings.max_iterations + 1, 6)
        plain = settings.loss in (SQUARED, POISSON) and not (settings.method or settings.ridge or settings.lasso)
        small = count <= MOST_UNROLLED and self.points <= 128 and self.variant == "full"
        lockstep = batch >= LOCKSTEP_PAYS and plain and small and not (linear and settings.loss == SQUARED)
        if rows * effort <= 2 * THREADS_PAY and not lockstep:
            entry("solve_rows")(addressof(job), 0, rows)
            return outcomes
        piece = max(1, min(500_000 // effort, rows // 8))
        queue = Queue(0, -(-rows // piece), piece, rows)
        unrolled = count * (batch >= UNROLLING_PAYS and count <= MOST_UNROLLED)
        job.queue = addressof(queue)  # type: ignore[assignment]
        watch = None if self._is_brief(settings, rows) else lambda: show and show(min(queue.next * piece, rows))
        if lockstep:
            kernels = (self.program.kernel("across"), gram_address(count, True), entry_address("solve_row", unrolled))
            table = array("q", kernels)
            drain(queue, "solve_in_lockstep", (addressof(job), table.buffer_info()[0]), self.threads, watch, count)
        else:
            drain(queue, "solve_pieces", (addressof(job),), self.threads, watch, unrolled)
        return outcomes

    def reduce(self, settings: Settings, request: Request, params: np.ndarray, sums: int, worth: float) -> None:
        """A pass in pieces. Their size, and the order of their sum, depend on the problem alone."""
        job, points, effort, kernel = self.job(settings), self.points, self.program.effort, entry("reduce_pieces")
        if points * effort <= THREADS_PAY:
            queue = Queue(0, 1, points, points)
            kernel(addressof(job), addressof(request), address(params), addressof(queue), sums)
            return
        words = sums_words(self.count)
        wave = max(2, min(64, 2_000_000 // words))
        piece = min(max(points // wave, SMALLEST_PIECE // effort), LONGEST_WAVE // (wave * effort)) // 256 * 256 + 256
        pieces, parts = -(-points // piece), np.empty((wave, words))
        memset(sums, 0, 8 * words)
        for first in range(0, pieces, wave):
            number = min(wave, pieces - first)
            queue = Queue(first, first + number, piece, points)
            arguments = (addressof(job), addressof(request), address(params), addressof(queue))
            results = address(parts) - 8 * words * first
            drain(queue, "reduce_pieces", (*arguments, results), self.threads)
            entry("merge")(sums, address(parts), number, self.count, request.kind)

    def reduce_rows(self, settings: Settings, request: Request, params: np.ndarray, sums: np.ndarray) -> None:
        """Write a row of `Sums` for each row of the data, at that row's parameters."""
        job = self.job(settings)
        entry("reduce_rows")(addressof(job), addressof(request), address(params), len(params), address(sums))

    def tables(
        self, settings: Settings, params: np.ndarray, jacobian: bool = False, variant: Any = None
    ) -> Iterator[np.ndarray]:
        job = self.job(settings, variant or (None if jacobian or self.variant != "full" else "values"))
        height, params = 2 + self.count * jacobian, np.ascontiguousarray(params, float)
        size = CHUNK * 2 // height
        # The extended kernel adds to one set of sums, so it has one thread.
        piece = size if variant == "extended" else self._piece()
        for first in range(0, self.points, size):
            number = min(size, self.points - first)
            table, queue = np.empty((height + 1, number)), Queue(0, -(-number // piece), piece, number)
            arguments = (addressof(job), address(params), first, addressof(queue), address(table), height)
            drain(queue, "tabulate", arguments, self.threads)
            yield table

    def row(self, settings: Settings, params: np.ndarray, which: int) -> np.ndarray:
        job, values, params = self._job_for_values(settings), np.empty(self.points), np.ascontiguousarray(params, float)
        self._sweep("tabulate_row", addressof(job), address(params), address(values), which == RESIDUAL)
        return values

    def _job_for_values(self, settings: Settings) -> Job:
        return self.job(settings, "values" if self.variant == "full" else None)

    def _sweep(self, kernel: str, *arguments: int) -> None:
        """Call a kernel on threads, with a queue of all the points as its last argument."""
        piece = self._piece()
        queue = Queue(0, -(-self.points // piece), piece, self.points)
        watch = None if self.points * self.program.effort < LONGEST_WAVE else lambda: None
        drain(queue, kernel, (*arguments, addressof(queue)), self.threads, watch)

    def _piece(self) -> int:
        """Enough points to be worth a thread, in whole blocks."""
        return THREADS_PAY // self.program.effort // 256 * 256 + 256

    def median(self, settings: Settings, params: np.ndarray, skipped: int) -> float:
        sample = self.take(sample_indices(self.points, min(self.points // 32 + 1, 1 << 14)))
        sizes = np.concatenate([values for _, _, values in sample._sifted(settings, params, -np.inf, np.inf)])
        return median(partial(self._sifted, settings, params), self.points, sizes, skipped)

    def examine(self, settings: Settings, params: np.ndarray, free: int, scaling: Scaling) -> None:
        whole = scaling.question == GLANCE or self.points <= INSPECTED
        job = (self if whole else self.take(sample_indices(self.points, INSPECTED)))._job_for_values(settings)
        entry("examine")(addressof(job), address(params), free, addressof(scaling))

    def _sifted(self, settings: Settings, params: np.ndarray, low: float, high: float) -> Iterator[Sifted]:
        job, limits = self._job_for_values(settings), np.array([low, high])
        size = min(self.points, 4 * CHUNK)
        piece, room = self._piece(), np.empty(size)
        for first in range(0, self.points, size):
            number = min(size, self.points - first)
            queue = Queue(0, -(-number // piece), piece, number)
            counts = np.zeros((queue.stop, 3), np.int64)
            arguments = (addressof(job), address(params), first, addressof(queue), address(limits))
            drain(queue, "sift_pieces", (*arguments, address(room), address(counts)), self.threads)
            kept = [room[k * piece : k * piece + found] for k, found in enumerate(counts[:, 2].tolist())]
            yield int(counts[:, 0].sum()), int(counts[:, 1].sum()), np.concatenate(kept)

    def beyond(self, settings: Settings, params: np.ndarray, threshold: float) -> np.ndarray:
        job, request = self._job_for_values(settings), Request(bend=threshold)
        marks = np.empty(self.points + LANES, bool)
        self._sweep("mark_pieces", addressof(job), addressof(request), address(params), address(marks))
        return marks[: self.points]

    def values_of_rows(self, params: np.ndarray) -> np.ndarray:
        """The model at every point, for each row of parameters."""
        params, values = np.ascontiguousarray(params), np.empty((len(params), self.points))
        step = LONGEST_WAVE // (self.points * self.program.effort + 1) + 1
        for first in range(0, len(params) if self.points else 0, step):
            rows = slice(first, first + step)
            job = self.of_rows(rows).job(Settings(), "values")
            entry("tabulate_rows")(addressof(job), address(params[rows]), len(params[rows]), address(values[rows]))
        return values

    def of_rows(self, rows: Any) -> Self:
        return self.with_columns(
            [column if column is None or column.ndim < 2 else column[rows] for column in self.columns], self.points
        )

    def unweighted(self) -> Self:
        columns = list(self.columns)
        columns[SIGMA] = columns[MASK] = None
        other = self.with_columns(columns, self.points)
        other.variant = "full"
        return other
