"""The studentised bootstrap: Davison and Hinkley, "Bootstrap Methods and their Application" (1997), 5.2.

Quantiles of the refitted values themselves cover too little with few points, since they treat an
estimated noise as known. Those of (refit - fit)/(the refit's own error) do not.
"""

from __future__ import annotations

import math
import warnings
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from ..evaluate.source import progress_bar
from ..problem.definition import Problem
from ..problem.options import whole
from ..problem.ties import fill_in_ties
from ..records.errors import FitWarning
from ..records.layouts import OBSERVED
from ..records.settings import Prior, Settings
from ..records.solution import started_at
from ..records.status import CONVERGED
from ..solve.linear import constrained_fit
from .estimate import Estimate
from .levels import constrained_twin, refit_options, require_refittable

SLAB = 1 << 20  # numbers that are simulated, or returned by the refits, at one time
TOLERANCE = 1e-2  # in standard errors, before the last step; well below the noise of any quantile


class Experiment:
    """Data like those that were fitted, with the fit as the truth."""

    def __init__(self, estimate: Estimate, seed: int) -> None:
        self.estimate, self.source, self.random = estimate, estimate.problem.source, np.random.default_rng(seed)
        weighted = estimate.points.sample(None)[1]
        used = ~np.isnan(weighted)
        self.used: Any = slice(None) if used.all() else used
        self.truth = estimate.points.fitted().reshape(-1)[self.used]
        self.errors = None if estimate.problem.data.sigma is None else estimate.points.errors()[self.used]
        settings, self.pool = estimate.problem.settings, None
        if not estimate.absolute_sigma:
            self.pool = estimate.objective.pool(settings, weighted[self.used], estimate.dof, estimate.scale)

    def _noise(self, shape: tuple[int, int]) -> np.ndarray:
        if self.pool is None:  # in opposite pairs, which is as accurate and halves the drawing
            noise, half = np.empty(shape), shape[0] // 2
            np.negative(self.random.standard_normal(out=noise[half:])[:half], out=noise[:half])
            return noise
        noise = self.pool.take(self.random.integers(len(self.pool), size=shape))
        if self.estimate.objective.robust or len(self.pool) < 20:
            # Repeats of a few values would let a refit's scale collapse, so smooth them by a kernel.
            noise += self.estimate.scale * len(self.pool) ** -0.2 * self.random.standard_normal(shape)
            noise /= math.sqrt(1 + len(self.pool) ** -0.4)
        return noise

    def _errors(self, rows: int) -> np.ndarray:
        noise = self._noise((rows, len(self.truth)))
        if self.source.factor is not None:
            return np.asarray(noise @ self.source.factor.T)
        return noise if self.errors is None else np.multiply(noise, self.errors, out=noise)

    def _observed(self, rows: int) -> np.ndarray:
        values = self.estimate.objective.draw(self.truth, rows, self.random, partial(self._errors, rows))
        if isinstance(self.used, slice):
            return values
        observed = np.tile(np.asarray(self.source.columns[OBSERVED], float), (rows, 1))
        observed[:, self.used] = values
        return observed

    def refit(self, rows: int, samples: int, twin: Problem | None) -> np.ndarray:
        """The outcomes of that many repeats, of ``samples`` in all. Those on a ``twin`` are coefficients of powers."""
        if self.estimate.objective.quantile:
            return self._refit_halves(rows, samples, twin)
        estimate, observed = self.estimate, self._observed(rows)
        problem, settings = estimate.problem, refit_options(estimate, TOLERANCE, True)
        if twin:
            bounds = twin.model.bounds[None]
            return np.concatenate([constrained_fit(twin, y).solve_rows(settings, bounds) for y in observed])
        row_bounds = np.broadcast_to(started_at(estimate.params, problem.bounds), (rows, *problem.bounds.shape))
        noise: Any = partial(self.random.normal, 0.0, estimate.scale, observed.shape)
        source = estimate.objective.with_noise_in_x(self.source, noise)
        if not settings.priors:
            return source.solve_each(settings, row_bounds, problem.linear, batch=samples, observed=observed)
        each = (source.of_rows(row) if source.pointwise else source for row in range(rows))
        sources = (one.with_data(y) for one, y in zip(each, observed, strict=True))
        return np.concatenate(
            [one.solve_rows(self._measured_again(settings), row_bounds[:1], problem.linear) for one in sources]
        )

    def _refit_halves(self, rows: int, samples: int, twin: Problem | None) -> np.ndarray:
        """Fits of random halves of the points scatter about the fit as it does about the truth, under any noise."""
        problem, settings = self.estimate.problem, refit_options(self.estimate, TOLERANCE, True)
        masks, points = np.ones((rows, self.source.points), bool), len(self.truth)
        masks[:, self.used] = self.random.permuted(np.tile(np.arange(points) < points // 2, (rows, 1)), axis=1)
        if twin:
            bounds = twin.model.bounds[None]
            return np.concatenate([constrained_fit(twin, mask=mask).solve_rows(settings, bounds) for mask in masks])
        row_bounds = np.broadcast_to(started_at(self.estimate.params, problem.bounds), (rows, *problem.bounds.shape))
        if not settings.priors:
            return self.source.solve_each(settings, row_bounds, problem.linear, batch=samples, mask=masks)
        halves = ((self.source.with_data(mask=mask), self._measured_again(settings, 0.5)) for mask in masks)
        return np.concatenate([half.solve_rows(again, row_bounds[:1], problem.linear) for half, again in halves])

    def _measured_again(self, settings: Settings, share: float = 1.0) -> Settings:
        """A prior is a measurement too, which a repeat of the experiment, or of that share of it, would make anew."""
        weights = np.array(settings.priors)[:, 1]
        means = self.estimate.params + self.random.standard_normal(len(weights)) / np.where(weights, weights, np.inf)
        return settings._replace(priors=tuple(map(Prior, means.tolist(), (weights * math.sqrt(share)).tolist())))


def _replicates(estimate: Estimate, samples: int, seed: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The parameters and standard errors of the refits that converged, a slab at a time."""
    experiment = Experiment(estimate.stable or estimate, seed)
    source, twin = experiment.source, constrained_twin(estimate)
    size = max(SLAB // (source.points + source.count**2), 1)
    with progress_bar(estimate.problem.options.progress if size < samples else False, total=samples) as show:
        for first in range(0, samples, size):
            rows = experiment.refit(min(size, samples - first), samples, twin)
            fill_in_ties(estimate.problem.options.ties, rows)
            good = rows["status"] == CONVERGED
            params, inverse = rows["params"], rows["inverse"]
            if estimate.stable and not twin:
                matrix = estimate.stable.to_powers
                params, inverse = params @ matrix.T, matrix @ inverse @ matrix.T
            variance = 1.0 if estimate.absolute_sigma else rows["variance"][:, None]
            yield params[good], np.sqrt(inverse.diagonal(0, 1, 2) * variance)[good]
            show(first + len(rows))


def _quantiles(values: np.ndarray, tail: float) -> np.ndarray:
    """At the ranks ``(samples + 1) * tail`` from each end, which make a pivot's coverage exact."""
    ordered, rank = np.sort(values.T, axis=1), max((len(values) + 1) * tail - 1, 0)
    below, share = int(rank), rank % 1
    return ordered[:, [below, -1 - below]] * (1 - share) + ordered[:, [below + 1, -2 - below]] * share


def _studentised(estimate: Estimate, params: np.ndarray, errors: np.ndarray, tail: float) -> np.ndarray:
    lower, upper = estimate.problem.limits
    best, stderr = estimate.params, estimate.stderr
    low, high = _quantiles(np.nan_to_num((params - best) / errors), tail).T
    # A bound cuts one tail of the pivot short, which would shorten the interval on the far side.
    low = np.where((params == lower).any(axis=0), np.minimum(low, -high), low)
    high = np.where((params == upper).any(axis=0), np.maximum(high, -low), high)
    reach = np.where(np.isinf(stderr), [[np.inf], [-np.inf]], [high * stderr, low * stderr])
    return np.clip(best - reach, lower, upper).T


def bootstrap_limits(estimate: Estimate, level: float, samples: int = 1000, seed: int = 0) -> np.ndarray:
    tail = 0.5 - 0.5 * level
    samples, seed = whole(samples, "samples"), whole(seed, "seed", 0)
    if samples < (least := math.ceil(1 / tail - 1e-9)):
        raise ValueError(f"samples must be at least {least} to reach level={level}, not {samples}")
    require_refittable(estimate)
    estimate.points.check()
    if not estimate.problem.is_at_hand:
        raise ValueError("the bootstrap needs one data set, in this process; use method='profile'")
    if estimate.objective.quantile and estimate.dof <= estimate.n_free:
        raise ValueError("a quantile's bootstrap fits half of the points, which is too few; use method='covariance'")
    if not estimate.absolute_sigma and estimate.dof < 2:
        raise ValueError("with under 2 degrees of freedom there are no residuals to resample; use method='covariance'")
    with np.errstate(all="ignore"):
        params, errors = map(np.concatenate, zip(*_replicates(estimate, samples, seed), strict=True))
        if len(params) < 3:
            limits = np.full((len(estimate.names), 2), np.nan)
        else:
            plain = estimate.lasso or estimate.objective.quantile
            limits = _quantiles(params, tail) if plain else _studentised(estimate, params, errors, tail)
    if (failed := samples - len(params)) > 0.2 * tail * samples:
        message = f"{failed} of {samples} bootstrap refits failed and were left out, so the limits may be too narrow"
        warnings.warn(message, FitWarning, stacklevel=5)
    return limits
