"""SciPy's filters and running integrals, on values that depend on parameters.

They convert their arguments before anything can intercept them, so a model calls them through stand-ins. Each
function here takes the tape and SciPy's own function, and then the arguments as the model passed them.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from .coupling import Recursion, as_operand, extended, is_traced, length_of, operate, period_of, shape_of, take
from .neighbourhoods import convolved
from .totals import REDUCING, total
from .traced_values import Recorder, Traced

Original = Callable[..., Any]
# The modes of `scipy.ndimage`, as `np.pad` names them.
MODES = {"reflect": "symmetric", "grid-mirror": "symmetric", "mirror": "reflect", "nearest": "edge"}
MODES |= {"wrap": "wrap", "grid-wrap": "wrap", "constant": "constant", "grid-constant": "constant"}
FOURIER_PAYS = (
    250  # products of a direct convolution, for each n log₂ n of its length, from which a transform is faster
)
HIGHEST_ORDER = 16  # of a recursive filter
UNFILTERED = 1e-15  # the width up to which `gaussian_filter` leaves an axis as it is


def check_direct_sum(tape: Recorder, n: int, m: int) -> None:
    """Where the model itself convolves by Fourier transforms."""
    if n * m > FOURIER_PAYS * (n + m) * math.log2(n + m):
        tape.refuse(f"it convolves {n} points with {m}, for which its own Fourier transform is faster")


def _convolve(tape: Recorder, original: Original, in1: Any, in2: Any, mode: str = "full", *_: Any, **__: Any) -> Traced:
    """The method and the axes make no difference on one axis."""
    result = convolved(tape, in1, in2, mode, lambda n, m: ((m - 1) // 2, n))
    check_direct_sum(tape, *(len(each) for each in (in1, in2)))
    return result


def _correlate(tape: Recorder, original: Original, in1: Any, in2: Any, *args: Any, **keywords: Any) -> Traced:
    return _convolve(tape, original, in1, as_operand(in2)[::-1], *args, **keywords)


def _filtered(tape: Recorder, values: Any, taps: Any, before: int, output: Any, mode: str, cval: Any) -> Traced:
    """A convolution that keeps the length of the values. Its taps reach back over ``before`` points."""
    if output is not None:
        tape.refuse("it gives a filter an output")
    values = as_operand(values)
    size, width = length_of(tape, values, "a filter"), length_of(tape, taps, "a filter")
    if values.dtype != np.float64:  # SciPy rounds the result to that type
        tape.refuse(f"it filters an array of {values.dtype.name}")
    if MODES[mode] == "constant" and not is_traced(cval) and cval == 0:
        return operate(tape, "convolve", [values, taps], [width - 1 - before], (size,))
    longer = extended(values, before, width - 1 - before, MODES[mode], cval)
    return operate(tape, "convolve", [longer, taps], [width - 1], (size,))


def _convolve1d(
    tape: Recorder,
    original: Original,
    input: Any,
    weights: Any,
    axis: int = -1,
    output: Any = None,
    mode: str = "reflect",
    cval: Any = 0.0,
    origin: int = 0,
) -> Traced:
    taps = as_operand(weights)
    return _filtered(tape, input, taps, (taps.size - 1) // 2 - origin, output, mode, cval)


def _correlate1d(
    tape: Recorder,
    original: Original,
    input: Any,
    weights: Any,
    axis: int = -1,
    output: Any = None,
    mode: str = "reflect",
    cval: Any = 0.0,
    origin: int = 0,
) -> Traced:
    taps = as_operand(weights)[::-1]
    return _filtered(tape, input, taps, taps.size // 2 + origin, output, mode, cval)


def _uniform_filter1d(tape: Recorder, original: Original, input: Any, size: int, *args: Any, **keywords: Any) -> Traced:
    return _correlate1d(tape, original, input, np.full(size, 1 / size), *args, **keywords)


def _on_one_axis(function: Callable[..., Traced]) -> Callable[..., Traced]:
    """A filter of any number of axes has the arguments of its kin for one, but for the axis."""

    def call(tape: Recorder, original: Original, input: Any, weights: Any, *args: Any, **keywords: Any) -> Traced:
        return function(tape, original, input, weights, *((-1, *args) if args else ()), **keywords)

    return call


@lru_cache(maxsize=32)
def _gaussian_taps(sigma: float, order: int, radius: int) -> np.ndarray:
    """SciPy's own, as its response to an impulse."""
    from scipy.ndimage import gaussian_filter1d

    impulse = 1.0 * (np.arange(-radius, radius + 1) == 0)
    return np.asarray(gaussian_filter1d(impulse, sigma, order=order, mode="constant", radius=radius))


def _gaussian_filter1d(
    tape: Recorder,
    original: Original,
    input: Any,
    sigma: Any,
    axis: int = -1,
    order: int = 0,
    output: Any = None,
    mode: str = "reflect",
    cval: Any = 0.0,
    truncate: float = 4.0,
    *,
    radius: Any = None,
) -> Traced:
    """A width that depends on a parameter may grow to any reach, so its taps are folded into that of the points."""
    if not is_traced(sigma):
        radius = int(truncate * sigma + 0.5) if radius is None else radius
        return _filtered(tape, input, _gaussian_taps(float(sigma), order, radius), radius, output, mode, cval)
    if order or sigma.shape:
        tape.refuse("it takes a derivative with a Gaussian filter whose width depends on a parameter")
    size = length_of(tape, input := as_operand(input), "a filter")
    radius = np.trunc(truncate * sigma + 0.5) if radius is None else radius
    taps = operate(tape, "bell", [], [sigma, radius, 0, period_of(size, MODES[mode])], (2 * size + 1,))
    return _filtered(tape, input, taps, size, output, mode, cval) / total(tape, taps)


def _gaussian_filter(tape: Recorder, original: Original, input: Any, sigma: Any, *args: Any, **keywords: Any) -> Traced:
    sigma = np.maximum(sigma, UNFILTERED) if is_traced(sigma) else max(np.asarray(sigma).item(), UNFILTERED)
    return _on_one_axis(_gaussian_filter1d)(tape, original, input, sigma, *args, **keywords)


def _coefficients(given: Any) -> list[Any]:
    given = given if type(given) in (list, tuple) else as_operand(given)
    return [given[k] for k in range(len(given))] if type(given) in (list, tuple) or given.shape else [given]


def _lfilter(tape: Recorder, original: Original, b: Any, a: Any, x: Any, axis: int = -1, zi: Any = None) -> Any:
    """The transposed direct form II, as SciPy's."""
    x, (lead, *feedback) = as_operand(x), _coefficients(a)
    size = length_of(tape, x, "lfilter")
    if not feedback and zi is None:
        taps = as_operand(b)
        return operate(tape, "convolve", [x, taps], [0], (size,)) / lead
    first, *forward = _coefficients(b)
    if not 0 < (order := max(len(forward), len(feedback))) <= HIGHEST_ORDER:
        tape.refuse(f"it calls lfilter with an order above {HIGHEST_ORDER}")
    recursion, x = Recursion(tape, size), tape.lift(x)
    delays = [recursion.carry(start) for start in ([0.0] * order if zi is None else _coefficients(zi))]
    y = first / lead * x + delays[0]
    following = [*delays[1:], 0.0]
    for k, weight in enumerate(forward):
        following[k] = following[k] + weight / lead * x
    for k, weight in enumerate(feedback):
        following[k] = following[k] - weight / lead * y
    recursion.close(following)
    if zi is None:
        return recursion.collect(y)
    return recursion.collect(y), as_operand([take(recursion.collect(each), np.array(size - 1)) for each in following])


def _cumulative_trapezoid(
    tape: Recorder, original: Original, y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1, initial: Any = None
) -> Any:
    length_of(tape, y := as_operand(y), "cumulative_trapezoid")
    if initial is not None and (is_traced(initial) or initial != 0 or shape_of(initial)):
        tape.refuse("it calls cumulative_trapezoid with an initial value other than 0")
    areas = np.cumsum((y[1:] + y[:-1]) * (0.5 * (dx if x is None else np.diff(as_operand(x)))))
    return areas if initial is None else extended(areas, 1, 0, "constant")


# By the package and the name of SciPy's function.
FILTERS: dict[tuple[str, str], Callable[..., Any]] = {
    **{("signal", name): _convolve for name in ("convolve", "fftconvolve", "oaconvolve")},
    ("signal", "correlate"): _correlate,
    ("signal", "lfilter"): _lfilter,
    ("ndimage", "convolve1d"): _convolve1d,
    ("ndimage", "convolve"): _on_one_axis(_convolve1d),
    ("ndimage", "correlate1d"): _correlate1d,
    ("ndimage", "correlate"): _on_one_axis(_correlate1d),
    ("ndimage", "uniform_filter1d"): _uniform_filter1d,
    ("ndimage", "uniform_filter"): _on_one_axis(_uniform_filter1d),
    ("ndimage", "gaussian_filter1d"): _gaussian_filter1d,
    ("ndimage", "gaussian_filter"): _gaussian_filter,
    ("integrate", "cumulative_trapezoid"): _cumulative_trapezoid,
    ("integrate", "trapezoid"): lambda tape, original, *args, **keywords: REDUCING["trapezoid"](
        tape, *args, **keywords
    ),
}
