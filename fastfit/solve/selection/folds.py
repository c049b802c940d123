"""Which points are held out together."""

from __future__ import annotations

import math
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ...problem.definition import Problem
from ...problem.measurements import missing_points
from ...problem.options import one_of, positive, whole
from ...problem.quantities import without_unit
from ...records.layouts import MASK

RUN = 1 << 14  # points that are shuffled at a time


class Folds(NamedTuple):
    labels: np.ndarray  # each point's fold; `count` for one that is never held out
    sizes: np.ndarray  # the points in each fold
    omitted: np.ndarray | None  # the points that no fit uses
    used: int
    scheme: str  # in words
    names: np.ndarray | None = None  # the caller's own labels

    @property
    def number(self) -> int:
        return len(self.sizes)


def _omitted(problem: Problem) -> tuple[np.ndarray | None, int]:
    """The points that the fit leaves out, if any, and the number of the others."""
    if not problem.is_at_hand:
        raise TypeError("validation, and a penalty chosen by 'cv', need the data on this machine; call .compute()")
    masks = [problem.source.columns[MASK]]
    if problem.settings.omit_nan:
        masks += [np.isnan(problem.data.y), missing_points(problem.data)]
    masks = [mask for mask in masks if mask is not None and mask.any()]
    omitted = np.logical_or.reduce(masks) if masks else None
    points = problem.source.points // (1 + problem.data.is_complex)
    if omitted is not None and problem.data.is_complex:
        omitted = omitted.reshape(2, -1).any(axis=0)
    used = points - (0 if omitted is None else int(np.count_nonzero(omitted)))
    if used < 2:
        raise ValueError(f"holding points out needs at least 2 usable points, not {used}")
    return omitted, used


def _of_values(problem: Problem, folds: Folds) -> Folds:
    """Both parts of a complex y are held out together."""
    if not problem.data.is_complex:
        return folds
    omitted = None if folds.omitted is None else np.tile(folds.omitted, 2)
    return Folds(np.tile(folds.labels, 2), 2 * folds.sizes, omitted, 2 * folds.used, folds.scheme, folds.names)


def _placed(labels: np.ndarray, omitted: np.ndarray | None, number: int) -> np.ndarray:
    """Labels of the points in use, as labels of all the points."""
    labels = labels.astype(np.min_scalar_type(number), copy=False)
    if omitted is None:
        return labels
    placed = np.full(omitted.size, number, labels.dtype)
    placed[~omitted] = labels
    return placed


def _shuffled(sizes: np.ndarray, seed: int) -> np.ndarray:
    """``sizes[k]`` copies of each k, in random order.

    Shuffling a million labels takes longer than fitting a million points. So one run is shuffled,
    and repeated with random rotations; the few labels left over go in at random places.
    """
    random, kinds = np.random.default_rng(seed), np.arange(len(sizes), dtype=np.min_scalar_type(len(sizes)))
    runs = max(1, min(int(sizes.sum()) // RUN, int(sizes.min()) // 256))
    run = random.permutation(kinds.repeat(sizes // runs))
    if runs == 1:
        return run
    labels = sliding_window_view(np.tile(run, 2), len(run))[random.integers(len(run), size=runs)].reshape(-1)
    rest = kinds.repeat(sizes % runs)
    return np.insert(labels, random.integers(len(labels) + 1, size=len(rest)), rest)


def shuffled_folds(problem: Problem, number: int, fewer_allowed: bool = False) -> Folds:
    omitted, used = _omitted(problem)
    number = min(number, used) if fewer_allowed else number
    if number > used:
        raise ValueError(f"{used} points cannot fill {number} folds; use fewer folds, or folds='loo'")
    sizes = used // number + (np.arange(number) < used % number)
    labels = _placed(_shuffled(sizes, problem.options.seed), omitted, number)
    return _of_values(problem, Folds(labels, sizes, omitted, used, f"{number}-fold cross-validation"))


def _labelled(problem: Problem, folds: Any) -> Folds:
    omitted, used = _omitted(problem)
    folds = without_unit(folds, "folds")  # which brings out any mask
    given, shape = np.asarray(folds), problem.data.shape[problem.data.is_complex :]
    if given.ndim == 0:
        raise TypeError(f"folds must be a whole number, 'loo', or one label for each point, not {folds!r}")
    if np.squeeze(given).shape not in ((math.prod(shape),), tuple(size for size in shape if size != 1)):
        raise ValueError(f"folds has shape {given.shape} but y has shape {shape}; give one label for each point")
    kept = slice(None) if omitted is None else ~omitted
    given = given.reshape(-1)[kept]
    if np.ma.isMaskedArray(folds) and np.ma.is_masked(folds.reshape(-1)[kept]):
        raise ValueError("folds holds masked labels; give each point a label, or mask the point in y")
    if given.dtype.kind in "iu" and given.min() >= 0 and given.max() <= used:  # these need no sorting
        present = np.bincount(given.astype(np.intp, copy=False)) > 0
        names, labels = np.flatnonzero(present), given if present.all() else (present.cumsum() - 1)[given]
    else:
        try:
            names, labels = np.unique(given, return_inverse=True)
        except TypeError:
            raise TypeError("folds holds missing labels, or labels of several kinds; give each point one") from None
        if (names != names).any():
            raise ValueError("folds holds NaN; give each point a label, or mask the point in y")
    if len(names) < 2:
        raise ValueError("folds needs at least two different labels, so that some points are left to fit")
    placed = _placed(labels, omitted, len(names)).copy()
    sizes = np.bincount(placed)[: len(names)]
    return Folds(placed, sizes, omitted, used, f"cross-validation on {len(names)} given folds", names)


def read_folds(problem: Problem, folds: Any) -> Folds:
    """The folds that the argument of that name asks for."""
    if isinstance(folds, str):
        one_of(folds, "folds as text", ["loo"])
        omitted, used = _omitted(problem)
        labels = _placed(np.arange(used), omitted, used)
        return _of_values(problem, Folds(labels, np.ones(used, int), omitted, used, "leave-one-out validation"))
    if isinstance(folds, Integral):
        return shuffled_folds(problem, whole(folds, "folds", 2))
    return _of_values(problem, _labelled(problem, folds))


def read_test_size(problem: Problem, test_size: Any) -> Folds:
    """One fold, of a share or a number of the points."""
    omitted, used = _omitted(problem)
    if isinstance(test_size, Integral):
        size = whole(test_size, "test_size")
    elif positive(test_size, "test_size") < 1:
        size = max(math.ceil(round(test_size * used, 6)), 1)
    else:
        raise ValueError(f"test_size must be a share below 1 or a whole number of points, not {test_size}")
    if size >= used:
        raise ValueError(f"test_size={test_size} leaves none of the {used} points to fit; lower it")
    labels = _placed(_shuffled(np.array([size, used - size]), problem.options.seed), omitted, 1)
    return _of_values(problem, Folds(labels, np.array([size]), omitted, used, "hold-out validation"))
