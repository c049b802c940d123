"""Published and computed answers, reached compiled, as plain Python and through `curve_fit`."""

import warnings
from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special
from scipy.optimize import OptimizeWarning

import fastfit as ff
from tests.reference import digits, formula, needs_data, nist_names, nist_nonlinear, read_csv, read_json
from tests.routes import plain

pytestmark = needs_data
CASES = {case["id"]: case for case in read_json("field_cases.json", [])}
REAL = {entry["name"]: entry for entry in read_json("real/index.json", {"datasets": []})["datasets"]}
both_ways = pytest.mark.parametrize("compiled", [True, False], ids=["compiled", "plain"])


@cache
def nist_digits(name, start, compiled):
    problem = nist_nonlinear(name)
    result = ff.fit(problem.model if compiled else plain(problem.model), problem.x, problem.y, problem.starts[start])
    assert result.compiled == compiled
    return digits(result.params, problem.params), digits(result.stderr, problem.stderr), digits(result.rss, problem.rss)


@both_ways
@pytest.mark.parametrize("start", [0, 1])
@pytest.mark.parametrize("name", nist_names("nonlinear"))
def test_nist_certified_values(name, start, compiled):
    params, stderr, rss = nist_digits(name, start, compiled)
    assert params >= (6 if compiled else 5)
    if name == "Lanczos1":  # its residuals are at the level of rounding
        assert min(stderr, rss) >= 2
    else:
        assert stderr >= (5 if compiled else 4) and rss >= 8


def test_nist_mean_digits():
    assert np.mean([nist_digits(name, k, True)[0] for name in nist_names("nonlinear") for k in (0, 1)]) >= 8


@both_ways
@pytest.mark.parametrize("name", REAL)
def test_real_measurements(name, compiled):
    entry = REAL[name]
    table, reference, names = read_csv(f"real/{entry['file']}"), entry["reference"], list(entry["start"])
    model = formula(entry["model"], names)
    errors = {"sigma": table.get(entry["sigma_y"]), "sigma_x": table.get(entry["sigma_x"])}
    arguments = (model if compiled else plain(model), table[entry["x"]], table[entry["y"]], entry["start"])
    if entry["sigma_x"] and not compiled:
        with pytest.raises(ValueError, match="sigma_x"):
            ff.fit(*arguments, **errors)
        return
    for absolute, key in ((False, "stderr"), (True, "stderr_absolute_sigma"))[: 1 + bool(entry["sigma_y"])]:
        result = ff.fit(*arguments, **errors, absolute_sigma=absolute)
        stderr = np.array([reference[key][each] for each in names])
        assert (abs(result.params - [reference["params"][each] for each in names]) < 1e-4 * stderr).all()
        assert_allclose(result.stderr, stderr, rtol=1e-4)
        assert (result.chi2, result.dof) == (pytest.approx(reference["rss"], rel=1e-9), reference["dof"])


def posed(name, compiled):
    case, scope = CASES[name], {"np": np}
    exec(case["model"], scope)
    x, y = (np.array(case[key], case.get(f"{key}_dtype", float)) for key in "xy")
    options = {"sigma": np.array(case["sigma"])} if "sigma" in case else {}
    if "bounds" in case:
        sides = zip(case["bounds"], (-np.inf, np.inf), strict=True)
        options["bounds"] = tuple([none if limit is None else limit for limit in side] for side, none in sides)
    return (scope["model"] if compiled else plain(scope["model"]), x, y, case["p0"]), options


def of_kind(kind, needs=None):
    return [
        name for name, case in CASES.items() if case["expect"]["kind"] == kind and needs in (None, case.get("needs"))
    ]


def check_values(name, params, stderr):
    (model, x, y, _), options = posed(name, True)
    expect, names = CASES[name]["expect"], model.__code__.co_varnames[1:]
    with np.errstate(all="ignore"):
        rss = np.sum(((y - model(x.astype(float), *params)) / options.get("sigma", 1)) ** 2)
    assert_allclose(rss, expect["rss"], rtol=expect["rss_rtol"])
    if expect.get("compare") != "curve":
        for label, found, true in zip(names, params, expect["params"], strict=True):
            assert abs(found - true) <= expect.get("abs_tol", {}).get(label, expect["rtol"] * abs(true)), label
        assert_allclose(stderr, expect["stderr"], rtol=expect["stderr_rtol"])


@both_ways
@pytest.mark.parametrize("name", of_kind("values"))
def test_field_case_has_its_values(name, compiled):
    arguments, options = posed(name, compiled)
    for _ in range(2):
        result = ff.fit(*arguments, **options, absolute_sigma=False)
        assert result.compiled == compiled
        check_values(name, result.params, result.stderr)
    if absolute := CASES[name]["expect"].get("stderr_absolute"):
        assert_allclose(ff.fit(*arguments, **options).stderr, absolute, rtol=1e-6)


@both_ways
@pytest.mark.parametrize("name", [name for name in of_kind("values") if name != "sine-frequency-local-minimum"])
def test_field_case_has_its_values_through_curve_fit(name, compiled):
    # From SciPy's start of ones, the sine's side lobe is a true minimum.
    arguments, options = posed(name, compiled)
    for _ in range(2):
        popt, pcov = ff.curve_fit(*arguments, **options)
        check_values(name, popt, np.sqrt(pcov.diagonal()))


MESSAGES = {
    "nan-in-y": r"y\[7\] is NaN \(1 point.*nan_policy='omit'",
    "sigma-zero-in-empty-bins": r"sigma\[0\] is zero .*also at 1.*poisson",
    "model-not-finite-at-start": r"not finite at p0 .*model\[0\] is NaN \(2 points",
    "start-outside-bounds": r"tau \(0.1\) is below its lower bound 0.5",
    "fewer-points-than-parameters": "2 points cannot determine 3 parameters",
}


@both_ways
@pytest.mark.parametrize("verb", [ff.fit, ff.curve_fit])
@pytest.mark.parametrize("name", of_kind("error"))
def test_field_case_is_refused_with_its_cause(name, verb, compiled):
    arguments, options = posed(name, compiled)
    for _ in range(2):
        with pytest.raises(ValueError, match=MESSAGES[name]):
            verb(*arguments, **options)


@both_ways
def test_missing_reading_can_be_omitted(compiled):
    arguments, expect = posed("nan-in-y", compiled)[0], CASES["nan-in-y"]["expect"]["if_omitted"]
    result = ff.fit(*arguments, nan_policy="omit")
    assert_allclose([*result.params, result.rss], [*expect["params"], expect["rss"]], rtol=1e-6)
    assert np.flatnonzero(np.isnan(result.residuals)).tolist() == [7]
    assert_allclose(ff.curve_fit(*arguments, nan_policy="omit")[0], expect["params"], rtol=1e-6)


WARNINGS = {"redundant-parameters": "determine a, x0", "no-degrees-of-freedom": "no degrees of freedom"}


@both_ways
@pytest.mark.parametrize("name", WARNINGS)
def test_field_case_warns_and_has_the_right_curve(name, compiled):
    (model, x, y, p0), expect = posed(name, compiled)[0], CASES[name]["expect"]
    for _ in range(2):
        with pytest.warns(ff.FitWarning, match=WARNINGS[name]):
            result = ff.fit(model, x, y, p0)
        with pytest.warns(OptimizeWarning, match=WARNINGS[name]):
            popt, pcov = ff.curve_fit(model, x, y, p0)
        assert np.isinf(result.stderr[0]) and np.isinf(pcov).all()
        for params in (result.params, popt):
            assert_allclose(model(x, *params), model(x, *expect["one_solution"]), rtol=1e-6)


@both_ways
def test_guess_that_misses_the_peak_is_recovered_and_says_so(compiled):
    arguments = posed("guess-misses-the-peak", compiled)[0]
    result = ff.fit(*arguments)
    assert "search" in result.message and result.r2 > 0.99
    assert_allclose(ff.curve_fit(*arguments)[0], result.params)


@both_ways
def test_optimum_on_a_bound_is_named(compiled):
    arguments, options = posed("optimum-on-a-bound", compiled)
    result, solution = ff.fit(*arguments, **options), CASES["optimum-on-a-bound"]["expect"]["one_solution"]
    assert result.at_bound == ("c",)
    assert_allclose([result.params, ff.curve_fit(*arguments, **options)[0]], [solution] * 2, rtol=1e-5)


@both_ways
@pytest.mark.parametrize("verb", [ff.fit, ff.curve_fit])
def test_parameters_that_run_away_are_not_passed_as_sound(verb, compiled):
    flags = (ff.FitWarning, OptimizeWarning, ff.FitError)
    with warnings.catch_warnings(action="error"), pytest.raises(flags, match="top, ec50"):
        verb(*posed("dose-response-without-plateau", compiled)[0])


def test_every_flagged_case_is_covered():
    others = {"guess-misses-the-peak", "optimum-on-a-bound", "dose-response-without-plateau"}
    assert set(of_kind("flagged")) == others | WARNINGS.keys()


@pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore::fastfit.FitWarning")
@pytest.mark.parametrize("name", ["ENGINX_peak23", "CERI651C"])
def test_the_best_point_is_kept_where_a_rate_runs_toward_overflow(name):
    problem = next(entry for entry in read_json("problems.json", []) if entry["name"] == name)
    model = eval(f"lambda x, {', '.join(problem['names'])}: {problem['formula']}", {"np": np, "special": special})
    result = ff.fit(model, problem["x"], problem["y"], problem["starts"][0], sigma=problem["sigma"])
    assert result.chi2 == pytest.approx(problem["best_chi2"], rel=1e-3)
    assert "A" in result.undetermined + result.at_bound
