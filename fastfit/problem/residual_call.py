"""The arguments of `least_squares`, read as SciPy reads them."""

from __future__ import annotations

import math
import sys
import warnings
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from typing import Any, NoReturn

import numpy as np

from ..evaluate.tracing import identity
from ..graph.conversions import as_array
from ..graph.traced_values import Scalar
from ..records.layouts import START
from .scipy_call import LOSSES
from .wrapping import Wrapped

EPSILON = sys.float_info.epsilon


class _Variables:
    """Traced variables that can only be taken apart. An array of them would be broadcast number by number."""

    def __init__(self, items: tuple[Scalar, ...]) -> None:
        self._items = items

    def __len__(self) -> int:
        return len(self._items)

    def __iter__(self) -> Iterator[Scalar]:
        return iter(self._items)

    def __getitem__(self, key: Any) -> Any:
        return _Variables(self._items[key]) if type(key) is slice else self._items[key]

    def __array__(self, *args: Any, **keywords: Any) -> NoReturn:
        raise TypeError("only the thorough tape computes with a whole vector")


def _as_vector(params: tuple[Any, ...]) -> Any:
    if type(params[0]) is not Scalar:
        return np.array(params)
    return as_array(params) if params[0].tape.thorough else _Variables(params)


def _residuals(function: Any, given: int, /, *rest: Any, **keywords: Any) -> Any:
    """``rest`` is that many of the caller's arguments, an x that has no use, and then the parameters."""
    return function(_as_vector(rest[given + 1 :]), *rest[:given], **keywords)


@lru_cache(maxsize=64)
def _names(count: int) -> tuple[str, ...]:
    return tuple(f"x{index}" for index in range(count))


def as_model(function: Callable[..., Any], count: int, args: Any, kwargs: Any) -> Wrapped:
    """A function of a vector as a model, which is to be fitted to zeros."""
    args = tuple(args)
    call = partial(_residuals, function, len(args), *args, **kwargs or {})
    return Wrapped(call, _names(count), "fun", (_residuals, identity(function)))


def check_choices(method: Any, jac: Any, loss: Any, tr_solver: Any, verbose: Any, max_nfev: Any) -> None:
    if method not in ("trf", "dogbox", "lm"):
        raise ValueError(f"`method` must be 'trf', 'dogbox' or 'lm', not {method!r}")
    if not (callable(jac) or jac in ("2-point", "3-point", "cs")):
        raise ValueError(f"`jac` must be '2-point', '3-point', 'cs' or a function, not {jac!r}")
    if not (callable(loss) or loss in LOSSES):
        raise ValueError(f"`loss` must be one of {', '.join(map(repr, LOSSES))} or a function, not {loss!r}")
    if method == "lm" and loss != "linear":
        raise ValueError("method='lm' takes only loss='linear'; use 'trf'")
    if tr_solver not in (None, "exact", "lsmr"):
        raise ValueError(f"`tr_solver` must be None, 'exact' or 'lsmr', not {tr_solver!r}")
    if verbose not in (0, 1, 2):
        raise ValueError(f"`verbose` must be 0, 1 or 2, not {verbose!r}")
    if max_nfev is not None and max_nfev <= 0:
        raise ValueError(f"`max_nfev` must be None or positive, not {max_nfev}")


def check_tuning(method: str, x_scale: Any, count: int, **tolerances: Any) -> None:
    """These steer only SciPy's iterations. They are refused where it refuses them."""
    small = [name for name, value in tolerances.items() if value is None or value < EPSILON]
    if len(small) > (0 if method == "lm" else 2):
        raise ValueError(f"{'each' if method == 'lm' else 'one'} of ftol, xtol and gtol must be above {EPSILON:.2e}")
    for name in (name for name in small if tolerances[name] is not None):
        warnings.warn(f"Setting `{name}` below the machine epsilon ({EPSILON:.2e}) has no effect", stacklevel=3)
    if x_scale is None or (isinstance(x_scale, str) and x_scale == "jac"):
        return
    scales = np.asarray(x_scale)
    if scales.dtype.kind not in "iuf" or not ((scales > 0) & (scales < math.inf)).all():
        raise ValueError("`x_scale` must be 'jac' or positive numbers")
    if scales.shape not in ((), (count,)):
        raise ValueError(f"`x_scale` has shape {scales.shape} but `x0` has {count} values")


def read_x0(x0: Any) -> list[float]:
    start = np.asarray(x0)
    if start.dtype.kind == "c":
        raise ValueError("`x0` must be real")
    if start.ndim > 1:
        raise ValueError(f"`x0` must have at most 1 dimension, not shape {start.shape}")
    return start.astype(float, copy=False).tolist() if start.ndim else [float(start)]  # type: ignore[no-any-return]


def _side(given: Any, count: int) -> list[float]:
    if type(given) is float:
        return [given] * count
    side = np.asarray(given, float)
    if side.shape not in ((), (count,)):
        raise ValueError(f"Inconsistent shapes between bounds and `x0`: {side.shape} and ({count},)")
    return side.tolist() if side.ndim else [float(side)] * count  # type: ignore[no-any-return]


def read_sides(bounds: Any, start: list[float], method: str) -> list[float]:
    """The lower bounds, and then the upper ones."""
    if hasattr(bounds, "lb"):
        bounds = [np.squeeze(side) for side in (bounds.lb, bounds.ub)]
    if len(bounds) != 2:
        raise ValueError("`bounds` must be (lower, upper)")
    lower, upper = _side(bounds[0], len(start)), _side(bounds[1], len(start))
    if method == "lm" and (max(lower) > -math.inf or min(upper) < math.inf):
        raise ValueError("Method 'lm' doesn't support bounds; use 'trf'")
    for index, (low, value, high) in enumerate(zip(lower, start, upper, strict=True)):
        if low >= high:
            raise ValueError(
                f"Each lower bound must be strictly less than each upper bound, and that of x[{index}] is not"
            )
        if not low <= value <= high:
            raise ValueError(f"Initial guess is outside of provided bounds: x0[{index}] is {value:g}")
    return lower + upper


def first_residuals(model: Wrapped, bounds: np.ndarray, method: str) -> np.ndarray:
    """At the start, which is moved just inside its bounds if the function is undefined on them."""
    start = bounds[START]
    residuals = np.atleast_1d(model(None, *start))
    if residuals.ndim > 1:
        raise ValueError(f"`fun` must return at most 1-d array_like, not shape {residuals.shape}")
    if not np.isfinite(residuals).all():
        start += inward_step(bounds)
        if not np.isfinite(residuals := np.atleast_1d(model(None, *start))).all():
            raise ValueError("Residuals are not finite in the initial point.")
    if method == "lm" and residuals.size < len(start):
        raise ValueError(f"Method 'lm' doesn't work with {residuals.size} residuals for {len(start)} variables")
    return residuals


def inward_step(bounds: np.ndarray) -> np.ndarray:
    """By which SciPy moves a start off a bound."""
    start, lower, upper = bounds
    size = 1e-10 * np.minimum(np.maximum(abs(start), 1), upper - lower)
    return np.asarray(size * (1.0 * (start == lower) - (start == upper)))


def is_dense(slopes: Any, shape: tuple[int, int]) -> bool:
    """Whether what ``jac`` returned is an array, and not a sparse matrix or an operator."""
    dense = not (hasattr(slopes, "tocsr") or hasattr(slopes, "matvec"))
    if dense and np.atleast_2d(slopes).shape != shape:
        raise ValueError(f"The return value of `jac` has wrong shape: {np.shape(slopes)}, and it must be {shape}")
    return dense
