"""A data frame that shows the digits of small numbers. pandas prints 2.3e-6 as 0.000002, and in LaTeX 1e-9 as zero."""

from __future__ import annotations

from typing import Any

import pandas as pd


def _with_digits(number: float) -> str:
    return f"{number:.6f}" if 0.1 <= abs(number) < 1e10 else f"{number:.6g}"


def _showing_digits(name: str) -> Any:
    def method(self: pd.DataFrame, *arguments: Any, **options: Any) -> Any:
        with pd.option_context("display.float_format", pd.get_option("display.float_format") or _with_digits):
            return getattr(pd.DataFrame, name)(self, *arguments, **options)

    method.__name__, method.__doc__ = name, getattr(pd.DataFrame, name).__doc__
    return method


class DigitFrame(pd.DataFrame):
    """It differs from any other only in the default format of its floats."""

    __repr__, _repr_html_ = _showing_digits("__repr__"), _showing_digits("_repr_html_")
    to_string, to_html = _showing_digits("to_string"), _showing_digits("to_html")

    @property
    def _constructor(self) -> type[DigitFrame]:
        return DigitFrame

    def to_latex(self, *arguments: Any, float_format: Any = _with_digits, **options: Any) -> Any:
        return super().to_latex(*arguments, float_format=float_format, **options)
