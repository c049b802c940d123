"""Curve fitting that differentiates and compiles the NumPy function you already wrote."""

from . import models
from .api.compare import compare
from .api.curve_fit import curve_fit
from .api.fit import fit
from .api.fit_many import fit_many
from .api.fitter import Fitter
from .api.holdout import cross_validate, holdout
from .api.ransac import ransac
from .models.composition import Model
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
