"""The summary of a fit, as text and for a notebook. Both show the same `Summary`."""

from __future__ import annotations

import math
from html import escape
from textwrap import fill
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..inference.bias import MATTERS, bias_of
from .concerns import Scatter, concerns, is_quick_to_read, listing, scatter_of
from .console import printable
from .rounding import near_one, with_error

if TYPE_CHECKING:
    from ..results.result import Result

STRONG = 0.9  # the size from which a correlation is listed
MOST_PAIRS = 5
WIDTH = 100


class Summary(NamedTuple):
    heading: str
    parameters: list[tuple[str, str, str]]  # name, value ± error, remark
    facts: list[tuple[str, str]]
    concerns: list[str]


def parameter_rows(result: Result) -> list[tuple[str, str, str]]:
    remarks = dict.fromkeys(result.at_bound, "at a bound") | dict.fromkeys(result.undetermined, "undetermined")
    remarks |= dict.fromkeys(result.fixed, "fixed")
    return [
        (name, with_error(value, error), remarks.get(name, ""))
        for name, value, error in zip(result.names, result.params.tolist(), result.stderr.tolist(), strict=True)
    ]


def _convention(result: Result) -> str:
    if result.lasso:
        return "none: a lasso has no standard errors"
    if result.loss == "poisson":
        words = "from Poisson statistics, not rescaled"
    elif result.absolute_sigma:
        words = "from sigma, taken as the true errors (absolute_sigma=True)"
    elif result._is_robust:
        words = f"robust, from the scatter of the residuals (scale {result.scale:.3g})"
    elif result._unweighted:
        words = "from the scatter of the residuals, as no sigma was given"
    else:
        words = "from sigma, scaled by √(χ²/dof) (absolute_sigma=False)"
    words += "; conditional on the inliers" if result._consensus else ""
    return words + ("; the ridge's bias is not included" if result.ridge else "")


def chi2_words(result: Result) -> str:
    chi2 = f"{result.chi2:.0f}" if 1000 <= result.chi2 < 1e12 else f"{result.chi2:.4g}"
    return f"{chi2} / {round(result.dof, 1)}"


def _goodness(result: Result) -> list[tuple[str, str]]:
    if result._unweighted:
        facts = [("RMSE", f"{result.rmse:.3g}, with {round(result.dof, 1)} degrees of freedom")]
    else:
        ratio = f" = {result.reduced_chi2:.3g}" if result.dof > 0 else ""
        chance = "" if math.isnan(result.p_value) else f", p = {result.p_value:.2g}"
        facts = [("χ²/dof", chi2_words(result) + ratio + chance)]
    try:
        r2 = result.r2
    except ValueError:  # under a covariance matrix it needs the data, which may be gone
        return facts
    return facts if math.isnan(r2) else [*facts, ("R²", near_one(r2))]


def _correlations(result: Result) -> str:
    corr, names = result.corr, result.names
    rows, columns = np.nonzero(np.triu(abs(corr) >= STRONG, 1))
    order = np.argsort(-abs(corr[rows, columns]), kind="stable")[:MOST_PAIRS]
    pairs = [
        f"{names[i]} and {names[j]} ({near_one(corr[i, j])})" for i, j in zip(rows[order], columns[order], strict=True)
    ]
    return listing(pairs) + (f" and {len(rows) - len(pairs)} more pairs" if len(rows) > len(pairs) else "")


def _biases(result: Result) -> str:
    try:
        bias = bias_of(result, is_quick_to_read(result))
    except Exception:  # the data have changed, or a plain Python model fails; printing must outlive that
        return ""
    rows = zip(result.names, bias.size.tolist(), result.stderr.tolist(), strict=True) if bias else ()
    return listing(
        [f"{name} {size:+.2g} ({abs(size) / error:.1f}σ)" for name, size, error in rows if abs(size) > MATTERS * error]
    )


def _facts(result: Result, scatter: Scatter) -> list[tuple[str, str]]:
    message, steps = result.message, result.iterations
    if result.success and result.method != "direct":
        brief = f"converged ({result.method}, {steps} iteration{'s' * (steps != 1)})"
        message = message.replace(result.status.message, brief)
    outcome = ("Outcome", message)
    if not result.success:
        return [outcome]
    facts = [("Errors", _convention(result)), *_goodness(result)]
    if biases := _biases(result):
        facts.insert(1, ("Bias", f"{biases}. interval() and band() allow for it; the values above do not"))
    if scatter.points and not scatter.sparse:
        facts.append(("Within 1σ", f"{scatter.within:.0%} of the points (68% expected)"))
    if pairs := _correlations(result):
        facts.append(("Correlated", pairs))
    penalties = [f"{name} = {value:.4g}" for name in ("ridge", "lasso") if (value := getattr(result, name))]
    if penalties:
        facts.append(("Penalty", listing(penalties)))
    if result._consensus:
        facts.append(("RANSAC", f"threshold {result.threshold:.3g}, {result.trials} trials"))
    return [*facts, outcome]


def summarise(result: Result) -> Summary:
    loss = "" if result.loss == "squared" else f", {result.loss} loss"
    points = f"{result.n_points:,} {'inliers' if result._consensus else 'points'}"
    heading = f"{'Fit' if result.success else 'FAILED fit'} of {result.model_name} to {points}{loss}"
    with np.errstate(all="ignore"):
        scatter = scatter_of(result)
        return Summary(heading, parameter_rows(result), _facts(result, scatter), list(concerns(result, scatter)))


def _parameter_lines(summary: Summary) -> list[str]:
    rows = [(name, *value.partition(" ± "), remark) for name, value, remark in summary.parameters]
    parts = [tuple(map(printable, row)) for row in rows]
    names, values, signs, errors, _ = (max(map(len, column)) for column in zip(*parts, strict=True))
    errors += max(signs, 3)
    return [
        f"  {name:<{names}} = {value:>{values}}{sign + error:<{errors}}  {remark}".rstrip()
        for name, value, sign, error, remark in parts
    ]


def result_text(result: Result) -> str:
    summary = summarise(result)
    lines = [printable(summary.heading), "", *_parameter_lines(summary), ""]
    for label, words in (*summary.facts, *(("Warning", words) for words in summary.concerns)):
        indent = f"  {printable(label):<11} "
        lines.append(fill(printable(words), WIDTH, initial_indent=indent, subsequent_indent=" " * 14))
    return "\n".join(lines)


def _table(rows: list[tuple[str, ...]]) -> str:
    left = 'style="text-align:left"'
    lines = (
        f"<tr><th {left}>{escape(label)}</th>{''.join(f'<td {left}>{escape(cell)}</td>' for cell in cells)}</tr>"
        for label, *cells in rows
    )
    return f"<table>{''.join(lines)}</table>"


def result_html(result: Result) -> str:
    summary = summarise(result)
    # A translucent ground reads well in both light and dark themes.
    warning = '<div style="background:rgba(230,159,0,0.2);padding:0.3em 0.6em;margin-top:0.3em">{}</div>'
    warnings = "".join(warning.format(escape(words)) for words in summary.concerns)
    tables = _table(list(summary.parameters)) + _table(list(summary.facts))
    return f"<div><strong>{escape(summary.heading)}</strong>{tables}{warnings}</div>"
