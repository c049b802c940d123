"""The data of one fit, as the backends take them."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np

COPIED_BYTES = 1 << 20


class Data:
    """Checked measurements. Per-point arrays are flat, and keep the caller's dtype when they are large."""

    __slots__ = (
        "copied",
        "covariance",
        "is_complex",
        "lacks_start",
        "mask",
        "original",
        "shape",
        "sigma",
        "sigma_x",
        "units",
        "x",
        "y",
    )

    def __init__(self, x: Any, y: np.ndarray, shape: tuple[int, ...], copied: bool) -> None:
        self.x = x  # an array, a tuple of predictors, or None if x is some other object
        self.original: Any = None  # that object
        self.y = y
        self.shape = shape
        self.copied = copied
        self.is_complex = False  # if it is, the first axis of the shape has the real and the imaginary parts
        self.lacks_start = False  # whether the model meets them at made-up parameters, to which it may object
        self.sigma: np.ndarray | None = None
        self.covariance: np.ndarray | None = None
        self.mask: np.ndarray | None = None
        self.sigma_x: list[np.ndarray] | None = None
        self.units: Any = None  # those in which x and y came, if they had any

    def concrete(self) -> Any:
        """x as SciPy would pass it to the model."""
        return self.original if self.original is not None or self.x is None else as_argument(self.x)

    @property
    def has_errors(self) -> bool:
        return self.sigma is not None or self.covariance is not None

    def errors(self) -> np.ndarray | None:
        """The given standard error of each point."""
        return self.sigma if self.covariance is None else np.sqrt(abs(self.covariance.diagonal()))

    def with_x(self, rows: Sequence[Any]) -> Data:
        """A copy with other values of its predictors."""
        other = copy.copy(self)
        other.x = tuple(rows) if type(self.x) is tuple else rows[0]
        return other

    def omit(self, points: np.ndarray) -> None:
        self.mask = points if self.mask is None else self.mask | points


def rows_of(x: Any) -> tuple[Any, ...]:
    """The predictors in a `Data.x`: none if it is some other object."""
    return x if type(x) is tuple else () if x is None else (x,)


def as_argument(x: Any) -> Any:
    if type(x) is tuple and len({row.shape for row in x}) > 1:
        return tuple(np.array(row, float) for row in x)
    return np.array(x, float)


def with_gaps_filled(data: Data) -> Data:
    """For a function that treats each point alone: a known point stands in wherever x is NaN."""
    rows = rows_of(data.x)
    if data.original is not None or not any(type(row) is np.ndarray and np.isnan(row).any() for row in rows):
        return data
    absent = np.isnan(np.broadcast_arrays(*rows)).any(axis=0)
    return data.with_x([np.where(absent, row.flat[absent.argmin()], row) for row in np.broadcast_arrays(*rows)])


def over_points(flags: np.ndarray, data: Data) -> np.ndarray | None:
    """For each point, whether an array shaped as x has a flag set for it. None if it does not run along y."""
    points = data.y.size
    if flags.size == points:
        return flags.reshape(-1)
    if flags.ndim > 1 and points in (flags.shape[-1], flags.shape[0]):
        return np.asarray((flags if flags.shape[-1] == points else flags.T).reshape(-1, points).any(axis=0))
    try:
        return np.broadcast_to(flags, data.shape).reshape(-1)
    except ValueError:
        return None


def missing_points(data: Data) -> np.ndarray | None:
    """The points at which x or its error is not finite, where x has an axis that runs along y."""
    rows = (*rows_of(data.x), *(data.sigma_x or ()))
    if len(rows) == 1 and np.count_nonzero(np.isfinite(rows[0])) == rows[0].size:
        return None
    missing = np.zeros(data.y.size, bool)
    for row in rows:
        if (bad := over_points(~np.isfinite(row), data)) is not None:
            missing |= bad
    return missing if missing.any() else None
