from functools import partial

import numpy as np
import pytest
from hypothesis import assume, example, given, settings
from hypothesis import strategies as st
from scipy.optimize import lsq_linear

import fastfit as ff
from fastfit.backends import medians
from fastfit.records.settings import Settings

seeded = settings(derandomize=True, deadline=None, max_examples=60)


@seeded
@given(st.integers(0, 2**32), st.sampled_from([2, 5, 19]), st.sampled_from([0.0, 0.99, 0.99999]))
def test_bounded_linear_fit_is_the_constrained_minimum(seed, columns, overlap):
    rng = np.random.default_rng(seed)
    design = (1 - overlap) * rng.normal(size=(60, columns)) + overlap * rng.normal(size=(60, 1))
    y = design @ rng.normal(size=columns) + rng.normal(0, 10 ** rng.uniform(-6, 0), 60)
    bounds = (-rng.random(columns), rng.random(columns))
    result = ff.fit(ff.models.linear(False), design, y, bounds=bounds)
    exact = lsq_linear(design, y, bounds, "bvls", tol=1e-15)
    assert result.chi2 == pytest.approx(np.sum((y - design @ result.params) ** 2), rel=1e-6)
    assert result.chi2 <= 2 * exact.cost * (1 + 1e-6)
    assert ((bounds[0] <= result.params) & (result.params <= bounds[1])).all()


@pytest.mark.parametrize("columns", [3, 8, 21, 70])
@pytest.mark.parametrize("ridge", [None, 2.0])
def test_covariance_of_many_parameters_is_the_textbook_one(columns, ridge):
    rng = np.random.default_rng(columns)
    design, y = rng.normal(size=(150, columns)) + 0.5, rng.normal(size=150)
    inverse = np.linalg.inv(design.T @ design + (ridge or 0) * np.eye(columns))
    result = ff.fit(ff.models.linear(False), design, y, sigma=1.0, ridge=ridge)
    np.testing.assert_allclose(result.cov, inverse @ design.T @ design @ inverse, rtol=1e-9, atol=1e-14)


@seeded
@given(st.lists(st.integers(-9, 9), min_size=20, max_size=300).filter(lambda values: np.median(np.abs(values)) > 0))
def test_scale_is_the_exact_median_with_ties(values):
    values = [*values, 1, 2]  # so that their step is 1, which sets no floor above the median
    assume(5 * np.unique_counts(values).counts.max() < len(values))  # nor may a plateau
    result = ff.fit(ff.models.polynomial(0), None, values, fixed={"c0": 0.0}, loss="huber")
    assert result.scale == pytest.approx(np.median(np.abs(values)) / 0.6744897501960817, rel=1e-12)


def bounded_median(values, sample, skipped=0):
    def sift(array, bracket):
        for part in np.array_split(array, 7):
            within = part[(bracket.low <= part) & (part <= bracket.high)]
            yield bracket.sifted(len(part), np.sum(part < bracket.low), within)

    return medians.median(partial(sift, values), partial(sift, sample), len(values), skipped)


@pytest.mark.parametrize("points", [200_001, 1_200_000])
def test_scale_of_many_points_is_the_exact_median(points):
    y = np.ma.masked_greater(np.random.default_rng(0).standard_t(2, points).round(3), 2)
    result = ff.fit(ff.models.polynomial(0), None, y, fixed={"c0": 0.0}, loss="huber")
    assert result.scale == pytest.approx(np.median(abs(y.compressed())) / 0.6744897501960817, rel=1e-12)


@seeded
@example(0, 4664, 3, False)  # the two middle values are the bracket's ends
@given(st.integers(0, 2**32), st.integers(1, 9000), st.sampled_from([3, 1000, 10**9]), st.booleans())
def test_median_in_bounded_memory_is_exact(seed, size, distinct, ordered):
    values = np.random.default_rng(seed).integers(0, distinct, size).astype(float)
    values = np.sort(values) if ordered else values
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(medians, "KEPT", 500)
        assert bounded_median(values, values[: seed % 500]) == np.median(values)
        assert bounded_median(values, values[: seed % 500], size // 3) == np.median(np.sort(values)[size // 3 :])


def test_a_source_refuses_a_column_of_another_length():
    source = ff.fit(ff.models.line, np.arange(9.0), np.arange(9.0) ** 2)._inner.problem.source
    with pytest.raises(ValueError, match="does not list the 9 points"):
        source.with_data(np.ones(5)).table(Settings(), np.ones(2))


@pytest.mark.parametrize("period", [2, 6, 12, 24])
def test_median_in_bounded_memory_ends_on_periodic_values(monkeypatch, period):
    monkeypatch.setattr(medians, "KEPT", 500)
    values = np.arange(12_000) % period + np.linspace(0, 0.1, 12_000)
    assert bounded_median(values, values[::period]) == np.median(values)


@pytest.mark.parametrize("dtype", ["?", "u1", ">i2", "u4", "i8", ">u8", "f2", ">f4", "f4", ">f8", "g"])
@pytest.mark.parametrize("step", [1, 3, -1])
def test_large_arrays_of_any_type_and_stride_give_the_float64_answer(dtype, step):
    rng = np.random.default_rng(0)
    y = rng.integers(0, 2 if dtype == "?" else 200, 70_003 * abs(step)).astype(dtype)[::step]
    x = rng.random(len(y))
    np.testing.assert_array_equal(
        ff.fit(ff.models.line, x, y).params, ff.fit(ff.models.line, x, y.astype(float)).params
    )


@pytest.mark.parametrize("options", [{}, {"loss": "huber"}, {"lasso": 50.0}, {"sigma": 0.1, "sigma_x": 0.01}])
def test_large_fit_has_the_same_bits_on_any_threads(options):
    x = np.linspace(0, 5, 300_001)
    y = ff.models.decay(x, 3, 0.8, 1) + np.random.default_rng(0).normal(0, 0.1, len(x))
    first, *others = (ff.fit(ff.models.decay, x, y, (2, 1, 0), threads=threads, **options) for threads in (1, 2, 5))
    for other in others:
        np.testing.assert_array_equal(other.params, first.params)
        np.testing.assert_array_equal(other.cov, first.cov)


def test_guessed_signs_come_back_with_their_covariance():
    def peak(x, area, center, width):
        return area / width * np.exp(-0.5 * ((x - center) / width) ** 2)

    x = np.linspace(-4, 4, 41)
    y = peak(x, 2, 0.3, 0.7) + 0.01 * np.cos(7 * x)
    positive, negative, signs = ff.fit(peak, x, y, (1, 0, 1)), ff.fit(peak, x, y, (-1, 0, -1)), np.array([-1, 1, -1])
    np.testing.assert_allclose(negative.params, positive.params * signs)
    built_in = [ff.fit(ff.models.gaussian, x, y, (1, 0, width, 0)) for width in (1, -1)]
    assert built_in[1]["width"] == pytest.approx(built_in[0]["width"]) == pytest.approx(0.7, abs=0.01)
    np.testing.assert_allclose(built_in[1].cov, built_in[0].cov, rtol=1e-9)
