"""A first fit in a new process: from an empty cache, from a wheel's code, and in unusual surroundings."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import fastfit as ff
from fastfit.backends import threads
from fastfit.compiler import cache, machine
from fastfit.kernels import prebuild
from fastfit.kernels.entries import UNITS

TOOLS = Path(__file__).parents[2] / "tools"
HEAD = """
import sys, threading, time, numpy as np, fastfit as ff
decay, x = ff.models.decay, np.linspace(0, 5, 600_000)
y = decay(x, 3, 1, 0.5) + 0.05 * np.sin(997 * x)
"""


def run(code, folder=None, **variables):
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    done = subprocess.run([sys.executable, "-c", code], env=environment, cwd=folder, capture_output=True, timeout=600)
    assert done.returncode == 0, done.stderr.decode(errors="replace")
    return done.stdout


@pytest.mark.parametrize("unit", ["tabulate", "whitening", "numbering", "arrays"])
def test_a_unit_compiles_as_the_first_of_a_process(unit, tmp_path):
    name = UNITS[unit][0]
    code = f"from fastfit.kernels.entries import entry_address; print(entry_address({name!r}))"
    assert int(run(code, FASTFIT_CACHE_DIR=tmp_path)) > 0


def test_a_zipped_package_with_prebuilt_code_runs_every_verb_without_numba(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_DISABLE_JIT", "1")  # every unit compiles in spite of that
    package = shutil.copytree(Path(ff.__file__).parent, tmp_path / "site" / "fastfit")
    (package / cache.PREBUILT).mkdir(exist_ok=True)
    assert prebuild.compile_for(machine.LEVEL, package / cache.PREBUILT).wait() == 0
    archive = shutil.make_archive(tmp_path / "zipped", "zip", package.parent)
    code = f"""
import sys; sys.path[:0] = {archive!r}, {str(TOOLS)!r}
import main_verbs, fastfit
assert fastfit.__file__.startswith({archive!r})
main_verbs.check(name for name in main_verbs.CALLS if "njit" not in name)
assert "numba" not in sys.modules
"""
    run(code, tmp_path, FASTFIT_CACHE_DIR=tmp_path / "cache")


def test_prebuilt_code_serves_any_processor_of_its_level_and_no_other(tmp_path, monkeypatch):
    monkeypatch.setenv("FASTFIT_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(cache, "PREBUILT", str(tmp_path))
    code, compiled = machine.assemble(machine.parse("define i64 @run() { ret i64 1 }"), 2), []
    cache.prebuild(tmp_path, "key", code)
    for changed in ("IDENTITY", "INSTRUCTION_SET"):
        monkeypatch.setattr(machine, changed, "another")
        assert cache.load("key", lambda changed=changed: compiled.append(changed) or code).address("run")
    assert compiled == ["INSTRUCTION_SET"]


@pytest.mark.skipif(os.name != "posix" or os.getuid() != 0, reason="needs root")
def test_a_cache_that_root_has_warmed_serves_other_users(tmp_path, monkeypatch):
    monkeypatch.setenv("FASTFIT_CACHE_DIR", str(tmp_path))
    cache._write("name", b"code")
    assert all(path.stat().st_mode & 0o004 for path in (tmp_path / "objects", tmp_path / "objects" / "name"))
    monkeypatch.setattr(os, "getuid", lambda: 1000)
    assert cache._read(cache._folder, "name") == b"code"
    os.chown(tmp_path / "objects", 1001, 1001)
    assert cache._read(cache._folder, "name") is None


def test_a_thread_that_outlives_the_script_can_compile_and_use_threads(tmp_path):
    code = """
def work():
    threading.main_thread().join()
    print(round(ff.fit(lambda x, a, b, c: a / np.exp(x * b) + c + 0 * x, x, y, (1, 1, 1), threads=2)["b"], 3))
threading.Thread(target=work).start()
"""
    assert float(run(HEAD + code)) == 1


@pytest.mark.parametrize("variable", threads.LIMITS)
def test_a_workers_limit_on_threads_holds_unless_threads_are_asked_for(variable):
    code = """
ff.fit(decay, x, y, (1, 1, 1)), ff.fit(decay, x, y, (1, 1, 1), threads=2)
ff.backends.queues.pool = None
ff.fit(decay, x, y, (1, 1, 1))
assert ff.backends.threads.available() == 1
"""
    run(HEAD + code, **{variable: 1})


@pytest.mark.parametrize(
    ("numba", "openmp", "expected"), [("", "1,4", 1), ("0", "many", 8), ("3", "1", 3), ("64", "", 8)]
)
def test_the_limits_on_threads_as_people_write_them(numba, openmp, expected):
    assert min(threads.limit_in({"NUMBA_NUM_THREADS": numba, "OMP_NUM_THREADS": openmp}), 8) == expected


def test_the_limit_that_a_new_dask_cluster_leaves_in_the_environment_does_not_slow_its_client(monkeypatch):
    before = threads.available()
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert threads.available() == before


@pytest.mark.parametrize("encoding", ["ascii", "cp1252", "cp437", "cp932"])
def test_results_print_in_any_encoding(encoding):
    code = """
x, y = x[::9000], y[::9000]
model = eval("lambda x, \\u0436, b, c: decay(x, \\u0436, b, c)")
print(ff.fit(model, x, y, (2, 1, 0), sigma=0.01), ff.cross_validate(model, x, y), ff.compare({"\\u0436": model}, x, y))
print(ff.fit_many(model, x, [y], (2, 1, 0)))
"""
    assert "too high" in run(HEAD + code, PYTHONIOENCODING=encoding).decode(encoding)
