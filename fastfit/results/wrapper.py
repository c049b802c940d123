"""What all results have in common: they cannot be changed, and they pickle whatever their model is."""

from __future__ import annotations

import pickle
from collections.abc import Callable
from operator import attrgetter
from typing import Any, NoReturn, TypeVar

Shown = TypeVar("Shown")


class Wrapper:
    """It wraps what a lower layer found, which is ``_inner``."""

    names: tuple[Any, ...]
    _inner: Any

    def __init__(self, inner: Any) -> None:
        self.__dict__["_inner"] = inner

    def _kept(self) -> dict[str, Any]:
        """The attributes that a pickle holds."""
        return dict(vars(self))

    def _index(self, name: str) -> int:
        if not isinstance(name, str):  # unpacking comes here too, and `popt, pcov = result` must not pass
            raise TypeError("a result is indexed by a parameter's name, and does not unpack; use .params and .cov")
        if name not in self.names:
            raise KeyError(f"{name!r} is not a parameter; they are {', '.join(self.names)}")
        return self.names.index(name)

    def __contains__(self, name: Any) -> bool:
        return name in self.names

    def __setattr__(self, name: str, value: Any = None) -> NoReturn:
        raise AttributeError(f"a {type(self).__name__} is immutable")

    __delattr__ = __setattr__

    def __getstate__(self) -> bytes:
        import cloudpickle  # the model may be a lambda

        return bytes(cloudpickle.dumps(self._kept()))

    def __setstate__(self, state: bytes) -> None:
        self.__dict__.update(pickle.loads(state))


def view(path: str, doc: str | None = None) -> Any:
    """A read-only attribute that is found at that dotted path."""
    return property(attrgetter(path), doc=doc or "")  # None would give it the docstring of `attrgetter`


def showing(inner: type) -> Callable[[type[Shown]], type[Shown]]:
    """Make each public name that a class annotates a view of that member of its ``_inner``, with its docstring."""

    def add_members(record: type[Shown]) -> type[Shown]:
        for name in record.__annotations__:
            if not name.startswith("_"):
                setattr(
                    record, name, view(f"_inner.{name}", getattr(inner, name).__doc__ if hasattr(inner, name) else None)
                )
        return record

    return add_members
