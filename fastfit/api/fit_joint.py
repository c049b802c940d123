"""`fit_joint`."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from ..inference.joint_estimate import JointEstimate
from ..problem.options import read_options
from ..problem.pipeline import read_start
from ..problem.terms import (
    OF_ANY_TERM,
    Joint,
    Term,
    check_joint_options,
    keyed_terms,
    member_of,
    names_of,
    pose_term,
    private_names,
)
from ..problem.wrapping import Wrapped
from ..records.errors import FitError, FitWarning
from ..results.joint_result import JointResult
from ..solve.joint.joint_policy import solve_joint
from ..solve.joint.weighing import naming_term
from ..solve.verdict import doubt_about
from .calls import read_call


def fit_joint(terms: Mapping[Any, Term] | Sequence[Term], p0: Any = None, **options: Any) -> JointResult:
    """Fit several models, each to its own data and under its own loss. Parameters of the same name are one.

    A term whose errors are not absolute, as one without ``sigma``, is weighed by a noise scale of its own, which is
    estimated with the parameters.

    Parameters
    ----------
    terms : dict or list of Term
    p0 : dict or sequence, optional
        The start, in order of first appearance. What is missing is searched for.
    bounds, fixed, tied, priors, tol, max_iter, threads, progress, seed, rescue
        As for `fit`. A tie may join parameters of different terms.
    absolute_sigma, loss, scale, tuning, nan_policy
        For each term that does not give its own.

    Returns
    -------
    Result
        ``result.terms[key]`` is a `Result` with one term's curve, residuals, band and plot.

    Examples
    --------
    >>> import numpy as np, fastfit as ff
    >>> t = np.arange(6.0)
    >>> fall = ff.Term(lambda t, a, k: a * np.exp(-k * t), t, [9.9, 6.2, 3.6, 2.3, 1.3, 0.8], sigma=0.1)
    >>> rise = ff.Term(lambda t, n, k: n * (1 - np.exp(-k * t)), t[1:], [41, 60, 80, 85, 95], loss="poisson")
    >>> result = ff.fit_joint({"fall": fall, "rise": rise})
    >>> result.names, round(result["k"], 2), float(result.terms["rise"].predict(2.0).round())
    (('a', 'k', 'n'), 0.5, 64.0)
    """
    estimate = JointEstimate(solve_joint(_read_joint(keyed_terms(terms), p0, options)))
    result = JointResult(estimate, isinstance(terms, Mapping))
    if not estimate.success:
        raise FitError(f"the fit failed: {result.message}", result)
    estimate.settle()
    if doubt := doubt_about(estimate.fit):
        warnings.warn(doubt, FitWarning, stacklevel=2)
    return result


def _read_joint(terms: dict[Any, Term], p0: Any, keywords: dict[str, Any]) -> Joint:
    check_joint_options(keywords)
    common = {name: keywords.pop(name) for name in OF_ANY_TERM if name in keywords}
    common |= {name: keywords[name] for name in ("threads", "seed") if name in keywords}
    own = {}
    for key, term in terms.items():
        with naming_term(key):
            own[key] = names_of(term, p0)
    names = tuple(dict.fromkeys(name for key in terms for name in own[key] if name not in private_names(terms[key])))
    model, parameters = read_start(Wrapped(lambda x, *params: x, names, "", None), p0, keywords, None)
    options = read_options(keywords, model, names := parameters.names)
    joint, members = Joint((), names, parameters.bounds(), parameters.missing, options), []
    for key, term in terms.items():
        with naming_term(key):
            model, start, posed = pose_term(term, own[key], joint, p0)
            problem = read_call(model, term.x, term.y, start, common | term.options | posed)
            members.append(member_of(key, term, problem, names))
    return joint._replace(members=tuple(members))
