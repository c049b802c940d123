"""The distributions of `scipy.stats`.

Their public methods pick out the points by masks, and then call a hook such as ``_pdf`` that holds the formula for the
standard form. Here the first part is done by ``where``, and the hook is traced as a helper of the model would be.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from .grids import elementwise, has_axes, tape_in
from .traced_values import NUMBERS, Recorder

# Each method's value below and above the support.
OUTSIDE = {
    **dict.fromkeys(("pdf", "pmf"), (0.0, 0.0)),
    **dict.fromkeys(("logpdf", "logpmf"), (-math.inf, -math.inf)),
    "cdf": (0.0, 1.0),
    "sf": (1.0, 0.0),
    "logcdf": (-math.inf, 0.0),
    "logsf": (0.0, -math.inf),
}
QUANTILES = ("ppf", "isf")


def _normal_mass(tape: Recorder, a: Any, b: Any) -> Any:
    """From the nearer tail, in which it does not cancel."""
    a, b = tape.lift(a), tape.lift(b)
    return tape.call("ndtr", np.where(a > 0, -a, b)) - tape.call("ndtr", np.where(a > 0, -b, a))


def _bell(z: Any) -> Any:
    return np.exp(-0.5 * z**2) / math.sqrt(2 * math.pi)


def _skew_normal_cdf(tape: Recorder, z: Any, a: Any) -> Any:
    return tape.call("ndtr", z) - 2 * tape.call("owens_t", z, a)


# Where SciPy's hook calls Boost, or has a special case that would hide a derivative.
FORMULAS: dict[tuple[str, str], Callable[..., Any]] = {
    ("skewnorm", "pdf"): lambda tape, z, a: 2 * _bell(z) * tape.call("ndtr", a * z),
    ("skewnorm", "cdf"): _skew_normal_cdf,
    ("skewnorm", "sf"): lambda tape, z, a: _skew_normal_cdf(tape, -z, -a),
    ("truncnorm", "pdf"): lambda tape, z, a, b: _bell(z) / _normal_mass(tape, a, b),
    ("truncnorm", "cdf"): lambda tape, z, a, b: _normal_mass(tape, a, z) / _normal_mass(tape, a, b),
    ("truncnorm", "sf"): lambda tape, z, a, b: _normal_mass(tape, z, b) / _normal_mass(tape, a, b),
    ("binom", "cdf"): lambda tape, k, n, p: tape.call("betaincc", np.floor(k) + 1, n - np.floor(k), p),
    ("binom", "sf"): lambda tape, k, n, p: tape.call("betainc", np.floor(k) + 1, n - np.floor(k), p),
    ("nbinom", "cdf"): lambda tape, k, n, p: tape.call("betainc", n, np.floor(k) + 1, p),
    ("nbinom", "sf"): lambda tape, k, n, p: tape.call("betaincc", n, np.floor(k) + 1, p),
}
BY_LOGARITHM = {("beta", "pdf"), ("binom", "pmf"), ("nbinom", "pmf")}


def choose(test: Any, first: Any, second: Any) -> Any:
    """``np.where``, which records nothing for a test of plain numbers."""
    return (first if test else second) if type(test) in (bool, np.bool_, int) else np.where(test, first, second)


def apply_where(original: Any, cond: Any, args: Any, f1: Any, f2: Any = None, *, fill_value: Any = None) -> Any:
    """SciPy's helper of that name."""
    args = args if type(args) is tuple else (args,)
    value = choose(cond, f1(*args), fill_value if f2 is None else f2(*args))
    return value if (tape := tape_in(args)) is None else tape.lift(value).copy()


def lazywhere(original: Any, cond: Any, arrays: Any, f: Any, fillvalue: Any = None, f2: Any = None) -> Any:
    """The same, before SciPy 1.16."""
    return apply_where(original, cond, tuple(arrays), f, f2, fill_value=fillvalue)


class Distribution:
    """Stands in for one, or for one that is frozen with ``arguments``. The ``hooks`` are traceable copies."""

    def __init__(self, original: Any, hooks: Any, arguments: tuple[Any, Any] = ((), {})) -> None:
        self._original, self._hooks, self._arguments = original, hooks, arguments

    def __call__(self, *args: Any, **keywords: Any) -> Distribution:
        return Distribution(self._original, self._hooks, (args, keywords))

    freeze = __call__

    def __getattr__(self, name: str) -> Any:
        if name in OUTSIDE or name in QUANTILES:
            return partial(self._call, name)
        args, keywords = self._arguments
        if args or keywords:
            return getattr(self._original(*args, **keywords), name)
        return getattr(self._hooks if name.startswith("_") else self._original, name)

    def _call(self, name: str, x: Any, *args: Any, **keywords: Any) -> Any:
        args, keywords = (*self._arguments[0], *args), self._arguments[1] | keywords
        if (tape := tape_in((x, args, list(keywords.values())))) is None:
            return getattr(self._original, name)(x, *args, **keywords)
        shapes, loc, scale = self._original._parse_args(*args, **keywords)
        operands, formula = (x, loc, scale, *shapes), partial(self._value, tape, name)
        return elementwise(tape, formula, *operands) if any(map(has_axes, operands)) else formula(*operands)

    def _value(self, tape: Recorder, name: str, x: Any, *operands: Any) -> Any:
        loc, scale, *shapes = (np.float64(each) if type(each) in NUMBERS else tape.lift(each) for each in operands)
        x, ends = tape.lift(x), self._hooks._get_support(*shapes)
        with np.errstate(all="ignore"):
            if name in QUANTILES:
                at_zero, at_one = ends if name == "ppf" else ends[::-1]
                inside = np.where((x > 0) & (x < 1), self._standard(tape, name, x, shapes), math.nan)
                value = np.where(x == 0, at_zero, np.where(x == 1, at_one, inside)) * scale + loc
            else:
                value = self._within_support(tape, name, (x - loc) / scale, shapes, ends)
                value = value / scale if name == "pdf" else value - np.log(scale) if name == "logpdf" else value
            return choose(scale > 0, choose(self._hooks._argcheck(*shapes), value, math.nan), math.nan)

    def _within_support(self, tape: Recorder, name: str, z: Any, shapes: list[Any], ends: Any) -> Any:
        value, (below, above) = self._standard(tape, name, z, shapes), OUTSIDE[name]
        cumulative, discrete = below != above, hasattr(self._original, "pmf")
        is_open = self._original._support_mask.__name__ != "_support_mask"
        if discrete and not cumulative:
            value = np.where(np.floor(z) < z, below, value)
        if tape_in(ends[1]) is not None or ends[1] < math.inf:
            value = np.where(z >= ends[1] if cumulative or is_open else z > ends[1], above, value)
        if tape_in(ends[0]) is not None or ends[0] > -math.inf:
            value = np.where(z <= ends[0] if not discrete and (cumulative or is_open) else z < ends[0], below, value)
        return value

    def _standard(self, tape: Recorder, name: str, z: Any, shapes: list[Any]) -> Any:
        kind = type(self._original)
        key = kind.__name__.removesuffix("_gen") if kind.__module__.startswith("scipy.") else "", name
        if key in BY_LOGARITHM:
            return np.exp(self._standard(tape, f"log{name}", z, shapes))
        if key in FORMULAS:
            return FORMULAS[key](tape, z, *shapes)
        if (key[0], name.removeprefix("log")) in FORMULAS:
            return np.log(self._standard(tape, name.removeprefix("log"), z, shapes))
        return getattr(self._hooks, f"_{name}")(z.copy(), *shapes)
