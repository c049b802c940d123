"""Single passes over rows of unequal length."""

from ...compiler.build import kernel
from ...records.layouts import Job, Request
from ..reduce.passes import reduce_rows, sums_size, tabulate_rows
from .drive import aim_at_row, job_for_rows, new_job


@kernel
def reduce_uneven(whole: Job, request: Request, params: int, rows: int, results: int) -> None:
    """As `reduce_rows`."""
    job = job_for_rows(whole, new_job())
    for row in range(rows):
        aim_at_row(whole, job, row)
        reduce_rows(job, request, params + 8 * job.count * row, 1, results + sums_size(job.count) * row)


@kernel
def tabulate_uneven(whole: Job, params: int, rows: int, address: int) -> None:
    """As `tabulate_rows`, with the rows end to end."""
    job = job_for_rows(whole, new_job())
    for row in range(rows):
        aim_at_row(whole, job, row)
        if job.points:
            tabulate_rows(job, params + 8 * job.count * row, 1, address)
        address += 8 * job.points
