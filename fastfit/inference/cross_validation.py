"""Fitting without each fold in turn, and scoring the predictions."""

from __future__ import annotations

import copy
import math
from typing import Any, NamedTuple

import numpy as np

from ..evaluate.source import progress_bar
from ..problem.objectives.squares import CHI2, SQUARES, Measure
from ..records.layouts import UNDETERMINED
from ..records.solution import Solution
from ..records.status import CONVERGED
from ..solve.policy import solve
from ..solve.selection.folds import Folds
from ..solve.selection.measures import measure_for, scatter_of
from ..solve.selection.refits import Refits, refits_of
from .estimate import Estimate, explained_share

OVERFIT = 2.0  # the ratio of test error to training error that a model must clearly pass to overfit


class Scores(NamedTuple):
    """The members of a `Validation`, and what its views need."""

    train_rmse: np.ndarray
    test_rmse: np.ndarray
    train_r2: np.ndarray
    test_r2: np.ndarray
    train_error: float
    test_error: float
    test_error_stderr: float
    measure: str
    overfit: bool
    model_name: str
    folds: Folds
    shape: tuple[int, ...]
    errors: np.ndarray  # of each fold's training points and test points, by the measure
    rounding: float
    undetermined: tuple[str, ...]  # in some fold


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
    params, flags = (
        np.empty((folds.number, len(estimate.params))),
        np.zeros((folds.number, len(estimate.params)), np.int8),
    )
    doubtful, done = np.ones(folds.number, bool), 0
    # A ridge determines its parameters, and the flags cost an inverse.
    settings = problem.settings._replace(with_errors=not problem.settings.ridge)
    with progress_bar(bool(problem.options.progress), total=folds.number, unit=" folds") as show:
        # A strength that was chosen on all the points has seen the test points, so each fold chooses again.
        for outcomes in () if problem.options.validated else refits.solve(settings, estimate.params):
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


def validate(estimate: Estimate, folds: Folds, measure: Measure | None = None) -> Scores:
    stable = estimate.stable or estimate
    problem, data = stable.problem, stable.problem.data
    measure = measure or measure_for([problem.objective], data)
    sizes, free = np.array([folds.used - folds.sizes, folds.sizes]), int(problem.free.sum())
    if sizes[0].min() < free and not (estimate.ridge or estimate.lasso):
        raise ValueError(
            f"{sizes[0].min()} training points cannot determine {free} parameters; "
            "hold out fewer points, or use fewer parameters or a penalty"
        )
    refits = refits_of(problem, folds, stable.params)
    params, undetermined = _fit_folds(stable, refits)
    weighted = SQUARES if data.errors() is None else CHI2
    sums = {each: refits.sums(params, each) for each in {SQUARES, weighted, measure}}
    scatter, losses, root = scatter_of(data, folds), sums[measure], 1 / measure.power
    train_error, test_error = ((losses.sum(axis=1) / sizes.sum(axis=1)) ** root).tolist()
    relative = _relative_stderr(losses[1], folds.sizes)
    stderr = test_error * ((1 + relative) ** root - 1) if relative else 0.0
    rounding = measure.rounding or scatter.rounding
    rmse, r2 = np.sqrt(sums[SQUARES] / sizes), explained_share(sums[weighted], scatter.spreads)
    return Scores(
        train_rmse=rmse[0],
        test_rmse=rmse[1],
        train_r2=r2[0],
        test_r2=r2[1],
        train_error=train_error,
        test_error=test_error,
        test_error_stderr=stderr,
        measure=measure.name,
        overfit=test_error > max(OVERFIT * train_error + min(stderr, test_error / 2), rounding),
        model_name=estimate.model_name,
        folds=folds,
        shape=data.shape,
        errors=(losses / sizes) ** root,
        rounding=rounding,
        undetermined=estimate.names if estimate.stable and undetermined.any() else estimate.fit.named(undetermined),
    )
