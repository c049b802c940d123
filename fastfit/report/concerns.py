"""What to worry about in a fit, in plain words."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ..evaluate.source import sample_indices
from ..inference.estimate import Estimate
from ..inference.leverage import Leverage, leverage_of
from ..inference.neighbours import Pattern, pattern_of
from ..inference.points import DataChanged

SAMPLE = 20_000  # points that are looked at, of data that were too large to copy
LONGEST_LOOK = 400_000_000  # in the rough nanoseconds of `Program.effort`: the pass that shows the data unchanged
UNLIKELY = 0.01  # a tail of the χ² distribution
ON_THE_CURVE = 1e-5  # scales, within which a point is one of those that a quantile passes through
PAIR = 1.0  # neighbours beyond a quantile that are put down to chance, since few lie there
FEW_BEYOND = 5.0  # points that are expected beyond a quantile, below which its errors do not cover
PATTERN = 2.6  # standard deviations of the correlation of neighbouring residuals; chance gives more once in 200


class Scatter(NamedTuple):
    """What the residuals show. NaN where they were not looked at."""

    within: float = math.nan  # the share within 1σ
    pattern: Pattern = Pattern()
    points: int = 0
    doubt: str = ""  # why χ² is only a rough guide
    changed: bool = False
    leverage: Leverage | None = None


def listing(items: Sequence[str], most: int = 8) -> str:
    return ", ".join(items[:most]) + (f" and {len(items) - most} more" if len(items) > most else "")


def is_quick_to_read(estimate: Estimate) -> bool:
    """Whether a summary can afford a pass over the data."""
    problem, source = estimate.problem, estimate.problem.source
    if not problem.is_at_hand:
        return False
    few = estimate.fit.shared and source.points <= SAMPLE
    return problem.data.copied or few or source.points * source.effort <= LONGEST_LOOK


def scatter_of(estimate: Estimate) -> Scatter:
    """Look at the residuals, if that can be done quickly."""
    if not (is_quick_to_read(estimate) and estimate.success) or estimate.is_exact or not 0 < estimate.scale < math.inf:
        return Scatter()
    points = estimate.problem.source.points
    index = sample_indices(points, SAMPLE) if points > SAMPLE and not estimate.problem.data.copied else None
    try:
        return _look(estimate, index)._replace(leverage=leverage_of(estimate))
    except DataChanged:
        return Scatter(changed=True)
    except Exception:  # a plain Python model is called again here, and printing must outlive its faults
        return Scatter()


def _look(estimate: Estimate, index: np.ndarray | None) -> Scatter:
    fitted, weighted = estimate.points.sample(index)
    residuals, used = weighted / estimate.scale, ~np.isnan(weighted)
    if quantile := estimate.objective.quantile:  # only their signs are alike from point to point
        above = np.where(abs(residuals) < ON_THE_CURVE, 0.0, quantile - (residuals < 0))
        pattern = pattern_of(estimate, index, used, fitted, above)
        return Scatter(pattern=pattern._replace(expected=PAIR / max(pattern.pairs * quantile * (1 - quantile), 1)))
    kept = abs(residuals) <= 3 if estimate.objective.robust else used
    if not kept.any():
        return Scatter()
    within = float(np.mean(abs(residuals[used]) <= 1))
    doubt = estimate.objective.doubt_about_chi2(fitted[used])
    return Scatter(within, pattern_of(estimate, index, kept, fitted, residuals), int(kept.sum()), doubt)


def _about_chi2(estimate: Estimate, scatter: Scatter) -> Iterator[str]:
    chance, factor = estimate.p_value, math.sqrt(estimate.reduced_chi2)
    if math.isnan(chance):
        return
    high, low = estimate.objective.high_chi2, estimate.objective.low_chi2
    if scatter.doubt:
        yield f"{scatter.doubt}, so the p-value of χ² is only a rough guide."
    elif chance < UNLIKELY:
        yield f"χ² is too high: the scatter is {factor:.3g} times the errors. The model misses something, or {high}."
    elif chance > 1 - UNLIKELY:
        yield f"χ² is too low: the scatter is {factor:.3g} times the errors. {low}."


def _about_robustness(estimate: Estimate, scatter: Scatter) -> Iterator[str]:
    if scatter.leverage:
        points, name, value = scatter.leverage
        subject = "A point far out in x holds" if points == 1 else f"{points} points far out in x hold"
        yield (
            f"{subject} this fit: the others give {name} = {value:.3g}. "
            "If the model is right there, use loss='mm', which resists such points."
        )
    quantile = estimate.objective.quantile
    if quantile and (beyond := estimate.n_points * min(quantile, 1 - quantile)) < FEW_BEYOND:
        yield f"Only {beyond:.2g} points are expected beyond this quantile, so its errors are a rough guide."


def concerns(estimate: Estimate, scatter: Scatter) -> Iterator[str]:
    if not estimate.success:
        yield "The fit did not converge. These values are its last iterate, not an answer."
        return
    if estimate.undetermined:
        yield f"The data do not determine {listing(estimate.undetermined)}. Fix one of them, or simplify the model."
    if estimate.at_bound:
        method = "bootstrap" if estimate.objective.robust or estimate.ridge or estimate.lasso else "profile"
        mend = "" if estimate.fit.shared else f"; use a {method} interval"
        yield f"At a bound: {listing(estimate.at_bound)}. A symmetric error misleads there{mend}."
    if estimate.pooled_dof <= 0:
        yield "There are no degrees of freedom: nothing is left with which to test the model."
    elif estimate.is_exact and estimate.dof > 0:
        yield "The fit is exact: the residuals are only rounding errors."
    else:
        yield from _about_chi2(estimate, scatter)
    correlation, pairs, expected = scatter.pattern
    if (correlation - expected) * math.sqrt(pairs + 3) > PATTERN:
        yield (
            f"The residuals show a pattern: neighbours have a correlation of {correlation:.2f}. "
            "The model misses something, or the errors are not independent."
        )
    yield from _about_robustness(estimate, scatter)
    for doubt in estimate.fit.consensus.doubts if estimate.fit.consensus else ():
        yield f"RANSAC: {doubt}."
    if scatter.changed:
        yield "The data have changed since the fit, so the residuals are no longer available."
