"""`compare`."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from ..problem.definition import Problem
from ..problem.named_columns import Table, take_columns
from ..problem.objectives.catalogue import measure_for
from ..problem.pairing import check_indexes
from ..problem.parameters import parameter_names
from ..problem.pipeline import adapt, read_start
from ..results.comparison import Comparison, Row, fitted_row, validated_row
from ..results.result import Result
from ..results.validation import validated
from ..solve.policy import solve
from ..solve.selection.folds import read_folds
from .calls import converged, folds_in, read_call
from .fitter import Fitter


def _merged_limits(fitter: Fitter, x: Any, shared: dict[str, Any]) -> dict[str, Any]:
    """The options by parameter that both give them: the shared ones hold for what the Fitter's do not name."""
    merged = {}
    for option in ("bounds", "fixed", "tied", "priors"):
        own, common = fitter.options.get(option), shared.get(option)
        if not isinstance(own, Mapping) or common is None:
            continue
        model = adapt(fitter.model, x)[0]
        names = parameter_names(model, len(fitter.names) or None)
        if not isinstance(common, Mapping):  # it is a pair of sides, or it is refused here
            _, lower, upper = read_start(model, [1.0] * len(names), {option: common}, None)[1].rows
            common = dict(zip(names, zip(lower, upper, strict=True), strict=True))
        merged[option] = {name: common[name] for name in names if name in common} | dict(own)
    return merged


def _read_problem(model: Any, x: Any, y: Any, shared: dict[str, Any]) -> Problem:
    options = dict(shared)
    p0 = options.pop("p0", None)
    if not isinstance(model, Fitter):
        return read_call(model, x, y, p0, options)
    p0 = p0 if model.p0 is None else model.p0
    options |= {name: value for name, value in model.options.items() if value is not None} | {"seed": shared["seed"]}
    if (data := options.pop("data", None)) is not None:
        x, y = take_columns(Table(data), model.model, x, y, p0, options)
    options |= _merged_limits(model, x, shared)
    return model._read(x, y, p0, options)  # its graph has the values that its function captured when it was made


def _reason(error: Exception) -> str:
    return str(error) if isinstance(error, ValueError | RuntimeError) and str(error) else repr(error)


def _each(items: Mapping[Any, Any], errors: dict[Any, Exception], step: Callable[[Any], Any]) -> dict[Any, Any]:
    """One step for each model. What a model raises, which may be anything, goes to ``errors``."""
    done = {}
    for key, item in items.items():
        try:
            done[key] = step(item)
        except Exception as error:
            errors[key] = error
    return done


def compare(models: Mapping[Any, Any], x: Any, y: Any, *, folds: Any = 5, seed: int = 0, **options: Any) -> Comparison:
    """Cross-validate several models on the same folds, and choose one.

    A model that fails does not stop the others: its row holds the reason.

    Parameters
    ----------
    models : dict
        Of models, or of `Fitter`s for those that need a start or options of their own.
    x, y, folds, seed, **options
        As for `cross_validate`. The options go to each model, except those that its `Fitter` sets.
        ``bounds``, ``fixed``, ``tied`` and ``priors`` are merged with a Fitter's by parameter name.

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
    folds = folds_in(options.get("data"), folds)
    check_indexes(y=y, folds=folds)
    errors: dict[Any, Exception] = {}
    problems = _each(models, errors, lambda model: _read_problem(model, x, y, options | {"seed": seed}))
    results = _each(problems, errors, lambda problem: Result(converged(solve(problem))))
    if not results and len({repr(error) for error in errors.values()}) == 1:
        first = next(iter(errors.values()))
        if isinstance(first, ValueError | TypeError):  # the same for all, so the input is at fault
            raise first
    rows = dict.fromkeys(models, Row()) | _each(results, errors, fitted_row)
    if fitted := [problems[key] for key in results]:
        split, measure = read_folds(fitted[0], folds), measure_for((each.objective for each in fitted), fitted[0].data)
        validations = _each(results, errors, lambda result: validated(result, split, measure))
        rows |= {key: validated_row(rows[key], validation) for key, validation in validations.items()}
    return Comparison(rows | {key: rows[key]._replace(reason=_reason(error)) for key, error in errors.items()})
