"""The grid's models, and their data."""

import numpy as np
import statsmodels.api as sm
from scipy.integrate import odeint
from scipy.special import erfc, gammainc, voigt_profile

from benchmarks.problems import foreign, regression

NOISE = 0.05


def lines(x, *p):
    return sum(p[k] / (1 + ((x - p[k + 1]) / p[k + 2]) ** 2) for k in range(0, 48, 3)) + p[48] + p[49] * x


def harmonics(x, w, c, *p):
    return c + sum(p[k] * np.sin((k // 2 + 1) * w * x + p[k + 1]) for k in range(0, len(p), 2))


def tailed_peak(x, a, mu, s, rate, c):
    return a * np.exp(rate * (mu - x + 0.5 * rate * s * s)) * erfc((mu + rate * s * s - x) / (s * 2**0.5)) + c


def accumulated(x, a, k, c):
    return np.cumsum(foreign(a * np.exp(-k * x))) * (10 / len(x)) + c


MODELS = {
    "Arrhenius": (lambda x, a, e: a * np.exp(-e / x) + 1, (4, 2)),
    "Langmuir": (lambda x, q, k: q * k * x / (1 + k * x) + 1, (3, 0.6)),
    "stretched": (lambda x, a, tau, beta: a * np.exp(-((x / tau) ** beta)) + 1, (4, 3, 0.7)),
    "Gompertz": (lambda x, a, b, k, c: a * np.exp(-b * np.exp(-k * x)) + c, (4, 5, 0.6, 1)),
    "Voigt": (lambda x, a, mu, s, g, c: a * voigt_profile(x - mu, s, g) + c, (12, 5, 0.8, 0.5, 1)),
    "tailed peak": (tailed_peak, (4, 3, 0.8, 0.5, 1)),
    "harmonics": (harmonics, (1.1, 5, *np.c_[1.5 / np.arange(1, 6), np.linspace(0.5, 2, 5)].ravel())),
    "16 lines": (lines, (*np.c_[np.full(16, 2), np.linspace(0.5, 9.5, 16), np.full(16, 0.15)].ravel(), 1, 0.1)),
    "uncompiled": (accumulated, (2, 0.4, 1)),
}


def clamped(x, top, rate, lag):
    if rate < 0:
        raise ValueError("the rate must not be negative")
    y = np.zeros(len(x))
    y[x > lag] = top * gammainc(2.0, max(rate, 1e-9) * (x[x > lag] - lag))
    return y + 1


def washed_out(x, a, k, c):
    return a * np.convolve(np.exp(-k * x), np.exp(-((x - 2) ** 2)))[: len(x)] * (x[1] - x[0]) + c


def grown(x, first, rate, most):
    return odeint(lambda n, t: rate * n * (1 - n / most), first, np.r_[0, x], rtol=1e-9, atol=1e-9)[1:, 0]


INVOLVED_MODELS = {
    "branches": (clamped, (4, 0.9, 1.7)),
    "convolution": (washed_out, (3, 0.5, 1)),
    "equation": (grown, (0.5, 0.9, 5)),
}


class Points:
    noise = NOISE

    def __init__(self, name, points):
        self.f, true = (MODELS | INVOLVED_MODELS)[name]
        self.rng, self.x = np.random.default_rng(points), np.linspace(0.2, 10, points)
        self.clean = self.f(self.x, *true)
        self.y, self.sigma = self.clean + self.rng.normal(0, NOISE, points), np.full(points, NOISE)
        self.p0 = tuple((np.array(true) * (1.1 if len(true) < 9 else 1.004)).tolist())
        self.compiles = name != "uncompiled"

    def rows(self, number):
        """The first is y."""
        return np.vstack([self.y, self.clean + self.rng.normal(0, NOISE, (number - 1, len(self.x)))])

    @staticmethod
    def parameters(name):
        return len((MODELS | INVOLVED_MODELS)[name][1])

    def curve(self, params):
        return self.f(self.x, *params)


class Design:
    noise = 3**0.5

    def __init__(self, columns, points):
        self.x, self.y = regression(points, columns, heavy_tails=True)
        self.with_constant = sm.add_constant(self.x)
        self.clean = self.curve(np.linalg.lstsq(self.with_constant, self.y)[0])

    def curve(self, params):
        return self.with_constant @ params

    @staticmethod
    def parameters(columns):
        return columns + 1
