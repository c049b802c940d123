"""The search's kernels, set up for one model and its options."""

from __future__ import annotations

from collections.abc import Sequence
from ctypes import addressof
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from ...backends.local import CompiledSource
from ...evaluate.program import Program
from ...evaluate.source import HeldSettings, free_mask, prepare
from ...graph.parts import bits_of, phases_of
from ...kernels.entries import entry_address
from ...problem.options import Options
from ...records.layouts import CAUCHY, LOWER, SOFT_L1, SQUARED, Job, SettingsRecord
from ...records.search_state import LINEAR, SCREENED, WORK, Search
from ...records.settings import Settings
from ...records.status import CONVERGED, MAX_ITERATIONS, NOT_FINITE, STALLED
from ...records.structures import Matrix, matrix_of
from .candidates import Drawer, draw_blindly
from .magnitudes import telling_constants
from .probing import Probed
from .roles import simplified, structure_of

WHOLE = 1024  # points, up to which a search sees them all
FULL_ROUNDS = 20_000  # the passes that the work must allow for rounds of full size
BRIEF_WORK = 300_000  # the effort of a pass, times the parts squared, up to which a search ends soon enough for Ctrl-C

SCREENING = Settings(tolerance=0.3, max_iterations=3, with_errors=False)
POLISHING = Settings(tolerance=1e-2, max_iterations=30, with_errors=False)
FINISHING = Settings(tolerance=1e-4, max_iterations=200)


class Draws(NamedTuple):
    """How a model's candidates are drawn."""

    script: Matrix
    roles: list[list[float]]  # all but the last row of `Search.roles`
    parts: int
    foci: int
    entangled: bool = True


def _numbered(parts: Sequence[int], count: int) -> list[int]:
    return [sum(number * (mask >> index & 1) for number, mask in enumerate(parts, 1)) for index in range(count)]


@lru_cache(maxsize=128)
def _draws_of(program: Program, free: int, bounded: int, constants: tuple[float | None, ...]) -> Draws:
    nodes, count = simplified(program.recipe, constants), program.count
    structure = structure_of(nodes, count, free)
    drawer = Drawer(nodes, structure, free, bounded)
    screened = structure.phases | free & ~structure.shaping
    delays = phases_of(nodes, scaled=True) & free & ~structure.phases
    roles: list[Any] = [
        *(bits_of(mask, count) for mask in (structure.linear, screened, structure.phases, delays)),
        structure.pitches,
        _numbered(structure.parts, count),
    ]
    return Draws(matrix_of(drawer.write(count).rows()), roles, len(structure.parts), drawer.foci, structure.entangled)


def _bounded(bounds: np.ndarray) -> int:
    """As bits, in one fit or in any of many rows."""
    limited = np.isfinite(bounds[..., LOWER:, :]).reshape(-1, bounds.shape[-1]).any(axis=0)
    return sum(1 << index for index in np.flatnonzero(limited).tolist())


def blind_draws(probed: Probed, inputs: int, bounds: np.ndarray, guessed: int, drawing: bool) -> Draws:
    """Those of a model with no graph. Unless ``drawing``, they serve only to judge a given start."""
    count, pitches = bounds.shape[1], dict(probed.pitches)
    delays = probed.places if pitches else 0
    script = draw_blindly(count, inputs, _bounded(bounds), guessed, probed).rows() if drawing else []
    roles: list[Any] = [
        *(bits_of(mask, count) for mask in (probed.linear, probed.mixing, probed.phases, delays)),
        [pitches[index].power if index in pitches else 0 for index in range(count)],
        _numbered(probed.parts, count),
    ]
    return Draws(matrix_of(script), roles, max(len(probed.parts), 1), probed.foci)


@lru_cache(maxsize=16)
def _stages(robust: bool, curved: bool) -> tuple[HeldSettings, ...]:
    """The kernel gives the robust ones their scale."""
    screening = SCREENING._replace(max_iterations=SCREENING.max_iterations + robust + 2 * curved)
    stages = [screening, POLISHING._replace(max_iterations=50 if robust else POLISHING.max_iterations), FINISHING]
    losses = (SOFT_L1, CAUCHY, CAUCHY) if robust else (SQUARED,) * 3
    return tuple(
        prepare(stage._replace(loss=loss, scale=1.0 * robust)) for stage, loss in zip(stages, losses, strict=True)
    )


def curable_statuses(options: Options) -> int:
    """As bits: those of a fit from a start that a search may improve on."""
    if not options.rescue or options.settings.method:
        return 0
    return 1 << CONVERGED | 1 << STALLED | (not options.limited) << MAX_ITERATIONS | 1 << NOT_FINITE


def new_search(draws: Draws, job: Job, effort: int, options: Options, missing: tuple[int, ...], robust: bool) -> Search:
    """With no pool yet. It keeps what it points to, but for the job."""
    curved = draws.roles[SCREENED] != draws.roles[LINEAR]
    prepared = prepare(options.settings)
    roles = matrix_of([*draws.roles, [index in missing for index in range(job.count)]])
    stages = [SettingsRecord.from_buffer_copy(stage.record) for stage in _stages(robust, curved)]
    for stage in stages[1:]:  # screening holds the nonlinear parameters, and only ranks the candidates
        for name in ("priors", "prior_variance", "prior_hook"):
            setattr(stage, name, getattr(prepared.record, name))
    search: Any = Search(addressof(job), draws.script, roles, draws.parts, curved, robust, draws.foci, job.model)
    search.screening, search.polishing, search.finishing = map(addressof, stages)
    search.solver, search.seed, search.work, search.patient = (
        entry_address("solve_rows"),
        options.seed,
        WORK / effort,
        1,
    )
    search.share = min(WORK / (effort * WHOLE) / FULL_ROUNDS, 1.0)
    search.curable = -1 if missing else curable_statuses(options)
    search.start_given, search.entangled = not missing, draws.entangled
    search.held = (draws, roles, stages, prepared)
    return search  # type: ignore[no-any-return]


def search_of(
    source: CompiledSource, job: Job, bounds: np.ndarray, options: Options, missing: tuple[int, ...], robust: bool
) -> Search:
    constants = telling_constants(source.program.nodes, source.constants)
    search = new_search(
        _draws_of(source.program, free_mask(bounds), _bounded(bounds), constants),
        job,
        source.effort,
        options,
        missing,
        robust,
    )
    search.screener = source.program.kernel("full")
    return search


def brief_points(search: Any, effort: int) -> int:
    """The points, over all the rows, up to which it ends soon enough for Ctrl-C."""
    return int(BRIEF_WORK // (effort * (1 + search.parts) ** 2))
