"""`Model`: functions as parts that combine by arithmetic."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial
from numbers import Complex, Real
from typing import Any, NamedTuple

from ..evaluate.tracing import identity
from ..problem.parameters import parameter_names, signature_of, takes_table
from ..problem.wrapping import Wrapped, title_of

OPERATORS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}


class Formula(NamedTuple):
    """``function(x, *params)`` with the names of those parameters."""

    function: Callable[..., Any]
    names: tuple[str, ...]


def _constant(value: complex, x: Any) -> complex:
    return value


def _negated(function: Any, x: Any, *params: Any) -> Any:
    return -function(x, *params)


def _operate(operation: Any, left: Any, count: int, right: Any, places: tuple[int, ...], x: Any, *params: Any) -> Any:
    return operation(left(x, *params[:count]), right(x, *[params[place] for place in places]))


def _negative(formula: Formula) -> Formula:
    return formula._replace(function=partial(_negated, formula.function))


def _combined(sign: str, left: Formula, right: Formula) -> Formula:
    names = tuple(dict.fromkeys(left.names + right.names))
    places = tuple(map(names.index, right.names))
    return Formula(partial(_operate, OPERATORS[sign], left.function, len(left.names), right.function, places), names)


def _formula_of(function: Any) -> Formula:
    if isinstance(function, Wrapped):
        return Formula(function.__wrapped__, function.names)
    if takes_table(function):
        raise TypeError("models.linear() takes its parameters from the columns of X, so it cannot be a part of a Model")
    signature = signature_of(function)
    if signature.rest and not signature.names:
        raise ValueError(f"{title_of(function)} takes *{signature.rest}; a part of a Model must name its parameters")
    return Formula(function, parameter_names(function, None) if signature.names else ())


class Model(Wrapped):
    """Any function ``f(x, *params)`` as a part of a larger model.

    ``+ - * /`` combine it with models, functions and numbers. The outcome is an ordinary callable, which compiles
    and needs no start. Parameters of the same name are one parameter, and are listed in order of first appearance.

    Parameters
    ----------
    f : callable
    name : str, optional
        Its parameters become ``<name>_<parameter>``, and `Result.components` has its curve under this name.

    Examples
    --------
    >>> import fastfit as ff
    >>> peak = ff.models.gaussian_peak
    >>> (ff.Model(peak, "a") + ff.Model(peak, "b") + ff.models.line).names
    ('a_area', 'a_center', 'a_fwhm', 'b_area', 'b_center', 'b_fwhm', 'intercept', 'slope')
    """

    __array_ufunc__ = None  # so that a NumPy number leaves the operation to this class

    def __init__(self, f: Callable[..., Any], name: str | None = None) -> None:
        if name is not None and not (isinstance(name, str) and name.isidentifier()):
            raise ValueError(f"name begins the names of parameters, so it must be a word such as 'peak1', not {name!r}")
        function, names = _formula_of(f)
        formula = Formula(function, tuple(f"{name}_{each}" for each in names) if name else names)
        title = name or title_of(f)
        self._hold(formula, title, identity(f), f._parts if isinstance(f, Model) and not name else [(title, formula)])

    def _hold(self, formula: Formula, title: str, made_of: Any, parts: list[tuple[str, Formula]]) -> Model:
        Wrapped.__init__(self, formula.function, formula.names, title, (Model, made_of))
        self._formula, self._parts = formula, parts
        return self

    def components(self, x: Any, *params: Any, **named: Any) -> dict[str, Any]:
        """The value of each part of the sum, by its name or else its function's. They add up to the model's."""
        values = dict(zip(self.names, self.__signature__.bind(x, *params, **named).args[1:], strict=True))
        curves: dict[str, Any] = {}
        for title, (function, names) in self._parts:
            key, number = title, 1
            while key in curves:
                key = f"{title}_{(number := number + 1)}"
            curves[key] = function(x.copy() if hasattr(x, "copy") else x, *map(values.get, names))
        return curves

    def _parts_with(self, sign: str, other: Model, whole: tuple[str, Formula]) -> list[tuple[str, Formula]]:
        """A common factor goes into each part of a sum."""
        if sign in "+-":
            return self._parts + [(title, part if sign == "+" else _negative(part)) for title, part in other._parts]
        if len(other._parts) == 1 and (len(self._parts) > 1 or not other.names):
            return [(title, _combined(sign, part, other._formula)) for title, part in self._parts]
        if len(self._parts) == 1 and (len(other._parts) > 1 or not self.names) and sign == "*":
            return [(title, _combined(sign, self._formula, part)) for title, part in other._parts]
        return [whole]

    def _enclosed(self, signs: str) -> str:
        """Its title, in brackets if that has any of these signs."""
        return f"({self.__name__})" if any(sign in self.__name__ for sign in signs) else self.__name__

    def __neg__(self) -> Model:
        parts = [(title, _negative(part)) for title, part in self._parts]
        title = f"-{self._enclosed('+-')}"
        return object.__new__(Model)._hold(_negative(self._formula), title, ("-", self.fastfit_identity), parts)

    def __add__(self, other: Any) -> Model:
        return _join("+", self, other)

    def __radd__(self, other: Any) -> Model:
        return self if type(other) is int and not other else _join("+", other, self)  # `sum` begins with 0

    def __sub__(self, other: Any) -> Model:
        return _join("-", self, other)

    def __rsub__(self, other: Any) -> Model:
        return _join("-", other, self)

    def __mul__(self, other: Any) -> Model:
        return _join("*", self, other)

    def __rmul__(self, other: Any) -> Model:
        return _join("*", other, self)

    def __truediv__(self, other: Any) -> Model:
        return _join("/", self, other)

    def __rtruediv__(self, other: Any) -> Model:
        return _join("/", other, self)

    def __repr__(self) -> str:
        return f"<Model {self.__name__} of {', '.join(self.names)}>"


def _as_model(operand: Any) -> Model:
    if isinstance(operand, Complex):
        value = float(operand) if isinstance(operand, Real) else complex(operand)
        return Model(Wrapped(partial(_constant, value), (), f"{value:g}".removeprefix("0+"), type(value)))
    if not callable(operand):
        raise TypeError(f"a Model combines with models, functions f(x, ...) and numbers, not {type(operand).__name__}")
    return operand if isinstance(operand, Model) else Model(operand)


def _join(sign: str, first: Any, second: Any) -> Model:
    left, right = _as_model(first), _as_model(second)
    if sign in "+-":
        title = f"{left.__name__} {sign} {right._enclosed('+-' * (sign == '-'))}"
    else:
        title = left._enclosed("+-") + sign + right._enclosed("+-" if sign == "*" else "+-*/")
    formula, made_of = _combined(sign, left._formula, right._formula), (left.fastfit_identity, right.fastfit_identity)
    return object.__new__(Model)._hold(formula, title, made_of, left._parts_with(sign, right, (title, formula)))
