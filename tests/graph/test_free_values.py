"""A curve does not follow a captured number, even one that has no effect at the data's x."""

from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastfit as ff
from tests.routes import START, X, Y, decay, plain

mean = 0.0
LATER = np.array([0.1, 6, 9])
VERBS = {
    "fit": lambda model: ff.fit(model, X, Y, START),
    "plain": lambda model: ff.fit(plain(model), X, Y, START),
    "ransac": lambda model: ff.ransac(model, X, Y, START, threshold=1),
    "batch": lambda model: ff.fit_many(model, X, [Y, Y], START),
}


@pytest.mark.parametrize("verb", VERBS)
@pytest.mark.parametrize("place", ["variable", "attribute", "item", "array"])
def test_a_change_beyond_the_data_is_refused(verb, place):
    end, limits, settings, edges = 20, SimpleNamespace(end=20), {"end": 20}, np.array([0.0, 20])

    def model(x, a, b, c):
        return decay(x - x[0], a, b, c) * (x < min(end, limits.end, settings["end"], edges[1]))

    result = VERBS[verb](model)
    assert result.predict(LATER).all()
    end, limits.end, settings["end"], edges[1] = (
        7 if place == each else 20 for each in ("variable", "attribute", "item", "array")
    )
    with pytest.raises(ValueError, match="has changed"):
        result.predict(LATER)


@pytest.mark.parametrize("verb", VERBS)
def test_the_models_own_state_and_what_it_does_not_read_may_change(verb, monkeypatch):
    counts, settings, name = {"calls": 0}, {"gain": 1, "run": 1}, "calls"

    def model(x, a, b, c):
        counts[name] = counts["calls"] + 1
        return settings["gain"] * decay(x - x.mean(), a, b, c)

    result = VERBS[verb](model)
    before, settings["run"] = result.predict(LATER), 2
    monkeypatch.setitem(globals(), "mean", 5.0)
    assert_allclose(result.predict(LATER), before)
