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
from ...records.layouts import LOWER, MASK, TRUNCATED, Queue
from ...records.settings import Settings
from ...records.solution import Solution, started_at
from ...records.trial_round import FOUND, LINEAR_TOLERANCE, MINIMAL_STEPS, MINIMAL_TOLERANCE, PER_PARAMETER, Trials
from ..callbacks import OUT_OF_DOMAIN
from .hooks import Hooks
from .subsets import Subsets

# Trials, of which the best is refined. A trimmed score has more minima than a truncated one.
TRUNCATED_PIECE, TRIMMED_PIECE = 32, 16
CURVE_PIECE = 8  # the same for a curve, whose trials are slow enough for threads to share even the first round
FEWEST = 64  # usable trials of a curve, however many inliers it has
BANDS = (10, 3, 1)  # in thresholds
FLAT_SAMPLES = 4  # clean samples of a curve for each one that tells, since many lie where it is flat
FIT_EFFORT = 1000  # points, whose scoring takes as long as the fit of a minimal sample
THREADS_PAY = 300_000  # effort of a round
LONGEST_ROUND = 200_000_000  # effort between two looks at Ctrl-C
MINIMAL = Settings(tolerance=MINIMAL_TOLERANCE, max_iterations=MINIMAL_STEPS)
HASTY = MINIMAL._replace(max_iterations=10)  # for a model that was not compiled
ONE_STEP = MINIMAL._replace(tolerance=LINEAR_TOLERANCE)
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
    return source.solve(settings, started_at(params, problem.bounds))


class Best(NamedTuple):
    params: np.ndarray
    score: float
    inliers: int


@lru_cache(maxsize=16)
def _shuffled(points: int, size: int) -> np.ndarray:
    return np.random.default_rng(0).permutation(sample_indices(points, size) if size < points else points)


class Sampler:
    """Trials on at most ``size`` of the points in use, which ``source`` holds."""

    def __init__(
        self, problem: Problem, size: int, starts: np.ndarray, masked: bool = False, refining: Settings = REFINING
    ) -> None:
        """``masked`` gives a model that was not compiled all the points in every trial. ``refining`` is for one too."""
        source: Any = problem.source
        self.problem, self.starts = problem, starts
        self.minimal = sum(map(operator.lt, *problem.bounds[LOWER:].tolist()))
        self.drawn, self.usable = 0, 0.0
        used = None
        if source.columns[MASK] is not None or problem.settings.omit_nan:
            weights = (table[WEIGHT] != 0 for table in source.tables(problem.settings, starts[0]))
            used = np.flatnonzero(np.concatenate(list(weights)))
        self.total = source.points if used is None else len(used)
        self.points = min(self.total, max(size, PER_PARAMETER * self.minimal))
        self.source: Source = source
        self.subsets: Subsets | None = None
        self.hooks: Hooks | None = None
        if not isinstance(source, CompiledSource):
            self._take_plain(source, np.arange(self.total) if used is None else used, masked, refining)
        elif self.total:
            index = _shuffled(self.total, self.points)
            self.source = self._scored = source.take(index if used is None else used[index])
            self._effort: float = (self.points + FIT_EFFORT) * source.effort

    def _take_plain(self, source: Any, used: np.ndarray, masked: bool, refining: Settings) -> None:
        problem, start = self.problem, self.starts[0]
        check_values(problem.data, problem.settings)  # a compiled refinement does this in passing
        # A second probe shows what a start of zero hides.
        probes = [] if masked else [start, np.clip(start * 1.01 + 0.03 * (start == 0), *problem.bounds[LOWER:])]
        subsets = self.subsets = Subsets(source, used, probes, self.minimal)
        if subsets.cut is None:
            self.points = self.total
        elif self.points < self.total:
            self.source = subsets.narrow(_shuffled(self.total, self.points))

        def fit_sample(start: np.ndarray, chosen: np.ndarray) -> Solution:
            return subsets.take(chosen).solve(HASTY, started_at(start, problem.bounds))

        def refine(start: np.ndarray, threshold: float) -> Solution:
            scale = threshold if refining.scale else 0.0
            settings = refining._replace(scale=scale, omit_nan=problem.settings.omit_nan)
            return self.source.solve(settings, started_at(start, problem.bounds))

        self.hooks = Hooks(source.count, self.points, self.sizes, fit_sample, refine)
        self._scored, self._effort = self.hooks.stand_in, math.inf  # so that a round is one piece, in this thread

    def sizes(self, params: np.ndarray) -> np.ndarray:
        """The absolute residuals of the points, NaN as the largest."""
        table = self.source.table(self.problem.settings, params)
        return np.fmin(abs(table[RESIDUAL]), np.inf)[table[WEIGHT] != 0]

    def refit(self, params: np.ndarray, threshold: float) -> np.ndarray:
        return refit(self.source, self.problem, params, threshold).params

    def needed(self, inliers: float, confidence: float) -> float:
        clean = trials_needed(inliers, self.points, self.minimal, confidence)
        return clean if self.problem.linear else FLAT_SAMPLES * clean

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
            return min(best, self.judge(params, threshold), key=operator.attrgetter("score"))
        return best

    def _run_round(self, trials: Trials, number: int, piece: int, best: Best | None) -> np.ndarray:
        """That many trials. Returns a report for each piece of them."""
        starts, reports = self._starts_of(number, best), np.empty((-(-number // piece), FOUND + self.source.count))
        trials.first, trials.starts, trials.reports = self.drawn, address(starts), address(reports)
        queue = Queue(0, len(reports), piece, number)
        threads = self.problem.source.threads if number * self._effort >= THREADS_PAY else 1
        run = partial(drain, queue, "run_trials", (addressof(trials), addressof(queue)), threads)
        if self.hooks:
            self.hooks.serve(trials, run)
        else:
            run()
        self.drawn += number
        return reports

    def trials(self, threshold: float, rank: int) -> Trials:
        scored, linear = self._scored, self.problem.linear
        job = scored.job(ONE_STEP if linear else MINIMAL, linear=linear, bounds=address(self.problem.bounds))
        trials = Trials(job=addressof(job), refining=(refining := prepare(REFINING)).address, held=(job, refining))
        trials.values = scored.program.kernel("values") if scored.variant == "full" else job.model
        trials.solver, trials.minimal, trials.seed = (
            entry_address("solve_rows"),
            self.minimal,
            self.problem.options.seed,
        )
        trials.threshold, trials.rank = threshold, rank
        return trials

    def _rounds(self, trials: Trials, limit: int, needed: float, confidence: float, best: Best | None) -> Best | None:
        """Rounds grow, so that later ones gain from an improvement. Degenerate samples do not count."""
        linear, threshold, bound, drawn, usable = self.problem.linear, trials.threshold, math.inf, 0, 0.0
        first = TRUNCATED_PIECE if threshold else TRIMMED_PIECE
        piece = first if linear or self.hooks else CURVE_PIECE
        # The curve through a noisy sample misses a few inliers, so one that is nearly the best is refined too.
        slack, fewest = (0.0, 0) if linear else (self.minimal / self.points, FEWEST)
        while usable < needed and drawn < limit:
            growth = math.inf if linear and not threshold else max(drawn, first)
            wanted = min(needed - usable, growth, LONGEST_ROUND / self._effort, limit - drawn)
            number, trials.bound = min(piece * max(math.ceil(wanted / piece), 1), limit - drawn), bound + slack
            reports = self._run_round(trials, number, piece, best)
            drawn += number
            for row, (raw, score, inliers, count) in enumerate(reports[:, :FOUND].tolist()):
                usable, bound = usable + count, min(bound, raw) if threshold else bound
                if score < (best.score if best else math.inf):
                    best = Best(reports[row, FOUND:], score, int(inliers))
            if threshold:
                needed = max(self.needed(best.inliers, confidence), fewest) if best else math.inf
        self.usable += usable
        return None if math.isnan(usable) else best

    def search(self, limit: int, confidence: float, threshold: float, best: Best | None = None) -> Best | None:
        """The best of at most ``limit`` trials, by the truncated square."""
        best = self._rounds(self.trials(threshold, 0), limit, TRUNCATED_PIECE, confidence, best)
        return self._loosen(best, threshold) if best and not self.problem.linear else best

    def trim(self, limit: int, confidence: float, rank: int, least: int = 0) -> Best | None:
        """The same by the ``rank`` smallest squares, and of at least ``least`` usable trials."""
        return self._rounds(self.trials(0.0, rank), limit, max(self.needed(rank, confidence), least), confidence, None)

    def judge(self, params: np.ndarray, threshold: float) -> Best:
        """With the truncated score, as the kernel gives it."""
        sizes = self.sizes(params)
        ratios = np.minimum(sizes, threshold) / threshold
        return Best(params, float(np.mean(ratios * ratios)), int(np.count_nonzero(sizes <= threshold)))
