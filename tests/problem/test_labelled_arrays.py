"""xarray objects are matched by their dimensions, and give the fits of their plain values."""

import pickle

import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

import fastfit as ff

TIME, START = np.linspace(0, 4, 5), (2.0, -0.5)
model = ff.models.exponential
RATES = xr.DataArray(-np.linspace(0.3, 1.5, 25).reshape(5, 5), {"row": list("vwxyz"), "column": 10.0 * np.arange(5)})


@pytest.fixture(params=["memory", "dask"])
def cube(request):
    """Its sides are equal, so that a transposed argument would pass any check of shapes."""
    time = xr.DataArray(TIME, {"time": TIME})
    cube = (3 * np.exp(time * RATES)).assign_coords(area=RATES**2, seconds=60 * time, run=7)
    return cube.chunk(row=2, time=3) if request.param == "dask" else cube


@pytest.mark.parametrize("form", ["name", "array", "values", "inferred", "axis"])
def test_x_in_any_form_and_the_coordinates_are_kept(cube, form):
    x, options = {
        "name": ("time", {"dim": "time"}),
        "array": (cube.seconds / 60, {"dim": "time"}),
        "values": (TIME, {"dim": "time"}),
        "inferred": ("time", {}),
        "axis": (TIME, {"axis": 0}),
    }[form]
    fits = ff.fit_many(model, x, cube, START, **options).to_xarray()
    assert (fits["b"].chunks is None) == (cube.chunks is None)
    xr.testing.assert_allclose(fits["b"].compute(), RATES.assign_coords(area=RATES**2, run=7))
    assert fits["cov"].dims == ("row", "column", "parameter", "other_parameter")
    assert_allclose(fits["b_stderr"] ** 2, fits["cov"].sel(parameter="b", other_parameter="b"))


def test_arguments_for_each_row_are_matched_by_dimension(cube):
    cube = cube + 0.01 * np.cos(7 * cube.time)
    amplitude, where, sigma = 3 + 0.001 * cube.column, (RATES < -0.5).T, 0.01 - RATES.T
    batch = ff.fit_many(model, "time", cube, {"b": RATES.T}, fixed={"a": amplitude}, where=where, sigma=sigma).compute()
    y = cube.transpose(..., "time").values
    plain = ff.fit_many(
        model,
        TIME,
        y,
        {"b": RATES.values},
        fixed={"a": amplitude.values},
        where=RATES.values < -0.5,
        sigma=0.01 - RATES.values[..., None],
    )
    assert_array_equal(batch.params, plain.params)
    assert_array_equal(batch.stderr, plain.stderr)


def test_starts_along_a_dimension_of_parameters(cube):
    starts = xr.concat([RATES, 3 + 0 * RATES], xr.DataArray(["b", "a"], dims="name", name="name"))
    for p0 in (starts, starts[::-1].drop_vars("name"), starts.to_dataset("name")):
        assert_allclose(ff.fit_many(model, "time", cube, p0, max_iter=2)["b"], RATES)


def test_images_by_two_coordinates():
    u, v = (xr.DataArray(np.arange(7.0), {name: np.arange(7.0)}) for name in "uv")
    centres = xr.DataArray([2.5, 3.5], dims="frame")
    frames = (9 * np.exp(-0.5 * ((u - centres) ** 2 + (v - 3) ** 2)) + 1).transpose("v", "frame", "u")
    batch = ff.fit_many(ff.models.gaussian_2d, ("u", "v"), frames, (8, 3, 3, 1, 1, 0), dim=("u", "v"))
    assert_allclose(batch.params[:, 1:3], [[2.5, 3], [3.5, 3]])


def test_plain_arrays_and_names_that_clash():
    batch = ff.fit_many(lambda x, chi2, dim_0: chi2 + dim_0 * x, TIME, [1 + 2 * TIME, 3 + 4 * TIME])
    fits = pickle.loads(pickle.dumps(batch)).to_xarray()
    assert_allclose([fits["chi2"], fits["dim_0_"], fits["chi2_"]], [[1, 3], [2, 4], [0, 0]], atol=1e-12)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dim": "depth"}, "not a dimension of Y"),
        ({"x": "depth"}, "not a coordinate of Y"),
        ({"axis": 0}, "give one of them"),
        ({"sigma": -RATES[::-1]}, "different coordinates"),
        ({"where": xr.DataArray(TIME > 1, dims="time")}, "where has the dimension 'time'"),
        ({"Y": RATES.to_dataset(name="rate")}, "choose one of its variables"),
    ],
)
def test_bad_arguments_are_named(cube, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        ff.fit_many(**{"model": model, "x": "time", "Y": cube, "p0": START, "dim": "time"} | options)


def test_a_frame_is_indexed_by_the_coordinates(cube):
    frame = ff.fit_many(model, "time", cube, START).to_frame()
    assert_allclose(frame.loc[("w", 20.0), "b"], RATES.sel(row="w", column=20))
