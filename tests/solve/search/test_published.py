"""Published problems, with no start."""

import numpy as np
import pytest

import fastfit as ff
from tests.reference import (
    digits,
    formula,
    needs_data,
    nist_names,
    nist_nonlinear,
    public_problems,
    read_csv,
    read_json,
)

pytestmark = needs_data
REAL = [entry for entry in read_json("real/index.json", {"datasets": []})["datasets"] if not entry["sigma_x"]]
FIELD = [case for case in read_json("field_cases.json", []) if case.get("needs") == "search"]


@pytest.mark.parametrize("name", nist_names("nonlinear"))
def test_nist_problems_reach_the_certified_fit(name):
    case = nist_nonlinear(name)
    assert ff.fit(case.model, case.x, case.y).rss <= case.rss * (1 + 1e-6) + 1e-22
    for start in case.starts:
        assert digits(ff.fit(case.model, case.x, case.y, start).params, case.params) >= 6


@pytest.mark.parametrize("entry", REAL, ids=lambda entry: entry["name"])
def test_real_data_reach_their_reference(entry):
    columns, model = read_csv("real/" + entry["file"]), formula(entry["model"], list(entry["start"]))
    result = ff.fit(model, columns[entry["x"]], columns[entry["y"]], sigma=columns.get(entry["sigma_y"]))
    assert result.chi2 <= entry["reference"]["rss"] * (1 + 1e-7)


@pytest.mark.parametrize("case", FIELD, ids=lambda case: case["id"])
def test_field_cases_that_need_a_search(case):
    names = {"np": np}
    exec(case["model"], names)
    options = {key: case[key] for key in ("sigma", "bounds") if key in case}
    result = ff.fit(names["model"], case["x"], case["y"], case["p0"], **options)
    assert result.chi2 == pytest.approx(case["expect"]["rss"], rel=1e-6)


@pytest.mark.filterwarnings("ignore::fastfit.FitWarning")
@pytest.mark.parametrize(("given", "share"), [(True, 0.97), (False, 0.96)])
def test_public_problems_reach_the_lowest_known_minimum(given, share):
    reached = {
        (case.name, number): ff.fit(case.model, case.x, case.y, start, **case.options).chi2
        <= case.chi2 * 1.0001 + 1e-18
        for case in public_problems()
        for number, start in enumerate(case.starts if given else [None])
    }
    assert np.mean(list(reached.values())) >= share, [run for run in reached if not reached[run]]


def test_a_rational_fit_does_not_rest_with_a_pole_among_the_points():
    case = nist_nonlinear("Thurber")
    for factors in np.exp(np.random.default_rng(1).normal(size=(100, 7))):
        assert ff.fit(case.model, case.x, case.y, case.starts[1] * factors).rss == pytest.approx(case.rss)


def test_two_peaks_do_not_rest_as_a_large_one_less_another():
    case = nist_nonlinear("Gauss3")
    for factors in np.exp(np.random.default_rng(250).normal(size=(80, 8)) * np.tile([0.3, 0.3, 1, 1], 20)[:, None]):
        for start in case.starts:
            assert ff.fit(case.model, case.x, case.y, start * factors).rss == pytest.approx(case.rss)
