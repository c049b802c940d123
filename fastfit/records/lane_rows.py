"""The rows of the matrices in which the lockstep keeps its fits."""

SIDE_BY_SIDE = 2  # vectors of fits that take a step together, each in the other's waits

# A fit under way. The parameters are followed by their metric, and by the system at them if that is `MEASURED`.
ITERATIONS, RADIUS, LAST_GAIN, MEASURED, COST, PARAMS = range(6)

# The notes that hold for a whole fit. `LEFT_OUT` is the cost that panels do not see.
ROW, BUSY, UNWEIGHTED, MOST_STEPS, NEGLIGIBLE, LEAST_SHRINKAGE, LEFT_OUT = range(7)
# And those of its latest step. `LEFT` is the gain that it leaves, and `SETTLED` whether only that ends the steps.
FRESH_COST, OBJECTIVE, GAIN, LENGTH, LEFT, GOING, SETTLED, NOTES = range(7, 15)
