"""A compiled model whose x has errors too."""

from __future__ import annotations

from ...backends.binding import Binding
from ...backends.local import CompiledSource
from ..measurements import Data


def with_errors_in_x(binding: Binding, data: Data) -> Binding:
    """The errors become further columns, one for each predictor."""
    source, traced = binding.source, binding.traced
    if traced is None or not traced.symbolic or not isinstance(source, CompiledSource):
        reason = binding.reason or "it computes with all of x at once"
        raise ValueError(f"sigma_x needs the model's derivative by x, which it does not give because {reason}")
    assert data.sigma_x is not None
    uncertain = [index for index, predictor in enumerate(traced.predictors) if predictor is not None]
    inputs = len(source.checked)
    source = source.with_columns([*source.columns, *data.sigma_x], source.points)
    source.checked = source.checked + [False] * len(uncertain)
    source.variant = (inputs, *uncertain)
    return binding._replace(source=source)
