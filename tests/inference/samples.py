"""Small seeded problems for the tests of errors, results and views."""

import numpy as np

import fastfit as ff
from tests.routes import opaque

TRUTH = (3.0, 1.0, 0.5)
EXACTLY_ONE_SIGMA = 0.6826894921370859


def decay(x, a, b, c):
    return a * np.exp(-b * x) + c


def plain_decay(x, a, b, c):
    """It cannot be compiled."""
    return decay(x, a, b, c) if opaque(a) > -1e300 else x


def decay_data(points=30, noise=0.1, end=4.0, seed=0):
    x = np.linspace(0, end, points)
    return x, decay(x, *TRUTH) + noise * np.random.default_rng(seed).normal(size=points)


def decay_fit(points=30, model=decay, **options):
    return ff.fit(model, *decay_data(points), TRUTH, **options)


def neighbour_covariance(points):
    return 0.01 * 0.5 ** abs(np.subtract.outer(np.arange(points), np.arange(points)))
