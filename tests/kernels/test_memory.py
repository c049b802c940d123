"""An allocation that fails ends in `MemoryError` or a status."""

import subprocess
import sys
from ctypes import addressof

import pytest

from fastfit import Status
from fastfit.backends.queues import drain
from fastfit.evaluate.source import prepare
from fastfit.kernels.entries import entry
from fastfit.records.layouts import Column, Job, Outcome, Queue, Request
from fastfit.records.settings import Settings

SETTINGS, COLUMNS = prepare(Settings()), (Column * 3)()


def impossible(count):
    """So many parameters that no address space holds the room for them."""
    return Job(SETTINGS.address, count=count, columns=addressof(COLUMNS), points=1000)


def test_a_solver_without_room_raises_or_gives_its_status():
    job, outcome = impossible(2**28), Outcome()
    with pytest.raises(MemoryError, match="not enough memory"):
        entry("solve_rows")(addressof(job), 0, 1)
    assert entry("solve_packed")(addressof(job), 1000, 0, 0, 0, 0, addressof(outcome)) == Status.OUT_OF_MEMORY
    assert outcome.status == Status.OUT_OF_MEMORY


@pytest.mark.parametrize("watch", [None, lambda: None])
def test_a_failure_on_any_thread_reaches_the_caller(watch):
    job, request, queue = impossible(2**50), Request(), Queue(0, 4, 250, 1000)
    with pytest.raises(MemoryError):
        drain(queue, "reduce_pieces", (addressof(job), addressof(request), 0, addressof(queue), 0), 2, watch)


@pytest.mark.skipif(sys.platform != "linux", reason="others do not enforce a limit on the address space")
def test_a_fit_that_runs_out_half_way_leaves_its_start_and_can_be_repeated():
    code = """
import resource, numpy as np, fastfit as ff
x = np.linspace(0, 1, 100)
y, params, cov = 2 * x + np.cos(1e4 * x), np.ones(1), np.ones((1, 1))
fitter = ff.Fitter(lambda x, a: a * x, [1], loss="huber", max_iter=40)
assert fitter.solve(x, y, np.ones(1)) == 0
limits = resource.getrlimit(resource.RLIMIT_AS)
wide_x, wide_y = (np.broadcast_to(values[-1:], 20_000_000) for values in (x, y))
resource.setrlimit(resource.RLIMIT_AS, (int(open("/proc/self/statm").read().split()[0]) * 4096 + 10**7, limits[1]))
assert fitter.solve(wide_x, wide_y, params, cov=cov) == ff.Status.OUT_OF_MEMORY
assert params[0] == 1 and np.isnan(cov).all()
assert fitter.solve(x, y, params) == 0
"""
    assert subprocess.run([sys.executable, "-c", code], timeout=600).returncode == 0
