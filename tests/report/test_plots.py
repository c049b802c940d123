import io
import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import fastfit as ff
from tests.inference.samples import TRUTH, decay, decay_data, decay_fit, neighbour_covariance, plain_decay

# Old matplotlib uses names that pyparsing has deprecated.
pytestmark = pytest.mark.filterwarnings("error", r"ignore:'\w+' (argument is )?deprecated(,| -) use '")


@pytest.fixture(autouse=True)
def _without_windows():
    plt.switch_backend("agg")
    yield
    plt.close("all")


def drawn(figure):
    figure.savefig(io.BytesIO(), format="png", dpi=30)
    return figure.axes


def series(axes, label):
    return next(line for line in axes.lines if line.get_label() == label).get_xydata().T


def test_the_panels_show_the_fit():
    (x, y), result = decay_data(), decay_fit(sigma=0.1)
    main, below, beside, _ = drawn(result.plot())
    points, _, (bars,) = main.containers[0]
    np.testing.assert_allclose(points.get_xydata().T, [x, y])
    np.testing.assert_allclose(np.ptp(bars.get_segments(), axis=1)[:, 1], 0.2)
    fine, curve = series(main, "fit")
    np.testing.assert_allclose(curve, decay(fine, *result.params))
    band = main.collections[-1].get_paths()[0].vertices[:, 1]
    assert len(fine) > 500 and band.max() == pytest.approx(result.band(0.0)[1])
    np.testing.assert_allclose(series(below, "data"), [x, result.normalized_residuals])
    assert sorted(line.get_ydata()[0] for line in below.lines[1:]) == [-1, 0, 1]
    density, edges, _ = beside.patches[0].get_data()
    assert density @ np.diff(edges) == pytest.approx(1)
    np.testing.assert_allclose(series(result.plot("fitted").axes[1], "data")[0], result.predict())


def test_outliers_and_down_weighted_points_are_marked():
    x, y = decay_data()
    y[[4, 20]] += 5
    result = ff.fit(decay, x, y, TRUTH, loss="cauchy")
    main, below, *_ = drawn(result.plot())
    np.testing.assert_array_equal(series(main, "outliers")[0], x[~result.inliers])
    np.testing.assert_array_equal(series(main, "down-weighted")[0], x[result.inliers & (result.weights < 0.8)])
    assert below.get_ylim()[1] < 7 and {*x[[4, 20]]} <= {*below.lines[2].get_xdata(), *below.lines[3].get_xdata()}
    assert {*x[[4, 20]]} <= {*series(ff.ransac(decay, x, y, TRUTH).plot().axes[0], "outliers")[0]}


def test_millions_of_points_become_a_density_that_loses_none():
    x, y = decay_data(2_000_000)
    y[777] = 9
    main = drawn(ff.fit(decay, x, y, TRUTH).plot())[0]
    assert main.collections[0].get_array().sum() == len(x) and main.get_ylim()[1] > 9
    assert sum(len(line.get_xdata()) for line in main.lines) < 5000


@pytest.mark.parametrize("layout", ["image", "transposed", "flat"])
def test_a_grid_is_drawn_as_images(layout):
    grid = np.meshgrid(np.arange(12.0), np.arange(9.0))
    image = ff.models.gaussian_2d(grid, 9, 5, 4, 2, 1, 1) + np.random.default_rng(0).normal(size=(9, 12))
    arrange = {"image": np.asarray, "transposed": np.transpose, "flat": np.ravel}[layout]
    result = ff.fit(ff.models.gaussian_2d, tuple(map(arrange, grid)), arrange(image), (9, 5, 4, 2, 1, 1))
    data, fitted, *_ = drawn(result.plot())
    np.testing.assert_allclose(data.collections[0].get_array(), image)
    np.testing.assert_allclose(fitted.collections[0].get_array(), ff.models.gaussian_2d(grid, *result.params))


def test_several_predictors_are_drawn_against_the_fit_and_names_stay_text():
    x, y = decay_data()
    result = ff.fit(ff.models.linear(), pd.DataFrame({r"$\oops{$": x, "b": x**2}), y)
    np.testing.assert_allclose(series(drawn(result.plot())[0], "data"), [result.predict(), y])
    assert drawn(result.contour(r"$\oops{$", "b").plot())[0].get_xlabel() == r"$\oops{$"


def test_a_model_of_the_whole_array_is_drawn_at_its_own_points():
    x, y = decay_data()
    result = ff.fit(lambda x, a, b: a * np.cumsum(x) + b, x, y)
    np.testing.assert_allclose(series(result.plot().axes[0], "fit"), [x, result.predict()])


@pytest.mark.parametrize(
    "options",
    [
        {"model": plain_decay},
        {"loss": "poisson"},
        {"lasso": 0.1},
        {"sigma": neighbour_covariance(30)},
        {"sigma": 0.1, "sigma_x": 0.1},
    ],
)
def test_any_fit_draws_into_the_users_axes(options):
    figure, panels = plt.subplots(4)
    result = decay_fit(**options)
    assert result.plot(ax=panels[0]) is figure is result.plot(ax=panels[1:], level=None)
    assert all(axes.has_data() for axes in drawn(figure)) and len(plt.get_fignums()) == 1


def test_troubled_fits_can_be_looked_at():
    x, y = decay_data()
    with pytest.raises(ff.FitError) as stopped:
        ff.fit(decay, x, y, (9, 9, 9), max_iter=1)
    with pytest.warns(ff.FitWarning):
        undetermined = ff.fit(lambda x, a, b: a * b * x, x, y, (1, 1))
    with pytest.warns(ff.FitWarning):
        two = ff.fit(ff.models.line, [0, 1], [1, 2])
    omitted = ff.fit(decay, np.where(x == x[3], np.nan, x), y, TRUTH, nan_policy="omit")
    for result in (stopped.value.result, undetermined, two, omitted, ff.fit(ff.models.line, x, 2 * x)):
        assert np.isfinite(series(drawn(result.plot())[0], "fit")).all()
    assert "NOT CONVERGED" in stopped.value.result.plot().axes[3].texts[0].get_text()


def test_contours_share_axes():
    result = decay_fit()
    axes = result.contour("a", "b").plot().axes[0]
    outer = result.contour("a", "b", 0.95)
    outer.plot(axes)
    np.testing.assert_array_equal(series(axes, "95%").T[:-1], outer)
    assert [text.get_text() for text in axes.get_legend().texts] == ["68.27%", "95%", "best fit"]


def test_bad_arguments_and_a_missing_matplotlib_are_explained(monkeypatch):
    with pytest.raises(ValueError, match="against"):
        decay_fit().plot("y")
    with pytest.raises(TypeError, match="ax must be"):
        decay_fit().plot(ax=3)
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    with pytest.raises(ImportError, match="pip install matplotlib"):
        decay_fit().plot()


def test_components_are_drawn():
    x, y = decay_data()
    result = ff.fit(ff.Model(ff.models.exponential, "fall") + ff.models.polynomial(0), x, y)
    fine, curve = series(drawn(result.plot())[0], "fall")
    np.testing.assert_allclose(curve, result.components(fine)["fall"])


@pytest.mark.parametrize(
    ("x", "power", "scales"),
    [
        (np.geomspace(1e-9, 1e-4, 12), 0.1, ("log", "linear")),
        (np.append(0, np.geomspace(1e-9, 1e-4, 12)), 0.1, ("symlog", "linear")),
        (np.geomspace(1, 1e4, 12), 1.5, ("log", "log")),
        (np.linspace(1e-3, 1, 900), 1, ("linear", "linear")),
    ],
)
def test_axes_are_logarithmic_if_the_data_span_decades(x, power, scales):
    y = (x + 1e-12) ** power * (1 + 0.01 * np.cos(np.arange(len(x))))
    result = ff.fit(lambda x, a: a * (x + 1e-12) ** power, x, y)
    main, below, *_ = drawn(result.plot())
    assert (main.get_xscale(), main.get_yscale(), below.get_xscale()) == (*scales, scales[0])
    assert main.get_xlim()[0] < x.min() and main.get_ylim()[0] < y.min()
    own = plt.subplots()[1]
    own.plot([-1, 1], [-1, 1])
    assert result.plot(ax=own).axes[0].get_xscale() == "linear"


@pytest.mark.parametrize("join", [np.array, np.column_stack, np.concatenate])
def test_each_output_has_its_curve(join):
    x, y = decay_data()
    result = ff.fit(lambda x, a, b, c: join([decay(x, a, b, c), a * x]), x, join([y, TRUTH[0] * x]), TRUTH, sigma=0.1)
    main = drawn(result.plot())[0]
    (first, fall), (second, rise) = series(main, "output 0"), series(main, "output 1")
    np.testing.assert_allclose([fall, rise], [decay(first, *result.params), result["a"] * second])
    assert len(first) > 500


def test_complex_fit_has_a_nyquist_plot():
    def impedance(w, r, tau):
        return r / (1 + 1j * w * tau)

    w = np.geomspace(0.01, 100, 20)
    z = impedance(w, 5, 1) + 0.05 * np.exp(2.4j * np.arange(20))
    result = ff.fit(impedance, w, z, (4, 2))
    plane, main, *_ = drawn(result.plot())
    for axes in (plane, result.plot(ax=plt.subplots()[1]).axes[0]):
        np.testing.assert_allclose(series(axes, "data"), [z.real, -z.imag])
        real, imaginary = series(axes, "fit")
        np.testing.assert_allclose(np.hypot(real - result["r"] / 2, imaginary), result["r"] / 2)
    fine, curve = series(main, "imaginary")
    np.testing.assert_allclose(curve, result.predict(fine).imag)
