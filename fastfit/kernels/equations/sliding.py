"""The slopes, also where a switch drives the state back to it from both sides: friction that sticks, a tank run dry.

The state then slides along the switch, with that mixture of the two sides' slopes which keeps the gap as it is:
Filippov, "Differential Equations with Discontinuous Righthand Sides" (1988). It leaves when one side lets it go.
"""

from ...compiler.build import kernel
from ...compiler.primitives import call, larger, smaller
from ...records.integration import SEEDS, WIDTH, Course
from ...records.structures import Vector
from .duals import for_each_group

REACH = 1e-5  # of the time gone, for a central difference. That is exact if the gap is linear, as nearly all are


@kernel
def exchange_modes(course: Course) -> None:
    modes, others = course.system.modes, course.other_modes
    for k in range(modes.size):
        modes[k], others[k] = others[k], modes[k]


@kernel
def find_other_slopes(course: Course, time: float, state: Vector) -> None:
    exchange_modes(course)
    for_each_group(course, course.system.slopes, time, state, course.other_slopes)
    exchange_modes(course)


@kernel
def find_drift(course: Course, time: float, state: Vector, slopes: Vector, group: int, drift: Vector) -> None:
    """The dual of the change in the sliding gap, over a short time at these slopes."""
    system, moved, gaps = course.system, course.probe[0], course.gaps[2]
    for side in range(2):
        reach, first = REACH * (course.time + course.first_time) * (2 * side - 1), moved.size * group
        for i in range(moved.size):
            moved[i] = state[first + i] + reach * slopes[first + i]
        system.numbers[0] = time + reach
        call(system.gaps, system.numbers.address, moved.address, gaps.address, SEEDS * group)
        for lane in range(WIDTH):
            drift[lane] = gaps[WIDTH * (course.sliding - 1) + lane] - (drift[lane] if side else 0.0)


@kernel
def mix_sides(course: Course, time: float, state: Vector, slopes: Vector) -> None:
    """Add the other side's share to the slopes of this one."""
    others, here, there, size = course.other_slopes, course.drifts[0], course.drifts[1], course.probe.stride
    find_other_slopes(course, time, state)
    for group in range(course.groups):
        find_drift(course, time, state, slopes, group, here)
        find_drift(course, time, state, others, group, there)
        inward, outward = smaller(here[0], 0.0), larger(there[0], 0.0)
        share = course.other_share = inward / (inward - outward) if inward < 0.0 else 0.0
        scale = 1.0 / ((inward - outward) * (inward - outward)) if 0.0 < share < 1.0 else 0.0
        for i in range(size * group, size * (group + 1), WIDTH):
            jump = others[i] - slopes[i]
            for lane in range(WIDTH):
                change = scale * (inward * there[lane] - outward * here[lane]) if lane else 0.0
                slopes[i + lane] += share * (others[i + lane] - slopes[i + lane]) + change * jump
    course.system.block.work += 4 * course.groups * course.system.effort


@kernel
def find_slopes(course: Course, time: float, state: Vector, slopes: Vector) -> None:
    for_each_group(course, course.system.slopes, time, state, slopes)
    if course.sliding:
        mix_sides(course, time, state, slopes)
