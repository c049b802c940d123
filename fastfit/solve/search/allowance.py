"""Keeping a search from waiting on a plain Python model that never returns, as an ODE's solver may not at wild values.

Its work is counted in the function calls that it makes, not in time, so that the search stays reproducible.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Callable
from typing import Any

BRIEF = 200  # calls. A model that makes fewer has no loop worth the cost of counting
LONGER = 20  # times the work of its first call, after which one is abandoned
WHOLE_SEARCH = 3_000_000  # calls, which take some seconds


class TooLong(ArithmeticError):
    """Like any error in the model's arithmetic, it rejects the trial."""


class Allowance:
    """A model that is called first at the start, which sets the measure for the other calls."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function, self.usual, self.spent, self.limit = function, 0, 0, math.inf

    @property
    def is_spent(self) -> bool:
        return self.spent > WHOLE_SEARCH

    def _count(self, frame: Any, event: str, argument: Any) -> None:
        self.spent += event == "call"
        if self.spent > self.limit:
            raise TooLong(f"the model took over {LONGER} times as long as at the start")

    def __call__(self, *arguments: Any) -> Any:
        if 0 < self.usual < BRIEF or sys.getprofile() is not None:  # a profiler cannot be put back
            return self.function(*arguments)
        before = self.spent
        self.limit = before + LONGER * self.usual if self.usual else math.inf
        sys.setprofile(self._count)
        try:
            value = self.function(*arguments)
        finally:
            sys.setprofile(None)
        self.usual = self.usual or max(self.spent - before, 1)
        return value
