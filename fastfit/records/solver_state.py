"""The state of one fit, in a record for each concern. A gain is a fall of the objective."""

from __future__ import annotations

from .layouts import Job, Request, SettingsRecord, Sums
from .scaling import Scaling
from .structures import Integers, Matrix, Part, Record, Vector


class DataSummary(Part):
    """What the first pass found, as `Sums` has it."""

    used: float
    spread: float
    square: float  # Σ(y/sigma)²
    breadth: float  # for a wave: the largest |x| over the least
    fingerprint: float


class TrustRegion(Part):
    metric: Vector  # the largest squares of the Jacobian's columns so far, by which steps are measured
    radius: float  # 0: choose it at the next anchor
    damping: float
    length: float  # of the step to the trial point
    predicted: float  # its gain, by the quadratic model
    ratio: float  # of the last step's actual gain to the predicted
    accepted: int  # whether the last pass was of a step that succeeded
    rejections: int  # since the last one that did


class ActiveSet(Part):
    given: Matrix  # the caller's start and bounds
    lower: Vector  # the bounds, with any edges of the domain that serve as such
    upper: Vector
    floor: Vector  # the same, narrowed to the lasso's orthant
    ceiling: Vector
    held: Integers  # why each parameter takes no part in the step, or MOVING
    shortened: int  # whether a bound was in the step's way
    landing_gain: float  # above which a step stays off the bounds, since one that landed has failed


class Factorization(Part):
    """The curvature of the moving parameters."""

    triangle: Matrix  # unit lower
    pivots: Vector  # reciprocals
    weakest: float  # the smallest pivot, relative to its column
    inverse: Matrix
    inflation: float  # the largest variance inflation factor


class Progress(Part):
    """What the stop test goes by."""

    tolerance: float
    variance_cap: float  # the most that a move of one standard error can cost
    gain: float  # of the undamped step
    last_gain: float  # the same one full step earlier, or 0
    remaining: float  # the squared distance left after that step, in standard errors
    measured: float  # the objective at the last pass over the data
    evaluated: Vector  # the last parameters that were seen to be in the model's domain
    unevaluated: float  # the gain of a last step that no pass has seen
    settled: int  # whether the minimum is found, and the next pass is only for its errors


class Precision(Part):
    noise: float  # Σ(rounding error of a residual)², weighted as the loss weighs them
    plain_noise: float  # the same without those weights, roughly
    examined: int  # whether the current pass measured its rounding
    fragile: int  # whether the next one must, as after a loss of digits


class Obstacles(Part):
    """Kinks in the cost, and edges of the model's domain."""

    obstructed: int  # whether one constrains the steps
    arrival: float  # the objective at the first
    kinks: int
    normals: Matrix  # a row for each kink: the jump in the gradient
    crossings: Matrix  # the same after `forward`, and orthonormal
    jump: float  # of the gradient over a failed step, and that step's length, both in standard errors
    jump_length: float
    probe: int  # the number of the trial in a search for an edge, or 0
    culprit: int  # the parameter that crossed it
    axial: int  # whether such a search has found an edge of one parameter alone
    has_barrier: int  # whether the objective has a domain of its own, and its own way to stay inside


class Edge(Part):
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


class Degeneracy(Part):
    """Parameters that the data hardly determine. Either of the first two has them held: see `drops_weak`."""

    stuck: int  # whether no step succeeded while they moved
    running_away: int  # whether steps gain next to nothing while one of them grows
    lost: int  # one more than a parameter that is then held whatever its pivot, or 0
    milestone: float  # the objective at the last look for that
    next_look: int  # in iterations
    suspect: int  # one more than the parameter that is being tested after the fit, or 0


class Continuation(Part):
    """A series of minimisations, under a loss other than the square."""

    stage: int
    waypoint: Vector  # the last minimum


class RobustScale(Part):
    scale: float  # NaN unless a robust loss weighs the rows
    low: float  # the scale that is sought lies between these
    high: float
    gap: float  # to its target before the last change, if that was small; or 0
    pace: float  # the share of that gap which was closed
    final: int  # whether only the minimum at this scale is left to find


class RobustErrors(Part):
    variance: float  # the factor on the covariance
    weighted: Vector  # the squares of the Jacobian's columns at the minimum, under weights scaled to a mean of 1
    loss: int  # the request's own, while the passes for tied readings use it
    bend: float
    flat: float  # roughly the share of the curve that lies along a level
    locking: float  # the variance of the shift that rounding gives to a flat stretch of the curve


class FirstOrder(Part):
    """The memory of Adam and RMSprop."""

    mean: Vector  # of the descent, and of its square
    mean_square: Vector
    steps: float
    rate: float  # as a share of the learning rate
    previous: float  # the objective at the last step, and at the start
    initial: float


class PriorWeight(Part):
    """What priors are weighed by. It outlasts the repeats of one row's fit."""

    variance: float  # of a weighted residual
    error_variance: float  # the same as a robust fit's errors have it
    least: float
    unknown: int  # whether the data have no degrees of freedom from which to estimate it
    first_steps: int  # of the minimisation that began at the start
    repeats: int
    change: float  # the latest, as a logarithm
    slack: float  # the change at which the repeats end
    steps: int  # of the earlier repeats
    row: int


class Solver(Record):
    job: Job
    settings: SettingsRecord
    count: int
    free: int
    ridge: Vector
    lasso: Vector
    iterations: int
    # The current point.
    params: Vector
    objective: float
    current: Sums
    triangular: int  # whether those hold L in place of JᵀJ
    descent: Vector  # minus half the gradient
    squares: Vector  # of the Jacobian's column norms
    flags: Integers  # those of the outcome that `conclude` cannot tell by itself
    # The next pass.
    step: Vector
    trial: Vector
    request: Request
    anchoring: int  # whether it is taken as it is, with nothing to compare
    fresh: Sums  # the answer
    scaling: Scaling  # or the question and the answer, for a `MEDIAN` request

    data: DataSummary
    region: TrustRegion
    active: ActiveSet
    factor: Factorization
    progress: Progress
    precision: Precision
    obstacles: Obstacles
    edge: Edge
    degeneracy: Degeneracy
    path: Continuation
    robust: RobustScale
    errors: RobustErrors
    first_order: FirstOrder
    priors: PriorWeight

    work: Vector  # for any kernel to overwrite
    spare: Matrix
    memory: int
    unassigned: int  # the address in it of the next vector, while they are laid out

    @property
    def rejections(self) -> int:
        return self.region.rejections


class Lasso(Record):
    """A quadratic cost with penalties, and a point on it. All is padded with zeros to whole vectors."""

    curvature: Matrix  # JᵀJ
    gradient: Vector  # Jᵀr
    params: Vector
    strength: Vector  # of the lasso, for each parameter
    ridge: Vector
    lower: Vector
    upper: Vector
    negligible: float  # the gain of a sweep at which to stop
    gain: float  # of them all


class WorkingSet(Record):
    """A lasso on a contiguous matrix. The caller fills in the fields up to ``ridge``."""

    matrix: int  # address
    points: int
    width: int
    by_rows: int  # whether a point's numbers lie together
    tile: int  # the address of `tile_kernel`
    y: Vector
    weights: Vector
    bounds: Matrix
    penalized: Vector  # 0.0 or 1.0
    strength: float
    ridge: float
    crowded: int  # whether the search for the zeros was given up
    overflowed: int  # whether a column found no room in the set
    size: int
    lasso: Lasso  # on the members, in the order in which they joined
    members: Integers  # the parameter of each
    rows: Matrix  # its weighted column, less what the intercept makes up for
    means: Vector  # which is this
    centering: float  # 1/Σw² if the intercept does so, or else 0
    observed: Vector  # y, in the same form
    residuals: Vector
    pulls: Vector  # those times the weights
    outside: Vector  # 1.0 for each parameter that could still join
    slopes: Vector
    spare: Vector
