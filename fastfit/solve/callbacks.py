"""How a kernel calls back into Python, for what it cannot do itself."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager, suppress

import numpy as np

from ..records.status import NOT_FINITE

# What a model may raise for parameters that its author never had in mind.
OUT_OF_DOMAIN = (ValueError, ArithmeticError, RuntimeError, IndexError)
HOOK = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64)


def floats_at(address: int, size: int) -> np.ndarray:
    return np.array((ctypes.c_double * size).from_address(address))


def _answers(answer: Callable[[int], int], errors: list[BaseException]) -> Generator[int, int, None]:
    """An exception cannot pass through a kernel, so it is kept, and the rest of the run comes to nothing.

    A generator resumes inside its ``try``. A function would meet a waiting Ctrl-C before it got there.
    """
    status = NOT_FINITE
    try:
        while True:
            address, status = (yield status), NOT_FINITE
            with suppress(*OUT_OF_DOMAIN):
                status = status if errors else answer(address)
    except GeneratorExit:
        return
    except BaseException as error:
        errors.append(error)
    while True:
        yield NOT_FINITE


@contextmanager
def answering(*answers: Callable[[int], int]) -> Iterator[list[int]]:
    """Their addresses, for a kernel that runs in the block. Whatever they raised meanwhile is raised at its end."""
    errors: list[BaseException] = []
    servers = [_answers(answer, errors) for answer in answers]
    for server in servers:
        next(server)
    hooks = [HOOK(server.send) for server in servers]
    yield [ctypes.cast(hook, ctypes.c_void_p).value or 0 for hook in hooks]
    if errors:
        raise errors[0]
