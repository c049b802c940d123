"""The step that minimises the local quadratic model, within bounds and within a trust region."""

import math

from ...compiler.build import kernel
from ...compiler.primitives import larger, smaller
from ...records.layouts import START
from ...records.solver_state import Solver
from ...records.structures import Vector
from ..reduce.blocks import padded
from ..reduce.lapack_calls import overwrite_triangle
from ..reduce.passes import absorb, less_dot, system_of
from . import tuning
from .digits import slope_error
from .memory import copy, drops_weak, fill

# Why a parameter takes no part in a solve.
MOVING, BLOCKED, DEPENDENT = range(3)


@kernel
def find_descent(solver: Solver) -> None:
    """The penalised gradient, and the bounds within which the lasso's penalty is linear."""
    gradient = system_of(solver.current, solver.count)[solver.count]
    for j in range(solver.count):
        value, pull = solver.params[j], 0.5 * solver.lasso[j]
        descent, floor, ceiling = gradient[j] - solver.ridge[j] * value, solver.active.lower[j], solver.active.upper[j]
        if pull > 0.0:
            if value > 0.0 or (value == 0.0 and descent >= 0.0):
                descent, floor = descent - pull, larger(floor, 0.0)
            else:
                descent, ceiling = descent + pull, smaller(ceiling, 0.0)
        solver.descent[j], solver.active.floor[j], solver.active.ceiling[j] = descent, floor, ceiling


@kernel
def hold_at_bounds(solver: Solver) -> None:
    """Start a step from zero, without the parameters that the gradient presses against a bound."""
    for j in range(solver.count):
        bound = solver.active.ceiling[j] if solver.descent[j] > 0.0 else solver.active.floor[j]
        solver.active.held[j] = BLOCKED if solver.params[j] == bound else MOVING
        solver.step[j] = 0.0
    solver.active.shortened = 0


@kernel
def cholesky(solver: Solver, damping: float) -> None:
    """By columns, whose entries do not wait for each other."""
    system, held, pivots = system_of(solver.current, solver.count), solver.active.held, solver.factor.pivots
    solver.factor.weakest, triangle, scaled = 1.0, solver.factor.triangle, solver.work
    for j in range(solver.count):
        diagonal = system[j, j] + solver.ridge[j] + damping * solver.region.metric[j]
        if held[j] == MOVING and diagonal < tuning.UNDERFLOW:
            held[j] = DEPENDENT
        for k in range(j):
            scaled[k], triangle[j, k] = triangle[j, k], triangle[j, k] * pivots[k]
        pivot = less_dot(diagonal, scaled, triangle[j], 0, j)
        pivots[j] = 1.0 / pivot if held[j] == MOVING else 0.0
        if held[j] == MOVING:
            solver.factor.weakest = smaller(solver.factor.weakest, pivot / diagonal)
        for i in range(j + 1, solver.count):  # each is divided by its pivot when its row's turn comes
            both = held[i] == held[j] == MOVING
            triangle[i, j] = less_dot(system[i, j], triangle[i], triangle[j], 0, j) if both else 0.0


@kernel
def blocked_cholesky(solver: Solver, damping: float) -> None:
    """The same by LAPACK, to which a held parameter is a row of the identity."""
    count, triangle, held, diagonal = solver.count, solver.factor.triangle, solver.active.held, solver.factor.pivots
    system, reciprocals = system_of(solver.current, count), solver.work
    for i in range(count):
        diagonal[i] = system[i, i] + solver.ridge[i] + damping * solver.region.metric[i]
        if held[i] == MOVING and diagonal[i] < tuning.UNDERFLOW:
            held[i] = DEPENDENT
        for j in range(i):
            triangle[i, j] = system[i, j] if held[i] == held[j] == MOVING else 0.0
        triangle[i, i] = diagonal[i] if held[i] == MOVING else 1.0
    definite = overwrite_triangle(solver.job.lapack.potrf, triangle, count)
    solver.factor.weakest = 1.0 if definite else 0.0
    for i in range(count):
        reciprocals[i] = 1.0 / triangle[i, i] if definite and held[i] == MOVING else 0.0
        for j in range(i):
            triangle[i, j] *= reciprocals[j]
        if held[i] == MOVING:
            solver.factor.weakest = smaller(solver.factor.weakest, triangle[i, i] * triangle[i, i] / diagonal[i])
        solver.factor.pivots[i] = reciprocals[i] * reciprocals[i]


@kernel
def orthogonal_factor(solver: Solver, damping: float) -> bool:
    """One attempt at the factor from L. It fails after marking a column as dependent on earlier ones."""
    count, factor, held = solver.count, solver.factor.triangle, solver.active.held
    triangle, size = system_of(solver.current, count), padded(count)
    for i in range(count):
        if held[i] == MOVING and solver.squares[i] + solver.ridge[i] < tuning.UNDERFLOW:
            held[i] = DEPENDENT
        for j in range(size):
            solver.spare[i, j] = triangle[i, j] if j <= i and held[i] == MOVING else 0.0
        fill(factor[i], 0.0, i)
        factor[i, i] = math.sqrt(solver.ridge[i] + damping * solver.region.metric[i]) if held[i] == MOVING else 1.0
    absorb(solver.job.lapack, factor, solver.spare, count, size)

    limit = tuning.NEARLY_DEPENDENT if drops_weak(solver) else tuning.DEPENDENT
    limit = larger(limit, tuning.DEPENDENT_BLUR * slope_error(solver))
    solver.factor.weakest = 1.0
    for j in range(count):
        corner = factor[j, j]
        solver.factor.pivots[j] = 0.0
        if held[j] == MOVING:
            share = corner * corner / (solver.squares[j] + solver.ridge[j])
            if damping == 0.0 and share < limit * limit:
                held[j] = DEPENDENT
                return False
            solver.factor.weakest = smaller(solver.factor.weakest, share)
            solver.factor.pivots[j] = 1.0 / (corner * corner)
        for i in range(j + 1, count):
            factor[i, j] /= corner
    return True


@kernel
def forward(solver: Solver, vector: Vector) -> float:
    """The first half of a solve, in place. Returns vᵀA⁻¹v."""
    square = 0.0
    for i in range(solver.count):
        entry = vector[i] = less_dot(vector[i], solver.factor.triangle[i], vector, 0, i)
        square += entry * (entry * solver.factor.pivots[i])
    return square


@kernel
def project(solver: Solver, vector: Vector, kinks: int) -> float:
    """After `forward`, take out what would cross that many kinks. Returns what is left of vᵀA⁻¹v."""
    square = 0.0
    for k in range(kinks):
        crossing, overlap = solver.obstacles.crossings[k], 0.0
        for j in range(solver.count):
            overlap += vector[j] * crossing[j] * solver.factor.pivots[j]
        for j in range(solver.count):
            vector[j] -= overlap * crossing[j]
    for j in range(solver.count):
        square += vector[j] * (vector[j] * solver.factor.pivots[j])
    return square


@kernel
def share_of(solver: Solver, j: int) -> float:
    """The squares of a parameter's share in the model, were it linear."""
    return solver.squares[j] * solver.params[j] * solver.params[j]


@kernel
def has_faded(solver: Solver, j: int) -> bool:
    """Whether a parameter's effect has all but gone. One that grows as its effect falls keeps its share, and counts."""
    square, value = solver.squares[j] + solver.ridge[j], solver.params[j]
    faded = square < tuning.FADED * solver.region.metric[j]
    return faded and square * value * value <= tuning.FADED * solver.data.spread


@kernel
def factorize(solver: Solver, damping: float) -> None:
    """Factor the damped curvature of the moving parameters as ``triangle @ diag(1/pivots) @ triangle.T``."""
    if drops_weak(solver):
        for j in range(solver.count):
            idle = 0.0 < share_of(solver, j) < tuning.IDLE * solver.objective
            if solver.active.held[j] == MOVING and (idle or has_faded(solver, j) or solver.degeneracy.lost == j + 1):
                solver.active.held[j] = DEPENDENT
    if solver.triangular:
        while not orthogonal_factor(solver, damping):
            pass
    elif solver.job.lapack.address:
        blocked_cholesky(solver, damping)
    else:
        cholesky(solver, damping)
    for k in range(solver.obstacles.kinks):
        crossing = solver.obstacles.crossings[k]
        copy(solver.obstacles.normals[k], crossing, solver.count)
        whole, left = forward(solver, crossing), project(solver, crossing, k)
        for j in range(solver.count):
            crossing[j] *= 1.0 / math.sqrt(left) if left > tuning.REPEATED_KINK * whole else 0.0


@kernel
def solve(solver: Solver, vector: Vector) -> float:
    """Replace v by A⁻¹v, with zeros for held parameters and along any kinks. Returns vᵀA⁻¹v."""
    square, count = forward(solver, vector), solver.count
    if solver.obstacles.kinks:
        square = project(solver, vector, solver.obstacles.kinks)
    for back in range(count):
        i = count - 1 - back
        entry = vector[i] * solver.factor.pivots[i]
        for j in range(i + 1, count):
            entry -= solver.factor.triangle[j, i] * vector[j]
        vector[i] = entry
    return square


@kernel
def curvature_times(solver: Solver, vector: Vector, product: Vector) -> float:
    """Write JᵀJ v, and return vᵀJᵀJ v."""
    count, square = solver.count, 0.0
    system = system_of(solver.current, count)
    fill(product, 0.0, count)
    for j in range(count):
        along = 0.0
        for i in range(j, count):
            along += system[i, j] * vector[i]
        if solver.triangular:
            square += along * along
            for i in range(j, count):
                product[i] += system[i, j] * along
        else:
            square += vector[j] * (2.0 * along - system[j, j] * vector[j])
            product[j] += along
            for i in range(j + 1, count):
                product[i] += system[i, j] * vector[j]
    return square


@kernel
def predicted_gain(solver: Solver) -> float:
    gain = -curvature_times(solver, solver.step, solver.work)
    for j in range(solver.count):
        gain += solver.step[j] * (2.0 * solver.descent[j] - solver.ridge[j] * solver.step[j])
    return gain


@kernel
def step_length(solver: Solver, step: Vector) -> float:
    square = 0.0
    for j in range(solver.count):
        square += solver.region.metric[j] * step[j] * step[j]
    return math.sqrt(square)


@kernel
def nominal_size(solver: Solver, j: int) -> float:
    return larger(abs(solver.params[j]), abs(solver.active.given[START, j]))


@kernel
def is_short(solver: Solver, share: float) -> bool:
    """Whether no parameter moves by more than that share of its size. One with little effect can leap anywhere."""
    short = True
    for j in range(solver.count):
        short &= solver.active.given[START, j] == 0.0 or abs(solver.step[j]) <= share * nominal_size(solver, j)
    return short


@kernel
def stop_at_bounds(solver: Solver, target: Vector) -> None:
    """Move the step toward ``target`` until a bound is in the way, and hold what meets it."""
    share, step, reach = 1.0, solver.step, solver.spare[0]
    for j in range(solver.count):
        bound = solver.active.ceiling[j] if target[j] > step[j] else solver.active.floor[j]
        reach[j] = math.inf
        if solver.active.held[j] == MOVING and target[j] != step[j]:
            reach[j] = larger((bound - solver.params[j] - step[j]) / (target[j] - step[j]), 0.0)
            share = smaller(share, reach[j])
    for j in range(solver.count):
        if reach[j] <= share:
            step[j] = (solver.active.ceiling[j] if target[j] > step[j] else solver.active.floor[j]) - solver.params[j]
            solver.active.held[j] = BLOCKED
        elif solver.active.held[j] == MOVING:
            step[j] += share * (target[j] - step[j])


@kernel
def bounded_step(solver: Solver, damping: float) -> float:
    """The damped step, by an active-set method. Returns the gain that it predicts."""
    count, target = solver.count, solver.work
    hold_at_bounds(solver)
    for _ in range(count + 1):
        factorize(solver, damping)
        if solver.active.shortened:
            for j in range(count):
                solver.trial[j] = 0.0 if solver.active.held[j] == MOVING else solver.step[j]
            curvature_times(solver, solver.trial, target)
        for j in range(count):
            target[j] = solver.descent[j] - (target[j] if solver.active.shortened else 0.0)
        gain, inside = solve(solver, target), True
        for j in range(count):
            landing = solver.params[j] + target[j]
            inside &= (landing >= solver.active.floor[j]) & (landing <= solver.active.ceiling[j])
        if inside or not gain < math.inf:
            for j in range(count):
                if solver.active.held[j] == MOVING:
                    solver.step[j] = target[j]
            if damping == 0.0 and not solver.active.shortened:
                return gain
            break
        stop_at_bounds(solver, target)
        solver.active.shortened = 1
    return predicted_gain(solver)


@kernel
def steepness(solver: Solver) -> float:
    """The squared gradient in the trust region's metric, of the parameters that no bound holds."""
    hold_at_bounds(solver)
    square = 0.0
    for j in range(solver.count):
        if solver.active.held[j] == MOVING and solver.region.metric[j] > 0.0:
            square += solver.descent[j] * solver.descent[j] / solver.region.metric[j]
    return square


@kernel
def find_damping(solver: Solver) -> float:
    """The damping whose step is about as long as the radius, by Moré's iteration (1978)."""
    count, step, radius = solver.count, solver.step, solver.region.radius
    low, high, damping = 0.0, math.sqrt(steepness(solver)) / radius, solver.region.damping
    for _ in range(tuning.DAMPING_TRIES):
        if not low < damping < high:
            damping = larger(tuning.LEAST_DAMPING * high, math.sqrt(low * high))
        factorize(solver, damping)
        copy(solver.descent, step, count)
        solve(solver, step)
        length = step_length(solver, step)
        if abs(length - radius) <= tuning.RADIUS_SLACK * radius:
            return damping
        if length > radius:
            low = damping
        else:
            high = damping
        for j in range(count):
            step[j] *= solver.region.metric[j] / length
        forward(solver, step)
        damping += (length - radius) / radius / project(solver, step, solver.obstacles.kinks)
    return high


@kernel
def place_trial(solver: Solver) -> None:
    """``trial = params + step``, exactly on any bound that the step reaches."""
    for j in range(solver.count):
        value, step, floor, ceiling = solver.params[j], solver.step[j], solver.active.floor[j], solver.active.ceiling[j]
        landing = smaller(larger(value + step, floor), ceiling)
        solver.trial[j] = floor if step <= floor - value else ceiling if step >= ceiling - value else landing
