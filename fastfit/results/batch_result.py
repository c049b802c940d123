"""The result of many fits."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..inference.batch_curves import BatchCurves
from ..inference.estimate import explained_share, per_degree
from ..problem.batch.uneven_layout import Groups
from ..problem.definition import frozen
from ..records.errors import FitWarning
from ..records.layouts import AT_BOUND, SEARCHED, UNDETERMINED
from ..records.solution import scaled
from ..records.status import CONVERGED, SKIPPED, Status
from ..report.console import printable
from ..report.frames import batch_dataset, batch_frame
from ..solve.fits import BatchFit
from ..solve.verdict import doubt_about_rows
from .result import ONE_SIGMA, Result
from .wrapper import Wrapper, view


class RowLabels(NamedTuple):
    labels: Any = None  # if Y was a DataFrame
    coordinates: Any = None  # and if it was a DataArray
    groups: Groups | None = None  # and if the rows are the groups of a table

    def index(self) -> Any:  # type: ignore[override]
        """Of pandas, if the rows have labels along one axis."""
        return self.labels if self.groups is None else self.groups.to_index()


NO_LABELS = RowLabels()


class BatchResult(Wrapper):
    """A fit for each row. Arrays have the leading shape of Y, and NaN where a fit failed. It is immutable.

    ``batch["b"]`` is one parameter of every row, and ``batch[i]`` or ``batch[i, j]`` one row's `Result`.

    Examples
    --------
    >>> import fastfit as ff
    >>> batch = ff.fit_many(ff.models.line, [0, 1, 2], [[1, 3, 5], [0, 1.1, 1.9]])
    >>> batch["slope"].round(2), batch.success, batch[1].dof
    (array([2.  , 0.95]), array([ True,  True]), 1)
    """

    _inner: BatchCurves
    _labels: RowLabels

    def __init__(self, fit: BatchFit, labels: RowLabels = NO_LABELS) -> None:
        vars(self).update(_inner=BatchCurves(fit), _labels=labels)

    _problem, _outcomes, names = view("_inner.problem"), view("_inner.outcomes"), view("_inner.problem.names")

    def _kept(self) -> dict[str, Any]:
        return {"_inner": self._inner.portable(), "_labels": self._labels}

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the rows."""
        return self._outcomes.shape

    def __len__(self) -> int:
        return len(self._outcomes)

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str):
            return self._parameter(self._index(key))
        place = key if type(key) is tuple else (key,)
        integers = all(type(each) is int or isinstance(each, np.integer) for each in place)
        if not integers or len(place) != len(self.shape):
            raise TypeError(f"index a batch by a parameter's name, or by {len(self.shape)} integers; slice its arrays")
        outcome = self._outcome(place)
        index = int(np.ravel_multi_index(place, self.shape, mode="wrap")) if place else 0
        return Result(self._inner.row(index, outcome))

    def _parameter(self, index: int) -> np.ndarray:
        return self._where_fitted(self._outcomes["params"][..., index])

    def _outcome(self, place: tuple[int, ...]) -> Any:
        return self._outcomes[place]

    def compute(self) -> BatchResult:
        """Itself. The lazy result of a Dask array fits its rows here."""
        return self

    def _where_fitted(self, values: np.ndarray) -> np.ndarray:
        fitted = self.success.reshape(self.shape + (1,) * (values.ndim - len(self.shape)))
        return frozen(values if fitted.all() else np.where(fitted, values, np.nan))

    @cached_property
    def status(self) -> np.ndarray:
        """The code of each row's `Status`."""
        return frozen(self._outcomes["status"])

    @cached_property
    def success(self) -> np.ndarray:
        return frozen(np.asarray(self.status == CONVERGED))

    @cached_property
    def rescued(self) -> np.ndarray:
        """For each row, whether its given start described nothing, and a search replaced it."""
        return frozen((self._outcomes["origin"] == SEARCHED) & (not self._problem.parameters.missing))

    @property
    def iterations(self) -> np.ndarray:
        return np.broadcast_to(0, self.shape) if self._problem.is_direct else frozen(self._outcomes["iterations"])

    @property
    def compiled(self) -> bool:
        return self._problem.template is None or not self._problem.template.reason

    @cached_property
    def params(self) -> np.ndarray:
        return self._where_fitted(self._outcomes["params"])

    @property
    def last_params(self) -> np.ndarray:
        """Where each fit ended, whether or not it converged."""
        return frozen(self._outcomes["params"])

    @property
    def absolute_sigma(self) -> bool:
        """Whether the errors come from ``sigma`` or the Poisson law, not from the scatter of the residuals."""
        return bool(self._problem.absolute_sigma)

    @property
    def _variance(self) -> np.ndarray:
        return np.ones(()) if self.absolute_sigma else self._outcomes["variance"]

    @cached_property
    def cov(self) -> np.ndarray:
        return self._where_fitted(scaled(self._outcomes["inverse"], self._variance[..., None, None]))

    @cached_property
    def stderr(self) -> np.ndarray:
        variances = scaled(self._outcomes["inverse"].diagonal(0, -2, -1), self._variance[..., None])
        return self._where_fitted(np.sqrt(np.maximum(variances, 0, out=variances), out=variances))

    @cached_property
    def chi2(self) -> np.ndarray:
        return self._where_fitted(self._outcomes["chi2"])

    @cached_property
    def dof(self) -> np.ndarray:
        """Points less free parameters: whole numbers, except for the effective count of a ridge. 0 if not fitted."""
        dof = np.where(self._outcomes["used"] > 0, self._outcomes["dof"], 0)
        return frozen(dof if self._problem.options.settings.ridge else dof.astype(int))

    @cached_property
    def reduced_chi2(self) -> np.ndarray:
        return frozen(per_degree(self.chi2, self.dof))

    @cached_property
    def r2(self) -> np.ndarray:
        return self._where_fitted(explained_share(self._outcomes["squares"], self._outcomes["spread"]))

    @cached_property
    def scale(self) -> np.ndarray:
        """The scale of a robust loss, as given or estimated. NaN for other losses."""
        return self._where_fitted(self._outcomes["scale"])

    @cached_property
    def undetermined(self) -> np.ndarray:
        """For each row and parameter."""
        return frozen(self._outcomes["flag"] & UNDETERMINED != 0)

    @cached_property
    def at_bound(self) -> np.ndarray:
        return frozen((self._outcomes["flag"] & AT_BOUND != 0) & self.success[..., None])

    @cached_property
    def groups(self) -> np.ndarray | None:
        """The label of each row, in sorted order, if the fit had ``by``. With several columns, each is a tuple."""
        return None if self._labels.groups is None else frozen(self._labels.groups.labels())

    @cached_property
    def _places(self) -> dict[Any, int]:
        return {label: place for place, label in enumerate(() if self.groups is None else self.groups)}

    def group(self, label: Any) -> Result:
        """The `Result` of the group that has this label."""
        if label not in self._places:
            known = "the fit had no by" if self.groups is None else "see .groups"
            raise KeyError(f"{label!r} is not a group; {known}")
        return self[self._places[label]]  # type: ignore[no-any-return]

    @cached_property
    def shared(self) -> Any:
        """The shared parameters of a global fit, and the χ² of the whole. None unless there is one that converged."""
        if self._inner.fit.whole is None:
            return None
        from ..inference.shared_estimate import SharedEstimate  # these load the profiles, which most batches never need
        from .shared_result import SharedResult

        return SharedResult(SharedEstimate(self._inner))

    def predict(self, x: Any = None) -> Any:
        """Every row's curve, with the points along the last axes: at x, or at the data's own x.

        An x with more axes than one fit's had gives each row its own points, by broadcasting. At the data's own x,
        the groups of a table give a value for each of its rows, in its order, and rows of unequal length give a list.
        """
        return self._inner.predict(x)

    @property
    def residuals(self) -> Any:
        """y - f, laid out as ``predict()`` is, with NaN at omitted points and in rows that failed."""
        return self._inner.residuals()

    def interval(self, level: float = ONE_SIGMA, method: str = "auto", **options: Any) -> Any:
        """``(lower, upper)`` for each row and parameter, as the row's `Result` gives them. NaN where a fit failed.

        Examples
        --------
        >>> import fastfit as ff
        >>> ff.fit_many(ff.models.line, [0, 1, 2], [[1, 3, 5], [0, 1.1, 1.9]], sigma=0.1).interval(0.95)[:, 1].round(2)
        array([[1.86, 2.14],
               [0.81, 1.09]])
        """
        from ..inference.batch_errors import batch_interval

        return batch_interval(self._inner, level, method, **options)

    def derived(self, func: Callable[..., Any]) -> tuple[Any, Any]:
        """``(values, stderr)`` of a function of the parameters, for each row. It gets arrays, if it can take them.

        Examples
        --------
        >>> import fastfit as ff
        >>> batch = ff.fit_many(ff.models.line, [0, 1, 2], [[1, 3, 5], [0, 1.1, 1.9]], sigma=0.1)
        >>> np.round(batch.derived(lambda slope: 1 / slope), 3)
        array([[0.5  , 1.053],
               [0.018, 0.078]])
        """
        from ..inference.batch_errors import batch_derived

        return batch_derived(self._inner, func)

    def to_frame(self) -> Any:
        """A pandas ``DataFrame`` with a row for each fit: parameters, ``<name>_stderr``, χ² and status."""
        frame, coordinates = batch_frame(self, self._labels.index()), self._labels.coordinates
        return frame.set_axis(coordinates.to_index(self.shape)) if coordinates and self.shape else frame

    def to_xarray(self) -> Any:
        """An xarray ``Dataset``, with the coordinates of Y if that was a ``DataArray``."""
        return batch_dataset(self, self._labels.index(), self._labels.coordinates)

    def _repr_html_(self) -> str | None:
        return None if self.shared is None else self.shared._repr_html_()

    def __repr__(self) -> str:
        if self.shared is not None:
            return repr(self.shared)
        counts = np.bincount(self.status.reshape(-1), minlength=SKIPPED + 1)
        outcome = ", ".join(f"{count} {Status(code).name}" for code, count in enumerate(counts) if count)
        return printable(f"<BatchResult of shape {self.shape} for {', '.join(self.names)}: {outcome or 'no rows'}>")


def deliver_batch(fit: BatchFit, labels: RowLabels) -> BatchResult:
    """The result of a public call, after the one warning about its rows."""
    if doubt := doubt_about_rows(fit):
        warnings.warn(doubt, FitWarning, stacklevel=3)
    if fit.whole is not None:
        from ..inference.simulated_rows import with_bias

        fit = with_bias(fit)
    batch = BatchResult(fit._replace(outcomes=fit.outcomes.reshape(fit.problem.layout.leading)), labels)
    batch._inner.settle()
    return batch
