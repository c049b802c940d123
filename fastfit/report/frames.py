"""Results as dictionaries, data frames and datasets."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import numpy as np

from ..inference.estimate import Estimate
from ..records.status import Status

_SCALARS = (
    *("success", "message", "method", "loss", "iterations", "compiled", "rescued", "absolute_sigma", "n_points"),
    *("chi2", "dof", "reduced_chi2", "p_value", "rss", "mse", "rmse", "r2", "adj_r2", "aic", "bic"),
    *("scale", "ridge", "lasso", "threshold", "trials"),
)
_FLAGS = ("fixed", "tied", "at_bound", "undetermined")
_PER_ROW = ("chi2", "dof", "reduced_chi2", "r2", "iterations", "success")


def _strict(value: Any) -> Any:
    """JSON has no NaN and no infinity."""
    if isinstance(value, dict):
        return {key: _strict(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_strict(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def result_dict(estimate: Estimate) -> dict[str, Any]:
    members = {
        "model": estimate.model_name,
        "names": list(estimate.names),
        "params": dict(zip(estimate.names, estimate.params.tolist(), strict=True)),
        "stderr": dict(zip(estimate.names, estimate.stderr.tolist(), strict=True)),
        "cov": estimate.cov.tolist(),
        "status": estimate.status.name,
        **{name: np.asarray(getattr(estimate, name)).item() for name in _SCALARS},
        **{name: list(getattr(estimate, name)) for name in _FLAGS},
    }
    return dict(_strict(members))


def result_frame(estimate: Estimate) -> Any:
    import pandas as pd

    from .digit_frame import DigitFrame

    index = pd.Index(estimate.names, name="parameter")
    flags = {flag: index.isin(getattr(estimate, flag)) for flag in _FLAGS}
    return DigitFrame({"value": estimate.params, "stderr": estimate.stderr, **flags}, index)


def _columns(batch: Any, status: Any) -> list[tuple[str, Any]]:
    """What has one value for each row, by name."""
    columns = [(name, batch.params[..., place]) for place, name in enumerate(batch.names)]
    columns += [(f"{name}_stderr", batch.stderr[..., place]) for place, name in enumerate(batch.names)]
    return [*columns, *((name, getattr(batch, name)) for name in _PER_ROW), ("status", status)]


def _fresh(taken: set[Any], name: str) -> str:
    """A name that is taken already, as by a parameter or a coordinate, gains an underscore."""
    while name in taken:
        name += "_"
    taken.add(name)
    return name


def batch_frame(batch: Any, index: Any) -> Any:
    import pandas as pd

    from .digit_frame import DigitFrame

    status = pd.Categorical.from_codes(batch.status.reshape(-1), [status.name for status in Status])
    fresh = partial(_fresh, set[str]())
    columns = {fresh(name): values.reshape(-1) for name, values in _columns(batch, status)}
    if index is None and len(batch.shape) > 1:
        index = pd.MultiIndex.from_product([range(size) for size in batch.shape])
    return DigitFrame(columns, index)


def batch_dataset(batch: Any, labels: Any, coordinates: Any) -> Any:
    try:
        import xarray
    except ImportError as error:
        raise ImportError("to_xarray() needs xarray; install it with: pip install xarray") from error

    dims, coords = coordinates or (tuple(f"dim_{axis}" for axis in range(len(batch.shape))), None)
    if labels is not None:
        dims = (labels.name or dims[0],)
        coords = {dims[0]: labels.to_flat_index()}
    fresh = partial(_fresh, {*dims, *(coords or ())})
    variables: dict[str, Any] = {fresh(name): (dims, values) for name, values in _columns(batch, batch.status)}
    first, second = fresh("parameter"), fresh("other_parameter")
    variables[fresh("cov")] = ((*dims, first, second), batch.cov)
    variables |= {fresh(name): ((*dims, first), getattr(batch, name)) for name in ("undetermined", "at_bound")}
    return xarray.Dataset(variables, coords).assign_coords({first: list(batch.names), second: list(batch.names)})
