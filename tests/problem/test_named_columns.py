"""With ``data``, arguments name the columns of a table of any package."""

import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from astropy.table import QTable
from numpy.testing import assert_allclose, assert_array_equal

import fastfit as ff
from tests.routes import NOISE, START, X, Y, by_scipy, decay

SIGMA = 0.01 + 0.002 * X
COLUMNS = {"t": X, "signal": Y, "error": SIGMA, "day": np.arange(30) % 3, "note": ["fine"] * 30}
TABLES = {
    "pandas": pd.DataFrame,
    "polars": pl.DataFrame,
    "pyarrow": pa.table,
    "dict": dict,
    "astropy": QTable,
    "records": lambda columns: pd.DataFrame(columns).to_records(),
}
every_package = pytest.mark.parametrize("table", TABLES.values(), ids=TABLES)


@every_package
def test_every_verb_takes_names(table):
    expected, cov = by_scipy(decay, X, Y, START, sigma=SIGMA, absolute_sigma=True)
    options = {"sigma": "error", "data": table(COLUMNS)}
    results = [
        ff.fit(decay, "t", "signal", START, **options),
        ff.fit(decay, X, "signal", START, **options),
        ff.Fitter(decay, START).fit("t", "signal", **options),
        ff.ransac(decay, "t", "signal", START, threshold=9, **options),
        ff.holdout(decay, "t", "signal", START, **options).result,
        ff.cross_validate(decay, "t", "signal", START, **options).result,
        ff.compare({0: ff.Fitter(decay, START)}, "t", "signal", folds="day", **options)[0].result,
    ]
    for result in results:
        assert_allclose(result.params, expected, 1e-6)
        assert_allclose(result.cov, cov, 1e-4)
    assert_allclose(ff.curve_fit(decay, "t", "signal", START, **options)[0], expected, 1e-6)


@every_package
def test_several_names_are_predictors_and_name_the_coefficients(table):
    data, design = table(COLUMNS), np.column_stack([np.ones(30), X, COLUMNS["day"]])
    result = ff.fit(ff.models.linear(), ["t", "day"], "signal", data=data)
    assert result.names == ("c0", "t", "day")
    assert_allclose(result.params, np.linalg.lstsq(design, Y)[0])
    plane = ff.fit(lambda x, a, b, c: a + b * x[0] + c * x[1], ["t", "day"], "signal", data=data)
    assert_allclose(plane.params, result.params)


@every_package
def test_a_missing_column_is_named_with_those_that_exist(table):
    with pytest.raises(ValueError, match=r"y names 'singal', which is not a column.*'t', 'signal', 'error'"):
        ff.fit(decay, "t", "singal", START, data=table(COLUMNS))
    with pytest.raises(TypeError, match="x names 'note', which holds text"):
        ff.fit(decay, "note", "signal", START, data=table(COLUMNS))


@pytest.mark.parametrize("table", [lambda columns: pd.DataFrame(columns).convert_dtypes(), pl.DataFrame, pa.table])
def test_a_null_is_nan(table):
    data = table({"n": [0, 1, None, 3, 4], "y": [1, 3, 5, None, 9]})
    with pytest.raises(ValueError, match=r"y\[3\] is NaN"):
        ff.fit(ff.models.line, "n", "y", data=data)
    assert_allclose(ff.fit(ff.models.line, "n", "y", data=data, nan_policy="omit").params, (1, 2))


def test_a_column_gives_the_folds():
    validation = ff.cross_validate(decay, "t", "signal", START, data=pl.DataFrame(COLUMNS), folds="day")
    assert_array_equal(validation.held_out(2), COLUMNS["day"] == 2)


@pytest.mark.parametrize("join", [np.array, np.column_stack])
def test_several_names_for_y_are_outputs_in_the_order_of_the_model(join):
    def exchange(t, a, rate):
        return join([a * np.exp(-rate * t), a - a * np.exp(-rate * t)])

    left, made = 2 * np.exp(-X) + NOISE, 2 - 2 * np.exp(-X) + NOISE[::-1]
    result = ff.fit(exchange, "t", ["left", "made"], (1, 2), sigma="error", data=COLUMNS | {"left": left, "made": made})
    y, sigma = join([left, made]).ravel(), join([SIGMA, SIGMA]).ravel()
    assert_allclose(
        result.params, by_scipy(lambda *given: exchange(*given).ravel(), X, y, (1, 2), sigma=sigma)[0], 1e-6
    )
    assert result.compiled


def test_a_name_needs_a_table():
    with pytest.raises(TypeError, match="pass its table as data"):
        ff.fit(decay, "t", "signal", START)
    with pytest.raises(TypeError, match="collect it first"):
        ff.fit(decay, "t", "signal", START, data=pl.LazyFrame(COLUMNS))


def test_no_package_of_tables_is_imported_unasked():
    code = "import sys, fastfit; print(*{'narwhals', 'pandas', 'polars', 'pyarrow'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code]).strip() == b""
