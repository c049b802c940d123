"""The structures that Python, the kernels and the generated code share.

Each is declared once, with annotations. Python sees a ``ctypes.Structure``; a kernel sees a
pointer with typed fields. A field that is a record, or that is called an address, is a pointer.
"""

from __future__ import annotations

import ctypes
from typing import TYPE_CHECKING, Any, ClassVar

# Losses, methods, and what a request asks for.
SQUARED, HUBER, TUKEY, CAUCHY, SOFT_L1, ABSOLUTE, POISSON, TRUNCATED, ARCTAN = range(9)
LEVENBERG_MARQUARDT, GAUSS_NEWTON, GRADIENT_DESCENT, ADAM, RMSPROP = range(5)
GRAM, QR, GRADIENT, MEDIAN, SURVEY = range(5)
# The order of a job's columns. The model's own inputs follow these.
OBSERVED, SIGMA, MASK, INPUTS = range(4)
# The rows of a `bounds` array, which has a column for each parameter. Equal bounds fix it.
START, LOWER, UPPER = range(3)

# What a piece of RANSAC's trials reports. The parameters that it found come last.
RAW_SCORE, SCORE, INLIERS, USABLE, FOUND = range(5)
# The bits of a parameter's flag in an outcome.
UNDETERMINED, AT_BOUND = 1, 2
SMALLEST_SAMPLE = 256  # of those that give a large fit its start


class _Indexed(ctypes.Structure):
    if TYPE_CHECKING:  # kernels index these; Python does not

        def __getitem__(self, index: Any) -> Any: ...
        def __setitem__(self, index: Any, value: Any) -> None: ...


class Vector(_Indexed):
    """Consecutive floats that belong to someone else."""

    _fields_ = (("address", ctypes.c_int64), ("size", ctypes.c_int64))


class Integers(Vector):
    """Consecutive 64-bit integers."""


class Matrix(_Indexed):
    """``height`` rows of ``stride`` floats. ``matrix[i]`` is a vector."""

    _fields_ = (("address", ctypes.c_int64), ("height", ctypes.c_int64), ("stride", ctypes.c_int64))


KINDS: dict[str, type] = {"int": int, "float": float, "Vector": Vector, "Integers": Integers, "Matrix": Matrix}


class _Layout(type(ctypes.Structure)):  # type: ignore[misc]
    def __init__(cls, name: str, bases: tuple[type, ...], namespace: dict[str, Any]) -> None:
        super().__init__(name, bases, namespace)
        if "_fields_" in namespace:  # it adds room after another record
            return
        cls.kinds = {field: KINDS[kind] for field, kind in cls.__annotations__.items()}
        stored = {float: ctypes.c_double, Vector: Vector, Integers: Integers, Matrix: Matrix}
        if cls.kinds:
            cls._fields_ = [(field, stored.get(kind, ctypes.c_int64)) for field, kind in cls.kinds.items()]
        KINDS[name] = cls


if TYPE_CHECKING:

    class _Declared(_Indexed):
        kinds: ClassVar[dict[str, type]]
else:
    _Declared = _Layout("_Declared", (_Indexed,), {})


class Record(_Declared):
    """In a kernel, ``record[k]`` is the k-th of an array of them."""


class Column(Record):
    """One value for each point, as it lies in the caller's memory. Strides are in bytes."""

    data: int  # address; 0 if there is no such column
    stride: int
    row_stride: int  # from one fit of a batch to the next; 0 if they share it
    reader: int  # address of the conversion; 0 for contiguous float64
    checked: int  # whether NaN here is missing data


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
    advance_hook: int
    reweigh_hook: int
    median_hook: int
    descend_hook: int


class Queue(Record):
    """Numbered pieces of work that threads claim one at a time."""

    next: int
    stop: int
    piece: int  # rows or points in a piece
    total: int


class Crew(Record):
    """What a thread shares with its helpers. The first two fields are read and written atomically."""

    tickets: int
    finished: int
    call: int  # address of a kernel's address and its seven arguments


class Cursor(Record):
    """One thread's place in a queue of points: a block of them, and the piece that it belongs to."""

    first: int
    size: int
    piece: int
    stop: int  # of the piece


class Job(Record):
    """A model, its data, and one or more starts."""

    settings: SettingsRecord
    model: int  # address of the model's kernel
    gram: int  # address of the reduction for this many parameters
    symmetries: int  # address of the number of sign symmetries, then a row of votes for each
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
    slope: float  # while the loss weighs the rows, the sum of their curvatures. For counts, see `score_counts`
    slope_square: float
    weight: float  # Σw², and the mean and the sum of squares of y under those weights
    mean: float
    spread: float
    largest: float  # |y|, and |y/sigma|
    largest_weighted: float
    fingerprint: float  # a 52-bit checksum of the data
    drift: float  # the squared change of the residuals under the nudge of an examination


class Outcome(Record):
    """One finished fit. Its parameters, their flags and the unscaled covariance follow it."""

    status: int
    iterations: int
    used: int
    flags: int  # all the parameters' flags together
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
    nudge: float  # the factor by which the model's kernel imitates rounding: 1, but in an examination
    nudged: Matrix  # its rows under that factor
    buffers: Matrix
    capacity: int
    used: float
    plain: int  # how many leading weights are known to be 1, with zeros after them
    resident: int  # whether the block holds all the data already
    checksum: int
    memory: int


class Edge(Record):
    """An edge of the model's domain that depends on several parameters, seen as a limit on one of them."""

    task: int  # what the passes are for while the edge is being located, or 0
    culprit: int  # that parameter
    side: float  # 1 if the domain ends above it, -1 if below
    followed: int  # whether the fit is on the edge, whose normal is then the first of the kinks'
    slopes: Vector  # of the limit, by each parameter
    scale: float  # the size of the terms that make up the limit
    limit: float  # at the current point
    bent: int  # whether the limit at the last trial was not where the slopes put it
    expected: float
    inside: float  # values of the culprit on either side of the limit, or NaN
    outside: float
    stride: float  # by which to look for the side that is not known
    shift: int  # the number of the move in a survey
    behind: float  # the limit after the move before
    kind: int  # of the solver's own request, which waits
    anchoring: int


class Solver(Record):
    """The state of one fit."""

    job: Job
    settings: SettingsRecord
    count: int
    request: Request
    edge: Edge
    current: Sums  # at `params`
    fresh: Sums  # at `trial`
    params: Vector
    trial: Vector
    bounds: Matrix  # the start and the bounds, as given
    lower: Vector
    upper: Vector
    ridge: Vector
    lasso: Vector
    floor: Vector  # the bounds, narrowed to the lasso's orthant
    ceiling: Vector
    descent: Vector  # minus half the gradient
    step: Vector
    work: Vector
    squares: Vector  # of the Jacobian's column norms
    weighted: Vector  # the same at the minimum of a robust loss, under its weights scaled to a mean of 1
    metric: Vector  # the largest squares so far, by which steps are measured
    held: Integers
    flags: Integers  # those of the outcome that only further passes could show
    first_moment: Vector  # the memory of a first-order method
    second_moment: Vector
    waypoint: Vector  # the last minimum on the path to an L1 fit
    evaluated: Vector  # the last parameters that were seen to be in the model's domain
    normals: Matrix  # a row for each kink: the jump in the gradient
    crossings: Matrix  # the same after `forward`, and orthonormal
    factor: Matrix  # unit lower triangle
    pivots: Vector  # reciprocals
    spare: Matrix
    inverse: Matrix
    memory: int
    free: int
    iterations: int
    triangular: int  # whether `current` holds L in place of JᵀJ
    anchoring: int  # whether the next pass is taken as it is, with nothing to compare
    examined: int  # whether the pass in `current` was
    fragile: int  # whether it showed a loss of digits, so that every pass must be
    moved: int
    rejections: int
    obstructed: int  # whether a kink or an edge of the model's domain constrains the steps
    kinks: int
    probe: int  # the number of the trial in a search for such an edge, or 0
    culprit: int  # the parameter that crossed it
    upright: int  # whether such a search has found an edge of one parameter alone
    suspect: int  # one more than the parameter that is being tested for a runaway, or 0
    cut: int  # whether a bound shortened the step
    landing_gain: float  # above which a step stays off the bounds, since one that landed has failed
    lenient: int  # why nearly dependent parameters are given up, or 0
    settled: int  # whether the minimum is found, and the next pass is only for its errors
    used: float
    spread: float
    fingerprint: float
    data_square: float
    objective: float
    seen: float  # the objective at the last pass over the data
    initial: float
    jump: float  # of the gradient over a failed step, and that step's length, both in standard errors
    jump_length: float
    milestone: float  # the objective at the last look for a runaway parameter
    next_look: int
    arrival: float  # the objective at the first obstacle
    variance_cap: float
    tolerance: float
    noise: float  # Σ(rounding error of a residual)², weighted as the loss weighs them
    rounding_square: float  # the same without those weights, roughly
    radius: float
    damping: float
    length: float
    predicted: float
    gain: float  # what the undamped step would gain
    remaining: float  # the squared distance left after that step, in standard errors
    last_gain: float  # the same one full step earlier, or 0
    unevaluated: float  # the gain of a last step that no pass has seen
    weakest: float  # the smallest pivot, relative to its column
    inflation: float
    steps: float  # of an adaptive method, with its share of the learning rate and its last objective
    rate: float
    previous: float
    ratio: float  # of the last step's actual gain to the predicted
    stage: int
    scale: float
    scaling: int  # address of the `Scaling`
    variance: float  # the factor that a robust loss puts on the covariance


class Steps(Record):
    """The finite differences of one fit."""

    state: Matrix  # with the rows of `difference_rows`
    table: Matrix  # a row of moved values for each parameter, and then the values
    used: int  # address of a 1.0 for each point that counts
    precision: float  # the relative error of the values
    error: float  # and of the worst good slope


class Lockstep(Record):
    """One fit in each lane. A row of these matrices is one vector, but for `points`."""

    notes: Matrix
    state: Matrix  # what `resume` needs
    bounds: Matrix  # with the trial point in place of the start
    work: Matrix
    system: Matrix
    points: Matrix  # a row for each column, then the weights; each has a vector for each point
    memory: int


class Trials(Record):
    """One round of RANSAC."""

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
