"""Parameters that are functions of the others.

A tied parameter keeps its place. The solver holds it fixed, and the model ignores what stands there and computes it.
Its value and its errors are filled in when a fit has ended.
"""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from graphlib import CycleError, TopologicalSorter
from typing import Any, NamedTuple, NoReturn

import numpy as np

from ..evaluate.tracing import identity
from ..records.layouts import LOWER, UNDETERMINED
from .parameters import Parameters, by_name
from .wrapping import Wrapped, title_of

# The step of a difference, as shares of a parameter's error and of its size: short beside any bend that a first-order
# error could bear, and long beside rounding.
STEP_OF_ERROR, STEP_OF_SIZE = 1e-4, 1e-8
FEW_ROWS = 8  # which are quicker one by one than checked


class Tie(NamedTuple):
    place: int
    function: Callable[..., Any]
    keywords: tuple[str, ...]  # the parameters that it takes
    needs: tuple[int, ...]  # and their places

    def value(self, params: Any) -> Any:
        return _call(self.function, self.keywords, self.needs, params)


def _call(function: Any, keywords: tuple[str, ...], places: tuple[int, ...], params: Any) -> Any:
    return function(**{name: params[place] for name, place in zip(keywords, places, strict=True)})


def _read_tie(name: str, function: Any, names: tuple[str, ...]) -> Tie:
    if not callable(function):
        mend = "no text is evaluated" if isinstance(function, str) else "for a number use fixed"
        example = next((other for other in names if other != name), "a")
        raise TypeError(f"tied needs a function for {name}, such as lambda {example}: 2 * {example}; {mend}")
    arguments = {}
    for each in inspect.signature(function).parameters.values():
        if each.kind not in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY):
            raise TypeError(f"the tie of {name} must take each parameter that it needs by name, not as {each}")
        if each.name in names:
            arguments[each.name] = names.index(each.name)
        elif each.default is each.empty:
            raise ValueError(
                f"the tie of {name} takes {each.name!r}, which is not a parameter; they are {', '.join(names)}"
            )
    return Tie(names.index(name), function, tuple(arguments), tuple(arguments.values()))


def read_ties(tied: Any, names: tuple[str, ...]) -> tuple[Tie, ...]:
    """In an order in which each comes after those that it needs."""
    ties = {index: _read_tie(names[index], function, names) for index, function in by_name(tied, names, "tied")}
    try:
        order = [*TopologicalSorter({index: tie.needs for index, tie in ties.items()}).static_order()]
    except CycleError as error:
        cycle = " -> ".join(names[index] for index in reversed(error.args[1]))
        raise ValueError(f"the ties form a cycle, in which each needs the next: {cycle}; leave one free") from None
    return tuple(ties[index] for index in order if index in ties)


def refuse_tied(name: str, option: str) -> NoReturn:
    raise ValueError(f"{name} is tied, so {option} cannot apply to it; use the parameters that it follows")


def check_untied(ties: Sequence[Tie], parameters: Parameters, bounds: Any, options: dict[str, Any]) -> None:
    """Raise if an option singles out a tied parameter. One pair of numbers is the bounds of the free ones."""
    general = type(bounds) in (tuple, list) and all(side is None or np.isscalar(side) for side in bounds)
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
        if hasattr(model, "fastfit_adapt"):
            self.fastfit_adapt, self.width = self._adapt, model.width

    def _adapt(self, table: Any) -> tuple[Any, Any]:
        return self, self.func.fastfit_adapt(table)[1]


def _at_one_row(tie: Tie, row: np.ndarray) -> float:
    try:
        return float(tie.value(row))
    except (ArithmeticError, ValueError):  # it lies outside the function's domain
        return np.nan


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
    step = STEP_OF_SIZE * abs(params[:, place]) + STEP_OF_ERROR * np.where(errors < np.inf, errors, 0.0)
    sides = []
    for sign in (1, -1):
        moved = params.copy()
        moved[:, place] += sign * np.where(step > 0, step, STEP_OF_SIZE)
        sides.append((_evaluate(tie, moved) - params[:, tie.place]) / (moved[:, place] - params[:, place]))
    above, below = sides
    return np.where(np.isnan(above), below, np.where(np.isnan(below), above, 0.5 * (above + below)))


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
