"""Fitting without each fold in turn, and scoring the predictions."""

from __future__ import annotations

import copy
import math
from typing import Any, NamedTuple

import numpy as np

from ..evaluate.source import CHUNK, progress_bar
from ..problem.definition import frozen
from ..problem.measurements import Data
from ..problem.objectives.catalogue import measure_for
from ..problem.objectives.squares import CHI2, SQUARES, Measure
from ..problem.ties import fill_in_ties
from ..records.layouts import UNDETERMINED
from ..records.solution import Solution
from ..records.status import CONVERGED
from ..solve.policy import solve
from ..solve.selection.folds import Folds
from ..solve.selection.refits import Refits, refits_of
from .estimate import Estimate, explained_share

OVERFIT = 2.0  # the ratio of test error to training error that a model must clearly pass to overfit


class FoldFailed(Exception):
    """Its arguments are the fold's name and its fit."""


def _fit_without(estimate: Estimate, folds: Folds, fold: int) -> Solution:
    """One fold, with all the care that `fit` takes: a search if the start fails, and its own choice of penalty."""
    problem, held_out = estimate.problem, folds.labels == fold
    (data := copy.copy(problem.data)).omit(held_out)
    fit = solve(problem._replace(data=data, source=problem.source.with_data(mask=held_out)).started_at(estimate.params))
    if fit.outcome.status != CONVERGED:
        raise FoldFailed(fold if folds.names is None else folds.names[fold], fit)
    return fit.solution


def _fit_folds(estimate: Estimate, refits: Refits) -> tuple[np.ndarray, Any]:
    """Each fold's parameters, and which parameters some fold leaves undetermined."""
    problem, folds = refits.problem, refits.folds
    shape = folds.number, len(estimate.params)
    params, flags = np.empty(shape), np.zeros(shape, np.int8)
    doubtful, done = np.ones(folds.number, bool), 0
    # A ridge determines its parameters, and the flags cost an inverse.
    settings = problem.settings._replace(with_errors=not problem.settings.ridge)
    with progress_bar(bool(problem.options.progress), total=folds.number, unit=" folds") as show:
        # A strength that was chosen on all the points has seen the test points, so each fold chooses again.
        for outcomes in () if problem.options.validated else refits.solve(settings, estimate.params):
            fill_in_ties(problem.options.ties, outcomes)
            part = slice(done, done := done + len(outcomes))
            params[part], flags[part] = outcomes["params"], outcomes["flag"]
            lost = outcomes["flags"] & ~estimate.solution.outcome.flags & UNDETERMINED != 0
            doubtful[part] = (outcomes["status"] != CONVERGED) | (lost & (not problem.linear))
            show(done)
        for fold in np.flatnonzero(doubtful).tolist():
            refit = _fit_without(estimate, folds, fold)
            params[fold], flags[fold] = refit.params, refit.flag
            show(max(done, fold + 1))
    return params, (flags & UNDETERMINED).any(axis=0)


def _relative_stderr(losses: np.ndarray, sizes: np.ndarray) -> float:
    """The standard error that the folds' scatter gives the mean loss of a test point, as a share of it."""
    mean = losses.sum() / sizes.sum()
    if len(sizes) == 1 or not 0 < mean < math.inf:
        return 0.0
    return math.sqrt(sizes @ (losses / sizes / mean - 1) ** 2 / sizes.sum() / (len(sizes) - 1))


def _spreads(data: Data, folds: Folds) -> tuple[np.ndarray, float]:
    """The χ² of the best constant on both sides of each fold, and the size of a residual that is only rounding."""
    sigma, omitted, groups = data.errors(), folds.omitted, folds.number + 1
    # Moments about a typical value do not cancel, whatever the offset of y.
    some = data.y if omitted is None else data.y[~omitted]
    some = np.sort(some[:: len(some) // 64 + 1])
    middle, moments = float(some[len(some) // 2]), np.zeros((3, groups))
    size = max(CHUNK // 4, groups)
    for first in range(0, data.y.size, size):
        part = slice(first, first + size)
        used = slice(None) if omitted is None else ~omitted[part]
        labels, offsets = folds.labels[part][used].astype(np.intp), np.subtract(data.y[part][used], middle, dtype=float)
        weighted = offsets
        if sigma is not None:
            weights = np.asarray(sigma[part][used], float) ** -2
            moments[0] += np.bincount(labels, weights, groups)
            weighted = weights * offsets
        moments[1] += np.bincount(labels, weighted, groups)
        moments[2] += np.bincount(labels, weighted * offsets, groups)
    if sigma is None:
        moments[0] = [*folds.sizes, folds.used - folds.sizes.sum()]
    others = np.cumsum(moments[:, :0:-1], axis=1)[:, ::-1].copy()
    others[:, 1:] += np.cumsum(moments[:, :-2], axis=1)
    mass, total, squares = np.stack([others, moments[:, :-1]], axis=1)
    spreads = squares - total * (total / mass)
    mass_of_all, _, squares_of_all = moments.sum(axis=1) / folds.used
    rounding = 1e-14 * abs(middle) * mass_of_all**0.5 + 1e-9 * squares_of_all**0.5
    return np.where(spreads > 1e-14 * squares, spreads, 0.0), float(rounding)


class Scores:
    """The members of a `Validation`, and what its views need."""

    def __init__(self, estimate: Estimate, folds: Folds, measure: Measure | None = None) -> None:
        stable = estimate.stable or estimate
        problem, data = stable.problem, stable.problem.data
        measure = measure or measure_for([problem.objective], data)
        self.model_name, self.folds, self.shape, self.measure = estimate.model_name, folds, data.shape, measure.name
        sizes, free = np.array([folds.used - folds.sizes, folds.sizes]), int(problem.free.sum())
        if sizes[0].min() < free and not (estimate.ridge or estimate.lasso):
            raise ValueError(
                f"{sizes[0].min()} training points cannot determine {free} parameters; "
                "hold out fewer points, or use fewer parameters or a penalty"
            )
        refits = refits_of(problem, folds, stable.params)
        params, lost = _fit_folds(stable, refits)
        self.undetermined = estimate.names if estimate.stable and lost.any() else estimate.fit.named(lost)

        weighted = SQUARES if data.errors() is None else CHI2
        sums = {each: refits.sums(params, each) for each in {SQUARES, weighted, measure}}
        estimate.settle()  # the folds have left a function that keeps state at their own solutions
        spreads, rounding = _spreads(data, folds)
        self.train_rmse, self.test_rmse = frozen(np.sqrt(sums[SQUARES] / sizes))
        self.train_r2, self.test_r2 = frozen(explained_share(sums[weighted], spreads))

        losses, root = sums[measure], 1 / measure.power
        self.errors = (losses / sizes) ** root  # of each fold's training points and test points
        self.train_error, self.test_error = ((losses.sum(axis=1) / sizes.sum(axis=1)) ** root).tolist()
        relative = _relative_stderr(losses[1], folds.sizes)
        self.test_error_stderr = self.test_error * ((1 + relative) ** root - 1) if relative else 0.0
        self.rounding, margin = measure.rounding or rounding, min(self.test_error_stderr, self.test_error / 2)
        self.overfit = self.test_error > max(OVERFIT * self.train_error + margin, self.rounding)


class Ranking(NamedTuple):
    """Several models, by key."""

    rows: dict[Any, Any]  # a `Comparison`'s
    validated: dict[Any, Scores]  # of those that did not fail

    @property
    def limit(self) -> float:
        """The lowest test error plus its standard error."""
        lowest = min(self.validated.values(), key=lambda scores: scores.test_error)
        return max(lowest.test_error + lowest.test_error_stderr, lowest.rounding)

    @property
    def best(self) -> Any:
        """The key of the model with the fewest parameters within one standard error of the lowest test error.

        None if every model failed.
        """
        close = [key for key, scores in self.validated.items() if scores.test_error <= self.limit]
        return min(close, key=lambda key: (self.rows[key].parameters, self.rows[key].test_error), default=None)
