"""`cross_validate`, `holdout` and what they return."""

from __future__ import annotations

import copy
import math
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from ..evaluate.source import progress_bar
from ..inference.statistics import explained_share
from ..problem.arrays import check_indexes
from ..problem.pipeline import Problem, read_problem
from ..records.errors import FitError, FitWarning
from ..records.layouts import LOWER, UNDETERMINED
from ..records.status import CONVERGED
from ..solve.policy import deliver, minimise, raise_failure
from ..solve.selection.folds import Folds, read_folds, read_test_size
from ..solve.selection.measures import CHI2, DEVIANCE, SQUARES, Measure, measure_for, scatter_of, sigma_of
from ..solve.selection.refits import Refits, refits_of
from .record import Record, frozen
from .result import Result

OVERFIT = 2.0  # the ratio of test error to training error that a model must clearly pass to overfit


class Validation(Record):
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
    result: Result
    _folds: Folds
    _shape: tuple[int, ...]
    _errors: np.ndarray  # of each fold's training points and test points, by the measure
    _rounding: float
    _undetermined: tuple[str, ...]  # in some fold

    def __init__(self, **fields: Any) -> None:
        self.__dict__.update({name: frozen(v) if type(v) is np.ndarray else v for name, v in fields.items()})

    def _kept(self) -> dict[str, Any]:
        return self.__dict__

    def __setstate__(self, state: bytes) -> None:
        super().__setstate__(state)
        Validation.__init__(self, **self.__dict__)

    @property
    def names(self) -> tuple[str, ...]:
        return self.result.names

    def held_out(self, fold: int = 0) -> np.ndarray:
        """Which points were the test points of a fold, in the shape of y."""
        return (self._folds.labels == range(self._folds.number)[fold]).reshape(self._shape)

    def to_frame(self) -> Any:
        """A pandas ``DataFrame`` with a row for each fold."""
        from ..report.validation_views import validation_frame

        return validation_frame(self)

    def plot(self, ax: Any = None) -> Any:
        """The training error and the test error of each fold, as a matplotlib ``Figure``."""
        from ..report.validation_views import plot_validation

        return plot_validation(self, ax)

    def __repr__(self) -> str:
        from ..report.validation_views import validation_report

        return validation_report(self).text()

    def _repr_html_(self) -> str:
        from ..report.validation_views import validation_report

        return validation_report(self).html()


def fit_all(problem: Problem) -> Result:
    """The fit that checks the input, and gives every fold its start."""
    result = minimise(problem)
    if not result.success:
        raise_failure(result)
    return result


def _fit_without(result: Result, folds: Folds, fold: int) -> Result:
    """One fold, with all the care that `fit` takes: a search if the start fails, and its own choice of penalty."""
    problem, held_out = copy.copy(result._problem), folds.labels == fold
    data = problem.data = copy.copy(problem.data)
    data.mask = held_out if data.mask is None else held_out | data.mask
    problem.source, problem.missing = problem.source.with_data(mask=held_out), ()
    problem.bounds = np.array([result.params, *problem.bounds[LOWER:]])
    refit = minimise(problem)
    if not refit.success:
        name = fold if folds.names is None else folds.names[fold]
        raise FitError(f"the fit without fold {name} failed: {refit.message}", refit)
    return refit


def _fit_folds(result: Result, refits: Refits) -> tuple[np.ndarray, Any]:
    """Each fold's parameters, and which parameters some fold leaves undetermined."""
    problem, folds = refits.problem, refits.folds
    params, flags = np.empty((folds.number, len(result.params))), np.zeros((folds.number, len(result.params)), np.int8)
    doubtful, done = np.ones(folds.number, bool), 0
    # A ridge determines its parameters, and the flags cost an inverse.
    settings = problem.settings._replace(with_errors=not problem.settings.ridge)
    with progress_bar(bool(problem.options.progress), total=folds.number, unit=" folds") as show:
        # A strength that was chosen on all the points has seen the test points, so each fold chooses again.
        for outcomes in () if problem.options.validated else refits.solve(settings, result.params):
            part = slice(done, done := done + len(outcomes))
            params[part], flags[part] = outcomes["params"], outcomes["flag"]
            lost = outcomes["flags"] & ~result._solution.outcome.flags & UNDETERMINED != 0
            doubtful[part] = (outcomes["status"] != CONVERGED) | (lost & (not problem.linear))
            show(done)
        for fold in np.flatnonzero(doubtful).tolist():
            refit = _fit_without(result, folds, fold)
            params[fold], flags[fold] = refit.params, refit._solution.flag
            show(max(done, fold + 1))
    return params, (flags & UNDETERMINED).any(axis=0)


def _relative_stderr(losses: np.ndarray, sizes: np.ndarray) -> float:
    """The standard error that the folds' scatter gives the mean loss of a test point, as a share of it."""
    mean = losses.sum() / sizes.sum()
    if len(sizes) == 1 or not 0 < mean < math.inf:
        return 0.0
    return math.sqrt(sizes @ (losses / sizes / mean - 1) ** 2 / sizes.sum() / (len(sizes) - 1))


def validate(result: Result, folds: Folds, measure: Measure | None = None) -> Validation:
    stable = result._stable or result
    problem, data = stable._problem, stable._problem.data
    measure = measure or measure_for([result.loss], data)
    sizes, free = np.array([folds.used - folds.sizes, folds.sizes]), int(problem.free.sum())
    if sizes[0].min() < free and not (result.ridge or result.lasso):
        raise ValueError(
            f"{sizes[0].min()} training points cannot determine {free} parameters; "
            "hold out fewer points, or use fewer parameters or a penalty"
        )
    refits = refits_of(problem, folds, stable.params)
    params, undetermined = _fit_folds(stable, refits)
    weighted = SQUARES if sigma_of(data) is None else CHI2
    sums = {each: refits.sums(params, each) for each in {SQUARES, weighted, measure}}
    scatter, losses, root = scatter_of(data, folds), sums[measure], 1 / measure.power
    train_error, test_error = ((losses.sum(axis=1) / sizes.sum(axis=1)) ** root).tolist()
    relative = _relative_stderr(losses[1], folds.sizes)
    stderr = test_error * ((1 + relative) ** root - 1) if relative else 0.0
    rounding = 1e-4 if measure is DEVIANCE else scatter.rounding
    rmse, r2 = np.sqrt(sums[SQUARES] / sizes), explained_share(sums[weighted], scatter.spreads)
    return Validation(
        train_rmse=rmse[0],
        test_rmse=rmse[1],
        train_r2=r2[0],
        test_r2=r2[1],
        train_error=train_error,
        test_error=test_error,
        test_error_stderr=stderr,
        measure=measure.name,
        overfit=test_error > max(OVERFIT * train_error + min(stderr, test_error / 2), rounding),
        result=result,
        _folds=folds,
        _shape=data.shape,
        _errors=(losses / sizes) ** root,
        _rounding=rounding,
        _undetermined=result.names if result._stable and undetermined.any() else result._named(undetermined),
    )


def _warned(validation: Validation) -> Validation:
    if names := [name for name in validation._undetermined if name not in validation.result.undetermined]:
        message = f"the training points of a fold do not determine {', '.join(names)}, so its predictions are arbitrary"
        warnings.warn(message, FitWarning, stacklevel=3)
    return validation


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
        folds come in the order of the sorted labels.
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
    check_indexes(y=y, folds=folds)
    problem = read_problem(model, x, y, p0, options | {"seed": seed})
    split = read_folds(problem, folds)
    validation = validate(fit_all(problem), split)
    deliver(validation.result)
    return _warned(validation)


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
    problem = read_problem(model, x, y, p0, options | {"seed": seed})
    split = read_test_size(problem, test_size)
    validation = validate(fit_all(problem), split)
    deliver(validation.result)
    return _warned(validation)
