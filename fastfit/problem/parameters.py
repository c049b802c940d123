"""The names of a model's parameters, their start and their bounds."""

from __future__ import annotations

import inspect
import math
from collections.abc import Mapping
from functools import lru_cache
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np

from ..records.capacity import MAX_PARAMETERS
from .arrays import as_real, is_pandas, with_nan

PLAIN_NUMBERS = frozenset({float, int, np.float64})


class WrongCount(ValueError, TypeError):
    """The start does not match the model's signature. Under SciPy, calling the model raises `TypeError` for that."""


class Signature(NamedTuple):
    names: tuple[str, ...]  # after x
    required: int
    rest: str | None  # the name of *params
    takes_keywords: bool = False  # whether it has **params


@lru_cache(maxsize=256)
def _of_code(code: Any, defaults: int) -> Signature:
    rest = code.co_varnames[code.co_argcount + code.co_kwonlyargcount] if code.co_flags & inspect.CO_VARARGS else None
    names, takes_keywords = code.co_varnames[1 : code.co_argcount], bool(code.co_flags & inspect.CO_VARKEYWORDS)
    return Signature(names, code.co_argcount - 1 - defaults, rest, takes_keywords)


def signature_of(model: Any) -> Signature:
    if type(model) is FunctionType and not model.__dict__:
        return _of_code(model.__code__, len(model.__defaults__ or ()))
    if hasattr(model, "fastfit_signature"):
        return model.fastfit_signature
    if type(model) is np.vectorize:
        return signature_of(model.pyfunc)
    if not callable(model):
        raise TypeError(f"the model must be a function f(x, *params), not {type(model).__name__}")
    try:
        listed = list(inspect.signature(model).parameters.values())
    except ValueError:
        return Signature((), 0, "p")
    positional = [item for item in listed if item.kind <= item.POSITIONAL_OR_KEYWORD][1:]
    rest = next((item.name for item in listed if item.kind == item.VAR_POSITIONAL), None)
    required = sum(item.default is item.empty for item in positional)
    takes_keywords = any(item.kind == item.VAR_KEYWORD for item in listed)
    return Signature(tuple(item.name for item in positional), required, rest, takes_keywords)


def takes_table(model: Any) -> bool:
    """Whether its x is a table whose columns decide its parameters, as that of `models.linear` is."""
    return hasattr(model, "fastfit_adapt")


def names_in_start(model: Any, p0: Any) -> tuple[str, ...]:
    """Those that a dict ``p0`` gives to the model's ``*params`` or ``**params``."""
    if p0 is None or not isinstance(p0, Mapping):
        return ()
    names, _, rest, takes_keywords = signature_of(model)
    further = tuple(name for name in p0 if name not in names) if rest or takes_keywords else ()
    for name in further:
        if not (isinstance(name, str) and name.isidentifier()):
            raise ValueError(f"the keys of p0 name the parameters, so each must be a word such as 'a1', not {name!r}")
    return further


def parameter_names(model: Any, given: int | None) -> tuple[str, ...]:
    """The names for a start of ``given`` values, or of all the parameters."""
    names, required, rest, _ = signature_of(model)
    if given is None:
        if rest and not names:
            raise ValueError(f"the model takes *{rest}, so the number of parameters is unknown; give p0")
        # A trailing default that is not a number is a setting, as in f(x, a, table=table).
        defaults = getattr(model, "__defaults__", None) or ()
        numeric = [type(value) in PLAIN_NUMBERS for value in defaults[max(len(defaults) - len(names), 0) :]]
        given = len(names) if all(numeric) else len(names) - len(numeric) + numeric.index(False)
    elif given < required or (given > len(names) and not rest):
        raise WrongCount(f"p0 has {given} values but the model takes {len(names)}: {', '.join(names)}")
    if not 0 < given <= MAX_PARAMETERS and not getattr(model, "fastfit_recipe", None):
        raise ValueError(f"the model has {given} parameters after x; it needs between 1 and {MAX_PARAMETERS}")
    return names if given == len(names) else (*names, *(f"{rest}{i}" for i in range(given - len(names))))[:given]


def _number(value: Any, name: str, absent: float | None = math.nan) -> Any:
    if type(value) is float:
        return value
    if value is None:
        return absent
    if type(value) is int or type(value) is np.float64:
        return float(value)
    array = with_nan(*as_real(value, name))
    return float(array) if array.ndim == 0 else array


def _in_order(value: Any, names: tuple[str, ...]) -> Any:
    """A Series, or the columns of a DataFrame, in the order of the parameters if it is labelled with their names."""
    labels = list(value.axes[-1]) if is_pandas(value) and hasattr(value, "axes") else []
    return value[sorted(labels, key=names.index)] if labels and set(labels) == set(names[: len(labels)]) else value


def by_name(entries: Any, names: tuple[str, ...], argument: str) -> list[tuple[int, Any]]:
    if not isinstance(entries, Mapping):
        raise TypeError(f"{argument} must be a dict by parameter name, such as {{{names[-1]!r}: 0.0}}")
    for name in entries:
        if name not in names:
            raise ValueError(f"{argument} names {name!r}, which is not a parameter; they are {', '.join(names)}")
    return [(names.index(name), value) for name, value in entries.items()]


def _per_parameter(value: Any, names: tuple[str, ...], argument: str, absent: float | None) -> list[Any]:
    """One entry for each parameter: a number, or in a batch an array over the rows."""
    if type(value) not in (tuple, list):
        value = _number(_in_order(value, names), argument, absent)
        if type(value) is float:
            return [value] * len(names)
        value = value.tolist() if value.ndim == 1 else list(np.moveaxis(value, -1, 0))
    if len(value) == 1 and argument == "bounds":
        value = list(value) * len(names)
    if len(value) != len(names):
        raise ValueError(f"{argument} has {len(value)} values on a side but there are {len(names)} parameters")
    return [item if type(item) is float else _number(item, argument, absent) for item in value]


def _read_bounds(bounds: Any, names: tuple[str, ...]) -> tuple[list[Any], list[Any]]:
    lower: list[Any] = [-math.inf] * len(names)
    upper: list[Any] = [math.inf] * len(names)
    if bounds is None:
        return lower, upper
    if isinstance(bounds, Mapping):
        for index, pair in by_name(bounds, names, "bounds"):
            if not hasattr(pair, "__len__") or len(pair) != 2:
                raise ValueError(f"bounds for {names[index]} must be a pair (lower, upper), with None for no limit")
            lower[index], upper[index] = _number(pair[0], "bounds", -math.inf), _number(pair[1], "bounds", math.inf)
        return lower, upper
    bounds = (bounds.lb, bounds.ub) if hasattr(bounds, "lb") else bounds
    if not hasattr(bounds, "__len__") or len(bounds) != 2:
        raise ValueError("bounds must be (lower, upper), each one value or one for each parameter, or a dict by name")
    return _per_parameter(bounds[0], names, "bounds", -math.inf), _per_parameter(bounds[1], names, "bounds", math.inf)


def feasible_start(lower: Any, upper: Any) -> Any:
    """1, or as in SciPy the middle of two bounds, or 1 inside a single bound."""
    if type(lower) is type(upper) is float and (lower, upper) == (-math.inf, math.inf):
        return 1.0
    with np.errstate(invalid="ignore"):
        inside = np.where(np.isfinite(lower), lower + 1, np.where(np.isfinite(upper), upper - 1, 1.0))
        start = np.where(np.isfinite(lower) & np.isfinite(upper), 0.5 * lower + 0.5 * upper, inside)
    return start if start.ndim else float(start)


def has_usable_start(row_bounds: np.ndarray) -> Any:
    start, lower, upper = np.moveaxis(row_bounds, -2, 0)
    return ((lower <= start) & (start <= upper) & np.isfinite(start)).all(axis=-1)


class Parameters(NamedTuple):
    names: tuple[str, ...]
    rows: tuple[list[Any], list[Any], list[Any]]  # start, lower, upper
    missing: tuple[int, ...]  # the parameters whose start is only a placeholder
    free: int  # as bits

    def held_at_zero(self, places: list[int]) -> Parameters:
        rows: Any = tuple([0.0 if index in places else each for index, each in enumerate(row)] for row in self.rows)
        missing = tuple(index for index in self.missing if index not in places)
        return Parameters(self.names, rows, missing, self.free & ~sum(1 << index for index in places))

    def placeholders(self) -> list[float]:
        """Values at which the model may be called, when no row has a usable start."""
        return [value if type(value) is float else 1.0 for value in self.rows[0]]

    def bounds(self) -> np.ndarray:
        """The ``(3, count)`` array of a single fit, after checking it."""
        for name, value, lower, upper in zip(self.names, *self.rows, strict=True):
            if not type(value) is type(lower) is type(upper) is float:
                raise ValueError(
                    f"p0, bounds and fixed need single numbers for {name}; fit_many takes one for each row"
                )
            if not -math.inf < value < math.inf or not lower <= value <= upper:
                raise ValueError(_complaint(name, value, lower, upper))
        return np.array(self.rows)


def _complaint(name: str, value: float, lower: float, upper: float) -> str:
    if not lower <= upper:
        return f"bounds for {name} are ({lower}, {upper}); the lower must not exceed the upper, nor either be NaN"
    if not math.isfinite(value):
        return f"p0 for {name} is {value}; give a finite start, or leave it out of a dict"
    side = f"below its lower bound {lower:g}" if value < lower else f"above its upper bound {upper:g}"
    return f"p0 for {name} ({value:g}) is {side}. Initial guess is outside of provided bounds; move either"


def _read_start(model: Any, p0: Any) -> tuple[tuple[str, ...], list[Any]]:
    """The names of the parameters, and the start of each: None where there is none."""
    if type(p0) in (tuple, list):
        p0 = as_real(p0, "p0")[0] if p0 and type(p0[0]) in (tuple, list) else p0
    elif p0 is not None and not isinstance(p0, Mapping):
        labelled = is_pandas(p0) and p0.ndim == 1 and all(isinstance(label, str) for label in p0.index)
        p0 = p0.to_dict() if labelled else np.atleast_1d(_number(_in_order(p0, signature_of(model).names), "p0"))
    if type(p0) in (tuple, list, np.ndarray):
        names = parameter_names(model, p0.shape[-1] if type(p0) is np.ndarray else len(p0))
        return names, _per_parameter(p0, names, "p0", None)
    further = names_in_start(model, p0)
    names = signature_of(model).names + further if further else parameter_names(model, None)
    start: list[Any] = [None] * len(names)
    for index, value in by_name(p0 or {}, names, "p0"):
        start[index] = _number(value, "p0", None)
    return names, start


def _fix(fixed: Any, names: tuple[str, ...], start: list[Any], lower: list[Any], upper: list[Any]) -> None:
    """Close the bounds of each fixed parameter on its value."""
    for index, value in by_name(fixed, names, "fixed"):
        value, low, high = _number(value, "fixed"), lower[index], upper[index]
        if type(value) is float and not (math.isfinite(value) and np.all((low <= value) & (value <= high))):
            raise ValueError(f"fixed sets {names[index]} to {value}, which is not finite or is outside its bounds")
        start[index] = lower[index] = upper[index] = value


def read_parameters(model: Any, p0: Any, bounds: Any, fixed: Any) -> Parameters:
    plain = p0 is None or (type(p0) in (tuple, list) and PLAIN_NUMBERS.issuperset(map(type, p0)))
    if plain and bounds is fixed is None:
        count = len(names := parameter_names(model, None if p0 is None else len(p0)))
        rows = [*map(float, p0)] if p0 else [1.0] * count, [-math.inf] * count, [math.inf] * count
        return Parameters(names, rows, () if p0 else tuple(range(count)), (1 << count) - 1)
    names, start = _read_start(model, p0)
    lower, upper = _read_bounds(bounds, names)
    if fixed is not None:
        _fix(fixed, names, start, lower, upper)
    free, missing = (1 << len(names)) - 1, []
    for index in range(len(names)):
        pinned = lower[index] == upper[index]
        if pinned is True or (pinned is not False and (pinned.all() or lower[index] is upper[index])):
            start[index], free = lower[index], free ^ 1 << index
        elif start[index] is None:
            start[index] = feasible_start(lower[index], upper[index])
            missing.append(index)
    return Parameters(names, (start, lower, upper), tuple(missing), free)
