"""Rounds of trials, until enough have been drawn."""

from __future__ import annotations

import math
import operator
from contextlib import suppress
from ctypes import addressof
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from ..arguments.diagnosis import check_values
from ..engine.compiled import CompiledSource
from ..engine.native import address, entry, entry_address
from ..engine.settings import Options, prepare
from ..engine.solution import Solution
from ..engine.source import RESIDUAL, WEIGHT, Source
from ..engine.subsample import sample_indices
from ..engine.threads import drain
from ..kernels.records import FOUND, INLIERS, MASK, RAW_SCORE, SCORE, TRUNCATED, UNDETERMINED, USABLE, Queue, Trials
from ..kernels.status import CONVERGED
from ..problem import Problem
from ..search.domain import OUT_OF_DOMAIN

# Trials, of which the best is refined. A trimmed score has more minima than a truncated one.
TRUNCATED_PIECE, TRIMMED_PIECE = 32, 16
THREADS_PAY = 1_000_000  # effort of a round
LONGEST_ROUND = 200_000_000  # effort between two looks at Ctrl-C
MINIMAL = Options(tolerance=1e-3, max_iterations=25)
ONE_STEP = MINIMAL._replace(tolerance=2.0)  # which solves a linear sample, with no second pass to check
REFINING = Options(loss=TRUNCATED, scale=1.0, tolerance=0.01, max_iterations=30, with_errors=False)


def trials_needed(inliers: float, points: int, size: int, confidence: float) -> float:
    """How many samples of ``size`` different points give that chance of one with only inliers."""
    clean = 1.0
    for drawn in range(size):
        clean *= max(inliers - drawn, 0) / (points - drawn)
    return 1 if clean >= 1 else math.log1p(-confidence) / math.log1p(-clean) if clean else math.inf


def refit(source: Source, problem: Problem, params: np.ndarray, threshold: float, tolerance: float = 0.01) -> Solution:
    """The nearest minimum of the truncated square."""
    options = REFINING._replace(scale=threshold, tolerance=tolerance, omit_nan=problem.options.omit_nan)
    return source.solve(options, np.array([params, *problem.box[1:]]))


class Round(NamedTuple):
    number: int  # of trials
    piece: int
    starts: np.ndarray  # the first start and the best fit, which trials take in turn
    bound: float  # the best unrefined score so far
    threshold: float
    rank: int
    reports: np.ndarray  # a row for each piece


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
        self.minimal = sum(map(operator.lt, *problem.box[1:].tolist()))
        self.drawn, self.usable = 0, 0.0
        self.used = None
        if source.columns[MASK] is not None or problem.options.omit_nan:
            weights = (table[WEIGHT] != 0 for table in source.tables(problem.options, problem.box[0]))
            self.used = np.flatnonzero(np.concatenate(list(weights)))
        self.total = self.points = source.points if self.used is None else len(self.used)
        self.source: Source = source
        if not isinstance(source, CompiledSource):
            check_values(problem.data, problem.options)  # a compiled refinement does this in passing
        elif self.total:
            self.points = min(self.total, max(size, 32 * self.minimal))
            index = _shuffled(self.total, self.points)
            self.source = source.take(index if self.used is None else self.used[index])

    def sizes(self, params: np.ndarray) -> np.ndarray:
        """The absolute residuals of the points, NaN as the largest."""
        table = self.source.table(self.problem.options, params)
        return np.fmin(abs(table[RESIDUAL]), np.inf)[table[WEIGHT] != 0]

    def refit(self, params: np.ndarray, threshold: float) -> np.ndarray:
        return refit(self.source, self.problem, params, threshold).params

    def needed(self, inliers: float, confidence: float) -> float:
        """Clean samples of a curve often lie where it is flat, and say little; so more of them are drawn."""
        return trials_needed(inliers, self.points, self.minimal, confidence) * (1 if self.problem.linear else 4)

    def search(
        self, limit: int, confidence: float, threshold: float = 0.0, rank: int = 0, least: int = 0
    ) -> Best | None:
        """The best of at most ``limit`` trials, by the truncated square or else by the ``rank`` smallest squares."""
        source, piece = self.source, TRUNCATED_PIECE if threshold else TRIMMED_PIECE
        starts, best, bound, drawn, usable = self.problem.box[:1].repeat(2, 0), None, math.inf, 0, 0.0
        needed: float = piece if threshold else max(self.needed(rank, confidence), least)
        effort = (self.points + 1000) * source.program.effort if isinstance(source, CompiledSource) else math.inf
        while usable < needed and drawn < limit:
            # Rounds grow, so that a late improvement soon shortens the search; degenerate samples do not count.
            wanted = min(needed - usable, max(drawn, piece) if threshold else math.inf, LONGEST_ROUND / effort)
            pieces = max(math.ceil(min(wanted, limit - drawn) / piece), 1)
            number, reports = min(piece * pieces, limit - drawn), np.empty((pieces, FOUND + source.count))
            current = Round(number, piece, starts, bound, threshold, rank, reports)
            if isinstance(source, CompiledSource):
                self._run_compiled(source, current, number * effort >= THREADS_PAY)
            else:
                self._run_in_python(current)
            drawn, self.drawn = drawn + number, self.drawn + number
            for row, (raw, score, inliers, count) in enumerate(reports[:, :FOUND].tolist()):
                usable, bound = usable + count, min(bound, raw) if threshold else bound
                if score < (best.score if best else math.inf):
                    best = Best(reports[row, FOUND:], score, int(inliers))
                    starts[1] = best.params
            if threshold:
                needed = max(self.needed(best.inliers, confidence), least) if best else math.inf
        self.usable += usable
        return None if math.isnan(usable) else best

    def _run_compiled(self, source: CompiledSource, current: Round, threaded: bool) -> None:
        problem, (number, piece, starts, bound, threshold, rank, reports) = self.problem, current
        job = source.job(ONE_STEP if problem.linear else MINIMAL, None, problem.linear, address(problem.box))
        refining = prepare(REFINING)
        values = source.program.kernel("values") if source.variant == "full" else job.model
        kernels = (addressof(job), refining.address, values, entry_address("solve_rows"))
        numbers = (self.minimal, problem.choices.seed, self.drawn, rank, threshold, bound)
        trials = Trials(*kernels, *numbers, address(starts), address(reports))
        queue = Queue(0, len(reports), piece, number)
        work = partial(entry("run_trials"), addressof(trials), addressof(queue))
        if threaded:
            drain(queue, work, problem.source.threads)
        else:
            work()

    def _score(self, params: np.ndarray, threshold: float, rank: int) -> tuple[float, int, float]:
        """The score, the number of inliers and their largest residual."""
        sizes = self.sizes(params)
        edge = threshold or np.partition(sizes, rank - 1)[rank - 1] * (1 + 1e-9)
        total = np.sum(np.minimum(sizes, edge) ** 2) - (0 if threshold else (len(sizes) - rank) * edge**2)
        return float(total), int(np.count_nonzero(sizes <= edge)), edge

    def _run_in_python(self, current: Round) -> None:
        """One piece, as `run_trials` does it, for a model that was not compiled."""
        score = partial(self._score, threshold=current.threshold, rank=current.rank)
        report, box = current.reports[0], self.problem.box.copy()
        report[:FOUND] = current.bound, math.inf, 0, 0
        for trial in range(self.drawn, self.drawn + current.number):
            chosen = np.random.default_rng([self.problem.choices.seed, trial]).choice(self.total, self.minimal, False)
            others, box[0] = np.ones(self.source.points, bool), current.starts[trial % 2]
            others[chosen if self.used is None else self.used[chosen]] = False
            with suppress(*OUT_OF_DOMAIN):
                solution = self.source.with_data(mask=others).solve(MINIMAL, box)
                if solution.head.status == CONVERGED and not solution.head.flags & UNDETERMINED:
                    report[USABLE] += 1
                    if (raw := score(solution.params)[0]) < report[RAW_SCORE]:
                        report[RAW_SCORE], report[FOUND:] = raw, solution.params
        if report[RAW_SCORE] < current.bound:
            report[SCORE], report[INLIERS], edge = score(report[FOUND:])
            with suppress(*OUT_OF_DOMAIN):
                while edge and (better := score(params := self.refit(report[FOUND:], edge)))[0] < 0.999 * report[SCORE]:
                    (report[SCORE], report[INLIERS], edge), report[FOUND:] = better, params
