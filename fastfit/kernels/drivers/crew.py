"""Threads that stay awake between the passes of a fit. Waking one takes as long as a pass over 40,000 points.

The leader offers tickets for one call of a kernel, makes the call itself, and takes back the tickets that are
left. So it waits only for helpers that have begun. A helper that finds no ticket for a while goes back to sleep.
"""

from ...compiler.build import kernel
from ...compiler.primitives import call, give_way, integers_at, replace, shared
from ...records.layouts import Crew
from ...records.status import OUT_OF_MEMORY

PATIENCE = 1500  # looks for a ticket, which take a few tenths of a millisecond in all
TICKETS, FINISHED, DEPARTED = (getattr(Crew, field).offset for field in ("tickets", "finished", "departed"))


@kernel
def add(address: int, amount: int, least: int) -> int:
    """Add to a shared integer, unless that would take it below ``least``. Returns what it was."""
    while True:
        before = shared(address)
        if before + amount < least or replace(address, before, before + amount):
            return before


@kernel
def work(crew: Crew) -> None:
    words = integers_at(crew.call, 8)
    if call(words[0], words[1], words[2], words[3], words[4], words[5], words[6], words[7]) == OUT_OF_MEMORY:
        crew.status = OUT_OF_MEMORY


@kernel
def assist(crew: Crew) -> None:
    idle = 0
    while idle < PATIENCE:
        if add(crew.address + TICKETS, -1, 0) > 0:
            work(crew)
            add(crew.address + FINISHED, 1, 0)
            idle = 0
        idle += 1
        give_way()
    add(crew.address + DEPARTED, 1, 0)


@kernel
def lead(crew: Crew, helpers: int, words: int) -> int:
    crew.call, crew.finished, crew.status = words, 0, 0
    add(crew.address + TICKETS, helpers, 0)
    work(crew)
    while add(crew.address + TICKETS, -1, 0) > 0:
        helpers -= 1
    while shared(crew.address + FINISHED) < helpers:
        give_way()
    return crew.status
