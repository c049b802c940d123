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
from ..problem.ties import ties_hold
from ..records.layouts import LEVENBERG_MARQUARDT
from ..records.settings import Settings
from ..solve.linear import as_series, is_constrained
from .curve import MODEL_CHANGED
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
    if estimate.fit.shared:
        raise ValueError(
            "one row of a global fit, or one term of a joint fit, cannot be refitted alone; "
            "use interval(method='covariance'), or ask the whole"
        )
    if not ties_hold(estimate.problem.options.ties, estimate.params):
        raise ValueError(MODEL_CHANGED)


def refit_options(estimate: Estimate, tolerance: float, with_errors: bool) -> Settings:
    """The fit's own cost, minimised by the quickest method whichever the fit used."""
    return estimate.problem.settings._replace(
        method=LEVENBERG_MARQUARDT,
        learning_rate=0.0,
        max_iterations=Settings().max_iterations,
        tolerance=tolerance,
        with_errors=with_errors,
    )


@lru_cache(maxsize=256)
def _quantile(tail: float, dof: float) -> float:
    if dof == math.inf:
        return -NormalDist().inv_cdf(tail)
    from scipy.special import stdtrit

    return -float(stdtrit(dof, tail)) if dof > 0 else math.inf


def multiplier(estimate: Estimate, level: float) -> float:
    """The half width of an interval in standard errors: normal for known errors, else Student's."""
    dof = max(estimate.pooled_dof * estimate.objective.dof_share, min(estimate.pooled_dof, 2))
    return _quantile(0.5 - 0.5 * level, math.inf if estimate.absolute_sigma else dof)


def multipliers(estimate: Estimate, level: float) -> np.ndarray:
    """The same for each parameter."""
    if estimate.dofs is None:
        return np.full(len(estimate.names), multiplier(estimate, level))
    return np.array([_quantile(0.5 - 0.5 * level, dof) for dof in estimate.dofs.tolist()])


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
