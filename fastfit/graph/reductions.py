"""Sums and products over an axis that is not that of the points, and the matrix products that are made of them."""

from __future__ import annotations

import operator
import string
from collections.abc import Callable
from contextlib import suppress
from functools import reduce
from typing import Any

import numpy as np

from .complex_values import ComplexValue
from .grids import Computed, Grid, Index, Listed, elementwise, grid_of, narrowed, settled, tape_in
from .nodes import Recipe
from .refusals import COUPLES, TOO_LONG
from .rewriting import MOVES, TERM, steps_with
from .summations import Summation
from .traced_values import TRACED, Recorder

WRITTEN_OUT = 8  # terms of a sum, at most. Beyond them a loop compiles and traces much faster
MOST_TERMS = 10_000


def _as_loop(tape: Recorder, value: Any, number: int, terms: int) -> Any:
    """The sum of a value over the constant ``number``, which stands for the number of a term."""
    if type(value) is ComplexValue:
        return value.map(lambda part: _as_loop(tape, part, number, terms))
    inside = steps_with(tape, tape.traits(number), value.index) if type(value) in TRACED else []
    if not inside:
        return value * float(terms)
    steps = [tape.steps[index - tape.parameters] for index in inside]
    own = {number, *inside}
    operands = list(dict.fromkeys(each for step in steps for each in step[1:] if each not in own))
    places = {index: place for place, index in enumerate([*operands, number, *inside])}
    body = tuple((step[0], *map(places.get, step[1:])) for step in steps)
    moving = tuple(place for place, index in enumerate(operands) if tape.traits(index) & MOVES)
    name = Summation(Recipe(len(operands) + 1, body, places[value.index]), terms, moving)
    return tape.record((name, *operands), value.extent)


def folded(tape: Recorder, combine: Callable[..., Any], terms: int, term: Callable[[Index], Any]) -> Any:
    if terms > MOST_TERMS:
        tape.refuse(TOO_LONG)
    if tape.literal and terms > WRITTEN_OUT and tape.is_points(terms):
        tape.refuse(f"it calls {tape.doing} across the points{COUPLES}")
    tape.sums += 1
    try:
        if combine is operator.add and terms > WRITTEN_OUT:
            number = tape.placeholder(TERM << tape.sums)
            with suppress(Listed):
                return _as_loop(tape, term(Computed(number)), number, terms)
        first, *others = map(term, range(terms))
        return reduce(combine, others, 1 * first if combine is operator.add and _is_mask(first) else first)
    finally:
        tape.sums -= 1


def _is_mask(value: Any) -> bool:
    return getattr(value, "dtype", None) == np.bool_


def _without_axis(grid: Grid, combine: Callable[..., Any], axis: int) -> Grid:
    def rule(indices: tuple[Index, ...]) -> Any:
        return folded(grid.tape, combine, grid.extent[axis], lambda k: grid.at((*indices[:axis], k, *indices[axis:])))

    return Grid(grid.tape, grid.extent[:axis] + grid.extent[axis + 1 :], rule)


def reduced(tape: Recorder, combine: Callable[..., Any], a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    grid = grid_of(tape, a)
    every = range(len(grid.extent))
    axes = sorted(every if axis is None else (every[each] for each in np.atleast_1d(axis)))
    for each in reversed(axes):
        grid = _without_axis(grid, combine, each)
    return grid[tuple(None if each in axes else slice(None) for each in every)] if keepdims else settled(grid)


def total(tape: Recorder, a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Any:
    if dtype is not None and np.dtype(dtype) != float:
        tape.refuse(f"it sums as {np.dtype(dtype).name}; use float64")
    return reduced(tape, operator.add, a, axis, keepdims=keepdims)


def mean(tape: Recorder, a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    extent = np.array(grid_of(tape, a).extent)
    return total(tape, a, axis, keepdims=keepdims) / float(np.prod(extent if axis is None else extent.take(axis)))


def norm(tape: Recorder, x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    """The Euclidean length of vectors, or Frobenius' norm."""
    of_vectors = np.size(axis) == 1 if axis is not None else len(grid_of(tape, x).extent) == 1
    if ord is not None and not (ord == 2 and of_vectors):
        return NotImplemented
    return np.sqrt(np.sum(np.abs(x) ** 2, axis=axis, keepdims=keepdims))


def _along(values: Any, axis: int, dimensions: int) -> Any:
    """Values for one axis, shaped to broadcast along it."""
    after = dimensions - 1 - axis % dimensions
    return values[(slice(None), *[None] * after)] if after and np.ndim(values) == 1 else values


def average(tape: Recorder, a: Any, axis: Any = None, weights: Any = None) -> Any:
    if weights is None:
        return mean(tape, a, axis)
    grid, weights = grid_of(tape, a), settled(grid_of(tape, weights))
    along = _along(weights, axis or 0, len(grid.extent))
    return total(tape, elementwise(tape, operator.mul, grid, along), axis) / np.sum(
        weights, axis if weights.ndim > 1 else 0
    )


def weighted(tape: Recorder, y: Any, weights: np.ndarray, axis: int) -> Any:
    grid = grid_of(tape, y)
    return total(tape, elementwise(tape, operator.mul, grid, _along(weights, axis, len(grid.extent))), axis)


def trapezoid(tape: Recorder, y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Any:
    grid = grid_of(tape, y)
    dimensions, nodes = len(grid.extent), grid.extent[axis]
    if tape_in(x) is None and np.ndim(x) < 2:  # so each node is computed once
        widths = np.ones(nodes - 1) if x is None else np.diff(x)
        integral = weighted(tape, grid, np.convolve(widths, [0.5, 0.5]), axis)
        return integral * dx if x is None else integral
    after = [slice(None)] * (dimensions - 1 - axis % dimensions)
    left, right = ((..., part, *after) for part in (slice(None, -1), slice(1, None)))
    places = grid_of(tape, _along(x, axis, dimensions))
    return total(tape, (places[right] - places[left]) * (grid[right] + grid[left]), axis) / 2


def _contracted(factors: list[tuple[Grid, str]], lengths: dict[str, int], bound: dict[str, Index]) -> Any:
    """The product of the factors, summed over the labels that are not yet bound to an index."""
    if (label := next((each for each in lengths if each not in bound), None)) is None:
        entries = (grid.at(narrowed(grid.extent, tuple(bound[each] for each in text))) for grid, text in factors)
        return reduce(operator.mul, entries)
    tape = factors[0][0].tape
    return folded(tape, operator.add, lengths[label], lambda k: _contracted(factors, lengths, bound | {label: k}))


def einsum(tape: Recorder, subscripts: str, *operands: Any, optimize: Any = False) -> Any:
    grids, (given, arrow, kept) = (
        [grid_of(tape, each) for each in operands],
        subscripts.replace(" ", "").partition("->"),
    )
    # An ellipsis becomes digits, which count the axes from its end.
    labels = [
        text.replace("...", string.digits[: len(grid.extent) - len(text) + 3][::-1])
        for text, grid in zip(given.split(","), grids, strict=True)
    ]
    lengths: dict[str, int] = {}
    for text, grid in zip(labels, grids, strict=True):
        for label, length in zip(text, grid.extent, strict=True):
            (lengths[label],) = np.broadcast_shapes(lengths.get(label, 1), length)
    kept = (
        kept if arrow else "..." + "".join(sorted(each for each in given if each.isalpha() and given.count(each) == 1))
    )
    kept = kept.replace("...", "".join(sorted(filter(str.isdigit, lengths), reverse=True)))

    factors, extent = list(zip(grids, labels, strict=True)), tuple(lengths[label] for label in kept)
    return settled(Grid(tape, extent, lambda at: _contracted(factors, lengths, dict(zip(kept, at, strict=True)))))


def matmul(tape: Recorder, a: Any, b: Any) -> Any:
    first, second = grid_of(tape, a), grid_of(tape, b)
    if first.extent[-1] != second.extent[-2:][0]:
        raise ValueError(f"shapes {first.extent} and {second.extent} are not aligned")
    rows, columns = "i" * (len(first.extent) > 1), "k" * (len(second.extent) > 1)
    return einsum(tape, f"...{rows}j,...j{columns}->...{rows}{columns}", first, second)


def dot(tape: Recorder, a: Any, b: Any) -> Any:
    first, second = grid_of(tape, a), grid_of(tape, b)
    if not (first.extent and second.extent):
        return elementwise(tape, operator.mul, first, second)
    return tensordot(tape, first, second, (-1, max(len(second.extent) - 2, 0)))


def tensordot(tape: Recorder, a: Any, b: Any, axes: Any = 2) -> Any:
    first, second = grid_of(tape, a), grid_of(tape, b)
    left, right = list(string.ascii_lowercase[: len(first.extent)]), list(string.ascii_uppercase[: len(second.extent)])
    pairs = (range(-axes, 0), range(axes)) if type(axes) is int else map(np.atleast_1d, axes)
    for own, other in zip(*pairs, strict=True):
        right[other] = left[own]
    kept = [label for label in left + right if (label in left) != (label in right)]
    return einsum(tape, f"{''.join(left)},{''.join(right)}->{''.join(kept)}", first, second)
