"""The solution of an initial value problem at given times, with its derivatives by the system's operands.

The sensitivities go through the same steps as the values, and share in their control. The method changes between an
explicit and an implicit one as the equations become stiff and cease to be, as in Petzold, "Automatic selection of
methods for solving stiff and nonstiff systems of ordinary differential equations" (1983). A time that is not reached
has NaN, which the fit takes for a rejected trial.
"""

import math

from ...compiler.build import kernel
from ...compiler.primitives import fewer, larger, local, matrix_at, smaller, vector_at
from ...records.integration import LONGEST, RELATIVE, SEEDS, TOLERANCE, WIDTH, Course, System
from ...records.settings import EPSILON
from ...records.structures import Vector
from ..drivers.refinement import is_abandoned
from ..solver.memory import fill
from .course_memory import give_memory
from .duals import LOOSER, copy_duals, fastest_rate, find_jacobian, for_each_group
from .explicit import explicit_growth, open_explicit, try_explicit, within_explicit
from .implicit import IMPLICIT_ORDER, try_implicit, within_implicit
from .sliding import find_slopes
from .switching import cross, due_gap, review_sliding, share_before_switch, short_of_switches, take_modes
from .tableaux import STAGES

TIGHTEST = 1e-13  # tolerance, below which rounding takes over
SAFETY, LEAST_GROWTH, MOST_GROWTH = 0.8, 0.2, 6.0  # of a step, from one try to the next
FIRST_REACH = 0.3  # the first step, times the fastest rate
FEWEST_STEPS = 16  # to the end, where there are as many times and a pulse could otherwise fall between two stages

LOOK_EVERY = 8  # tries, between two choices of the method
# A step times the fastest rate. Above this that rate belongs to a mode which has died, or the error would be too large.
STIFF = 1.2
WORTH_CHANGING = 20.0  # explicit steps still to go

MOST_WORK = 100_000_000  # rough nanoseconds, for all the integrations of one call of a model's kernel
PACE_SHOWS, PACE_MAY_RISE = 4096, 4.0  # tries, after which the work of the rest is foretold; to this factor
# The tries that a search spends on a candidate: these, and some for each time, switch or step that the model asks for.
CANDIDATE_TRIES, TRIES_FOR_EACH = 2000, 16
# A state is caught between several switches after so many hops for each gap, with no step above that share of the time.
HOPS_FOR_EACH, CHATTER = 8, 1e-6
BLOWN_UP = 1e60  # times its expected size or 1, a state that will not come back
# A state that starts at 0 is expected to grow as large as any other. If it stays below this share of that, as it may
# in other units, its errors were not controlled, and the integration is repeated.
OVERRATED, MOST_ROUNDS = 1e-6, 3

new_course = local(Course)


@kernel
def write_time(course: Course, duals: Vector) -> None:
    """Put the solution at the next time among the results."""
    system, planes = course.system, course.planes
    states, first = system.states, course.written * system.states
    for i in range(states):
        planes[0, first + i] = duals[WIDTH * i]
    for group in range(course.groups):
        for seed in range(fewer(SEEDS, system.moving - SEEDS * group)):
            plane, offset = planes[1 + SEEDS * group + seed], WIDTH * states * group + 1 + seed
            for i in range(states):
                plane[first + i] = duals[offset + WIDTH * i]
    if planes.height > 1 + system.moving:
        find_slopes(course, course.times[course.written], duals, course.spare[1])
        for i in range(states):
            planes[1 + system.moving, first + i] = course.spare[1, WIDTH * i]
    course.written += 1


@kernel
def write_reached(course: Course) -> None:
    while course.written < course.times.size and course.times[course.written] <= course.time:
        write_time(course, course.state)


@kernel
def write_within(course: Course, step: float, stop: float) -> None:
    """The times inside the step, by its dense output."""
    times, duals = course.times, course.spare[0]
    if times[course.written] < stop and not course.stiff:
        open_explicit(course, step)
    while times[course.written] < stop:
        part = (times[course.written] - course.time) / step
        if course.stiff:
            within_implicit(course, part, duals)
        else:
            within_explicit(course, step, part, duals)
        write_time(course, duals)


@kernel
def accept(course: Course, step: float) -> None:
    stop = course.end if step >= course.end - course.time else smaller(course.time + step, course.end)
    write_within(course, step, stop)
    course.time, course.last_step = stop, step if course.stiff else 0.0
    course.hops *= step < CHATTER * stop
    course.state, course.trial = course.trial, course.state
    course.rises, course.last_rises = course.last_rises, course.rises
    copy_duals(course.stages[STAGES], course.stages[0])
    copy_duals(course.gaps[1], course.gaps[0])
    for i in range(course.system.states):
        course.peaks[i] = larger(course.peaks[i], abs(course.state[WIDTH * i]))


@kernel
def try_step(course: Course) -> None:
    """Take a step if its error is small enough and it crosses no switch, and choose the next."""
    step = short_of_switches(course, smaller(course.step, course.end - course.time))
    error = try_implicit(course, step) if course.stiff else try_explicit(course, step)
    growth = SAFETY * (error ** (-1.0 / IMPLICIT_ORDER) if course.stiff else explicit_growth(error))
    wanted = step * smaller(larger(LEAST_GROWTH, growth), MOST_GROWTH)
    if not error <= 1.0:
        course.step = wanted
        return
    find_slopes(course, course.time + step, course.trial, course.stages[STAGES])
    share = share_before_switch(course, step) if course.system.gap_count else 1.0
    if share < 1.0:
        course.step = share * step
        return
    accept(course, step)
    if course.sliding:
        review_sliding(course)
    # One that was cut short says nothing against the length that was meant.
    course.step = smaller(larger(wanted, course.step) if step < course.step else wanted, course.longest)


@kernel
def choose_method(course: Course) -> None:
    find_jacobian(course)
    worth_it = course.stiff or course.end - course.time > WORTH_CHANGING * course.step
    course.stiff = worth_it and course.step * fastest_rate(course) > STIFF


@kernel
def is_hopeless(course: Course, work_before: int) -> bool:
    """Whether it has blown up, cannot go on, would take too long, or is no longer wanted."""
    block, failed = course.system.block, not course.step > 4.0 * EPSILON * course.time + 1e-290
    for i in range(course.system.states):
        failed |= not course.peaks[i] <= BLOWN_UP * larger(course.sizes[i], 1.0)
        failed |= not abs(course.stages[0, WIDTH * i]) < math.inf
    failed |= course.hops > HOPS_FOR_EACH * course.system.gap_count
    if block.job.is_candidate:
        asked = course.times.size + course.timed_hops + course.end / course.longest
        failed |= course.tries > CANDIDATE_TRIES + TRIES_FOR_EACH * asked
    if course.tries > PACE_SHOWS:
        failed |= (block.work - work_before) * course.end > PACE_MAY_RISE * MOST_WORK * course.time
    return failed or block.work > MOST_WORK or is_abandoned(block.job)


@kernel
def begin(course: Course) -> None:
    system, span = course.system, course.end / fewer(course.times.size, FEWEST_STEPS)
    course.time, course.written, course.tries, course.stiff = 0.0, 0, 0, 0
    course.hops = course.timed_hops = 0
    for_each_group(course, system.initial, 0.0, course.zeros, course.state)
    for i in range(system.states):
        course.peaks[i] = abs(course.state[WIDTH * i])
    take_modes(course)
    find_jacobian(course)
    course.longest = smaller(system.limits[LONGEST], span if system.forced else math.inf)
    course.step = smaller(smaller(course.longest, span), FIRST_REACH / fastest_rate(course))


@kernel
def run_course(course: Course) -> bool:
    """Returns whether it has reached the end."""
    work_before = course.system.block.work
    write_reached(course)
    while course.written < course.times.size:
        if is_hopeless(course, work_before):
            return False
        course.tries += 1
        if course.tries % LOOK_EVERY == 0:
            choose_method(course)
        gap = due_gap(course)
        if gap:
            cross(course, gap - 1)
            course.hops += gap > course.system.timed
            course.timed_hops += gap <= course.system.timed
        else:
            try_step(course)
        write_reached(course)
    return True


@kernel
def expect_sizes(course: Course) -> None:
    """Of the states, from their initial values; and of the sensitivities, from the operands."""
    system, largest = course.system, 0.0
    for i in range(system.states):
        largest = larger(largest, course.peaks[i])
    for i in range(system.states):
        course.sizes[i] = course.peaks[i] or largest or 1.0
    fill(course.units, 1.0, course.units.size)
    for k in range(system.moving):
        course.units[WIDTH * (k // SEEDS) + 1 + k % SEEDS] = LOOSER / (abs(system.numbers[1 + k]) or 1.0)


@kernel
def correct_sizes(course: Course) -> bool:
    """Returns whether any was far too large. One that is held at 0 by a switch has only rounding in it."""
    overrated = False
    for i in range(0 if course.sliding else course.system.states):
        overrated |= 0.0 < course.peaks[i] < OVERRATED * course.sizes[i]
        course.sizes[i] = course.peaks[i] or course.sizes[i]
    return overrated


@kernel
def take_times(course: Course, times: Vector) -> None:
    """As many as ascend from 0."""
    count = 0
    while count < times.size and course.end <= times[count] < math.inf:
        course.end, course.first_time = times[count], course.first_time or times[count]
        count += 1
    course.times = vector_at(times.address, count)


@kernel
def integrate_system(system: System, times: int, count: int, results: int, planes: int) -> None:
    """At ``count`` times. The planes are the values, each derivative, and if there is room the slopes."""
    course, block, size = new_course(), system.block, count * system.states
    fill(vector_at(results, planes * size), math.nan, planes * size)
    course.system, course.planes = system, matrix_at(results, planes, size)
    course.groups = (system.moving + SEEDS - 1) // SEEDS or 1
    course.tolerance = larger(smaller(TOLERANCE, system.limits[RELATIVE]), TIGHTEST)
    take_times(course, vector_at(times, count))
    give_memory(course)
    work_before = block.work
    for turn in range(MOST_ROUNDS if course.times.size else 0):
        begin(course)
        if turn == 0:
            expect_sizes(course)
        if not (run_course(course) and correct_sizes(course)):
            break
    block.all_work += block.work - work_before
    if block.job.is_candidate:
        block.job.candidate_work += block.work - work_before
    if block.all_work > block.job.allowance > 0:
        block.job.queue.stop = 0
