"""The default interval: symmetric, but from the profile where that would leave the bounds or the model's domain."""

from __future__ import annotations

import math
from contextlib import suppress
from functools import partial

import numpy as np

from .bias import allow_for_bias
from .domain import Domain, costs_at, may_have_edges
from .estimate import Estimate
from .global_profiles import global_limits
from .levels import multiplier
from .profiles import Remarks, has_likelihood, is_quadratic, profile_limits
from .row_profiles import has_row_profiles, row_limits


def _costs(estimate: Estimate, fits: np.ndarray, params: np.ndarray) -> np.ndarray:
    problem = estimate.problem
    try:
        return costs_at(problem.source, problem.settings, params)
    except Exception:  # a plain Python model may mark its domain by any error
        if len(params) == 1:
            return np.array([math.inf])
        return np.concatenate([_costs(estimate, fits, row[None]) for row in params])


def _has_data(estimate: Estimate) -> bool:
    """Whether a pass is possible, and would be over the data and the model that were fitted."""
    if (source := estimate.problem.source) is not None:
        with suppress(source.lost):
            estimate.points.check()
            return True
    return False


def _domain_of(estimate: Estimate, probed: bool) -> Domain:
    problem, arrays = estimate.problem, (estimate.params, estimate.solution.inverse, estimate.problem.limits.T)
    params, inverse, bounds = (array[None] for array in arrays)
    return Domain(params, inverse, bounds, problem.free[None] & probed, partial(_costs, estimate))


def follow_ties(ties: tuple, left: np.ndarray) -> None:
    """A tied parameter is as skewed as those that it follows."""
    for tie in ties:
        left[..., tie.place] |= left[..., list(tie.needs)].any(axis=-1)


def _of_global_row(estimate: Estimate, level: float, wanted: np.ndarray, remarks: Remarks) -> np.ndarray:
    assert estimate.fit.batch is not None and estimate.fit.whole is not None
    (fit, row), common = estimate.fit.batch, estimate.fit.whole.common
    is_common = np.isin(range(len(wanted)), common)
    limits = np.full((len(wanted), 2), np.nan)
    if (wanted & is_common).any():
        limits = global_limits(estimate, level, wanted & is_common, remarks)
    own = np.flatnonzero(wanted & ~is_common & estimate.problem.free)
    if len(own) and has_row_profiles(fit.problem):
        rows, times = np.full(len(own), row), np.full(len(own), multiplier(estimate, level))
        limits[own] = row_limits(fit.problem, rows, fit.outcomes.flat[rows], own, times, common)[0]
    return limits


def _profiled(estimate: Estimate, level: float, wanted: np.ndarray, remarks: Remarks) -> np.ndarray:
    """NaN where there is no profile."""
    if has_likelihood(estimate) and not is_quadratic(estimate) and not estimate.unrefittable:
        with suppress(*[Exception] * (not estimate.compiled)):  # a plain Python model may raise beyond its edge
            return profile_limits(estimate, level, wanted, remarks)
    elif estimate.fit.batch and 0 < estimate.variance < math.inf:
        return _of_global_row(estimate, level, wanted, remarks)
    return np.full((len(wanted), 2), np.nan)


def within_domain(
    estimate: Estimate, level: float, symmetric: np.ndarray, wanted: np.ndarray, remarks: Remarks
) -> np.ndarray:
    """Limits that have no profile are cut. Only those of the ``wanted`` parameters need be right."""
    problem = estimate.problem
    probed = may_have_edges(problem.settings, problem.linear) and _has_data(estimate)
    domain = _domain_of(estimate, probed)
    left = domain.is_left_by(symmetric[None])[0] & wanted
    if not left.any():
        return symmetric
    follow_ties(problem.options.ties, left)
    limits = symmetric
    if probed or _has_data(estimate):
        profiled = _profiled(estimate, level, left, Remarks(remarks.minima, []))  # that it ends at a bound is no news
        profiled = allow_for_bias(estimate, profiled, level, "profile")
        limits = np.where(left[:, None] & ~np.isnan(profiled), profiled, symmetric)
    return np.asarray(domain._replace(probed=domain.probed & left).cut(limits[None])[0])
