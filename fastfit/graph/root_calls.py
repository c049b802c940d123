"""SciPy's root finders. Each rule takes the tape, and then the arguments as the model passed them.

A kernel finds the root and the inverse of the Jacobian there, and both count as constants. The graph then takes one
step of Newton's method from that root. This changes its last digits at most, and the derivative of the step is that
of the implicit function.
"""

from __future__ import annotations

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np

from .bodies import as_entries, entries_of, trace_body
from .refusals import ONE_NUMBER
from .subgraphs import Method, Solved
from .traced_values import Field, Recorder

MOST_UNKNOWNS = 8  # of a system at one point. Its elimination is written out
TOO_MANY = f"it solves for more than {MOST_UNKNOWNS} unknowns together; solve for each point alone"


def _roots(
    tape: Recorder, method: Method, function: Callable[..., list[Any]], starts: list[Any], extent: Any = ()
) -> list[Any]:
    count = len(starts) if method is Method.NEWTON else 1
    subgraph = trace_body(tape, count, function, extent)
    subgraph.check_moves(tape)
    if len(subgraph.body.outputs) != count:
        tape.refuse(f"it solves {len(subgraph.body.outputs)} equations for {count} unknowns", final=True)
    results = [subgraph.apply(tape, Solved(method, subgraph.body, k), starts, extent) for k in range(count + count**2)]
    roots, residuals = results[:count], subgraph.replay(tape, results[:count], extent)
    for place, entry in enumerate(results[count:]):
        roots[place // count] = roots[place // count] - entry * residuals[place % count]
    return roots


def _with_args(function: Callable[..., Any], args: Any) -> Callable[[Any], Any]:
    return lambda unknown: function(unknown, *(args if type(args) is tuple else (args,)))


def _one_root(tape: Recorder, method: Method, function: Callable[[Any], Any], *starts: Any) -> Any:
    def outputs(unknown: Any) -> list[Any]:
        if type(value := function(unknown)) is Field and value.size > 1:
            tape.refuse(ONE_NUMBER)
        return list(entries_of(value))

    if Field in map(type, starts):
        tape.refuse(ONE_NUMBER)
    return _roots(tape, method, outputs, list(starts))[0]


def _at_each_point(tape: Recorder, function: Callable[[Any], Any], guess: Any) -> Any:
    guess = tape.lift(guess)
    return _roots(tape, Method.NEWTON, lambda unknown: [function(unknown)], [guess], guess.extent)[0]


def _system(tape: Recorder, function: Callable[[Any], Any], guess: Any) -> Any:
    """A long guess has an unknown for each point, with an equation of its own."""
    if (type(guess) is Field and tape.is_points(int(guess.size))) or np.size(guess) > MOST_UNKNOWNS:
        return _at_each_point(tape, function, guess) if tape.is_points(int(np.size(guess))) else tape.refuse(TOO_MANY)
    starts = list(entries_of(guess))
    return as_entries(_roots(tape, Method.NEWTON, lambda *each: list(entries_of(function(as_entries(each)))), starts))


def _report(root: Any) -> SimpleNamespace:
    """A root that is not found is NaN, and so needs no status of its own."""
    return SimpleNamespace(root=root, x=root, converged=True, success=True, status=1, flag="converged")


def bracketed(
    tape: Recorder, f: Any, a: Any, b: Any, args: Any = (), *steering: Any, full_output: bool = False, **options: Any
) -> Any:
    """``brentq`` and its kin. They raise if the function has one sign at both ends."""
    root, tape.raises = _one_root(tape, Method.BRACKETED, _with_args(f, args), a, b), True
    return (root, _report(root)) if full_output else root


def newton(
    tape: Recorder,
    func: Any,
    x0: Any,
    fprime: Any = None,
    args: Any = (),
    *steering: Any,
    full_output: bool = False,
    **options: Any,
) -> Any:
    function = _with_args(func, args)
    if np.size(x0) > 1:
        return tape.refuse(TOO_MANY) if full_output else _at_each_point(tape, function, x0)
    root = _one_root(tape, Method.NEWTON, function, *entries_of(x0))
    return (root, _report(root)) if full_output else root


def fixed_point(tape: Recorder, func: Any, x0: Any, args: Any = (), *steering: Any, **options: Any) -> Any:
    function = _with_args(func, args)
    return (_system if np.ndim(x0) else newton)(tape, lambda unknown: unknown - function(unknown), x0)


def root_scalar(
    tape: Recorder,
    f: Any,
    args: Any = (),
    method: Any = None,
    bracket: Any = None,
    fprime: Any = None,
    fprime2: Any = None,
    x0: Any = None,
    *steering: Any,
    **options: Any,
) -> SimpleNamespace:
    given = _with_args(f, args)
    function = (lambda unknown: given(unknown)[0]) if fprime is True or fprime2 is True else given
    if bracket is not None and method not in ("newton", "secant", "halley"):
        return _report(bracketed(tape, function, *bracket))
    return _report(newton(tape, function, x0))


def fsolve(
    tape: Recorder,
    func: Any,
    x0: Any,
    args: Any = (),
    fprime: Any = None,
    full_output: Any = 0,
    *steering: Any,
    **options: Any,
) -> Any:
    roots = _system(tape, _with_args(func, args), x0)
    return (roots, {}, 1, "The solution converged.") if full_output else roots


def root(
    tape: Recorder,
    fun: Any,
    x0: Any,
    args: Any = (),
    method: Any = "hybr",
    jac: Any = None,
    *steering: Any,
    **options: Any,
) -> SimpleNamespace:
    given = _with_args(fun, args)
    return _report(_system(tape, (lambda unknown: given(unknown)[0]) if jac is True else given, x0))
