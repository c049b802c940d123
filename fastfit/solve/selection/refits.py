"""Fitting without each fold in turn, and summing the losses of those fits."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ...backends.local import MANY_POINTS, CompiledSource
from ...problem.definition import Problem
from ...problem.objectives.squares import CHI2, SQUARES, Measure
from ...records.layouts import LOWER, SIGMA, SQUARED, START, UPPER
from ...records.settings import Settings
from ..linear import bounds_of_powers, constrained_fit
from .folds import Folds
from .reduction import Batch, reduce_folds, triangle_of

BATCH_POINTS = 1 << 18  # folds times points that are handled at once
LARGEST_SCALE = 1e100  # of high powers of a huge x, so that the strengths are floats


class Scales(NamedTuple):
    """Of the penalised parameters, once the others have made up for them."""

    largest: float  # singular value of their Jacobian
    smallest: float
    pull: float  # the largest slope of χ² where they are zero
    noise: float


def _split_sums(losses: np.ndarray, held_out: np.ndarray) -> np.ndarray:
    """Each side is summed by itself: the training loss may be lost in the rounding of the whole."""
    return np.array([np.where(held_out, 0, losses).sum(axis=1), np.where(held_out, losses, 0).sum(axis=1)])


class Refits:
    """Any model, on the data themselves. Folds are masks, so the model always sees all of x."""

    def __init__(self, problem: Problem, folds: Folds, center: np.ndarray) -> None:
        self.problem, self.folds, self.center = problem, folds, np.array(center)

    def _masks(self, step: int) -> Iterator[tuple[slice, np.ndarray]]:
        numbers = np.arange(self.folds.number, dtype=self.folds.labels.dtype)
        for first in range(0, len(numbers), step):
            part = slice(first, first + step)
            yield part, self.folds.labels == numbers[part, None]

    def rows(self) -> np.ndarray:
        """A few rows that stand for the weighted Jacobian and residuals of all the points, at the center."""
        tables = self.problem.source.tables(self.problem.settings, self.center, True)
        return np.concatenate([triangle_of(table[: len(self.center) + 1].T) for table in tables])

    def scales(self) -> Scales | None:
        """From the model linearised at the start. None if the parameters have no effect there."""
        problem, rows, used = self.problem, self.rows(), self.folds.used
        penalized = problem.free & np.array(problem.settings.penalized)
        slopes, others = rows[:, :-1][:, penalized], rows[:, :-1][:, problem.free & ~penalized]
        # The triangle's lower corner is what the parameters without a penalty cannot make up for.
        system = np.column_stack([others, slopes, rows[:, -1] + slopes @ self.center[penalized]])
        skipped = others.shape[1]
        corner = np.asarray(np.linalg.qr(system, mode="r"))[skipped:, skipped:]
        if not np.isfinite(corner).all() or not corner[:, :-1].any():
            return None
        pivots = abs(corner[:, :-1].diagonal())
        rank = min(int(np.sum(pivots > 1e-13 * np.linalg.norm(slopes, axis=0)[: len(pivots)])), used - skipped)
        singular = np.linalg.svd(corner[:, :-1], compute_uv=False)[: max(rank, 1)]
        largest, smallest = singular[0], max(singular[-1], 1e-30 * singular[0])
        pull = 2 * abs(corner[:, -1] @ corner[:, :-1]).max() or largest
        dof = used - skipped - rank
        noise = np.linalg.norm(corner[rank:, -1]) / math.sqrt(dof) if dof > 0 else math.inf
        return Scales(largest, smallest, pull, noise)

    def prepare_for_many(self) -> None:
        """Do whatever makes repeated solves quicker."""

    def _solved(self, settings: Settings, row_bounds: np.ndarray) -> Iterator[np.ndarray]:
        source = self.problem.source
        for part, masks in self._masks(BATCH_POINTS // source.points if source.points <= MANY_POINTS else 1):
            yield source.solve_each(settings, row_bounds[part], self.problem.linear, mask=masks)

    def solve(self, settings: Settings, starts: np.ndarray) -> Iterator[np.ndarray]:
        """The outcomes of consecutive folds, from one start or a start for each."""
        row_bounds = np.repeat(self.problem.bounds[None], self.folds.number, axis=0)
        np.copyto(row_bounds[:, START], starts, where=self.problem.free)
        return self._solved(settings, row_bounds)

    def sums(self, params: np.ndarray, measure: Measure) -> np.ndarray:
        """For each fold's parameters, the sums of the losses of its training points and of its test points."""
        model, data, omitted = self.problem.source.unweighted(), self.problem.data, self.folds.omitted
        sums, sigma = np.empty((2, len(params))), data.errors()
        with np.errstate(all="ignore"):
            for part, masks in self._masks(BATCH_POINTS // model.points + 1):
                losses = measure.loss(data.y, model.values_of_rows(params[part]), sigma)
                sums[:, part] = _split_sums(losses if omitted is None else np.where(omitted, 0, losses), masks)
        return np.where(np.isnan(sums), np.inf, sums)


class ReducedRefits(Refits):
    """Linear least squares, on a few rows that stand for each fold. The data are read once."""

    def __init__(self, problem: Problem, folds: Folds, center: np.ndarray, source: CompiledSource) -> None:
        super().__init__(problem, folds, center)
        self.source, self.compact = source, list[CompiledSource]()
        self.weighted = reduce_folds(source, problem.settings, self.center, folds)

    @cached_property
    def unweighted(self) -> list[Batch]:
        if self.source.columns[SIGMA] is None:
            return self.weighted
        return reduce_folds(self.source.with_column(SIGMA, None), self.problem.settings, self.center, self.folds)

    def rows(self) -> np.ndarray:
        return self.weighted[0].columns.T

    def prepare_for_many(self) -> None:
        self.compact = [batch.compact_source(self.center) for batch in self.weighted]

    def _solved(self, settings: Settings, row_bounds: np.ndarray) -> Iterator[np.ndarray]:
        sources = self.compact or (batch.source(self.center) for batch in self.weighted)
        for batch, source in zip(self.weighted, sources, strict=True):
            source.threads = self.source.threads
            yield source.solve_rows(settings, row_bounds[batch.folds], True)

    def sums(self, params: np.ndarray, measure: Measure) -> np.ndarray:
        if measure not in (CHI2, SQUARES):
            return super().sums(params, measure)
        sums = np.empty((2, len(params)))
        for batch in self.weighted if measure is CHI2 else self.unweighted:
            residuals = batch.columns[-1] - (params[batch.folds] - self.center) @ batch.columns[:-1]
            sums[:, batch.folds] = _split_sums(residuals**2, batch.held_out)
        return sums


class SeriesRefits(Refits):
    """The twin of a constrained polynomial. Its parameters are those of the series."""

    def __init__(self, problem: Problem, folds: Folds, center: np.ndarray, bounds: np.ndarray) -> None:
        super().__init__(problem, folds, center)
        self.bounds = bounds
        self.row_bounds = np.repeat(bounds[None], folds.number, axis=0)  # each starts at its fold's last fit
        self.fits: list[Any] = []

    def scales(self) -> Scales:
        """Floats would lose the smallest singular value beside the largest."""
        fit, bounds = constrained_fit(self.problem), self.bounds
        triangle, inverse, pull, chi2 = fit.corner(self.problem.settings, bounds)
        dof = fit.used - np.sum(bounds[LOWER] < bounds[UPPER])
        largest, weakest, slope = (min(float(abs(each).sum()), LARGEST_SCALE) for each in (triangle, inverse, 2 * pull))
        return Scales(largest, 1 / weakest, slope or largest, math.sqrt(chi2 / dof) if dof > 0 else math.inf)

    def _each_fit(self) -> Iterator[Any]:
        return (constrained_fit(self.problem, mask=masks[0]) for _, masks in self._masks(1))

    def prepare_for_many(self) -> None:
        self.fits = list(self._each_fit())

    def _solved(self, settings: Settings, row_bounds: np.ndarray) -> Iterator[np.ndarray]:
        for fit, bounds in zip(self.fits or self._each_fit(), self.row_bounds, strict=True):
            series, powers = fit.solve(settings, bounds)
            if settings.loss == SQUARED:  # other losses need a start whose curve survives rounding
                bounds[START] = powers.params
            yield series.as_row()


def refits_of(problem: Problem, folds: Folds, center: np.ndarray) -> Refits:
    """``center`` holds parameters at which the model is finite: the nearer to the fit, the less rounding."""
    if (bounds := bounds_of_powers(problem)) is not None:
        return SeriesRefits(problem, folds, center, bounds)
    source, settings = problem.source, problem.settings
    lasso = settings._replace(lasso=1.0) if "lasso" in problem.options.validated else settings
    sparse = source.is_sparse(lasso)  # whose fits cost less than one reduction of all the columns
    if problem.is_direct and source.pointwise and not (settings.priors or sparse):
        return ReducedRefits(problem, folds, center, problem.source.in_memory())
    return Refits(problem, folds, center)
