"""Several models, each on its own data and under its own loss, as one source."""

from __future__ import annotations

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ..evaluate.source import DerivedSource, Source
from ..kernels.entries import address
from ..records.layouts import GRAM, POISSON, QR, SQUARED, Request, Sums
from ..records.settings import Settings
from ..records.solution import SUMS_HEAD, sums_words, systems_of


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
            words[-1] = Sums.from_address(address(words)).cost  # in place of the squares
        return words


@lru_cache(maxsize=1024)
def _moves(places: tuple[int, ...], count: int, with_curvature: bool) -> tuple[np.ndarray, np.ndarray]:
    """Which words of a term's sums go to which of the whole's: the last row and column, and the lower triangle."""
    size = len(places)
    common = [*((own, place) for own, place in enumerate(places) if place >= 0), (size, count)]
    pairs = [((own, size), (place, count)) for own, place in common[:-1]]
    for number, (row, place) in enumerate(common):
        if with_curvature or row == size:
            pairs += [((row, own), (max(place, other), min(place, other))) for own, other in common[: number + 1]]
    sources, targets = np.transpose(pairs, (1, 0, 2))
    return SUMS_HEAD + sources @ (size + 1, 1), SUMS_HEAD + targets @ (count + 1, 1)


def _add_head(whole: Sums, term: Sums, variance: float) -> None:
    """The solver takes only the size of the data from their moments, so one mean of weight 1 stands for all."""
    whole.used += term.used
    whole.invalid += term.invalid
    whole.overstated += term.overstated
    whole.cost += term.cost / variance
    whole.drift += term.drift / variance
    whole.spread += term.spread / variance
    whole.weight, whole.mean = 1.0, math.hypot(whole.mean, term.mean * math.sqrt(term.weight / variance))


class JointSource(DerivedSource):
    """Solve it under Poisson's loss if any term has that, and otherwise under squares."""

    def __init__(self, shares: list[Share], count: int) -> None:
        self.shares, self.count, self.points = shares, count, sum(share.source.points for share in shares)
        self.precision = max(share.source.precision for share in shares)

    def _triangle_of(self, share: Share, words: np.ndarray) -> np.ndarray:
        """Rows that stand for its weighted Jacobian, with its parameters in their places among all."""
        rows, common = np.zeros((share.source.count, self.count)), share.places >= 0
        rows[:, share.places[common]] = np.tril(systems_of(words, share.source.count)[:-1, :-1])[common].T
        return rows / math.sqrt(share.variance)

    def reduce(self, settings: Settings, request: Request, params: np.ndarray, sums: int, worth: float) -> None:
        words, whole, triangles = self.words_at(sums), Sums.from_address(sums), []
        words[:] = 0.0
        with np.errstate(all="ignore"):
            for share in self.shares:
                own = share.sums(request, params)
                sources, targets = _moves(tuple(share.places.tolist()), self.count, request.kind == GRAM)
                words[targets] += own[sources] / share.variance
                _add_head(whole, Sums.from_address(address(own)), share.variance)
                if request.kind == QR:
                    triangles.append(self._triangle_of(share, own))
            if triangles:
                rows = np.vstack([*triangles, np.zeros((self.count, self.count))])
                systems_of(words, self.count)[:-1, :-1] = np.asarray(np.linalg.qr(rows, "r")).T
