"""Fits in other processes, and the cache that they share."""

import errno
import multiprocessing
import os
import subprocess
import sys
import threading
from pathlib import Path

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastfit as ff
from fastfit.compiler import cache, machine
from fastfit.evaluate.program import Program, program_for
from fastfit.graph.trace import trace
from tests.routes import START, X, Y, decay

forks = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
pytestmark = pytest.mark.filterwarnings("ignore:.*multi-threaded.*:DeprecationWarning")


@pytest.mark.parametrize("method", [pytest.param("fork", marks=forks), "spawn"])
def test_child_process_gets_the_same_fit(method):
    x = np.linspace(0, 4, 200_000)  # enough for the parent to have started its threads
    y, fitter = decay(x, 2.5, 1.3, 0.5) + 0.1 * np.cos(1e5 * x), ff.Fitter(lambda x, a, b, c: decay(x, a, b, c), START)
    expected = fitter.fit(x, y)
    with multiprocessing.get_context(method).Pool(1) as pool:
        assert_array_equal(pool.apply_async(fitter.fit, (x, y)).get(120).params, expected.params)


def test_joblib_workers():
    results = joblib.Parallel(2)(joblib.delayed(ff.fit)(lambda x, a: a * x, X, k * X) for k in (1, 2, 3))
    assert_allclose([result["a"] for result in results], (1, 2, 3))


@forks
def test_fork_during_compilation(tmp_path, monkeypatch):
    ff.fit(decay, X, Y, START)
    monkeypatch.setenv("FASTFIT_CACHE_DIR", str(tmp_path))
    compiling, compile_kernel = threading.Event(), program_for(trace(decay, X, 3, True).recipe)._compiler("full")

    def slowly():
        compiling.set()
        return [compile_kernel() for _ in range(5)][0]  # noqa: RUF015

    thread = threading.Thread(target=cache.load, args=("slow", slowly))
    thread.start()
    compiling.wait()
    child = multiprocessing.get_context("fork").Process(target=fit_a_new_model, daemon=True)
    child.start()
    thread.join()
    child.join(60)
    assert child.exitcode == 0


def fit_a_new_model():
    assert ff.fit(lambda x, a: np.cosh(a * x) - x, X, np.cosh(X) - X, [1.1])["a"] == pytest.approx(1)


@pytest.fixture
def compilations(tmp_path, monkeypatch):
    """A function that fits two models as a new process would, and says how many of them it had to compile."""
    models, count, compiler = [lambda x, a: np.exp(a * x), lambda x, a: np.sin(a * x)], [], Program._compiler
    ff.fit(models[0], X, np.exp(X), [1])
    monkeypatch.setenv("FASTFIT_CACHE_DIR", str(tmp_path))

    def counting(program, variant):
        return lambda: count.append(variant) or compiler(program, variant)()

    monkeypatch.setattr(Program, "_compiler", counting)

    def run():
        count.clear()
        for model in models:
            program_for(trace(model, X, 1, True).recipe)._addresses.clear()
            assert ff.fit(model, X, np.ma.array(model(X, 0.5)), [0.45])["a"] == pytest.approx(0.5)
        return count.count("full")

    return run


def entries(folder):
    return sorted((folder / "objects").iterdir())


def test_second_run_compiles_nothing(compilations):
    assert (compilations(), compilations()) == (2, 0)


@pytest.mark.parametrize("damage", ["empty", "truncated", "flipped", "swapped"])
def test_damaged_entry_is_compiled_again(compilations, tmp_path, damage):
    compilations()
    stored = [path.read_bytes() for path in entries(tmp_path)]
    for path, own, other in zip(entries(tmp_path), stored, stored[1:] + stored[:1], strict=True):
        flipped = own[:200] + bytes([own[200] ^ 1]) + own[201:]
        path.write_bytes({"empty": b"", "truncated": own[:-9], "flipped": flipped, "swapped": other}[damage])
    assert (compilations(), compilations()) == (2, 0)


@pytest.mark.parametrize("number", [errno.ENOSPC, errno.EROFS], ids=["full", "read-only"])
def test_unwritable_cache_compiles_in_memory(compilations, tmp_path, monkeypatch, number):
    def fail(path, content):
        if number == errno.ENOSPC:
            path.touch()
        raise OSError(number, os.strerror(number))

    monkeypatch.setattr(Path, "write_bytes", fail)
    assert (compilations(), compilations(), entries(tmp_path)) == (2, 2, [])


def test_folder_that_cannot_be_made(compilations, tmp_path):
    (tmp_path / "objects").write_text("a file")
    assert (compilations(), compilations()) == (2, 2)


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")
def test_folder_that_others_can_write_to_is_not_trusted(compilations, tmp_path):
    compilations()
    (tmp_path / "objects").chmod(0o777)
    assert compilations() == 2


@pytest.mark.parametrize("other", ["processor", "version"])
def test_code_from_elsewhere_is_not_used(compilations, monkeypatch, other):
    compilations()
    monkeypatch.setattr(cache, "_sources_digest", cache._sources_digest.__wrapped__)
    assert compilations() == 0
    if other == "processor":
        monkeypatch.setattr(machine, "IDENTITY", "another")
    else:
        read = Path.read_bytes
        monkeypatch.setattr(Path, "read_bytes", lambda path: read(path) + b"#" * (path.name == "passes.py"))
    assert compilations() == 2


def test_size_is_bounded(tmp_path, monkeypatch):
    monkeypatch.setenv("FASTFIT_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(cache, "MAX_BYTES", 50_000)
    for index in range(40):
        cache._write(f"0{index}", bytes(5000))
    assert 0 < sum(path.stat().st_size for path in entries(tmp_path)) <= 50_000


RACER = """
import os, sys, numpy as np, fastfit as ff
x = np.linspace(0.1, 1, 9)
ff.fit(lambda x, a: a**x, x, 2**x, [1])  # the solver comes from the usual cache
os.environ["FASTFIT_CACHE_DIR"] = sys.argv[1]
for name in sys.argv[2:]:
    function = getattr(np, name)
    result = ff.fit(lambda x, a: function(a * x), x, function(0.5 * x), [0.4])
    assert result.compiled and abs(result["a"] - 0.5) < 1e-9
"""


def test_racing_processes_never_run_another_models_code(tmp_path):
    names = ["sin", "exp", "tanh", "arctan", "log1p"]
    for orders in ([names, names, names[::-1]], [names]):
        racers = [subprocess.Popen([sys.executable, "-c", RACER, tmp_path, *order]) for order in orders]
        assert [racer.wait() for racer in racers] == [0] * len(orders)
        assert len(entries(tmp_path)) == len(names)
