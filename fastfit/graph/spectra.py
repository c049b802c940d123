"""A convolution that is written as a product of Fourier transforms.

No transform is computed. A spectrum stands for the curve that it came from, and a product for the circular convolution.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from .complex_values import ComplexValue
from .coupling import as_operand, extended, is_traced, length_of, operate, take
from .filters import check_direct_sum
from .traced_values import Recorder

ONLY_PRODUCTS = "it uses a Fourier transform for more than a convolution"
ROUNDING = 1e-14  # of a kernel's real part, below which its imaginary part is none


class Spectrum:
    """That of a real curve: whole, or the ``half`` that `np.fft.rfft` gives."""

    __array_priority__ = 5000

    def __init__(self, tape: Recorder, curve: Any, half: bool) -> None:
        self.tape, self.curve, self.half = tape, curve, half

    def _kernel_of(self, other: Any) -> Any:
        """The real curve of which that is the spectrum."""
        size = self.curve.size
        if type(other) is Spectrum and (other.half, other.curve.size) == (self.half, size):
            return other.curve
        if type(other) is not np.ndarray or other.shape != (size // 2 + 1 if self.half else size,):
            self.tape.refuse(ONLY_PRODUCTS)
        kernel = np.fft.irfft(other, size) if self.half else np.fft.ifft(other)
        if abs(kernel.imag).max() > ROUNDING * abs(kernel.real).max():
            self.tape.refuse(ONLY_PRODUCTS)
        return kernel.real

    def __mul__(self, other: Any) -> Spectrum:
        if isinstance(other, int | float) or (is_traced(other) and not other.shape):
            return Spectrum(self.tape, self.curve * other, self.half)
        size, kernel = self.curve.size, self._kernel_of(other)
        check_direct_sum(self.tape, size, size)
        circular = operate(self.tape, "convolve", [extended(kernel, size, 0, "wrap"), self.curve], [size], (size,))
        return Spectrum(self.tape, circular, self.half)

    __rmul__ = __mul__

    def conjugate(self) -> Spectrum:
        return Spectrum(self.tape, take(self.curve, -np.arange(self.curve.size) % self.curve.size), self.half)

    conj = conjugate

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **keywords: Any) -> Spectrum:
        if method != "__call__" or keywords or ufunc not in (np.multiply, np.conjugate):
            self.tape.refuse(ONLY_PRODUCTS)
        return self.conjugate() if ufunc is np.conjugate else self * inputs[inputs[0] is self]

    def __array_function__(self, function: Any, types: Any, args: Any, keywords: Any) -> Any:
        return self.tape.call_function(function, args, keywords)

    def __array__(self, *args: Any, **keywords: Any) -> Any:
        self.tape.refuse(ONLY_PRODUCTS)


def _forward(half: bool, tape: Recorder, a: Any, n: int | None = None) -> Spectrum:
    if type(a) in (Spectrum, ComplexValue):
        tape.refuse(ONLY_PRODUCTS)
    size = length_of(tape, a := as_operand(a), "a Fourier transform")
    return Spectrum(tape, extended(a, 0, (n or size) - size, "constant"), half)


def _inverse(half: bool, tape: Recorder, a: Any, n: int | None = None) -> Any:
    if type(a) is not Spectrum or a.half != half:
        tape.refuse(ONLY_PRODUCTS)
    if (n or (a.curve.size // 2 * 2 if half else a.curve.size)) != a.curve.size:
        tape.refuse("it resamples a curve by a Fourier transform")
    return a.curve.copy() if half else ComplexValue(tape, (a.curve.copy(), 0.0))


# By their names in NumPy and in SciPy. Each takes the tape, and then the arguments as the model passed them.
TRANSFORMS: dict[str, Callable[..., Any]] = {
    "fft": partial(_forward, False),
    "rfft": partial(_forward, True),
    "ifft": partial(_inverse, False),
    "irfft": partial(_inverse, True),
}
