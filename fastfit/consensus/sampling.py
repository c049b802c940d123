"""Rounds of trials, until enough have been drawn."""

from __future__ import annotations

import math
from ctypes import addressof
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from ..engine.compiled import CompiledSource
from ..engine.native import address, entry, entry_address
from ..engine.settings import Options, prepare
from ..engine.source import RESIDUAL, WEIGHT, Source
from ..engine.subsample import sample_indices
from ..engine.threads import drain
from ..kernels.records import FOUND, INLIERS, MASK, RAW_SCORE, SCORE, TRUNCATED, UNDETERMINED, USABLE, Queue, Trials
from ..kernels.status import CONVERGED
from ..problem import Problem

PIECE = 16  # trials, of which the best is refined
LONGEST_ROUND = 200_000_000  # effort between two looks at Ctrl-C
MINIMAL = Options(tolerance=1e-3, max_iterations=25)
REFINING = Options(loss=TRUNCATED, scale=1.0, tolerance=0.01, max_iterations=30, with_errors=False)


def trials_needed(inliers: float, points: int, size: int, confidence: float) -> float:
    """How many samples of ``size`` different points give that chance of one with only inliers."""
    clean = math.prod(max(inliers - drawn, 0) / (points - drawn) for drawn in range(size))
    return 1 if clean >= 1 else math.log1p(-confidence) / math.log1p(-clean) if clean else math.inf


class Best(NamedTuple):
    params: np.ndarray
    score: float
    inliers: int


@lru_cache(maxsize=16)
def _shuffled(points: int, size: int) -> np.ndarray:
    return np.random.default_rng(0).permutation(sample_indices(points, size)[0] if size < points else points)


class Sampler:
    """Trials on at most ``size`` of the points in use, which ``source`` holds."""

    def __init__(self, problem: Problem, size: int) -> None:
        source, self.problem = problem.source, problem
        self.minimal = int(np.count_nonzero(problem.free))
        self.drawn = self.usable = 0
        self.used = None
        if source.columns[MASK] is not None or problem.options.omit_nan:
            weights = (table[WEIGHT] != 0 for table in source.tables(problem.options, problem.box[0]))
            self.used = np.flatnonzero(np.concatenate(list(weights)))
        self.total = self.points = source.points if self.used is None else len(self.used)
        self.source: Source = source
        self.options = Options(omit_nan=problem.options.omit_nan)
        if isinstance(source, CompiledSource) and self.total:
            self.points = min(self.total, max(size, 32 * self.minimal))
            index = _shuffled(self.total, self.points)
            self.source = source.take(index if self.used is None else self.used[index])

    def sizes(self, params: np.ndarray) -> np.ndarray:
        """The absolute residuals of the points, NaN as the largest."""
        table = self.source.table(self.options, params)
        return np.fmin(abs(table[RESIDUAL]), np.inf)[table[WEIGHT] != 0]

    def refit(self, params: np.ndarray, threshold: float) -> np.ndarray:
        box = np.array([params, *self.problem.box[1:]])
        return self.source.solve(REFINING._replace(scale=threshold, omit_nan=self.options.omit_nan), box).params

    def needed(self, inliers: float, confidence: float) -> float:
        """Clean samples of a curve often lie where it is flat, and say little; so more of them are drawn."""
        return trials_needed(inliers, self.points, self.minimal, confidence) * (1 if self.problem.linear else 4)

    def search(
        self, limit: int, confidence: float, threshold: float = 0.0, rank: int = 0, least: int = 0
    ) -> Best | None:
        """The best of at most ``limit`` trials, by the truncated square or else by the ``rank`` smallest squares."""
        starts = np.array([self.problem.box[0]] * 2)
        best, bound, drawn, usable = None, math.inf, 0, 0.0
        needed: float = 2 * PIECE if threshold else max(self.needed(rank, confidence), least)
        effort = (
            (self.points + 1000) * self.source.program.effort if isinstance(self.source, CompiledSource) else math.inf
        )
        while usable < needed and drawn < limit:
            # Rounds grow, so that a late improvement soon shortens the search; degenerate samples do not count.
            wanted = min(needed - usable, max(drawn, 2 * PIECE) if threshold else math.inf, LONGEST_ROUND / effort)
            number = min(PIECE * max(math.ceil(wanted / PIECE), 1), limit - drawn)
            reports = np.empty((-(-number // PIECE), FOUND + self.source.count))
            run = self._run_compiled if isinstance(self.source, CompiledSource) else self._run_in_python
            run(number, starts, bound, threshold, rank, reports)
            drawn, self.drawn = drawn + number, self.drawn + number
            for raw, score, inliers, count, *params in reports.tolist():
                usable, bound = usable + count, min(bound, raw) if threshold else bound
                if score < (best.score if best else math.inf):
                    best, starts[1] = Best(np.array(params), score, int(inliers)), params
            if threshold:
                needed = max(self.needed(best.inliers, confidence), least) if best else math.inf
        self.usable += int(usable)
        return best

    def _run_compiled(self, number: int, starts: Any, bound: float, threshold: float, rank: int, reports: Any) -> None:
        source, problem, refining = self.source, self.problem, prepare(REFINING)
        assert isinstance(source, CompiledSource)
        job = source.job(MINIMAL, None, problem.linear, address(problem.box))
        values = source.program.kernel("values") if source.variant == "full" else job.model
        kernels = (addressof(job), refining.address, values, entry_address("solve_rows"))
        numbers = (self.minimal, problem.choices.seed, self.drawn, rank, threshold, bound)
        trials, queue = (
            Trials(*kernels, *numbers, address(starts), address(reports)),
            Queue(0, len(reports), PIECE, number),
        )
        work = partial(entry("run_trials"), addressof(trials), addressof(queue))
        if number * (self.points + 1000) * source.program.effort < 1_000_000:
            work()
        else:
            drain(queue, work, problem.source.threads)

    def _run_in_python(self, number: int, starts: Any, bound: float, threshold: float, rank: int, reports: Any) -> None:
        """One piece, as `run_trials` does it, for a model that was not compiled."""

        def score(params: np.ndarray) -> tuple[float, int, float]:
            sizes = self.sizes(params)
            edge = threshold or np.partition(sizes, rank - 1)[rank - 1] * (1 + 1e-9)
            total = np.sum(np.minimum(sizes, edge) ** 2) - (0 if threshold else (len(sizes) - rank) * edge**2)
            return float(total), int(np.count_nonzero(sizes <= edge)), edge

        report, box = reports[0], self.problem.box.copy()
        report[:FOUND] = bound, math.inf, 0, 0
        for trial in range(self.drawn, self.drawn + number):
            chosen = np.random.default_rng([self.problem.choices.seed, trial]).choice(self.total, self.minimal, False)
            others, box[0] = np.ones(self.source.points, bool), starts[trial % 2]
            others[chosen if self.used is None else self.used[chosen]] = False
            solution = self.source.with_data(mask=others).solve(MINIMAL, box)
            if solution.head.status == CONVERGED and not solution.head.flags & UNDETERMINED:
                report[USABLE] += 1
                if (raw := score(solution.params)[0]) < report[RAW_SCORE]:
                    report[RAW_SCORE], report[FOUND:] = raw, solution.params
        if report[RAW_SCORE] < bound:
            report[SCORE], report[INLIERS], edge = score(report[FOUND:])
            while edge and (better := score(params := self.refit(report[FOUND:], edge)))[0] < 0.999 * report[SCORE]:
                (report[SCORE], report[INLIERS], edge), report[FOUND:] = better, params
