"""A staged model's points. To a block, such a model is a function of the number of the point.

Its kernel computes the whole curve into the block's workspace when the parameters change, and then gathers the
numbered points. So samples, masks and reordered points need nothing of their own.
"""

import ctypes
import math

from ...compiler.build import kernel
from ...compiler.machine import LANES
from ...compiler.primitives import call, integers_at, vector_at, whole_part
from ...compiler.vector_primitives import lane_numbers, load, store, total, where
from ...records.layouts import OBSERVED, Block
from ...records.staging import Workspace
from ...records.structures import Vector
from ..reduce.blocks import source, workspace_at
from .array_kernels import copy_values

HEAD_SIZE = ctypes.sizeof(Workspace)


@kernel
def is_current(block: Block, wanted: int) -> int:
    """Whether the workspace holds what is wanted, at the block's parameters. If not, it is marked as if it did."""
    workspace, count, staging = workspace_at(block.workspace), block.rows.height - 2, block.staging
    row = whole_part(source(block, staging.row_numbers)[0]) if staging.row_numbers else 0
    known, params = vector_at(workspace.address + HEAD_SIZE, count), vector_at(block.params, count)
    same = workspace.holds >= wanted and workspace.nudge == block.nudge and workspace.row == row
    for j in range(count):
        same &= known[j] == params[j] and math.copysign(1.0, known[j]) == math.copysign(1.0, params[j])
        known[j] = params[j]
    if not same:
        workspace.holds, workspace.nudge, workspace.row = wanted, block.nudge, row
    return same


@kernel
def fetch_input(block: Block, index: int, target: int, size: int, in_place: int) -> int:
    """The address of a whole input as float64: ``target``, unless it may be read where it is."""
    column = block.staging.inputs[index]
    address = column.data + workspace_at(block.workspace).row * column.row_stride
    if column.reader:
        call(column.reader, address, column.stride, size, target)
    elif in_place:
        return address
    else:
        copy_values(vector_at(address, size), vector_at(target, size))
    return target


@kernel
def are_consecutive(numbers: Vector, size: int) -> bool:
    """But for repeats of the curve's last point, with which both a block and a curve are padded."""
    first, last, gaps = numbers[0], size - 1.0, lane_numbers() * 0.0
    for i in range(0, numbers.size, LANES):
        expected = lane_numbers() + (first + i)
        gaps += where(load(numbers, i) != where(expected < last, expected, last), 1.0, 0.0)
    return total(gaps) == 0.0 and first >= 0.0 and first + numbers.size - LANES < size


@kernel
def pick(curve: Vector, numbers: Vector, target: Vector) -> None:
    """A point with no number, as where x is missing, has no value."""
    for i in range(numbers.size):
        target[i] = curve[whole_part(numbers[i])] if 0.0 <= numbers[i] < curve.size else math.nan


@kernel
def write_weighted(values: Vector, weights: Vector, target: Vector) -> None:
    for i in range(0, values.size, LANES):
        weight = load(weights, i)
        store(target, i, where(weight != 0.0, load(values, i) * weight, 0.0))  # an omitted point may hold NaN


@kernel
def gather_points(block: Block, curves: int, slopes: int, size: int) -> None:
    """Fill the block's rows. ``curves`` points to the addresses of the whole values, and of that many slopes."""
    numbers, addresses = source(block, block.staging.point_numbers), integers_at(curves, slopes + 1)
    consecutive = are_consecutive(numbers, size)
    for j in range(slopes + 1):
        row = block.rows[j - 1] if j else block.values
        if consecutive:
            values = vector_at(addresses[j] + 8 * whole_part(numbers[0]), block.size)
        else:
            pick(vector_at(addresses[j], size), numbers, row)
            values = vector_at(row.address, block.size)
        if j:
            write_weighted(values, block.weights, row)
            continue
        observed, weights, residuals = source(block, OBSERVED), block.weights, block.residuals
        for i in range(0, block.size, LANES):
            fitted, weight = load(values, i), load(weights, i)
            store(row, i, fitted)
            store(residuals, i, where(weight != 0.0, (load(observed, i) - fitted) * weight, 0.0))
