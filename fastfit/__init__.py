"""Curve fitting that differentiates and compiles the NumPy function you already wrote."""

from . import models
from .api.compare import compare
from .api.curve_fit import curve_fit
from .api.f_test import f_test
from .api.fit import fit
from .api.fit_joint import fit_joint
from .api.fit_many import fit_many
from .api.fitter import Fitter
from .api.holdout import cross_validate, holdout
from .api.least_squares import least_squares
from .api.load import load
from .api.ransac import ransac
from .models.composition import Model
from .problem.terms import Term
from .records.errors import FitError, FitWarning
from .records.status import Status
from .results.batch_result import BatchResult
from .results.comparison import Comparison
from .results.result import Result
from .results.validation import Validation

__all__ = [
    "BatchResult",
    "Comparison",
    "FitError",
    "FitWarning",
    "Fitter",
    "Model",
    "Result",
    "Status",
    "Term",
    "Validation",
    "compare",
    "cross_validate",
    "curve_fit",
    "f_test",
    "fit",
    "fit_joint",
    "fit_many",
    "holdout",
    "least_squares",
    "load",
    "models",
    "ransac",
]
