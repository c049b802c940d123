"""One fit's arguments, checked and bound together."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..backends.binding import Binding
from ..evaluate.plain import ShapeMismatch
from ..graph.free_values import FreeValues
from ..graph.state import Snapshot
from ..records.layouts import LOWER, POISSON, START, UPPER
from ..records.settings import Settings
from .alignment import check_alignment
from .arrays import is_pandas
from .data import read_data
from .diagnosis import check_magnitude, check_values, screen, screen_covariance
from .dimensions import check_dimensions
from .gaps import Gapped, around_gaps, bind_around_gaps, blank_x
from .lazy import is_lazy
from .measurements import Data
from .options import Options, read_options
from .parameters import Parameters, read_parameters
from .units import Units

ROUNDING_SHOWS = 2e-12  # the estimated relative error of a linear fit from which it is refined
LONG_WAIT = 20_000_000  # points from which a fit may be slow enough for a progress bar


class Problem:
    """A model, its data, its parameters and the options."""

    __slots__ = (
        "bounds",
        "data",
        "free_values",
        "linear",
        "missing",
        "model",
        "names",
        "options",
        "reason",
        "settings",
        "source",
        "start_given",
        "traced",
        "units",
    )

    def __init__(
        self,
        model: Any,
        data: Data,
        parameters: Parameters,
        bounds: np.ndarray,
        options: Options,
        binding: Binding,
        free_values: FreeValues | None = None,
    ) -> None:
        self.model, self.data, self.bounds, self.options = model, data, bounds, options
        self.units: Units | None = data.units  # which a pickle keeps, even without the data
        if data.units is not None and not data.units.checked:
            check_dimensions(model, data, bounds)
        self.names, self.missing = parameters.names, parameters.missing
        self.start_given = True  # whether the caller chose it, so that its faults are the caller's
        self.settings: Settings = options.settings
        self.source, self.traced, self.reason = binding
        portable = self.traced is not None and self.traced.portable  # so that curves do not come from the function
        self.free_values = free_values or (None if portable else FreeValues(Snapshot(model)))
        self.linear = options.method == "auto" and self.source.is_linear(parameters.free)
        if self.linear and self.missing and self.settings.loss != POISSON:
            missing = slice(None) if len(self.missing) == len(self.names) else list(self.missing)
            bounds[START, missing] = np.minimum(np.maximum(bounds[LOWER, missing], 0.0), bounds[UPPER, missing])
            self.missing = ()
        if options.threads or options.progress or self.source.points > LONG_WAIT:
            self.source.threads, self.source.progress = options.threads, options.progress

    @property
    def free(self) -> np.ndarray:
        return self.bounds[LOWER] < self.bounds[UPPER]


def adapt(model: Any, x: Any) -> tuple[Any, Any]:
    """Let a model whose parameters depend on x, as those of `models.linear` do, see it."""
    return model.fastfit_adapt(x) if hasattr(model, "fastfit_adapt") else (model, x)


def check_combination(data: Data, options: Options) -> None:
    if options.settings.loss == POISSON and not (data.sigma is data.covariance is data.sigma_x is None):
        raise ValueError("loss='poisson' takes the errors from the counts; leave out sigma and sigma_x")
    if data.covariance is not None and options.settings.loss:
        raise ValueError(
            "a robust loss judges single points, which a covariance matrix mixes; give sigma for each point"
        )
    if data.sigma_x is not None and data.sigma is None:
        raise ValueError("sigma_x is weighed against the errors of y; give sigma too")


def read_start(model: Any, p0: Any, keywords: dict[str, Any], units: Units | None) -> Parameters:
    """The parameters, from p0 and the keywords that belong to them, which are used up."""
    bounds, fixed = keywords.pop("bounds", None), keywords.pop("fixed", None)
    if units is not None:
        p0, bounds, fixed = units.parameters(p0, binding=False), units.parameters(bounds), units.parameters(fixed)
    return read_parameters(model, p0, bounds, fixed)


def keeping_out_gaps(model: Any, data: Data, start: Any, settings: Settings) -> Any:
    """The model, which is not to see the points whose x is masked, or NaN and omitted."""
    return around_gaps(model, data, start) if settings.omit_nan or data.mask is not None else model


def bind_checked(model: Any, data: Data, start: Any, options: Options, screened: bool = True) -> Binding:
    """`bind`, with the checks that the first pass cannot make."""
    screen_covariance(data, options.settings)
    if screened and type(model) is Gapped:
        screen(data, options.settings)
    try:
        binding = bind_around_gaps(model, data, start, options.jac)
    except Exception as error:
        if screened and not isinstance(error, ShapeMismatch):  # the model may have objected to a NaN
            check_values(data, options.settings)
        raise
    if screened and (binding.traced is None or not binding.traced.symbolic):
        screen(data, options.settings)
        binding = (
            binding._replace(source=binding.source.with_data(mask=data.mask)) if data.mask is not None else binding
        )
    if data.sigma_x is not None:
        if screened and not all(np.isfinite(errors).all() for errors in data.sigma_x):
            check_values(data, options.settings)
            unknown = np.isnan(sum(data.sigma_x))
            data.mask = unknown if data.mask is None else data.mask | unknown
            binding = binding._replace(source=binding.source.with_data(mask=unknown))
        from .objectives.errors_in_x import with_errors_in_x

        binding = with_errors_in_x(binding, data)
    return binding


def _read_with_any_x(x: Any, y: Any, sigma: Any, labelled: Any) -> Data:
    """The model gets x as it is, and x need not hold numbers."""
    try:
        data = read_data(object() if x is None else x, y, sigma, None, labelled)
    except TypeError:
        data = read_data(object(), y, sigma, None, labelled)
    data.original = x.copy() if data.copied and is_pandas(x) else x
    return data


def read_problem(model: Any, x: Any, y: Any, p0: Any, keywords: dict[str, Any], as_scipy: bool = False) -> Problem:
    """Check the arguments of `fit`. The keywords are used up.

    ``as_scipy`` lets the model see an x that is None or a labelled object as it is, and keeps from it the x of a
    point whose y is NaN.
    """
    if (is_lazy(y) or is_lazy(x)) and not as_scipy:
        from ..backends.dask_backend import read_lazy_problem

        return read_lazy_problem(model, x, y, p0, keywords)
    given = x
    model, x = adapt(model, x)
    sigma, sigma_x = keywords.pop("sigma", None), keywords.pop("sigma_x", None)
    if as_scipy and not isinstance(x, np.ndarray | list | tuple):
        data = _read_with_any_x(x, y, sigma, given)
    else:
        data = read_data(x, y, sigma, sigma_x, given)
    parameters = read_start(model, p0, keywords, data.units)
    options, bounds = read_options(keywords, model, parameters.names), parameters.bounds()
    check_combination(data, options)
    check_magnitude(data)
    if as_scipy and options.settings.omit_nan and (absent := np.isnan(data.y)).any():
        blank_x(data, absent)
    start = parameters.rows[0]
    model = keeping_out_gaps(model, data, start, options.settings)
    binding = bind_checked(model, data, start, options)
    if data.original is None:
        check_alignment(model, binding.traced, given, data.concrete, start)
    if as_scipy and data.units is not None:
        check_dimensions(model, data, bounds, as_scipy)
    return Problem(model, data, parameters, bounds, options, binding)
