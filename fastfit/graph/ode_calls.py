"""``odeint``, ``solve_ivp`` and ``ode``. Each rule takes the tape, and then the arguments as the model passed them.

Options that only steer SciPy's own method, such as a Jacobian, have no bearing on the exact solution.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from .bodies import NoParameters, as_entries, entries_of
from .complex_values import COMPLEX_TYPES
from .grids import tape_in
from .initial_values import InitialValueProblem
from .own_steps import OwnSteps
from .refusals import NEEDS_STAGES
from .traced_values import Field, Recorder, Scalar

ODEINT_TOLERANCE = 1.49012e-8
REACHED_THE_END = "The solver successfully reached the end of the integration interval."
EVENTS = "it integrates with events; write a switch as an `if` in the equations, or integrate from one dose to the next"
UNORDERED = "it asks for a solution at times that are out of order, or outside their span; sort them"


def _as_times(tape: Recorder, times: Any) -> Any:
    """One or two as a list, and more as an array."""
    if type(tape.gathered(times)) is Field and not tape.couples and tape.loop is None and not tape.sums:
        tape.refuse(NEEDS_STAGES)
    times = np.asarray(times, float) if tape_in(times) is None else times
    if np.ndim(times) != 1 or not len(times):
        tape.refuse("it asks for a solution at times that are no vector", final=True)
    if len(times) <= 2:
        return list(entries_of(times))
    return times if type(times) is np.ndarray or not tape.couples else tape.lift(times)


def _check_order(tape: Recorder, start: Any, times: Any, end: Any) -> None:
    """SciPy would raise, or go back on its steps. Times that depend on a parameter are left to the kernel."""
    if tape.is_known((start, times, end)):
        steps = np.diff(np.hstack(tape.known([start, times, end])))
        if (steps < 0).any() and (steps > 0).any():
            tape.refuse(UNORDERED, final=True)


def odeint(
    tape: Recorder,
    func: Callable[..., Any],
    y0: Any,
    t: Any,
    args: tuple[Any, ...] = (),
    Dfun: Any = None,
    col_deriv: Any = 0,
    full_output: Any = 0,
    *,
    rtol: Any = None,
    atol: Any = None,
    hmax: Any = 0.0,
    tfirst: bool = False,
    **steering: Any,
) -> Any:
    times = _as_times(tape, t)
    start, end = times[0], times[-1]
    _check_order(tape, start, times, end)

    def slopes(time: Any, state: Any) -> Any:
        return func(time, state, *args) if tfirst else func(state, time, *args)

    relative, absolute = (ODEINT_TOLERANCE if each is None else each for each in (rtol, atol))
    solution = InitialValueProblem(tape, slopes, y0, (start, end), relative, hmax, absolute).at_times(times)
    return (solution, {"message": "Integration successful."}) if full_output else solution


def _parts(values: Any) -> list[Any]:
    """Complex states as real ones. Each stays beside its other part, so that a banded Jacobian keeps its band."""
    return [part for each in entries_of(values) for part in (each.real, each.imag)]


def _joined(parts: Any) -> Any:
    return parts[::2] + 1j * parts[1::2]


def _by_parts(slopes: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    return lambda time, parts: _parts(
        slopes(time, as_entries([a + 1j * b for a, b in zip(*parts.reshape(-1, 2).T, strict=True)]))
    )


class Integrated:
    """Stands in for the result of ``solve_ivp``. One that fails has NaN, and so needs no status of its own."""

    success, status, message, t_events, y_events = True, 0, REACHED_THE_END, None, None

    def __init__(self, problem: InitialValueProblem, end: Any, times: Any, is_dense: bool, is_complex: bool) -> None:
        self._problem, self._end, self._times, self._is_complex = problem, end, times, is_complex
        self.sol = self._at if is_dense else None

    def __getitem__(self, name: str) -> Any:
        return getattr(self, name)

    def _at(self, times: Any) -> Any:
        """A row for each state, at any times in the span."""
        return _joined(self._real_at(times)) if self._is_complex else self._real_at(times)

    def _real_at(self, times: Any) -> Any:
        problem, tape = self._problem, self._problem.tape
        if type(times) is Scalar or not np.ndim(times):
            return problem.at_times([times])[0]
        if not tape.is_known(times := _as_times(tape, times)) or type(times) is list:
            return problem.at_times(times).T
        distinct, places = np.unique(tape.known(times) * problem.direction, return_inverse=True)
        _check_order(tape, problem.start, distinct * problem.direction, self._end)
        return problem.at_times(distinct * problem.direction).T[:, places]

    @cached_property
    def t(self) -> Any:
        if self._times is None:
            return OwnSteps(self._problem.tape, lambda times: times, (self._problem.start, self._end), ())
        return np.array(self._times) if tape_in(self._times) is None else self._times

    @cached_property
    def y(self) -> Any:
        problem = self._problem
        if self._times is None:
            return OwnSteps(problem.tape, self._at, (problem.start, self._end), (problem.states >> self._is_complex,))
        rows = problem.at_times(self._times).T
        return _joined(rows) if self._is_complex else rows


def solve_ivp(
    tape: Recorder,
    fun: Callable[..., Any],
    t_span: Any,
    y0: Any,
    method: Any = "RK45",
    t_eval: Any = None,
    dense_output: bool = False,
    events: Any = None,
    vectorized: bool = False,
    args: Any = None,
    *,
    rtol: Any = 1e-3,
    atol: Any = 1e-6,
    max_step: Any = math.inf,
    **steering: Any,
) -> Integrated:
    if events is not None:
        tape.refuse(EVENTS, final=True)
    (start, end), times = t_span, None if t_eval is None else _as_times(tape, t_eval)
    _check_order(tape, start, [] if times is None else times, end)

    def slopes(time: Any, state: Any) -> Any:
        return fun(time, state[:, None] if vectorized else state, *(() if args is None else args))

    if is_complex := any(type(each) in COMPLEX_TYPES for each in entries_of(y0)):
        problem = InitialValueProblem(tape, _by_parts(slopes), _parts(y0), (start, end), rtol, max_step, np.min(atol))
    else:
        problem = InitialValueProblem(tape, slopes, y0, (start, end), rtol, max_step, atol)
    if times is None and not dense_output:
        problem.subgraph.check_moves(tape, [start, end])
    result = Integrated(problem, end, times, dense_output, is_complex)
    if times is not None:
        result.y  # noqa: B018  # now, while SciPy can still be asked if no parameter is in it
    return result


class Stepper:
    """Stands in for an ``ode``, which the model takes from one time to the next."""

    def __init__(self, tape: Recorder, f: Callable[..., Any], jac: Any = None) -> None:
        self._tape, self._limits = tape, (ODEINT_TOLERANCE, 0.0, ODEINT_TOLERANCE)
        self.f, self.f_params = f, tuple[Any, ...]()

    def set_integrator(
        self,
        name: str,
        rtol: Any = ODEINT_TOLERANCE,
        atol: Any = ODEINT_TOLERANCE,
        max_step: Any = 0.0,
        **steering: Any,
    ) -> Stepper:
        self._limits = rtol, max_step, atol
        return self

    def set_initial_value(self, y: Any, t: Any = 0.0) -> Stepper:
        self.y, self.t = as_entries(list(entries_of(y))), t
        return self

    def set_f_params(self, *args: Any) -> Stepper:
        self.f_params = args
        return self

    def set_jac_params(self, *args: Any) -> Stepper:
        return self

    def successful(self) -> bool:
        return True

    def integrate(self, t: Any) -> Any:
        def slopes(time: Any, state: Any) -> Any:
            return self.f(time, state, *self.f_params)

        problem = InitialValueProblem(self._tape, slopes, self.y, (self.t, t), *self._limits)
        try:
            return self.set_initial_value(problem.at_time(t), t).y
        except NoParameters:
            return self._tape.refuse("it steps an `ode` that holds no parameter; do that outside the model")
