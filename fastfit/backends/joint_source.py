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

# The words of the head of the sums that add up: as they are, and in units of each term's variance.
COUNTS = [list(Sums.kinds).index(name) for name in ("used", "invalid", "overstated")]
SQUARES = [list(Sums.kinds).index(name) for name in ("cost", "drift", "spread")]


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
        if (settings := self.settings).loss == request.loss == SQUARED:
            return request
        own = Request.from_buffer_copy(request)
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


@lru_cache(maxsize=64)
def _all_moves(places: tuple[tuple[int, ...], ...], count: int, with_curvature: bool) -> tuple[np.ndarray, ...]:
    """The same for the terms' sums laid end to end, with their heads; and the term by whose variance each is divided.

    For a word that is a count, that is one past the last term.
    """
    sources, targets, owners, first = [], [], [], 0
    for number, own in enumerate(places):
        taken, given = _moves(own, count, with_curvature)
        sources += [first + word for word in (*COUNTS, *SQUARES, *taken)]
        targets += [*COUNTS, *SQUARES, *given]
        owners += [len(places)] * len(COUNTS) + [number] * (len(SQUARES) + len(taken))
        first += sums_words(len(own))
    return np.array(sources), np.array(targets), np.array(owners)


def _size_of(words: np.ndarray, variance: float) -> float:
    """The solver takes only the size of the data from their moments, so one mean of weight 1 stands for all."""
    sums = Sums.from_address(address(words))
    return sums.mean * math.sqrt(sums.weight / variance)


class JointSource(DerivedSource):
    """Solve it under Poisson's loss if any term has that, and otherwise under squares."""

    def __init__(self, shares: list[Share], count: int) -> None:
        self.shares, self.count, self.points = shares, count, sum(share.source.points for share in shares)
        self.precision = max(share.source.precision for share in shares)
        self._places = tuple(tuple(share.places.tolist()) for share in shares)
        self._variances = np.array([*(share.variance for share in shares), 1.0])

    def _triangle_of(self, share: Share, words: np.ndarray) -> np.ndarray:
        """Rows that stand for its weighted Jacobian, with its parameters in their places among all."""
        rows, common = np.zeros((share.source.count, self.count)), share.places >= 0
        rows[:, share.places[common]] = np.tril(systems_of(words, share.source.count)[:-1, :-1])[common].T
        return rows / math.sqrt(share.variance)

    def reduce(self, settings: Settings, request: Request, params: np.ndarray, sums: int, worth: float) -> None:
        words = self.words_at(sums)
        sources, targets, owners = _all_moves(self._places, self.count, request.kind == GRAM)
        with np.errstate(all="ignore"):
            parts = [share.sums(request, params) for share in self.shares]
            words[:] = np.bincount(targets, np.concatenate(parts)[sources] / self._variances[owners], len(words))
            if request.survey:
                whole = Sums.from_address(sums)
                whole.weight, whole.mean = 1.0, math.hypot(*map(_size_of, parts, self._variances.tolist()))
            if request.kind == QR:
                rows = np.vstack([*map(self._triangle_of, self.shares, parts), np.zeros((self.count, self.count))])
                systems_of(words, self.count)[:-1, :-1] = np.asarray(np.linalg.qr(rows, "r")).T
