"""Fits that were solved from packed numbers, and read their problem only if it is asked for."""

from __future__ import annotations

import math
from ctypes import addressof
from functools import cached_property
from typing import Any

import numpy as np

from ...backends.binding import ROUNDING, source_of
from ...backends.fidelity import is_faithful
from ...evaluate.exact_calls import numbers_of
from ...evaluate.one_number import AnyLength
from ...evaluate.tracing import identity
from ...graph.trace import Trace
from ...problem.data import read_data
from ...problem.definition import Binding, Problem, problem_of
from ...problem.parameters import Parameters
from ...records.solution import FLOAT, Solution
from ...records.status import CONVERGED
from ..fits import Fit
from ..verdict import BEGAN
from .packing import packed_floats


class PackedFit(Fit):
    """It knows its solution and names, and keeps the packed arguments from which its problem can be read."""

    def __init__(
        self, solution: Solution, names: tuple[str, ...], absolute: bool, notes: tuple[str, ...], packed: Any
    ) -> None:
        self.solution, self.names, self.absolute_sigma = solution, names, absolute
        self.notes, self._packed = notes, packed

    @cached_property
    def problem(self) -> Problem:  # type: ignore[override]
        route, model, (x, y, sigma, numbers), missing = self._packed
        inputs = tuple(np.frombuffer(x).reshape(route.width or 1, -1))
        data = read_data(inputs if route.width else inputs[0], np.frombuffer(y), sigma and np.frombuffer(sigma))
        values, count = np.frombuffer(numbers), len(self.names)
        bounds, constants = values[: 3 * count].reshape(3, -1), values[3 * count :].tolist()
        places: list[Any] = list(range(len(inputs)))
        traced = Trace(route.recipe, constants, list(inputs), places, data.shape, True, route.width > 0, False, True)
        binding = Binding(source_of(traced, data.shape, [data.y, data.sigma, None]), traced, "")
        parameters = Parameters(self.names, ([], [], []), missing, route.free)
        return problem_of(model, data, parameters, bounds, route.options, binding)


class CheckedFit(PackedFit):
    """That of a graph that is more than plain arithmetic, whose inputs need not be x."""

    def __init__(self, fit: PackedFit, kept: Any, x: np.ndarray) -> None:
        self.__dict__, self._kept, self._x = fit.__dict__, kept, x

    @cached_property
    def problem(self) -> Problem:  # type: ignore[override]
        route, model, (_, y, sigma, numbers), missing = self._packed
        traced = self._kept.traced
        y, sigma = (
            each and np.frombuffer(each).reshape(-1 if traced.portable else traced.shape) for each in (y, sigma)
        )
        data = read_data(self._x, y, sigma)
        traced = traced._replace(inputs=[data.x], shape=data.shape) if traced.portable else traced
        binding = Binding(source_of(traced, data.shape, [data.y, data.sigma, None]), traced, "")
        bounds = np.frombuffer(numbers)[: 3 * len(self.names)].reshape(3, -1)
        parameters = Parameters(self.names, ([], [], []), missing, route.free)
        return problem_of(model, data, parameters, bounds, route.options, binding, self._kept.free_values)

    def values_of(self, model: Any) -> np.ndarray:
        return np.asarray(AnyLength(model)(self._x.copy(), *self.solution.params)).reshape(-1)

    def _gives_exact_values(self) -> bool:
        """For a graph with a solver in it. The problem is read only if it has not been compared nearby."""
        (route, model, *_), params = self._packed, self.solution.params
        traced = self._kept.traced._replace(inputs=[self._x]) if self._kept.traced.portable else self._kept.traced
        key = identity(model), numbers_of(traced) if traced.portable else self._kept.numbers
        flags = self.outcome.flags
        if not flags and route.source.program.confirmations.cover(key, params.tolist()):
            return True
        return is_faithful(model, self.problem.traced or traced, self.problem.data, params, CONVERGED, flags)

    def is_confirmed(self) -> bool:
        """Whether the function gives the values of the graph at the solution."""
        (route, model, (inputs, y, *_), _), params = self._packed, self.solution.params
        if route.source.program.solves:
            return self._gives_exact_values()
        points = len(y) // FLOAT.itemsize
        try:
            with np.errstate(all="ignore"):
                real = self.values_of(model)
                size = float(real.dot(real)) / points
        except Exception:  # the general way will meet it again
            return False
        if not (values := packed_floats(real, points)):
            return False
        # The solver's first pass, with the function's values for y, sums the squares of the differences.
        look, outcome = route.look, route.outcome()
        numbers = look.pack(*params.tolist(), *look.unbounded, *self._kept.traced.constants)
        look.kernel(look.address, points, inputs, values, None, numbers, addressof(outcome))
        return bool(outcome.status in BEGAN and outcome.squares <= ROUNDING**2 * size < math.inf)
