"""Data as people hold them: the float64 answer, or an error that says what to do."""

import datetime
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import fastfit as ff
from tests.routes import START, X, Y, decay, plain

STEPS = np.arange(20.0)
LINE = 2 * STEPS + 1 + 0.1 * np.cos(2.4 * STEPS)


def line(x, slope, intercept):
    return slope * x + intercept


both_ways = pytest.mark.parametrize("model", [line, plain(line)], ids=["compiled", "plain"])


@both_ways
@pytest.mark.parametrize("where", ["y", "x", "sigma", "NaN in y", "NaN in x", "nullable"])
def test_omitted_points_are_left_out(model, where):
    hidden = np.isin(STEPS, (3, 15))
    arguments = {"x": STEPS, "y": np.where(hidden, -999, LINE), "sigma": np.ones(20)}
    if where in arguments:
        arguments[where] = np.ma.array(np.where(hidden, -999, arguments[where]), mask=hidden)
    else:
        name = "y" if where == "nullable" else where[-1]
        values = np.where(hidden, np.nan, arguments[name])
        arguments |= {name: pd.Series(values, dtype="Float64") if where == "nullable" else values, "nan_policy": "omit"}
    for _ in range(2):
        result = ff.fit(model, p0=(1, 0), **arguments)
        assert_allclose(result.params, (2.00021, 0.99909), atol=6e-6)
        assert result.dof == 16 and np.array_equal(np.isnan(result.residuals), hidden)
    assert_allclose(ff.curve_fit(model, arguments.pop("x"), arguments.pop("y"), **arguments)[0], result.params, 1e-6)


@both_ways
@pytest.mark.parametrize("x_shape", [(20,), (20, 1), (1, 20)])
@pytest.mark.parametrize("y_shape", [(20,), (20, 1), (1, 20)])
def test_column_is_never_broadcast_against_a_row(model, x_shape, y_shape):
    result = ff.fit(model, STEPS.reshape(x_shape), LINE.reshape(y_shape), (1, 0), sigma=np.ones((20, 1)))
    assert_allclose(result.params, (1.99948, 1.00825), atol=6e-6)
    assert result.dof == 18 and result.residuals.shape == y_shape


@pytest.mark.parametrize("verb", [ff.fit, ff.curve_fit])
def test_series_with_different_indexes_are_refused(verb):
    with pytest.raises(ValueError, match="x and y have different indexes"):
        verb(line, pd.Series(STEPS), pd.Series(LINE)[::-1])
    with pytest.raises(ValueError, match="x and sigma have different indexes"):
        verb(line, pd.Series(STEPS), LINE, sigma=pd.Series(LINE)[::-1])


def mapped(values, folder):
    np.save(path := folder / f"{values[-1]}.npy", values.astype("f4"))
    return np.load(path, mmap_mode="r")


FORMS = {
    **{kind: lambda v, _, kind=kind: v.astype(kind) for kind in ("u1", "i2", "u8", "f2", "f4", ">f8", ">i4", "g", "O")},
    "strided": lambda v, _: np.repeat(v, 3)[::3],
    "reversed": lambda v, _: v[::-1].copy()[::-1],
    "unaligned": lambda v, _: np.rec.fromarrays([v.astype("u1"), v])["f1"],
    "read-only": lambda v, _: np.broadcast_to(v, v.shape),
    "mapped": mapped,
    "list": lambda v, _: v.astype(int).tolist(),
    "tuple": lambda v, _: tuple(v.tolist()),
    "nullable": lambda v, _: pd.Series(v).astype("Int64"),
}


@both_ways
@pytest.mark.parametrize("points", [20, 70_000])
@pytest.mark.parametrize("form", FORMS)
def test_any_real_array_gives_the_float64_answer(model, points, form, tmp_path):
    x = np.arange(points) % 100.0
    y, sigma = np.round(2 * x + 5 + 3 * np.cos(np.arange(points))), 101 + x % 3
    result = ff.fit(
        model, *(FORMS[form](each, tmp_path) for each in (x, y)), (1, 0), sigma=FORMS[form](sigma, tmp_path)
    )
    assert_allclose(result.params, np.polyfit(x, y, 1, w=1 / sigma), rtol=1e-6)


def test_large_arrays_are_converted_a_block_at_a_time():
    x = np.resize(np.arange(100, dtype="u1"), 4_000_000)
    y = decay(x.astype("f4"), 3, 0.05, 1)
    ff.fit(decay, x[:100_000], y[:100_000], (2, 0.1, 0))
    tracemalloc.start()
    result = ff.fit(decay, x, y, (2, 0.1, 0))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 16e6
    assert_allclose(result.params, (3, 0.05, 1), rtol=1e-6)


DAYS = np.arange(20).astype("datetime64[D]")
NOT_REAL = {
    "dates": (DAYS, "np.timedelta64"),
    "durations": (DAYS - DAYS[0], "np.timedelta64"),
    "date objects": ([datetime.date(2020, 1, day) for day in range(1, 21)], "np.timedelta64"),
    "dates with a zone": (pd.Series(pd.date_range("2020", periods=20, tz="UTC")), "np.timedelta64"),
    "complex": (STEPS + 0j, r"\.real, \w+\.imag"),
    "complex object": (np.array([1.0, np.complex128(1j)] * 10, object), r"\.real, \w+\.imag"),
    "text": (STEPS.astype(str), "dtype=float"),
    "text column": (pd.Series(STEPS.astype(str)), "dtype=float"),
}


@pytest.mark.parametrize("name", ["x", "y", "sigma"])
@pytest.mark.parametrize("kind", NOT_REAL)
def test_values_that_are_not_real_show_their_conversion(name, kind):
    values, mend = NOT_REAL[kind]
    with pytest.raises(TypeError, match=f"^{name} .*{mend}"):
        ff.fit(line, **{"x": STEPS, "y": LINE, name: values})


def test_complex_model_is_refused():
    with pytest.raises(TypeError, match="returns complex"):
        ff.fit(lambda x, a: np.exp(1j * a * x), X, Y, [1])


@both_ways
@pytest.mark.parametrize("points", [20, 300_000])
@pytest.mark.parametrize(("value", "word"), [(0, "zero"), (-1, "-1"), (np.nan, "NaN"), (np.inf, "inf")])
def test_bad_sigma_is_named_with_its_index(model, points, value, word):
    x, sigma = np.arange(float(points)), np.ones(points)
    sigma[-3] = value
    with pytest.raises(ValueError, match=rf"sigma\[{points - 3}\] is {word}"):
        ff.fit(model, x, x, (1, 1), sigma=sigma)


REFUSED = [
    ({"weights": X}, TypeError, r"sigma = 1/np.sqrt\(weights\)"),
    ({"sigma": 0}, ValueError, "sigma is 0"),
    ({"sigma": X[1:]}, ValueError, r"sigma has shape \(29,\)"),
    ({"sigma": np.ones((30, 30))}, ValueError, "positive definite"),
    ({"sigma": np.tri(30)}, ValueError, "symmetric"),
    ({"x": X[1:]}, ValueError, r"shape \(29,\) but y has shape \(30,\)"),
    ({"x": np.where(X > 3.9, np.inf, X)}, ValueError, r"x\[29\] is inf"),
    ({"y": []}, ValueError, "y is empty"),
    ({"y": np.ma.array(Y, mask=True)}, ValueError, "0 points"),
    ({"y": [[1, 2], [3]]}, ValueError, "different lengths"),
    ({"y": None}, (TypeError, ValueError), "y "),
    ({"y": [10**400] * 30}, ValueError, "y .*too large"),
    ({"p0": (1, 1)}, ValueError, "p0 has 2 values but the model takes 3"),
    ({"p0": (1, np.nan, 1)}, ValueError, "p0 for b is nan"),
    ({"p0": {"d": 1}}, ValueError, "'d', which is not a parameter"),
    ({"p0": "abc"}, TypeError, "p0 holds text"),
    ({"bounds": [(0, 9)] * 3}, ValueError, r"\(lower, upper\)"),
    ({"bounds": {"b": (2, 0)}}, ValueError, "bounds for b"),
    ({"bounds": {"b": 0}}, ValueError, "must be a pair"),
    ({"fixed": ["c"]}, TypeError, "must be a dict"),
    ({"fixed": {"c": 5}, "bounds": (0, 3)}, ValueError, "fixed sets c"),
    ({"nan_policy": "drop"}, ValueError, "nan_policy"),
    ({"tol": 0}, ValueError, "tol"),
    ({"max_iter": 1.5}, TypeError, "max_iter"),
    ({"threads": 0}, ValueError, "threads"),
    ({"scale": 1}, ValueError, "robust loss"),
    ({"learning_rate": 1}, ValueError, "learning_rate"),
    ({"absolute_sigma": X}, TypeError, "absolute_sigma"),
    ({"jac": "2-point"}, TypeError, "jac"),
    ({"model": "decay"}, TypeError, "must be a function"),
    ({"model": lambda x, *p: x, "p0": None}, ValueError, "number of parameters is unknown"),
    ({"model": lambda x, a, b, c: None}, TypeError, "must return real numbers"),
]


@pytest.mark.parametrize("model", [decay, plain(decay)], ids=["compiled", "plain"])
@pytest.mark.parametrize(("changes", "kind", "words"), REFUSED)
def test_bad_argument_is_named(model, changes, kind, words):
    with pytest.raises(kind, match=words):
        ff.fit(**{"model": model, "x": X, "y": Y, "p0": START} | changes)


def test_a_list_keeps_the_masks_of_its_arrays():
    gap = np.isin(STEPS, [3, 15])
    masked, expected = np.ma.array(np.where(gap, -999, LINE), mask=gap), np.polyfit(STEPS[~gap], LINE[~gap], 1)
    batch = ff.fit_many(line, STEPS, [[masked, LINE], (list(LINE), masked)])
    assert_allclose(batch.params[[0, 1], [0, 1]], [expected] * 2)
    assert batch.dof.tolist() == [[16, 18], [18, 16]]
    assert_allclose(ff.fit(line, np.array([STEPS] * 2), [masked, masked]).params, expected)


def test_series_in_a_list_must_have_the_index_of_what_they_are_paired_with():
    x, y = pd.Series(STEPS), pd.Series(LINE)
    for call in (
        lambda: ff.fit(lambda x, a, b: a * x[0] + b * x[1], [x, y[::-1]], LINE),
        lambda: ff.fit_many(line, x, [y, y[::-1]]),
        lambda: ff.fit_many(line, x, y[::-1]),
        lambda: ff.fit_many(line, STEPS, [y, y], sigma=[y, y[::-1]]),
        lambda: ff.fit_many(line, [0, 1], [y, y[::-1]], axis=0),
    ):
        with pytest.raises(ValueError, match="different indexes"):
            call()
    for own in ([x, x[::-1]], [STEPS, STEPS[::-1]]):
        assert_allclose(ff.fit_many(line, own, [y, y[::-1]]).params, [np.polyfit(STEPS, LINE, 1)] * 2)


def test_data_arrays_are_not_paired_against_their_labels():
    import xarray as xr

    y = xr.DataArray(LINE, {"t": STEPS})
    assert_allclose(ff.fit(line, y.t, y).params, np.polyfit(STEPS, LINE, 1))
    with pytest.raises(ValueError, match="different coordinates"):
        ff.fit(line, y.t, y[::-1])

    def plane(x, a, b):
        return a * x[0] + b * x[1]

    u, v = xr.broadcast(y.t.rename(t="u"), y.t.rename(t="v"))
    image = 2 * u + 3 * v
    assert_allclose(ff.fit(plane, (u, v), image, sigma=1 + image.v).params, [2, 3])
    with pytest.raises(ValueError, match="transpose"):
        ff.fit(plane, (u, v), image.T)
    with pytest.raises(ValueError, match="broadcast_like"):
        ff.fit(plane, (u, v), image, sigma=1 + image.u)


def test_an_unknown_option_is_answered_with_all_the_known_ones():
    with pytest.raises(TypeError, match="sigma, sigma_x, bounds, fixed, absolute_sigma"):
        ff.fit(line, STEPS, LINE, yerr=0.1)


def test_a_sigma_of_minus_infinity_is_refused():
    with pytest.raises(ValueError, match=r"sigma\[2\]"):
        ff.fit(ff.models.line, [0, 1, 2, 3], [1.1, 2.9, 5.2, 6.8], sigma=[1, 1, -np.inf, 1])
