"""The terms of a joint fit, and how their parameters become one set."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from ..records.layouts import LOWER, START
from .definition import Problem
from .measurements import Data
from .named_columns import Table, take_columns
from .options import Options
from .parameters import parameter_names, takes_table
from .pipeline import adapt
from .ties import Tie, with_further
from .wrapping import named_by_start, title_of

# Options of a term alone; those that the joint fit may also give to all its terms; and those of the whole.
OF_ONE_TERM = ("data", "sigma", "sigma_x", "fixed", "tied", "jac")
OF_ANY_TERM = ("absolute_sigma", "loss", "quantile", "scale", "tuning", "nan_policy")
OF_THE_WHOLE = ("bounds", "fixed", "tied", "priors", "tol", "max_iter", "threads", "progress", "seed", "rescue")


class Term:
    """One model on one data set, for `fit_joint`.

    Parameters
    ----------
    model, x, y, data, sigma, sigma_x, absolute_sigma, loss, scale, tuning, nan_policy, jac
        As for `fit`.
    fixed, tied : dict, optional
        They hold for this term alone, as a dose does.

    Examples
    --------
    >>> import fastfit as ff
    >>> ff.Term(ff.models.decay, [0, 1, 2], [9, 4, 2], loss="poisson", fixed={"c": 0})
    <Term of decay>
    """

    def __init__(self, model: Callable[..., Any], x: Any, y: Any, **options: Any) -> None:
        for name in options.keys() - {*OF_ONE_TERM, *OF_ANY_TERM}:
            known = ", ".join((*OF_ONE_TERM, *OF_ANY_TERM))
            mend = "give it to fit_joint" if name in (*OF_THE_WHOLE, "p0") else f"these are: {known}"
            raise TypeError(f"{name} is not an option of a Term; {mend}")
        for name in ("fixed", "tied"):
            if not isinstance(options.get(name) or {}, Mapping):
                raise TypeError(f"{name} must be a dict by parameter name")
        self.model, self.x, self.y, self.options = model, x, y, options

    def __repr__(self) -> str:
        return f"<Term of {title_of(self.model)}>"


class Member(NamedTuple):
    """A term that has been read."""

    key: Any
    problem: Problem
    places: np.ndarray  # of its parameters among those of the whole; -1 for one that it fixes or ties
    absolute_sigma: bool
    mean_square: float  # of y/sigma, if that is at hand and its noise must be estimated


class Joint(NamedTuple):
    members: tuple[Member, ...]
    names: tuple[str, ...]
    bounds: np.ndarray  # with the start as their first row
    missing: tuple[int, ...]
    options: Options


def keyed_terms(terms: Any) -> dict[Any, Term]:
    keyed = dict(enumerate(terms)) if isinstance(terms, list | tuple) else terms
    if not isinstance(keyed, Mapping) or not all(isinstance(term, Term) for term in keyed.values()):
        raise TypeError("terms must be a dict or a list of ff.Term(model, x, y)")
    if not keyed:
        raise ValueError("terms is empty; there is nothing to fit")
    return dict(keyed)


def check_joint_options(options: dict[str, Any]) -> None:
    for name in options.keys() - {*OF_THE_WHOLE, *OF_ANY_TERM}:
        known = ", ".join((*OF_THE_WHOLE, *OF_ANY_TERM))
        mend = "give it to each Term" if name in OF_ONE_TERM else f"these are: {known}"
        raise TypeError(f"{name} is not an option of fit_joint; {mend}")


def private_names(term: Term) -> set[str]:
    return {*(term.options.get("fixed") or ()), *(term.options.get("tied") or ())}


def names_of(term: Term, p0: Any) -> tuple[str, ...]:
    x, data = term.x, term.options.get("data")
    if data is not None and takes_table(term.model):
        x = take_columns(Table(data), term.model, x, term.y, None, {})[0]
    return parameter_names(named_by_start(adapt(term.model, x)[0], p0), None)


def _ties_within(common: list[str], names: tuple[str, ...], ties: tuple[Tie, ...]) -> dict[str, Any]:
    """Those that a term needs. The names that they take are added to ``common``."""
    tied = {}
    for tie in reversed(ties):
        if names[tie.place] in common:
            tied[names[tie.place]] = tie.function
            common += [name for name in tie.keywords if name not in common]
    return tied


def _bounds_among(joint: Joint, places: dict[str, int]) -> dict[str, Any]:
    sides = joint.bounds[LOWER:].T.tolist()
    return {name: sides[place] for name, place in places.items() if sides[place] != [-math.inf, math.inf]}


def _priors_among(joint: Joint, places: dict[str, int]) -> dict[str, Any]:
    """They guide the term's own search."""
    priors = joint.options.settings.priors
    return {name: priors[place].as_given() for name, place in places.items() if priors and priors[place].weight}


def pose_term(term: Term, own: tuple[str, ...], joint: Joint, p0: Any) -> tuple[Any, dict[str, Any], dict[str, Any]]:
    """The model, the start and the options by parameter with which to read it as a problem of its own."""
    private, names = private_names(term), joint.names
    common = [name for name in own if name not in private]
    tied = _ties_within(common, names, joint.options.ties)
    for name in private.intersection(common):
        raise ValueError(f"a tie of the whole fit needs {name}, which this term fixes or ties for itself")
    model = term.model if takes_table(term.model) else named_by_start(term.model, p0)
    if further := tuple(name for name in common if name not in own):
        model = with_further(model, own, further)
    places = {name: names.index(name) for name in common if name not in tied}
    start = {name: joint.bounds.item(START, place) for name, place in places.items() if place not in joint.missing}
    options = {
        "bounds": _bounds_among(joint, places),
        "tied": tied | dict(term.options.get("tied") or {}),
        "priors": _priors_among(joint, places),
    }
    return model, start, dict(filter(itemgetter(1), options.items()))  # an empty one would still take time to read


def _mean_square(data: Data) -> float:
    errors = data.errors()
    with np.errstate(all="ignore"):
        squares = np.square(data.y if errors is None else data.y / errors, dtype=float)
        used = np.isfinite(squares) & (True if data.mask is None else ~data.mask)
        return float(squares.sum(where=used) / used.sum())


def member_of(key: Any, term: Term, problem: Problem, names: tuple[str, ...]) -> Member:
    if problem.settings.estimator:
        raise ValueError(
            "loss='mm' draws its samples from one set of data, and a joint fit has several; "
            "fit the term alone, mask what is not among its inliers, and use loss='tukey' here"
        )
    if problem.objective.robust and not problem.options.bends:
        raise ValueError(f"loss={problem.options.loss!r} has no scale by which to weigh a term; use loss='huber'")
    private = private_names(term) | {problem.names[index] for index in problem.options.tied}
    places = np.array([-1 if name in private else names.index(name) for name in problem.names])
    data = problem.data
    absolute = problem.options.has_absolute_errors(data.has_errors)
    return Member(key, problem, places, absolute, _mean_square(data) if problem.is_at_hand and not absolute else 0.0)
