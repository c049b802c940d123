"""Write ``fastfit/compiler/coefficients.py``: ``python tools/coefficients.py``."""

from pathlib import Path

import mpmath as mp

from fastfit.compiler.special_math import HANKEL_FROM, POLE

mp.mp.dps = 60
TINY = mp.mpf(10) ** -12


def atanh_tail(z):
    s = mp.sqrt(z)
    return (2 * mp.atanh(s) - 2 * s - 2 * s**3 / 3) / s**5


def scaled_erfc(t):
    x = 4 * (1 + t) / (1 - t)
    return (1 + 2 * x) * mp.exp(x * x) * mp.erfc(x)


def of_root(function):
    return lambda z: function(mp.sqrt(z))


def bessel_tail(order):
    """Of the series of J(x)/x**order, after its first term, over x²."""
    return lambda t: -mp.hyper([1], [2, order + 2], -(HANKEL_FROM**2) * (t + 1) / 8) / (4 * 2**order * (order + 1))


def hankel(order, odd):
    def term(t):
        x = HANKEL_FROM / mp.sqrt((t + 1) / 2)
        both = mp.hankel1(order, x) * mp.sqrt(mp.pi * x / 2) * mp.expj((2 * order + 1) * mp.pi / 4 - x)
        return x * both.imag if odd else both.real

    return term


NEAR, FAR = f"in 2(x/{HANKEL_FROM:g})² - 1", f"of Hankel's expansion, in 2({HANKEL_FROM:g}/x)² - 1"
TABLES = {
    "EXP": ("(exp(r) - 1 - r)/r² for |r| ≤ ln(2)/2", lambda r: mp.hyp1f1(1, 3, r) / 2, (-0.3466, 0.3466), 10),
    "LOG": ("(2 atanh(s) - 2s - 2s³/3)/s⁵ in s², for |s| ≤ 0.1716", atanh_tail, (TINY, 0.02945), 8),
    "SIN": ("(sin(r) - r)/r³ in r², for |r| ≤ π/4", of_root(lambda r: (mp.sin(r) - r) / r**3), (TINY, 0.618), 6),
    "COS": (
        "(cos(r) - 1 + r²/2)/r⁴ in r², for |r| ≤ π/4",
        of_root(lambda r: (mp.cos(r) - 1 + r * r / 2) / r**4),
        (TINY, 0.618),
        6,
    ),
    "ARCTAN": (
        "(atan(r) - r)/r³ in r², for |r| ≤ 1/2",
        of_root(lambda r: (mp.atan(r) - r) / r**3),
        (TINY, 0.25),
        13,
    ),
    "ERF": ("erf(x)/x - 1 in x², for |x| ≤ 1", of_root(lambda x: mp.erf(x) / x - 1), (TINY, 1), 13),
    "ERFCX": ("(1 + 2x) exp(x²) erfc(x) in (x - 4)/(x + 4), for x ≥ 0", scaled_erfc, (-1, 1 - TINY), 25),
    "J0": (f"(J₀(x) - 1)/x² {NEAR}", bessel_tail(0), (-1, 1), 12),
    "J1": (f"(J₁(x)/x - 1/2)/x² {NEAR}", bessel_tail(1), (-1, 1), 12),
    **{f"P{order}": (f"P({order}, x) {FAR}", hankel(order, False), (-1, 1), 17) for order in (0, 1)},
    **{f"Q{order}": (f"x Q({order}, x) {FAR}", hankel(order, True), (-1, 1), 17) for order in (0, 1)},
}


def faddeeva_series(terms, samples=512):
    """The Taylor coefficients, from the values on the unit circle."""
    pole, points = mp.mpf(POLE), [mp.expjpi((2 * k + 1) / mp.mpf(samples)) for k in range(samples)]

    def rest(point):
        u = (point + 1) / (2 * pole)
        z = 1j * (1 / u - pole)
        return (mp.exp(-z * z) * mp.erfc(-1j * z) - (u + pole * u * u) / mp.sqrt(mp.pi)) / u**3

    values = [rest(point) for point in points]
    return [mp.fdot(values, [point**-n for point in points]).real / samples for n in range(terms)]


SERIES = {
    name: (meaning, mp.chebyfit(function, interval, terms, asc=True))
    for name, (meaning, function, interval, terms) in TABLES.items()
}
SERIES["FADDEEVA"] = ("(w(z) - (u + L u²)/√π)/u³ in 2Lu - 1, with u = 1/(L - iz), for Im z ≥ 0", faddeeva_series(40))

lines = ['"""Polynomial approximations in ascending powers, written by ``tools/coefficients.py``."""']
for name, (meaning, series) in SERIES.items():
    lines += ["", f"# {meaning}", f"{name} = ("]
    lines += [f"    {float(c)!r}," for c in series]
    lines += [")"]
(Path(__file__).parents[1] / "fastfit/compiler/coefficients.py").write_text("\n".join(lines) + "\n", "utf-8")
