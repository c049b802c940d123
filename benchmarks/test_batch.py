"""Many small fits, against a SciPy loop and against C++."""

import ctypes
import subprocess
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from scipy.optimize import curve_fit

import fastfit as ff
from benchmarks import grid_models
from benchmarks.problems import CASES, Case

ROWS, MODELS, POINTS = 100_000, ["gaussian", "decay", "lorentzian"], [10, 25, 64, 500]
FLAGS = "-std=c++17 -O3 -march=native -mprefer-vector-width=512 -ffast-math -fopenmp-simd -DNDEBUG -fPIC"
OTHERS = {  # that the C++ has too
    "saturation": (lambda x, top, half: top * x / (half + x), (3.0, 2.0)),
    "logistic": (lambda x, top, rate, middle: top / (1 + np.exp(-rate * (x - middle))), (3.0, 1.1, 4.5)),
    "dose": (lambda x, low, span, half, power: low + span / (1 + (x / half) ** power), (0.5, 3.0, 3.0, 2.0)),
    "uptake": (lambda x, size, slow, quick: size * (np.exp(-slow * x) - np.exp(-quick * x)), (5.0, 0.2, 1.2)),
}
LONG_ROWS = {
    **{
        name: grid_models.MODELS[name]
        for name in ("Gompertz", "Arrhenius", "Langmuir", "stretched", "tailed peak", "Voigt")
    },
    **OTHERS,
    "power": (lambda x, size, power: size * x**power, (1.5, 0.6)),
    "kink": (lambda x, level, slope, onset: level + slope * np.maximum(x - onset, 0), (1.0, 0.8, 4.0)),
    "two peaks": (
        lambda x, a, m, s, b, n, t: a * np.exp(-(((x - m) / s) ** 2)) + b * np.exp(-(((x - n) / t) ** 2)),
        (3.0, 3.0, 1.0, 2.0, 6.0, 1.3),
    ),
}
# On ten noisy points, a few rows in 100,000 have no minimum.
pytestmark = pytest.mark.filterwarnings("ignore::fastfit.FitWarning")


@cache
def tiny_solver(points, folder):
    source, built = Path(__file__).with_name("tiny_solver.cpp"), folder / f"tiny_solver_{points}"
    compile_it = [
        "g++",
        *FLAGS.split(),
        f"-DPOINTS={points}",
        "-I/usr/include/eigen3",
        "-c",
        source,
        "-o",
        f"{built}.o",
    ]
    subprocess.run(compile_it, check=True)
    # Linking with -ffast-math would switch subnormals off for this whole process.
    subprocess.run(["g++", "-shared", f"{built}.o", "-o", f"{built}.so", "-lmvec", "-lm"], check=True)
    return ctypes.CDLL(f"{built}.so")


def assert_no_worse(case, x, values, batch, theirs):
    costs = np.sum((values[: len(theirs)] - case.model(x, *np.transpose(theirs)[:, :, None])) ** 2, axis=1)
    assert np.mean(batch.chi2[: len(theirs)] <= costs * (1 + 1e-9)) > 0.995


def unlike_rows(model, true, points, rows):
    """Whose parameters differ by up to 10%, from a start that is 10% off the middle."""
    random, x = np.random.default_rng(0), np.linspace(0.2, 10, points)
    values = model(x, *(true * random.uniform(0.9, 1.1, (rows, len(true)))).T[..., None])
    values += random.normal(0, grid_models.NOISE, values.shape)
    return Case(model, true, tuple(1.1 * np.array(true)), (0.2, 10)), x, values


@pytest.mark.parametrize("points", POINTS)
@pytest.mark.parametrize("name", MODELS)
def test_against_scipy(race, name, points):
    case = CASES[name]
    x, values = case.data(points, (ROWS,))
    ours, theirs = race(
        f"`fit_many`, 100,000 × {points} points, per fit|{name}",
        lambda: ff.fit_many(case.model, x, values, case.start),
        {"SciPy": lambda: [curve_fit(case.model, x, y, case.start)[0] for y in values[:200]]},
        per=ROWS,
        peer_per=200,
    )
    assert_no_worse(case, x, values, ours, theirs)


@pytest.mark.parametrize("name", LONG_ROWS)
def test_other_models_in_rows_that_differ(race, name):
    (model, true), rows = LONG_ROWS[name], ROWS // 2
    case, x, values = unlike_rows(model, true, 500, rows)
    ours, theirs = race(
        f"`fit_many` of 13 other models, 50,000 unlike rows of 500 points, per fit|{name}",
        lambda: ff.fit_many(model, x, values, case.start),
        {"SciPy": lambda: [curve_fit(model, x, y, case.start)[0] for y in values[:200]]},
        per=rows,
        peer_per=200,
    )
    assert_no_worse(case, x, values, ours, theirs)


@pytest.mark.skipif(not Path("/usr/include/ceres/tiny_solver.h").exists(), reason="needs Debian's libceres-dev")
@pytest.mark.parametrize("points", POINTS)
@pytest.mark.parametrize("name", [*MODELS, *OTHERS])
def test_against_ceres(race, tmp_path_factory, name, points):
    if name in OTHERS:
        case, x, values = unlike_rows(*OTHERS[name], points, ROWS)
    else:
        case, (x, values) = CASES[name], CASES[name].data(points, (ROWS,))
    rows = 10_000
    solve = getattr(tiny_solver(points, tmp_path_factory.getbasetemp()), name)

    def ceres(by_hand):
        params = np.tile(np.array(case.start), (rows, 1))
        solve(by_hand, x.ctypes, values.ctypes, ctypes.c_long(rows), params.ctypes)
        return params

    ours, *theirs = race(
        f"`fit_many` on one thread, 100,000 × {points} points, per fit|{name}",
        lambda: ff.fit_many(case.model, x, values, case.start, threads=1),
        {"Ceres, automatic": lambda: ceres(0), "Ceres, vectorised by hand": lambda: ceres(1)},
        per=ROWS,
        peer_per=rows,
    )
    for params in theirs:
        assert_no_worse(case, x, values, ours, params)


def test_ten_times_the_rows(race):
    case = CASES["decay"]
    x, values = case.data(16, (1_000_000,))
    many = np.tile(values.astype(np.float32), (10, 1))
    large, small = race(
        "`fit_many`, 10,000,000 × 16 float32 points, per fit|decay",
        lambda: ff.fit_many(case.model, x, many, case.start).chi2[:100].copy(),
        {"fastfit on 1,000,000 rows": lambda: ff.fit_many(case.model, x, many[:1_000_000], case.start).chi2[:100]},
        per=10_000_000,
        peer_per=1_000_000,
    )
    np.testing.assert_array_equal(large, small)


def test_poisson_spots(race):
    grid, start = tuple(np.indices((7, 7))), (35, 3.2, 2.9, 1.3, 1.3, 2.5)
    counts = np.random.default_rng(0).poisson(ff.models.gaussian_2d(grid, 40, 3, 3, 1.2, 1.2, 2), (ROWS, 7, 7))
    poisson, squared = race(
        '`fit_many` with `loss="poisson"`, 7 × 7 spots, per fit|2-D Gaussian',
        lambda: ff.fit_many(ff.models.gaussian_2d, grid, counts, start, axis=(-2, -1), loss="poisson"),
        {"fastfit's least squares": lambda: ff.fit_many(ff.models.gaussian_2d, grid, counts, start, axis=(-2, -1))},
        per=ROWS,
    )
    assert np.nanstd(poisson["x0"]) < np.nanstd(squared["x0"])


@pytest.mark.parametrize("start", ["no start", "a start, on rows of pure noise"])
@pytest.mark.parametrize("name", [*MODELS, "ringdown", "power law"])
def test_without_a_useful_start(race, name, start):
    case, rows = CASES[name], 4000
    x, values = case.data(64, (rows,))
    data, p0 = (values, None) if start == "no start" else (values - case.model(x, *case.true), case.start)
    ours, theirs = race(
        f"`fit_many` on one thread with {start}, 64 points, per fit|{name}",
        lambda: ff.fit_many(case.model, x, data, p0, threads=1),
        {
            "SciPy on good rows from a good start": lambda: [
                curve_fit(case.model, x, y, case.start)[0] for y in values[:200]
            ]
        },
        per=rows,
        peer_per=200,
    )
    if p0 is None:
        assert_no_worse(case, x, values, ours, theirs)
