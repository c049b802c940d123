"""When a fit that has converged may yet have missed the data. Every fit asks, so this must cost nothing."""

from __future__ import annotations

from typing import Any

SIGNIFICANT = 30  # variances, by which a curve must beat a constant; the best of many spikes in noise gains less


def is_significant(outcome: Any) -> bool:
    return bool((outcome.spread - outcome.squares) * outcome.dof > SIGNIFICANT * outcome.squares)


def explains_little(outcome: Any) -> bool:
    """Whether R² is below a tenth, or below a half and no more than chance would give."""
    if not outcome.squares > 0.5 * outcome.spread > 0:
        return False
    # Outliers lower R² too, but they do not raise the robust variance.
    if outcome.scale > 0 and not outcome.variance * outcome.dof > 0.1 * outcome.spread:
        return False
    return outcome.squares > 0.9 * outcome.spread or not is_significant(outcome)
