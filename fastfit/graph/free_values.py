"""The numbers that a model reads from its surroundings. One may matter only at an x that the data do not reach."""

from __future__ import annotations

from typing import Any

import numpy as np

from .state import MOST_ITEMS, Snapshot, read_variable

NUMBERS = (int, float, complex, np.number, np.bool_)


def _copy_of(value: Any) -> Any:
    """A number, or those of a short array, list or tuple. None for anything else."""
    if type(value) is np.ndarray and value.size <= MOST_ITEMS:
        value = value.ravel().tolist()
    items = tuple(value) if type(value) in (list, tuple) and len(value) <= MOST_ITEMS else (value,)
    for item in items:
        if not issubclass(type(item), NUMBERS) or item != item:
            return None
    return items or None


class FreeValues:
    """Those of a model, from before its fit."""

    def __init__(self, state: Snapshot | None = None) -> None:
        found = () if state is None else state.only_read()
        self._values = [(place, name, copy) for place, name, value in found if (copy := _copy_of(value))]
        self._settled = False

    def __reduce__(self) -> tuple[Any, ...]:
        return FreeValues, ()  # a copy of the model has other surroundings

    def settle(self) -> None:
        """At the end of the fit. What has changed since its start is the model's own state."""
        if not self._settled:
            self._values, self._settled = [each for each in self._values if _is_unchanged(*each)], True

    def have_changed(self) -> bool:
        return self._settled and not all(_is_unchanged(*each) for each in self._values)


def _is_unchanged(place: Any, name: Any, copy: Any) -> bool:
    return bool(_copy_of(read_variable(place, name)) == copy)
