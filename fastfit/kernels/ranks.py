"""Order statistics of the residuals."""

from .blocks import load_block
from .build import kernel
from .primitives import allocate, call, fewer, larger, release, smaller, vector_at
from .records import Block, Job, Solver, Vector


@kernel
def partition(values: Vector, first: int, stop: int, pivot: float, with_equal: bool) -> int:
    """Move what is below the pivot to the front, without branching on the data. Returns where it ends."""
    for i in range(first, stop):
        value = values[i]
        values[i] = values[first]
        values[first] = value
        first += (value < pivot) | (with_equal & (value == pivot))
    return first


@kernel
def select(values: Vector, size: int, rank: int) -> float:
    """The value of that rank, with none larger before it (Hoare's FIND). None may be NaN."""
    first, stop = 0, size
    while stop - first > 1:
        # Sampling off the middle and the ends keeps sorted and V-shaped residuals from being a worst case.
        span = stop - first
        a, b, c = values[first + span * 3 // 16], values[first + span * 7 // 16], values[first + span * 11 // 16]
        pivot = larger(smaller(a, b), smaller(larger(a, b), c))
        split = partition(values, first, stop, pivot, False)
        if split == first:
            split = partition(values, first, stop, pivot, True)
            if rank < split:
                return pivot
        first, stop = (first, split) if rank < split else (split, stop)
    return values[rank]


@kernel
def collect_sizes(block: Block, job: Job, row: int, model: int, sizes: Vector) -> int:
    """List the absolute residuals of the points in use, NaN as the largest. Returns how many."""
    residuals, first, found = block.rows[job.count], 0, 0
    while first < job.points:
        size = fewer(block.capacity, job.points - first)
        load_block(block, job, row, first, size, 0)
        call(model, block)
        for i in range(size):
            sizes[found] = smaller(1e300, abs(residuals[i]))
            found += block.weights[i] != 0.0
        first += size
    return found


@kernel
def find_median(solver: Solver, block: Block, row: int) -> None:
    job = solver.job
    sizes = vector_at(allocate(8 * job.points), job.points)
    found = collect_sizes(block, job, row, job.model, sizes)
    upper = select(sizes, found, found // 2)
    lower = upper if found % 2 else 0.0
    for i in range(found // 2):
        lower = larger(lower, sizes[i])
    solver.median = 0.5 * (lower + upper)
    release(sizes.address)
