"""Why a model is not traced, which line of it is the cause, and how to write that otherwise.

A reason is the cause, and then after a semicolon the advice.
"""

from __future__ import annotations

import linecache
import os
from collections.abc import Iterable
from types import CodeType, FrameType

from .state import is_installed, is_library

# Compiling takes several seconds at either limit, and grows faster than the graph.
MAX_STEPS, MAX_FUNCTIONS = 10_000, 600
MOST_PATHS = 64  # through a model's branches. Each is a traced call, in every fit
MOST_PIECES = 16  # of an array that is put together. The work and the memory grow with the square of their number
LONGEST_QUOTE = 80  # characters of a line of the model

NOT_PLAIN = "it is more than plain arithmetic"
MANY_PATHS = (
    f"it branches on its parameters in more than {MOST_PATHS} ways; choose with np.where, max or min, and give a loop "
    "a fixed number of turns"
)
UNTIL_IT_CONVERGES = (
    f"it tests its coupled points more than {MOST_PIECES} times in a row, as a loop that runs until it converges does; "
    "call scipy.optimize.newton, or give the loop a fixed number of turns"
)
SIDE_EFFECTS = "it branches on a parameter, and keeps a cache or a history, or uses files; do that outside the model"
CONVERTS = (
    "it turns a parameter into a Python number; pass it only to NumPy, SciPy or math, and store it only in arrays "
    "that the model makes with np.zeros or np.array"
)
PRINTS = "it prints a parameter; leave that out"
KEY = "it uses a parameter as a key; leave the cache out"
TOO_LONG = (
    f"it has more than {MAX_STEPS} operations, or {MAX_FUNCTIONS} calls of functions such as exp; "
    "write a long loop as a sum over an axis"
)
NEEDS_ARRAY = (
    "it hands an array that depends on a parameter to code that needs its numbers; write that step with NumPy's "
    "functions, into an array that the model makes"
)
NEEDS_DATA = "it computes with all of x at once; compute that beforehand, and pass it as a further predictor"
NEEDS_STAGES = "it integrates from each of its times to the next, which needs all of x at once"
ONE_NUMBER = "it takes an array for one number; use np.where for if, and NumPy's functions for those of math"
COUPLES = "; compute each point from its own x alone"
BY_POSITION = f"it reads or writes points by their position; use masks, or at most {MOST_PIECES} slices"
CARRIES = "it carries a value from one turn of a loop over the points to another, or out of the loop" + COUPLES
DIFFERS = "its traced graph does not give the values that it does"
FINAL = (MANY_PATHS, UNTIL_IT_CONVERGES, SIDE_EFFECTS, PRINTS, KEY, DIFFERS)
KEEPS = (
    "the model keeps a value that it computed from x or a parameter while it was traced, and uses it in a later "
    "call; compute that value before the fit, outside the model"
)

Place = tuple[CodeType, int]  # a line of a function


def unknown_call(name: str) -> str:
    return f"it calls {name} on a value that depends on a parameter; use the functions that docs/models.md lists"


def raised(error: BaseException) -> str:
    said = str(error).partition("\n")[0].replace(";", ",")[: 2 * LONGEST_QUOTE]
    return f"it cannot run on stand-ins for numbers ({type(error).__name__}: {said}); write that with NumPy's functions"


def place_among(frames: Iterable[tuple[FrameType, int]]) -> Place | None:
    """The innermost line, which comes first, that is the user's own; or else that of a package with models."""
    places = [(frame.f_code, line, frame.f_globals.get("__name__")) for frame, line in frames]
    places = sorted((each for each in places if not is_library(each[2])), key=lambda each: is_installed(each[2]))
    return places[0][:2] if places else None


class Untraceable(Exception):
    """The model does something that a graph cannot hold."""

    def __init__(self, reason: str, final: bool = False, place: Place | None = None) -> None:
        super().__init__(reason)
        self.reason, self.place = reason, place
        self.final = final or reason in FINAL  # whether it would do so with any other x too

    def __reduce__(self) -> tuple[type, tuple[str, bool]]:
        return Untraceable, (str(self), self.final)  # code cannot be pickled

    def __str__(self) -> str:
        if self.place is None:
            return self.reason
        (code, line), (cause, _, advice) = self.place, self.reason.partition("; ")
        text = linecache.getline(code.co_filename, line).strip()
        quote = f", `{text[:LONGEST_QUOTE]}{'...' * (len(text) > LONGEST_QUOTE)}`" if text else ""
        where = f"{cause}, at line {line} of {os.path.basename(code.co_filename)}{quote}"
        return f"{where}. To compile it, {advice}" if advice else where
