"""Intervals and derived values of a whole batch, against a loop over its rows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastfit as ff

ROWS, LOOPED = 20_000, 200
X, DOSES = np.linspace(0, 5, 64), np.geomspace(0.1, 100, 8)
pytestmark = pytest.mark.filterwarnings("ignore::fastfit.FitWarning")


def decays():
    noise = np.random.default_rng(0).normal(0, 0.3, (ROWS, len(X)))
    return ff.fit_many(ff.models.decay, X, ff.models.decay(X, 9, 0.8, 1) + noise, (8, 1, 1), threads=1)


def doses():
    """Most of their EC50s need a profile."""
    responses = ff.models.hill(DOSES, 0, 100, 1.5, 1) + np.random.default_rng(0).normal(0, 12, (ROWS // 10, len(DOSES)))
    return ff.fit_many(ff.models.hill, DOSES, responses, (0, 100, 1, 1), fixed={"n": 1}, threads=1)


@pytest.mark.parametrize(
    ("fitted", "work", "member"),
    [
        (decays, "`batch.interval`", lambda fit: fit.interval(0.95)),
        (doses, "`batch.interval`", lambda fit: fit.interval(0.95)),
        (decays, "`batch.derived`", lambda fit: np.transpose(fit.derived(lambda b: np.log(2) / b))),
    ],
    ids=["symmetric", "profiles", "derived"],
)
def test_against_a_loop_over_the_rows(race, fitted, work, member):
    batch = fitted()
    rows = np.flatnonzero(batch.success)[:LOOPED]
    loop = {"a loop over the rows": lambda: [member(batch[row]) for row in rows]}
    ours, theirs = race(
        f"{work}, {fitted.__name__}, per row", lambda: member(batch), loop, per=len(batch), peer_per=LOOPED
    )
    assert_allclose(ours[rows], theirs, rtol=1e-3, atol=1e-4)
