import json
import warnings

import numpy as np
import pandas as pd
import pytest

import fastfit as ff
from fastfit.report.rounding import with_error
from tests.inference.samples import TRUTH, decay, decay_data, decay_fit
from tests.routes import opaque


def words(result):
    return " ".join(str(result).split())


@pytest.mark.parametrize(
    ("value", "error", "text"),
    [
        (1.23456, 0.0996, "1.23 ± 0.10"),
        (-0.0004, 0.25, "0.00 ± 0.25"),
        (12345.6, 234, "12350 ± 230"),
        (1.23456e8, 2.1e5, "(1.2346 ± 0.0021)e+08"),
        (-1.234e-7, 1.2e-8, "(-1.23 ± 0.12)e-07"),
        (1700000000.25, 0.013, "1700000000.250 ± 0.013"),
        (2.5, 1e-30, "2.5 ± 1.0e-30"),
        (2.5, 0, "2.5"),
        (2.5, np.inf, "2.5 ± inf"),
        (np.nan, np.nan, "nan"),
    ],
)
def test_values_are_rounded_to_their_errors(value, error, text):
    assert with_error(value, error) == text


def test_the_whole_text_of_a_line():
    # By hand: slope 9.7/5 ± 0.2/√5, and residuals 0.01, -0.13, 0.23, -0.11.
    assert str(ff.fit(ff.models.line, [0, 1, 2, 3], [1.1, 2.9, 5.2, 6.8], sigma=0.2)).splitlines() == [
        "Fit of line to 4 points",
        "",
        "  intercept =  1.09 ± 0.17",
        "  slope     = 1.940 ± 0.089",
        "",
        "  Errors      from sigma, taken as the true errors (absolute_sigma=True)",
        "  χ²/dof      2.05 / 2 = 1.03, p = 0.36",
        "  R²          0.9957",
        "  Within 1σ   75% of the points (68% expected)",
        "  Outcome     solved directly",
    ]


@pytest.mark.parametrize(
    ("options", "phrase"),
    [
        ({}, "no sigma was given"),
        ({"sigma": 1, "absolute_sigma": False}, "scaled by"),
        ({"sigma": 0.02}, "χ² is too high"),
        ({"sigma": 1}, "χ² is too low"),
        ({"loss": "poisson"}, "Poisson statistics"),
        ({"loss": "tukey"}, "robust"),
        ({"lasso": 0.1}, "no standard errors"),
        ({"ridge": 0.1}, "ridge = 0.1"),
        ({"bounds": {"b": (None, 1)}, "fixed": {"c": 0.7}}, "At a bound: b"),
        ({"fixed": {"b": 3}}, "show a pattern"),
    ],
)
def test_both_views_say_what_matters(options, phrase):
    result = decay_fit(**options)
    assert phrase in words(result) and phrase in result._repr_html_()


def test_strong_correlations_are_listed():
    x, y = decay_data()
    assert "intercept and slope (-0.99" in words(ff.fit(ff.models.line, x + 10, y))


def test_a_pattern_is_found_in_any_order_and_at_any_size():
    for points in (15, 1_000_000):
        x, y = decay_data(points)
        order = np.random.default_rng(0).permutation(points)
        assert "show a pattern" in words(ff.fit(ff.models.line, x[order], y[order]))


def test_sound_fits_seldom_draw_a_warning():
    alarms = ["Warning" in str(ff.fit(decay, *decay_data(seed=seed), TRUTH, sigma=0.1)) for seed in range(300)]
    assert np.mean(alarms) < 0.05


def test_troubled_fits_print():
    x, y = decay_data()
    with pytest.warns(ff.FitWarning):
        assert "do not determine a, b" in words(ff.fit(lambda x, a, b: a * b * x, x, y, (1, 1)))
    with pytest.warns(ff.FitWarning):
        assert "no degrees of freedom" in words(ff.fit(ff.models.line, [0, 1], [1, 2]))
    with pytest.raises(ff.FitError) as stopped:
        ff.fit(decay, x, y, (9, 9, 9), max_iter=1)
    with pytest.raises(ff.FitError) as lonely:
        ff.ransac(ff.models.line, x, y, threshold=1e-9)
    with pytest.warns(ff.FitWarning):
        refused = ff.fit_many(decay, x, [y * np.nan], TRUTH)[0]
    with warnings.catch_warnings(action="error"):
        for failed in (stopped.value.result, lonely.value.result, refused):
            assert "FAILED" in str(failed) and "FAILED" in failed._repr_html_()
            assert failed.to_dict()["success"] is False
        for exact in (2 * x + 1, 0 * x + 1.1, 0 * x):
            for loss in ("squared", "huber"):
                assert "is exact" in words(ff.fit(ff.models.line, x, exact, loss=loss))


def test_a_model_that_has_started_to_raise_still_prints():
    broken = []

    def model(x, a):
        return a * x if opaque(a) > -1e9 and not broken else 1 / 0

    result = ff.fit(model, *decay_data(), [1])
    broken.append(True)
    assert "Errors" in str(result)


def test_two_hundred_correlated_parameters_give_a_line_each():
    random = np.random.default_rng(0)
    columns = random.normal(size=(400, 100)).repeat(2, axis=1) + 0.01 * random.normal(size=(400, 200))
    text = str(ff.fit(ff.models.linear(intercept=False), columns, random.normal(size=400)))
    assert len(text.splitlines()) < 215 and "95 more pairs" in " ".join(text.split())


def test_names_stay_text_in_html():
    x, y = decay_data()
    html = ff.fit(ff.models.linear(), pd.DataFrame({"<b>&": x}), y)._repr_html_()
    assert "&lt;b&gt;&amp;" in html and "<b>" not in html


def test_a_dictionary_is_plain_and_a_frame_has_a_row_for_each_parameter():
    result = decay_fit(sigma=0.1, fixed={"c": 0.5})
    stored, frame = json.loads(json.dumps(result.to_dict())), result.to_frame()
    assert (stored["params"]["b"], stored["chi2"], stored["status"]) == (result["b"], result.chi2, "CONVERGED")
    assert frame["value"].to_dict() == stored["params"] and frame["stderr"].to_dict() == stored["stderr"]
    assert frame["fixed"].tolist() == [False, False, True]


def test_a_dictionary_is_strict_json():
    with pytest.warns(ff.FitWarning):
        stored = ff.fit(ff.models.line, [0, 1], [1, 3]).to_dict()
    assert json.loads(json.dumps(stored, allow_nan=False)) == stored
    assert stored["stderr"]["slope"] is stored["p_value"] is stored["cov"][0][0] is None


def test_latex_is_rounded_as_the_summary_is_and_names_stay_text():
    columns = pd.DataFrame(np.tile(np.eye(4), (2, 1)), columns=["[a_1] 5% & $", r"\input{x}", "τ\n\n", "h"])
    y = np.tile([2.04871, -1234.5, 7, 6.6261e-34], 2)
    sigma = np.tile([0.0312, 25, 1, 2.1e-37], 2) * np.sqrt(2)
    result = ff.fit(ff.models.linear(intercept=False), columns, y, sigma=sigma, fixed={"τ\n\n": 7})
    assert result.to_latex().splitlines()[4:8] == [
        r"{[}a\_1] 5\% \& \$ & $2.049 \pm 0.031$ & \\",
        r"\textbackslash{}input\{x\} & $-1234 \pm 25$ & \\",
        r"\ensuremath{\tau}   & $7$ & fixed \\",
        r"h & $(6.6261 \pm 0.0021) \times 10^{-34}$ & \\",
    ]


def test_small_numbers_keep_their_digits_in_every_table():
    x, rows = np.arange(4.0), np.array([3000 + 2.3456e-6 * np.arange(4), 1 + np.arange(4)])
    single, batch = ff.fit(ff.models.line, x, rows[0], sigma=1e-9), ff.fit_many(ff.models.line, x, rows, sigma=1e-9)
    for frame in (single.to_frame(), single.to_frame()[["value"]], batch.to_frame()):
        assert all(
            "2.3456e-06" in text for text in (repr(frame), frame._repr_html_(), frame.to_string(), frame.to_latex())
        )
    assert "0.99999" in str(
        ff.compare({"line": ff.models.line}, np.arange(20.0), np.arange(20) + 0.01 * np.cos(np.arange(20)))
    )


def test_a_batch_frame_keeps_labels_and_parameter_names():
    x, y = decay_data()
    rows = pd.DataFrame([y, y * np.nan], index=["good", "bad"])
    with pytest.warns(ff.FitWarning):
        batch = ff.fit_many(lambda x, r2, r2_stderr: r2 * x + r2_stderr, x, rows)
    frame = batch.to_frame()
    assert frame["status"].to_dict() == {"good": "CONVERGED", "bad": "INVALID_DATA"}
    columns = ["r2", "r2_stderr", "r2_stderr_", "r2_"]
    assert frame.loc["good", columns].tolist() == [*batch.params[0], batch.stderr[0, 0], batch.r2[0]]


@pytest.mark.parametrize("shape", [(), (0,), (2, 3)])
def test_a_batch_frame_has_a_row_for_each_fit(shape):
    slopes = np.arange(np.prod(shape)).reshape(shape)
    frame = ff.fit_many(ff.models.line, None, slopes[..., None] * np.arange(5)).to_frame()
    np.testing.assert_allclose(frame["slope"], slopes.reshape(-1), atol=1e-12)
    assert frame.index.nlevels == max(len(shape), 1)


@pytest.mark.parametrize(
    ("options", "method"), [({}, "profile"), ({"loss": "huber"}, "bootstrap"), ({"ridge": 0.1}, "bootstrap")]
)
def test_the_advice_at_a_bound_is_an_interval_that_the_fit_has(options, method):
    result = ff.fit(ff.models.decay, *decay_data(), bounds={"c": (0.7, None)}, **options)
    assert f"use a {method} interval" in words(result)
