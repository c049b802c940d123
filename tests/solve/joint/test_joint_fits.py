"""`fit_joint`, against one stacked SciPy fit, iminuit, and `fit` itself."""

import pickle

import iminuit.cost
import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import least_squares

import fastfit as ff
from fastfit import Term
from tests.routes import plain


def fall(x, a, k):
    return a * np.exp(-k * x)


def rise(x, n, k, floor):
    return n * (1 - np.exp(-k * x)) + floor


def binding(t, top, kon, koff, dose):
    return top * dose / (dose + koff / kon) * (1 - np.exp(-(kon * dose + koff) * t))


RANDOM = np.random.default_rng(3)
X, T = np.linspace(0, 5, 12), np.linspace(0, 8, 40)
Y, Z = fall(X, 4, 0.7) + RANDOM.normal(0, 0.05, 12), rise(T, 90, 0.7, 5) + RANDOM.normal(0, 3, 40)
COUNTS = RANDOM.poisson(rise(T, 90, 0.7, 5))


def stacked(scales, estimated=(), extra=lambda p: []):
    """SciPy's parameters and covariance, and the scales. Those that are estimated go by each term's leverage."""

    def residuals(p):
        return np.r_[(fall(X, p[0], p[1]) - Y) / scales[0], (rise(T, p[2], p[1], p[3]) - Z) / scales[1], extra(p)]

    for _ in range(10 if estimated else 1):
        found = least_squares(residuals, [4, 1, 90, 5], "3-point", xtol=1e-14, ftol=1e-14, gtol=1e-14)
        cov = np.linalg.inv(found.jac.T @ found.jac)
        left = 1 - np.sum(found.jac @ cov * found.jac, axis=1)
        for number in estimated:
            part = (slice(12), slice(12, 52))[number]
            scales[number] *= np.sqrt(np.sum(found.fun[part] ** 2) / left[part].sum())
    return found.x, cov, 2 * found.cost


@pytest.mark.parametrize("start", [None, (1, 2, 50, 0), (1e3, 400, -1, 0)], ids=["search", "start", "bad start"])
@pytest.mark.parametrize("sigmas", [(0.05, 3), (None, 3), (None, None)])
def test_values_errors_and_noise_are_those_of_one_stacked_fit(sigmas, start):
    scales = [sigma or 1.0 for sigma in sigmas]
    params, cov, chi2 = stacked(scales, [number for number, sigma in enumerate(sigmas) if not sigma])
    result = ff.fit_joint({"fall": Term(fall, X, Y, sigma=sigmas[0]), "rise": Term(rise, T, Z, sigma=sigmas[1])}, start)
    assert (result.names, result.dof, result.compiled) == (("a", "k", "n", "floor"), 48, True)
    assert_allclose([*result.params, result.chi2], [*params, chi2], rtol=1e-5)
    assert_allclose(result.cov, cov, rtol=1e-4)
    for each in (result, pickle.loads(pickle.dumps(result))):
        term = each.terms["rise"]
        assert_allclose(term.cov, cov[np.ix_([2, 1, 3], [2, 1, 3])], rtol=1e-4)
        assert_allclose(term.residuals, Z - rise(T, *params[[2, 1, 3]]), atol=1e-4)
        assert term.scale * (sigmas[1] or 1) == pytest.approx(scales[1], 1e-4)
        assert "rise: rise on 40 points" in str(each) and "joint" in str(term)


def test_counts_with_normal_errors_and_their_profiles_are_iminuits():
    def cost(a, k, n, floor):
        return np.sum(((fall(X, a, k) - Y) / 0.05) ** 2) + iminuit.cost.poisson_chi2(COUNTS, rise(T, n, k, floor))

    peer = iminuit.Minuit(cost, 4, 0.7, 90, 5)
    peer.tol = 1e-5
    peer.migrad().minos()
    result = ff.fit_joint([Term(fall, X, Y, sigma=0.05), Term(rise, T, COUNTS, loss="poisson")])
    assert_allclose(result.params, peer.values, rtol=1e-4)
    assert_allclose(result.stderr, peer.errors, rtol=0.05)
    limits = [(error.lower, error.upper) for error in peer.merrors.values()]
    assert_allclose(result.interval(method="profile") - result.params[:, None], limits, rtol=5e-3)
    assert_allclose(result.terms[1].interval(method="profile"), result.interval(method="profile")[[2, 1, 3]])
    assert np.ptp(result.contour("k", "n")[:, 0]) == pytest.approx(2 * 1.515 * result.stderr[1], 0.02)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"sigma": 3},
        {"loss": "poisson"},
        {"loss": "huber"},
        {"loss": "tukey", "scale": 8},
        {"sigma": 8, "sigma_x": 0.01},
    ],
    ids=str,
)
def test_one_term_is_a_single_fit(options):
    y = COUNTS + 80 * (T[20] == T) * ("loss" in options)
    joint, single = ff.fit_joint([Term(rise, T, y, **options)]), ff.fit(rise, T, y, **options)
    assert_allclose(joint.params, single.params, rtol=1e-5)
    assert_allclose(joint.interval(0.95), single.interval(0.95), rtol=1e-4)
    assert_allclose(joint.terms[0].band(T), single.band(T), rtol=1e-4)
    assert_allclose(joint.aic, single.aic, rtol=1e-6)


def test_interval_allows_for_the_few_points_of_its_own_term():
    single = ff.fit(ff.models.line, X[:5], Y[:5])
    joint = ff.fit_joint([Term(ff.models.line, X[:5], Y[:5]), Term(rise, T, Z)])
    for method in ("covariance", "profile"):
        assert_allclose(joint.interval(0.95, method)[:2], single.interval(0.95), rtol=1e-4)


def test_outliers_of_a_robust_term_do_not_move_the_other():
    clean = ff.fit_joint([Term(fall, X, Y), Term(rise, T, Z)])
    result = ff.fit_joint([Term(fall, X, Y), Term(rise, T, Z + 500 * (np.arange(40) % 9 == 4), loss="tukey")])
    assert (abs(result.params - clean.params) < clean.stderr).all()
    assert np.flatnonzero(result.terms[1].weights == 0).tolist() == [4, 13, 22, 31]


@pytest.mark.parametrize("noise", [0, 0.5])
@pytest.mark.parametrize("unit", [1, 1e-9])
def test_doses_that_determine_nothing_alone_need_no_start(unit, noise):
    truth, errors = (80, 0.2 / unit, 0.1), np.random.default_rng(0).normal(0, noise, (3, 40))
    doses = zip((0.2 * unit, unit, 5 * unit), errors, strict=True)
    result = ff.fit_joint([Term(binding, T, binding(T, *truth, dose) + e, fixed={"dose": dose}) for dose, e in doses])
    assert result.names == ("top", "kon", "koff") and result.terms[1]["dose"] == unit
    assert (abs(result.params - truth) < 3 * result.stderr + 1e-7 * np.array(truth)).all()


def on_own_background(heights, number, **options):
    """Terms with lines of those heights, by their centres."""
    x, random = np.linspace(0, 50, 100), np.random.default_rng(number)
    y = 5 + sum(ff.models.gaussian(x, height, center, 1.5, 0) for center, height in heights.items())
    parts = [ff.Model(ff.models.gaussian, f"t{i}") for i in range(number)]
    tied = [{f"t{i}_center": lambda center: center, f"t{i}_width": lambda width: width} for i in range(number)]
    start = {f"t{i}_{name}": 2 for i in range(number) for name in ("amplitude", "offset")}
    terms = [Term(part, x, random.normal(y, 1), **options) for part in parts]
    return terms, start, {name: tie for each in tied for name, tie in each.items()}


@pytest.mark.parametrize(("number", "height"), [(3, 2.5), (4, 2), (8, 1.5)])
def test_dip_in_the_noise_is_left_for_a_line_that_is_faint_in_each_term(number, height):
    terms, start, tied = on_own_background({35: height}, number, sigma=1)
    result = ff.fit_joint(terms, start | {"center": 8, "width": 1.5}, tied=tied)
    assert result.rescued and result["center"] == pytest.approx(35, abs=0.5) and result["width"] > 0


@pytest.mark.parametrize("sigma", [1, None])
def test_start_on_a_small_line_keeps_it(sigma):
    terms, start, tied = on_own_background({10: 8, 35: 20}, 2, sigma=sigma)
    result = ff.fit_joint(terms, start | {"center": 10.2, "width": 1.5}, tied=tied)
    assert result["center"] == pytest.approx(10, abs=0.3)


def test_ties_priors_and_a_plain_model_across_terms():
    faster = lambda x, n, double, floor: rise(x, n, double / 2, floor)  # noqa: E731
    terms = [Term(plain(fall), X, Y, sigma=0.05), Term(faster, T, Z)]
    result = ff.fit_joint(terms, {"a": 3}, tied={"double": lambda k: 2 * k}, priors={"floor": (4, 0.5)})
    params, cov, _ = stacked([0.05, 1.0], [1], lambda p: [(p[3] - 4) / 0.5])
    assert_allclose(result.params, np.insert(params, 3, 2 * params[1]), rtol=1e-5)
    assert_allclose(result.stderr, np.sqrt(np.insert(cov.diagonal(), 3, 4 * cov[1, 1])), rtol=1e-4)
    assert (result.dof, result.compiled, result.terms[1]["double"]) == (49, False, result["double"])
    limits = result.interval(method="profile")
    assert_allclose(limits[3], 2 * limits[1], rtol=1e-4)


def test_term_has_no_profile_of_what_it_ties_for_itself():
    own = {"fixed": {"floor": 5}, "tied": {"n": lambda k: 130 * k}}
    result = ff.fit_joint([Term(fall, X, Y), Term(rise, T, Z, **own)])
    with pytest.warns(ff.FitWarning, match="n is tied"):
        limits = result.terms[1].interval(method="profile")
    assert_allclose(limits, [[np.nan] * 2, result.interval(method="profile")[1], [5, 5]])


def test_fixed_bounded_and_a_single_point():
    terms = [Term(fall, [0.0], [4.1], sigma=0.1), Term(rise, T, Z, sigma=3)]
    result = ff.fit_joint(terms, fixed={"floor": 5}, bounds={"k": (0, 0.5)})
    assert (result.fixed, result.at_bound, result["k"]) == (("floor",), ("k",), 0.5)
    assert_allclose([result["a"], result.stderr[0]], [4.1, 0.1])


def test_complex_term_and_columns_by_name():
    def spectrum(w, a, k):
        return a / (k + 1j * w)

    z = spectrum(X, 4, 0.7) + 0.05 * np.exp(2.4j * np.arange(12))
    whole = ff.fit_joint([Term(spectrum, X, z, sigma=0.05), Term(rise, "t", "z", data={"t": T, "z": Z})])
    parts = [Term(lambda w, a, k, f=f: f(spectrum(w, a, k)), X, f(z), sigma=0.05) for f in (np.real, np.imag)]
    assert_allclose(whole.cov, ff.fit_joint([*parts, Term(rise, T, Z)]).cov, rtol=1e-4)
    assert_allclose(whole.terms[0].predict(X), spectrum(X, whole["a"], whole["k"]))


def test_each_term_is_plotted():
    figure = ff.fit_joint({"fall": Term(fall, X, Y), "rise": Term(rise, T, Z)}).plot()
    assert [axes.get_title() for axes in figure.axes] == ["fall", "", "rise", ""]
    plt.close(figure)


def test_failure_and_doubt_are_reported():
    with pytest.raises(ff.FitError, match="max_iter"):
        ff.fit_joint([Term(fall, X, Y), Term(rise, T, Z)], (1, 3, 1, 1), max_iter=2)
    with pytest.warns(ff.FitWarning, match="determine b"):
        ff.fit_joint([Term(fall, X, Y), Term(lambda x, a, k, b: fall(x, a, k), X, Y)])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ff.fit_joint([]), "empty"),
        (lambda: ff.fit_joint([(fall, X, Y)]), "ff.Term"),
        (lambda: Term(fall, X, Y, bounds={}), "give it to fit_joint"),
        (lambda: ff.fit_joint([Term(fall, X, Y)], sigma=1), "each Term"),
        (lambda: ff.fit_joint([Term(fall, X, Y)], ridge=1), "ridge is not an option"),
        (lambda: ff.fit_joint([Term(fall, X, Y)], {"z": 1}), "p0 names 'z'"),
        (lambda: ff.fit_joint({"one": Term(fall, X, Y, fixed={"z": 1})}), "term 'one': fixed names 'z'"),
        (lambda: ff.fit_joint({"one": Term(fall, X, Y * np.nan)}), "term 'one': .*NaN"),
        (lambda: ff.fit_joint({"one": Term(fall, X, Y, loss="absolute")}), "term 'one': loss='absolute'"),
        (lambda: ff.fit_joint([Term(rise, T, Z), Term(fall, [1.0], [2.0])]), "term 1 has too few points"),
        (lambda: ff.fit_joint([Term(fall, [1.0], [2.0], sigma=1)]), "1 points cannot determine 2"),
        (lambda: ff.fit_joint([Term(fall, X, Y)]).band(X), r"terms\[0\]"),
        (lambda: ff.fit_joint([Term(fall, X, Y)]).interval(method="bootstrap"), "one data set"),
    ],
)
def test_bad_call_is_named(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()
