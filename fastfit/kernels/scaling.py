"""The state of the search for a robust scale. Like `records`, it does not import Numba."""

from __future__ import annotations

from .records import Record


class Scaling(Record):
    median: float  # of the absolute residuals, in answer to a `MEDIAN` request
    change: float
    pace: float
    low: float  # the scale that is sought lies between these
    high: float
