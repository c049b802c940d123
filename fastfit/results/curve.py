"""A fitted model at new values of x."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ..arguments.data import read_predictors
from ..engine.binding import Data, bind, source_of
from ..engine.compiled import CompiledSource
from ..engine.interpreted import call_model
from ..engine.settings import Options
from ..engine.source import FITTED
from ..graph.trace import Trace
from ..problem import adapt


class Curve:
    """The traced graph, with the constants that it had in the fit, if that holds for any x; else the function."""

    def __init__(self, model: Any, traced: Trace | None, jac: Any = None) -> None:
        self.traced = traced._replace(inputs=[]) if traced is not None and traced.portable else None
        self.model: Any = model if self.traced is None or hasattr(model, "fastfit_adapt") else None
        self.jac = jac if traced is None else None
        self.stacked = traced is not None and traced.stacked

    def __getstate__(self) -> bytes:
        import cloudpickle  # the model may be a lambda

        return bytes(cloudpickle.dumps(self.__dict__))

    def __setstate__(self, state: bytes) -> None:
        import pickle

        self.__dict__ = pickle.loads(state)

    def _read(self, given: Any) -> Data:
        given = adapt(self.model, given)[1]
        x = read_predictors(given, None)[0]
        data = Data(x, np.empty(0), (), False)
        data.original = given if x is None else None
        return data

    def compiled(self, given: Any) -> tuple[CompiledSource, tuple[int, ...]]:
        """The graph on new points, and their shape."""
        assert self.traced is not None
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
            values = call_model(self.model, data.concrete(), params).astype(float)
            single = isinstance(data.x, np.ndarray) and values.ndim == 0
            return np.full(data.x.shape, values) if single else values
        source, shape = self.compiled(given)
        values, first = np.empty(source.points), 0
        for table in source.tables(Options(), params):
            values[first : first + table.shape[1]] = table[FITTED]
            first += table.shape[1]
        return values.reshape(shape)

    def jacobian(self, given: Any, params: np.ndarray) -> np.ndarray:
        """The derivatives by each parameter, along a last axis."""
        source: Any
        if self.traced is None:
            data = self._read(given)
            data.shape = shape = self.values(given, params).shape
            data.y = np.zeros(math.prod(shape))
            source = bind(self.model, data, params, self.jac).source
        else:
            source, shape = self.compiled(given)
        slopes = source.table(Options(), params, True)[: len(params)] if source.points else np.empty((len(params), 0))
        return np.ascontiguousarray(slopes.T).reshape(*shape, len(params))
