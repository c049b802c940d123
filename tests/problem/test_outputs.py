"""A model with several outputs for each x, or complex ones, is the same fit in a batch as alone."""

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastfit as ff
from tests.routes import FREQUENCIES, GUESS, by_scipy, circuit, plain

RANDOM, T, P0 = np.random.default_rng(0), np.linspace(0.1, 4, 24), (1.0, 2.0, 1.0)
ignoring_speed = pytest.mark.filterwarnings("ignore:fit_many is slow:fastfit.FitWarning")


def species(t, a, rate, gain):
    left = a * np.exp(-rate * t)
    return [left, gain * (a - left)]


# Each with its x, its start, and whether rows with their own x are fitted together.
MODELS = {
    "rows": (lambda t, a, rate, gain: np.array(species(t, a, rate, gain)), T, P0),
    "columns": (lambda t, a, rate, gain: np.column_stack(species(t, a, rate, gain)), T, P0),
    "end to end": (lambda t, a, rate, gain: np.concatenate(species(t, a, rate, gain)), T, P0),
    "complex": (circuit, FREQUENCIES[:24], GUESS),
    "complex, plain": (plain(circuit), FREQUENCIES[:24], GUESS),
}
every_model = pytest.mark.parametrize("kind", MODELS)


def measured(kind, x):
    model, _, start = MODELS[kind]
    values = model(x, *np.multiply(start, RANDOM.uniform(0.8, 1.2, 3)))
    return values + RANDOM.normal(0, 0.01, values.shape) * (
        1 + 1j * RANDOM.normal(size=24)[: len(x)] if "complex" in kind else 1
    )


def flat(values):
    return np.concatenate([values.real, values.imag]) if np.iscomplexobj(values) else values.ravel()


def assert_each_is_stacked_fit(batch, kind, xs, ys):
    model, _, start = MODELS[kind]
    for row, (x, y) in enumerate(zip(xs, ys, strict=True)):
        params, cov = by_scipy(lambda *given: flat(model(*given)), x, flat(y), start)
        assert_allclose(batch.params[row], params, 1e-6)
        assert_allclose(batch.stderr[row], np.sqrt(cov.diagonal()), 1e-4)
        assert_allclose(batch[row].residuals, y - model(x, *batch.params[row]), atol=1e-10)
    new = xs[0][:5]
    assert_allclose(batch.predict(new)[1], model(new, *batch.params[1]))


@ignoring_speed
@every_model
@pytest.mark.parametrize("own_x", [False, True])
def test_rows_of_one_length(kind, own_x):
    model, x, start = MODELS[kind]
    xs = x * (np.array([[1.0], [1.1], [0.9]]) if own_x else np.ones((3, 1)))
    y = np.array([measured(kind, each) for each in xs])
    for options in ({}, {"axis": tuple(range(1, y.ndim))}):
        batch = ff.fit_many(model, xs if own_x else x, y, start, **options)
        assert_each_is_stacked_fit(batch, kind, xs, y)
        assert_allclose(batch.predict() + batch.residuals, y)


@ignoring_speed
@every_model
def test_rows_of_unequal_length(kind):
    model, x, start = MODELS[kind]
    xs = [x[::2], x, x[1::3]]
    ys = [measured(kind, each) for each in xs]
    batch = ff.fit_many(model, xs, ys, start)
    assert_each_is_stacked_fit(batch, kind, xs, ys)
    assert_allclose(batch.predict()[2] + batch.residuals[2], ys[2])


@pytest.mark.parametrize("kind", ["rows", "columns", "complex"])
def test_groups_of_a_table_are_compiled_together(kind):
    model, x, start = MODELS[kind]
    xs, axis = [x[::2], x, x[1::3]], 0 if kind == "columns" else -1
    ys, order = [measured(kind, each) for each in xs], RANDOM.permutation(44)
    labels, y = np.repeat(range(3), [*map(len, xs)])[order], np.concatenate(ys, axis).take(order, axis)
    x = np.concatenate(xs)[order]
    batch = ff.fit_many(model, x, y, start, by=labels)
    assert_each_is_stacked_fit(
        batch, kind, [x[labels == k] for k in range(3)], [y.compress(labels == k, axis) for k in range(3)]
    )
    assert_allclose(batch.predict() + batch.residuals, y)
    assert np.sum(abs(batch.residuals) ** 2) == pytest.approx(batch.chi2.sum())


def test_complex_rows_with_gaps_errors_any_axis_and_on_dask():
    x = FREQUENCIES[:24]
    y, sigma = np.array([measured("complex", x) for _ in range(3)]), np.linspace(1, 2, 24) + 3j
    y[1, 4] = np.nan
    options = {"sigma": sigma, "nan_policy": "omit"}
    expected = [ff.fit(circuit, x, row, GUESS, **options) for row in y]
    lazy = ff.fit_many(circuit, x, da.from_array(y, (2, -1)), GUESS, **options)
    for batch in (ff.fit_many(circuit, x, y.T, GUESS, axis=0, **options), ff.fit_many(circuit, x, y, **options), lazy):
        assert_allclose(np.asarray(batch.cov), [each.cov for each in expected], 1e-5)
        assert_allclose(np.asarray(batch.residuals), [each.residuals for each in expected], atol=1e-5)


def test_a_global_fit_of_complex_rows_is_one_stacked_fit():
    xs = [FREQUENCIES[:24], FREQUENCIES[:24:2]]
    ys = [circuit(x, series, 100, 1e-3) + measured("complex", x) / 100 for x, series in zip(xs, (10, 20), strict=True)]
    batch = ff.fit_many(circuit, xs, ys, GUESS, shared=["transfer", "tau"])

    def whole(_, first, second, *rest):
        return flat(np.append(circuit(xs[0], first, *rest), circuit(xs[1], second, *rest)))

    params, cov = by_scipy(whole, None, flat(np.concatenate(ys)), (10, *GUESS))
    assert_allclose(batch.shared.params, params[2:], 1e-6)
    assert_allclose(batch.shared.cov, cov[2:, 2:], 1e-3)


def test_replicates_in_several_columns_share_one_curve():
    table = {"t": T, "first": 2 * T + np.cos(9 * T), "second": 2 * T - np.cos(9 * T), "g": np.arange(24) % 5 < 2}
    batch = ff.fit_many(ff.models.line, "t", ["first", "second"], data=table, by="g")
    assert_allclose(batch.params, [[0, 2], [0, 2]], atol=1e-12)
    assert batch.dof.tolist() == [26, 18]


@pytest.mark.parametrize("threshold", [None, 0.05])
@pytest.mark.parametrize("kind", ["rows", "columns", "end to end", "interleaved"])
def test_ransac_keeps_or_drops_a_point_whole(kind, threshold):
    model = (
        MODELS[kind][0] if kind in MODELS else lambda t, a, rate, gain: MODELS["columns"][0](t, a, rate, gain).ravel()
    )
    arrange = {"rows": np.array, "columns": np.transpose, "end to end": np.ravel}.get(kind, lambda y: np.ravel(y.T))
    errors = np.zeros((2, 24))
    errors[0, [2, 11]], errors[1, [5, 17, 20]] = 1.0, -0.7
    good = ~errors.any(axis=0)
    y = np.array(species(T, *P0)) + 0.01 * np.cos(2.4 * np.arange(48).reshape(2, 24)) + errors
    result = ff.ransac(model, T, arrange(y), (2, 1, 2), threshold=threshold)
    assert_array_equal(result.inliers, arrange(np.array([good, good])))
    assert_allclose(result.params, ff.fit(MODELS["rows"][0], T[good], y[:, good], P0).params, 1e-6)
