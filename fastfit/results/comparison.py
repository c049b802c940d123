"""`compare` and its table."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from ..api.fitter import Fitter
from ..problem.arrays import check_indexes
from ..problem.options import read_options
from ..problem.parameters import parameter_names, read_parameters
from ..problem.pipeline import Problem, adapt, read_problem
from ..solve.selection.folds import Folds, read_folds
from ..solve.selection.measures import measure_for
from .record import Record
from .result import Result
from .validation import Validation, fit_all, validate


class Row(NamedTuple):
    """One model of a `Comparison`. What could not be computed is NaN or None."""

    parameters: float = math.nan  # the free ones; their effective number under a penalty
    train_error: float = math.nan
    test_error: float = math.nan
    test_error_stderr: float = math.nan
    r2: float = math.nan
    adj_r2: float = math.nan
    aic: float = math.nan
    aicc: float = math.nan
    bic: float = math.nan
    overfit: bool = False
    reason: str = ""  # why it failed
    result: Result | None = None  # the fit of all the points
    validation: Validation | None = None


class Comparison(Record):
    """Models side by side, validated on the same folds. It is immutable; ``comparison[key]`` is a model's `Row`.

    Examples
    --------
    >>> import numpy as np, fastfit as ff
    >>> x = np.arange(20.0)
    >>> table = ff.compare({"line": ff.models.line}, x, 2 * x + np.cos(2.4 * x))
    >>> table["line"].parameters, table["line"].overfit
    (2, False)
    """

    _rows: dict[Any, Row]

    def __init__(self, rows: dict[Any, Row]) -> None:
        self.__dict__["_rows"] = rows

    def _kept(self) -> dict[str, Any]:
        return self.__dict__

    @property
    def names(self) -> tuple[Any, ...]:
        """The keys of the models."""
        return tuple(self._rows)

    def __getitem__(self, key: Any) -> Row:
        return self._rows[key]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._rows)

    def __len__(self) -> int:
        return len(self._rows)

    @property
    def _validated(self) -> dict[Any, Validation]:
        return {key: row.validation for key, row in self._rows.items() if row.validation and not row.reason}

    @property
    def _limit(self) -> float:
        """The lowest test error plus its standard error."""
        lowest = min(self._validated.values(), key=lambda validation: validation.test_error)
        return max(lowest.test_error + lowest.test_error_stderr, lowest._rounding)

    @property
    def best(self) -> Any:
        """The key of the model with the fewest parameters within one standard error of the lowest test error.

        None if every model failed.
        """
        limit = self._limit if self._validated else 0.0
        close = [key for key in self._validated if self[key].test_error <= limit]
        return min(close, key=lambda key: (self[key].parameters, self[key].test_error), default=None)

    def to_frame(self) -> Any:
        """A pandas ``DataFrame`` with a row for each model."""
        from ..report.validation_views import comparison_frame

        return comparison_frame(self)

    def plot(self, ax: Any = None) -> Any:
        """The training error and the test error of each model, as a matplotlib ``Figure``."""
        from ..report.validation_views import plot_comparison

        return plot_comparison(self, ax)

    def __repr__(self) -> str:
        from ..report.validation_views import comparison_report

        return comparison_report(self).text()

    def _repr_html_(self) -> str:
        from ..report.validation_views import comparison_report

        return comparison_report(self).html()


def _merged_limits(fitter: Fitter, x: Any, shared: dict[str, Any]) -> dict[str, Any]:
    """``bounds`` and ``fixed`` where both give them: the shared ones hold for what the Fitter's do not name."""
    merged = {}
    for option in ("bounds", "fixed"):
        own, common = fitter.options.get(option), shared.get(option)
        if not isinstance(own, Mapping) or common is None:
            continue
        model = adapt(fitter.model, x)[0]
        names = parameter_names(model, len(fitter.names) or None)
        if not isinstance(common, Mapping):  # it is a pair of sides, or it is refused here
            given = {"bounds": None, "fixed": None, option: common}
            _, lower, upper = read_parameters(model, [1.0] * len(names), **given).rows
            common = dict(zip(names, zip(lower, upper, strict=True), strict=True))
        merged[option] = {name: common[name] for name in names if name in common} | dict(own)
    return merged


def _read_problem(model: Any, x: Any, y: Any, shared: dict[str, Any]) -> Problem:
    options = dict(shared)
    p0 = options.pop("p0", None)
    if not isinstance(model, Fitter):
        return read_problem(model, x, y, p0, options)
    p0 = p0 if model.p0 is None else model.p0
    options |= {name: value for name, value in model.options.items() if value is not None} | {"seed": shared["seed"]}
    options |= _merged_limits(model, x, shared)
    if not model.compiled or options.get("sigma_x") is not None:
        return read_problem(model.model, x, y, p0, options)
    # Its function may have captured other values since; its graph has those that it was made with.
    twin, sigma = object.__new__(Fitter), options.pop("sigma", None)
    rest = {name: value for name, value in options.items() if name not in ("bounds", "fixed", "sigma_x")}
    vars(twin).update(vars(model), options=options, _options=read_options(rest, model._model, model.names))
    return twin._read_problem(x, y, p0, sigma)


def _fitted_row(result: Result) -> Row:
    count, room = result.n_points - result.dof, result.dof - 1
    row = Row(count, r2=result.r2, adj_r2=result.adj_r2, overfit=result.dof <= 0, result=result)
    if row.overfit and not result.absolute_sigma:  # its likelihood would measure only rounding
        return row
    aicc = result.aic + 2 * count * (count + 1) / room if room > 0 else math.nan
    return row._replace(aic=result.aic, aicc=aicc, bic=result.bic)


def _validated_row(row: Row, validation: Validation) -> Row:
    return row._replace(
        train_error=validation.train_error,
        test_error=validation.test_error,
        test_error_stderr=validation.test_error_stderr,
        overfit=row.overfit or validation.overfit,
        reason="" if validation.test_error < math.inf else "its prediction of a held-out point is impossible",
        validation=validation,
    )


def _reason(error: Exception) -> str:
    return str(error) if isinstance(error, ValueError | RuntimeError) and str(error) else repr(error)


def compare(models: Mapping[Any, Any], x: Any, y: Any, *, folds: Any = 5, seed: int = 0, **options: Any) -> Comparison:
    """Cross-validate several models on the same folds, and choose one.

    A model that fails does not stop the others: its row holds the reason.

    Parameters
    ----------
    models : dict
        Of models, or of `Fitter`s for those that need a start or options of their own.
    x, y, folds, seed, **options
        As for `cross_validate`. The options go to each model, except those that its `Fitter` sets.
        ``bounds`` and ``fixed`` are merged with a Fitter's by parameter name.

    Returns
    -------
    Comparison
        The cross-validated error, adjusted R², AIC, AICc and BIC of each, and ``best``.

    Examples
    --------
    >>> import numpy as np, fastfit as ff
    >>> x = np.arange(20.0)
    >>> y = 0.1 * x**2 + np.cos(2.4 * x)
    >>> ff.compare({degree: ff.models.polynomial(degree) for degree in range(6)}, x, y).best
    2
    """
    if not isinstance(models, Mapping):
        raise TypeError("models must be a dict, such as {'line': ff.models.line, 'decay': ff.models.decay}")
    if not models:
        raise ValueError("models is empty; there is nothing to compare")
    check_indexes(y=y, folds=folds)
    rows = dict.fromkeys(models, Row())
    problems: dict[Any, Problem] = {}
    errors: dict[Any, Exception] = {}
    for key, model in models.items():
        try:
            problems[key] = _read_problem(model, x, y, options | {"seed": seed})
        except Exception as error:  # a model may raise anything
            errors[key] = error
    split: Folds | None = None
    for key, problem in problems.items():
        try:
            rows[key] = _fitted_row(fit_all(problem))
        except Exception as error:
            errors[key] = error
        else:
            split = split or read_folds(problem, folds)
    if split is None and len({repr(error) for error in errors.values()}) == 1:
        first = next(iter(errors.values()))
        if isinstance(first, ValueError | TypeError):  # the same for all, so the input is at fault
            raise first

    results = {key: row.result for key, row in rows.items() if row.result is not None}
    for key, result in results.items():
        assert split is not None
        measure = measure_for((each.loss for each in results.values()), result._problem.data)
        try:
            rows[key] = _validated_row(rows[key], validate(result, split, measure))
        except Exception as error:
            errors[key] = error
    return Comparison(rows | {key: rows[key]._replace(reason=_reason(error)) for key, error in errors.items()})
