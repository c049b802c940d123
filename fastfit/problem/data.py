"""x, y and their errors."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ..records.solution import FLOAT
from .arrays import as_array, as_real, describe_places, is_pandas, with_nan
from .complex_parts import as_complex, errors_of_parts, holds_complex, parts_of
from .measurements import COPIED_BYTES, Data, over_points, rows_of
from .pairing import check_indexes
from .quantities import BARE, unwrap
from .units import NO_UNITS, Units, take_units

MAX_COVARIANCE_POINTS = 20_000
FEW_ITEMS = 64  # a longer tuple lists points, which are not worth a call each
BAND = 64  # columns of a matrix that are compared with its rows at a time, within the cache
ONE_OUTPUT = "sigma_x needs one real y for each x: it does not combine with a complex y, or with several outputs"


def lists_predictors(x: Any, points: int | None) -> bool:
    """Whether x is a tuple or list of several predictors, and not of the points."""
    if type(x) not in (tuple, list) or not len(x) or not (x[0].ndim if hasattr(x[0], "ndim") else np.ndim(x[0])):
        return False
    return size_of(x[0], "x") == points or (type(x) is tuple and len(x) != points)


def _is_array_like(x: Any) -> bool:
    """A dict, a table or an array of records is not: the model picks its parts by name."""
    if isinstance(x, dict) or (is_pandas(x) and x.ndim > 1) or getattr(getattr(x, "dtype", None), "names", None):
        return False
    return hasattr(x, "__array__") or isinstance(x, list | tuple | range | int | float | complex | str)


def read_predictors(x: Any, points: int | None) -> tuple[Any, list[np.ndarray]]:
    """x as one array or a tuple of predictors, NaN under its masks, and those. None if it is some other object."""
    if lists_predictors(x, points):
        if type(x) is tuple and all(type(row) is np.ndarray and row.dtype is FLOAT for row in x):
            return x, []
        pairs = [as_real(row, f"x[{index}]") for index, row in enumerate(x)]
        return tuple(with_nan(*pair) for pair in pairs), [mask for _, mask in pairs if mask is not None]
    if not _is_array_like(x):
        return None, []
    array, mask = as_real(x, "x")
    array = with_nan(array, mask)
    if array.ndim > 1 and array.size != points and array[0].size == points:
        return tuple(array), [] if mask is None else list(mask)
    return array, [] if mask is None else [mask]


def convert_units(x: Any, y: Any, sigma: Any, sigma_x: Any) -> tuple[Units, Any, Any, Any, Any]:
    """The units of x and y, and all four as bare numbers in those."""
    units, x, y = take_units(x, y, lambda y: lists_predictors(x, size_of(y)))
    if not _is_bare(sigma):
        sigma = units.sigma(sigma, points=size_of(y))
    return units, x, y, sigma, units.sigma_x(sigma_x)


def size_of(value: Any, name: str = "y") -> int:
    """Without computing a Dask array."""
    return value.size if hasattr(value, "size") else as_array(unwrap(value, name)[0], name)[0].size


def _is_bare(value: Any) -> bool:
    """Whether it plainly has no labels and no unit."""
    if type(value) is np.ndarray:
        return not value.dtype.hasobject
    return type(value) in BARE or (type(value) is tuple and len(value) < FEW_ITEMS and all(map(_is_bare, value)))


def _is_small_and_usual(x: Any, y: Any) -> bool:
    usual = type(x) is type(y) is np.ndarray and x.dtype is y.dtype is FLOAT and x.ndim == 1 and x.shape == y.shape
    return usual and 0 < 2 * y.nbytes <= COPIED_BYTES


def read_data(x: Any, y: Any, sigma: Any = None, sigma_x: Any = None, labelled: Any = None) -> Data:
    """Check shapes and types. The values are checked by the first pass, and explained by `diagnosis`.

    ``labelled`` is x before a model adapted it, with any pandas index still on it.
    """
    small, units = _is_small_and_usual(x, y), NO_UNITS
    labelled = x if labelled is None else labelled
    if not (_is_bare(labelled) and _is_bare(y) and _is_bare(sigma) and _is_bare(sigma_x)):
        check_indexes(x=labelled, y=y, sigma=sigma, sigma_x=sigma_x)
        units, x, y, sigma, sigma_x = convert_units(x, y, sigma, sigma_x)
    if not small and holds_complex(y):
        data = _read_complex(x, y, sigma)
    else:
        data = Data(x.copy(), y.copy(), y.shape, True) if small else _read_any(x, y)
        if sigma is not None:
            _read_sigma(data, sigma)
    data.units = None if units is NO_UNITS else units
    if sigma_x is not None:
        _read_sigma_x(data, sigma_x)
    return data


def _read_complex(x: Any, y: Any, sigma: Any) -> Data:
    """Each part is read as a y of its own. A covariance matrix is that of each part, or of the two stacked."""
    values, mask = as_complex(y, "y")
    parts, whole = parts_of(values), np.shape(sigma) == (2 * values.size,) * 2
    real, imaginary = (_read_any(x, part if mask is None else np.ma.array(part, mask=mask)) for part in parts)
    data = Data(real.x, parts.reshape(-1), parts.shape, real.copied)
    data.is_complex, data.original = True, real.original
    if sigma is not None and not whole:
        for part, errors in zip((real, imaginary), errors_of_parts(sigma), strict=True):
            _read_sigma(part, errors)
    if real.sigma is not None and imaginary.sigma is not None:
        data.sigma = np.concatenate([real.sigma, imaginary.sigma], dtype=float)
    if real.covariance is not None:
        if holds_complex(sigma):
            raise ValueError("sigma as a covariance matrix is real: that of the real parts and then the imaginary")
        data.covariance = np.kron(np.eye(2), real.covariance)
    data.mask = None if real.mask is None else np.tile(real.mask, 2)
    if whole:
        _read_sigma(data, sigma)
    return data


def _omit(data: Data, mask: np.ndarray | None) -> None:
    if mask is None:
        return
    if (points := over_points(mask, data)) is None:
        raise ValueError(f"a mask of shape {mask.shape} does not say which points of y {data.shape} to leave out")
    data.mask = points.copy() if data.mask is None else data.mask | points


def _read_any(given: Any, y: Any) -> Data:
    y, mask = as_real(y, "y")
    if y.size == 0:
        raise ValueError("y is empty; there is nothing to fit")
    shape = y.shape
    if given is None:
        given = np.arange(y.size, dtype=np.min_scalar_type(y.size)).reshape(np.squeeze(y).shape or (1,))
    x, masks = read_predictors(given, y.size)
    rows = rows_of(x)
    copied = 8 * (y.size + sum(row.size for row in rows)) <= COPIED_BYTES
    if copied:
        y, rows = y.astype(float), tuple(row.astype(float) for row in rows)
        x = rows if type(x) is tuple else rows[0] if rows else None
    data = Data(x, y.reshape(-1), shape, copied)
    if x is None:
        data.original = given.copy() if copied and is_pandas(given) else given
    for each in (mask, *masks):
        _omit(data, each)
    return data


def _per_point(data: Data, values: np.ndarray, name: str) -> np.ndarray:
    if values.size == 1:
        if not 0 < values.item() < math.inf and (name == "sigma" or values.item() != 0):
            raise ValueError(f"{name} is {values.item()}; a standard error must be positive and finite")
        return np.broadcast_to(float(values.item()), data.y.shape)
    if values.size != data.y.size:
        try:
            values = np.broadcast_to(values, data.shape)
        except ValueError:
            raise ValueError(
                f"{name} has shape {values.shape} but y has shape {data.shape}; give one value, or one for each point"
            ) from None
    elif values.ndim > 1 and np.squeeze(values).ndim == len(data.shape) > 1 and values.shape != data.shape:
        raise ValueError(f"{name} has shape {values.shape} but y has shape {data.shape}; transpose it")
    return values.astype(float).reshape(-1) if data.copied else values.reshape(-1)


def _read_sigma(data: Data, sigma: Any) -> None:
    values, mask = as_real(sigma, "sigma")
    points = data.y.size
    if values.shape != (points, points) or points == 1:
        data.sigma = _per_point(data, values, "sigma")
        _omit(data, mask)
    elif points > MAX_COVARIANCE_POINTS:
        raise ValueError(f"sigma as a covariance matrix is limited to {MAX_COVARIANCE_POINTS} points")
    else:
        data.covariance = with_nan(values, mask).astype(float)
        if mask is not None:  # a masked variance leaves its point out, and a masked covariance of others is refused
            _omit(data, mask.diagonal())


def check_covariance(data: Data) -> None:
    assert data.covariance is not None
    matrix = data.covariance if data.mask is None else data.covariance[np.ix_(~data.mask, ~data.mask)]
    if not np.isfinite(matrix).all():
        raise ValueError(describe_places("sigma", ~np.isfinite(data.covariance), data.covariance))
    sizes = np.sqrt(abs(matrix.diagonal()))
    for first in range(0, len(matrix), BAND):
        band = slice(first, first + BAND)
        above, below = matrix[first:, band], matrix[band, first:].T
        if (above != below).any() and (abs(above - below) > 1e-6 * np.outer(sizes[first:], sizes[band])).any():
            raise ValueError("sigma as a covariance matrix must be symmetric")


def _read_sigma_x(data: Data, sigma_x: Any) -> None:
    if data.is_complex:
        raise ValueError(ONE_OUTPUT)
    if data.x is None or data.covariance is not None:
        raise ValueError("sigma_x needs x as arrays, and sigma as one value or one for each point")
    if type(data.x) is not tuple:
        sigma_x = (sigma_x,)
    elif np.isscalar(sigma_x):
        sigma_x = (sigma_x,) * len(data.x)
    elif len(sigma_x) != len(data.x):
        raise ValueError(f"sigma_x needs one entry for each of the {len(data.x)} predictors; use 0 for an exact one")
    data.sigma_x = []
    for entry in sigma_x:
        values, mask = as_real(0.0 if entry is None else entry, "sigma_x")
        values = _per_point(data, values, "sigma_x")
        _omit(data, mask)
        if values.min() < 0:
            raise ValueError(describe_places("sigma_x", values < 0, values) + "; a standard error cannot be negative")
        data.sigma_x.append(values)
