"""A model with several outputs, compiled as one that has a value for each pair of an x and an output.

That graph holds for any x, so it serves rows of any length. A fit compares it with the function at its solution.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ..evaluate.plain import ShapeMismatch
from ..evaluate.tracing import identity, remember, trace_model
from ..graph.refusals import MOST_PIECES, Untraceable
from ..graph.trace import Trace
from ..problem.definition import Binding
from ..problem.gaps import values_or_none
from ..problem.measurements import Data, rows_of
from ..problem.outputs import Outputs, one_output, points_of
from .binding import compare, source_of, with_covariance

BY_OUTPUT: set[Any] = set()  # the functions whose latest graph of this kind was right, and that keep no state


def _columns(data: Data, outputs: Outputs) -> list[np.ndarray] | None:
    """Each predictor at each value of y, and then which output that is. None unless x lists the points."""
    shape, rows = data.shape[len(outputs.before) : len(data.shape) - len(outputs.after)], rows_of(data.x)
    if rows and all(row.size == math.prod(shape) for row in rows):
        rows = tuple(row.reshape(shape) for row in rows)
    elif not rows or points_of(data.x) != shape:
        return None
    columns = [outputs.spread(np.broadcast_to(row, shape)).reshape(-1) for row in rows]
    return [*columns, outputs.numbers(math.prod(shape))]


def check_parts(model: Any, data: Data, start: Any) -> None:
    """Raise unless a complex model has a value for each of y. NumPy might broadcast one part over the other."""
    values = values_or_none(model, data.concrete(), start)
    if values is not None and values.size != data.y.size:
        raise ShapeMismatch(
            f"the model returns shape {values.shape[1:]} but y has shape {data.shape[1:]}; give one y for each value"
        )


def trace_by_output(model: Any, data: Data, outputs: Outputs, start: Any) -> Trace | None:
    """None unless the model computes each x alone."""
    if data.original is not None or outputs.joined or outputs.number > MOST_PIECES:
        return None
    if (columns := _columns(data, outputs)) is None:
        return None
    try:
        function = one_output(model, outputs, type(data.x) is tuple)
        traced = trace_model(function, tuple(columns), len(start), None, start=start)
    except Untraceable:
        return None
    if not traced.portable:
        return None
    # To the function itself these columns are no x, so they pass for arrays that it has captured.
    places: list[int | None] = [None] * len(columns)
    return traced._replace(
        predictors=places, shape=data.shape, symbolic=False, stacked=False, portable=False, doubtful=True
    )


def on_outputs(traced: Trace, data: Data, outputs: Outputs) -> Binding:
    """Such a graph on any data that are laid out alike."""
    columns = _columns(data, outputs)
    assert columns is not None
    traced = traced._replace(inputs=columns, shape=data.shape)
    source = source_of(traced, data.shape, [data.y, data.sigma, data.mask])
    source.checked = [True] * len(columns)
    return with_covariance(source, traced, data)


def bind_by_output(model: Any, data: Data, outputs: Outputs, start: Any) -> Binding | None:
    """None if the model must be put on its data as any other is."""
    BY_OUTPUT.discard(who := identity(model))
    if (traced := trace_by_output(model, data, outputs, start)) is None:
        return None
    binding = on_outputs(traced, data, outputs)
    verified = binding.source.in_memory().program.verified
    try:
        if (who, "doubtful") not in verified and compare(model, traced, data, start, True):
            verified.add((who, "doubtful"))
    except Exception:  # a difference; or the model's own fault, which comes up again
        return None
    if not traced.stateful:
        remember(BY_OUTPUT, who)
    return binding
