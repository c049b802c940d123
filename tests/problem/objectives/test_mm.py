"""MM-estimates, and the remark on points far out in x that other robust fits make."""

import dask.array as da
import numpy as np
import pytest
from scipy import stats

import fastfit as ff
from fastfit.models import decay, gaussian, line, linear, polynomial
from tests.problem.objectives.test_robust import SETS, published
from tests.reference import needs_data
from tests.routes import plain


def with_leverage(model, true, points=100, share=0.15, seed=0, far=25.0, level=-8.0):
    """The first points are a clump far out in x."""
    rng, bad = np.random.default_rng(seed), int(share * points)
    x = rng.uniform(0, 10, points)
    y = model(x, *true) + rng.normal(0, 0.1, points)
    x[:bad], y[:bad] = far * rng.normal(1, 0.04, bad), rng.normal(level, 0.3, bad)
    return x, y


@needs_data
@pytest.mark.parametrize("name", SETS)
def test_the_reference_estimates_are_found_from_any_seed(name):
    x, y, computed = published(name)
    for seed in range(5):
        result = ff.fit(linear(), x, y, loss="mm", seed=seed)
        np.testing.assert_allclose(result.params, computed["mm"]["coef"], rtol=1e-6)
        assert result.scale == pytest.approx(computed["mm"]["scale"], rel=1e-6)


@needs_data
@pytest.mark.parametrize("name", ["stackloss", "starsCYG", "salinity"])
def test_estimates_and_errors_are_those_that_lmrob_publishes(name):
    result = ff.fit(linear(), *published(name)[:2], loss="mm")
    (entry,) = (each for each in SETS[name]["published"] if each["method"] == "mm")
    for found, printed in ((result.params, entry["coef"]), (result.stderr, entry["stderr"] or [None] * 2)):
        known = ~np.isnan(printed := np.array(printed, float))
        np.testing.assert_allclose(found[known], printed[known], rtol=1e-4)


@pytest.mark.parametrize("far", [1e2, 1e4, 1e9, 1e38])
@pytest.mark.parametrize(
    ("model", "true"),
    [(line, (1, 1)), (polynomial(3), (1, 1, 1, 1)), (plain(line), (1, 1))],
    ids=["line", "cubic", "plain"],
)
def test_it_makes_no_difference_how_far_out_the_rejected_points_lie(model, true, far):
    near, found = (ff.fit(model, *with_leverage(model, true, far=each), loss="mm") for each in (50.0, far))
    assert (~found.inliers[:15]).all()
    np.testing.assert_allclose(found.params, near.params, atol=1e-6)
    np.testing.assert_allclose(found.stderr, near.stderr, rtol=1e-3)


def solved(model, x, y, start):
    params = np.array(start, float)
    assert ff.Fitter(model, loss="mm").solve(x, y, params) == 0
    return params


ROUTES = {
    "fit": lambda model, x, y, start: ff.fit(model, x, y, start, loss="mm").params,
    "plain": lambda model, x, y, start: ff.fit(plain(model), x, y, start, loss="mm").params,
    "Fitter": lambda model, x, y, start: ff.Fitter(model, start, loss="mm").fit(x, y).params,
    "solve": lambda model, x, y, start: solved(model, x, y, start or (4, 1, 0)),
    "batch": lambda model, x, y, start: ff.fit_many(model, x, [y, y], start, loss="mm").params[1],
    "groups": lambda model, x, y, start: ff.fit_many(
        model, np.r_[x, x[:60]], np.r_[y, y[:60]], start, by=np.arange(160) // 100, loss="mm"
    ).params[0],
    "sigma": lambda model, x, y, start: ff.fit(model, x, y, start, sigma=np.full(100, 7.0), loss="mm").params,
    "omitted": lambda model, x, y, start: (
        ff.fit(model, np.r_[x, 1], np.r_[y, np.nan], start, nan_policy="omit", loss="mm").params
    ),
}


@pytest.mark.parametrize("start", [(4, 1, 0), None], ids=["start", "search"])
@pytest.mark.parametrize("route", ROUTES)
def test_every_route_resists_a_clump_far_out(route, start):
    x, y = with_leverage(decay, (5, 0.5, 1))
    scale = ff.fit(decay, x, y, (5, 0.5, 1), loss="mm").scale
    clean = ff.fit(decay, x[15:], y[15:], (5, 0.5, 1), loss="tukey", scale=scale, tuning=4.685061)
    np.testing.assert_allclose(ROUTES[route](decay, x, y, start), clean.params, rtol=1e-5)


@pytest.mark.parametrize("points", [100, 30_000])
def test_a_search_is_not_drawn_to_a_clump_that_a_peak_could_fit(points):
    x, y = with_leverage(gaussian, (5, 5, 0.8, 1), points, 0.1)
    one, two = (ff.fit(gaussian, x, y, loss="mm", threads=threads) for threads in (1, 2))
    np.testing.assert_allclose(one.params, (5, 5, 0.8, 1), rtol=0.04)
    assert (one.params == two.params).all()


def test_small_groups_of_a_dummy_design_are_found():
    rng, groups = np.random.default_rng(0), np.repeat(np.arange(8), [3000, 3000, 5, 5, 5, 5, 5, 5])
    y = 10.0 * groups + rng.normal(0, 0.1, len(groups))
    y[::5] += 7
    result = ff.fit(linear(intercept=False), np.eye(8)[groups], y, loss="mm")
    np.testing.assert_allclose(result.params, 10 * np.arange(8), atol=0.2)


def test_an_exact_line_among_outliers_stays_exact():
    x = np.arange(20.0)
    result = ff.fit(line, x, np.where(x < 13, 1 + 2 * x, 90 * np.cos(x)), loss="mm")
    np.testing.assert_allclose(result.params, (1, 2), atol=1e-9)


def test_a_bound_that_holds_leaves_errors_of_the_usual_size():
    x, y = with_leverage(decay, (5, 0.5, 1))
    free, held = (ff.fit(decay, x, y, loss="mm", bounds={"a": (0, top)}) for top in (9, 4.5))
    assert held.at_bound == ("a",)
    assert (held.stderr < 5 * free.stderr).all()


@pytest.mark.parametrize(
    ("model", "true", "x"),
    [
        (line, (1, 1), np.linspace(0, 10, 20)),
        (line, (1, 1), np.exp(np.random.default_rng(1).normal(size=50))),
        (polynomial(4), (1, 1, 1, 1, 1), np.linspace(-1, 1, 30)),
        (decay, (5, 0.5, 1), np.linspace(0, 10, 30)),
    ],
    ids=["line", "skewed x", "quartic", "decay"],
)
def test_intervals_cover(model, true, x):
    rng = np.random.default_rng(0)
    y = model(x, *true) + rng.normal(0, 0.1, (300, len(x))) + 3 * (rng.random((300, len(x))) < 0.1)
    batch = ff.fit_many(model, x, y, true, loss="mm")
    factor = stats.t.ppf(0.975, (len(x) - len(true)) / 3)
    np.testing.assert_allclose(batch[0].interval(0.95)[:, 1], batch.params[0] + factor * batch.stderr[0])
    covered = np.mean(abs(batch.params - true) <= factor * batch.stderr, axis=0)
    assert ((covered >= 0.9) & (covered < 0.995)).all()


def test_the_bootstrap_agrees_with_the_sandwich():
    result = ff.fit(line, *with_leverage(line, (1, 1)), loss="mm")
    widths = [np.diff(limits) for limits in (result.interval(), result.interval(method="bootstrap", samples=400))]
    np.testing.assert_allclose(*widths, rtol=0.3)


def test_what_has_no_meaning_is_refused():
    x, y = with_leverage(line, (1, 1))
    with pytest.raises(ValueError, match="loss='mm' is not available on Dask"):
        ff.fit(line, da.from_array(x), da.from_array(y), loss="mm")
    with pytest.raises(ValueError, match="loss='mm' draws its samples from one set"):
        ff.fit_joint([ff.Term(line, x, y, loss="mm")])


@pytest.mark.parametrize("loss", ["huber", "tukey", "absolute"])
def test_a_summary_says_when_points_far_out_hold_the_fit(loss):
    x, y = with_leverage(line, (1, 1), share=0.1, far=50, level=5)
    text = " ".join(str(ff.fit(line, x, y, loss=loss)).split())
    assert "10 points far out in x hold this fit" in text
    assert "far out" not in str(ff.fit(line, x, y, loss="mm"))


def test_good_points_far_out_get_no_remark():
    for seed in range(20):
        rng = np.random.default_rng(seed)
        x = rng.lognormal(0, 1, 60)
        assert "far out" not in str(ff.fit(line, x, x + rng.standard_t(4, 60), loss="huber"))
