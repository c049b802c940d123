"""What `cross_validate` and `holdout` return."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np

from ..inference.cross_validation import FoldFailed, Scores
from ..inference.estimate import Estimate
from ..problem.objectives.squares import Measure
from ..records.errors import FitError, FitWarning
from ..report.validation_views import plot_validation, validation_frame, validation_report
from ..solve.selection.folds import Folds
from .result import Result
from .wrapper import Wrapper, showing, view


@showing(Scores)
class Validation(Wrapper):
    """How well a model predicts points that its fit has not seen. It is immutable.

    Attributes
    ----------
    train_rmse, test_rmse : ndarray
        For each fold, in the units of y.
    train_r2, test_r2 : ndarray
        For each fold, weighted if ``sigma`` was given. NaN for a single point.
    train_error, test_error : float
        Over all folds together, in the sense that ``measure`` names: the RMSE, of residuals over
        ``sigma`` if that was given; their mean size for a robust loss; the root mean deviance for counts.
    test_error_stderr : float
        From the scatter between the folds; 0 if there is only one.
    overfit : bool
        Whether ``test_error`` exceeds twice ``train_error`` by more than its standard error (taken
        as half of it at most), and is more than rounding.
    result : Result
        The fit of all the points.

    Examples
    --------
    >>> import numpy as np, fastfit as ff
    >>> x = np.arange(12.0)
    >>> ff.cross_validate(ff.models.polynomial(8), x, x + np.cos(x * x), folds="loo").overfit
    True
    """

    train_rmse: np.ndarray
    test_rmse: np.ndarray
    train_r2: np.ndarray
    test_r2: np.ndarray
    train_error: float
    test_error: float
    test_error_stderr: float
    measure: str
    overfit: bool
    _inner: Scores
    _result: Result

    def __init__(self, scores: Scores, result: Result) -> None:
        vars(self).update(_inner=scores, _result=result)

    result, names = view("_result"), view("_result.names")

    def held_out(self, fold: int = 0) -> np.ndarray:
        """Which points were the test points of a fold, in the shape of y."""
        held_out = self._inner.folds.labels == range(self._inner.folds.number)[fold]
        return self._result._inner.as_given(held_out.reshape(self._inner.shape))

    def to_frame(self) -> Any:
        """A pandas ``DataFrame`` with a row for each fold."""
        return validation_frame(self._inner)

    def plot(self, ax: Any = None) -> Any:
        """The training error and the test error of each fold, as a matplotlib ``Figure``."""
        return plot_validation(self._inner, ax)

    def __repr__(self) -> str:
        return validation_report(self._inner).text()

    def _repr_html_(self) -> str:
        return validation_report(self._inner).html()


def validated(result: Result, folds: Folds, measure: Measure | None = None) -> Validation:
    try:
        return Validation(Scores(result._inner, folds, measure), result)
    except FoldFailed as failure:
        name, fit = failure.args
        refit = Result(Estimate(fit))
        raise FitError(f"the fit without fold {name} failed: {refit.message}", refit) from None


def deliver_validation(result: Result, folds: Folds) -> Validation:
    """That of a public call, after any warning about its folds."""
    validation = validated(result, folds)
    if names := [name for name in validation._inner.undetermined if name not in result.undetermined]:
        message = f"the training points of a fold do not determine {', '.join(names)}, so its predictions are arbitrary"
        warnings.warn(message, FitWarning, stacklevel=3)
    return validation
