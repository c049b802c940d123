"""From a fit to what its file holds, as `schema` lists it."""

from __future__ import annotations

import math
from contextlib import suppress
from typing import Any

import numpy as np

from ..evaluate.source import Source, sample_indices
from ..inference.bias import bias_of
from ..inference.estimate import Estimate
from ..inference.intervals import find_limits, symmetric_limits
from ..inference.joint_estimate import JointEstimate
from ..inference.levels import slope_of
from ..inference.profiles import Remarks, has_likelihood
from ..inference.propagation import covariance_root, curve_errors
from ..problem.measurements import COPIED_BYTES, rows_of
from ..problem.parameters import takes_table
from ..problem.quantities import PintUnit, Unit
from ..problem.units import NO_UNITS
from ..problem.wrapping import unwrapped
from ..records.settings import EPSILON
from ..report.summary import summarise
from .saved_estimate import Saved
from .schema import STATISTICS, Record

LEVELS = (0.999, 0.9973, 0.99, 0.9545, 0.95, 0.9, 0.8, 0.6827)  # at which a default interval that is a profile is kept
CHECKED = 2048  # values of the curve by which a model is known again
# By how much those may differ: shares of the value, and of its error, and multiples of the model's rounding.
OF_VALUE, OF_ERROR, OF_ROUNDING = 1e-7, 1e-5, 1000
SOLVER_ERROR = 1e-9  # of a differential equation or an integral, which another version may solve by other steps


def _parameters(estimate: Estimate) -> list[Record]:
    flagged = {flag: set(getattr(estimate, flag)) for flag in ("tied", "at_bound", "undetermined")}
    priors = {name: {"mean": mean, "sigma": sigma} for name, (mean, sigma) in estimate.priors.items()}
    rows = zip(estimate.names, estimate.params, estimate.stderr, *estimate.problem.limits, strict=True)
    return [
        {"name": name, "value": value, "stderr": stderr, "lower": lower, "upper": upper}
        | {flag: name in names for flag, names in flagged.items()}
        | {"prior": priors.get(name)}
        for name, value, stderr, lower, upper in rows
    ]


def _has_errors(estimate: Estimate) -> bool:
    return estimate.success and not estimate.lasso


def _errors(estimate: Estimate) -> Record:
    known = _has_errors(estimate)
    bias, slope = (bias_of(estimate), slope_of(estimate)) if known else (None, None)
    return {
        "variance": estimate.variance,
        "unscaled_covariance": estimate.solution.inverse,
        "root": covariance_root(estimate) if known else None,
        "dofs": estimate.dofs,
        "bias": bias and bias._asdict(),
        "slope": slope and slope._asdict(),
    }


def _intervals(estimate: Estimate) -> list[Record]:
    """Down to the first level at which the symmetric limits, cut at the bounds, are the default. It has null."""
    entries: list[Record] = []
    for level in LEVELS if _has_errors(estimate) else ():
        limits = find_limits(estimate, level, "auto", Remarks([], []))
        plain = np.clip(symmetric_limits(estimate, level), *estimate.problem.limits[..., None])
        if np.array_equal(limits, plain, equal_nan=True) and not _is_at_bounds(estimate, limits):
            return [*entries, {"level": level, "limits": None}]
        entries.append({"level": level, "limits": limits})
    return entries


def _is_at_bounds(estimate: Estimate, limits: np.ndarray) -> bool:
    """Profile limits that are both bounds say nothing of those at a lower level."""
    problem = estimate.problem
    return has_likelihood(estimate) and ((limits == problem.limits.T) & np.isfinite(limits))[problem.free].any()


def _from_data(estimate: Estimate, name: str, otherwise: Any) -> Any:
    """Data that have changed, or are gone, need not lose the parameters."""
    with suppress((estimate.problem.source or Source).lost):
        return getattr(estimate, name)
    return otherwise


def _statistics(estimate: Estimate) -> Record:
    single, cost = not isinstance(estimate, JointEstimate), estimate.solution.outcome.cost
    return {
        "n_points": estimate.n_points,
        **{name: cost if name == "cost" else _from_data(estimate, name, math.nan) for name in STATISTICS},
        "absolute_sigma": bool(estimate.absolute_sigma),
        "unweighted": estimate.unweighted,
        "exact": bool(estimate.is_exact),
        "sigma": _from_data(estimate, "common_error", None) if single else None,
        "moments": estimate.moments,
    }


def _outcome(estimate: Estimate) -> Record:
    members = ("message", "method", "loss", "iterations", "compiled", "rescued")
    return {
        "status": estimate.status.name,
        **{name: getattr(estimate, name) for name in members},
        "part": bool(estimate.fit.shared),
        "ransac": estimate.fit.consensus and {"threshold": estimate.threshold, "trials": estimate.trials},
    }


def _options(estimate: Estimate) -> Record:
    """As `fit` takes them. A joint fit's losses are those of its terms."""
    options, settings = estimate.problem.options, estimate.problem.settings
    loss = "squared" if isinstance(estimate, JointEstimate) else options.loss
    bends, penalized = loss != "squared" and options.bends, settings.penalized or (True,) * len(estimate.names)
    return {
        "loss": loss,
        "scale": settings.scale if bends and settings.scale else None,
        "tuning": settings.tuning if bends else None,
        "quantile": settings.quantile if loss == "quantile" else None,
        "ridge": settings.ridge or None,
        "lasso": settings.lasso or None,
        "penalize": estimate.fit.named(penalized) if settings.ridge or settings.lasso else None,
        "absolute_sigma": options.absolute_sigma,
        "nan_policy": "omit" if settings.omit_nan else "raise",
        "seed": min(options.seed, 2**53),
    }


def as_label(key: Any) -> Any:
    """What JSON has no type for is kept as its text."""
    key = key.item() if isinstance(key, np.generic) else key
    if type(key) is tuple:
        return tuple(map(as_label, key))
    exact = type(key) in (int, float) and abs(key) <= 2**53
    return key if exact or key is None or type(key) in (str, bool) else str(key)


def _predictors(x: Any) -> Record | None:
    return (
        None if x is None else {"stacked": type(x) is tuple, "values": [np.asarray(row, float) for row in rows_of(x)]}
    )


def _unit(unit: Unit | None) -> Record | None:
    package = "pint" if isinstance(unit, PintUnit) else "astropy"
    return None if unit is None else {"package": package, "name": unit.name, "computes": unit.computes}


def _check_at(estimate: Estimate, x: Any) -> Record | None:
    """At the data's own x if that is None. None if the curve is nowhere finite there."""
    values, basis = np.asarray(estimate.predict(x)), estimate.stable or estimate
    places = np.flatnonzero(np.isfinite(values))
    if not len(places):
        return None
    places = places[sample_indices(len(places), CHECKED)] if len(places) > CHECKED else places
    chosen, slopes = values.flat[places], estimate.jacobian(x).reshape(values.size, -1)[places]
    errors, spread = np.zeros(len(places)), np.ptp(chosen) or math.inf
    if _has_errors(estimate):
        own = basis.jacobian(x).reshape(values.size, -1)[places] if estimate.stable else slopes
        errors = np.nan_to_num(curve_errors(basis, own, covariance_root(basis)), posinf=0.0)
    terms = abs(chosen) + np.nan_to_num(abs(slopes * estimate.params), posinf=0.0).sum(axis=1)
    precision = SOLVER_ERROR if estimate.curve.solves else EPSILON
    tolerances = OF_VALUE * np.minimum(abs(chosen), spread) + OF_ERROR * np.minimum(errors, spread)
    tolerances += OF_ROUNDING * precision * (terms if precision == EPSILON else terms.max())
    on, rounded = "data" if x is None else "sample", [float(f"{1.1 * each:.1e}") for each in tolerances]
    return {"on": on, "shape": values.shape, "places": places, "values": chosen, "tolerances": rounded}


def _check(estimate: Estimate, with_x: bool) -> Record | None:
    """On the x that the file has, if the model can take it; else on the data's, which `load` must then be given."""
    sample = None if with_x else _from_data(estimate, "sample_x", None)
    if sample is not None and takes_table(estimate.curve.model):
        sample = np.column_stack(sample)
    for x in (None,) if sample is None else (sample, None):
        with suppress(Exception), np.errstate(all="ignore"):  # it has an array of its own, or has changed
            if check := _check_at(estimate, x):
                return check
    return None


def _series(stable: Estimate) -> Record:
    basis = stable.basis
    return {"middle": basis.middle, "factor": basis.inverse, "coefficients": stable.params, "errors": _errors(stable)}


def _curve(estimate: Estimate, with_x: bool) -> Record:
    units, labels = estimate.units, getattr(unwrapped(estimate.curve.model), "labels", None)
    of_units = {"x": [_unit(unit) for unit in units.x], "y": _unit(units.y), "apart": units.apart}
    return {
        "complex": estimate.is_complex,
        "columns": list(map(as_label, labels)) if takes_table(estimate.curve.model) and labels else None,
        "units": None if units is NO_UNITS else of_units,
        "sample_x": _predictors(_from_data(estimate, "sample_x", None)),
        "check": _check(estimate, with_x),
        "series": estimate.stable and _series(estimate.stable),
    }


def _errors_of_points(errors: Any) -> Any:
    return errors if errors is None else np.asarray(errors[:1] if (errors == errors[0]).all() else errors, float)


def _data(estimate: Estimate, wanted: bool | None) -> Record | None:
    problem = estimate.problem
    if wanted and not problem.is_at_hand:
        raise ValueError("data=True needs the data in this process, and they are in Dask arrays or were not pickled")
    if wanted is False or not problem.is_at_hand:
        return None
    data = problem.data
    if not (wanted or (data.copied and (data.covariance is None or data.covariance.nbytes <= COPIED_BYTES))):
        return None
    if not data.copied:
        estimate.points.check()
    inliers = estimate.fit.consensus and estimate.fit.consensus.inliers
    return {
        "x": _predictors(data.x),
        "y": np.asarray(data.y, float).reshape(data.shape),
        "sigma": _errors_of_points(data.sigma),
        "covariance": data.covariance,
        "sigma_x": data.sigma_x and [_errors_of_points(errors) for errors in data.sigma_x],
        "omitted": [] if data.mask is None else np.flatnonzero(data.mask),
        "outliers": [] if inliers is None else np.flatnonzero(~inliers),
    }


def _without_data(fit: Record) -> Record:
    terms = fit.get("terms") and [term | {"fit": _without_data(term["fit"])} for term in fit["terms"]]
    return fit | {"data": None} | ({"terms": terms} if terms else {})


def _of_fit(estimate: Estimate, with_data: bool | None) -> Record:
    single, errors = not isinstance(estimate, JointEstimate), _errors(estimate)  # the summary then knows any bias
    data, summary = _data(estimate, with_data) if single else None, summarise(estimate)
    return {
        "model": estimate.model_name,
        "parameters": _parameters(estimate),
        "statistics": _statistics(estimate),
        "outcome": _outcome(estimate),
        "summary": {"facts": [{"label": a, "text": b} for a, b in summary.facts], "warnings": summary.concerns},
        "options": _options(estimate),
        "errors": errors,
        "intervals": _intervals(estimate),
        "curve": _curve(estimate, bool(data and data["x"])) if single else None,
        "data": data,
    }


def record_of(estimate: Estimate, with_data: bool | None, keyed: bool | None = None) -> Record:
    """``keyed`` says whether the terms of a joint fit were a dict."""
    if not (with_data is None or isinstance(with_data, bool)):
        raise TypeError(
            f"data says whether the file holds the data, and must be True, False or None, not {with_data!r:.40}"
        )
    if isinstance(estimate, Saved) and (with_data is None or estimate.problem.data is None):
        return _without_data(estimate.record) if with_data is False else estimate.record
    terms = None
    if isinstance(estimate, JointEstimate):
        terms = [{"key": as_label(key), "fit": _of_fit(term, with_data)} for key, term in estimate.terms.items()]
        if len({term["key"] for term in terms}) < len(terms):
            raise ValueError("the keys of the terms are saved as text, and two of them have the same; use strings")
    return _of_fit(estimate, with_data) | {"keyed": keyed, "terms": terms}
