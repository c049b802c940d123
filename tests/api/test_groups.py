"""The groups of a table, and rows of unequal length, are each fitted as `fit` would fit them alone."""

import pickle
import tracemalloc

import astropy.units as u
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastfit as ff
from fastfit import Status
from tests.routes import START, by_scipy, decay, plain

RANDOM = np.random.default_rng(0)
NAMES, SIZES = ["elm", "ash", "oak", "fir", "yew"], [12, 300, 9, 40, 17]
RATES = dict(zip(NAMES, (0.8, 1.0, 1.2, 1.4, 1.6), strict=True))
TABLE = pd.DataFrame({"tree": RANDOM.permutation(np.repeat(NAMES, SIZES)), "t": RANDOM.uniform(0, 5, sum(SIZES))})
TABLE["rate"], TABLE["error"] = TABLE.tree.map(RATES), RANDOM.uniform(0.02, 0.04, len(TABLE))
TABLE["y"] = decay(TABLE.t, 3, TABLE.rate, 0.5) + RANDOM.normal(0, TABLE.error)
TABLE["counts"] = RANDOM.poisson(40 * decay(TABLE.t, 3, TABLE.rate, 0.5))
GROUPS = [group for _, group in TABLE.groupby("tree")]
T, Y = ([group[name].to_numpy() for group in GROUPS] for name in ("t", "y"))
ignoring_failures = pytest.mark.filterwarnings("ignore:.* fits (failed|have):fastfit.FitWarning")
ignoring_speed = pytest.mark.filterwarnings("ignore:fit_many is slow:fastfit.FitWarning")


def by_tree(y="y", p0=START, model=decay, data=TABLE, **options):
    return ff.fit_many(model, "t", y, p0, data=data, by="tree", **options)


@pytest.mark.parametrize("table", [pd.DataFrame, pl.from_pandas, pa.table, lambda table: table.to_dict("list")])
def test_each_group_is_fitted_as_scipy_fits_it(table):
    batch = by_tree(data=table(TABLE), sigma="error")
    assert batch.groups.tolist() == batch.to_frame().index.tolist() == sorted(NAMES)
    assert (batch.to_frame().index.name, batch.to_xarray()["b"].dims) == ("tree", ("tree",))
    for row, group in enumerate(GROUPS):
        params, cov = by_scipy(decay, group.t, group.y, START, sigma=group.error, absolute_sigma=True)
        assert_allclose(batch.params[row], params, 1e-6)
        assert_allclose(batch.cov[row], cov, 1e-4)


OPTIONS = [
    *({"loss": loss} for loss in ("huber", "tukey", "cauchy", "arctan", "soft_l1", "absolute")),
    {"y": "counts", "loss": "poisson", "p0": (100, 1, 10)},
    {"p0": None},
    {"p0": (1.0, 400.0, 0.0)},
    {"sigma": "error", "sigma_x": 0.01},
    {"ridge": 1e-3, "bounds": {"c": (0, 0.49)}},
    {"tied": {"c": lambda a: a / 6}, "priors": {"b": (1, 0.1)}},
]


@pytest.mark.parametrize("options", OPTIONS, ids=lambda options: " ".join(options))
def test_every_option_gives_what_a_single_fit_does(options):
    batch, options = by_tree(**options), {"y": "y", "p0": START} | options
    for row, group in enumerate(GROUPS):
        single = ff.fit(decay, "t", data=group, **options)
        assert_allclose(batch.params[row], single.params, 1e-6)
        assert_allclose(batch.stderr[row], single.stderr, 1e-4)
        assert_allclose(batch[row].residuals, single.residuals, atol=1e-5)
        assert batch.rescued[row] == single.rescued


def test_many_groups_without_a_start_do_not_depend_on_the_threads():
    labels = RANDOM.permutation(np.repeat(np.arange(60), RANDOM.integers(15, 60, 60)))
    t = RANDOM.uniform(0, 5, len(labels))
    y = decay(t, 3, 0.5 + labels / 40, 0.5) + RANDOM.normal(0, 0.01, len(t))
    first, second = (ff.fit_many(decay, t, y, by=labels, threads=threads) for threads in (1, 2))
    assert_array_equal(first.params, second.params)
    assert_allclose(first["b"], 0.5 + np.arange(60) / 40, 0.1)


@ignoring_speed
@pytest.mark.parametrize("model", [decay, plain(decay), lambda t, a, b, c: decay(t - t.min(), a, b, c)])
def test_curves_and_residuals_are_in_the_order_of_the_table(model):
    batch = pickle.loads(pickle.dumps(by_tree(model=model)))
    expected = pd.concat([model(group.t, *params) for group, params in zip(GROUPS, batch.params, strict=True)])
    assert_allclose(batch.predict(), expected.sort_index(), 1e-12)
    assert_allclose(batch.residuals, TABLE.y - expected, atol=1e-12)
    assert_allclose(batch.predict([0.0, 1.0])[2], model(np.array([0.0, 1.0]), *batch.group("fir").params))


def test_rows_of_unequal_length_give_lists():
    batch = ff.fit_many(decay, T, Y, START, sigma=[0.1, 0.2, 0.3, np.full(9, 0.4), 0.5])
    assert_allclose(batch.params, by_tree().params, 1e-7)
    assert batch.groups is None
    for row, (curve, residuals) in enumerate(zip(batch.predict(), batch.residuals, strict=True)):
        assert_allclose(curve + residuals, Y[row])
        assert batch.chi2[row] == pytest.approx(np.sum((residuals / (0.1 * (row + 1))) ** 2))


def test_listed_rows_may_have_no_x_several_predictors_masks_and_units():
    assert_allclose(ff.fit_many(ff.models.line, None, [[1, 3, 5], [0, 1, 2, 3]]).params, [[1, 2], [0, 1]], atol=1e-14)
    expected = by_tree().params
    for x in ((T, [2 * t for t in T]), [(t, 2 * t) for t in T]):
        assert_allclose(ff.fit_many(lambda x, *p: decay(x[1] - x[0], *p), x, Y, START).params, expected, 1e-7)
    masked = [np.ma.masked_greater(np.append(y, 99), 50) for y in Y]
    assert_allclose(ff.fit_many(decay, [np.append(t, 1) for t in T], masked, START).params, expected, 1e-7)
    volts = [Y[0] * u.V, *(1000 * y * u.mV for y in Y[1:])]
    assert_allclose(ff.fit_many(decay, T, volts, START).params, expected, 1e-7)


@ignoring_speed
@pytest.mark.parametrize("model", [decay, plain(decay), lambda t, a, b, c: decay(t + 0 * t[1], a, b, c)])
@pytest.mark.parametrize("options", [{}, {"p0": None}, {"loss": "huber"}, {"shared": "c"}], ids=str)
def test_a_group_that_fails_stops_no_other(model, options):
    x, y = [*T[1:3], [1.0], [], T[3]], [*Y[1:3], [2.0], [], np.where(T[3] > 2, np.nan, Y[3])]
    with pytest.warns(ff.FitWarning, match="3 of 5 fits failed|is slow"):
        batch = ff.fit_many(model, x, y, **{"p0": START} | options)
    assert batch.status.tolist() == [0, 0, Status.TOO_FEW_POINTS, Status.TOO_FEW_POINTS, Status.INVALID_DATA]
    assert_allclose(batch.params[:2], ff.fit_many(decay, x[:2], y[:2], **{"p0": START} | options).params, 1e-4)
    assert np.isnan(np.concatenate(batch.predict()[2:])).all()


RATE_FORMS = {
    "in order": [RATES[name] for name in sorted(NAMES)],
    "a dict": RATES,
    "a Series": pd.Series(RATES),
    "a name": "rate",
    "a column": TABLE.rate,
}


@pytest.mark.parametrize("form", RATE_FORMS)
def test_a_value_for_each_group(form):
    rates, expected = RATE_FORMS[form], RATE_FORMS["in order"]
    assert_array_equal(by_tree(fixed={"b": rates})["b"], expected)
    assert_array_equal(by_tree(p0={"a": 2, "b": rates, "c": 0}, bounds={"b": (rates, rates)})["b"], expected)


def test_where_and_the_frame_of_an_earlier_fit_choose_by_label():
    frame = by_tree().to_frame()[::-1]
    again = by_tree(p0=frame[["c", "a", "b"]], where=frame.dof > 10, max_iter=1)
    assert again.status.tolist() == [0, Status.SKIPPED, 0, Status.SKIPPED, 0]
    assert_array_equal(by_tree(where=TABLE.tree != "elm").success, again.groups != "elm")


CODES = RANDOM.permutation(np.arange(60) % 4)
LONG = [f"a label of more than fifteen bytes, {number}" for number in "3121"[:3] + "4"]
LABELS = {
    "wide integers": np.array([-(2**62), 7, 2**16, 2**62]),
    "small integers": np.array([1, 2, 3, 200], np.uint8),
    "floats": np.array([-1.5, 0.0, 0.25, np.inf]),
    "dates": np.arange(4).astype("datetime64[D]").astype("datetime64[us]"),
    "short text": np.array(["", "a", "a b", "é"]),
    "text that differs late": np.array(["compound", "compound 1", "compound 100000", "compound 100001"]),
    "long text": np.sort(LONG),
}
HOLDERS = {
    "array": np.asarray,
    "list": lambda labels: labels.tolist(),
    "pandas": pd.Series,
    "objects": lambda labels: pd.Series(labels).astype(object),
    "categorical": pd.Categorical,
    "nullable": lambda labels: pd.Series(labels).convert_dtypes(),
    "polars": pl.Series,
    "pyarrow": pa.array,
    "chunks": lambda labels: pa.chunked_array([pa.array(labels[:7]), pa.array(labels)[7:]]),
    "dictionary": lambda labels: pa.array(labels).dictionary_encode(),
}


def means_by(labels, y=CODES, **options):
    return ff.fit_many(ff.models.polynomial(0), None, y, by=labels, **options)


@pytest.mark.parametrize("holder", HOLDERS)
@pytest.mark.parametrize("kind", LABELS)
def test_labels_of_any_kind_are_sorted(kind, holder):
    batch = means_by(HOLDERS[holder](LABELS[kind][CODES]))
    assert_allclose(batch["c0"], range(4), atol=1e-14)
    assert_array_equal(batch.groups.astype(LABELS[kind].dtype), LABELS[kind])


def test_categories_keep_their_order_and_unused_ones_are_no_group():
    order, labels = ["low", "never", "mid", "high", "top"], np.array(["low", "mid", "high", "top"])[CODES]
    for column in (pd.Categorical(labels, order), pl.Series(labels, dtype=pl.Enum(order))):
        assert means_by(column).groups.tolist() == ["low", "mid", "high", "top"]
    assert means_by(pl.Series(labels, dtype=pl.Categorical)).groups.tolist() == ["high", "low", "mid", "top"]


def test_several_columns_give_the_combinations_that_occur():
    table = pd.DataFrame({"plate": np.array([*"aabb"])[CODES], "well": np.array([2, 10, 1, 2])[CODES], "y": CODES})
    for options in ({"labels": ["plate", "well"], "data": pl.from_pandas(table)}, {"labels": table[["plate", "well"]]}):
        batch = means_by(**options)
        assert batch.groups.tolist() == [("a", 2), ("a", 10), ("b", 1), ("b", 2)]
        pd.testing.assert_series_equal(batch.to_frame().c0, table.groupby(["plate", "well"]).y.mean().rename("c0"))
    assert means_by("plate", "y", data=table.set_index("plate")).group("b")["c0"] == pytest.approx(2.5)


@pytest.mark.parametrize("holder", [list, pd.Series, pd.Categorical, pl.Series, pa.array])
@pytest.mark.parametrize("known", [(1, 2), ("", "b")])
def test_a_missing_label_is_refused_or_omitted(holder, known):
    labels, y = holder([*known, None, *known, None]), [1, 5, 9, 3, 7, 9]
    for by in (labels, [labels, np.zeros(6)]):
        with pytest.raises(ValueError, match=r"by has no label at row 2 \(2 in all\)"):
            means_by(by, y)
        assert_allclose(means_by(by, y, nan_policy="omit").predict(), [2, 6, np.nan] * 2)


def test_a_masked_label_is_left_out():
    assert_allclose(means_by(np.ma.masked_equal([1, 1, 0, 2, 2], 0), [1, 3, 99, 4, 6])["c0"], [2, 5])


@ignoring_failures
def test_a_large_table_is_sorted_on_threads_and_never_padded():
    """One group has half of the points, and the others crowd the first hash table."""
    labels = np.where(RANDOM.random(450_000) < 0.5, 0, RANDOM.integers(1, 150_000, 450_000) << 20)
    y = RANDOM.normal(size=len(labels))
    means_by(labels, y)  # compiling is ten times as slow while memory is traced
    tracemalloc.start()
    batch = means_by(labels, y, threads=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    means = pd.Series(y).groupby(labels)
    assert_allclose(batch["c0"], means.mean(), atol=1e-12)
    assert_allclose(batch.residuals, y - means.transform("mean"), atol=1e-12)
    assert peak < 40 * y.nbytes
    assert_array_equal(pickle.loads(pickle.dumps(batch)).groups, batch.groups)


def test_columns_may_be_named_by_numbers():
    numbered = TABLE[["t", "y", "tree"]].set_axis(range(3), axis=1)
    assert_array_equal(ff.fit_many(decay, 0, 1, START, data=numbered, by=2).params, by_tree().params)


def test_an_empty_table_has_no_groups():
    assert by_tree(data=TABLE[:0]).to_frame().empty


def test_without_by_each_named_column_is_a_fit():
    batch = ff.fit_many(ff.models.line, "t", ["y", "counts"], data=TABLE)
    assert batch.to_frame().slope["counts"] == pytest.approx(np.polyfit(TABLE.t, TABLE.counts, 1)[0])


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"by": "trees"}, "by names 'trees', which is not a column of data; they are 'tree', 't'"),
        ({"by": [1, 2, 3]}, r"by has 3 labels but y has shape \(378,\)"),
        ({"by": [1, "a"] * 189}, "cannot be sorted together"),
        ({"by": TABLE.tree[::-1]}, "different indexes"),
        ({"x": np.arange(5.0)}, "x has shape .5,. but y has 378 points"),
        ({"data": TABLE.groupby("tree")}, "data is a groupby; pass its table"),
        ({"data": None, "by": None, "x": None, "Y": TABLE.groupby("tree").y}, "Y is a groupby; pass its table"),
        ({"axis": 0}, "axis and dim"),
        ({"sigma": 0.0}, "sigma is 0.0"),
        ({"fixed": {"b": "t"}}, "fixed for b must be the same throughout a group"),
        ({"where": TABLE.t > 1}, "filter the table"),
        ({"fixed": {"b": {"ash": 1}}}, "no entry for the group 'elm'"),
        ({"data": None, "x": TABLE.t, "Y": TABLE.y}, "needs its table as data"),
        ({"by": None, "x": T[::-1], "Y": Y}, "row 0 has 17 values of x but its y has shape .300,."),
        ({"by": None, "x": T[0], "Y": Y}, "x must be a list with an entry for each"),
    ],
)
def test_a_bad_argument_is_named(changes, words):
    with pytest.raises((TypeError, ValueError), match=words):
        ff.fit_many(**{"model": decay, "x": "t", "Y": "y", "p0": START, "data": TABLE, "by": "tree"} | changes)


@pytest.mark.parametrize("holder", [pa.array, np.array])
def test_labels_of_any_length_that_differ_in_one_letter_are_told_apart(holder):
    names = sorted({"a" * size for size in range(35)} | {"a" * k + "b" + "a" * j for k in range(34) for j in range(9)})
    codes = np.random.default_rng(0).permutation(np.tile(np.arange(len(names)), 3))
    batch = means_by(holder([names[code] for code in codes]), codes + 1.0)
    assert batch.groups.tolist() == names
    assert_allclose(batch["c0"], np.arange(len(names)) + 1)
