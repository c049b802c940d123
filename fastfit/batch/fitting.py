"""`fit_many`."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from ..errors import FitWarning
from ..kernels.records import UNDETERMINED
from ..kernels.status import CONVERGED, SKIPPED, Status
from .problem import BatchProblem
from .result import BatchResult
from .shared import solve_shared
from .solving import solve_batch


def fit_many(
    model: Callable[..., Any],
    x: Any,
    Y: Any,
    p0: Any = None,
    *,
    axis: int | tuple[int, ...] = -1,
    where: Any = None,
    shared: Any = None,
    **options: Any,
) -> BatchResult:
    """Fit the model to each row of Y, on all cores. A row that fails never stops or alters another.

    Parameters
    ----------
    model : callable
    x : array_like, tuple of array_like, or None
        Shared by the rows, or one for each, by broadcasting against Y. Several predictors are a tuple.
    Y : array_like
        ``(..., n)``. Masked points are left out, and NaN too with ``nan_policy="omit"``.
    p0 : array_like or dict, optional
        ``(p,)`` or ``(..., p)``. The values of a dict are numbers, or arrays over the rows, as are
        those of ``fixed`` and ``bounds``. What is missing is searched for.
    axis : int or tuple of int
        The axes of Y along which one fit's points lie; ``(-2, -1)`` for a stack of images.
    where : array_like of bool, optional
        The rows to fit.
    shared : list of str, optional
        Parameters common to all the rows: a global fit, with the covariance of the whole.
    **options
        As for `fit`. ``sigma`` broadcasts against Y, and cannot be a covariance matrix.

    Returns
    -------
    BatchResult

    Warns
    -----
    FitWarning
        Once, with the number of rows that failed or left parameters undetermined.

    Examples
    --------
    >>> import numpy as np, fastfit as ff
    >>> x = np.linspace(0, 4, 20)
    >>> Y = 3 * np.exp(-np.array([[0.5], [1.0], [2.0]]) * x)
    >>> ff.fit_many(lambda x, a, k: a * np.exp(-k * x), x, Y, (2, 1))["k"].round(6)
    array([0.5, 1. , 2. ])
    """
    problem = BatchProblem(model, x, Y, p0, axis, where, options)
    if problem.template is not None and not problem.together:
        reason = problem.template.reason or "it computes with all of x at once, and x differs between the rows"
        warnings.warn(f"fit_many is slow for this model, a row at a time, because {reason}", FitWarning, stacklevel=2)
    outcomes = solve_batch(problem) if shared is None else solve_shared(problem, shared)
    if trouble := describe_trouble(outcomes):
        warnings.warn(trouble, FitWarning, stacklevel=2)
    return BatchResult(problem, outcomes)


def describe_trouble(outcomes: np.ndarray) -> str:
    """How many rows failed, and why, and how many have undetermined parameters. Empty if none."""
    counts, undetermined = np.zeros(len(Status), int), 0
    for first in range(0, len(outcomes), 1 << 12):  # short enough to stay in the cache for the second field
        part = outcomes[first : first + (1 << 12)]
        counts += np.bincount(part["status"], minlength=len(Status))
        undetermined += int(np.count_nonzero(part["flags"] & UNDETERMINED))
    counts[[CONVERGED, SKIPPED]] = 0
    causes = ", ".join(f"{count} {Status(code).name}" for code, count in enumerate(counts) if count)
    parts = [f"{counts.sum()} of {len(outcomes)} fits failed ({causes}); see .status"] if causes else []
    if undetermined:
        parts.append(f"{undetermined} of {len(outcomes)} fits have undetermined parameters; see .undetermined")
    return ". ".join(parts)
