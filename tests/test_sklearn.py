"""`CurveRegressor` is an ordinary scikit-learn estimator."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.estimator_checks import check_estimator

import fastfit as ff
from fastfit.sklearn import CurveRegressor

RANDOM = np.random.default_rng(0)
X = np.linspace(0, 4, 40)[:, None]
Y = ff.models.decay(X[:, 0], 3, 1, 0.5) + 0.05 * RANDOM.normal(size=40)


def of_the_first_column(x, a, b):
    return a + b * (x[0] if np.ndim(x) > 1 else x)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("model", [ff.models.linear(), of_the_first_column])
def test_the_checks_of_scikit_learn(model):
    wide = {"check_sample_weight_equivalence_on_dense_data": "it has fewer points than coefficients"}
    check_estimator(CurveRegressor(model), expected_failed_checks=None if model is of_the_first_column else wide)


def test_one_column_is_x_and_options_reach_the_fit():
    regressor = CurveRegressor(ff.models.decay, (1, 1, 1), "huber", fixed={"c": 0.5}).fit(X, Y)
    result = ff.fit(ff.models.decay, X[:, 0], Y, (1, 1, 1), loss="huber", fixed={"c": 0.5})
    assert_allclose(regressor.predict(X + 1), result.predict(X[:, 0] + 1))
    assert_allclose(regressor.result_.stderr, result.stderr)


def test_weights_and_names_of_columns():
    table, weights = pd.DataFrame({"t": X[:, 0], "load": RANDOM.normal(size=40)}), RANDOM.integers(0, 4, 40)
    ours, theirs = (each.fit(table, Y, weights) for each in (CurveRegressor(ff.models.linear()), LinearRegression()))
    assert_allclose(ours.params_, [theirs.intercept_, *theirs.coef_])
    assert ours.result_.names == ("c0", "t", "load")


def test_a_grid_search_over_models_in_a_pipeline():
    pipeline = make_pipeline(FunctionTransformer(), CurveRegressor(ff.models.line))
    grid = {"curveregressor__model": [ff.models.line, ff.models.decay]}
    search = GridSearchCV(pipeline, grid, cv=KFold(3, shuffle=True, random_state=0)).fit(X, Y)
    assert search.best_params_["curveregressor__model"] is ff.models.decay


def test_it_is_not_imported_with_the_package():
    subprocess.run([sys.executable, "-c", "import sys, fastfit; assert 'sklearn' not in sys.modules"], check=True)
