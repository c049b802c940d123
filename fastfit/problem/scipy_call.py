"""The arguments of `curve_fit`, read as SciPy reads them and put as `fit` takes them."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from .arrays import as_real, is_pandas
from .options import one_of, positive, whole
from .parameters import PLAIN_NUMBERS, Signature, WrongCount, parameter_names, signature_of, takes_table
from .quantities import Measured, unwrap

# These steer MINPACK's and least_squares' iterations. The optimum does not depend on them.
HINTS = frozenset("ftol xtol gtol factor diag x_scale tr_solver tr_options jac_sparsity verbose workers".split())  # noqa: SIM905
HEEDED = frozenset("maxfev max_nfev loss f_scale col_deriv callback kwargs epsfcn diff_step".split())  # noqa: SIM905
LOSSES = ("linear", "huber", "soft_l1", "cauchy", "arctan")
WEIGHTLESS = 1e100  # times the largest finite error: what stands for an infinite one


class Extras(NamedTuple):
    """What SciPy's keywords ask for that `fit` has no option for."""

    loss: tuple[Callable[..., Any], float] | None = None  # ρ and f_scale, if the loss is a function
    callback: Callable[..., Any] | None = None
    step: Any = None  # of finite differences, relative to each parameter


NO_EXTRAS = Extras()


def _refuse_keywords(given: dict[str, Any], nan_policy: Any) -> None:
    if "args" in given:
        raise ValueError("'args' is not a supported keyword argument.")
    if nan_policy == "propagate":
        raise ValueError("`nan_policy='propagate'` is not supported by this function.")
    if nan_policy not in (None, "raise", "omit"):
        raise ValueError("nan_policy must be one of {None, 'raise', 'omit'}")
    for name in given.keys() - HINTS - HEEDED:
        raise TypeError(f"curve_fit() got an unexpected keyword argument {name!r}")
    if given.get("kwargs"):
        raise TypeError("kwargs does not reach the model, here or in SciPy; bind them with functools.partial")
    if given.get("callback") is not None and not callable(given["callback"]):
        raise TypeError(f"callback must be a function, not {given['callback']!r}")


def read_keywords(given: dict[str, Any], method: Any, jac: Any, nan_policy: Any) -> tuple[dict[str, Any], Extras]:
    """The options of `fit`, and the rest."""
    _refuse_keywords(given, nan_policy)
    if method is not None:
        one_of(method, "method", ("lm", "trf", "dogbox"))
    options: dict[str, Any] = {"nan_policy": "omit"} if nan_policy == "omit" else {}
    if callable(jac):
        options["jac"] = (lambda *args: np.transpose(jac(*args))) if given.get("col_deriv") else jac
    elif jac is not None:
        one_of(jac, "jac", ("2-point", "3-point", "cs"))
    if limit := given.get("max_nfev") or given.get("maxfev"):
        options["max_iter"] = whole(math.ceil(min(limit, 2**62)), "maxfev")
    step = math.sqrt(abs(given["epsfcn"])) if given.get("epsfcn") else given.get("diff_step")
    extras, loss = Extras(None, given.get("callback"), step), given.get("loss", "linear")
    if not callable(loss) and one_of(loss, "loss", LOSSES) == "linear":
        return options, extras
    bend = positive(abs(float(np.asarray(given.get("f_scale", 1.0)).item())), "f_scale")
    if callable(loss):
        return options, extras._replace(loss=(loss, bend))
    return options | {"loss": loss, "scale": bend, "tuning": 1.0}, extras


def read_numbers(value: Any) -> Any:
    """SciPy converts with ``np.asarray(value, float)``, which reads numbers from text too."""
    if type(value) is np.ndarray and value.dtype.kind == "f":
        return value
    first = value
    while type(first) in (list, tuple) and first:
        first = first[0]
    if isinstance(first, str | bytes) or getattr(getattr(first, "dtype", None), "kind", "f") in "SUTO":
        with suppress(TypeError, ValueError):
            if any(isinstance(item, str | bytes) for item in np.asarray(value).flat):
                return value.astype(float) if hasattr(value, "astype") else np.asarray(value, float)
    return value


def _flat(value: Any) -> Any:
    """By position, whatever its labels or its shape."""
    numbers, unit = unwrap(value, "p0")
    values = np.ravel(read_numbers(numbers.to_numpy() if is_pandas(numbers) else numbers))
    return values if unit is None else Measured(values, unit)


def read_p0(p0: Any) -> Any:
    if p0 is None or isinstance(p0, Mapping):
        return p0
    if type(p0) not in (tuple, list):
        return _flat(p0)
    if all(type(item) in PLAIN_NUMBERS or unwrap(item, "p0")[1] for item in p0):  # each may have a unit of its own
        return p0
    starts: list[Any] = []
    for item in p0:
        starts += [item] if item is None or unwrap(item, "p0")[1] else _flat(item).tolist()
    return starts


def unlabelled(bounds: Any) -> Any:
    """SciPy reads bounds by position, whatever their labels."""
    if type(bounds) not in (tuple, list):
        return bounds.to_numpy() if is_pandas(bounds) else bounds
    return [side.to_numpy() if hasattr(side, "iloc") else side for side in bounds]


def read_bounds(bounds: Any) -> Any:
    """None if they hold nothing back, in which case SciPy does not look at their shapes."""
    if isinstance(bounds, Mapping) or hasattr(bounds, "lb") or not hasattr(bounds, "__iter__"):
        return bounds
    sides = [read_numbers(side) for side in bounds]
    with suppress(TypeError, ValueError):
        lower, upper = (as_real(side, "bounds")[0] for side in sides)
        if not ((lower > -math.inf).any() or (upper < math.inf).any()):
            return None
    return sides


def _as_weighed(values: np.ndarray, is_matrix: bool) -> np.ndarray:
    """Its sign is squared away, an infinite one gives its point no weight, and a matrix is its lower triangle."""
    if is_matrix:
        symmetric = np.array_equal(values, values.T)
        return values if symmetric else np.where(np.tri(len(values), dtype=bool), values, values.T)
    if not values.size or (values.min() >= 0 and values.max() < math.inf):
        return values
    values = np.abs(values, dtype=float)
    if (infinite := values == math.inf).any() and not infinite.all():
        return np.where(infinite, WEIGHTLESS * np.fmax.reduce(values[~infinite]), values)
    return values


def read_sigma(sigma: Any, points: int) -> tuple[Any, bool]:
    """As `fit` takes it, and whether it is a covariance matrix."""
    numbers, unit = unwrap(sigma, "sigma", errors=True)
    given, mask = as_real(numbers, "sigma")
    is_matrix = points > 1 and given.shape == (points, points)
    if (values := _as_weighed(given, is_matrix)) is given:
        return sigma, is_matrix
    if numbers is sigma and is_pandas(sigma) and hasattr(sigma, "axes"):  # its labels are yet to be checked
        return type(sigma)(values, *sigma.axes), is_matrix
    values = values if mask is None else np.ma.array(values, mask=mask)
    return values if unit is None else Measured(values, unit), is_matrix


def signs_of(sigma: Any) -> Any:
    """Those that SciPy's residuals take from it."""
    values = as_real(unwrap(sigma, "sigma")[0], "sigma")[0]
    return np.where(values < 0, -1.0, 1.0).reshape(-1)


class Renamed:
    """A function whose parameters are not those that `fit` would read from its signature."""

    def __init__(self, func: Callable[..., Any], signature: Signature) -> None:
        self.func, self.fastfit_signature = func, signature

    def __call__(self, x: Any, *params: Any) -> Any:
        return self.func(x, *params)


def read_model(f: Callable[..., Any], p0: Any) -> Callable[..., Any]:
    """SciPy fits all the named parameters if there is no p0; and if there is, it never looks at the signature."""
    if takes_table(f) or isinstance(p0, Mapping):
        return f
    if p0 is None:
        signature = signature_of(f)
        whole = len(signature.names) <= max(signature.required, 0) or parameter_names(f, None) == signature.names
        return f if whole else Renamed(f, signature)
    if hasattr(f, "__wrapped__") or hasattr(f, "__signature__"):  # a decorator may add or supply parameters
        try:
            parameter_names(f, p0.size if hasattr(p0, "size") else len(p0))
        except WrongCount:
            return Renamed(f, Signature((), 0, "p"))
    return f


class Unchecked:
    """A function with its x, which is not finite, but which it copes with."""

    def __init__(self, func: Callable[..., Any], x: Any) -> None:
        self.func, self.x, self.fastfit_signature = func, x, signature_of(func)

    def __call__(self, _: Any, *params: Any) -> Any:
        return self.func(self.x.copy(), *params)


def not_finite(xdata: Any, nan_policy: Any) -> Any:
    """x as SciPy's model gets it, if it holds NaN or infinity that no mask or policy deals with."""
    try:
        values, mask = as_real(xdata, "x")
    except (TypeError, ValueError):
        return None
    if mask is not None or np.isfinite(values).all() or (nan_policy and np.isnan(values).any()):
        return None
    return np.array(values, float) if isinstance(xdata, list | tuple | np.ndarray) else xdata
