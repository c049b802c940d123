"""Reading what the kernels write about finished fits."""

from __future__ import annotations

import ctypes
from functools import cache
from typing import Any

import numpy as np

from ..kernels.records import Outcome, Sums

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


class Solution:
    """One outcome. ``head`` has its single numbers."""

    __slots__ = ("count", "head", "words")

    def __init__(self, count: int, words: np.ndarray | None = None) -> None:
        self.count = count
        self.words = np.empty(HEAD + count * (2 + count)) if words is None else words
        self.head = Outcome.from_buffer(self.words)

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (self.count, self.words.tobytes())

    @classmethod
    def of_row(cls, row: Any) -> Solution:
        return _restore(len(row["params"]), row.tobytes())

    @property
    def params(self) -> np.ndarray:
        return self.words[HEAD : HEAD + self.count]

    @property
    def flag(self) -> np.ndarray:
        return self.words[HEAD + self.count : HEAD + 2 * self.count].view(np.int64)

    @property
    def inverse(self) -> np.ndarray:
        """The covariance for errors of exactly ``sigma``."""
        return self.words[HEAD + 2 * self.count :].reshape(self.count, self.count)


def _restore(count: int, stored: bytes) -> Solution:
    return Solution(count, np.frombuffer(stored).copy())
