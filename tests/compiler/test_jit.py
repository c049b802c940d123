"""`Fitter.solve` inside a user's compiled code."""

import gc
import subprocess
import sys
import weakref

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastfit as ff
from tests.routes import START, X, Y, by_scipy, decay, plain


@numba.njit
def solve(fitter, x, y, params, sigma, cov, stats):
    return fitter.solve(x, y, params, sigma=sigma, cov=cov, stats=stats)


@numba.njit
def solve_simply(fitter, x, y, params):
    return fitter.solve(x, y, params)


@pytest.mark.parametrize("sigma", [None, 0.02, np.linspace(0.01, 0.03, 30)], ids=["none", "scalar", "array"])
@pytest.mark.parametrize("options", [{}, {"loss": "huber"}, {"ridge": 0.1}, {"fixed": {"c": 0.4}}], ids=str)
def test_same_bits_as_from_python(options, sigma):
    fitter, outcomes = ff.Fitter(decay, START, **options), []
    for call in (solve, ff.Fitter.solve):
        params, cov, stats = np.array(START), np.empty((3, 3)), np.empty(3)
        assert call(fitter, X, Y, params, sigma, cov, stats) == 0
        outcomes.append([params, *cov, stats])
    assert_array_equal(*outcomes)


def test_several_predictors_in_every_layout():
    table = np.column_stack([X, np.sin(X)])
    y, plane = 1 + table @ [2, 3], ff.Fitter(lambda x, a, b, c: a + b * x[0] + c * x[1], (0, 0, 0))
    linear = ff.Fitter(ff.models.linear(), (0, 0, 0))
    for fitter, x in ((plane, (X, table[:, 1])), (plane, table.T), (linear, table)):
        params = np.zeros(3)
        assert solve_simply(fitter, x, y, params) == 0
        assert_allclose(params, (1, 2, 3))
    for fitter, x in ((plane, np.ones((900, 30)).T.copy().T), (linear, np.ones((30, 3))), (linear, np.ones((9, 2)))):
        assert solve_simply(fitter, x, y, np.zeros(3)) == ff.Status.INVALID_ARRAYS


def test_mismatched_arrays_are_refused_untouched():
    fitter = ff.Fitter(decay, START)
    good = {"x": X, "y": Y, "params": np.ones(3), "sigma": np.ones(30), "cov": np.ones((3, 3)), "stats": np.ones(3)}
    for name, array in good.items():
        for size in (0, 2):
            assert solve(fitter, **good | {name: array[:size]}) == ff.Status.INVALID_ARRAYS
    assert all((good[name] == 1).all() for name in ("params", "cov", "stats"))


def test_wrong_types_are_refused_when_compiling():
    fitter = ff.Fitter(decay, START)
    with pytest.raises(numba.TypingError, match="params as a float64 array"):
        solve_simply(fitter, X, Y, np.ones(3, int))
    with pytest.raises(numba.TypingError, match="params is read-only"):
        solve_simply(fitter, X, Y, np.broadcast_to(np.ones(3), 3))
    with pytest.raises((TypeError, numba.TypingError), match="because it uses a parameter as a key"):
        solve_simply(ff.Fitter(plain(decay), START), X, Y, np.ones(3))


def test_global_outlives_its_name():
    scope = {"fitter": ff.Fitter(decay, START)}
    exec("def call(x, y, params): return fitter.solve(x, y, params)", scope)
    call, params = numba.njit(scope["call"]), np.array(START)
    call(X, Y, params.copy())
    del scope["fitter"]
    gc.collect()
    others = [ff.Fitter(ff.models.line) for _ in range(20)]
    assert call(X, Y, params) == 0 and others
    assert_allclose(params, by_scipy(decay, X, Y, START)[0], rtol=1e-7)


def test_compiled_code_holds_a_fitter_for_as_long_as_it_needs_it():
    @numba.njit
    def steps(fitter, x, y, params):
        while True:
            yield fitter.solve(x, y, params)

    fitter, params = ff.Fitter(decay, START), np.array(START)
    solve_simply(fitter, X, Y, params.copy())
    held = weakref.ref(fitter._prepared)
    running = steps(fitter, X, Y, params)
    del fitter
    gc.collect()
    assert held() is not None and next(running) == 0
    assert_allclose(params, by_scipy(decay, X, Y, START)[0], rtol=1e-7)


def test_argument_is_released():
    fitter = ff.Fitter(decay, START)
    solve_simply(fitter, X, Y, np.array(START))
    held = weakref.ref(fitter._prepared)
    del fitter
    gc.collect()
    assert held() is None


SCRIPT = """
import sys
import numba, numpy as np, fastfit as ff

fitter = ff.Fitter(eval(sys.argv[1]), (1, 1))

@numba.njit(cache=True, parallel=True)
def by_argument(fitter, x, rows, params):
    for k in numba.prange(len(rows)):
        fitter.solve(x, rows[k], params[k])

@numba.njit(cache=True)
def by_global(x, y, params):
    return fitter.solve(x, y, params)

x = np.linspace(0.1, 2, 20)
rows = fitter.model(x, np.linspace(1, 3, 500)[:, None], 1.5)
params, serial, single = np.ones((500, 2)), np.ones((500, 2)), np.ones(2)
by_argument(fitter, x, rows, params)
by_global(x, rows[-1], single)
for row, start in zip(rows, serial):
    fitter.solve(x, row, start)
assert np.array_equal(params, serial) and np.allclose(params[-1], (3, 1.5)) and np.array_equal(single, params[-1])
print(sum(by_argument.stats.cache_hits.values()))
"""


def test_prange_and_a_cached_caller_in_a_second_process(tmp_path):
    (tmp_path / "simulation.py").write_text(SCRIPT)
    for hits, model in enumerate(["lambda x, a, b: a * np.exp(-b * x)", "lambda x, a, b: a * x**b"]):
        done = subprocess.run([sys.executable, tmp_path / "simulation.py", model], capture_output=True, text=True)
        assert done.stdout.split() == [str(hits)], done.stderr


def test_a_graph_whose_last_bit_decides_is_left_to_python():
    def model(x, a, b):
        return a * np.floor(np.exp(np.log(x))) + b

    fitter, x, params = ff.Fitter(model, (1, 1)), np.arange(1.0, 60), np.ones(2)
    with pytest.raises(TypeError, match="last bit"):
        solve_simply(fitter, x, model(x, 3, -2), params)
    assert fitter.solve(x, model(x, 3, -2), params) == 0
    assert_allclose(params, (3, -2))
