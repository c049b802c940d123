"""A pool of threads for kernels that have released the GIL."""

from __future__ import annotations

import os
from functools import cache
from typing import Any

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
