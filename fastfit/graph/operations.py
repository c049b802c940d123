"""The primitive operations: how each is computed on vectors, and its partial derivatives.

To add one, add a row. A row named after a NumPy or SciPy ufunc makes that ufunc traceable.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .nodes import EXACT_FORMS, Node
from .special_slopes import OUTPUTS, SLOPES
from .tables import Table

TWO_OVER_ROOT_PI = 2 / math.sqrt(math.pi)
EVEN, ODD = 1, -1
BY_SCIPY = "cython_special"  # computes the function of the operation's own name


class Operation(NamedTuple):
    # A function of the operands' lanes, or the name of one in `compiler` or else in the C library.
    compute: Callable[..., Any] | str
    # From the result and the operands, the derivative by each operand. None: piecewise constant.
    partials: Callable[..., tuple[Any, ...]] | None
    # What a function adds to the work on a point, in units of about two multiplications with their derivatives.
    effort: int = 0
    # EVEN or ODD, if it is so in each operand. It shows which signs of parameters cannot be told apart.
    parity: int = 0
    # The same on arrays, unless NumPy or SciPy has it under the operation's name.
    by_numpy: Callable[..., Any] | None = None


def _power(result: Node, base: Node, exponent: Node) -> tuple[Node, Node]:
    at_zero = base.then("equal", 0).then("where", exponent.then("equal", 1), result / base)
    return exponent * at_zero, result * base.then("log")


def _bell(x: Node) -> Node:
    return (-(x * x)).then("exp")


def _choice(first_wins: Node) -> tuple[Node, Node]:
    return first_wins, 1 - first_wins


def _truth(test: Callable[..., Any]) -> Operation:
    return Operation(lambda *operands: test(*operands).select(1, 0), None)


def _remainder(a: Any, b: Any) -> Any:
    rest = a.each("fmod", b)
    return rest.differs(0).select(((rest < 0) ^ (b < 0)).select(rest + b, rest), rest.intrinsic("copysign", b))


OPERATIONS: dict[str, Operation] = {
    "add": Operation(lambda a, b: a + b, lambda f, a, b: (1, 1)),
    "subtract": Operation(lambda a, b: a - b, lambda f, a, b: (1, -1)),
    "multiply": Operation(lambda a, b: a * b, lambda f, a, b: (b, a)),
    # A tuple is a product kept in factors, so that those common to all points are multiplied once.
    "divide": Operation(lambda a, b: a / b, lambda f, a, b: (1 / b, (-1, 1 / b, f))),
    "negative": Operation(lambda a: -a, lambda f, a: (-1,), parity=ODD),
    "square": Operation(lambda a: a * a, lambda f, a: ((2, a),), parity=EVEN),
    "power": Operation("power", _power, 6),
    "sqrt": Operation("sqrt", lambda f, a: ((0.5, 1 / f),)),
    "cbrt": Operation("cbrt", lambda f, a: ((1 / 3, 1 / (f * f)),), 40, ODD),
    "hypot": Operation("hypot", lambda f, a, b: (a / f, b / f), parity=EVEN),
    "exp": Operation("exp", lambda f, a: (f,), 2),
    "expm1": Operation("expm1", lambda f, a: (a.then("exp"),), 2),
    "log": Operation("log", lambda f, a: (1 / a,), 3),
    # These three are for values under a threshold. Elsewhere a quicker formula serves.
    "log2": Operation("log2", lambda f, a: ((1 / math.log(2), 1 / a),), 3),
    "log10": Operation("log10", lambda f, a: ((1 / math.log(10), 1 / a),), 5),
    "float_power": Operation("pow", _power, 40),
    "log1p": Operation("log1p", lambda f, a: (1 / (1 + a),), 4),
    "sin": Operation("sin", lambda f, a: (a.then("cos"),), 4, ODD),
    "cos": Operation("cos", lambda f, a: ((-1, a.then("sin")),), 4, EVEN),
    "tanh": Operation("tanh", lambda f, a: ((1 - f) * (1 + f),), 3, ODD),
    "arcsin": Operation("asin", lambda f, a: (1 / ((1 - a) * (1 + a)).then("sqrt"),), 5, ODD),
    "arccos": Operation("acos", lambda f, a: (-1 / ((1 - a) * (1 + a)).then("sqrt"),), 5),
    "arctan": Operation("arctan", lambda f, a: (1 / (1 + a * a),), 4, ODD),
    "arctan2": Operation("atan2", lambda f, a, b: (b / (a * a + b * b), -a / (a * a + b * b)), 5),
    "arcsinh": Operation("asinh", lambda f, a: (1 / (a * a + 1).then("sqrt"),), 6, ODD),
    "arccosh": Operation("acosh", lambda f, a: (1 / ((a - 1) * (a + 1)).then("sqrt"),), 40),
    "arctanh": Operation("atanh", lambda f, a: (1 / ((1 - a) * (1 + a)),), 5, ODD),
    "erf": Operation("erf", lambda f, a: ((TWO_OVER_ROOT_PI, _bell(a)),), 8, ODD),
    "erfc": Operation("erfc", lambda f, a: ((-TWO_OVER_ROOT_PI, _bell(a)),), 7),
    "erfcx": Operation("erfcx", lambda f, a: (2 * a * f - TWO_OVER_ROOT_PI,), 6),
    "log_ndtr": Operation("log_ndtr", lambda f, a: (math.sqrt(2 / math.pi) / (a * -math.sqrt(0.5)).then("erfcx"),), 20),
    "j0": Operation("bessel_j0", lambda f, a: ((-1, a.then("j1")),), 12, EVEN),
    "j1": Operation("bessel_j1", lambda f, a: (a.then("equal", 0).then("where", 0.5, a.then("j0") - f / a),), 12, ODD),
    "gamma": Operation("tgamma", lambda f, a: ((f, a.then("log_gamma_slope")),), 150),
    "gammaln": Operation("gammaln", lambda f, a: (a.then("log_gamma_slope"),), 80),
    # The Faddeeva function of a + ib. Its derivatives obey the Cauchy-Riemann equations.
    "wofz_real": Operation(
        "wofz_real", lambda f, a, b: (a.then("wofz_slope_real", b), -a.then("wofz_slope_imag", b)), 16
    ),
    "wofz_imag": Operation(
        "wofz_imag", lambda f, a, b: (a.then("wofz_slope_imag", b), a.then("wofz_slope_real", b)), 16
    ),
    "loggamma_real": Operation("loggamma_real", lambda f, a, b: (a.then("psi_real", b), -a.then("psi_imag", b)), 90),
    "loggamma_imag": Operation("loggamma_imag", lambda f, a, b: (a.then("psi_imag", b), a.then("psi_real", b)), 90),
    "lambertw_real": Operation(
        "lambert_w", lambda f, a, branch: (a.then("equal", 0).then("where", 1, f / (a * (1 + f))), None), 25
    ),
    **{name: Operation(BY_SCIPY, slopes, 200) for name, slopes in SLOPES.items()},
    "copysign": Operation(
        lambda a, b: a.intrinsic("copysign", b),
        lambda f, a, b: (a.then("less", 0).then("where", -1, 1) * f.graph.apply("copysign", 1, b), None),
    ),
    "table_entry": Operation("table_entry", None, 2, by_numpy=Table.entry),
    "table_interval": Operation("table_interval", None, 6, by_numpy=Table.interval),
    # At a kink the derivative is that of one side: zero would strand a parameter that starts there.
    "absolute": Operation(abs, lambda f, a: (a.then("less", 0).then("where", -1, 1),), parity=EVEN),
    "maximum": Operation(
        lambda a, b: ((a > b) | a.differs(a)).select(a, b), lambda f, a, b: _choice(b.then("less_equal", a))
    ),
    "minimum": Operation(
        lambda a, b: ((a < b) | a.differs(a)).select(a, b), lambda f, a, b: _choice(a.then("less_equal", b))
    ),
    "where": Operation(
        lambda test, a, b: test.differs(0).select(a, b),
        lambda f, test, a, b: (None, *_choice(test.then("not_equal", 0))),
    ),
    "remainder": Operation(_remainder, lambda f, a, b: (1, ((f - a) / b).then("rint")), 40),
    "floor": Operation("floor", None),
    "rint": Operation("rint", None, parity=ODD),
    "less": _truth(lambda a, b: a < b),
    "less_equal": _truth(lambda a, b: a <= b),
    "equal": _truth(lambda a, b: a.equals(b)),
    "not_equal": _truth(lambda a, b: a.differs(b)),
    "logical_and": _truth(lambda a, b: a.differs(0) & b.differs(0)),
    "logical_or": _truth(lambda a, b: a.differs(0) | b.differs(0)),
    # Its operand, without a derivative.
    "frozen": Operation(lambda a: a, None, by_numpy=np.positive),
    # These appear only in derived graphs.
    "log_gamma_slope": Operation("digamma", None),
    "wofz_slope_real": Operation("wofz_slope_real", None),
    "wofz_slope_imag": Operation("wofz_slope_imag", None),
    **{
        name: Operation(name, None)
        for name in ("trigamma", "psi_real", "psi_imag", "gamma_fraction_slope", "beta_fraction_slope")
    },
    "bessel_k_log_slope": Operation("bessel_k_log_slope", None),
    "finite_part": Operation(lambda a: (abs(a) < math.inf).select(a, 0), None),
    "fused_multiply_add": Operation(lambda a, b, c: a.exact_fma(b, c), None),
}
# Those that are recorded as they are called. For the others, `functions` may choose a quicker formula.
PRIMITIVES = frozenset(OPERATIONS) - {"power", *EXACT_FORMS.values()}


def numpy_function(operation: str) -> Any:
    """A traced operation, as NumPy or SciPy computes it."""
    if operation in OPERATIONS and OPERATIONS[operation].by_numpy:
        return OPERATIONS[operation].by_numpy
    if hasattr(np, operation) and operation not in SLOPES:
        return getattr(np, operation)
    import scipy.special

    name, _, part = operation.rpartition("_")
    if name in OUTPUTS:
        return lambda a: getattr(scipy.special, name)(a)[int(part)]
    if name == "lambertw":
        return lambda a, branch: scipy.special.lambertw(a, np.asarray(branch, int)).real
    if part in ("real", "imag"):
        return lambda a, b: getattr(getattr(scipy.special, name)(a + 1j * b), part)
    return getattr(scipy.special, operation)
