"""The names that a function's code reads and assigns."""

from __future__ import annotations

import dis
from functools import lru_cache
from itertools import pairwise
from types import CodeType
from typing import Any, NamedTuple

KEYED_CALLS = frozenset({"setattr", "setdefault", "update"})  # which assign under a key that they are passed
LITERALS = ("LOAD_CONST", "LOAD_SMALL_INT")
AFTER_KEY = ("STORE_SUBSCR", "COPY")  # in `memo["size"] = ...` and `memo["calls"] += ...`


class Names(NamedTuple):
    """Those that a function's code has, in its lambdas and comprehensions too."""

    used: frozenset[str]  # globals and attributes
    loaded: frozenset[str]  # the globals that it reads
    stored: frozenset[str]  # those that it assigns, and the variables of closures
    texts: frozenset[str]  # its literal strings, and the keywords of its calls
    keys: frozenset[Any]  # the literal keys and indices of the items that it assigns


@lru_cache(maxsize=512)
def names_in(code: CodeType) -> Names:
    steps = list(dis.get_instructions(code))
    loaded = [each.argval for each in steps if each.opname in ("LOAD_GLOBAL", "LOAD_NAME")]
    stores = [each for each in steps if each.opname.startswith(("STORE", "DELETE"))]
    stored = [each.argval for each in stores if each.opname.endswith(("_ATTR", "_GLOBAL", "_DEREF"))]
    literals = [each for item in code.co_consts for each in (item if type(item) is tuple else (item,))]
    texts = [each for each in literals if type(each) is str]
    keys = [key.argval for key, step in pairwise(steps) if key.opname in LITERALS and step.opname in AFTER_KEY]
    keys = [key for key in keys if type(key) in (str, int)] + ([] if KEYED_CALLS.isdisjoint(code.co_names) else texts)
    inner = [names_in(item) for item in code.co_consts if type(item) is CodeType]
    own = (code.co_names, loaded, stored, texts, keys)
    return Names(*(frozenset[Any]().union(*sets) for sets in zip(own, *inner, strict=True)))
