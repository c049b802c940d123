"""From a confidence level to a number of standard errors, or to a rise of χ²."""

from __future__ import annotations

import math
from functools import lru_cache
from statistics import NormalDist
from typing import TYPE_CHECKING, Any

from ..problem.options import positive
from ..records.layouts import LEVENBERG_MARQUARDT
from ..records.settings import Settings
from .global_row import pooled_dof

if TYPE_CHECKING:
    from ..results.result import Result


def read_level(level: Any) -> float:
    if (value := positive(level, "level")) >= 1:
        raise ValueError(f"level is a probability, such as 0.95, and must be below 1, not {level}")
    return value


def require_minimum(result: Result) -> None:
    if not result.success:
        raise ValueError(f"a fit that failed has no errors: {result.status.message}")


def require_refittable(result: Result) -> None:
    require_minimum(result)
    if result._shared:
        raise ValueError("one row of a global fit cannot be refitted alone; use interval(method='covariance')")


def refit_options(result: Result, tolerance: float, with_errors: bool) -> Settings:
    """The fit's own cost, minimised by the quickest method whichever the fit used."""
    return result._problem.settings._replace(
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


def multiplier(result: Result, level: float) -> float:
    """The half width of an interval in standard errors: normal for known errors, else Student's."""
    return _quantile(0.5 - 0.5 * level, math.inf if result.absolute_sigma else pooled_dof(result))


def joint_multiplier(result: Result, level: float) -> float:
    """The same for the region of two parameters: the root of χ² with 2 degrees of freedom, or of 2F."""
    square, dof = -2 * math.log1p(-level), result.dof
    if result.absolute_sigma:
        return math.sqrt(square)
    return math.sqrt(dof * math.expm1(square / dof)) if dof > 0 else math.inf
