"""Derivatives and sign symmetries of random expressions, and the traps of exact derivatives."""

import itertools
from types import SimpleNamespace

import mpmath
import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import special

from fastfit.backends.binding import source_of
from fastfit.evaluate.program import program_for
from fastfit.evaluate.source import FITTED
from fastfit.graph.symmetry import sign_symmetries
from fastfit.graph.trace import trace
from fastfit.records.settings import Settings

X, PARAMS = np.array([-1.3, -0.41, 0.23, 0.87, 1.9]), np.array([0.71, -1.19, 1.57])
SMOOTH = "exp expm1 sin cos tan sinh cosh tanh arctan arcsinh erf erfc".split()  # noqa: SIM905
# Each is kept inside its domain.
UNARY = [
    *(f"m.{name}({{}})" for name in SMOOTH),
    *(f"m.{name}(1.5 + {{}}**2)" for name in ("log", "log1p", "log10", "sqrt", "cbrt", "arccosh")),
    *(f"m.{name}(2.3*m.sin({{}}) + 0.1)" for name in ("gamma", "gammaln")),
    *(f"m.{name}(m.sin({{}})/2)" for name in ("arcsin", "arccos", "arctanh")),
    *("-{}", "abs({})", "{}**2", "{}**3", "(1 + {}**2)**-2", "2.5**{}", "m.j0({})", "m.j1({})", "m.expit({})"),
]
BINARY = [
    *("{} + {}", "{} - {}", "{} * {}", "{} / (0.5 + {}**2)", "(0.5 + {}**2)**{}", "m.hypot({}, 2 + {}**2)"),
    *("m.arctan2({}, 1 + {}**2)", "m.maximum({}, 0.013 + {})", "m.minimum({}, 0.013 + {})", "m.where(x < a, {}, {})"),
]
NUMPY = SimpleNamespace(
    **vars(np), **{name: getattr(special, name) for name in ("erf", "erfc", "j0", "j1", "expit", "gamma", "gammaln")}
)
EXACT = SimpleNamespace(
    **vars(mpmath),
    **{"arc" + name: getattr(mpmath, "a" + name) for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")},
    gammaln=lambda x: mpmath.log(abs(mpmath.gamma(x))),
    angle=mpmath.arg,
    maximum=max,
    minimum=min,
    expit=mpmath.sigmoid,
    where=lambda test, a, b: a if test else b,
)


def expressions(unary, binary, leaves):
    def grow(parts):
        forms = st.tuples(st.sampled_from(unary), parts) | st.tuples(st.sampled_from(binary), parts, parts)
        return forms.map(lambda form: "(" + form[0].format(*form[1:]) + ")")

    return st.recursive(st.sampled_from(["a", "b", "c", "x", "(a*x)", "(x - b)", "(x/c)"]), grow, max_leaves=leaves)


def function_of(text, library=NUMPY):
    return eval(f"lambda x, a, b, c: {text}", {"m": library})


def compiled_table(model, x, params):
    source = source_of(trace(model, x, len(params), True), x.shape, [np.zeros(len(x)), None, None])
    return source.table(Settings(), np.array(params, float), True)


def check_against_mpmath(text):
    table, exact = compiled_table(function_of(text), X, PARAMS), function_of(text, EXACT)
    with mpmath.workdps(40):
        for x, column in zip(map(mpmath.mpf, X), table.T, strict=True):
            orders = [*np.eye(3, dtype=int).tolist(), [0, 0, 0]]
            true = [float(mpmath.diff(lambda *p, x=x: exact(x, *p), PARAMS.tolist(), order)) for order in orders]
            assert_allclose(column[[0, 1, 2, FITTED]], true, rtol=1e-9, atol=1e-11 * (1 + max(map(abs, true))))


@pytest.mark.parametrize("first", range(0, len(UNARY + BINARY), 5))
def test_each_operation_has_its_derivative(first):
    check_against_mpmath(" + ".join(form.format("(a*x)", "(b + c*x)") for form in (UNARY + BINARY)[first : first + 5]))


@settings(derandomize=True, deadline=None, max_examples=60)
@given(expressions(UNARY, BINARY, 8))
def test_random_graph_has_exact_derivatives(text):
    with np.errstate(all="ignore"):
        values, moved = (function_of(text)(X, *PARAMS * factor) for factor in (1, 1 + 1e-9))
        assume(np.all(abs(values - moved) < 1e-5) and np.all(abs(values) < 1e4))
    check_against_mpmath(text)


COMPLEX_UNARY = [
    *(f"m.{name}({{}})" for name in ("exp", "log", "sqrt", "sin", "cos", "sinh", "cosh", "tanh", "conj")),
    *("-{}", "{}**2", "{}**-3", "{}**0.5", "{}**1.7", "{}**c", "2.5**{}", "(0.1 + c)**{}", "1j*{}", "1/{}", "{}/2j"),
    *("abs({}) + 0.3j", "m.angle({}) + 1j*x", "{}.real*(0.2 + 1j)", "{}.imag - 1j*a"),
]
COMPLEX_BINARY = ["{} + {}", "{} - {}", "{} * {}", "{} / {}", "{}**{}", "m.where(x < a, {}, {})"]


@pytest.mark.parametrize("form", COMPLEX_UNARY + COMPLEX_BINARY)
def test_complex_operation_has_its_derivative(form):
    pairs = [("(a*x + 1j*b)", "(c - 0.5j*x)"), ("(1j*a*x)", "(b*2j)"), ("(b + 1j*c)", "x"), ("(x + 0.4j)", "(1 - 1j)")]
    total = " + ".join(f"({form.format(*pair)})" for pair in pairs)
    check_against_mpmath(f"(({total})*(0.6 + 0.8j)).real")


def symmetries(text):
    return sign_symmetries(program_for(trace(function_of(text), X, 3, True).recipe).nodes)


@settings(derandomize=True, deadline=None, max_examples=400)
@given(expressions([*UNARY, "m.cbrt({})", "m.rint({})", "m.floor({})"], [*BINARY, "{} / {}", "m.hypot({}, {})"], 6))
def test_claimed_symmetry_leaves_the_values_unchanged(text):
    model = function_of(text)
    for mask in symmetries(text):
        with np.errstate(all="ignore"):
            assert_allclose(model(X, *np.where(mask >> np.arange(3) & 1, -PARAMS, PARAMS)), model(X, *PARAMS), 1e-12)


@pytest.mark.parametrize(
    ("text", "groups"),
    [
        ("a*m.exp(-((x - b)/c)**2)", {"c"}),
        ("a/c*m.exp(-((x - b)/c)**2)", {"ac"}),
        ("a*m.sin(b*x + c)", {"abc"}),
        ("a*m.cos(b*x) + c", {"b"}),
        ("a*b*c*x", {"ab", "ac", "bc"}),
        ("a*m.exp(-b*x) + c", set()),
    ],
)
def test_known_symmetries_are_all_found(text, groups):
    masks = {0}
    for basis in symmetries(text):
        masks |= {mask ^ basis for mask in masks}
    assert {"".join(itertools.compress("abc", mask >> np.arange(3) & 1)) for mask in masks - {0}} == groups


@pytest.mark.parametrize(
    ("model", "value", "slopes"),
    [
        (lambda x, a, b: a * x**b, 0, (0, 0)),
        (lambda x, a, b: b + 1 / (1 + (a / x) ** b), 0.5, (0, 1)),
        (lambda x, a, b: b / (1 + np.exp(a * (x + 1000))) + a, 2, (1, 0)),
        (lambda x, a, b: np.sqrt(np.maximum(x - a, 0)) + a * b, 1, (0.5, 2)),
        (lambda x, a, b: np.where(x > a, np.log(x - a) * b, a * b), 1, (0.5, 2)),
    ],
    ids=["power", "dose", "overflow", "root", "unused branch"],
)
def test_singular_point_takes_the_limit(model, value, slopes):
    assert compiled_table(model, np.zeros(2), (2, 0.5))[[FITTED, 0, 1], 0].tolist() == [value, *slopes]
