"""A graph and its options as a job that is ready for any packed numbers."""

from __future__ import annotations

import copy
import math
from ctypes import addressof
from functools import cached_property, lru_cache
from struct import Struct
from struct import error as NotNumbers
from typing import Any

import numpy as np

from ...backends.binding import source_of
from ...backends.local import LONGEST_CALL, LONGEST_WAVE, MANY_POINTS, CompiledSource, most_at_once
from ...backends.subsample import SAMPLES_PAY, allow_samples
from ...evaluate.program import program_for
from ...graph.nodes import Recipe
from ...graph.trace import Trace
from ...kernels.entries import entry
from ...problem.measurements import COPIED_BYTES
from ...problem.objectives.catalogue import objective_of
from ...problem.options import USUAL, Options
from ...records.layouts import INPUTS, SEARCHED, Job, Queue
from ...records.search_state import Search
from ...records.solution import Solution, outcome_type
from ..verdict import is_final, stands, why_searched
from .packed_fits import PackedFit
from .packing import ARRAY, REAL, is_series, packed_floats, unlabelled

ONE = Struct("d").pack
Missing = tuple[int, ...]
NO_NOTES: tuple[str, ...] | None = ()


class Route:
    """A graph and the options, ready for any numbers. x is one predictor, or a matrix of ``width`` columns."""

    def __init__(
        self, recipe: Recipe, constants: int, options: Options, free: int, width: int = 0, staged: Trace | None = None
    ) -> None:
        """The route of a ``staged`` trace holds that one's arrays."""
        count, settings, inputs, self.staged = recipe.parameters, options.settings, width or 1, staged
        if staged is None:
            columns = [np.empty(1), np.empty(1), None, *np.empty((inputs, 1))]  # y, sigma, no mask, and x
            source = CompiledSource(program_for(recipe), [], columns, [True] * inputs, 1)
        else:
            blank = np.empty(math.prod(staged.shape))
            source = source_of(staged, staged.shape, [blank, blank, None])
            source.columns[INPUTS:] = [blank] * inputs  # as float64, which is how they are packed
        program = source.program
        self.recipe, self.options, self.free, self.width, self.verified = recipe, options, free, width, program.verified
        self.constants = constants
        self.linear = options.treats_as_linear(program, free)
        self.needs_start = options.needs_start(self.linear)
        brief = LONGEST_CALL // (source.effort * max(settings.max_iterations, 1)) - 50
        self.most_points = min(
            MANY_POINTS, most_at_once(program, inputs, settings), brief, COPIED_BYTES // (8 * width + 8)
        )
        if program.integrates:  # it counts its own work
            self.most_points = min(MANY_POINTS, COPIED_BYTES // (8 * width + 8))
        self.takes_sigma = not objective_of(settings).sets_errors
        self.absolute = (options.has_absolute_errors(False), options.has_absolute_errors(True))
        self.pack, self.outcome = Struct(f"{3 * count + constants}d").pack, outcome_type(count)
        self.unbounded = [-math.inf] * count + [math.inf] * count
        self.source, self.job = source, source.job(settings, linear=self.linear)
        self.address, self.kernel = addressof(self.job), entry("solve_packed")

    @cached_property
    def look(self) -> Route:
        """The same graph, with no step to take."""
        options = USUAL._replace(settings=USUAL.settings._replace(max_iterations=0, with_errors=False))
        return Route(self.recipe, self.constants, options, (1 << self.recipe.parameters) - 1, self.width, self.staged)

    def packed(self, start: Any, rest: Any) -> bytes | None:
        """A start, then the bounds and the constants. None unless the start is that many plain numbers."""
        try:
            if type(start) is ARRAY:
                return self.pack(*start.tolist(), *rest)
            return self.pack(*start, *rest) if type(start) in (tuple, list) and type(sum(start)) in REAL else None
        except (NotNumbers, TypeError, ValueError, OverflowError):
            return None

    def _packed_sigma(self, sigma: Any, points: int) -> bytes | None:
        if not self.takes_sigma:
            return None
        return ONE(sigma) * points if type(sigma) is float else packed_floats(sigma, points)

    def fit(
        self, model: Any, names: Any, x: Any, y: Any, sigma: Any, numbers: bytes, missing: Missing = ()
    ) -> PackedFit | None:
        """``numbers`` are the packed start, bounds and constants. The starts that are ``missing`` are searched for."""
        if not (type(x) is type(y) is ARRAY) and (is_series(y) or is_series(x)):
            x, y, sigma = unlabelled(x, y, sigma)
        points = len(y) if type(y) is list or (type(y) is ARRAY and y.ndim == 1) else 0
        if not 0 < points <= self.most_points:
            return None
        x = len(x) == points and x.tobytes("F") if self.width else packed_floats(x, points)
        if not (
            x and (y := packed_floats(y, points)) and (sigma is None or (sigma := self._packed_sigma(sigma, points)))
        ):
            return None
        return self._solve(model, names, points, (x, y, sigma, numbers), missing)

    def _solve(
        self, model: Any, names: Any, points: int, packed: tuple[Any, ...], missing: Missing
    ) -> PackedFit | None:
        outcome, notes, (x, y, sigma, numbers) = self.outcome(), NO_NOTES, packed
        if not missing and self.source.program.integrates:
            if not self._integrates_in_time(points, packed, outcome):
                return None
        elif not missing:
            if points >= SAMPLES_PAY:
                allow_samples(self.job)
            self.kernel(self.address, points, x, y, sigma, numbers, addressof(outcome))
        if missing or (outcome.origin and not self.linear):
            notes = self._search(points, packed, outcome, missing)
        if notes is None or not ((plain := stands(outcome, self.linear)) or is_final(outcome, self.linear)):
            return None
        absolute = self.absolute[sigma is not None]
        fit = PackedFit(Solution(outcome), names, absolute, notes, (self, model, packed, missing))
        fit.stands = plain
        return fit

    def _integrates_in_time(self, points: int, packed: tuple[Any, ...], outcome: Any) -> bool:
        """The work on a differential equation is not known beforehand, and this thread must answer Ctrl-C."""
        job, queue = Job.from_buffer_copy(self.job), Queue(0, 1)
        job.queue, job.allowance = addressof(queue), LONGEST_WAVE  # type: ignore[assignment]
        self.kernel(addressof(job), points, *packed, addressof(outcome))
        return bool(queue.stop)

    def _search(self, points: int, packed: tuple[Any, ...], outcome: Any, missing: Missing) -> tuple[str, ...] | None:
        """The notes on how the outcome was found. None if the search must be made by the general way."""
        note = why_searched(None if missing else outcome)
        searches, judges, most = _searches(self, missing, packed[-1][8 * self.recipe.parameters :])
        if (missing and points > most) or entry("search_packed")(
            addressof(searches if points <= most else judges), points, *packed, addressof(outcome)
        ):
            return None
        if outcome.origin != SEARCHED:
            return NO_NOTES
        return None if self.options.settings.estimator else (note,)


@lru_cache(maxsize=256)
def _searches(route: Route, missing: Missing, numbers: bytes) -> tuple[Search, Search, int]:
    """A search, one that only judges a given start, and the most points for the first. ``numbers`` lack the start."""
    from ..search.searcher import WHOLE, brief_points, search_of

    values, count, source = np.frombuffer(numbers), route.recipe.parameters, copy.copy(route.source)
    bounds, source.constants = values[: 2 * count].reshape(2, -1)[[0, 0, 1]], values[2 * count :].tolist()
    searches, judges = (
        search_of(source, route.job, bounds, route.options, missing, route.options.settings.robust) for _ in range(2)
    )
    judges.work = 0.0
    return searches, judges, 0 if source.program.integrates else min(WHOLE, brief_points(searches, source.effort))
