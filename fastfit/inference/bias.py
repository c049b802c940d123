"""A result's bias, and limits that allow for it. It is measured when first needed."""

from __future__ import annotations

import math
import warnings
from typing import Any

import numpy as np

from ..backends.local import CompiledSource
from ..evaluate.source import FITTED, Source
from ..problem.objectives.errors_in_x import ErrorsInX
from ..records.errors import FitWarning
from ..records.layouts import MASK, OBSERVED, SIGMA, START
from ..records.settings import Prior, Settings
from ..records.solution import started_at
from ..solve.fits import Whole
from .estimate import Estimate
from .levels import multiplier, refit_options
from .repeats import MOST_STEPS, TOLERANCE, Bias, copies_of, measure_bias, mirrored

MATTERS = 0.3  # in standard errors. A smaller bias takes less than one point from a coverage of 95%
STRAIGHT = 1e-4  # of a point's sigma: a curve that bends less than this within sigma_x is a line


class NoisyX:
    """A `World` whose true x are those of ``source``. Its two halves are the same points."""

    def __init__(self, source: CompiledSource, settings: Settings, bounds: np.ndarray, scale: float) -> None:
        self.source, self.settings, self.bounds, self.scale = source, settings, bounds, scale
        self.params, self.half = bounds[START], source.points // 2
        self.truth = self._values(source)

    def _values(self, source: CompiledSource) -> np.ndarray:
        return source.unweighted().row(Settings(), self.params, FITTED)

    def _moved(self, random: np.random.Generator) -> tuple[CompiledSource, np.ndarray]:
        """The source with noise in x, and for each pair how far the curve bends over it: NaN outside its domain."""
        moved = ErrorsInX().with_noise_in_x(self.source, lambda: self.scale * mirrored(random, self.truth.shape))
        return moved, np.tile((self._values(moved) - self.truth).reshape(2, -1).sum(axis=0), 2)

    def is_straight(self) -> bool:
        """A line or a plane has no such bias."""
        with np.errstate(all="ignore"):
            bends = self._moved(np.random.default_rng(0))[1]
            return not (abs(bends) > STRAIGHT * self.scale * self.source.columns[SIGMA]).any()

    def repeat(self, seed: int) -> NoisyX | None:
        random, columns = np.random.default_rng(seed), self.source.columns
        moved, bends = self._moved(random)
        noise = self.scale * columns[SIGMA] * mirrored(random, self.truth.shape)
        simulated = moved.with_data(self.truth + noise, ~np.isfinite(bends + noise + columns[OBSERVED]))
        solution = simulated.solve(self.settings, self.bounds, near=True)
        outcome = solution.outcome
        if not (outcome.dof > 0 and outcome.chi2 < math.inf):
            return None
        bounds = started_at(solution.params, self.bounds)
        return NoisyX(_doubled(simulated, np.arange(self.half)), self.settings, bounds, self.scale)


def _doubled(source: Source, index: np.ndarray) -> CompiledSource:
    taken: CompiledSource = source.take(np.tile(index, 2))
    if taken.columns[MASK] is not None:
        taken.columns[MASK] = taken.columns[MASK] != 0
    return taken


def _of_errors_in_x(estimate: Estimate) -> Bias | None:
    problem = estimate.problem
    settings = refit_options(estimate, TOLERANCE, False)._replace(ridge=0.0, lasso=0.0, max_iterations=MOST_STEPS)
    source = _doubled(problem.source, copies_of(problem.source.points, 1))
    if settings.priors:  # they measure the simulated truth, and once for each copy of the points
        priors = tuple(map(Prior, estimate.params.tolist(), [prior.weight for prior in settings.priors]))
        copies = source.points / problem.source.points
        settings = settings._replace(priors=priors, prior_variance=estimate.scale**2 * copies)
    world = NoisyX(source, settings, started_at(estimate.params, problem.bounds), estimate.scale)
    if world.is_straight():
        return None
    estimate.points.check()
    return _measured(measure_bias(world))


def _with_errors(errors: np.ndarray) -> np.ndarray:
    return (errors > 0) & (errors < np.inf)


def _inverse_among(corr: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    return np.linalg.pinv(np.where(chosen[..., None] & chosen[..., None, :], corr, 0.0), hermitian=True)


def _response(errors: np.ndarray, corr: np.ndarray, leaders: np.ndarray) -> np.ndarray:
    """How all the parameters follow a change of some. As in the next two, a first axis may run over rows."""
    leaders = leaders & _with_errors(errors)
    shares = np.where(leaders[..., None, :], np.nan_to_num(corr), 0.0) @ _inverse_among(corr, leaders)
    return np.nan_to_num(errors, posinf=0)[..., None] * shares / np.where(leaders, errors, np.inf)[..., None, :]


def _passed_on(response: np.ndarray, bias: Bias) -> Bias:
    size, apparent = ((response @ part[..., None])[..., 0] for part in (bias.size, bias.apparent))
    return Bias(size, response @ bias.doubt, apparent)


def _where_it_matters(
    bias: Bias, errors: np.ndarray, corr: np.ndarray, free: np.ndarray, tied: list[int]
) -> Bias | None:
    """It does if it matters to any combination of the parameters. A tied one follows the others, to first order."""
    if tied:
        follows = np.isin(range(errors.shape[-1]), tied)[:, None]
        bias = _passed_on(np.where(follows, _response(errors, corr, free), np.eye(len(follows))), bias)
    known = _with_errors(errors)
    pulls = np.where(known, bias.size, 0.0) / np.where(known, errors, 1.0)
    matters = np.einsum("...i,...ij,...j", pulls, _inverse_among(corr, known), pulls) > MATTERS**2
    kept = known & matters[..., None]
    size, apparent = (np.where(kept, part, 0.0) for part in (bias.size, bias.apparent))
    return Bias(size, np.where(kept[..., None], bias.doubt, 0.0), apparent) if matters.any() else None


def bias_of_rows(whole: Whole, errors: np.ndarray, corr: np.ndarray, free: np.ndarray, tied: list[int]) -> Bias | None:
    """Of one row of a global fit, or of many. Their own parameters follow the common ones."""
    if whole.measure_bias is None or (shared := _measured(whole.measure_bias())) is None:
        return None
    response = _response(errors, corr, np.isin(range(errors.shape[-1]), whole.common))[..., whole.common]
    return _where_it_matters(_passed_on(response, Bias(*map(np.nan_to_num, shared))), errors, corr, free, tied)


def _measured(bias: Bias | None) -> Bias | None:
    if bias is None:
        message = "the fit's bias is not known, as refits of simulated data failed; the limits do not allow for it"
        warnings.warn(message, FitWarning, stacklevel=2)
    return bias


def _find_bias(estimate: Estimate) -> Bias | None:
    whole, may_be_biased = estimate.fit.whole, estimate.fit.whole or estimate.objective.biased
    if not (may_be_biased and estimate.problem.data and estimate.success and 0 < estimate.scale < math.inf):
        return None
    fit = estimate.stderr, estimate.corr, estimate.problem.free, estimate.problem.options.tied
    if whole is None:
        return (bias := _of_errors_in_x(estimate)) and _where_it_matters(bias, *fit)
    if whole.measure_bias is not None:
        estimate.points.check()
    return bias_of_rows(whole, *fit)


def bias_of(estimate: Estimate, measure: bool = True) -> Bias | None:
    """None if the estimator has none that matters; or, without ``measure``, if it is not yet known."""
    if measure and not estimate.knows_bias:
        estimate.bias, estimate.knows_bias = _find_bias(estimate), True
    return estimate.bias


def moved_by_bias(
    params: np.ndarray, middle: np.ndarray, bias: Bias, times: Any, limits: np.ndarray, bounds: np.ndarray | None = None
) -> np.ndarray:
    """Limits about that middle, moved by the bias and widened by the doubt in it. One that is a bound stays there."""
    reach = np.hypot(limits - middle[..., None], times * np.linalg.norm(bias.doubt, axis=-1, keepdims=True))
    moved = (params - bias.size)[..., None] + reach * [-1, 1]
    if bounds is None:
        return np.asarray(moved)
    return np.where(limits == bounds, limits, np.clip(moved, bounds[..., :1], bounds[..., 1:]))


def allow_for_bias(estimate: Estimate, limits: np.ndarray, level: float, method: str) -> np.ndarray:
    if (bias := bias_of(estimate)) is None:
        return limits
    middle = estimate.params - bias.apparent if method == "bootstrap" else estimate.params
    bounds = None if method == "covariance" else estimate.problem.limits.T
    return moved_by_bias(estimate.params, middle, bias, multiplier(estimate, level), limits, bounds)
