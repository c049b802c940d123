"""The wait for the first fit on a machine, a new process and a new model; and the accuracy that it buys."""

import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from scipy.optimize import curve_fit

import fastfit as ff
from tests.reference import digits, needs_data, nist_names, nist_nonlinear

ROOT = Path(__file__).parents[1]
PEAK = """
import numpy as np
x, start = np.linspace(-5, 5, 100), (2, 0.3, 1.3, 0.8)
peak = lambda x, a, m, s, c: a * np.exp(-((x - m) / s) ** 2) + c
y = np.exp(-x**2) + np.random.default_rng(0).normal(0, 0.01, 100)
"""
FIRST_CALLS = {
    "`curve_fit`": "ff.curve_fit(peak, x, y, start)[0][0]",
    "search": "ff.fit(peak, x, y)['a']",
    "Huber fit": "ff.fit(peak, x, y, start, loss='huber')['a']",
    "`ransac`": "ff.ransac(peak, x, y, start)['a']",
    "batch": "ff.fit_many(peak, x, [y] * 1000, start).params[0, 0]",
}
SCRIPT = """
import numpy as np
from {} import curve_fit
x = np.linspace(-5, 5, 100)
print(curve_fit(lambda x, a, m, s, c: a * np.exp(-((x - m) / s) ** 2) + c, x, np.exp(-x**2), (2, 0.3, 1.3, 0.8))[0][0])
"""
NEW_MODEL = """
import time
import fastfit as ff
start = time.perf_counter()
ff.fit(lambda x, a, t, w, p: a * np.exp(-x / t) * np.cos(w * x + p), x, np.exp(-x / 4) * np.cos(x), (1, 3, 1, 0.1))
print(time.perf_counter() - start)
"""


def run(code, cache, folder=ROOT):
    """The number that the code prints last. It imports the package that lies in that folder."""
    environment = os.environ | {"FASTFIT_CACHE_DIR": str(cache)}
    printed = subprocess.check_output([sys.executable, "-c", code], env=environment, cwd=folder, text=True)
    return float(printed.split()[-1])


def test_new_process(race, tmp_path):
    answers = race(
        "A new process to its first answer, cache warm|",
        lambda: run(SCRIPT.format("fastfit"), tmp_path),
        {"SciPy": lambda: run(SCRIPT.format("scipy.optimize"), tmp_path)},
    )
    assert answers == pytest.approx([1, 1])


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """A folder with the package as pip installs it from this checkout."""
    folder = tmp_path_factory.mktemp("site")
    subprocess.run([sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", folder, ROOT], check=True)
    return folder


@pytest.mark.parametrize("verb", FIRST_CALLS)
def test_fresh_install(race, installed, tmp_path_factory, verb):
    answers = race(
        f"A fresh install to its first {verb}, cache empty|",
        lambda: run(
            PEAK + f"import fastfit as ff; print({FIRST_CALLS[verb]})", tmp_path_factory.mktemp("c"), installed
        ),
        {"SciPy's `curve_fit`": lambda: run(SCRIPT.format("scipy.optimize"), installed)},
    )
    assert answers == pytest.approx([1, 1], abs=0.02)


def test_compiling(benchmark, tmp_path):
    start = time.perf_counter()
    assert benchmark.pedantic(run, (SCRIPT.format("fastfit"), tmp_path), rounds=1) == pytest.approx(1)
    first, model = time.perf_counter() - start, run(SCRIPT.format("fastfit") + NEW_MODEL, tmp_path)
    benchmark.extra_info["costs"] = {
        "The first fit of an editable install": f"{first:.1f} s",
        "Compiling a new model of 4 parameters": f"{1000 * model:.0f} ms",
    }


@needs_data
@pytest.mark.filterwarnings("ignore")
def test_accuracy(benchmark):
    problems = [nist_nonlinear(name) for name in nist_names("nonlinear")]

    def attempt(solver, problem, start):
        try:
            params, covariance = solver(problem.model, problem.x, problem.y, start)
        except RuntimeError:
            return 0.0, 0.0, False
        rss = np.sum((problem.y - problem.model(problem.x, *params)) ** 2)
        errors = digits(np.sqrt(covariance.diagonal()), problem.stderr)
        return min(digits(params, problem.params), 11), errors, rss <= problem.rss * (1 + 1e-6) + 1e-22

    def summary(solver):
        runs = np.array([attempt(solver, problem, start) for problem in problems for start in problem.starts])
        unstarted = sum(attempt(solver, problem, None)[2] for problem in problems)
        return [int(np.sum(runs[:, 0] >= 6)), round(runs[:, 0].mean(), 1), int(np.sum(runs[:, 1] >= 5)), int(unstarted)]

    def ours(*arguments):
        result = ff.fit(*arguments)
        return result.params, result.cov

    scores = {"fastfit": benchmark.pedantic(summary, (ours,), rounds=1), "SciPy": summary(curve_fit)}
    assert all(np.greater_equal(*scores.values()))
    benchmark.extra_info["accuracy"] = scores
