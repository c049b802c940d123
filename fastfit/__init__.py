"""Curve fitting that differentiates and compiles the NumPy function you already wrote."""

from . import models
from .batch.fitting import fit_many
from .batch.result import BatchResult
from .consensus.fitting import ransac
from .errors import FitError, FitWarning
from .fitting import fit
from .kernels.status import Status
from .loops.fitter import Fitter
from .results.result import Result
from .scipy_style import curve_fit
from .selection.comparison import Comparison, compare
from .selection.validation import Validation, cross_validate, holdout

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
