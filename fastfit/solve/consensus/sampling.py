"""Rounds of trials, until enough have been drawn."""

from __future__ import annotations

import math
import operator
from contextlib import suppress
from ctypes import addressof
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from ...backends.local import CompiledSource
from ...backends.queues import drain
from ...evaluate.source import RESIDUAL, WEIGHT, Source, prepare, sample_indices
from ...kernels.entries import address, entry_address
from ...problem.definition import Problem
from ...problem.diagnosis import check_values
from ...records.layouts import (
    FOUND,
    INLIERS,
    LOWER,
    MASK,
    RAW_SCORE,
    SCORE,
    START,
    TRUNCATED,
    UNDETERMINED,
    USABLE,
    Queue,
    Trials,
)
from ...records.settings import Settings
from ...records.solution import Solution
from ...records.status import CONVERGED
from ..search.domain import OUT_OF_DOMAIN
from .subsets import Subsets

# Trials, of which the best is refined. A trimmed score has more minima than a truncated one.
TRUNCATED_PIECE, TRIMMED_PIECE = 32, 16
FEWEST = 64  # usable trials of a curve, however many inliers it has
BANDS = (10, 3, 1)  # in thresholds
THREADS_PAY = 300_000  # effort of a round
LONGEST_ROUND = 200_000_000  # effort between two looks at Ctrl-C
MINIMAL = Settings(tolerance=0.1, max_iterations=25)
HASTY = MINIMAL._replace(max_iterations=10)  # for a model that was not compiled
ONE_STEP = MINIMAL._replace(tolerance=2.0)  # which solves a linear sample, with no second pass to check
REFINING = Settings(loss=TRUNCATED, scale=1.0, tolerance=0.01, max_iterations=30, with_errors=False)


def trials_needed(inliers: float, points: int, size: int, confidence: float) -> float:
    """How many samples of ``size`` different points give that chance of one with only inliers."""
    clean = 1.0
    for drawn in range(size):
        clean *= max(inliers - drawn, 0) / (points - drawn)
    return 1 if clean >= 1 else math.log1p(-confidence) / math.log1p(-clean) if clean else math.inf


def refit(source: Source, problem: Problem, params: np.ndarray, threshold: float, tolerance: float = 0.01) -> Solution:
    """The nearest minimum of the truncated square."""
    settings = REFINING._replace(scale=threshold, tolerance=tolerance, omit_nan=problem.settings.omit_nan)
    return source.solve(settings, np.array([params, *problem.bounds[LOWER:]]))


class Round(NamedTuple):
    number: int  # of trials
    piece: int
    starts: np.ndarray  # a row for each trial
    bound: float  # the unrefined score that earns a refinement
    threshold: float
    rank: int
    reports: np.ndarray  # a row for each piece


class Best(NamedTuple):
    params: np.ndarray
    score: float
    inliers: int


@lru_cache(maxsize=16)
def _shuffled(points: int, size: int) -> np.ndarray:
    return np.random.default_rng(0).permutation(sample_indices(points, size) if size < points else points)


class Sampler:
    """Trials on at most ``size`` of the points in use, which ``source`` holds."""

    def __init__(self, problem: Problem, size: int, starts: np.ndarray, masked: bool = False) -> None:
        """``masked`` gives a model that was not compiled all the points in every trial."""
        source: Any = problem.source
        self.problem, self.starts = problem, starts
        self.minimal = sum(map(operator.lt, *problem.bounds[LOWER:].tolist()))
        self.drawn, self.usable = 0, 0.0
        used = None
        if source.columns[MASK] is not None or problem.settings.omit_nan:
            weights = (table[WEIGHT] != 0 for table in source.tables(problem.settings, starts[0]))
            used = np.flatnonzero(np.concatenate(list(weights)))
        self.total = source.points if used is None else len(used)
        self.points = min(self.total, max(size, 32 * self.minimal))
        self.source: Source = source
        self.subsets = None
        if not isinstance(source, CompiledSource):
            check_values(problem.data, problem.settings)  # a compiled refinement does this in passing
            # A second probe shows what a start of zero hides.
            probes = (
                []
                if masked
                else [starts[0], np.clip(starts[0] * 1.01 + 0.03 * (starts[0] == 0), *problem.bounds[LOWER:])]
            )
            self.subsets = Subsets(source, np.arange(self.total) if used is None else used, probes, self.minimal)
            if self.subsets.cut is None:
                self.points = self.total
            elif self.points < self.total:
                self.source = self.subsets.narrow(_shuffled(self.total, self.points))
        elif self.total:
            index = _shuffled(self.total, self.points)
            self.source = source.take(index if used is None else used[index])

    def sizes(self, params: np.ndarray) -> np.ndarray:
        """The absolute residuals of the points, NaN as the largest."""
        table = self.source.table(self.problem.settings, params)
        return np.fmin(abs(table[RESIDUAL]), np.inf)[table[WEIGHT] != 0]

    def refit(self, params: np.ndarray, threshold: float) -> np.ndarray:
        return refit(self.source, self.problem, params, threshold).params

    def needed(self, inliers: float, confidence: float) -> float:
        """Clean samples of a curve often lie where it is flat, and say little; so more of them are drawn."""
        return trials_needed(inliers, self.points, self.minimal, confidence) * (1 if self.problem.linear else 4)

    def _starts_of(self, number: int, best: Best | None) -> np.ndarray:
        """Every second trial starts from the best fit so far."""
        if len(self.starts) == 1:
            starts = self.starts.repeat(number, 0)
        else:
            starts = self.starts.take((self.drawn + np.arange(number)) // (2 if best else 1), 0, mode="wrap")
        if best:
            starts[1::2] = best.params
        return starts

    def _loosen(self, best: Best, threshold: float) -> Best:
        """A curve that holds one flank of a peak finds the rest of it through a wide band that narrows."""
        params = best.params
        with suppress(*OUT_OF_DOMAIN):
            for width in BANDS:
                params = self.refit(params, width * threshold)
            score, inliers, _ = self.score(params, threshold)
            return Best(params, score, inliers) if score < best.score else best
        return best

    def search(
        self,
        limit: int,
        confidence: float,
        threshold: float = 0.0,
        rank: int = 0,
        least: int = 0,
        best: Best | None = None,
    ) -> Best | None:
        """The best of at most ``limit`` trials, by the truncated square or else by the ``rank`` smallest squares."""
        source, linear, piece = self.source, self.problem.linear, TRUNCATED_PIECE if threshold else TRIMMED_PIECE
        bound, drawn, usable = math.inf, 0, 0.0
        needed: float = piece if threshold else max(self.needed(rank, confidence), least)
        effort = (self.points + 1000) * source.program.effort if isinstance(source, CompiledSource) else math.inf
        # The curve through a noisy sample misses a few inliers, so one that is nearly the best is refined too.
        slack = 0.0 if linear else self.minimal / self.points
        while usable < needed and drawn < limit:
            # Rounds grow, so that later ones gain from an improvement; degenerate samples do not count.
            growth = math.inf if linear and not threshold else max(drawn, piece)
            pieces = max(math.ceil(min(needed - usable, growth, LONGEST_ROUND / effort, limit - drawn) / piece), 1)
            number, reports = min(piece * pieces, limit - drawn), np.empty((pieces, FOUND + source.count))
            current = Round(number, piece, self._starts_of(number, best), bound + slack, threshold, rank, reports)
            if isinstance(source, CompiledSource):
                self._run_compiled(source, current, number * effort >= THREADS_PAY)
            else:
                self._run_in_python(current)
            drawn, self.drawn = drawn + number, self.drawn + number
            for row, (raw, score, inliers, count) in enumerate(reports[:, :FOUND].tolist()):
                usable, bound = usable + count, min(bound, raw) if threshold else bound
                if score < (best.score if best else math.inf):
                    best = Best(reports[row, FOUND:], score, int(inliers))
            if threshold:
                needed = max(self.needed(best.inliers, confidence), 0 if linear else FEWEST) if best else math.inf
        self.usable += usable
        if best is None or math.isnan(usable):
            return None
        return self._loosen(best, threshold) if threshold and not linear else best

    def _run_compiled(self, source: CompiledSource, current: Round, threaded: bool) -> None:
        problem, (number, piece, starts, bound, threshold, rank, reports) = self.problem, current
        job = source.job(ONE_STEP if problem.linear else MINIMAL, linear=problem.linear, bounds=address(problem.bounds))
        refining = prepare(REFINING)
        values = source.program.kernel("values") if source.variant == "full" else job.model
        kernels = (addressof(job), refining.address, values, entry_address("solve_rows"))
        numbers = (self.minimal, problem.options.seed, self.drawn, rank, threshold, bound)
        trials = Trials(*kernels, *numbers, address(starts), address(reports))
        queue = Queue(0, len(reports), piece, number)
        drain(queue, "run_trials", (addressof(trials), addressof(queue)), problem.source.threads if threaded else 1)

    def score(self, params: np.ndarray, threshold: float, rank: int = 0) -> tuple[float, int, float]:
        """The score as the kernel gives it, the number of inliers and their largest residual."""
        sizes = self.sizes(params)
        if threshold:
            ratios = np.minimum(sizes, threshold) / threshold
            return float(np.mean(ratios * ratios)), int(np.count_nonzero(sizes <= threshold)), threshold
        smallest = np.partition(sizes, rank - 1)[:rank]
        return float(np.einsum("i,i", smallest, smallest)), rank, smallest[-1] * (1 + 1e-9)

    def _run_in_python(self, current: Round) -> None:
        """One piece, as `run_trials` does it, for a model that was not compiled."""
        assert self.subsets is not None
        score = partial(self.score, threshold=current.threshold, rank=current.rank)
        report, bounds = current.reports[0], self.problem.bounds.copy()
        report[:FOUND] = current.bound, math.inf, 0, 0
        rng = np.random.default_rng([self.problem.options.seed, self.drawn])
        near = self.minimal * current.threshold * current.threshold
        outliers = np.empty(0, int)
        with suppress(*OUT_OF_DOMAIN):
            if current.threshold:
                outliers = np.flatnonzero(self.sizes(current.starts[:2][-1]) > current.threshold)
        for trial, bounds[START] in enumerate(current.starts):
            chosen = rng.choice(self.points, self.minimal, False)
            if guided := trial & 2 and len(outliers):
                first = rng.choice(outliers, min((self.minimal + 1) // 2, guided), False).tolist()
                chosen = np.array([*dict.fromkeys(first + chosen.tolist())][: self.minimal])
            with suppress(*OUT_OF_DOMAIN):
                solution = self.subsets.take(chosen).solve(HASTY, bounds)
                outcome = solution.outcome
                serves = outcome.cost < (math.inf if 0 < 2 * guided < self.points else near)
                report[USABLE] += not outcome.flags & UNDETERMINED if outcome.status == CONVERGED else serves
                if outcome.cost < (near or math.inf) and (raw := score(solution.params)[0]) < report[RAW_SCORE]:
                    report[RAW_SCORE], report[FOUND:] = raw, solution.params
        if report[RAW_SCORE] < current.bound:
            report[SCORE], report[INLIERS], edge = score(report[FOUND:])
            with suppress(*OUT_OF_DOMAIN):
                while edge and (better := score(params := self.refit(report[FOUND:], edge)))[0] < 0.999 * report[SCORE]:
                    (report[SCORE], report[INLIERS], edge), report[FOUND:] = better, params
