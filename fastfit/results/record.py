"""What all results have in common: they cannot be changed, and they pickle whatever their model is."""

from __future__ import annotations

import pickle
from typing import Any, NoReturn

import numpy as np


def frozen(array: np.ndarray) -> np.ndarray:
    array = np.asarray(array)
    array.setflags(write=False)
    return array


class Record:
    @property
    def names(self) -> tuple[str, ...]:
        raise NotImplementedError

    def _kept(self) -> dict[str, Any]:
        """The attributes that a pickle holds."""
        raise NotImplementedError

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
