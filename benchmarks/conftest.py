"""The ``race`` fixture: fastfit and its peers, timed in turn on the same work."""

import time
import timeit

import pytest

ROUNDS, BURST = 7, 0.02  # seconds of calls that are timed together
SETTLING = 0.1  # seconds for which the BLAS threads of the previous runner may go on spinning


def warm_seconds(run):
    """Of one call. The second of a quick one may still be slow: a model that fails to compile is traced twice."""
    seconds = timeit.timeit(run, number=1)
    return min(timeit.repeat(run, number=1, repeat=3)) if seconds < 0.01 else seconds


class Race:
    def __init__(self, benchmark):
        self.benchmark = benchmark

    def __call__(self, work, ours, peers, per=1, peer_per=None):
        """Time ``ours`` and each of ``peers``, a dict of functions, and return all their answers, ours first.

        A call does ``per`` fits, or for a peer ``peer_per``. The best round counts: the others were disturbed.
        """
        runners = {"fastfit": ours, **peers}
        answers = [run() for run in runners.values()]
        first = {name: warm_seconds(run) for name, run in runners.items()}
        calls = {name: max(1, int(BURST / seconds)) for name, seconds in first.items()}
        best = dict(first)
        for turn in range(ROUNDS):
            for name, run in runners.items():
                if turn < 2 or first[name] < 0.3:
                    time.sleep(SETTLING if first[name] > 5e-4 else 0)
                    best[name] = min(best[name], timeit.timeit(run, number=calls[name]) / calls[name])
        self.benchmark.pedantic(ours, rounds=3, iterations=calls["fastfit"])
        self.benchmark.extra_info.update(
            work=work,
            seconds=best.pop("fastfit") / per,
            peers={name: seconds / (peer_per or per) for name, seconds in best.items()},
        )
        return answers


@pytest.fixture
def race(benchmark):
    return Race(benchmark)
