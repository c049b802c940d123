"""Curve fitting that differentiates and compiles the NumPy function you already wrote."""

from . import models
from .errors import FitError, FitWarning
from .fitting import fit
from .kernels.status import Status
from .results.result import Result
from .scipy_style import curve_fit

__all__ = ["FitError", "FitWarning", "Result", "Status", "curve_fit", "fit", "models"]
