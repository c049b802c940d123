"""The backend of arrays in this process: a model put on them, with the checks that the first pass cannot make."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..evaluate.plain import ShapeMismatch
from ..graph.refusals import DIFFERS
from ..graph.trace import Trace
from ..problem.data import read_data
from ..problem.definition import Binding, Problem
from ..problem.diagnosis import check_values, screen, screen_covariance
from ..problem.dimensions import check_alignment
from ..problem.gaps import Gapped, Way, keeping_out_gaps
from ..problem.measurements import Data
from ..problem.objectives.catalogue import objective_of
from ..problem.options import Options
from ..problem.outputs import PARTS, find_outputs
from ..problem.pipeline import adapt
from ..records.layouts import INPUTS, MASK, START
from .binding import bind, bind_interpreted, with_covariance
from .by_output import bind_by_output, check_parts
from .fidelity import untraced
from .plan import Prepared


def _shown_data(model: Gapped, data: Data, index: np.ndarray) -> Data:
    shape = data.shape if len(index) == data.y.size else index.shape
    x = model.layout.take(data.x, index)
    shown = Data(x, np.zeros(len(index)), shape, data.copied)
    shown.original = None if data.original is None else model.layout.take(data.original, index)
    return shown


def _spread_inputs(source: Any, traced: Trace, absent: np.ndarray) -> list[Any]:
    """The inputs of a graph that was traced without the gaps, with NaN there."""
    inputs, whole = source.columns[INPUTS:], source.points == len(absent)
    for place, column in enumerate(inputs):
        if column is not None and not (whole and traced.symbolic and traced.predictors[place] is None):
            inputs[place] = np.full(len(absent), np.nan)
            inputs[place][~absent] = column[~absent] if whole else column
    return inputs


def bind_around_gaps(model: Any, data: Data, start: Any, jac: Any = None) -> Binding:
    """`bind`. A `Gapped` model is traced on the points that it is shown, and its columns are put back in place."""
    if type(model) is not Gapped:
        return bind(model, data, start, jac)
    if not (absent := model.absent(data.concrete())).any():
        return bind(model.func, data, start, jac)
    if absent.size != data.y.size or absent.all() or model.way is Way.MASKED:
        return bind_interpreted(model, data, len(start), jac, "x has gaps, and it computes with all of x at once")
    data.omit(absent)
    shown, traced, reason = bind(model.func, _shown_data(model, data, model.index(absent)), start, jac)
    if traced is None:
        return bind_interpreted(model, data, len(start), jac, reason)
    inputs = _spread_inputs(shown, traced, absent)
    source = shown.in_memory().with_columns([data.y, data.sigma, data.mask, *inputs], data.y.size)
    inputs = [unused if column is None else column for column, unused in zip(inputs, traced.inputs, strict=True)]
    return with_covariance(source, traced._replace(inputs=inputs, shape=data.shape), data)


def bind_checked(model: Any, data: Data, start: Any, options: Options, screened: bool = True) -> Binding:
    """The kernels cannot check an x that they do not see. Unless ``screened``, its values are left unchecked."""
    screen_covariance(data, options.settings)
    if screened and type(model) is Gapped:
        screen(data, options.settings)
    try:
        source, traced, reason = bind_around_gaps(model, data, start, options.jac)
    except Exception as error:
        if screened and not isinstance(error, ShapeMismatch):  # the model may have objected to a NaN
            check_values(data, options.settings)
        raise
    if screened and (traced is None or not traced.symbolic or data.sigma_x is not None):
        screen(data, options.settings)
        source = source if data.mask is None else source.with_data(mask=data.mask)
    return Binding(objective_of(options.settings, data).attach(source, traced, data, reason), traced, reason)


def bind_complex(model: Any, data: Data, start: Any, options: Options) -> Binding | None:
    """The model is in parts. None if it must be put on its data as any other is."""
    screen_covariance(data, options.settings)
    if binding := bind_by_output(model, data, PARTS, start):
        return binding
    check_parts(model, data, start)
    return None


class InMemory:
    """A `Backend`. With the ``prepared`` graph of a `Fitter`, that is used wherever it holds."""

    def __init__(self, prepared: Prepared | None = None) -> None:
        self.prepared = prepared

    def read(self, model: Any, x: Any, y: Any, sigma: Any, sigma_x: Any) -> tuple[Any, Data]:
        self.labelled = x
        model, x = adapt(model, x)
        return model, read_data(x, y, sigma, sigma_x, self.labelled)

    def bind(self, model: Any, data: Data, bounds: np.ndarray, options: Options) -> tuple[Any, Binding]:
        start = bounds[START].tolist()
        binding: Any
        if data.is_complex:
            binding = bind_complex(model, data, start, options)
        else:
            binding = self.prepared and self.prepared.bind(data, options, start)
        if not binding:
            model = keeping_out_gaps(model, data, start, options.settings)
            binding = bind_checked(model, data, start, options)
        if binding.traced is None and len(data.shape) > 1 and (outputs := find_outputs(model, data, start)):
            binding = bind_by_output(model, data, outputs, start) or binding
        if data.original is None:
            check_alignment(model, binding.traced, self.labelled, data.concrete, start)
        return model, binding


def as_plain_python(problem: Problem) -> Problem:
    """The same problem, for a function that has proved to differ from its graph."""
    compiled = problem.source
    if not problem.is_at_hand:
        raise ValueError(f"Dask arrays need a model that can be compiled, and this cannot because {DIFFERS}")
    source, _, reason = bind_checked(untraced(problem.model), problem.data, problem.start, problem.options)
    source = source.with_data(mask=compiled.columns[MASK])
    source.threads, source.progress = compiled.threads, compiled.progress
    return problem._replace(source=source, traced=None, reason=reason, linear=False)
