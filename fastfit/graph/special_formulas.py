"""SciPy's special functions that are formulas in others. Each takes the tape, and its operands as they were passed."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from .complex_values import ComplexValue
from .refusals import unknown_call
from .special_slopes import OUTPUTS
from .traced_values import NUMBERS, Recorder

HIGHEST_DEGREE = 64  # of an orthogonal polynomial, which is written out
# Each is p(n + 1) = (a x + b) p(n) - c p(n - 1), with a, b and c from n and the further parameter.
RECURRENCES: dict[str, Callable[..., tuple[Any, Any, Any]]] = {
    "legendre": lambda n: ((2 * n + 1) / (n + 1), 0, n / (n + 1)),
    "chebyt": lambda n: (2 if n else 1, 0, 1),
    "chebyu": lambda n: (2, 0, 1),
    "hermite": lambda n: (2, 0, 2 * n),
    "hermitenorm": lambda n: (1, 0, n),
    "laguerre": lambda n: (-1 / (n + 1), (2 * n + 1) / (n + 1), n / (n + 1)),
    "genlaguerre": lambda n, alpha: (-1 / (n + 1), (2 * n + 1 + alpha) / (n + 1), (n + alpha) / (n + 1)),
    "gegenbauer": lambda n, alpha: (2 * (n + alpha) / (n + 1), 0, (n + 2 * alpha - 1) / (n + 1)),
}


def _whole(value: Any) -> int | None:
    """The value, if it is one plain whole number."""
    plain = type(value) in NUMBERS or (issubclass(type(value), np.ndarray | np.integer) and not value.shape)
    return int(value) if plain and float(value).is_integer() else None


def _orthogonal(family: str, tape: Recorder, degree: Any, *operands: Any) -> Any:
    if (degree := _whole(degree)) not in range(HIGHEST_DEGREE + 1):
        tape.refuse(f"it calls eval_{family} with a degree that is no whole number up to {HIGHEST_DEGREE}")
    x = tape.lift(operands[-1])
    before, value = 0.0, x**0
    for n in range(degree):
        a, b, c = RECURRENCES[family](n, *operands[:-1])
        before, value = value, (a * x + b) * value - c * before
    return value


def _bessel(name: str, tape: Recorder, order: Any, x: Any) -> Any:
    """Those of the orders 0 and 1 have code of their own, which is ten times as fast."""
    if _whole(order) in (0, 1):
        return tape.call(name.replace("v", str(_whole(order))), x)
    return tape.apply(name, order, x)


def _spherical(name: str, tape: Recorder, n: Any, z: Any, derivative: bool = False) -> Any:
    if _whole(n) is None or n < 0 or derivative:
        tape.refuse(unknown_call("a spherical Bessel function"))
    order, z = int(n), tape.lift(z)
    value = np.sqrt(math.pi / 2 / abs(z)) * tape.apply(name, order + 0.5, abs(z))
    if name != "kv" and order % 2 != (name == "yv"):
        value = np.where(z < 0, -value, value)
    if name in ("jv", "iv"):
        return np.where(z == 0, float(order == 0) + z * ((order == 1) / 3), value)
    return value if name == "yv" else np.where(z < 0, math.nan, value)


def _lambert(tape: Recorder, z: Any, k: Any, tol: Any) -> Any:
    if _whole(k) not in (0, -1):
        tape.refuse("it calls lambertw on a branch that is not real; use k=0 or k=-1")
    return ComplexValue(tape, (tape.apply("lambertw_real", z, float(k)), 0.0))


def _student(tape: Recorder, df: Any, t: Any) -> Any:
    """Near the centre, from the function whose argument does not round to 1 there."""
    df, t = tape.lift(df), tape.lift(t)
    near, ratio = t * t < 1e-10, t * t / df
    tail = 0.5 * np.where(
        ratio < 1,
        tape.call("betaincc", 0.5, df / 2, ratio / (1 + ratio)),
        tape.call("betainc", df / 2, 0.5, 1 / (1 + ratio)),
    )
    central = 0.5 + t / (np.sqrt(df) * tape.call("beta", 0.5, df / 2))
    return np.where(near, central, np.where(t < 0, tail, 1 - tail))


def _exprel(x: Any) -> Any:
    """The series keeps the derivative from cancelling near zero."""
    series = 1 + x / 2 * (1 + x / 3 * (1 + x / 4 * (1 + x / 5 * (1 + x / 6))))
    return np.where(abs(x) < 0.003, series, np.where(x > 717, math.inf, np.expm1(x) / x))


def _box_cox(logarithm: Any, power: Any) -> Any:
    return np.where(
        abs(power * logarithm) < 1, logarithm * _exprel(power * logarithm), np.expm1(power * logarithm) / power
    )


def _lifted(formula: Callable[..., Any]) -> Callable[..., Any]:
    return lambda tape, *operands: formula(tape.call, *map(tape.lift, operands))


def _several(name: str, tape: Recorder, x: Any) -> tuple[Any, ...]:
    return tuple(tape.apply(f"{name}_{part}", x) for part in range(OUTPUTS[name]))


SPECIAL: dict[str, Callable[..., Any]] = {
    **{name: partial(_bessel, name) for name in ("jv", "yv", "iv", "ive", "kv", "kve")},
    **{name: partial(_several, name) for name in OUTPUTS},
    **{f"eval_{family}": partial(_orthogonal, family) for family in RECURRENCES},
    **{f"spherical_{kind}n": partial(_spherical, f"{kind}v") for kind in "jyik"},
    "kn": lambda tape, n, x: _bessel("kv", tape, np.trunc(n), x),
    "yn": lambda tape, n, x: _bessel("yv", tape, np.trunc(n), x),
    "expn": lambda tape, n, x: tape.apply("expn", np.trunc(n), x),
    "_lambertw": _lambert,
    "stdtr": _student,
    "loggamma": _lifted(lambda call, x: np.where(x < 0, math.nan, call("gammaln", x))),
    "factorial": _lifted(lambda call, n: np.where(n < 0, 0.0, call("gamma", n + 1))),
    "comb": _lifted(lambda call, n, k: np.where((k <= n) & (n >= 0) & (k >= 0), call("binom", n, k), 0.0)),
    "chdtr": _lifted(lambda call, df, x: call("gammainc", df / 2, x / 2)),
    "chdtrc": _lifted(lambda call, df, x: call("gammaincc", df / 2, x / 2)),
    "gdtr": _lifted(lambda call, a, b, x: call("gammainc", b, a * x)),
    "gdtrc": _lifted(lambda call, a, b, x: call("gammaincc", b, a * x)),
    "pdtr": _lifted(lambda call, k, mean: call("gammaincc", np.floor(k) + 1, mean)),
    "pdtrc": _lifted(lambda call, k, mean: call("gammainc", np.floor(k) + 1, mean)),
    "fdtr": _lifted(lambda call, m, n, x: call("betainc", m / 2, n / 2, m * x / (m * x + n))),
    "fdtrc": _lifted(lambda call, m, n, x: call("betainc", n / 2, m / 2, n / (m * x + n))),
    "exprel": _lifted(lambda call, x: _exprel(x)),
    "boxcox": _lifted(lambda call, x, power: _box_cox(np.log(x), power)),
    "boxcox1p": _lifted(lambda call, x, power: _box_cox(np.log1p(x), power)),
    "powm1": _lifted(lambda call, x, y: np.expm1(call("xlogy", y, x))),
    "xlog1py": _lifted(lambda call, a, b: np.where((a == 0) & (b == b), 0.0, a * np.log1p(b))),
    "entr": _lifted(lambda call, x: np.where(x < 0, -math.inf, -call("xlogy", x, x))),
    "log_expit": _lifted(lambda call, x: -np.logaddexp(0.0, -x)),
    "sindg": _lifted(lambda call, x: np.sin(np.radians(x))),
    "cosdg": _lifted(lambda call, x: np.cos(np.radians(x))),
    "tandg": _lifted(lambda call, x: np.tan(np.radians(x))),
}
