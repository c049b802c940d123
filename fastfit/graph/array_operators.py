"""The operators that couple points: what each computes, and in which operands it is linear.

The operands of one are its arrays, then any numbers, and last the size of its result, unless that is one number. An
array is flat, and is the result of another operator. ``stored`` makes one of any pointwise value. Sizes and places
are run-time constants, so that a model is compiled once for any number of points.

To add an operator, add a row here, and a kernel of the same name to `kernels.whole_arrays.array_kernels`.
"""

from __future__ import annotations

from collections.abc import Callable, Container
from typing import Any, NamedTuple

import numpy as np

from .nodes import REDUCTIONS, Node

STORED = "stored"
# A recursion is ``loop(value, carried, next, carried, next, ..., size)``: a pointwise value at each turn, where each
# ``carried(initial, ...)`` has what its ``next`` was a turn earlier. The other operands of that tell it from any
# other, and name the parameters on which it may come to depend.
LOOP, CARRIED = "loop", "carried"
PUT = "put"  # ``put(array, value, place, size)`` replaces one item. Such a step lasts only until its trace ends


def _every_item(size: int, *arrays: int) -> float:
    return max((size, *arrays))


class Operator(NamedTuple):
    arrays: int  # how many of its first operands are arrays
    # Those in each of which it is linear. By each, its tangent is the operator itself, applied to that operand's.
    linear: tuple[int, ...]
    by_numpy: Any  # a function; None if it always holds a parameter
    # Rough nanoseconds, from the size of the result and those of the arrays.
    effort: Callable[..., float] = _every_item
    # From its node, the numbers in which it is not linear, each with the derivative by it.
    partials: Callable[[Node], list[tuple[Node, Node]]] = lambda node: []


def _take(values: np.ndarray, places: Any, size: float = 0) -> Any:
    inside = (places >= 0) & (places < values.size)
    return np.where(inside, values[np.where(inside, places, 0).astype(int)], 0.0)


def _add_at(values: np.ndarray, places: np.ndarray, size: float) -> np.ndarray:
    inside = (places >= 0) & (places < size)
    return np.bincount(places[inside].astype(int), values[inside], int(size))


def _bell(width: float, radius: float, power: float, period: float, size: float) -> np.ndarray:
    offsets, reach = np.arange(-radius, radius + 1), size // 2
    beyond = (offsets + reach) % period - reach if period else np.sign(offsets) * reach
    places = np.where(abs(offsets) > reach, beyond, offsets) + reach
    return _add_at(offsets**power * np.exp(-0.5 * (offsets / width) ** 2), places, size)


def _wider_bell(node: Node) -> list[tuple[Node, Node]]:
    width, radius, power, *rest = node.operands
    return [(width, width.then("bell", radius, power + 2, *rest) / (width * width * width))]


def _sensitivities(node: Node) -> list[tuple[Node, Node]]:
    whole, plane, size = node.operands
    system: Any = whole.operands[1]
    moving = system.operands[: system.operation.body.moving] if plane.is_number(0) else ()
    return [(operand, whole.then("solution", number, size)) for number, operand in enumerate(moving, 1)]


OPERATORS: dict[str, Operator] = {
    STORED: Operator(0, (0,), lambda value, size: np.broadcast_to(np.ravel(value), int(size))),
    # Part of the full convolution, from its item ``first`` on.
    "convolve": Operator(
        2,
        (0, 1),
        lambda a, b, first, size: np.convolve(a, b)[int(first) : int(first + size)],
        lambda size, a, b: size * min(a, b) / 24,
    ),
    # Consecutive values from ``first`` on, with zeros before and after them.
    "window": Operator(
        1, (0,), lambda values, first, size: _take(values, first + np.arange(size)), lambda size, values: size / 8
    ),
    # The values at those places, and 0 for a place outside them. `add_at` is its transpose.
    "take": Operator(2, (0,), _take),
    "item": Operator(1, (0,), _take, lambda size, values: 1),
    "add_at": Operator(2, (0,), _add_at),
    "running_sum": Operator(1, (0,), lambda values, size: np.cumsum(values)),
    "inner": Operator(2, (0, 1), np.dot, lambda size, a, b: a / 8),
    # ``matrix @ vector`` and ``vector @ matrix``, for a matrix in C's order.
    "dot_rows": Operator(2, (0, 1), lambda matrix, vector, size: matrix.reshape(int(size), -1) @ vector),
    "add_rows": Operator(2, (0, 1), lambda matrix, vector, size: vector @ matrix.reshape(-1, int(size))),
    "argmax": Operator(1, (), np.argmax),
    # For each value, how many of the rising knots are not above it.
    "locate": Operator(2, (), lambda knots, values, size: np.searchsorted(knots, values, "right")),
    # The weights ``k**power * exp(-k²/2 width²)`` for an even power and whole k within the radius, about the middle.
    # Those that reach beyond it are folded back by the period of the extended signal or, if that is 0, onto the ends.
    "bell": Operator(0, (), _bell, partials=_wider_bell),
    # The planes of an initial value problem's results at these times, one after another; and one of those planes.
    "integrate": Operator(1, (), None),
    "solution": Operator(1, (), None, lambda size, whole: size / 8, _sensitivities),
}
COUPLING = frozenset({*OPERATORS, LOOP})
ARRAYS = COUPLING - REDUCTIONS  # whose results are whole arrays
# All that a staged model's kernel calls, in the order of `Staging.kernels`.
STAGE_KERNELS = ("is_current", "fetch_input", "gather_points", *(name for name in OPERATORS if name != STORED))


def stored(value: Node, size: Node) -> Node:
    """A pointwise value as an array."""
    return value if value.operation in ARRAYS else value.then(STORED, size)


def linear_operands(node: Node) -> tuple[int, ...]:
    """Those in each of which an array operator is linear. Empty for any other node."""
    return OPERATORS[node.operation].linear if node.operation in OPERATORS else ()


def carried_pairs(loop: Node) -> list[tuple[Node, Node]]:
    """What it carries from turn to turn, each with its next value."""
    return list(zip(loop.operands[1:-1:2], loop.operands[2:-1:2], strict=True))


def pointwise_part(outputs: list[Node], known: Container[Node] = ()) -> list[Node]:
    """These nodes and their ancestors, operands first, down to operators' results, carried values and the ``known``."""
    seen, pending = set(outputs), list(outputs)
    while pending:
        node = pending.pop()
        if node.operation not in COUPLING and node.operation != CARRIED and node not in known:
            pending += set(node.operands) - seen
            seen.update(node.operands)
    return sorted(seen, key=lambda node: node.order)
