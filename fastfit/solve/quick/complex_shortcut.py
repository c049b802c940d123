"""The quick way for a small fit of complex data.

Tracing complex arithmetic costs several times the fit, so a graph is kept for as long as all that its function
reads stays the same. It is still compared with the function at each solution.
"""

from __future__ import annotations

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ...backends.by_output import BY_OUTPUT, on_outputs, trace_by_output
from ...backends.local import MANY_POINTS
from ...evaluate.reuse import MOST_KEPT, Surroundings
from ...evaluate.tracing import identity
from ...graph.trace import Trace
from ...problem.complex_parts import in_parts, joined, parts_of
from ...problem.data import read_data
from ...problem.definition import Problem, problem_of
from ...problem.outputs import PARTS
from ...problem.parameters import Parameters, signature_of
from ..fits import Fit
from .packed_fits import CheckedFit
from .packing import ARRAY, unlabelled
from .shortcut import call_of_graph, count_of


class Kept(NamedTuple):
    model: Any  # in parts
    traced: Trace
    surroundings: Surroundings


_kept: dict[Any, Kept] = {}  # by the function's identity and its number of parameters


class ComplexFit(CheckedFit):
    @cached_property
    def problem(self) -> Problem:  # type: ignore[override]
        route, model, (_, y, sigma, numbers), missing = self._packed
        y, sigma = (each and joined(np.frombuffer(each).reshape(2, -1)) for each in (y, sigma))
        data, bounds = read_data(self._x, y, sigma), np.frombuffer(numbers)[: 3 * len(self.names)].reshape(3, -1)
        parameters = Parameters(self.names, ([], [], []), missing, route.free)
        return problem_of(model, data, parameters, bounds, route.options, on_outputs(self._kept.traced, data, PARTS))

    def values_of(self, model: Any) -> np.ndarray:
        return np.concatenate(model(self._x.copy(), *self.solution.params))


def _graph_of(model: Any, x: np.ndarray, y: np.ndarray, key: tuple[Any, int]) -> Kept | None:
    if (kept := _kept.get(key)) is not None and kept.surroundings.are_those_of(model):
        return kept
    traced = trace_by_output(function := in_parts(model), read_data(x, y), PARTS, np.ones(key[1]))
    if traced is None or traced.stateful:
        return None
    if len(_kept) > MOST_KEPT:
        _kept.clear()
    kept = Kept(function, traced, Surroundings(model))
    if kept.surroundings.arrays is not None:
        _kept[key] = kept
    return kept


def _is_vector(values: Any, shape: tuple[int, ...], kinds: str) -> bool:
    return type(values) is ARRAY and values.shape == shape and values.dtype.kind in kinds


def fit_complex_quickly(model: Any, x: Any, y: Any, p0: Any, keywords: dict[str, Any]) -> Fit | None:
    """As `fit_quickly`, for a y of complex128."""
    sigma: Any = keywords.get("sigma")
    p0 = p0.tolist() if type(p0) is ARRAY and p0.ndim == 1 else p0
    if (who := identity(model)) not in BY_OUTPUT or y.ndim != 1 or not 0 < len(y) <= MANY_POINTS:
        return None
    if type(p0) is dict and not p0.keys() <= set(signature_of(model).names):  # it names the parameters of *p
        return None
    if not (type(x) is type(y) is ARRAY):
        x, y, sigma = unlabelled(x, y, sigma)
    if _is_vector(sigma, y.shape, "iufc"):
        sigma = np.concatenate((sigma.real, sigma.imag) if sigma.dtype.kind == "c" else (sigma, sigma))
    elif sigma is not None and type(sigma) is not float:
        return None
    if not (type(y) is ARRAY and _is_vector(x, y.shape, "iuf")):
        return None
    return _fit_parts(model, x.astype(float), y, sigma, p0, keywords, (who, count_of(model, p0)))


def _fit_parts(
    model: Any, x: np.ndarray, y: np.ndarray, sigma: Any, p0: Any, keywords: dict[str, Any], key: tuple[Any, int]
) -> Fit | None:
    if not ((kept := _graph_of(model, x, y, key)) and (call := call_of_graph(model, x, p0, keywords, kept.traced))):
        return None
    route, _, names, numbers, missing = call
    inputs = np.zeros((2, 2, len(x)))
    inputs[0], inputs[1, 1] = x, 1.0
    fit = route.takes_sigma and route.fit(
        kept.model, names, inputs.reshape(2, -1).T, parts_of(y).reshape(-1), sigma, numbers, missing
    )
    if not (fit and fit.stands):
        return None
    if (fit := ComplexFit(fit, kept, x)).is_confirmed():
        return fit
    _kept.pop(key, None)
    return None
