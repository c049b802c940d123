"""Every kind of call against its peer, over sizes and models: ``python -m benchmarks.grid [pattern]``.

The suites time a few rows with care. This times them all briefly, on other models, to find what is slow.
"""

import functools
import re
import sys
import time
import timeit
import warnings
from itertools import product

import numpy as np

from benchmarks.conftest import SETTLING
from benchmarks.grid_answers import is_as_good
from benchmarks.grid_linear import LINEAR_WORK
from benchmarks.grid_models import INVOLVED_MODELS, MODELS, Design, Points
from benchmarks.grid_work import INVOLVED_WORK, NONLINEAR_WORK

SIZES = (10, 1000, 100_000, 10_000_000)
COLUMNS = (2, 10, 49)


def timed(run, warmings):
    """Its answer and its time, after as many calls as it needs to compile and to find its quickest way."""
    for _ in range(warmings):
        run()
    start, answer = time.perf_counter(), run()
    first = time.perf_counter() - start
    calls = max(1, min(200, int(0.002 / first)))
    return answer, min([first, *(each / calls for each in timeit.repeat(run, number=calls, repeat=4 * (first < 0.02)))])


def cells(sizes=SIZES):
    """The label of each cell, with a function that gives fastfit's call and the peer's."""
    groups = [
        (Points, MODELS, NONLINEAR_WORK),
        (Points, INVOLVED_MODELS, INVOLVED_WORK),
        (Design, COLUMNS, LINEAR_WORK),
    ]
    for (kind, models, works), points in product(groups, sizes):
        for model in models:
            data = functools.cache(functools.partial(kind, model, points))
            count = kind.parameters(model)
            for name, (work, most) in works.items():
                if 2 * count <= points and points * count <= most:
                    yield (name, f"{model} columns" if kind is Design else model, points), work, data


def measure(pattern="", sizes=SIZES):
    """For each cell whose label matches: it, both times (NaN for a failure), and whether our answer is as good."""
    for label, work, data in cells(sizes):
        if re.search(pattern, "{} | {} | {} points".format(*label)) and (calls := work(data())):
            times, answers = [], []
            time.sleep(SETTLING * (label[2] > 1000))
            for run, warmings in zip(calls, (2, 0), strict=True):
                with warnings.catch_warnings(action="ignore"):
                    try:
                        answer, seconds = timed(run, warmings)
                        answers.append(answer)
                        times.append(seconds)
                    except (RuntimeError, ValueError):  # a peer may step to where the model raises
                        times.append(np.nan)
            yield label, *times, len(answers) < 2 or is_as_good(label[0], data(), *answers)


if __name__ == "__main__":
    for label, ours, theirs, good in measure(*sys.argv[1:]):
        label += () if good else ("A WORSE ANSWER",)
        print(f"{theirs / ours:8.2f}x {1e6 * ours:10.0f} µs {1e6 * theirs:10.0f} µs ", *label, sep=" | ", flush=True)
