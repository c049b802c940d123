"""What Python and the kernel share about one round of RANSAC."""

from __future__ import annotations

from .layouts import Job, SettingsRecord
from .structures import Record

# What a piece of the trials reports. The parameters that it found come last.
RAW_SCORE, SCORE, INLIERS, USABLE, FOUND = range(5)

SCORED_POINTS, TRIMMED_POINTS = 4096, 1024  # on which trials are scored, with a threshold and without
PER_PARAMETER = 32  # the fewest points to score
MINIMAL_TOLERANCE, MINIMAL_STEPS = 0.1, 25  # of the fit of a minimal sample
LINEAR_TOLERANCE = 2.0  # which solves a linear one, with no second pass to check
S_PIECES, S_STEPS = 16, 100  # of an MM-estimate's trials; and the steps of each piece's descent
SAME_SCALE = 1.0 - 1e-3  # within which an earlier minimum is kept, and above all the given start's
CONFIDENCE = 0.999  # that one of those trials is free of outliers


class Trials(Record):
    """The hooks are the addresses of callbacks for a model that is not compiled, or 0. Each returns a status."""

    job: Job  # with the settings for a minimal sample
    refining: SettingsRecord
    values: int  # address of the model's kernel without derivatives
    solver: int  # address of `solve_rows`
    minimal: int  # points in a sample
    seed: int
    first: int  # the number of the round's first trial
    rank: int
    threshold: float  # 0: score the `rank` smallest residuals
    bound: float  # the unrefined score that earns a refinement
    starts: int  # address of a start for each trial
    reports: int  # address
    fit_hook: int  # takes a job in place of the solver
    sizes_hook: int  # takes parameters, and rewrites the job's columns so that their residuals are the model's
