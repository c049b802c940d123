"""The way of a lasso on a plain matrix of many columns, which would take longer to check one by one than to fit.

Like `shortcut`, it calls what the general way would, and leaves all that is unusual to that.
"""

from __future__ import annotations

import math
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from ...backends.in_memory import InMemory
from ...backends.regression_source import suits_working_set
from ...backends.sparse_fit import Design, solve_sparsely
from ...evaluate.differences import squares
from ...models.formulas import Linear
from ...problem.definition import Problem, frozen
from ...problem.measurements import COPIED_BYTES
from ...problem.options import Options, read_options
from ...problem.parameters import signature_of
from ...problem.pipeline import read_problem
from ...records.solution import FLOAT, Solution
from ..fits import Fit
from ..verdict import stands


class SparseFit(Fit):
    """Its problem is read when that is first asked for. Only an unchanged matrix then gives it its fingerprint."""

    stands = True

    def __init__(self, solution: Solution, names: tuple[str, ...], call: tuple[Any, ...]) -> None:
        self.solution, self.names, self.absolute_sigma, self._call = solution, names, False, call

    @cached_property
    def problem(self) -> Problem:  # type: ignore[override]
        model, design, slopes, keywords = self._call
        problem = read_problem(InMemory(), model, design.matrix, design.y, None, keywords.copy())
        if slopes.are_those_of(design):
            self.outcome.fingerprint = problem.source.fingerprint(problem.settings)
        return problem


@lru_cache(maxsize=64, typed=True)
def _read(intercept: bool, width: int, /, **keywords: Any) -> tuple[tuple[str, ...], Options, np.ndarray, np.ndarray]:
    """The names, the options, the bounds, and which parameters are penalised."""
    model = Linear(intercept).fastfit_adapt(np.empty((1, width)))[0]
    options = read_options(keywords, model, names := signature_of(model).names)
    bounds = np.repeat([[0.0], [-math.inf], [math.inf]], len(names), axis=1)
    return names, options, frozen(bounds), frozen(np.array(options.settings.penalized))


def fit_sparse_quickly(model: Linear, x: np.ndarray, y: Any, keywords: dict[str, Any]) -> Fit | None:
    """With no start, and keywords that are all options and constants."""
    if not (type(y) is np.ndarray and y.dtype is FLOAT and y.shape == x.shape[:1] and x.size):
        return None
    names, options, bounds, penalized = _read(model.has_intercept, x.shape[1], **keywords)
    if options.method != "auto" or options.progress or not suits_working_set(options.settings, *x.shape):
        return None
    with np.errstate(all="ignore"):
        if options.validated or not squares(y) < math.inf:
            return None
    referenced = x.nbytes > COPIED_BYTES and x.flags.forc and x.flags.aligned
    design = Design(x if referenced else x.copy("K"), y.copy())
    solution = solve_sparsely(design, options.settings, bounds, penalized, options.threads)
    call = model, design, solution.slopes, keywords
    return SparseFit(solution, names, call) if stands(solution.outcome, False) else None
