"""Arrays that a kernel reads at a computed place. Like captured numbers, they are run-time inputs."""

from __future__ import annotations

import struct
from typing import Any

import numpy as np

LENGTH, DENSITY, HEADER = range(3)  # what lies before the values. The density is the intervals in a unit, on average


class Table(float):
    """A constant whose bits are the address of a copy of the values, which lives as long as this does."""

    values: np.ndarray

    def __new__(cls, values: Any) -> Table:
        stored = np.empty(HEADER + len(values))
        stored[HEADER:] = values
        span = float(stored[-1]) - float(stored[HEADER])
        stored[LENGTH], stored[DENSITY] = len(values), (len(values) - 1) / span if span else 0.0
        table = super().__new__(cls, struct.unpack("d", struct.pack("Q", stored.ctypes.data))[0])
        table.values = stored[HEADER:]
        return table

    def __reduce__(self) -> tuple[Any, ...]:
        return Table, (self.values,)  # the address means nothing in another process

    def entry(self, index: Any) -> Any:
        """The nearest, if there is none at that index."""
        return self.values[np.nan_to_num(index).clip(0, len(self.values) - 1).astype(int)]

    def interval(self, x: Any) -> Any:
        """Among ascending values, the index of the last that is not above x, of those that begin an interval."""
        return np.float64(np.searchsorted(self.values[1:-1], x, "right"))
