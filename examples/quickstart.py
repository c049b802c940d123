"""Fit a decay, written exactly as it would be for SciPy."""

import numpy as np

import fastfit as ff


def decay(x, a, b, c):
    return a * np.exp(-b * x) + c


x = np.arange(10)
y = [2.1, 1.2, 0.8, 0.5, 0.3, 0.2, 0.15, 0.1, 0.08, 0.05]

result = ff.fit(decay, x, y, p0=(2, 0.5, 0))
print(result)
