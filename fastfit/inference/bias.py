"""A result's bias, and limits that allow for it. It is measured when first needed."""

from __future__ import annotations

import math
import warnings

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


def _of_global_row(estimate: Estimate, whole: Whole) -> Bias | None:
    """The row's own parameters follow the common ones."""
    if whole.measure_bias is None:
        return None
    estimate.points.check()
    if (shared := _measured(whole.measure_bias())) is None:
        return None
    errors, common = estimate.stderr, whole.common
    known = (errors[common] > 0) & (errors[common] < np.inf)
    corr = np.nan_to_num(estimate.corr)[:, common][:, known]
    response = np.nan_to_num(errors, posinf=0)[:, None] * corr @ np.linalg.pinv(corr[common][known], hermitian=True)
    return Bias(*(response / errors[common][known] @ part[known] for part in shared))


def _measured(bias: Bias | None) -> Bias | None:
    if bias is None:
        message = "the fit's bias is not known, as refits of simulated data failed; the limits do not allow for it"
        warnings.warn(message, FitWarning, stacklevel=2)
    return bias


def _if_it_matters(estimate: Estimate, bias: Bias) -> Bias | None:
    """It does if it matters to any combination of the parameters."""
    known = (estimate.stderr > 0) & (estimate.stderr < np.inf)
    pulls = bias.size[known] / estimate.stderr[known]
    inverse = np.linalg.pinv(estimate.corr[np.ix_(known, known)], hermitian=True)
    if not pulls @ inverse @ pulls > MATTERS**2:
        return None
    return Bias(*(np.where(known, part.T, 0.0).T for part in bias))


def _through_ties(estimate: Estimate, bias: Bias) -> Bias:
    """A tied parameter follows the others, to first order."""
    problem, errors = estimate.problem, estimate.stderr
    if not (tied := problem.options.tied):
        return bias
    known = problem.free & (errors > 0) & (errors < np.inf)
    response = np.eye(len(errors))
    shares = estimate.corr[tied][:, known] @ np.linalg.pinv(estimate.corr[np.ix_(known, known)], hermitian=True)
    response[tied], response[np.ix_(tied, known)] = 0.0, np.nan_to_num(errors[tied, None] * shares / errors[known])
    return Bias(*(response @ part for part in bias))


def _find_bias(estimate: Estimate) -> Bias | None:
    whole, may_be_biased = estimate.fit.whole, estimate.fit.whole or estimate.objective.biased
    if not (may_be_biased and estimate.problem.data and estimate.success and 0 < estimate.scale < math.inf):
        return None
    bias = _of_global_row(estimate, whole) if whole else _of_errors_in_x(estimate)
    return bias and _if_it_matters(estimate, _through_ties(estimate, bias))


def bias_of(estimate: Estimate, measure: bool = True) -> Bias | None:
    """None if the estimator has none that matters; or, without ``measure``, if it is not yet known."""
    if measure and not estimate.knows_bias:
        estimate.bias, estimate.knows_bias = _find_bias(estimate), True
    return estimate.bias


def allow_for_bias(estimate: Estimate, limits: np.ndarray, level: float, method: str) -> np.ndarray:
    """Move each parameter's limits by its bias, and widen them by the doubt in that."""
    if (bias := bias_of(estimate)) is None:
        return limits
    middle = estimate.params - bias.apparent if method == "bootstrap" else estimate.params
    doubt = multiplier(estimate, level) * np.linalg.norm(bias.doubt, axis=1, keepdims=True)
    reach = np.hypot(limits - middle[:, None], doubt)
    moved = (estimate.params - bias.size)[:, None] + reach * [-1, 1]
    if method == "covariance":
        return moved
    bounds = estimate.problem.limits.T
    return np.where(limits == bounds, limits, np.clip(moved, bounds[:, :1], bounds[:, 1:]))
