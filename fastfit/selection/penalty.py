"""The strengths of ridge and lasso that predict held-out points best."""

from __future__ import annotations

import copy
import math

import numpy as np

from ..direct import solve_plainly
from ..errors import FitError
from ..kernels.records import GRADIENT, POISSON, Sums
from ..kernels.status import CONVERGED, Status
from ..problem import Problem
from ..search.starts import fit_by_search
from .folds import check_in_memory, shuffled_folds
from .measures import measure_for
from .refits import Refits, refits_of

FOLDS = 5
STEP = 10**0.5  # between the strengths of a path
REFINEMENTS = 3  # halvings of that step around the best of them
TOKEN = 1e-200  # a strength that changes nothing, but lets there be more parameters than points


def _settle_start(problem: Problem) -> None:
    """Start from the fit without the penalties in question, so that all folds and strengths share its valley."""
    plain = copy.copy(problem)
    plain.options = problem.options._replace(ridge=problem.options.ridge or TOKEN)
    result = fit_by_search(plain) if plain.missing else solve_plainly(plain)
    if result.success:
        problem.box, problem.missing = np.array([result.params, *problem.box[1:]]), ()


def _ranges(refits: Refits, mean: float) -> dict[str, tuple[float, float]] | None:
    """For each penalty, a strength that leaves next to nothing of the parameters and one that hardly moves them.

    They come from the model linearised at the start. None if the parameters have no effect there.
    """
    problem, rows, used = refits.problem, refits.rows(), refits.folds.used
    penalized = problem.free & np.array(problem.options.penalized)
    slopes, others = rows[:, :-1][:, penalized], rows[:, :-1][:, problem.free & ~penalized]
    # The triangle's lower corner is what the parameters without a penalty cannot make up for.
    system = np.column_stack([others, slopes, rows[:, -1] + slopes @ refits.center[penalized]])
    skipped = others.shape[1]
    corner = np.asarray(np.linalg.qr(system, mode="r"))[skipped:, skipped:]
    if not np.isfinite(corner).all() or not corner[:, :-1].any():
        return None
    pivots = abs(corner[:, :-1].diagonal())
    rank = min(int(np.sum(pivots > 1e-13 * np.linalg.norm(slopes, axis=0)[: len(pivots)])), used - skipped)
    singular = np.linalg.svd(corner[:, :-1], compute_uv=False)[: max(rank, 1)]
    largest, smallest = singular[0], max(singular[-1], 1e-30 * singular[0])
    pull = 2 * abs(corner[:, -1] @ corner[:, :-1]).max() or largest
    dof = used - skipped - rank
    noise = np.linalg.norm(corner[rank:, -1]) / math.sqrt(dof) if dof > 0 else math.inf
    faint = pull * smallest / largest
    share = np.clip(noise * smallest / faint, 1e-10, 0.1)  # the noise, beside the signal
    ranges = {"ridge": (1e3 * largest**2, 1e-2 * share * smallest**2), "lasso": (1.2 * pull, 0.03 * share * faint)}
    # The deviance is about χ² with the count as the variance; and a linearisation is only a guide.
    unit = max(mean, 1e-3) if problem.options.loss == POISSON else 1.0
    margin = 1.0 if problem.linear and not problem.options.loss else 10.0
    return {name: (strong * margin / unit, weak / margin / unit) for name, (strong, weak) in ranges.items()}


class _Trials:
    """The held-out loss at each pair of strengths that has been tried."""

    def __init__(self, refits: Refits) -> None:
        refits.prepare_for_many()
        problem = refits.problem
        self.problem, self.refits, self.starts = problem, refits, refits.center
        self.measure = measure_for([problem.choices.loss], problem.data)
        self.losses: dict[tuple[float, float], float] = {}
        self.solutions: dict[tuple[float, float], np.ndarray] = {}

    def loss(self, ridge: float, lasso: float) -> float:
        key = ridge, lasso
        if key not in self.losses:
            options = self.problem.options._replace(ridge=ridge, lasso=lasso, with_errors=False)
            outcomes = np.concatenate(list(self.refits.solve(options, self.starts)))
            self.losses[key] = math.inf
            if (outcomes["status"] == CONVERGED).all():
                self.solutions[key] = outcomes["params"]
                self.losses[key] = float(self.refits.sums(outcomes["params"], self.measure)[1].sum())
        if self.problem.linear:  # otherwise a parameter that was forced to zero may never come back
            self.starts = self.solutions.get(key, self.starts)
        return self.losses[key]

    def best(self) -> dict[str, float]:
        return dict(zip(("ridge", "lasso"), min(self.losses, key=self.losses.__getitem__), strict=True))

    def sweep(self, name: str, strong: float, weak: float, strengths: dict[str, float]) -> None:
        """Follow one penalty's path with the other held, then close in on its lowest point."""

        def loss(strength: float) -> float:
            return self.loss(**strengths | {name: strength})

        steps = math.ceil(math.log(strong / weak, STEP))
        best = min((strong / STEP ** np.arange(steps + 1)).tolist(), key=loss)
        for halving in range(1, REFINEMENTS + 1):
            factor = STEP ** (0.5**halving)
            best = min((best, min(best * factor, strong), best / factor), key=loss)


def _adopt_best(problem: Problem, trials: _Trials) -> None:
    """Take the best strengths. Where some folds failed, take the best at which all the data can be fitted too."""
    troubled = len(trials.solutions) < len(trials.losses)
    for ridge, lasso in sorted(trials.solutions, key=trials.losses.__getitem__):
        problem.options = problem.options._replace(ridge=ridge, lasso=lasso)
        if problem.linear:
            problem.box = np.array([trials.solutions[ridge, lasso][0], *problem.box[1:]])
        if not troubled or solve_plainly(problem).success:
            return
    result = solve_plainly(problem)
    if result.status != Status.INVALID_DATA:  # which the fit itself will explain
        name = problem.choices.validated[0]
        raise FitError(f"{name}='cv' found no strength at which every fit converged; give a number", result)


def choose_penalties(problem: Problem) -> None:
    """Put the strengths with the lowest cross-validated error in place of each ``"cv"``."""
    check_in_memory(problem)
    names = problem.choices.validated
    if not (problem.free & np.array(problem.options.penalized)).any():
        raise ValueError(f"{names[0]}='cv' has no free parameter to act on; name some in penalize")
    problem.options = problem.options._replace(**dict.fromkeys(names, 0.0))  # type: ignore[arg-type]
    if problem.missing or not problem.linear:
        _settle_start(problem)
    words = problem.source.sums(problem.options, problem.box[0], GRADIENT)
    sums = Sums.from_buffer(words.data)
    if sums.invalid or not sums.used or not np.isfinite(words).all():
        return  # the fit itself will say what is wrong
    refits = refits_of(problem, shuffled_folds(problem, FOLDS, fewer_allowed=True), problem.box[0])
    if (ranges := _ranges(refits, sums.mean)) is None:
        return
    trials = _Trials(refits)
    alone = {"ridge": problem.options.ridge, "lasso": problem.options.lasso}
    for name in names:
        trials.sweep(name, *ranges[name], alone)
    if len(names) > 1:
        for name in sorted(names, key=trials.best().__getitem__):  # first the one that the best so far lacks
            trials.sweep(name, *ranges[name], trials.best())
    _adopt_best(problem, trials)
