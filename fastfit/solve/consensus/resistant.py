"""An MM-estimate whose trials Python runs: on several threads, or with a model that was not compiled."""

from __future__ import annotations

from ctypes import addressof
from functools import partial

import numpy as np

from ...backends.local import CompiledSource
from ...backends.queues import drain
from ...kernels.entries import address, entry
from ...problem.definition import Problem
from ...records.layouts import Job, Queue
from ...records.scaling import MM_FROM_START, S_ESTIMATE
from ...records.solution import Solution, started_at
from ...records.trial_round import FOUND, S_PIECES, S_STEPS, SCORE, TRIMMED_POINTS
from .sampling import REFINING, Sampler


def _try_compiled(problem: Problem, source: CompiledSource, queue: Queue, reports: np.ndarray) -> Job:
    job = source.job(problem.settings, linear=problem.linear, bounds=address(problem.bounds))
    drain(queue, "try_row", (addressof(job), 0, addressof(queue), address(reports)), source.threads)
    return job


def _try_plain(problem: Problem, queue: Queue, reports: np.ndarray) -> Job:
    descent = REFINING._replace(loss=problem.settings.loss, scale=0.0, estimator=S_ESTIMATE, max_iterations=S_STEPS)
    sampler = Sampler(problem, TRIMMED_POINTS, problem.bounds[:1], refining=descent)
    if sampler.hooks and 0 < sampler.minimal < sampler.points:
        trials = sampler.trials(0.0, 0)
        trials.reports = address(reports)
        sampler.hooks.serve(trials, partial(entry("run_resistant_trials"), addressof(trials), addressof(queue)))
    return Job(count=problem.source.count, bounds=address(problem.bounds))


def solve_from_trials(problem: Problem) -> Solution:
    source, settings, queue = problem.source, problem.settings, Queue(0, S_PIECES, 1, S_PIECES)
    reports, best = np.empty((S_PIECES, FOUND + source.count)), Solution.blank(source.count)
    reports[:, SCORE] = np.inf
    if isinstance(source, CompiledSource):
        job = _try_compiled(problem, source, queue, reports)
    else:
        job = _try_plain(problem, queue, reports)
    found = entry("pick_start")(addressof(job), 0, address(reports), addressof(best.outcome))
    bounds = started_at(best.params, problem.bounds) if found else problem.bounds
    return source.solve(settings._replace(estimator=MM_FROM_START), bounds, problem.linear, near=True)
