"""The stand-ins for SciPy's solvers. To add one, add a row: how it is traced, and how it is called more tightly."""

from __future__ import annotations

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, NamedTuple

from . import ode_calls, quad_calls, root_calls, tightening
from .bodies import NoParameters
from .iteration import ACTIVE

# While a copy of the model is called on numbers to be compared with its graph: whether with every care.
CAREFUL: ContextVar[bool | None] = ContextVar("careful", default=None)


class SolverRules(NamedTuple):
    traced: Callable[..., Any]
    tight: Callable[..., Any]


# By the package and the name of SciPy's function.
SOLVERS: dict[tuple[str, str], SolverRules] = {
    ("integrate", "odeint"): SolverRules(ode_calls.odeint, tightening.odeint),
    ("integrate", "solve_ivp"): SolverRules(ode_calls.solve_ivp, tightening.solve_ivp),
    ("integrate", "ode"): SolverRules(ode_calls.Stepper, tightening.ode),
    ("integrate", "quad"): SolverRules(quad_calls.quad, tightening.quad),
    ("integrate", "dblquad"): SolverRules(quad_calls.dblquad, tightening.quad),
    ("integrate", "nquad"): SolverRules(quad_calls.nquad, tightening.nquad),
    ("integrate", "quad_vec"): SolverRules(quad_calls.quad_vec, tightening.quad),
    **{
        ("optimize", name): SolverRules(root_calls.bracketed, tightening.bracketed)
        for name in ("brentq", "brenth", "bisect", "ridder", "toms748")
    },
    ("optimize", "newton"): SolverRules(root_calls.newton, tightening.newton),
    ("optimize", "fsolve"): SolverRules(root_calls.fsolve, tightening.fsolve),
    ("optimize", "root"): SolverRules(root_calls.root, tightening.root),
    ("optimize", "root_scalar"): SolverRules(root_calls.root_scalar, tightening.by_xtol),
    ("optimize", "fixed_point"): SolverRules(root_calls.fixed_point, tightening.by_xtol),
}


def call_solver(rules: SolverRules, original: Callable[..., Any], *args: Any, **keywords: Any) -> Any:
    if (tape := ACTIVE.get()) is None:
        careful = CAREFUL.get()
        return original(*args, **keywords) if careful is None else rules.tight(original, careful, *args, **keywords)
    try:
        return rules.traced(tape, *args, **keywords)
    except NoParameters:
        token = ACTIVE.set(None)  # so that its function makes plain arrays
    try:
        return original(*tape.known(args), **dict(zip(keywords, tape.known([*keywords.values()]), strict=True)))
    finally:
        ACTIVE.reset(token)
