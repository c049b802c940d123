"""Whether a fit with more parameters describes the same data better than chance would let it."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from ..records.settings import Settings
from .batch_curves import BatchCurves
from .data_marks import moments_of
from .estimate import Estimate
from .joint_estimate import JointEstimate

UNCONVERGED = 1e-4  # in units of a rise of 1σ: by how much a cost may lie above its minimum
SAME_DATA = 1e-6  # the relative difference of the data's sums. It lets float32 stand for float64


class Noise(NamedTuple):
    """Points whose variance is estimated from their scatter."""

    points: Any
    squares: Any
    dof: Any


class Evidence(NamedTuple):
    """What a fit says for the test. For the rows of a batch, each number is an array."""

    points: Any
    dof: Any
    cost: Any  # the χ² or the deviance of the points whose errors are absolute, and of the priors
    noises: dict[Any, Noise]  # of the other points: one, or one for each term
    counts: bool
    priors: dict[str, tuple[float, float]]
    moments: np.ndarray | None


class FTest(NamedTuple):
    """The outcome of `f_test`."""

    statistic: Any  # F, or the fall of χ² or of the deviance
    p_value: Any  # the chance of one so large, if the simple model is true


def _require_likelihood(settings: Settings, name: str, chose_inliers: bool = False) -> None:
    if settings.robust or settings.ridge or settings.lasso or chose_inliers:
        cause = "RANSAC" if chose_inliers else "a robust loss" if settings.robust else "a penalty"
        raise ValueError(f"{name} was fitted with {cause}, whose cost is not a χ²; use compare, which cross-validates")


def _of_terms(terms: dict[Any, Estimate], whole: Estimate, name: str) -> Evidence:
    cost, noises = float(np.sum(whole.pulls**2)), {}
    for key, term in terms.items():
        _require_likelihood(term.problem.settings, name, bool(term.fit.consensus))
        of_priors = float(np.sum(term.pulls**2))
        if term.absolute_sigma:
            cost += term.solution.outcome.cost - of_priors
        else:
            noises[key] = Noise(
                term.n_points, term.chi2 - term.variance * of_priors if of_priors else term.chi2, term.dof
            )
    moments: list[Any] = [term.moments for term in terms.values()]
    total = None if any(each is None for each in moments) else np.sum(moments, axis=0)
    counts = any(term.objective.sets_errors for term in terms.values())
    return Evidence(whole.n_points, whole.dof, cost, noises, counts, whole.priors, total)


def evidence_of_fit(estimate: Estimate, name: str) -> Evidence:
    if not estimate.success:
        raise ValueError(f"{name} is a fit that failed: {estimate.status.message}")
    if estimate.fit.shared:
        raise ValueError(f"{name} is one row of a global fit, or one term of a joint fit; pass the whole")
    return _of_terms(estimate.terms if isinstance(estimate, JointEstimate) else {None: estimate}, estimate, name)


def _moments_of_rows(curves: BatchCurves) -> np.ndarray | None:
    problem, parts = curves.problem, []
    if problem.y is None or problem.lazy or not problem.layout.rows:
        return None
    for rows in problem.slabs(copied=problem.layout.points):
        if problem.layout.is_even:
            parts.append(moments_of(*problem.observations(rows)))
        else:
            y, sigma, mask = (None if each is None else each.reshape(-1, 1) for each in problem.observations(rows))
            sizes = problem.layout.sizes[rows]
            owners = np.repeat(np.arange(len(sizes)), sizes)
            sums = moments_of(y, sigma, mask).T  # type: ignore[arg-type]
            parts.append(np.transpose([np.bincount(owners, each, len(sizes)) for each in sums]))
    return np.concatenate(parts)


def evidence_of_batch(curves: BatchCurves, name: str, pooled: bool) -> Evidence:
    """Of each row; or of all those that converged together, with one variance for them all."""
    problem, outcomes, fitted = curves.problem, curves.outcomes.reshape(-1), curves.success
    _require_likelihood(settings := problem.options.settings, name)
    if settings.priors:
        raise ValueError(f"{name} is a batch with priors, which count once or once a row; fit it without them")
    if pooled and not fitted.any():
        raise ValueError(f"{name} has no row that converged")

    def gathered(values: np.ndarray) -> Any:
        shaped = np.where(fitted, values.T, np.nan).T.reshape(curves.shape + values.shape[1:])
        return values[fitted].sum(axis=0) if pooled else shaped

    points, cost, moments = gathered(outcomes["used"]), gathered(outcomes["cost"]), _moments_of_rows(curves)
    dof = curves.fit.whole.dof if curves.fit.whole else gathered(outcomes["dof"])
    noises = {} if problem.absolute_sigma else {None: Noise(points, gathered(outcomes["chi2"]), dof)}
    counts = problem.template is not None and problem.template.objective.sets_errors
    return Evidence(
        points, dof, 0 * cost if noises else cost, noises, counts, {}, moments if moments is None else gathered(moments)
    )


def _differ(first: Any, second: Any, share: float = 0.0) -> Any:
    """What is NaN, as a row that failed is, differs from nothing."""
    return abs(first - second) > share * abs(first)


def _require_same_data(simple: Evidence, full: Evidence) -> None:
    if np.shape(simple.points) != np.shape(full.points):
        raise ValueError(f"the batches have rows of shapes {np.shape(simple.points)} and {np.shape(full.points)}")
    if np.any(differs := _differ(simple.points, full.points)):
        first, second = (int(np.ravel(each.points)[np.argmax(differs)]) for each in (simple, full))
        raise ValueError(f"the fits are of different data: simple has {first} points in use and full has {second}")
    if simple.counts != full.counts or len(simple.noises) != len(full.noises) or simple.priors != full.priors:
        raise ValueError("the fits must have the same loss, the same priors, and the same kind of errors in each term")
    if simple.moments is not None and full.moments is not None:
        counted = (simple.moments[..., 0] == simple.points) & (full.moments[..., 0] == full.points)
        if np.any(counted & _differ(simple.moments, full.moments, SAME_DATA).any(axis=-1)):
            raise ValueError("the fits are of different data: their y or their sigma differ")


def _paired_noises(simple: Evidence, full: Evidence) -> list[tuple[Noise, Noise]]:
    keys = full.noises if simple.noises.keys() == full.noises.keys() else simple.noises
    pairs = list(zip(map(simple.noises.__getitem__, keys), full.noises.values(), strict=True))
    if any(np.any(_differ(first.points, second.points)) for first, second in pairs):
        raise ValueError("the fits are of different data: their terms differ in length; give them the same keys")
    return pairs


def nested_test(simple: Evidence, full: Evidence) -> FTest:
    """With estimated variances, F follows from the fall of Σ dof·ln(χ²) over them, which for one is the usual F."""
    from scipy.special import chdtrc, fdtrc

    _require_same_data(simple, full)
    if np.any((extra := np.round(simple.dof - full.dof, 6)) <= 0):
        raise ValueError("full must have more free parameters than simple; the order is f_test(simple, full)")
    pairs = _paired_noises(simple, full)
    dof = sum(own.dof for _, own in pairs)
    if pairs and np.ndim(dof) == 0 and dof <= 0:
        raise ValueError("full has no degrees of freedom left from which to estimate the noise; give sigma")
    with np.errstate(all="ignore"):
        fall = (
            simple.cost
            - full.cost
            + sum(own.dof * np.log(np.divide(other.squares, own.squares)) for other, own in pairs)
        )
        worse = fall < -UNCONVERGED - 1e-9 * abs(full.cost)
        if np.ndim(fall) == 0 and worse:
            raise ValueError(
                "full fits worse than simple: they are not nested, or it missed its minimum; refit it from simple's"
            )
        fall = np.where(worse, np.nan, np.maximum(fall, 0))
        statistic = np.expm1(fall / dof) * dof / extra if pairs else fall
        chance = fdtrc(extra, dof, statistic) if pairs else chdtrc(extra, statistic)
    return FTest(statistic, chance) if np.ndim(fall) else FTest(float(statistic), float(chance))
