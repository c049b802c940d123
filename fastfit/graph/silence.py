"""Keeping a traced call from printing or warning. It is not a call that the user asked for.

Compiled solvers print the traceback of a callback that refuses, and a model may print by itself. Streams and
warning filters belong to the whole process, so those that are put in place here let other threads through.
"""

from __future__ import annotations

import os
import sys
import warnings
from contextlib import suppress
from threading import get_ident
from typing import Any, cast

LAST_ERROR = ("last_type", "last_value", "last_traceback", "last_exc")  # which printing a traceback leaves in `sys`
STREAMS = ("stdout", "stderr")
KEPT_STREAMS = 64  # the latest. A loop may redirect the output to a new buffer for each fit

_streams: dict[int, _Stream] = {}  # by the identity of the original
_silences: list[Silence] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_silences.clear)


def _holds_back() -> bool:
    """Whether this thread is silent. If so, note that it had something to say."""
    own = [silence for silence in _silences.copy() if silence.thread == get_ident()]
    for silence in own:
        silence.broken = True
    return bool(own)


class _Stream:
    """Stands in for one stream, and for no other: a model may keep it, as a logging handler does."""

    original: Any = None

    def write(self, text: str) -> Any:
        return len(text) if _holds_back() else self.original.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.original, name)


def _stand_in_for(original: Any) -> _Stream:
    """Each outlives its silence, since another thread's `print` keeps no reference to the stream that it uses."""
    stream = _streams.pop(id(original), None) or _Stream()
    stream.original, _streams[id(original)] = original, stream
    if len(_streams) > KEPT_STREAMS:
        for key in list(_streams)[:-KEPT_STREAMS]:
            _streams.pop(key, None)
    return stream


class _InSilentThread:
    """In a warning filter, the pattern that the module must match."""

    def match(self, module: str) -> bool:
        return _holds_back()


_FILTER: Any = ("ignore", None, Warning, _InSilentThread(), 0)


class Silence:
    """Of this thread, from now until `end`."""

    broken = False  # whether anything was held back

    def __init__(self) -> None:
        self.thread = get_ident()
        _silences.append(self)
        self._last_error = {name: vars(sys)[name] for name in LAST_ERROR if name in vars(sys)}
        self._filters = cast(list[Any], warnings.filters)
        self._filters.insert(0, _FILTER)
        for name in STREAMS:
            if type(original := getattr(sys, name)) is not _Stream and original is not None:
                setattr(sys, name, _stand_in_for(original))

    def end(self) -> None:
        with suppress(ValueError):  # the model has reset them
            self._filters.remove(_FILTER)
        if self.broken:
            for name in LAST_ERROR:
                vars(sys).pop(name, None)
            vars(sys).update(self._last_error)
        with suppress(ValueError):  # the process has forked
            _silences.remove(self)
        for name in STREAMS:
            if not _silences and type(stream := getattr(sys, name)) is _Stream:
                setattr(sys, name, stream.original)
