"""The summary of a global fit."""

from __future__ import annotations

import math

import numpy as np

from ..inference.shared_estimate import SharedEstimate
from ..records.status import CONVERGED, Status
from .concerns import UNLIKELY, listing
from .summary import Summary, biases, chi2_words, convention, parameter_rows


def _goodness(shared: SharedEstimate) -> str:
    ratio = f" = {shared.reduced_chi2:.3g}" if shared.dof > 0 else ""
    return chi2_words(shared) + ratio + ("" if math.isnan(shared.p_value) else f", p = {shared.p_value:.2g}")


def _concerns(shared: SharedEstimate) -> list[str]:
    row, found = shared.row, []
    if lost := [name for name in shared.names if name in row.undetermined]:
        found.append(f"The data do not determine {listing(lost)}. Fix one of them, or simplify the model.")
    if held := [name for name in shared.names if name in row.at_bound]:
        found.append(f"At a bound: {listing(held)}. A symmetric error misleads there; use a profile interval.")
    if shared.p_value < UNLIKELY:
        found.append(
            f"χ² is too high: the scatter is {math.sqrt(shared.reduced_chi2):.3g} times the errors. The rows may not "
            f"share {listing(shared.names)}, the model misses something, or {row.objective.high_chi2}."
        )
    return found


def summarise_shared(shared: SharedEstimate) -> Summary:
    row, counts = shared.row, np.bincount(shared.curves.outcomes["status"].reshape(-1))
    loss = "" if row.loss == "squared" else f", {row.loss} loss"
    heading = f"Global fit of {row.model_name} to {shared.n_points:,} points in {counts[CONVERGED]:,} rows{loss}"
    facts = [("Errors", convention(row)), ("χ²/dof", _goodness(shared))]
    if words := biases(row, shared.names):
        facts.insert(1, ("Bias", f"{words}. interval() allows for it; the values above do not"))
    if own := [name for name in row.names if name not in shared.names]:
        facts.append(("Each row", listing(own)))
    if others := [f"{count:,} {Status(code).name}" for code, count in enumerate(counts) if count and code != CONVERGED]:
        facts.append(("Left out", listing(others)))
    parameters = [line for line in parameter_rows(row) if line[0] in shared.names]
    return Summary(heading, parameters, facts, _concerns(shared))
