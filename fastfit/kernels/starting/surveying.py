"""The memory of one row's search, and what the row shows before there is a fit."""

import math

from ...compiler.build import kernel
from ...compiler.machine import LANES
from ...compiler.primitives import allocate, copy_bytes, following, integers_at, larger, local, matrix_at, smaller
from ...compiler.vector_primitives import load, store
from ...records.layouts import INPUTS, OBSERVED, SIGMA, START, UPPER, Job
from ...records.search_state import LANDMARKS, MISSING, PEAKS, Exploration, Search
from ...records.structures import Vector
from ..reduce.blocks import CACHE_LINE, aligned, is_wave, padded
from ..reduce.ranks import select
from ..solver.memory import bounds_of, bounds_size, copy
from .gathering import axis_of, column_of, gather_row, lanes_of
from .jacobians import cut_off, product
from .patterns import BUMP, CLIP, TELLING, find_peaks, is_white, noise_of, resolved_periods, smoothness
from .screening import MOST_DRAWS, brief_size

ROUNDING = 1e-23  # of the squares of y: a cost that is only rounding
FEW_POINTS = 30  # up to which residuals may show no pattern whatever the fit
new_exploration = local(Exploration)


@kernel
def open_exploration(exploration: Exploration, search: Search, row: int, sample: Job) -> bool:
    """False if the row's points cannot be fitted."""
    job, count, size, columns = search.job, search.job.count, padded(search.job.points + 1), INPUTS + search.job.inputs
    lanes, trials = (
        LANDMARKS + 2 * search.foci + count + 1 + search.script.height,
        bounds_size(count) + brief_size(count) + 8,
    )
    floats = lanes * LANES + (3 * count + 7) * size + (PEAKS + 2) * columns + 7 * count
    exploration.memory = allocate(8 * floats + MOST_DRAWS * trials + CACHE_LINE)
    exploration.probes = matrix_at(aligned(exploration.memory), LANDMARKS + 2 * search.foci, LANES)
    exploration.pulls = following(exploration.probes, count + 1, LANES)
    exploration.regular, exploration.registers = (
        exploration.pulls[count],
        following(exploration.pulls, search.script.height, LANES),
    )
    exploration.tables = following(exploration.registers, 3 * (count + 1), size)
    rows = following(exploration.tables, 4, size)
    exploration.residuals, exploration.running, exploration.spare = rows[0], rows[1], rows[2]
    exploration.spectra = following(rows, columns, PEAKS + 1)
    levels = following(exploration.spectra, 1, columns)
    exploration.levels, exploration.bounds = levels[0], following(levels, UPPER + 1, count)
    small = following(exploration.bounds, 4, count)
    exploration.first, exploration.start, exploration.squares, exploration.base = small[0], small[1], small[2], small[3]
    exploration.order = integers_at(following(small, 1, 1).address, MOST_DRAWS)
    exploration.trials = exploration.order.address + 8 * MOST_DRAWS
    exploration.outcomes = exploration.trials + MOST_DRAWS * bounds_size(count)
    exploration.first_cost = math.inf
    exploration.search, exploration.sample, search.places = search, sample, integers_at(rows[3].address, size)
    copy_bytes(bounds_of(job, row).address, exploration.bounds.address, bounds_size(count))
    for j in range(count):  # the middle of two bounds stands in for a missing start, but its sign is no guess
        if search.roles[MISSING, j] != 0.0 and exploration.bounds[START, j] < 0.0 < exploration.bounds[UPPER, j]:
            exploration.bounds[START, j] *= -1.0
    if not gather_row(job, row, sample, search.places, exploration.spare):
        return False
    exploration.points, search.places = sample.points, integers_at(rows[3].address, sample.points)
    exploration.passes, sample.settings = search.work / larger(1.0 * sample.points, 1.0), search.finishing
    return sample.points >= 2


@kernel
def survey_row(exploration: Exploration) -> None:
    """The residuals before there is a fit, and what they show."""
    search, sample, points, deviations = (
        exploration.search,
        exploration.sample,
        exploration.points,
        exploration.residuals,
    )
    y, robust, weights = column_of(sample, OBSERVED), search.robust != 0, exploration.running
    for i in range(0, points, LANES):
        store(weights, i, 1.0 / lanes_of(sample, SIGMA, i))
        store(deviations, i, lanes_of(sample, OBSERVED, i) * load(weights, i))
    level = product(exploration, weights, deviations) / product(exploration, weights, weights)
    exploration.floor = ROUNDING * product(exploration, deviations, deviations) + 1e-300
    if robust:
        copy(y, exploration.spare, points)
        level = select(exploration.spare, points, points // 2)
    for i in range(0, points, LANES):
        store(deviations, i, (lanes_of(sample, OBSERVED, i) - level) * load(weights, i))
    if robust:  # one scale for all the candidates makes their costs comparable
        exploration.noise = larger(noise_of(deviations, y, points, exploration.spare), 1e-100)
        exploration.floor = 1e-300
        search.screening.scale = search.polishing.scale = search.finishing.scale = exploration.noise
        for i in range(points):
            exploration.spare[i] = abs(deviations[i])
        # Outliers would fill a spectrum, but a peak may stand far above most points.
        edge = larger(
            CLIP * select(exploration.spare, points, points // 2),
            0.0 if is_wave(sample) else 3.0 * CLIP * exploration.noise,
        )
        for i in range(points):
            deviations[i] = larger(-edge, smaller(edge, deviations[i]))
    cut_off(exploration, deviations, exploration.spare)
    exploration.spread = product(exploration, exploration.spare, exploration.spare)
    exploration.base_cost = math.inf
    copy(exploration.bounds[START], exploration.base, sample.count)
    exploration.telling = abs(smoothness(deviations, points)) > TELLING


@kernel
def is_featureless(exploration: Exploration, deviations: Vector, squares: float) -> bool:
    """Whether they are only noise, in which a search has nothing to find. That shows along a single predictor."""
    sample, points = exploration.sample, exploration.points
    if points <= FEW_POINTS or sample.symmetries.address == 0 or axis_of(sample, 1) != OBSERVED:
        return False
    if not is_white(deviations, points, exploration.spare, 1.0):
        return False
    if not is_wave(sample):
        return True
    x = column_of(sample, axis_of(sample, 0))
    limit = resolved_periods(x, exploration.search.band, exploration.spare)
    return find_peaks(x, deviations, limit, exploration.spare) < (2.0 * math.log(limit) + BUMP) * squares / points
