"""The strengths of ridge and lasso that predict held-out points best."""

from __future__ import annotations

import math

import numpy as np

from ...problem.definition import Problem
from ...problem.objectives.catalogue import measure_for
from ...records.layouts import GRADIENT, Sums
from ...records.status import CONVERGED, INVALID_DATA, STALLED
from ..fits import Fit
from ..linear import as_series, has_better_basis, solve_plainly
from ..search.starts import fit_by_search
from .folds import shuffled_folds
from .refits import Refits, Scales, refits_of

FOLDS = 5
STEP = 10**0.5  # between the strengths of a path
REFINEMENTS = 3  # halvings of that step around the best of them
TOKEN = 1e-200  # a strength that changes nothing, but lets there be more parameters than points


def _settled(problem: Problem) -> Problem:
    """Start from the fit without the penalties in question, so that all folds and strengths share its valley."""
    plain = problem.with_settings(ridge=problem.settings.ridge or TOKEN)
    fit = fit_by_search(plain) if plain.missing else solve_plainly(plain)
    return problem.started_at(fit.solution.params) if fit.outcome.status == CONVERGED else problem


def _ranges(problem: Problem, scales: Scales, mean: float) -> dict[str, tuple[float, float]]:
    """For each penalty, a strength that leaves next to nothing of the parameters and one that hardly moves them."""
    largest, smallest, pull, noise = scales
    faint = pull * smallest / largest
    share = np.clip(noise * smallest / faint, 1e-10, 0.1)  # the noise, beside the signal
    ranges = {"ridge": (1e3 * largest**2, 1e-2 * share * smallest**2), "lasso": (1.2 * pull, 0.03 * share * faint)}
    # The deviance is about χ² with the count as the variance; and a linearisation is only a guide.
    unit = max(problem.objective.variance(mean), 1e-3)
    margin = 1.0 if problem.linear and not problem.settings.loss else 10.0
    return {name: (strong * margin / unit, weak / margin / unit) for name, (strong, weak) in ranges.items()}


class _Trials:
    """The held-out loss at each pair of strengths that has been tried."""

    def __init__(self, refits: Refits) -> None:
        refits.prepare_for_many()
        problem = refits.problem
        self.problem, self.refits, self.starts = problem, refits, refits.center
        self.measure = measure_for([problem.objective], problem.data)
        self.losses: dict[tuple[float, float], float] = {}
        self.solutions: dict[tuple[float, float], np.ndarray] = {}

    def loss(self, ridge: float, lasso: float) -> float:
        key = ridge, lasso
        if key not in self.losses:
            settings = self.problem.settings._replace(ridge=ridge, lasso=lasso, with_errors=False)
            outcomes = np.concatenate(list(self.refits.solve(settings, self.starts)))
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


def _with_best(problem: Problem, trials: _Trials) -> Problem | Fit:
    """Take the best strengths. Where some folds failed, take the best at which all the data can be fitted too."""
    troubled = len(trials.solutions) < len(trials.losses)
    for ridge, lasso in sorted(trials.solutions, key=trials.losses.__getitem__):
        problem = problem.with_settings(ridge=ridge, lasso=lasso)
        problem = problem.started_at(trials.solutions[ridge, lasso][0]) if problem.linear else problem
        if not troubled or solve_plainly(problem).outcome.status == CONVERGED:
            return problem
    fit = solve_plainly(problem)
    if fit.outcome.status != INVALID_DATA:
        fit.outcome.status = STALLED
    fit.notes = (f"{problem.options.validated[0]}='cv' found no strength at which every fit converged; give a number",)
    return fit


def _try_strengths(problem: Problem) -> Problem | Fit:
    names, words = problem.options.validated, problem.source.sums(problem.settings, problem.start, GRADIENT)
    sums = Sums.from_buffer(words.data)
    if sums.invalid or not sums.used or not np.isfinite(words).all():
        return problem  # the fit itself will say what is wrong
    refits = refits_of(problem, shuffled_folds(problem, FOLDS, fewer_allowed=True), problem.start)
    if (scales := refits.scales()) is None:
        return problem
    trials, ranges = _Trials(refits), _ranges(problem, scales, sums.mean)
    for name in names:
        trials.sweep(name, *ranges[name], {"ridge": problem.settings.ridge, "lasso": problem.settings.lasso})
    if len(names) > 1:
        for name in sorted(names, key=trials.best().__getitem__):  # first the one that the best so far lacks
            trials.sweep(name, *ranges[name], trials.best())
    return _with_best(problem, trials)


def choose_penalties(problem: Problem) -> Problem | Fit:
    """With the strengths of the lowest cross-validated error in place of each ``"cv"``; or else a failed fit."""
    names = problem.options.validated
    if not (problem.free & np.array(problem.settings.penalized)).any():
        raise ValueError(f"{names[0]}='cv' has no free parameter to act on; name some in penalize")
    problem = problem.with_settings(**dict.fromkeys(names, 0.0))
    if problem.missing or not problem.linear:
        problem = _settled(problem)
    if not (has_better_basis(problem) and (twin := as_series(problem))):
        return _try_strengths(problem)
    chosen = choose_penalties(twin)
    return chosen if isinstance(chosen, Fit) else problem._replace(options=chosen.options)
