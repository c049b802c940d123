"""`Fitter`."""

from __future__ import annotations

import copy
from array import array
from collections.abc import Callable
from typing import Any

import numpy as np

from ..arguments.data import read_data
from ..arguments.options import read_options
from ..arguments.parameters import Parameters, parameter_names, read_parameters
from ..engine.binding import Binding, source_of
from ..engine.native import address, entry
from ..engine.solution import FLOAT
from ..fitting import deliver, minimise
from ..graph.trace import Trace
from ..graph.tracer import Untraceable
from ..kernels.records import UNDETERMINED
from ..kernels.status import CONVERGED, INDETERMINATE, INVALID_ARRAYS, INVALID_DATA, INVALID_START
from ..problem import Problem, adapt, check_combination, pose
from ..results.result import Result
from ..shortcut import Route
from .plan import Prepared

ABSENT = (0, -1, 0)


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
        self._prepare(
            model,
            copy.deepcopy(p0),
            options | copy.deepcopy({name: options[name] for name in ("bounds", "fixed") if name in options}),
            None,
        )

    def _prepare(self, model: Any, p0: Any, options: dict[str, Any], traced: Trace | None) -> None:
        self.model, self.p0, self.options = model, p0, dict(options)
        for name in ("sigma", "sigma_x"):
            if options.pop(name, None) is not None:
                mend = "pass it to .fit or .solve" if name == "sigma" else "call ff.fit"
                raise ValueError(f"{name} belongs to the data, which a Fitter does not hold; {mend}")
        self._prepared: Prepared | None = None
        self._route: Route | None = None
        self._reason = "models.linear needs a p0 to tell it the number of columns"
        bounds, fixed = options.pop("bounds", None), options.pop("fixed", None)
        if hasattr(model, "fastfit_adapt"):
            self._choices = read_options(options | {"penalize": None}, model, ("",))
            if p0 is None or isinstance(p0, dict):
                return
            model = adapt(model, np.empty((1, len(p0) - model.has_intercept)))[0]  # type: ignore[attr-defined]
        self._model = model
        self._parameters = parameters = read_parameters(model, p0, bounds, fixed)
        self._choices = choices = read_options(options, model, parameters.names)
        box = parameters.box()
        if choices.validated or choices.progress:
            raise ValueError("a Fitter repeats one fit, without 'cv' or progress; choose the penalty once with ff.fit")
        try:
            self._prepared = prepared = Prepared(model, box, parameters.free, choices, traced)
        except Untraceable as refusal:
            self._reason = str(refusal)
            return
        self._solve, self._reason, traced = entry("solve_in_place"), "", prepared.traced
        if traced.portable and not traced.stacked:
            self._route = Route(traced.recipe, len(traced.constants), choices, parameters.free)
            self._rest = (*box[1:].ravel().tolist(), *traced.constants)
            self._numbers = (
                None if parameters.missing and self._route.needs_start else self._route.pack(*box[0], *self._rest)
            )
            self._takes_start = parameters.free == (1 << len(box[0])) - 1

    def __reduce__(self) -> tuple[Any, ...]:
        import cloudpickle  # the model may be a lambda

        return _restore, (
            cloudpickle.dumps((self.model, self.p0, self.options, self._prepared and self._prepared.traced)),
        )

    def __repr__(self) -> str:
        name = getattr(self.model, "__name__", type(self.model).__name__)
        return f"<Fitter of {name}, {f'not compiled because {self._reason}' if self._reason else 'compiled'}>"

    @property
    def compiled(self) -> bool:
        """Whether the model was compiled without data, as `solve` inside ``@njit`` needs."""
        return self._prepared is not None

    @property
    def names(self) -> tuple[str, ...]:
        return self._parameters.names if hasattr(self, "_parameters") else parameter_names(self.model, None)

    @property
    def _numba_type_(self) -> Any:
        from .jit import numba_type_of

        return numba_type_of(self)

    def fit(self, x: Any, y: Any, p0: Any = None, sigma: Any = None) -> Result:
        """The `Result` for these data, from ``p0`` or else from the Fitter's own start."""
        route = self._route
        if route is not None:
            numbers = self._numbers if p0 is None else self._takes_start and route.packed(p0, self._rest)
            if numbers and (result := route.fit(self._model, self._parameters.names, x, y, sigma, numbers)):
                return result
        return deliver(minimise(self._pose(x, y, p0, sigma)))

    def _pose(self, x: Any, y: Any, p0: Any, sigma: Any, **changes: Any) -> Problem:
        options, prepared = self.options | changes, self._prepared
        if isinstance(p0, dict) and hasattr(self, "_parameters"):
            known = zip(self.names, self._parameters.rows[0], strict=True)
            p0 = {
                name: value for index, (name, value) in enumerate(known) if index not in self._parameters.missing
            } | p0
        p0 = self.p0 if p0 is None else p0
        model, given = adapt(self.model, x)
        data = None if prepared is None else read_data(given, y, sigma, None, x)
        if prepared is None or data is None or data.x is None or data.covariance is not None:
            return pose(self.model, x, y, p0, options | {"sigma": sigma})
        rows = list(data.x) if type(data.x) is tuple else [data.x]
        traced = prepared.traced
        if traced.stacked != (type(data.x) is tuple) or len(rows) != prepared.predictors:
            return pose(self.model, x, y, p0, options | {"sigma": sigma})
        if prepared.job.points not in (0, data.y.size):
            raise ValueError(
                f"y has {data.y.size} points but the arrays that the model captured have {prepared.job.points}"
            )
        parameters: Parameters = read_parameters(model, p0, options.get("bounds"), options.get("fixed"))
        if len(parameters.names) != len(self.names):
            raise ValueError(f"p0 has {len(parameters.names)} values but the Fitter has {len(self.names)} parameters")
        check_combination(data, self._choices)
        rows = list(np.broadcast_arrays(*rows))
        traced = traced._replace(inputs=rows + traced.inputs[len(rows) :], shape=rows[0].shape)
        binding = Binding(source_of(traced, data.shape, [data.y, data.sigma, data.mask]), traced, "")
        return Problem(model, data, parameters, parameters.box(), self._choices, binding)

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
        words: tuple[int, ...] = (
            _span(y, "y") + (ABSENT if sigma is None else _span(sigma, "sigma")) + _span(params, "params", True)
        )
        words += ABSENT if cov is None else _span(cov, "cov", True)
        words += ABSENT if stats is None else _span(stats, "stats", True)
        if prepared is None:
            return self._solve_in_python(x, y, params, sigma, cov, stats)
        if not prepared.traced.stacked:
            rows = x if type(x) is tuple else (x,)
        else:
            rows = x if type(x) is tuple else (x,) if np.ndim(x) < 2 else x.T if prepared.record.transposed else x
        for row in rows:
            words += _span(row, "x")
        spans = array("q", words)
        return self._solve(prepared.address, spans.buffer_info()[0], len(rows))

    def _solve_in_python(self, x: Any, y: np.ndarray, params: np.ndarray, sigma: Any, cov: Any, stats: Any) -> int:
        count = params.size
        if not y.size or (cov is not None and cov.size != count * count) or (stats is not None and stats.size < 3):
            return INVALID_ARRAYS
        if hasattr(self, "_parameters") and (
            count != len(self.names) or np.shape(x[0] if type(x) is tuple else x)[-1:] not in (y.shape[-1:], ())
        ):
            return INVALID_ARRAYS
        if sigma is not None and sigma.size not in (1, y.size):
            return INVALID_ARRAYS
        changes: dict[str, Any] = {}
        if hasattr(self, "_parameters"):
            start, lower, upper = params, *self._parameters.box()[1:]
            changes = {
                "bounds": (np.where(lower < upper, lower, start), np.where(lower < upper, upper, start)),
                "fixed": None,
            }
            if not (np.isfinite(start) & (changes["bounds"][0] <= start) & (start <= changes["bounds"][1])).all():
                return INVALID_START
        if not np.isfinite(x[0] if type(x) is tuple else x).all() and not self._choices.options.omit_nan:
            return INVALID_DATA
        problem = self._pose(
            x, y, params, None if sigma is None else np.broadcast_to(sigma.reshape(-1), y.size), **changes
        )
        result = Result(problem, problem.source.solve(problem.options, problem.box, problem.linear))
        head = result._solution.head
        status = INDETERMINATE if head.status == CONVERGED and head.flags & UNDETERMINED else head.status
        if status == CONVERGED:
            params.flat[:] = result.params
        if cov is not None:
            cov.flat[:] = result.cov.reshape(-1) if status == CONVERGED else np.nan
        if stats is not None:
            stats.flat[:3] = head.chi2, head.dof, head.iterations
        return status


def _span(values: Any, name: str, written: bool = False) -> tuple[int, int, int]:
    """The fields of a `Span`. An array whose items are not evenly spaced gets the size 0, which no fit accepts."""
    if not isinstance(values, np.ndarray) or values.dtype != FLOAT or hasattr(values, "mask"):
        raise TypeError(f"{name} must be a plain float64 array; convert it with np.asarray({name}, float), or use .fit")
    if written and not values.flags.writeable:
        raise ValueError(f"{name} is read-only, and solve writes to it; pass a copy")
    if values.ndim == 1:
        return address(values), len(values), values.strides[0]
    return address(values), values.size * values.flags.c_contiguous, 8


def _restore(stored: bytes) -> Fitter:
    import pickle

    model, p0, options, traced = pickle.loads(stored)
    fitter = Fitter.__new__(Fitter)
    fitter._prepare(model, p0, options, traced)  # with the values that it captured, whatever they are in this process
    return fitter
