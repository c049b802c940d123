"""The search on one sample: draw, solve out the linear parameters, polish the best, and draw again around them."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ...backends.local import CompiledSource
from ...evaluate.source import RESIDUAL, free_mask
from ...records.layouts import CAUCHY, LOWER, SOFT_L1, START, UPPER
from ...records.settings import Settings
from ...records.solution import Solution
from ...records.status import CONVERGED
from ..verdict import costs_of, is_significant, is_sound
from .candidates import Drawer
from .roles import Structure, bits, structure_of
from .sample import Sample, smoothness

SCREENING = Settings(tolerance=0.3, max_iterations=3, with_errors=False)
POLISHING = Settings(tolerance=1e-2, max_iterations=30, with_errors=False)
FINISHING = Settings(tolerance=1e-4, max_iterations=400)
POLISHED, FINISHED = 24, 4
WORK = 4_000_000_000  # on one sample, in the rough nanoseconds of `Program.effort`
FULL_ROUNDS = 20_000  # the passes that the work must allow for rounds of full size


def pitch_of(structure: Structure, params: np.ndarray) -> Any:
    """The logarithm of the product of the frequencies. A period counts as its reciprocal."""
    count = params.shape[-1]
    return np.log(abs(params) + 1e-300) @ (bits(structure.frequencies, count) - 2.0 * bits(structure.periods, count))


def screen(source: CompiledSource, structure: Structure, row_bounds: np.ndarray, settings: Settings) -> np.ndarray:
    """Fits of the linear parameters alone."""
    held = np.where(bits(structure.linear, source.count), row_bounds, row_bounds[:, :1])
    return source.solve_rows(settings, held, True)


def naturally(
    source: CompiledSource,
    structure: Structure,
    row_bounds: np.ndarray,
    settings: Settings,
    guessed: np.ndarray,
    missing: list[int],
) -> np.ndarray:
    """Equivalent starts with their phases within ±π and, as far as they can, the signs that were guessed."""
    linear, row_bounds = bits(structure.linear, source.count), row_bounds.copy()
    for index, symmetry in structure.reversals.items():
        mirrored = row_bounds[:, START] * np.where(bits(symmetry, source.count), -1, 1)
        allowed = ((row_bounds[:, LOWER] <= mirrored) & (mirrored <= row_bounds[:, UPPER])).all(axis=1)
        np.copyto(
            row_bounds[:, START],
            mirrored,
            where=(allowed & ((row_bounds[:, START, index] < 0) != (guessed[index] < 0)))[:, None],
        )
    for index in (index for index in missing if structure.phases >> index & 1):
        phases, lower, upper = row_bounds[:, :, index].T.copy()
        cost, fewest = costs_of(screen(source, structure, row_bounds, settings)), np.full(len(row_bounds), np.inf)
        for turn in (math.pi, 0.0):
            trial = row_bounds.copy()
            trial[:, 0, index] = np.clip((phases + turn) % (2 * math.pi) - math.pi, lower, upper)
            turned = screen(source, structure, trial, settings)
            wrong = (turned["params"] * np.where(guessed < 0, -1, 1) < 0)[:, linear].sum(axis=1)
            equal = costs_of(turned) <= cost * (1 + 0.01 / source.points) + 1e-20 * turned["spread"]
            taken = equal & (wrong < fewest)
            row_bounds[taken, START], fewest[taken] = turned["params"][taken], wrong[taken]
    return row_bounds[:, START]


class Search:
    """``found`` holds finished fits of the sample, the best first."""

    def __init__(
        self, sample: Sample, bounds: np.ndarray, missing: tuple[int, ...], robust: bool, seed: int = 0
    ) -> None:
        self.sample, self.source, self.bounds, self.count = sample, sample.source, bounds, bounds.shape[1]
        self.free = bounds[LOWER] < bounds[UPPER]
        self.structure = structure_of(self.source.program, free_mask(bounds))
        self.linear = bits(self.structure.linear, self.count)
        self.given = ~self.linear
        self.given[list(missing)] = False
        self.rng = np.random.default_rng([seed, sample.points])
        self.drawer = Drawer(sample, self.structure, bounds, self.rng)
        self.found: list[Solution] = []
        self.residuals, self.rounds = sample.deviations, 0
        self.passes_left = WORK / ((sample.points + 50) * self.source.program.effort)
        self.share = min(self.passes_left / FULL_ROUNDS, 1.0)
        self.screening, self.polishing = SCREENING, POLISHING
        self.finishing = FINISHING._replace(max_iterations=self._reduced(FINISHING.max_iterations, 50))
        self.noise = 0.0
        if robust and sample.points > 2:
            self.noise = sample.noise()  # one scale for all candidates makes their costs comparable
            self.screening = SCREENING._replace(loss=SOFT_L1, scale=self.noise, max_iterations=4)
            self.polishing = POLISHING._replace(loss=CAUCHY, scale=self.noise, max_iterations=50)
            self.finishing = self.finishing._replace(loss=CAUCHY, scale=self.noise)
            if self.structure.frequencies:  # outliers would fill the spectrum
                edge = 2 * (np.median(abs(self.residuals)) or self.noise)
                self.residuals = np.clip(self.residuals, -edge, edge)
        self.floor = 1e-26 * float(np.sum(sample.weighted(sample.y) ** 2)) if not robust else 0.0

    def _reduced(self, number: int, least: int) -> int:
        """A large model gets smaller rounds."""
        return max(int(number * self.share), least)

    def _solve(self, settings: Settings, starts: np.ndarray) -> np.ndarray:
        outcomes = self.source.solve_rows(settings, self._row_bounds(starts))
        self.passes_left -= int(outcomes["iterations"].sum())
        return outcomes

    def _row_bounds(self, starts: np.ndarray) -> np.ndarray:
        row_bounds = np.empty((len(starts), 3, self.count))
        row_bounds[:, START], row_bounds[:, LOWER:] = starts, self.bounds[LOWER:]
        return row_bounds

    def improve(self, starts: np.ndarray) -> bool:
        """Take starts through all the stages. Returns whether the best fit is now a better one."""
        screened = screen(self.source, self.structure, self._row_bounds(starts), self.screening)
        order = np.argsort(costs_of(screened), kind="stable")
        self.passes_left -= 2 * len(starts)
        # The very best are often alike, so half of those polished come from further down.
        half, third = self._reduced(POLISHED // 2, 1), len(order) // 3
        chosen = np.append(order[:half], order[half : third : max(third // half, 1)])
        polished = self._solve(self.polishing, screened["params"][chosen])
        costs, before = costs_of(polished), self.found[0].outcome.cost if self.found else math.inf
        if distinct := self._distinct(polished["params"], costs):
            finished = self._solve(self.finishing, polished["params"][distinct])
            self.found += [Solution.of_row(row) for row in finished if row["cost"] < math.inf]
        blur = self._blur(min(before, costs.min()))
        self.found.sort(key=lambda solution: self._rank(solution, blur))
        del self.found[8:]
        if not self.found or self.found[0].outcome.cost > before - 1e3 * self._blur(self.found[0].outcome.cost):
            return False
        self.residuals = self.source.table(Settings(), self.found[0].params)[RESIDUAL]
        if self.noise:
            self.residuals = np.clip(self.residuals, -2 * self.noise, 2 * self.noise)
        return True

    def _distinct(self, params: np.ndarray, costs: np.ndarray) -> list[int]:
        """The best few that are not the same fit."""
        ranked = np.argsort(costs + 10 * self._blur(costs.min()) * self._oddness(params), kind="stable")
        distinct: list[int] = []
        for index in ranked[np.isfinite(costs[ranked])].tolist():
            if not distinct or abs(costs[index] - costs[distinct[-1]]) > 100 * self._blur(costs[index]):
                distinct.append(index)
        return distinct[: self._reduced(FINISHED, 1)]

    def _blur(self, cost: float) -> float:
        """Costs that differ by this little belong to equivalent fits."""
        return 1e-5 * cost / self.sample.points + self.floor

    def _oddness(self, params: np.ndarray) -> Any:
        """Of equivalent fits the least odd is taken: the guessed or else positive signs, and the lowest alias."""
        wrong = params * np.where(self.bounds[START] < 0, -1, 1) < 0
        oddness = (wrong * np.where(self.linear, 1, 2)).sum(axis=-1)
        if self.structure.frequencies:
            oddness = oddness + 20 * pitch_of(self.structure, params)
        return oddness

    def _rank(self, solution: Solution, blur: float) -> float:
        """A fit that has not settled, or that leaves parameters idle, must be better by a hundredth of a variance."""
        outcome = solution.outcome
        return outcome.cost + blur * (self._oddness(solution.params) + 1e3 * (not is_sound(outcome)))

    def next_round(self, number: int) -> bool:
        """Half of the candidates are new. The others keep part of the best fit so far."""
        kept, base = np.zeros((self.count, number), bool), self.bounds[START]
        if not self.found or self.rounds == 0:
            kept[self.given, : number if self.rounds == 0 else 0] = True
        else:
            base, groups = self.found[0].params, self.structure.groups
            kept[:, number // 2 :] = self.rng.random((self.count, number - number // 2)) < 0.6
            if len(groups) > 1:  # draw one part of the sum afresh
                members = np.array([bits(group, self.count) for group in groups]).T
                first, stop = number // 4, 7 * number // 8
                kept[:, first:stop] = ~members[:, self.rng.integers(0, len(groups), stop - first)]
        starts = self.drawer.draw(base, kept, self.residuals)
        if self.rounds == 0:
            starts[0] = self.bounds[START]
        self.rounds += 1
        return self.improve(starts)

    def is_convincing(self) -> bool:
        """Whether the best fit leaves only noise, and needs all of its curved parts to do so."""
        if not self.found:
            return False
        best = self.found[0]
        outcome = best.outcome
        if outcome.cost <= 1e3 * self.floor:
            return True
        if outcome.status != CONVERGED or outcome.flags or abs(smoothness(self.residuals)) > 2.5:
            return False
        clear = best.params**2 > 25 * outcome.variance * best.inverse.diagonal()
        amplitudes = bits(self.structure.amplitudes, self.count)
        explains = self.noise > 0 or is_significant(outcome)
        return bool(explains and clear[amplitudes].all())

    def run(self, patience: int, most: int) -> bool:
        """Rounds until the fit convinces, or ``patience`` of them in a row bring nothing. Returns whether it does."""
        nonlinear = int(np.count_nonzero(self.free & ~self.linear))
        number, idle = self._reduced(min(128 * max(nonlinear, 1), 1024), 32), 0
        while self.rounds < most and idle < patience and self.passes_left > 0:
            improved = self.next_round(number)
            idle = 0 if improved else idle + 1
            # A sum of several curved parts has many minima that look good.
            if self.is_convincing() and (len(self.structure.groups) < 2 or idle):
                return True
        return self.is_convincing()

    def naturally(self, params: np.ndarray) -> np.ndarray:
        missing = np.flatnonzero(~self.given).tolist()
        row_bounds = self._row_bounds(params[None])
        return naturally(self.source, self.structure, row_bounds, self.screening, self.bounds[START], missing)[0]

    def rival(self) -> tuple[Solution, float] | None:
        """A clearly different fit that is nearly as good, and how much worse it is in variances."""
        best = self.found[0]
        errors = best.outcome.variance * best.inverse.diagonal()
        for other in self.found[1:]:
            worse = (other.outcome.cost - best.outcome.cost) / (best.outcome.variance or math.nan)
            sound = is_sound(other.outcome)
            if sound and 1e-3 < worse < 4 and ((other.params - best.params) ** 2 > 25 * errors).any():
                return other, worse
        return None
