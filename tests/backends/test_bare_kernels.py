"""The kernels without weights or guards, which large jobs use, change no bit of an answer."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastfit as ff
from fastfit.backends import local

pytestmark = pytest.mark.filterwarnings("ignore::fastfit.FitWarning")
MODELS = {
    "finite slopes": lambda x, a, b, c: a * np.exp(-b * x) + c,
    "a slope of 0 times infinity": lambda x, a, b, c: a * x**b + c,
    "a branch that is not finite where it is not taken": lambda x, a, b, c: np.where(x > 0, a * np.sqrt(b * x), 0) + c,
}


def with_and_without(monkeypatch, fit):
    for pays in (1, 1 << 62):
        monkeypatch.setattr(local, "BARE_PAYS", pays)
        yield fit()


@pytest.mark.parametrize("nan_policy", ["raise", "omit"])
@pytest.mark.parametrize(("rows", "points"), [(2000, 11), (40, 11), (40, 501)])
@pytest.mark.parametrize("name", MODELS)
def test_rows(monkeypatch, name, rows, points, nan_policy):
    model, x = MODELS[name], np.linspace(0, 4, points)
    y = model(x, 3, 0.8, 1) + np.random.default_rng(0).normal(0, 0.05, (rows, points))
    y[rows // 2, 3] = np.nan
    bare, usual = with_and_without(monkeypatch, lambda: ff.fit_many(model, x, y, (2, 1, 0.5), nan_policy=nan_policy))
    assert_array_equal(bare.params, usual.params)
    assert_array_equal(bare.stderr, usual.stderr)
    for row in (0, rows - 1):
        single = ff.fit(model, x, y[row], (2, 1, 0.5))
        assert_allclose(bare.params[row], single.params, 1e-6)


@pytest.mark.parametrize("name", MODELS)
def test_one_large_fit(monkeypatch, name):
    model, x = MODELS[name], np.linspace(4, 0, 200_003)
    y = model(x, 3, 0.8, 1) + np.random.default_rng(0).normal(0, 0.05, len(x))
    bare, usual = with_and_without(monkeypatch, lambda: ff.fit(model, x, y, (2, 1, 0.5)))
    assert_array_equal(bare.params, usual.params)
    assert_array_equal(bare.cov, usual.cov)
