"""The quick way for a small fit with ties. To the solver it is an ordinary fit, in which the tied places are fixed."""

from __future__ import annotations

from functools import cached_property
from typing import Any

from ...evaluate.tracing import SIMPLE, identity
from ...problem.definition import Problem
from ...problem.parameters import takes_table
from ...problem.pipeline import read_start
from ...problem.ties import Tied, fill_in_ties
from ..fits import Fit
from .packing import ARRAY
from .shortcut import GENERAL, fit_quickly


class TiedFit(Fit):
    """As the packed fit that it holds, it reads its problem only when that is asked for."""

    def __init__(self, packed: Fit, model: Tied) -> None:
        self.solution, self.notes, self._packed, self._model = packed.solution, packed.notes, packed, model
        self.names, self.absolute_sigma, self.stands = packed.names, packed.absolute_sigma, packed.stands

    @cached_property
    def problem(self) -> Problem:  # type: ignore[override]
        problem = self._packed.problem
        return problem._replace(model=self._model, options=problem.options._replace(ties=self._model.fastfit_ties))


def fit_tied_quickly(model: Any, x: Any, y: Any, p0: Any, keywords: dict[str, Any]) -> Fit | None:
    """As `fit_quickly`, from a whole start that stands. After a search, like parts may have to change places."""
    if p0 is None or type(x) is not ARRAY or type(y) is not ARRAY or takes_table(model):
        return None
    if keywords.keys() & GENERAL != {"tied"} or "jac" in keywords:
        return None
    tied, (_, (start, lower, upper), missing, _) = read_start(model, p0, keywords := keywords.copy(), None)
    if missing or type(tied) is not Tied or identity(tied) not in SIMPLE:
        return None
    del keywords["tied"]
    packed = fit_quickly(tied.as_fixed(), x, y, start, keywords | {"bounds": (lower, upper)})
    if packed is None or packed.notes:
        return None
    fill_in_ties(tied.fastfit_ties, packed.solution.as_row())
    return TiedFit(packed, tied)
