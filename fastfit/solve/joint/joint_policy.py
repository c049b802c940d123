"""From a joint problem to its fit: the start, the verdict on it, and each term's part of the outcome."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ...backends.in_memory import as_plain_python
from ...evaluate.plain import restore_signs
from ...evaluate.program import program_for
from ...evaluate.source import FITTED
from ...problem.definition import Problem, frozen
from ...problem.objectives.robust_losses import Robust
from ...problem.objectives.squares import Squares
from ...problem.terms import Joint, Member
from ...problem.ties import fill_in_ties
from ...records.layouts import GIVEN, LOWER, SEARCHED, START, UPPER
from ...records.limits import NOTICEABLE, SIGNIFICANT
from ...records.solution import Solution
from ...records.status import CONVERGED, INVALID_DATA, NOT_FINITE, TOO_FEW_POINTS
from ..fits import Fit, Whole
from ..policy import is_confirmed
from ..verdict import check_input, is_sound, why_searched
from .joint_starts import Starts
from .weighing import Noise, Weighed, minimise_jointly, naming_term, params_of

CHANCE = 2.0  # variances that a parameter fitted to noise may gain, with room to spare


class JointFit(NamedTuple):
    whole: Fit
    terms: dict[object, Fit]
    dofs: np.ndarray  # from which each parameter's error is estimated: infinite if that is absolute


def _check_terms(weighed: Weighed, members: tuple[Member, ...], statuses: tuple[int, ...]) -> None:
    for member, noise in zip(members, weighed.noises, strict=True):
        with naming_term(member.key):
            if noise.held.outcome.status in statuses:
                check_input(noise.held)


def _faint_parts(weighed: Weighed) -> list[float]:
    """What the terms' curved parts explain, if most of them alone could be noise. Otherwise nothing."""
    parts = [part for noise in weighed.noises if (part := noise.weakest) < math.inf]
    return parts if sum(part < SIGNIFICANT for part in parts) > len(parts) / 2 else []


def _may_be_noise(weighed: Weighed) -> bool:
    """Whether they are faint even together, where each gains about 1 by chance."""
    return bool(parts := _faint_parts(weighed)) and sum(parts) < SIGNIFICANT + CHANCE * len(parts)


def _search(joint: Joint, best: Weighed | None, margin: float = 0.0) -> Weighed:
    """The best of that fit, which another must beat by the margin, and those from the starts that the terms suggest.

    Faint terms fit their own noise, so being as good as they are apart is then no reason to stop.
    """
    starts, first = Starts(joint), best
    # The terms apart have more parameters, each of which gains about 1 by chance.
    enough = starts.least_deviance + SIGNIFICANT + CHANCE * sum(fit.problem.free.sum() for fit in starts.alone)
    candidates = iter(starts)
    while not (best and best.deviance < enough and is_sound(best.solution.outcome) and not _faint_parts(best)):
        if (start := next(candidates, None)) is None:
            break
        found = minimise_jointly(joint, start)
        _check_terms(found, joint.members, (INVALID_DATA, TOO_FEW_POINTS))
        found.solution.outcome.origin = SEARCHED
        best = found if best is None or _rank(found) + margin * (best is first) < _rank(best) else best
    assert best is not None
    return best


def _may_be_wave(problem: Problem) -> bool:
    """The solver of the whole does not know its side lobes. Such a term must show that it can do no better alone."""
    return problem.traced is None or program_for(problem.traced.recipe).periodic


def _best(joint: Joint) -> Weighed:
    """From the given start; or from a search, if there is none or it leads to a far worse fit than the terms allow."""
    if joint.missing:
        return _search(joint, None)
    best = first = minimise_jointly(joint, joint.bounds[START])
    _check_terms(first, joint.members, (INVALID_DATA, TOO_FEW_POINTS, NOT_FINITE))
    first.solution.outcome.origin = GIVEN
    if joint.options.limited or not joint.options.rescue:
        return first
    if first.doubtful or any(_may_be_wave(member.problem) for member in joint.members):
        is_faint = _faint_parts(first) and is_sound(first.solution.outcome)
        best = _search(joint, first, SIGNIFICANT if is_faint else NOTICEABLE)
    if _may_be_noise(best):  # each term alone keeps a start that leads to a faint feature
        free = np.flatnonzero(joint.bounds[LOWER] < joint.bounds[UPPER])
        best = _search(joint._replace(missing=tuple(free.tolist())), best, SIGNIFICANT * (best is first))
    return best


def _rank(weighed: Weighed) -> float:
    """Parameters that run away are worth less than their cost says."""
    return weighed.deviance + SIGNIFICANT * (not is_sound(weighed.solution.outcome))


def _part_of(member: Member, noise: Noise, whole: Solution) -> Fit:
    """One term, with its part of the covariance of the whole."""
    solution, common, problem = noise.held.solution, member.places >= 0, member.problem
    outcome = solution.outcome
    outcome.status, outcome.iterations, outcome.flags = whole.outcome.status, whole.outcome.iterations, 0
    outcome.dof, outcome.variance, outcome.inflation = noise.dof, noise.variance, 1.0
    solution.params[:], solution.flag[:] = params_of(member, whole.params), whole.flag[member.places] * common
    block = whole.inverse[member.places[:, None], member.places]
    solution.inverse[:] = np.where(common & common[:, None], block / noise.variance, 0.0)
    if problem.options.ties:
        fill_in_ties(problem.options.ties, solution.as_row())
    outcome.flags = int(np.bitwise_or.reduce(solution.flag))
    problem = problem.with_settings(priors=()) if problem.settings.priors else problem
    notes = (f"term {member.key!r} of a joint fit",)
    fit = Fit(problem._replace(linear=False, missing=()), solution, notes, shared=True)
    fit.absolute_sigma = member.absolute_sigma
    return fit


def _degrees_of_freedom(joint: Joint, weighed: Weighed) -> np.ndarray:
    """Satterthwaite's (1946): by the share of each parameter's variance that comes from each estimated noise."""
    inverse, total = weighed.solution.inverse, np.zeros(len(joint.names))
    for noise in weighed.noises:
        if not noise.member.absolute_sigma:
            places, curvature = noise.curvature
            columns = np.where(np.isfinite(inverse[:, places]), inverse[:, places], 0.0)
            shares = (columns @ curvature * columns).sum(axis=1) / noise.error_variance / inverse.diagonal()
            total += np.where(shares > 0, np.minimum(shares, 1), 0.0) ** 2 / noise.dof
    return 1 / total


def _as_one_problem(joint: Joint, weighed: Weighed) -> Problem:
    """It has no model and no data of its own."""
    problems = [member.problem for member in joint.members]
    losses = " and ".join(dict.fromkeys(problem.options.loss for problem in problems))
    options = joint.options._replace(settings=weighed.settings, loss=losses)
    objective = Robust() if any(problem.objective.robust for problem in problems) else Squares()
    reason = next((problem.reason for problem in problems if problem.reason), "")
    posed = (joint.names, frozen(weighed.bounds), joint.missing, options, objective, weighed.source)
    return Problem(None, None, *posed, None, reason, False, None, None)  # type: ignore[arg-type]


def _check_counts(joint: Joint, weighed: Weighed) -> None:
    if weighed.solution.outcome.status == TOO_FEW_POINTS:
        check_input(Fit(_as_one_problem(joint, weighed), weighed.solution))
    for member, noise in zip(joint.members, weighed.noises, strict=True):
        if noise.variance == math.inf:
            raise ValueError(f"term {member.key!r} has too few points to show its own noise; give it sigma")


def _concluded(joint: Joint, weighed: Weighed) -> JointFit:
    members, solution, outcome = joint.members, weighed.solution, weighed.solution.outcome

    def values(params: np.ndarray) -> np.ndarray:
        return np.concatenate([each.source.row(each.settings, each.params_from(params), FITTED) for each in shares])

    shares, outcome.variance = weighed.source.shares, 1.0
    if outcome.status == CONVERGED and not weighed.settings.priors:
        restore_signs(values, solution, weighed.bounds)
    if joint.options.ties:
        fill_in_ties(joint.options.ties, solution.as_row())
    dofs, terms = _degrees_of_freedom(joint, weighed), {}
    for member, noise in zip(members, weighed.noises, strict=True):
        fit = terms[member.key] = _part_of(member, noise, solution)
        dof = min(dofs[member.places[member.places >= 0]].tolist(), default=math.inf)
        fit.whole = Whole([], dof if fit.absolute_sigma else min(dof, outcome.dof), np.empty((0, 0)), np.empty(0))
    notes = (why_searched(None) if joint.missing else "a search found a better start than p0",)
    whole = Fit(_as_one_problem(joint, weighed), solution, notes * (outcome.origin == SEARCHED))
    whole.absolute_sigma = all(fit.absolute_sigma for fit in terms.values())
    return JointFit(whole, terms, dofs)


def solve_joint(joint: Joint) -> JointFit:
    """As `policy.solve`: again as plain Python, for any term whose function is not its graph where that ends."""
    with np.errstate(all="ignore"):
        weighed = _best(joint)
        _check_counts(joint, weighed)
        fit = _concluded(joint, weighed)
    differs = [not is_confirmed(term.problem, term.solution) for term in fit.terms.values()]
    if not any(differs):
        return fit
    pairs = zip(joint.members, differs, strict=True)
    members = (each._replace(problem=as_plain_python(each.problem)) if wrong else each for each, wrong in pairs)
    return solve_joint(joint._replace(members=tuple(members)))
