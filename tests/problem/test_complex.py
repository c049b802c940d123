"""A complex y is its real and imaginary parts, fitted as SciPy fits the two when they are stacked."""

import cmath
import pickle

import numpy as np
import pandas as pd
import pytest
from iminuit import Minuit
from numpy.testing import assert_allclose, assert_array_equal

import fastfit as ff
from tests.routes import FREQUENCIES, GUESS, SPECTRUM, by_scipy, circuit, plain, stacked

F, Z = FREQUENCIES, SPECTRUM


def by_stacking(z=Z, f=F, **options):
    params, cov = by_scipy(stacked(circuit), f, np.concatenate([z.real, z.imag]), GUESS, **options)
    return params, np.sqrt(cov.diagonal())


def assert_same(result, expected):
    assert_allclose(result.params, expected[0], 1e-6)
    assert_allclose(result.stderr, expected[1], 1e-4)


def reads_all_of_x(f, series, transfer, tau):
    return circuit(f * (f.max() / F.max()), series, transfer, tau)


def for_one_number(f, series, transfer, tau):
    return series + transfer / (1 + 2j * cmath.pi * tau * cmath.sqrt(f * f))


WAYS = {
    "fit": lambda: ff.fit(circuit, F, Z, GUESS),
    "no start": lambda: ff.fit(circuit, F, Z),
    "shuffled, no start": lambda: ff.fit(circuit, F[np.arange(30) * 7 % 30], Z[np.arange(30) * 7 % 30]),
    "lists": lambda: ff.fit(circuit, F.tolist(), Z.tolist(), GUESS),
    "a grid": lambda: ff.fit(circuit, F.reshape(5, 6), Z.reshape(5, 6), GUESS),
    "a table": lambda: ff.fit(circuit, "f", "z", GUESS, data=pd.DataFrame({"f": F, "z": Z})),
    "Fitter": lambda: ff.Fitter(circuit, GUESS).fit(F, Z),
    "ransac": lambda: ff.ransac(circuit, F, Z, GUESS, threshold=9.0),
    "cross_validate": lambda: ff.cross_validate(circuit, F, Z, GUESS).result,
    "compare": lambda: ff.compare({"one": circuit}, F, Z, p0=GUESS)["one"].result,
    "all of x": lambda: ff.fit(reads_all_of_x, F, Z, GUESS),
    "plain": lambda: ff.fit(plain(circuit), F, Z, GUESS),
    "one number": lambda: ff.fit(for_one_number, F, Z, GUESS),
}


@pytest.mark.parametrize("way", WAYS)
def test_every_verb_gives_the_stacked_fit_and_again_by_the_quick_way(way):
    for result in (WAYS[way](), WAYS[way]()):
        assert_same(result, by_stacking())
        assert (result.n_points, result.dof, result.compiled) == (60, 57, way not in ("plain", "one number"))
        assert result.residuals.dtype == complex
        assert np.sum(abs(result.residuals) ** 2) == pytest.approx(result.chi2)


def test_curve_fit_takes_it_too():
    params, cov = ff.curve_fit(circuit, F, Z, GUESS)
    assert_allclose([params, np.sqrt(cov.diagonal())], by_stacking(), 1e-4)


CORRELATED = 0.1 * 0.5 ** abs(np.subtract.outer(range(30), range(30)))
ERRORS = {
    "one": (0.3, 0.3 * np.ones(60)),
    "each point": (0.01 * abs(Z), 0.01 * np.tile(abs(Z), 2)),
    "each part": (0.01 * abs(Z) + 0.2j, np.append(0.01 * abs(Z), 0.2 * np.ones(30))),
    "covariance of a part": (CORRELATED, np.kron(np.eye(2), CORRELATED)),
    "covariance of both": (np.kron([[1, 0.4], [0.4, 1]], CORRELATED),) * 2,
}


@pytest.mark.parametrize("kind", ERRORS)
def test_sigma_is_the_error_of_each_part(kind):
    sigma, of_parts = ERRORS[kind]
    for _ in range(2):
        assert_same(ff.fit(circuit, F, Z, GUESS, sigma=sigma), by_stacking(sigma=of_parts, absolute_sigma=True))


def test_curves_are_complex_and_outlive_a_pickle():
    result = pickle.loads(pickle.dumps(ff.fit(circuit, F, Z, GUESS)))
    new = np.array([3.0, 400.0])
    assert_allclose(result.predict(new), circuit(new, *result.params), 1e-12)
    assert_allclose(result.predict() + result.residuals, Z, 1e-12)
    slopes = result.jacobian(new)
    assert_allclose(slopes[:, 1], circuit(new, 0, 1, result["tau"]), 1e-10)
    lower, upper = result.band(new, level=0.6827)
    for part in (np.real, np.imag):
        errors = np.sqrt((part(slopes) @ result.cov @ part(slopes).T).diagonal())
        assert_allclose(part(upper - lower) / 2, errors, 0.01)
    assert result.weights.shape == result.inliers.shape == result.normalized_residuals.shape == Z.shape


def test_profiles_are_those_of_minos():
    result = ff.fit(circuit, F, Z, GUESS, sigma=3.0)
    peer = Minuit(lambda p: np.sum(abs(circuit(F, *p) - Z) ** 2) / 9, result.params)
    peer.errors = result.stderr
    peer.migrad().minos()
    expected = [(each.lower, each.upper) for each in peer.merrors.values()]
    assert_allclose(result.interval(method="profile") - result.params[:, None], expected, 5e-3)


def test_a_missing_value_is_missing_in_both_parts():
    gap = np.arange(30) == 3
    holed = np.where(gap, np.nan, Z)
    with pytest.raises(ValueError, match=r"y\[3\] is NaN \(1 point"):
        ff.fit(circuit, F, holed, GUESS)
    for x, y in ((F, holed), (F, np.ma.array(Z, mask=gap)), (np.where(gap, np.nan, F), Z)):
        result = ff.fit(circuit, x, y, GUESS, nan_policy="omit")
        assert_same(result, by_stacking(Z[~gap], F[~gap]))
        assert_array_equal(np.isnan(result.residuals), gap)


def test_a_changed_capture_is_heeded_by_the_quick_way():
    gain = np.array(1.0)

    def amplified(f, series, transfer, tau):
        return float(gain) * circuit(f, series, transfer, tau)

    first, _ = (ff.fit(amplified, F, Z, GUESS) for _ in range(2))
    gain[...] = 2.0
    assert_allclose(ff.fit(amplified, F, Z, GUESS).params, first.params * [0.5, 0.5, 1], 1e-7)


def test_parts_ties_and_priors_work_on_it():
    model = ff.Model(circuit, "cell") + (lambda f, inductance: 2j * np.pi * f * inductance)
    options = {"tied": {"inductance": lambda cell_tau: 0 * cell_tau}, "priors": {"cell_series": (10, 1e9)}}
    result = ff.fit(model, F, Z, (*GUESS, 0), sigma=0.3, **options)
    assert_allclose(result.params[:3], by_stacking()[0], 1e-6)
    assert_allclose(result.components()["cell"], result.predict())


def test_both_parts_are_held_out_together():
    folds = np.arange(30) % 3
    validation = ff.cross_validate(circuit, F, Z, GUESS, folds=folds)
    assert_array_equal(validation.held_out(1), folds == 1)
    missed = (Z - circuit(F, *by_stacking(Z[folds != 1], F[folds != 1])[0]))[folds == 1]
    assert validation.test_rmse[1] == pytest.approx(np.sqrt(np.mean(abs(missed) ** 2) / 2), 1e-5)
    assert ff.holdout(circuit, F, Z, GUESS, test_size=7).held_out().sum() == 7


@pytest.mark.parametrize("threshold", [None, 1.5])
def test_ransac_drops_a_value_of_which_one_part_is_wrong(threshold):
    errors = np.zeros(30, complex)
    errors[[3, 9, 20]] = 20, -15j, 30 + 30j
    result = ff.ransac(circuit, F, Z + errors, GUESS, threshold=threshold)
    assert_array_equal(result.inliers, errors == 0)
    assert_array_equal(result.inliers, abs(result.residuals) <= result.threshold)
    assert_same(result, by_stacking(Z[errors == 0], F[errors == 0]))


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"model": ff.models.decay}, "y is complex but the model returns real"),
        ({"loss": "poisson"}, "is for counts"),
        ({"sigma": 0.3, "sigma_x": 0.1}, "sigma_x needs one real y"),
        ({"y": np.array([Z, Z])}, r"returns shape \(30,\) but y has shape \(2, 30\)"),
        ({"sigma": 0.3 + 0j}, "must be positive"),
    ],
)
def test_what_has_no_meaning_is_refused(changes, words):
    with pytest.raises((TypeError, ValueError), match=words):
        ff.fit(**{"model": circuit, "x": F, "y": Z, "p0": GUESS} | changes)
