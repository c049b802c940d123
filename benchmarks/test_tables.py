"""The groups of a table against pandas with SciPy, and complex data against a stacked SciPy fit."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import curve_fit

import fastfit as ff
from benchmarks.problems import CASES, NOISE

GROUPS = 20_000
# On ten noisy points at random places, a few groups have no minimum.
pytestmark = pytest.mark.filterwarnings("ignore::fastfit.FitWarning", "ignore::scipy.optimize.OptimizeWarning")


def shuffled_table(case, groups):
    random = np.random.default_rng(0)
    labels = random.permutation(np.repeat(np.arange(groups), random.integers(10, 401, groups)))
    x = random.uniform(*case.span, len(labels))
    return pd.DataFrame({"label": labels, "x": x, "y": random.normal(case.model(x, *case.true), NOISE)})


def chi2_by_scipy(case, x, y):
    try:
        return np.sum(curve_fit(case.model, x, y, case.start, full_output=True)[2]["fvec"] ** 2)
    except RuntimeError:
        return np.inf


@pytest.mark.parametrize("labels", ["integers", "text"])
@pytest.mark.parametrize("name", ["gaussian", "decay", "lorentzian"])
def test_groups(race, name, labels):
    case = CASES[name]
    table = shuffled_table(case, GROUPS)
    if labels == "text":
        table["label"] = pd.Series([f"CPD-{number:05}" for number in range(GROUPS)]).take(table.label).array
    ours, theirs = race(
        f"`fit_many` with `by`, 20,000 shuffled groups of 10 to 400 points, labelled by {labels}|{name}",
        lambda: ff.fit_many(case.model, "x", "y", case.start, data=table, by="label"),
        {
            "pandas `groupby` with SciPy": lambda: [
                chi2_by_scipy(case, group["x"].to_numpy(), group["y"].to_numpy()) for _, group in table.groupby("label")
            ]
        },
    )
    assert np.mean(ours.chi2 <= np.array(theirs) * (1 + 1e-9)) > 0.995


def peak_memory(work):
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def test_ten_times_the_table(race, benchmark):
    case = CASES["decay"]
    tables = [shuffled_table(case, groups) for groups in (10 * GROUPS, GROUPS)]
    large, small = (
        lambda table=table: ff.fit_many(case.model, "x", "y", case.start, data=table, by="label").success.mean()
        for table in tables
    )
    shares = race(
        "`fit_many` with `by`, 200,000 groups, per group|decay",
        large,
        {"fastfit on 20,000 groups": small},
        per=10 * GROUPS,
        peer_per=GROUPS,
    )
    assert min(shares) > 0.995
    sizes = [f"{peak_memory(work) / len(table):.0f}" for work, table in zip((small, large), tables[::-1], strict=True)]
    benchmark.extra_info["costs"] = {"Bytes for each row of a table of 20,000 groups; of 200,000": "; ".join(sizes)}


def randles(f, series, transfer, warburg, q, alpha):
    s = 2j * np.pi * f
    return series + 1 / (1 / (transfer + warburg / np.sqrt(s)) + q * s**alpha)


def debye(f, series, transfer, tau):
    return series + transfer / (1 + 2j * np.pi * f * tau)


CIRCUITS = {randles: (12, 150, 40, 2e-5, 0.88), debye: (12, 150, 1e-3)}
FREQUENCIES = np.geomspace(0.1, 1e5, 30)


def spectra(model, rows):
    return model(FREQUENCIES, *CIRCUITS[model]) + np.random.default_rng(0).normal(0, 0.3, (rows, 30, 2)) @ [1, 1j]


def by_stacking(model, z, start):
    def stacked(f, *params):
        values = model(f, *params)
        return np.concatenate([values.real, values.imag])

    return curve_fit(stacked, FREQUENCIES, np.concatenate([z.real, z.imag]), start)[0]


@pytest.mark.parametrize("model", CIRCUITS)
def test_impedance(race, model):
    z, start = spectra(model, 1)[0], tuple(0.85 * value for value in CIRCUITS[model])
    ours, theirs = race(
        f"`fit`, an impedance at 30 frequencies|{model.__name__}",
        lambda: ff.fit(model, FREQUENCIES, z, start),
        {"SciPy, on stacked parts": lambda: by_stacking(model, z, start)},
    )
    np.testing.assert_allclose(ours.params, theirs, 1e-5)


@pytest.mark.parametrize("model", CIRCUITS)
def test_many_impedances(race, model):
    z, start = spectra(model, GROUPS), tuple(0.85 * value for value in CIRCUITS[model])
    ours, theirs = race(
        f"`fit_many`, 20,000 such spectra, per fit|{model.__name__}",
        lambda: ff.fit_many(model, FREQUENCIES, z, start),
        {"SciPy, on stacked parts": lambda: [by_stacking(model, row, start) for row in z[:100]]},
        per=GROUPS,
        peer_per=100,
    )
    np.testing.assert_allclose(ours.params[:100], theirs, 1e-5)
