"""What the solver asks about the residuals and the readings, to find a robust scale."""

from __future__ import annotations

from .structures import Record

NORMAL_MEDIAN = 0.6744897501960817  # of |r|, for a standard deviation of 1
# What a `MEDIAN` request asks for: the median itself, a glance at a few readings, or an inspection of them all.
MIDDLE, GLANCE, INSPECTION = range(3)
# The rows of a table of readings. A distance is |y - f|, and a reading's repeats are counted at its first place.
VALUE, DISTANCE, FITTED, WEIGHT, REPEATS, SPARE, ROWS = range(7)
# In place of a loss, these weigh the rows for the errors of tied readings; and these for a sandwich.
ON_LEVEL, OFF_LEVEL, PINNED = -1, -2, -3
SCATTER, WINDOW, SLOPE, INFLUENCE = -4, -5, -6, -7
# Where the scale comes from: the fit's own median residual; the nearest minimum of the M-scale, which ends the fit or
# is followed by an M-step; or the lowest such minimum that trials find.
M_ESTIMATE, S_ESTIMATE, MM_FROM_START, MM_ESTIMATE = range(4)
BREAKDOWN, S_TUNING = 0.5, 1.54764  # the M-scale's mean loss, and the bend that makes it σ on normal errors


class Scaling(Record):
    """Sizes are those of weighted residuals, but for `step`."""

    question: int
    skipped: int  # how many of the smallest absolute residuals the median leaves out
    median: float
    coarsest: float  # the most that the readings' step can be: infinity if many tie, NaN before the glance
    step: float  # between the levels that y is rounded to, in its own units; or 0
    weight: float  # the median of 1/sigma
    misses: int  # readings on those levels that the curve misses by about a step
    least_median: float  # half a step, if those are too many to be outliers; or 0
    floor: float  # the same, once it is known that no exact fit is left to be found
    tied: float  # the share of the readings that lie on a plateau, such as empty bins
    clear: int  # the readings that the curve follows far from the plateaus, if they show more noise; or 0
    clear_median: float
    outweighed: int  # whether the loss took most of the points that determine some parameter for outliers
