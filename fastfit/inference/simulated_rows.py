"""Simulated repeats of a global fit, which show the bias of its common parameters."""

from __future__ import annotations

import math
from functools import cached_property
from typing import Any

import numpy as np

from ..backends.batch_problem import BatchProblem
from ..problem.batch.row_layout import take
from ..problem.objectives.catalogue import objective_of
from ..problem.objectives.squares import Squares
from ..records.layouts import START
from ..records.settings import Settings
from ..solve.fits import BatchFit
from ..solve.shared.projection import Profile, common_bounds, minimise_common
from .repeats import MOST_POINTS, MOST_STEPS, TOLERANCE, Bias, copies_of, measure_bias, mirrored

MOST_SLOW_ROWS = 400  # of a model that is fitted a row at a time, each at some milliseconds


class SimulatedRows:
    """A `World` of some rows of a batch, each taken twice. ``row_bounds`` start at the true parameters."""

    def __init__(
        self, problem: BatchProblem, rows: np.ndarray, row_bounds: np.ndarray, common: list[int], scale: float
    ) -> None:
        rows = np.tile(rows, 2)
        self.problem, self.row_bounds = problem.chosen(rows), row_bounds[rows]
        self.common, self.scale, self.params = common, scale, self.row_bounds[0, 0, common]
        self.rows = slice(0, len(rows))

    def _values(self, problem: BatchProblem) -> np.ndarray:
        params, sources = self.row_bounds[:, START], problem.sources(np.arange(problem.layout.rows))
        values = [source.unweighted().values_of_rows(params[part]).reshape(-1) for part, source in sources]
        return np.concatenate(values).reshape(problem.y.take(self.rows).shape)

    def _simulated(self, random: np.random.Generator) -> BatchProblem:
        problem, truth, as_rows = self.problem, self._values(self.problem), self.problem.layout.column

        def noisy(objective: Squares, values: np.ndarray, errors: Any) -> np.ndarray:
            size = self.scale if errors is None else self.scale * take(errors, self.rows)
            return objective.simulate(values, mirrored(random, truth.shape), size)

        observed = noisy(objective_of(problem.options.settings), truth, problem.sigma)
        missing = ~np.isfinite(observed + problem.y.take(self.rows))
        if problem.sigma_x:
            pairs = zip(problem.predictors, problem.sigma_x, strict=True)
            moved = [as_rows(noisy(Squares(), take(x, self.rows), errors)) for x, errors in pairs]
            problem = problem.replace(predictors=moved)
            missing |= ~np.isfinite(self._values(problem))
        masks = [*problem.masks, as_rows(missing)] if missing.any() else problem.masks
        return problem.replace(y=as_rows(observed), masks=masks)

    def repeat(self, seed: int) -> SimulatedRows | None:
        problem, row_bounds, common = self._simulated(np.random.default_rng(seed)), self.row_bounds.copy(), self.common
        bounds = common_bounds(row_bounds, common)
        profile = Profile(problem, common, row_bounds, np.ones(len(row_bounds), bool))
        outcomes = profile.set_out(bounds)
        solution = minimise_common(profile, outcomes, bounds, TOLERANCE, MOST_STEPS)
        if solution is None or not solution.outcome.cost < math.inf:
            return None
        # A row that failed keeps its place, so that the next repeat gives each row the same noise.
        profile.remember(outcomes)
        row_bounds[:, START, common] = solution.params
        return SimulatedRows(problem, np.arange(len(row_bounds) // 2), row_bounds, common, self.scale)


class SharedBias:
    """Call it for the `Bias` of a global fit's common parameters. That is measured once."""

    def __init__(self, fit: BatchFit) -> None:
        self.fit = fit

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ if self.fit.problem.copied else {}  # a large batch's pickle has no rows that could ask

    def __call__(self) -> Bias | None:
        return self.bias

    @cached_property
    def bias(self) -> Bias | None:
        problem, outcomes, _, _, whole = self.fit
        assert whole is not None
        used, points = np.flatnonzero(whole.used), problem.layout.points
        settings = problem.options.settings._replace(max_iterations=Settings().max_iterations)
        problem = problem.replace(options=problem.options._replace(settings=settings, progress=False))
        row_bounds = self.fit.bounds_at_solution()
        scale = 1.0 if problem.absolute_sigma else math.sqrt(outcomes["variance"][used[0]])
        most = MOST_POINTS if problem.together else min(MOST_SLOW_ROWS * points, MOST_POINTS)
        rows = used[copies_of(len(used), points, most)]
        return measure_bias(SimulatedRows(problem, rows, row_bounds, whole.common, scale))


def with_bias(fit: BatchFit) -> BatchFit:
    """A global fit whose rows can ask for its bias. Linear least squares has none, and priors pull on purpose."""
    if fit.whole is None or fit.problem.is_direct or fit.problem.options.settings.priors:
        return fit
    return fit._replace(whole=fit.whole._replace(measure_bias=SharedBias(fit)))
