"""Each row of a batch is the fit that SciPy, or a closed form, gives for that row."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import curve_fit

import fastfit as ff
from fastfit import Status
from tests.routes import opaque

X, START = np.linspace(0, 5, 30), (2.0, 1.0, 0.5)
decay = ff.models.decay


def plain_decay(x, a, b, c):
    return a * np.exp(-b * x) + c if opaque(a) > -1e9 else x


MODELS = pytest.mark.parametrize("model", [decay, plain_decay])
SLOW = pytest.mark.filterwarnings("ignore:fit_many is slow")


def curves(*leading, x=X, seed=0):
    rng = np.random.default_rng(seed)
    rates = rng.uniform(0.7, 1.5, (*leading, 1))
    return 3 * np.exp(-rates * x) + 0.4 + rng.normal(0, 0.03, (*leading, x.shape[-1]))


def assert_row(batch, index, x, y, model=decay, start=START, **options):
    params, cov = curve_fit(model, x, y, start, absolute_sigma="sigma" in options, xtol=1e-13, ftol=1e-13, **options)
    assert_allclose(batch.params[index], params, rtol=1e-6)
    assert_allclose(batch.cov[index], cov, rtol=1e-3, atol=1e-6 * cov.max())


@SLOW
@MODELS
@pytest.mark.parametrize("leading", [(), (1,), (3,), (2, 3), (2, 1, 2)])
def test_any_leading_shape(model, leading):
    y = curves(*leading)
    batch = ff.fit_many(model, X, y, START)
    for name in ("chi2", "dof", "reduced_chi2", "r2", "status", "success", "iterations"):
        assert getattr(batch, name).shape == leading
    for name in ("params", "stderr", "undetermined", "at_bound"):
        assert getattr(batch, name).shape == (*leading, 3)
    for index in np.ndindex(leading):
        assert_row(batch, index, X, y[index])
        assert_allclose(batch[index].residuals, y[index] - decay(X, *batch.params[index]), atol=1e-13)
    assert_allclose(batch.chi2, ((y - batch.predict()) ** 2).sum(axis=-1))
    assert_allclose(batch.r2, 1 - batch.chi2 / (30 * y.var(axis=-1)))
    assert_array_equal(batch["b"], batch.params[..., 1])


@pytest.mark.parametrize("axis", [0, 1, -2])
def test_points_along_any_axis(axis):
    y = curves(4, 5)
    sigma = 0.02 + 0.01 * y
    moved = (np.ascontiguousarray(np.moveaxis(each, -1, axis)) for each in (y, sigma))
    batch = ff.fit_many(decay, X, next(moved), START, axis=axis, sigma=next(moved))
    assert_array_equal(batch.params, ff.fit_many(decay, X, y, START, sigma=sigma).params)


@pytest.mark.parametrize("axis", [(-2, -1), (-1, -2)])
@pytest.mark.parametrize("form", ["tuple", "array", "ravelled", "open"])
def test_stack_of_images(form, axis):
    grid, model, start = np.indices((7, 9)), ff.models.gaussian_2d, (9, 3, 4, 1, 1, 1)
    y = model(grid, 10, 3.3, 4.4, 1.2, 1.5, 2) + np.random.default_rng(0).normal(0, 0.1, (3, 7, 9))
    x = {"tuple": tuple(grid), "array": grid, "ravelled": tuple(grid.reshape(2, -1)), "open": np.ogrid[:7, :9]}[form]
    batch = ff.fit_many(model, x, y, start, axis=axis)
    assert_row(batch, 2, grid.reshape(2, -1), y[2].ravel(), model, start)
    assert_allclose(batch.predict()[1], model(grid, *batch.params[1]))
    assert_allclose(batch.predict(tuple(grid)), batch.predict())
    assert batch[1].residuals.shape == (7, 9)


@SLOW
@MODELS
def test_x_and_sigma_for_each_row(model):
    x = X * np.array([[1.0], [1.3], [0.8]])
    y, sigma = curves(2, 3, x=x), np.array([0.02, 0.05])[:, None, None]
    batch = ff.fit_many(model, x, y, START, sigma=sigma)
    for i, j in np.ndindex(2, 3):
        assert_row(batch, (i, j), x[j], y[i, j], sigma=np.full(30, sigma[i, 0, 0]))
    assert_allclose(batch.predict(), decay(x, *np.moveaxis(batch.params, -1, 0)[..., None]))
    assert_allclose(batch.predict(x[None, :, :4]), batch.predict()[..., :4])


@SLOW
def test_a_model_of_the_whole_of_x_sees_each_rows_own():
    def centred(x, a, b):
        return a + b * (x - x.mean())

    x = X + np.arange(3.0)[:, None]
    y = curves(3)
    assert_allclose(ff.fit_many(centred, x, y, (1, 1))["a"], y.mean(axis=1))
    assert_allclose(ff.fit_many(centred, X, y).predict()[1], np.polyval(np.polyfit(X, y[1], 1), X))


@SLOW
@MODELS
def test_start_fixed_and_bounds_for_each_row(model):
    y, offsets, caps = curves(3), np.array([0.3, 0.4, 0.5]), np.array([9.0, 0.5, 9.0])
    batch = ff.fit_many(model, X, y, {"a": [2, 3, 4], "b": 0.4}, fixed={"c": offsets}, bounds={"b": (None, caps)})
    for row in (0, 2):
        expected, _ = curve_fit(lambda x, a, b: decay(x, a, b, offsets[row]), X, y[row], (3, 1))  # noqa: B023
        assert_allclose(batch.params[row], [*expected, offsets[row]], rtol=1e-5)
    assert batch["b"][1] == 0.5
    assert_array_equal(batch.at_bound, [[0, 0, 0], [0, 1, 0], [0, 0, 0]])
    assert_array_equal(batch.stderr[:, 2], 0)
    assert_array_equal(batch.dof, 28)
    assert batch[0].fixed == ("c",)


def test_an_array_of_starts_and_of_bounds():
    y, starts = curves(4), np.tile(START, (4, 1))
    batch = ff.fit_many(decay, X, y, starts, bounds=(starts - 5, 10))
    assert_row(batch, 3, X, y[3])


@SLOW
@MODELS
def test_missing_points_of_each_row(model):
    y = curves(3)
    y[0, 4] = y[2, [1, 20]] = np.nan
    masked = np.ma.array(np.nan_to_num(y, nan=-999), mask=np.isnan(y))
    for batch in (ff.fit_many(model, X, y, START, nan_policy="omit"), ff.fit_many(model, X, masked, START)):
        assert_array_equal(batch.dof, [26, 27, 25])
        assert_array_equal(np.isnan(batch[2].residuals), np.isnan(y[2]))
        assert np.isfinite(batch.predict()).all()
        for row, used in enumerate(~np.isnan(y)):
            assert_row(batch, row, X[used], y[row, used])


@SLOW
@MODELS
def test_a_gap_in_the_shared_x(model):
    x, y = np.where(np.arange(30) == 3, np.nan, X), curves(2)
    for batch in (
        ff.fit_many(model, x, y, START, nan_policy="omit"),
        ff.fit_many(model, np.ma.masked_invalid(x), y, START),
    ):
        assert_row(batch, 1, np.delete(X, 3), np.delete(y[1], 3))


@SLOW
@MODELS
def test_each_failure_has_its_status_and_one_warning_counts_them(model):
    y, x, sigma, start = np.ma.array(curves(8)), np.tile(X, (8, 1)), np.full((8, 30), 0.03), np.tile(START, (8, 1))
    x[0, 1], y[1, 2], sigma[2, 3], start[3, 0], y[4, 2:], start[5, 1] = np.nan, np.inf, 0, np.nan, np.ma.masked, -1e3
    with pytest.warns(ff.FitWarning) as caught:
        batch = ff.fit_many(model, x, y, start, sigma=sigma, where=np.arange(8) != 6)
    (warning,) = (each for each in caught if "slow" not in str(each.message))
    assert "6 of 7 fits failed" in str(warning.message) and warning.filename == __file__
    later = [Status.INVALID_START, Status.TOO_FEW_POINTS, Status.NOT_FINITE, Status.SKIPPED, Status.CONVERGED]
    assert batch.status.tolist() == [Status.INVALID_DATA] * 3 + later
    for values in (batch.params, batch.stderr, batch.chi2, batch.predict(), batch.predict([0, 1])):
        assert np.isnan(values[:7]).all() and np.isfinite(values[7]).all()
    assert [batch[row].success for row in range(8)] == batch.success.tolist()


def test_a_row_out_of_steps_keeps_its_last_iterate():
    with pytest.warns(ff.FitWarning, match="2 MAX_ITERATIONS"):
        batch = ff.fit_many(decay, X, curves(2), (9, 5, 3), max_iter=1)
    assert np.isnan(batch.params).all() and np.isfinite(batch.last_params).all()


def test_undetermined_parameters_are_counted():
    with pytest.warns(ff.FitWarning, match="2 of 2 fits have undetermined"):
        batch = ff.fit_many(lambda x, a, b, c: (a + b) * x + c, X, curves(2), START)
    assert_array_equal(batch.undetermined, [[True, True, False]] * 2)
    assert np.isinf(batch.stderr[:, :2]).all()


def test_a_plain_python_model_warns_once():
    with pytest.warns(ff.FitWarning, match="slow") as caught:
        batch = ff.fit_many(plain_decay, X, curves(5), START)
    assert len(caught) == 1 and not batch.compiled


@pytest.mark.parametrize("dtype", ["uint8", "int32", "float32", ">f8"])
@pytest.mark.parametrize("rows", [3, 5000])
def test_other_dtypes_give_the_float64_answer(dtype, rows):
    y = (60 * curves(rows)).astype(dtype)
    batch = ff.fit_many(decay, X, y, (150, 1, 20))
    assert_array_equal(batch.params, ff.fit_many(decay, X, y.astype(float), (150, 1, 20)).params)
    assert_allclose(batch[-1].residuals, y[-1] - batch.predict()[-1], atol=1e-11)


@MODELS
@pytest.mark.parametrize("leading", [(0,), (2, 0)])
@pytest.mark.parametrize("options", [{"p0": START}, {}, {"p0": START, "shared": ["b"]}])
def test_an_empty_batch(model, leading, options):
    batch = ff.fit_many(model, X, np.empty((*leading, 30)), **options)
    assert batch.stderr.shape == (*leading, 3) and batch.cov.shape == (*leading, 3, 3)
    assert batch.predict().shape == (*leading, 30) and batch.predict([1, 2]).shape == (*leading, 2)


@pytest.mark.parametrize("options", [{"p0": START}, {}, {"p0": START, "shared": ["b"]}])
def test_no_row_wanted(options):
    assert_array_equal(ff.fit_many(decay, X, curves(40), where=False, **options).status, Status.SKIPPED)


def test_data_frames_keep_their_labels_and_must_agree():
    y = pd.DataFrame(curves(3), index=pd.Index(list("pqr"), name="well"), columns=X)
    batch = ff.fit_many(decay, y.columns, y, {"a": pd.Series([2, 3, 4], y.index), "b": 1, "c": 0})
    assert_row(batch, 1, X, y.loc["q"].to_numpy())
    assert ff.fit_many(decay, X, y.T, START, axis=0).to_xarray()["well"].values.tolist() == list("pqr")
    with pytest.raises(ValueError, match="fixed and Y have different indexes"):
        ff.fit_many(decay, X, y, START, fixed={"c": pd.Series([0.1, 0.2, 0.3], list("rqp"))})
    with pytest.raises(ValueError, match="sigma and Y have different indexes"):
        ff.fit_many(decay, X, y, START, sigma=y.iloc[::-1])


@SLOW
@pytest.mark.parametrize("model", [lambda x, a, b, c: a * np.exp(-b * x) + c, plain_decay])
@pytest.mark.parametrize("rows", [3, 5000])
def test_pickles_hold_small_data_only(model, rows):
    y = curves(rows)
    batch = ff.fit_many(model, X, y, np.tile(START, (rows, 1)), where=np.arange(rows) < 3, sigma=0.03 + 0 * y)
    stored = pickle.dumps(batch)
    restored = pickle.loads(stored)
    assert_array_equal(restored.stderr, batch.stderr)
    assert_array_equal(restored.predict([0, 1]), batch.predict([0, 1]))
    if rows == 3:
        assert_array_equal(restored[1].residuals, batch[1].residuals)
    else:
        assert y[1].tobytes() not in stored
        with pytest.raises(ValueError, match="not pickled"):
            restored[1]


def test_small_data_are_copied_and_a_change_to_large_data_is_noticed():
    small, large, x = curves(2), curves(5000), X.copy()
    first, second = ff.fit_many(decay, x, small, START), ff.fit_many(decay, x, large, START)
    expected = small[0] - first.predict()[0]
    small[0, 0] = large[0, 0] = x[0] = 7
    assert_allclose(first[0].residuals, expected, atol=1e-14)
    assert np.isfinite(second[1].residuals).all()
    with pytest.raises(ValueError, match="changed"):
        second[0].residuals  # noqa: B018
    with pytest.raises(AttributeError, match="immutable"):
        first.params = 0
    assert not first.params.flags.writeable


def test_progress_counts_the_fits(capsys):
    ff.fit_many(decay, X, curves(50), START, progress=True)
    assert "50/50" in capsys.readouterr().err
    ff.fit_many(decay, X, curves(50), START)
    assert not capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"x": X[:-1]}, "x has shape"),
        ({"x": np.where(np.arange(30) == 4, np.nan, X)}, r"x\[4\] is NaN"),
        ({"x": "time"}, "needs Y to be an xarray"),
        ({"sigma": np.arange(30.0)}, r"sigma\[0\] is zero"),
        ({"sigma": -1}, "sigma is -1"),
        ({"sigma": np.ones(4)}, "needs an axis of 1"),
        ({"sigma": np.eye(30)}, "covariance matrix"),
        ({"sigma": 1, "sigma_x": -X}, r"sigma_x\[1\]"),
        ({"sigma_x": 1}, "give sigma too"),
        ({"sigma": 1, "loss": "poisson"}, "from the counts"),
        ({"p0": np.ones((5, 3))}, "rows of Y have shape"),
        ({"where": [0, 1, 1, 0]}, "True or False"),
        ({"axis": 2}, "out of bounds"),
        ({"axis": "time"}, "names go in dim"),
        ({"dim": "time"}, "give axis"),
        ({"ridge": "cv"}, "give the rows of a batch a number"),
        ({"shared": ["q"]}, "shared"),
        ({"shared": ["b"], "loss": "huber"}, "shared combines"),
        ({"Y": 1.0}, "single number"),
        ({"Y": np.empty((3, 0))}, "no points"),
        ({"Y": [[1, 2], [3]]}, "different lengths"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        ff.fit_many(**{"model": decay, "x": X, "Y": curves(4), "p0": START} | options)


@pytest.mark.parametrize("unit", [1e-30, 1.0, 1e30])
def test_linear_models_in_any_units(unit):
    rng = np.random.default_rng(0)
    table, y = pd.DataFrame(rng.normal(size=(20, 2)), columns=["u", "v"]), unit * rng.normal(size=(5, 20))
    design = np.c_[np.ones(20), table]
    batch = ff.fit_many(ff.models.linear(), table, y)
    assert batch.names == ("c0", "u", "v") and not batch.iterations.any()
    assert_allclose(batch.params, np.linalg.lstsq(design, y.T)[0].T, rtol=1e-10)
    assert_allclose(batch.predict(table[["v", "u"]][:3]), batch.params @ design[:3].T, rtol=1e-10)


def test_an_ill_conditioned_polynomial_gets_the_better_basis():
    x, y = 2000 + np.arange(30.0), curves(3)
    batch = ff.fit_many(ff.models.polynomial(6), x, y)
    expected = np.polynomial.Polynomial.fit(x, y[2], 6)
    assert_allclose(batch.params[2], expected.convert().coef, rtol=1e-7)
    assert_allclose(batch.chi2[2], ((y[2] - expected(x)) ** 2).sum(), rtol=1e-9)
    assert_allclose(batch.predict()[2], expected(x), rtol=1e-9)
    assert_allclose(batch.predict(x + 0.5)[2], expected(x + 0.5), rtol=1e-9)
    assert_allclose(batch[2].residuals, y[2] - expected(x), atol=1e-9)


def test_counts_match_a_generalised_linear_model():
    import statsmodels.api as sm

    y = np.random.default_rng(0).poisson(np.exp(2 - 0.5 * X), (2500, 30))
    batch = ff.fit_many(lambda x, a, b: np.exp(a + b * x), X, y, (1, 0), loss="poisson")
    peer = sm.GLM(y[7], sm.add_constant(X), sm.families.Poisson()).fit(tol=1e-13)
    assert_allclose([batch.params[7], batch.stderr[7]], [peer.params, peer.bse], rtol=1e-6)


def test_huber_matches_a_robust_linear_model():
    import statsmodels.api as sm

    y = 1 + 2 * X + np.random.default_rng(0).standard_t(2, (3, 30))
    batch = ff.fit_many(ff.models.line, X, y, loss="huber")
    peer = sm.RLM(y[1], sm.add_constant(X)).fit(tol=1e-13, maxiter=500, conv="coefs")
    assert_allclose([batch.params[1], batch.stderr[1]], [peer.params, peer.bse], rtol=1e-5)


def test_errors_in_x_for_each_row():
    from odrpack import odr_fit

    y, errors = curves(4), np.tile(0.02 + 0.01 * X, (4, 1))
    errors[0, 3], errors[1, 5] = -1, np.nan
    with pytest.warns(ff.FitWarning, match="1 INVALID_DATA"):
        batch = ff.fit_many(decay, X, y, START, sigma=0.03, sigma_x=errors, nan_policy="omit")
    assert batch.dof.tolist()[1:] == [26, 27, 27]
    peer = odr_fit(lambda x, p: decay(x, *p), X, y[2], START, weight_x=errors[2] ** -2, weight_y=0.03**-2, sstol=1e-14)
    assert_allclose(batch.params[2], peer.beta, rtol=1e-5)
    assert_allclose(batch.predict()[2], decay(X, *batch.params[2]))


@pytest.mark.parametrize("rows", [5, 300])
@pytest.mark.parametrize("loss", ["squared", "huber"])
@pytest.mark.parametrize("name", ["gaussian", "sine"])
def test_no_start_finds_each_rows_own_optimum(name, loss, rows):
    rng, x, model = np.random.default_rng(1), np.linspace(100, 110, 80), getattr(ff.models, name)
    low, high = {"gaussian": ([2, 101, 0.2, -5], [9, 109, 1, 5]), "sine": ([2, 0.2, -3, -5], [9, 2, 3, 5])}[name]
    truth = rng.uniform(low, high, (rows, 4))
    y = model(x, *truth.T[..., None]) + rng.normal(0, 0.1, (rows, 80))
    y[0, 0] = np.nan
    with pytest.warns(ff.FitWarning, match=rf"^1 of {rows} fits failed \(1 INVALID_DATA\); see .status$"):
        batch = ff.fit_many(model, x, y, loss=loss)
    assert (abs(batch.predict() - model(x, *truth.T[..., None]))[1:] < 0.3).all()


@SLOW
def test_no_start_for_a_plain_python_model():
    y = curves(2)
    assert_row(ff.fit_many(plain_decay, X, y), 1, X, y[1])


def test_starts_bounds_and_fixed_values_are_copied():
    y, offset, lower, start = curves(2), np.full(2, 0.5), np.zeros(2), np.full(2, 2.0)
    batch = ff.fit_many(decay, X, y, {"a": start, "b": 1}, fixed={"c": offset}, bounds={"b": (lower, None)})
    expected = batch[0].interval(method="profile")
    offset[:], lower[:], start[:] = 9, 9, np.nan
    assert_array_equal(batch[0].interval(method="profile"), expected)


@SLOW
@pytest.mark.parametrize("model", [decay, plain_decay])
def test_predict_notices_a_change_to_a_large_x(model):
    x, y = np.tile(X, (5000, 1)), curves(5000)
    y[1, 3] = np.nan
    batch = ff.fit_many(model, x, y, START, where=np.arange(5000) < 3, nan_policy="omit")
    assert_allclose(batch.predict()[2], decay(X, *batch.params[2]))
    x[2] *= 2
    with pytest.raises(ValueError, match="changed"):
        batch.predict()


def test_polynomials_whose_powers_cancel_keep_their_curves_without_the_data():
    y, x = curves(5000), X + 2000
    batch = ff.fit_many(ff.models.polynomial(4), x, y, where=np.arange(5000) < 3)
    expected = [np.polynomial.Polynomial.fit(x, row, 4)(x) for row in y[:3]]
    y *= 2
    for curve in (batch.predict(), batch.predict(x), pickle.loads(pickle.dumps(batch)).predict(x)):
        assert_allclose(curve[:3], expected, atol=1e-10)
    with pytest.raises(ValueError, match="changed"):
        batch[0]


@SLOW
@pytest.mark.parametrize("inner", [decay, plain_decay])
def test_predict_notices_a_change_to_what_the_model_captures(inner):
    gain = 1.0
    batch = ff.fit_many(lambda x, a, b, c: gain * inner(x - x[0], a, b, c), X, curves(2), START)
    assert_allclose(batch.predict(X), batch.predict())
    gain = 1.01
    with pytest.raises(ValueError, match="no longer gives the fitted values"):
        batch.predict(X)
