"""The step that minimises the local quadratic model, within bounds and within a trust region."""

import math

from ...compiler.build import kernel
from ...compiler.primitives import larger, smaller
from ...records.layouts import START, Solver, Vector
from ..reduce.blocks import padded
from ..reduce.passes import absorb, less_dot, system_of
from .digits import slope_error
from .memory import copy

# Why a parameter takes no part in a solve.
MOVING, BLOCKED, DEPENDENT = range(3)
# Below this relative pivot, JᵀJ has lost half its digits and the pass switches to QR.
GRAM_LIMIT = 1e-8
UNDERFLOW = 1e-305  # a curvature below this has no inverse among the floats
FIRST_REACH = 100.0  # the first trust region, in lengths of the start
FADED = 1e-8  # of the squares of a parameter's effect, beside the largest that they have been
OVERREACH = 1e4  # how much longer than it was meant to be a step may turn out


@kernel
def find_descent(solver: Solver) -> None:
    """The penalised gradient, and the box in which the lasso's penalty is linear."""
    gradient = system_of(solver.current, solver.count)[solver.count]
    for j in range(solver.count):
        value, pull = solver.params[j], 0.5 * solver.lasso[j]
        descent, floor, ceiling = gradient[j] - solver.ridge[j] * value, solver.lower[j], solver.upper[j]
        if pull > 0.0:
            if value > 0.0 or (value == 0.0 and descent >= 0.0):
                descent, floor = descent - pull, larger(floor, 0.0)
            else:
                descent, ceiling = descent + pull, smaller(ceiling, 0.0)
        solver.descent[j], solver.floor[j], solver.ceiling[j] = descent, floor, ceiling


@kernel
def hold_at_bounds(solver: Solver) -> None:
    """Start a step from zero, without the parameters that the gradient presses against a bound."""
    for j in range(solver.count):
        bound = solver.ceiling[j] if solver.descent[j] > 0.0 else solver.floor[j]
        solver.held[j] = BLOCKED if solver.params[j] == bound else MOVING
        solver.step[j] = 0.0
    solver.cut = 0


@kernel
def cholesky(solver: Solver, damping: float) -> None:
    system, factor, held, pivots = system_of(solver.current, solver.count), solver.factor, solver.held, solver.pivots
    solver.weakest = 1.0
    for i in range(solver.count):
        row, scaled = factor[i], solver.work
        pivot = diagonal = system[i, i] + solver.ridge[i] + damping * solver.metric[i]
        for j in range(i):
            scaled[j] = less_dot(system[i, j], scaled, factor[j], 0, j) if held[i] == held[j] == MOVING else 0.0
            row[j] = scaled[j] * pivots[j]
            pivot -= scaled[j] * row[j]
        if held[i] == MOVING and diagonal < UNDERFLOW:
            held[i] = DEPENDENT
        pivots[i] = 1.0 / pivot if held[i] == MOVING else 0.0
        if held[i] == MOVING:
            solver.weakest = smaller(solver.weakest, pivot / diagonal)


@kernel
def orthogonal_factor(solver: Solver, damping: float) -> bool:
    """One attempt at the factor from L. It fails after marking a column as dependent on earlier ones."""
    count, factor, held = solver.count, solver.factor, solver.held
    triangle, size = system_of(solver.current, count), padded(count)
    for i in range(count):
        if held[i] == MOVING and solver.squares[i] + solver.ridge[i] < UNDERFLOW:
            held[i] = DEPENDENT
        for j in range(size):
            solver.spare[i, j] = triangle[i, j] if j <= i and held[i] == MOVING else 0.0
        for j in range(i):
            factor[i, j] = 0.0
        factor[i, i] = math.sqrt(solver.ridge[i] + damping * solver.metric[i]) if held[i] == MOVING else 1.0
    absorb(factor, solver.spare, count, size)

    limit = larger(1e-5 if solver.lenient else 1e-12, 20.0 * slope_error(solver))
    solver.weakest = 1.0
    for j in range(count):
        corner = factor[j, j]
        solver.pivots[j] = 0.0
        if held[j] == MOVING:
            share = corner * corner / (solver.squares[j] + solver.ridge[j])
            if damping == 0.0 and share < limit * limit:
                held[j] = DEPENDENT
                return False
            solver.weakest = smaller(solver.weakest, share)
            solver.pivots[j] = 1.0 / (corner * corner)
        for i in range(j + 1, count):
            factor[i, j] /= corner
    return True


@kernel
def forward(solver: Solver, vector: Vector) -> float:
    """The first half of a solve, in place. Returns vᵀA⁻¹v."""
    square = 0.0
    for i in range(solver.count):
        entry = vector[i] = less_dot(vector[i], solver.factor[i], vector, 0, i)
        square += entry * (entry * solver.pivots[i])
    return square


@kernel
def project(solver: Solver, vector: Vector, kinks: int) -> float:
    """After `forward`, take out what would cross that many kinks. Returns what is left of vᵀA⁻¹v."""
    square = 0.0
    for k in range(kinks):
        crossing, overlap = solver.crossings[k], 0.0
        for j in range(solver.count):
            overlap += vector[j] * crossing[j] * solver.pivots[j]
        for j in range(solver.count):
            vector[j] -= overlap * crossing[j]
    for j in range(solver.count):
        square += vector[j] * (vector[j] * solver.pivots[j])
    return square


@kernel
def has_faded(solver: Solver, j: int) -> bool:
    """Whether a parameter's effect has all but gone. One that grows as its effect falls keeps its share, and counts."""
    square, value = solver.squares[j] + solver.ridge[j], solver.params[j]
    return square < FADED * solver.metric[j] and square * value * value <= FADED * solver.spread


@kernel
def factorize(solver: Solver, damping: float) -> None:
    """Factor the damped curvature of the moving parameters as ``factor @ diag(1/pivots) @ factor.T``."""
    if solver.lenient:
        for j in range(solver.count):
            idle = 0.0 < solver.squares[j] * solver.params[j] * solver.params[j] < 1e-16 * solver.objective
            if solver.held[j] == MOVING and (idle or has_faded(solver, j)):
                solver.held[j] = DEPENDENT
    if solver.triangular:
        while not orthogonal_factor(solver, damping):
            pass
    else:
        cholesky(solver, damping)
    for k in range(solver.kinks):
        crossing = solver.crossings[k]
        copy(solver.normals[k], crossing, solver.count)
        whole, left = forward(solver, crossing), project(solver, crossing, k)
        for j in range(solver.count):
            crossing[j] *= 1.0 / math.sqrt(left) if left > 1e-24 * whole else 0.0


@kernel
def solve(solver: Solver, vector: Vector) -> float:
    """Replace v by A⁻¹v, with zeros for held parameters and along any kinks. Returns vᵀA⁻¹v."""
    square, count = forward(solver, vector), solver.count
    if solver.kinks:
        square = project(solver, vector, solver.kinks)
    for back in range(count):
        i = count - 1 - back
        entry = vector[i] * solver.pivots[i]
        for j in range(i + 1, count):
            entry -= solver.factor[j, i] * vector[j]
        vector[i] = entry
    return square


@kernel
def curvature_times(solver: Solver, vector: Vector, product: Vector) -> float:
    """Write JᵀJ v, and return vᵀJᵀJ v."""
    count, square = solver.count, 0.0
    system = system_of(solver.current, count)
    for i in range(count):
        product[i] = 0.0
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
        square += solver.metric[j] * step[j] * step[j]
    return math.sqrt(square)


@kernel
def is_short(solver: Solver, share: float) -> bool:
    """Whether no parameter moves by more than that share of its size. One with little effect can leap anywhere."""
    short = True
    for j in range(solver.count):
        start = solver.bounds[START, j]
        short &= start == 0.0 or abs(solver.step[j]) <= share * larger(abs(solver.params[j]), abs(start))
    return short


@kernel
def stop_at_bounds(solver: Solver, target: Vector) -> None:
    """Move the step toward ``target`` until a bound is in the way, and hold what meets it."""
    share, step, reach = 1.0, solver.step, solver.spare[0]
    for j in range(solver.count):
        bound = solver.ceiling[j] if target[j] > step[j] else solver.floor[j]
        reach[j] = math.inf
        if solver.held[j] == MOVING and target[j] != step[j]:
            reach[j] = larger((bound - solver.params[j] - step[j]) / (target[j] - step[j]), 0.0)
            share = smaller(share, reach[j])
    for j in range(solver.count):
        if reach[j] <= share:
            step[j] = (solver.ceiling[j] if target[j] > step[j] else solver.floor[j]) - solver.params[j]
            solver.held[j] = BLOCKED
        elif solver.held[j] == MOVING:
            step[j] += share * (target[j] - step[j])


@kernel
def bounded_step(solver: Solver, damping: float) -> float:
    """The damped step, by an active-set method. Returns the gain that it predicts."""
    count, target = solver.count, solver.work
    hold_at_bounds(solver)
    for _ in range(count + 1):
        factorize(solver, damping)
        if solver.cut:
            for j in range(count):
                solver.trial[j] = 0.0 if solver.held[j] == MOVING else solver.step[j]
            curvature_times(solver, solver.trial, target)
        for j in range(count):
            target[j] = solver.descent[j] - (target[j] if solver.cut else 0.0)
        gain, inside = solve(solver, target), True
        for j in range(count):
            landing = solver.params[j] + target[j]
            inside &= (landing >= solver.floor[j]) & (landing <= solver.ceiling[j])
        if inside or not gain < math.inf:
            for j in range(count):
                if solver.held[j] == MOVING:
                    solver.step[j] = target[j]
            if damping == 0.0 and not solver.cut:
                return gain
            break
        stop_at_bounds(solver, target)
        solver.cut = 1
    return predicted_gain(solver)


@kernel
def find_damping(solver: Solver) -> float:
    """The damping whose step is about as long as the radius, by Moré's iteration (1978)."""
    count, step, radius = solver.count, solver.step, solver.radius
    hold_at_bounds(solver)
    low = high = 0.0
    for j in range(count):
        if solver.held[j] == MOVING and solver.metric[j] > 0.0:
            high += solver.descent[j] * solver.descent[j] / solver.metric[j]
    high = math.sqrt(high) / radius
    damping = solver.damping
    for _ in range(20):
        if not low < damping < high:
            damping = larger(1e-3 * high, math.sqrt(low * high))
        factorize(solver, damping)
        for j in range(count):
            step[j] = solver.descent[j]
        solve(solver, step)
        length = step_length(solver, step)
        if abs(length - radius) <= 0.1 * radius:
            return damping
        if length > radius:
            low = damping
        else:
            high = damping
        for j in range(count):
            step[j] *= solver.metric[j] / length
        forward(solver, step)
        damping += (length - radius) / radius / project(solver, step, solver.kinks)
    return high


@kernel
def place_trial(solver: Solver) -> None:
    """``trial = params + step``, exactly on any bound that the step reaches."""
    for j in range(solver.count):
        value, step, floor, ceiling = solver.params[j], solver.step[j], solver.floor[j], solver.ceiling[j]
        landing = smaller(larger(value + step, floor), ceiling)
        solver.trial[j] = floor if step <= floor - value else ceiling if step >= ceiling - value else landing
