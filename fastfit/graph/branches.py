"""``if`` on a traced value. The model is run down each side, and the sides are joined by ``where``.

A side that raises is outside the model's domain, and has the value NaN.
"""

from __future__ import annotations

import math
import sys
import traceback
from collections.abc import Callable
from opcode import opname
from typing import Any, NamedTuple

from .nodes import LEAVES, sources
from .refusals import CARRIES, COUPLES, MANY_PATHS, MOST_PATHS, MOST_PIECES, SIDE_EFFECTS, UNTIL_IT_CONVERGES, Place
from .rewriting import ARRAY, MOVES, ONE_POINT
from .state import is_library
from .traced_values import Recorder, Traced

ENDS_OF_BLOCKS = ("JUMP", "RETURN", "YIELD", "FOR_ITER", "RAISE")  # which are in the names of such instructions
ANYWHERE = "it decides for all the points by whether any or all pass a test"


class Question(NamedTuple):
    """Whether a value is true. Of an array, whether it is ``truth`` at any point."""

    value: int
    extent: Any = ()
    truth: bool | None = None


class Paths:
    """The answers on the path that is being run. A new question is answered with yes, and its other side run later."""

    def __init__(self, given: dict[Question, bool]) -> None:
        self.answers = given
        self.asker: Any = None  # the code that asked last
        self.fresh: list[tuple[Question, Place | None]] = []


def answer(tape: Recorder, question: Question) -> bool:
    paths = tape.paths
    if question not in paths.answers:
        if len(paths.answers) >= MOST_PATHS:
            tape.refuse(MANY_PATHS)
        if tape.couples and not tape.sums and len(paths.answers) >= MOST_PIECES:  # its paths share no steps
            tape.refuse(UNTIL_IT_CONVERGES)
        if not tape.may_branch:
            tape.refuse(SIDE_EFFECTS)
        paths.answers[question] = True
        paths.fresh.append((question, tape.here() if tape.is_careful else None))
        tape.branched, tape.branch = True, tape.branch or paths.fresh[-1][1]
    paths.asker = tape.caller().f_code
    return bool(paths.answers[question])


def _as_bound(tape: Recorder, test: int, truth: bool) -> tuple[int, int, float, bool] | None:
    """A comparison with a constant: the value, the side of the bound that it is on, that bound, and if strictly."""
    operation, *operands = tape.steps[test - tape.parameters] if test >= tape.parameters else ("",)
    constants = [
        each for each in operands if operation in ("less", "less_equal") and each < 0 and not tape.traits(each)
    ]
    if len(constants) != 1 or math.isnan(bound := tape.constants[~constants[0]]):
        return None
    place = operands.index(constants[0])
    return (
        tape.first_alike(operands[1 - place]),
        -1 if bool(place) == truth else 1,
        bound,
        (operation == "less") == truth,
    )


def _implied(tape: Recorder, test: int) -> bool | None:
    """The answer in a solver's function, if those before it leave only one. A schedule of doses then has few paths."""
    known = [_as_bound(tape, each.value, truth) for each, truth in tape.paths.answers.items() if tape.sums]
    for truth in (True, False) if any(known) and _as_bound(tape, test, True) else ():
        value, side, bound, strictly = _as_bound(tape, test, truth)  # type: ignore[misc]
        if any(
            each and each[:2] == (value, side) and (side * each[2], each[3]) >= (side * bound, strictly)
            for each in known
        ):
            return truth
    return None


def decide(tape: Recorder, value: Traced) -> bool:
    if not (traits := tape.traits(value.index)) & (MOVES | ONE_POINT):
        return bool(tape.numbers(value))
    if traits & ONE_POINT and tape.loop is None:
        tape.refuse(CARRIES)
    if (implied := _implied(tape, value.index)) is not None:
        return implied
    return answer(tape, Question(value.index, tape.loop.extent if traits & ONE_POINT else ()))


def anywhere(tape: Recorder, mask: Traced, truth: bool = True) -> bool:
    """``mask.any()``, or with no ``truth`` the opposite of ``mask.all()``."""
    if mask.extent[0] == "selected":
        within = tape.view(mask.extent[1], mask.extent[2])
        return anywhere(tape, within & tape.view((mask != 0 if truth else mask == 0).index, within.extent))
    if tape.traits(mask.index) & ONE_POINT:
        tape.refuse(CARRIES)
    return answer(tape, Question(mask.index, mask.extent, truth))


def is_about_to_raise() -> bool:
    """Whether the user's code runs straight from here to a ``raise``, so that a value can only go into its message."""
    frame = next(each for each, _ in traceback.walk_stack(sys._getframe()) if not _is_in_library(each))
    following = (opname[code] for code in frame.f_code.co_code[frame.f_lasti :: 2])
    return "RAISE" in next(name for name in following if any(part in name for part in ENDS_OF_BLOCKS))


def _is_in_library(frame: Any) -> bool:
    return is_library(frame.f_globals.get("__name__"))


def _is_deliberate(error: BaseException | None, asker: Any) -> bool:
    """Whether the model raised it, or code that had just tested a value. Any other may come of the stand-ins."""
    while error is not None and type(error) is not SystemExit:
        last = error.__traceback__
        while last is not None and last.tb_next is not None:
            last = last.tb_next
        if last is None or (_is_in_library(last.tb_frame) and last.tb_frame.f_code is not asker):
            return False
        if opname[last.tb_frame.f_code.co_code[last.tb_lasti]] != "RAISE_VARARGS":
            return False
        error = error.__context__
    return True


def _known(tape: Recorder, index: int, facts: dict[int, bool]) -> bool | None:
    """The truth of a step, if it follows from that of its operands."""
    operation, *operands = tape.steps[index - tape.parameters]
    truths = [facts.get(each) for each in operands]
    if operation == "equal" and operands[1] < 0 and tape.constants[~operands[1]] == 0 and truths[0] is not None:
        return not truths[0]
    if operation in ("logical_and", "logical_or"):
        decisive = operation == "logical_or"
        return decisive if decisive in truths else None if None in truths else not decisive
    return None


def _assuming(tape: Recorder, value: Traced, mask: int, truth: bool) -> int:
    """The value at the points where the mask has that truth."""
    count, facts, moved = tape.parameters, {mask: truth}, dict[int, int]()
    for index in sorted(sources(tape.steps, count, [value.index])):
        if index < count or (step := tape.steps[index - count])[0] in LEAVES:
            continue
        if index != mask and (known := _known(tape, index, facts)) is not None:
            facts[index] = known
        if step[0] == "where" and step[1] in facts:
            chosen = step[2 if facts[step[1]] else 3]
            moved[index] = moved.get(chosen, chosen)
        elif not moved.keys().isdisjoint(step[1:]):
            moved[index] = tape.record((step[0], *[moved.get(each, each) for each in step[1:]]), ()).index
    return moved.get(value.index, value.index)


def _join_anywhere(tape: Recorder, question: Question, place: Place | None, some: Any, none: Any) -> Any:
    """A test of all the points leaves them apart if it only saves work, or only guards the domain."""
    mask, truth = question.value, bool(question.truth)
    if some is None or not tape.traits(some.index) & (MOVES | ARRAY):  # a constant is a penalty, and fits nothing
        tape.raises = True
        sides = (math.nan, none) if truth else (none, math.nan)
        return tape.apply("where", tape.view(mask, question.extent), *sides)
    if none is None or _assuming(tape, some, mask, not truth) != _assuming(tape, none, mask, not truth):
        tape.refuse(ANYWHERE + COUPLES, place, bool(tape.traits(mask) & MOVES))
    return some


def explore(tape: Recorder, call: Callable[[], Any]) -> Any:
    """The traced value that ``call()`` returns, or the list of them, by whichever path. None if it raises on all."""
    outer, paths = tape.paths, 0

    def run(given: dict[Question, bool]) -> Any:
        nonlocal paths
        if (paths := paths + 1) > MOST_PATHS:
            tape.refuse(MANY_PATHS)
        tape.paths = path = Paths(given.copy())
        loop = tape.loop
        try:
            value = call()
        except (Exception, SystemExit) as error:
            if tape.refusal or not (path.answers and _is_deliberate(error, path.asker)):
                raise
            value, tape.raises, tape.loop = None, True, loop
        while path.fresh:
            question, place = path.fresh.pop()
            other = run(given | {each: True for each, _ in path.fresh} | {question: False})
            value = _join(tape, question, place, value, other)
        return value

    try:
        return run(outer.answers)
    finally:
        tape.paths, run = outer, None  # type: ignore[assignment]  # it refers to itself, and would keep the tape


def _join_outputs(tape: Recorder, question: Question, place: Place | None, first: Any, second: Any) -> list[Any]:
    """Those of a solver's function, of which a branch often changes only one."""
    pairs = zip(first or [None] * len(second), second or [None] * len(first), strict=True)
    return [a if first and second and a.index == b.index else _join(tape, question, place, a, b) for a, b in pairs]


def _join(tape: Recorder, question: Question, place: Place | None, first: Any, second: Any) -> Any:
    if first is None and second is None:
        return None
    if list in (type(first), type(second)):
        return _join_outputs(tape, question, place, first, second)
    if question.truth is not None:
        return _join_anywhere(tape, question, place, first, second)
    test = tape.view(question.value, ())
    if question.extent and tape.loop is None:
        test = tape.collected(test, question.extent)
    return tape.apply("where", test, *(math.nan if side is None else side for side in (first, second)))
