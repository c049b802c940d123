"""Problems and ways of writing that are not ours: published ones, each against SciPy, and summarised as a whole."""

import runpy
import timeit
from functools import partial

import numpy as np
import pytest
from lmfit import lineshapes
from scipy.optimize import curve_fit

import fastfit as ff
from tests.reference import FOLDER, needs_data, public_problems

pytestmark = [needs_data, pytest.mark.filterwarnings("ignore")]
PEAKS = "gaussian lorentzian voigt pvoigt moffat pearson4 pearson7 breit_wigner lognormal expgaussian doniach"
PEAKS += " skewed_gaussian skewed_voigt split_lorentzian logistic step"


def best_time(run):
    run(), run()
    calls = max(1, int(0.005 / timeit.timeit(run, number=1)))
    return min(timeit.repeat(run, number=calls, repeat=5 if calls > 1 else 2)) / calls


def compared(model, x, y, start, lowest=None, **options):
    """SciPy's time over fastfit's, or None if SciPy misses the minimum. fastfit must not miss one that SciPy finds."""
    ours, theirs = (partial(verb, model, x, y, start, **options) for verb in (ff.fit, curve_fit))
    try:
        chi2 = np.sum(((model(x, *theirs()[0]) - y) / options.get("sigma", 1)) ** 2)
    except RuntimeError:
        return None
    assert ours().chi2 <= chi2 * (1 + 1e-6) + 1e-18
    return best_time(theirs) / best_time(ours) if chi2 <= (lowest or ours().chi2) * 1.0001 + 1e-18 else None


def record(benchmark, work, ratios):
    benchmark.pedantic(list, rounds=1)
    benchmark.extra_info.update(spread=[work, [ratio for ratio in ratios if ratio]])


def noisy(values):
    return values + 0.01 * np.ptp(values) * np.random.default_rng(0).normal(size=values.shape)


def test_public_problems(benchmark):
    runs = [(case, start) for case in public_problems() for start in case.starts]
    ratios = [compared(case.model, case.x, case.y, start, case.chi2, **case.options) for case, start in runs]
    record(benchmark, "Public problems from their own starts, where SciPy too reaches the minimum", ratios)


def test_ways_of_writing(benchmark):
    cases = runpy.run_path(FOLDER / "model_styles.py")["CASES"]
    ratios = [compared(model, x, noisy(model(x, *true)), start) for _, model, x, true, start in cases]
    record(benchmark, "Textbook models with branches, loops, convolutions and solvers", ratios)


def with_three_parameters(shape):
    return lambda x, amplitude, center, sigma: shape(x, amplitude, center, sigma)


def test_line_shapes(benchmark):
    x, ratios = np.linspace(0.1, 10, 200), []
    for name in PEAKS.split():
        model = with_three_parameters(getattr(lineshapes, name))
        center = 1 if name == "lognormal" else 5
        ratios.append(compared(model, x, noisy(model(x, 3, center, 0.7)), (2.6, 1.04 * center, 0.8)))
    record(benchmark, "lmfit's line shapes, 200 points", ratios)
