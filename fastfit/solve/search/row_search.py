"""The same search for many rows of a batch, on all the threads."""

from __future__ import annotations

from ctypes import addressof

import numpy as np

from ...backends.batch_problem import BatchProblem
from ...backends.queues import drain
from ...kernels.entries import address
from ...records.layouts import DOUBTFUL, LOWER, START, UPPER, Queue
from ...records.status import SKIPPED
from ..single_row import unfitted
from ..verdict import costs_of, is_sound
from .searcher import brief_points, search_of

PILOTS = 12  # rows of a batch with no start that are searched first, for the others to try what they found
NOISIER = 4.0  # times the pilots' variance, up to which a row that is too short to show a pattern is believed
SEARCH_PASSES = 100  # that a row's search takes, roughly
PIECE = 2_000_000  # effort


class Slab:
    """Some rows of a batch whose model is bound to them together, and their outcomes."""

    def __init__(self, problem: BatchProblem, rows: slice, outcomes: np.ndarray, bounds: np.ndarray) -> None:
        self.problem, self.options, self.outcomes = problem, problem.options, outcomes
        self.source = problem.source(rows)
        self.bounds = bounds if bounds[0].flags.c_contiguous else np.ascontiguousarray(bounds)

    def search(self, rows: np.ndarray, variance: float = 0.0) -> None:
        """Replace the outcomes of those rows, by their numbers in the slab, as the policy would a single fit's."""
        source, bounds, options, missing = self.source, self.bounds, self.options, self.problem.parameters.missing
        piece = max(1, min(PIECE // (SEARCH_PASSES * source.points * source.effort), len(rows) // 8))
        queue = Queue(0, -(-len(rows) // piece), piece, len(rows))
        job = source.job(
            options.settings, bounds=address(bounds), outcomes=address(self.outcomes), queue=addressof(queue)
        )
        job.bounds_stride, job.outcome_stride = bounds.strides[0], self.outcomes.strides[0]
        search = search_of(
            source, job, bounds if bounds.strides[0] else bounds[0], options, missing, options.settings.robust
        )
        search.variance, watch = (
            variance,
            None if len(rows) * source.points <= brief_points(search, source.effort) else lambda: None,
        )
        drain(queue, "search_pieces", (addressof(search), address(rows), addressof(queue)), source.threads, watch)

    def _started(self, bounds: np.ndarray, start: np.ndarray) -> np.ndarray:
        """Those rows' bounds, with this in place of what is missing from their start."""
        started, missing = np.array(bounds if bounds.strides[0] else bounds[:1]), list(self.problem.parameters.missing)
        started[:, START, missing] = np.clip(start[missing], started[:, LOWER, missing], started[:, UPPER, missing])
        return np.broadcast_to(started, bounds.shape)

    def find_starts(self, wanted: np.ndarray) -> None:
        """Rows are often alike. If one pilot's fit leads the others to their own, all the rows try it first."""
        outcomes, rows = self.outcomes, np.flatnonzero(wanted)
        unfitted(outcomes, SKIPPED)
        if len(rows) <= 2 * PILOTS:
            return self.search(rows)
        # Places that no period of an image can match.
        self.search(pilots := np.unique(rows[(len(rows) * (np.arange(PILOTS) * 0.6180339887 % 1)).astype(int)]))
        found, variance = outcomes[pilots], 0.0
        if is_sound(found).any():
            params = found["params"][is_sound(found)]
            typical = params[
                (abs(params - np.median(params, axis=0)) / (np.ptp(params, axis=0) + 1e-300)).sum(axis=1).argmin()
            ]
            tried = self.source.of_rows(pilots).solve_rows(
                self.options.settings, self._started(self.bounds[pilots], typical)
            )
            if np.mean(costs_of(tried) <= costs_of(found) * (1 + 1e-3)) > 0.5:
                self.bounds, batch = self._started(self.bounds, typical), self.problem.batch
                self.source.solve_rows(
                    self.options.settings, self.bounds, outcomes=outcomes, skip=1.0 - wanted, batch=batch
                )
                outcomes["origin"], variance = DOUBTFUL, NOISIER * float(np.median(found["variance"][is_sound(found)]))
        return self.search(rows if variance else np.setdiff1d(rows, pilots, True), variance)
