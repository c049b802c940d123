"""What to minimise and how, in Python's terms and in the kernels'."""

from __future__ import annotations

import ctypes
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ..kernels.entries import address, entry_address
from .layouts import LEVENBERG_MARQUARDT, SQUARED, SettingsRecord

EPSILON = 2.0**-53


class Settings(NamedTuple):
    """The fields of `SettingsRecord` that a caller chooses."""

    method: int = LEVENBERG_MARQUARDT
    loss: int = SQUARED
    scale: float = 0.0
    tuning: float = 1.0
    ridge: float = 0.0
    lasso: float = 0.0
    penalized: tuple[bool, ...] = ()  # empty: all
    tolerance: float = 1e-7
    max_iterations: int = 2000
    learning_rate: float = 0.0
    omit_nan: bool = False
    value_error: float = EPSILON
    slope_error: float = EPSILON
    with_errors: bool = True
    huber_first: bool = True


class Prepared:
    """`SettingsRecord` in memory, with what they point to. Keep it for as long as a kernel may read them."""

    def __init__(self, settings: Settings) -> None:
        self._penalized = np.array(settings.penalized, float)
        self.record = SettingsRecord(**settings._replace(penalized=0)._asdict())  # type: ignore[arg-type]
        self.address = ctypes.addressof(self.record)
        if settings.penalized:
            self.record.penalized = address(self._penalized)
        if settings.loss != SQUARED:
            self.record.advance_hook = entry_address("advance_robustly")
            self.record.reweigh_hook = entry_address("reweigh")
            self.record.median_hook = entry_address("answer_question")
        if settings.method != LEVENBERG_MARQUARDT:
            self.record.descend_hook = entry_address("descend")


prepare = lru_cache(maxsize=256)(Prepared)
