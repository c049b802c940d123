"""What the kernels say about the size of the data, and about how far a fit has come."""

import numpy as np
import pytest

import fastfit as ff
from fastfit import Status
from fastfit.api.calls import read_call
from fastfit.records.settings import Settings
from tests.routes import START, X, Y, decay


def proportional(x, a):
    return a * x


@pytest.mark.parametrize(
    ("largest", "sigma", "usable"),
    [
        (0.0, None, True),
        (1.1e-130, None, True),
        (0.9e-130, None, False),
        (0.9e130, None, True),
        (1.1e130, None, False),
        (1e140, 1e139, False),
        (1.0, 1e-131, False),
        (1.0, 1e131, False),
        (1e100, 1e-29, True),
    ],
)
@pytest.mark.parametrize("points", [5, 1000])
def test_the_largest_y_decides_whether_data_are_usable(largest, sigma, usable, points):
    x = np.linspace(0, 1, points)
    status = ff.Fitter(proportional, [1]).solve(x, largest * x, np.array([largest / 2]), sigma)
    assert status == (Status.CONVERGED if usable else Status.INVALID_DATA)


def test_the_magnitude_is_that_of_all_pieces_and_of_the_points_in_use():
    x = np.linspace(1, 2, 400_000)
    problem = read_call(proportional, x, 2 * x, [1], {})
    spiked = np.where(np.arange(len(x)) == 300_000, 1e131, 2 * x)
    for mask, status in ((None, Status.INVALID_DATA), (spiked > 4, Status.CONVERGED)):
        assert problem.source.with_data(spiked, mask).solve(Settings(), problem.bounds).outcome.status == status


def test_ransac_takes_a_point_of_any_size_for_an_outlier():
    y = np.where(np.arange(30) == 7, 1e140, Y)
    assert np.flatnonzero(~ff.ransac(decay, X, y, START, threshold=0.05).inliers).tolist() == [7]


def test_the_distance_left_is_in_standard_errors():
    problem = read_call(decay, X, Y, START, {})
    best = problem.source.solve(Settings(), problem.bounds)
    assert best.outcome.distance <= Settings().tolerance
    bounds = problem.bounds.copy()
    bounds[0] = best.params + 0.1 * best.inverse[0] * np.sqrt(best.outcome.variance / best.inverse[0, 0])
    assert problem.source.solve(Settings(max_iterations=0), bounds).outcome.distance == pytest.approx(0.1, rel=0.01)
    bounds[0] = np.nan
    assert np.isnan(problem.source.solve(Settings(), bounds).outcome.distance)
