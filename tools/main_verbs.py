"""Runs each of the main verbs once and checks its answer, with no package beyond fastfit's own needs."""

import platform

import numpy as np
from numpy.testing import assert_allclose
from scipy import integrate, special

import fastfit as ff

TRUE, START = (3.0, 0.7, 0.5), (2, 1, 0.3)
decay, rng = ff.models.decay, np.random.default_rng(0)


def data(points, rows=()):
    x = np.linspace(0.1, 6, points)
    return x, decay(x, *TRUE) + rng.normal(0, 0.002, (*rows, points))


def in_a_loop(fitter, x, y):
    import numba

    params = np.array(START, float)
    numba.njit(lambda fitter, x, y, params: fitter.solve(x, y, params))(fitter, x, y, params)
    return params


def with_the_c_library(x, a, b, c):
    return a * special.j0(b * x) * special.gamma(c + 1) + np.cbrt(c * x) + special.j1(c * x) + (b * x) % 9


def by_equation(x, a, b, c):
    return integrate.odeint(lambda u, _: -b * u, a, np.r_[0, x])[1:, 0] + c


x, y = data(60)
long_x, long_y = data(500_000)
CALLS = {
    "fit": lambda: ff.fit(decay, x, y, START).params,
    "curve_fit": lambda: ff.curve_fit(decay, x, y, START, bounds=(0, 9))[0],
    "search": lambda: ff.fit(decay, x, y).params,
    "huber": lambda: ff.fit(decay, x, y, START, loss="huber").params,
    "poisson": lambda: ff.fit(decay, x, np.round(1e4 * y), (2e4, 1, 3e3), loss="poisson").params / (1e4, 1, 1e4),
    "sigma_x": lambda: ff.fit(decay, x, y, START, sigma=0.002, sigma_x=1e-4).params,
    "plain Python": lambda: ff.fit(lambda x, a, b, c: np.frombuffer(decay(x, a, b, c).tobytes()), x, y, START).params,
    "odeint": lambda: ff.fit(by_equation, x, y, START).params,
    "mm": lambda: ff.fit(decay, x, y, START, loss="mm").params,
    "C library": lambda: ff.fit(with_the_c_library, x, with_the_c_library(x, *TRUE), (2.9, 0.71, 0.52)).params,
    "threads": lambda: ff.fit(decay, long_x, long_y.astype(np.float16), START, threads=2).params,
    "fit_many": lambda: ff.fit_many(decay, *data(20, (3000,)), START).params.mean(axis=0),
    "shared": lambda: ff.fit_many(decay, *data(20, (9,)), START, shared=["b"]).params[0],
    "Fitter in @njit": lambda: in_a_loop(ff.Fitter(decay, START), x, y),
    "ransac": lambda: ff.ransac(decay, x, y + 5 * (np.arange(60) % 4 == 0), START).params,
    "profile": lambda: ff.fit(decay, x, y, START).interval(method="profile").mean(axis=1),
    "validation": lambda: ff.cross_validate(decay, x, y, START).result.params,
}


def check(names):
    for name in names:
        assert_allclose(CALLS[name](), TRUE, rtol=0.01, err_msg=name)


if __name__ == "__main__":
    check(CALLS)
    print(ff.fit(decay, x, y, sigma=0.002))
    print(f"All {len(CALLS)} calls are right on {platform.system()} {platform.machine()}")
