"""Priors in a global fit. One on a common parameter counts once, and any other once in each row."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from ...backends.batch_problem import BatchProblem
from ...records.layouts import QR
from ...records.settings import Prior, Settings
from ...records.status import MAX_ITERATIONS
from ..fits import BatchFit
from ..noise import MOST_REPEATS, Settling, variance_of
from ..rows import solve_rows


def divide_priors(settings: Settings, common: list[int]) -> tuple[Settings, Settings]:
    """The settings of a row's fit, and those of the fit of the common parameters."""
    if not settings.priors:
        return settings, Settings()
    own = tuple(Prior() if index in common else prior for index, prior in enumerate(settings.priors))
    outer = Settings(priors=tuple(settings.priors[index] for index in common), prior_variance=settings.prior_variance)
    return settings._replace(priors=own), outer


def with_priors(systems: np.ndarray, kind: int, params: np.ndarray, settings: Settings) -> np.ndarray:
    """Add them to the sums of some rows, in place."""
    if not settings.priors:
        return systems
    means, weights = np.array(settings.priors).T * [[1.0], [math.sqrt(settings.prior_variance)]]
    pulls, slopes = weights * (means - params), np.broadcast_to(np.diag(weights), systems[:, :-1, :-1].shape)
    systems[:, -1] += np.column_stack([weights * pulls, (pulls**2).sum(axis=1)])
    if kind == QR:
        columns = np.concatenate([np.tril(systems[:, :-1, :-1]).swapaxes(1, 2), slopes], axis=1)
        systems[:, :-1, :-1] = np.asarray(np.linalg.qr(columns, "r")).swapaxes(1, 2)
    else:
        systems[:, :-1, :-1] += slopes**2
    return systems


def _variance_left(fit: BatchFit, common: list[int], variance: float) -> float:
    """The data's degrees of freedom are those of the whole, less the share of each prior that is redundant."""
    assert fit.whole is not None
    rows, weights = fit.outcomes[fit.whole.used], np.array(fit.problem.options.settings.priors)[:, 1]
    leverages = variance * weights[weights > 0] ** 2 * rows["inverse"].diagonal(0, 1, 2)[:, weights > 0]
    counts = np.where(np.isin(np.flatnonzero(weights), common), 1 / len(rows), 1.0)
    return variance_of(rows["squares"].sum(), fit.whole.dof - ((1 - leverages) * counts).sum(), rows["spread"].mean())


def with_variance_estimated(
    problem: BatchProblem, common: list[int], solve: Callable[[BatchProblem], BatchFit]
) -> BatchFit:
    """Repeat the global fit until the variance against which it weighs the priors is the one that it leaves."""
    apart = solve_rows(problem).outcomes["variance"]
    variance = float(np.median(apart[known])) if (known := (apart > 0) & (apart < math.inf)).any() else 1.0
    settling = Settling(problem.options.settings.tolerance)
    for _ in range(MOST_REPEATS):
        settings = problem.options.settings._replace(prior_variance=variance)
        fit = solve(problem.replace(options=problem.options._replace(settings=settings)))
        if fit.whole is None:
            return fit
        last, variance = variance, _variance_left(fit, common, variance)
        if variance == math.inf or settling.has_ended(last, variance):
            fit.outcomes["variance"][fit.whole.used] = last if variance < math.inf else variance
            return fit
    fit.outcomes["status"][fit.whole.used] = MAX_ITERATIONS  # type: ignore[union-attr]
    return fit._replace(whole=None)
