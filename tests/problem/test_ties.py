"""Tied parameters, against lmfit's `expr` and against the same constraint written into the model."""

import math
import pickle

import dask.array as da
import lmfit
import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastfit as ff
from fastfit.models import gaussian_peak
from tests.routes import plain

X = np.linspace(0, 8, 60)


def two(x, a, k, b, q):
    return a * np.exp(-k * x) + b * np.exp(-q * x)


def written_in(x, a, k):
    return two(x, a, k, a * k, k / 5)


Y = written_in(X, 3, 1.5) + np.random.default_rng(1).normal(0, 0.1, 60)
TIED = {"b": lambda a, q: 5 * a * q, "q": lambda k: k / 5}  # the first needs the second
START = (2, 1, 0, 0)


def expanded(result):
    """The parameters and the covariance of `two`, from a fit of `written_in`."""
    a, k = result.params
    slopes = np.array([[1, 0], [0, 1], [k, a], [0, 0.2]])
    return [a, k, a * k, k / 5], slopes @ result.cov @ slopes.T


def test_values_and_errors_are_lmfits():
    params = lmfit.create_params(a=2, k=1, q={"expr": "k/5"}, b={"expr": "5*a*q"})
    peer, result = lmfit.Model(two).fit(Y, params, x=X), ff.fit(two, X, Y, tied=TIED)
    assert_allclose(result.params, [peer.params[name].value for name in result.names], rtol=1e-5)
    assert_allclose(result.stderr, [peer.params[name].stderr for name in result.names], rtol=1e-4)
    assert (result.dof, result.tied, result.fixed, result.compiled) == (peer.nfree, ("b", "q"), (), True)
    assert str(pickle.loads(pickle.dumps(result))).count("tied") == 2


VERBS = {
    "fit": lambda model, **given: ff.fit(model, X, Y, **given),
    "plain": lambda model, p0, **given: ff.fit(plain(model), X, Y, p0, **given),
    "robust": lambda model, **given: ff.fit(model, X, Y, loss="tukey", **given),
    "Fitter": lambda model, **given: pickle.loads(pickle.dumps(ff.Fitter(model, **given))).fit(X, Y),
    "fit_many": lambda model, **given: ff.fit_many(model, X, Y * np.arange(1, 11)[:, None], **given)[3],
    "groups": lambda model, **given: ff.fit_many(model, X, Y, by=np.arange(60) % 3 > 0, shared=["k"], **given)[1],
    "shared": lambda model, **given: ff.fit_many(model, X, [Y, 2 * Y + 0.1], shared=["k"], **given)[1],
    "ransac": lambda model, **given: ff.ransac(model, X, Y + 5 * (X > 7), threshold=0.5, **given),
    "holdout": lambda model, **given: ff.holdout(model, X, Y, **given).result,
    "dask": lambda model, **given: ff.fit(model, X, da.from_array(Y, 30), **given),
    "dask rows": lambda model, **given: ff.fit_many(model, X, da.from_array(Y[None]), **given).compute()[0],
}


@pytest.mark.parametrize("verb", VERBS)
def test_every_verb_gives_the_fit_of_the_constraint_written_in(verb):
    result, expected = VERBS[verb](two, p0=START, tied=TIED), VERBS[verb](written_in, p0=START[:2])
    params, cov = expanded(expected)
    assert_allclose(result.params, params, rtol=1e-6)
    assert_allclose(result.cov, cov, rtol=1e-5)
    assert_allclose(result.band(X), expected.band(X), rtol=1e-5)
    assert result.dof == expected.dof


@pytest.mark.parametrize("verb", VERBS)
def test_start_may_name_a_parameter_that_only_a_tie_takes(verb):
    def by_ratio(x, a, k, b, ratio):
        return two(x, a, k, b, k * ratio)

    start, bounds = {"a": 2, "k": 1, "b": 4, "ratio": 0.3}, {"ratio": (0, 1)}
    result = VERBS[verb](two, p0=start, bounds=bounds, tied={"q": lambda k, ratio: k * ratio})
    expected = VERBS[verb](by_ratio, p0=start, bounds=bounds)
    assert result.names == ("a", "k", "b", "q", "ratio")
    assert_allclose(np.delete([result.params, result.stderr], 3, 1), [expected.params, expected.stderr], rtol=1e-4)
    assert_allclose(result.predict(X), expected.predict(X), rtol=1e-6)


def test_splitting_of_a_doublet_is_searched_for_as_lmfit_fits_it():
    model = ff.Model(gaussian_peak, "a") + ff.Model(gaussian_peak, "b")
    tied = {"b_center": lambda a_center, d: a_center + d}
    y = np.random.default_rng(0).normal(model(X, 4, 3, 1, 2, 4.5, 1), 0.05)
    start = dict(zip(model.names, (4, 3, 1, 2, {"expr": "a_center + d"}, 1), strict=True))
    params = lmfit.create_params(d=1.5, **start)
    peer = lmfit.minimize(lambda p: model(X, *(p[name].value for name in model.names)) - y, params)
    given = {"p0": {"d": None}, "bounds": {"d": (0, 3)}, "tied": tied}
    single, joint = ff.fit(model, X, y, **given), ff.fit_joint([ff.Term(model, X, y)], **given)
    for result in (single, joint):
        expected = [(peer.params[name].value, peer.params[name].stderr) for name in result.names]
        assert_allclose(np.transpose([result.params, result.stderr]), expected, rtol=1e-3)
    assert_allclose(joint.terms[0].components(X)["b"], single.components(X)["b"], atol=1e-6)


def test_fit_with_a_further_parameter_is_saved_and_loaded(tmp_path):
    start = {"a": 2, "k": 1, "b": 4, "ratio": 0.3}
    for _ in range(2):
        result = ff.fit(two, X, Y, start, tied={"q": lambda k, ratio: k * ratio})
        result.save(tmp_path / "fit.json")
        assert_allclose(ff.load(tmp_path / "fit.json", two).band(X), result.band(X))


def test_later_small_fits_follow_what_their_ties_capture():
    for ratio in (5, 5, 6, 4):
        tied = {"b": lambda a, k: a * k, "q": lambda k, ratio=ratio: k / ratio}
        result = pickle.loads(pickle.dumps(ff.fit(two, X, Y, START, tied=tied, sigma=0.1)))
        general = ff.fit(two, list(X), Y, START, tied=tied, sigma=0.1)
        assert result["k"] / result["q"] == pytest.approx(ratio) and str(result) == str(general)
        assert_allclose(result.cov, general.cov)
        assert_allclose(result.interval(method="profile"), general.interval(method="profile"))


def test_validation_counts_only_the_free_parameters():
    rows = ff.compare({"tied": ff.Fitter(two, tied=TIED), "written": written_in}, X, Y)
    assert rows["tied"].parameters == 2
    assert_allclose([rows["tied"].test_error, rows["tied"].aic], [rows["written"].test_error, rows["written"].aic])


@numba.njit
def solve_compiled(fitter, x, y, params, cov):
    return fitter.solve(x, y, params, None, cov)


@pytest.mark.parametrize("route", ["njit", "plain"])
def test_solve_writes_tied_values_and_errors(route):
    params, cov = np.array(START, float), np.empty((4, 4))
    solve = solve_compiled if route == "njit" else solve_compiled.py_func
    assert solve(ff.Fitter(two if route == "njit" else plain(two), START, tied=TIED), X, Y, params, cov) == 0
    expected = expanded(ff.fit(written_in, X, Y))
    assert_allclose(params, expected[0], rtol=1e-6)
    assert_allclose(cov, expected[1], rtol=1e-5)


def test_intervals_of_a_tied_parameter_are_those_of_the_fit_in_which_it_is_free():
    result = ff.fit(two, X[::6], Y[::6], tied=TIED)
    other = ff.fit(lambda x, b, q: two(x, b / q / 5, 5 * q, b, q), X[::6], Y[::6], result.params[2:])
    for method, tolerance in (("covariance", 1e-6), ("profile", 1e-3), ("bootstrap", 1e-2)):
        ours, theirs = (each.interval(0.99, method)[-2:] - other.params[:, None] for each in (result, other))
        assert_allclose(ours, theirs, rtol=tolerance)
    assert_allclose(result.derived(lambda b, k: b / k), (result["a"], result.stderr[0]), rtol=1e-6)


def test_doublet_is_found_without_a_start():
    model = ff.Model(gaussian_peak, "a") + ff.Model(gaussian_peak, "b") + ff.models.line
    tied = {"b_area": lambda a_area: a_area / 2, "b_center": lambda a_center: a_center + 1.2}
    truth = (6, 3, 0.8, 3, 4.2, 0.9, 1, 0.1)
    assert_allclose(ff.fit(model, X, model(X, *truth), tied=tied, bounds=(0, np.inf)).params, truth)


def test_tie_written_for_single_numbers_serves_a_batch():
    tied = {"b": lambda a, k: a * k * a / np.max([a, 0]), "q": lambda k: math.sqrt(k**2 / 25)}
    batch = ff.fit_many(two, X, Y * np.arange(1, 13)[:, None], START, tied=tied)
    assert_allclose(batch["b"], batch["a"] * batch["k"])
    assert_allclose(batch.stderr[:, 3], batch.stderr[:, 1] / 5)


def test_tie_that_captures_a_changing_value():
    share = 0.2
    tied = {"q": lambda k: k * share}
    fitter, result = ff.Fitter(two, (2, 1, 3, 0), tied=tied), ff.fit(two, X, Y, (2, 1, 3, 0), tied=tied)
    share = 0.3
    assert_allclose(fitter.fit(X, Y).params, result.params)
    with pytest.raises(ValueError, match="no longer gives"):
        result.interval(method="profile")


def test_ties_among_linear_coefficients():
    table = np.column_stack([X, X**2])
    direct = np.linalg.lstsq(np.column_stack([X**0, X + X**2 / 2]), Y)[0]
    for model, x in ((ff.models.linear(), table), (ff.models.polynomial(2), X)):
        result = ff.fit(model, x, Y, tied={"c2": lambda c1: c1 / 2})
        assert_allclose(result.params, [*direct, direct[1] / 2])
        assert_allclose(result.predict(x), result.predict())


def test_tie_to_an_undetermined_parameter_is_undetermined():
    with pytest.warns(ff.FitWarning, match="determine b, q"):
        result = ff.fit(lambda x, a, b, q: a * x + b - q, X, Y, (1, 1, 1), tied={"q": lambda b: b})
    assert list(np.isinf(result.stderr)) == [False, True, True]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tied": {"a": lambda b: b, "b": lambda q: q, "q": lambda a: a}}, "cycle.*(a -> b|b -> q)"),
        ({"tied": {"a": lambda a: a}}, "cycle.*a -> a"),
        ({"tied": {"z": lambda a: a}}, "tied names 'z'"),
        ({"tied": {"a": lambda z: z}}, "takes 'z'"),
        ({"tied": {"a": "2*b"}}, "no text"),
        ({"tied": [1]}, "must be a dict"),
        ({"fixed": {"b": 1}}, "b is tied, so fixed"),
        ({"bounds": {"q": (0, 1)}}, "q is tied, so bounds"),
        ({"priors": {"q": (0, 1)}}, "q is tied, so priors"),
        ({"ridge": 1, "penalize": ["b"]}, "b is tied, so penalize"),
        ({"shared": ["q"]}, "q is tied, so shared"),
        ({"jac": lambda x, *p: x}, "jac"),
    ],
)
def test_bad_tie_is_named(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        ff.fit_many(two, X, [Y], START, **{"tied": TIED} | options)


@pytest.mark.parametrize("tie", [lambda k: None, lambda k: k + 0 * X])
def test_tie_must_return_one_number(tie):
    with pytest.raises(TypeError, match="one number"):
        ff.fit(two, X, Y, (2, 1, 1, 0), tied={"q": lambda k: tie(k / 5)})
