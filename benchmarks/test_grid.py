"""The grid, for the report."""

import pytest

from benchmarks.grid import SIZES, measure


@pytest.mark.parametrize("points", SIZES)
def test_grid(benchmark, points):
    cells = benchmark.pedantic(lambda: list(measure(sizes=[points])), rounds=1)
    benchmark.extra_info["grid"] = [(*label, theirs / ours) for label, ours, theirs, _ in cells if theirs / ours > 0]
    assert [label for label, ours, _, good in cells if not (ours > 0 and good)] == []
