"""From the arguments of any verb to a `Problem`."""

from __future__ import annotations

from typing import Any, Protocol

import numpy as np

from .complex_parts import in_parts, jacobian_in_parts
from .definition import Binding, Problem, problem_of
from .measurements import Data
from .objectives.catalogue import objective_of
from .options import Options, read_options
from .parameters import Parameters, read_parameters, takes_table
from .priors import read_priors, started_at_priors
from .ties import Tied, check_untied, named_for_ties, read_ties
from .units import Units


def adapt(model: Any, x: Any) -> tuple[Any, Any]:
    """Let a model that `takes_table` see it."""
    return model.fastfit_adapt(x) if takes_table(model) else (model, x)


def read_start(model: Any, p0: Any, keywords: dict[str, Any], units: Units | None) -> tuple[Any, Parameters]:
    """The model with its names and ties, and its parameters. ``bounds`` and ``fixed`` are used up."""
    bounds, fixed = keywords.pop("bounds", None), keywords.pop("fixed", None)
    if units is not None:
        p0, bounds, fixed = units.parameters(p0, binding=False), units.parameters(bounds), units.parameters(fixed)
    model = named_for_ties(model, p0, keywords.get("tied"))
    parameters = read_parameters(model, p0, bounds, fixed)
    if keywords.get("tied") is not None and (ties := read_ties(keywords["tied"], parameters.names)):
        check_untied(ties, parameters, bounds, keywords | {"fixed": fixed})
        model, parameters = Tied(model, parameters.names, ties), parameters.held_at_zero([tie.place for tie in ties])
    if keywords.get("priors") is not None:
        keywords["priors"] = keywords["priors"] if units is None else units.parameters(keywords["priors"])
        parameters = started_at_priors(parameters, read_priors(keywords["priors"], parameters.names))
    return model, parameters


def for_complex_data(model: Any, options: Options) -> tuple[Any, Options]:
    """The model and the options, as those of a fit of the real and imaginary parts."""
    if objective_of(options.settings).sets_errors:
        raise ValueError(f"loss={options.loss!r} is for counts, and y is complex")
    return in_parts(model), options._replace(jac=options.jac and jacobian_in_parts(options.jac))


class Backend(Protocol):
    """Where the data lie, and so where the passes over them will run. One serves one call."""

    def read(self, model: Any, x: Any, y: Any, sigma: Any, sigma_x: Any) -> tuple[Any, Data]:
        """The model as it has adapted to x, and the data with their shapes checked."""

    def bind(self, model: Any, data: Data, bounds: np.ndarray, options: Options) -> tuple[Any, Binding]:
        """The model as it is to be called, and put on the data."""


def read_problem(backend: Backend, model: Any, x: Any, y: Any, p0: Any, keywords: dict[str, Any]) -> Problem:
    """The keywords are used up."""
    model, data = backend.read(model, x, y, keywords.pop("sigma", None), keywords.pop("sigma_x", None))
    model, parameters = read_start(model, p0, keywords, data.units)
    options, bounds = read_options(keywords, model, parameters.names), parameters.bounds()
    objective_of(options.settings, data).check(data)
    if data.is_complex:
        model, options = for_complex_data(model, options)
    data.lacks_start = bool(parameters.missing)
    model, binding = backend.bind(model, data, bounds, options)
    return problem_of(model, data, parameters, bounds, options, binding)
