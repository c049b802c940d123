"""A point whose x is masked or NaN never reaches the model: the fit is that of the other points alone."""

import math
import pickle

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastfit as ff
from tests.routes import NOISE, X, plain

GAPS = np.isin(np.arange(30), (0, 12, 13))
KEPT, START, BACKGROUND = ~GAPS, (1.5, 0.8), np.sin(3 * X)
pytestmark = pytest.mark.filterwarnings("ignore:fit_many is slow")


def fussy(x, a, b):
    if not (x > 0).all():
        raise ArithmeticError("a missing x")
    return a * np.exp(-b * x)


MODELS = {
    "mean": lambda x, a, b: a * np.exp(-b * (x - x.mean())),
    "first": lambda x, a, b: float(a) * np.exp(-b * (x - x[0])),
    "cumsum": lambda x, a, b: a + b * np.cumsum(x),
    "length": lambda x, a, b: a + b * x / len(x),
    "convolution": lambda x, a, b: np.convolve(a * np.exp(-b * x), [0.2, 0.5, 0.3], "same"),
    "loop": lambda x, a, b: [a * math.sqrt(each) ** b + 0 * int(each) for each in x],
    "fussy": fussy,
    "step": lambda x, a, b: np.where(x > x.mean(), a, b),
}


def forms(x, gaps=GAPS):
    yield np.ma.array(np.where(gaps, -999, x), mask=np.broadcast_to(gaps, np.shape(x))), {}
    yield np.where(gaps, np.nan, x), {"nan_policy": "omit"}


def data_of(model, kept=KEPT):
    y = np.full(30, 7.0)
    y[kept] = model(X[kept], 2, 0.5) + NOISE[kept]
    return y


VERBS = {
    "fit": ff.fit,
    "Fitter": lambda model, x, y, p0, **options: ff.Fitter(model, p0, **options).fit(x, y),
    "fit_many": lambda model, x, y, p0, **options: ff.fit_many(model, x, [y, y], p0, **options)[1],
    "lazy": lambda model, x, y, p0, **options: ff.fit_many(model, x, da.stack([y, y]), p0, **options).compute()[1],
    "ransac": lambda *given, **options: ff.ransac(*given, threshold=0.1, **options),
    "holdout": lambda *given, **options: ff.holdout(*given, **options).result,
}


@pytest.mark.parametrize("verb", VERBS)
@pytest.mark.parametrize("name", MODELS)
def test_the_fit_is_that_of_the_other_points(name, verb):
    model = MODELS[name]
    expected = ff.fit(model, X[KEPT], (y := data_of(model))[KEPT], START)
    for x, options in forms(X):
        result = VERBS[verb](model, x, y, START, **options)
        assert_allclose(result.params, expected.params, rtol=1e-6)
        assert_allclose(result.stderr, expected.stderr, rtol=1e-4)
        assert result.compiled == expected.compiled and result.model_name == expected.model_name
        assert_array_equal(np.isnan(result.residuals), GAPS)
        assert_allclose(result.predict()[KEPT], expected.predict(), rtol=1e-6)
        assert_allclose(pickle.loads(pickle.dumps(result)).predict(X[:9]), expected.predict(X[:9]), rtol=1e-6)
        assert "27" in repr(result)


@pytest.mark.parametrize("name", MODELS)
def test_curve_fit_and_predictions(name):
    model = MODELS[name]
    expected = ff.fit(model, X[KEPT], (y := data_of(model))[KEPT], START)
    for x, options in forms(X):
        assert_allclose(ff.curve_fit(model, x, y, START, **options)[0], expected.params, rtol=1e-6)
        assert_allclose(expected.predict(x)[KEPT], expected.predict(), rtol=1e-9)
        assert_allclose(expected.band(x)[0][KEPT], expected.band()[0], rtol=1e-6)
        assert np.isnan(expected.predict(x)[GAPS]).all()


@pytest.mark.parametrize("name", MODELS)
def test_each_row_of_a_batch_has_its_own_gaps(name):
    model, gaps = MODELS[name], np.array([GAPS & False, GAPS, np.roll(GAPS, 5), GAPS | True])
    y = np.array([data_of(model, ~row) for row in gaps[:3]] + [X])
    expected = [ff.fit(model, X[~row], values[~row], START) for row, values in zip(gaps[:3], y, strict=False)]
    for x, options in forms(np.tile(X, (4, 1)), gaps):
        for given, rows in ((x, y), (da.from_array(x, (2, 30), asarray=False), da.from_array(y, (2, 30)))):
            with pytest.warns(ff.FitWarning, match="1 of 4 fits failed"):
                batch = ff.fit_many(model, given, rows, START, **options).compute()
            assert_allclose(batch.params[:3], [each.params for each in expected], rtol=1e-6)
            assert_allclose(batch.predict()[2, ~gaps[2]], expected[2].predict(), rtol=1e-6)
            assert_allclose(batch.predict(X[:5])[1], expected[1].predict(X[:5]), rtol=1e-6)


def test_a_global_fit_a_covariance_matrix_and_dask():
    model = MODELS["mean"]
    y, matrix = data_of(model), 0.5 ** abs(np.arange(30) - np.arange(30)[:, None])
    expected, correlated = (ff.fit(model, X[KEPT], y[KEPT], START, sigma=each) for each in (1, matrix[KEPT][:, KEPT]))
    for x, options in forms(X):
        assert_allclose(ff.fit_many(model, x, [y, y], START, shared=["b"], **options).params[1], expected.params, 1e-6)
        assert_allclose(ff.fit(model, x, da.from_array(y, 8), START, **options).params, expected.params, 1e-6)
        assert_allclose(ff.fit(model, x, y, START, sigma=matrix, **options).cov, correlated.cov, 1e-5)
        assert_allclose(ff.fit(model, x, y, **options).params, expected.params, 1e-6)


def test_large_data():
    x, model = np.linspace(0, 4, 100_000), MODELS["mean"]
    gaps = x < 1
    y = np.where(gaps, 0, 2 * np.exp(-0.5 * (x - x[~gaps].mean())))
    for given, options in forms(x.astype("f4"), gaps):
        assert_allclose(ff.fit(model, given, y, START, **options).params, (2, 0.5), rtol=1e-6)


LAYOUTS = {
    "tuple": (lambda x: (x, X), lambda x: x[0], lambda y: y),
    "rows": (lambda x: np.ma.stack([X, x]), lambda x: x[1], lambda y: y),
    "columns": (lambda x: np.ma.stack([X, x], axis=1), lambda x: x[:, 1], lambda y: y),
    "column": (lambda x: x[:, None], lambda x: x, lambda y: y),
    "grid": (lambda x: x.reshape(5, 6), lambda x: x, lambda y: y.reshape(5, 6)),
    "replicates": (lambda x: x, lambda x: x, lambda y: np.array([y, y])),
}


@pytest.mark.parametrize("form", [lambda f: f, plain], ids=["compiled", "plain"])
@pytest.mark.parametrize("name", LAYOUTS)
def test_any_layout_of_x(name, form):
    (arrange, pick, shape), model = LAYOUTS[name], MODELS["mean"]
    expected = ff.fit(model, X[KEPT], (y := data_of(model))[KEPT], START)
    for x, options in forms(X):
        result = ff.fit(form(lambda x, a, b: model(pick(x), a, b)), arrange(x), shape(y), START, **options)
        assert_allclose(result.params, expected.params, rtol=1e-6)
        assert_array_equal(np.isnan(result.residuals), shape(GAPS))


TIED = {
    "pointwise": lambda x, a, b, more=BACKGROUND: a * np.exp(-b * x) + more,
    "fussy": lambda x, a, b, more=BACKGROUND: fussy(x, a, b) + more,
    "indexed": lambda x, a, b, more=BACKGROUND: [a * math.exp(-b * x[i]) + more[i] for i in range(len(x))],
    "step": lambda x, a, b, more=BACKGROUND: np.where(x > 2, a, b) + more,
    "mean": lambda x, a, b, more=BACKGROUND: a * np.exp(-b * (x - x.mean())) + more,
}


@pytest.mark.parametrize("verb", VERBS)
@pytest.mark.parametrize("name", TIED)
def test_a_captured_array_keeps_its_place(name, verb):
    model = TIED[name]
    y = data_of(lambda x, a, b: model(x, a, b, BACKGROUND[KEPT]))
    expected = ff.fit(lambda x, a, b: model(x, a, b, BACKGROUND[KEPT]), X[KEPT], y[KEPT], START)
    for x, options in forms(X):
        result = VERBS[verb](model, x, y, START, **options)
        assert_allclose(result.params, expected.params, rtol=1e-6)
        assert_allclose(result.predict(x)[KEPT], expected.predict(), rtol=1e-6)


def test_rows_with_their_own_gaps_share_a_captured_array():
    model, gaps = TIED["pointwise"], np.array([GAPS, np.roll(GAPS, 4)])
    for x, options in forms(np.tile(X, (2, 1)), gaps):
        y = np.array([model(X, 2, 0.5)] * 2)
        for given, rows in ((x, y), (da.from_array(x, (1, 30), asarray=False), da.from_array(y, (1, 30)))):
            assert_allclose(ff.fit_many(model, given, rows, START, **options).params, [(2, 0.5)] * 2, rtol=1e-7)


def test_a_model_that_cannot_be_spared_the_gaps_is_refused():
    for x, options in forms(X):
        with pytest.raises(ValueError, match="further predictor"):
            ff.fit(lambda x, a, b: a * np.convolve(x, [1, 2, 1], "same") + b * BACKGROUND, x, X, START, **options)


def test_the_x_of_a_masked_y_is_still_seen():
    model = MODELS["convolution"]
    assert_allclose(ff.fit(model, X, np.ma.array(model(X, 2, 0.5), mask=GAPS), START).params, (2, 0.5), rtol=1e-7)


def test_nan_that_is_not_omitted_is_named_whatever_the_model_says():
    x = np.where(np.arange(30) == 5, np.nan, X)
    for given in (x, np.ma.array(x, mask=GAPS)):
        with pytest.raises(ValueError, match=r"x\[5\] is NaN"):
            ff.fit(fussy, given, X, START)


@pytest.mark.parametrize("name", MODELS)
def test_solve_keeps_the_gaps_out(name):
    model, params = MODELS[name], np.array(START)
    y, fitter = data_of(model), ff.Fitter(model, START, nan_policy="omit")
    assert fitter.solve(np.where(GAPS, np.nan, X), y, params) == 0
    assert_allclose(params, ff.fit(model, X[KEPT], y[KEPT], START).params, rtol=1e-6)


@pytest.mark.parametrize("by_fitter", [False, True])
def test_the_calls_that_check_a_graph_on_large_data_see_no_gap(by_fitter):
    def model(x, a, b):
        if type(x) is np.ndarray and np.isnan(x).any():
            raise RuntimeError("a gap reached the model")
        return np.where(x > 1, a, b) * float(b) * x

    x = np.linspace(0, 4, 100_000)
    x, y = np.ma.masked_inside(x, 2, 3), model(x, 3, 2)
    result = ff.Fitter(model, (1, 1)).fit(x, y) if by_fitter else ff.fit(model, x, y, (1, 1))
    assert result.compiled
    assert_allclose(result.params, (3, 2))
