"""Starts for a joint fit, from searches of its terms."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from ...backends.in_memory import InMemory
from ...evaluate.source import free_mask
from ...evaluate.tracing import identity
from ...problem.definition import Binding, Problem, problem_of
from ...problem.parameters import Parameters
from ...problem.pipeline import read_problem
from ...problem.terms import Joint, Member
from ...problem.wrapping import Wrapped
from ...records.layouts import INPUTS, LOWER, START, UNDETERMINED
from ..fits import Fit
from ..policy import find_minimum
from ..verdict import BEGAN, is_sound
from .weighing import Noise

MOST_LEADERS = 12  # terms from whose own fits the others are fitted in turn


def _posed(member: Member, start: np.ndarray, unknown: np.ndarray, held: np.ndarray) -> Problem:
    """A term alone. The three arrays are over the parameters of the whole."""
    problem, common = member.problem, member.places >= 0
    bounds = problem.bounds.copy()
    bounds[START, common] = start[member.places[common]]
    np.copyto(bounds[LOWER:], bounds[START], where=common & held[member.places])
    missing = tuple(np.flatnonzero(common & unknown[member.places]).tolist())
    parameters = Parameters(problem.names, ([], [], []), missing, free_mask(bounds))
    binding = Binding(problem.source, problem.traced, problem.reason)
    posed = problem_of(problem.model, problem.data, parameters, bounds, problem.options, binding, problem.free_values)
    return posed._replace(start_given=False)


def _began(fit: Fit) -> bool:
    return fit.outcome.status in BEGAN and fit.outcome.cost < math.inf


def _with_own(array: np.ndarray, member: Member, values: Any, chosen: Any = True) -> None:
    chosen = chosen & (member.places >= 0)
    array[member.places[chosen]] = np.broadcast_to(values, chosen.shape)[chosen]


def _at_once(model: Any, places: tuple[int, ...], x: Any, *params: Any) -> Any:
    """The model of like terms, on all their points. What each term keeps to itself comes as further predictors."""
    private = iter(x[1:])
    return model(x[0], *[next(private) if place < 0 else params[place] for place in places])


class Starts:
    """Each term fitted alone, and starts for the whole that follow from those fits."""

    def __init__(self, joint: Joint) -> None:
        self.joint, self.start = joint, joint.bounds[START]
        self.unknown = np.isin(range(len(joint.names)), joint.missing)
        nothing = np.zeros(len(joint.names), bool)
        self.alone = [find_minimum(_posed(member, self.start, self.unknown, nothing)) for member in joint.members]
        self.noises: list[Noise | None] = [
            Noise(member, fit.solution.params) if _began(fit) and fit.outcome.dof > 0 else None
            for member, fit in zip(joint.members, self.alone, strict=True)
        ]

    @property
    def least_deviance(self) -> float:
        """That of the terms apart, which no joint fit can beat."""
        return sum(noise.deviance(noise.held.outcome.cost) if noise else -math.inf for noise in self.noises)

    def _led_by(self, order: list[int]) -> np.ndarray:
        """Each term in turn finds what is still open, with what the earlier ones determined held."""
        start, unknown, held = self.start.copy(), self.unknown.copy(), np.zeros(len(self.start), bool)
        for number in order:
            member = self.joint.members[number]
            if (member.problem.free & ~held[member.places]).any():
                fit = self.alone[number] if number == order[0] else find_minimum(_posed(member, start, unknown, held))
                if _began(fit):
                    _with_own(start, member, fit.solution.params)
                    _with_own(unknown, member, False)
                    _with_own(held, member, True, fit.solution.flag & UNDETERMINED == 0)
        return start

    def _of_stack(self) -> Iterator[np.ndarray]:
        """Terms of one model that differ in what they fix are one model of several predictors, and searched as that."""
        members, first = self.joint.members, self.joint.members[0]
        for member in members:
            problem, like = member.problem, identity(member.problem.model) == identity(first.problem.model)
            plain = problem.traced and problem.traced.portable and not problem.traced.stacked and problem.data.copied
            single = plain and problem.source.pointwise and np.shape(problem.data.x) == problem.data.shape
            if not (like and single and np.array_equal(member.places, first.places)):
                return
        parts = [self._as_points(*pair) for pair in zip(members, self.noises, strict=True)]
        y, sigma, *x = np.concatenate(parts, axis=1)
        function = partial(_at_once, first.problem.model, tuple(first.places.tolist()))
        model = Wrapped(function, self.joint.names, "", (_at_once, identity(first.problem.model)))
        loss = "huber" if any(member.problem.objective.robust for member in members) else "squared"
        keywords = {"sigma": sigma, "bounds": self.joint.bounds[LOWER:], "loss": loss, "nan_policy": "omit"}
        problem = read_problem(InMemory(), model, tuple(x), y, self.start, keywords | {"seed": self.joint.options.seed})
        problem = problem._replace(missing=() if problem.is_direct else self.joint.missing, start_given=False)
        if _began(fit := find_minimum(problem)):
            yield fit.solution.params

    @staticmethod
    def _as_points(member: Member, noise: Noise | None) -> np.ndarray:
        """Rows of y, sigma, x and the term's own values."""
        problem = member.problem
        y, sigma, mask, x = problem.source.columns[: INPUTS + 1]
        y = y if mask is None else np.where(mask, np.nan, y)
        if problem.objective.sets_errors:
            sigma = np.sqrt(problem.objective.variance(y) + 1)
        sigma = (1.0 if sigma is None else sigma) * (math.sqrt(noise.variance) if noise else 1.0)
        return np.array(np.broadcast_arrays(y, sigma, x, *problem.start[member.places < 0]))

    def __iter__(self) -> Iterator[np.ndarray]:
        """The terms that determine most parameters lead first."""
        counts = [
            np.count_nonzero(fit.problem.free & (fit.solution.flag & UNDETERMINED == 0)) if _began(fit) else -1
            for fit in self.alone
        ]
        order = sorted(range(len(counts)), key=lambda number: -counts[number])
        sound = is_sound(self.alone[order[0]].outcome)  # else it may lie anywhere along a valley
        if sound:
            yield self._led_by(order)
        yield from self._of_stack()
        if not sound:
            yield self._led_by(order)
        for leader in order[1 :: len(order) // MOST_LEADERS + 1]:
            yield self._led_by([leader, *(number for number in order if number != leader)])
