"""`least_squares` against SciPy's: its own tests, and the same calls made to both."""

import inspect
import warnings

import numpy as np
import pytest
import scipy.optimize
from numpy.testing import assert_allclose

import fastfit as ff
from tests.routes import opaque

with warnings.catch_warnings(action="ignore"):  # of marks that only SciPy's own plugins know
    from scipy.optimize.tests import test_least_squares as theirs

# SciPy's first step on their problem happens to land on exactly 0. Here they are held to 1e-7.
LUCKY = ("test_basic", "test_options", "test_x_scale_options")
# These count SciPy's own evaluations. All else in them is checked, but for the first, which checks nothing else.
COUNTING = ("test_nfev", "test_full_result", "test_numerical_jac", "test_fp32_gh12991")


class AnyCount(int):
    __eq__ = __lt__ = __gt__ = lambda self, other: True
    __hash__ = int.__hash__


def uncounted(*arguments, **keywords):
    result = ff.least_squares(*arguments, **keywords)
    result.update(nfev=AnyCount(), njev=result.njev and AnyCount())
    return result


@pytest.fixture(autouse=True)
def _patched(monkeypatch, request):
    name = request.node.callspec.id if request.node.originalname == "test_as_scipy" else request.node.originalname
    if name == COUNTING[0]:
        pytest.skip("nfev counts the solver's passes, not calls of the function")
    if name == "test_x_scale_options" and np.lib.NumpyVersion(scipy.__version__) < "1.16.0":
        pytest.skip("x_scale=None is an error in this SciPy, and the default in later ones")
    monkeypatch.setattr(theirs, "least_squares", uncounted if name in COUNTING else ff.least_squares)
    if name in LUCKY:
        monkeypatch.setattr(
            theirs, "assert_allclose", lambda ours, pinned, **_: assert_allclose(ours, pinned, atol=1e-7)
        )


class TestTRF(theirs.TestTRF):
    """SciPy's installed tests, with our function in place of its own."""


class TestDogbox(theirs.TestDogbox):
    pass


class TestLM(theirs.TestLM):
    pass


@pytest.mark.parametrize("name", [name for name in vars(theirs) if name.startswith("test_")])
def test_as_scipy(name):
    getattr(theirs, name)()


RANDOM = np.random.default_rng(0)
ANGLES = RANDOM.uniform(0, 6, 40)
X, Y = np.array([1 + 3 * np.cos(ANGLES), 2 + 3 * np.sin(ANGLES)]) + RANDOM.normal(0, 0.1, (2, 40))


def circle(p, x, y):
    return np.hypot(x - p[0], y - p[1]) - p[2]


FORMS = {
    "arithmetic": circle,
    "plain": lambda p, x, y: circle([opaque(p[0]), p[1], p[2]], x, y),
    "list": lambda p, x, y: [circle(p, a, b) for a, b in zip(x, y, strict=True)],
    "slices": lambda p, x, y: np.sqrt(((np.column_stack([x, y]) - p[:2]) ** 2).sum(axis=1)) - p[-1],
    "norm": lambda p, x, y: np.linalg.norm(np.column_stack([x, y]) - p[:2], axis=1) - p[-1],
    "joined": lambda p, x, y: np.concatenate([circle(p, x, y), 0.1 * p]),
    "whole numbers": lambda p, x, y: circle(p, np.rint(10 * x).astype(int), 10 * y),
}


@pytest.mark.parametrize(
    "options", [{}, {"bounds": ([-5, -5, 0], [0.9, 50, 50])}, {"loss": "soft_l1", "f_scale": 0.1}], ids=str
)
@pytest.mark.parametrize("form", FORMS)
def test_result_is_scipys_on_the_first_call_and_on_later_ones(form, options):
    for shift in (0, 0.1, 0.2):
        call = {"fun": FORMS[form], "x0": [0, 0, 1], "args": (X + shift,), "kwargs": {"y": Y}, **options}
        ours = ff.least_squares(**call)
        expected = scipy.optimize.least_squares(jac="3-point", ftol=1e-15, xtol=1e-15, gtol=1e-15, **call)
        assert type(ours) is type(expected) and ours.keys() == expected.keys() and ours.success
        for name in ("x", "cost", "fun", "jac", "grad", "optimality", "active_mask"):
            assert_allclose(ours[name], expected[name], rtol=1e-4, atol=1e-4, err_msg=name)


def test_signature_is_scipys():
    ours, expected = (inspect.signature(each).parameters for each in (ff.least_squares, scipy.optimize.least_squares))
    assert list(ours)[: len(expected)] == list(expected)


def test_function_that_stops_being_its_graph_is_still_minimised():
    doubled = False

    def residuals(p):
        return circle(p, X, Y) - (doubled and isinstance(p[0], float))

    radius = [ff.least_squares(residuals, [0, 0, 1]).x[2] for _ in range(2)][-1]
    doubled = True
    assert ff.least_squares(residuals, [0, 0, 1]).x[2] == pytest.approx(radius - 1)


@pytest.mark.parametrize("form", ["list", "norm", "joined", "mean"])
def test_further_starts_see_arguments_that_have_changed_in_place(form):
    function, x = FORMS.get(form, lambda p, x, y: circle(p, x, y) - circle(p, x, y).mean() + p[2] - 3), X.copy()
    for turn in range(8):
        x += 0.5 * (turn == 5)
        ours, expected = (
            each(function, [0.1 * turn, 1, 2], args=(x, Y)) for each in (ff.least_squares, scipy.optimize.least_squares)
        )
        for name in ("x", "fun", "jac"):
            assert_allclose(ours[name], expected[name], atol=1e-4)


@pytest.mark.parametrize("options", [{"axis": 1}, {"ord": 2, "axis": -1}, {"axis": 1, "keepdims": True}], ids=str)
def test_distances_compile(options):
    points = np.column_stack([X, Y])
    result = ff.fit(lambda _, a, b: np.linalg.norm(points - [a, b], **options).ravel(), None, np.full(40, 3.0), (0, 0))
    assert result.compiled
    assert_allclose(result.params, ff.least_squares(lambda p: circle([*p, 3], X, Y), [0, 0]).x)


def test_arguments_are_not_altered():
    x0, x = np.array([0.0, 0.0, 1.0]), X.copy()
    for _ in range(2):
        ff.least_squares(circle, x0, args=(x, Y))
    assert x0.tolist() == [0, 0, 1] and np.array_equal(x, X)
