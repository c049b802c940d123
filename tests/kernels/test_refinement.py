"""Iterative refinement of ill-conditioned linear fits."""

from ctypes import addressof

import mpmath
import numpy as np
import pytest

from fastfit.api.calls import read_call
from fastfit.kernels.entries import address, entry
from fastfit.records.layouts import Queue
from fastfit.records.limits import ROUNDING_SHOWS
from fastfit.records.settings import Settings
from fastfit.records.solution import Solution

X = np.linspace(1000, 1001, 300)
Y = 1 + X + X**2 + np.cos(2.4 * np.arange(300))
BOUNDS = np.array([np.zeros(3), np.full(3, -np.inf), np.full(3, np.inf)])


def parabola(x, a, b, c):
    return a + x * (b + x * c)


@pytest.fixture(scope="module")
def exact():
    with mpmath.workdps(60):
        design = mpmath.matrix([[1, mpmath.mpf(x), mpmath.mpf(x) ** 2] for x in X])
        return np.array(list(mpmath.lu_solve(design.T * design, design.T * mpmath.matrix(Y.tolist()))), float)


def solved(refined, **settings):
    source, solution = read_call(parabola, X, Y, None, {}).source, Solution.blank(3)
    job = source.job(Settings(**settings))
    job.linear, job.bounds, job.outcomes = 1, address(BOUNDS), addressof(solution.outcome)
    kernel = source.program.kernel("extended")
    job.extended = kernel if refined else 0
    entry("solve_rows")(addressof(job), 0, 1)
    job.extended = kernel
    return job, solution


def test_a_job_with_the_extended_kernel_gets_every_digit(exact):
    rough, refined = solved(False)[1], solved(True)[1]
    assert rough.outcome.rounding > ROUNDING_SHOWS > refined.outcome.rounding
    assert abs(rough.params / exact - 1).max() > 1e-12
    np.testing.assert_allclose(refined.params, exact, rtol=1e-14)


def test_a_finished_fit_is_refined_unless_its_queue_was_emptied(exact):
    job, solution = solved(False)
    before, queue = solution.params.copy(), Queue(0, 0, 1, 1)
    job.queue, job.bounds = addressof(queue), 0
    entry("refine")(addressof(job), addressof(solution.outcome))
    assert (solution.params == before).all() and solution.outcome.rounding > ROUNDING_SHOWS
    queue.stop = 1
    entry("refine")(addressof(job), addressof(solution.outcome))
    np.testing.assert_allclose(solution.params, exact, rtol=1e-14)


def test_a_penalised_fit_is_left_alone():
    assert (solved(True, ridge=1e-9)[1].params == solved(False, ridge=1e-9)[1].params).all()
