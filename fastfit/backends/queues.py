"""Running one kernel on several threads."""

from __future__ import annotations

import os
import threading
from array import array
from collections.abc import Callable
from ctypes import addressof
from typing import Any

from ..kernels.entries import entry, entry_address
from ..records.layouts import Crew, Queue
from .threads import MAX_THREADS, available, pool

NO_ARGUMENTS = (0,) * 7


class _Helpers(threading.local):
    """Each thread that leads has a crew of its own."""

    def __init__(self) -> None:
        self.crew = Crew()


_helpers = _Helpers()
if os.name == "posix":
    os.register_at_fork(after_in_child=_helpers.__init__)  # type: ignore[misc]


def _assist(crew: Crew) -> None:
    entry("assist")(addressof(crew))


def _join(futures: list[Any]) -> None:
    """Wait for the work that has begun, and cancel the rest."""
    for future in futures:
        if not future.cancel():
            future.result()


def _watch(queue: Queue, work: Callable[[], Any], workers: int, watch: Callable[[], Any]) -> None:
    from concurrent.futures import wait

    futures = []
    try:
        for _ in range(workers):
            futures.append(pool().submit(work))
        while wait(futures, 0.1).not_done:
            watch()
    finally:
        queue.stop = 0  # which abandons the pieces under way
        _join(futures)


def drain(
    queue: Queue,
    kernel: str,
    arguments: tuple[int, ...],
    threads: int | None,
    watch: Callable[[], Any] | None = None,
    count: int = 0,
) -> None:
    """Call a kernel, which claims pieces of the queue until none is left, on several threads.

    Without ``watch`` this thread works too, so the whole must be short. With it, this thread
    calls ``watch`` now and then, and stays free to answer Ctrl-C. ``count`` is as for `entry`.
    """
    function, pieces = entry(kernel, count), queue.stop - queue.next
    workers = pieces if pieces < 2 else min(threads or available(), pieces, MAX_THREADS)
    if watch is not None:
        _watch(queue, lambda: function(*arguments), workers, watch)
    elif workers < 2:
        function(*arguments)
    else:
        lead, crew = entry("lead"), _helpers.crew
        for _ in range(crew.summoned - crew.departed, workers - 1):
            pool().submit(_assist, crew)
            crew.summoned += 1
        words = array("q", (entry_address(kernel, count), *arguments, *NO_ARGUMENTS))
        lead(addressof(crew), workers - 1, words.buffer_info()[0])
