"""Results as dictionaries and data frames."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from ..records.status import Status

if TYPE_CHECKING:
    from ..results.batch_result import BatchResult
    from ..results.result import Result

_SCALARS = (
    *("success", "message", "method", "loss", "iterations", "compiled", "absolute_sigma", "n_points"),
    *("chi2", "dof", "reduced_chi2", "p_value", "rss", "mse", "rmse", "r2", "adj_r2", "aic", "bic"),
    *("scale", "ridge", "lasso", "threshold", "trials"),
)
_FLAGS = ("fixed", "at_bound", "undetermined")


def result_dict(result: Result) -> dict[str, Any]:
    return {
        "model": result.model_name,
        "names": list(result.names),
        "params": dict(zip(result.names, result.params.tolist(), strict=True)),
        "stderr": dict(zip(result.names, result.stderr.tolist(), strict=True)),
        "cov": result.cov.tolist(),
        "status": result.status.name,
        **{name: np.asarray(getattr(result, name)).item() for name in _SCALARS},
        **{name: list(getattr(result, name)) for name in _FLAGS},
    }


def result_frame(result: Result) -> Any:
    import pandas as pd

    index = pd.Index(result.names, name="parameter")
    flags = {flag: index.isin(getattr(result, flag)) for flag in _FLAGS}
    return pd.DataFrame({"value": result.params, "stderr": result.stderr, **flags}, index)


def batch_frame(batch: BatchResult) -> Any:
    """Parameters keep their names. Any other column whose name is taken gains an underscore."""
    import pandas as pd

    columns = {name: batch[name].reshape(-1) for name in batch.names}
    others = [(f"{name}_stderr", batch.stderr[..., place]) for place, name in enumerate(batch.names)]
    others += [(name, getattr(batch, name)) for name in ("chi2", "dof", "reduced_chi2", "r2", "iterations", "success")]
    status = pd.Categorical.from_codes(batch.status.reshape(-1), [status.name for status in Status])
    for name, values in (*others, ("status", status)):
        while name in columns:
            name += "_"
        columns[name] = values.reshape(-1)
    index = batch._problem.labels
    if index is None and len(batch.shape) > 1:
        index = pd.MultiIndex.from_product([range(size) for size in batch.shape])
    return pd.DataFrame(columns, index)
