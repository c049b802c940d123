"""The rule for starts, in a global fit. A feature that is faint in each row may be beyond doubt in all together.

Noise gains about one variance for each parameter that is fitted to it, so what counts as chance grows with the rows.
"""

from __future__ import annotations

import math

import numpy as np

from ...evaluate.source import RESIDUAL, Source
from ...graph.parts import amplitudes_of
from ...problem.definition import Problem
from ...records.layouts import UNDETERMINED
from ...records.limits import SIGNIFICANT
from ..fits import BatchFit
from .common_starts import some_of

MOSTLY = 0.5  # of the spread of y, of the rows, or of a feature
WITNESSES = 1024  # rows, at most, in which a feature is sought
INDEPENDENT = 1e-6  # the least share of a column's length that is a direction of its own


def _luck(count: float) -> float:
    """By how much χ² on that many degrees of freedom may pass its mean, as rarely as one may `SIGNIFICANT`.

    Each of the two terms of the bound of Laurent and Massart (2000), where it is the larger.
    """
    return max(SIGNIFICANT, math.sqrt(2 * count * SIGNIFICANT))


def reached_by(fit: BatchFit) -> np.ndarray | None:
    """The common parameters, if the fit converged and determined them."""
    if fit.whole is None:
        return None
    row = fit.outcomes[fit.whole.used.argmax()]
    return None if (row["flag"][fit.whole.common] & UNDETERMINED).any() else row["params"][fit.whole.common]


def _has_faint_common_part(fit: BatchFit) -> bool:
    """Whether some curved part of the model is scaled only by common parameters that might as well be zero."""
    assert fit.whole is not None and fit.problem.template is not None
    row, source = fit.outcomes[fit.whole.used.argmax()], fit.problem.template.source.in_memory()
    faint = row["params"] ** 2 < SIGNIFICANT * row["variance"] * row["inverse"].diagonal()
    mask = sum(1 << index for index in fit.whole.common if faint[index])
    return source is not None and any(part & mask and not part & ~mask for part in amplitudes_of(source.program.nodes))


def is_doubtful(fit: BatchFit, faint_rows: float) -> bool:
    """Whether it may have missed what the rows hold. ``faint_rows`` is the share that would doubt it by themselves."""
    if fit.whole is None or reached_by(fit) is None or faint_rows > MOSTLY:
        return True
    rows = fit.outcomes[fit.whole.used]
    return bool(rows["squares"].sum() > MOSTLY * rows["spread"].sum()) or _has_faint_common_part(fit)


def improves(new: BatchFit, old: BatchFit, was_given: bool) -> bool:
    """Only if it keeps as many rows. A sound fit from a start that ``was_given`` does not yield to a peak in noise."""
    if new.whole is None or old.whole is None:
        return new.whole is not None
    both = new.whole.used & old.whole.used
    before, after = old.outcomes["cost"][both].sum(), new.outcomes["cost"][both].sum()
    margin = _luck(both.sum()) if was_given and reached_by(old) is not None else 1.0
    return bool(
        new.whole.used.sum() >= old.whole.used.sum() and before - after > margin * after / max(new.whole.dof, 1)
    )


def _table(source: Source, problem: Problem, params: np.ndarray) -> np.ndarray:
    table = source.table(problem.settings, params, True)
    return np.where(np.isfinite(table), table, 0.0)


def _directions(columns: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Orthonormal rows for what these add to the span of the ``known`` ones, which are orthonormal too."""
    columns = columns / np.maximum(np.linalg.norm(columns, axis=1), 1e-300)[:, None]
    _, sizes, directions = np.linalg.svd(columns - columns @ known.T @ known, full_matrices=False)
    return directions[sizes > INDEPENDENT]


def _feature_in(row: Problem, common: list[int], start: np.ndarray, first: np.ndarray, best: np.ndarray) -> list[float]:
    """Of the first fit's feature in one row: its size, how much of that the best fit's residuals hold, what it would
    gain there, with how many degrees of freedom, and how much of it the start could not have described."""
    at_start, own = first.copy(), row.free.copy()
    at_start[common], own[common] = start, False
    begun, ended, rival = (_table(row.source, row, params) for params in (at_start, first, best))
    known = _directions(rival[:RESIDUAL][row.free], rival[:0])
    feature = rival[RESIDUAL] - ended[RESIDUAL]
    feature -= known @ feature @ known
    size, held = feature @ feature, feature @ rival[RESIDUAL]
    freedom = max(len(_directions(ended[:RESIDUAL][own], known)), 1)
    described = _directions(begun[:RESIDUAL][row.free], known) @ feature
    return [size, held, held * held / max(size, 1e-300), freedom, size - described @ described]


def points_at_feature(start: np.ndarray, first: BatchFit, best: BatchFit) -> bool:
    """Whether the first fit has a feature that the best one lacks, the data hold it, and the common start was on it.

    It is the test of `kernels.starting.judging`, added up over the rows.
    """
    if first.whole is None or best.whole is None or reached_by(first) is None:
        return False
    rows, common = some_of(first.whole.used & best.whole.used, WITNESSES).tolist(), first.whole.common
    ends = first.outcomes["params"], best.outcomes["params"]
    with np.errstate(all="ignore"):
        parts = [_feature_in(first.problem.row(row, True), common, start, ends[0][row], ends[1][row]) for row in rows]
    size, held, gain, freedom, missed = np.sum(np.reshape(parts, (-1, 5)), axis=0)
    variance = best.outcomes["squares"][rows].sum() / max(best.outcomes["dof"][rows].sum(), 1)
    return bool(held > MOSTLY * size and gain > (freedom + _luck(freedom)) * variance and missed < MOSTLY * size)
