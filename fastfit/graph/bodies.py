"""Tracing the function that a model hands to a solver, and cutting it out of the tape as a `Body`.

It is called with placeholders for its unknowns. What depends on those is its body. All else that it uses, whether from
``args``, a closure or a global, becomes an operand.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..records.integration import SEEDS
from .branches import explore
from .grids import Entries, Grid, holds_objects
from .nodes import EXACT_FORMS, LEAVES
from .operations import OPERATIONS
from .refusals import TOO_LONG
from .rewriting import MOVES, ONE_POINT, PREDICTOR, TERM
from .subgraphs import EQUATIONS, Body, Solved, methods_in
from .traced_values import TRACED, Field, Recorder, Traced
from .unrolling import unrolled

MOST_STEPS = 4000  # of a body, which then takes some seconds to compile
FEW_UNKNOWNS = 5  # beyond which terms that a constant zero multiplies are left out, as most of a matrix's are
REMEMBERS = "the function that it hands to a solver depends on its own earlier calls; compute from its arguments alone"
COUPLED_UNKNOWNS = "it solves for all the points at once, and couples them; solve for each point alone"


class NoParameters(Exception):
    """Nothing that the solver is given depends on a parameter or on x, so SciPy can find the answer now."""


class Subgraph(NamedTuple):
    body: Body
    operands: tuple[int, ...]  # on the tape

    def apply(self, tape: Recorder, name: Solved, others: Sequence[Any] = (), extent: Any = ()) -> Traced:
        """Record a result of a solver, whose further operands are these."""
        step = (name, *self.operands, *(tape.lift(each).index for each in others))
        return tape.record(step, extent)  # type: ignore[no-any-return]

    def replay(self, tape: Recorder, unknowns: Sequence[Traced], extent: Any = ()) -> list[Traced]:
        """Record the body at these values of its unknowns."""
        indices = [*(each.index for each in unknowns), *self.operands]
        for operation, *operands in self.body.steps:
            indices.append(tape.record((operation, *[indices[each] for each in operands]), ()).index)
        return [tape.view(indices[each], extent) for each in self.body.outputs]

    def check_moves(self, tape: Recorder, others: Sequence[Any] = ()) -> None:
        """Raise unless a parameter reaches the solver."""
        traits = 0
        for index in (*self.operands, *(each.index for each in others if type(each) in TRACED)):
            traits |= tape.traits(index)
        if not traits & (MOVES | PREDICTOR | ONE_POINT):
            raise NoParameters
        if not traits & MOVES:  # another way of tracing has the numbers in x
            tape.refuse("it calls a solver on x alone; do that beforehand, and pass the result as a further predictor")


def entries_of(value: Any) -> Iterator[Any]:
    """The numbers of any array or list, in C's order."""
    if type(value) in (list, tuple, Field, Grid) or holds_objects(value) or np.ndim(value):
        for item in value.flat if issubclass(type(value), np.ndarray) else value:
            yield from entries_of(item)
    else:
        yield value


def as_entries(values: Sequence[Any]) -> Any:
    array = np.empty(len(values), object)
    for place, value in enumerate(values):
        array[place] = value
    return array.view(Entries)


class _Cutter:
    """For the calls of one function, which begin at the tape's present end."""

    def __init__(self, tape: Recorder, unknowns: list[int], trait: int, others_stay: bool) -> None:
        self.tape, self.unknowns, self.trait, self.others_stay = tape, unknowns, trait, others_stay
        self._first, self._firsts = tape.next, dict[Any, int]()
        self._alike: dict[int, int] = {}

    def _step(self, index: int) -> tuple[Any, ...]:
        step = self.tape.steps[index - self.tape.parameters]
        return step if step[0] in LEAVES else (step[0], *(self._alike.get(each, each) for each in step[1:]))

    def _is_constant(self, index: int) -> bool:
        """The unknowns, also those of a solver around this one, are numbered among the constants."""
        return index < 0 and not self.tape.traits(index)

    def _is_zero(self, index: int) -> bool:
        return index < 0 and self.tape.constants[~index] == 0

    def _simplest(self, index: int) -> int:
        operation, *operands = step = self._step(index)
        if len(self.unknowns) > FEW_UNKNOWNS and operation in ("multiply", "add") and any(map(self._is_zero, operands)):
            other, zero = sorted(operands, key=self._is_zero)
            return int(zero if operation == "multiply" else other)
        return self._firsts.setdefault(step, index)

    def _merge(self, outputs: list[int]) -> list[int]:
        """Equal steps of these calls become one. Those of other calls stay apart, so that a loop's turns stay alike."""
        for index in range(self._first + len(self._alike), self.tape.next):
            self._alike[index] = self._simplest(index)
        return [self._alike.get(each, each) for each in outputs]

    def _reach(self, outputs: list[int], is_inside: Callable[[int], Any]) -> tuple[list[int], list[int]]:
        """The steps of a body, and the values other than constants that they and the outputs use."""
        inside, used, pending = set[int](), set[int](), list(outputs)
        while pending:
            if (index := pending.pop()) >= self.tape.parameters and index not in inside and is_inside(index):
                inside.add(index)
                pending += self._step(index)[1:]
            elif index not in inside and index not in self.unknowns and not self._is_constant(index):
                used.add(index)
        return sorted(inside), sorted(used)

    def _moves(self, index: int) -> bool:
        """A pointwise model is differentiated by x too, if that has errors."""
        return bool(self.tape.traits(index) & (MOVES if self.tape.couples else MOVES | PREDICTOR | ONE_POINT))

    def _is_formula(self, index: int) -> bool:
        operation = self._step(index)[0]
        return (operation in OPERATIONS or operation in EXACT_FORMS) and type(operation) is not Solved

    def _extent(self, outputs: list[int]) -> tuple[list[int], list[int]]:
        """Each moving operand takes a lane. Where many come from a few parameters, the body computes them itself."""
        narrow = self._reach(outputs, lambda index: self.tape.traits(index) & self.trait)
        if self.others_stay or sum(map(self._moves, narrow[1])) <= SEEDS:
            return narrow
        wide = self._reach(
            outputs,
            lambda index: self.tape.traits(index) & self.trait or (self._moves(index) and self._is_formula(index)),
        )
        return min(narrow, wide, key=lambda cut: -(-sum(map(self._moves, cut[1])) // SEEDS))

    def cut(self, outputs: list[int]) -> Subgraph:
        """Each use of a constant is an operand of its own, so the body does not depend on which are equal."""
        tape, outputs = self.tape, self._merge(outputs)
        inside, used = self._extent(outputs)
        steps = [*map(self._step, inside), ("", *outputs)]
        if not all(step[0] in OPERATIONS or step[0] in EXACT_FORMS for step in steps[:-1]):
            tape.refuse(COUPLED_UNKNOWNS)
        if len(steps) > MOST_STEPS:
            tape.refuse(TOO_LONG, final=True)
        uses = list(dict.fromkeys(each for step in steps for each in step[1:]))
        variables = sorted(sorted(used, key=uses.index), key=self._moves, reverse=True)
        constants = [each for step in steps for each in step[1:] if self._is_constant(each)]
        leaves = len(self.unknowns) + len(variables)
        places = {index: place for place, index in enumerate([*self.unknowns, *variables])}
        places |= {index: place for place, index in enumerate(inside, leaves + len(constants))}
        free = iter(range(leaves, leaves + len(constants)))
        *body, last = [(step[0], *[places[k] if k in places else next(free) for k in step[1:]]) for step in steps]
        moving, operands = sum(map(self._moves, variables)), (*variables, *constants)
        return Subgraph(Body(len(self.unknowns), len(operands), moving, tuple(body), last[1:]), operands)


def trace_body(
    tape: Recorder, unknowns: int, function: Callable[..., list[Any]], extent: Any = (), is_system: bool = False
) -> Subgraph:
    """Of a function that takes that many values and returns a list, down each of its branches.

    With an ``extent``, the values are arrays of points that it treats each alone. It is traced twice, which shows
    whether it keeps anything that matters from one call to the next.
    """
    points, tape.points = tape.points, tape.points if extent else ()
    tape.sums += 1
    trait = TERM << tape.sums
    indices = [tape.placeholder(trait | MOVES, place) for place in range(unknowns)]
    cutter = _Cutter(tape, indices, trait, not is_system)

    def once() -> Subgraph:
        values = explore(tape, lambda: [*map(tape.lift, function(*(tape.view(each, extent) for each in indices)))])
        if values is None:
            tape.refuse("the function that it hands to a solver raises an exception whatever it is given")
        outputs = [value.index for value in values]
        return cutter.cut(unrolled(tape, outputs, trait) if tape.couples and not extent else outputs)

    try:
        first, second = once(), once()
    finally:
        tape.points, tape.sums = points, tape.sums - 1
    if first != second:
        tape.refuse(REMEMBERS, final=True)
    if is_system and not methods_in(first.body.steps).isdisjoint(EQUATIONS):
        tape.refuse("it integrates inside the slopes of another integration; make one system of both", final=True)
    return first
