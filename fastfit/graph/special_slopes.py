"""The derivatives of the special functions that SciPy's own compiled code computes. The formulas are in the DLMF.

To add one of `scipy.special.cython_special`, add a row: from the result and the operands, the derivative by each.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from .nodes import Node

ROOT_PI = math.sqrt(math.pi)
# Where no formula is known: central differences of the sixth order, which keep about eleven digits at this step.
STENCIL, STEP = {1: 3 / 4, 2: -3 / 20, 3: 1 / 60}, 2.0**-8
SMALL_MODULUS = 1e-5  # below which the formula for an incomplete elliptic integral cancels, and its series serves
# Those with several values. Each value is an operation of its own, such as ``sici_0``.
OUTPUTS = {"sici": 2, "shichi": 2, "fresnel": 2, "airy": 4}


def _by_differences(f: Node, which: int, step: Any = STEP) -> Node:
    def moved(steps: int) -> Node:
        operands = list(f.operands)
        operands[which] += steps * step
        return f.graph.apply(f.operation, *operands)

    terms = [(moved(steps) - moved(-steps)) * weight for steps, weight in STENCIL.items()]
    return sum(terms[1:], terms[0]) / step


def _before_pole(f: Node, which: int) -> Node:
    """By an operand at whose zero the function has a pole."""
    return _by_differences(f, which, f.operands[which].then("absolute").then("minimum", 1) * STEP)


def _unless_zero(x: Node, at_zero: Any, elsewhere: Node) -> Node:
    return x.then("equal", 0).then("where", at_zero, elsewhere)


def _signed(x: Node, value: Node) -> Node:
    return x.then("less", 0).then("where", -value, value)


def _psi(x: Node) -> Node:
    return x.then("log_gamma_slope")


def _times_log(factor: Node, x: Node) -> Node:
    return _unless_zero(factor, 0, factor * x.then("log"))


def _bessel(sign: int, f: Node, order: Node, x: Node) -> tuple[Node, Node]:
    slope = order / x * f + sign * (order + 1).then(f.operation, x)
    return _by_differences(f, 0), _unless_zero(x, 0.5 * order.then("equal", 1), slope)


def _scaled_bessel_i(f: Node, order: Node, x: Node) -> tuple[Node, Node]:
    by_order, by_x = _bessel(1, f, order, x)
    return by_order, by_x - _signed(x, f)


def _bessel_k(scaled: bool, f: Node, order: Node, x: Node) -> tuple[Node, Node]:
    slope = -(order - 1).then(f.operation, x) - order / x * f
    return f * order.then("bessel_k_log_slope", x), slope + f if scaled else slope


def _struve(f: Node, order: Node, x: Node) -> tuple[Node, Node]:
    return _by_differences(f, 0), (order - 1).then(f.operation, x) - order / x * f


def _exponential_integral(f: Node, order: Node, x: Node) -> tuple[None, Node]:
    return None, order.then("less", 1).then("where", -f * (1 + 1 / x), -(order - 1).then("expn", x))


def _incomplete_gamma(lower: Node, upper: Node, a: Node, x: Node) -> tuple[Node, Node]:
    """Of the lower function. That by the shape comes from the continued fraction of the nearer tail."""
    below = x.then("less", a + 1)
    relative = x.then("log") - _psi(a) - a.then("gamma_fraction_slope", x, below)
    return below.then("where", lower, -upper) * relative, (_times_log(a - 1, x) - x - a.then("gammaln")).then("exp")


def _incomplete_beta(lower: Node, upper: Node, a: Node, b: Node, x: Node) -> tuple[Node, Node, Node]:
    """Likewise. Beyond the mean the fraction is that of I(b, a, 1 - x)."""
    below = x.then("less", (a + 1) / (a + b + 2))
    first, second, near = (below.then("where", *pair) for pair in ((a, b), (b, a), (x, 1 - x)))
    tail, both = below.then("where", lower, -upper), _psi(a + b)
    by_a = x.then("log") - _psi(a) + both - first.then("beta_fraction_slope", second, near, below)
    by_b = (-x).then("log1p") - _psi(b) + both - first.then("beta_fraction_slope", second, near, 1 - below)
    return tail * by_a, tail * by_b, (_times_log(a - 1, x) + _times_log(b - 1, 1 - x) - a.then("betaln", b)).then("exp")


def _negated(slopes: tuple[Node, ...]) -> tuple[Node, ...]:
    return tuple(-slope for slope in slopes)


def _inverted(slopes: tuple[Node, ...]) -> tuple[Node, ...]:
    """Those of the inverse in the last operand."""
    return *(-slope / slopes[-1] for slope in slopes[:-1]), 1 / slopes[-1]


def _elliptic(first_kind: bool, f: Node, angle: Node, m: Node) -> tuple[Node, Node]:
    sine, cosine = angle.then("sin"), angle.then("cos")
    root, small = (1 - m * sine * sine).then("sqrt"), m.then("absolute").then("less", SMALL_MODULUS)
    squares = (angle - sine * cosine) / 2  # the integrals of sin² and of sin⁴
    fourths = (3 * squares - sine * sine * sine * cosine) / 4
    if first_kind:
        slope = ((angle.then("ellipeinc", m) / m - sine * cosine / root) / (1 - m) - f / m) / 2
        return 1 / root, small.then("where", squares / 2 + 0.75 * m * fourths, slope)
    return root, small.then("where", -squares / 2 - m * fourths / 4, (f - angle.then("ellipkinc", m)) / (2 * m))


def _carlson(f: Node, y: Any, z: Any) -> Node:
    """R_D(0, y, z)/6, in which the derivatives of the complete elliptic integrals do not cancel."""
    return f.graph.apply("elliprd", 0, y, z) / 6


def _owen(f: Node, h: Node, a: Node) -> tuple[Node, Node]:
    by_h = (-0.5 * h * h).then("exp") * (a * h * math.sqrt(0.5)).then("erf") / -math.sqrt(8 * math.pi)
    return by_h, (-0.5 * h * h * (1 + a * a)).then("exp") / (2 * math.pi * (1 + a * a))


def _hypergeometric(above: int, f: Node, *operands: Node) -> tuple[Node, ...]:
    """The first parameters are those above the line in its series, and one is below."""
    *parameters, x = operands
    raised = f.graph.apply(f.operation, *(each + 1 for each in parameters), x)
    by_x = math.prod(parameters[:above], start=raised) / parameters[above]
    return *(_by_differences(f, which) for which in range(above)), _before_pole(f, above), by_x


def _tricomi(f: Node, a: Node, b: Node, x: Node) -> tuple[Node, Node, Node]:
    return _by_differences(f, 0), _by_differences(f, 1), -a * (a + 1).then("hyperu", b + 1, x)


SLOPES: dict[str, Callable[..., tuple[Any, ...]]] = {
    # The error function's kin
    "dawsn": lambda f, x: (1 - 2 * x * f,),
    "erfi": lambda f, x: (2 / ROOT_PI * (x * x).then("exp"),),
    "erfinv": lambda f, x: (ROOT_PI / 2 * (f * f).then("exp"),),
    "erfcinv": lambda f, x: (-ROOT_PI / 2 * (f * f).then("exp"),),
    "ndtri": lambda f, x: (math.sqrt(2 * math.pi) * (0.5 * f * f).then("exp"),),
    "owens_t": _owen,
    "fresnel_0": lambda f, x: ((math.pi / 2 * x * x).then("sin"),),
    "fresnel_1": lambda f, x: ((math.pi / 2 * x * x).then("cos"),),
    # Exponential integrals
    "expi": lambda f, x: (x.then("exp") / x,),
    "exp1": lambda f, x: (-(-x).then("exp") / x,),
    "expn": _exponential_integral,
    "sici_0": lambda f, x: (_unless_zero(x, 1, x.then("sin") / x),),
    "sici_1": lambda f, x: (x.then("cos") / x,),
    "shichi_0": lambda f, x: (_unless_zero(x, 1, (x.then("expm1") - (-x).then("expm1")) / (2 * x)),),
    "shichi_1": lambda f, x: ((x.then("exp") + (-x).then("exp")) / (2 * x),),
    "spence": lambda f, x: (_unless_zero(1 - x, -1, x.then("log") / (1 - x)),),
    "wrightomega": lambda f, x: (f / (1 + f),),
    # The gamma function's kin
    "psi": lambda f, x: (x.then("trigamma"),),
    "rgamma": lambda f, x: (_unless_zero(f, (1 - x).then("gamma") * (math.pi * x).then("cos"), -f * _psi(x)),),
    "gammasgn": lambda f, x: (None,),
    "beta": lambda f, a, b: (f * (_psi(a) - _psi(a + b)), f * (_psi(b) - _psi(a + b))),
    "betaln": lambda f, a, b: (_psi(a) - _psi(a + b), _psi(b) - _psi(a + b)),
    "binom": lambda f, n, k: (f * (_psi(n + 1) - _psi(n - k + 1)), f * (_psi(n - k + 1) - _psi(k + 1))),
    "poch": lambda f, z, m: (f * (_psi(z + m) - _psi(z)), f * _psi(z + m)),
    "gammainc": lambda f, a, x: _incomplete_gamma(f, 1 - f, a, x),
    "gammaincc": lambda f, a, x: _negated(_incomplete_gamma(1 - f, f, a, x)),
    "gammaincinv": lambda f, a, p: _inverted(_incomplete_gamma(p, 1 - p, a, f)),
    "gammainccinv": lambda f, a, q: _inverted(_negated(_incomplete_gamma(1 - q, q, a, f))),
    "betainc": lambda f, a, b, x: _incomplete_beta(f, 1 - f, a, b, x),
    "betaincc": lambda f, a, b, x: _negated(_incomplete_beta(1 - f, f, a, b, x)),
    "betaincinv": lambda f, a, b, p: _inverted(_incomplete_beta(p, 1 - p, a, b, f)),
    # Bessel functions and their kin
    "y0": lambda f, x: (-x.then("y1"),),
    "y1": lambda f, x: (x.then("y0") - f / x,),
    "i0": lambda f, x: (x.then("i1"),),
    "i1": lambda f, x: (_unless_zero(x, 0.5, x.then("i0") - f / x),),
    "i0e": lambda f, x: (x.then("i1e") - _signed(x, f),),
    "i1e": lambda f, x: (_unless_zero(x, 0.5, x.then("i0e") - f / x - _signed(x, f)),),
    "k0": lambda f, x: (-x.then("k1"),),
    "k1": lambda f, x: (-x.then("k0") - f / x,),
    "k0e": lambda f, x: (f - x.then("k1e"),),
    "k1e": lambda f, x: (f - x.then("k0e") - f / x,),
    "jv": partial(_bessel, -1),
    "yv": partial(_bessel, -1),
    "iv": partial(_bessel, 1),
    "ive": _scaled_bessel_i,
    "kv": partial(_bessel_k, False),
    "kve": partial(_bessel_k, True),
    "struve": _struve,
    "modstruve": _struve,
    "airy_0": lambda f, x: (x.then("airy_1"),),
    "airy_1": lambda f, x: (x * x.then("airy_0"),),
    "airy_2": lambda f, x: (x.then("airy_3"),),
    "airy_3": lambda f, x: (x * x.then("airy_2"),),
    # Elliptic integrals
    "ellipk": lambda f, m: (_carlson(f, 1, 1 - m),),
    "ellipkm1": lambda f, p: (-_carlson(f, 1, p),),
    "ellipe": lambda f, m: (-_carlson(f, 1 - m, 1),),
    "ellipkinc": partial(_elliptic, True),
    "ellipeinc": partial(_elliptic, False),
    "elliprd": lambda f, *operands: tuple(_before_pole(f, which) for which in range(3)),
    # Hypergeometric functions
    "hyp0f1": partial(_hypergeometric, 0),
    "hyp1f1": partial(_hypergeometric, 1),
    "hyp2f1": partial(_hypergeometric, 2),
    "hyperu": _tricomi,
}
