"""Shared parameters, against one fit of all the rows stacked."""

import inspect
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import curve_fit, least_squares

import fastfit as ff
from tests.routes import opaque

X, START = np.linspace(0, 5, 25), (2.0, 0.6, 0.1)
decay = ff.models.decay


def curves(rows):
    rng = np.random.default_rng(0)
    return decay(X, rng.uniform(2, 5, (rows, 1)), 1.1, 0.4) + rng.normal(0, 0.05, (rows, 25))


def stacked(y, shared, **options):
    """Each row's parameters and covariance, from SciPy."""
    places = np.arange(3 * len(y)).reshape(-1, 3)
    places[:, shared] = places[0, shared]
    kept, places = np.unique(places, return_inverse=True)
    start = np.tile(START, len(y))[kept]

    def model(_, *params):
        return decay(X, *np.array(params)[places].T[..., None]).ravel()

    params, cov = curve_fit(model, None, y.ravel(), start, xtol=1e-14, ftol=1e-14, **options)
    return params[places], cov[places[:, :, None], places[:, None]]


@pytest.mark.filterwarnings("ignore:fit_many is slow")
@pytest.mark.parametrize("model", [decay, lambda x, a, b, c: decay(x, a, b, c) if opaque(a) > -1e9 else x])
@pytest.mark.parametrize("start", [START, None])
@pytest.mark.parametrize("shared", [[1], [1, 2], [2], [0, 1, 2]])
def test_matches_one_stacked_fit(model, start, shared):
    y = curves(4)
    batch = ff.fit_many(model, X, y, start, shared=["abc"[index] for index in shared])
    params, cov = stacked(y, shared)
    assert_allclose(batch.params, params, rtol=1e-6)
    assert_allclose(batch.cov, cov, rtol=1e-4, atol=1e-6 * cov.max())
    assert_array_equal(batch[2].stderr, batch.stderr[2])
    assert "global fit" in batch[2].message


@pytest.mark.parametrize("unit", [1e-20, 1, 1e20])
def test_absolute_errors_in_any_units(unit):
    y = curves(4)
    sigma, units = 0.02 + 0.02 * y, np.array([unit, 1, unit])
    batch = ff.fit_many(decay, X, unit * y, START * units, shared="b", sigma=unit * sigma)
    params, cov = stacked(y, [1], sigma=sigma.ravel(), absolute_sigma=True)
    assert_allclose(batch.params / units, params, rtol=1e-6)
    assert_allclose(batch.stderr / units, np.sqrt(cov.diagonal(0, 1, 2)), rtol=1e-4)


def test_counts_match_a_generalised_linear_model():
    import statsmodels.api as sm

    y = np.random.default_rng(0).poisson(np.exp(np.array([[1], [2], [3]]) - 0.5 * X))
    batch = ff.fit_many(lambda x, a, b: np.exp(a + b * x), X, y, (1, 0), loss="poisson", shared=["b"])
    design = np.c_[np.repeat(np.eye(3), 25, axis=0), np.tile(X, 3)]
    peer = sm.GLM(y.ravel(), design, sm.families.Poisson()).fit(tol=1e-13)
    assert_allclose([*batch["a"], batch["b"][0]], peer.params, rtol=1e-6)
    assert_allclose([*batch.stderr[:, 0], batch.stderr[0, 1]], peer.bse, rtol=1e-5)


def test_ten_thousand_rows_at_any_thread_count():
    y = curves(10_000)
    batch, serial = (ff.fit_many(decay, X, y, START, shared=["b", "c"], threads=threads) for threads in (3, 1))
    assert_array_equal(batch.cov, serial.cov)
    assert (abs(batch.params[0, 1:] - [1.1, 0.4]) < 4 * batch.stderr[0, 1:]).all()
    a, b, _ = batch.params.T[..., None]
    slope = -a * X * np.exp(-b * X)
    assert abs((slope * (y - batch.predict())).sum()) < 1e-6 * 0.05 * np.linalg.norm(slope)


@pytest.mark.filterwarnings("ignore:fit_many is slow")
@pytest.mark.parametrize("model", [decay, lambda x, a, b, c: decay(x, a, b, c) if opaque(a) > -1e9 else x])
def test_bad_and_skipped_rows_take_no_part(model):
    y, start, lower = np.ma.array(curves(8)), np.tile(START, (8, 1)), np.zeros(8)
    y[0, 3], y[1, 1:], start[2], y[3], lower[3] = np.nan, np.ma.masked, np.nan, 1e6, 50
    with pytest.warns(ff.FitWarning, match="3 of 7 fits failed"):
        batch = ff.fit_many(model, X, y, start, shared=["b"], where=np.arange(8) != 3, bounds={"b": (lower, None)})
    params, cov = stacked(y[4:].data, [1])
    assert_allclose(batch.params[4:], params, rtol=1e-6)
    assert_allclose(batch.cov[4:], cov, rtol=1e-4, atol=1e-6 * cov.max())
    assert np.isnan(batch.params[:4]).all()


def test_a_shared_parameter_at_its_bound_or_fixed():
    y = curves(3)
    expected = np.linalg.lstsq(np.c_[np.exp(-0.9 * X), np.ones(25)], y.T)[0].T
    bounded = ff.fit_many(decay, X, y, START, shared=["b"], bounds={"b": (0, 0.9)})
    for batch in (bounded, ff.fit_many(decay, X, y, START, shared=["b"], fixed={"b": 0.9})):
        assert_allclose(batch.params[:, ::2], expected, rtol=1e-8)
    assert bounded.at_bound[:, 1].all()


def test_a_shared_parameter_that_the_rows_make_up_for_is_undetermined():
    with pytest.warns(ff.FitWarning, match="undetermined"):
        batch = ff.fit_many(lambda x, a, k, b: a * k * np.exp(-b * x), X, curves(3), (1, 1, 1), shared=["k"])
    assert_array_equal(batch.undetermined, [[True, True, False]] * 3)


def test_a_row_without_signal_borrows_the_shared_rate():
    y = curves(4)
    y[0] = 0.4 + 0.05 * np.cos(9 * X)
    assert_allclose(ff.fit_many(decay, X, y, shared=["b"]).params, stacked(y, [1])[0], rtol=1e-5)


def test_a_row_is_not_refitted_alone():
    row = ff.fit_many(decay, X, curves(3), START, shared=["b"], sigma=0.05)[0]
    assert_allclose(row.interval()[:, 1] - row.params, row.stderr, rtol=1e-3)
    for refit in (lambda: row.interval(method="bootstrap"), lambda: row.contour("a", "b")):
        with pytest.raises(ValueError, match="global fit"):
            refit()


def stacked_polynomials(t, y, degree, first):
    """Least squares with the powers from ``first`` on in common, and the design of row 0 at any t."""
    import statsmodels.api as sm

    def design(t):
        powers = np.vander(t, degree + 1, True)
        return np.c_[np.kron(np.eye(len(y)), powers[:, :first]), np.tile(powers[:, first:], (len(y), 1))]

    return sm.OLS(y.ravel(), design(t)).fit(), lambda t: design(t)[: len(t)]


@pytest.mark.parametrize("start", [None, 1.0])
@pytest.mark.parametrize(
    ("degree", "first", "origin", "span"),
    [(1, 1, 0, 4), (1, 1, 1.7e9, 400), (1, 1, 1.7e9, 6000), (2, 2, 2000, 4), (2, 1, 2000, 4), (2, 0, 2000, 4)],
)
def test_errors_and_bands_are_those_of_the_whole_fit_wherever_x_begins(degree, first, origin, span, start):
    rng, t = np.random.default_rng(0), np.linspace(0, span, 5)
    y = (t / span) ** degree + bool(first) * rng.normal(size=(6, 1)) + rng.normal(0, 0.05, (6, 5))
    model, shared = ff.models.polynomial(degree), [f"c{power}" for power in range(first, degree + 1)]
    row = ff.fit_many(model, t + origin, y, start and [start] * (degree + 1), shared=shared)[0]
    row = pickle.loads(pickle.dumps(row))
    peer, design = stacked_polynomials(t, y, degree, first)
    assert_allclose([row.params[-1], row.stderr[-1], row.scale**2], [peer.params[-1], peer.bse[-1], peer.scale], 1e-6)
    assert_allclose(row.interval(0.95)[-1], peer.conf_int()[-1], 1e-6)
    for kind in ("confidence", "prediction"):
        expected = peer.get_prediction(design(t)).conf_int(obs=kind == "prediction").T
        assert_allclose(row.band(t + origin, kind=kind), expected, atol=1e-6)


def test_exact_data_far_from_zero_converge():
    t = np.linspace(0, 4, 17)
    batch = ff.fit_many(ff.models.line, t + 1.7e9, np.random.default_rng(0).normal(size=(8, 1)) + t / 4, shared="slope")
    assert_allclose(batch["slope"], 0.25, 1e-6)


def test_counts_far_from_zero():
    y = np.random.default_rng(0).poisson(np.exp(np.array([[1], [2], [3]]) - 0.5 * X))
    near, far = (
        ff.fit_many(lambda x, a, b: np.exp(a + b * x), X + x0, y, (2 + x0 / 2, -0.5), loss="poisson", shared="b")
        for x0 in (0, 1e5)
    )
    assert_allclose([far["b"], far.stderr[:, 1]], [near["b"], near.stderr[:, 1]], 1e-5)


def test_a_row_with_dependent_parameters_still_informs_the_shared_one():
    y = curves(3)
    with pytest.warns(ff.FitWarning, match="undetermined"):
        batch = ff.fit_many(lambda x, a, b, c, d: decay(x, a, b, c) + d, X, y, (*START, 0), shared="b", sigma=0.05)
    params, cov = stacked(y, [1], sigma=np.full(y.size, 0.05), absolute_sigma=True)
    assert_allclose(batch.params[:, :2], params[:, :2], rtol=1e-6)
    assert_allclose(batch.cov[:, :2, :2], cov[:, :2, :2], rtol=1e-4)
    assert_array_equal(batch.undetermined, [[False, False, True, True]] * 3)


def binding(x, top, half, slope):
    return top / (1 + (half / x) ** slope)


def slowed(x, a, b, s):
    return a * np.sqrt(s + x - b * b * x / 6)


def stretched(x, a, tau, beta):
    return a * np.exp(-((x / tau) ** beta))


@pytest.mark.filterwarnings("ignore:fit_many is slow", "ignore:.*undetermined", "ignore:invalid value")
@pytest.mark.parametrize(
    ("model", "x", "own", "common", "start"),
    [
        (binding, np.geomspace(1e-3, 10, 9), (0.003, 3), 1.6, (3, 2, 1)),
        (lambda x, a, b, c: binding(x, a, b, c) if c else x, np.geomspace(1e-3, 10, 9), (0.003, 3), 0.7, (3, 2, 2)),
        (stretched, np.linspace(0.2, 6, 12), (0.3, 10), 0.7, (1, 8, 1)),
        (slowed, np.linspace(0.2, 6, 12), (1, 2.5), 1.0, (1, 1, 3)),  # at first b rests at 0, where it has no effect
    ],
)
def test_rows_do_not_block_the_shared_step(model, x, own, common, start):
    for seed in range(3):
        random = np.random.default_rng(seed)
        true = model(x, 3, np.geomspace(*own, 10)[:, None], common)
        y = true + random.normal(0, 0.05, true.shape)
        name = list(inspect.signature(model).parameters)[-1]
        batch = ff.fit_many(model, x, y, start, shared=name)

        def residuals(params, y=y):
            return (model(x, params[:10, None], params[10:20, None], params[20]) - y).ravel()

        best = least_squares(residuals, [*[3] * 10, *np.geomspace(*own, 10), common], x_scale="jac", max_nfev=100)
        assert batch.chi2.sum() < 2 * best.cost * (1 + 1e-4)


def test_a_row_whose_start_is_outside_the_domain_borrows_one():
    y = np.log(2 + np.linspace(-0.3, 0.4, 6)[:, None] * X) + np.random.default_rng(0).normal(0, 0.01, (6, 25))
    batch = ff.fit_many(lambda x, b, s: np.log(s + b * x), X, y, {"b": [-1, 0, 0, 0, 0, 0], "s": 1}, shared="s")
    assert_allclose(batch.params[0], [-0.3, 2], atol=0.02)
