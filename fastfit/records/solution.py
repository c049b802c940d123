"""Reading what the kernels write about finished fits."""

from __future__ import annotations

import ctypes
from functools import cache
from typing import Any

import numpy as np

from .layouts import LOWER, Outcome, Sums

FLOAT = np.dtype(np.float64)
HEAD = ctypes.sizeof(Outcome) // 8
SUMS_HEAD = ctypes.sizeof(Sums) // 8


def outcome_words(count: int, with_errors: bool = True) -> int:
    return HEAD + count * (2 + count * with_errors)


def sums_words(count: int) -> int:
    return SUMS_HEAD + (count + 1) ** 2


def systems_of(sums: np.ndarray, count: int) -> np.ndarray:
    """The square matrices of sums that lie along the last axis."""
    return sums[..., SUMS_HEAD:].reshape(*sums.shape[:-1], count + 1, count + 1)


def symmetric(lower: np.ndarray) -> np.ndarray:
    return np.tril(lower) + np.swapaxes(np.tril(lower, -1), -1, -2)


@cache
def outcome_dtype(count: int, with_errors: bool = True) -> np.dtype:
    """One row of a batch's outcomes, as a structured type."""
    fields: list[Any] = [(name, np.float64 if kind is float else np.int64) for name, kind in Outcome.kinds.items()]
    fields += [("params", np.float64, (count,)), ("flag", np.int64, (count,))]
    return np.dtype([*fields, ("inverse", np.float64, (count, count))] if with_errors else fields)


@cache
def outcome_type(count: int) -> Any:
    """`Outcome` with the room that follows it. It can be indexed by a field's name, as an array of outcomes is."""
    room = ctypes.c_double * (outcome_words(count) - HEAD)
    members = {"_fields_": [("room", room)], "count": count, "__getitem__": object.__getattribute__}
    return type("Outcome", (Outcome,), members)


class Solution:
    """One outcome. ``outcome`` has its single numbers."""

    __slots__ = ("count", "outcome")

    def __init__(self, outcome: Any) -> None:
        self.count: int = outcome.count
        self.outcome: Any = outcome  # an `Outcome`

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (self.count, bytes(self.outcome))

    @classmethod
    def blank(cls, count: int) -> Solution:
        return cls(outcome_type(count)())

    @classmethod
    def of_row(cls, row: Any) -> Solution:
        return _restore(len(row["params"]), row.tobytes())

    @property
    def words(self) -> np.ndarray:
        return np.ndarray(HEAD + self.count * (2 + self.count), FLOAT, self.outcome)

    def as_row(self, with_errors: bool = True) -> np.ndarray:
        """A batch's outcomes, of this one alone."""
        return self.words[: outcome_words(self.count, with_errors)].view(outcome_dtype(self.count, with_errors))

    @property
    def params(self) -> np.ndarray:
        return np.ndarray(self.count, FLOAT, self.outcome, 8 * HEAD)

    @property
    def flag(self) -> np.ndarray:
        return np.ndarray(self.count, np.int64, self.outcome, 8 * (HEAD + self.count))

    @property
    def inverse(self) -> np.ndarray:
        """The covariance for errors of exactly ``sigma``."""
        return np.ndarray((self.count, self.count), FLOAT, self.outcome, 8 * (HEAD + 2 * self.count))


def _restore(count: int, stored: bytes) -> Solution:
    return Solution(outcome_type(count).from_buffer_copy(stored))


def held_at(params: np.ndarray) -> np.ndarray:
    """Bounds that fix every parameter, or every row of them, for a single pass."""
    return np.repeat(params[..., None, :], 3, axis=-2)


def started_at(params: Any, bounds: np.ndarray) -> np.ndarray:
    """The same bounds, with another start. A parameter that they fix, as they do a tied one, stays where it is."""
    lower, upper = bounds[LOWER:]
    return np.array([np.where(lower == upper, lower, params), lower, upper])


def scaled(inverse: np.ndarray, variance: Any) -> np.ndarray:
    """``inverse * variance``, where a fixed parameter keeps its zeros and an undetermined one its infinity."""
    if isinstance(variance, float) and 0 < variance < np.inf:
        return inverse * variance
    with np.errstate(invalid="ignore"):
        return np.where((inverse == 0) | np.isinf(inverse), inverse, inverse * variance)
