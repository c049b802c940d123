"""The models and data that the benchmarks fit. Each model is a plain function, as a user would write it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

NOISE = 0.1


def gaussian(x, a, mu, s, c):
    return a * np.exp(-0.5 * ((x - mu) / s) ** 2) + c


def gaussian_jacobian(x, a, mu, s, c):
    z = (x - mu) / s
    bell = np.exp(-0.5 * z**2)
    slope = a / s * bell * z
    return np.array([bell, slope, slope * z, np.ones_like(x)]).T


def decay(x, a, b, c):
    return a * np.exp(-b * x) + c


def lorentzian(x, a, mu, g, c):
    return a / (1 + ((x - mu) / g) ** 2) + c


def ringdown(x, a, tau, w, phase):
    return a * np.exp(-x / tau) * np.cos(w * x + phase)


def power_law(x, a, b, c):
    return a * x**b + c


def peaks(x, *p):
    y = np.zeros_like(x) + p[-1]
    for a, mu, s in zip(p[0:-1:3], p[1::3], p[2::3], strict=True):
        y += a * np.exp(-0.5 * ((x - mu) / s) ** 2)
    return y


def foreign(values):
    """As they come back from a library in C, through which nothing can be traced."""
    return np.frombuffer(np.asarray(values).tobytes())


def blurred(x, a, mu, s, c):
    return np.convolve(foreign(gaussian(x, a, mu, s, 0)), np.hanning(7) / 3, "same") + c


class Case(NamedTuple):
    model: Callable
    true: tuple
    start: tuple
    span: tuple

    def data(self, points, rows=()):
        x = np.linspace(*self.span, points)
        return x, self.model(x, *self.true) + np.random.default_rng(points).normal(0, NOISE, (*rows, points))


CASES = {
    "gaussian": Case(gaussian, (3, 0, 1, 1), (2.5, 0.3, 1.3, 0.8), (-5, 5)),
    "decay": Case(decay, (3, 0.8, 1), (2.5, 1.0, 0.8), (0, 6)),
    "lorentzian": Case(lorentzian, (3, 0, 1, 1), (2.5, 0.3, 1.3, 0.8), (-5, 5)),
    "ringdown": Case(ringdown, (3, 4, 2.5, 0.5), (2.5, 3.0, 2.4, 0.3), (0, 10)),
    "power law": Case(power_law, (2, 0.6, 1), (1.5, 0.8, 0.5), (0.1, 10)),
    "four peaks": Case(
        peaks,
        (3, -3, 0.5, 2, -1, 0.4, 4, 1, 0.6, 1.5, 3.2, 0.5, 1),
        (2.5, -2.8, 0.6, 2.4, -1.2, 0.5, 3.5, 1.2, 0.5, 1.2, 3.0, 0.6, 0.8),
        (-5, 5),
    ),
    "convolution": Case(blurred, (3, 0, 1, 1), (2.5, 0.3, 1.3, 0.8), (-5, 5)),
}


def regression(points, columns, heavy_tails=False):
    """A design, of whose columns about half have no effect, and its response."""
    rng = np.random.default_rng(columns)
    design = rng.normal(size=(points, columns))
    noise = rng.standard_t(3, points) if heavy_tails else rng.normal(size=points)
    return design, 3 + design @ (rng.normal(size=columns) * (np.arange(columns) % 2 == 0)) + noise


def contaminated(y, share):
    """y with that share of its points replaced by values from anywhere near its range."""
    rng = np.random.default_rng(1)
    return np.where(rng.random(len(y)) < share, rng.uniform(y.min() - 5, y.max() + 5, len(y)), y)
