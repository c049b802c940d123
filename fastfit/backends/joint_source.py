"""Several models, each on its own data and under its own loss, as one source."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ..evaluate.source import DerivedSource, Source
from ..kernels.entries import address, entry
from ..records.layouts import GRAM, POISSON, QR, SQUARED, Request, Sums
from ..records.settings import Settings
from ..records.solution import sums_words, symmetric, systems_of


class Share(NamedTuple):
    """One term of the cost."""

    source: Source
    settings: Settings  # a robust loss has its scale here
    places: np.ndarray  # of its parameters among all; -1 for one that it keeps to itself
    values: np.ndarray  # of its parameters, of which only those count
    variance: float = 1.0  # by which its cost is divided
    error_variance: float = 1.0  # of a robust term: by which its JᵀJ is divided, to give its information

    def params_from(self, params: np.ndarray) -> np.ndarray:
        return np.where(self.places < 0, self.values, params[self.places])

    def request_for(self, request: Request) -> Request:
        """Counts take the solver's barrier, and any other loss keeps its own bend."""
        own, settings = Request.from_buffer_copy(request), self.settings
        if settings.loss != POISSON or request.loss != POISSON:
            own.loss, own.bend, own.observed = settings.loss, settings.robust * settings.scale * settings.tuning, 0
            own.least_curvature = 1.0
        return own

    def _reduced(self, request: Request, params: np.ndarray) -> np.ndarray:
        words = np.empty(sums_words(self.source.count))
        self.source.reduce(self.settings, request, self.params_from(params), address(words), math.inf)
        return words

    def sums(self, request: Request, params: np.ndarray) -> np.ndarray:
        """A robust term has its information in place of its curvature, as in Fisher scoring, which gives its errors."""
        words, count = self._reduced(own := self.request_for(request), params), self.source.count
        if self.settings.robust:
            own.loss, ratio = SQUARED, self.variance / self.error_variance
            plain = systems_of(self._reduced(own, params), count)[:-1, :-1]
            systems_of(words, count)[:-1, :-1] = plain * (math.sqrt(ratio) if request.kind == QR else ratio)
        return words


class JointSource(DerivedSource):
    """Solve it under Poisson's loss if any term has that, and otherwise under squares."""

    def __init__(self, shares: list[Share], count: int) -> None:
        self.shares, self.count, self.points = shares, count, sum(share.source.points for share in shares)
        self.precision = max(share.source.precision for share in shares)

    def _placed(self, share: Share, request: Request, params: np.ndarray) -> np.ndarray:
        """One term's sums, over its variance, and with its parameters in their places among all."""
        source, own = share.source, share.sums(request, params)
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
