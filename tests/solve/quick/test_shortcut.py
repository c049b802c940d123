"""A model takes a shorter route from its second call on. Nothing but the time may show it."""

import pickle
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastfit as ff
from fastfit.evaluate.program import program_for
from fastfit.solve.quick import shortcut
from tests.routes import START, X, Y, decay

pd = pytest.importorskip("pandas")  # which the emulated aarch64 lacks
MEMBERS = "params cov chi2 dof r2 aic p_value residuals normalized_residuals weights iterations".split()  # noqa: SIM905
WORDS = "names message method undetermined at_bound fixed absolute_sigma compiled loss model_name".split()  # noqa: SIM905


def line(x, a, b):
    return a + b * x


def redundant(x, a, b, c):
    return a * np.exp(-b * x + c)


def with_value(values, value):
    return [*values.tolist()[:4], value, *values.tolist()[5:]]


TAKEN = [
    {},
    {"x": X.tolist(), "y": Y.tolist(), "p0": [2, 1, 0]},
    {"x": np.arange(30, dtype="u1"), "y": Y.astype(">f4"), "p0": np.array([2, 1, 0])},
    {"x": X[::-1], "y": Y[::-1], "p0": np.array(START)},
    {"x": pd.Series(X), "y": pd.Series(Y), "sigma": pd.Series(0.1 + X)},
    {"x": pd.Series(X, index=X)},
    {"sigma": 0.1},
    {"sigma": 0.1 + X, "absolute_sigma": False},
    {"bounds": (0, [9, 1.2, 9])},
    {"bounds": ([0, 0, 0.1], [9, 9, 0.1])},
    {"fixed": {"c": 0.3}},
    {"p0": {"a": 1, "b": 1, "c": 1}},
    {"loss": "huber"},
    {"loss": "poisson"},
    {"ridge": 0.1},
    {"method": "gauss-newton", "tol": 1e-3},
    {"y": with_value(Y, np.nan), "nan_policy": "omit"},
    {"model": line, "p0": (1, 1)},
    {"model": line, "p0": None},
]
ODD = [
    *({name: with_value(Y, value)} for name in ("x", "y", "sigma") for value in (np.nan, np.inf, 0, None, "1", 1j)),
    *({"y": with_value(Y, value)} for value in (np.complex128(1 + 1j), np.timedelta64(1, "s"), 10**400, np.ones(1))),
    *({"p0": (2, 1, value)} for value in (np.nan, np.inf, None, "1", np.complex128(1j), np.ones(1), np.ones(2), True)),
    *({"sigma": value} for value in (0.0, -1.0, np.nan, 1, [0.1], np.ones(29), np.eye(30), np.float32(2))),
    *(
        {"p0": value}
        for value in (None, (), (1, 1), (1,) * 4, {"b": 1}, {"d": 1}, [START], (1, -1e3, 1), np.ones((1, 3)))
    ),
    *({"y": value} for value in (Y[:-1], Y[:, None], [], 0 * Y, np.ma.masked_less(Y, 0.6), Y > 1, Y * 1e-200)),
    *({"x": value} for value in (X[:-1], X[:, None], [], np.array(1.0), [1.0], None, np.ones(30))),
    *({"bounds": value} for value in ((3, 9), (9, 0), (0, np.nan), (0, [9, 9]), ([0, 0, np.zeros(1)], 9))),
    {"x": X[:3], "y": Y[:3]},
    {"x": X[:2], "y": Y[:2]},
    {"model": redundant},
    {"model": line, "p0": (1, 1), "x": X + 1e9},
    {"loss": "poisson", "sigma": 0.1},
    {"loss": "poisson", "y": -Y},
    {"max_iter": 1},
    {"y": Y * 1e140, "sigma": 1e139, "p0": (2e140, 1, 0)},
    {"weights": X},
    {"x": pd.Series(X), "y": pd.Series(Y)[::-1]},
    {"y": pd.Series(Y), "sigma": pd.Series(0.1 + X)[::-1]},
    {"y": pd.Series(with_value(Y, None), dtype="Float64")},
    {"sigma": 0.1, "sigma_x": 0.1},
    {"fixed": dict(zip("abc", START, strict=True))},
    {"jac": lambda x, *p: None},
]


def call_with(changes):
    options = {"model": decay, "x": X, "y": Y, "p0": START} | changes
    return [options.pop(name) for name in ("model", "x", "y", "p0")], options


def outcome(verb, changes):
    positional, options = call_with(changes)
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            found = verb(*positional, **options)
        except (ValueError, TypeError, ff.FitError) as error:
            return [], [type(error), str(error)]
    words = [(each.category, str(each.message), each.filename) for each in caught]
    if verb is ff.curve_fit:
        return found, words
    found = pickle.loads(pickle.dumps(found))
    numbers = [getattr(found, name) for name in MEMBERS]
    return [*numbers, found.predict(X), found.jacobian(X)], words + [getattr(found, name) for name in WORDS]


def by_fitter(model, x, y, p0, sigma=None, **options):
    return ff.Fitter(model, START[: model.__code__.co_argcount - 1], **options).fit(x, y, p0, sigma)


@pytest.fixture(autouse=True)
def _models_have_been_seen():
    ff.fit(decay, X, Y, START), ff.fit(line, X, Y), ff.fit(redundant, X, Y, START, fixed={"c": 0})


@pytest.mark.parametrize("changes", TAKEN)
def test_usual_calls_take_it(changes):
    positional, options = call_with(changes)
    assert shortcut.fit_quickly(*positional, options) is not None
    assert len(outcome(ff.fit, changes)[0]) and len(outcome(by_fitter, changes)[0])


@pytest.mark.parametrize("verb", [ff.fit, ff.curve_fit, by_fitter])
@pytest.mark.parametrize("changes", TAKEN + ODD)
def test_same_results_errors_and_warnings(verb, changes, monkeypatch):
    numbers, words = outcome(verb, changes)
    monkeypatch.setattr(shortcut.Route, "fit", lambda *args: None)
    general_numbers, general_words = outcome(verb, changes)
    assert words == general_words
    for short, general in zip(numbers, general_numbers, strict=True):
        assert_allclose(short, general, rtol=1e-11, atol=1e-13)


def test_result_owns_its_data():
    x, y, sigma = X.copy(), Y.copy(), np.ones(30)
    result = ff.fit(decay, x, y, START, sigma=sigma)
    x[:], y[:], sigma[:] = 0, 0, 9
    assert_allclose(result.normalized_residuals, Y - decay(X, *result.params), atol=1e-14)


def test_same_code_with_another_graph_is_traced_anew():
    def model_of(function):
        return lambda x, a, b: a * function(x) + b

    for function in (np.sin, np.sin, np.cos, np.cumsum, np.sin, lambda x: x / len(x), np.sin):
        assert_allclose(ff.fit(model_of(function), X, 2 * function(X) + 3, (1, 1)).params, (2, 3))


@pytest.mark.parametrize(
    "options", [{}, {"seed": 0}, {"loss": "huber"}, {"ridge": 0.1}, {"bounds": (-0.05, 9)}], ids=str
)
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(("points", "columns"), [(20, 2), (5, 1), (300, 9)])
def test_a_regression_is_the_same_by_either_way(intercept, points, columns, options, monkeypatch):
    rng, model = np.random.default_rng(0), ff.models.linear(intercept)
    design, y, sigma = rng.normal(size=(points, 2 * columns))[:, ::2], rng.normal(size=points), 1 + rng.random(points)
    assert shortcut.fit_quickly(model, design, y, None, options | {"sigma": sigma})
    quick = ff.fit(model, design, y, sigma=sigma, **options)
    with pytest.raises(ValueError, match="shape"):
        ff.fit(model, design, y[1:])
    monkeypatch.setattr(shortcut.Route, "fit", lambda *args: None)
    general = ff.fit(model, design, y, sigma=sigma, **options)
    np.testing.assert_equal(quick.to_dict(), general.to_dict())
    np.testing.assert_array_equal(quick.residuals, general.residuals)
    np.testing.assert_array_equal(quick.predict(design[:3]), general.predict(design[:3]))


def test_a_regression_is_read_again_when_its_arguments_may_differ():
    model, bounds = ff.models.linear(), {"c1": (None, None)}
    assert ff.fit(model, X[:, None], 2 * X + Y, bounds=bounds, seed=0)["c1"] > 1
    bounds["c1"] = (0, 1)
    assert ff.fit(model, X[:, None], 2 * X + Y, bounds=bounds, seed=0)["c1"] == 1
    assert ff.fit(model, X[:, None], Y, seed=0).success
    with pytest.raises(TypeError, match="seed must be a whole number"):
        ff.fit(model, X[:, None], Y, seed=0.0)


def plane(x, a, b, c):
    u, v = x
    return a * np.exp(-b * u) + c * v


@pytest.mark.parametrize("form", [tuple, np.array, np.asfortranarray, lambda rows: (rows[0], rows[1].astype(int))])
@pytest.mark.parametrize("options", [{}, {"sigma": 0.1, "bounds": {"b": (0, 0.5)}}])
def test_several_predictors_take_it(form, options, monkeypatch):
    x = form([X, np.arange(30.0) % 4])
    y = plane(x, 3, 0.8, 0.2) + np.random.default_rng(0).normal(0, 0.1, 30)
    ff.fit(plane, x, y, (2, 0.4, 0))
    assert shortcut.fit_quickly(plane, x, y, (2, 0.4, 0), options) is not None
    quick = ff.fit(plane, x, y, (2, 0.4, 0), **options)
    monkeypatch.setattr(shortcut.Route, "fit", lambda *args: None)
    general = ff.fit(plane, x, y, (2, 0.4, 0), **options)
    for name in ("params", "cov", "residuals"):
        assert_allclose(getattr(quick, name), getattr(general, name), rtol=1e-11, atol=1e-13)
    assert_allclose(quick.predict((1.0, 2.0)), plane((1.0, 2.0), *quick.params))


def test_a_fit_that_deserves_a_warning_is_not_made_twice(monkeypatch):
    monkeypatch.setattr("fastfit.api.fit.solve", None)
    with pytest.warns(ff.FitWarning, match="do not determine"):
        assert ff.fit(redundant, X, Y, START).undetermined


def test_a_new_function_takes_it_after_hundreds_of_other_models():
    def same_graph(x, a, b):
        return a + b * x

    assert shortcut.fit_quickly(line, X, Y, (1, 1), {})
    program_for.cache_clear()
    ff.fit(same_graph, X, Y, (1, 1))
    assert shortcut.fit_quickly(same_graph, X, Y, (1, 1), {})
