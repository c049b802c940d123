"""A validation, and a ranking of models, as text, as a table and as a picture."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from ..inference.cross_validation import Ranking, Scores
from .canvas import CURVE, OUTLIER, new_figure
from .console import printable
from .rounding import near_one

LISTED_FOLDS = 12
SCORES = ("train_rmse", "test_rmse", "train_r2", "test_r2")
TRAIN, TEST, FAINT = CURVE, OUTLIER, "0.45"


class Report(NamedTuple):
    title: str
    table: list[list[str]]  # the heading first. The last column is a remark
    notes: list[str]

    def text(self) -> str:
        from textwrap import fill

        table, notes = [list(map(printable, row)) for row in self.table], map(printable, self.notes)
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        lines = [
            "  ".join(["", first.ljust(widths[0]), *map(str.rjust, cells, widths[1:-1]), remark]).rstrip()
            for first, *cells, remark in table
        ]
        return "\n".join([printable(self.title), *lines, *(fill(note, 100, subsequent_indent="  ") for note in notes)])

    def html(self) -> str:
        from html import escape

        def row(cells: list[str], tag: str) -> str:
            return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"

        body = "".join(row(cells, "td") for cells in self.table[1:])
        table = f"<table><thead>{row(self.table[0], 'th')}</thead><tbody>{body}</tbody></table>"
        notes = "".join(f"<p>{escape(note)}</p>" for note in self.notes)
        return f"<div><p><b>{escape(self.title)}</b></p>{table}{notes}</div>"


def _cell(value: float, style: str = ".4g") -> str:
    return "-" if math.isnan(value) else format(value, ".3g" if abs(value) >= 1e9 else style)


def _share_cell(r2: float) -> str:
    return "-" if math.isnan(r2) else near_one(r2, 4)


def _fold_names(validation: Scores) -> np.ndarray:
    folds = validation.folds
    return np.arange(folds.number) if folds.names is None else folds.names


def _heading(validation: Scores, subject: str) -> str:
    scheme = validation.folds.scheme
    return f"{scheme[0].upper()}{scheme[1:]} of {subject} on {validation.folds.used} points"


def _verdict(validation: Scores) -> str:
    train, test = validation.train_error, validation.test_error
    if not validation.overfit:
        return "No sign of overfitting: the error on held-out points is not clearly above twice the training error."
    ratio = f"{test / train:.3g} times" if test < 1e6 * train else "far above"
    return (
        f"The model overfits: its error on held-out points is {ratio} that on the points it was fitted to. "
        "Use fewer parameters, a penalty, or more data."
    )


def _undetermined_note(validation: Scores) -> str:
    return f"the training points of a fold do not determine {', '.join(validation.undetermined)}"


def validation_report(validation: Scores) -> Report:
    folds, names = validation.folds, _fold_names(validation)
    table = [["fold", "test points", "train RMSE", "test RMSE", "train R²", "test R²", ""]]
    long = folds.number > LISTED_FOLDS
    for fold in np.argsort(-validation.errors[1], kind="stable")[:5] if long else range(folds.number):
        scores = ((_share_cell if "r2" in name else _cell)(getattr(validation, name)[fold]) for name in SCORES)
        table.append([str(names[fold]), str(folds.sizes[fold]), *scores, ""])
    notes = [f"These are the 5 worst of {folds.number} folds; to_frame() has them all."] * long
    notes.append(
        f"Overall {validation.measure}: {validation.train_error:.4g} on training points, "
        f"{validation.test_error:.4g} on held-out points."
    )
    notes += [f"Warning: {_undetermined_note(validation)}."] * bool(validation.undetermined)
    return Report(_heading(validation, validation.model_name), table, [*notes, _verdict(validation)])


def validation_frame(validation: Scores) -> Any:
    import pandas as pd

    from .digit_frame import DigitFrame

    columns = {"test_points": validation.folds.sizes} | {name: getattr(validation, name) for name in SCORES}
    return DigitFrame(columns, pd.Index(_fold_names(validation), name="fold", copy=True))


def _remark(ranking: Ranking, key: Any, best: Any) -> str:
    row = ranking.rows[key]
    return ", ".join(["best"] * (key == best) + ["overfits"] * row.overfit + ["failed"] * bool(row.reason))


def comparison_report(ranking: Ranking) -> Report:
    validated, best = ranking.validated, ranking.best
    table = [["model", "parameters", "train error", "test error", "±", "adj. R²", "AIC", "AICc", "BIC", ""]]
    notes = []
    for key, row in ranking.rows.items():
        errors = (*map(_cell, (row.parameters, row.train_error, row.test_error)), _cell(row.test_error_stderr, ".2g"))
        criteria = (_cell(value, ".1f") for value in (row.aic, row.aicc, row.bic))
        table.append([str(key), *errors, _share_cell(row.adj_r2), *criteria, _remark(ranking, key, best)])
        if row.result is not None and row.result.dof <= 0:
            notes.append(f"{key} overfits: with a parameter for each point, it would pass through any data.")
        if row.reason:
            notes.append(f"{key} failed: {row.reason}.")
        elif validated[key].undetermined:
            notes.append(f"{key}: {_undetermined_note(validated[key])}.")
    if not validated:
        return Report("Comparison of models", table, [*notes, "Every model failed, so none is best."])
    some = next(iter(validated.values()))
    if any(each.overfit for each in validated.values()):
        notes.append("A model that overfits has a test error clearly above twice its training error.")
    notes.append(f"Best: {best}, the simplest model within one standard error of the lowest test error.")
    subject = f"{len(ranking.rows)} model{'s' * (len(ranking.rows) > 1)}"
    return Report(f"{_heading(some, subject)} (error: {some.measure})", table, notes)


def comparison_frame(ranking: Ranking) -> Any:
    import pandas as pd

    from .digit_frame import DigitFrame

    index = pd.Index(list(ranking.rows), name="model", tupleize_cols=False)
    frame = DigitFrame([row._asdict() for row in ranking.rows.values()], index)
    return frame.drop(columns=["result", "validation"])


def _axes(ax: Any, width: float, height: float) -> Any:
    """The caller's axes, or those of a new figure."""
    if ax is None:
        ax = new_figure(width, height).subplots()
        ax.spines[["top", "right"]].set_visible(False)
    return ax


def _spans_decades(errors: Any, rounding: float) -> bool:
    shown = np.asarray(errors)[np.isfinite(errors) & (np.asarray(errors) > rounding)]
    return bool(shown.size and shown.max() > 30 * shown.min())


def plot_validation(validation: Scores, ax: Any) -> Any:
    ax, number = _axes(ax, 6.4, 4.0), validation.folds.number
    overall = validation.train_error, validation.test_error
    size = 6 if number <= 50 else 3 if number <= 2000 else 1
    for errors, level, label, colour, marker in zip(
        validation.errors, overall, ("training", "held out"), (TRAIN, TEST), "so", strict=True
    ):
        label = f"{label}: {level:.3g}"
        ax.plot(errors, marker, color=colour, markersize=size, label=label, rasterized=number > 2000, clip_on=False)
        if math.isfinite(level):
            ax.axhline(level, color=colour, linewidth=1, linestyle="--", zorder=3)
    if _spans_decades(overall, validation.rounding):
        ax.set_yscale("log")
    else:
        ax.set_ylim(0, 1.05 * ax.get_ylim()[1])
    if number <= LISTED_FOLDS:
        ax.set_xticks(range(number), map(str, _fold_names(validation)), parse_math=False)
    else:
        ax.locator_params(axis="x", integer=True)
    ax.set(xlabel="fold", ylabel=validation.measure, xlim=(-0.5, number - 0.5))
    verdict = "overfits" if validation.overfit else "no sign of overfitting"
    ax.set_title(f"{validation.model_name}: {verdict}", loc="left", pad=24, parse_math=False)
    ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2, frameon=False, borderaxespad=0, markerscale=6 / size)
    return ax.figure


def plot_comparison(ranking: Ranking, ax: Any) -> Any:
    ax, validated, best = _axes(ax, 6.8, 1.5 + 0.4 * len(ranking.rows)), ranking.validated, ranking.best
    remarks = [_remark(ranking, key, best) for key in ranking.rows]
    labels = [f"{key} ({remark})" if remark else str(key) for key, remark in zip(ranking.rows, remarks, strict=True)]
    ax.set_yticks(range(len(labels)), labels, parse_math=False)
    ax.set_ylim(len(labels) - 0.5, -0.5)
    for label, remark in zip(ax.get_yticklabels(), remarks, strict=True):
        label.set(fontweight="bold" if "best" in remark else "normal", color=FAINT if "failed" in remark else "black")
    if not validated:
        return ax.figure
    places, some = [list(ranking.rows).index(key) for key in validated], validated[best]
    train, test, stderr = np.array([(v.train_error, v.test_error, v.test_error_stderr) for v in validated.values()]).T
    train = np.where((train > some.rounding) | (test <= some.rounding), train, np.nan)  # zero has no logarithm
    ax.plot(train, places, "s", color=TRAIN, label="training")
    ax.errorbar(test, places, xerr=stderr, fmt="o", color=TEST, label="held out")
    ax.axvline(ranking.limit, color=FAINT, linewidth=1, linestyle="--", label="lowest + 1 s.e.")
    if _spans_decades(np.append(train, test), some.rounding):
        ax.set_xscale("log")
        ax.set_xlim(0.6 * np.nanmin(np.append(train, test)), 1.5 * (test + stderr).max())
    else:
        ax.set_xlim(left=0)
    ax.set_xlabel(some.measure)
    ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=3, frameon=False, borderaxespad=0)
    return ax.figure
