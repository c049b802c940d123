"""A batch with no start. A few rows are searched; the others try what those found, and only then more."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ...backends.batch_problem import BatchProblem
from ...problem.objectives.catalogue import objective_of
from ...records.layouts import INPUTS, LOWER, MASK, OBSERVED, SIGMA, SQUARED, START, UPPER
from ...records.status import CONVERGED, INVALID_DATA, INVALID_START, SKIPPED, TOO_FEW_POINTS
from ..single_row import solve_alone
from ..verdict import costs_of, is_significant, is_sound
from .candidates import Drawer
from .roles import bits, structure_of
from .rounds import SCREENING, naturally, pitch_of, screen
from .sample import Sample, smoothness

PILOTS = 12
POOLS = (48, 400)  # the numbers of random candidates that doubtful rows go on to try
POINTS_AT_ONCE = 1 << 19
HOPELESS = (SKIPPED, INVALID_DATA, INVALID_START, TOO_FEW_POINTS)


class RowSearch:
    def __init__(self, problem: BatchProblem, wanted: np.ndarray) -> None:
        """``wanted`` are the rows to fit."""
        self.problem, self.settings, self.count = problem, problem.options.settings, len(problem.names)
        self.robust = self.settings.robust
        self.missing = list(problem.parameters.missing)
        self.structure = structure_of(problem.source(wanted[:1]).program, problem.parameters.free)
        self.screening = SCREENING._replace(
            loss=SQUARED if self.robust else self.settings.loss, omit_nan=self.settings.omit_nan
        )
        # Places that no period of an image can match.
        places = wanted[(len(wanted) * (np.arange(4 * PILOTS) * 0.6180339887 % 1)).astype(int)]
        found: list[np.ndarray] = []
        self.pilot = int(wanted[0])
        for row in places.tolist():
            outcome = solve_alone(self.problem, row)
            if is_sound(outcome)[0]:
                found, self.pilot = [*found, outcome], row
            if len(found) == PILOTS:
                break
        self.found = np.concatenate(found) if found else solve_alone(self.problem, self.pilot)
        params = self.found["params"]
        distances = abs(params - np.median(params, axis=0)) / (np.ptp(params, axis=0) + 1e-300)
        self.typical = params[distances.sum(axis=1).argmin()]
        self.variance = float(np.median(self.found["variance"]))
        self.pools: dict[int, np.ndarray] = {}

    def pool(self, size: int) -> np.ndarray:
        if size not in self.pools:
            single = self.problem.row(self.pilot)
            sample, kept = Sample(single.source.in_memory(), 512), np.zeros((self.count, size), bool)
            drawn = np.empty((0, self.count))
            if sample.points > 1:
                drawer = Drawer(
                    sample, self.structure, single.bounds, np.random.default_rng([self.problem.options.seed, size])
                )
                drawn = drawer.draw(single.bounds[START], kept, np.ones(sample.points))
            drawn = np.where(bits(self.structure.linear, self.count), self.typical, drawn)
            self.pools[size] = np.concatenate([self.found["params"], drawn]) if size == POOLS[0] else drawn
        return self.pools[size]

    def aliased(self, outcomes: np.ndarray) -> np.ndarray:
        """Which fits have a frequency beyond all that the data can resolve."""
        if not self.structure.frequencies:
            return np.zeros(len(outcomes), bool)
        pitch = pitch_of(self.structure, outcomes["params"])
        return pitch > np.nanmax(pitch_of(self.structure, self.pool(POOLS[-1])), initial=-np.inf) + 0.01

    def attempt(self, rows: Any, starts: np.ndarray) -> np.ndarray:
        """The fit of each row from the start that suits it best."""
        source, row_bounds = self.problem.source(rows), np.array(self.problem.row_bounds(rows))
        best, lowest = row_bounds[:, START].copy(), np.full(len(row_bounds), np.inf)
        for start in starts:
            row_bounds[:, START, self.missing] = np.clip(
                start[self.missing], row_bounds[:, LOWER, self.missing], row_bounds[:, UPPER, self.missing]
            )
            screened = screen(source, self.structure, row_bounds, self.screening)
            better = costs_of(screened) < lowest
            best[better], lowest[better] = screened["params"][better], screened["cost"][better]
        row_bounds[:, START] = best
        return source.solve_rows(self.settings, row_bounds, batch=self.problem.batch)

    def doubt(self, rows: Any, outcomes: np.ndarray) -> np.ndarray:
        """How far each fit is from convincing: 0 if it leaves only noise, and needs its curved parts to do so."""
        source = self.problem.source(rows)
        columns = source.columns
        values = source.values_of_rows(outcomes["params"])
        residuals = columns[OBSERVED] - values
        residuals /= np.sqrt(objective_of(self.settings).variance(values)) if columns[SIGMA] is None else columns[SIGMA]
        if columns[MASK] is not None:
            residuals *= ~columns[MASK]
        if self.robust:
            residuals = np.clip(residuals, -3 * outcomes["scale"][:, None], 3 * outcomes["scale"][:, None])
        x = [column for column in columns[INPUTS:] if column is not None]
        if len(self.problem.predictors) == 1 and x and (np.diff(x[0]) < 0).any():
            residuals = np.take_along_axis(residuals, np.atleast_2d(np.argsort(x[0])), 1)
        pattern, variance = abs(smoothness(residuals)), outcomes["variance"]
        clear = outcomes["params"] ** 2 > 25 * variance[:, None] * outcomes["inverse"].diagonal(0, 1, 2)
        sound = is_sound(outcomes)
        sound &= clear[:, bits(self.structure.amplitudes, self.count)].all(axis=1) & (pattern < 3.5)
        sound &= self.robust | is_significant(outcomes)
        # Few points cannot show a pattern, but a misfit then stands out from the other rows' noise.
        sound &= (source.points > 60) | (variance < 4 * self.variance)
        sound |= outcomes["squares"] <= 1e-22 * outcomes["spread"]
        doubt = np.where(sound | np.isin(outcomes["status"], HOPELESS), 0.0, 1 + np.nan_to_num(pattern))
        return np.where(self.aliased(outcomes), np.inf, doubt)

    def _take_better(self, outcomes: np.ndarray, places: np.ndarray, new: np.ndarray) -> bool:
        """Returns whether any gain is more than noise would give."""
        old = outcomes[places]
        estimated = self.robust and not self.settings.scale
        before, after = (each["scale"] ** 2 * each["used"] if estimated else costs_of(each) for each in (old, new))
        gain = (before - after) / (after / new["used"] + 1e-300)
        flawed = ~is_sound(old) | self.aliased(old)
        better = (new["status"] == CONVERGED) & ~(gain <= np.where(flawed, -0.01, 1e-4))
        outcomes[places[better]] = new[better]
        return bool((better & (~(gain < 12) | self.aliased(old))).any())

    def solve(self, rows: np.ndarray) -> np.ndarray:
        outcomes = self.attempt(rows, self.typical[None])
        doubt = self.doubt(rows, outcomes)
        stages: list[Callable[[np.ndarray], np.ndarray]] = [
            *(lambda some, size=size: self.attempt(some, self.pool(size)) for size in POOLS),  # type: ignore[misc]
            lambda some: np.concatenate([solve_alone(self.problem, row) for row in some.tolist()]),
        ]
        for stage, size in zip(stages, (len(rows), 1024, 24), strict=True):
            # The most doubtful go first, and a stage ends when it no longer helps: the rest are noise.
            order = np.argsort(-doubt, kind="stable")[: np.count_nonzero(doubt)]
            for places in (order[first : first + size] for first in range(0, len(order), size)):
                helped = self._take_better(outcomes, places, stage(rows[places]))
                doubt[places] = self.doubt(rows[places], outcomes[places])
                if not helped:
                    break
        if self.structure.phases:
            source, row_bounds = self.problem.source(rows), np.array(self.problem.row_bounds(rows))
            fitted, guessed = np.flatnonzero(outcomes["status"] == CONVERGED), row_bounds[0, 0].copy()
            row_bounds[fitted, START] = outcomes["params"][fitted]
            row_bounds[:, START] = naturally(source, self.structure, row_bounds, self.screening, guessed, self.missing)
            outcomes[fitted] = source.solve_rows(self.settings, row_bounds)[fitted]
        return outcomes


def search_rows(problem: BatchProblem, wanted: np.ndarray, outcomes: np.ndarray, show: Callable[[int], Any]) -> None:
    size = max(POINTS_AT_ONCE // max(problem.layout.points, 32), 1)
    with np.errstate(all="ignore"):
        search = RowSearch(problem, wanted)
        for first in range(0, len(wanted), size):
            rows = wanted[first : first + size]
            outcomes[rows] = search.solve(rows)
            show(int(rows[-1]) + 1)
