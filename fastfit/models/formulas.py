"""The built-in models."""

from __future__ import annotations

import inspect
from functools import lru_cache
from typing import Any

import numpy as np

from ..graph.regression import MOST_TRACED, regression_recipe
from ..problem.arrays import NamedMatrix, as_real, is_pandas
from ..problem.options import whole
from ..problem.parameters import Signature
from ..problem.quantities import Measured, unwrap
from ..records.capacity import MAX_COLUMNS, MAX_PARAMETERS


def as_floats(x: Any) -> Any:
    """Lists and integers as floats. Other arrays, and the tracer's stand-ins for them, pass through."""
    return x if isinstance(x, np.ndarray) and x.dtype.kind == "f" else np.asanyarray(x, float)


def exponential(x: Any, a: float, b: float) -> Any:
    """``a*exp(b*x)``"""
    return a * np.exp(b * as_floats(x))


def decay(x: Any, a: float, b: float, c: float) -> Any:
    """``a*exp(-b*x) + c``"""
    return a * np.exp(-b * as_floats(x)) + c


def power_law(x: Any, a: float, b: float) -> Any:
    """``a*x**b``"""
    return a * as_floats(x) ** b


def logistic(x: Any, L: float, k: float, x0: float) -> Any:
    """``L/(1 + exp(-k*(x - x0)))``"""
    return L / (1 + np.exp(-k * (as_floats(x) - x0)))


def gaussian(x: Any, amplitude: float, center: float, width: float, offset: float) -> Any:
    """A peak of height ``amplitude`` and standard deviation ``width``, on a constant ``offset``."""
    return amplitude * np.exp(-0.5 * ((as_floats(x) - center) / abs(width)) ** 2) + offset


def lorentzian(x: Any, amplitude: float, center: float, width: float, offset: float) -> Any:
    """A peak of height ``amplitude`` and half width at half maximum ``width``, on a constant ``offset``."""
    return amplitude / (1 + ((as_floats(x) - center) / abs(width)) ** 2) + offset


def sine(x: Any, amplitude: float, frequency: float, phase: float, offset: float) -> Any:
    """``amplitude*sin(2*pi*frequency*x + phase) + offset``"""
    return amplitude * np.sin(2 * np.pi * frequency * as_floats(x) + phase) + offset


def michaelis_menten(x: Any, vmax: float, km: float) -> Any:
    """``vmax*x/(km + x)``"""
    x = as_floats(x)
    return vmax * x / (km + x)


def hill(x: Any, bottom: float, top: float, ec50: float, n: float) -> Any:
    """``bottom + (top - bottom)/(1 + (ec50/x)**n)``, with its limit at a dose of 0."""
    with np.errstate(divide="ignore"):
        return bottom + (top - bottom) / (1 + (ec50 / as_floats(x)) ** n)


def gaussian_2d(xy: Any, amplitude: float, x0: float, y0: float, width_x: float, width_y: float, offset: float) -> Any:
    """A peak over ``xy = (x, y)``, with a standard deviation along each axis."""
    x, y = map(as_floats, xy)
    return amplitude * np.exp(-0.5 * (((x - x0) / abs(width_x)) ** 2 + ((y - y0) / abs(width_y)) ** 2)) + offset


class _Family:
    """A model whose parameters are named when it is made."""

    fastfit_family = True  # it captures nothing

    def __init__(self, name: str, parameters: tuple[str, ...], has_intercept: bool) -> None:
        self.__name__, self.has_intercept = name, has_intercept
        self.fastfit_signature = Signature(parameters, len(parameters), None)

    def __repr__(self) -> str:
        return f"fastfit.models.{self.__name__}"


class Polynomial(_Family):
    @property
    def __signature__(self) -> inspect.Signature:
        kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
        return inspect.Signature([inspect.Parameter(name, kind) for name in ("x", *self.fastfit_signature.names)])

    def __call__(self, x: Any, *coefficients: Any, **named: Any) -> Any:
        if named or len(coefficients) != self.fastfit_signature.required:
            coefficients = self.__signature__.bind(x, *coefficients, **named).args[1:]
        x = as_floats(x)
        value = coefficients[-1] if len(coefficients) > 1 else coefficients[0] + 0 * x
        for coefficient in coefficients[-2::-1]:
            value = value * x + coefficient
        return value


line = Polynomial("line", ("intercept", "slope"), True)
line.__doc__ = "``intercept + slope*x``"


@lru_cache(maxsize=64, typed=True)
def polynomial(degree: int) -> Polynomial:
    """``c0 + c1*x + ...``, in ascending powers.

    Examples
    --------
    >>> float(polynomial(2)(2.0, 1, 0, 3))
    13.0
    """
    if whole(degree, "degree", 0) >= MAX_PARAMETERS:
        raise ValueError(f"degree must be below {MAX_PARAMETERS}, not {degree}")
    return Polynomial(f"polynomial({degree})", tuple(f"c{power}" for power in range(degree + 1)), True)


def _columns(table: Any) -> tuple[Any, ...]:
    if is_pandas(table) and table.ndim == 2:
        if table.shape[1] > MOST_TRACED and (table.dtypes == np.float64).all():  # a Series of each would take long
            return tuple(table.to_numpy().T)
        return tuple(column for _, column in table.items())
    numbers, unit = unwrap(table, "X")
    matrix, mask = as_real(numbers, "X")
    if matrix.ndim not in (1, 2):
        raise ValueError(f"X has shape {matrix.shape}; models.linear needs (points, columns)")
    matrix = matrix if mask is None else np.ma.array(matrix, mask=mask)
    columns = (matrix,) if matrix.ndim == 1 else tuple(matrix.T)
    return columns if unit is None else tuple(Measured(column, unit) for column in columns)


class _Regression(_Family):
    """`linear`, once it has seen its columns. It takes them as several predictors."""

    def __init__(self, intercept: bool, labels: tuple[Any, ...] | None, width: int) -> None:
        names = tuple(f"c{k + 1}" for k in range(width)) if labels is None else tuple(map(str, labels))
        if len(set(names)) < width or (intercept and "c0" in names):
            raise ValueError("the columns of X need different names, and c0 is the intercept's; rename them")
        super().__init__("linear()", ("c0",) * intercept + names, intercept)
        self.labels, self.width = labels, width
        self.fastfit_recipe = regression_recipe(intercept, width) if width > MOST_TRACED else None

    def __call__(self, columns: Any, *coefficients: Any) -> Any:
        terms = [slope * column for slope, column in zip(coefficients[self.has_intercept :], columns, strict=True)]
        return sum(terms, coefficients[0]) if self.has_intercept else sum(terms[1:], terms[0])

    def fastfit_adapt(self, table: Any) -> tuple[Any, Any]:
        if self.labels is not None and is_pandas(table) and table.ndim == 2:
            if absent := [label for label in self.labels if label not in table.columns]:
                raise ValueError(f"X lacks the column {absent[0]!r}, which the fit had")
            table = table[list(self.labels)]
        columns = _columns(table)
        if len(columns) != self.width:
            raise ValueError(f"X has {len(columns)} columns but the fit had {self.width}; X is (points, columns)")
        return self, columns


_regression = lru_cache(maxsize=64)(_Regression)


class Linear:
    def __init__(self, intercept: bool) -> None:
        self.has_intercept, self.__name__ = intercept, "linear()"

    def __call__(self, table: Any, *coefficients: Any) -> Any:
        model, columns = self.fastfit_adapt(table)
        return model([as_floats(unwrap(column, "X")[0]) for column in columns], *coefficients)

    def fastfit_adapt(self, table: Any) -> tuple[Any, Any]:
        if np.shape(table)[1:] > (MAX_COLUMNS,):
            raise ValueError(
                f"X has shape {np.shape(table)}; it must be (points, columns), with {MAX_COLUMNS} columns at most"
            )
        columns = _columns(table)
        if not columns:
            raise ValueError("X has no columns; use models.polynomial(0) to fit a constant")
        named = type(table) is NamedMatrix or (is_pandas(table) and table.ndim == 2)
        labels = tuple(table.columns) if named else None
        return _regression(self.has_intercept, labels, len(columns)), columns


def linear(intercept: bool = True) -> Linear:
    """``c0 + X @ [c1..ck]``. X is ``(n, k)``, or a DataFrame whose columns name the coefficients.

    Examples
    --------
    >>> import fastfit as ff
    >>> ff.fit(linear(), [[0, 1], [1, 0], [1, 1], [2, 3]], [4, 3, 6, 14]).params.round(6)
    array([1., 2., 3.])
    """
    if intercept not in (True, False):
        raise TypeError("intercept must be True or False; to fit, call ff.fit(ff.models.linear(), X, y)")
    return Linear(bool(intercept))
