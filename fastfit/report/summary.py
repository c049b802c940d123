"""The summary of a fit, as text and for a notebook. Both show the same `Summary`."""

from __future__ import annotations

import math
from html import escape
from itertools import islice
from textwrap import fill
from typing import NamedTuple

import numpy as np

from ..inference.bias import MATTERS, bias_of
from ..inference.estimate import Estimate
from ..inference.joint_estimate import JointEstimate
from ..inference.shared_estimate import SharedEstimate
from .concerns import Scatter, concerns, is_quick_to_read, listing, scatter_of
from .console import printable
from .rounding import near_one, with_error

STRONG = 0.9  # the size from which a correlation is listed
MOST_PAIRS, MOST_TERMS = 5, 12
WIDTH = 100


class Summary(NamedTuple):
    heading: str
    parameters: list[tuple[str, str, str]]  # name, value ± error, remark
    facts: list[tuple[str, str]]
    concerns: list[str]


def parameter_rows(estimate: Estimate) -> list[tuple[str, str, str]]:
    remarks = {name: f"prior {with_error(*prior)}" for name, prior in estimate.priors.items()}
    remarks |= dict.fromkeys(estimate.tied, "tied")
    remarks |= dict.fromkeys(estimate.at_bound, "at a bound") | dict.fromkeys(estimate.undetermined, "undetermined")
    remarks |= dict.fromkeys(estimate.fixed, "fixed")
    return [
        (name, with_error(value, error), remarks.get(name, ""))
        for name, value, error in zip(estimate.names, estimate.params.tolist(), estimate.stderr.tolist(), strict=True)
    ]


def convention(estimate: Estimate) -> str:
    if estimate.lasso:
        return "none: a lasso has no standard errors"
    if isinstance(estimate, JointEstimate):
        return "from each term's own errors, or from its scatter where they are not absolute"
    if estimate.absolute_sigma:
        words = estimate.objective.errors_from
    elif estimate.objective.quantile:
        words = "from the density of the residuals at the curve"
    elif estimate.objective.robust:
        words = f"robust, from the scatter of the residuals (scale {estimate.scale:.3g})"
    elif estimate.unweighted:
        words = "from the scatter of the residuals, as no sigma was given"
    else:
        words = "from sigma, scaled by √(χ²/dof) (absolute_sigma=False)"
    words += "; conditional on the inliers" if estimate.fit.consensus else ""
    return words + ("; the ridge's bias is not included" if estimate.ridge else "")


def chi2_words(estimate: Estimate | SharedEstimate) -> str:
    chi2 = f"{estimate.chi2:.0f}" if 1000 <= estimate.chi2 < 1e12 else f"{estimate.chi2:.4g}"
    return f"{chi2} / {round(estimate.dof, 1)}"


def _goodness(estimate: Estimate) -> list[tuple[str, str]]:
    if isinstance(estimate, JointEstimate) and not estimate.absolute_sigma:  # its χ² follows from the noise scales
        return []
    if estimate.unweighted:
        facts = [("RMSE", f"{estimate.rmse:.3g}, with {round(estimate.dof, 1)} degrees of freedom")]
    else:
        ratio = f" = {estimate.reduced_chi2:.3g}" if estimate.dof > 0 else ""
        chance = "" if math.isnan(estimate.p_value) else f", p = {estimate.p_value:.2g}"
        facts = [("χ²/dof", chi2_words(estimate) + ratio + chance)]
    try:
        r2 = estimate.r2
    except ValueError:  # under a covariance matrix it needs the data, which may be gone
        return facts
    return facts if math.isnan(r2) else [*facts, ("R²", near_one(r2))]


def _terms(estimate: JointEstimate) -> list[tuple[str, str]]:
    rows = []
    for key, term in islice(estimate.terms.items(), MOST_TERMS):
        noise = f"χ²/dof = {chi2_words(term)}" if term.absolute_sigma else f"noise scale {term.scale:.3g}"
        rows.append(("Term", f"{key}: {term.model_name} on {term.n_points:,} points, {noise}"))
    return rows + [("", f"and {len(estimate.terms) - len(rows)} more terms")] * (len(estimate.terms) > len(rows))


def _correlations(estimate: Estimate) -> str:
    corr, names = estimate.corr, estimate.names
    free = estimate.problem.free  # a tied parameter is correlated by design
    rows, columns = np.nonzero(np.triu(abs(corr) >= STRONG, 1) & free & free[:, None])
    order = np.argsort(-abs(corr[rows, columns]), kind="stable")[:MOST_PAIRS]
    pairs = [
        f"{names[i]} and {names[j]} ({near_one(corr[i, j])})" for i, j in zip(rows[order], columns[order], strict=True)
    ]
    return listing(pairs) + (f" and {len(rows) - len(pairs)} more pairs" if len(rows) > len(pairs) else "")


def biases(estimate: Estimate, names: tuple[str, ...]) -> str:
    try:
        bias = bias_of(estimate, is_quick_to_read(estimate))
    except Exception:  # the data have changed, or a plain Python model fails; printing must outlive that
        return ""
    rows = zip(estimate.names, bias.size.tolist(), estimate.stderr.tolist(), strict=True) if bias else ()
    shown = [(name, size, error) for name, size, error in rows if name in names and abs(size) > MATTERS * error]
    return listing([f"{name} {size:+.2g} ({abs(size) / error:.1f}σ)" for name, size, error in shown])


def _facts(estimate: Estimate, scatter: Scatter) -> list[tuple[str, str]]:
    message, steps = estimate.message, estimate.iterations
    if estimate.success and estimate.method != "direct":
        brief = f"converged ({estimate.method}, {steps} iteration{'s' * (steps != 1)})"
        message = message.replace(estimate.status.message, brief)
    outcome = ("Outcome", message)
    if not estimate.success:
        return [outcome]
    facts = [("Errors", convention(estimate)), *_goodness(estimate)]
    facts += _terms(estimate) if isinstance(estimate, JointEstimate) else []
    if words := biases(estimate, estimate.names):
        facts.insert(1, ("Bias", f"{words}. interval() and band() allow for it; the values above do not"))
    if scatter.points and not scatter.doubt:
        facts.append(("Within 1σ", f"{scatter.within:.0%} of the points (68% expected)"))
    if pairs := _correlations(estimate):
        facts.append(("Correlated", pairs))
    penalties = [f"{name} = {value:.4g}" for name in ("ridge", "lasso") if (value := getattr(estimate, name))]
    if penalties:
        facts.append(("Penalty", listing(penalties)))
    if estimate.fit.consensus:
        facts.append(("RANSAC", f"threshold {estimate.threshold:.3g}, {estimate.trials} trials"))
    return [*facts, outcome]


def summarise(estimate: Estimate) -> Summary:
    loss = "" if estimate.loss == "squared" else f", {estimate.loss} loss"
    loss += f" at {estimate.objective.quantile:g}" if estimate.objective.quantile else ""
    points = f"{estimate.n_points:,} {'inliers' if estimate.fit.consensus else 'points'}"
    heading = f"{'Fit' if estimate.success else 'FAILED fit'} of {estimate.model_name} to {points}{loss}"
    if estimate.remarks is not None:
        return Summary(heading, parameter_rows(estimate), *estimate.remarks)
    with np.errstate(all="ignore"):
        scatter = scatter_of(estimate)
        return Summary(heading, parameter_rows(estimate), _facts(estimate, scatter), list(concerns(estimate, scatter)))


def _parameter_lines(summary: Summary) -> list[str]:
    rows = [(name, *value.partition(" ± "), remark) for name, value, remark in summary.parameters]
    parts = [tuple(map(printable, row)) for row in rows]
    names, values, signs, errors, _ = (max(map(len, column)) for column in zip(*parts, strict=True))
    errors += max(signs, 3)
    return [
        f"  {name:<{names}} = {value:>{values}}{sign + error:<{errors}}  {remark}".rstrip()
        for name, value, sign, error, remark in parts
    ]


def result_text(estimate: Estimate) -> str:
    return text_of(summarise(estimate))


def text_of(summary: Summary) -> str:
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


def result_html(estimate: Estimate) -> str:
    return html_of(summarise(estimate))


def html_of(summary: Summary) -> str:
    # A translucent ground reads well in both light and dark themes.
    warning = '<div style="background:rgba(230,159,0,0.2);padding:0.3em 0.6em;margin-top:0.3em">{}</div>'
    warnings = "".join(warning.format(escape(words)) for words in summary.concerns)
    tables = _table(list(summary.parameters)) + _table(list(summary.facts))
    return f"<div><strong>{escape(summary.heading)}</strong>{tables}{warnings}</div>"
