"""Starts, bounds, fixed values and ``where`` for the groups of a table, as arrays in the order of the groups."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from ..arrays import as_array, has_items, is_pandas, with_nan
from ..named_columns import Table
from .uneven_layout import Arrangement, Groups, move_to


class PerGroup:
    def __init__(self, arrangement: Arrangement, groups: Groups, table: Table | None) -> None:
        assert arrangement.places is not None
        self.offsets, self.places, self.groups, self.table = arrangement.offsets, arrangement.places, groups, table

    @cached_property
    def labels(self) -> np.ndarray:
        return self.groups.labels()

    def _absent(self, place: int, name: str) -> ValueError:
        return ValueError(f"{name} has no entry for the group {self.labels[place : place + 1].tolist()[0]!r}")

    def _by_index(self, value: Any, name: str) -> Any:
        """A Series or a DataFrame, in the order of the groups."""
        if not value.index.is_unique:
            raise ValueError(f"{name} has several entries for one label; give one for each group")
        places = value.index.get_indexer(self.groups.to_index())
        if (places < 0).any():
            raise self._absent(int(places.argmin()), name)
        return value.take(places)

    def _by_key(self, value: Mapping[Any, Any], name: str) -> np.ndarray:
        for place, label in enumerate(self.labels):
            if label not in value:
                raise self._absent(place, name)
        return np.array([value[label] for label in self.labels])

    def _by_point(self, value: Any, name: str) -> np.ndarray:
        """The one value that the points of each group have."""
        values = move_to(with_nan(*as_array(value, name)), self.places)[: self.offsets[-1]]
        firsts = values[self.offsets[:-1]]
        repeated = firsts.repeat(np.diff(self.offsets))
        if len(others := np.flatnonzero((values != repeated) & ((values == values) | (repeated == repeated)))):
            group = self.labels[np.searchsorted(self.offsets, others[:1], "right") - 1].tolist()[0]
            mend = "; to leave out single points, filter the table" if name == "where" else ""
            raise ValueError(f"{name} must be the same throughout a group, and it varies within {group!r}{mend}")
        return firsts

    def entry(self, value: Any, name: str) -> Any:
        """One for all the groups, or one for each: in their order, by their labels, or as a column of the table."""
        if isinstance(value, str) and self.table is not None:
            return self._by_point(self.table.numbers(value, name), name)
        if isinstance(value, Mapping):
            return self._by_key(value, name)
        if has_items(value) and len(value) == len(self.places) != len(self.offsets) - 1:
            return self._by_point(value, name)
        return self._by_index(value, name) if is_pandas(value) and hasattr(value, "iloc") else value

    def _by_parameter(self, value: Any, name: str) -> Any:
        """A Series lists the parameters here, and a DataFrame has a row for each group."""
        if isinstance(value, Mapping):
            return {key: self.entry(each, f"{name} for {key}") for key, each in value.items()}
        if type(value) in (tuple, list) and not (value and type(value[0]) in (tuple, list)):
            return type(value)(self.entry(each, name) for each in value)
        return self._by_index(value, name) if is_pandas(value) and value.ndim == 2 else value

    def _bounds(self, value: Any) -> Any:
        if isinstance(value, Mapping):
            return {key: self._by_parameter(pair, f"bounds for {key}") for key, pair in value.items()}
        return [self._by_parameter(side, "bounds") for side in value] if type(value) in (tuple, list) else value

    def read(self, arguments: dict[str, Any]) -> None:
        """Change them in place."""
        for name in arguments.keys() & {"p0", "fixed"}:
            arguments[name] = self._by_parameter(arguments[name], name)
        if "bounds" in arguments:
            arguments["bounds"] = self._bounds(arguments["bounds"])
        arguments["where"] = self.entry(arguments["where"], "where")
