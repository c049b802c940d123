"""A model that keeps state fits as in SciPy, holds no stand-in afterwards, and is last called at the optimum."""

import collections
import contextlib
import gc
import io
import math
import re
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, optimize

import fastfit as ff
from fastfit.graph.state import MOST_OBJECTS, Snapshot
from tests.routes import START, X, Y, by_scipy, decay, opaque, plain

LATEST = None


def on_self():
    class Model:
        __slots__ = ("params",)

        def curve(self, x, a, b, c):
            self.params = np.array([a, b, c])
            return decay(x, a, b, c)

    model = Model()
    return model.curve, lambda: [model.params]


def in_a_global():
    def model(x, a, b, c):
        global LATEST
        LATEST = (float(a), math.fabs(b), c)
        return decay(x, a, b, c)

    return model, lambda: [LATEST]


def in_a_closure():
    latest = None

    def model(x, *params):
        nonlocal latest
        latest = params
        return decay(x, *params)

    return model, lambda: [latest]


def in_a_history():
    history = collections.deque()

    def model(x, a, b, c):
        history.append({"a": a, "b": 1 * b, "c": c})
        return decay(x, a, b, c)

    return model, lambda: [list(each.values()) for each in history]


@pytest.fixture(autouse=True)
def _small_heap():
    """A stand-in that is stored out of sight is sought in the whole heap, which after many tests takes seconds."""
    gc.freeze()
    yield
    gc.unfreeze()


def out_of_sight():
    history = []
    note = history.append

    def model(x, a, b, c):
        note((a, 2 * b / 2, c))
        return decay(x, a, b, c)

    return model, lambda: history


def remembering(shape=np.exp):
    memory = SimpleNamespace(rate=None)

    def model(x, a, b, c):
        if memory.rate is None or abs(b - memory.rate) > 0:
            memory.rate = b
            memory.fall = shape(-b * x)
        memory.params = a, b, c
        return a * memory.fall + c

    return model, lambda: [memory.params]


def caching_from_x():
    cache = {}

    def model(x, a, b, c):
        if "root" not in cache:
            cache["root"] = np.sqrt(x)
        cache["params"] = a, b, c
        return decay(cache["root"] ** 2, a, b, c)

    return model, lambda: [cache["params"]]


def caching_in_two_steps():
    cache = {}

    def model(x, a, b, c):
        if cache.get("size") != len(x):
            cache["size"] = len(x)
            cache["x"] = np.interp(x, [0, 9], [0, 9])
        vars(model).update(params=(a, b, c))
        return decay(cache["x"], a, b, c)

    return model, lambda: [model.params]


def caching_in_slots():
    slots = [None, None, None]

    def model(x, a, b, c):
        if slots[0] != len(x):
            slots[0] = len(x)
            slots[1] = np.interp(x, [0, 9], [0, 9])
        slots[2] = a, b, c
        return decay(slots[1], a, b, c)

    return model, lambda: [slots[2]]


def caching_in_a_list():
    roots, history = [], []

    def model(x, a, b, c):
        if not roots:
            roots.append(np.sqrt(x))
        history.insert(0, (a, b, c))
        return decay(roots[0] ** 2, a, b, c)

    return model, lambda: history[::-1]


def never_compiled():
    model, read = in_a_history()
    return plain(model), read


KEEPERS = [on_self, in_a_global, in_a_closure, in_a_history, out_of_sight, remembering, caching_from_x, never_compiled]
KEEPERS += [caching_in_two_steps, caching_in_slots, caching_in_a_list]
KEEPERS += [
    lambda: remembering(lambda t: np.exp([opaque(each) for each in t]))
]  # whose trace stops between two assignments


def by_solve(model, x, y):
    params = np.array(START)
    assert ff.Fitter(model, START).solve(x, y, params) == 0
    return params


VERBS = {
    "fit": lambda model, x, y: ff.fit(model, x, y, START).params,
    "curve_fit": lambda model, x, y: ff.curve_fit(model, x, y, START)[0],
    "Fitter.fit": lambda model, x, y: ff.Fitter(model, START).fit(x, y).params,
    "Fitter.solve": by_solve,
    "fit_many": lambda model, x, y: ff.fit_many(model, x, [2 * y, y], START).params[1],
    "ransac": lambda model, x, y: ff.ransac(model, x, y, START, threshold=1).params,
    "cross_validate": lambda model, x, y: ff.cross_validate(model, x, y, START).result.params,
}


@pytest.fixture
def threads(request, monkeypatch):
    """How many the process seems to have."""
    monkeypatch.setattr(threading, "active_count", lambda: request.param)


@pytest.mark.usefixtures("threads")
@pytest.mark.filterwarnings("ignore:fit_many is slow")
@pytest.mark.parametrize(
    ("verb", "threads"), [("fit", 1), ("Fitter.fit", 1), *((verb, 2) for verb in VERBS)], indirect=["threads"]
)
@pytest.mark.parametrize("keeper", KEEPERS)
def test_state_ends_at_the_optimum(keeper, verb):
    expected, fresh = by_scipy(decay, X, Y, START)[0], keeper()
    for model, read in (fresh, fresh, keeper()):
        found = VERBS[verb](model, X, Y)
        assert_allclose(found, expected, rtol=1e-6)
        assert all(isinstance(value, float) for call in read() for value in call)
        assert_allclose(read()[-1], found, rtol=1e-12)


def test_cache_is_filled_from_all_of_a_large_x():
    x = np.linspace(0, 4, 9000)
    assert_allclose(ff.fit(caching_from_x()[0], x, decay(x, 3, 2, 1), START).params, (3, 2, 1))


def test_model_that_begins_to_keep_state_after_the_shortcut_knows_it():
    log = None

    def model(x, a, b, c):
        value = decay(x, a, b, c)
        if log is not None:
            log.append((a, value))
        return value

    for _ in range(2):
        ff.fit(model, X, Y, START)
    log = []
    result = ff.fit(model, X, Y, START)
    assert result.compiled and log[-1][0] == result["a"]
    assert log[0][0] == START[0]
    assert_allclose(log[0][1], decay(X, *START))


def announces(x, a):
    print("a is", a)
    return a * x


SOLVERS = {
    "fsolve": lambda x, a: x * optimize.fsolve(lambda u: [u[0] ** 3 - a], [1.0])[0],
    "root": lambda x, a: x * optimize.root(lambda u: u**3 - a, [1.0]).x,
    "brentq": lambda x, a: x * optimize.brentq(lambda u: u**3 - a, 0, 9),
    "quad": lambda x, a: x * integrate.quad(lambda t: np.exp(a * t), 0, 1)[0],
    "odeint": lambda x, a: integrate.odeint(lambda y, t: -a * y, 1.0, x)[:, 0],
}


@pytest.mark.parametrize("name", SOLVERS)
def test_tracing_a_solver_is_silent(name, capfd):
    before = sys.stdout, sys.stderr, list(warnings.filters), getattr(sys, "last_value", None)
    for model in (lambda x, a: a * x, lambda x, a: a * x, SOLVERS[name]):  # the wrapper comes to take the shortcut
        found = ff.fit(lambda x, a, model=model: model(x, a), X, model(X, 2.0) + 1e-6 * Y, [1.5])["a"]
        assert found == pytest.approx(2, rel=1e-4) and ff.Fitter(model, [1.5]).names == ("a",)
    assert capfd.readouterr() == ("", "")
    assert before == (sys.stdout, sys.stderr, warnings.filters, getattr(sys, "last_value", None))


def test_only_real_calls_print(capsys):
    ff.Fitter(announces, [1.5])
    assert capsys.readouterr().out == ""
    ff.fit(announces, X, Y, [1.5])
    assert re.fullmatch(r"(a is [-+.e0-9]+\n)+", capsys.readouterr().out)


def test_other_threads_are_heard_while_a_model_is_traced(capsys):
    def model(x, a):
        if not threads:
            threads.append(threading.Thread(target=lambda: (print("heard"), warnings.warn("heard", stacklevel=1))))
            threads[0].start()
            threads[0].join()
        return a * x

    threads = []
    with pytest.warns(UserWarning, match="heard"):
        ff.fit(model, X, Y, [1])
    assert capsys.readouterr().out == "heard\n"


def test_a_model_that_refers_to_a_large_library_is_not_followed_through_the_whole_process(request):
    def model(x, a):
        assert request.config.pluginmanager.get_plugins() and pytest.approx(1) == 1
        return a * x

    assert len(Snapshot(model)._seen) <= MOST_OBJECTS
    assert ff.fit(model, [1, 2, 3], [2, 4, 6.0])["a"] == pytest.approx(2)


@pytest.mark.parametrize("verb", ["fit", "Fitter.fit"])
@pytest.mark.parametrize("form", [decay, plain(decay)], ids=["compiled", "plain"])
def test_what_another_thread_stores_meanwhile_is_kept(form, verb):
    log, table, seen, box = [], {"gain": 1.0}, set(), SimpleNamespace(calls=0)

    def note():
        box.calls += 1
        log.append(box.calls)
        table[box.calls] = table["latest"] = box.calls
        seen.add(box.calls)

    def model(x, a, b, c):
        log.append((a, b))
        on_other_thread().result()
        return table["gain"] * form(x, a, b, c) + 0 * len(seen)

    with ThreadPoolExecutor(1) as pool:
        pool.submit(int).result()
        on_other_thread = iter(lambda: pool.submit(note), None).__next__  # through which no snapshot sees
        VERBS[verb](model, X, Y)
    numbers = list(range(1, box.calls + 1))
    assert [entry for entry in log if type(entry) is int] == sorted(seen) == numbers
    assert table == {"gain": 1.0, "latest": box.calls} | dict(zip(numbers, numbers, strict=True))
    assert all(isinstance(entry[0], float) for entry in log if type(entry) is tuple)


@pytest.mark.usefixtures("threads")
@pytest.mark.parametrize("threads", [1, 2], indirect=True)
def test_no_stand_in_is_left_in_a_table_or_an_array_of_objects():
    table, cells = pd.DataFrame(columns=["a", "b"], dtype=float), np.empty(1000, object)

    def in_table(x, a, b, c):
        table.loc[len(table)] = [a, b]
        return decay(x, a, b, c)

    def in_array(x, a, b, c):
        cells[next(places)] = a
        return decay(x, a, b, c)

    places, found = iter(range(len(cells))), ff.fit(in_table, X, Y, START).params
    assert list(table.dtypes) == [float, float] and list(table.iloc[-1]) == list(found[:2])
    ff.fit(in_array, X, Y, START)
    assert cells[0] == START[0] and isinstance(cells[0], float)


def test_streams_are_as_they_were_after_a_model_redirects_or_keeps_them(capsys):
    def model(x, a):
        keep(sys.stdout)
        with contextlib.redirect_stdout(io.StringIO()):
            gain = ff.fit(lambda x, gain: gain * (x - x[0]), X, 2 * (X - X[0]), [1])["gain"]
        return a * gain * x

    streams, before = [], sys.stdout
    keep = streams.append
    assert ff.fit(model, X, 6 * X, [1])["a"] == pytest.approx(3)
    assert sys.stdout is before
    with contextlib.redirect_stdout(io.StringIO()):
        ff.fit(lambda x, a: a * (x - x[1]), X, Y, [1])
    streams[0].write("heard")
    assert capsys.readouterr().out == "heard"
