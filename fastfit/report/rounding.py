"""Numbers with no more digits than their errors deserve."""

from __future__ import annotations

import math


def _exponent(number: float) -> int:
    """The power of ten of a number, once rounded to two digits."""
    return int(f"{number:.1e}".partition("e")[2])


def with_error(value: float, error: float) -> str:
    """The error to two digits, and the value to the same place.

    Examples
    --------
    >>> with_error(2.04871, 0.0312), with_error(6.6261e-34, 2.1e-37)
    ('2.049 ± 0.031', '(6.6261 ± 0.0021)e-34')
    """
    if not (math.isfinite(value) and 0 < error < math.inf):
        return f"{value:.6g}" + (" ± inf" if error == math.inf else "")
    last, first = _exponent(error) - 1, _exponent(max(abs(value), error))
    if first - last > 15 or first < -300:  # the error is beyond the digits that the value has
        return f"{value:.15g} ± {error:.1e}"
    if first >= -4 and last <= 1:
        return f"{round(value, -last):z.{max(-last, 0)}f} ± {round(error, -last):.{max(-last, 0)}f}"
    unit, places = 10.0**first, first - last
    return f"({value / unit:z.{places}f} ± {error / unit:.{places}f})e{first:+03d}"


def near_one(share: float, least: int = 3) -> str:
    """A correlation or R², with enough digits to tell it from 1, and from 0."""
    gap = 1 - abs(share)
    return f"{share:z.{min(max(least, 1 - _exponent(gap)), 9)}f}" if 0 < gap <= 0.99 else f"{share:z.4g}"
