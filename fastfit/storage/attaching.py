"""A saved fit, joined again with the caller's model once that has shown that it gives the fitted curve."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from ..backends.fidelity import needs_function
from ..backends.in_memory import InMemory, as_plain_python
from ..evaluate.source import FITTED
from ..inference.curve import Curve, settle
from ..inference.domain import one_pass
from ..problem.arrays import NamedMatrix
from ..problem.complex_parts import joined
from ..problem.definition import Problem, frozen, problem_of
from ..problem.measurements import Data, rows_of
from ..problem.parameters import Parameters, parameter_names, signature_of, takes_table
from ..problem.pipeline import for_complex_data
from ..problem.quantities import AstropyUnit, PintUnit, Unit
from ..problem.terms import Term
from ..problem.ties import with_further
from ..problem.units import Units
from ..problem.wrapping import named_by_start, title_of
from ..records.settings import Settings
from ..records.solution import held_at
from ..solve.linear import as_series, has_better_basis
from ..solve.policy import is_confirmed
from ..solve.polynomials.chebyshev import Chebyshev
from .recording import as_label
from .saved_estimate import Saved, SavedJoint, as_x
from .schema import Record

OTHER_MODEL = "this model does not give the curve that was fitted"


def _unit(saved: Record | None) -> Unit | None:
    """Without astropy, or a unit that it lacks, bare numbers still serve, and a quantity is refused."""
    if saved is None or saved["package"] == "pint":
        return saved and PintUnit(saved["name"])  # type: ignore[return-value]
    try:
        from astropy import units

        return AstropyUnit(units.Unit(saved["name"]), saved["computes"])
    except (ImportError, ValueError):
        return None


def _units(saved: Record | None) -> Units | None:
    if saved is None:
        return None
    units = Units(tuple(map(_unit, saved["x"])), _unit(saved["y"]), saved["apart"])
    units.checked = True
    return units


def _as_table(x: Any, labels: list[Any] | None) -> np.ndarray:
    table: Any = np.column_stack(rows_of(x))
    if labels is not None:
        table = table.view(NamedMatrix)
        table.columns = tuple(labels)
    return np.asanyarray(table)


def _with_names(model: Any, saved: Saved) -> Any:
    """It takes the parameters by position, unless it has ``**params``. The fit may have more, for its ties."""
    names, (own, _, rest, takes_keywords) = saved.names, signature_of(model)
    if takes_keywords and not rest and len(own) < len(names):
        return named_by_start(model, dict.fromkeys(names[len(own) :]))
    if saved.tied and not rest and len(own) < len(names):
        return with_further(model, names[: len(own)], names[len(own) :])
    parameter_names(model, len(names))  # which raises for another number of them
    return model


def _fill_in(data: Data, saved: Record) -> None:
    per_point = partial(np.broadcast_to, shape=data.y.shape)
    data.sigma, data.covariance = None if saved["sigma"] is None else per_point(saved["sigma"]), saved["covariance"]
    data.sigma_x = saved["sigma_x"] and [per_point(errors) for errors in saved["sigma_x"]]
    if saved["omitted"]:
        data.omit(np.isin(np.arange(data.y.size), saved["omitted"]))


def _bound(saved: Saved, model: Any, x: Any, with_data: bool) -> Problem:
    """The model on the saved data, or on that x and a blank y."""
    record, bare, backend = saved.record, saved.problem, InMemory()
    y = record["data"]["y"] if with_data else np.zeros(record["curve"]["check"]["shape"])
    model, data = backend.read(model, x, joined(y) if saved.is_complex else y, None, None)
    model, options = _with_names(model, saved), bare.options._replace(ties=())
    if with_data:
        _fill_in(data, record["data"])
    else:
        options = options._replace(settings=options.settings._replace(omit_nan=True))
    if saved.is_complex:
        model, options = for_complex_data(model, options)
    data.units, bounds = _units(record["curve"]["units"]), bare.bounds.copy()
    model, binding = backend.bind(model, data, bounds, options)
    free = sum(1 << int(index) for index in np.flatnonzero(bare.free))
    problem = problem_of(model, data, Parameters(saved.names, ([], [], []), (), free), bounds, options, binding)
    problem = problem if is_confirmed(problem, saved.solution) else as_plain_python(problem)
    return problem._replace(options=problem.options._replace(ties=bare.options.ties))


def _largest_miss(problem: Problem, check: Record) -> float | None:
    """None if the model gives all the saved values."""
    if list(problem.data.shape) != check["shape"]:
        raise ValueError(f"its values have shape {problem.data.shape}, and the fit's had {tuple(check['shape'])}")
    misses = abs(problem.source.unweighted().row(Settings(), problem.start, FITTED)[check["places"]] - check["values"])
    return None if (misses <= check["tolerances"]).all() else float(misses.max())


def _take_over(saved: Saved, problem: Problem, with_data: bool) -> None:
    fit, outcome, witness = saved.fit, saved.solution.outcome, None
    if needs_function(problem.traced):
        witness = settle(problem, saved.params[None], with_data and problem.data.copied, problem.data)
    saved.known_curve = Curve(problem.model, problem.traced, None, witness)  # type: ignore[assignment]
    if not with_data:
        fit.problem = problem._replace(data=None, source=None, options=fit.problem.options)  # type: ignore[arg-type]
        return
    if fit.consensus:
        outliers = np.isin(np.arange(problem.data.y.size), saved.record["data"]["outliers"])
        fit.consensus = fit.consensus._replace(inliers=~outliers)
        problem = problem._replace(source=problem.source.with_data(mask=outliers))
    fit.problem = problem
    sums = problem.source.solve(one_pass(problem.settings), held_at(saved.params)).outcome
    outcome.squares, outcome.spread, outcome.fingerprint = sums.squares, sums.spread, sums.fingerprint


def _attach_series(saved: Saved, stable: Saved, x: Any, with_data: bool) -> None:
    """A polynomial's curve comes from the series, as it did in the fit."""
    series, problem = saved.record["curve"]["series"], saved.problem
    twin = as_series(problem) if with_data and has_better_basis(problem) else None
    basis = Chebyshev(series["middle"], 1.0, len(saved.names), twin and twin.model.columns)
    basis.inverse, basis.bounds, saved.twin_is_refittable = series["factor"], twin and twin.model.bounds, bool(twin)
    unbounded = np.array([stable.params, *np.full((2, len(saved.names)), np.inf) * [[-1], [1]]])
    stable.fit.problem = stable.problem._replace(bounds=frozen(unbounded))
    _take_over(stable, _bound(stable, basis, x, with_data), with_data)


def _x_of_check(saved: Saved, model: Any, given: Any) -> tuple[Any, bool]:
    """That x, and whether the saved data go with it."""
    curve, data = saved.record["curve"], saved.record["data"]
    if curve["check"] is None:
        raise ValueError(
            "the file has no values of the curve by which to check a model: it was not finite, or the model or the "
            "data had changed before it was saved; load it without the model"
        )
    on_data = curve["check"]["on"] == "data"
    x = as_x(data and data["x"]) if on_data else saved.sample_x
    if x is not None:
        return _as_table(x, curve["columns"]) if takes_table(model) else x, on_data
    if given is None:
        raise ValueError(
            "the model needs the x of the fit, which the file does not hold; use ff.load(path, model, x=x)"
        )
    return given, data is not None


def _attach(saved: Saved, model: Any, given: Any) -> None:
    signature_of(model)  # which refuses what is no function
    x, with_data = _x_of_check(saved, model, given)
    heading = f"{OTHER_MODEL} ({title_of(model)}, in place of {saved.model_name} of {', '.join(saved.names)})"
    with np.errstate(all="ignore"):
        try:
            problem = _bound(saved, model, x, with_data)
            miss = _largest_miss(problem, saved.record["curve"]["check"])
        except Exception as error:  # the model of the fit did not raise at these x
            raise ValueError(f"{heading}: {error}") from error
        if miss is not None:
            raise ValueError(f"{heading}: it differs by up to {miss:.3g}. Has something that it captures changed?")
        _take_over(saved, problem, with_data)
        if isinstance(saved.stable, Saved):
            _attach_series(saved, saved.stable, x, with_data)


def _by_term(given: Any, keys: list[Any], name: str) -> dict[Any, Any]:
    """From a dict or a list, as the terms were."""
    items = dict(zip(keys, given, strict=False)) if isinstance(given, list | tuple) else given
    if not isinstance(items, Mapping):
        raise TypeError(f"for a joint fit, {name} is a dict or a list with an entry for each term")
    items = {as_label(key): item for key, item in items.items()}
    if len(given) > len(keys) or items.keys() - keys:
        raise ValueError(f"{name} has entries for other terms than the fit's, which are {', '.join(map(repr, keys))}")
    return items


def attach_model(saved: Saved, model: Any, x: Any) -> None:
    """For a joint fit, one model for all the terms, or the models or the `Term` objects of any of them."""
    if not isinstance(saved, SavedJoint):
        return _attach(saved, model, x)
    keys = list(saved.terms)
    models = dict.fromkeys(keys, model) if callable(model) else _by_term(model, keys, "model")
    given = {} if x is None else _by_term(x, keys, "x")
    for key, each in models.items():
        function, own = (each.model, each.x) if isinstance(each, Term) else (each, None)
        try:
            _attach(saved.terms[key], function, given.get(key, own))  # type: ignore[arg-type]
        except ValueError as error:
            raise ValueError(f"term {key!r}: {error}") from error.__cause__
    return None
