"""The masks and units of astropy and pint, on every verb."""

import pickle
import subprocess
import sys
import warnings

import astropy.units as u
import dask.array as da
import numpy as np
import pandas as pd
import pint
import pytest
import xarray as xr
from astropy.nddata import NDDataArray
from astropy.table import Column, MaskedColumn
from astropy.utils.masked import Masked
from numpy.testing import assert_allclose
from scipy import optimize

import fastfit as ff
from tests.routes import START, X, Y, decay, plain

REGISTRY = pint.UnitRegistry()
REGISTRY.define("tick = 0.25 * second")
Q = REGISTRY.Quantity
SIGMA = 0.01 + 0.01 * X
HIDDEN = np.isin(np.arange(30), (0, 11))
pytestmark = pytest.mark.filterwarnings("error")

VERBS = {
    "fit": lambda *data, **options: ff.fit(decay, *data, START, **options),
    "plain": lambda *data, **options: ff.fit(plain(decay), *data, START, **options),
    "Fitter": lambda *data, **options: ff.Fitter(decay, START).fit(*data, **options),
    "fit_many": lambda x, y, **options: ff.fit_many(decay, x, [y, y], START, **options)[1],
    "ransac": lambda *data, **options: ff.ransac(decay, *data, START, threshold=9, **options),
    "cross_validate": lambda *data, **options: ff.cross_validate(decay, *data, START, **options).result,
}


def assert_same(result, expected):
    assert_allclose(result.params, expected.params, rtol=1e-6)
    assert_allclose(result.stderr, expected.stderr, rtol=1e-4)
    assert result.dof == expected.dof


MASKS = {
    "MaskedColumn": lambda v: MaskedColumn(v, mask=HIDDEN),
    "Masked": lambda v: Masked(v, HIDDEN),
    "Masked quantity": lambda v: Masked(v * u.m, HIDDEN),
    "NDData": lambda v: NDDataArray(v, mask=HIDDEN, unit="m"),
    "in pint": lambda v: Q(np.ma.array(v, mask=HIDDEN), "m"),
    "list of items": lambda v: list(np.ma.array(v, mask=HIDDEN)),
    "list of quantities": lambda v: list(Masked(v * u.m, HIDDEN)),
    "chunks": lambda v: da.ma.masked_array(da.from_array(v, 8), HIDDEN),
}


@pytest.mark.parametrize("form", MASKS)
@pytest.mark.parametrize("name", ["x", "y", "sigma"])
def test_masks_are_honoured(form, name):
    data = {"x": X, "y": Y, "sigma": SIGMA}
    expected = ff.fit(decay, X[~HIDDEN], Y[~HIDDEN], START, sigma=SIGMA[~HIDDEN])
    data[name] = MASKS[form](np.where(HIDDEN, -999, data[name]))
    if name == "sigma" and form in ("Masked quantity", "NDData", "list of quantities", "in pint"):
        data["y"] = Q(Y, "m") if form == "in pint" else Y * u.m
    x, y, sigma = data.values()
    for verb in ["fit"] if form == "chunks" else VERBS:
        assert_same(VERBS[verb](x, y, sigma=sigma), expected)
    model = (lambda x, *p: decay(x.m, *p)) if (form, name) == ("in pint", "x") else decay  # SciPy leaves it a quantity
    assert_allclose(ff.curve_fit(model, x, y, START, sigma)[0], expected.params, rtol=1e-6)


def test_masks_of_several_predictors_and_of_their_errors():
    def plane(x, a, b):
        return a * x[0] + b * x[1]

    kept, spoiled = ~HIDDEN, Masked(np.where(HIDDEN, -999, X), HIDDEN)
    expected = ff.fit(plane, (X[kept], Y[kept]), SIGMA[kept], sigma=0.1, sigma_x=(0.1, 0))
    for x, errors in (((spoiled, Y), 0.1), ([spoiled * u.s, Y * u.V], 0.1), ((X, Y), Masked(0.1 + 0 * X, HIDDEN))):
        assert_same(ff.fit(plane, x, SIGMA, sigma=0.1, sigma_x=(errors, 0)), expected)
    table = Masked(np.c_[spoiled.unmasked, Y] * u.m, np.c_[HIDDEN, HIDDEN & False])
    regression = ff.fit(ff.models.linear(), table, SIGMA + X**2)
    assert_same(regression, ff.fit(ff.models.linear(), np.c_[X, Y][kept], (SIGMA + X**2)[kept]))
    assert_allclose(regression.predict([[100, 200]] * u.cm), regression.predict([[1, 2]]))


def test_a_masked_variance_leaves_its_point_out():
    matrix = np.ma.array(np.diag(np.where(HIDDEN, 9, SIGMA**2)), mask=np.diag(HIDDEN))
    assert_same(VERBS["fit"](X, Y, sigma=matrix), VERBS["fit"](X[~HIDDEN], Y[~HIDDEN], sigma=SIGMA[~HIDDEN]))


KINDS = {
    "astropy": lambda values, unit: values * u.Unit(unit),
    "pint": Q,
    "Column": lambda values, unit: Column(values, unit=unit),
    "list": lambda values, unit: list(values * u.Unit(unit)),
    "objects": lambda values, unit: pd.Series([Q(value, unit) for value in values], dtype=object),
    "DataArray": lambda values, unit: xr.DataArray(Q(values, unit)),
}


@pytest.mark.parametrize("verb", VERBS)
@pytest.mark.parametrize("kind", KINDS)
def test_errors_and_new_x_are_converted(verb, kind):
    make, expected = KINDS[kind], VERBS["fit"](X, Y, sigma=SIGMA)
    for _ in range(2):
        result = VERBS[verb](make(X, "s"), make(Y, "V"), sigma=make(1e3 * SIGMA, "mV"))
        assert_same(result, expected)
    result, later = pickle.loads(pickle.dumps(result)), make(np.array([500.0, 900]), "ms")
    assert_allclose(result.predict(later), expected.predict([0.5, 0.9]), rtol=1e-6)
    assert_allclose(result.jacobian(later), expected.jacobian([0.5, 0.9]), rtol=1e-5)
    assert_allclose(
        result.band(later, kind="prediction", sigma=make(np.array([70.0, 80]), "mV")),
        expected.band([0.5, 0.9], kind="prediction", sigma=[0.07, 0.08]),
        rtol=1e-5,
    )


@pytest.mark.parametrize("make", [KINDS["astropy"], Q], ids=["astropy", "pint"])
def test_a_covariance_matrix_and_errors_in_x_are_converted(make):
    x, y, matrix = make(X, "s"), make(Y, "V"), 1e-4 * 0.5 ** abs(np.arange(30) - np.arange(30)[:, None])
    fit = VERBS["fit"]
    assert_same(fit(x, y, sigma=make(1e6 * matrix, "mV**2")), fit(X, Y, sigma=matrix))
    assert_same(fit(x, y, sigma=0.01, sigma_x=make(20, "ms")), fit(X, Y, sigma=0.01, sigma_x=0.02))
    assert_same(VERBS["fit_many"](x, y, sigma=0.01, sigma_x=make(20, "ms")), fit(X, Y, sigma=0.01, sigma_x=0.02))
    pcov = ff.curve_fit(decay, X, y, START, make(-1e3 * SIGMA, "mV"), True)[1]
    assert_allclose(pcov, fit(X, Y, sigma=SIGMA).cov, rtol=1e-5)
    with pytest.raises(ValueError, match="as a covariance matrix"):
        fit(x, y, sigma=make(matrix, "V"))


def test_each_predictor_has_its_own_unit():
    def model(x, a, b):
        return a * x[0] + b * x[1] ** 2

    expected = ff.fit(model, (X, Y), X + Y, sigma=0.1, sigma_x=(0.02, 0.03))
    result = ff.fit(model, (X * u.s, Y * u.m), X + Y, sigma=0.1, sigma_x=(20 * u.ms, 3 * u.cm))
    assert_same(result, expected)
    assert_allclose(result.predict(([2] * u.min, [5] * u.cm)), expected.predict(([120], [0.05])))


@pytest.mark.parametrize(
    ("y", "sigma"),
    [
        (Y * u.deg_C, 50 * u.mK),
        (Y * u.K, 0.05 * u.deg_C),
        (Y * u.deg_C, 0.09 * u.imperial.deg_F),
        (Y * u.ABmag, 50 * u.mmag),
        (Q(Y, "degC"), Q(50, "mK")),
        (Q(Y, "K"), Q(0.05, "degC")),
        (Q(Y, "degC"), Q(0.09, "delta_degF")),
        (Q(Y, "degC"), [Q(0.05, "K"), Q(0.09, "degF")] * 15),
        (Y * u.V, [0.05 * u.V, 50 * u.mV] * 15),
        (Y * u.percent, 5e-4 * u.one),
    ],
)
def test_an_error_is_a_difference(y, sigma):
    assert_same(VERBS["fit"](X, y, sigma=sigma), VERBS["fit"](X, Y, sigma=0.05))


def test_a_new_x_is_no_difference():
    for celsius, kelvins in ((X * u.deg_C, 275.15 * u.K), (Q(X, "degC"), Q(275.15, "K"))):
        result = VERBS["fit"](celsius, Y)
        assert_allclose(result.predict(kelvins), result.predict(2))


def test_units_outlive_a_pickle_without_the_data_or_the_registry():
    x = np.linspace(0, 4, 100_000)
    result = pickle.loads(pickle.dumps(VERBS["fit"](Q(x, "tick"), decay(x, 2, 1, 0.5))))
    assert_allclose(result.predict(Q(0.5, "s")), decay(2, 2, 1, 0.5))


def test_units_on_dask():
    expected, lazy = VERBS["fit"](X, Y, sigma=SIGMA), da.from_array(Y, 8)
    for x, y, sigma, later in (
        (Q(X, "s"), Q(lazy, "V"), Q(1e3 * SIGMA, "mV"), Q(500, "ms")),
        (Q(da.from_array(X, 9), "s"), Q(Y, "V"), Q(da.from_array(1e3 * SIGMA), "mV"), Q(500, "ms")),
        (X * u.s, da.from_array(Y * u.V, 8, asarray=False), 1e3 * SIGMA * u.mV, 500 * u.ms),
    ):
        result = VERBS["fit"](x, y, sigma=sigma)
        assert_same(result, expected)
        assert_allclose(result.predict(later), expected.predict(0.5))
    batch = ff.fit_many(decay, Q(X, "s"), Q(da.stack([lazy] * 2), "V"), START, sigma=Q(1e3 * SIGMA, "mV"))
    assert_same(batch.compute()[1], expected)
    assert_allclose(batch.predict(Q([500], "ms")).compute()[1], expected.predict([0.5]))


def test_parameters_may_be_in_units_made_of_the_datas():
    x, y = X * u.s, Y * u.V
    result = ff.fit(decay, x, y, (y.max(), 1 / x.max(), 0), fixed={"c": 0.5 * u.V}, bounds={"b": (0 / u.s, 1 / u.s)})
    assert_same(result, ff.fit(decay, X, Y, START, fixed={"c": 0.5}, bounds={"b": (0, 1)}))


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"sigma": 1 * u.kg}, "sigma is in kg, which cannot be converted to the data's V"),
        ({"sigma": 5 * u.percent}, "cannot be converted"),
        ({"sigma": Q(1, "V")}, "another package"),
        ({"sigma": 1, "sigma_x": 1 * u.V}, "sigma_x is in V"),
        ({"y": Y, "sigma": 1 * u.mV}, r"sigma.to_value\('mV'\)"),
        ({"y": Y * u.ABmag, "sigma": 1 * u.Jy}, "cannot be converted"),
        ({"y": [1 * u.V, 2.0] * 15}, "mixes quantities with bare numbers"),
        ({"y": [1 * u.V, 2 * u.s] * 15}, "an item of y is in s"),
        ({"fixed": {"c": 500 * u.mV}}, "fixed is in mV"),
        ({"bounds": {"b": (0, 1 / u.ms)}}, "bounds is in 1 / ms"),
        ({"p0": [2, 1, 5] * u.mV}, "p0 is in mV"),
        ({"x": X, "y": Y, "p0": (Q(2, "V"), 1, 0)}, r"p0.m_as\('volt'\)"),
    ],
)
def test_what_cannot_be_converted_is_refused(changes, words):
    for _ in range(2):
        with pytest.raises(ValueError, match=words):
            ff.fit(**{"model": decay, "x": X * u.s, "y": Y * u.V, "p0": START} | changes)


def test_a_new_x_in_a_unit_that_the_fit_cannot_place_is_refused():
    for x in (X, X * u.m):
        with pytest.raises(ValueError, match="x is in ms"):
            VERBS["fit"](x, Y).predict(3 * u.ms)


ANGLE = np.linspace(5, 170, 30)
MISREAD = {
    "degrees": (lambda x, a, b: a * np.sin(x) + b, ANGLE * u.deg, Y, r"x.to_value\('radian'\)"),
    "degrees in pint": (lambda x, a, b: a * np.sin(x) + b * x, Q(ANGLE, "deg"), Y, "m_as"),
    "a phase": (lambda x, a, b: a * np.cos(2 * (x - b)), ANGLE * u.deg, Y * u.V, "radian"),
    "on a slope": (lambda x, a, b: a * np.cos(x / 2) + b * x, ANGLE * u.deg, Y, "radian"),
    "a ratio in a dict": (
        lambda x, a, b: a * b * x["l"] / x["d"],
        {"l": X * u.km, "d": u.Quantity(2, "m")},
        Y,
        "km / m",
    ),
    "only quantities": (lambda x, a, b: a * np.exp(-x / (b * u.s)), X * u.ms, Y, "fails on those"),
    "a column": (lambda x, a, b: a * np.cos(x) + b, Column(ANGLE, unit="deg"), Y, r"x.quantity.to_value"),
    "a masked angle": (lambda x, a, b: a * np.sin(x) + b, Masked(ANGLE * u.deg, HIDDEN), Y, "radian"),
    "one predictor": (lambda x, a, b: a * x[0] * np.cos(x[1]) + b, (X * u.m, ANGLE * u.deg), Y, r"x\[1\].to_value"),
    "a ratio": (lambda x, a, b: a * np.exp(-b * x[0] / x[1]), (X * u.m, (1 + X) * u.km), Y, "m and km"),
    "a sum": (lambda x, a, b: a * (x[0] + x[1]) ** b, (Q(X, "m"), Q(1 + X, "km")), Y, "meter and kilometer"),
    "a scaled number": (lambda x, a, b: a * np.log(x) + b, X * u.km / u.m, Y, r"to_value\(''\)"),
    "a quarter": (lambda x, a, b: a * np.sin((x - b) / 4), ANGLE * u.deg, Y, "radian"),
    "an array": (lambda x, a, b: a * np.cos(np.asarray(x) - b), ANGLE * u.deg, Y, "radian"),
    "a masked phase": (lambda x, a, b: a * np.cos(x - b), Masked(ANGLE * u.deg, HIDDEN), Y, "radian"),
    "converted twice": (lambda x, a, b: a * np.cos(x * np.pi / 180) + b, ANGLE * u.deg, Y, r"x\.value if it"),
    "an offset": (lambda x, a, b: a * (x[0] - x[1]) + b, (X * u.m, X**2 * u.cm), Y, r"x\[1\].to_value\('m'\)"),
    "the value": (lambda x, a, b: a * x * b**2, X * u.mV, Y * u.V, r"returns mV but y is in V.*y.to_value\('mV'\)"),
    "a captured unit": (lambda x, a, b: (a * x + b) * u.mV, X, Y * u.V, "returns mV"),
}


@pytest.mark.parametrize("name", MISREAD)
def test_a_model_that_differs_on_bare_numbers_is_refused(name):
    model, x, y, words = MISREAD[name]
    for verb in (ff.fit, ff.ransac, ff.holdout, ff.fit_many, lambda model, x, y, p0: ff.Fitter(model, p0).fit(x, y)):
        with pytest.raises(ValueError, match=words):
            verb(model, x, y, (1, 0.1))


def test_an_angle_among_the_rows_of_one_quantity_is_refused():
    with pytest.raises(ValueError, match="radian"):
        ff.fit(lambda x, a, b: a * np.tan(x[1]) + b * x[0], np.array([X, ANGLE]) * u.deg, Y)


def test_large_and_lazy_angles_are_refused_too():
    angle, model = np.linspace(0, 90, 100_000), MISREAD["degrees"][0]
    for x, y in (
        (angle * u.deg, angle),
        (angle * u.deg, da.from_array(angle)),
        (Q(da.from_array(angle), "deg"), angle),
    ):
        with pytest.raises(ValueError, match="bare numbers"):
            ff.fit(model, x, y)
    with pytest.raises(ValueError, match="bare numbers"):
        ff.curve_fit(model, angle * u.deg, angle)


@pytest.mark.parametrize(
    ("model", "x"),
    [
        (lambda x, a, b: a * np.cos(np.deg2rad(x)) + b, ANGLE * u.deg),
        (lambda x, a, b: a * np.cos((x - b) * np.pi / 180), ANGLE * u.deg),
        (lambda x, a, b: a * np.cos(x * np.pi / 180) + b, Column(ANGLE, unit="deg")),
        (lambda x, a, b: a * np.cos(x) + b, Q(X, "rad")),
        (lambda x, a, b: a * x**b, X * u.s),
        (lambda x, a, b: a + b * x, X * u.mV),
    ],
)
def test_a_model_that_means_the_same_or_takes_only_bare_numbers_is_fitted(model, x):
    y = model(np.asarray(getattr(x, "m", x)), 2, 0.5)
    for unit in ("V", "percent"):
        given = Q(y, unit) if isinstance(x, Q) else y * u.Unit(unit)
        assert_allclose(ff.fit(model, x, given, (1, 0)).params, (2, 0.5), rtol=1e-6)


def test_neither_package_is_imported():
    code = "import sys, fastfit as ff; ff.fit(ff.models.line, (0, 1, 2), (1, 3, 4), sigma=[1] * 3).predict([1])"
    subprocess.run([sys.executable, "-c", f"{code}; assert not {{'astropy', 'pint'}} & set(sys.modules)"], check=True)


@pytest.mark.parametrize("model", [decay, plain(decay)], ids=["compiled", "plain"])
def test_a_batch_predicts_at_a_converted_x(model):
    with warnings.catch_warnings(action="ignore", category=ff.FitWarning):  # a plain model is slow
        batch = pickle.loads(pickle.dumps(ff.fit_many(model, X * u.s, [Y, 2 * Y], START)))
    assert_allclose(batch.predict([500, 900] * u.ms), batch.predict([0.5, 0.9]))
    assert_allclose(batch.predict([[500], [900]] * u.ms), batch.predict([[0.5], [0.9]]))
    assert np.isnan(batch.predict(Masked([1.0, 2], [False, True]))).tolist() == [[False, True]] * 2


def test_the_threshold_of_ransac_is_a_difference_in_y():
    for y, threshold in ((Y * u.V, 100 * u.mV), (Q(Y, "degC"), Q(0.1, "K"))):
        assert ff.ransac(decay, X, y, START, threshold=threshold).threshold == pytest.approx(0.1)
    for y, options, words in ((Y, {}, "threshold is in mV"), (Y * u.V, {"sigma": 0.01}, "counts standard errors")):
        with pytest.raises(ValueError, match=words):
            ff.ransac(decay, X, y, START, threshold=100 * u.mV, **options)


def test_solve_takes_no_quantities_and_folds_no_masked_labels():
    with pytest.raises(TypeError, match="plain float64"):
        ff.Fitter(decay, START).solve(X * u.s, Y, np.array(START))
    with pytest.raises(ValueError, match="masked labels"):
        ff.cross_validate(decay, X, Y, START, folds=Masked(np.arange(30) % 3, HIDDEN))


@pytest.mark.parametrize("form", ["MaskedColumn", "Masked"])
def test_a_masked_value_of_the_model_is_not_taken_for_a_number(form):
    column = MASKS[form](np.where(HIDDEN, -999, X))
    for model, x in ((lambda x, a, b: a + b * column, X), (lambda x, a, b: a + b * x["t"], {"t": column})):
        with pytest.raises(ValueError, match=r"model\[0\] is NaN"):
            ff.fit(model, x, 1 + 2 * X, (1, 1))
        assert_allclose(ff.fit(model, x, np.ma.array(1 + 2 * X, mask=HIDDEN), (1, 1)).params, (1, 2))


def test_degrees_are_found_beside_a_fixed_factor_and_among_the_gaps_of_large_data():
    with pytest.raises(ValueError, match="radian"):
        ff.fit(lambda x, a, n, phase: a * np.cos(n * x - phase), ANGLE * u.deg, Y, (1, 3, 0.1), fixed={"n": 3})
    angle = np.linspace(0, 90, 150_000)
    with pytest.raises(ValueError, match="radian"):
        ff.fit(MISREAD["a phase"][0], Masked(angle * u.deg, angle < 9), angle, (1, 0.1))


def test_a_built_in_model_is_defined_on_numbers():
    for x in (X * u.percent, Q(X, "ppm")):
        assert_allclose(ff.fit(ff.models.line, x, 4 - 3 * X).params, (4, -3))


@pytest.mark.parametrize(
    ("model", "x"),
    [
        (lambda x, a: a * np.sin(x * np.pi / 180), ANGLE * u.deg),
        (lambda x, a: a * np.exp(-x), X * u.percent),
        (lambda x, a: a * np.sin(x), Q(ANGLE, "deg")),
        (lambda x, a: a * np.sin(x), xr.DataArray(ANGLE * u.deg)),
    ],
)
def test_curve_fit_reads_a_quantity_as_scipy_does_whatever_came_before(model, x):
    ff.curve_fit(model, X, Y)
    with warnings.catch_warnings(action="ignore", category=pint.UnitStrippedWarning):
        assert_allclose(ff.curve_fit(model, x, Y)[0], optimize.curve_fit(model, x, Y)[0], rtol=1e-6)


@pytest.mark.parametrize("make", [KINDS["astropy"], Q], ids=["astropy", "pint"])
def test_a_parameter_is_not_held_in_one_of_two_units_of_a_kind(make):
    x, y = make(X, "mV"), make(Y, "V")
    for options in ({"fixed": {"c": make(500, "mV")}}, {"bounds": {"b": (0, 1 / make(2, "V"))}}):
        with pytest.raises(ValueError, match="do not account for"):
            ff.fit(decay, x, y, START, **options)
    assert_same(ff.fit(decay, x, y, (y.max(), 1 / x.max(), 0)), VERBS["fit"](X, Y))


def test_masks_in_a_list_of_dask_arrays():
    row = MASKS["chunks"](np.where(HIDDEN, -999, Y))
    for rows in ([row, row], [[row], [row]], [Q(row, "V"), Q(row, "V")]):
        found = ff.fit_many(decay, X, rows, START).params.reshape(2, 3)
        assert_allclose(found[1], VERBS["fit"](X[~HIDDEN], Y[~HIDDEN]).params, rtol=1e-6)
