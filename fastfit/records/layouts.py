"""The records that Python shares with the kernels for every fit, and the codes in them."""

from __future__ import annotations

from .structures import Integers, Matrix, Record, Vector

# Losses, methods, and what a request asks for.
SQUARED, HUBER, TUKEY, CAUCHY, SOFT_L1, ABSOLUTE, POISSON, TRUNCATED, ARCTAN = range(9)
LEVENBERG_MARQUARDT, GAUSS_NEWTON, GRADIENT_DESCENT, ADAM, RMSPROP = range(5)
GRAM, QR, GRADIENT, MEDIAN, SURVEY = range(5)
# The order of a job's columns. The model's own inputs follow these.
OBSERVED, SIGMA, MASK, INPUTS = range(4)
# The rows of a `bounds` array, which has a column for each parameter. Equal bounds fix it.
START, LOWER, UPPER, BOUND_ROWS = range(4)

# The bits of a parameter's flag in an outcome.
UNDETERMINED, AT_BOUND = 1, 2

# The start of a fit: the caller's; the caller's, but it may have described nothing; or one that a search found.
GIVEN, DOUBTFUL, SEARCHED = range(3)

# When `heed_priors` is called: after a pass, at a minimum, and once the outcome is written.
AFTER_PASS, AT_MINIMUM, AFTER_FIT = range(3)

# How a row of `Anatomy.twins` begins: the numbers of sorting keys, of parameters and of constants; and the
# parameter and the constant of a `Share`, or -1.
TWIN_KEYS, TWIN_PARAMETERS, TWIN_CONSTANTS, TWIN_SHARE, TWIN_WHOLE, TWIN_PAIRS = range(6)
NODES = 8  # of a panel: whole vectors
SMALLEST_SAMPLE = 256  # of those that give a large fit its start


class Column(Record):
    """One value for each point, as it lies in the caller's memory. Strides are in bytes."""

    data: int  # address; 0 if there is no such column
    stride: int
    row_stride: int  # from one fit of a batch to the next; 0 if they share it
    reader: int  # address of the conversion; 0 for contiguous float64
    checked: int  # whether NaN here is missing data


class PriorRecord(Record):
    """An earlier measurement of a parameter."""

    mean: float
    weight: float  # 1/sigma; 0 if the parameter has none


class SettingsRecord(Record):
    """What to minimise and how. Hooks are addresses, so that a fit compiles only what it uses."""

    method: int
    loss: int
    scale: float  # 0: estimate it
    tuning: float
    ridge: float
    lasso: float
    penalized: int  # address of a 0.0 or 1.0 for each parameter
    tolerance: float
    max_iterations: int
    learning_rate: float  # 0: choose it
    omit_nan: int
    value_error: float  # relative rounding error of the model's values
    slope_error: float  # and of its derivatives
    with_errors: int
    huber_first: int  # whether a loss with several minima starts from the Huber fit
    priors: PriorRecord  # one for each parameter; or 0
    prior_variance: float  # of a weighted residual, against which they are weighed. 0: estimate it
    quantile: float  # which tilts `ABSOLUTE`, and gives it errors that allow for uneven noise; or 0
    at_minimum: int  # whether the start is known to be that of `ABSOLUTE`, so that only its errors are left to find
    estimator: int  # as `records.scaling` lists them
    seed: int  # of an MM-estimate's trials
    start_hook: int  # which runs those and then fits the row, by the next
    solve_hook: int
    advance_hook: int
    reweigh_hook: int
    median_hook: int
    descend_hook: int
    prior_hook: int


class Queue(Record):
    """Numbered pieces of work that threads claim one at a time."""

    next: int
    stop: int
    piece: int  # rows or points in a piece
    total: int


class Crew(Record):
    """What a thread shares with its helpers, who read and write the counts atomically."""

    summoned: int  # helpers so far, and those that have left. Their futures cannot tell: they end only with the GIL
    departed: int
    tickets: int
    finished: int
    call: int  # address of a kernel's address and its seven arguments
    status: int  # OUT_OF_MEMORY if any thread's call was, or 0


class Cursor(Record):
    """One thread's place in a queue of points: a block of them, and the piece that it belongs to."""

    first: int
    size: int
    piece: int
    stop: int  # of the piece


class Anatomy(Record):
    """What a model's graph says about any fit of it, or what a search's probes say of a model that has none."""

    votes: Matrix  # a row for each set of parameters whose signs can be reversed together
    twins: Matrix  # a row for each two interchangeable parts: its head, then pairs of parameters and of constants
    amplitudes: Matrix  # a row for each curved shape, with 1 for any parameters that scale it
    periodic: int
    phases: int  # a bit for each of the first parameters that can shift a wave along the axis


class Staging(Record):
    """What a staged model needs beside the job's columns, which may list only some of its points."""

    kernels: int  # address of the addresses of those that it calls
    inputs: Column  # whole, and each of its own length
    point_numbers: int  # the job's column that gives each point's place in the curve
    row_numbers: int  # and the one that gives its row, if the inputs have rows; or 0
    spare: int  # floats in a workspace for an operator's own use
    room: int  # floats in all


class Lapack(Record):
    """The addresses of SciPy's routines, in double precision."""

    potrf: int
    potri: int
    tpqrt: int
    syrk: int


class Job(Record):
    """A model, its data, and one or more starts."""

    settings: SettingsRecord
    model: int  # address of the model's kernel
    gram: int  # address of the reduction for this many parameters
    symmetries: Anatomy  # or 0, if the model has no graph
    count: int  # parameters
    inputs: int
    constants: int  # address
    columns: Column
    points: int
    linear: int  # whether the model is linear in the free parameters
    bounds: int  # address of the start, the lower bounds and the upper bounds, one after another
    outcomes: int  # address
    bounds_stride: int
    outcome_stride: int
    skip: int  # address of a float for each row, not 0 to leave it out; or 0
    systems: int  # address for each row's last `Sums`; or 0
    queue: Queue  # of rows; or 0. Emptying it abandons the fits under way
    sampler: int  # address of `solve_sampled`; or 0
    solver: int  # and of `solve_rows`, for it to call
    extended: int  # address of the model's kernel for the gradient in twice the precision; or 0, not to refine
    is_sample: int  # whether the points were drawn from other data, whose magnitude is not judged by them
    extents: int  # address of each row's first point and its length, if those differ; or 0. `points` is the longest
    memory: int  # of a copy that a kernel made
    staging: Staging  # or 0, if the model is pointwise
    integrator: int  # address of `integrate_system`, if the model has differential equations
    allowance: int  # the work on those after which a block empties the job's queue; or 0
    lapack: Lapack  # or 0, if there are too few parameters for it to pay
    is_candidate: int  # whether the starts are those of a search, which soon gives up one that is hard to integrate
    candidate_work: int  # that such starts have taken
    bare: int  # address of the model's kernel for unweighted points with finite slopes; or 0


class Span(Record):
    """Evenly spaced floats in a caller's array. The stride is in bytes."""

    data: int  # address
    size: int
    stride: int


class Plan(Record):
    """A job that lacks only its data and its start. Its first inputs are the predictors."""

    entry: int  # address of `solve_in_place`
    job: Job
    predictors: int
    reader: int  # for float64 with any stride
    absolute: int  # whether a given sigma is the true error
    takes_sigma: int
    transposed: int  # whether a matrix of predictors has a row for each point
    ties: Job  # as `write_ties` takes it; or 0
    known: Matrix  # the predictors, if the job holds for these alone. Its inputs are then all its own


class Request(Record):
    """What the solver wants to know about the data at its trial point."""

    kind: int
    loss: int
    bend: float
    least_curvature: float  # as a share of the IRLS weight: 1 is IRLS, 0 is Newton's method
    survey: int  # whether to check the data and take their moments
    weigh: int  # whether the loss weighs the rows, or only reports its moments
    observed: int  # whether sparse counts are weighed by the information observed in them, not that expected
    examine: int  # whether to measure what rounding does to the model
    rejects: int  # whether, with those moments, it drops the rows to which it gives no weight
    at_bound: int  # whether a bound holds the fit, so that ψ' need not give a positive curvature
    tilt: float  # 2q - 1, for a quantile q
    # For `weigh_by_influence`: the addresses of the move since the S-step and of (JᵀJ)⁻¹, and that step's bend.
    shift: int
    inverse: int
    earlier_bend: float
    variance: float  # of ψ, which stands in for what a point above the least leverage hides
    least_leverage: float


class Sums(Record):
    """What a pass leaves of any number of points.

    A square matrix of side ``count + 1`` follows it. Its last row is Jᵀr and rᵀr. Above that is the
    lower triangle of JᵀJ or, after a `QR` request, a triangle L with L Lᵀ = JᵀJ. Beside that, in
    the last column, an examination leaves the squared drift of each column of J.
    """

    cost: float
    used: float
    invalid: float
    influence: float  # Σψ², Σψ' and Σψ'² of a robust loss
    slope: float  # while it weighs the rows, these three are Σψz, their curvatures and Σρ, in units of the bend
    slope_square: float
    raw_squares: float  # for counts: Σ(y - f)², and the excess of information that `score_counts` describes
    overstated: float
    weight: float  # Σw², and the mean and the sum of squares of y under those weights
    mean: float
    spread: float
    largest: float  # |y|, and |y/sigma|
    largest_weighted: float
    farthest: float  # for a wave: the largest |x| of the first predictor, and the largest 1/|x|
    closeness: float
    fingerprint: float  # a 52-bit checksum of the data
    drift: float  # the squared change of the residuals under the nudge of an examination


class Outcome(Record):
    """One finished fit. Its parameters, their flags and the unscaled covariance follow it."""

    status: int
    iterations: int
    used: int
    flags: int  # all the parameters' flags together
    origin: int  # of the start
    dof: float
    chi2: float
    cost: float
    squares: float  # the residuals' counterpart of `spread`, for R²: χ², or for counts Σ(y - f)²
    spread: float
    scale: float
    variance: float  # the factor on the covariance, unless the errors are absolute
    inflation: float  # the largest variance inflation factor
    rounding: float  # the largest relative error that rounding may have left in a parameter of a linear fit
    distance: float  # left to the minimum, in standard errors, when the stop test last measured it; or NaN
    fingerprint: float  # the data's, as `Sums` has it


class Block(Record):
    """Room for the points that are in the processor's cache at one time."""

    size: int  # padded to whole vectors
    params: int  # address
    constants: int  # address
    sources: Integers  # the address of each column's values
    weights: Vector  # 1/sigma, or 0 for an omitted point
    rows: Matrix  # weighted Jacobian columns, then weighted residuals, then the model's values
    residuals: Vector  # those last two rows. A loss puts the factors for its rows in place of the values
    values: Vector
    nudge: float  # the factor by which the model's kernel imitates rounding: 1, but in an examination
    nudged: Matrix  # its rows under that factor
    buffers: Matrix
    capacity: int
    used: float
    plain: int  # how many leading weights are known to be 1, with zeros after them
    guarded: int  # whether the job's bare kernel has given something that is not finite, and so is not used
    resident: int  # whether the block holds all the data already
    checksum: int
    memory: int
    staging: Staging
    workspace: int  # address of a staged model's `Workspace`
    job: Job
    work: int  # rough nanoseconds of the integrator: in this call of the model's kernel, and in all
    all_work: int


class Panels(Record):
    """Stretches of the points that the rows of a batch share, with `NODES` points that stand in for each."""

    edges: Integers  # the first point of each, and the number of points. All but the last are whole vectors
    places: Vector  # of the points, from -1 to 1 in each panel. These two end in zeros
    masses: Vector  # the squares of their weights
    nodes: Vector  # their x
    shares: Vector  # and their weights
    projection: Matrix  # for each panel and power of the place: what that moment of y adds to the value at each node


class LaneKernels(Record):
    """The addresses of what the lockstep calls."""

    model: int
    bare: int  # or 0
    gram: int
    steps: int
    solve_row: int
    panels: Panels  # or 0, if the lanes hold the points themselves


class Lockstep(Record):
    """A few vectors of fits, with one in each lane."""

    vectors: int
    size: int  # of the memory of each, in bytes
    length: int  # the points of a fit, or their nodes
    panels: Panels
    projected: Vector  # the latest row at their nodes, and room for its moments
    idle: Integers
    memory: int
    # Those of one vector. A row of these matrices is a vector, but for `points`
    notes: Matrix
    state: Matrix  # what `resume` needs
    system: Matrix  # the last rows of the state
    bounds: Matrix  # with the trial point in place of the start
    swept: Matrix
    points: Matrix  # a row for each column, then the weights; each has a vector for each point
    surveys: Sums  # of each lane's data


class Steps(Record):
    """The finite differences of one fit."""

    state: Matrix  # with the rows of `difference_rows`
    table: Matrix  # a row of moved values for each parameter, and then the values
    test: Matrix  # the values that guessed slopes predict, and those of a call
    used: int  # address of a 1.0 for each point that counts
    may_guess: int
    guessed: int  # whether any of the latest slopes was
    floor: float  # the size of the offset and the base in those values, which are rounded with them
    precision: float  # the relative error of the values
    error: float  # and of the worst good slope
