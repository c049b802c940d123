"""A model run as plain Python, with the user's Jacobian or finite differences."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import Any

import numpy as np

from ..records.layouts import START, UNDETERMINED
from ..records.limits import DIRECT
from ..records.settings import EPSILON, Settings
from ..records.solution import FLOAT, Solution, started_at
from ..records.solver_state import Solver
from ..records.status import CONVERGED, MAX_ITERATIONS, STALLED
from .differences import Differences
from .roughness import Patience, in_errors, measure_roughness, table_in_noise
from .sound_bounds import TOLERABLE, sound_bounds

Run = Callable[[Settings, np.ndarray], Solution]  # the solver, from a start and its bounds

TOLERANCE = Settings().tolerance
ENOUGH = 1e-5  # standard errors: the most that differences may leave in a parameter
# The values may be rougher than their type shows, as are those of an ODE solver or of float32 arithmetic.
ROUGHNESS = (EPSILON, 1e-10, 1e-7)
SMOOTH = 100.0  # times the rounding: a measured noise below that is none
TANGENTS, AT_REST = 4, 0.1  # the most that are fitted in turn, and the move in standard errors that ends them
TANGENT_ERROR = 1e-6  # of their slopes, as the solver is told: with more it would take correlated ones for dependent


class ShapeMismatch(ValueError):
    """The model's value does not list the points of y."""


def fits_shape(value: tuple[int, ...], wanted: tuple[int, ...]) -> bool:
    """Whether a model's value lists the points of y one for one. Axes of length 1 do not count."""
    first, second = ([size for size in shape if size != 1] for shape in (value, wanted))
    return math.prod(value) == math.prod(wanted) and (first == second or len(first) < 2 or len(second) < 2)


def spread_over(value: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """A model's value as one number for each point of y."""
    if value.shape != shape and not fits_shape(value.shape, shape):
        try:
            value = np.broadcast_to(value, shape)
        except ValueError:
            raise ShapeMismatch(
                f"the model returns shape {value.shape} but y has shape {shape}; give one y for each value"
            ) from None
    return value.reshape(-1)


def call_model(function: Callable[..., Any], x: Any, params: Any) -> np.ndarray:
    """The model's value, as an array. It gets its own copy of x, which it is free to change."""
    if type(x) is tuple:
        x = tuple(row.copy() for row in x)
    return _as_numbers(function(x.copy() if type(x) is np.ndarray else x, *params))


def _as_numbers(value: Any) -> np.ndarray:
    if isinstance(value, np.ndarray) and hasattr(value, "mask"):  # NumPy's masked arrays, and astropy's
        value = np.where(value.mask, np.nan, np.asarray(getattr(value, "unmasked", value)))
    value = np.asarray(value)
    if value.dtype.kind == "c":
        raise TypeError("the model returns complex values, and y is real; pass a complex y, or return a real part")
    if value.dtype.kind not in "biuf":
        try:
            return np.array([float(item) for item in value.flat]).reshape(value.shape)
        except (TypeError, ValueError):
            raise TypeError(f"the model must return real numbers, not {value.flat[0]!r}") from None
    return value


@lru_cache(maxsize=256)
def _for_differences(settings: Settings, spare: int) -> Settings:
    """Each further digit costs a call for every parameter, so the default asks for fewer if there are spare points."""
    tolerance = min(TOLERANCE * max(spare, 1), ENOUGH)
    return settings._replace(tolerance=tolerance) if settings.tolerance == TOLERANCE else settings


@lru_cache(maxsize=256)
def _with_precision(settings: Settings, value_error: float, slope_error: float) -> Settings:
    return settings._replace(value_error=value_error, slope_error=slope_error)


@lru_cache(maxsize=256)
def _no_bounds(count: int) -> bytes:
    return np.repeat([-math.inf, math.inf], count).tobytes()


def restore_signs(call: Callable[[np.ndarray], np.ndarray], solution: Solution, bounds: np.ndarray) -> None:
    """Give parameters the sign of their start, alone or together, wherever the values stay the same."""
    params, variance = solution.params, solution.outcome.variance
    if min(map(operator.mul, params.tolist(), bounds[START].tolist())) >= 0:
        return
    turned = [
        [j]
        for j, (value, start, lower, upper) in enumerate(zip(params.tolist(), *bounds.tolist(), strict=True))
        # One that is consistent with zero has no sign to speak of.
        if value * start < 0 and lower <= -value <= upper and not value * value < 4 * solution.inverse[j, j] * variance
    ]
    if not turned:
        return
    values = call(params).copy()
    for group in [[j for (j,) in turned]] + turned * (len(turned) > 1):
        signs = np.ones(len(params))
        signs[group] = -1
        with suppress(ArithmeticError, ValueError):
            if (params * bounds[START])[group[0]] < 0 and np.array_equal(call(params * signs), values, True):
                params *= signs
                solution.inverse[:] *= np.outer(signs, signs)


class PythonEvaluator:
    """The `Evaluator` of a function that was not compiled."""

    compiled = None

    def __init__(
        self, function: Callable[..., Any], x: Any, shape: tuple[int, ...], jac: Callable[..., Any] | None
    ) -> None:
        self.function, self.x, self.shape, self.jac = function, x, shape, jac
        self.precision = EPSILON
        self._flat = (math.prod(shape),) if type(x) is np.ndarray else None

    def is_linear(self, free: int) -> bool:
        return False

    def _as_values(self, value: np.ndarray) -> np.ndarray:
        if value.dtype.kind == "f" and value.dtype.itemsize < 8:
            self.precision = float(np.finfo(value.dtype).eps) / 2
        return spread_over(value.astype(float, copy=False), self.shape)

    def _call(self, params: Any) -> np.ndarray:
        """The values, perhaps in a buffer that the model will use again."""
        return self._as_values(call_model(self.function, self.x, params))

    def _try(self, params: Any) -> np.ndarray:
        """At a point that the solver chose. If the model refuses it, it lies outside the model's domain."""
        try:
            if self._flat is None:
                return self._call(params)
            value = self.function(self.x.copy(), *params)
            usual = type(value) is np.ndarray and value.dtype is FLOAT and value.shape == self._flat
            return value if usual else self._as_values(_as_numbers(value))
        except ShapeMismatch:
            raise
        except (ArithmeticError, ValueError):
            return np.full(math.prod(self.shape), np.nan)

    def values(self, params: np.ndarray) -> np.ndarray:
        return self._call(params).copy()

    def session(self, table: np.ndarray, bounds: np.ndarray | None, used: np.ndarray | None) -> PythonSession:
        return PythonSession(self, table, bounds, used)


class PythonSession:
    """The `Session` of a plain function: forward differences, then more care if the outcome calls for it."""

    def __init__(self, model: PythonEvaluator, table: np.ndarray, bounds: Any, used: np.ndarray | None) -> None:
        self.model, self.table, self.bounds, self.used = model, table, bounds, used
        self.call = model._call if bounds is None else model._try
        self.differences: Differences | None = None
        self._known: np.ndarray | None = None  # the values for the next pass
        self._patience: Patience | None = None
        self._tangent: tuple[np.ndarray, np.ndarray] | None = None  # a point and its table, in place of the model
        self._visited: set[bytes] = set()

    def values(self, params: np.ndarray) -> np.ndarray:
        if self._tangent is not None:
            point, table = self._tangent
            return table[-1] + (params - point) @ table[:-1]
        known, self._known = self._known, None
        self._visited.add(params.tobytes())
        return self.call(params.flat) if known is None else known

    def _differ(self, bounds: np.ndarray, precision: float, central: bool) -> Differences:
        self.differences = self.differences or Differences(self.table, self.used)
        self.differences.begin(self.call, bounds, precision, central)
        return self.differences

    def slopes(self, params: np.ndarray) -> None:
        if self._tangent is not None:
            return np.copyto(self.table[:-1], self._tangent[1][:-1])
        if self.differences is not None:
            return self.differences.fill(params)
        model, table = self.model, self.table
        if model.jac is None:
            careful = self.bounds is None  # it is for a result, and not for a search to judge by
            bounds = np.array(np.broadcast_arrays(params, -math.inf, math.inf)) if careful else self.bounds
            return self._differ(bounds, model.precision, careful or model.precision > EPSILON).fill(bounds[START])
        slopes, shape = call_model(model.jac, model.x, params), table[:-1].T.shape
        if slopes.size != math.prod(shape) or (slopes.shape[-1] != shape[1] and shape[1] > 1):
            raise ValueError(f"jac returns shape {slopes.shape}; it must be (points, parameters) = {shape}")
        table[:-1] = slopes.reshape(shape).T

    def _first_run(self, settings: Settings, run: Run, guessing: bool) -> tuple[Solution, Settings]:
        model, bounds, self._visited = self.model, self.bounds, set()
        self._known = self.call(bounds[START].flat)  # which shows its precision
        if model.jac is None:
            differences = self._differ(bounds, model.precision, model.precision > EPSILON)
            settings = _for_differences(settings, min(len(self._known) - len(differences.free), 1000))
            if not (settings.method or differences.central):
                self._patience, differences.record.may_guess = Patience(len(self._known), settings.robust), guessing
        solution, self._patience = run(self._with_errors(settings), bounds), None
        return solution, settings

    def solve(self, settings: Settings, bounds: np.ndarray, run: Run) -> Solution:
        self.bounds, self.call = bounds, self.model._try
        solution, settings = self._first_run(settings, run, True)
        if self.differences is not None and self.differences.has_guessed_wrong():
            solution, settings = self._first_run(settings, run, False)
        # Digits that are lost toward a bound come first, since they would pass for noise in which to settle.
        sound = self._sound_bounds(solution)
        if sound is None and solution is not (solution := self._made_sure(solution, settings, run)):
            sound = self._sound_bounds(solution)
        if sound is not None:
            solution = self._made_sure(self._start_again(sound, settings, run), settings, run)
        if settings.with_errors and solution.outcome.status == CONVERGED and not (settings.ridge or settings.lasso):
            restore_signs(self.call, solution, bounds)
        return solution

    def _sound_bounds(self, solution: Solution) -> np.ndarray | None:
        if self.bounds.tobytes().endswith(_no_bounds(solution.count)):
            return None
        return sound_bounds(self.call, solution.params, self.bounds, self.model.precision)

    def _made_sure(self, solution: Solution, settings: Settings, run: Run) -> Solution:
        if not self._is_doubtful(solution):
            return solution
        self._check_repeatable(solution.params)
        if self.model.jac:
            return solution
        noise = self._noise_at(solution)
        settled = self._settle_in_noise(solution, noise, settings, run) if noise else None
        last = settled or self._go_on_carefully(solution, settings, run, noisy=bool(noise))
        if last.outcome.iterations > DIRECT:  # the later runs do not know how far it has come from the start
            last.outcome.origin |= solution.outcome.origin
        return last

    def _noise_at(self, solution: Solution) -> float:
        """The model's own, relative to its values, if the fit has stalled and there is any."""
        if solution.outcome.status != STALLED or self.differences is None:
            return 0.0
        noise, values = measure_roughness(self.call, solution, self.bounds), self.call(solution.params)
        return noise if noise > SMOOTH * self.differences.rounding_of(values) else 0.0

    def _settle_in_noise(self, solution: Solution, noise: float, settings: Settings, run: Run) -> Solution | None:
        """No step gets past the noise, so fit the model's tangent, taken over steps that are long enough for it.

        None unless such a fit stays within a standard error of the point at which its tangent was taken.
        """
        steps, settled = solution.outcome.iterations, None
        for turn in range(TANGENTS):
            point, table = solution.params, table_in_noise(self.call, solution, self.bounds, noise, self.used)
            solution = self._fit_tangent(point, table, settings, run)
            solution.outcome.iterations = steps + turn + 1
            if solution.outcome.status != CONVERGED or solution.outcome.flags & UNDETERMINED:
                break
            if (moved := in_errors(solution, point)) <= 1 and turn:  # the first only finds the axes
                settled = solution
            if moved < AT_REST and turn:
                break
        return settled

    def _fit_tangent(self, point: np.ndarray, table: np.ndarray, settings: Settings, run: Run) -> Solution:
        self._tangent, self._known = (point, table), None
        try:
            return run(_with_precision(settings, EPSILON, TANGENT_ERROR), started_at(point, self.bounds))
        finally:
            self._tangent = None

    def _start_again(self, bounds: np.ndarray, settings: Settings, run: Run) -> Solution:
        """From the same start, within bounds at which the values are noisy but usable."""
        self.bounds, self._known = bounds, None
        if self.model.jac is None:
            self._differ(bounds, max(self.model.precision, TOLERABLE), True)
        return run(self._with_errors(settings), bounds)

    def _with_errors(self, settings: Settings) -> Settings:
        differences = self.differences
        precision = self.model.precision if differences is None else differences.precision
        error = precision if differences is None else precision**0.5
        if differences is not None and differences.error:  # in whole powers of two, since settings are cached
            error = min(2.0 ** math.ceil(math.log2(differences.error)), 10 * error)
        return _with_precision(settings, precision, error)

    def _is_doubtful(self, solution: Solution) -> bool:
        outcome = solution.outcome
        if outcome.status != CONVERGED or self.differences is None:
            return outcome.status in (STALLED, MAX_ITERATIONS)
        if self.differences.central:
            return self.differences.error > 1e-3
        # A smooth fit ends with a step to a new point. One that ends where it was has run into noise.
        # A robust fit always ends with a pass for its errors, so it gives up early instead.
        if outcome.flags & UNDETERMINED or (solution.params.tobytes() in self._visited and not outcome.scale > 0):
            return True
        return self.differences.error**2 * max(1.0, outcome.inflation) > ENOUGH**2

    def _go_on_carefully(self, solution: Solution, settings: Settings, run: Run, noisy: bool = False) -> Solution:
        """Continue with central differences, for ever rougher values."""
        for precision in sorted({max(each, self.model.precision) for each in ROUGHNESS}):
            done, params = solution.outcome.iterations, solution.params
            if not self._is_doubtful(solution) or done >= settings.max_iterations:
                break
            bounds = started_at(params, self.bounds)
            differences = self._differ(bounds, precision, True)
            self.table[-1] = self._known = self.call(params).copy()
            differences.fill(params)
            if precision > self.model.precision and differences.blur > 1e-4:
                break  # under so much rounding, any point would pass for the minimum
            # An estimated scale can chase the roughness without end, so it must leave steps for a rougher try.
            share = 2 if solution.outcome.scale > 0 and precision < ROUGHNESS[-1] else 1
            left = settings._replace(max_iterations=-((done - settings.max_iterations) // share))
            self._patience = Patience(len(self._known), settings.robust) if noisy else None
            solution, self._patience = run(self._with_errors(left), bounds), None
            solution.outcome.iterations += done
        return solution

    def gives_up(self, solver: Solver) -> bool:
        return self._patience is not None and self._patience.is_spent(solver)

    def _check_repeatable(self, params: np.ndarray) -> None:
        first, second = (np.nan_to_num(self.call(params)) for _ in range(2))
        if abs(second - first).max() > 1e-9 * abs(first).max():
            raise ValueError(
                "the model gave different values for the same parameters: it draws random numbers or keeps "
                "state. Draw them once, outside the model"
            )
