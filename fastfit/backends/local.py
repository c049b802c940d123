"""A pointwise model on the threads of this process."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from ctypes import addressof, memset
from functools import partial
from typing import Any

import numpy as np

from ..compiler.machine import LANES
from ..evaluate.pointwise import Pointwise
from ..evaluate.program import Program
from ..evaluate.source import CHUNK, RESIDUAL, sample_indices
from ..kernels.entries import address, entry, entry_address, gram_address, steps_address
from ..records.layouts import GRAM, MASK, SIGMA, SQUARED, START, Job, LaneKernels, Queue, Request
from ..records.limits import MOST_UNROLLED, WANDERING
from ..records.scaling import GLANCE, Scaling
from ..records.settings import Settings
from ..records.solution import Solution, held_at, outcome_dtype, sums_words
from .medians import Bracket, Sifted, median
from .panels import panels_for
from .queues import drain
from .subsample import SAMPLES_PAY, allow_samples, solve_from_samples

# Amounts of work, in the rough nanoseconds of `Program.effort`.
THREADS_PAY = 300_000  # a pass below this runs on one thread
LONGEST_CALL = 10_000_000_000  # of a fit that takes all its steps, in the thread that answers Ctrl-C
SMALLEST_PIECE = 40_000
LONGEST_WAVE = 150_000_000  # between two looks at Ctrl-C
MANY_POINTS = 20_000  # from which a pass costs more than the Python around it
INSPECTED = 1 << 18  # readings, at most, in which a step and plateaus are sought
LOCKSTEP_PAYS = 2000  # fits, below which compiling the kernels for a fit in each lane does not
PANELS_PAY = 20_000_000  # the effort of a pass over all the rows, below which laying out panels does not
LONGEST_IN_LANES = 128  # points of a row
BARE_PAYS = 1_000_000  # points in all, below which compiling a kernel without weights or guards does not
UNROLLING_PAYS = 100_000  # fits, below which compiling a solver for one number of parameters does not


def most_at_once(program: Program, inputs: int, settings: Settings) -> int:
    """The points up to which one compiled call beats threads driven from Python, which handles each column."""
    return ((1 if settings.loss else 2) * THREADS_PAY + 30_000 * min(inputs, 64)) // program.effort


class CompiledSource(Pointwise):
    """Its passes and fits are cut into pieces that depend on the problem alone, for threads to claim."""

    def solve(self, settings: Settings, bounds: np.ndarray, linear: bool = False, near: bool = False) -> Solution:
        if self.points <= most_at_once(self.program, len(self.checked), settings):
            return self._solve_at_once(settings, bounds, linear, self.points >= SAMPLES_PAY and not near)
        return super().solve(settings, bounds, linear) if near else solve_from_samples(self, settings, bounds, linear)

    def _is_brief(self, settings: Settings, rows: int) -> bool:
        """Whether that many fits end soon enough for Ctrl-C, even if they take all their steps.

        The work on a differential equation depends on its parameters, and so is not known.
        """
        work = rows * (self.points + 50) * self.effort * (settings.max_iterations + 1)
        return work < LONGEST_CALL and not self.program.integrates

    def _solve_at_once(self, settings: Settings, bounds: np.ndarray, linear: bool, sampled: bool) -> Solution:
        solution = Solution.blank(self.count)
        job = self.job(settings, linear=linear, bounds=address(bounds), outcomes=addressof(solution.outcome))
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
        show: Callable[[int], Any] = lambda done: None,
        batch: int = 0,
        **arrays: np.ndarray | None,
    ) -> np.ndarray:
        """A fit from each start, of the matching row of any column that has rows.

        ``batch`` is the number of rows in the whole of which these are a part. It decides what is worth compiling.
        ``arrays`` are the job's ``skip`` and ``systems``.
        """
        rows = len(row_bounds)
        if outcomes is None:
            outcomes = np.empty(rows, outcome_dtype(self.count, settings.with_errors))
        row_bounds = row_bounds if row_bounds[0].flags.c_contiguous else np.ascontiguousarray(row_bounds)
        job = self.job(settings, linear=linear, bounds=address(row_bounds), outcomes=address(outcomes))
        job.bounds_stride, job.outcome_stride = row_bounds.strides[0], outcomes.strides[0]
        for name, values in arrays.items():
            setattr(job, name, 0 if values is None else address(values))
        if batch and self.points >= SAMPLES_PAY:
            allow_samples(job)
        effort = (self.points + 50) * self.effort * min(settings.max_iterations + 1, 6)
        lockstep = batch >= LOCKSTEP_PAYS and self._suits_lockstep(settings, linear)
        lanes = self._lanes(settings, row_bounds, batch) if lockstep else None
        job.bare = 0 if lanes and not lanes.panels else self._bare_kernel(settings, batch)  # type: ignore[assignment]
        if rows * effort <= 2 * THREADS_PAY and not lanes:
            entry("solve_rows")(addressof(job), 0, rows)
        else:
            piece = max(1, min(500_000 // effort, rows // 8))
            queue = Queue(0, -(-rows // piece), piece, rows)
            watch = None if self._is_brief(settings, rows) else lambda: show(min(queue.next * piece, rows))
            self._share_rows(job, queue, watch, lanes, batch)
        return outcomes

    def _bare_kernel(self, settings: Settings, rows: int, variant: str = "bare") -> int:
        """Its address; or 0 if it would not serve, or not pay."""
        unweighted = self.columns[SIGMA] is None and self.columns[MASK] is None and settings.loss == SQUARED
        pays = rows * self.points >= BARE_PAYS and self.variant == "full" and not self.program.solves
        return self.program.kernel(variant) if unweighted and pays else 0

    def _suits_lockstep(self, settings: Settings, linear: bool) -> bool:
        plain = not (settings.robust or settings.method or settings.ridge or settings.lasso or settings.priors)
        small = self.count <= MOST_UNROLLED and self.points < SAMPLES_PAY and self.variant == "full"
        return plain and small and not (linear and settings.loss == SQUARED) and not self.program.integrates

    def _lanes(self, settings: Settings, row_bounds: np.ndarray, batch: int) -> LaneKernels | None:
        """Long rows need panels. Those are laid out for one start, so that no row depends on another's."""
        long, alike = self.points > LONGEST_IN_LANES, settings.loss == SQUARED and not row_bounds.strides[0]
        unhurried = settings.max_iterations > WANDERING  # panels can cost a further step
        pays = batch * self.points * self.effort >= PANELS_PAY
        panels = panels_for(self, row_bounds[0, START]) if long and alike and unhurried and pays else None
        if long and panels is None:
            return None
        bare = 0 if long else self._bare_kernel(settings, batch, "bare across")
        solving = steps_address(self.count), entry_address("solve_row", self._unrolled(batch))
        lanes: Any = LaneKernels(self.program.kernel("across"), bare, gram_address(self.count, True), *solving)
        lanes.panels, lanes.held = addressof(panels) if panels else 0, panels
        return lanes  # type: ignore[no-any-return]

    def _unrolled(self, batch: int) -> int:
        return self.count * (batch >= UNROLLING_PAYS and self.count <= MOST_UNROLLED)

    def _share_rows(self, job: Job, queue: Queue, watch: Any, lanes: LaneKernels | None, batch: int) -> None:
        job.queue = addressof(queue)  # type: ignore[assignment]
        if lanes:
            drain(queue, "solve_in_lockstep", (addressof(job), addressof(lanes)), self.threads, watch, self.count)
        else:
            drain(queue, "solve_pieces", (addressof(job),), self.threads, watch, self._unrolled(batch))

    def solve_each(
        self, settings: Settings, row_bounds: np.ndarray, linear: bool, *, batch: int = 0, **rows: np.ndarray
    ) -> np.ndarray:
        if len(row_bounds) == 1 and self.points > MANY_POINTS and not batch:  # so that threads share each pass
            return super().solve_each(settings, row_bounds, linear, batch=batch, **rows)
        return self.with_data(**rows).solve_rows(settings, row_bounds, linear, batch=batch)

    def reduce(self, settings: Settings, request: Request, params: np.ndarray, sums: int, worth: float) -> None:
        """A pass in pieces. Their size, and the order of their sum, depend on the problem alone."""
        job, points, effort, kernel = self.job(settings), self.points, self.effort, entry("reduce_pieces")
        if points * effort <= THREADS_PAY:
            queue = Queue(0, 1, points, points)
            kernel(addressof(job), addressof(request), address(params), addressof(queue), sums)
            return
        job.bare = self._bare_kernel(settings, 1)  # type: ignore[assignment]
        words = sums_words(self.count)
        wave = max(2, min(64, 2_000_000 // words))
        piece = min(max(points // wave, SMALLEST_PIECE // effort), LONGEST_WAVE // (wave * effort))
        piece = max(piece, self.count) // 256 * 256 + 256  # merging costs as much as that many points
        pieces, parts = -(-points // piece), np.empty((wave, words))
        memset(sums, 0, 8 * words)
        for first in range(0, pieces, wave):
            number = min(wave, pieces - first)
            queue = Queue(first, first + number, piece, points)
            arguments = (addressof(job), addressof(request), address(params), addressof(queue))
            results = address(parts) - 8 * words * first
            drain(queue, "reduce_pieces", (*arguments, results), self.threads)
            entry("merge")(sums, address(parts), number, self.count, request.kind, job.lapack)

    def reduce_rows(self, settings: Settings, request: Request, params: np.ndarray, sums: np.ndarray) -> None:
        if request.kind == GRAM:  # a fit that takes no step leaves these, and threads share the fits
            self.solve_rows(settings._replace(max_iterations=0), held_at(params), systems=sums)
            return
        for rows in self._waves(len(params)):
            job, some = self.of_rows(rows).job(settings), params[rows]
            entry("reduce_rows")(addressof(job), addressof(request), address(some), len(some), address(sums[rows]))

    def _waves(self, rows: int) -> Iterator[slice]:
        """As many of those rows at a time as can be passed over between two looks at Ctrl-C."""
        step = LONGEST_WAVE // (self.points * self.effort + 1) + 1
        return (slice(first, first + step) for first in range(0, rows if self.points else 0, step))

    def refine(self, settings: Settings, solution: Solution) -> None:
        queue = Queue(0, 1, 1, 1)
        job = self.job(settings, extended=self.program.kernel("extended"), queue=addressof(queue))
        drain(queue, "refine", (addressof(job), addressof(solution.outcome)), 1, self._watch())

    def tables(self, settings: Settings, params: np.ndarray, jacobian: bool = False) -> Iterator[np.ndarray]:
        job = self.job(settings) if jacobian else self._job_for_values(settings)
        height, params = 2 + self.count * jacobian, np.ascontiguousarray(params, float)
        size, piece = CHUNK * 2 // height, self._piece()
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
        drain(queue, kernel, (*arguments, addressof(queue)), self.threads, self._watch())

    def _watch(self) -> Callable[[], None] | None:
        """For `drain`: a long pass must leave this thread free to answer Ctrl-C."""
        return None if self.points * self.effort < LONGEST_WAVE else lambda: None

    def _piece(self) -> int:
        """Enough points to be worth a thread, in whole blocks."""
        return THREADS_PAY // self.effort // 256 * 256 + 256

    def median(self, settings: Settings, params: np.ndarray, skipped: int) -> float:
        sample = self.take(sample_indices(self.points, min(self.points // 32 + 1, 1 << 14)))
        return median(
            partial(self.sift, settings, params), partial(sample.sift, settings, params), self.points, skipped
        )

    def examine(self, settings: Settings, params: np.ndarray, free: int, scaling: Scaling) -> None:
        whole = scaling.question == GLANCE or self.points <= INSPECTED
        job = (self if whole else self.take(sample_indices(self.points, INSPECTED)))._job_for_values(settings)
        entry("examine")(addressof(job), address(params), free, addressof(scaling))

    def sift(self, settings: Settings, params: np.ndarray, bracket: Bracket) -> Iterator[Sifted]:
        """The sizes of the weighted residuals, a stretch of points at a time."""
        job, limits = self._job_for_values(settings), np.array([bracket.low, bracket.high])
        size = min(self.points, 4 * CHUNK)
        piece, room = self._piece(), np.empty(size)
        for first in range(0, self.points, size):
            number = min(size, self.points - first)
            queue = Queue(0, -(-number // piece), piece, number)
            counts = np.zeros((queue.stop, 3), np.int64)
            arguments = (addressof(job), address(params), first, addressof(queue), address(limits))
            drain(queue, "sift_pieces", (*arguments, address(room), address(counts)), self.threads)
            kept = [room[k * piece : k * piece + found] for k, found in enumerate(counts[:, 2].tolist())]
            yield bracket.sifted(int(counts[:, 0].sum()), int(counts[:, 1].sum()), np.concatenate(kept))

    def beyond(self, settings: Settings, params: np.ndarray, threshold: float) -> np.ndarray:
        job, request = self._job_for_values(settings), Request(bend=threshold)
        marks = np.empty(self.points + LANES, bool)
        self._sweep("mark_pieces", addressof(job), addressof(request), address(params), address(marks))
        return marks[: self.points]

    def values_of_rows(self, params: np.ndarray) -> np.ndarray:
        params, values = np.ascontiguousarray(params), np.empty((len(params), self.points))
        for rows in self._waves(len(params)):
            job = self.of_rows(rows).job(Settings(), "values")
            entry("tabulate_rows")(addressof(job), address(params[rows]), len(params[rows]), address(values[rows]))
        return values
