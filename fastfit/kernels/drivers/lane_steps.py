"""The Gauss-Newton steps of a vector of fits, one in each lane."""

import math

from ...compiler.build import kernel
from ...compiler.primitives import fewer
from ...compiler.vector_primitives import Floats, fma, load, magnitude, root, spread, store, where
from ...records.layouts import POISSON, Job, Lockstep
from ...records.structures import Matrix
from ..solver import tuning
from ..solver.memory import COST, ITERATIONS, LAST_GAIN, MEASURED, PARAMS, RADIUS

MOST_STEPS = 40  # after which a fit is not an easy one
EXACT = 1e-26  # of the squared length of the parameters: a gain that may be only rounding
# The rows of `Lockstep.notes`. The first hold for a whole fit: `LEFT_OUT` is the cost that panels do not see.
ROW, BUSY, NEGLIGIBLE, LEAST_SHRINKAGE, LEFT_OUT, UNWEIGHTED = range(6)
# Those of the latest step. `LEFT` is the gain that it leaves, and `SETTLED` whether only that ends the steps.
FRESH_COST, OBJECTIVE, GAIN, LENGTH, LEFT, GOING, SETTLED, NOTES = range(6, 14)


@kernel
def get(rows: Matrix, row: int) -> Floats:
    return load(rows[row], 0)


@kernel
def put_where(chosen: Floats, rows: Matrix, row: int, value: Floats) -> None:
    store(rows[row], 0, where(chosen != 0.0, value, get(rows, row)))


@kernel
def entry_of(job: Job, i: int, j: int) -> int:
    """Its row in a system, of which the lower triangle is kept."""
    return i * (job.count + 1) + j if j <= i else j * (job.count + 1) + i


@kernel
def sweep(group: Lockstep, job: Job) -> None:
    """The sweep operator (Goodnight, 1979) leaves minus the inverse, and below it the step and minus its gain.

    They are zero for a fixed parameter, and NaN if the system is ill-conditioned.
    """
    count, swept = job.count, group.swept
    for i in range(count + 1):
        for j in range(i + 1):
            store(swept[entry_of(job, i, j)], 0, get(group.system, entry_of(job, i, j)) if j < count else spread(0.0))
    for k in range(count):
        pivot, free = get(swept, entry_of(job, k, k)), get(group.bounds, count + k) < get(group.bounds, 2 * count + k)
        sound = pivot > tuning.GRAM_SAFE * get(group.system, entry_of(job, k, k))
        inverse = where(free, where(sound, 1.0, math.nan), 0.0) / where(free, pivot, 1.0)
        for back in range(count + 1):
            i = count - back
            share = get(swept, entry_of(job, i, k)) * inverse
            for j in range(i + 1):
                if i != k and j != k:
                    entry = entry_of(job, i, j)
                    store(swept[entry], 0, fma(0.0 - share, get(swept, entry_of(job, j, k)), get(swept, entry)))
            store(swept[entry_of(job, i, k)], 0, share if i != k else 0.0 - inverse)


@kernel
def record_step(group: Lockstep, job: Job, taken: Floats) -> None:
    """Where a step is taken, make the trial point the current one, as `review` would."""
    state = group.state
    put_where(taken, state, ITERATIONS, get(state, ITERATIONS) + 1.0)
    put_where(taken, state, COST, get(group.notes, FRESH_COST))
    put_where(taken, state, LAST_GAIN, get(group.notes, GAIN))
    put_where(taken, state, RADIUS, tuning.GROWTH * get(group.notes, LENGTH))
    for j in range(job.count):
        put_where(taken, state, PARAMS + j, get(group.bounds, j))


@kernel
def review_lanes(group: Lockstep, job: Job) -> None:
    """A lane goes on if its last step gained what it should, and was not far longer by the effects at its end."""
    notes, square = group.notes, spread(0.0)
    for j in range(job.count):
        step = get(group.bounds, j) - get(group.state, PARAMS + j)
        square = fma(get(group.system, entry_of(job, j, j)) * step, step, square)
    fresh, longest = get(notes, GAIN) == 0.0, tuning.OVERREACH * get(notes, LENGTH)
    gained = where(get(notes, OBJECTIVE) - get(notes, FRESH_COST) >= tuning.POOR * get(notes, GAIN), 1.0, 0.0)
    taken = where(fresh, 0.0, where(square <= longest * longest, gained, 0.0))
    record_step(group, job, taken)
    going = where(fresh, 1.0, taken)
    store(notes[GOING], 0, going)
    store(group.state[MEASURED], 0, going * (0.0 if job.settings.loss == POISSON or group.panels.address else 1.0))


@kernel
def gains_left(group: Lockstep, gain: Floats) -> Floats:
    """As `gain_left`."""
    last, least = get(group.state, LAST_GAIN), get(group.notes, LEAST_SHRINKAGE)
    rate = root(where(gain > least * last, gain / last, least))
    steps = rate / (1.0 - rate)
    return gain * where(last > 0.0, where(rate < tuning.SLOWEST_RATE, steps * steps, tuning.SLOWEST_LEFT), 1.0)


@kernel
def step_lanes(group: Lockstep, job: Job) -> None:
    """Move each lane's trial point, and note which lanes can go on."""
    count, notes, state, bounds = job.count, group.notes, group.state, group.bounds
    going = accepted = get(notes, GOING)
    gain, length, size = 0.0 - get(group.swept, entry_of(job, count, count)), spread(0.0), spread(0.0)
    for j in range(count):
        value, step = get(bounds, j), get(group.swept, entry_of(job, count, j))
        lower, upper, metric = get(bounds, count + j), get(bounds, 2 * count + j), get(state, PARAMS + count + j)
        square = get(group.system, entry_of(job, j, j))
        metric = where(square > metric, square, metric)
        put_where(accepted, state, PARAMS + count + j, metric)
        length, size = fma(metric * step, step, length), fma(metric * value, value, size)
        inside = where(value + step > lower, where(value + step < upper, 1.0, 0.0), 0.0)
        inside = where(magnitude(step) <= tuning.LEAP * where(value != 0.0, magnitude(value), 1.0), inside, 0.0)
        going *= where(lower < upper, where(value > lower, where(value < upper, inside, 0.0), 0.0), 1.0)
        store(bounds[j], 0, value + step)
    fresh, slack, cost = get(notes, GAIN) == 0.0, 1.0 + tuning.RADIUS_SLACK, get(notes, FRESH_COST)
    radius_square = where(fresh, tuning.FIRST_REACH * tuning.FIRST_REACH * size, get(state, RADIUS) * get(state, RADIUS))
    going = where(length <= slack * slack * radius_square, going, 0.0)
    going = where(get(state, ITERATIONS) + 1.0 < fewer(job.settings.max_iterations, MOST_STEPS), going, 0.0)
    left = gains_left(group, gain)
    store(notes[LEFT], 0, left)
    store(notes[SETTLED], 0, where(left <= get(notes, NEGLIGIBLE) * cost, going * get(state, MEASURED), 0.0))
    store(notes[GOING], 0, where(left > get(notes, NEGLIGIBLE) * cost, where(gain > EXACT * size, going, 0.0), 0.0))
    store(notes[OBJECTIVE], 0, cost)
    store(notes[GAIN], 0, gain)
    store(notes[LENGTH], 0, root(length))
