"""Earlier measurements of single parameters. `kernels.drivers.prior_rows` adds them to each pass."""

from __future__ import annotations

import math
from numbers import Real
from typing import Any

import numpy as np

from ..records.settings import Prior
from .parameters import Parameters, by_name


def _read_prior(name: str, given: Any) -> Prior:
    pair = tuple(given) if isinstance(given, tuple | list | np.ndarray) and np.iterable(given) else ()
    if len(pair) != 2 or not all(isinstance(each[()] if type(each) is np.ndarray else each, Real) for each in pair):
        raise TypeError(f"priors needs two plain numbers (mean, sigma) for {name}, not {given!r}")
    mean, sigma = map(float, pair)
    if not (math.isfinite(mean) and 0 < sigma < math.inf):
        raise ValueError(
            f"priors has ({mean}, {sigma}) for {name}; the mean must be finite, and sigma positive and finite. "
            "To hold a parameter, use fixed"
        )
    return Prior(mean, 1 / sigma)


def read_priors(priors: Any, names: tuple[str, ...]) -> tuple[Prior, ...]:
    """One for each parameter, or none at all."""
    given = {index: _read_prior(names[index], pair) for index, pair in by_name(priors, names, "priors")}
    return tuple(given.get(index, Prior()) for index in range(len(names))) if given else ()


def started_at_priors(parameters: Parameters, priors: tuple[Prior, ...]) -> Parameters:
    """A mean stands in for a missing start. It counts as given, unless nothing would be left to search for."""
    start, lower, upper, missing = map(list, (*parameters.rows, parameters.missing))
    for index, (mean, weight) in enumerate(priors):
        if weight and not parameters.free >> index & 1:
            raise ValueError(f"{parameters.names[index]} is fixed, so priors cannot apply to it")
        if weight and index in missing and np.all((lower[index] < mean) & (mean < upper[index])):
            start[index] = mean
            missing.remove(index)
    return parameters._replace(rows=(start, lower, upper), missing=tuple(missing) or parameters.missing)
