"""Switches in the equations: an ``if`` on time or on a state, the knots of a table, a dose that repeats.

Each keeps its mode through a step, so that both methods see smooth equations. A mode holds while its *gaps* are
positive. Steps are shortened to end just before a gap closes, and the solution then hops across. If the time of that
moves with an operand, the sensitivities jump by the change of the slopes times its derivative: Galán, Feehery and
Barton, "Parametric sensitivity functions for hybrid discrete/continuous systems" (1999).
"""

import math

from ...compiler.build import kernel
from ...compiler.primitives import call, larger, smaller
from ...records.integration import ALONG_TIME, SEEDS, WIDTH, Course
from ...records.structures import Vector
from ..solver.memory import copy
from .duals import combine, copy_duals
from .sliding import find_other_slopes, find_slopes
from .tableaux import STAGES

NEAR = 1e-9  # of the time gone: from here one Euler step is exact enough to reach a switch
BEYOND, MOST_REACHES = 1e-3, 12  # of that, how far a hop goes past it; and how often that may be made four times longer
LEAST_SHARE = 0.05  # to which one try shortens a step that has crossed a switch


@kernel
def nearness(course: Course) -> float:
    return NEAR * (course.time + course.first_time)


@kernel
def measure_gaps(course: Course, time: float, state: Vector, slopes: Vector, gaps: Vector) -> None:
    """Each with its rate of change along the solution."""
    system, duals = course.system, course.probe[0]
    for i in range(0, WIDTH * system.states, WIDTH):
        duals[i], duals[i + 1] = state[i], slopes[i]
    system.numbers[0] = time
    call(system.gaps, system.numbers.address, duals.address, gaps.address, ALONG_TIME)
    for gap in range(system.gap_count if course.sliding else 0):
        gaps[WIDTH * gap] = -1.0 if course.idle_gaps[gap] else gaps[WIDTH * gap]


@kernel
def take_modes(course: Course) -> None:
    """Set the switches as they are at the state, and find the slopes and the gaps there."""
    system = course.system
    system.numbers[0], course.pursued, course.passed, course.last_step = course.time, 0, 0, 0.0
    course.sliding = 0
    call(system.sense, system.numbers.address, course.state.address, 0, 0)
    find_slopes(course, course.time, course.state, course.stages[0])
    measure_gaps(course, course.time, course.state, course.stages[0], course.gaps[0])


@kernel
def time_left(course: Course, gap: int) -> float:
    """Until it closes, at its present rate. One that is negative, as beyond the end of a table, is not in force."""
    size, rate = course.gaps[0, WIDTH * gap], course.gaps[0, WIDTH * gap + 1]
    return size / -rate if size >= 0.0 and rate < 0.0 else math.inf


@kernel
def due_gap(course: Course) -> int:
    """One more than a gap that is about to close, or has just done so; or 0."""
    for gap in range(course.system.gap_count):
        if time_left(course, gap) <= nearness(course):
            return gap + 1
    return course.passed


@kernel
def short_of_switches(course: Course, step: float) -> float:
    """The step, or one that ends just before the next switch that can be foreseen."""
    for gap in range(course.system.gap_count):
        if gap < course.system.timed or gap + 1 == course.pursued:
            step = smaller(step, time_left(course, gap) - 0.5 * nearness(course))
    return step


@kernel
def share_before_switch(course: Course, step: float) -> float:
    """1 if the trial's modes hold to its end. Otherwise the share of the step to try next."""
    measure_gaps(course, course.time + step, course.trial, course.stages[STAGES], course.gaps[1])
    share, short = 1.0, step <= 2.0 * nearness(course)
    for gap in range(course.system.gap_count):
        before, after = course.gaps[0, WIDTH * gap], course.gaps[1, WIDTH * gap]
        change = step * course.gaps[0, WIDTH * gap + 1]
        if before >= 0.0 > after and short:
            course.passed = gap + 1
        elif before >= 0.0 > after:
            chord = before / (before - after)  # squared, it falls as far short as the trial went beyond
            if chord * chord <= share:
                share, course.pursued = smaller(larger(chord * chord, LEAST_SHARE), 1.0 - NEAR), gap + 1
        elif gap < course.system.timed and not short:
            # One that bends this much, as a wave does, may have closed and opened again.
            bent = abs(after - before - change) > 0.5 * (larger(abs(before), abs(after)) + abs(change))
            share = smaller(share, 0.5) if bent else share
    return share


@kernel
def find_delays(course: Course, gap: int) -> bool:
    """The derivatives of the time at which a gap closes. Returns whether any is not zero."""
    system, closing, duals, moves = course.system, -course.gaps[0, WIDTH * gap + 1], course.gaps[1], False
    system.numbers[0] = course.time
    for group in range(course.groups):
        state = course.state.address + 8 * WIDTH * system.states * group
        call(system.gaps, system.numbers.address, state, duals.address, SEEDS * group)
        for lane in range(1, WIDTH):
            delay = course.delays[WIDTH * group + lane] = duals[WIDTH * gap + lane] / closing if closing > 0.0 else 0.0
            moves |= delay != 0.0
    return moves


@kernel
def hop(course: Course, gap: int) -> None:
    """By Euler's method, to just past where a gap closes. Rounding may ask for a longer reach."""
    left, beyond = time_left(course, gap), BEYOND * nearness(course)
    course.shares[0], length = 1.0, 0.0
    for _ in range(MOST_REACHES):
        length = beyond + (left if left < math.inf else 0.0)
        combine(course.shares, 1, course.stages, length, course.state, course.trial)
        measure_gaps(course, course.time + length, course.trial, course.stages[0], course.gaps[1])
        if not course.gaps[1, WIDTH * gap] >= 0.0:
            break
        beyond *= 4.0
    course.time += length
    copy_duals(course.trial, course.state)


@kernel
def try_sliding(course: Course) -> None:
    """If the switch that was just crossed is about to be crossed back, and the side before it would do so again."""
    if not due_gap(course):
        return
    find_other_slopes(course, course.time, course.state)
    measure_gaps(course, course.time, course.state, course.other_slopes, course.gaps[2])
    for gap in range(course.system.gap_count):
        course.idle_gaps[gap] = time_left(course, gap) <= nearness(course) and course.gaps[2, WIDTH * gap + 1] > 0.0
        course.sliding = gap + 1 if course.idle_gaps[gap] else course.sliding
    if course.sliding:
        review_sliding(course)


@kernel
def review_sliding(course: Course) -> None:
    """It lasts while both sides have a share."""
    find_slopes(course, course.time, course.state, course.stages[0])
    if 0.0 < course.other_share < 1.0:
        measure_gaps(course, course.time, course.state, course.stages[0], course.gaps[0])
    else:
        take_modes(course)


@kernel
def cross(course: Course, gap: int) -> None:
    states, before, after = course.system.states, course.stages[STAGES], course.stages[0]
    moves = find_delays(course, gap)
    hop(course, gap)
    copy_duals(course.stages[0], before)
    copy(course.system.modes, course.other_modes, course.system.modes.size)
    take_modes(course)
    try_sliding(course)
    if moves:
        for group in range(course.groups):
            for i in range(states):
                place, change = WIDTH * (group * states + i), before[WIDTH * i] - after[WIDTH * i]
                for lane in range(1, WIDTH):
                    course.state[place + lane] += change * course.delays[WIDTH * group + lane]
        find_slopes(course, course.time, course.state, after)
