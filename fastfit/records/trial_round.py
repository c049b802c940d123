"""What Python and the kernel share about one round of RANSAC."""

from __future__ import annotations

from .layouts import Job, SettingsRecord
from .structures import Record

# What a piece of the trials reports. The parameters that it found come last.
RAW_SCORE, SCORE, INLIERS, USABLE, FOUND = range(5)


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
