"""Curve fitting that differentiates and compiles the NumPy function you already wrote."""

from . import models
from .api.curve_fit import curve_fit
from .api.fit_many import fit_many
from .api.fitter import Fitter
from .records.errors import FitError, FitWarning
from .records.status import Status
from .results.batch_result import BatchResult
from .results.comparison import Comparison, compare
from .results.result import Result
from .results.validation import Validation, cross_validate, holdout
from .solve.consensus.inliers import ransac
from .solve.policy import fit

__all__ = [
    "BatchResult",
    "Comparison",
    "FitError",
    "FitWarning",
    "Fitter",
    "Result",
    "Status",
    "Validation",
    "compare",
    "cross_validate",
    "curve_fit",
    "fit",
    "fit_many",
    "holdout",
    "models",
    "ransac",
]
