"""One traced call of a model."""

from __future__ import annotations

import math
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import Enum
from functools import lru_cache
from sys import getrefcount
from typing import Any, NamedTuple

import numpy as np

from .branches import explore
from .coupled_tape import CoupledTape
from .iteration import ACTIVE
from .leftovers import collect_young, replace_leftovers
from .loops import at_each_point
from .nodes import EXACT_FORMS, ROUNDINGS, THRESHOLDS, Graph, Node, Recipe, ancestors
from .operations import OPERATIONS
from .refusals import (
    CARRIES,
    COUPLES,
    MAX_FUNCTIONS,
    MAX_STEPS,
    NEEDS_DATA,
    SIDE_EFFECTS,
    TOO_LONG,
    Untraceable,
    place_among,
    raised,
)
from .rewriting import MOVES, ONE_POINT, pruned
from .silence import Silence
from .staged_recipe import compacted, is_staged, point_columns
from .stand_ins import Copies
from .state import Snapshot
from .thorough_tape import ThoroughTape
from .traced_values import Field, Scalar, Stack
from .tracer import Tape

COSTLY = frozenset(name for name, operation in OPERATIONS.items() if isinstance(operation.compute, str))
INEXACT = COSTLY - {"sqrt", "cbrt", "table_entry", "table_interval", *ROUNDINGS, *EXACT_FORMS.values()}
DEBUGGERS = ("breakpoint", "set_trace")  # whose prompt must be seen
# A side of a branch is run whether or not any fit takes it, and what these do could not be undone.
IRREVERSIBLE = (*DEBUGGERS, "open", "input", "write", "save", "savez", "savetxt", "savefig", "to_csv", "dump", "show")
IRREVERSIBLE += ("system", "Popen", "subprocess", "unlink", "rmtree", "_exit", "kill", "sleep")  # type: ignore[assignment]


class Way(Enum):
    PLAIN = "the model as it is, on the quick tape"
    THOROUGH = "a copy of it with stand-ins"
    ONE_BY_ONE = "the same, for a model that is written for one number"
    LITERAL = "a copy that keeps its own arrays, objects and loops"
    COUPLED = "a copy with stand-ins, whose loops are run through and whose arrays are whole"


class Trace(NamedTuple):
    recipe: Recipe
    constants: list[float]
    inputs: list[Any]  # one array for each input of the graph
    predictors: list[int | None]  # which predictor each input is; None for a captured array
    shape: tuple[int, ...]  # of the model's value
    symbolic: bool
    stacked: bool  # whether x was several predictors
    flattens: bool  # whether the model ravels its value
    portable: bool  # whether the same graph and constants hold for any other x
    doubtful: bool = False  # whether it met more than plain arithmetic, and is compared again at the solution
    stateful: bool = False  # whether the model stores what it is given or computes, prints or warns
    frozen: bool = False  # whether it is meant to keep what it captured, whatever the function captures later
    raises: bool = False  # whether it is NaN at some parameters because the function raises there
    branches: bool = False  # whether it has joined the sides of an `if`
    # If it is staged, what its graph reads, with None for a predictor. Its `inputs` are then `point_columns`.
    whole: tuple[np.ndarray | None, ...] | None = None


def _note_error(tape: Tape, error: BaseException) -> None:
    if not tape.refusal:
        tape.refusal = str(error) if type(error) is Untraceable else raised(error)
        tape.place = place_among(reversed(list(traceback.walk_tb(error.__traceback__))))


def run(function: Callable[..., Any], tape: Tape, x: Any, count: int) -> tuple[int, Any]:
    """The index and extent of the model's value, unless the tape has a refusal. No stand-in outlives this by itself."""
    parameters = []
    for index in range(count):
        parameter = Scalar()
        parameter.tape, parameter.index, parameter.extent = tape, index, ()
        parameters.append(parameter)
    try:
        value = tape.lift(function(x, *parameters))
    except (Exception, SystemExit) as error:
        # A fault of the model's own comes up again, untouched, when it is called with numbers.
        _note_error(tape, error)
        return 0, ()
    finally:
        tape.open, tape.views = False, None
        if tape.silence:
            tape.silence.end()
    if value.extent and value.extent[0] == "selected":
        tape.refusal = tape.refusal or "it returns a selection of the points"
    return value.index, value.extent


def stand_in_for(x: Any, tape: Tape, shape: tuple[int, ...] | None) -> Any:
    if type(x) is tuple:
        return Stack(tape, [tape.input(row, index, shape or row.shape) for index, row in enumerate(x)])
    return tape.input(x, 0, shape or x.shape)


class _Paths:
    """A model as one function, whose value is that of whichever path its branches take."""

    def __init__(self, model: Any, tape: ThoroughTape, way: Way, state: Snapshot | None) -> None:
        self.model, self.tape, self.way, self.state = model, tape, way, state
        tape.is_careful = state is not None
        tape.may_branch = state is None or (state.used.isdisjoint(IRREVERSIBLE) and not state.fills)
        self.changes: list[int] | None = None  # to the model's state, which must be the same on each path

    def __call__(self, x: Any, *parameters: Any) -> Any:
        tape, copies = self.tape, Copies(self.way is not Way.LITERAL)
        first = x.rows[0] if type(x) is Stack else x
        tape.points = first.extent if type(first) is Field else first.shape if type(first) is np.ndarray else ()
        token = ACTIVE.set(None if self.way is Way.LITERAL else tape)
        try:
            function = copies.of_model(self.model)
            value = explore(tape, lambda: self._path(function, copies, x, parameters))
        finally:
            ACTIVE.reset(token)
            copies.close()
        if value is None:
            tape.refuse("it raises an exception whatever its parameters are")
        if tape.traits(value.index) & ONE_POINT:
            tape.refuse(CARRIES)
        return value

    def _path(self, function: Any, copies: Copies, x: Any, parameters: Any) -> Any:
        tape = self.tape
        tape.looped, tape.pieces = None, 0
        x = x.copy() if type(x) in (Field, Stack) else tape.concrete() if tape.branched and tape.concrete else x
        x = tape.captured(x) if tape.couples else x
        try:
            if self.way is Way.ONE_BY_ONE:
                value = at_each_point(tape, lambda each: function(each, *parameters), [tape.lift(x)])
                value = np.transpose(np.stack(value)) if type(value) is tuple else value
            else:
                value = function(x, *parameters)
            if tape.loop is not None:
                moves = any(tape.traits(question.value) & MOVES for question in tape.paths.answers)
                tape.refuse("it leaves a loop over the points early" + COUPLES, tape.branch, moves)
            value = tape.lift(value)
            self._compare_changes()
            return value
        finally:
            tape.stateful |= copies.undo_assignments()
            if tape.branched and self.state is not None and self.state.changes():
                tape.stateful = True
                self.state.restore(tape)

    def _compare_changes(self) -> None:
        """A side that stores more than another fills a cache, and the other would read it as a constant."""
        if self.tape.branched and self.state is not None:
            changes = self.state.changes()
            if self.changes not in (None, changes):
                self.tape.refuse(SIDE_EFFECTS, self.tape.branch)
            self.changes = changes


def _tape_for(way: Way, count: int, concrete: Callable[[], Any] | None) -> ThoroughTape:
    return CoupledTape(count, concrete) if way is Way.COUPLED else ThoroughTape(count, concrete, way is Way.LITERAL)


def trace(
    function: Callable[..., Any],
    x: Any,
    count: int,
    symbolic: bool,
    shape: tuple[int, ...] | None = None,
    state: Snapshot | None = None,
    start: Any = None,
    way: Way = Way.PLAIN,
    concrete: Callable[[], Any] | None = None,
) -> Trace:
    """Call ``function(x, *parameters)`` with stand-ins, or raise `Untraceable`.

    If ``symbolic``, x (an array, or a tuple of predictors) is a stand-in too, of the given shape
    or its own, so that no array is computed. Otherwise the model gets x as it is: whatever it
    computes from x alone, such as a mean or a cumulative sum, enters as a captured value. In any
    ``way`` but the plain one, a symbolic x becomes ``concrete()`` if the model asks for its numbers.

    With the model's ``state``, the call is silent, and is undone if it stops halfway or stores a stand-in.
    Any that is stored elsewhere becomes its value at ``start``.
    """
    tape = Tape(count)
    if way is not Way.PLAIN:
        tape = _tape_for(way, count, concrete)
        function = _Paths(function, tape, way, state)
    if state is not None and state.used.isdisjoint(DEBUGGERS):
        tape.silence = Silence()
    alone = getrefcount(tape)  # every stand-in refers to it
    output, extent = run(function, tape, stand_in_for(x, tape, shape) if symbolic else x, count)
    if getrefcount(tape) > alone:
        collect_young()
    stored = getrefcount(tape) > alone
    if state is not None and (stored or tape.refusal):
        state.restore(tape if stored else None)
    if getrefcount(tape) > alone:
        replace_leftovers(tape, np.ones(count) if start is None else start)
    if tape.refusal:
        raise Untraceable(tape.refusal, tape.final, tape.place)
    stateful = stored or tape.stateful or bool(tape.silence and tape.silence.broken)
    return conclude(tape, Recipe(count, tuple(tape.steps), output), extent, symbolic, type(x) is tuple, stateful)


@contextmanager
def unnoticed(function: Callable[..., Any]) -> Iterator[None]:
    """For calls on made-up data, of which neither the model nor the user should see anything."""
    state, silence = Snapshot(function), Silence()
    try:
        yield
    finally:
        silence.end()
        state.restore()


@lru_cache(maxsize=512)
def is_delicate(recipe: Recipe) -> bool:
    """Whether a function that may round otherwise than NumPy's reaches a threshold that no parameter moves."""
    inexact: set[Node] = set()
    for node in ancestors([Graph(recipe).output]):
        reached = not inexact.isdisjoint(node.operands)
        steady = node.operation in ROUNDINGS or (node.operation in THRESHOLDS and not node.parameters)
        if reached and steady:
            return True
        if node.operation in INEXACT or (reached and node.operation not in THRESHOLDS):
            inexact.add(node)
    return False


def _needed(tape: Tape, recipe: Recipe, extent: Any) -> tuple[Recipe, list[tuple[Any, int | None]]]:
    """The recipe that is compiled, and its inputs."""
    inputs = tape.inputs
    if tape.couples:
        recipe, inputs = compacted(tape, recipe.output, extent)
    elif tape.thorough:
        recipe, used = pruned(recipe, sum(predictor is not None for _, predictor in inputs))
        inputs = [inputs[index] for index in used]
    costly = len(recipe.steps) > MAX_FUNCTIONS and sum(step[0] in COSTLY for step in recipe.steps) > MAX_FUNCTIONS
    if costly or len(recipe.steps) > MAX_STEPS:
        raise Untraceable(TOO_LONG)
    return recipe, inputs


def _on_grid(inputs: list[Any], grid: tuple[int, ...] | None, extent: Any) -> list[Any]:
    """The inputs, broadcast as they were in the model, unless a sum has taken that axis away again."""
    if grid is None or (size := math.prod(grid)) != math.prod(extent):
        return inputs
    try:
        return [array if array.size == size else np.broadcast_to(array, grid) for array in inputs]
    except ValueError:
        raise Untraceable("it uses arrays of different shapes") from None


def _by_point_numbers(traced: Trace) -> Trace:
    """A staged model, as a function of the number of the point."""
    flat = [np.asarray(array).reshape(-1) for array in traced.inputs]
    whole = tuple(array if place is None else None for array, place in zip(flat, traced.predictors, strict=True))
    if any(each is None and array.size != math.prod(traced.shape) for each, array in zip(whole, flat, strict=True)):
        raise Untraceable(NEEDS_DATA)
    columns, predictors = point_columns(flat, traced.shape), [*traced.predictors, None]
    return traced._replace(inputs=columns, predictors=predictors, portable=False, whole=whole)


def conclude(tape: Tape, recipe: Recipe, extent: Any, symbolic: bool, stacked: bool, stateful: bool) -> Trace:
    recipe, kept = _needed(tape, recipe, extent)
    symbolic = symbolic and not tape.has_read
    inputs = _on_grid([array for array, _ in kept], tape.grid, extent)
    predictors = [predictor if symbolic else None for _, predictor in kept]
    portable = symbolic and not tape.saw_size and None not in predictors
    doubtful = tape.doubtful or stateful or not symbolic or is_delicate(recipe)
    form = (extent, symbolic, symbolic and stacked, tape.flattened, portable)
    habits = (doubtful, stateful, False, tape.raises, tape.branched)
    traced = Trace(recipe, tape.constants, inputs, predictors, *form, *habits)
    return _by_point_numbers(traced) if tape.couples and is_staged(recipe) else traced
