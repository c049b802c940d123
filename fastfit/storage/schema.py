"""What a saved result holds. A file is checked against this before any of it is used.

Each reader takes a parsed value, and returns it in the type that the program uses or raises `ValueError`.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..records.status import Status

Reader = Callable[[Any], Any]
Record = dict[str, Any]
WORDS = ("NaN", "Infinity", "-Infinity")


def _require(condition: Any, wanted: str) -> None:
    if not condition:
        raise ValueError(f"expected {wanted}")


def number(value: Any) -> float:
    _require(type(value) is float or value in WORDS, "a number")
    return float(value)


def count(value: Any) -> int:
    _require(type(value) is float and 0 <= value <= 2**53 and not value % 1, "a whole number")
    return int(value)


def of_type(kind: type) -> Reader:
    def read(value: Any) -> Any:
        _require(type(value) is kind, f"a {kind.__name__}")
        return value

    return read


def among(*words: str) -> Reader:
    def read(value: Any) -> Any:
        _require(value in words, f"one of {', '.join(words)}")
        return value

    return read


def label(value: Any) -> Any:
    """A term's key, or a column's label."""
    _require(type(value) is not dict, "a label")
    if type(value) is list:
        return tuple(map(label, value))
    return int(value) if type(value) is float and not value % 1 else value


def array(value: Any) -> np.ndarray:
    items = np.array(value, object)
    _require(all(type(item) is float or item in WORDS for item in items.ravel().tolist()), "an array of numbers")
    return items.astype(float)


def optional(reader: Reader) -> Reader:
    return lambda value: None if value is None else reader(value)


def listed(reader: Reader) -> Reader:
    return lambda value: [reader(item) for item in of_type(list)(value)]


def record(**readers: Reader) -> Reader:
    """Members that it does not know are ignored, and one that is absent is null."""

    def read(value: Any) -> Record:
        given, members = of_type(dict)(value), {}
        for name, reader in readers.items():
            try:
                members[name] = reader(given.get(name))
            except ValueError as error:
                raise ValueError(f"{name}: {error}") from None
        return members

    return read


text, flag = of_type(str), of_type(bool)
STATISTICS = ("chi2", "dof", "pooled_dof", "interval_dof", "cost", "p_value", "rss", "r2", "aic", "bic", "scale")
PARAMETER = record(
    name=text,
    value=number,
    stderr=number,
    lower=number,
    upper=number,
    tied=flag,
    at_bound=flag,
    undetermined=flag,
    prior=optional(record(mean=number, sigma=number)),
)
ERRORS = record(
    variance=number,
    unscaled_covariance=array,
    root=optional(array),
    dofs=optional(array),
    bias=optional(record(size=array, doubt=array, apparent=array)),
    slope=optional(record(move=array, straight=number)),
)
OPTIONS = record(
    loss=text,
    scale=optional(number),
    tuning=optional(number),
    quantile=optional(number),
    ridge=optional(number),
    lasso=optional(number),
    penalize=optional(listed(text)),
    absolute_sigma=flag,
    nan_policy=text,
    seed=count,
)
PREDICTORS = record(stacked=flag, values=listed(array))
UNIT = optional(record(package=among("astropy", "pint"), name=text, computes=flag))
DATA = record(
    x=optional(PREDICTORS),
    y=array,
    sigma=optional(array),
    covariance=optional(array),
    sigma_x=optional(listed(array)),
    omitted=listed(count),
    outliers=listed(count),
)
CURVE = record(
    complex=flag,
    columns=optional(listed(label)),
    units=optional(record(x=listed(UNIT), y=UNIT, apart=flag)),
    sample_x=optional(PREDICTORS),
    check=optional(
        record(on=among("data", "sample"), shape=listed(count), places=listed(count), values=array, tolerances=array)
    ),
    series=optional(record(middle=number, factor=number, coefficients=array, errors=ERRORS)),
)
FIT = record(
    model=text,
    parameters=listed(PARAMETER),
    errors=ERRORS,
    intervals=listed(record(level=number, limits=optional(array))),
    statistics=record(
        n_points=count,
        **dict.fromkeys(STATISTICS, number),
        absolute_sigma=flag,
        unweighted=flag,
        exact=flag,
        sigma=optional(number),
        moments=optional(array),
    ),
    outcome=record(
        status=among(*Status.__members__),
        message=text,
        method=text,
        loss=text,
        iterations=count,
        compiled=flag,
        rescued=flag,
        part=flag,
        ransac=optional(record(threshold=optional(number), trials=count)),
    ),
    summary=record(facts=listed(record(label=text, text=text)), warnings=listed(text)),
    options=OPTIONS,
    curve=optional(CURVE),
    data=optional(DATA),
)
JOINT = record(keyed=optional(flag), terms=optional(listed(record(key=label, fit=lambda value: _read_fit(value)))))


def _check_shapes(members: Record | None, **shapes: tuple[int | None, ...]) -> None:
    """Of those that are present. None stands for any length."""
    for name, shape in shapes.items():
        if members is not None and (values := members[name]) is not None:
            alike = values.ndim == len(shape) and all(a in (None, b) for a, b in zip(shape, values.shape, strict=True))
            _require(alike, f"{name} of shape {shape}, not {values.shape}")


def _check_errors(errors: Record, size: int) -> None:
    _check_shapes(errors, unscaled_covariance=(size, size), root=(size, None), dofs=(size,))
    _check_shapes(errors["bias"], size=(size,), doubt=(size, None), apparent=(size,))
    _check_shapes(errors["slope"], move=(size,))


def _check_data(data: Record) -> None:
    points = data["y"].size
    _check_shapes(data, covariance=(points, points))
    for errors in (data["sigma"], *(data["sigma_x"] or ())):
        _require(errors is None or errors.shape in ((1,), (points,)), "an error for each point")
    _require(max(data["omitted"] + data["outliers"], default=0) < points, "the numbers of points")
    if data["sigma_x"] is not None:
        _require(data["x"] and len(data["sigma_x"]) == len(data["x"]["values"]), "sigma_x for each predictor")


def _check_curve(curve: Record, size: int) -> None:
    if check := curve["check"]:
        _check_shapes(check, values=(len(check["places"]),), tolerances=(len(check["places"]),))
        _require(check["places"] and max(check["places"]) < math.prod(check["shape"]), "places within the curve")
        _require(check["on"] == "data" or curve["sample_x"], "the x of the check")
    if curve["series"]:
        _check_shapes(curve["series"], coefficients=(size,))
        _check_errors(curve["series"]["errors"], size)


def _read_fit(value: Any) -> Record:
    fit: Record = FIT(value)
    size = len(fit["parameters"])
    _require(0 < size == len({each["name"] for each in fit["parameters"]}), "different parameters")
    _check_errors(fit["errors"], size)
    _check_shapes(fit["statistics"], moments=(3,))
    for entry in fit["intervals"]:
        _check_shapes(entry, limits=(size, 2))
    if fit["curve"]:
        _check_curve(fit["curve"], size)
    if fit["data"]:
        _check_data(fit["data"])
    for x in (fit["curve"] and fit["curve"]["sample_x"], fit["data"] and fit["data"]["x"]):
        _require(not x or len(x["values"]) == 1 or (x["stacked"] and x["values"]), "predictors")
    return fit


def read_record(value: Any) -> Record:
    """Of a whole file."""
    whole: Record = _read_fit(value) | JOINT(value)
    fits = [term["fit"] for term in whole["terms"] or ()] or [whole]
    _require(all(fit["curve"] for fit in fits), "a curve, or terms that have one")
    return whole
