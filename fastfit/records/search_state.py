"""What Python tells the search's kernels, and what they keep while they work."""

from __future__ import annotations

from .layouts import Job, SettingsRecord
from .structures import Integers, Matrix, Record, Vector

# The steps of the script that draws candidates. First what they read; `SETTLE` gives a parameter its value.
NUMBER, CONSTANT, BOUND, LEVEL, POINTS, RANDOM, REGULAR, PROBE, CYCLES, SETTLE = range(10)
ADD, SUBTRACT, MULTIPLY, DIVIDE, LESS, LEAST, MOST, WHERE = range(10, 18)  # the least and the most pass over NaN
MAGNITUDE, ROOT, EXP, LOG, SINE, ARC_TANGENT = range(18, 24)

# The rows of `Search.roles`, which has a column for each parameter.
LINEAR, SCREENED, PHASE, DELAY, PITCH, PART, MISSING = range(7)

LANDMARKS = 9  # probes that all candidates share: the quartiles, and the ends and the least size of two predictors
WORK = 4_000_000_000  # on one sample, in the rough nanoseconds of `Program.effort`
POOL = 4  # fits that a search keeps
PEAKS = 8  # of a spectrum, that frequencies are drawn near


class Search(Record):
    """How to find the start of any row of a job."""

    job: Job
    script: Matrix  # a row for each step: its kind and three operands
    roles: Matrix  # PITCH is 1 for a frequency and -1 for a period; PART numbers the terms of a sum from 1
    parts: int
    curved: int  # whether screening moves more than the linear parameters: phases, and factors of those
    robust: int
    foci: int  # the points of interest that each candidate has
    screener: int  # address of the model's kernel without errors in x
    entangled: int  # whether a parameter may act in several places, so that a curve can have forms that no image shows
    screening: SettingsRecord
    polishing: SettingsRecord
    finishing: SettingsRecord
    solver: int  # address of `solve_rows`
    solve_hook: int  # addresses of Python functions that stand in for the kernels; or 0
    table_hook: int
    finish_hook: int
    seed: int
    work: float  # the passes, times their points, that the search of one row may take
    share: float  # of the full size, that the rounds of a large model have
    curable: int  # a bit for each status of a given start's fit that is worth a search
    start_given: int  # whether the caller chose the whole of it
    patient: int  # whether no larger sample will follow this one
    band: float  # the periods that all the data can resolve, if these points are a sample of them
    variance: float  # up to which a row that began at other rows' fit is believed, if its points are too few to tell
    # What it has found
    pool: int  # address of outcomes, the best first
    found: int
    contenders: int  # how many of those are worth a fit of all the data
    settled: int  # whether more points would change nothing
    confirmed: int  # whether fits from several starts have ended at the best one
    noise_only: int  # whether the best leaves nothing else
    exhausted: int
    rival: int  # the place in the pool of a clearly different fit that is nearly as good; or 0
    gain: float  # of the best over the given start's fit, in variances
    margin: float  # by which it must gain
    # What a hook is asked
    asked: int  # address of a job, or of parameters
    rows: int
    table: Matrix
    places: Integers  # of the sample's points among the job's
    memory: int


class Exploration(Record):
    """The search of one row, on the points that are in use, in an order in which neighbours are alike."""

    search: Search
    sample: Job
    bounds: Matrix  # with the guess as their start
    points: int
    noise: float  # of a weighted point, from the differences of neighbours
    spread: float  # what the best constant leaves
    floor: float  # the cost of rounding errors
    telling: int  # whether the order shows the signal, so that residuals with no pattern are noise
    passes: float  # that are left
    rounds: int
    has_pole: int  # whether the best fit has one among the points
    has_bump: int  # and whether one stretch within them has most of what it leaves
    polished: int  # fits so far, and those of them that have ended at the best one
    hits: int
    fresh_hits: int  # but for variations of the best fit, which fall back to it whether or not it is the lowest
    draws: int  # random numbers so far
    first: Vector  # the fit from the caller's start, and that start
    start: Vector
    first_cost: float  # of that fit, as the search measures it; infinite unless it converged in good time
    base: Vector  # the fit that the next round varies, and its cost: infinite if that round draws all afresh
    base_cost: float
    holding: int  # whether it holds the part of a start that the caller gave
    signed: int  # whether the amplitudes of trials are kept to the signs that were guessed
    squares: Vector
    residuals: Vector  # of the base
    running: Vector  # the sum of each point's chance to be a focus
    bump: int  # the first point of the stretch of them that stands out most
    bump_length: int
    spare: Vector
    levels: Vector  # the range of each column
    spectra: Matrix  # for each column: the peaks in periods, then how many periods it resolves, or 0 if out of date
    probes: Matrix  # a point for each lane: the landmarks, the foci, and their neighbours
    pulls: Matrix  # for each parameter and lane: 0 keeps the best fit's value, and 1 takes the drawn one
    regular: Vector  # for each lane, whether its parts are a row of one width
    registers: Matrix
    tables: Matrix
    trials: int  # address of each candidate's start and bounds
    outcomes: int  # and of its outcome
    order: Integers
    memory: int
