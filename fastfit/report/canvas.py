"""matplotlib, which is an extra, and the colours of every plot."""

from __future__ import annotations

from typing import Any

# Okabe and Ito's colours, which readers with any kind of colour blindness can tell apart.
CURVE, OUTLIER, DOUBTED, INK, GREY = "#0072B2", "#D55E00", "#E69F00", "#222222", "#8C8C8C"
SERIES = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#222222")  # for outputs and components


def new_figure(width: float, height: float) -> Any:
    """A figure that ``plt.show()`` knows about. The size is in inches."""
    try:
        import matplotlib.pyplot as plt
    except ImportError as error:
        raise ImportError("plots need matplotlib; install it with: pip install matplotlib") from error
    return plt.figure(figsize=(width, height), layout="constrained")
