"""The grid, for the report."""

import pytest

from benchmarks.grid import SIZES, measure


@pytest.mark.parametrize("points", SIZES)
def test_grid(benchmark, points):
    cells = benchmark.pedantic(lambda: list(measure(sizes=[points])), rounds=1)
    assert all(ours > 0 for _, ours, _ in cells)  # no fit failed
    benchmark.extra_info["grid"] = [(*label, theirs / ours) for label, ours, theirs in cells if theirs > 0]
