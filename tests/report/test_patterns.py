"""Sound fits are seldom told of a pattern in their residuals, and unsound ones are."""

import numpy as np
import pytest

import fastfit as ff


def distance(points, a, b, radius):
    return np.hypot(points[0] - a, points[1] - b) - radius


def ring(random, count, stretch=1.0):
    angles = random.uniform(0, 2 * np.pi, count)
    return tuple(np.array([4 + 2 * stretch * np.cos(angles), 2 * np.sin(angles)]) + random.normal(0, 0.04, (2, count)))


def circle(random, count, flaw, **options):
    return ff.fit(distance, ring(random, count, 1 + flaw), np.zeros(count), (4, 0, 2), **options)


def orthogonal_circle(random, count, flaw):
    return circle(random, count, flaw, sigma=1e-6, sigma_x=0.04)


def plain_circle(random, count, flaw):
    def model(points, a, b, radius):
        return distance(points.T, a, b, radius) + 1 if radius > 0 else points[:, 0]

    return ff.fit(model, np.transpose(ring(random, count, 1 + flaw)), np.ones(count), (4, 0, 2))


def algebraic_circle(random, count, flaw):
    u, v = ring(random, count, 1 + flaw)
    return ff.fit(lambda points, a, b, c: a * points[0] + b * points[1] + c, (u, v), u * u + v * v)


def two_arcs(random, count, flaw):
    x, side = np.tile(np.linspace(-0.9, 0.9, count // 2), 2), np.repeat([1.0, -1], count // 2)
    y = side * (np.sqrt(1 - x * x) + flaw * np.cos(5 * x)) + random.normal(0, 0.02, count)
    return ff.fit(lambda x, b, radius: b + side * np.sqrt(radius**2 - x * x), x, y, (0, 1.1))


def sorted_replicates(random, count, flaw):
    x = np.repeat(np.arange(10.0), count // 10)
    y = x + flaw * x * x + random.normal(0, 0.3, count)
    order = np.lexsort((y, x))
    return ff.fit(ff.models.line, x[order], y[order])


def noisy_levels(random, count, flaw):
    x = np.repeat(np.linspace(0, 3, 10), count // 10)
    y = 4 * np.exp(-x) + 3 * flaw * np.cos(4 * x) + random.normal(0, 0.02, count)
    return ff.fit(ff.models.decay, x + random.normal(0, 0.05, count), y, (4, 1, 0), sigma=0.02, sigma_x=0.05)


KINDS = [circle, orthogonal_circle, plain_circle, algebraic_circle, two_arcs, sorted_replicates, noisy_levels]


@pytest.mark.parametrize("kind", KINDS)
def test_false_alarms_are_rare(kind):
    random = np.random.default_rng(0)
    assert sum("show a pattern" in str(kind(random, count, 0)) for count in [60] * 25 + [2000] * 3) <= 1


@pytest.mark.parametrize("kind", KINDS)
def test_a_wrong_shape_is_seen(kind):
    assert "show a pattern" in str(kind(np.random.default_rng(1), 100, 0.1))


def test_constant_y_draws_no_other_remark():
    text = str(circle(np.random.default_rng(2), 100, 0, sigma=0.04))
    assert "Warning" not in text and "R²" not in text
