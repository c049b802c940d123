"""Every route gives a hard case the same answer, status and warning, but where the manual gives a reason.

`ROUTES` reduces each way of asking to an `Answer`, `CASES` holds the problems with the answers that they should get,
and `DIFFERENCES` holds the exceptions. One test crosses the first two.
"""

import itertools
import re
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastfit as ff
from fastfit import Status
from tests.api.every_route import (
    ANY,
    ROUTES,
    UNDETERMINED,
    Answer,
    ask,
    scipy_keywords,
    streamed,
    unseen,
)
from tests.api.hard_cases import (
    CASES,
    as_scipy,
)
from tests.routes import Y, plain


class Difference(NamedTuple):
    """``routes`` and ``cases`` match whole names. ``instead(case, answer)`` is what those routes say."""

    routes: str
    cases: str
    instead: Callable
    reason: str


NOTHING_DETERMINED = Answer(params=[ANY] * 3, stderr=[np.inf] * 3, warning=UNDETERMINED)
# Each applies to the answer that those above it have left.
DIFFERENCES = [
    Difference(
        ".*plain",
        "polynomial in (years|day numbers)|nearly dependent columns",
        lambda case, answer: answer._replace(rtol=1e-5),
        "linear.md: refinement is for a model that is recognised as linear, from its formula",
    ),
    Difference(
        ".*Dask|batch(?!.*plain).*",
        "nearly dependent columns",
        lambda case, answer: answer._replace(rtol=1e-8),
        "linear.md: on Dask nothing is refined, and in a batch only a row that would have under eight digits",
    ),
    Difference(
        ".*plain|solve.*",
        "polynomial in timestamps",
        lambda case, answer: NOTHING_DETERMINED,
        "linear.md: a polynomial is solved in a Chebyshev basis only if it compiles, and not by `solve`",
    ),
    Difference(
        "solve.*",
        "start without effect",
        lambda case, answer: NOTHING_DETERMINED,
        "loops.md: `solve` is local, and does not rescue a bad start",
    ),
    Difference(
        "solve.*",
        ".*",
        lambda case, answer: (
            Answer(Status.INDETERMINATE) if answer.warning == UNDETERMINED else answer._replace(warning=None)
        ),
        "loops.md: `solve` speaks only by its status, which is INDETERMINATE if a parameter is undetermined",
    ),
    Difference(
        "curve_fit.*",
        ".*",
        lambda case, answer: answer._replace(stderr=[np.inf] * 3) if answer.warning else answer,
        "porting.md: as in SciPy, all of `pcov` is infinite where it cannot be estimated",
    ),
    Difference(
        "curve_fit.*",
        "huber|soft_l1|cauchy|arctan",
        lambda case, answer: as_scipy(case),
        "porting.md: under a loss the errors are SciPy's, where those of `fit` allow for the loss",
    ),
]


@cache
def right_answer(name):
    return CASES[name].expect(CASES[name])


def expected_of(route, name):
    answer = right_answer(name)
    for difference in DIFFERENCES:
        if re.fullmatch(difference.routes, route) and re.fullmatch(difference.cases, name):
            answer = difference.instead(CASES[name], answer)
    return answer


CELLS = [
    pytest.param(name, route, id=f"{name} by {route}")
    for name, route in itertools.product(CASES, ROUTES)
    if not route.startswith("curve_fit") or scipy_keywords(CASES[name])
]


@pytest.mark.parametrize(("name", "route"), CELLS)
def test_a_route_gives_the_right_answer(name, route):
    case, expected = CASES[name], expected_of(route, name)
    answer = ask(route, case)
    assert (answer.status, answer.warning) == (expected.status, expected.warning)
    if expected.status == Status.CONVERGED:
        known = ~np.isnan(expected.params)
        assert_allclose(answer.params[known], np.array(expected.params)[known], expected.rtol, err_msg="params")
        assert_allclose(answer.stderr, expected.stderr, 1e-4, err_msg="stderr")


def test_the_plain_routes_are_not_compiled_and_the_others_are():
    for model in {case.model for case in CASES.values()}:
        assert ff.Fitter(unseen(model)).compiled
        assert not ff.Fitter(plain(unseen(model))).compiled


def test_loading_a_streamed_array_is_noticed():
    with pytest.raises(AssertionError, match="loaded whole"):
        streamed(Y).compute(scheduler="synchronous")
