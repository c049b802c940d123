"""`cross_validate` and `holdout`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ..problem.pairing import check_indexes
from ..results.validation import Validation, deliver_validation
from ..solve.policy import solve
from ..solve.selection.folds import read_folds, read_test_size
from .calls import deliver, folds_in, read_call


def cross_validate(
    model: Callable[..., Any], x: Any, y: Any, p0: Any = None, *, folds: Any = 5, seed: int = 0, **options: Any
) -> Validation:
    """Fit without each fold of the points in turn, and predict it.

    Parameters
    ----------
    model, x, y, p0, **options
        As for `fit`. Every fold starts from the fit of all the points. A penalty given as ``"cv"``
        is chosen anew from each fold's training points.
    folds : int, "loo" or array_like
        A number of shuffled folds; one fold for each point; or each point's label, in which case the
        folds come in the order of the sorted labels. With ``data``, also the name of such a column.
    seed : int

    Returns
    -------
    Validation

    Raises
    ------
    FitError
        If the fit of any fold does not converge.

    Examples
    --------
    >>> import numpy as np, fastfit as ff
    >>> x = np.arange(20.0)
    >>> validation = ff.cross_validate(ff.models.line, x, 2 * x + np.cos(2.4 * x), folds=x % 2)
    >>> validation.test_rmse.round(2), validation.overfit
    (array([0.74, 0.72]), False)
    """
    folds = folds_in(options.get("data"), folds)
    check_indexes(y=y, folds=folds)
    problem = read_call(model, x, y, p0, options | {"seed": seed})
    split = read_folds(problem, folds)
    return deliver_validation(deliver(solve(problem)), split)


def holdout(
    model: Callable[..., Any], x: Any, y: Any, p0: Any = None, *, test_size: float = 0.3, seed: int = 0, **options: Any
) -> Validation:
    """Fit without a random part of the points, and predict it.

    Parameters
    ----------
    model, x, y, p0, seed, **options
        As for `cross_validate`.
    test_size : float or int
        The share of the points to hold out, rounded up; or their number.

    Returns
    -------
    Validation
        With one fold.

    Examples
    --------
    >>> import numpy as np, fastfit as ff
    >>> x = np.arange(20.0)
    >>> validation = ff.holdout(ff.models.line, x, 2 * x + np.cos(2.4 * x))
    >>> int(validation.held_out().sum()), validation.test_r2.round(1)
    (6, array([1.]))
    """
    problem = read_call(model, x, y, p0, options | {"seed": seed})
    split = read_test_size(problem, test_size)
    return deliver_validation(deliver(solve(problem)), split)
