"""Models that lay several curves end to end."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastfit as ff
from tests.routes import X, by_scipy, decay, plain

TRUE, START = (2.5, 1.3, 0.5), (2.0, 1.0, 0.3)


def impedance(x, a, b, c):
    z = c + a / (1 + 1j * x * b)
    return np.concatenate([z.real, z.imag])


MODELS = {
    "complex": impedance,
    "halves": lambda x, a, b, c: np.hstack((decay(x[:15], a, b, c), decay(x[15:], 2 * a, b, 0))),
    "unequal": lambda x, a, b, c: np.concatenate([decay(x[:7], a, b, c), a * np.log(x[7:]) * b, decay(x[:7], c, b, a)]),
    "a prior": lambda x, a, b, c: np.append(decay(x, a, b, c), 3 * b),
    "constant pieces": lambda x, a, b, c: np.concatenate([decay(x, a, b, c), np.full_like(x * a, c), x, [a]]),
    "nested": lambda x, a, b, c: np.exp(np.append(impedance(x, a, b, 0), x[:4] * c) / 4) + c * np.arange(64) / 9,
}


def measured(model):
    clean = model(X, *TRUE)
    return clean + 0.01 * np.cos(2.4 * np.arange(len(clean)))


@pytest.mark.parametrize("name", MODELS)
def test_joined_model_compiles_and_matches_scipy(name):
    model = MODELS[name]
    popt, pcov = by_scipy(model, X, y := measured(model), START)
    for start in (START, START, None):
        result = ff.fit(model, X, y, start)
        assert result.compiled, result.message
        assert_allclose(result.params, popt, rtol=1e-6)
        assert_allclose(result.cov, pcov, rtol=1e-4)
    assert_allclose(result.predict(X), y - result.residuals, atol=1e-12)


def test_other_verbs_agree_with_plain_python():
    y = np.ma.array(measured(impedance), mask=np.arange(60) % 7 == 0)
    ours, theirs = (
        [
            ff.fit(model, X, y, START, loss="huber").params,
            ff.Fitter(model, START).fit(X, y).interval(method="profile")[:, 0],
            ff.cross_validate(model, X, y, START).test_rmse[:3],
            ff.ransac(model, X, y, START, threshold=0.05).params,
            ff.fit(model, X, y, START).band(X[:2])[0][:3],
        ]
        for model in (impedance, plain(impedance))
    )
    assert_allclose(ours, theirs, rtol=1e-5)


@pytest.mark.parametrize(("pieces", "compiled"), [(17, True), (65, False)])
def test_many_pieces_are_staged_and_too_many_run_as_plain_python(pieces, compiled):
    result = ff.fit(lambda x, a: np.concatenate([a * x] * pieces), X, np.tile(2 * X, pieces), [1])
    assert result.compiled == compiled and result["a"] == pytest.approx(2)
