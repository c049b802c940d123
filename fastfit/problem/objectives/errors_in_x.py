"""Errors in x too. Each point slides to the curve in `compiler.orthogonal_kernel`, so any loss can follow."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ...graph.trace import Trace
from ...records.layouts import INPUTS
from ..measurements import Data
from .robust_losses import Resistant, Robust
from .squares import Rule, Squares


class ErrorsInX(Squares):
    biased = True

    def check(self, data: Data) -> None:
        super().check(data)
        if data.sigma is None:
            raise ValueError("sigma_x is weighed against the errors of y; give sigma too")

    def rules(self, data: Data, missing: Rule) -> Iterator[Rule]:
        return (("sigma_x", row, *missing[2:]) for row in data.sigma_x or ())

    def attach(self, source: Any, traced: Trace | None, data: Data, reason: str) -> Any:
        """The errors become further columns, one for each predictor. NaN in them is missing data."""
        if traced is None or not traced.symbolic or not source.pointwise:
            reason = reason or "it computes with all of x at once"
            raise ValueError(f"sigma_x needs the model's derivative by x, which it does not give because {reason}")
        uncertain = [index for index, predictor in enumerate(traced.predictors) if predictor is not None]
        other = source.with_columns([*source.columns, *(data.sigma_x or ())], source.points)
        other.checked, other.variant = source.checked + [True] * len(uncertain), (len(source.checked), *uncertain)
        return other

    def with_noise_in_x(self, source: Any, noise: Callable[[], np.ndarray]) -> Any:
        """Each uncertain predictor is moved by its errors times ``noise()``."""
        columns, (first_error, *uncertain) = list(source.columns), source.variant
        for errors, index in zip(columns[INPUTS + first_error :], uncertain, strict=False):
            columns[INPUTS + index] = columns[INPUTS + index] + errors * noise()
        return source.with_columns(columns, source.points)


class RobustErrorsInX(ErrorsInX, Robust):
    """A robust loss of those distances."""


class ResistantErrorsInX(ErrorsInX, Resistant):
    """An MM-estimate of them."""
