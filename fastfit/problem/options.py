"""The options that say what to minimise and how."""

from __future__ import annotations

import math
from functools import lru_cache
from numbers import Integral, Real
from typing import Any, NamedTuple

from ..evaluate.program import Program
from ..evaluate.source import Source
from ..records import layouts as records
from ..records.settings import Settings
from .objectives.catalogue import LOSSES, objective_of
from .priors import read_priors
from .ties import Tie

METHODS = {
    "auto": records.LEVENBERG_MARQUARDT,
    "lm": records.LEVENBERG_MARQUARDT,
    "gauss-newton": records.GAUSS_NEWTON,
    "gradient-descent": records.GRADIENT_DESCENT,
    "adam": records.ADAM,
    "rmsprop": records.RMSPROP,
}
CONSTANT = frozenset((bool, int, float, str, type(None)))
DEFAULTS: dict[str, Any] = {
    "absolute_sigma": True,
    "loss": "squared",
    "scale": None,
    "tuning": None,
    "quantile": None,
    "ridge": None,
    "lasso": None,
    "penalize": None,
    "tied": None,
    "priors": None,
    "method": "auto",
    "learning_rate": None,
    "jac": None,
    "nan_policy": "raise",
    "tol": None,
    "max_iter": None,
    "threads": None,
    "progress": None,
    "seed": 0,
    "rescue": True,
}
EXTREME_QUANTILE = 1e-6  # nearer to 0 or 1, the slope of one side of the loss is lost beside that of the other
READ_APART = ("sigma", "sigma_x", "bounds", "fixed")  # with the data and the parameters
MENDS = {
    "weights": "pass sigma = 1/np.sqrt(weights) for weights on the squared residuals, or sigma = 1/weights for "
    "weights on the residuals (as in lmfit and np.polyfit), with absolute_sigma=False",
    "by": "fit_many fits each group of a table",
    "shared": "fit_many shares parameters among its rows, and fit_joint among its terms",
    "maxfev": "the limit on steps is max_iter",
    "f_scale": "a robust loss bends at tuning * scale",
}


class Options(NamedTuple):
    """The options of a call, checked."""

    settings: Settings = Settings()
    loss: str = "squared"
    method: str = "auto"
    absolute_sigma: bool = True
    validated: tuple[str, ...] = ()  # the penalties whose strength is to be chosen
    jac: Any = None
    threads: int | None = None
    progress: bool | None = None
    seed: int = 0
    limited: bool = False  # whether the caller set max_iter
    rescue: bool = True
    ties: tuple[Tie, ...] = ()

    @property
    def tied(self) -> list[int]:
        """The places of the tied parameters."""
        return sorted(tie.place for tie in self.ties)

    @property
    def bends(self) -> bool:
        """Whether the loss is a square near zero, and bends at some multiple of a scale."""
        return LOSSES[self.loss].tuning is not None

    def for_errors(self, sigma_given: bool) -> Options:
        """Priors are weighed against the variance of a point, which is known if the errors are absolute."""
        if not (self.settings.priors and self.has_absolute_errors(sigma_given)):
            return self
        return self._replace(settings=self.settings._replace(prior_variance=1.0))

    def has_absolute_errors(self, sigma_given: bool) -> bool:
        """Whether the covariance is the inverse curvature itself, not scaled by the scatter of the residuals."""
        objective = objective_of(self.settings)
        return objective.sets_errors or (sigma_given and self.absolute_sigma and not objective.robust)

    def treats_as_linear(self, model: Program | Source, free: int) -> bool:
        """Whether the model is linear in these parameters, and no method was asked for."""
        return self.method == "auto" and model.is_linear(free)

    def needs_start(self, linear: bool) -> bool:
        """Zero will do for a linear model, unless its values must be positive."""
        return not linear or objective_of(self.settings).sets_errors


USUAL = Options()


def positive(value: Any, name: str, zero: bool = False) -> float:
    if isinstance(value, bool) or not isinstance(value, (float, Real)):
        raise TypeError(f"{name} must be a number, not {value!r}")
    if not (0 < float(value) < math.inf or (zero and value == 0)):
        raise ValueError(f"{name} must be finite and {'not negative' if zero else 'positive'}, not {value}")
    return float(value)


def whole(value: Any, name: str, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, (int, Integral)):
        raise TypeError(f"{name} must be a whole number, not {value!r}")
    if int(value) < least:
        raise ValueError(f"{name} must be at least {least}, not {value}")
    return min(int(value), 2**62)


def one_of(value: Any, name: str, allowed: Any) -> Any:
    if not isinstance(value, str) or value not in allowed:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, allowed))}, not {value!r}")
    return value


def _quantile(given: dict[str, Any]) -> float:
    """0 under any other loss."""
    quantile = given["quantile"]
    if given["loss"] != "quantile":
        if quantile is not None:
            raise ValueError(f"quantile belongs to loss='quantile', and the loss is {given['loss']!r}")
        return 0.0
    if quantile is None:
        raise ValueError("loss='quantile' needs the share of the points below the curve, such as quantile=0.9")
    if not EXTREME_QUANTILE <= positive(quantile, "quantile") <= 1 - EXTREME_QUANTILE:
        raise ValueError(f"quantile is a share, from {EXTREME_QUANTILE:g} to {1 - EXTREME_QUANTILE:g}, not {quantile}")
    return float(quantile)


def _loss(given: dict[str, Any]) -> dict[str, Any]:
    loss, tuning, _, estimator = LOSSES[one_of(given["loss"], "loss", LOSSES)]
    fields = {"loss": loss, "tuning": tuning or 1.0, "quantile": _quantile(given)}
    if estimator:
        if given["scale"] is not None:
            raise ValueError("loss='mm' is defined by the scale that it finds; for a given one use loss='tukey'")
        fields |= {"estimator": estimator, "seed": whole(given["seed"], "seed", 0)}
    for name in ("scale", "tuning"):
        if given[name] is not None:
            if tuning is None:
                raise ValueError(f"{name} sets the bend of a robust loss, and loss={given['loss']!r} has none")
            fields[name] = positive(given[name], name)
    return fields


def _method(given: dict[str, Any]) -> dict[str, Any]:
    method = METHODS[one_of(given["method"], "method", METHODS)]
    fields: dict[str, Any] = {"method": method}
    if method > records.GAUSS_NEWTON:
        fields |= {"tolerance": 1e-5, "max_iterations": 200_000}
    if LOSSES[given["loss"]].code == records.ABSOLUTE and method != records.LEVENBERG_MARQUARDT:
        raise ValueError(
            f"loss={given['loss']!r} has no gradient at its minimum, so method={given['method']!r} cannot find it"
        )
    if given["learning_rate"] is not None:
        if method <= records.GAUSS_NEWTON:
            raise ValueError("learning_rate belongs to method='gradient-descent', 'adam' or 'rmsprop'")
        fields["learning_rate"] = positive(given["learning_rate"], "learning_rate")
    if given["tol"] is not None:
        fields["tolerance"] = positive(given["tol"], "tol")
    if given["max_iter"] is not None:
        fields["max_iterations"] = whole(given["max_iter"], "max_iter")
    return fields


def _penalties(given: dict[str, Any], intercept: bool, names: tuple[str, ...]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for name in ("ridge", "lasso"):
        if isinstance(given[name], str):
            one_of(given[name], name, ["cv"])
        elif given[name] is not None:
            fields[name] = positive(given[name], name, zero=True)
    chosen = given["penalize"]
    if given["ridge"] is None and given["lasso"] is None:
        if chosen is not None:
            raise ValueError("penalize chooses the parameters for ridge or lasso; give one of them")
        return fields
    if given["loss"] in ("absolute", "quantile", "mm"):
        raise ValueError(f"ridge and lasso do not combine with loss={given['loss']!r}; use loss='huber'")
    if chosen is None:
        return fields | {"penalized": (not intercept,) + (True,) * (len(names) - 1)}
    chosen = [chosen] if isinstance(chosen, str) else chosen
    chosen = {one_of(name, "each name in penalize", names) for name in chosen}
    return fields | {"penalized": tuple(name in chosen for name in names)}


def _jacobian(jac: Any, ties: tuple[Tie, ...]) -> Any:
    if jac is not None and not callable(jac):
        raise TypeError("jac must be a function jac(x, *params) that returns a (points, parameters) array")
    if jac is not None and ties:
        raise ValueError("jac has no derivatives through tied parameters; leave it out")
    return jac


def are_constant(keywords: dict[str, Any]) -> bool:
    """Whether they mean the same whenever they are equal, so that their reading can be kept."""
    return CONSTANT.issuperset(map(type, keywords.values()))


def read_options(keywords: dict[str, Any], model: Any, names: tuple[str, ...]) -> Options:
    if not keywords:
        return USUAL
    ties = getattr(model, "fastfit_ties", ())
    read = _read_options if are_constant(keywords) and not ties else _read_options.__wrapped__
    return read(getattr(model, "has_intercept", False), names, ties, **keywords)


@lru_cache(maxsize=256, typed=True)
def _read_options(intercept: bool, names: tuple[str, ...], ties: tuple[Tie, ...], /, **keywords: Any) -> Options:
    for name in keywords.keys() - DEFAULTS.keys():
        known = ", ".join((*READ_APART, *DEFAULTS))
        raise TypeError(f"{name} is not an option here; " + MENDS.get(name, f"these are: {known}"))
    given = DEFAULTS | keywords
    omit = one_of(given["nan_policy"], "nan_policy", ("raise", "omit")) == "omit"
    settings = Settings(omit_nan=omit, **_loss(given), **_method(given), **_penalties(given, intercept, names))
    if given["priors"] is not None:
        settings = settings._replace(priors=read_priors(given["priors"], names))
    for name in ("absolute_sigma", "progress", "rescue"):
        if getattr(given[name], "ndim", 0) or given[name] not in (True, False, DEFAULTS[name]):
            raise TypeError(f"{name} must be True or False, not {given[name]!r}")
    return Options(
        settings,
        given["loss"],
        given["method"],
        bool(given["absolute_sigma"]),
        tuple(name for name in ("ridge", "lasso") if isinstance(given[name], str)),
        _jacobian(given["jac"], ties),
        None if given["threads"] is None else whole(given["threads"], "threads"),
        None if given["progress"] is None else bool(given["progress"]),
        whole(given["seed"], "seed", 0),
        given["max_iter"] is not None,
        bool(given["rescue"]),
        ties,
    )
