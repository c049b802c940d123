"""Models built of parts: their names, their values, their fits against lmfit's, and their components."""

import math
import pickle

import lmfit
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.integrate import quad

import fastfit as ff
from fastfit import Model
from fastfit.models import gaussian_peak, line, lorentzian_peak, pseudo_voigt_peak, voigt_peak

X = np.linspace(0, 20, 200)
NOISE = np.random.default_rng(0).normal(0, 0.05, 200)
SHAPES = {
    gaussian_peak: ((1.5,), lambda x: lmfit.lineshapes.gaussian(x, 4, 7, 1.5 / math.sqrt(8 * math.log(2)))),
    lorentzian_peak: ((1.5,), lambda x: lmfit.lineshapes.lorentzian(x, 4, 7, 0.75)),
    pseudo_voigt_peak: ((1.5, 0.3), lambda x: lmfit.lineshapes.pvoigt(x, 4, 7, 0.75, 0.3)),
    voigt_peak: ((0.5, 0.3), lambda x: lmfit.lineshapes.voigt(x, 4, 7, 0.5, 0.3)),
}


@pytest.mark.parametrize("peak", SHAPES)
def test_peak_is_lmfits_and_has_its_area(peak):
    rest, theirs = SHAPES[peak]
    assert_allclose(peak(X, 4, 7, *rest), theirs(X), rtol=1e-12, atol=1e-14)
    assert quad(peak, 7, np.inf, (4, 7, *rest))[0] == pytest.approx(2)


@pytest.mark.parametrize("peak", SHAPES)
def test_sum_of_peaks_compiles_and_needs_no_start(peak):
    model, rest = Model(peak, "a") + Model(peak, "b") + line, SHAPES[peak][0]
    truth = (4, 7, *rest, 2, 12, *rest, 1, 0.05)
    y = model(X, *truth) + NOISE
    result = ff.fit(model, X, y)
    assert result.compiled
    assert_allclose(result.params, ff.fit(model, X, y, truth).params, rtol=1e-5)


def test_values_errors_and_components_are_lmfits():
    model = Model(lorentzian_peak, "a") + Model(lorentzian_peak, "b") + line
    y = model(X, 4, 7, 1.5, 2, 10, 1, 1, 0.05) + NOISE
    theirs = lmfit.Model(lorentzian_peak, prefix="a_") + lmfit.Model(lorentzian_peak, prefix="b_")
    theirs += lmfit.models.LinearModel()
    result = ff.fit(model, X, y)
    peer = theirs.fit(y, theirs.make_params(**dict(zip(model.names, result.params * 1.02, strict=True))), x=X)
    assert_allclose(result.params, [peer.params[name].value for name in result.names], rtol=1e-4)
    assert_allclose(result.stderr, [peer.params[name].stderr for name in result.names], rtol=1e-3)
    for parts in (result.components(), pickle.loads(pickle.dumps(result)).components(list(X))):
        assert list(parts) == ["a", "b", "line"]
        assert_allclose(list(parts.values()), list(peer.eval_components().values()), rtol=1e-3)


def fall(x, k):
    return np.exp(-k * x)


def rise(x):
    return x


def wave(x, a, k):
    return a * np.cos(k * x)


@pytest.mark.parametrize(
    ("model", "value", "parts"),
    [
        (Model(fall) * wave, lambda k, a: fall(X, k) * wave(X, a, k), ["fall*wave"]),
        (wave - Model(fall, "f"), lambda a, k, f_k: wave(X, a, k) - fall(X, f_k), ["wave", "f"]),
        (np.float64(2) * (Model(fall) + wave) / 3, lambda k, a: (fall(X, k) + wave(X, a, k)) / 1.5, ["fall", "wave"]),
        (1 - 2 / -Model(fall), lambda k: 1 + 2 / fall(X, k), ["1", "2/(-fall)"]),
        (sum([Model(fall), Model(fall)]), lambda k: 2 * fall(X, k), ["fall", "fall_2"]),
        (
            Model(Model(fall) + wave, "s") + rise,
            lambda s_k, s_a: fall(X, s_k) + wave(X, s_a, s_k) + X,
            ["s", "rise"],
        ),
    ],
)
def test_arithmetic(model, value, parts):
    params = dict(zip(model.names, (0.3, 0.7, 1.1), strict=False))
    assert_allclose(model(X, **params), value(**params))
    assert_allclose(pickle.loads(pickle.dumps(model))(X, *params.values()), value(**params))
    curves = model.components(X, **params)
    assert list(curves) == parts
    assert_allclose(sum(curves.values()), value(**params))


def test_part_that_branches_or_calls_math_is_compiled():
    def step(x, height, edge):
        return math.exp(height) * np.asarray(x) if edge > 0 else max(height, 0) + 0 * x

    model = Model(step, "s") + fall
    result = ff.fit(model, X, model(X, 0.2, 1, 0.5), {"s_height": 0, "k": 1}, fixed={"s_edge": 1})
    assert result.compiled
    assert_allclose(result.params, (0.2, 1, 0.5))


def test_components_refuse_a_part_that_has_changed():
    level = [1.0]
    model = Model(fall) + (lambda x, a: a * x * level[0])
    result = ff.fit(model, X, model(X, 0.5, 0.1) + NOISE)
    level[0] = 2.0
    with pytest.raises(ValueError, match="no longer gives"):
        result.components(X)


def test_any_other_model_is_its_own_one_component():
    result = ff.fit(fall, X, fall(X, 0.5))
    assert_allclose(result.components([0, 2])["fall"], [1, math.exp(-1)])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Model(fall, "a b"), "must be a word"),
        (lambda: Model(lambda x, *p: x), "must name its parameters"),
        (lambda: Model(3), "must be a function"),
        (lambda: Model(fall) + X, "not ndarray"),
        (lambda: Model(ff.models.linear()), "columns of X"),
        (lambda: ff.fit(lambda x, *p: x, X, X, {0: 1}), "must be a word"),
    ],
)
def test_bad_part_is_named(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make()


@pytest.mark.parametrize(
    "model",
    [lambda x, *p: wave(x, *p), lambda x, **p: wave(x, p["a"], p["k"]), lambda x, a, **p: wave(x, a, **p)],
    ids=["*p", "**p", "both"],
)
def test_dict_names_the_parameters(model):
    y, p0 = wave(X, 2, 0.5), {"a": 1, "k": 0.52}
    fits = [ff.fit(model, X, y, p0) for _ in range(2)]
    fits += [ff.Fitter(model, p0).fit(X, y, start) for start in (None, {"k": 0.49}, (1, 0.5))]
    for result in (*fits, ff.fit_many(model, X, [y], p0)[0], ff.fit(model, X, y, {"a": None, "k": None})):
        assert result.names == ("a", "k") and result.compiled
        assert_allclose(result.predict(X), y, atol=1e-9)


def test_parts_combine_with_complex_numbers():
    model = Model(lambda x, r: r) + 1j * Model(lambda x, inductance: inductance * x)
    result = ff.fit(model, X, 3 + 2j * X)
    assert result.compiled
    assert_allclose(result.params, [3, 2])
