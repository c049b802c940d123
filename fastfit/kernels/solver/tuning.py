"""The solver's constants. Gains and variances are in units of `unit_variance`: squared standard errors."""

# The trust region, with the values of Moré (1978).
FIRST_REACH = 100.0  # the first radius, in lengths of the start
RADIUS_SLACK = 0.1  # the share by which a step may miss the radius
ACCEPTABLE, POOR, GOOD = 1e-4, 0.25, 0.75  # of its predicted gain: a step is kept, the region shrinks, it grows
GROWTH = 2.0  # the radius after a good step, in its lengths
SHRINKAGE, MOST_SHRINKAGE = 0.5, 0.1  # after a poor step, and after one far uphill
SHRUNK_FROM = 10.0  # lengths of a poor step: the most that the radius is taken to have been
LEAST_DAMPING, DAMPING_TRIES = 1e-3, 20  # of its upper bound, for a guess; two or three tries usually do
OVERREACH = 1e4  # how much longer than it was meant to be a step may turn out
HIDDEN_GAIN, HIDDEN_TRIES = 1e-3, 50  # one wild point can hide such a gain in rounding, so failed steps go on

# Stopping.
NOISE_GAIN = 4.0  # times the residuals' rounding noise: a gain that says nothing
SLOPE_NOISE = 10.0  # the margin on the gain that errors in the derivatives feign
LEAST_RATE = 0.1  # of convergence, times 1/sqrt(points), since one sharp drop can hide a slower mode
SLOWEST_RATE, SLOWEST_LEFT = 0.99, 1e4  # from that rate on, so many gains are left: the series would not converge
CLOSE_ENOUGH = 1e-6  # where rounding or an obstacle stops all progress, a point this close is on the minimum
STUCK_CLOSE, STUCK_FARTHEST = 100.0 * CLOSE_ENOUGH, 0.01  # the same where every step fails; and with coarse rounding
STUCK_NOISE = 100.0  # times the rounding noise, which stands in for the latter in an exact fit
DROWNED = 1e-8  # of the squares of y: rounding noise beyond which the model's terms have cancelled its digits
SHORT = 1e-3  # the share of each parameter's size within which a step is short

# Linear models.
NEARLY_ALL = 0.999  # of the objective: after a step that gains more, what is left has lost digits and takes a pass
KEEPS_DIGITS = 1e-3  # the same limit, as the share that is left
EXACT_STEP, EXACT_PASS = 1e-24, 1e-22  # the variance that rounding may add to a last step, and to a predicted pass
MOST_SWEEPS, SWEEPS_EACH = 100, 4  # of coordinate descent, and for each parameter; the active set does the rest
LAST_SWEEP = 1e-12  # its gain, as a share of the objective
REMEMBERED, LEAP_TRIES = 6, 4  # sweeps from which a leap is made, and the halvings of one that crosses kinks
SLIDE_QR, SLIDE_GRAM = 1e-20, 1e-13  # damping just above rounding, for a lasso to slide along a flat direction
WELL_CONDITIONED = 100.0  # the variance inflation up to which rounding is not worth estimating

BAND = 8  # columns of a matrix that share a cache line

# Conditioning. The second of a pair holds under `drops_weak`.
GRAM_LIMIT = 1e-8  # below this relative pivot, JᵀJ has lost half its digits and the pass switches to QR
GRAM_SAFE = 100.0 * GRAM_LIMIT  # and above this it switches back, so that it does not alternate
UNDERFLOW = 1e-305  # a curvature below this has no inverse among the floats
DEPENDENT, NEARLY_DEPENDENT = 1e-12, 1e-5  # the sine of a column's angle to the others, below which it is held
DEPENDENT_BLUR = 20.0  # the same in errors of the derivatives, within which columns cannot be told apart
MAKES_UP, NEARLY_MAKES_UP = 1e-10, 1e-4  # of a held column's squares: the part in it that flags another parameter
MAKES_UP_BLUR = 1e3  # the same in errors of the derivatives
FADED = 1e-8  # of the squares of a parameter's effect, beside the largest that they have been
IDLE = 1e-16  # of the objective: a parameter's share in the model that the sum cannot show

# Rounding. Drifts are squared, as shares of a column's squares.
ROUNDINGS = 8.0  # errors in one term of the cost, generously
ROUNDING_MARGIN = 10.0  # on an estimate of rounding, which is only good to its order of magnitude
BLURRED = 1e-2  # a drift at which the true rounding error is a thousandth of the derivative
STILL_BLURRED = 4.0 * BLURRED  # for a point that was let in before, which has the benefit of the doubt
NOTICEABLE = 0.01 * BLURRED  # beside the column at the current point: a smaller drift is what is left of a zero
FRAGILE = 1e-12  # a drift at which half of the digits are gone
LEAP = 1e9  # times a parameter's size, for a step. Noise gives about 1e15
LEAST_WEIGHT = 1e-3  # in place of a sum of robust weights that is zero

# Runaway parameters.
PATIENCE = 32  # steps between two looks
SLOW = 1.0  # if they gain under that, steps are measured afresh
CRAWL, CRAWL_SHARE = 1e-3, 0.01  # they gain under that, and under that share of what the undamped step promises
GROWING, RUN_AWAY = 1e3, 1e8  # a variance over the squared value: to hold the parameter, and to flag it without a test
LOST_INFLATION, LOST_EFFECT = 1e10, 1e-10  # for the latter, others must match its effect, or that must have faded
ONLY_ROUNDING = 1e-6  # the error of values beyond which they are noisy, and three digits of a parameter are many
DOUBTFUL, DOUBTFUL_NOISE = 1e-6, 1e6  # to test it: its error is 1,000 times its value, or rounding leaves 3 digits
ENLARGEMENT = 1.513  # of the parameter, in the test. A simple fraction could take a place from one point to another
STEADY = 2.0  # the factor within which the squares of its effect must then stay
GONE = 1e-4  # of the squares of another's effect, which has then gone with it
CONSTANT_DATA = 100.0  # times the rounding noise: a spread of y that is none

# Bounds.
KEPT = 0.5  # of the distance to a bound. From rough starts, a tenth ends in a false minimum more often
NEARLY_DONE = 0.01  # the share of the objective that is left to gain, when a step may land
FAITHFUL = 1e-3  # by how much a gain may miss its prediction, for the model to pass as linear
RETRY = 1e-3  # of the gain at which a landing failed

# Kinks and edges.
TINY_IN_STAGE = 0.01  # of a rough stage's squared tolerance: a gain that it need not look into
TINY_ROUNDINGS = 100.0  # times rounding: a gain that can fail for no other reason
PERSISTS, SHORTER = 0.5, 0.2  # a squared jump of the gradient is a kink's if it keeps that share on so short a step
ABRUPT = 100.0  # times the squared step, which the squared jump about equals along a smooth cost
KINK_GAIN = 1000.0  # times the step's predicted gain: a jump that is surely why it failed
REPEATED_KINK = 1e-24  # of a squared normal: what rounding leaves of one that the others span
LEAST_PROBE, MOST_PROBE = 1e-6, 0.1  # of a parameter: a move that shows whether an edge depends on it
PROBE_REACH = 100.0  # between those, times the culprit's own move, so that a slight slant shows
WORTH_LIFTING = 1e-3  # of a tiny gain: made along obstacles, it may have left some behind
FIRST_FEEL = 0.4  # of a tiny gain, for the next step: twice that is still tiny, so it finds an obstacle that remains
SURVEY_SHARE = 1e-5  # of a parameter: the move at which a central difference is most accurate
WIDENING, FARTHEST = 16.0, 100.0  # of the stride while no limit is bracketed; and where to give up, in its scale
GRAIN = 4.0  # roundings of a limit's terms, to which it can be located
MARGIN = 0.1  # inside the limit, in steps of a finite difference
BENT = 1e-5  # of the margin: a miss of the limit's slopes that calls for new ones

# First-order methods.
MOMENTUM, MEMORY, LEARNING_RATE = 0.9, 0.99, 0.1  # a shorter memory than Adam's own, for fits take few steps
SLOWER, FASTER = 0.9, 1.02  # the rate falls quickly while the cost rises, and recovers slowly
SHORT_OF_MINIMUM = 0.9  # along the gradient. Going all the way makes successive steps zigzag
DIVERGENCE = 1e8  # times the first objective

# Robust losses, and other series of minimisations. Changes are shares of the scale.
HUBER_TUNING = 1.345  # 95% efficient on normal errors
ROUGH = 0.3  # the tolerance of a fit that is only a start for another loss
ON_PATH = 0.1  # of a minimum on the way to the last
FAIR = 1e-4  # and of one that only gives the scale of a few points, which is far less certain than that
NEARLY_NEWTON, NEWTON = 0.1, 1e-6  # the least curvature with which to leave a minimum for a new loss or scale; and ever
TO_NEWTON, TO_IRLS = 0.1, 10.0  # its factor after a good step and after a poor one
NARROWING = 0.3  # of a smoothing or a barrier, from one minimisation to the next
SMALL_CHANGE, LAST_CHANGE = 0.2, 1e-4  # below the first the secant rule holds; below the second, fit to the end
CHANGE_TOLERANCE = 0.01  # of a larger change: the tolerance of a fit that another will follow
MOST_SECANT, NO_SECANT, MOST_PACE = 3.0, 1.5, 1e4  # factors on the pace as the gap closes or does not; and its limit
SURE_GAP = 10.0  # tolerances: a change whose sign is beyond doubt
MOST_FALL = 0.5  # of the scale in one change, unless the median itself falls further
COLLAPSED = 1.0 / 16.0  # steps: with a median below this, the curve has settled on the readings' levels
SHARP, SHARP_SCALES = 1e-9, 1e-7  # the error that smoothing may leave in Σ|r|; and the widest such smoothing
LEAST_SMOOTHING = 100.0  # times the scale of rounding errors
STILL_SHARP, NEARLY_SHARP = 2.0, 1e3  # margins on those: for a scale that was taken again, and for a stalled fit
WINDOW, WINDOW_POWER = 1.5, -0.2  # scales, times that power of the points, as for any estimate of a density
FEW_IN_WINDOW = 3.0  # points: a tail's errors widen by this over the window's count, for that count is itself uncertain
ROUGH_SCALE, FOR_SCALE = (
    5e-3,
    10.0,
)  # the change that ends a trial's M-scale; and the minimum's tolerance, in those
FAR_WITHIN = 10.0  # times the root mean square of the residuals within the bend: the least that the next bend may be
BLIND_STEP = 0.5  # of a parameter: the longest last step to take unseen

# Of the cost, and of the spread of y: by how much the cost on panels may differ from that on the points.
LIKE_COST, LIKE_SPREAD = 0.05, 1e-9
