"""What stands in for the search's kernels when the model has no graph."""

from __future__ import annotations

import copy
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import numpy as np

from ...backends.local import CompiledSource
from ...backends.tabulated import TabulatedSource
from ...evaluate.differences import new_table
from ...evaluate.plain import restore_signs
from ...evaluate.program import new_anatomy, table_program
from ...evaluate.source import Source, free_mask
from ...graph.parts import indices_of
from ...problem.definition import Problem
from ...problem.measurements import rows_of
from ...records.layouts import INPUTS, LOWER, MASK, OBSERVED, SIGMA, START, Anatomy
from ...records.settings import Settings
from ...records.solution import Solution, started_at
from ...records.status import CONVERGED
from ..callbacks import OUT_OF_DOMAIN
from .allowance import Allowance, TooLong
from .probes import Probe
from .probing import Probed, read_probes
from .unit_law import Scaling, scaling_of

PLAIN_SHARE = 1.5  # on the size of a round, since more of its candidates are wasted
PLAIN_PASSES = 20_000  # that a search may take, each with a call for every parameter: the model may be slow
SMALLEST_SCREENED = 1e-10  # singular value of the linear parameters' unit columns


def _predictors(problem: Problem) -> list[np.ndarray]:
    """The rows of x, or the numbers of the points if it has none."""
    points = problem.source.points
    return [np.ravel(row) for row in rows_of(problem.data.x) if row.size == points] or [np.arange(points)]


def stand_in_for(problem: Problem) -> CompiledSource:
    """The data with the predictors as the inputs, and the whole of a share. Its kernel is never called."""
    source, points, rows = problem.source, problem.source.points, _predictors(problem)
    return CompiledSource(
        table_program(source.count), [1.0], [*source.columns[:INPUTS], *rows], [True] * len(rows), points
    )


class PlainModel:
    """Its data as the kernels weigh them."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.probed, self.anatomy = problem, Probed(), Anatomy()
        source: Any = copy.copy(problem.source)
        self.source: Source = source
        self.evaluator = source.evaluator = copy.copy(source.evaluator)
        self.allowance = self.evaluator.function = Allowance(self.evaluator.function)
        with suppress(*OUT_OF_DOMAIN), np.errstate(all="ignore"):
            self.evaluator.values(problem.start)
        self.settings = Settings(omit_nan=problem.settings.omit_nan)
        self.y = np.asarray(self.source.columns[OBSERVED], float)
        self.used = np.isfinite(self.y) if (mask := self.source.columns[MASK]) is None else np.isfinite(self.y) & ~mask
        axis = np.asarray(_predictors(problem)[0], float)
        self.order = np.flatnonzero(self.used)[np.argsort(axis[self.used], kind="stable")]
        self.axis, self.probes = axis[self.order], list[Probe]()
        sigma = self.source.columns[SIGMA]
        if problem.objective.sets_errors:
            sigma = np.sqrt(problem.objective.variance(self.y) + 1)
            self.source = TabulatedSource(self.evaluator, self.source.count, [self.y, sigma, mask])
        self.weights = np.ones(len(self.order)) if sigma is None else 1 / sigma[self.order]
        self.scaling: Scaling | None = None

    def _values(self, params: np.ndarray) -> np.ndarray:
        """Weighted, of the points in use, along the axis."""
        with suppress(*OUT_OF_DOMAIN):
            return np.asarray(self.evaluator.values(params)[self.order] * self.weights)
        return np.full(len(self.order), np.nan)

    def probe(self, points: Iterable[np.ndarray], rungs: int = 1) -> None:
        """Find the roles of the parameters, and the `Anatomy`, from around these sets of them and any earlier ones."""
        with np.errstate(all="ignore"):
            self.probes += [Probe(self._values, params, self.problem.bounds, rungs) for params in points]
            self.probed = read_probes(self.probes, self.axis)
        probed, periodic = self.probed, bool(self.probed.pitches)
        scales = probed.amplitudes or (0,) * periodic
        self.anatomy = new_anatomy(self.source.count, scales, periodic, probed.phases, probed.twins)

    def find_scaling(self) -> None:
        """Unless screening solves for all that it moves, or it would move the part of a start that the caller gave."""
        with np.errstate(all="ignore"):
            scaling = scaling_of(self.probes, self.weights)
        moved = set(np.flatnonzero(scaling.powers).tolist() if scaling else ()) - set(indices_of(self.probed.linear))
        if moved and moved.issubset(self.problem.missing or moved):
            self.scaling = scaling

    def screen(self, settings: Settings, bounds: np.ndarray) -> Solution:
        """Solve for the linear parameters by a call for each. Others that mix shapes would cost as much as a polish."""
        solution, linear = Solution.blank(self.source.count), indices_of(self.probed.linear & free_mask(bounds))
        params, (lower, upper) = solution.params, bounds[LOWER:, linear]
        params[:] = bounds[START]
        params[linear] = origin = np.clip(0.0, lower, upper)
        base, y = self._values(params), self.y[self.order] * self.weights
        if self.scaling and np.isfinite(matched := self.scaling.matched(params, base, y, self.weights)).all():
            params[:] = np.clip(matched, *self.problem.bounds[LOWER:])
            params[linear] = origin
            base = self._values(params)
        residuals = y - base
        if linear and np.isfinite(base).all():
            steps = np.clip(np.where(upper > origin, upper, lower) - origin, -1.0, 1.0)
            moves = np.eye(len(params))[linear] * steps[:, None]
            columns = np.array([self._values(params + move) - base for move in moves]).T / steps
            sizes = abs(columns).max(axis=0) + 1e-300
            if np.isfinite(sizes).all():
                step = np.linalg.lstsq(columns / sizes, residuals, rcond=SMALLEST_SCREENED)[0] / sizes
                params[linear] = np.clip(origin + step, lower, upper)
                residuals = residuals - columns @ (params[linear] - origin)
        solution.outcome.cost = abs(residuals).sum() if settings.robust else residuals @ residuals
        return solution

    def solve(self, settings: Settings, bounds: np.ndarray) -> Solution:
        if self.allowance.is_spent:
            raise TooLong("the search has reached its limit of work")
        solution = self.source.solve(settings._replace(omit_nan=self.settings.omit_nan), bounds)
        if settings.with_errors and solution.outcome.status == CONVERGED:  # with the signs that were guessed
            restore_signs(self.evaluator.values, solution, self.problem.bounds)
        return solution

    def table(self, params: np.ndarray, places: np.ndarray) -> np.ndarray:
        """The weighted Jacobian and residuals, at these of the points."""
        table, sigma = new_table(len(params), len(self.y)), self.source.columns[SIGMA]
        session = self.evaluator.session(table, started_at(params, self.problem.bounds), self.used)
        try:
            table[-1] = session.values(params)
            session.slopes(params)
        except OUT_OF_DOMAIN:
            table[:] = np.nan
        table[-1] = self.y - table[-1]
        return np.asarray(table[:, places] / (1.0 if sigma is None else sigma[places]))
