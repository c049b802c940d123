"""The minimum of a joint fit below one start, with each term weighed by the noise that it leaves.

The noise of a term is its scatter over its own degrees of freedom, which are its points less its leverage: the
restricted maximum likelihood estimate of variance components (Patterson and Thompson, 1971).
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from ...backends.joint_source import JointSource, Share
from ...problem.terms import Joint, Member
from ...records.layouts import HUBER, LOWER, POISSON, SQUARED, UPPER
from ...records.settings import EPSILON, Settings
from ...records.solution import Solution, held_at, started_at, symmetric, systems_of
from ...records.status import CONVERGED, MAX_ITERATIONS
from ..fits import Fit
from ..noise import MOST_REPEATS, Settling, variance_of

DIFFERENCES = 1e-8  # the relative error of the derivatives of a model that runs as plain Python


@contextmanager
def naming_term(key: Any) -> Iterator[None]:
    """Say which term an error is about."""
    try:
        yield
    except (TypeError, ValueError) as error:
        if len(error.args) == 1:
            error.args = (f"term {key!r}: {error.args[0]}",)
        raise


class Noise(NamedTuple):
    """What one term leaves at some parameters."""

    held: Fit  # of the term alone, with its parameters held there
    leverage: float  # its share of the number of parameters
    variance: float  # of a weighted residual. Infinite if it has no degrees of freedom
    error_variance: float  # the same as the errors have it, which under a robust loss is more

    @property
    def dof(self) -> float:
        return float(self.held.outcome.used - self.leverage)

    @property
    def is_estimated(self) -> bool:
        problem = self.held.problem
        return not (self.held.absolute_sigma or problem.settings.scale)

    def deviance(self, cost: float) -> float:
        """-2 ln L for that cost of the term, but for a constant. It compares fits whose noise differs."""
        return cost / self.variance + self.is_estimated * self.held.outcome.used * math.log(self.variance)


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


def noise_of(member: Member, params: np.ndarray, leverage: float = 0.0) -> Noise:
    """``params`` are the term's own. A robust scale is the solver's, for as many parameters as the term determines."""
    problem, bounds = member.problem, held_at(params)
    if problem.objective.robust:  # these count as free, but have no room to move
        counted = np.flatnonzero(problem.free)[: round(leverage)]
        bounds[UPPER, counted] = np.nextafter(bounds[LOWER, counted], math.inf)
    held = Fit(problem, problem.source.solve(problem.settings._replace(priors=()), bounds, near=True))
    outcome = held.outcome
    if held.absolute_sigma or outcome.status != CONVERGED:
        return Noise(held, leverage, 1.0, 1.0)
    dof = outcome.used - leverage
    squares = outcome.scale**2 * dof if problem.objective.robust else outcome.chi2
    variance = variance_of(squares, dof, member.mean_square or outcome.spread / outcome.used)
    errors = max(outcome.variance, 0.1 * variance) if problem.objective.robust else variance
    return Noise(held, leverage, variance, errors if errors < math.inf else variance)


def curvature_of(member: Member, params: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The places of a term's common parameters, and its information on them for a variance of 1."""
    problem, kept = member.problem, np.flatnonzero(member.places >= 0)
    words = problem.source.sums(
        problem.settings, params_of(member, params), loss=POISSON * problem.objective.sets_errors
    )
    return member.places[kept], symmetric(systems_of(words, problem.source.count))[kept[:, None], kept]


def _next_noise(member: Member, last: Noise, solution: Solution) -> Noise:
    places, curvature = curvature_of(member, solution.params)
    inverse = solution.inverse[places[:, None], places]
    leverage = float(np.sum(curvature * inverse, where=np.isfinite(inverse) & np.isfinite(curvature)))
    leverage = min(max(leverage / last.error_variance, 0.0), len(places), last.held.outcome.used)
    return noise_of(member, params_of(member, solution.params), leverage)


def _share(member: Member, noise: Noise, first: bool) -> Share:
    """A loss with several minima starts from Huber's, as in a single fit."""
    problem, settings = member.problem, member.problem.settings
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
    noises, steps, doubtful = [noise_of(member, params_of(member, start)) for member in members], 0, False
    robust, params = any(member.problem.objective.robust for member in members), start
    settling = Settling(settings.tolerance)
    for repeat in range(MOST_REPEATS):
        source = JointSource([_share(*pair, repeat == 0) for pair in zip(members, noises, strict=True)], len(start))
        source.progress = joint.options.progress or False
        left = settings._replace(max_iterations=max(settings.max_iterations - steps, 0))
        solution = source.solve(left, started_at(params, bounds))
        steps = solution.outcome.iterations = steps + solution.outcome.iterations
        doubtful, params = doubtful or bool(solution.outcome.origin), solution.params
        if solution.outcome.status != CONVERGED:
            return Weighed(solution, source, settings, noises, bounds, True)
        last, noises = noises, [_next_noise(*pair, solution) for pair in zip(members, noises, strict=True)]
        lost = any(noise.variance == math.inf for noise in noises)
        if lost or (repeat >= robust and settling.has_ended(_variances(last), _variances(noises))):
            return Weighed(solution, source, settings, noises, bounds, doubtful)
    solution.outcome.status = MAX_ITERATIONS
    return Weighed(solution, source, settings, noises, bounds, True)
