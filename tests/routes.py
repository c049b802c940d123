"""Ways to send one fit down each of the library's routes, and the data that several tests share."""

import functools

import numpy as np

X = np.linspace(0.1, 4, 30)
NOISE = 0.01 * np.cos(2.4 * np.arange(30))
START = (2.0, 1.0, 0.1)


def decay(x, a, b, c):
    return a * np.exp(-b * x) + c


Y = decay(X, 2.5, 1.3, 0.5) + NOISE


def opaque(parameter):
    """The same number. A model that calls this cannot be compiled, because it uses a parameter as a key."""
    hash(parameter)
    return parameter


def plain(model):
    """The same model, which cannot be compiled."""

    @functools.wraps(model)
    def keyed(x, *params):
        return model(x, opaque(params[0]), *params[1:])

    return keyed


def by_scipy(model, x, y, p0, **options):
    """SciPy's parameters and covariance, converged as far as it can."""
    from scipy.optimize import curve_fit

    options = {"method": "trf", "jac": "3-point", "x_scale": "jac"} | options
    return curve_fit(model, x, y, p0, ftol=1e-15, xtol=1e-15, gtol=1e-15, **options)


def circuit(f, series, transfer, tau):
    return series + transfer / (1 + 2j * np.pi * f * tau)


FREQUENCIES, GUESS = np.geomspace(1, 1e5, 30), (8.0, 80.0, 2e-3)
SPECTRUM = circuit(FREQUENCIES, 10, 100, 1e-3) + 30 * (NOISE + 1j * NOISE[::-1])


def stacked(model):
    """A complex model as SciPy must be given it."""
    return lambda x, *params: np.concatenate([model(x, *params).real, model(x, *params).imag])
