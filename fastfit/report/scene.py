"""The numbers that a plot of a fit shows."""

from __future__ import annotations

import copy
import math
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from ..evaluate.source import CHUNK, sample_indices
from ..inference.components import components
from ..inference.estimate import Estimate
from ..inference.propagation import band
from ..problem.measurements import Data, rows_of
from ..problem.outputs import Outputs, find_outputs, layouts_of, points_of
from ..solve.verdict import is_sound, lacks_errors

CURVE_POINTS = 600
MOST_OUTPUTS = 12  # that are drawn as curves. More make an image
LOW_WEIGHT = 0.8  # below which a point is marked; Cauchy's and Tukey's losses leave no point a weight of 1


class Line(NamedTuple):
    x: np.ndarray
    y: np.ndarray
    band: np.ndarray | None  # its lower and its upper edge


class Grid(NamedTuple):
    """Points that form an image: its shape, and the coordinates of its columns and rows."""

    shape: tuple[int, ...]
    across: np.ndarray
    up: np.ndarray
    transposed: bool = False  # whether the first predictor runs down the rows


def _as_grid(first: np.ndarray, second: np.ndarray) -> Grid | None:
    for transposed, (fast, slow) in enumerate(((first, second), (second, first))):
        width = int(np.argmax(slow != slow[0]))
        if width > 2 and len(slow) % width == 0 and len(slow) > 2 * width:
            columns, rows = fast.reshape(-1, width), slow.reshape(-1, width)
            ordered = all(abs(np.sign(np.diff(1.0 * at)).sum()) == len(at) - 1 for at in (columns[0], rows[:, 0]))
            if ordered and (columns == columns[0]).all() and (rows == rows[:, :1]).all():
                return Grid(rows.shape, columns[0], rows[:, 0], bool(transposed))
    return None


def _layout_of(data: Data) -> tuple[np.ndarray | None, Grid | None]:
    """The one predictor, or the image that the points form, if there is either."""
    rows = rows_of(data.x)
    shape = tuple(size for size in data.shape if size > 1)
    aligned = [np.asarray(row).reshape(-1) for row in rows if row.size == data.y.size]
    x = aligned[0] if len(aligned) == len(rows) == 1 else None
    grid = _as_grid(*aligned) if len(aligned) == len(rows) == 2 else None
    if grid is None and len(shape) == 2 and len(aligned) != 1:
        grid = Grid(shape, np.arange(shape[1]), np.arange(shape[0]))
    return x, grid


def _finer(x: np.ndarray) -> np.ndarray:
    """Sorted points, with many between them. The geometric spacing keeps a curve smooth on a logarithmic axis."""
    grids = [x, np.linspace(x[0], x[-1], CURVE_POINTS)]
    if x[0] >= 0 and x[-1] > 0:
        grids.append(np.geomspace(x[0] or 0.01 * x[x > 0][0], x[-1], CURVE_POINTS))
    return np.unique(np.concatenate(grids))


def _outputs_of(estimate: Estimate) -> Outputs | None:
    """None unless the model has a few values for each x. A pickle has no model to ask."""
    model, data = estimate.problem.model, estimate.problem.data
    if model is None or data.is_complex:
        outputs = next(iter(layouts_of(data.shape, points_of(data.x))), None)
    else:
        outputs = find_outputs(model, data, estimate.params) if estimate.problem.is_at_hand else None
    return outputs if outputs and outputs.number <= MOST_OUTPUTS else None


class Scene:
    """Flat arrays, with NaN residuals at omitted points. ``x`` is None unless there is one predictor."""

    output: int | None = None  # if it shows only one of the model's `outputs`

    def __init__(self, estimate: Estimate) -> None:
        points, data = estimate.points, estimate.problem.data
        self.estimate, self.data = estimate, data
        self.y, self.fitted = np.asarray(data.y), points.fitted().reshape(-1)
        self.scale = estimate.scale if 0 < estimate.scale < math.inf and not estimate.is_exact else 1.0
        self.residuals = (weighted := points.weighted().reshape(-1)) / self.scale
        self.used = ~np.isnan(self.residuals)
        self.outliers = self.doubted = np.zeros(len(self.y), bool)
        if estimate.success and (estimate.objective.robust or estimate.fit.consensus):
            self.outliers = self.used & ~estimate.inliers.reshape(-1)
        if estimate.success and estimate.objective.robust:
            weights = estimate.objective.weights(estimate.problem.settings, estimate.scale, weighted)
            self.doubted = (weights < LOW_WEIGHT) & ~self.outliers
        self.x, self.grid = _layout_of(data)
        self.outputs, rows = _outputs_of(estimate), rows_of(data.x)
        if self.outputs or data.is_complex:
            self.x, self.grid = None, None
        if self.outputs and len(rows) == 1:
            self.x = self.outputs.spread(np.asarray(rows[0]).reshape(-1)).reshape(-1)

    @property
    def has_plane(self) -> bool:
        """Whether y is one complex curve."""
        return self.data.is_complex and self.x is not None and len(self.by_output()) == 2

    def _own(self, values: Any) -> Any:
        """Of values for all the outputs, those that it shows."""
        if self.outputs is None or self.output is None or values is None:
            return values
        before, after = divmod(self.output, math.prod(self.outputs.after))
        return self.outputs.by_point(values)[before, :, after]

    def by_output(self) -> dict[str, Scene]:
        """A scene for each output, by name; or just this one."""
        if self.outputs is None or self.x is None:
            return {"": self}
        scenes, half = {}, self.outputs.number // 2
        for number in range(self.outputs.number):
            part = ("real", "imaginary")[number >= half] + f" {number % half}" * (half > 1)
            scene = scenes[part if self.data.is_complex else f"output {number}"] = copy.copy(self)
            scene.output = number
            for name in ("x", "y", "fitted", "residuals", "used", "outliers", "doubted"):
                setattr(scene, name, scene._own(getattr(self, name)))
        return scenes

    def components(self, x: np.ndarray) -> dict[str, np.ndarray]:
        """Those of a sum of parts with one output, if the parts hold between the points."""
        if self.estimate.parts is not None and self.outputs is None:
            with suppress(Exception):  # as in `line`
                return curves if len(curves := components(self.estimate, self._as_given(x))) > 1 else {}
        return {}

    def _as_given(self, x: np.ndarray) -> Any:
        return (x,) if type(self.data.x) is tuple else x

    def errors(self) -> tuple[Any, Any]:
        """The lengths of the error bars in y and in x, or None: the errors by which residuals are normalised."""
        estimate, sigma_x = self.estimate, self.data.sigma_x
        if estimate.objective.sets_errors:
            return np.sqrt(estimate.objective.variance(self.y)), None
        if estimate.unweighted:
            return None, None
        return self.scale * self._own(estimate.points.errors()), self.scale * self._own(sigma_x[0]) if sigma_x else None

    def reach(self) -> float:
        """The range of residuals to show: wide for a bad fit, but not stretched by a few wild points."""
        sizes = abs(self.residuals[self.used & ~self.outliers])
        sizes = sizes[np.isfinite(sizes)]
        if not len(sizes):
            return 3.5
        typical = np.quantile(sizes[:: len(sizes) // CHUNK + 1], 0.9)
        return max(4.5 if self.outliers.any() else 3.5, 1.1 * min(sizes.max(), max(4 * typical, 6)))

    def line(self, level: float | None) -> Line:
        """The curve, between the points too if the model means the same there."""
        assert self.x is not None
        estimate, index = self.estimate, np.flatnonzero(self.used)
        if len(index) > 2 * CURVE_POINTS:
            ends = index[[self.x[index].argmin(), self.x[index].argmax()]]
            index = np.append(index[sample_indices(len(index), 2 * CURVE_POINTS)], ends)
        index = index[np.argsort(self.x[index], kind="stable")]
        x, y = self.x[index].astype(float), self.fitted[index]
        errorless = estimate.lasso or lacks_errors(estimate.pooled_dof, estimate.absolute_sigma)
        banded = level is not None and is_sound(estimate.fit.outcome) and not errorless
        if not len(x):
            return Line(x, y, None)
        fine = _finer(x)

        def confidence(at: Any) -> Any:
            return np.array(
                [self._own(side).reshape(-1) for side in band(estimate, at, level or 0.0, "confidence", None)]
            )

        given = self._as_given(fine)
        with suppress(Exception):  # a model may hold for the data's own x alone, as a convolution does
            values = self._own(estimate.predict(given)).reshape(fine.shape)
            if np.allclose(values[np.searchsorted(fine, x)], y, 0, 1e-4 * np.ptp(y) + 1e-9 * abs(y).max()):
                return Line(fine, values, confidence(given) if banded else None)
        if not (banded and self.data.copied):
            return Line(x, y, None)
        return Line(x, y, confidence(None)[:, index])
