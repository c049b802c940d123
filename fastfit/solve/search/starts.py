"""One problem's search: for a start, or for a better one than it has."""

from __future__ import annotations

import copy
import ctypes
from collections.abc import Callable
from ctypes import addressof
from typing import Any

import numpy as np

from ...backends.local import CompiledSource
from ...backends.queues import drain
from ...evaluate.source import sample_indices
from ...kernels.entries import address, entry
from ...problem.definition import Problem
from ...records.layouts import SEARCHED, Job, Queue, SettingsRecord
from ...records.search_state import PITCH, POOL, WORK, Search
from ...records.settings import Settings
from ...records.solution import Solution, held_at, outcome_dtype, outcome_words
from ...records.status import CONVERGED, NO_START, NOT_FINITE
from ..callbacks import OUT_OF_DOMAIN, answering, floats_at
from ..fits import Fit
from ..verdict import is_significant, why_searched
from .blind import PLAIN_PASSES, PLAIN_SHARE, PlainModel, stand_in_for
from .sample import samples_of
from .searcher import blind_draws, brief_points, curable_statuses, new_search, search_of

CONFIRMING_POINTS = 4001  # other than a sample's, in which its wave must show too
PROBED = 8  # candidates around which a plain model is probed: whole vectors of them
FAR_RUNGS = 8  # over which it is probed for a wave, once a search has met none
FEWEST_STEPS = 200  # that the fit of a contender may take, however large the data


class Searcher:
    """It holds the outcome that the kernels judge and replace, and answers them where they need Python."""

    def __init__(self, problem: Problem, missing: tuple[int, ...], robust: bool, first: Solution | None = None) -> None:
        self.problem, self.missing, self.robust, count = problem, missing, robust, len(problem.names)
        self.solution = copy.copy(first) if first else Solution.blank(count)
        self.pool = np.zeros(POOL + 1, outcome_dtype(count))
        whole = problem.source.in_memory()
        self.plain = PlainModel(problem) if whole is None else None
        self.whole: CompiledSource = stand_in_for(problem) if whole is None else whole
        self.search: Any = None
        self.refusal = ""  # the last that the model raised

    def open(self, sample: CompiledSource, drawing: bool = True) -> None:
        """Begin a search of these points, which goes on from what the last one found."""
        problem, last, self.sample = self.problem, self.search or Search(), sample
        self.job = sample.job(
            problem.settings, bounds=address(problem.bounds), outcomes=addressof(self.solution.outcome)
        )
        if self.plain is None:
            self.search = search_of(sample, self.job, problem.bounds, problem.options, self.missing, self.robust)
        else:
            guessed = sum(1 << j for j in range(sample.count) if problem.start_given or j not in self.missing)
            draws = blind_draws(self.plain.probed, len(sample.checked), problem.bounds, guessed, drawing)
            self.job.symmetries = addressof(self.plain.anatomy)  # type: ignore[assignment]
            self.search = new_search(draws, self.job, 1, problem.options, self.missing, self.robust)
            self.search.work, self.search.share = PLAIN_PASSES * sample.points, PLAIN_SHARE
        self.search.start_given &= problem.start_given
        self.search.pool, self.search.found, self.search.confirmed = address(self.pool), last.found, last.confirmed

    def run(self, kernel: str, *arguments: int) -> int:
        """A plain model is called on this thread. A long search of a compiled one leaves it free for Ctrl-C."""
        search = self.search
        if self.plain is not None:
            with (
                np.errstate(all="ignore"),
                answering(self._solve, self._tabulate) as (search.solve_hook, search.table_hook),
            ):
                return int(entry(kernel)(addressof(search), *arguments))
        if self.sample.points <= brief_points(search, self.sample.effort) or search.finish_hook:
            return int(entry(kernel)(addressof(search), *arguments))
        self.job.queue = addressof(queue := Queue(0, 1, 1, 1))  # type: ignore[assignment]
        drain(queue, kernel, (addressof(search), *arguments), 1, lambda: None)
        self.job.queue = 0  # type: ignore[assignment]
        return 0

    def _answer(self, solve: Callable[[Settings, np.ndarray], Solution]) -> int:
        """Write the outcome of each row of the job that the kernel asks about."""
        job: Any = Job.from_address(self.search.asked)
        record, count = SettingsRecord.from_address(job.settings), job.count
        settings = Settings(
            **{name: getattr(record, name) for name in ("loss", "scale", "tolerance", "max_iterations", "with_errors")}
        )
        for row in range(self.search.rows):
            (solution := Solution.blank(count)).outcome.status = NOT_FINITE
            try:
                solution = solve(settings, floats_at(job.bounds + row * job.bounds_stride, 3 * count).reshape(3, count))
            except OUT_OF_DOMAIN as error:
                self.refusal = repr(error)
            finally:
                size = 8 * outcome_words(count, settings.with_errors)
                ctypes.memmove(job.outcomes + row * job.outcome_stride, addressof(solution.outcome), size)
        return CONVERGED

    def _solve(self, _: int) -> int:
        assert self.plain is not None
        job: Any = Job.from_address(self.search.asked)
        if self.plain.allowance.is_spent:
            self.search.work = 0.0
        return self._answer(self.plain.screen if job.settings == self.search.screening else self.plain.solve)

    def _tabulate(self, _: int) -> int:
        assert self.plain is not None
        table, places = self.search.table, self.search.places
        rows = np.ctypeslib.as_array((ctypes.c_double * table.stride * table.height).from_address(table.address))
        index = np.array((ctypes.c_int64 * places.size).from_address(places.address))
        rows[:, : places.size] = self.plain.table(floats_at(self.search.asked, table.height - 1), index)
        return CONVERGED

    def _finish(self, _: int) -> int:
        source, settings = self.problem.source, self.problem.settings
        if self.plain is None and not (self.problem.options.limited or settings.method):
            affordable = max(WORK // (source.points * self.whole.effort), FEWEST_STEPS)
            settings = settings._replace(max_iterations=min(settings.max_iterations, affordable))
        return self._answer(lambda _, bounds: source.solve(settings, bounds, near=True))

    def _holds_elsewhere(self) -> bool:
        """Whether a wave shows in other points too. A sample with runs of neighbours has faint aliases."""
        others = self.whole.take(sample_indices(self.whole.points, CONFIRMING_POINTS))
        settings = Settings(max_iterations=0, omit_nan=True)
        return bool(is_significant(others.solve(settings, held_at(self.pool["params"][0])).outcome))

    def candidates(self, number: int, otherwise: np.ndarray) -> np.ndarray:
        """Random starts, for the sample that is open. All are ``otherwise`` if its points cannot be fitted."""
        starts = np.tile(otherwise, (number, 1))
        self.run("draw_starts", number, address(starts))
        return starts

    def _explore_plainly(self, plain: PlainModel) -> None:
        """Roles do not show everywhere: a peak may lie outside the data, and a wave be too slow to count.

        So the model is probed at the given start's fit, to judge that; then at random; and at last far afield.
        """
        start = self.problem.start
        if not self.missing:
            plain.probe([self.solution.params.copy()])
            self.open(self.whole, drawing=False)
            if self.run("explore", 0):
                return
        self.open(self.whole)
        plain.probe([start, *self.candidates(PROBED, start)])
        plain.find_scaling()
        if self.missing:  # the model may be slow, and the plain start good enough
            self.pool["params"][0], self.search.found = start, 1
        self.open(self.whole)
        self.run("explore", 0)
        if self.search.found and not plain.probed.pitches:
            plain.probe([start, self.pool["params"][0].copy()], FAR_RUNGS)
            if plain.probed.pitches:  # what was drawn without knowing that may be an alias
                self.search.found = 0
                self.open(self.whole)
                self.run("explore", 0)

    def explore(self) -> None:
        """On larger and larger samples, until a fit convinces or more points bring nothing."""
        if self.plain:
            return self._explore_plainly(self.plain)
        for level, (sample, band) in enumerate(samples_of(self.whole)):
            self.open(sample)
            search, whole = self.search, sample is self.whole
            search.patient, search.band = whole or level == 1, band
            self.run("explore", 0)
            waves = level and not whole and search.found and any(search.held[0].roles[PITCH])
            if search.settled and (not waves or self._holds_elsewhere()):
                break

    def find(self) -> Solution:
        self.explore()
        if self.sample is self.problem.source:
            self.run("adopt_best", 0)
        else:
            with answering(self._finish) as (self.search.finish_hook,):
                self.run("adopt_best", 0)
        return self.solution

    def remarks(self) -> tuple[str, ...]:
        search, best, rival = self.search, self.pool[0], self.pool[self.search.rival]
        if self.solution.outcome.status == NO_START and self.refusal:
            return (f"the model raised {self.refusal}",)
        if search.exhausted:
            return ("it reached its limit of work, so a better fit may exist: give p0",)
        if self.solution.outcome.status == NO_START:
            return ()
        if self.solution.outcome.status != CONVERGED and not self.problem.options.limited:
            return ("give p0",)
        if not search.rival or self.sample is not self.whole:
            return ()
        values = ", ".join(
            f"{name}={value:.4g}" for name, value in zip(self.problem.names, rival["params"], strict=True)
        )
        worse = (rival["cost"] - best["cost"]) / best["variance"]
        return (f"a different solution fits about as well (Δχ² = {worse:.2g}): {values}",)


def fit_by_search(problem: Problem) -> Fit:
    searcher = Searcher(problem, problem.missing, problem.objective.robust)
    return Fit(problem, searcher.find(), (why_searched(None), *searcher.remarks()))


def rescue(first: Fit) -> Fit:
    """A better fit than the doubtful one from the given start, if that described nothing and a search finds one."""
    problem = first.problem
    if not curable_statuses(problem.options) >> first.outcome.status & 1:
        return first
    searcher = Searcher(problem, (), problem.objective.robust, first.solution)
    if (found := searcher.find()).outcome.origin != SEARCHED:
        return first
    return Fit(problem, found, (why_searched(first.outcome), *searcher.remarks()))
