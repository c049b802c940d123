"""`curve_fit` against SciPy's: its own tests, and the same calls made to both."""

import numpy as np
import pandas as pd
import pytest
import scipy.optimize
from numpy.testing import assert_allclose
from scipy.optimize.tests import test_minpack

import fastfit as ff
from tests.routes import START, X, Y, by_scipy, decay, plain


class TestAsSciPy(test_minpack.TestCurveFit):
    """SciPy's installed tests, with our function in place of its own."""

    @pytest.fixture(autouse=True)
    def _patched(self, monkeypatch):
        monkeypatch.setattr(test_minpack, "curve_fit", ff.curve_fit)
        monkeypatch.setattr(scipy.optimize, "curve_fit", ff.curve_fit)
