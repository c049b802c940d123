"""Branches, masks, loops, distributions, tables and second axes: the graph is the function, with its derivatives."""

import math
import pickle

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import fastfit as ff
from fastfit.backends.binding import source_of
from fastfit.evaluate.source import FITTED
from fastfit.evaluate.tracing import trace_model
from fastfit.graph.interpretation import value_by_numpy
from fastfit.records.settings import Settings
from tests.graph.styles import ANY_X, THIS_X, Decay, one_number
from tests.routes import NOISE, X, Y, by_scipy, decay, plain

TRUE, START = np.array([2.5, 1.3, 0.5]), (2.3, 1.05, 0.4)
MODELS = ANY_X | THIS_X
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def check_graph(model, x, points, tolerance=1e-7):
    """The derivatives are compared with differences of the fourth order of the function itself."""
    traced = trace_model(model, x, len(points[0]), x.copy)
    source = source_of(traced, x.shape, [np.zeros(len(x)), None, None])
    for params in np.array(points):
        table, real = source.table(Settings(), params, True), np.array(model(x.copy(), *params))
        assert_allclose(table[FITTED], real, rtol=1e-11, atol=1e-13)
        assert_allclose(
            value_by_numpy(traced.recipe, params, traced.constants, traced.whole or traced.inputs), real, 1e-11, 1e-13
        )
        for slope, step in zip(table, 1e-5 * np.eye(len(params)), strict=False):
            a, b, c, d = (np.array(model(x.copy(), *(params + k * step))) for k in (1, -1, 2, -2))
            smooth = np.isfinite(real)
            assert_allclose(slope[smooth], ((8 * (a - b) - c + d) / 12e-5)[smooth], tolerance, tolerance)
    return traced


@pytest.mark.parametrize("name", MODELS)
def test_graph_is_the_function(name):
    assert check_graph(MODELS[name], X, [TRUE * 1.0123, np.multiply(START, 1.0123)]).portable == (name in ANY_X)


@pytest.mark.parametrize("name", ["crossing", "object", "behind_tests", "vectorize", "interp", "polydisperse", "basis"])
def test_every_verb_gives_the_answer_of_scipy(name):
    model = MODELS[name]
    y = model(X, *TRUE) + NOISE
    popt, pcov = by_scipy(model, X, y, START)
    for _ in range(3):  # a model takes a shorter route from its second call on
        result = ff.fit(model, X, y, START)
        assert result.compiled, result.message
        assert_allclose(result.params, popt, rtol=1e-6)
        assert_allclose(result.cov, pcov, rtol=1e-3)
    assert_allclose(pickle.loads(pickle.dumps(result)).predict(X), model(X, *result.params), rtol=1e-10)
    batch, fitter, params = ff.fit_many(model, X, [y] * 70, START), ff.Fitter(model, START), np.array(START)
    assert batch.compiled and fitter.compiled and fitter.solve(X, y, params) == 0
    assert_allclose([params, batch.params[-1]], [popt] * 2, rtol=1e-6)


DISTRIBUTIONS = {
    **dict.fromkeys(["norm", "cauchy", "expon", "logistic", "laplace", "rayleigh", "gumbel_r", "moyal", "maxwell"], ()),
    **dict.fromkeys(["lognorm", "gamma", "t", "skewnorm", "exponnorm", "weibull_min", "chi2", "invgauss"], (2.3,)),
    **{"genextreme": (-0.2,), "beta": (2.3, 1.7), "crystalball": (1.1, 2.3), "truncnorm": (-0.4, 1.2)},
}


@pytest.mark.parametrize("name", DISTRIBUTIONS)
def test_continuous_distribution(name):
    family = getattr(stats, name)

    def model(x, *p):
        return family.pdf(x, *p) + 2 * family.cdf(x, *p) + 4 * family(*p).sf(x)

    check_graph(model, np.r_[-3.0, X], [(*DISTRIBUTIONS[name], 0.47, 1.9)])


@pytest.mark.parametrize(("name", "fixed"), [("poisson", ()), ("binom", (9,)), ("nbinom", (2.5,)), ("geom", ())])
def test_discrete_distribution(name, fixed):
    family, counts = getattr(stats, name), np.r_[np.arange(-1.0, 12), 2.5]
    check_graph(lambda k, p: family.pmf(k, *fixed, p) + 2 * family.cdf(k, *fixed, p), counts, [(0.37,)])


def test_quantiles_logarithms_and_invalid_shapes():
    check_graph(lambda q, a, b: stats.gamma.ppf(q, a, scale=b) + stats.norm.isf(q, a), X / 5, [(2.3, 1.2)])
    check_graph(lambda x, a, b: stats.lognorm.logpdf(x, a) + stats.norm.logsf(x, 0, b), X, [(2, 1.0), (-1, 1), (1, -1)])


def test_exception_at_the_start_is_the_users_own():
    model = ANY_X["object"]
    for verb in [ff.fit] * 3 + [ff.curve_fit, lambda f, x, y, start: ff.Fitter(f, START).fit(x, y, start)]:
        assert_allclose(ff.fit(model, X, Y, START).params, ff.fit(decay, X, Y, START).params, rtol=1e-7)
        with pytest.raises(ValueError, match=r"the rate is -1\.000, or -1"):
            verb(model, X, Y, (2, -1, 0))


def test_step_into_a_side_that_raises_is_taken_back():
    y = 2 * Decay(0.01)(X) + 0.01 * NOISE
    found = ff.fit(lambda x, a, b: a * Decay(b)(x), X, y, (1, 3))
    assert found.compiled
    assert_allclose(found.params, ff.fit(lambda x, a, b: decay(x, a, b, 0), X, y, (2, 0.01)).params, rtol=1e-6)


@pytest.mark.parametrize("start", [(2.0, 1.0, 0.0), (2.0, 1.0, 1.0)])
def test_start_on_a_special_case_is_left(start):
    def model(t, a, b, c):
        if c == 0:
            return a * np.exp(-b * t)
        return a / (1 + b * t) if c == 1 else a * (1 + c * b * t) ** (-1 / c)

    y = model(X, *TRUE) + NOISE
    for found in (ff.fit(model, X, y, start).params, ff.fit_many(model, X, [y, y], start).params[1]):
        assert_allclose(found, by_scipy(model, X, y, START)[0], rtol=1e-5)


@pytest.mark.parametrize("form", [one_number, plain(one_number)], ids=["compiled", "plain"])
def test_function_of_one_number_is_fitted_bare(form):
    y = ANY_X["vectorize"](X, *TRUE) + NOISE
    for _ in range(3):
        result = ff.fit(form, X, y, START)
        assert result.compiled == (form is one_number)
        assert_allclose(result.params, by_scipy(ANY_X["vectorize"], X, y, START)[0], rtol=1e-5)
    if result.compiled:
        assert_allclose(result.predict(X[:5] + 1), ANY_X["vectorize"](X[:5] + 1, *result.params))
    assert ff.fit(ANY_X["vectorize"], X, y, START).names == ("a", "b", "c")


def accumulates(x, a, b, c):
    total, values = c, []
    for t in x:
        total += 0.1 * a * math.exp(-b * t)
        values.append(total)
    return np.array(values)


def leaves_early(x, a, b, c):
    for t in x:
        if t > 3 * b:
            break
        c = c + 0.01
    return decay(x, a, b, c)


def couples_by_any(x, a, b, c):
    y = decay(x, a, b, c)
    if (y > 50).any():
        y = y / 2
    return y


def iterates(x, a, b, c):
    root = b
    while abs(root * root - b) > 1e-15:
        root = (root + b / root) / 2
    return decay(x, a, root, c)


def fails_on_one_side(x, a, b, c):
    return decay(x, a, b, c) if b > 1.2 else decay(x, a, b.as_integer_ratio()[0] / b.as_integer_ratio()[1], c)


REFUSED = {
    iterates: ("more than 64 ways", "while abs("),
    fails_on_one_side: ("AttributeError", "return decay(x, a, b, c) if b > 1.2"),
    plain(decay): ("as a key", "hash(parameter)"),
}


@pytest.mark.parametrize("model", REFUSED)
def test_refusal_names_the_line_and_a_way_out(model):
    result, (cause, line) = ff.fit(model, X, model(X, *TRUE), START), REFUSED[model]
    assert not result.compiled and cause in result.message
    assert f".py, `{line}" in result.message and "To compile it, " in result.message
    assert_allclose(result.predict(X), model(X, *TRUE), rtol=1e-5)


@pytest.mark.parametrize("model", [accumulates, leaves_early, couples_by_any])
def test_what_couples_the_points_compiles_only_with_its_data(model):
    x = X[::2] if model is leaves_early else X  # which makes a test at each point
    result = ff.fit(model, x, model(x, *TRUE), START)
    assert result.compiled and "To compile it, " in repr(ff.Fitter(model, START))
    assert_allclose(result.predict(x), model(x, *TRUE), rtol=1e-5)


def test_side_that_no_fit_takes_leaves_no_trace(tmp_path, capsys, caplog):
    log = []

    def notes(x, a, b, c):
        if a < 0:
            log.append("negative")
        return decay(x, a, b, c)

    def writes(x, a, b, c):
        if a < 0:
            open(tmp_path / "log", "w").close()
        return decay(x, a, b, c)

    for model in (notes, writes, ANY_X["exits"]) * 3:
        assert_allclose(ff.fit(model, X, Y, START).params, ff.fit(plain(decay), X, Y, START).params, rtol=1e-5)
    assert not log and not list(tmp_path.iterdir()) and capsys.readouterr() == ("", "")


def test_tables_and_limits_are_read_on_every_call():
    values, limit = np.sin(X), [0.0]

    def model(x, a, b):
        return max(a, limit[0]) * np.interp(x - b, X, values) + a

    for limit[0] in (0.0, 0.0, 3.0, 0.5):
        values += 0.1 * X
        result = ff.fit(model, X, model(X, 2, 0.2), (1.8, 0.1))
        assert result.compiled
        assert_allclose(result.params, (2, 0.2), rtol=1e-7)


def test_several_predictors_as_a_matrix():
    table = np.c_[X, np.cos(X), X**2]
    for model, x in ((lambda x, *p: np.exp(x @ np.array(p) / 9), table), (lambda x, *p: np.dot(p, x) ** 2, table.T)):
        result = ff.fit(model, x, model(x, *TRUE), START)
        assert result.compiled, result.message
        assert_allclose(result.params, TRUE, rtol=1e-7)


def test_graph_is_not_reused_after_a_change_that_the_solution_would_not_show():
    limits, table = {"top": 50.0}, np.r_[np.ones(9), 2.0]

    def model(x, a, b):
        return np.minimum(max(a, 0.0) * x + b, limits["top"]) * np.interp(x * b, np.arange(10.0), table)

    for top, table[-1] in [(50.0, 2)] * 3 + [(60.0, 2), (60.0, 3)]:
        limits["top"] = top
        assert_allclose(ff.fit(model, X, 2 * X + 1, (1, 1.1)).predict([99.0]), top * table[-1])


@pytest.mark.parametrize("name", ["interp", "mean", "crossing"])
def test_search_errors_in_x_and_compiled_loops(name):
    model = MODELS[name]
    y = model(X, *TRUE) + 0.1 * NOISE
    best, params = ff.fit(model, X, y, START), np.array(START)
    assert ff.fit(model, X, y).rss == pytest.approx(best.rss)
    assert_allclose(ff.fit(model, X, y, START, sigma=0.01, sigma_x=1e-4).params, best.params, rtol=1e-3)
    assert solve_compiled(ff.Fitter(model, START), X, y, params) == 0
    assert_allclose(params, best.params, rtol=1e-6)


@numba.njit
def solve_compiled(fitter, x, y, params):
    return fitter.solve(x, y, params)


def test_fitter_takes_no_loop_over_the_points_for_one_over_predictors():
    fitter, params = ff.Fitter(accumulates, START), np.array(START)
    assert not fitter.compiled and fitter.solve(X, accumulates(X, *TRUE), params) == 0
    assert_allclose(params, TRUE, rtol=1e-6)
