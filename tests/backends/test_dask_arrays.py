"""A fit of Dask arrays is the fit of the same values in memory. These use Dask's local scheduler."""

import pickle

import dask
import dask.array as da
import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

import fastfit as ff
from fastfit.backends import medians
from tests.routes import opaque

decay, START = ff.models.decay, (2.0, 1.0, 0.0)
RNG = np.random.default_rng(0)
X = np.linspace(0, 5, 9000)
Y = decay(X, 3, 1.3, 0.5) + 0.05 * RNG.standard_t(5, X.size)
SIGMA = 0.03 + 0.01 * X
ROWS = decay(X[::300], 3, RNG.uniform(0.7, 1.5, (6, 5, 1)), 0.5) + RNG.normal(0, 0.03, (6, 5, 30))


@pytest.fixture(autouse=True)
def local_scheduler():
    with dask.config.set(scheduler="sync"):
        yield


def lazy(array, chunks=4000):
    return da.from_array(array, chunks, asarray=False)


def assert_same(result, expected):
    assert (abs(result.params - expected.params) <= 1e-4 * expected.stderr).all()
    assert_allclose(result.stderr, expected.stderr, rtol=1e-4)
    assert_allclose([result.chi2, result.r2, result.dof], [expected.chi2, expected.r2, expected.dof], rtol=1e-6)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"p0": None},
        {"sigma": 0.05},
        {"sigma": SIGMA},
        {"sigma": SIGMA, "sigma_x": 0.01},
        {"bounds": {"b": (0, 1.2)}, "fixed": {"c": 0.5}},
        {"loss": "huber"},
        {"loss": "tukey", "p0": None},
        {"ridge": 2.0},
    ],
)
def test_options_mean_what_they_do_in_memory(options):
    options = {"p0": START} | options
    assert_same(ff.fit(decay, lazy(X), lazy(Y), **options), ff.fit(decay, X, Y, **options))


def test_counts_and_absolute_deviations():
    counts = np.random.default_rng(1).poisson(decay(X, 9, 1, 1)).astype(np.uint8)
    assert_same(*(ff.fit(decay, X, y, (5, 1, 1), loss="poisson") for y in (lazy(counts), counts)))
    first, second = (ff.fit(ff.models.line, X, y, loss="absolute") for y in (lazy(Y, 5000), Y))
    assert_allclose(abs(first.residuals).sum(), abs(second.residuals).sum(), rtol=1e-8)


@pytest.mark.parametrize(
    ("x", "y"),
    [
        (X, lazy(Y)),
        (lazy(X), Y),
        (lazy(X, 1700), lazy(Y, ((1, 0, 5000, 3999),))),
        (lazy(X.reshape(90, 100), 40), lazy(Y.reshape(90, 100), 60)),
        (lazy(X), lazy(Y[:, None])),
        (xr.DataArray(X).chunk(3000), xr.DataArray(Y).chunk(5000)),
    ],
)
def test_any_mixture_of_arrays_and_chunks(x, y):
    sigma = lazy(SIGMA, 2500)
    assert_same(ff.fit(decay, x, y, START, sigma=sigma), ff.fit(decay, X, Y, START, sigma=SIGMA))


def test_no_x_is_the_index_in_the_whole_array():
    assert_allclose(ff.fit(ff.models.line, None, lazy(Y)).params, np.polyfit(np.arange(9000), Y, 1)[::-1], rtol=1e-10)


def test_several_predictors():
    table = np.c_[X, np.sin(X)]
    expected = np.linalg.lstsq(np.c_[np.ones(9000), table], Y)[0]
    assert_allclose(ff.fit(ff.models.linear(), lazy(table), lazy(Y)).params, expected, rtol=1e-10)
    for x in (lazy(table.T), (lazy(X), np.sin(X))):
        assert_allclose(ff.fit(lambda x, a, b, c: a + b * x[0] + c * x[1], x, lazy(Y)).params, expected, rtol=1e-10)


@pytest.mark.parametrize("degree", [1, 5])
def test_polynomials_in_timestamps(degree):
    x, model = 1.7e9 + 1000 * X, ff.models.polynomial(degree)
    result, expected = ff.fit(model, lazy(x), lazy(Y)), np.polynomial.Polynomial.fit(x, Y, degree)
    assert_allclose(result.params, expected.convert().coef, rtol=1e-7)
    assert_allclose(result.residuals, Y - expected(x), atol=1e-9)


def test_with_x_in_memory_a_model_may_use_all_of_it():
    result = ff.fit(lambda x, a, b: a + b * (x - x.mean()), X, lazy(Y))
    assert_allclose(result["a"], Y.mean())


def test_missing_points_and_the_members_that_need_the_data():
    y = np.where(np.arange(9000) % 7 == 3, np.nan, Y)
    expected = ff.fit(decay, X, y, START, sigma=SIGMA, nan_policy="omit")
    masked = np.ma.array(np.nan_to_num(y, nan=-999), mask=np.isnan(y))
    for given, options in ((y, {"nan_policy": "omit"}), (masked, {})):
        result = ff.fit(decay, lazy(X), lazy(given), START, sigma=lazy(SIGMA), **options)
        assert_same(result, expected)
        for name in ("residuals", "normalized_residuals", "weights", "inliers", "rss", "aic"):
            assert_allclose(getattr(result, name), getattr(expected, name), atol=1e-6)
        assert_allclose(result.predict(), decay(X, *result.params))
        assert_allclose(result.jacobian(), expected.jacobian(), atol=1e-6)
        stored = pickle.dumps(result)
        assert len(stored) < 20_000
        assert_array_equal(pickle.loads(stored).predict([0, 1]), result.predict([0, 1]))


@pytest.mark.parametrize(
    ("name", "value", "options"),
    [("y", np.nan, {}), ("x", np.inf, {}), ("sigma", 0, {}), ("sigma_x", np.nan, {}), ("y", -1, {"loss": "poisson"})],
)
def test_errors_name_the_bad_point(name, value, options):
    arrays = {"x": X, "y": Y + 1} | ({} if options else {"sigma": SIGMA, "sigma_x": SIGMA})
    arrays[name] = np.where(np.arange(9000) == 8123, value, arrays[name])
    with pytest.raises(ValueError, match=rf"^{name}\[8123\] is"):
        ff.fit(decay, p0=(2, 1, 1), **{key: lazy(array) for key, array in arrays.items()}, **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": lambda x, a, b, c: a * x if opaque(a) > 0 else b * x}, "can be compiled"),
        ({"model": lambda x, a, b, c: a * (x - x.mean())}, "can be compiled"),
        ({"model": lambda x, a, b, c: a * x + b * SIGMA}, "further predictor"),
        ({"p0": (1, -1e3, 0)}, "not finite at p0"),
        ({"x": lazy(X[:-1])}, "x has shape"),
        ({"y": lazy(Y)[lazy(Y) > 1]}, "compute_chunk_sizes"),
        ({"y": dask.delayed(Y)}, "from_delayed"),
        ({"y": lazy(Y + 1j)}, "complex"),
        ({"y": lazy(Y)[:0]}, "empty"),
        ({"sigma": da.eye(9000)}, "mixes the chunks"),
        ({"sigma": 1, "sigma_x": lazy(-X)}, "negative"),
        ({"ridge": "cv"}, "not available on Dask"),
    ],
)
def test_what_cannot_be_done_is_refused(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        ff.fit(**{"model": decay, "x": lazy(X), "y": lazy(Y), "p0": START} | options)


def test_ransac_is_refused_and_curve_fit_loads_the_data():
    with pytest.raises(ValueError, match="not available on Dask"):
        ff.ransac(decay, lazy(X), lazy(Y), START)
    params, _ = ff.curve_fit(lambda x, a, b: a + b * (x - x.mean()), lazy(X), lazy(Y))
    assert_allclose(params[0], Y.mean())


@pytest.mark.parametrize("kept", [2000, 10**6])
@pytest.mark.parametrize("values", [Y, Y[1:], np.round(Y, 3)])
def test_the_median_is_exact(values, kept, monkeypatch):
    monkeypatch.setattr(medians, "KEPT", kept)
    monkeypatch.setattr("fastfit.backends.dask_source.SAMPLED_VALUES", 0)
    monkeypatch.setattr("fastfit.backends.dask_source.SMALLEST_SAMPLE", 100)
    result = ff.fit(ff.models.polynomial(0), None, lazy(values), fixed={"c0": 0.0}, loss="huber")
    assert result.scale == pytest.approx(np.median(abs(values)) / 0.6744897501960817, rel=1e-12)


def misdeclared(values, middle):
    """Three blocks declared to hold 3,000 points each, of which the second is made by ``middle``."""
    parts = np.split(values, 3)
    parts[1] = middle(parts[1])
    return da.concatenate([da.from_delayed(dask.delayed(part), (3000,), float) for part in parts])


@pytest.mark.parametrize("middle", [lambda a: a[:-1], lambda a: np.r_[a, a], lambda a: a[:0]])
@pytest.mark.parametrize("chunks", [3000, 4000])
@pytest.mark.parametrize("name", ["x", "y", "sigma"])
def test_a_block_that_is_not_as_declared_is_refused(name, chunks, middle):
    values = {"x": X, "y": Y, "sigma": SIGMA}
    arrays = {key: misdeclared(array, middle) if key == name else lazy(array, chunks) for key, array in values.items()}
    with pytest.raises(ValueError, match=r"chunk \[3000:6000\].*declared with shape \(3000,\)"):
        ff.fit(decay, p0=START, **arrays)


def test_a_block_with_another_axis_is_refused():
    with pytest.raises(ValueError, match=r"its block has shape \(3000, 2\)"):
        ff.fit(decay, X, misdeclared(Y, lambda a: np.c_[a, a]), START)


def test_blocks_that_are_all_short_alike_are_refused():
    with pytest.raises(ValueError, match="declared"):
        ff.fit(ff.models.line, *(misdeclared(values, lambda a: a[:10]) for values in (X, Y)))


@pytest.mark.parametrize(
    ("model", "truth", "options"),
    [
        (ff.models.sine, (1, 55, 0.4, 0.2), {}),
        (ff.models.gaussian, (4, 3.1, 0.01, 1), {}),
        (ff.models.gaussian, (4, 3.1, 0.05, 1), {"loss": "huber"}),
        (ff.models.gaussian, (4, 3.1, 0.05, 1), {"p0": (1, -40, 0.1, 0)}),
        (ff.models.gaussian, (9, 3.1, 0.05, 1), {"loss": "poisson"}),
    ],
    ids=["wave", "narrow peak", "robust", "rescue", "counts"],
)
@pytest.mark.parametrize("masked", [False, True])
def test_a_search_finds_what_it_does_in_memory(model, truth, options, masked):
    rng, mean = np.random.default_rng(3), model(X, *truth)
    y = rng.poisson(mean) if options.get("loss") == "poisson" else mean + rng.normal(0, 0.3, X.size)
    y = np.ma.masked_equal(np.where(rng.random(X.size) < 0.1, 999, y), 999) if masked else y
    result = ff.fit(model, lazy(X), lazy(y), **options)
    assert_same(result, ff.fit(model, X, y, **options))
    assert_allclose(result.params[1], truth[1], rtol=0.01)


@pytest.mark.parametrize("points", [slice(None), slice(None, None, 1100)], ids=["rounded", "few"])
def test_the_robust_scale_has_the_same_floor(points):
    x, y = X[points], np.round(4 * Y) / 4 if points.step is None else Y[points]
    result, expected = (ff.fit(decay, x, each, START, loss="huber") for each in (lazy(y, 5000), y))
    assert_same(result, expected)
    assert_allclose(result.scale, expected.scale, rtol=1e-4)


MEMBERS = "params last_params stderr cov chi2 dof reduced_chi2 r2 status success iterations undetermined at_bound"


@pytest.mark.parametrize("chunks", [(4, 2, 30), (6, 5, 7)])
def test_a_lazy_batch_has_the_bits_of_one_in_memory(chunks):
    x, options = X[::300], {"p0": {"a": np.arange(1.0, 6.0), "b": 1, "c": 0}, "sigma": 0.02 + 0.01 * ROWS[:, :1]}
    batch = ff.fit_many(decay, lazy(x, 7), lazy(ROWS, chunks), where=lazy(ROWS, 3)[..., 0] > 3.48, **options)
    expected = ff.fit_many(decay, x, ROWS, where=ROWS[..., 0] > 3.48, **options)
    assert isinstance(batch.params, da.Array) and 0 < expected.success.sum() < 30
    place = tuple(np.argwhere(expected.success)[-1])
    for each in (batch, batch.persist(), batch.compute(), pickle.loads(pickle.dumps(batch))):
        for name in MEMBERS.split():
            assert_array_equal(getattr(each, name), getattr(expected, name), strict=True)
        assert_array_equal(each["b"], expected["b"])
        assert_array_equal(each.predict(), expected.predict())
        assert_array_equal(each.predict([0, 1]), expected.predict([0, 1]))
        assert_array_equal(each[place].residuals, expected[place].residuals)


def test_a_lazy_batch_reads_only_the_chunks_that_are_asked_for():
    read = []

    def load(block):
        read.append(block.shape)
        return block

    y = lazy(ROWS, (2, 5, 30)).map_blocks(load, meta=np.empty((0, 0, 0)))
    rates = ff.fit_many(decay, X[::300], y, START)["b"]
    assert not read
    rates[:2].compute()
    assert read == [(2, 5, 30)]


def test_a_lazy_batch_with_masks_bad_rows_its_own_x_and_no_start():
    x, y = X[::300] * np.ones((6, 1, 1)), np.ma.array(ROWS.copy())
    y[1, 1, 4], y[2, 2, 4] = np.nan, 999
    y[2, 2, 4] = np.ma.masked
    batch = ff.fit_many(decay, lazy(x, 4), lazy(y, (6, 5, 30)))
    with pytest.warns(ff.FitWarning, match="1 of 30 fits failed"):
        computed, expected = batch.compute(), ff.fit_many(decay, x, y, START)
    assert_allclose(computed.params, expected.params, rtol=1e-6)
    assert np.isnan(computed[2, 2].residuals[4])


def test_a_lazy_batch_of_a_plain_python_model_or_a_linear_one():
    x, y = X[::300], lazy(ROWS[0], (2, 30))
    with pytest.warns(ff.FitWarning, match="slow"):
        batch = ff.fit_many(lambda x, a, b, c: decay(x, a, b, c) if opaque(a) > 0 else x, x, y, START)
    assert_allclose(batch.predict(x[:3]), ff.fit_many(decay, x, ROWS[0], START).predict(x[:3]), rtol=1e-6)
    table = np.c_[x, x**2]
    expected = np.polynomial.polynomial.polyval(x[:3], np.polynomial.polynomial.polyfit(x, ROWS[0].T, 2))
    assert_allclose(ff.fit_many(ff.models.linear(), table, y).predict(table[:3]), expected)
    with pytest.raises(ValueError, match="chunk by chunk"):
        ff.fit_many(decay, x, y, START, shared=["b"])


@pytest.mark.parametrize("leading", [(), (0,), (1,)])
def test_a_lazy_batch_of_one_row_or_none(leading):
    y = np.broadcast_to(ROWS[0, 0], (*leading, 30))
    batch, expected = (ff.fit_many(decay, X[::300], each, START) for each in (lazy(y), y))
    assert_array_equal(batch.params, expected.params)
    assert_array_equal(batch.compute().cov, expected.cov)


def test_a_transposed_block_is_refused():
    image = np.arange(12.0).reshape(3, 4)
    turned = da.from_delayed(dask.delayed(image.T.copy)(), (3, 4), float)
    with pytest.raises(ValueError, match="declared"):
        ff.fit(lambda x, a, b: a * x + b, da.from_array(image), turned, (1, 1))
