"""Labels that contradict the positions are refused, also where the shapes would hide it."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose

import fastfit as ff

line = ff.models.line
TIME, WELLS = np.linspace(1, 3, 6), list("abcdef")
VALUES = 1 + 2 * TIME + 0.1 * np.cos(np.arange(36).reshape(6, 6))
FRAME, ERRORS = pd.DataFrame(VALUES, WELLS, TIME), np.linspace(0.1, 0.9, 6)
BY_WELL, BY_TIME = pd.Series(ERRORS, WELLS), pd.Series(ERRORS, TIME)
CUBE = xr.DataArray(VALUES, {"well": WELLS, "time": TIME})


@pytest.mark.parametrize("verb", [ff.fit, ff.fit_many])
@pytest.mark.parametrize("table", [FRAME, CUBE, CUBE.chunk(well=2)], ids=["frame", "DataArray", "lazy"])
@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"sigma": BY_WELL}, r"sigma is labelled like the rows.*\[:, None\]"),
        ({"sigma": BY_TIME[::-1]}, "different indexes"),
        ({"sigma": 0.1, "sigma_x": BY_WELL}, "sigma_x is labelled like the rows"),
        ({"x": BY_WELL}, "x is labelled like the rows"),
        ({"x": pd.Series(TIME, TIME)[::-1]}, "different indexes"),
        ({"sigma": FRAME.T}, "different indexes"),
        ({"sigma": FRAME.iloc[:, ::-1]}, "different indexes"),
        ({"sigma": BY_WELL[::-1].to_frame()}, "different indexes"),
    ],
)
def test_a_square_table_is_not_paired_against_its_labels(verb, table, options, words):
    options = {"x": TIME} | options
    with pytest.raises(ValueError, match=words):
        verb(line, options.pop("x"), table, **options)


@pytest.mark.parametrize("verb", [ff.fit, ff.fit_many])
@pytest.mark.parametrize("x", [TIME, pd.Series(TIME), pd.Series(TIME, TIME)])
def test_labels_that_agree_or_only_count_are_accepted(verb, x):
    expected = verb(line, TIME, VALUES, sigma=ERRORS)
    for table in (FRAME, FRAME.reset_index(drop=True)):
        assert_allclose(verb(line, x, table, sigma=BY_TIME).stderr, expected.stderr)


def test_other_labelled_arguments_of_a_batch():
    unnamed = FRAME.reset_index(drop=True)
    for table, options in (
        (unnamed, {"sigma": unnamed.std(axis=1)}),
        (FRAME.T, {"sigma": BY_WELL, "axis": 0}),
        (FRAME, {"sigma": xr.DataArray(ERRORS, {"well": WELLS})}),
        (CUBE, {"fixed": {"slope": BY_WELL[::-1]}}),
        (VALUES, {"sigma": BY_WELL[::-1], "sigma_x": BY_WELL}),
    ):
        with pytest.raises(ValueError, match=r"labelled like|different indexes"):
            ff.fit_many(line, TIME, table, **options)


def test_starts_and_bounds_labelled_with_the_names_go_by_name():
    upper = pd.Series({"slope": 1.5, "intercept": 9})
    assert ff.fit(line, TIME, VALUES[0], bounds=(0, upper))["slope"] == 1.5
    starts = pd.DataFrame({"slope": 1.0, "intercept": 5.0}, WELLS)
    assert_allclose(ff.fit_many(line, TIME, FRAME, starts, bounds=(0, upper))["slope"], 1.5)


def test_a_covariance_matrix_and_a_series_beside_a_data_array():
    y, matrix = FRAME.iloc[0], pd.DataFrame(np.eye(6) + 0.2, TIME, TIME)
    assert ff.fit(line, TIME, y, sigma=matrix).success
    for given, sigma in ((y, matrix.iloc[:, ::-1]), (CUBE[0], BY_TIME[::-1])):
        with pytest.raises(ValueError, match="different indexes"):
            ff.fit(line, TIME, given, sigma=sigma)


def test_lazy_data_arrays_are_checked_as_others_are():
    def tilted(x, a, b):
        return a * x[0] + b * x[1] ** 2

    u, v = xr.broadcast(*(xr.DataArray(TIME, {name: TIME}) for name in "uv"))
    image = (4 * u - v**2).chunk(u=2)
    assert_allclose(ff.fit(tilted, (u.chunk(), v), image, sigma=1 + image.v).params, (4, -1))
    for x, y, sigma, words in (
        ((u, v), image.T, None, "transpose"),
        ((u.chunk(), v.chunk()), image.T.compute(), None, "transpose"),
        ((u, v), image[::-1], None, "different coordinates"),
        ((u, v), image, (1 + image.u).chunk(), "broadcast_like"),
    ):
        with pytest.raises(ValueError, match=words):
            ff.fit(tilted, x, y, sigma=sigma)


@pytest.mark.parametrize("name", ["Y", "x", "sigma", "where"])
@pytest.mark.parametrize("cut", [np.s_[:-1], np.s_[:1], np.s_[..., :-1], np.s_[None]])
def test_a_block_of_a_batch_with_another_shape_than_declared(name, cut):
    arrays = {"x": np.tile(TIME, (6, 1)), "Y": VALUES, "sigma": VALUES, "where": np.ones(6, bool)}
    arrays = {key: da.from_array(value, 3) for key, value in arrays.items()}
    arrays[name] = arrays[name].map_blocks(lambda block: block[cut], meta=arrays[name]._meta)
    with pytest.raises(ValueError, match=f"of {name} was declared .* its block has shape"):
        ff.fit_many(line, **arrays).compute()


VERBS = [ff.fit, ff.ransac, ff.fit_many, lambda model, x, y, p0: ff.Fitter(model, p0).fit(x, y)]


@pytest.mark.parametrize("verb", VERBS)
def test_a_series_in_a_dict_must_match_y(verb):
    def model(x, a, b):
        return a + b * x["time"]

    y = pd.Series(1 + 2 * TIME, WELLS)
    with pytest.raises(ValueError, match="different indexes"):
        verb(model, {"time": pd.Series(TIME, WELLS)[::-1]}, y, (1, 1))
    assert_allclose(ff.fit(model, {"time": pd.Series(TIME, WELLS)}, y, (1, 1)).params, (1, 2))


@pytest.mark.parametrize("verb", VERBS)
def test_x_must_match_a_series_with_which_the_model_would_align_it(verb):
    x, dose = pd.Series(TIME, WELLS), pd.Series(ERRORS**2, WELLS)[::-1]
    y = 2 * TIME + 3 * dose.to_numpy()
    with pytest.raises(ValueError, match="x and an array that the model captures"):
        verb(lambda x, a, b: a * x + b * dose, x, y, (1, 1))
    assert_allclose(ff.fit(lambda x, a, b: a * x + b * dose.to_numpy(), x, y, (1, 1)).params, (2, 3))
