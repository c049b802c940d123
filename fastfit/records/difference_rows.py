"""The rows of the matrix in which Python and `differences` keep a fit's steps. It has a column for each parameter."""

# AHEAD is where each parameter was moved to. REACH is a step known to be short beside the curvature.
# SHARE is the parameter's share in the values, which are rounded in proportion.
LEAST, MOST, STEP, REACH, AHEAD, SHARE, WRONG = range(7)
LOST = 1e3  # roundings, below which an effect is not worth measuring
