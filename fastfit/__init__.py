"""Curve fitting that differentiates and compiles the NumPy function you already wrote."""

from .errors import FitError, FitWarning
from .fitting import fit
from .kernels.status import Status
from .results.result import Result
