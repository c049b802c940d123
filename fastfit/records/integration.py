"""The records of an initial value problem: what a model's kernel says about it, and the integrator's own state.

Each state variable is a *dual*: its value, and then its derivatives by up to `SEEDS` of the system's operands. More
operands make more *groups* of duals, each of which repeats the values. Time runs forward from 0.
"""

from __future__ import annotations

from .layouts import Block
from .structures import Integers, Matrix, Record, Vector

WIDTH = 8  # floats of a dual, on any processor
SEEDS = WIDTH - 1
ALONG_TIME = -WIDTH  # in place of a group's first operand: the first derivative is by time, and none is by an operand
TOLERANCE = 1e-9  # of a step, relative to each state, unless the model asks for less
RELATIVE, LONGEST, ABSOLUTE = range(3)  # the model's own limits. There is an absolute one for each state


class System(Record):
    """Its functions take the addresses of `numbers`, of a group's duals and of the result, and its first operand."""

    block: Block
    initial: int  # the state at time 0
    slopes: int
    sense: int  # sets the mode of each switch, which the others hold to
    gaps: int  # by how much each mode still holds
    states: int
    moving: int  # how many of the first operands are differentiated by
    gap_count: int
    timed: int  # how many of the first gaps depend on no state
    below: int  # the diagonals of the Jacobian on each side of the main one
    above: int
    forced: int  # whether the slopes depend on time itself
    effort: int  # rough nanoseconds for the slopes of one group
    numbers: Vector  # the time, the operands, the limits and the modes
    limits: Vector
    modes: Vector


class Course(Record):
    """One integration under way. A `Vector` or a row holds the duals of all the groups, unless it is said otherwise."""

    system: System
    groups: int
    tolerance: float
    times: Vector  # at which the solution is wanted
    planes: Matrix  # a row of results for the values, for each derivative and perhaps for the slopes; by time and state
    written: int  # times so far

    time: float
    step: float  # the next, as the control of errors would have it
    longest: float
    end: float
    tries: int
    stiff: int
    state: Vector
    trial: Vector  # the state at the end of the step that is being tried
    stages: Matrix  # slopes. The first is that of the state
    zeros: Vector
    spare: Matrix
    shares: Vector  # one number for each stage

    sizes: Vector  # for each state, what it is expected to reach
    peaks: Vector  # and what it has reached
    units: Vector  # a dual for each group: the error allowed in each lane, over that allowed in the value
    weights: Vector  # the reciprocal of the error allowed

    probe: Matrix  # one group's duals, and their slopes
    jacobian: Matrix
    real: Matrix  # the factors of each matrix of Newton's iteration, one below another
    imaginary: Matrix
    pivots: Integers
    rises: Matrix  # from the state to each node of the implicit step
    last_rises: Matrix
    last_step: float  # that those are for; or 0
    defects: Matrix
    corrections: Matrix

    gaps: Matrix  # a dual for each, with its rate: at the state, at the trial, and to spare
    delays: Vector  # a dual for each group: the derivatives of the time of a switch
    first_time: float  # after 0, of those that are wanted
    pursued: int  # one more than the gap that a step has been seen to cross; or 0
    passed: int  # the same, if that step was short enough to be taken
    hops: int  # across switches that depend on a state, since the last step of any length
    timed_hops: int  # across the others, in all

    sliding: int  # one more than the gap along which the state slides; or 0
    idle_gaps: Vector  # for each, whether it has closed with that one, and is not watched meanwhile
    other_modes: Vector  # those of the other side of the switch
    other_slopes: Vector
    other_share: float  # of those in the latest slopes
    drifts: Matrix  # a dual for each side: how the gap would change there

    free: int  # address of the memory that is not yet laid out
    memory: int
