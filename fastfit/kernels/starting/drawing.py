"""Candidates, a vector of them at a time, by the script that `solve.search.candidates` wrote for the model."""

import math

from ...compiler.build import kernel
from ...compiler.machine import LANES
from ...compiler.primitives import matrix_at, whole_part
from ...compiler.vector_primitives import (
    Floats,
    arctan,
    exponential,
    load,
    logarithm,
    magnitude,
    root,
    sine,
    spread,
    store,
    where,
)
from ...records.layouts import INPUTS, LOWER, START, UPPER
from ...records.search_state import (
    ADD,
    BOUND,
    CONSTANT,
    CYCLES,
    DIVIDE,
    EXP,
    LANDMARKS,
    LEAST,
    LESS,
    LEVEL,
    LOG,
    MAGNITUDE,
    MISSING,
    MULTIPLY,
    NUMBER,
    PART,
    PEAKS,
    PROBE,
    RANDOM,
    ROOT,
    SETTLE,
    SINE,
    SUBTRACT,
    WHERE,
    Exploration,
)
from ...records.structures import Matrix, Vector
from ..drivers.trials import random_fraction
from ..reduce.passes import less_dot
from ..solver.equivalents import constant_of
from ..solver.memory import bounds_size
from .gathering import axis_of, column_of
from .patterns import find_peaks, highest_bump, resolved_periods

EVENNESS = 0.25  # of the mean squared residual, that each point's chance to be a focus has besides its own
AT_BUMP = 0.25  # the chance that a focus lies in the stretch of residuals that stands out most
FEW_SHORT, MANY_SHORT = 0.05, 0.35
KEPT = 0.6  # the chance that a parameter of the best fit is kept, where some are drawn afresh


@kernel
def chance(exploration: Exploration) -> float:
    """Evenly from 0 to 1. The numbers depend on the seed alone, so a row of a batch draws what its own fit would."""
    exploration.draws += 1
    return random_fraction(exploration.search.seed, exploration.points, exploration.draws)


@kernel
def trial_of(exploration: Exploration, number: int) -> Matrix:
    count = exploration.sample.count
    return matrix_at(exploration.trials + number * bounds_size(count), UPPER + 1, count)


@kernel
def mark_columns(exploration: Exploration) -> None:
    """Find the range of each column, and the landmarks."""
    sample, marks, points = exploration.sample, exploration.probes, exploration.points
    for k in range(INPUTS + sample.inputs):
        values, low, high, nearest = column_of(sample, k), 0, 0, 0
        for i in range(points if values.address else 0):
            low, high = i if values[i] < values[low] else low, i if values[i] > values[high] else high
            nearest = i if values[nearest] == 0.0 or 0.0 < abs(values[i]) < abs(values[nearest]) else nearest
        if values.address:
            exploration.levels[k] = values[high] - values[low] if values[high] > values[low] else abs(values[low])
        for axis in range(2):
            if k == axis_of(sample, axis):
                store(marks[3 + 3 * axis], 0, spread(1.0 * low))
                store(marks[4 + 3 * axis], 0, spread(1.0 * high))
                store(marks[5 + 3 * axis], 0, spread(1.0 * nearest))
    for m in range(3):
        store(marks[m], 0, spread(1.0 * ((m + 1) * points // 4)))


@kernel
def lean_toward_residuals(exploration: Exploration) -> None:
    """Let positions and frequencies be drawn where the best fit so far leaves most."""
    residuals, running = exploration.residuals, 0.0
    even = -EVENNESS * less_dot(0.0, residuals, residuals, 0, exploration.points) / exploration.points + 1e-300
    for i in range(exploration.points):
        running += residuals[i] * residuals[i] + even
        exploration.running[i] = running
    _, exploration.bump, exploration.bump_length = highest_bump(residuals, exploration.points, exploration.spare)
    for k in range(exploration.spectra.height):
        exploration.spectra[k, PEAKS] = 0.0


@kernel
def choose_foci(exploration: Exploration, lane: int) -> None:
    """Those of a regular candidate each lie in a share of the residuals of their own."""
    foci, running = exploration.search.foci, exploration.running
    for f in range(foci):
        share = chance(exploration)
        share = (f + 0.25 + 0.5 * share) / foci if exploration.regular[lane] else share
        wanted, low, high = share * running[exploration.points - 1], 0, exploration.points - 1
        while low < high:
            middle = (low + high) // 2
            low, high = (middle + 1, high) if running[middle] < wanted else (low, middle)
        if exploration.regular[lane] == 0.0 and chance(exploration) < AT_BUMP:  # which single points may not show
            low = exploration.bump + whole_part(chance(exploration) * exploration.bump_length)
        exploration.probes[LANDMARKS + f, lane] = low
        exploration.probes[LANDMARKS + foci + f, lane] = low - 1 if low else 1


@kernel
def short_share(exploration: Exploration) -> float:
    """Of the candidates that stay close to the best fit, to find its next ripple or an edge that has no slope.

    Once other starts keep ending at a fit that leaves a pattern, what is left to find is likely to be near it.
    """
    search = exploration.search
    return MANY_SHORT if exploration.hits > 1 and search.parts < 2 and not search.noise_only else FEW_SHORT


@kernel
def choose_pulls(exploration: Exploration, lane: int, weakest: int) -> None:
    """What the candidate keeps. At first that is the caller's values; then mostly parts of the best fit."""
    search, way, part, pull = exploration.search, chance(exploration), -1, 1.0
    fresh = exploration.base_cost == math.inf or way < (0.1 if search.parts > 1 else 0.5)
    if not fresh and search.parts > 1 and way < 0.8:
        part = weakest if weakest and way < 0.6 else 1 + whole_part(chance(exploration) * search.parts)
    if 1.0 - way < short_share(exploration):
        pull = 0.5 * math.exp(-7.0 * chance(exploration))
    for j in range(exploration.sample.count):
        if fresh:
            drawn = exploration.holding == 0 or search.roles[MISSING, j] != 0.0
        else:
            drawn = search.roles[PART, j] == part if part > 0 else chance(exploration) > KEPT
        exploration.pulls[j, lane] = (1.0 if fresh else pull) * drawn
    exploration.regular[lane] = fresh and search.parts > 2 and chance(exploration) < 0.5


@kernel
def draw_cycles(exploration: Exploration, k: int) -> float:
    """Periods across the data: peaks of the residuals' spectrum, and any up to the Nyquist limit."""
    peaks, x = exploration.spectra[k], column_of(exploration.sample, k)
    if peaks[PEAKS] == 0.0:
        peaks[PEAKS] = resolved_periods(x, exploration.search.band, exploration.spare)
        find_peaks(x, exploration.residuals, peaks[PEAKS], peaks)
    way, place, rank, limit = chance(exploration), chance(exploration), chance(exploration), peaks[PEAKS]
    near = peaks[whole_part(PEAKS * rank * rank * rank)] + 0.3 * (place - 0.5)
    if way < 0.55:  # a squared or rectified wave shows at twice its frequency
        return near if way < 0.45 else 0.5 * near
    return limit * place if way < 0.7 else 0.1 * math.exp(place * math.log(10.0 * limit))


@kernel
def read(exploration: Exploration, step: Vector, lane: int) -> float:
    kind, a, b = step[0], whole_part(step[1]), whole_part(step[2])
    if kind == RANDOM:
        return chance(exploration)
    if kind == PROBE:
        return column_of(exploration.sample, b)[whole_part(exploration.probes[a, lane])]
    if kind == CYCLES:
        return draw_cycles(exploration, a)
    return exploration.regular[lane]


@kernel
def read_shared(exploration: Exploration, step: Vector) -> float:
    """What is the same for all the candidates."""
    kind = step[0]
    if kind == NUMBER:
        return step[1]
    if kind == CONSTANT:
        return constant_of(exploration.sample, whole_part(step[1]))
    if kind == BOUND:
        return exploration.bounds[whole_part(step[1]), whole_part(step[2])]
    return exploration.levels[whole_part(step[1])] if kind == LEVEL else 1.0 * exploration.points


@kernel
def combine(kind: float, a: Floats, b: Floats, c: Floats) -> Floats:
    if kind <= SUBTRACT:
        return a + b if kind == ADD else a - b
    if kind <= DIVIDE:
        return a * b if kind == MULTIPLY else a / b
    if kind == LESS:
        return where(a < b, 1.0, 0.0)
    if kind == WHERE:
        return where(a != 0.0, b, c)
    a = where(magnitude(a) <= math.inf, a, b)
    return where(b < a, b, a) if kind == LEAST else where(b > a, b, a)


@kernel
def function_of(kind: float, a: Floats) -> Floats:
    if kind <= ROOT:
        return magnitude(a) if kind == MAGNITUDE else root(a)
    if kind <= LOG:
        return exponential(a) if kind == EXP else logarithm(a)
    return sine(a) if kind == SINE else arctan(a)


@kernel
def settle_parameter(exploration: Exploration, j: int, drawn: Floats, first: int) -> Floats:
    """Write one parameter of the vector's candidates, within its bounds."""
    pulls, lower, upper = load(exploration.pulls[j], 0), exploration.bounds[LOWER, j], exploration.bounds[UPPER, j]
    base = exploration.base[j]
    values = where(pulls < 1.0, base + pulls * (drawn - base), drawn)
    values = where(magnitude(values) < math.inf, values, base)
    values = where(values < lower, lower, where(values > upper, upper, values))
    store(exploration.spare, 0, values)
    for lane in range(LANES):
        trial_of(exploration, first + lane)[START, j] = exploration.spare[lane]
    return values


@kernel
def draw_vector(exploration: Exploration, weakest: int, first: int) -> None:
    script, registers = exploration.search.script, exploration.registers
    for lane in range(LANES):
        choose_pulls(exploration, lane, weakest)
        choose_foci(exploration, lane)
    for m in range(script.height):
        step, target = script[m], registers[m]
        kind = step[0]
        if kind < RANDOM:
            store(target, 0, spread(read_shared(exploration, step)))
        elif kind < SETTLE:
            for lane in range(LANES):
                target[lane] = read(exploration, step, lane)
        elif kind == SETTLE:
            j = whole_part(step[2])
            store(target, 0, settle_parameter(exploration, j, load(registers[whole_part(step[1])], 0), first))
        else:
            a, b = load(registers[whole_part(step[1])], 0), load(registers[whole_part(step[2])], 0)
            c = load(registers[whole_part(step[3])], 0)
            store(target, 0, combine(kind, a, b, c) if kind < MAGNITUDE else function_of(kind, a))
