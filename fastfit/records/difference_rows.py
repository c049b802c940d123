"""The rows of the matrix in which Python and `differences` keep a fit's steps. It has a column for each parameter."""

# AHEAD is where each parameter was moved to. REACH is a step known to be short beside the curvature.
# SHARE is the parameter's share in the values, which are rounded in proportion.
# KNOWN is the kind of a parameter whose slope needs no call. For an amplitude that was GUESSED_AT some value, BASE is
# what the values are without it and the offset.
LEAST, MOST, STEP, REACH, AHEAD, SHARE, WRONG, KNOWN, GUESSED_AT, BASE, ROWS = range(11)
OFFSET, AMPLITUDE = 1.0, 2.0
EXPECTED, CALLED = range(2)  # the rows of `Steps.test`
LOST = 1e3  # roundings, below which an effect is not worth measuring
