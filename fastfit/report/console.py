"""Text that the console can show, whatever its encoding."""

from __future__ import annotations

import sys

SPELLED = {"±": "+/-", "χ": "chi", "²": "^2", "σ": "sd", "Δ": "delta ", "√": "sqrt"}


def _can_encode(text: str, encoding: str) -> bool:
    return text.encode(encoding, "ignore").decode(encoding) == text


def printable(text: str) -> str:
    """With each sign spelled out that standard output cannot encode, and any other such character escaped."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    spelled = {ord(sign): word for sign, word in SPELLED.items() if not _can_encode(sign, encoding)}
    return text.translate(spelled).encode(encoding, "backslashreplace").decode(encoding)
