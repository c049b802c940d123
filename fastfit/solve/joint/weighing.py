"""The minimum of a joint fit below one start, with each term weighed by the noise that it leaves.

The noise of a term is its scatter over its own degrees of freedom, which are its points less its leverage: the
restricted maximum likelihood estimate of variance components (Patterson and Thompson, 1971).
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np

from ...backends.joint_source import JointSource, Share
from ...evaluate.program import program_for
from ...evaluate.source import RESIDUAL
from ...graph.nodes import Recipe
from ...graph.parts import amplitudes_of, indices_of
from ...kernels.entries import address
from ...problem.terms import Joint, Member
from ...records.layouts import HUBER, LOWER, POISSON, SQUARED, UPPER, Sums
from ...records.limits import SIGNIFICANT
from ...records.settings import EPSILON, Settings
from ...records.solution import SUMS_HEAD, Solution, held_at, started_at
from ...records.status import CONVERGED, MAX_ITERATIONS
from ..fits import Fit
from ..noise import MOST_REPEATS, Settling, variance_of

DIFFERENCES = 1e-8  # the relative error of the derivatives of a model that runs as plain Python
MEDIAN_STEP = 0.9539  # between two independent values of unit variance


@contextmanager
def naming_term(key: Any) -> Iterator[None]:
    """Say which term an error is about."""
    try:
        yield
    except (TypeError, ValueError) as error:
        if len(error.args) == 1:
            error.args = (f"term {key!r}: {error.args[0]}",)
        raise


class Noise:
    """What one term leaves at some parameters of its own. Given the covariance of the whole, it knows its leverage."""

    leverage = 0.0  # its share of the number of parameters
    variance = 1.0  # of a weighted residual. Infinite if it has no degrees of freedom
    error_variance = 1.0  # the same as the errors have it, which under a robust loss is more

    def __init__(
        self, member: Member, params: np.ndarray, inverse: np.ndarray | None = None, weight: float = 1
    ) -> None:
        """``weight`` is the one that the term had in the fit whose ``inverse`` that is."""
        self.member, self.params = member, params
        if inverse is not None:
            places, curvature = self.curvature
            products = curvature * inverse[places[:, None], places]
            leverage = weight * float(products.sum(where=np.isfinite(products)))
            self.leverage = min(max(leverage, 0.0), len(places), self._sums.used)
        if member.problem.objective.robust:
            self._take_robust_scale()
        elif not member.absolute_sigma and self._sums.cost < math.inf and self._sums.used and not self._sums.invalid:
            self.variance = self.error_variance = self._variance_of(self._sums.cost)

    def _variance_of(self, squares: float) -> float:
        return variance_of(squares, self.dof, self.member.mean_square or self._sums.spread / self._sums.used)

    def _take_robust_scale(self) -> None:
        if (outcome := self.held.outcome).status == CONVERGED:
            self.variance = self._variance_of(outcome.scale**2 * self.dof)
            errors = max(outcome.variance, 0.1 * self.variance)
            self.error_variance = errors if errors < math.inf else self.variance

    @cached_property
    def _words(self) -> np.ndarray:
        problem = self.member.problem
        return problem.source.sums(problem.settings, self.params, loss=POISSON * problem.objective.sets_errors)

    @cached_property
    def _sums(self) -> Sums:
        return Sums.from_address(address(self._words))

    @property
    def curvature(self) -> tuple[np.ndarray, np.ndarray]:
        """The places of its common parameters, and its information on them for a variance of 1."""
        places, words = _common_part(tuple(self.member.places.tolist()))
        return places, self._words[words]

    @cached_property
    def held(self) -> Fit:
        """The term alone, held there. A robust scale is the solver's, for as many parameters as the term determines."""
        problem, bounds = self.member.problem, held_at(self.params)
        if problem.objective.robust:  # these count as free, but have no room to move
            counted = np.flatnonzero(problem.free)[: round(self.leverage)]
            bounds[UPPER, counted] = np.nextafter(bounds[LOWER, counted], math.inf)
        settings = problem.settings._replace(priors=()) if problem.settings.priors else problem.settings
        return Fit(problem, problem.source.solve(settings, bounds, near=True))

    @property
    def dof(self) -> float:
        return float(self._sums.used - self.leverage)

    def _least_explained(self) -> float:
        """By any curved part of its model, or by all of it. A robust fit need not explain its outliers."""
        problem, outcome = self.member.problem, self.held.outcome
        whole = math.inf if problem.objective.robust else float(outcome.spread - outcome.squares)
        if problem.traced is None:
            return whole
        squares = self._words[SUMS_HEAD :: len(self.params) + 2].tolist()
        pairs = zip(self.params.tolist(), squares, problem.free.tolist(), strict=False)
        sizes = [value * value * square if free else math.nan for value, square, free in pairs]
        parts = ([sizes[j] for j in part if sizes[j] >= 0] for part in _amplitudes(problem.traced.recipe))
        return min((min(max(part), whole) for part in parts if part), default=math.inf)

    @cached_property
    def weakest(self) -> float:
        """That, in variances. Where it matters, those are of neighbours, which a missed feature does not inflate."""
        problem, explained = self.member.problem, self._least_explained()
        if explained > SIGNIFICANT * self.variance or self.member.absolute_sigma or not problem.is_at_hand:
            return explained / self.variance
        steps = abs(np.diff(problem.source.row(problem.settings, self.params, RESIDUAL)))
        local = float(np.median(steps[steps > 0]) / MEDIAN_STEP) ** 2 if (steps > 0).any() else math.inf
        return explained / min(local, self.variance)

    def deviance(self, cost: float) -> float:
        """-2 ln L for that cost of the term, but for a constant. It compares fits whose noise differs."""
        is_estimated = not (self.member.absolute_sigma or self.member.problem.settings.scale)
        return cost / self.variance + (self._sums.used * math.log(self.variance) if is_estimated else 0.0)


@lru_cache(maxsize=1024)
def _common_part(places: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """The places that are common, and the words of the term's sums that make their symmetric matrix."""
    kept = np.flatnonzero(np.array(places) >= 0)
    words = SUMS_HEAD + np.maximum.outer(kept, kept) * (len(places) + 1) + np.minimum.outer(kept, kept)
    return np.array(places)[kept], words


@lru_cache(maxsize=256)
def _amplitudes(recipe: Recipe) -> list[list[int]]:
    return [indices_of(part) for part in amplitudes_of(program_for(recipe).nodes)]


class Weighed(NamedTuple):
    """A joint fit."""

    solution: Solution
    source: JointSource
    settings: Settings
    noises: list[Noise]
    bounds: np.ndarray
    doubtful: bool = False  # whether its start may have described nothing

    @property
    def deviance(self) -> float:
        if self.solution.outcome.status != CONVERGED:
            return math.inf
        return float(self.solution.outcome.cost + sum(noise.deviance(0.0) for noise in self.noises))


def params_of(member: Member, params: np.ndarray) -> np.ndarray:
    return np.where(member.places < 0, member.problem.start, params[member.places])


def _next_noise(last: Noise, solution: Solution) -> Noise:
    return Noise(last.member, params_of(last.member, solution.params), solution.inverse, 1 / last.error_variance)


def _share(noise: Noise, first: bool) -> Share:
    """A loss with several minima starts from Huber's, as in a single fit."""
    member, problem, settings = noise.member, noise.member.problem, noise.member.problem.settings
    if settings.robust:
        settings = settings._replace(scale=math.sqrt(noise.variance), loss=HUBER if first else settings.loss)
    return Share(problem.source, settings, member.places, problem.start, noise.variance, noise.error_variance)


def _settings_of(joint: Joint) -> Settings:
    problems = [member.problem for member in joint.members]
    return joint.options.settings._replace(
        loss=POISSON if any(problem.objective.sets_errors for problem in problems) else SQUARED,
        prior_variance=1.0,
        value_error=max(problem.source.precision for problem in problems),
        slope_error=DIFFERENCES if any(problem.reason for problem in problems) else EPSILON,
    )


def _variances(noises: list[Noise]) -> list[tuple[float, float]]:
    return [(noise.variance, noise.error_variance) for noise in noises]


def minimise_jointly(joint: Joint, start: np.ndarray) -> Weighed:
    """Fit, and weigh the terms anew, until the weights rest."""
    members, settings, bounds = joint.members, _settings_of(joint), started_at(start, joint.bounds)
    noises, steps, doubtful = [Noise(member, params_of(member, start)) for member in members], 0, False
    robust, params = any(member.problem.objective.robust for member in members), start
    settling, known = Settling(settings.tolerance), all(member.absolute_sigma for member in members)
    for repeat in range(MOST_REPEATS):
        source = JointSource([_share(noise, repeat == 0) for noise in noises], len(start))
        source.progress = joint.options.progress or False
        left = settings._replace(max_iterations=max(settings.max_iterations - steps, 0)) if steps else settings
        solution = source.solve(left, started_at(params, bounds))
        steps = solution.outcome.iterations = steps + solution.outcome.iterations
        doubtful, params = doubtful or bool(solution.outcome.origin), solution.params
        if solution.outcome.status != CONVERGED:
            return Weighed(solution, source, settings, noises, bounds, True)
        last, noises = noises, [_next_noise(noise, solution) for noise in noises]
        lost = any(noise.variance == math.inf for noise in noises)
        if lost or known or (repeat >= robust and settling.has_ended(_variances(last), _variances(noises))):
            return Weighed(solution, source, settings, noises, bounds, doubtful)
    solution.outcome.status = MAX_ITERATIONS
    return Weighed(solution, source, settings, noises, bounds, True)
