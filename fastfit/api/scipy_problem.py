"""The `Problem` of a call to `curve_fit`."""

from __future__ import annotations

import math
from typing import Any, ClassVar

import numpy as np

from ..backends.binding import bind_interpreted
from ..backends.in_memory import InMemory
from ..evaluate.source import FITTED, WEIGHT
from ..evaluate.tracing import MOST_KNOWN, identity
from ..problem import scipy_call
from ..problem.arrays import is_pandas
from ..problem.data import read_data, size_of
from ..problem.definition import Binding, Problem
from ..problem.diagnosis import screen
from ..problem.dimensions import check_dimensions
from ..problem.gaps import blank_x, values_or_none
from ..problem.measurements import Data
from ..problem.options import Options
from ..problem.parameters import Signature, read_parameters, takes_table
from ..problem.pipeline import read_problem
from ..problem.quantities import unwrap
from ..problem.scipy_call import Extras
from ..records.layouts import LOWER, START, SURVEY, Sums

SEQUENCES = (np.ndarray, list, tuple)  # the kinds of xdata that SciPy converts

ROBUST = ("loss", "scale", "tuning")


class AsScipy(InMemory):
    """The model gets an x that is None or a labelled object as it is, and never the x of a point whose y is NaN."""

    def read(self, model: Any, x: Any, y: Any, sigma: Any, sigma_x: Any) -> tuple[Any, Data]:
        if isinstance(x, SEQUENCES) or takes_table(model):
            return super().read(model, x, y, sigma, None)
        self.labelled = x
        try:
            data = read_data(object() if x is None else x, y, sigma, None, x)
        except TypeError:  # x need not hold numbers
            data = read_data(object(), y, sigma, None, x)
        data.original = x.copy() if data.copied and is_pandas(x) else x
        return model, data

    def bind(self, model: Any, data: Data, bounds: np.ndarray, options: Options) -> tuple[Any, Binding]:
        if options.settings.omit_nan and (absent := np.isnan(data.y)).any():
            blank_x(data, absent)
        model, binding = super().bind(model, data, bounds, options)
        if data.units is not None:
            check_dimensions(model, data, bounds, True)
        return model, binding


class OfResiduals(AsScipy):
    """For `least_squares`. Its function gets new data in each call, so a refusal to compile is kept by its code."""

    refusals: ClassVar[dict[Any, str]] = {}

    def bind(self, model: Any, data: Data, bounds: np.ndarray, options: Options) -> tuple[Any, Binding]:
        key = identity(model), bounds.shape[1], data.y.size
        if reason := self.refusals.get(key):
            return model, bind_interpreted(model, data, bounds.shape[1], options.jac, reason)
        model, binding = super().bind(model, data, bounds, options)
        if len(self.refusals) > MOST_KNOWN:
            self.refusals.clear()
        self.refusals[key] = binding.reason
        return model, binding


def _is_one_number(y: Any) -> bool:
    return (type(y) not in (tuple, list) or len(y) == 1) and size_of(y) == 1 and unwrap(y, "y")[1] is None


def _read_data(f: Any, xdata: Any, ydata: Any, p0: Any, options: dict[str, Any], policy: Any) -> tuple[Any, Any, Any]:
    """The model, x and y. ``policy`` is None if x must be finite, and else the ``nan_policy``, which may be empty."""
    xdata = scipy_call.read_numbers(xdata) if isinstance(xdata, SEQUENCES) else xdata
    ydata = scipy_call.read_numbers(ydata)
    single = _is_one_number(ydata)
    x = None if policy is None else scipy_call.not_finite(xdata, policy)
    if not (single or x is not None) or takes_table(f):
        return f, xdata, ydata
    try:
        start = read_parameters(f, p0, options.get("bounds"), None).bounds()[0]
    except ValueError:  # they have units, or a fault that is named later
        return f, xdata, ydata
    if x is not None and (values := values_or_none(f, x, start)) is not None and np.isfinite(values).all():
        f, xdata = scipy_call.Unchecked(f, x), None
        if "jac" in options:
            options["jac"] = scipy_call.Unchecked(options["jac"], x)
    if single:  # one value of y stands for as many as the model returns
        values = values_or_none(f, np.asarray(xdata, float) if isinstance(xdata, SEQUENCES) else xdata, start)
        ydata = ydata if values is None else np.full(values.shape or 1, np.ravel(ydata)[0])
    return f, xdata, ydata


def read_scipy_problem(
    f: Any, xdata: Any, ydata: Any, p0: Any, options: dict[str, Any], extras: Extras, method: Any, policy: Any
) -> tuple[Problem, int | None]:
    """The problem, and the number of its points that are the caller's if some were added."""
    if "bounds" in options:
        options["bounds"] = scipy_call.read_bounds(options["bounds"])
    f, xdata, ydata = _read_data(scipy_call.read_model(f, p0), xdata, ydata, p0, options, policy)
    mixed = False
    if "sigma" in options:
        options["sigma"], mixed = scipy_call.read_sigma(options["sigma"], size_of(ydata))
    robust = {name: options.pop(name) for name in ROBUST if mixed and name in options}
    problem = read_problem(AsScipy(), f, xdata, ydata, p0, options)._replace(missing=(), start_given=p0 is not None)
    if method == "lm" and np.isfinite(problem.bounds[LOWER:]).any():
        raise ValueError("Method 'lm' only works for unconstrained problems. Use 'trf' or 'dogbox' instead.")
    if extras.callback is not None:
        screen(problem.data, problem.settings)
        problem = problem._replace(source=problem.source.with_data(mask=problem.data.mask))
    if robust or (mixed and extras.loss) or (method in ("trf", "dogbox") and _has_too_few_points(problem)):
        return whitened(problem, robust)
    return problem, None


def _has_too_few_points(problem: Problem) -> bool:
    data, free = problem.data, np.count_nonzero(problem.free)
    if data.y.size >= free and data.mask is None and not problem.settings.omit_nan:
        return False
    words = problem.source.sums(problem.settings, problem.start, SURVEY)
    return bool(0 < Sums.from_buffer(words.data).used < free)


def whitened(problem: Problem, robust: dict[str, Any]) -> tuple[Problem, int]:
    """The same fit with independent errors of 1, and with its points repeated if they are fewer than the parameters.

    SciPy applies a loss to the residuals that the Cholesky factor of a covariance matrix has whitened.
    """
    screen(problem.data, problem.settings)
    source, y = problem.source.with_data(mask=problem.data.mask), np.array(problem.data.y, float)
    weights = source.table(problem.settings, problem.bounds[START])[WEIGHT]
    known = np.flatnonzero(weights)
    index = np.tile(known, math.ceil(source.count / len(known)))
    y = source.whiten(y)[index] * weights[index]

    def model(_: Any, *params: Any) -> np.ndarray:
        return np.asarray(source.table(problem.settings, np.array(params, float))[FITTED, index] * weights[index])

    named = scipy_call.Renamed(model, Signature(problem.names, source.count, None))
    other = read_problem(AsScipy(), named, None, y, problem.start, robust | {"bounds": problem.bounds[LOWER:]})
    settings = (other if robust else problem).settings._replace(max_iterations=problem.settings.max_iterations)
    return other.with_settings(**settings._asdict())._replace(start_given=problem.start_given), len(known)
