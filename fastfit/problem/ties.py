"""Parameters that are functions of the others.

A tied parameter keeps its place. The solver holds it fixed, and the model ignores what stands there and computes it.
Its value and its errors are filled in when a fit has ended.
"""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from graphlib import CycleError, TopologicalSorter
from types import FunctionType
from typing import Any, NamedTuple, NoReturn

import numpy as np

from ..evaluate.tracing import identity
from ..records.layouts import LOWER, UNDETERMINED
from .parameters import Parameters, by_name, parameter_names, signature_of, takes_table
from .wrapping import Wrapped, named_by_start, title_of

# The step of a difference, as shares of a parameter's error and of its size: short beside any bend that a first-order
# error could bear, and long beside rounding.
STEP_OF_ERROR, STEP_OF_SIZE = 1e-4, 1e-8
STARRED = inspect.CO_VARARGS | inspect.CO_VARKEYWORDS
SIDES = np.array([[1.0], [-1.0]])
FEW_ROWS = 8  # which are quicker one by one than checked


class Tie(NamedTuple):
    place: int
    function: Callable[..., Any]
    keywords: tuple[str, ...]  # the parameters that it takes
    needs: tuple[int, ...]  # and their places

    def value(self, params: Any) -> Any:
        return _call(self.function, self.keywords, self.needs, params)


def _call(function: Any, keywords: tuple[str, ...], places: tuple[int, ...], params: Any) -> Any:
    if (value := function(**{name: params[place] for name, place in zip(keywords, places, strict=True)})) is None:
        raise TypeError(f"a tie must return one number, and {title_of(function)} returns None")
    return value


def _arguments_of(function: Any, name: str) -> list[tuple[str, bool]]:
    """Their names, and whether each is required. Those of a plain lambda are known without the cost of `inspect`."""
    if type(function) is FunctionType and not (function.__dict__ or function.__defaults__):
        code = function.__code__
        if not (code.co_flags & STARRED or code.co_posonlyargcount or code.co_kwonlyargcount):
            return [(argument, True) for argument in code.co_varnames[: code.co_argcount]]
    listed = inspect.signature(function).parameters.values()
    for each in listed:
        if each.kind not in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY):
            raise TypeError(f"the tie of {name} must take each parameter that it needs by name, not as {each}")
    return [(each.name, each.default is each.empty) for each in listed]


def _read_tie(name: str, function: Any, names: tuple[str, ...]) -> Tie:
    if not callable(function):
        mend = "no text is evaluated" if isinstance(function, str) else "for a number use fixed"
        example = next((other for other in names if other != name), "a")
        raise TypeError(f"tied needs a function for {name}, such as lambda {example}: 2 * {example}; {mend}")
    arguments = {}
    for argument, is_required in _arguments_of(function, name):
        if argument in names:
            arguments[argument] = names.index(argument)
        elif is_required:
            raise ValueError(
                f"the tie of {name} takes {argument!r}, which is not a parameter; they are {', '.join(names)}. "
                "To make it one, name it in a dict p0"
            )
    return Tie(names.index(name), function, tuple(arguments), tuple(arguments.values()))


def read_ties(tied: Any, names: tuple[str, ...]) -> tuple[Tie, ...]:
    """In an order in which each comes after those that it needs."""
    ties = {index: _read_tie(names[index], function, names) for index, function in by_name(tied, names, "tied")}
    if all(ties.keys().isdisjoint(tie.needs) for tie in ties.values()):
        return tuple(ties.values())
    try:
        order = [*TopologicalSorter({index: tie.needs for index, tie in ties.items()}).static_order()]
    except CycleError as error:
        cycle = " -> ".join(names[index] for index in reversed(error.args[1]))
        raise ValueError(f"the ties form a cycle, in which each needs the next: {cycle}; leave one free") from None
    return tuple(ties[index] for index in order if index in ties)


def _without_the_rest(model: Any, count: int, x: Any, *params: Any) -> Any:
    return model(x, *params[:count])


def with_further(model: Any, own: tuple[str, ...], further: tuple[str, ...]) -> Any:
    """The model, taking parameters that only its ties need."""
    if takes_table(model):
        raise ValueError(f"the coefficients of models.linear() can be tied only to each other, not to {further[0]}")
    wider: Any = Wrapped(partial(_without_the_rest, model, len(own)), own + further, title_of(model), identity(model))
    wider.func = model
    return wider


def named_for_ties(model: Any, p0: Any, tied: Any) -> Any:
    """As `named_by_start`. A key of ``p0`` that the model lacks, and that a tie takes, is a further parameter."""
    if not (tied and isinstance(tied, Mapping) and isinstance(p0, Mapping)):
        return named_by_start(model, p0)
    own = signature_of(model := named_by_start(model, p0)).names
    if not (unknown := [name for name in p0 if name not in own]):
        return model
    taken = {each for name, tie in tied.items() if callable(tie) for each, _ in _arguments_of(tie, name)}
    further = tuple(name for name in unknown if name in taken)
    return with_further(model, parameter_names(model, None), further) if further else model


def refuse_tied(name: str, option: str) -> NoReturn:
    raise ValueError(f"{name} is tied, so {option} cannot apply to it; use the parameters that it follows")


def check_untied(ties: Sequence[Tie], parameters: Parameters, bounds: Any, options: dict[str, Any]) -> None:
    """Raise if an option singles out a tied parameter. One pair of numbers is the bounds of the free ones."""
    is_pair = type(bounds) in (tuple, list) and all(side is None or np.isscalar(side) for side in bounds)
    general = bounds is None or is_pair
    for tie in ties:
        name = parameters.names[tie.place]
        for option in ("fixed", "priors", "penalize"):
            if (given := options.get(option)) is not None and name in ([given] if isinstance(given, str) else given):
                refuse_tied(name, option)
        if not general and any(np.isfinite(side[tie.place]).any() for side in parameters.rows[LOWER:]):
            refuse_tied(name, "bounds")


def _apply_tie(place: int, function: Any, keywords: Any, needs: Any, model: Any, x: Any, *params: Any) -> Any:
    return model(x, *params[:place], _call(function, keywords, needs, params), *params[place + 1 :])


def with_ties(model: Callable[..., Any], ties: Sequence[Tie]) -> Callable[..., Any]:
    for tie in reversed(ties):
        model = partial(_apply_tie, *tie, model)
    return model


def _chosen(index: Any, *params: Any) -> Any:
    value = 0 * index
    for place, each in enumerate(params):
        value = np.where(index == place, each, value)
    return value


def tied_values(ties: Sequence[Tie]) -> Callable[..., Any]:
    """A model whose x is the place of a parameter, and whose value is that parameter."""
    return with_ties(_chosen, ties)


def gap_of_tie(values: Callable[..., Any], index: int, x: Any, *params: Any) -> Any:
    """A model of how far one of the `tied_values` lies from what stands in its place."""
    return values(x, *params) - params[index]


class Tied(Wrapped):
    """A model that computes its tied parameters itself."""

    def __init__(self, model: Any, names: tuple[str, ...], ties: tuple[Tie, ...]) -> None:
        super().__init__(with_ties(model, ties), names, title_of(model), (Tied, identity(model)))
        self.func, self.fastfit_ties = model, ties
        self.has_intercept = getattr(model, "has_intercept", False)
        if takes_table(model):
            self.fastfit_adapt, self.width = self._adapt, model.width

    def as_fixed(self) -> Tied:
        """The same function, to be fitted with its tied places fixed, by a caller who will fill them in."""
        other = object.__new__(Tied)
        other.__dict__.update(self.__dict__, fastfit_ties=())
        return other

    def _adapt(self, table: Any) -> tuple[Any, Any]:
        return self, self.func.fastfit_adapt(table)[1]


def untied(model: Any) -> Any:
    """The function inside a model that has ties, which takes the same parameters."""
    while type(model) is not Tied:
        model = model.func
    return model.func


def _at_one_row(tie: Tie, row: np.ndarray) -> float:
    try:
        value = tie.value(row)
    except (ArithmeticError, ValueError):  # it lies outside the function's domain
        return np.nan
    if type(value) is np.ndarray and value.ndim:
        raise TypeError(f"a tie must return one number, and {title_of(tie.function)} returns the shape {value.shape}")
    return float(value)


def _evaluate(tie: Tie, params: np.ndarray) -> np.ndarray:
    """At each row of parameters: all at once, if that gives what single rows do."""
    with suppress(Exception):  # it may be written for single numbers
        if len(params) > FEW_ROWS:
            values = np.asarray(tie.value(params.T.copy()))
            some = np.flatnonzero(np.isfinite(values))[[0, -1]]
            if np.allclose(values[some], [_at_one_row(tie, row) for row in params[some]], 1e-12, 0):
                return values.reshape(len(params))
    return np.array([_at_one_row(tie, row) for row in params])


def _slope(tie: Tie, params: np.ndarray, place: int, errors: np.ndarray) -> np.ndarray:
    """By central differences; or on one side, at the edge of the function's domain."""
    step = STEP_OF_SIZE * abs(origin := params[:, place]) + STEP_OF_ERROR * np.where(errors < np.inf, errors, 0.0)
    moved = np.array([params, params])
    moved[:, :, place] = ends = origin + SIDES * np.where(step > 0, step, STEP_OF_SIZE)
    values = _evaluate(tie, moved.reshape(-1, params.shape[1])).reshape(2, -1)
    above, below = (values - params[:, tie.place]) / (ends - origin)
    return 0.5 * (np.fmin(above, below) + np.fmax(above, below))


def _propagate(tie: Tie, outcomes: np.ndarray) -> None:
    """Write its row and column of the covariance. It is undetermined if it follows a parameter that is."""
    params, inverse, flags = outcomes["params"], outcomes["inverse"], outcomes["flag"]
    row, lost, slopes = np.zeros(params.shape), np.zeros(len(params), bool), {}
    for place in tie.needs:
        variances = inverse[:, place, place]
        slope = np.where(variances == 0, 0.0, _slope(tie, params, place, np.sqrt(variances * outcomes["variance"])))
        row += np.where(slope[:, None] == 0, 0.0, slope[:, None] * inverse[:, place])
        lost |= (slope != 0) & (flags[:, place] & UNDETERMINED != 0)
        slopes[place] = slope
    variance = sum(np.where(slope == 0, 0.0, slope * row[:, place]) for place, slope in slopes.items())
    row[:, tie.place] = np.where(lost, np.inf, variance)
    inverse[:, tie.place], inverse[:, :, tie.place], flags[:, tie.place] = row, row, UNDETERMINED * lost


def ties_hold(ties: Sequence[Tie], params: np.ndarray) -> bool:
    """Whether the functions still give the values of a fit."""
    return all(math.isclose(_at_one_row(tie, params), params[tie.place]) for tie in ties)


def fill_in_ties(ties: Sequence[Tie], outcomes: np.ndarray) -> None:
    """Complete a flat array of outcomes, in place."""
    with np.errstate(all="ignore"):
        for tie in ties:
            outcomes["params"][:, tie.place] = _evaluate(tie, outcomes["params"])
            if "inverse" in (outcomes.dtype.names or ()):
                _propagate(tie, outcomes)
