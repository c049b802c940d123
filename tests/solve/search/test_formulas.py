"""With no start, random problems in random units reach a χ² no worse than that of their true parameters."""

import numpy as np
import pytest
from numpy import cos, exp, log, pi, sin, sqrt
from scipy.special import erf, erfc

import fastfit as ff
from fastfit import models

RUNS = 20
H, C, K = 6.626e-34, 2.998e8, 1.381e-23


def peaks(x, a, b, c, d, e, f, g, h, i, j, k, m, level):
    parts = ((a, b, c), (d, e, f), (g, h, i), (j, k, m))
    return level + sum(height / (1 + ((x - center) / width) ** 2) for height, center, width in parts)


def tailed(x, a, m, s, k):
    return a * k / 2 * exp(k / 2 * (2 * m + k * s * s - 2 * x)) * erfc((m + k * s * s - x) / (sqrt(2) * s))


# A parameter is an expression in the spans X and Y, the origin o, a draw u(low, high) and a random sign s.
ONE_PREDICTOR = {
    "line": (models.line, "Y - Y/X*o, Y/X"),
    "polynomial": (models.polynomial(3), "Y, s*Y/X, u(1, 3)*Y/X**2, -Y/X**3"),
    "exponential": (models.exponential, "Y, s*u(0.5, 8)/X"),
    "decay": (models.decay, "s*Y, u(1, 20)/X, Y*u(0.1, 1e3)"),
    "power_law": (models.power_law, "Y, s*u(0.3, 2)"),
    "logistic": (models.logistic, "Y, s*u(5, 60)/X, o + X*u(0.2, 0.8)"),
    "gaussian": (models.gaussian, "s*Y, o + X*u(0.1, 0.9), X*u(0.02, 0.25), Y*u(0.1, 1e3)"),
    "lorentzian": (models.lorentzian, "s*Y, o + X*u(0.1, 0.9), X*u(0.02, 0.25), -Y*u(0.1, 1e3)"),
    "sine": (models.sine, "Y, u(0.7, 20)/X, s*u(0.1, 3), Y + 0*o"),
    "michaelis_menten": (models.michaelis_menten, "Y, X*u(0.02, 1.5)"),
    "hill": (models.hill, "Y, Y + s*Y, X*u(0.05, 0.6), u(0.7, 5)"),
    "rational": (lambda x, a, b, c, d: (a + b * x) / (1 + c * x + d * x**2), "s*Y, 5*Y/X, u(0.1, 4)/X, u(3, 30)/X**2"),
    "damped": (lambda x, a, t, w, p: a * exp(-x / t) * cos(w * x + p), "Y, X*u(0.2, 2), u(9, 70)/X, s*u(0.1, 3)"),
    "two decays": (lambda x, a, t, b, v: a * exp(-x / t) + b * exp(-x / v), "Y, X*u(0.03, 0.1), Y, X*u(0.4, 1)"),
    "pseudo-Voigt": (
        lambda x, a, m, w, e: a * (e / (1 + ((x - m) / w) ** 2) + (1 - e) * exp(-log(2) * ((x - m) / w) ** 2)),
        "Y, o + X*u(0.2, 0.8), X*u(0.03, 0.15), u(0.2, 0.9)",
    ),
    "skewed": (
        lambda x, a, m, w, k: a * exp(-((x - m) ** 2) / (2 * w * w)) * (1 + erf(k * (x - m) / w)),
        "Y, o + X*u(0.3, 0.7), X*u(0.05, 0.2), s*u(1, 4)",
    ),
    "tailed": (tailed, "Y*X, o + X*u(0.2, 0.5), X*u(0.02, 0.08), u(4, 15)/X"),
    "four peaks": (
        peaks,
        "*[v for i in range(4) for v in (Y*u(0.4, 2), o + X*(i + u(0.3, 0.7))/4, X*u(0.02, 0.05))], Y",
    ),
    "chirp": (lambda x, a, f, k, p: a * cos((f + k * x) * x + p), "Y, u(6, 36)/X, u(3, 30)/X**2, s*u(0.1, 3)"),
    "hinge": (lambda x, a, k, c: c + a * np.maximum(x - k, 0), "s*Y/X, o + X*u(0.2, 0.8), Y"),
    "broken power": (
        lambda x, a, k, b, c: a * np.where(x < k, (x / k) ** b, (x / k) ** c),
        "Y, X*u(0.2, 0.6), u(0.5, 2), -u(0.5, 2)",
    ),
    "Planck": (lambda x, a, t: a * H * C**2 / x**5 / (exp(H * C / (x * K * t)) - 1), "Y, 2.9e-3/X/u(0.15, 0.5)"),
    "Fermi": (lambda x, a, e, t: a / (exp((x - e) / (K * t)) + 1), "Y, o + X*u(0.2, 0.8), X*u(0.02, 0.1)/1.381e-23"),
    "low-pass": (lambda x, r, c: r / sqrt(1 + (2 * pi * x * r * c) ** 2), "Y, u(0.5, 5)/X/Y"),
}
TWO_PREDICTORS = {
    "gaussian_2d": (models.gaussian_2d, "s*Y, o + X*u(0.3, 0.7), o + X*u(0.3, 0.7), X*u(0.1, 0.3), X*u(0.1, 0.3), Y"),
    "inhibition": (lambda x, v, k, j: v * x[0] / (k * (1 + x[1] / j) + x[0]), "Y, X*u(0.05, 0.4), X*u(0.1, 0.5)"),
    "plane wave": (lambda x, a, k, m, p: a * sin(k * x[0] + m * x[1] + p), "Y, u(6, 24)/X, s*u(6, 24)/X, u(0.1, 3)"),
}
FORMULAS = ONE_PREDICTOR | TWO_PREDICTORS


@pytest.mark.filterwarnings("ignore:overflow")
@pytest.mark.parametrize("name", FORMULAS)
def test_the_search_does_as_well_as_the_truth(name):
    (model, draw), rng = FORMULAS[name], np.random.default_rng(0)

    def between(low, high):
        return exp(rng.uniform(log(low), log(high)))

    for run in range(RUNS):
        span, points = between(1e-9, 1e9), rng.choice([100, 250, 1000])
        origin = span * between(0.1, 1e5) * (run % 2) * ("o" in draw.replace("for", ""))
        scales = {"X": span, "Y": between(1e-12, 1e12), "o": origin, "u": between, "s": rng.choice([-1, 1])}
        x = origin + span * (np.linspace(0.01, 1, points) if run % 3 else rng.uniform(0.01, 1, points))
        x = (x, origin + span * rng.uniform(0.01, 1, points)) if name in TWO_PREDICTORS else x
        clean = model(x, *eval(f"[{draw}]", scales))
        noise = rng.normal(size=points) * np.ptp(clean) * between(0.003, 0.04)
        assert ff.fit(model, x, clean + noise).rss <= noise @ noise * (1 + 1e-6), run
