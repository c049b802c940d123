"""The way of a small, ordinary call of `least_squares`. Like `shortcut`, it leaves all else to the general way."""

from __future__ import annotations

from ctypes import addressof
from functools import lru_cache
from sys import getrefcount
from typing import Any, NamedTuple

import numpy as np

from ..evaluate.tracing import HARMLESS, STATELESS, WAYS, distrust
from ..graph.leftovers import collect_young, replace_leftovers
from ..graph.nodes import Recipe
from ..graph.trace import run
from ..graph.tracer import Tape
from ..kernels.entries import address, entry
from ..problem.options import USUAL
from ..problem.wrapping import Wrapped
from ..records.settings import Settings
from ..records.solution import FLOAT, HEAD
from ..records.status import CONVERGED
from .shortcut import Route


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


def _traced(model: Wrapped, start: list[float]) -> tuple[Tape, int, Any] | None:
    """The tape, and the index and the extent of its value, if the function is arithmetic on arrays and keeps none."""
    who = model.fastfit_identity
    if who not in STATELESS or who not in HARMLESS or who in WAYS:
        return None
    tape = Tape(len(start))
    alone = getrefcount(tape)  # every stand-in refers to it
    output, extent = run(model.__wrapped__, tape, None, len(start))
    if getrefcount(tape) > alone:
        collect_young()
    if (stored := getrefcount(tape) > alone) or tape.refusal:
        replace_leftovers(tape, start) if stored else None
        distrust(who)
        return None
    return (tape, output, extent) if len(extent) == 1 and tape.inputs and not tape.grid else None


def minimise_quickly(
    model: Wrapped, start: list[float], sides: list[float], settings: Settings | None
) -> Minimum | None:
    """The function is traced for each call, and called once more, at the solution, to confirm its graph."""
    if not (traced := _traced(model, start)):
        return None
    (tape, output, (points,)), count = traced, len(start)
    route = _route_for(count, tuple(tape.steps), output, len(tape.constants), len(tape.inputs), settings)
    if points > route.most_points or (model.fastfit_identity, "doubtful") not in route.verified:
        return None
    inputs = b"".join([array.astype(float, copy=False).tobytes() for array, _ in tape.inputs])
    if len(inputs) != 8 * points * route.width:
        return None
    numbers, outcome = route.pack(*start, *sides, *tape.constants), route.outcome()
    route.kernel(route.address, points, inputs, bytes(8 * points), None, numbers, addressof(outcome))
    if outcome.status != CONVERGED:
        return None
    params = outcome.room[:count]
    residuals = model.__wrapped__(None, *params)
    if not (type(residuals) is np.ndarray and residuals.dtype is FLOAT and residuals.shape == (points,)):
        return None
    results, at = np.zeros(count + 1 + count * points), addressof(outcome) + 8 * HEAD
    if not entry("tabulate_packed")(route.address, points, inputs, residuals.tobytes(), numbers, at, address(results)):
        return None
    jacobian = results[count + 1 :].reshape(count, points).T
    return Minimum(np.array(params), residuals, jacobian, results[:count], 0.5 * results[count], outcome.iterations + 1)
