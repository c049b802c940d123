"""A smaller search, for a model that has no graph to read."""

from __future__ import annotations

import math
from contextlib import suppress
from typing import Any

import numpy as np

from ...evaluate.source import RESIDUAL, WEIGHT
from ...problem.definition import Problem
from ...records.layouts import HUBER, LOWER, OBSERVED, SIGMA, START, UPPER
from ...records.settings import Settings
from ...records.solution import started_at
from ..verdict import is_sound
from .domain import OUT_OF_DOMAIN
from .sample import smoothness

ROUNDS, POLISHED = 4, 3
# Robust fits are ranked by their scale, so it is estimated whatever the loss and the scale of the last fit.
ROBUST = Settings(loss=HUBER, tuning=1.345)


class _Model:
    def __init__(self, problem: Problem, robust: bool) -> None:
        source: Any = problem.source
        self.evaluator, self.bounds, self.robust = source.evaluator, problem.bounds, robust
        y, sigma = np.asarray(source.columns[OBSERVED], float), source.columns[SIGMA]
        self.used = np.isfinite(y) if problem.data.mask is None else np.isfinite(y) & ~problem.data.mask
        self.weights = 1.0 if sigma is None else 1 / sigma[self.used]
        self.y = y[self.used]
        self.linear: list[int] = []

    def values(self, params: np.ndarray) -> np.ndarray:
        with suppress(*OUT_OF_DOMAIN):
            return self.evaluator.values(params.copy())[self.used] * self.weights
        return np.full(len(self.y), np.nan)

    def moved(self, params: np.ndarray, indices: list[int], amount: Any) -> np.ndarray:
        params = params.copy()
        params[indices] += amount
        return self.values(params)

    def find_linear(self, candidates: np.ndarray) -> None:
        """The parameters along which, alone and together, the values follow a straight line."""
        for index in np.flatnonzero(np.isinf(self.bounds[UPPER])).tolist():
            together, straight, tried = [*self.linear, index], True, 0
            for params in candidates:
                for indices in ([index], together)[: len(together)]:
                    steps = 0.37 * (abs(params[indices]) + 1)
                    start, middle, end = (self.moved(params, indices, turn * steps) for turn in range(3))
                    rise = abs(end - start).max()
                    if rise > 1e-6 * abs(start).max():
                        straight, tried = straight and abs(start + end - 2 * middle).max() <= 1e-7 * rise, tried + 1
                if tried >= 4 or not straight:
                    break
            self.linear = together if straight and tried else self.linear

    def with_natural_signs(self, params: np.ndarray) -> np.ndarray:
        """The sign that was guessed, or else a positive one, wherever it makes no difference."""
        values = self.values(params)
        for index in np.flatnonzero(params * np.where(self.bounds[START] < 0, -1, 1) < 0).tolist():
            allowed = self.bounds[LOWER, index] <= -params[index] <= self.bounds[UPPER, index]
            if allowed and np.allclose(self.moved(params, [index], -2 * params[index]), values, 1e-12, 0):
                params[index] *= -1
        return params

    def screen(self, params: np.ndarray) -> float:
        """Solve for the linear parameters, in place, and return the cost."""
        params[self.linear] = np.clip(0, *self.bounds[LOWER:, self.linear])
        base = self.values(params)
        residuals = self.y * self.weights - base
        if self.linear and np.isfinite(base).all():
            columns = np.array([self.moved(params, [index], 1.0) - base for index in self.linear]).T
            sizes = abs(columns).max(axis=0) + 1e-300
            if not np.isfinite(sizes).all():
                return math.inf
            step = np.linalg.lstsq(columns / sizes, residuals, rcond=1e-10)[0] / sizes
            step = np.maximum(step, self.bounds[LOWER, self.linear] - params[self.linear])
            params[self.linear] += step
            residuals = residuals - columns @ step
        cost = abs(residuals).sum() if self.robust else residuals @ residuals
        return float(cost) if cost < math.inf else math.inf


def _draw(problem: Problem, y: np.ndarray, number: int, rng: np.random.Generator) -> np.ndarray:
    """Each parameter as a place in x, a width, a rate, a level of y or a plain number, at random."""
    x, shape = problem.data.x, (number, len(problem.names))
    rows = [np.arange(len(y))] if x is None else x if type(x) is tuple else [x]
    places = np.concatenate([np.asarray(row, float).ravel() for row in rows])
    places = places[np.isfinite(places)]
    span = np.ptp(places) or 1.0
    width = span * 2 * 200 ** -rng.random(shape)
    level = abs(y).max() * 2 * 20 ** -rng.random(shape)
    ways = [rng.choice(places, shape), width, 1 / width, level, 5 * 25 ** -rng.random(shape)]
    values = np.choose(rng.choice(5, shape, p=(0.27, 0.27, 0.2, 0.08, 0.18)), ways) * rng.choice(
        (1, -1), shape, p=(0.88, 0.12)
    )
    lower, upper = problem.bounds[LOWER:]
    anywhere = np.where(
        np.isfinite(upper - lower), lower + (upper - lower) * rng.random(shape), np.clip(-values, lower, upper)
    )
    return np.where((lower <= values) & (values <= upper), values, anywhere)


def blind_naturally(problem: Problem, params: np.ndarray) -> np.ndarray:
    return _Model(problem, True).with_natural_signs(params.copy())


def blind_candidates(problem: Problem, missing: tuple[int, ...], number: int) -> np.ndarray:
    """The better half of that many random starts, despite outliers."""
    model = _Model(problem, True)
    if not len(model.y):
        return problem.bounds[:0]
    drawn = _draw(problem, model.y, number, np.random.default_rng(problem.options.seed))
    model.find_linear(drawn[:12])
    candidates = np.where(np.isin(range(drawn.shape[1]), missing), drawn, problem.bounds[START])
    costs = np.array([model.screen(params) for params in candidates])
    return candidates[np.argsort(costs)[: min(number // 2, np.isfinite(costs).sum())]]


def blind_starts(problem: Problem, missing: tuple[int, ...], robust: bool) -> list[np.ndarray]:
    """The plain start goes first, and if it leaves only noise there is no search: the model may be slow."""
    settings = ROBUST._replace(omit_nan=problem.settings.omit_nan) if robust else problem.settings
    source, settings = problem.source, settings._replace(max_iterations=60, tolerance=1e-2)
    model, rng, found = _Model(problem, robust), np.random.default_rng(problem.options.seed), []
    if not len(model.y):
        return []

    def polish(start: np.ndarray) -> bool:
        with suppress(*OUT_OF_DOMAIN):
            solution = source.solve(settings, started_at(start, problem.bounds))
            outcome = solution.outcome
            if outcome.cost < math.inf:
                found.append((outcome.scale if robust else outcome.cost, solution.params))
            if is_sound(outcome) and (robust or outcome.chi2 < 0.5 * outcome.spread):
                table = source.table(settings, solution.params)
                residuals = (
                    np.clip(table[RESIDUAL], -3 * outcome.scale, 3 * outcome.scale) if robust else table[RESIDUAL]
                )
                return outcome.chi2 < 1e-20 * outcome.spread or abs(smoothness(residuals[table[WEIGHT] != 0])) < 2.5
        return False

    convinced = polish(problem.bounds[START])
    for turn in range(0 if convinced else ROUNDS):
        candidates = _draw(problem, model.y, 40 * len(missing) if len(missing) < 8 else 320, rng)
        if turn == 0:
            model.find_linear(candidates[:12])
        base = min(found, key=lambda pair: pair[0])[1] if turn and found else problem.bounds[START]
        kept = np.ones(candidates.shape, bool)
        kept[:, missing] = rng.random((len(candidates), len(missing))) < (0.3 if turn and found else 0)
        candidates = np.where(kept, base, candidates)
        if turn and found:  # short moves toward them find an edge that no derivative leads to
            share = 0.3 * 1e-3 ** rng.random((len(candidates[::2]), 1))
            candidates[::2] = base + share * (candidates[::2] - base)
        costs = np.array([model.screen(params) for params in candidates])
        if any(polish(candidates[index]) for index in np.argsort(costs)[:POLISHED] if costs[index] < math.inf):
            break
    return [model.with_natural_signs(min(found, key=lambda pair: pair[0])[1])] if found else []
