"""A fitted model at new values of x."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ..backends.binding import agrees, bind, source_of
from ..backends.fidelity import call_last, exact_values, is_faithful, untraced
from ..backends.local import CompiledSource
from ..evaluate.plain import call_model, spread_over
from ..evaluate.program import program_for
from ..evaluate.source import FITTED, RESIDUAL, WEIGHT
from ..graph.subgraphs import methods_in
from ..graph.trace import Trace
from ..problem.data import read_predictors
from ..problem.definition import Problem
from ..problem.measurements import Data
from ..problem.parameters import takes_table
from ..problem.pipeline import adapt
from ..records.layouts import UNDETERMINED
from ..records.settings import Settings
from ..records.solution import FLOAT, Solution
from ..records.status import CONVERGED
from .witness import SAME, Witness, witness_of

MODEL_CHANGED = (
    "the model no longer gives the fitted values: something that it captures, or an x above 1 MB, has changed since "
    "the fit. Bind such values when the model is made, as functools.partial does, or call model(x, *result.params)"
)


def gives_fitted_squares(problem: Problem, solution: Solution) -> bool:
    """Whether the residuals still have the sum of squares that the fit found. True if y has changed too."""
    source, outcome, squares, size = problem.source, solution.outcome, 0.0, 0.0
    if outcome.status != CONVERGED:
        return True
    with np.errstate(all="ignore"):
        for table in source.tables(problem.settings, solution.params):
            used = table[WEIGHT] != 0
            squares += np.sum(table[RESIDUAL, used] ** 2)
            size += np.sum((table[FITTED, used] * table[WEIGHT, used]) ** 2)
        # The solver's last step is not evaluated, so its sum is a forecast, and the values may be rough.
        blur = 10 * max(problem.settings.tolerance, 1e-7) * math.sqrt(outcome.spread + outcome.squares)
        forecast = math.sqrt(outcome.squares) * (1e-5 + 0.01 / outcome.used)
        slack = blur + 100 * source.precision * math.sqrt(size) + forecast
        if abs(math.sqrt(squares) - math.sqrt(outcome.squares)) <= slack < math.inf:
            return True
    return not problem.data.copied and source.fingerprint(problem.settings) != outcome.fingerprint


def check_free_values(problem: Problem) -> None:
    if problem.free_values is not None and problem.free_values.have_changed():
        raise ValueError(MODEL_CHANGED)


def settle(problem: Problem, fitted: np.ndarray, copied: bool, last: Data | None) -> Witness | None:
    """Note what the function is now, at these rows of parameters, and leave it at the last of them on ``last`` data."""
    needs_witness = len(fitted) and not (copied or (problem.traced and problem.traced.portable))
    witness = witness_of(problem.model, problem.data, fitted) if needs_witness else None
    if last is not None:
        call_last(problem.model, problem.traced, last, fitted[-1])
    if problem.free_values is not None:
        problem.free_values.settle()
    return witness


class Curve:
    """The traced graph, with the constants that it had in the fit, if that holds for any x; else the function."""

    _passed: int | None = None  # the hash of the values that last passed `check`

    def __init__(self, model: Any, traced: Trace | None, jac: Any = None, witness: Witness | None = None) -> None:
        """With a ``witness``, `check` needs no data, which may be too large to pickle or lie on a cluster."""
        self.witness = witness
        self.traced = traced._replace(inputs=[]) if traced is not None and traced.portable else None
        self.model: Any = model if self.traced is None or takes_table(model) else None
        self.jac = jac if traced is None else None
        self.stacked = traced is not None and traced.stacked
        self.solves = traced is not None and bool(methods_in(traced.recipe.steps))

    def _call(self, data: Data, params: np.ndarray) -> np.ndarray:
        return (
            exact_values(self.model, data, params) if self.solves else call_model(self.model, data.concrete(), params)
        )

    def check_witness(self) -> None:
        if self.witness is not None and not self.witness.recognises(self.model):
            raise ValueError(MODEL_CHANGED)

    def check(self, problem: Problem, solution: Solution) -> None:
        """Raise if the curve comes from the function, and that is no longer the one that was fitted."""
        if self.traced is not None:
            return
        check_free_values(problem)
        if not problem.is_at_hand:
            return self.check_witness()
        try:
            with np.errstate(all="ignore"):
                values = self._call(problem.data, solution.params)
        except Exception as error:  # it did not raise on these data in the fit
            raise ValueError(MODEL_CHANGED) from error
        if (seen := hash(values.tobytes())) != self._passed:
            with np.errstate(all="ignore"):
                real, graph = spread_over(values, problem.data.shape), problem.source.unweighted
                same = problem.traced is None or agrees(graph(), solution.params, real, problem.data.mask, SAME)
            if not (same and gives_fitted_squares(problem, solution)):
                raise ValueError(MODEL_CHANGED)
            self._passed = seen

    def _read(self, given: Any) -> Data:
        given = adapt(self.model, given)[1]
        x = read_predictors(given, None)[0]
        data = Data(x, np.empty(0), (), False)
        data.original = given if x is None else None
        return data

    def compiled(self, given: Any) -> tuple[CompiledSource, tuple[int, ...]]:
        """The graph on new points, and their shape."""
        assert self.traced is not None
        if type(given) is np.ndarray and given.dtype is FLOAT and given.ndim == 1 and not self.stacked:
            program, columns = program_for(self.traced.recipe), [None, None, None, given]
            return CompiledSource(program, self.traced.constants, columns, [True], len(given)), given.shape
        x, wanted = self._read(given).x, len(self.traced.predictors)
        if x is None or (self.stacked and type(x) is not tuple and x.ndim == 0):
            raise TypeError("x must be numbers, laid out as in the fit")
        rows = list(x) if self.stacked else [np.asarray(x)]
        if len(rows) != wanted:
            raise ValueError(f"x has {len(rows)} predictors but the fit had {wanted}")
        rows = list(np.broadcast_arrays(*rows))
        shape = (math.prod(rows[0].shape),) if self.traced.flattens else rows[0].shape
        return source_of(self.traced._replace(inputs=list(rows), shape=shape), shape, [None, None, None]), shape

    def values(self, given: Any, params: np.ndarray) -> np.ndarray:
        if self.traced is None:
            data = self._read(given)
            values = self._call(data, params).astype(float)
            single = isinstance(data.x, np.ndarray) and values.ndim == 0
            return np.full(data.x.shape, values) if single else values
        source, shape = self.compiled(given)
        return source.row(Settings(), params, FITTED).reshape(shape)

    def jacobian(self, given: Any, params: np.ndarray) -> np.ndarray:
        """The derivatives by each parameter, along a last axis."""
        source: Any
        if self.traced is None:
            data = self._read(given)
            data.shape = shape = self.values(given, params).shape
            data.y = np.zeros(math.prod(shape))
            source, traced, _ = bind(self.model, data, params, self.jac)
            if not is_faithful(self.model, traced, data, params, CONVERGED, UNDETERMINED):
                source = bind(untraced(self.model), data, params, self.jac).source
        else:
            source, shape = self.compiled(given)
        slopes = source.table(Settings(), params, True)[: len(params)] if source.points else np.empty((len(params), 0))
        return np.ascontiguousarray(slopes.T).reshape(*shape, len(params))
