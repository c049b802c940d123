"""Whether a model means the same on the values of x as on x with its labels."""

from __future__ import annotations

import warnings
from typing import Any

from ..graph.state import Snapshot
from ..graph.trace import Trace
from .arrays import labelled_in
from .dimensions import values_differ
from .gaps import probes_from, values_or_none
from .pairing import differ, indexes_of, mismatch


def check_alignment(model: Any, traced: Trace | None, given: Any, bare: Any, start: Any) -> None:
    """Refuse a model that would align x, as it was ``given``, with a labelled array that it captures.

    ``bare()`` is the x that it gets, which it would pair with that array by position.
    """
    if (traced is not None and traced.portable) or not (parts := labelled_in(given)):
        return
    ours = [index for part in parts for index in indexes_of(part)]
    theirs = [index for held in labelled_in(tuple(Snapshot(model).objects)) for index in indexes_of(held)]
    if any(differ(first, second) for first in ours for second in theirs):
        params, own = probes_from(start)[-1], given if type(given) is tuple else given.copy()
        with warnings.catch_warnings(action="ignore"):
            if values_differ(values_or_none(model, bare(), params), values_or_none(model, own, params)):
                raise mismatch("x", "an array that the model captures")
