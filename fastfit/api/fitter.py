"""`Fitter`."""

from __future__ import annotations

import copy
import pickle
import threading
from array import array
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ..backends.fidelity import NEVER_BEGAN, untraced
from ..backends.plan import Prepared, PreparedOnX
from ..graph.refusals import Untraceable
from ..graph.trace import Trace
from ..inference.estimate import Estimate
from ..kernels.entries import address, entry
from ..problem.complex_parts import COMPLEX
from ..problem.definition import Problem, start_at_zero
from ..problem.named_columns import Table, take_columns
from ..problem.options import Options, read_options
from ..problem.parameters import Parameters, parameter_names, takes_table
from ..problem.pipeline import adapt, read_start
from ..problem.ties import named_for_ties
from ..records.layouts import LOWER, START
from ..records.solution import FLOAT
from ..records.status import CONVERGED, INVALID_ARRAYS
from ..report.console import printable
from ..results.result import Result
from ..solve.fits import Fit
from ..solve.in_python import solve_in_python
from ..solve.policy import solve
from ..solve.quick.complex_shortcut import fit_complex_quickly
from ..solve.quick.routes import Route
from ..solve.quick.shortcut import fit_quickly
from .calls import deliver, read_call

ABSENT = (0, -1, 0)
_compiling = threading.RLock()  # so that no plan is replaced, whose address compiled code may hold
BY_PARAMETER = ("bounds", "fixed", "penalize", "tied", "priors")  # options that the caller may go on to change


class Fitter:
    """A fit that is traced, compiled and checked once, to be repeated in a loop.

    Values that the model captures are copied now. For a constant that changes from step to step,
    make it a ``fixed`` parameter: `solve` reads it from ``params`` on every call.

    Parameters
    ----------
    model, p0, **options
        As for `fit`. The data and their ``sigma`` come with each call.

    Examples
    --------
    >>> import numpy as np, fastfit as ff
    >>> fitter = ff.Fitter(lambda x, a, k: a * np.exp(-k * x), (1, 1))
    >>> x, params = np.arange(5.0), np.array([1.0, 1.0])
    >>> fitter.solve(x, 3 * np.exp(-x / 2), params), params.round(6)
    (0, array([3. , 0.5]))
    """

    def __init__(self, model: Callable[..., Any], p0: Any = None, **options: Any) -> None:
        owned = copy.deepcopy({name: options[name] for name in BY_PARAMETER if name in options})
        if owned.get("tied"):
            owned["tied"] = _as_they_are_now(owned["tied"])
        self._prepare(named_for_ties(model, p0, options.get("tied")), copy.deepcopy(p0), options | owned, None)

    def _prepare(self, model: Any, p0: Any, options: dict[str, Any], traced: Trace | None) -> None:
        self.model, self.p0, self.options = model, p0, options
        for name, mend in (("sigma", "pass it to .fit or .solve"), ("sigma_x", "call ff.fit")):
            if options.pop(name, None) is not None:
                raise ValueError(f"{name} belongs to the data, which a Fitter does not hold; {mend}")
        self._prepared: Prepared | None = None
        self._route: Route | None = None
        self._first_data: tuple[Any, ...] | None = ()  # what a model that needs its x is compiled on; None if too late
        self._names: tuple[str, ...] = ()
        if takes_table(model) and (p0 is None or isinstance(p0, Mapping)):
            self._read_options(model, ("",), penalize=None, priors=None)
            self._reason = "models.linear needs a p0 to tell it the number of columns"
            return
        if takes_table(model):
            model = adapt(model, np.empty((1, len(p0) - model.has_intercept)))[0]
        model, parameters = read_start(model, p0, dict(options), None)
        self._model, self._names, self._bounds = model, parameters.names, parameters.bounds()
        self._options, self._free = self._read_options(model, parameters.names), parameters.free
        starts = enumerate(zip(parameters.names, parameters.rows[0], strict=True))
        self._given = {name: value for index, (name, value) in starts if index not in parameters.missing}
        try:
            self._prepared = Prepared(model, self._bounds, parameters.free, self._options, traced)
        except Untraceable as refusal:
            self._reason = str(refusal)
        else:
            self._solve, self._reason = entry("solve_in_place"), ""
            self._open_route(self._prepared.traced, parameters)

    def _read_options(self, model: Any, names: tuple[str, ...], **changes: Any) -> Options:
        options = {name: value for name, value in self.options.items() if name not in ("bounds", "fixed")}
        choices = read_options(options | changes, model, names)
        if choices.validated or choices.progress:
            raise ValueError("a Fitter repeats one fit, without 'cv' or progress; choose the penalty once with ff.fit")
        return choices

    def _open_route(self, traced: Trace, parameters: Parameters) -> None:
        if traced.portable and not (traced.stacked or self._options.ties or self._options.settings.priors):
            route = self._route = Route(traced.recipe, len(traced.constants), self._options, parameters.free)
            self._rest = (*self._bounds[LOWER:].ravel().tolist(), *traced.constants)
            self._missing = parameters.missing * route.needs_start
            start_at_zero(bounds := self._bounds.copy(), () if self._missing else parameters.missing)
            self._numbers = route.pack(*bounds[START], *self._rest)
            self._takes_start = parameters.free == (1 << len(self._names)) - 1

    def _see(self, x: Any, y: Any) -> None:
        """Keep a copy of the first x that is float64 arrays, as compiled code would pass it."""
        if self._prepared is not None or self._first_data != () or not self._names or type(y) is not np.ndarray:
            return
        rows = x if type(x) is tuple else (x,)
        if all(type(row) is np.ndarray and row.dtype == FLOAT and row.shape == rows[0].shape for row in rows):
            stacked = type(x) is tuple or (x.ndim > 1 and x.shape != y.shape)
            self._first_data = (tuple(np.array(x)) if stacked else x.copy(), y.shape)

    def _for_compiled_code(self) -> Prepared | None:
        with _compiling:
            if self._prepared is None and self._first_data:
                data, self._first_data = self._first_data, None
                try:
                    self._prepared = PreparedOnX(self._model, self._bounds, self._free, self._options, *data)
                    self._reason = ""
                except Untraceable as refusal:
                    self._reason = str(refusal)
        return self._prepared

    def __getstate__(self) -> bytes:
        import cloudpickle  # the model may be a lambda

        return bytes(cloudpickle.dumps((self.model, self.p0, self.options, self._prepared and self._prepared.traced)))

    def __setstate__(self, state: bytes) -> None:
        self._prepare(*pickle.loads(state))  # with the values that it captured, whatever they are in this process

    def __repr__(self) -> str:
        name = getattr(self.model, "__name__", type(self.model).__name__)
        state = f"not compiled because {self._reason}" if self._reason else "compiled"
        return printable(f"<Fitter of {name}, {state}>")

    @property
    def compiled(self) -> bool:
        """Whether `solve` works inside ``@njit``. A model that needs its x compiles once a fit has shown it that."""
        return self._for_compiled_code() is not None

    @property
    def names(self) -> tuple[str, ...]:
        """The order of ``params``. It is empty for `models.linear` without a ``p0``, whose columns decide it."""
        return self._names

    @property
    def _numba_type_(self) -> Any:
        from ..compiler.fitter_type import numba_type_of

        if (prepared := self._prepared or self._for_compiled_code()) is None:
            unseen = self._first_data == () and self._names
            advice = ". If the model needs its x, first call .fit or .solve with that, from Python" if unseen else ""
            raise TypeError(f"this Fitter cannot be used in compiled code, because {self._reason}{advice}")
        return numba_type_of(prepared.traced.recipe, prepared.traced.stacked, prepared.record.transposed)

    def fit(self, x: Any, y: Any, p0: Any = None, sigma: Any = None, *, data: Any = None) -> Result:
        """The `Result` for these data, from ``p0`` or else from the Fitter's own start. ``data`` is as for `fit`."""
        if data is not None:
            errors = {"sigma": sigma}
            x, y = take_columns(Table(data), self.model, x, y, self.p0, errors)
            sigma = errors["sigma"]
        route = self._route
        if route is not None and self._prepared.trusted:  # type: ignore[union-attr]
            numbers = self._numbers if p0 is None else self._takes_start and route.packed(p0, self._rest)
            if numbers and (
                quick := route.fit(self._model, self._names, x, y, sigma, numbers, self._missing * (p0 is None))
            ):
                return Result(Estimate(quick)) if quick.stands else deliver(quick)
        options = self.options | {"sigma": sigma}
        fit = None if isinstance(p0, Mapping) else self._fit_as_fit_does(x, y, self.p0 if p0 is None else p0, options)
        fit = fit or solve(self._read(x, y, p0, options))
        result = Result(Estimate(fit)) if fit.stands else deliver(fit)
        self._see(x, y)
        return result

    def _fit_as_fit_does(self, x: Any, y: Any, p0: Any, options: dict[str, Any]) -> Fit | None:
        """Quickly, where the Fitter has no graph of its own that would serve."""
        if getattr(y, "dtype", None) is COMPLEX:
            return fit_complex_quickly(self.model, x, y, p0, options)
        return fit_quickly(self.model, x, y, p0, options) if self._prepared is None else None

    def _read(self, x: Any, y: Any, p0: Any, options: dict[str, Any]) -> Problem:
        if isinstance(p0, Mapping) and self._names:
            p0 = dict(zip(self._names_for(x), map(self._given.get, self._names), strict=True)) | dict(p0)
        prepared = self._prepared if options.get("tied") is self.options.get("tied") else None  # they are in its graph
        return read_call(self.model, x, y, self.p0 if p0 is None else p0, options, prepared)

    def _names_for(self, x: Any) -> tuple[str, ...]:
        """The names, which under `models.linear` are those of a DataFrame's columns."""
        return parameter_names(adapt(self.model, x)[0], len(self._names))

    def solve(self, x: Any, y: Any, params: Any, sigma: Any = None, cov: Any = None, stats: Any = None) -> int:
        """Fit from ``params``, write the solution over them, and return the `Status` code: 0 on success.

        It works the same inside ``@njit`` and ``prange``. It starts no threads and never raises on
        data, and a failure leaves ``params`` unchanged. All arrays are float64.

        Parameters
        ----------
        x : ndarray or tuple of ndarray
        y, params : ndarray
        sigma : float or ndarray, optional
        cov : ndarray, optional
            ``(p, p)``. Receives the covariance, or NaN on failure.
        stats : ndarray, optional
            Receives ``(chi2, dof, iterations)``.
        """
        prepared = self._prepared
        if type(sigma) in (float, int, np.float64):
            sigma = np.array([sigma], float)
        words: tuple[int, ...] = _span(y, "y") + (ABSENT if sigma is None else _span(sigma, "sigma"))
        words += _span(params, "params", True)
        words += ABSENT if cov is None else _span(cov, "cov", True)
        words += ABSENT if stats is None else _span(stats, "stats", True)
        if prepared is None or prepared.needs_x:
            return self._solve_in_python(x, y, params, sigma, cov, stats)
        if not prepared.traced.stacked:
            rows = x if type(x) is tuple else (x,)
        else:
            rows = x if type(x) is tuple else (x,) if np.ndim(x) < 2 else x.T if prepared.record.transposed else x
        for row in rows:
            words += _span(row, "x")
        spans = array("q", words)
        if prepared.trusted:
            return self._solve(prepared.address, spans.buffer_info()[0], len(rows))
        start, status = params.copy(), self._solve(prepared.address, spans.buffer_info()[0], len(rows))
        if status in NEVER_BEGAN or prepared.holds(rows, y.shape, params, status == CONVERGED):
            return status
        params[...] = start
        model = untraced(self._model)
        return solve_in_python(model, self._bounds[LOWER:], self._options, x, y, params, sigma, cov, stats)

    def _solve_in_python(self, x: Any, *arrays: Any) -> int:
        if self._names:
            status = solve_in_python(self._model, self._bounds[LOWER:], self._options, x, *arrays)
            if status not in NEVER_BEGAN:
                self._see(x, arrays[0])
            return status
        try:
            model, x = adapt(self.model, x)
        except ValueError:
            return INVALID_ARRAYS
        model, parameters = read_start(model, None, dict(self.options), None)
        return solve_in_python(model, parameters.bounds()[1:], self._read_options(model, parameters.names), x, *arrays)


def _as_they_are_now(ties: Any) -> Any:
    """Copies of the functions, with the values that they capture. They are called after each fit."""
    import cloudpickle

    try:
        return pickle.loads(cloudpickle.dumps(ties))
    except (TypeError, pickle.PicklingError):
        return ties


def _holds_more(values: np.ndarray) -> bool:
    """Whether it has a mask or a unit, which the kernels would not see."""
    return type(values) is not np.ndarray and (hasattr(values, "mask") or getattr(values, "unit", None) is not None)


def _span(values: Any, name: str, written: bool = False) -> tuple[int, int, int]:
    """The fields of a `Span`. An array whose items are not evenly spaced gets the size 0, which no fit accepts."""
    if not isinstance(values, np.ndarray) or values.dtype != FLOAT or _holds_more(values):
        raise TypeError(f"{name} must be a plain float64 array; convert it with np.asarray({name}, float), or use .fit")
    if written and not values.flags.writeable:
        raise ValueError(f"{name} is read-only, and solve writes to it; pass a copy")
    if values.ndim == 1:
        return address(values), len(values), values.strides[0]
    return address(values), values.size * values.flags.c_contiguous, 8
