"""`Fitter.fit`, and `Fitter.solve` from Python."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastfit as ff
from tests.routes import NOISE, START, X, Y, by_scipy, decay, plain

both_ways = pytest.mark.parametrize("model", [decay, plain(decay)], ids=["compiled", "plain"])
SIGMA = np.linspace(0.01, 0.03, 30)
TABLE = np.column_stack([X, np.sin(X)])


def solved(fitter, x, y, start, sigma=None):
    params, stats = np.array(start, float), np.zeros(3)
    cov = np.zeros((len(params),) * 2)
    return fitter.solve(x, y, params, sigma, cov, stats), params, cov, stats


@both_ways
@pytest.mark.parametrize("sigma", [None, 0.02, SIGMA], ids=["none", "scalar", "array"])
def test_agrees_with_scipy(model, sigma):
    popt, pcov = by_scipy(decay, X, Y, START, sigma=sigma, absolute_sigma=sigma is not None)
    fitter = ff.Fitter(model, START)
    result, (status, params, cov, stats) = fitter.fit(X, Y, sigma=sigma), solved(fitter, X, Y, START, sigma)
    assert status == 0 and fitter.compiled == result.compiled == (model is decay)
    assert_allclose([result.params, params], [popt] * 2, rtol=1e-7)
    assert_allclose([result.cov, cov], [pcov] * 2, rtol=1e-4)
    assert_allclose(stats, [result.chi2, 27, result.iterations])


OPTIONS = [
    *({"loss": loss} for loss in ("huber", "tukey", "cauchy", "soft_l1", "absolute", "poisson")),
    {"loss": "huber", "scale": 0.005},
    {"ridge": 0.1},
    {"lasso": 0.1, "penalize": ["c"]},
    {"bounds": {"b": (None, 1.2)}},
    {"fixed": {"c": 0.1}},
    {"method": "gauss-newton"},
    {"nan_policy": "omit"},
]


@both_ways
@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_options_mean_what_they_do_in_fit(model, options):
    y = np.where(np.arange(30) == 9, np.nan if "nan_policy" in options else 1.4, Y)
    expected, fitter = ff.fit(decay, X, y, START, **options), ff.Fitter(model, START, **options)
    status, params, cov, _ = solved(fitter, X, y, START)
    assert status == 0
    assert_allclose([fitter.fit(X, y).params, params], [expected.params] * 2, rtol=1e-5)
    assert_allclose(cov, expected.cov, rtol=1e-3)


@both_ways
def test_solve_reads_a_fixed_parameter_on_every_call(model):
    fitter = ff.Fitter(model, START, fixed={"c": 0.0})
    for offset in (0.2, 0.7):
        status, params, cov, stats = solved(fitter, X, decay(X, 3, 2, offset), (1, 1, offset))
        assert status == 0 and not cov[2].any() and stats[1] == 28
        assert_allclose(params, (3, 2, offset))
    assert fitter.fit(X, Y, (1, 1, 9))["c"] == 0


@both_ways
def test_start_may_be_given_later_in_part_or_never(model):
    popt = by_scipy(decay, X, Y, START)[0]
    for own, later in ((None, None), (None, START), ({"b": 1}, None), (START, {"b": 2}), ({"a": 2}, {"b": 2})):
        assert_allclose(ff.Fitter(model, own).fit(X, Y, later).params, popt, rtol=1e-6)
    with pytest.raises(ValueError, match="p0 has 2 values"):
        ff.Fitter(model, START).fit(X, Y, (1, 1))


def test_captured_values_are_copied_once():
    state, start = {"gain": 2.0, "background": np.sin(X)}, [1.0]
    models = (lambda x, a: a * state["gain"] * x, lambda x, a: a * state["gain"] * x + state["background"])
    cases = [(ff.Fitter(model, start), model(X, 3)) for model in models]
    state["gain"], state["background"][:], start[0] = 7.0, 0, np.nan
    for fitter, y in cases:
        for each in (fitter, pickle.loads(pickle.dumps(fitter)), copy.deepcopy(fitter)):
            found = [each.fit(X, y, sigma=sigma)["a"] for sigma in (None, np.eye(30))]
            assert_allclose([*found, each.fit(pd.Series(X), y)["a"], solved(each, X, y, [1])[1][0]], 3)
    with pytest.raises(ValueError, match="captured arrays have 30"):
        cases[1][0].fit(X[:9], Y[:9])
    assert solved(cases[1][0], X[:9], Y[:9], [1])[0] == ff.Status.INVALID_ARRAYS


def plane(xy, a, b, c):
    x, y = xy
    return a * x + np.exp(b * y) + c


@pytest.mark.parametrize("model", [plane, plain(plane)], ids=["compiled", "plain"])
@pytest.mark.parametrize("x", [tuple(TABLE.T), TABLE.T, TABLE.T.copy()], ids=["tuple", "transposed", "matrix"])
def test_several_predictors(model, x):
    y, fitter = plane(x, 1, 2, 3), ff.Fitter(model, (1, 1, 1))
    assert_allclose([fitter.fit(x, y).params, solved(fitter, x, y, (1, 1, 1))[1]], [(1, 2, 3)] * 2)


def test_image():
    xy, true, start = tuple(np.mgrid[:7.0, :6]), (5, 3.2, 2.7, 1.1, 1.4, 1), (4, 3, 3, 1, 1, 0)
    fitter, image = ff.Fitter(ff.models.gaussian_2d, start), ff.models.gaussian_2d(xy, *true)
    assert_allclose([fitter.fit(xy, image).params, solved(fitter, xy, image, start)[1]], [true] * 2)


@pytest.mark.parametrize("p0", [None, (0, 0, 0)])
@pytest.mark.parametrize("intercept", [True, False])
def test_linear_model(p0, intercept):
    design = np.column_stack([np.ones(30), TABLE])[:, 1 - intercept :]
    expected = np.linalg.lstsq(design, Y)[0]
    fitter = ff.Fitter(ff.models.linear(intercept), p0 and p0[: len(expected)])
    assert_allclose([fitter.fit(TABLE, Y).params, solved(fitter, TABLE, Y, 0 * expected)[1]], [expected] * 2)
    assert fitter.fit(pd.DataFrame(TABLE, columns=["u", "v"]), Y, {"u": 1})["v"] == pytest.approx(expected[-1])
    assert solved(fitter, TABLE[:, :1], Y, 0 * expected)[0] == ff.Status.INVALID_ARRAYS
    assert solved(fitter, TABLE[:9], Y, 0 * expected)[0] == ff.Status.INVALID_ARRAYS


@pytest.mark.parametrize(
    ("model", "x"),
    [(lambda x, a, b: a * (x - x.mean()) + b, X), (lambda x, a, b: a * x[:, 0] + b * x[:, 1], TABLE)],
    ids=["mean", "columns"],
)
def test_model_that_needs_its_data_still_solves(model, x):
    fitter = ff.Fitter(model, (1, 1))
    assert not fitter.compiled and "not compiled because" in repr(fitter)
    assert_allclose(solved(fitter, x, model(x, 2, 3), (1, 1))[1], (2, 3))


def changed(values, value):
    return np.where(np.arange(len(values)) == 4, value, values)


FAILURES = {
    "NaN in y": ({"y": changed(Y, np.nan)}, "INVALID_DATA"),
    "infinite x": ({"x": changed(X, np.inf)}, "INVALID_DATA"),
    "zero sigma": ({"sigma": changed(SIGMA, 0)}, "INVALID_DATA"),
    "negative scalar sigma": ({"sigma": -1.0}, "INVALID_DATA"),
    "two points": ({"x": X[:2], "y": Y[:2]}, "TOO_FEW_POINTS"),
    "NaN start": ({"start": (1, np.nan, 1)}, "INVALID_START"),
    "start outside": ({"start": (-1, 1, 1)}, "INVALID_START"),
    "overflow": ({"start": (1, -1e3, 1)}, "NOT_FINITE"),
    "one x": ({"x": np.ones(30)}, "INDETERMINATE"),
}


@both_ways
@pytest.mark.parametrize("name", FAILURES)
def test_failure_is_a_status_and_leaves_params(model, name):
    arguments = {"x": X, "y": Y, "start": START} | FAILURES[name][0]
    status, params, cov, _ = solved(ff.Fitter(model, START, bounds={"a": (0, None)}), **arguments)
    assert ff.Status(status).name == FAILURES[name][1] and np.isnan(cov).all()
    assert_array_equal(params, arguments["start"])


@both_ways
@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_solve_gives_no_wrong_answer_in_extreme_units(model, unit):
    units = np.array([unit, 1, unit])
    status, params, _, _ = solved(ff.Fitter(model, START), X, Y * unit, START * units)
    assert status != 0 or np.allclose(params / units, by_scipy(decay, X, Y, START)[0])


def test_solve_does_not_take_underflow_for_a_perfect_fit():
    status, params, _, _ = solved(ff.Fitter(lambda x, a: a * x, [1]), X, 1e-200 * X, [1.0])
    assert status != 0 or params[0] / 1e-200 == pytest.approx(1)
    status, params, _, _ = solved(ff.Fitter(lambda x, a: (np.sqrt(a) * x) ** 2, [1]), X, 3e-200 * X**2, [1e-200])
    assert status != 0 or params[0] / 1e-200 == pytest.approx(3)


MISMATCHED = {
    "short x": {"x": X[:9]},
    "short y": {"y": Y[:9]},
    "empty": {"x": X[:0], "y": Y[:0]},
    "short sigma": {"sigma": SIGMA[:9]},
    "empty sigma": {"sigma": SIGMA[:0]},
    "short params": {"params": np.ones(2)},
    "long params": {"params": np.ones(4)},
    "small cov": {"cov": np.ones((2, 2))},
    "short stats": {"stats": np.ones(2)},
    "two predictors": {"x": (X, X)},
}


@both_ways
@pytest.mark.parametrize("name", MISMATCHED)
def test_mismatched_arrays_are_refused_untouched(model, name):
    arguments = {"x": X, "y": Y, "params": np.ones(3), "cov": np.ones((3, 3)), "stats": np.ones(3)} | MISMATCHED[name]
    assert ff.Fitter(model, START).solve(**arguments) == ff.Status.INVALID_ARRAYS
    assert all((arguments[name] == 1).all() for name in ("params", "cov", "stats"))


@both_ways
def test_wrong_types_raise(model):
    fitter = ff.Fitter(model, START)
    for y, params in ((Y, np.ones(3, int)), (Y, [1.0] * 3), (Y.astype("f4"), np.ones(3)), (np.ma.array(Y), np.ones(3))):
        with pytest.raises(TypeError, match="plain float64 array"):
            fitter.solve(X, y, params)
    with pytest.raises(ValueError, match="params is read-only"):
        fitter.solve(X, Y, np.broadcast_to(1.0, 3))


@both_ways
def test_strided_arrays_are_read_and_written_in_place(model):
    room, data = np.ones((3, 4)), np.column_stack([X, Y])[::-1]
    assert ff.Fitter(model, START).solve(data[:, 0], data[:, 1], room[:, 1]) == 0
    assert_allclose(room[:, 1], by_scipy(decay, X, Y, START)[0], rtol=1e-7)
    assert (room[:, [0, 2, 3]] == 1).all()


@both_ways
def test_counts_take_no_sigma(model):
    fitter = ff.Fitter(model, START, loss="poisson")
    assert solved(fitter, X, Y, START, SIGMA)[0] == ff.Status.INVALID_ARRAYS
    with pytest.raises(ValueError, match="leave out sigma"):
        fitter.fit(X, Y, sigma=SIGMA)


@pytest.mark.parametrize("model", [decay, ff.models.linear()], ids=["decay", "linear"])
@pytest.mark.parametrize(
    "options", [{"ridge": "cv"}, {"progress": True}, {"sigma": 1.0}, {"sigma_x": 1.0}, {"loss": "l7"}], ids=str
)
def test_option_without_meaning_raises_when_built(model, options):
    with pytest.raises(ValueError, match=r"cv|sigma|loss"):
        ff.Fitter(model, **options)


@both_ways
def test_threads_get_the_serial_answers(model):
    fitter, rows = ff.Fitter(model, START), [Y + k * NOISE for k in range(200)]

    def both(y):
        return fitter.fit(X, y).params, solved(fitter, X, y, START)[1]

    with ThreadPoolExecutor(4) as pool:
        assert_array_equal(list(pool.map(both, rows)), list(map(both, rows)))
