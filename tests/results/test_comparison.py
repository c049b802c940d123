"""`compare`, and the views of validations and comparisons."""

import io
import pickle
import sys

import numpy as np
import pytest
import statsmodels.api as sm
from matplotlib import pyplot as plt
from numpy.testing import assert_allclose, assert_array_equal
from statsmodels.tools.eval_measures import aicc

import fastfit as ff

X = np.linspace(0, 5, 40)
Y = 1 + X - 0.4 * X**2 + np.random.default_rng(0).normal(0, 0.3, 40)
DEGREES = {degree: ff.models.polynomial(degree) for degree in (5, 3, 2, 1, 0)}


def broken(x, a):
    raise KeyError("no calibration")


@pytest.mark.parametrize("folds", [5, "loo"])
def test_seven_points_of_a_decay_choose_the_exponential(folds):
    x = np.arange(7.0)
    y = 5 * np.exp(-0.5 * x) + np.random.default_rng(3).normal(0, 0.15, 7)
    models = {degree: ff.models.polynomial(degree) for degree in (1, 4, 6)} | {"exponential": ff.models.exponential}
    table = ff.compare(models, x, y, folds=folds)
    assert table.best == "exponential"
    assert (
        table[4].overfit and table[6].overfit and not table["exponential"].overfit and table[6].r2 == pytest.approx(1)
    )
    assert "training points cannot determine 7 parameters" in table[6].reason
    assert "6 overfits" in str(table)


def test_rows_hold_the_validation_on_the_same_folds_and_the_criteria_of_statsmodels():
    table = ff.compare(DEGREES, X, Y, folds=4, seed=5)
    for degree, model in DEGREES.items():
        row, alone = table[degree], ff.cross_validate(model, X, Y, folds=4, seed=5)
        peer = sm.OLS(Y, np.vander(X, degree + 1)).fit()
        assert_array_equal(row.validation.test_rmse, alone.test_rmse)
        assert_allclose(
            [row.parameters, row.adj_r2, row.aic, row.aicc, row.bic],
            [degree + 1, peer.rsquared_adj, peer.aic, aicc(peer.llf, 40, degree + 1), peer.bic],
            atol=1e-9,
        )
        squares = alone.test_rmse**2
        assert_allclose((row.test_error + row.test_error_stderr) ** 2, squares.mean() + squares.std(ddof=1) / 2)


def test_the_simplest_within_one_standard_error_beats_the_lowest():
    table = ff.compare(DEGREES, X, Y + 0.02 * (X - 2.5) ** 3)
    assert min(table, key=lambda degree: table[degree].test_error) > 2
    assert table.best == 2


def test_exact_data_choose_the_true_degree_whatever_the_rounding():
    assert ff.compare(DEGREES, X, 0.1 + X / 3).best == 1


def test_a_failing_model_gets_its_reason_and_stops_no_other():
    hurried = ff.Fitter(ff.models.decay, (9, 9, 9), max_iter=1)
    table = ff.compare({"broken": broken, "hurried": hurried, "text": "a*x", "line": ff.models.line}, X, Y)
    assert table.best == "line" and table.names == ("broken", "hurried", "text", "line")
    assert "no calibration" in table["broken"].reason and "max_iter" in table["hurried"].reason
    assert table["text"].reason and "broken failed: KeyError('no calibration')" in str(table)
    assert table.to_frame().test_error.isna().tolist() == [True, True, True, False]


def test_no_model_is_best_if_all_fail():
    table = ff.compare({"broken": broken}, X, Y)
    assert table.best is None and "Every model failed" in str(table)


def test_a_fitter_brings_its_own_options_and_takes_the_shared_ones():
    y, shared = np.where(X == 0, np.nan, Y), {"sigma": 0.1 + X, "nan_policy": "omit", "ridge": 1.0}
    own = {"ridge": 0.01, "bounds": {"c2": (-0.2, 0)}}
    table = ff.compare({"own": ff.Fitter(DEGREES[2], **own), "shared": ff.Fitter(DEGREES[2])}, X, y, **shared)
    for key, options in (("own", shared | own), ("shared", shared)):
        assert_allclose(table[key].validation.test_rmse, ff.cross_validate(DEGREES[2], X, y, **options).test_rmse)


def test_fitters_of_tables_and_of_plain_python():
    models = {
        "table": ff.Fitter(ff.models.linear()),
        "started": ff.Fitter(ff.models.linear(), (0, 0, 0)),
        "plain": ff.Fitter(lambda x, a, b, c: a + x @ [b, min(c, 9)], (1, 1, 1)),
    }
    table = ff.compare(models, np.c_[X, X**2], Y)
    assert_allclose([table[key].test_error for key in table], ff.cross_validate(DEGREES[2], X, Y).test_error, rtol=1e-5)


def test_a_fitter_keeps_the_values_that_it_captured():
    fitters = {power: ff.Fitter(lambda x, a: a * x**power) for power in (1.5, 2.5, 3.5)}  # noqa: B023
    assert ff.compare(fitters, X, X**2.5 + np.cos(9 * X)).best == 2.5


def test_outliers_do_not_hide_the_merit_of_a_robust_fit():
    y = 2 * X + 0.1 * np.cos(9 * X) + 30 * (np.arange(40) % 10 == 3)
    table = ff.compare({"squares": ff.models.line, "huber": ff.Fitter(ff.models.line, loss="huber")}, X, y)
    assert table.best == "huber" and "mean |y - f|" in str(table)


@pytest.mark.parametrize(
    ("models", "y", "options", "error", "message"),
    [
        ([ff.models.line], Y, {}, TypeError, "must be a dict"),
        ({}, Y, {}, ValueError, "empty"),
        (DEGREES, np.where(X == 0, np.nan, Y), {}, ValueError, r"y\[0\] is NaN"),
        (DEGREES, Y, {"fold": 3}, TypeError, "fold is not an option"),
        (DEGREES, Y, {"folds": 99}, ValueError, "cannot fill 99 folds"),
    ],
)
def test_input_that_is_bad_for_every_model_raises(models, y, options, error, message):
    with pytest.raises(error, match=message):
        ff.compare(models, X, y, **options)


def test_a_comparison_is_immutable_and_pickles():
    table = ff.compare({"lambda": lambda x, a, b: a + b * x, "broken": broken}, X, Y)
    assert str(pickle.loads(pickle.dumps(table))) == str(table)
    with pytest.raises(AttributeError, match="immutable"):
        table.best = "broken"


def test_a_frame_has_a_row_for_each_fold():
    validation = ff.cross_validate(ff.models.line, X, Y, folds=["b", "a", "a", "a"] * 10)
    frame = validation.to_frame()
    assert frame.index.tolist() == ["a", "b"] and frame.test_points.tolist() == [30, 10]
    assert_array_equal(frame.test_rmse, validation.test_rmse)


def test_many_folds_print_briefly():
    assert len(str(ff.cross_validate(ff.models.line, X, Y, folds="loo")).splitlines()) < 12


def test_names_stay_text_in_notebooks_and_plots():
    name = r"<b>$\unknown$"
    table = ff.compare({name: ff.models.line, "broken": broken}, X, Y, folds=[name, "other"] * 20)
    for view in (table, table[name].validation):
        assert "&lt;b&gt;$" in view._repr_html_() and name not in view._repr_html_()
        figure = view.plot()
        figure.savefig(io.BytesIO())
        plt.close(figure)


def test_plots_show_the_errors_in_the_axes_that_are_given():
    table = ff.compare(DEGREES, X, Y)
    figure, (left, right) = plt.subplots(1, 2)
    assert table.plot(left) is table[2].validation.plot(right) is figure
    assert_allclose(left.containers[0][0].get_xdata().astype(float), [table[key].test_error for key in table])
    assert_allclose(right.lines[2].get_ydata(), table[2].validation.test_rmse)
    plt.close(figure)


def test_without_matplotlib_the_error_gives_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(ImportError, match="pip install"):
        ff.holdout(ff.models.line, X, Y).plot()


@pytest.mark.parametrize("bounds", [{"c0": (2, 3), "c2": (-9, -8)}, ([2, -9, -9], [3, 9, -8])])
@pytest.mark.parametrize("start", [None, (2.5, 0, -0.1)])
def test_limits_are_merged_with_a_fitters_by_name(bounds, start):
    bounded = ff.Fitter(DEGREES[2], start, bounds={"c2": (-0.1, 0)})
    result = ff.compare({0: bounded}, X, Y - 9, bounds=bounds)[0].result
    assert (result["c0"], result["c2"] >= -0.1) == (2, True)
    held = ff.Fitter(DEGREES[2], start, fixed={"c2": -0.4})
    result = ff.compare({0: held}, X, Y, fixed={"c0": 1, "c2": 5, "c3": 0})[0].result
    assert_allclose(result.params, [1, X @ (Y - 1 + 0.4 * X**2) / (X @ X), -0.4])
