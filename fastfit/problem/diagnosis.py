"""Naming the cause when a fit cannot begin. The kernels only count bad points; this finds them."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ..evaluate.source import CHUNK, FITTED, WEIGHT, Source
from ..records.layouts import POISSON
from ..records.settings import Settings
from ..records.solution import Solution
from ..records.status import INVALID_DATA, NOT_FINITE, TOO_FEW_POINTS, Status
from .arrays import describe_places
from .data import check_covariance
from .measurements import Data, missing_points, over_points

OMIT = "; pass nan_policy='omit' to leave out points with NaN, or mask them"
POSITIVE = "; a standard error must be positive and finite. For counts with empty bins, use loss='poisson'"
# Of y, and of y/sigma. The solver sums squares, and resolves 1e-32 of them.
SMALLEST, LARGEST = 1e-130, 1e130


def rules_for(data: Data, settings: Settings) -> Iterator[tuple[str, Any, Callable[[Any], Any], str]]:
    unusable = np.isinf if settings.omit_nan else lambda values: ~np.isfinite(values)
    mend = "; remove or mask infinite values" if settings.omit_nan else OMIT
    yield "y", data.y, unusable, mend
    for index, row in enumerate(data.x if type(data.x) is tuple else (data.x,)):
        yield f"x[{index}]" if type(data.x) is tuple else "x", row, unusable, mend
    yield "sigma", data.sigma, lambda values: ~((values > 0) & (values < np.inf)), POSITIVE
    for row in data.sigma_x or ():
        yield "sigma_x", row, unusable, mend
    if settings.loss == POISSON:
        yield "y", data.y, lambda values: values < 0, "; loss='poisson' needs counts, which are not negative"


def check_values(data: Data, settings: Settings) -> None:
    """Raise for the first point that is in use and is not valid."""
    for name, array, is_bad, mend in rules_for(data, settings):
        if array is None or not array.size:
            continue
        aligned = array.size == data.y.size
        array = array.reshape(-1) if aligned else np.atleast_1d(array)
        size = 32 * CHUNK if aligned else len(array)
        for first in range(0, len(array), size):
            part = slice(first, first + size)
            bad = is_bad(array[part])
            if aligned and data.mask is not None:
                bad &= ~data.mask[part]
            elif data.mask is not None and array.ndim > 1 and data.mask.size in (array.shape[0], array.shape[-1]):
                bad &= ~(data.mask if array.shape[-1] == data.mask.size else data.mask[:, None])
            elif data.mask is not None and (points := over_points(bad, data)) is not None:
                bad &= (points & ~data.mask).any()
            if aligned and settings.omit_nan:
                bad &= ~np.isnan(data.y[part])
            if bad.any():
                if aligned and first == 0 and len(bad) == len(array) and np.squeeze(bad.reshape(data.shape)).ndim > 1:
                    bad = bad.reshape(data.shape)
                raise ValueError(describe_places(name, bad, array[part], first) + mend)


def screen(data: Data, settings: Settings) -> None:
    """Do in NumPy what the first pass cannot: it does not see x, or it mixes the points."""
    missing = missing_points(data)
    if missing is not None or data.covariance is not None:
        if settings.omit_nan:
            missing = np.isnan(data.y) if missing is None else missing | np.isnan(data.y)
        check_values(data, settings)
        if missing is not None:
            data.mask = missing if data.mask is None else missing | data.mask


def screen_covariance(data: Data, settings: Settings) -> None:
    if data.covariance is not None:
        screen(data, settings)
        check_covariance(data)


def check_magnitude(data: Data) -> None:
    """Refuse a y whose squares would overflow, or underflow so that any start seems to fit."""
    _check_size(data, None)
    if data.sigma is not None or data.covariance is not None:
        _check_size(data, data.sigma if data.covariance is None else np.sqrt(abs(data.covariance.diagonal())))


def _check_size(data: Data, sigma: np.ndarray | None) -> None:
    size = abs(float(data.y[0])) / (1.0 if sigma is None else float(sigma[0]) or 1.0)
    if SMALLEST < size < LARGEST and (data.mask is None or not data.mask[0]):
        return
    largest = 0.0
    for first in range(0, data.y.size, CHUNK):
        part = slice(first, first + CHUNK)
        with np.errstate(all="ignore"):
            sizes = abs(data.y[part].astype(float) / (1.0 if sigma is None else sigma[part]))
        used = np.isfinite(sizes) if data.mask is None else np.isfinite(sizes) & ~data.mask[part]
        largest = max(largest, float(sizes.max(initial=0, where=used)))
        if largest > SMALLEST:  # overflow further on shows in the first pass
            break
    if largest and not SMALLEST < largest < LARGEST:
        name, fault = "y" if sigma is None else "y/sigma", "underflow" if largest < 1 else "overflow"
        raise ValueError(f"{name} is about {largest:.0e}, where sums of squares {fault}; rescale it to other units")


def explain_refusal(solution: Solution, source: Source, data: Data, settings: Settings, free: int, names: Any) -> None:
    """Raise `ValueError` if the status says that the input was at fault."""
    status = solution.outcome.status
    if status == INVALID_DATA:
        check_values(data, settings)
        raise ValueError(Status.INVALID_DATA.message)
    if status == TOO_FEW_POINTS:
        raise ValueError(
            f"{solution.outcome.used} points cannot determine {free} parameters; add points, or fix some parameters"
        )
    if status != NOT_FINITE:
        return
    start = ", ".join(f"{name}={value:g}" for name, value in zip(names, solution.params, strict=True))
    first = 0
    for table in source.tables(settings, solution.params):
        values = table[FITTED]
        bad = ~np.isfinite(values) | (values <= 0 if settings.loss == POISSON else False)
        if (bad := bad & (table[WEIGHT] != 0)).any():
            place = describe_places("model", bad, values, first)
            need = "finite and positive" if settings.loss == POISSON else "finite"
            raise ValueError(f"the model is not {need} at p0 ({start}): {place}; choose another start, or bounds")
        first += len(values)
    raise ValueError(f"the squares of the residuals or derivatives overflow at p0 ({start}); rescale, or start nearer")
