"""Threads for kernels that have released the GIL.

The standard library's pool refuses work once the main thread has ended, though other threads may still be fitting.
"""

from __future__ import annotations

import atexit
import os
import threading
from collections.abc import Callable, Mapping
from functools import cache
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from concurrent.futures import Future

MAX_THREADS = 256
LIMITS = ("NUMBA_NUM_THREADS", "OMP_NUM_THREADS")  # joblib and Dask set these in their workers


def limit_in(environment: Mapping[str, str]) -> int:
    for name in LIMITS:
        if (limit := environment.get(name, "").partition(",")[0].strip()).isdecimal() and int(limit):
            return int(limit)
    return MAX_THREADS


# Read once, as OpenMP does: a Dask cluster that starts later sets its workers' limit in this process too.
LIMIT = limit_in(os.environ)


def available() -> int:
    """The number of cores that this process may use, within the limit that its environment set."""
    return min(len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1, LIMIT)


class Pool:
    """As many daemon threads as have been needed at once. The process waits at its exit for the work under way."""

    def __init__(self) -> None:
        self._tasks: SimpleQueue[Any] = SimpleQueue()
        self._change = threading.Condition()
        self._threads = self._unfinished = 0

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Future[Any]:
        from concurrent.futures import Future

        future: Future[Any] = Future()
        with self._change:
            if self._threads <= self._unfinished and self._threads < MAX_THREADS:
                threading.Thread(target=self._serve, name="fastfit", daemon=True).start()
                self._threads += 1
            self._unfinished += 1
            self._tasks.put((future, function, arguments))
        return future

    def _serve(self) -> None:
        while True:
            self._run(*self._tasks.get())

    def _run(self, future: Future[Any], function: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
        report: Any = None
        if future.set_running_or_notify_cancel():
            try:
                report = future.set_result, function(*arguments)
            except BaseException as error:
                report = future.set_exception, error
        with self._change:  # before the caller hears of it, and perhaps submits again
            self._unfinished -= 1
            self._change.notify_all()
        if report:
            report[0](report[1])

    def finish(self) -> None:
        """Wait for all work. A kernel that ran on would find its code unloaded."""
        with self._change:
            self._change.wait_for(lambda: not self._unfinished)


pool = cache(Pool)
atexit.register(lambda: pool().finish())
if os.name == "posix":
    os.register_at_fork(after_in_child=pool.cache_clear)  # a child has none of its parent's threads
