"""Several models, each on its own data and under its own loss, as one source."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ..evaluate.source import DerivedSource, Source
from ..kernels.entries import address, entry
from ..records.layouts import GRAM, POISSON, QR, Request, Sums
from ..records.settings import Settings
from ..records.solution import sums_words, symmetric, systems_of

NEARLY_NEWTON = 0.01  # the least curvature of a robust term's point, as a share of its IRLS weight


class Share(NamedTuple):
    """One term of the cost."""

    source: Source
    settings: Settings  # a robust loss has its scale here
    places: np.ndarray  # of its parameters among all; -1 for one that it keeps to itself
    values: np.ndarray  # of its parameters, of which only those count
    variance: float = 1.0  # by which its cost is divided

    def params_from(self, params: np.ndarray) -> np.ndarray:
        return np.where(self.places < 0, self.values, params[self.places])

    def request_for(self, request: Request) -> Request:
        """Counts take the solver's barrier, and any other loss keeps its own bend."""
        own, settings = Request.from_buffer_copy(request), self.settings
        if settings.loss != POISSON or request.loss != POISSON:
            own.loss, own.bend, own.observed = settings.loss, settings.robust * settings.scale * settings.tuning, 0
            own.least_curvature = NEARLY_NEWTON
        return own


class JointSource(DerivedSource):
    """Solve it under Poisson's loss if any term has that, and otherwise under squares."""

    def __init__(self, shares: list[Share], count: int) -> None:
        self.shares, self.count, self.points = shares, count, sum(share.source.points for share in shares)
        self.precision = max(share.source.precision for share in shares)

    def _placed(self, share: Share, request: Request, params: np.ndarray) -> np.ndarray:
        """One term's sums, over its variance, and with its parameters in their places among all."""
        source, own = share.source, np.empty(sums_words(share.source.count))
        source.reduce(share.settings, share.request_for(request), share.params_from(params), address(own), math.inf)
        words, system = np.zeros(sums_words(self.count)), systems_of(own, source.count)
        head, whole = Sums.from_buffer(words.data), systems_of(words, self.count)
        given, weight = Sums.from_buffer(own.data), 1 / share.variance
        head.used, head.invalid, head.overstated = given.used, given.invalid, given.overstated
        head.cost, head.drift, head.spread = weight * given.cost, weight * given.drift, weight * given.spread
        head.weight, head.mean = weight * given.weight, given.mean
        kept = np.flatnonzero(share.places >= 0)
        places = share.places[kept]
        whole[-1, places], whole[places, -1] = weight * system[-1, kept], weight * system[kept, -1]
        whole[-1, -1] = weight * (given.cost if share.settings.robust else system[-1, -1])
        if request.kind == QR:
            columns = np.zeros((max(source.count, self.count), self.count))
            columns[: source.count, places] = math.sqrt(weight) * np.tril(system[:-1, :-1])[kept].T
            whole[:-1, :-1] = np.asarray(np.linalg.qr(columns, "r")).T
        elif request.kind == GRAM:
            whole[places[:, None], places] = weight * symmetric(system[:-1, :-1])[kept[:, None], kept]
        return words

    def reduce(self, settings: Settings, request: Request, params: np.ndarray, sums: int, worth: float) -> None:
        self.words_at(sums)[:] = 0.0
        with np.errstate(all="ignore"):
            for share in self.shares:
                words = self._placed(share, request, params)
                entry("merge")(sums, address(words), 1, self.count, request.kind)
