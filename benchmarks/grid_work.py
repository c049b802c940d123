"""Each kind of work on a curve as a pair of calls: fastfit's, and the fastest peer's."""

import numpy as np
import pandas as pd
import skimage.measure
from scipy.optimize import curve_fit, least_squares
from scipy.special import xlogy

import fastfit as ff
from benchmarks.grid_models import (
    NOISE,
)
from benchmarks.problems import contaminated


def alike(d, x, y, verb=ff.fit, **options):
    """Both libraries on the very same arguments."""
    return lambda: verb(d.f, x, y, d.p0, **options), lambda: curve_fit(d.f, x, y, d.p0, **options)


def plain(d, **options):
    return lambda: ff.fit(d.f, d.x, d.y, d.p0, **options), lambda: curve_fit(d.f, d.x, d.y, d.p0)


def with_nan(d):
    return alike(d, d.x, np.where(np.arange(len(d.y)) == 3, np.nan, d.y), nan_policy="omit")


def masked(d):
    keep = np.arange(len(d.y)) != 3
    y = np.ma.array(d.y, mask=~keep)
    return lambda: ff.fit(d.f, d.x, y, d.p0), lambda: curve_fit(d.f, d.x[keep], d.y[keep], d.p0)


def predictors(d):
    def model(x, *p):
        return d.f(x[0], *p) * x[1]

    x = (d.x, np.ones(len(d.x)))
    return lambda: ff.fit(model, x, d.y, d.p0), lambda: curve_fit(model, x, d.y, d.p0)


def correlated(d):
    places = np.arange(len(d.x))
    return alike(d, d.x, d.y, sigma=NOISE**2 * 0.3 ** abs(places - places[:, None]))


def fixed(d):
    name, value = ff.fit(d.f, d.x, d.y, d.p0).names[0], d.p0[0] / 1.004
    return (
        lambda: ff.fit(d.f, d.x, d.y, d.p0, fixed={name: value}),
        lambda: np.r_[value, curve_fit(lambda x, *p: d.f(x, value, *p), d.x, d.y, d.p0[1:])[0]],
    )


def from_ones(d):
    return len(d.p0) < 9 and (lambda: ff.curve_fit(d.f, d.x, d.y), lambda: curve_fit(d.f, d.x, d.y))


def biweight(z):
    rest = np.maximum(1 - z, 0)
    return np.array([(1 - rest**3) / 3, rest**2, -2 * rest])


def robust(loss, rho, bend):
    def work(d):
        y = contaminated(d.y, 0.05)
        return (
            lambda: ff.fit(d.f, d.x, y, d.p0, loss=loss),
            lambda: least_squares(lambda p: d.f(d.x, *p) - y, d.p0, loss=rho, f_scale=bend * NOISE),
        )

    return work


def counts(d):
    y = d.rng.poisson(d.clean).astype(float)

    def deviances(p):
        mean = np.maximum(d.f(d.x, *p), 1e-9)
        return np.sign(y - mean) * np.sqrt(abs(xlogy(y, y / mean) - y + mean))

    return len(y) > 10 and (
        lambda: ff.fit(d.f, d.x, y, d.p0, loss="poisson"),
        lambda: least_squares(deviances, d.p0, method="lm"),
    )


def descent(method):
    """No peer has these methods. One written in NumPy would call the model at least once a step."""

    def work(d):
        def ours():
            try:
                return ff.fit(d.f, d.x, d.y, d.p0, method=method, max_iter=100)
            except ff.FitError as error:
                return error.result

        steps = ours().iterations
        return d.compiles and (ours, lambda: len([d.y - d.f(d.x, *d.p0) for _ in range(steps * len(d.p0))]))

    return work


def prepared(d):
    fitter = ff.Fitter(d.f, d.p0)
    return lambda: fitter.fit(d.x, d.y), plain(d)[1]


def in_place(d):
    fitter = ff.Fitter(d.f, d.p0)
    return lambda: (params := np.array(d.p0), fitter.solve(d.x, d.y, params)), plain(d)[1]


def batch(rows, loss="squared"):
    def work(d):
        table = d.rows(rows)
        theirs = {} if loss == "squared" else {"loss": loss, "f_scale": NOISE, "method": "trf"}
        return (
            lambda: ff.fit_many(d.f, d.x, table, d.p0, loss=loss),
            lambda: [curve_fit(d.f, d.x, row, d.p0, **theirs) for row in table],
        )

    return work


def consensus(d):
    class Curve:
        def __init__(self, params):
            self.params = params

        @classmethod
        def from_estimate(cls, x, y):
            return cls(least_squares(lambda p: d.f(x, *p) - y, d.p0, method="lm", max_nfev=100).x)

        def residuals(self, x, y):
            return d.f(x, *self.params) - y

    y, limits = contaminated(d.y, 0.2), {"stop_probability": 0.999, "max_trials": 1000, "rng": 0}
    return (d.compiles and len(d.p0) < 9) and (
        lambda: ff.ransac(d.f, d.x, y, d.p0, threshold=3 * NOISE),
        lambda: skimage.measure.ransac((d.x, y), Curve, len(d.p0), 3 * NOISE, **limits),
    )


def _test_errors(d, folds, of):
    """With the fit of all the points, which a `Validation` holds too."""
    yield curve_fit(d.f, d.x, d.y, d.p0)
    labels = np.random.default_rng(0).permutation(len(d.x)) % of
    for test in (labels == fold for fold in range(folds)):
        params = curve_fit(d.f, d.x[~test], d.y[~test], d.p0)[0]
        residuals = d.y - d.f(d.x, *params)
        yield [np.sqrt(np.mean(residuals[part] ** 2)) for part in (test, ~test)]


def compared(d):
    models = {"first": ff.Fitter(d.f, d.p0), "second": ff.Fitter(d.f, d.p0, bounds=(-50, 50))}
    return lambda: ff.compare(models, d.x, d.y), lambda: [[*_test_errors(d, 5, 5)] for _ in models]


def reported(d):
    def ours():
        result = ff.fit(d.f, d.x, d.y, d.p0)
        return result.params, result.stderr, result.residuals, result.predict(d.x)

    def theirs():
        params, covariance = curve_fit(d.f, d.x, d.y, d.p0)
        return params, np.sqrt(covariance.diagonal()), d.y - d.f(d.x, *params), d.f(d.x, *params)

    return ours, theirs


def scipy_loss(loss):
    return lambda d: alike(d, d.x, contaminated(d.y, 0.05), ff.curve_fit, loss=loss, f_scale=0.1, method="trf")


def without_start(d):
    return len(d.p0) < 9 and (lambda: ff.fit(d.f, d.x, d.y), plain(d)[1])


def useless_start(d):
    return len(d.p0) < 9 and (lambda: ff.fit(d.f, d.x, d.y, np.multiply(d.p0, 5)), plain(d)[1])


def names_of(d):
    return ff.fit(d.f, d.x, d.y, d.p0).names


def tied(d):
    def peer():
        rest = curve_fit(lambda x, *p: d.f(x, ratio * p[0], *p), d.x, d.y, d.p0[1:])[0]
        return np.r_[ratio * rest[0], rest]

    ratio, names = d.p0[0] / d.p0[1], ("first", "second", *(f"p{j}" for j in range(2, len(d.p0))))
    model, start, ties = (lambda x, *p: d.f(x, *p)), dict(zip(names, d.p0, strict=True)), {}
    start["first"], ties["first"] = None, lambda second: ratio * second
    return lambda: ff.fit(model, d.x, d.y, start, tied=ties), peer


def with_prior(d):
    def residuals(p):
        return np.append((d.f(d.x, *p) - d.y) / NOISE, (p[0] - d.p0[0]) / 0.5)

    priors = {names_of(d)[0]: (d.p0[0], 0.5)}
    return (
        lambda: ff.fit(d.f, d.x, d.y, d.p0, sigma=NOISE, priors=priors),
        lambda: least_squares(residuals, d.p0, method="lm"),
    )


def from_table(d):
    table = pd.DataFrame({"x": d.x, "y": d.y})
    return (
        lambda: ff.fit(d.f, "x", "y", d.p0, data=table),
        lambda: curve_fit(d.f, table["x"].to_numpy(), table["y"].to_numpy(), d.p0),
    )


def grouped(d):
    table = pd.DataFrame({"run": np.arange(20).repeat(len(d.x)), "x": np.tile(d.x, 20), "y": d.rows(20).ravel()})
    return (
        lambda: ff.fit_many(d.f, "x", "y", d.p0, data=table, by="run"),
        lambda: [curve_fit(d.f, run["x"].to_numpy(), run["y"].to_numpy(), d.p0) for _, run in table.groupby("run")],
    )


def sharing(d):
    """The last parameter is common to five rows."""

    def peer():
        def residuals(p):
            return (np.array([d.f(d.x, *own, p[-1]) for own in p[:-1].reshape(5, -1)]) - table).ravel()

        found = least_squares(residuals, [*d.p0[:-1] * 5, d.p0[-1]], method="lm").x
        return np.r_[found[: len(d.p0) - 1], found[-1]]

    table, shared = d.rows(5), [names_of(d)[-1]]
    return len(d.p0) < 9 and (lambda: ff.fit_many(d.f, d.x, table, d.p0, shared=shared), peer)


def joint(d):
    table = d.rows(2)
    return (
        (
            lambda: ff.fit_joint(
                [ff.Term(d.f, d.x, y, sigma=NOISE) for y in table], dict(zip(names, d.p0, strict=True))
            ),
            lambda: least_squares(lambda p: np.concatenate([d.f(d.x, *p) - y for y in table]), d.p0, method="lm"),
        )
        if len(names := names_of(d)) < 9
        else None
    )


def in_complex(d):
    def model(x, *p):
        return d.f(x, *p) / (1 + 0.2j * x)

    def parts(x, *p):
        return model(x, *p).view(float)

    z = d.y / (1 + 0.2j * d.x)
    return lambda: ff.fit(model, d.x, z, d.p0), lambda: curve_fit(parts, d.x, z.view(float), d.p0)


def by_residuals(d):
    def residuals(p):
        return d.f(d.x, *p) - d.y

    return lambda: ff.least_squares(residuals, d.p0), lambda: least_squares(residuals, d.p0)


def upper_quartile(d):
    """SciPy has no such loss. Its smooth stand-in for the median is the nearest work."""
    return (
        lambda: ff.fit(d.f, d.x, d.y, d.p0, loss="quantile", quantile=0.75),
        lambda: least_squares(lambda p: d.f(d.x, *p) - d.y, d.p0, loss="soft_l1", f_scale=0.01 * NOISE) and None,
    )


# With each kind of work, the most points × parameters that it is timed on: the peer's patience sets that.
HUGE, LARGE, MEDIUM, SMALL = 3e7, 5e6, 5e5, 5e4
NONLINEAR_WORK = {
    "`fit`": (plain, HUGE),
    "`fit`, then errors, residuals and curve": (reported, HUGE),
    "Lists": (lambda d: alike(d, d.x.tolist(), d.y.tolist()), MEDIUM),
    "Series": (lambda d: alike(d, pd.Series(d.x), pd.Series(d.y)), HUGE),
    "float32": (lambda d: alike(d, d.x.astype("f4"), d.y.astype("f4")), HUGE),
    "Columns of a table": (lambda d: alike(d, *np.column_stack([d.x, d.y]).T), MEDIUM),
    "A masked array": (masked, HUGE),
    '`nan_policy="omit"`': (with_nan, HUGE),
    "Two predictors": (predictors, MEDIUM),
    "`sigma` for each point": (lambda d: alike(d, d.x, d.y, sigma=d.sigma), HUGE),
    "`sigma` as a covariance matrix": (correlated, SMALL),
    "`bounds`": (lambda d: alike(d, d.x, d.y, bounds=(0, 50)), MEDIUM),
    "`fixed`": (fixed, MEDIUM),
    '`loss="huber"`': (robust("huber", "huber", 1.345), HUGE),
    '`loss="soft_l1"`': (robust("soft_l1", "soft_l1", 1.287), MEDIUM),
    '`loss="cauchy"`': (robust("cauchy", "cauchy", 2.385), MEDIUM),
    '`loss="arctan"`': (robust("arctan", "arctan", 2.571), MEDIUM),
    '`loss="tukey"`': (robust("tukey", biweight, 4.685), MEDIUM),
    '`loss="absolute"`': (robust("absolute", "soft_l1", 0.01), MEDIUM),
    '`loss="quantile"`': (upper_quartile, MEDIUM),
    '`loss="mm"`': (lambda d: len(d.p0) < 9 and robust("mm", biweight, 4.685)(d), MEDIUM),
    '`loss="poisson"`': (counts, HUGE),
    "No start, against a good one": (without_start, MEDIUM),
    "A start five times too large, against a good one": (useless_start, MEDIUM),
    "`tied`": (tied, MEDIUM),
    "`priors`": (with_prior, MEDIUM),
    "`data`": (from_table, MEDIUM),
    "Complex y": (in_complex, MEDIUM),
    "`fit_joint`, 2 terms": (joint, MEDIUM),
    "`least_squares`": (by_residuals, MEDIUM),
    '`method="gauss-newton"`': (lambda d: plain(d, method="gauss-newton"), HUGE),
    '`method="gradient-descent"`': (descent("gradient-descent"), MEDIUM),
    '`method="adam"`': (descent("adam"), SMALL),
    '`method="rmsprop"`': (descent("rmsprop"), SMALL),
    "`curve_fit`": (lambda d: alike(d, d.x, d.y, ff.curve_fit), LARGE),
    "`curve_fit` on Series": (lambda d: alike(d, pd.Series(d.x), pd.Series(d.y), ff.curve_fit), MEDIUM),
    "`curve_fit` with no `p0`": (from_ones, MEDIUM),
    "`curve_fit`, `full_output`": (lambda d: alike(d, d.x, d.y, ff.curve_fit, full_output=True), MEDIUM),
    '`curve_fit`, `loss="soft_l1"`': (scipy_loss("soft_l1"), MEDIUM),
    '`curve_fit`, `loss="arctan"`': (scipy_loss("arctan"), MEDIUM),
    "`Fitter.fit`": (prepared, LARGE),
    "`Fitter.solve`": (in_place, LARGE),
    "`fit_many`, 3 rows": (batch(3), MEDIUM),
    "`fit_many`, 100 rows": (batch(100), SMALL),
    '`fit_many`, 10 rows, `loss="huber"`': (batch(10, "huber"), SMALL),
    "`fit_many`, 20 groups of a table": (grouped, SMALL),
    "`fit_many`, 5 rows, `shared`": (sharing, SMALL),
    "`ransac`": (consensus, MEDIUM),
    "`cross_validate`": (
        lambda d: (lambda: ff.cross_validate(d.f, d.x, d.y, d.p0), lambda: [*_test_errors(d, 5, 5)]),
        MEDIUM,
    ),
    "`holdout`": (lambda d: (lambda: ff.holdout(d.f, d.x, d.y, d.p0), lambda: [*_test_errors(d, 1, 3)]), MEDIUM),
    "`compare`": (compared, MEDIUM),
}
# What is also timed on the involved models, up to a thousand points.
INVOLVED_WORK = {
    name: (NONLINEAR_WORK[name][0], 3000)
    for name in (
        *("`fit`", "`bounds`", '`loss="huber"`', '`loss="poisson"`', "No start, against a good one", "`priors`"),
        *("`curve_fit`", "`least_squares`", "`Fitter.fit`", "`Fitter.solve`", "`fit_joint`, 2 terms"),
        *("`fit_many`, 100 rows", "`fit_many`, 5 rows, `shared`", "`cross_validate`"),
    )
}
