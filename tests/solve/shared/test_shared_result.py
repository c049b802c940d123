"""A global fit as a whole: its shared parameters, its χ² and its profiles, against one stacked fit."""

import pickle

import numpy as np
import pytest
from iminuit import Minuit
from numpy.testing import assert_allclose
from scipy.special import xlogy
from scipy.stats import chi2

import fastfit as ff
from tests.routes import START, by_scipy, decay

RANDOM = np.random.default_rng(1)
T = [np.linspace(0, 4, size) for size in (9, 14, 20)]
TRUTH = [decay(t, a, 1.2, c) for t, a, c in zip(T, (2, 3, 4), (0.5, 0.2, 0.8), strict=True)]
Y, COUNTS = [RANDOM.normal(y, 0.25) for y in TRUTH], [RANDOM.poisson(10 * y) for y in TRUTH]


def whole(_, rate, *own):
    return np.concatenate([decay(t, a, rate, c) for t, a, c in zip(T, own[::2], own[1::2], strict=True)])


def stacked(batch):
    return np.append(batch["b"][0], batch.params[:, ::2])


@pytest.mark.parametrize("sigma", [0.25, None])
def test_it_is_one_stacked_fit(sigma):
    shared = pickle.loads(pickle.dumps(ff.fit_many(decay, T, Y, START, sigma=sigma, shared=["b"]).shared))
    y, errors = np.concatenate(Y), np.full(43, sigma or 1)
    params, cov = by_scipy(whole, None, y, [1] + [2, 0] * 3, sigma=errors, absolute_sigma=bool(sigma))
    total = np.sum(((y - whole(None, *params)) / errors) ** 2)
    assert (shared.names, shared.n_points, shared.dof) == (("b",), 43, 36)
    assert_allclose([shared["b"], shared.stderr[0], shared.chi2], [params[0], cov[0, 0] ** 0.5, total], 1e-5)
    assert_allclose(shared.p_value, chi2.sf(total, 36) if sigma else np.nan, 1e-5)


def squares(params):
    return np.sum((np.concatenate(Y) - whole(None, *params)) ** 2) / 0.25**2


def deviance(params):
    means = whole(None, *params)
    return 2 * np.sum(means - xlogy(np.concatenate(COUNTS), means))


CASES = {
    "squares": (Y, {"sigma": 0.25}, squares),
    "a prior": (Y, {"sigma": 0.25, "priors": {"b": (1, 0.2)}}, lambda p: squares(p) + ((p[0] - 1) / 0.2) ** 2),
    "counts": (COUNTS, {"loss": "poisson"}, deviance),
}


@pytest.mark.parametrize("case", CASES)
def test_profiles_are_those_of_minos(case):
    y, options, cost = CASES[case]
    batch = ff.fit_many(decay, T, y, (5, 1, 1), shared=["b"], **options)
    peer = Minuit(cost, stacked(batch))
    peer.tol = 1e-4
    peer.migrad().minos("x0", "x3", "x4")
    limits = [peer.values[name] + np.array([each.lower, each.upper]) for name, each in peer.merrors.items()]
    assert_allclose(batch.shared.interval(method="profile"), limits[:1], 1e-3)
    assert_allclose(batch[1].interval(method="profile"), [limits[1], limits[0], limits[2]], 2e-3)
    assert case == "counts" or batch.shared.chi2 == pytest.approx(peer.fval)


def test_a_profile_stops_at_the_bound_of_any_row():
    batch = ff.fit_many(decay, T, Y, START, sigma=0.25, shared=["b"])
    bound = batch["b"][0] + 0.5 * batch.shared.stderr[0]
    batch = ff.fit_many(decay, T, Y, START, sigma=0.25, shared=["b"], bounds={"b": (0, [9, 9, bound])})
    with pytest.warns(ff.FitWarning, match="upper limit of b is its bound"):
        assert batch.shared.interval(method="profile")[0, 1] == bound


def test_it_prints_what_is_shared_and_what_was_left_out():
    with pytest.warns(ff.FitWarning, match="1 of 4 fits failed"):
        batch = ff.fit_many(decay, [*T, [1]], [*Y, [1]], START, sigma=0.1, shared=["b"])
    text, shared = str(batch), batch.shared
    assert text.startswith("Global fit of decay to 43 points in 3 rows")
    assert f"b = {shared['b']:.3f} ± {shared.stderr[0]:.3f}" in text
    assert f"{shared.chi2:.4g} / 36" in text
    assert all(words in text for words in ("a, c", "1 TOO_FEW_POINTS", "The rows may not share b"))
    assert "<table>" in batch._repr_html_()


def test_a_start_of_a_shared_parameter_that_describes_nothing_is_rescued():
    def wave(t, size, frequency):
        return size * np.sin(frequency * t)

    y = [RANDOM.normal(wave(t, size, 3), 0.05) for size, t in enumerate(T, 1)]
    batch = ff.fit_many(wave, T, y, (1, 0.6), shared="frequency")
    assert_allclose(batch.params, ff.fit_many(wave, T, y, (1, 3), shared="frequency").params, 1e-6)
    assert batch.rescued.all()
    with pytest.warns(ff.FitWarning, match="undetermined"):
        assert not ff.fit_many(wave, T, y, (1, 0.6), shared="frequency", rescue=False).rescued.any()


def test_a_batch_that_shares_nothing_has_none():
    assert ff.fit_many(decay, T, Y, START).shared is None
