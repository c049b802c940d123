"""The way of a small, ordinary call of `least_squares`. Like `shortcut`, it leaves all else to the general way."""

from __future__ import annotations

from ctypes import addressof
from functools import lru_cache
from sys import getrefcount
from typing import Any, NamedTuple

import numpy as np

from ...backends.local import MANY_POINTS
from ...evaluate.reuse import MOST_KEPT, Surroundings
from ...evaluate.tracing import HARMLESS, STATELESS, WAYS, distrust
from ...graph.leftovers import collect_young, replace_leftovers
from ...graph.nodes import Recipe
from ...graph.trace import run
from ...graph.tracer import Tape
from ...kernels.entries import address, entry
from ...problem.definition import Problem
from ...problem.options import USUAL
from ...problem.wrapping import Wrapped
from ...records.layouts import INPUTS
from ...records.settings import Settings
from ...records.solution import FLOAT, HEAD
from ...records.status import CONVERGED
from ..verdict import needs_more_digits
from .routes import Route

_kept: dict[Any, Kept] = {}
_latest: list[Any] = []  # the key of the last call that went the general way


class Minimum(NamedTuple):
    params: np.ndarray
    residuals: np.ndarray
    jacobian: np.ndarray
    gradient: np.ndarray  # and the cost, both of the plain squares
    cost: float
    passes: int


@lru_cache(maxsize=256)
def _route_for(count: int, steps: Any, output: int, constants: int, inputs: int, settings: Settings | None) -> Route:
    options = USUAL._replace(settings=settings or USUAL.settings)
    return Route(Recipe(count, steps, output), constants, options, (1 << count) - 1, inputs)


class Packed(NamedTuple):
    """A function's graph, as a `Route` takes it."""

    route: Route
    points: int
    inputs: bytes
    constants: list[float]


def _traced(model: Wrapped, start: list[float], settings: Settings | None) -> Packed | None:
    """Anew, if the function is arithmetic on arrays and keeps none."""
    tape = Tape(len(start))
    alone = getrefcount(tape)  # every stand-in refers to it
    output, extent = run(model.__wrapped__, tape, None, len(start))
    if getrefcount(tape) > alone:
        collect_young()
    if (stored := getrefcount(tape) > alone) or tape.refusal:
        replace_leftovers(tape, start) if stored else None
        distrust(model.fastfit_identity)
        return None
    if len(extent) != 1 or not tape.inputs or tape.grid:
        return None
    route = _route_for(len(start), tuple(tape.steps), output, len(tape.constants), len(tape.inputs), settings)
    if extent[0] > route.most_points or (model.fastfit_identity, "doubtful") not in route.verified:
        return None
    inputs = b"".join([array.astype(float, copy=False).tobytes() for array, _ in tape.inputs])
    return Packed(route, extent[0], inputs, tape.constants)


class Kept:
    """A graph that takes far longer to trace than to solve, for further starts on the same function and arguments."""

    def __init__(self, function: Any, problem: Problem) -> None:
        assert problem.traced is not None
        self.surroundings, self.traced, self.points = Surroundings(function), problem.traced, problem.source.points
        inputs = [np.zeros(self.points) if each is None else each for each in problem.source.columns[INPUTS:]]
        self.inputs, self.width = np.array(inputs, float).tobytes(), len(inputs)
        self.routes: dict[Settings | None, Route] = {}

    def packed(self, settings: Settings | None) -> Packed | None:
        """None if anything that the function reads has changed."""
        if not self.surroundings.are_those_of(self.surroundings.model):
            return None
        if (route := self.routes.get(settings)) is None:
            recipe, constants, staged = self.traced.recipe, len(self.traced.constants), self.traced.whole is not None
            options, free = USUAL._replace(settings=settings or USUAL.settings), (1 << recipe.parameters) - 1
            route = Route(recipe, constants, options, free, self.width, self.traced if staged else None)
            self.routes = {settings: route}
        return Packed(route, self.points, self.inputs, self.traced.constants)


def _key_of(model: Wrapped) -> tuple[Any, ...]:
    """The very function and arguments. A `Kept` keeps them alive, so that no others have those identities."""
    call: Any = model.__wrapped__
    return len(model.names), *map(id, call.args), *call.keywords, *map(id, call.keywords.values())


def keep_graph(model: Wrapped, problem: Problem) -> None:
    """From the second time that this very call comes the general way, since one with new data never gains."""
    key, traced, source = _key_of(model), problem.traced, problem.source
    is_repeated, _latest[:] = _latest == [key], [key]
    if not is_repeated or traced is None or traced.stateful or not traced.inputs or source.points > MANY_POINTS:
        return
    if len(_kept) > MOST_KEPT:
        _kept.clear()
    if not source.in_memory().program.solves:
        kept = Kept(model.__wrapped__, problem)
        if kept.surroundings.arrays is not None:
            _kept[key] = kept


def _packed(model: Wrapped, start: list[float], settings: Settings | None) -> Packed | None:
    who = model.fastfit_identity
    if _kept and (kept := _kept.get(key := _key_of(model))):
        if packed := kept.packed(settings):
            return packed
        _kept.pop(key, None)
    return _traced(model, start, settings) if who in STATELESS and who in HARMLESS and who not in WAYS else None


def minimise_quickly(
    model: Wrapped, start: list[float], sides: list[float], settings: Settings | None
) -> Minimum | None:
    """The function is called once more, at the solution, to confirm its graph."""
    if (packed := _packed(model, start, settings)) is None:
        return None
    (route, points, inputs, constants), count = packed, len(start)
    if points > route.most_points or len(inputs) != 8 * points * route.width:
        return None
    numbers, outcome = route.pack(*start, *sides, *constants), route.outcome()
    route.kernel(route.address, points, inputs, bytes(8 * points), None, numbers, addressof(outcome))
    if outcome.status != CONVERGED or (route.linear and needs_more_digits(outcome)):
        return None
    params = outcome.room[:count]
    residuals = model.__wrapped__(None, *params)
    residuals = np.array(residuals) if type(residuals) is list else residuals
    if not (type(residuals) is np.ndarray and residuals.dtype is FLOAT and residuals.shape == (points,)):
        return None
    results, at = np.zeros(count + 1 + count * points), addressof(outcome) + 8 * HEAD
    if not entry("tabulate_packed")(route.address, points, inputs, residuals.tobytes(), numbers, at, address(results)):
        return None
    jacobian = results[count + 1 :].reshape(count, points).T
    return Minimum(np.array(params), residuals, jacobian, results[:count], 0.5 * results[count], outcome.iterations + 1)
