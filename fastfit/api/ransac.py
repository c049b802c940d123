"""`ransac`."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import Any

from ..problem.definition import Problem
from ..problem.options import positive, whole
from ..problem.quantities import unwrap
from ..problem.units import NO_UNITS
from ..records.errors import FitWarning
from ..results.result import Result
from ..solve.consensus.inliers import Demands, find_consensus
from .calls import deliver, read_call


def ransac(
    model: Callable[..., Any],
    x: Any,
    y: Any,
    p0: Any = None,
    *,
    threshold: float | None = None,
    confidence: float = 0.999,
    max_trials: int = 100_000,
    **options: Any,
) -> Result:
    """Fit the points that agree with each other, when many or most are outliers.

    Minimal samples are fitted and scored by the truncated square of all the residuals, and each new
    best is refined. The result is a fit to the points within the threshold of that very fit, and
    its errors are conditional on them.

    Parameters
    ----------
    model, x, y, p0, **options
        As for `fit`. ``seed`` (0) chooses the samples; the same seed gives the same bits on any threads.
        A loss, a penalty or a method applies to the last fit.
    threshold : float, optional
        The largest residual of an inlier, in the units of y, or of ``sigma`` if that is given. By
        default three noise scales, estimated in a way that survives 70% of outliers. An x with several
        outputs is kept or dropped whole, and a complex residual is judged by its modulus.
    confidence : float
        The chance wanted that some sample held only inliers.
    max_trials : int
        The most samples to draw. A `FitWarning` says if they did not give that confidence.

    Returns
    -------
    Result
        With ``inliers``, ``threshold`` and ``trials``.

    Raises
    ------
    FitError
        If no trial finds more inliers than chance would.

    Examples
    --------
    >>> import numpy as np, fastfit as ff
    >>> x = np.arange(20.0)
    >>> y = 2 * x + 0.1 * np.cos(2.4 * x) + 30 * (x > 15)
    >>> result = ff.ransac(ff.models.line, x, y)
    >>> round(result["slope"], 2), np.flatnonzero(~result.inliers)
    (2.0, array([16, 17, 18, 19]))
    """
    if positive(confidence, "confidence") >= 1:
        raise ValueError(f"confidence must be below 1, not {confidence}")
    problem = read_call(model, x, y, p0, options)
    threshold = None if threshold is None else _read_threshold(problem, threshold)
    fit = find_consensus(problem, Demands(threshold, confidence, whole(max_trials, "max_trials")))
    result = deliver(fit)
    for doubt in fit.consensus.doubts if fit.consensus else ():
        warnings.warn(doubt, FitWarning, stacklevel=2)
    return result


def _read_threshold(problem: Problem, given: Any) -> float:
    """In the unit of y, or as a number of sigmas."""
    if unwrap(given, "threshold")[1] is None:
        return positive(given, "threshold")
    if problem.data.sigma is not None:
        raise ValueError("with sigma, threshold counts standard errors; give it as a bare number")
    return positive(float((problem.units or NO_UNITS).sigma(given, "threshold")), "threshold")
