"""An initial value problem on the tape, whichever of SciPy's functions posed it.

Its solution at many times is an array operator. That at one time is a pointwise operation, so a loop from each point
to the next is a recursion like any other, and a loop over the points may integrate at each.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .bodies import as_entries, entries_of, trace_body
from .coupling import operate
from .grids import Grid, Index, Listed
from .refusals import MOST_PIECES, NEEDS_STAGES
from .rewriting import MOVES
from .subgraphs import Method, Solved
from .traced_values import TRACED, Field, Recorder

MOST_STATES = 256
MOST_SINGLE_TIMES = 8  # of one solution at each point. Each is integrated to from the start


def _direction(tape: Recorder, start: Any, end: Any) -> Any:
    """1 or -1. Times that depend on a parameter run forward."""
    span = end - start
    if type(span) not in TRACED or tape.is_known(span):
        return 1.0 if tape.known(span) >= 0 else -1.0
    return 1.0 if tape.traits(span.index) & MOVES else np.where(span < 0, -1.0, 1.0)


def _times(factor: Any, value: Any) -> Any:
    return value if type(factor) is float and factor == 1 else factor * value


class InitialValueProblem:
    """Its body's time runs forward from 0. ``limits`` are the model's own ``rtol``, longest step and ``atol``."""

    def __init__(
        self, tape: Recorder, slopes: Callable[[Any, Any], Any], initial: Any, span: tuple[Any, Any], *limits: Any
    ) -> None:
        self.tape, self.initial, self.start = tape, list(entries_of(initial)), span[0]
        self.states, self.direction = len(self.initial), _direction(tape, *span)
        if not 0 < self.states <= MOST_STATES or np.ndim(initial) > 1:
            tape.refuse(f"it integrates more than {MOST_STATES} equations, or a state that is no vector", final=True)

        def outputs(elapsed: Any, *state: Any) -> list[Any]:
            found = list(entries_of(slopes(self.start + _times(self.direction, elapsed), as_entries(state))))
            if len(found) != self.states:
                tape.refuse(f"its equations give {len(found)} slopes for {self.states} states", final=True)
            return [*(_times(self.direction, each) for each in found), *self.initial]

        self.subgraph = trace_body(tape, 1 + self.states, outputs, is_system=True)
        relative, longest, absolute = limits
        each = list(entries_of(absolute))
        self.limits = [np.min(relative), longest or math.inf, *each * (self.states // len(each))]
        self._singles: dict[int, list[Any]] = {}

    def _elapsed(self, times: Any) -> Any:
        return _times(self.direction, times - self.start)

    def at_time(self, time: Any) -> list[Any]:
        tape, body = self.tape, self.subgraph.body
        self.subgraph.check_moves(tape, [time, self.start])
        tape.flows += not tape.couples and tape.loop is None and not tape.sums
        if tape.flows > MOST_PIECES:  # as a recursion, one will do for all
            tape.refuse(NEEDS_STAGES)
        others = [*self.limits, self._elapsed(time)]
        return [self.subgraph.apply(tape, Solved(Method.FLOW, body, state), others) for state in range(self.states)]

    def _at_each_point(self, times: Any) -> Grid:
        def entry(indices: tuple[Index, ...]) -> Any:
            row, state = indices
            if type(row) is not int or type(state) is not int:
                raise Listed
            if row not in self._singles:
                self._singles[row] = self.at_time(times[row])
            if len(self._singles) > MOST_SINGLE_TIMES:
                self.tape.refuse(NEEDS_STAGES)
            return self._singles[row][state]

        return Grid(self.tape, (len(times), self.states), entry)

    def _as_array(self, times: Any) -> Any:
        """Times that move add their own change, times the slopes there."""
        tape, body, shape = self.tape, self.subgraph.body, (len(times), self.states)
        self.subgraph.check_moves(tape, [times, self.start])
        elapsed = tape.lift(self._elapsed(times))
        moves = bool(tape.traits(elapsed.index) & MOVES)
        system = self.subgraph.apply(tape, Solved(Method.SYSTEM, body), self.limits)
        whole = operate(tape, "integrate", [elapsed], [system], (1 + body.moving + moves, *shape))

        def plane(number: int) -> Any:
            return operate(tape, "solution", [whole], [tape.record(("number", float(number)), ())], shape)

        if not moves:
            return plane(0)
        return plane(0) + plane(1 + body.moving) * (elapsed - tape.apply("frozen", elapsed)).reshape(-1, 1)

    def at_times(self, times: Any) -> Any:
        """With a row for each. They lie in the order of the integration."""
        tape = self.tape
        if type(times) is not Field and len(times) <= 2:
            rows = [self.initial if time is self.start else self.at_time(time) for time in times]
            return as_entries([each for row in rows for each in row]).reshape(len(times), self.states)
        if tape.couples:
            return self._as_array(times if type(times) is Field or not tape.is_known(times) else tape.known(times))
        return self._at_each_point(times) if tape.loop is not None or tape.sums else tape.refuse(NEEDS_STAGES)
