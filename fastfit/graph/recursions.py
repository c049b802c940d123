"""A loop that fills an array one item at a time, where an item may need those before it.

The loop runs as it is written, and leaves the steps of every turn on the tape. They are then rolled up again. A
*column* is the same step of consecutive turns: its constants become an input, and a column that lies a turn behind
is a carried value. Whatever is taken for a column, the array has exactly its values, so a wrong guess can only fail.
"""

from __future__ import annotations

import math
from contextlib import suppress
from functools import cache
from itertools import groupby, pairwise
from typing import Any

import numpy as np

from .array_operators import CARRIED, COUPLING, PUT, STORED
from .coupling import Recursion, operate, rearranged, step_of, stored_index, table, take
from .dtypes import REAL
from .nodes import LEAVES, REDUCTIONS, sources
from .refusals import Untraceable
from .traced_values import Recorder, Traced

FEWEST_TURNS = 4  # that are worth rolling up
LONGEST_LAG = 32  # turns, each of which is one more carried value
UNLIKE_AT_FIRST = 3  # turns that may differ from the rest only in their operands, as when they start from numbers
MOST_TERMS = 1 << 22  # of the sums of all the turns
IRREGULAR = (
    "the turns of its loop over the points are not alike, or sum over the results of earlier ones; carry a running sum "
    "from turn to turn"
)

Column = tuple[int, ...]


class _Unlike(Exception):
    """The values of a column are not computed in one way."""


def _written(tape: Recorder, index: int) -> tuple[int, dict[int, int]]:
    """The array before any item was put in it, and the value at each place that one was."""
    items: dict[int, int] = {}
    while (step := step_of(tape.view(index, ())))[0] == PUT:
        items.setdefault(int(tape.constants[~step[3]]), step[2])
        index = step[1]
    return index, items


def put(array: Traced, place: int, value: Any) -> Traced:
    """The array with that item of its flat form replaced."""
    tape = array.tape
    known = tape.written.pop(array.index, None) or _written(tape, array.index)
    known[1][place] = index = tape.lift(value).index
    step = (PUT, array.index, index, tape.constant(place), tape.constant(float(math.prod(array.extent))))
    result: Traced = tape.record(step, array.extent)
    tape.written[result.index], tape.has_items = known, True
    return result


def _in_whole(tape: Recorder, index: int, place: int) -> tuple[int, int]:
    """An item of a row is one of the matrix, so that all the turns of a loop over its rows read the same array."""
    operation, *operands = step_of(tape.view(index, ()))
    if operation == "window" and operands[1] < 0:
        outer = place + int(tape.constants[~operands[1]])
    elif operation == "take" and (places := _table_in(tape, operands[1])) is not None:
        outer = int(places.flat[place])
    else:
        return index, place
    size = tape.constants[~step_of(tape.view(operands[0], ()))[-1]]
    return _in_whole(tape, operands[0], outer) if 0 <= outer < size else (index, place)


def _table_in(tape: Recorder, stored: int) -> np.ndarray | None:
    """The numbers of a stored array, if it is a plain one."""
    operation, value, *_ = step_of(tape.view(stored, ()))
    step = step_of(tape.view(value, ())) if operation == STORED else ("",)
    return tape.inputs[step[1]][0] if step[0] == "input" and tape.inputs[step[1]][1] is None else None


def item_of(array: Traced, place: int) -> Traced:
    tape = array.tape
    if array.index not in tape.written:
        tape.written[array.index] = _written(tape, array.index)
    base, items = tape.written[array.index]
    if place in items:
        return tape.view(items[place], ())  # type: ignore[no-any-return]
    if base < tape.parameters or tape.steps[base - tape.parameters][0] == "number":  # one number all over
        return tape.view(base, ())  # type: ignore[no-any-return]
    whole, place = _in_whole(tape, stored_index(tape, tape.view(base, array.extent)), place)
    result: Traced = tape.record(("item", whole, tape.constant(place)), ())
    if array.dtype != REAL:
        tape.dtypes[result.index] = array.dtype
    return result


class _Run:
    """Evenly spaced values, the last of each turn of one loop, as an array."""

    def __init__(self, roller: Roller, ends: Column) -> None:
        self.roller, self.tape, self.ends, self.stride = roller, roller.tape, ends, ends[-1] - ends[-2]
        self.recursion = Recursion(self.tape, len(ends))
        self.known: dict[Column, int] = {}
        self.lagging: list[Column] = []
        self.sums = False  # whether each turn takes one, over arrays of its own

    def array(self) -> Traced:
        value, following = self._body(self.ends), []
        for column in self.lagging:  # which grows meanwhile
            following.append(self.tape.view(self._body((*column[1:], column[-1] + self.stride)), ()))
        result = self.tape.view(value, self.recursion.shape)
        if not following:
            return result  # type: ignore[no-any-return]
        if self.sums:
            raise _Unlike
        self.recursion.close(following)
        return self.recursion.collect(result)

    def _body(self, top: Column) -> int:
        """Record a column once, after its operands. A stack, since a turn may be deeper than Python's."""
        pending: list[tuple[Column, Any]] = [(top, None)]
        while pending:
            column, step = pending.pop()
            if step is not None:
                self.known[column] = self.tape.record((step[0], *map(self.known.get, step[1:])), ()).index
            elif column not in self.known and (step := self._leaf_or_step(column)) is not None:
                pending += [(column, step), *((operand, None) for operand in step[1:])]
        return self.known[top]

    def _leaf_or_step(self, column: Column) -> tuple[Any, ...] | None:
        """Record a column that has no operands in its own turn. Of any other, return the operation and those."""
        tape, last, turn = self.tape, column[-1], self.ends[-2]
        if column.count(last) == len(column):
            self.known[column] = last
        elif max(column) < 0:
            self.known[column] = self._numbers([tape.constants[~index] for index in column])
        elif last - column[-2] != self.stride or last <= self.ends[0] - self.stride:
            self.known[column] = self.roller.array(column).index
        elif last <= turn:
            if turn - last >= LONGEST_LAG * self.stride:
                raise _Unlike
            self.lagging.append(column)
            self.known[column] = self.recursion.carry(tape.view(column[0], ())).index
        else:
            return self._step(column)
        return None

    def _numbers(self, values: list[float]) -> int:
        same = values.count(values[0]) == len(values)
        return int(self.tape.lift(values[0] if same else table(self.tape, np.array(values, float))).index)

    def _transposed(self, column: Column) -> tuple[Any, ...]:
        """The operation of its steps, and a column for each operand."""
        steps, count = self.tape.steps, self.tape.parameters
        if min(column) < count:
            raise _Unlike
        names, *operands = zip(*(steps[index - count] for index in column), strict=False)
        if names.count(names[0]) < len(names) or names[0] in (PUT, CARRIED):
            raise _Unlike
        return names[0], *operands

    def _wholes(self, constants: Column) -> np.ndarray:
        if max(constants) >= 0:
            raise _Unlike
        return np.array([self.tape.constants[~index] for index in constants], int)

    def _taken(self, arrays: Column, places: np.ndarray) -> int:
        """From an array that all the turns read."""
        if len(set(arrays)) > 1:
            raise _Unlike
        (size,) = self._wholes(self._transposed(arrays[:1])[-1]).tolist()
        return int(take(self.tape.view(arrays[0], (size,)), places).index)

    def _step(self, column: Column) -> tuple[Any, ...] | None:
        name, *operands = step = self._transposed(column)
        if name == "number" and len(set(operands[0])) == 1:
            self.known[column] = column[0]
        elif name == "item":
            self.known[column] = self._taken(operands[0], self._wholes(operands[1]))
        elif name == "inner":
            self.known[column] = self._sum(*operands)
        elif name in COUPLING or name in LEAVES:
            raise _Unlike
        else:
            return step
        return None

    def _sum(self, first: Column, second: Column) -> int:
        """The arrays of all the turns are laid end to end, and each product is added to the sum of its own turn."""
        tape, sizes, self.sums = self.tape, self._wholes(self._transposed(first)[-1]), True
        turns = np.arange(len(sizes)).repeat(sizes)
        if len(turns) > MOST_TERMS:
            raise _Unlike
        places = np.arange(len(turns)) - (sizes.cumsum() - sizes)[turns]

        def repeated(column: Column) -> int:
            if len(set(column)) == 1:
                return column[0]
            return int(take(tape.view(self._body(column), sizes.shape), turns).index)

        @cache
        def joined(column: Column) -> int | None:
            """None if it is one number in each turn."""
            if column[-1] < tape.parameters or step_of(tape.view(column[-1], ()))[0] in ("number", *REDUCTIONS):
                return None
            name, *operands = self._transposed(column)
            if name == "input":
                return self._end_to_end([tape.inputs[place][0] for place in operands[0]], sizes)
            if name == "window":
                return self._taken(operands[0], self._wholes(operands[1])[turns] + places)
            if name in COUPLING - {STORED}:
                raise _Unlike
            if name == STORED:
                return either(operands[0])
            if all(joined(each) is None for each in operands):
                return None
            return int(tape.record((name, *map(either, operands)), ()).index)

        def either(column: Column) -> int:
            return repeated(column) if (index := joined(column)) is None else index

        products = tape.record(("multiply", either(first), either(second)), turns.shape)
        return operate(tape, "add_at", [products, table(tape, turns)], (), sizes.shape).index

    def _end_to_end(self, arrays: list[np.ndarray], sizes: np.ndarray) -> int:
        if self.tape.inputs[0][1] is not None or [array.size for array in arrays] != sizes.tolist():
            raise _Unlike
        return int(table(self.tape, np.concatenate(arrays, axis=None)).index)


class Roller:
    """It rolls up the loops of a finished tape, by recording further steps that can take the place of theirs."""

    def __init__(self, tape: Recorder, output: int) -> None:
        self.tape = tape
        self._arrays: dict[Column, Traced] = {}
        self._runs: list[Column] = []
        self._filled: dict[int, int] = {}
        for index in sorted(sources(tape.steps, tape.parameters, [output]).intersection(tape.written)):
            if index >= tape.parameters:
                self.replacement(index)  # now, so that all the turns are known before any is asked for

    def _turn(self, pair: tuple[int, int]) -> Any:
        """What two turns that are alike have in common."""
        first, last = (index + 1 - self.tape.parameters for index in pair)
        return [step[0] for step in self.tape.steps[first:last]]

    def _rolled(self, ends: Column) -> list[Any]:
        """As the first few values, and an array of the rest."""
        for skipped in range(min(UNLIKE_AT_FIRST + 1, len(ends) - FEWEST_TURNS + 1)):
            try:
                rest = _Run(self, ends[skipped:]).array()
            except _Unlike:
                continue
            self._runs.append(ends[skipped:])
            return [*(self.tape.view(index, ()) for index in ends[:skipped]), rest]
        if len(ends) > LONGEST_LAG:
            raise Untraceable(IRREGULAR)
        return [self.tape.view(index, ()) for index in ends]

    def _parts(self, indices: list[int]) -> list[Any]:
        """Rising values of steps, as arrays and single values."""
        parts, done = list[Any](), 0
        for _, turns in groupby(pairwise(indices), self._turn):
            stop = done + len(list(turns)) + (done == 0)
            parts += self._rolled(tuple(indices[done:stop]))
            done = stop
        return parts or [self.tape.view(index, ()) for index in indices]

    def _placed(self, base: Traced, items: dict[int, int]) -> Traced:
        tape, count = self.tape, self.tape.parameters
        distinct = sorted(set(items.values()))
        numbers = np.array([tape.constants[~index] for index in distinct if index < 0], float)
        parameters = [tape.view(index, ()) for index in distinct if 0 <= index < count]
        computed = self._parts([index for index in distinct if index >= count])
        places = np.arange(base.size)
        places[list(items)] = base.size + np.searchsorted(distinct, list(items.values()))
        return rearranged(lambda *_: places, base, numbers, *parameters, *computed)  # type: ignore[no-any-return]

    def array(self, column: Column) -> Traced:
        """Of any single values."""
        if column not in self._arrays:
            blank = self.tape.view(self.tape.lift(0.0).index, (len(column),))
            self._arrays[column] = self._placed(blank, dict(enumerate(column)))
        return self._arrays[column]

    def replacement(self, index: int) -> int:
        """The value itself, unless it is an array that was filled by items, or lies in a turn that was rolled up."""
        tape = self.tape
        if (step := tape.steps[index - tape.parameters])[0] == PUT:
            if index not in self._filled:
                base, items = tape.written.get(index) or _written(tape, index)
                self._filled[index] = self._placed(tape.view(base, (int(tape.constants[~step[-1]]),)), items).index
            return self._filled[index]
        for ends in (ends for ends in self._runs if ends[0] < index <= ends[-1]):
            turn, offset = divmod(index - ends[0] - 1, stride := ends[-1] - ends[-2])
            with suppress(_Unlike):
                column = _Run(self, tuple(range(ends[0] + 1 + offset, ends[-1] + 1, stride))).array()
                return int(take(column, np.array(turn)).index)
        return index
