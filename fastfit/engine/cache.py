"""Object code on disk, keyed by everything that it depends on.

An entry is a SHA-256 of its key and its code, then the code. Whatever is missing, damaged or
unwritable only costs a compilation.
"""

from __future__ import annotations

import hashlib
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from llvmlite.binding import ffi
from platformdirs import user_cache_path

from ..codegen import machine
from .threads import pool

MAX_BYTES = 128 << 20

# LLVM is used by one thread at a time. A fork waits for it, so that no child inherits it half way.
_lock = threading.RLock()
# llvmlite has a lock of its own, which a thread also holds to look up or free code. The last listed is taken first.
_locks: list[Any] = [ffi.lib._lock._lock, _lock]
for _each in _locks if os.name == "posix" else ():
    os.register_at_fork(before=_each.acquire, after_in_parent=_each.release, after_in_child=_each._at_fork_reinit)


@cache
def _compiler_digest() -> bytes:
    package = Path(__file__).parents[1]
    digest = hashlib.sha256(machine.IDENTITY.encode())
    files = [path for folder in ("graph", "codegen", "kernels") for path in sorted((package / folder).glob("*.py"))]
    for path in (*files, package / "engine" / "program.py"):
        digest.update(path.read_bytes())
    return digest.digest()


def _folder() -> Path:
    """The cache's folder. It holds code to run, so one that another user could write to is refused."""
    folder = Path(os.environ.get("FASTFIT_CACHE_DIR") or user_cache_path("fastfit")) / "objects"
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    status = folder.stat()
    if os.name == "posix" and (status.st_uid != os.getuid() or status.st_mode & 0o022):
        raise PermissionError(folder)
    return folder


def _seal(name: str, code: bytes) -> bytes:
    return hashlib.sha256(name.encode() + code).digest()


def _read(name: str) -> bytes | None:
    with suppress(OSError):
        stored = (_folder() / name).read_bytes()
        if stored[:32] == _seal(name, stored[32:]):
            return stored[32:]
    return None


def _write(name: str, code: bytes) -> None:
    with suppress(OSError):
        folder = _folder()
        draft = folder / f"{name}.{os.urandom(8).hex()}"
        try:
            draft.write_bytes(_seal(name, code) + code)
            draft.replace(folder / name)
        finally:
            draft.unlink(missing_ok=True)
        if name < "1":  # one write in sixteen
            _prune(folder)


def _prune(folder: Path) -> None:
    entries = sorted(((entry.stat(), entry) for entry in folder.iterdir()), key=lambda pair: -pair[0].st_atime)
    room = MAX_BYTES
    for status, entry in entries:
        room -= max(status.st_size, 4096)
        if room < 0:
            entry.unlink()


def load(key: object, compile_code: Callable[[], bytes]) -> machine.Library:
    """The library that ``repr(key)`` identifies, compiled now unless it is on disk."""
    name = hashlib.sha256(_compiler_digest() + repr(key).encode()).hexdigest()

    def fetch() -> bytes:
        with _lock:
            code = _read(name)
            if code is None:
                code = compile_code()
                _write(name, code)
            return code

    # Ctrl-C reaches only the main thread. Inside the compiler it would leave LLVM's objects half owned.
    code = _read(name) or pool().submit(fetch).result()
    with _lock:
        return machine.Library(code)
