"""Each cell of the manual's tables of what combines with what either works or raises clearly."""

import re
from pathlib import Path

import numpy as np
import pytest

import fastfit as ff
from fastfit.models import decay

REFERENCE = (Path(__file__).parents[2] / "docs/reference.md").read_text("utf-8")
TRUE, X = (100, 0.8, 10), np.linspace(0, 6, 60)
Y = np.rint(decay(X, *TRUE) + np.random.default_rng(0).normal(0, 1, 60))
ARRAYS = {"sigma": np.ones(60), "covariance": 0.3 ** abs(np.subtract.outer(range(60), range(60)))}
ARRAYS |= {"table": {"x": X, "y": Y}, "labels": np.arange(60) % 2}


def cells():
    section = REFERENCE.split("## What combines with what")[1].split("\n## ")[0]
    for table in re.findall(r"(?:^\|.*\n)+", section, re.M):
        header, _, *rows = ([cell.strip(" `") for cell in line.split("|")[1:-1]] for line in table.splitlines())
        for options, *marks in rows:
            for column, mark in zip(header[1:], marks, strict=True):
                yield ("fit", f"{options}, {column}", mark) if "=" in column else (column, options, mark)


def fitted(verb, start, options):
    x, y = ("x", "y") if "data" in options else (X, Y)
    if verb == "Fitter":
        of_data = {name: options.pop(name, None) for name in ("sigma", "data")}
        return ff.Fitter(decay, start, **options).fit(x, y, **of_data).params
    if verb == "fit_many":
        return ff.fit_many(decay, x, [y, y, y], start, **options).params[1]
    if verb == "compare":
        return ff.compare({"decay": ff.Fitter(decay, start)}, x, y, **options)["decay"].result.params
    answer = getattr(ff, verb)(decay, x, y, start, **options)
    return getattr(answer, "result", answer).params


@pytest.mark.parametrize("start", [(80, 1, 9), None], ids=["start", "search"])
@pytest.mark.parametrize(("verb", "options", "mark"), list(cells()))
def test_cell(verb, options, mark, start):
    given = eval(f"dict({options})", dict(ARRAYS))
    if mark == "✓":
        np.testing.assert_allclose(fitted(verb, start, given), TRUE, rtol=0.06)
    else:
        with pytest.raises((ValueError, TypeError), match="|".join([*given, "covariance", "cv", "poisson"])):
            fitted(verb, start, given)


def test_reference_lists_every_public_name_and_status():
    names = [*ff.__all__, *ff.models.__all__, *(status.name for status in ff.Status)]
    assert [name for name in names if not re.search(rf"`(ff\.)?{name}\b", REFERENCE)] == []
