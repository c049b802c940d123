"""Limits that Python and the kernels must agree on."""

SQUARABLE = 1e150  # the largest size, and the least scale, whose squares can still be summed
LEAST_SCALE = 1e-140
# Of the largest |y| in use, and of the largest |y/sigma|. The solver sums squares, and resolves 1e-32 of them.
SMALLEST_MAGNITUDE, LARGEST_MAGNITUDE = 1e-130, 1e130
ROUNDING_SHOWS = 2e-12  # the estimated relative error of a linear fit from which it is refined
MOST_UNROLLED = 8  # parameters, for which a batch has kernels of its own

# In variances: what a part of a model must explain, to be more than noise.
SIGNIFICANT = 30.0  # wherever it was found. The best of many spikes in noise gains less
NOTICEABLE = 9.0  # where the start put it

# Of a variance that is estimated in order to weigh data against priors, or against other data.
LEAST_NOISE = 1e-16  # of the mean square of y. Beside a smaller variance, QR would lose a prior in rounding
LEAST_VARIANCE = 1e-280
SETTLED = 10.0  # times the tolerance: the relative change of the variance at which the repeats end
SWUNG = 4.0  # the factor on that, each time that a change is largely taken back: a robust scale can jump to and fro
FEWEST_DOF = 0.5  # left to the data, below which their scatter says nothing
DIRECT = 7  # steps. A fit that takes no more began inside the bowl of its minimum, and did not wander there
WANDERING = 25  # steps, beyond which a fit has gone far from its start
ADRIFT = 60  # steps, after which the end of a fit owes nothing to its start, and is no easier to confirm than a draw's
