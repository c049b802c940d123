"""A pure formula is not traced for each fit, yet every change to what it reads is seen."""

import types

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastfit as ff
from fastfit.graph.purity import Formula
from fastfit.solve.quick import shortcut
from tests.routes import X

Y = 6 * np.exp(-X)
# Each model has the factor 2, and after its change 3.
CHANGES = {
    "a global": ("k = 2.0", "k", "k = 3.0"),
    "an item": ("k = [2.0]", "k[0]", "k[0] = 3.0"),
    "a list in a tuple": ("k = ([2.0],)", "k[0][0]", "k[0][0] = 3.0"),
    "a tuple": ("k = (2.0,)", "k[0]", "k = (3.0,)"),
    "an attribute": ("k = types.SimpleNamespace(v=2.0)", "k.v", "k.v = 3.0"),
    "a class": ("class k: v = 2.0", "k.v", "k.v = 3.0"),
    "a module": ("k = types.ModuleType('k'); k.v = 2.0", "k.v", "k.v = 3.0"),
    "a module's getter": ("v = [2.0]; k = types.ModuleType('k'); k.__getattr__ = lambda _: v[0]", "k.w", "v[0] = 3.0"),
    "an array": ("k = np.array([2.0])", "k[0]", "k[0] = 3.0"),
    "a helper": ("k = lambda: 2.0", "k()", "k = lambda: 3.0"),
    "a helper's global": ("v = 2.0; k = lambda: v", "k()", "v = 3.0"),
    "a helper's code": ("k = lambda: 2.0", "k()", "k.__code__ = (lambda: 3.0).__code__"),
    "a helper's default": ("k = lambda v=2.0: v", "k()", "k.__defaults__ = (3.0,)"),
    "a helper's keyword": ("k = lambda *, v=2.0: v", "k()", "k.__kwdefaults__['v'] = 3.0"),
    "a helper's attribute": ("k = lambda: 0; k.v = 2.0", "k.v", "k.v = 3.0"),
    "a helper's closure": ("k = (lambda v: lambda: v)(2.0)", "k()", "k.__closure__[0].cell_contents = 3.0"),
    "a shadowed builtin": ("", "abs(-2.0)", "abs = lambda v: 3.0"),
    "a global in a comprehension": ("k = 2.0", "sum([k for _ in range(1)])", "k = 3.0"),
    "a name in a text": ("k = 2.0", "globals()['k']", "k = 3.0"),
    "a function's namespace": ("v = 2.0; k = lambda: 0", "k.__globals__['v']", "v = 3.0"),
    "a ufunc of Python": ("v = [2.0]; k = np.frompyfunc(v.__getitem__, 1, 1)", "k(0)", "v[0] = 3.0"),
    "a bound method": ("v = {0: 2.0}; k = v.get", "k(0)", "v[0] = 3.0"),
}


def fitted_often(model):
    """By the quick way and by the general one."""
    return [ff.fit(model, X, y, (1.0, 0.8))["a"] for _ in range(10) for y in (Y, np.ma.array(Y, mask=X[1] == X))]


@pytest.mark.parametrize("name", CHANGES)
def test_a_change_is_seen_at_once(name):
    before, factor, change = CHANGES[name]
    space = {"np": np, "types": types}
    exec(f"{before}\nmodel = lambda x, a, b: {factor} * a * np.exp(-b * x)", space)
    assert_allclose(fitted_often(space["model"]), 3)
    exec(change, space)
    assert_allclose(fitted_often(space["model"]), 2)


def test_functions_of_one_code_keep_their_own_numbers():
    def with_closure(k):
        return lambda x, a, b: k * a * np.exp(-b * x)

    def with_default(k):
        return lambda x, a, b, k=k: k * a * np.exp(-b * x)

    for make in (with_closure, with_default):
        for k in (2.0, 3.0, 2.0):
            assert_allclose(fitted_often(make(k)), 6 / k)


def imports(x, a):
    from random import random

    return a * x + random()


@pytest.mark.parametrize("model", [imports, lambda x, a: a * x + np.random.default_rng().random()])
def test_chance_is_no_formula(model):
    model(X, 1.0)  # a proof always follows a trace, by which NumPy has loaded the submodules that it uses
    assert not Formula(model).is_pure


@pytest.mark.parametrize("model", [lambda x, a, b: a * np.exp(-b * x), lambda x, a, b: ff.models.decay(x, a, b, 0)])
def test_a_formula_is_not_traced_again(monkeypatch, model):
    first = fitted_often(model)[-1]
    monkeypatch.setattr(shortcut, "run", None)
    assert fitted_often(model)[-1] == first
