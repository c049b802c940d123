"""The names that a function's code reads and assigns."""

from __future__ import annotations

import dis
from functools import lru_cache
from itertools import pairwise
from types import CodeType
from typing import Any, NamedTuple

KEYED_CALLS = frozenset({"setattr", "setdefault", "update"})  # which assign under a key that they are passed
LOADS = ("LOAD_GLOBAL", "LOAD_NAME")
STORES = ("STORE_ATTR", "STORE_GLOBAL", "STORE_DEREF", "DELETE_ATTR", "DELETE_GLOBAL", "DELETE_DEREF")
LITERALS = ("LOAD_CONST", "LOAD_SMALL_INT")
AFTER_KEY = ("STORE_SUBSCR", "COPY")  # in `memo["size"] = ...` and `memo["calls"] += ...`


class Names(NamedTuple):
    """Those that a function's code has, in its lambdas and comprehensions too."""

    used: set[str]  # globals and attributes
    loaded: set[str]  # the globals that it reads
    stored: set[str]  # those that it assigns, and the variables of closures
    texts: set[str]  # its literal strings, and the keywords of its calls
    keys: set[Any]  # the literal keys and indices of the items that it assigns


@lru_cache(maxsize=512)
def names_in(code: CodeType) -> Names:
    literals = [each for item in code.co_consts for each in (item if type(item) is tuple else (item,))]
    texts = {each for each in literals if type(each) is str}
    names = Names(set(code.co_names), set(), set(), texts, set() if KEYED_CALLS.isdisjoint(code.co_names) else {*texts})
    for step, following in pairwise(dis.get_instructions(code)):  # the last one returns or raises
        if step.opname in LOADS:
            names.loaded.add(step.argval)
        elif step.opname in STORES:
            names.stored.add(step.argval)
        elif step.opname in LITERALS and following.opname in AFTER_KEY and type(step.argval) in (str, int):
            names.keys.add(step.argval)
    inner = [names_in(item) for item in code.co_consts if type(item) is CodeType]
    return Names(*(set.union(*sets) for sets in zip(names, *inner, strict=True)))
