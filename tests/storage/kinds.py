"""A fit of each kind that can be saved. Each gives its result, the model for `load`, and new x."""

import math
import warnings
from functools import cache

import numpy as np
import pandas as pd

import fastfit as ff

decay, hill = ff.models.decay, ff.models.hill
X, GRID = np.linspace(0, 5, 24), np.linspace(0.1, 6, 7)
NOISE = np.random.default_rng(0).normal(size=(4, 24))
Y = decay(X, 9, 0.8, 1) + 0.2 * NOISE[0]
SPOILT = Y + 6 * (np.arange(24) % 7 == 3)
DOSES = np.geomspace(0.5, 100, 8)
RESPONSES = np.array([31, 48, 58, 80, 84, 101, 93, 104.0])
KERNEL = np.exp(-X) / 3


def impedance(f, r, tau):
    return r / (1 + 1j * f * tau)


def plain(x, a, b):
    return np.array([a * math.fsum([math.exp(-b * t), 0.1]) for t in x.tolist()])


def named(x, **p):
    return p["top"] * np.exp(-p["rate"] * x)


def convolved(x, a, b):
    return np.convolve(a * np.exp(-b * x), KERNEL)[:24]


def rise(t, n, k):
    return n * (1 - np.exp(-k * t)) + 1


def fall(t, a, b, c):
    return a * np.exp(-b * t) + c


def of_decay(y=Y, verb=ff.fit, **options):
    return lambda: (verb(decay, X, y, (8, 1, 1), **options), decay, GRID)


def of(model, x, y, new, p0=None, **options):
    return lambda: (ff.fit(model, x, y, p0, **options), model, new)


def parts():
    model = ff.Model(ff.models.gaussian_peak, "a") + ff.models.line
    return ff.fit(model, X, model(X, 5, 2, 1, 1, 0.2) + 0.1 * NOISE[1]), model, GRID


def regression():
    table = pd.DataFrame({"rain": X, "sun %": np.cos(X)})
    return ff.fit(ff.models.linear(), table, Y), ff.models.linear(), table.iloc[::5, ::-1] + 0.1


def joint():
    terms = {
        "fall": ff.Term(fall, X, Y),
        ("rise", 2): ff.Term(rise, X, np.round(rise(X, 60, 0.4) + 3 * NOISE[1] * X / 5), loss="poisson"),
    }
    return ff.fit_joint(terms, tied={"k": lambda b: b / 2}), terms, GRID


def global_row():
    return ff.fit_many(decay, X, Y + NOISE[1:], (8, 1, 1), shared=["b"])[1], decay, GRID


YEARS = 1990 + 6 * X
KINDS = {
    "scatter": of_decay(),
    "sigma": of_decay(sigma=0.2, fixed={"c": 1.0}),
    "uneven sigma": of_decay(sigma=0.1 + X / 20, absolute_sigma=False),
    "covariance": of_decay(sigma=0.03 * np.eye(24) + 0.01),
    "gaps": of_decay(np.ma.array(np.where(X > 4.5, np.nan, Y), mask=X == 0), nan_policy="omit"),
    "bounds": of_decay(bounds={"c": (0.95, 1.02)}),
    "ties": of_decay(tied={"c": lambda a: a**2 / 81}),
    "priors": of_decay(priors={"b": (0.7, 0.03)}),
    "ridge": of_decay(ridge=0.01, penalize=["c"]),
    "counts": of_decay(np.round(3 * Y), loss="poisson"),
    "empty bins": of(decay, X, np.round(decay(X, 9, 1.8, 0)), GRID, (8, 1, 1), loss="poisson"),
    "huber": of_decay(SPOILT, loss="huber"),
    "absolute": of_decay(SPOILT, loss="absolute"),
    "mm": of_decay(SPOILT, loss="mm"),
    "quantile": of_decay(loss="quantile", quantile=0.7),
    "ransac": of_decay(SPOILT, ff.ransac),
    "sigma_x": of_decay(sigma=0.05, sigma_x=0.25),
    "edge of domain": of(hill, DOSES, RESPONSES, DOSES * 1.1, (0, 100, 1, 1)),
    "complex": of(impedance, X, impedance(X, 5, 0.7) + 0.05 * (NOISE[0] + 1j * NOISE[1]), GRID, (4, 1), sigma=0.05),
    "line": of(ff.models.line, X, Y, GRID),
    "ill-conditioned": of(ff.models.polynomial(7), YEARS, Y, 1990 + 5 * GRID),
    "constrained powers": of(ff.models.polynomial(5), YEARS, Y, 1990 + 5 * GRID, bounds={"c5": (0, None)}),
    "plain Python": of(plain, X, Y, GRID, (8, 1)),
    "keywords": of(named, X, Y, GRID, {"top": 8, "rate": 1}),
    "captured array": of(convolved, X, convolved(X, 9, 0.8) + 0.1 * NOISE[2], X, (8, 1)),
    "parts": parts,
    "regression": regression,
    "joint": joint,
    "global row": global_row,
}


@cache
def fitted(kind):
    with warnings.catch_warnings(action="ignore", category=ff.FitWarning):
        return KINDS[kind]()


def findings(result, new):
    """All that a loaded result must give again."""
    found = {"params": result.params, "stderr": result.stderr, "cov": result.cov, "corr": result.corr}
    found |= {f"interval {level}": result.interval(level) for level in (0.6827, 0.95)}
    found["derived"] = np.array(result.derived(lambda *params: params[0] * params[1]))
    for place, each in enumerate(result.terms.values() if hasattr(result, "terms") else [result]):
        if new is not None:
            found |= {f"curve {place}": each.predict(new), f"band {place}": np.array(each.band(new, 0.9))}
    return found


def assert_same(found, expected):
    for name, values in found.items():
        exact = not name.startswith(("curve", "band", "derived"))
        np.testing.assert_allclose(values, expected[name], rtol=0 if exact else 1e-7, atol=0, err_msg=name)
