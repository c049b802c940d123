"""A solution at the steps that ``solve_ivp`` chooses itself, when it is given no ``t_eval``.

How many there are is not known. But a model only takes the last, or interpolates between them, and as the tolerance
shrinks that becomes the solution at the times that it interpolates at.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from .traced_values import Recorder

UNKNOWN_STEPS = "it uses the steps that solve_ivp has chosen; pass t_eval"


class OwnSteps(NDArrayOperatorsMixin):
    """``at(times)`` gives it at any times in the ``span``, along the last axis. ``rows`` is the shape before that."""

    __array_priority__ = 6000

    def __init__(self, tape: Recorder, at: Callable[[Any], Any], span: tuple[Any, Any], rows: tuple[int, ...]) -> None:
        self.tape, self.at, self.span, self.rows = tape, at, span, rows

    def _refuse(self, *args: Any, **keywords: Any) -> NoReturn:
        self.tape.refuse(UNKNOWN_STEPS, final=True)
        raise AssertionError

    __len__ = __array__ = _refuse

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(name)
        self._refuse()

    def __iter__(self) -> Any:
        return (self[row] for row in range(self.rows[0])) if self.rows else self._refuse()

    def __getitem__(self, key: Any) -> Any:
        keys = key if type(key) is tuple else (key,)
        rows, (step,) = keys[: len(self.rows)], keys[len(self.rows) :] or (slice(None),)
        if type(step) is int and step in (0, -1):
            return self.at(self.span[step])[rows] if rows else self.at(self.span[step])
        if step != slice(None):
            self._refuse()
        shape = np.empty(self.rows)[rows].shape
        return OwnSteps(self.tape, lambda times: self.at(times)[rows], self.span, shape) if rows else self

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **keywords: Any) -> OwnSteps:
        return self._refuse() if method != "__call__" or keywords else at_own_steps(ufunc, *inputs)

    def __array_function__(self, function: Any, types: Any, args: Any, keywords: Any) -> Any:
        return self.interp(*args, **keywords) if function is np.interp else self._refuse()

    def interp(self, x: Any, steps: Any, values: Any, *fills: Any, **keywords: Any) -> Any:
        """``np.interp``"""
        first, last = self.span
        if fills or keywords or not type(steps) is type(values) is OwnSteps or steps.at(last) is not last:
            self._refuse()
        return values.at(np.minimum(np.maximum(x, first), last))


def at_own_steps(function: Callable[..., Any], *operands: Any) -> OwnSteps:
    """A function of such solutions and of single numbers."""
    widest = max((each for each in operands if type(each) is OwnSteps), key=lambda each: each.rows)
    if any(type(each) is not OwnSteps and np.ndim(each) for each in operands):
        widest.tape.refuse(UNKNOWN_STEPS, final=True)

    def at(times: Any) -> Any:
        return function(*(each.at(times) if type(each) is OwnSteps else each for each in operands))

    return OwnSteps(widest.tape, at, widest.span, widest.rows)
