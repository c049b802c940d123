"""An array from memory that is kept on Dask's workers, and outlives them."""

from __future__ import annotations

from typing import Any

import dask.array as da
from dask.base import get_scheduler


class Resident(da.Array):
    """Its graph points to the workers' copy while their scheduler is the active one, and else to the original."""

    scheduler: Any
    persisted: Any

    @classmethod
    def of(cls, array: Any) -> Resident:
        resident = cls(array.dask, array.name, array.chunks, meta=array._meta)
        resident.scheduler, resident.persisted = get_scheduler(), array.persist().dask
        return resident

    @property
    def dask(self) -> Any:
        sent = hasattr(self, "persisted") and get_scheduler() == self.scheduler
        return self.persisted if sent else self.original

    @dask.setter
    def dask(self, graph: Any) -> None:
        self.original = graph
