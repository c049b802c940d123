"""A model traced without data, and the record through which compiled code fits with it."""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import suppress
from ctypes import addressof
from typing import Any

import numpy as np

from ..arguments.diagnosis import screen_covariance
from ..arguments.options import Choices
from ..engine.binding import Binding, source_of, trace_model, verify, with_covariance
from ..engine.measurements import Data
from ..engine.native import address, entry_address, reader_address
from ..engine.solution import FLOAT
from ..engine.subsample import allow_samples
from ..graph.trace import Trace
from ..graph.tracer import Untraceable
from ..kernels.records import POISSON, Plan

MAX_PREDICTORS = 16  # that a model is found to unpack


def _blank(predictors: int, shape: tuple[int, ...]) -> Any:
    """Stand-ins for x: one array, or that many predictors."""
    rows = np.linspace(0.5, 1.5, max(predictors, 1) * math.prod(shape)).reshape(-1, *shape)
    return tuple(rows) if predictors else rows[0]


def _trace_alone(model: Callable[..., Any], count: int) -> tuple[Trace, int]:
    """The graph for the first form of x that the model accepts, and the number of predictors in it, or 0."""
    reason = ""
    for predictors in [model.width] if hasattr(model, "fastfit_adapt") else range(MAX_PREDICTORS + 1):  # type: ignore[attr-defined]
        try:
            traced = trace_model(model, _blank(predictors, (1,)), count, None)
            if None in traced.predictors:  # a captured array sets the number of points
                return trace_model(model, _blank(predictors, traced.shape), count, None), predictors
            if not traced.portable:
                raise Untraceable("it depends on the number of points")
            return traced, predictors
        except Untraceable as refusal:
            reason = reason or str(refusal)
            if refusal.final:
                break
    raise Untraceable(reason)


def _trace_and_verify(model: Callable[..., Any], start: np.ndarray) -> Trace:
    traced, predictors = _trace_alone(model, len(start))
    shape = (7,) if traced.portable else traced.shape
    x = _blank(predictors, shape)
    rows = list(x) if predictors else [x]
    captured = [np.array(array, float) for array in traced.inputs[len(rows) :]]
    traced = traced._replace(inputs=rows + captured, shape=shape if traced.shape else ())
    source = source_of(traced, shape, [np.zeros(math.prod(shape)), None, None])
    # Made-up x may be outside what the model accepts, which is no fault of the graph.
    with suppress(ValueError, ArithmeticError, AssertionError):
        verify(model, source, traced, Data(x, source.columns[0], shape, True), start)
    return traced


class Prepared:
    """A compiled model with its options. Creating one raises `Untraceable` if the model needs data to be traced."""

    def __init__(self, model: Any, box: np.ndarray, free: int, choices: Choices, traced: Trace | None) -> None:
        self.traced = traced = traced or _trace_and_verify(model, box[0])
        self.box, self.predictors = box, len(traced.predictors) - traced.predictors.count(None)
        source = source_of(traced, traced.inputs[0].shape, [np.zeros(traced.inputs[0].size), None, None])
        self.linear = choices.method == "auto" and source.is_linear(free)
        self.job = allow_samples(source.job(choices.options, None, self.linear, address(box)))
        self.job.points = 0 if traced.portable else source.points
        self.record = Plan(
            entry=entry_address("solve_in_place"),
            job=addressof(self.job),
            predictors=self.predictors,
            reader=reader_address(FLOAT),
            absolute=choices.has_absolute_errors(True),
            takes_sigma=choices.options.loss != POISSON,
            transposed=hasattr(model, "fastfit_adapt"),
        )
        self.address = addressof(self.record)

    def bind(self, data: Data, choices: Choices) -> Binding | None:
        """The graph, with the values that it captured, on these data. None if it was traced for another form of x."""
        traced, rows = self.traced, data.x if type(data.x) is tuple else (data.x,)
        if data.x is None or traced.stacked != (type(data.x) is tuple) or len(rows) != self.predictors:
            return None
        if self.job.points not in (0, data.y.size):
            raise ValueError(f"y has {data.y.size} points but the model's captured arrays have {self.job.points}")
        rows = np.broadcast_arrays(*rows)
        traced = traced._replace(inputs=[*rows, *traced.inputs[len(rows) :]], shape=rows[0].shape)
        screen_covariance(data, choices.options)
        return with_covariance(source_of(traced, data.shape, [data.y, data.sigma, data.mask]), traced, data)
