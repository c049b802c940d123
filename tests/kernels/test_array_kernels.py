"""Each array operator's kernel against its definition in NumPy, at lengths around those of vectors and their groups."""

from ctypes import addressof
from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastfit.graph.array_operators import OPERATORS, STORED
from fastfit.graph.nodes import REDUCTIONS
from fastfit.kernels.entries import address, entry
from fastfit.records.staging import MARGIN, Operands
from fastfit.records.structures import Vector

LENGTHS = (1, 2, 7, 8, 9, 31, 64, 65, 150)
GUARD = 80


def calls_of(name, random):
    """The arrays, the numbers and the size of the result."""
    for n, m in product(LENGTHS, LENGTHS):
        a, b, places = random.normal(size=n), random.normal(size=m), random.integers(-2, n + 2, m) * 1.0
        first, matrix = int(random.integers(n + m - 1)), random.normal(size=n * m)
        yield from {
            "convolve": [
                ((a, b), [0], n + m - 1),
                ((a * (np.arange(n) > n / 3), b * (np.arange(m) < m / 2)), [first], (n + m - first) // 2 or 1),
            ],
            "window": [((a,), [first - m], m), ((a,), [first], m)],
            "take": [((a, places), [], m)],
            "item": [((a,), places[:1], 1)],
            "add_at": [((b, places), [], n)],
            "running_sum": [((a,), [], n)],
            "inner": [((a, a[::-1].copy()), [], 1)],
            "dot_rows": [((matrix, a), [], m)],
            "add_rows": [((matrix, a), [], m)],
            "argmax": [((a.round(),), [], 1), ((np.where(a > 1, np.nan, a),), [], 1)],
            "locate": [((np.sort(a.round(1)), each), [], m) for each in (b.round(1), np.sort(b), b * np.nan)],
            "bell": [((), [m / 3, m, power, period], 2 * n + 1) for power, period in ((0, 0), (2, n), (4, 2 * n))],
        }[name]


def between_guards(values):
    """NaN on either side shows in the result if it is read."""
    return np.pad(np.asarray(values, float), GUARD, constant_values=np.nan)[GUARD:-GUARD]


@pytest.mark.parametrize("name", sorted(name for name, each in OPERATORS.items() if each.by_numpy and name != STORED))
def test_kernel_is_its_definition(name):
    for arrays, numbers, size in calls_of(name, np.random.default_rng(0)):
        result, spare = np.full(size + MARGIN + GUARD, np.nan), np.full(max(LENGTHS) + 2 * MARGIN + GUARD, np.nan)
        given = [between_guards(each) for each in (*arrays, *[[0]] * (2 - len(arrays)), [*numbers, 0])]
        operands = Operands(*(Vector(address(each), each.size) for each in (result[:size], *given, spare[:-GUARD])))
        entry(name)(addressof(operands))
        expected = OPERATORS[name].by_numpy(*arrays, *map(np.float64, numbers), *[size] * (name not in REDUCTIONS))
        assert_allclose(result[:size], expected, rtol=1e-13, atol=1e-13 * np.abs(expected).max() + 1e-14)
        assert np.isnan(result[-GUARD:]).all() and np.isnan(spare[-GUARD:]).all()
