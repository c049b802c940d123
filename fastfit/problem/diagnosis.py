"""Naming the cause when a fit cannot begin. The kernels only count bad points; this finds them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NoReturn

import numpy as np

from ..evaluate.source import CHUNK, FITTED, WEIGHT, Source
from ..records.limits import LARGEST_MAGNITUDE, SMALLEST_MAGNITUDE
from ..records.settings import Settings
from .arrays import describe_places
from .data import check_covariance
from .measurements import Data, missing_points, over_points, rows_of
from .objectives.catalogue import objective_of
from .objectives.squares import Rule

OMIT = "; pass nan_policy='omit' to leave out points with NaN, or mask them"
POSITIVE = "; a standard error must be positive and finite. For counts with empty bins, use loss='poisson'"


def rules_for(data: Data, settings: Settings) -> Iterator[Rule]:
    unusable = np.isinf if settings.omit_nan else lambda values: ~np.isfinite(values)
    mend = "; remove or mask infinite values" if settings.omit_nan else OMIT
    yield (missing := ("y", data.y, unusable, mend))
    for index, row in enumerate(rows_of(data.x)):
        yield f"x[{index}]" if type(data.x) is tuple else "x", row, unusable, mend
    yield "sigma", data.sigma, lambda values: ~((values > 0) & (values < np.inf)), POSITIVE
    yield from objective_of(settings, data).rules(data, missing)


def _in_use(bad: np.ndarray, data: Data) -> np.ndarray:
    """Those of the bad values of an x, which is not shaped as y, that belong to a point in use."""
    if data.mask is None:
        return bad
    if bad.ndim > 1 and data.mask.size in (bad.shape[0], bad.shape[-1]):
        return np.asarray(bad & ~(data.mask if bad.shape[-1] == data.mask.size else data.mask[:, None]))
    points = over_points(bad, data)
    return bad if points is None else bad & (points & ~data.mask).any()


def _check_points(rule: Rule, data: Data, settings: Settings) -> None:
    """For an array with a value for each point, which is read a stretch at a time."""
    name, array, is_bad, mend = rule
    array = array.reshape(-1)
    for first in range(0, len(array), 32 * CHUNK):
        part = slice(first, first + 32 * CHUNK)
        bad = is_bad(array[part]) if data.mask is None else is_bad(array[part]) & ~data.mask[part]
        if settings.omit_nan:
            bad &= ~np.isnan(data.y[part])
        if bad.any():
            if len(bad) == len(array) and np.squeeze(bad.reshape(data.shape)).ndim > 1:
                bad = bad.reshape(data.shape)
            raise ValueError(describe_places(name, bad, array[part], first) + mend)


def _real_part(data: Data) -> Data:
    """Its points have the numbers that the caller knows them by."""
    first = slice(data.y.size // 2)
    part = Data(data.x, data.y[first], data.shape[1:], False)
    part.sigma, part.mask = (None if each is None else each[first] for each in (data.sigma, data.mask))
    return part


def check_values(data: Data, settings: Settings) -> None:
    """Raise for the first point that is in use and is not valid."""
    if data.is_complex:
        check_values(_real_part(data), settings)
    for rule in rules_for(data, settings):
        name, array, is_bad, mend = rule
        if array is not None and array.size == data.y.size:
            _check_points(rule, data, settings)
        elif array is not None and (bad := _in_use(is_bad(np.atleast_1d(array)), data)).any():
            raise ValueError(describe_places(name, bad, np.atleast_1d(array)) + mend)


def screen(data: Data, settings: Settings) -> None:
    """Do in NumPy what the first pass cannot: it does not see x, or it mixes the points."""
    missing = missing_points(data)
    if missing is not None or data.covariance is not None:
        if settings.omit_nan:
            missing = np.isnan(data.y) if missing is None else missing | np.isnan(data.y)
        check_values(data, settings)
        if missing is not None:
            data.omit(missing)


def screen_covariance(data: Data, settings: Settings) -> None:
    if data.covariance is not None:
        screen(data, settings)
        check_covariance(data)


def check_magnitude(data: Data, omitted: np.ndarray | None) -> None:
    """Raise for a y whose squares would overflow, or underflow so that any start seems to fit."""
    for name, sigma in (("y", 1.0), ("y/sigma", data.errors())):
        with np.errstate(all="ignore"):
            sizes = abs(data.y / (1.0 if sigma is None else sigma))
        largest = sizes.max(initial=0, where=np.isfinite(sizes) & (True if omitted is None else ~omitted))
        if largest and not SMALLEST_MAGNITUDE < largest < LARGEST_MAGNITUDE:
            fault = "underflow" if largest < 1 else "overflow"
            raise ValueError(f"{name} is about {largest:.0e}, where sums of squares {fault}; rescale it to other units")


def explain_start(source: Source, settings: Settings, names: tuple[str, ...], params: np.ndarray) -> NoReturn:
    """Raise `ValueError` with the reason why the cost is not finite at these parameters."""
    start = ", ".join(f"{name}={value:g}" for name, value in zip(names, params, strict=True))
    first, positive = 0, objective_of(settings).sets_errors
    for table in source.tables(settings, params):
        values = table[FITTED]
        if (bad := (~np.isfinite(values) | (positive & (values <= 0))) & (table[WEIGHT] != 0)).any():
            place, need = describe_places("model", bad, values, first), "finite and positive" if positive else "finite"
            raise ValueError(f"the model is not {need} at p0 ({start}): {place}; choose another start, or bounds")
        first += len(values)
    raise ValueError(f"the squares of the residuals or derivatives overflow at p0 ({start}); rescale, or start nearer")
