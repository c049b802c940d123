"""When a fit that has converged may yet have missed the data. Every fit asks, so this must cost nothing."""

from __future__ import annotations

from typing import Any

SIGNIFICANT = 30  # variances, by which a curve must beat a constant; the best of many spikes in noise gains less


def is_significant(head: Any) -> bool:
    return bool((head.spread - head.squares) * head.dof > SIGNIFICANT * head.squares)


def explains_little(head: Any) -> bool:
    """Whether R² is below a tenth, or below a half and no more than chance would give."""
    if not head.squares > 0.5 * head.spread > 0:
        return False
    # Outliers lower R² too, but they do not raise the robust variance.
    if head.scale > 0 and not head.variance * head.dof > 0.1 * head.spread:
        return False
    return head.squares > 0.9 * head.spread or not is_significant(head)
