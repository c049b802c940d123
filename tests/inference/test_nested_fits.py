"""`f_test` against statsmodels."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy.stats import chi2
from scipy.stats import t as student

import fastfit as ff

X, NOISE = np.linspace(0, 4, 12), np.random.default_rng(0).normal(size=(3, 12))
Y = np.array([[1], [2], [4]]) + np.array([[1], [1.1], [1.3]]) * X + 0.3 * NOISE
TABLE = pd.DataFrame({"x": np.tile(X, 3), "y": Y.ravel(), "g": np.repeat(list("abc"), 12)})
line, parabola = ff.models.line, ff.models.polynomial(2)


def anova(simple, full, table=TABLE):
    return smf.ols(full, table).fit().compare_f_test(smf.ols(simple, table).fit())[:2]


def test_single_fits_and_saved_ones(tmp_path):
    simple, full = ff.fit(line, X, Y[0]), ff.fit(parabola, X, Y[0])
    assert_allclose(ff.f_test(simple, full), anova("y ~ x", "y ~ x + I(x**2)", TABLE[:12]))
    simple.save(tmp_path / "simple.json")
    assert ff.f_test(ff.load(tmp_path / "simple.json"), full) == ff.f_test(simple, full)


def test_absolute_errors_and_counts_give_the_likelihood_ratio():
    simple, full = ff.fit(line, X, Y[0], sigma=0.3), ff.fit(ff.models.polynomial(3), X, Y[0], sigma=0.3)
    assert_allclose(ff.f_test(simple, full), (fall := simple.chi2 - full.chi2, chi2.sf(fall, 2)))
    counts = np.round(3 * Y[1])
    glm = sm.GLM(counts, sm.add_constant(X), sm.families.Poisson()).fit()
    fits = [ff.fit(ff.models.exponential, X, counts, (5, 0), loss="poisson", fixed=fixed) for fixed in ({"b": 0}, None)]
    assert_allclose(ff.f_test(*fits).statistic, glm.null_deviance - glm.deviance)


@pytest.mark.parametrize("table", [TABLE, TABLE.sample(frac=0.8, random_state=0)])
def test_global_fits_give_the_analysis_of_covariance(table):
    pooled = ff.fit(line, "x", "y", data=table)
    parallel, apart = (ff.fit_many(line, "x", "y", data=table, by="g", shared=names) for names in (["slope"], None))
    assert_allclose(ff.f_test(parallel, apart), anova("y ~ x + g", "y ~ x * g", table))
    assert_allclose(ff.f_test(pooled, parallel.shared), anova("y ~ x", "y ~ x + g", table))
    assert_allclose(ff.f_test(pooled, apart), anova("y ~ x", "y ~ x * g", table))


def test_global_counts():
    counts, table = np.round(3 * Y), TABLE.assign(y=np.round(3 * TABLE.y))
    fits = [ff.fit_many(ff.models.exponential, X, counts, (5, 0), loss="poisson", shared=s) for s in (["b"], None)]
    simple, full = (smf.glm(f, table, family=sm.families.Poisson()).fit().deviance for f in ("y ~ x + g", "y ~ x * g"))
    assert_allclose(ff.f_test(*fits), (simple - full, chi2.sf(simple - full, 2)), rtol=1e-6)


def test_two_batches_are_tested_row_by_row():
    rows = np.vstack([Y, np.full(12, np.nan)])
    with pytest.warns(ff.FitWarning):
        test = ff.f_test(ff.fit_many(line, X, rows), ff.fit_many(parabola, X, rows))
    expected = [anova("y ~ x", "y ~ x + I(x**2)", group) for _, group in TABLE.groupby("g")]
    assert_allclose(np.transpose(test), [*expected, (np.nan, np.nan)])


def joint_fits(first, second, **options):
    terms = [[ff.Term(ff.Model(line, "a"), X, first, **options), ff.Term(line, X, second, **options)]] * 2
    return ff.fit_joint(terms[0], tied={"slope": lambda a_slope: a_slope}), ff.fit_joint(terms[1])


def test_joint_fits():
    simple, full = joint_fits(Y[0], Y[2], sigma=0.3)
    assert_allclose(ff.f_test(simple, full), (fall := simple.chi2 - full.chi2, chi2.sf(fall, 1)))
    # With a noise scale for each term, it is close to Welch's test of the two slopes.
    simple, full = joint_fits(X + 0.1 * NOISE[0], 1.25 * X + 0.6 * NOISE[1])
    gap, error = full.derived(lambda slope, a_slope: slope - a_slope)
    assert_allclose(ff.f_test(simple, full).p_value, 2 * student.sf(gap / error, 10.5), rtol=0.25)


def test_priors_count_as_measurements():
    options = {"sigma": 0.3, "priors": {"c1": (1.0, 0.05)}}
    simple, full = ff.fit(ff.models.polynomial(1), X, Y[2], **options), ff.fit(parabola, X, Y[2], **options)
    assert_allclose(ff.f_test(simple, full).statistic, (full["c2"] / full.stderr[2]) ** 2)


@pytest.mark.parametrize(
    ("full", "words"),
    [
        (lambda: ff.fit(ff.models.polynomial(0), X, Y[0]), "more free parameters"),
        (lambda: ff.fit(parabola, X, Y[1]), "different data"),
        (lambda: ff.fit(parabola, X[1:], Y[0, 1:]), "different data"),
        (lambda: ff.fit(parabola, X, Y[0], sigma=1 + X, absolute_sigma=False), "different data"),
        (lambda: ff.fit(parabola, X, Y[0], sigma=1.0), "same kind of errors"),
        (lambda: ff.fit(parabola, X, Y[0], loss="huber"), "robust"),
        (lambda: ff.fit(parabola, X, Y[0], ridge=1.0), "penalty"),
        (lambda: ff.fit(parabola, np.cos(9 * X), Y[0]), "not nested"),
        (lambda: ff.fit_many(parabola, X, Y, shared=["c2"])[0], "pass the whole"),
    ],
)
def test_what_cannot_be_tested_says_why(full, words):
    with pytest.raises(ValueError, match=words):
        ff.f_test(ff.fit(line, X, Y[0]), full())
