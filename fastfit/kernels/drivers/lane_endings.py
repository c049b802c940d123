"""The outcome of a fit that has settled in its lane, where nothing about it calls for the solver's further care."""

import math

from ...compiler.build import kernel
from ...compiler.primitives import larger, whole_part
from ...records.lane_rows import GAIN, ITERATIONS, LEFT, OBJECTIVE, PARAMS, ROW
from ...records.layouts import SQUARED, Job, Lockstep, Outcome
from ...records.solver_state import Solver
from ...records.status import CONVERGED
from ..solver import tuning
from ..solver.covariance import judge_outcome
from ..solver.memory import bounds_of, is_free, unit_variance
from ..solver.outcomes import covariance_of, flags_of, outcome_of, params_of
from ..solver.review import has_usable_magnitude, summarise_data
from ..solver.runaways import error_dwarfs
from ..solver.step import nominal_size


@kernel
def entry_of(job: Job, i: int, j: int) -> int:
    """Its row in a system, of which the lower triangle is kept."""
    return i * (job.count + 1) + j if j <= i else j * (job.count + 1) + i


@kernel
def may_end_in_lanes(group: Lockstep, job: Job) -> bool:
    return job.settings.loss == SQUARED and (job.systems | job.extended | group.panels.address) == 0


@kernel
def take_lane(solver: Solver, group: Lockstep, lane: int) -> None:
    """Give the solver what its tests read, with the last step taken."""
    job, magnitude, error = solver.job, solver.data.square, solver.settings.value_error
    solver.objective, solver.free, solver.factor.inflation = group.notes[OBJECTIVE, lane], 0, 1.0
    for j in range(job.count):
        value, square = group.bounds[j, lane], group.system[entry_of(job, j, j), lane]
        inverse = -group.swept[entry_of(job, j, j), lane]
        solver.params[j], solver.squares[j], solver.factor.inverse[j, j] = value, square, inverse
        solver.region.metric[j] = group.state[PARAMS + job.count + j, lane]
        solver.free += is_free(solver, j)
        solver.factor.inflation = larger(solver.factor.inflation, inverse * square)
        magnitude += square * value * value
    solver.precision.noise = magnitude * error * error


@kernel
def is_plain(solver: Solver, group: Lockstep, lane: int) -> bool:
    """Whether it is well above rounding and well conditioned, its last step is short, and no parameter is a suspect."""
    job, data = solver.job, solver.data
    plain = (solver.precision.noise < tuning.DROWNED * data.spread) & (data.used > solver.free)
    plain &= solver.factor.inflation * tuning.GRAM_SAFE < 1.0
    for j in range(job.count):
        step = group.swept[entry_of(job, job.count, j), lane]
        plain &= (abs(step) <= tuning.SHORT * nominal_size(solver, j)) & (not error_dwarfs(solver, j))
    return plain


@kernel
def write_plain_outcome(solver: Solver, group: Lockstep, lane: int, outcome: Outcome) -> None:
    job, data, chi2 = solver.job, solver.data, larger(solver.objective - group.notes[GAIN, lane], 0.0)
    outcome.status, outcome.iterations = CONVERGED, whole_part(group.state[ITERATIONS, lane])
    outcome.used, outcome.dof, outcome.flags = whole_part(data.used), data.used - solver.free, 0
    outcome.cost = outcome.chi2 = outcome.squares = chi2
    outcome.variance, outcome.spread, outcome.fingerprint = chi2 / outcome.dof, data.spread, data.fingerprint
    outcome.scale, outcome.inflation, outcome.rounding = math.nan, solver.factor.inflation, 0.0
    outcome.distance = math.sqrt(group.notes[LEFT, lane] / unit_variance(solver))
    for i in range(job.count):
        params_of(outcome, job.count)[i], flags_of(outcome, job.count)[i] = solver.params[i], 0
    for i in range(job.count if job.settings.with_errors else 0):
        for j in range(job.count):
            covariance_of(outcome, job.count)[i, j] = 0.0 - group.swept[entry_of(job, i, j), lane]
    judge_outcome(solver, outcome)


@kernel
def end_in_lane(solver: Solver, group: Lockstep, lane: int) -> bool:
    """Returns whether it was plain, and its outcome is written."""
    job, survey, row = solver.job, group.surveys[lane], whole_part(group.notes[ROW, lane])
    solver.active.given = bounds_of(job, row)
    summarise_data(solver, survey)
    take_lane(solver, group, lane)
    if not (survey.invalid == 0.0 and has_usable_magnitude(job, survey) and is_plain(solver, group, lane)):
        return False
    write_plain_outcome(solver, group, lane, outcome_of(job, row))
    return True
