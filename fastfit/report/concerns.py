"""What to worry about in a fit, in plain words."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..backends.local import CompiledSource
from ..backends.subsample import sample_indices
from ..inference.global_row import pooled_dof
from ..inference.neighbours import Pattern, pattern_of
from ..inference.points import DataChanged

if TYPE_CHECKING:
    from ..results.result import Result

SAMPLE = 20_000  # points that are looked at, of data that were too large to copy
LONGEST_LOOK = 400_000_000  # in the rough nanoseconds of `Program.effort`: the pass that shows the data unchanged
UNLIKELY = 0.01  # a tail of the χ² distribution
PATTERN = 2.6  # standard deviations of the correlation of neighbouring residuals; chance gives more once in 200
FEW_COUNTS = 5  # the mean count below which Pearson's χ² is far from its nominal distribution


class Scatter(NamedTuple):
    """What the residuals show. NaN where they were not looked at."""

    within: float = math.nan  # the share within 1σ
    pattern: Pattern = Pattern()
    points: int = 0
    sparse: bool = False  # whether these are counts, many of them low
    changed: bool = False


def listing(items: Sequence[str], most: int = 8) -> str:
    return ", ".join(items[:most]) + (f" and {len(items) - most} more" if len(items) > most else "")


def is_quick_to_read(result: Result) -> bool:
    """Whether a summary can afford a pass over the data."""
    data, source = result._problem.data, result._problem.source
    quick = isinstance(source, CompiledSource) and source.points * source.program.effort <= LONGEST_LOOK
    return data is not None and (data.copied or quick or (result._shared and source.points <= SAMPLE))


def scatter_of(result: Result) -> Scatter:
    """Look at the residuals, if that can be done quickly."""
    if not (is_quick_to_read(result) and result.success) or result._is_exact or not 0 < result.scale < math.inf:
        return Scatter()
    points = result._problem.source.points
    index = sample_indices(points, SAMPLE) if points > SAMPLE and not result._problem.data.copied else None
    try:
        return _look(result, index)
    except DataChanged:
        return Scatter(changed=True)
    except Exception:  # a plain Python model is called again here, and printing must outlive its faults
        return Scatter()


def _look(result: Result, index: np.ndarray | None) -> Scatter:
    fitted, weighted = result._points.sample(index)
    residuals, used = weighted / result.scale, ~np.isnan(weighted)
    kept = abs(residuals) <= 3 if result._is_robust else used
    if not kept.any():
        return Scatter()
    within = float(np.mean(abs(residuals[used]) <= 1))
    sparse = result.loss == "poisson" and bool(np.mean(fitted[used] < FEW_COUNTS) > 0.2)
    return Scatter(within, pattern_of(result, index, kept, fitted, residuals), int(kept.sum()), sparse)


def _about_chi2(result: Result, scatter: Scatter) -> Iterator[str]:
    chance, factor = result.p_value, math.sqrt(result.reduced_chi2)
    if math.isnan(chance):
        return
    counts = result.loss == "poisson"
    if scatter.sparse:
        yield f"Many expected counts are below {FEW_COUNTS}, so the p-value of χ² is only a rough guide."
    elif chance < UNLIKELY:
        cause = "the counts vary more than Poisson's law allows" if counts else "sigma is too small"
        yield f"χ² is too high: the scatter is {factor:.3g} times the errors. The model misses something, or {cause}."
    elif chance > 1 - UNLIKELY:
        cause = "The counts may be scaled or smoothed" if counts else "sigma may be too large, or the errors correlated"
        yield f"χ² is too low: the scatter is {factor:.3g} times the errors. {cause}."


def concerns(result: Result, scatter: Scatter) -> Iterator[str]:
    if not result.success:
        yield "The fit did not converge. These values are its last iterate, not an answer."
        return
    if result.undetermined:
        yield f"The data do not determine {listing(result.undetermined)}. Fix one of them, or simplify the model."
    if result.at_bound:
        method = "bootstrap" if result._is_robust or result.ridge or result.lasso else "profile"
        mend = "" if result._shared else f"; use a {method} interval"
        yield f"At a bound: {listing(result.at_bound)}. A symmetric error misleads there{mend}."
    if pooled_dof(result) <= 0:
        yield "There are no degrees of freedom: nothing is left with which to test the model."
    elif result._is_exact and result.dof > 0:
        yield "The fit is exact: the residuals are only rounding errors."
    else:
        yield from _about_chi2(result, scatter)
    correlation, pairs, expected = scatter.pattern
    if (correlation - expected) * math.sqrt(pairs + 3) > PATTERN:
        yield (
            f"The residuals show a pattern: neighbours have a correlation of {correlation:.2f}. "
            "The model misses something, or the errors are not independent."
        )
    for doubt in result._consensus.doubts if result._consensus else ():
        yield f"RANSAC: {doubt}."
    if scatter.changed:
        yield "The data have changed since the fit, so the residuals are no longer available."
