"""A fit as a file has it. What was found from the data is read, not found again, so no later version can alter it."""

from __future__ import annotations

import copy
from functools import cached_property
from typing import Any, Self

import numpy as np

from ..inference.curve import Curve
from ..inference.estimate import Estimate
from ..inference.joint_estimate import JointEstimate
from ..inference.points import Points
from ..inference.repeats import Bias
from ..problem.definition import Problem, frozen
from ..problem.objectives.catalogue import objective_of
from ..problem.objectives.squares import Slope
from ..problem.options import read_options
from ..problem.ties import Tie
from ..records.layouts import AT_BOUND, UNDETERMINED
from ..records.solution import Solution
from ..records.status import Status
from ..solve.fits import Consensus, Fit
from .schema import Record

NO_MODEL = "this needs the model, which a file does not hold; use ff.load(path, model)"
NO_DATA = "this needs the data, which were not saved; give x, or use save(path, data=True)"
STATISTICS = (
    "chi2",
    "pooled_dof",
    "interval_dof",
    "p_value",
    "rss",
    "r2",
    "aic",
    "bic",
    "scale",
    "unweighted",
    "moments",
)
OUTCOME = ("message", "method", "loss", "iterations", "compiled", "rescued")


def as_x(predictors: Record | None) -> Any:
    if predictors is None:
        return None
    return tuple(predictors["values"]) if predictors["stacked"] else predictors["values"][0]


def _priors(record: Record) -> dict[str, tuple[float, float]]:
    return {each["name"]: tuple(each["prior"].values()) for each in record["parameters"] if each["prior"]}


def _bare_problem(record: Record) -> Problem:
    """With no model and no data. A tied parameter is held at its value, and its tie is known only by its place."""
    parameters = record["parameters"]
    names = tuple(each["name"] for each in parameters)
    keywords = {name: value for name, value in record["options"].items() if value is not None}
    options = read_options(keywords | {"priors": _priors(record) or None}, None, names)
    ties = tuple(Tie(place, float, (), ()) for place, each in enumerate(parameters) if each["tied"])
    bounds = [[each["value" if each["tied"] else side] for each in parameters] for side in ("value", "lower", "upper")]
    posed = names, frozen(np.array(bounds)), (), options._replace(ties=ties), objective_of(options.settings)
    return Problem(None, None, *posed, None, None, "", False, None, None)  # type: ignore[arg-type]


def _solution(record: Record, params: Any, errors: Record) -> Solution:
    solution, statistics = Solution.blank(len(params)), record["statistics"]
    outcome = solution.outcome
    solution.params[:], solution.inverse[:], outcome.variance = (
        params,
        errors["unscaled_covariance"],
        errors["variance"],
    )
    solution.flag[:] = [
        UNDETERMINED * each["undetermined"] + AT_BOUND * each["at_bound"] for each in record["parameters"]
    ]
    outcome.status, outcome.flags = Status[record["outcome"]["status"]], int(np.bitwise_or.reduce(solution.flag))
    outcome.used, outcome.dof, outcome.scale = statistics["n_points"], statistics["dof"], statistics["scale"]
    outcome.chi2, outcome.cost = statistics["chi2"], statistics["cost"]
    return solution


class Saved(Estimate):
    """`attaching` gives it a model, and the data if the file has them. With ``series`` it is a polynomial's twin."""

    # Plain attributes, in place of the properties.
    chi2 = pooled_dof = interval_dof = p_value = scale = is_exact = priors = None  # type: ignore[assignment]
    message = method = loss = iterations = compiled = rescued = None  # type: ignore[assignment]
    knows_bias, known_curve, twin_is_refittable = True, None, True

    def __init__(self, record: Record, series: Record | None = None) -> None:
        statistics, outcome, curve = record["statistics"], record["outcome"], record["curve"]
        params = series["coefficients"] if series else [each["value"] for each in record["parameters"]]
        errors, ransac = (series or record)["errors"], outcome["ransac"]
        fit = Fit(_bare_problem(record), _solution(record, params, errors), shared=outcome["part"])
        fit.consensus = ransac and Consensus(None, ransac["threshold"], ransac["trials"], ())
        fit.absolute_sigma, self.record = statistics["absolute_sigma"], record
        Estimate.__init__(self, fit)
        self._take_errors(errors)
        vars(self).update({name: statistics[name] for name in STATISTICS}, **{name: outcome[name] for name in OUTCOME})
        vars(self).update(model_name=record["model"], priors=_priors(record), is_exact=statistics["exact"])
        self.common_error, self.sample_x = statistics["sigma"], as_x(curve and curve["sample_x"])
        self.is_complex = bool(curve and curve["complex"])
        self.remarks = (
            [(fact["label"], fact["text"]) for fact in record["summary"]["facts"]],
            record["summary"]["warnings"],
        )
        self.stable = Saved(record, curve["series"]) if curve and curve["series"] and not series else None

    def _take_errors(self, errors: Record) -> None:
        self.root, self.dofs, self.bias = errors["root"], errors["dofs"], errors["bias"] and Bias(**errors["bias"])
        self.slopes = [Slope(**errors["slope"])] if errors["slope"] else []

    def portable(self) -> Self:
        return copy.copy(self)

    @property
    def curve(self) -> Curve:  # type: ignore[override]
        if self.known_curve is None:
            raise ValueError(NO_MODEL)
        return self.known_curve

    @cached_property
    def points(self) -> Points:
        if self.problem.data is None:
            raise ValueError(NO_DATA if self.known_curve or not self.record["data"] else NO_MODEL)
        return self.stable.points if self.stable else Points(self.fit)

    def predict(self, x: Any = None) -> np.ndarray:
        if self.known_curve is None:
            raise ValueError(NO_MODEL)
        return super().predict(x)

    def jacobian(self, x: Any = None) -> np.ndarray:
        if x is None:
            self.points.check()
        return super().jacobian(x)

    @property
    def unrefittable(self) -> str:
        if self.fit.shared:
            return super().unrefittable
        if self.tied or self.record["curve"] is None:
            cause = "its ties are code, which a file does not hold" if self.tied else "it is a joint fit"
            return f"a loaded result cannot be refitted if {cause}; fit it again, with its params as the start"
        if self.problem.data is None:
            return NO_MODEL if self.record["data"] else "a refit needs the data; use save(path, data=True)"
        return "" if self.twin_is_refittable else "a refit needs a model that compiles to the fitted polynomial"

    def saved_limits(self, level: float) -> np.ndarray | None:
        entries = {entry["level"]: entry["limits"] for entry in self.record["intervals"]}
        if entries.get(level) is not None:
            return np.array(entries[level])
        nearest = min((each for each in entries if each >= level), default=max(entries, default=None))
        if entries.get(nearest) is not None and (reason := self.unrefittable):
            kept = ", ".join(f"{each:g}" for each in sorted(entries))
            raise ValueError(f"the default interval needs a profile here, and is saved only at levels {kept}: {reason}")
        return None


class SavedJoint(Saved, JointEstimate):  # type: ignore[misc]
    rss = model_name = None  # type: ignore[assignment]
    points, predict, jacobian = JointEstimate.points, JointEstimate.predict, JointEstimate.predict  # type: ignore[assignment]

    def __init__(self, record: Record) -> None:
        super().__init__(record)
        self.terms = {term["key"]: Saved(term["fit"]) for term in record["terms"]}
