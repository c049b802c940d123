"""Complex data and models as real ones, with a first axis for the real and the imaginary part."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ..evaluate.one_number import AnyLength
from ..graph.grids import Grid
from .arrays import as_array, as_real, is_pandas
from .quantities import unwrap

COMPLEX = np.dtype(complex)
REAL_MODEL = "y is complex but the model returns real values; fit y.real, y.imag or abs(y), or return complex values"


def holds_complex(value: Any) -> bool:
    if type(value) in (list, tuple) or (type(value) is np.ndarray and value.dtype.kind == "O"):
        items = value.ravel() if type(value) is np.ndarray else value
        kinds = set(map(type, items))
        if kinds == {np.ndarray}:
            return any(each.dtype.kind == "c" for each in items)
        return not kinds <= {float, int} and any(map(holds_complex, items))
    if hasattr(type(value), "dtype"):
        return getattr(value.dtype, "kind", None) == "c"
    is_frame = is_pandas(value) and hasattr(value, "iloc")
    return isinstance(value, complex) or (is_frame and any(dtype.kind == "c" for dtype in value.dtypes))


def as_complex(value: Any, name: str) -> tuple[np.ndarray, np.ndarray | None]:
    """The values, and their mask if any is set."""
    values, mask = as_array(value, name)
    if values.dtype.kind not in "cO":
        values = as_real(values, name)[0]
    try:
        return values.astype(complex, copy=False), mask
    except (TypeError, ValueError, OverflowError):
        raise TypeError(f"{name} must hold numbers") from None


def parts_of(values: Any, axis: int = 0) -> Any:
    """A value is missing or infinite as a whole: NumPy stores ``nan`` in a complex array as ``nan + 0j``."""
    parts, finite = [values.real, values.imag], np.isfinite(values)
    if type(values) is not np.ndarray:  # it is lazy
        return np.stack([np.where(finite, part, abs(values)) for part in parts], axis)
    if np.count_nonzero(finite) < finite.size:
        parts = [np.where(finite, part, abs(values)) for part in parts]
    return np.stack(parts, axis) if axis else np.array(parts)


def errors_of_parts(sigma: Any) -> tuple[Any, Any]:
    """A real sigma is the error of both parts, and a complex one has an error for each."""
    if not holds_complex(sigma):
        return sigma, sigma
    values, mask = as_complex(sigma, "sigma")
    values = values if mask is None else np.ma.array(values, mask=mask)
    return values.real, values.imag


def joined(parts: np.ndarray, axis: int = 0) -> Any:
    """Complex values from their parts. A truth holds for a value if it does for both."""
    if parts.dtype == bool:
        return parts.all(axis)
    real, imaginary = np.moveaxis(parts, axis, 0)
    values = np.array(real, complex)
    values.imag = imaginary
    return values[()]


def in_parts(func: Callable[..., Any]) -> Callable[..., Any]:
    """A complex model as one with two real outputs."""

    def model(x: Any, *params: Any) -> Any:
        value = (AnyLength(func) if type(x) is np.ndarray else func)(x, *params)
        value = value if hasattr(value, "real") else np.asarray(value)
        if type(value) is not Grid and getattr(value, "dtype", COMPLEX).kind in "biuf":
            raise TypeError(REAL_MODEL)
        return value.real, value.imag

    model.func = getattr(func, "func", func)  # type: ignore[attr-defined]  # by which the tracer knows it again
    model.__name__ = getattr(model.func, "__name__", type(func).__name__)  # type: ignore[attr-defined]
    return model


def jacobian_in_parts(jac: Callable[..., Any]) -> Callable[..., Any]:
    return lambda x, *params: parts_of(as_complex(unwrap(jac(x, *params), "jac")[0], "jac")[0])
