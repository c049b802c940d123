"""Calling a model that is written for one number, with ``if`` on x or the functions of `math`, on an array."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

# What NumPy, or a root finder, says when an array is taken for one number. The exceptions have no type of their own.
COMPLAINTS = ("truth value of an array", "can be converted to Python scalars", "Unable to parse arguments")


class AnyLength:
    """The model, which is called point by point once it has taken x for one number."""

    def __init__(self, func: Callable[..., Any]) -> None:
        self.func, self.by_point = func, False

    def __call__(self, x: Any, *params: Any) -> Any:
        if self.by_point:
            return self._each(x, params)
        try:
            return self.func(x, *params)
        except (TypeError, ValueError, RuntimeError) as error:
            if type(x) is not np.ndarray or not any(words in str(error) for words in COMPLAINTS):
                raise
            complaint = error
        try:
            values = self._each(x, params)
        except (TypeError, IndexError, AttributeError):  # it was written for an array after all
            raise complaint from None
        if values.shape != x.shape:
            raise complaint
        self.by_point = True
        return values

    def _each(self, x: np.ndarray, params: Any) -> np.ndarray:
        values = np.array([self.func(each, *params) for each in x.flat])
        return values.reshape(x.shape + values.shape[1:])
