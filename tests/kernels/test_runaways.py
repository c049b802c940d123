"""Parameters that have no finite optimum."""

import numpy as np
import pytest
from scipy import optimize

import fastfit as ff
from fastfit import models
from tests.routes import plain

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
X, DOSES = np.linspace(0, 10, 31), np.logspace(-2, 2, 8)
LIMITS = {
    "a perfect step in dose": (models.hill, DOSES, 5 + 90.0 * (DOSES > 1), (1, 90, 1.1, 1), {"ec50", "n"}),
    "a perfect step from zero": (models.hill, DOSES, 100.0 * (DOSES > 1), (1, 90, 1.1, 1), {"ec50", "n"}),
    "a perfect logistic step": (models.logistic, X, 1.0 * (X > 4.1), (1, 1, 5), {"k", "x0"}),
    "a step with a point half way": (models.logistic, X, (X > 4) + 0.5 * (X == 4), (1, 1, 5), {"k"}),
    "a decay within one point": (models.decay, X, 1 + 3.0 * (X == 0), (1, 1, 1), {"b"}),
    "no saturation": (models.michaelis_menten, X, 2 * X, (1, 1), {"vmax", "km"}),
}


@pytest.mark.parametrize("options", [{}, {"sigma": 0.1}, {"loss": "huber"}])
@pytest.mark.parametrize("name", LIMITS)
def test_an_exact_limit_leaves_its_parameters_undetermined(name, options):
    model, x, y, start, lost = LIMITS[name]
    with pytest.warns(ff.FitWarning):
        for result in (ff.fit(model, x, y, start, **options), ff.fit_many(model, x, [y], start, **options)[0]):
            assert set(result.undetermined) >= lost if "loss" in options else set(result.undetermined) == lost
    assert ff.Fitter(model, start).solve(x, y, np.array(start, float)) == ff.Status.INDETERMINATE


@pytest.mark.parametrize("name", LIMITS)
def test_so_it_does_for_a_plain_function(name):
    model, x, y, start, lost = LIMITS[name]
    with pytest.warns(ff.FitWarning):
        assert set(ff.fit(plain(model), x, y, start).undetermined) == lost


@pytest.mark.parametrize(
    ("model", "true"),
    [(models.decay, (3, 0.5, 0)), (models.sine, (2, 0.3, 0, 0)), (models.gaussian, (2, 0, 1.5, 0))],
)
def test_a_parameter_that_is_exactly_zero_is_determined(model, true):
    result = ff.fit(model, X - 2, model(X - 2, *true), np.add(true, 0.01))
    assert not result.undetermined
    np.testing.assert_allclose(result.params, true, atol=1e-12)


def test_a_runaway_pair_does_not_shrink_the_errors_of_the_others():
    def uptake(x, capacity, half, bump, width):
        return capacity * x / (half + x) + bump * np.exp(-x / width)

    y = 0.5 * X + 0.0002 * X**3 + 2 * np.exp(-X / 1.5) + 0.05 * np.cos(7 * X)
    with pytest.warns(ff.FitWarning, match="undetermined"):
        row = ff.fit_many(uptake, X, [y], (50, 100, 2, 1), sigma=0.05, bounds=(0, np.inf))[0]
    limit = optimize.curve_fit(
        lambda x, slope, b, w: slope * x + b * np.exp(-x / w), X, y, sigma=0.05, absolute_sigma=True
    )
    assert row.undetermined == ("capacity", "half")
    assert (row.stderr[2:] >= 0.99 * np.sqrt(limit[1].diagonal()[1:])).all()


def test_a_runaway_is_flagged_early_and_near_its_limit():
    y = 5 - 0.1 * X - 0.001 * X**2 + 0.05 * np.cos(7 * X)
    with pytest.warns(ff.FitWarning, match="undetermined"):
        batch = ff.fit_many(ff.models.decay, X, [y], (2, 0.1, 3))
    limit = np.polyfit(X, y, 1, full=True)[1][0]
    assert batch.success[0] and batch.iterations[0] < 1000
    assert abs(batch.chi2[0] - limit) < 0.05 * limit / batch.dof[0]


@pytest.mark.parametrize("loss", ["squared", "poisson"])
def test_a_rate_whose_effect_underflows_leaves_the_amplitude_to_be_fitted(loss):
    x, y, starts = np.linspace(0, 4, 8), [8, 1, 0, 2, 1, 1, 3, 1], [(6, rate, 1.1) for rate in range(600, 670)]
    with pytest.warns(ff.FitWarning):
        batch = ff.fit_many(models.decay, x, [y] * len(starts), starts, fixed={"c": 1.1}, loss=loss)
    np.testing.assert_allclose(batch.params[:, 0], 6.9, rtol=1e-2)
