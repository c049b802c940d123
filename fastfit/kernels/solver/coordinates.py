"""Coordinate descent on a quadratic with a lasso's penalty (Friedman, Hastie and Tibshirani, 2010).

It finds the zeros for about the price of one factorisation. An active set would pay one for each.
"""

import math

from ...compiler.build import kernel
from ...compiler.machine import LANES
from ...compiler.primitives import larger, matrix_at, scratch, smaller, zero_bytes
from ...compiler.vector_primitives import fma, load, store
from ...records.solver_state import Lasso
from ...records.structures import Matrix, Vector
from ..reduce.blocks import padded
from ..reduce.passes import dot
from . import tuning


@kernel
def add_multiple(target: Vector, factor: float, other: Vector, size: int) -> None:
    for i in range(0, size, LANES):
        store(target, i, fma(load(other, i), factor, load(target, i)))


@kernel
def sweep(lasso: Lasso) -> float:
    """Soft thresholding of each parameter in turn. Returns the gain."""
    gain, params, gradient, curvature = 0.0, lasso.params, lasso.gradient, lasso.curvature
    for j in range(curvature.height):
        old, stiffness = params[j], curvature[j, j] + lasso.ridge[j]
        pull = gradient[j] + curvature[j, j] * old
        free = math.copysign(larger(abs(pull) - 0.5 * lasso.strength[j], 0.0), pull) * (1.0 / stiffness) + 0.0
        new = smaller(larger(free, lasso.lower[j]), lasso.upper[j])
        if new != old and stiffness > 0.0:
            gain += (new - old) * (2.0 * pull - stiffness * (new + old)) - lasso.strength[j] * (abs(new) - abs(old))
            params[j] = new
            add_multiple(gradient, old - new, curvature[j], padded(curvature.height))
    return gain


@kernel
def best_in_span(lasso: Lasso, moves: Matrix, effects: Matrix, descent: Vector) -> None:
    """Write the best sum of the earlier rows to the last, were no sign to change. Effects are curvature times moves."""
    last, size = moves.height - 1, moves.stride
    zero_bytes(moves[last].address, 8 * size)
    zero_bytes(effects[last].address, 8 * size)
    for k in range(last):  # each is made conjugate to those before it
        before = dot(moves[k], effects[k], size)
        for earlier in range(k):
            overlap = dot(moves[k], effects[earlier], size)
            add_multiple(moves[k], -overlap, moves[earlier], size)
            add_multiple(effects[k], -overlap, effects[earlier], size)
        left = dot(moves[k], effects[k], size)
        factor = 1.0 / math.sqrt(left) if left > tuning.GRAM_LIMIT * before > 0.0 else 0.0
        add_multiple(moves[k], factor - 1.0, moves[k], size)
        add_multiple(effects[k], factor - 1.0, effects[k], size)
        amount = dot(moves[k], descent, size)
        add_multiple(moves[last], amount, moves[k], size)
        add_multiple(effects[last], amount, effects[k], size)


@kernel
def gain_along(lasso: Lasso, move: Vector, effect: Vector, share: float) -> float:
    """Nothing, beyond a bound."""
    gain = 0.0
    for j in range(lasso.curvature.height):
        old, step = lasso.params[j], share * move[j]
        if not lasso.lower[j] <= old + step <= lasso.upper[j]:
            return 0.0
        gain += step * (2.0 * (lasso.gradient[j] - lasso.ridge[j] * old) - share * effect[j])
        gain -= lasso.strength[j] * (abs(old + step) - abs(old))
    return gain


@kernel
def leap(lasso: Lasso, moves: Matrix, effects: Matrix) -> float:
    """Sweeps creep along a valley, and so span it. From their past parameters and gradients, go to its floor."""
    last, params, gradient = moves.height - 1, lasso.params, lasso.gradient
    descent = matrix_at(effects.address, effects.height + 1, effects.stride)[effects.height]
    for j in range(lasso.curvature.height):
        pull = math.copysign(0.5 * lasso.strength[j], params[j]) if params[j] != 0.0 else gradient[j]
        descent[j] = gradient[j] - lasso.ridge[j] * params[j] - pull
        for k in range(last):
            moves[k, j] -= params[j]
            effects[k, j] = gradient[j] - effects[k, j] + lasso.ridge[j] * moves[k, j]
    best_in_span(lasso, moves, effects, descent)
    share = 1.0
    for _ in range(tuning.LEAP_TRIES):
        gain = gain_along(lasso, moves[last], effects[last], share)
        if gain > 0.0:
            for j in range(lasso.curvature.height):
                params[j] += share * moves[last, j]
                gradient[j] -= share * (effects[last, j] - lasso.ridge[j] * moves[last, j])
            return gain
        share *= 0.5
    return 0.0


@kernel
def descend_coordinates(lasso: Lasso) -> None:
    """Until a sweep gains no more than is negligible. The last move is a sweep, which leaves exact zeros."""
    count, size, height = lasso.curvature.height, padded(lasso.curvature.height), tuning.REMEMBERED + 1
    moves = matrix_at(scratch(8 * size * (2 * height + 1)), height, size)
    effects, turn = matrix_at(moves[0].address + 8 * size * height, height, size), 0
    zero_bytes(moves.address, 8 * size * (2 * height + 1))
    lasso.gain = 0.0
    for _ in range(tuning.MOST_SWEEPS + tuning.SWEEPS_EACH * count):
        if turn == tuning.REMEMBERED:
            lasso.gain, turn = lasso.gain + leap(lasso, moves, effects), -1
        for j in range(count if turn >= 0 else 0):
            moves[turn, j], effects[turn, j] = lasso.params[j], lasso.gradient[j]
        gain = sweep(lasso)
        lasso.gain, turn = lasso.gain + gain, turn + 1
        if not gain > lasso.negligible:
            break
