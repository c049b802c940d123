"""Did it converge? Is it determined? Is it worth more work? What is there to say?

Each test takes one outcome or a structured array of them. Every fit asks, so one outcome must cost nothing.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ..backends.local import MANY_POINTS
from ..kernels.entries import address, entry
from ..problem.diagnosis import check_magnitude, check_values, explain_start
from ..records.layouts import MASK, UNDETERMINED
from ..records.limits import LARGEST_MAGNITUDE, ROUNDING_SHOWS, SIGNIFICANT, SMALLEST_MAGNITUDE
from ..records.settings import Settings
from ..records.solution import Solution
from ..records.status import (
    CONVERGED,
    INVALID_DATA,
    MAX_ITERATIONS,
    NOT_FINITE,
    SKIPPED,
    STALLED,
    TOO_FEW_POINTS,
    Status,
)
from .fits import BatchFit, Fit

BEGAN = (CONVERGED, MAX_ITERATIONS, STALLED)  # the statuses that have a cost
RUNAWAY = 1e4  # times its start, from which a parameter that is still moving is said to run away


def is_undetermined(outcome: Any) -> Any:
    return outcome["flags"] & UNDETERMINED != 0


def is_sound(outcome: Any) -> Any:
    """Whether it converged, and the data determine every free parameter."""
    return (outcome["status"] == CONVERGED) & (outcome["flags"] & UNDETERMINED == 0)


def costs_of(outcomes: np.ndarray) -> np.ndarray:
    """Infinite for fits that have none."""
    return np.where((outcomes["status"] <= STALLED) & (outcomes["cost"] >= 0), outcomes["cost"], np.inf)


def needs_more_digits(outcome: Any, rounding: float = ROUNDING_SHOWS) -> Any:
    """Of a linear model: whether rounding shows in it, or may be why it is not sound."""
    status = outcome["status"]
    return (
        (outcome["rounding"] > rounding) | is_undetermined(outcome) | (status == STALLED) | (status == MAX_ITERATIONS)
    )


def is_significant(outcome: Any) -> Any:
    return (outcome["spread"] - outcome["squares"]) * outcome["dof"] > SIGNIFICANT * outcome["squares"]


def why_searched(first: Any) -> str:
    """``first`` is the outcome from the given start, if there was one."""
    if first is None:
        return "the start was found by a search"
    cause = "did not converge" if first.status != CONVERGED else "left parameters without effect"
    if is_sound(first):
        cause = "explained almost nothing" if first.squares > 0.5 * first.spread else "missed part of the data"
    return f"the fit from p0 {cause}, so the start was found by a search"


def stands(outcome: Any, linear: bool) -> bool:
    """Whether a fit whose start has been judged is the answer, with nothing to refine or to warn of."""
    sound = outcome.status == CONVERGED and not outcome.flags & UNDETERMINED  # as `is_sound`, in a third of the time
    return sound and outcome.dof > 0 and (not linear or outcome.rounding <= ROUNDING_SHOWS)


def is_final(outcome: Any, linear: bool) -> bool:
    """Whether such a fit is the answer, though it may deserve a warning."""
    return bool(outcome.status == CONVERGED and not linear)


def needs_refining(solution: Solution, settings: Settings, relative: Any) -> bool:
    """Whether to correct rounding errors of these shares of the parameters, which show in their digits.

    On many points that costs several times the fit. It is spared if they are within the tolerance of any other fit.
    """
    outcome = solution.outcome
    with np.errstate(all="ignore"):
        clarity = abs(solution.params) / np.sqrt(solution.inverse.diagonal() * outcome.variance)
        errors = relative * (clarity if np.ndim(relative) else np.nanmin(clarity, initial=np.inf))
    return outcome.used <= MANY_POINTS or not np.all(errors <= settings.tolerance)


def describe_status(fit: Fit) -> str:
    """How it ended; after a failure, with the value that was tested and its threshold."""
    outcome, settings, words = fit.outcome, fit.problem.settings, Status(fit.outcome.status).message
    if outcome.status not in (MAX_ITERATIONS, STALLED):
        return words
    facts = [f"{outcome.iterations} steps of max_iter={settings.max_iterations}"]
    if outcome.distance < math.inf:
        facts.append(
            f"the minimum seems {outcome.distance:.2g} standard errors away, and tol is {settings.tolerance:g}"
        )
    if outcome.status == MAX_ITERATIONS and not fit.problem.options.limited:
        start = abs(fit.problem.start)
        if grown := fit.named((abs(fit.solution.params) > RUNAWAY * start) & (start > 0)):
            facts.append(f"{', '.join(grown)} kept growing, so the data may not determine them")
    return f"{words} ({'; '.join(facts)})"


def check_input(fit: Fit) -> None:
    """Raise `ValueError` if the status says that the input was at fault."""
    problem, outcome = fit.problem, fit.outcome
    if outcome.status == INVALID_DATA:
        if problem.source.is_local:  # the workers have named any bad point already
            check_values(problem.data, problem.settings)
            check_magnitude(problem.data, problem.source.columns[MASK])
        raise ValueError(
            f"y or y/sigma is not between {SMALLEST_MAGNITUDE:g} and {LARGEST_MAGNITUDE:g}; rescale it to other units"
        )
    if outcome.status == TOO_FEW_POINTS:
        free = problem.free.sum()
        raise ValueError(
            f"{outcome.used} points cannot determine {free} parameters; add points, or fix some parameters"
        )
    if outcome.status == NOT_FINITE:
        explain_start(problem.source, problem.settings, problem.names, fit.solution.params)


def lacks_errors(dof: Any, absolute: bool) -> Any:
    """Whether there is no scatter left from which to estimate them."""
    return (dof <= 0) & (not absolute)


def doubt_about(fit: Fit) -> str:
    """The warning that a converged fit deserves, if any."""
    if is_undetermined(fit.outcome):
        names = ", ".join(fit.named(fit.solution.flag & UNDETERMINED))
        return f"the data do not determine {names}: each has no effect, or another parameter can make up for it"
    if lacks_errors(fit.outcome.dof, fit.absolute_sigma):
        return "there are no degrees of freedom: the curve passes through the points, and the errors are undefined"
    return ""


def notable_rows(outcomes: np.ndarray) -> np.ndarray:
    """All but those that went straight to a sound minimum, and have degrees of freedom. NumPy is slow to find them."""
    rows = np.empty(len(outcomes), np.int64)
    return rows[: entry("list_notable")(address(outcomes), len(outcomes), outcomes.strides[0], address(rows))]


def doubt_about_rows(fit: BatchFit) -> str:
    """How many rows failed, and why, and how many have undetermined parameters or errors. Empty if none."""
    rows = slice(None) if fit.whole and fit.whole.dof <= 0 else notable_rows(fit.outcomes)
    notable = {name: fit.outcomes[name][rows] for name in ("status", "flags", "dof")}
    if not len(notable["status"]):
        return ""
    counts = np.bincount(notable["status"], minlength=len(Status))
    undetermined = np.count_nonzero((notable["status"] == CONVERGED) & is_undetermined(notable))
    saturating = lacks_errors(fit.whole.dof if fit.whole else notable["dof"], fit.problem.absolute_sigma)
    saturated = np.count_nonzero(is_sound(notable) & saturating)
    tried = len(fit.outcomes) - counts[SKIPPED]
    counts[[CONVERGED, SKIPPED]] = 0
    causes = ", ".join(f"{count} {Status(code).name}" for code, count in enumerate(counts) if count)
    parts = [f"{counts.sum()} of {tried} fits failed ({causes}); see .status"] if causes else []
    if undetermined:
        parts.append(f"{undetermined} of {tried} fits have undetermined parameters; see .undetermined")
    if saturated:
        parts.append(f"{saturated} of {tried} fits have no degrees of freedom, so their errors are undefined")
    return ". ".join(parts)
