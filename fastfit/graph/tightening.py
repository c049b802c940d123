"""SciPy's own solvers at tolerances so tight that they give the exact solution, for a graph to be compared with.

Each takes the original, whether to take every care, and then the arguments as the model passed them. None warns or
runs on without end: it raises `Unsolved`, or gives NaN at the one point that it fails at.
"""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable
from functools import cache
from itertools import count
from typing import Any

import numpy as np

Original = Callable[..., Any]
RELATIVE = 1e-10
ABSOLUTE = (1e-12, 1e-19)  # of the largest initial value: as a rule, and with every care
FEWEST_STEPS = 5000  # with every care, so that no short pulse is stepped over
MOST_SLOPES = 100_000  # some tenths of a second
BETWEEN_STEPS = 64  # times in each step of a solution that the model interpolates


class Unsolved(Exception):
    """The solver has failed, so the function says nothing at these parameters."""


@cache
def _signature(original: Original) -> inspect.Signature:
    return inspect.signature(original)


def _by_name(original: Original, args: Any, keywords: dict[str, Any]) -> dict[str, Any]:
    return dict(zip(_signature(original).parameters, args, strict=False)) | keywords


def _limited(function: Callable[..., Any]) -> Callable[..., Any]:
    calls = count()

    def slopes(*args: Any) -> Any:
        if next(calls) > MOST_SLOPES:
            raise Unsolved
        return function(*args)

    return slopes


def _limits(given: dict[str, Any], careful: bool, span: Any, longest: Any) -> tuple[Any, Any, float]:
    """``rtol``, ``atol`` and the longest step."""
    own = [math.inf if given.get(name) is None else given[name] for name in ("rtol", "atol")]
    floor = ABSOLUTE[careful] * (np.abs(given["y0"]).max() or 1.0)
    step = abs(span[-1] - span[0]) / FEWEST_STEPS if careful else math.inf
    return np.minimum(own[0], RELATIVE), np.minimum(own[1], floor), min(longest or math.inf, step or math.inf)


def odeint(original: Original, careful: bool, *args: Any, **keywords: Any) -> Any:
    given = _by_name(original, args, keywords)
    rtol, atol, longest = _limits(given, careful, np.asarray(given["t"], float), given.get("hmax"))
    tight = {"rtol": rtol, "atol": atol, "hmax": longest if longest < math.inf else 0.0, "mxstep": MOST_SLOPES}
    solution, report = original(**given | tight | {"func": _limited(given["func"]), "full_output": True})
    if "successful" not in report["message"] and np.ptp(given["t"]):
        raise Unsolved
    return (solution, report) if given.get("full_output") else solution


def solve_ivp(original: Original, careful: bool, *args: Any, **keywords: Any) -> Any:
    given = _by_name(original, args, keywords)
    kept = {name: given[name] for name in ("t_span", "y0", "t_eval", "events", "vectorized", "args") if name in given}
    rtol, atol, longest = _limits(given, careful, [*given["t_span"]], given.get("max_step"))
    own_steps = given.get("t_eval") is None
    tight = {
        "method": "DOP853" if np.iscomplexobj(given["y0"]) else "LSODA",
        "rtol": rtol,
        "atol": atol,
        "max_step": longest,
    }
    result = original(_limited(given["fun"]), dense_output=own_steps or given.get("dense_output"), **kept, **tight)
    if not result.success:
        raise Unsolved
    if own_steps and np.ptp(result.t):
        places = np.arange((len(result.t) - 1) * BETWEEN_STEPS + 1) / BETWEEN_STEPS
        result.t = np.interp(places, np.arange(len(result.t)), result.t)
        result.y = result.sol(result.t)
    return result


def ode(original: Any, careful: bool, f: Callable[..., Any], jac: Any = None) -> Any:
    class Tight(original):
        def set_integrator(self, name: str, **options: Any) -> Any:
            tight = {"rtol": RELATIVE, "atol": ABSOLUTE[careful], "nsteps": MOST_SLOPES}
            return super().set_integrator("lsoda", max_step=options.get("max_step", 0.0), **tight)

        def integrate(self, t: float) -> Any:
            state = super().integrate(t) if t != self.t else self.y
            if not self.successful():
                raise Unsolved
            return state

    return Tight(f).set_integrator("lsoda")


def quad(original: Original, careful: bool, *args: Any, **keywords: Any) -> Any:
    """Also for its kin, of which not all take a limit."""
    given, limited = _by_name(original, args, keywords), "limit" in _signature(original).parameters
    limit = {"limit": max(given.get("limit", 0), 5000 if careful else 200)} if limited else {}
    return original(**given | limit | {"epsabs": 1e-200, "epsrel": RELATIVE if careful else 1e-8})


def nquad(original: Original, careful: bool, *args: Any, **keywords: Any) -> Any:
    given, tight = _by_name(original, args, keywords), {"epsabs": 1e-200, "epsrel": RELATIVE if careful else 1e-8}
    options = given.get("opts") or {}
    tightened = [each if callable(each) else each | tight for each in options] if type(options) is list else None
    return original(**given | {"opts": tightened or options | tight})


def bracketed(original: Original, careful: bool, *args: Any, **keywords: Any) -> Any:
    return original(**_by_name(original, args, keywords) | {"xtol": 1e-30, "maxiter": 1000})


def newton(original: Original, careful: bool, *args: Any, **keywords: Any) -> Any:
    given = _by_name(original, args, keywords)
    tight = {"tol": 1e-30, "rtol": RELATIVE} if careful and not np.ndim(given["x0"]) else {"tol": 1e-10}
    try:
        return original(**given | tight | {"maxiter": 200, "disp": True})
    except RuntimeError:
        raise Unsolved from None


def fsolve(original: Original, careful: bool, *args: Any, **keywords: Any) -> Any:
    given = _by_name(original, args, keywords)
    roots, *report = original(**given | {"xtol": 1e-12 if careful else 1e-8, "full_output": True})
    roots = roots if report[1] == 1 else roots * math.nan
    return (roots, *report) if given.get("full_output") else roots


def root(original: Original, careful: bool, *args: Any, **keywords: Any) -> Any:
    result = original(**_by_name(original, args, keywords) | {"tol": 1e-12 if careful else 1e-8})
    result.x = result.x if result.success else result.x * math.nan
    return result


def by_xtol(original: Original, careful: bool, *args: Any, **keywords: Any) -> Any:
    """``root_scalar`` or ``fixed_point``."""
    return original(**_by_name(original, args, keywords) | {"xtol": 1e-30 if careful else 1e-11, "maxiter": 1000})
