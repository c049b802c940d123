"""A pool of threads for kernels that have released the GIL."""

from __future__ import annotations

import os
from collections.abc import Callable
from functools import cache
from typing import Any

from ..kernels.records import Queue

MAX_THREADS = 256


def available() -> int:
    """The number of cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def pool() -> Any:
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(MAX_THREADS, "fastfit")


if os.name == "posix":
    os.register_at_fork(after_in_child=pool.cache_clear)  # a child has none of its parent's threads


def _join(futures: list[Any]) -> None:
    """Wait for the work that has begun, and cancel the rest."""
    for future in futures:
        if not future.cancel():
            future.result()


def drain(queue: Queue, work: Callable[[], Any], threads: int | None, watch: Callable[[], Any] | None = None) -> None:
    """Run ``work``, which claims pieces of the queue until none is left, on several threads.

    Without ``watch`` this thread works too, so the whole must be short. With it, this thread
    calls ``watch`` now and then, and stays free to answer Ctrl-C.
    """
    if watch is None and queue.stop - queue.next == 1:
        work()
        return
    helpers = min(threads or available(), queue.stop - queue.next, MAX_THREADS) - (watch is None)
    futures = []
    try:
        for _ in range(helpers):
            futures.append(pool().submit(work))
        if watch is None:
            work()
            _join(futures)  # emptying the queue abandons the pieces under way, so they must end first
            return
        from concurrent.futures import wait

        while wait(futures, 0.1).not_done:
            watch()
    finally:
        queue.stop = 0
        _join(futures)
