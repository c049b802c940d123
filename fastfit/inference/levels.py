"""From a confidence level to a number of standard errors, or to a rise of χ²."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import lru_cache
from statistics import NormalDist
from typing import Any

import numpy as np

from ..problem.definition import Problem
from ..problem.objectives.squares import Slope
from ..problem.options import positive
from ..records.layouts import LEVENBERG_MARQUARDT
from ..records.settings import Settings
from ..solve.linear import as_series, is_constrained
from .estimate import Estimate


def read_level(level: Any) -> float:
    if (value := positive(level, "level")) >= 1:
        raise ValueError(f"level is a probability, such as 0.95, and must be below 1, not {level}")
    return value


def require_minimum(estimate: Estimate) -> None:
    if not estimate.success:
        raise ValueError(f"a fit that failed has no errors: {estimate.status.message}")


def require_refittable(estimate: Estimate) -> None:
    require_minimum(estimate)
    if reason := estimate.unrefittable:
        raise ValueError(reason)


def refit_settings(settings: Settings, tolerance: float, with_errors: bool) -> Settings:
    """The same cost, minimised by the quickest method whichever the fit used."""
    return settings._replace(
        method=LEVENBERG_MARQUARDT,
        learning_rate=0.0,
        max_iterations=Settings().max_iterations,
        tolerance=tolerance,
        with_errors=with_errors,
    )


def refit_options(estimate: Estimate, tolerance: float, with_errors: bool) -> Settings:
    return refit_settings(estimate.problem.settings, tolerance, with_errors)


@lru_cache(maxsize=256)
def _quantile(tail: float, dof: float) -> float:
    if dof == math.inf:
        return -NormalDist().inv_cdf(tail)
    from scipy.special import stdtrit

    return -float(stdtrit(dof, tail)) if dof > 0 else math.inf


def normal_or_student(level: float, dofs: np.ndarray) -> np.ndarray:
    """The half width in standard errors, for each of these degrees of freedom."""
    different, places = np.unique(dofs, return_inverse=True)
    return np.array([_quantile(0.5 - 0.5 * level, dof) for dof in different.tolist()])[places]


def multiplier(estimate: Estimate, level: float) -> float:
    """The half width of an interval in standard errors: normal for known errors, else Student's."""
    return _quantile(0.5 - 0.5 * level, estimate.interval_dof)


def multipliers(estimate: Estimate, level: float) -> np.ndarray:
    """The same for each parameter."""
    if estimate.dofs is None:
        return np.full(len(estimate.names), multiplier(estimate, level))
    return normal_or_student(level, estimate.dofs)


def joint_multiplier(estimate: Estimate, level: float) -> float:
    """The same for the region of two parameters: the root of χ² with 2 degrees of freedom, or of 2F."""
    square, dof = -2 * math.log1p(-level), estimate.dof
    if estimate.absolute_sigma:
        return math.sqrt(square)
    return math.sqrt(dof * math.expm1(square / dof)) if dof > 0 else math.inf


def constrained_twin(estimate: Estimate) -> Problem | None:
    """The twin on which to refit, if it is a constrained polynomial that needed one."""
    return as_series(estimate.problem) if estimate.stable and is_constrained(estimate.problem) else None


def slope_of(estimate: Estimate) -> Slope | None:
    """None unless the cost rises from its minimum along a line, as that of counts does where a mean is zero."""
    problem = estimate.problem
    if estimate.slopes is not None:
        return next(iter(estimate.slopes), None)

    def tables() -> Iterator[np.ndarray]:
        estimate.points.check()
        yield from problem.source.tables(problem.settings, estimate.params, True)
        if problem.settings.priors:  # as points whose variance is 1
            means, weights = np.array(problem.settings.priors).T
            yield np.vstack([np.diag(weights), weights * (means - estimate.params), np.ones((2, len(means)))])

    at_hand = problem.data is not None and not estimate.fit.shared
    return estimate.objective.slope(estimate.solution, estimate.cov, tables if at_hand else None)


def further_change(estimate: Estimate, multiplier: float) -> np.ndarray:
    """An independent change of the parameters, to add to those of the covariance for limits that many errors out.

    Along a `Slope`, a limit at which the cost has risen by z² lies up to z² standard errors away, not z.
    """
    if multiplier <= 1 or (slope := slope_of(estimate)) is None:
        return np.zeros(len(estimate.names))
    straight, rise = slope.straight, multiplier**2
    distance = 2 * rise / (straight + math.sqrt(straight**2 + 4 * (1 - straight) * rise))
    return slope.move * math.sqrt(max(distance**2 / rise - 1, 0.0))
