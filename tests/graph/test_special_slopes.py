"""Each special function against SciPy, and its derivative by every operand against mpmath."""

import itertools
import subprocess
import sys

import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

from fastfit.backends.binding import source_of
from fastfit.evaluate.source import FITTED
from fastfit.evaluate.tracing import trace_model
from fastfit.records.settings import Settings

ANY, POSITIVE, UNIT = (-7.3, -0.6, 0.02, 1.4, 9.1), (0.01, 0.7, 3.0, 24.0), (0.003, 0.4, 0.93)
ORDERS, SHAPES, MODULI = (0.3, 1.0, 2.6), (0.2, 1.0, 3.0, 40.5), (-2.0, 1e-7, 0.3, 0.95)


def lower_gamma(a, x):
    return mp.gammainc(a, 0, x, regularized=True)


def lower_beta(a, b, x):
    return mp.betainc(a, b, 0, x, regularized=True)


def inverse(function, name):
    def solved(*operands):
        near = mp.mpf(getattr(special, name)(*map(float, operands)))
        return mp.findroot(lambda x: function(*operands[:-1], x) - operands[-1], (near, near * (1 + 1e-13)))

    return solved


# By SciPy's name: the same in mpmath, and values for each operand.
EXACT = {
    "log_ndtr": (lambda x: mp.log1p(-mp.ncdf(-x)) if x > 0 else mp.log(mp.ncdf(x)), (-900.0, -38.0, *ANY, 20.0)),
    "dawsn": (lambda x: mp.sqrt(mp.pi) / 2 * mp.exp(-x * x) * mp.erfi(x), ANY),
    "erfi": (mp.erfi, ANY),
    "erfinv": (mp.erfinv, UNIT),
    "erfcinv": (lambda q: mp.erfinv(1 - q), UNIT),
    "ndtri": (lambda p: mp.sqrt(2) * mp.erfinv(2 * p - 1), UNIT),
    "owens_t": (
        lambda h, a: mp.quad(lambda t: mp.exp(-h * h * (1 + t * t) / 2) / (1 + t * t), [0, a]) / (2 * mp.pi),
        (-0.7,),
        (0.4, -1.5),
    ),
    "expi": (mp.ei, ANY),
    "exp1": (mp.e1, POSITIVE),
    "spence": (lambda x: mp.polylog(2, 1 - x).real, (0.3, 1.0, 1.6, 9.0)),
    "wrightomega": (lambda x: mp.lambertw(mp.exp(x)), ANY),
    "psi": (mp.digamma, ANY),
    "rgamma": (mp.rgamma, (*ANY, 0.0, -3.0)),
    "beta": (mp.beta, SHAPES, ORDERS),
    "betaln": (lambda a, b: mp.log(mp.beta(a, b)), SHAPES, ORDERS),
    "binom": (mp.binomial, (3.0, 7.7), ORDERS),
    "poch": (mp.rf, SHAPES, ORDERS),
    "gammainc": (lower_gamma, (*SHAPES, 300.0), (*POSITIVE, 45.0, 290.0)),
    "gammaincc": (lambda a, x: mp.gammainc(a, x, regularized=True), (0.2, 3.1, 40.5), POSITIVE),
    "gammaincinv": (inverse(lower_gamma, "gammaincinv"), ORDERS, UNIT),
    "gammainccinv": (inverse(lambda a, x: 1 - lower_gamma(a, x), "gammainccinv"), (2.6,), UNIT),
    "betainc": (lower_beta, SHAPES, ORDERS, UNIT),
    "betaincc": (lambda a, b, x: lower_beta(b, a, 1 - x), (0.6,), ORDERS, UNIT),
    "betaincinv": (inverse(lower_beta, "betaincinv"), (1.7,), (2.6,), UNIT),
    "y0": (lambda x: mp.bessely(0, x), (0.7, 24.0)),
    "y1": (lambda x: mp.bessely(1, x), (0.7, 24.0)),
    "i0": (lambda x: mp.besseli(0, x), ANY),
    "i1": (lambda x: mp.besseli(1, x), (*ANY, 0.0)),
    "i0e": (lambda x: mp.besseli(0, x) * mp.exp(-abs(x)), ANY),
    "i1e": (lambda x: mp.besseli(1, x) * mp.exp(-abs(x)), ANY),
    "k0": (lambda x: mp.besselk(0, x), (0.7, 3.0)),
    "k1": (lambda x: mp.besselk(1, x), (0.7, 3.0)),
    "k0e": (lambda x: mp.besselk(0, x) * mp.exp(x), (0.7, 3.0)),
    "k1e": (lambda x: mp.besselk(1, x) * mp.exp(x), (0.7, 3.0)),
    "jv": (mp.besselj, ORDERS, POSITIVE),
    "yv": (mp.bessely, (0.3, 2.6), POSITIVE),
    "iv": (mp.besseli, ORDERS, POSITIVE),
    "ive": (lambda v, x: mp.besseli(v, x) * mp.exp(-x), ORDERS, POSITIVE),
    "kv": (mp.besselk, (-1.4, 0.3, 2.6, 20.2), (1e-6, *POSITIVE, 400.0)),
    "kve": (lambda v, x: mp.besselk(v, x) * mp.exp(x), (0.3, 2.6), POSITIVE),
    "struve": (mp.struveh, ORDERS, (0.7, 3.0)),
    "modstruve": (mp.struvel, ORDERS, (0.7, 3.0)),
    "ellipk": (mp.ellipk, MODULI),
    "ellipkm1": (lambda p: mp.ellipk(1 - p), UNIT),
    "ellipe": (mp.ellipe, MODULI),
    "ellipkinc": (mp.ellipf, (-0.6, 4.0), MODULI),
    "ellipeinc": (mp.ellipe, (-0.6, 4.0), MODULI),
    "elliprd": (mp.elliprd, (0.3,), (1.0,), (2.6,)),
    "hyp0f1": (mp.hyp0f1, ORDERS, (-3.0, 0.7)),
    "hyp1f1": (mp.hyp1f1, (-0.5, 1.3), ORDERS, (-3.0, 0.7)),
    "hyp2f1": (mp.hyp2f1, (0.5,), (1.3,), ORDERS, (-0.4, 0.7)),
    "hyperu": (mp.hyperu, (1.3,), (0.4,), (0.7, 3.0)),
    "copysign": (lambda a, b: abs(a) * mp.sign(b), (-0.6, 1.4), (-2.0, 3.0)),
}
CASES = {name: (getattr(special, name, None) or getattr(np, name), *rest) for name, rest in EXACT.items()}
CASES["expn"] = (lambda x: special.expn(0, x) + special.expn(3, x), lambda x: mp.expint(0, x) + mp.expint(3, x), UNIT)


@pytest.mark.parametrize("name", CASES)
def test_value_and_derivatives(name):
    function, exact, *values = CASES[name]
    rows = np.array(list(itertools.product(*values))).T.copy()

    def model(x, *shifts):
        return function(*(row + shift for row, shift in zip(x, shifts, strict=True)))

    traced = trace_model(model, tuple(rows), len(rows), None)
    table = source_of(traced, rows[0].shape, [np.zeros(rows.shape[1]), None, None]).table(
        Settings(), np.zeros(len(rows)), True
    )
    assert_allclose(table[FITTED], function(*rows), rtol=1e-12)
    with mp.workdps(25):
        for point, column in zip(rows.T.tolist(), table.T, strict=True):
            true = [float(mp.diff(exact, point, order).real) for order in np.eye(len(rows), dtype=int).tolist()]
            assert_allclose(column[: len(rows)], true, rtol=1e-9, atol=1e-13 * abs(column[FITTED]), err_msg=str(point))


def test_cached_code_finds_scipy_in_another_process():
    script = (
        "import numpy as np, fastfit as ff; from scipy.special import gammainc; x = np.linspace(0.1, 9, 30);"
        "result = ff.fit(lambda x, a, b: gammainc(a, x / b), x, gammainc(3, x / 1.2), (2.5, 1));"
        "assert result.compiled and np.allclose(result.params, (3, 1.2))"
    )
    for _ in range(2):
        assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
