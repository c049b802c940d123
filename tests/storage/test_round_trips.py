"""A loaded result gives what the saved one gave, or says why it cannot."""

import pickle
import subprocess
import sys
import warnings
from pathlib import Path

import astropy.units as u
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastfit as ff
from tests.storage.kinds import DOSES, GRID, KERNEL, KINDS, NOISE, X, Y, assert_same, decay, findings, fitted

NOT_REFITTED = {"ties": "ties are code", "joint": "cannot be refitted", "global row": "global fit"}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "fit.json"


@pytest.mark.parametrize("data", [None, False])
@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_comes_back(kind, data, path):
    result, model, new = fitted(kind)
    result.save(path, data=data)
    expected, bare = findings(result, new), ff.load(path)
    loaded = ff.load(path, model)
    assert_same(findings(bare, None), expected)
    assert_same(findings(loaded, new), expected)
    assert_same(findings(pickle.loads(pickle.dumps(loaded)), new), expected)
    for each in (bare, loaded):
        assert (each.to_dict(), str(each), each.to_latex()) == (result.to_dict(), str(result), result.to_latex())
        assert each.priors == result.priors
    bare.save(again := path.with_name("again.json"))
    assert_same(findings(ff.load(again, model), new), expected)


@pytest.mark.parametrize("kind", KINDS)
def test_saved_data_give_residuals_and_refits(kind, path):
    result, model, _ = fitted(kind)
    result.save(path)
    loaded = ff.load(path, model)
    for name in ("residuals", "normalized_residuals", "weights", "inliers"):
        assert_allclose(getattr(loaded, name), getattr(result, name), atol=1e-8)
    if kind in NOT_REFITTED:
        with pytest.raises(ValueError, match=NOT_REFITTED[kind]):
            loaded.interval(method="profile")
        return
    likelihood = result.loss in ("squared", "poisson") and not result.ridge
    options = {"method": "profile"} if likelihood else {"method": "bootstrap", "samples": 20}
    with warnings.catch_warnings(action="ignore", category=ff.FitWarning):
        ours, theirs = loaded.interval(0.7, **options), result.interval(0.7, **options)
    assert_allclose(ours, theirs, rtol=1e-4)
    assert_allclose(loaded.interval(0.93), result.interval(0.93), rtol=1e-4)


def test_a_new_process_gives_the_same(tmp_path):
    kinds = ["edge of domain", "ill-conditioned", "ties"]
    for kind in kinds:
        fitted(kind)[0].save(tmp_path / kind)
    script = f"""
import pickle, sys, numpy as np, fastfit as ff
models = ff.models.hill, ff.models.polynomial(7), ff.models.decay
results = [ff.load(kind, model) for kind, model in zip({kinds}, models)]
found = [(r.params, r.interval(0.95), r.predict(x), r.band(x)) for r, x in zip(results, pickle.load(sys.stdin.buffer))]
pickle.dump(found, sys.stdout.buffer)
"""
    given = pickle.dumps([fitted(kind)[2] for kind in kinds])
    run = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, input=given, capture_output=True)
    assert run.returncode == 0, run.stderr
    for kind, found in zip(kinds, pickle.loads(run.stdout), strict=True):
        result, _, x = fitted(kind)
        for ours, theirs in zip(
            found, (result.params, result.interval(0.95), result.predict(x), result.band(x)), strict=True
        ):
            assert_allclose(ours, theirs, rtol=1e-7)


def test_a_file_of_version_1_opens():
    """It must never be written again. The values are those that SciPy gives for its data."""
    from scipy.optimize import curve_fit

    result = ff.load(Path(__file__).with_name("version_1.json"), ff.models.hill)
    y = [31, 48, 58, 80, 84, 101, 93, 104]
    popt, pcov = curve_fit(
        ff.models.hill, DOSES, y, (0, 100, 1, 1), method="trf", jac="3-point", ftol=1e-15, xtol=1e-15
    )
    assert result.names == ("bottom", "top", "ec50", "n") and result.dof == 4
    assert_allclose(result.params, popt, rtol=1e-4)
    assert_allclose(result.cov, pcov, rtol=1e-3)
    assert_allclose(result.residuals, y - ff.models.hill(DOSES, *popt), atol=1e-4)
    assert 0 <= result.interval(0.95)[2, 0] < result["ec50"]
    assert_allclose(np.mean(result.band(3.0)), ff.models.hill(3.0, *popt), rtol=1e-5)


def test_a_joint_file_of_version_1_opens():
    result, terms, new = fitted("joint")
    loaded = ff.load(Path(__file__).with_name("version_1_joint.json"), terms)
    for name, values in findings(result, new).items():
        assert_allclose(findings(loaded, new)[name], values, rtol=1e-3, atol=1e-6)


@pytest.mark.parametrize(
    "other",
    [
        lambda x, a, b, c: a * np.exp(-b * x) + c + 1e-4,
        lambda x, b, a, c: a * np.exp(-b * x) + c,
        lambda x, a, b: a * np.exp(-b * x),
        lambda x, a, b, c, d: a * np.exp(-b * x) + c + d,
        lambda x, a, b, c: a * np.exp(-b * x) + c + np.sqrt(4 - x) * 0,
        lambda x, a, b, c: {}[a],
        ff.models.polynomial(2),
    ],
)
@pytest.mark.parametrize("data", [None, False])
def test_another_model_is_refused(other, data, path):
    fitted("scatter")[0].save(path, data=data)
    with pytest.raises(ValueError, match="does not give the curve that was fitted"):
        ff.load(path, other)


def test_the_same_curve_may_be_written_otherwise(path):
    (result := fitted("scatter")[0]).save(path)
    assert_allclose(ff.load(path, lambda t, n, k, floor: floor + n / np.exp(t) ** k).band(GRID), result.band(GRID))


def test_a_small_signal_on_a_large_offset_is_still_checked(path):
    ff.fit(decay, X, 1e9 + Y, (8, 1, 1e9)).save(path)
    with pytest.raises(ValueError, match="does not give the curve"):
        ff.load(path, lambda x, a, b, c: 1.01 * a * np.exp(-b * x) + c)


def test_what_is_missing_is_named(path):
    fitted("edge of domain")[0].save(path)
    bare = ff.load(path)
    for ask in (
        bare.predict,
        bare.band,
        bare.plot,
        bare.components,
        lambda: bare.inverse(50),
        lambda: bare.interval(0.93),
    ):
        with pytest.raises(ValueError, match=r"ff.load\(path, model\)"):
            ask()
    fitted("scatter")[0].save(path, data=False)
    with pytest.raises(ValueError, match="data=True"):
        _ = ff.load(path, decay).residuals


def test_a_model_that_needs_all_of_x_is_given_it_again(path):
    def model(x, a, b):
        return a * x + b * background

    x = np.linspace(0, 5, 600)
    background = np.cos(x)
    (result := ff.fit(model, x, model(x, 1, 2) + np.resize(NOISE, 600))).save(path, data=False)
    with pytest.raises(ValueError, match="x=x"):
        ff.load(path, model)
    assert_allclose(ff.load(path, model, x=x).band(x), result.band(x))


def test_an_x_that_is_not_numbers_is_given_again(path):
    def model(table, a, b):
        return a * table["t"] + b * table["k"]

    table = {"t": X, "k": KERNEL}
    (result := ff.fit(model, table, Y, (1, 1))).save(path)
    assert_allclose(ff.load(path, model, x=table).band(table), result.band(table))
    with pytest.raises(ValueError, match="does not give the curve"):
        ff.load(path, model, x={"t": X + 1, "k": KERNEL})


def test_large_data_and_pickles_leave_a_small_file(path):
    x = np.linspace(0, 5, 100_000)
    result = ff.fit(decay, x, decay(x, 9, 0.8, 1) + np.resize(NOISE, x.size), (8, 1, 1), sigma=1.0)
    for each in (pickle.loads(pickle.dumps(result)), result):
        each.save(path)
        assert path.stat().st_size < 50_000
        assert_array_equal(ff.load(path, decay).band(GRID), result.band(GRID))
    assert_array_equal(ff.load(path, decay).band(GRID, kind="prediction"), result.band(GRID, kind="prediction"))


def test_units_are_kept(path):
    (result := ff.fit(ff.models.line, X * u.s, Y * u.V)).save(path)
    loaded = ff.load(path, ff.models.line)
    assert_allclose(loaded.predict(1500 * u.ms), result.predict(1.5))
    assert_allclose(loaded.inverse(3000 * u.mV), result.inverse(3.0))


def test_failed_undetermined_and_lasso_fits_are_kept(path):
    with pytest.raises(ff.FitError) as failure:
        ff.fit(decay, X, Y, (1, 3, 0), max_iter=1)
    with pytest.warns(ff.FitWarning):
        loose = ff.fit(lambda x, a, b: a * b * x, X, Y, (1, 1))
    for result in (failure.value.result, loose, ff.fit(ff.models.polynomial(3), X, Y, lasso=1.0)):
        result.save(path)
        assert ff.load(path).to_dict() == result.to_dict() and str(ff.load(path)) == str(result)
        assert_array_equal(ff.load(path).cov, result.cov)
