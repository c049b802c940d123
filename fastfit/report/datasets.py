"""A batch as an xarray ``Dataset``."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ..results.batch_result import BatchResult

PER_ROW = ("chi2", "dof", "reduced_chi2", "r2", "status", "success", "iterations")


def batch_dataset(batch: BatchResult) -> Any:
    """A name that is taken already, by a coordinate or by a parameter, gains an underscore."""
    try:
        import xarray
    except ImportError as error:
        raise ImportError("to_xarray() needs xarray; install it with: pip install xarray") from error

    problem = batch._problem
    dims, coords = problem.coordinates or (tuple(f"dim_{axis}" for axis in range(len(batch.shape))), None)
    if problem.labels is not None:
        dims = (problem.labels.name or dims[0],)
        coords = {dims[0]: problem.labels.to_flat_index()}
    taken = {*dims, *(coords or ())}

    def fresh(name: str) -> str:
        while name in taken:
            name += "_"
        taken.add(name)
        return name

    params, stderr = batch.params, batch.stderr
    variables: dict[str, Any] = {fresh(name): (dims, params[..., k]) for k, name in enumerate(batch.names)}
    variables |= {fresh(f"{name}_stderr"): (dims, stderr[..., k]) for k, name in enumerate(batch.names)}
    variables |= {fresh(name): (dims, getattr(batch, name)) for name in PER_ROW}
    first, second = fresh("parameter"), fresh("other_parameter")
    variables[fresh("cov")] = ((*dims, first, second), batch.cov)
    variables |= {fresh(name): ((*dims, first), getattr(batch, name)) for name in ("undetermined", "at_bound")}
    return xarray.Dataset(variables, coords).assign_coords({first: list(batch.names), second: list(batch.names)})
