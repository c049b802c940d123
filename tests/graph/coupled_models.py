"""Each rule for coupled points, in a model of three parameters. They all return a value for each of the 23 points."""

import numpy as np
from scipy import fft, integrate, interpolate, ndimage, signal  # noqa: F401 (the rules name them)

N = 23
X = np.linspace(0.2, 3, N) ** 1.2
PARAMS = (1.3, 0.7, 0.45)
SHORT, EVEN, LONG = np.array([0.2, 0.5, 0.1, 0.4, 0.3]), np.array([0.1, 0.6, 0.3, 0.2]), np.cos(np.arange(150) / 9)
MATRIX, FINE = np.sin(np.arange(N * 37).reshape(N, 37)), np.linspace(0, 4, 37)
ORDER, FOLD = np.arange(N) * 7 % N, np.random.default_rng(0).normal(size=(N, 400))

# Expressions in the curve u at x, v on the fine grid, and the parameters. Each item of one counts at every point.
RULES = [
    *(
        f"np.convolve(u, {other}, {mode!r})"
        for other in ("SHORT", "EVEN", "LONG")
        for mode in ("full", "same", "valid")
    ),
    *(f"np.correlate(u, {other}, {mode!r})" for other in ("EVEN", "LONG") for mode in ("full", "same", "valid")),
    *(f"np.correlate({other}, u, 'same')" for other in ("SHORT", "EVEN")),
    *(f"signal.fftconvolve(u, {other}, {mode!r})" for other in ("EVEN", "LONG") for mode in ("full", "same", "valid")),
    *("signal.convolve(EVEN, u, mode='same', method='direct')", "signal.oaconvolve(u, SHORT)"),
    *(
        "signal.correlate(u, EVEN, 'same')",
        "np.convolve(u, v)[3:30]",
        "np.convolve(u, u)",
        "np.convolve(u, [b, c, 0.5])",
    ),
    *("(2 * np.convolve(LONG, u) + c)[5:40]", "np.convolve(np.convolve(u, v), SHORT, 'valid')"),
    *("np.convolve(np.tile(v, 5), LONG)[::-1][100:]", "np.convolve(a + 0 * x, SHORT)", "np.convolve(x, [a, b])"),
    *(
        f"ndimage.{call}, mode={mode!r}, cval=0.3)"
        for call in (
            "gaussian_filter1d(u, 1.7",
            "gaussian_filter1d(u, 3 * c",
            "gaussian_filter(u, 31 * c",
            "convolve1d(u, EVEN",
        )
        for mode in ("reflect", "mirror", "nearest", "wrap", "constant")
    ),
    *("ndimage.gaussian_filter1d(x, 2 * c, truncate=2.5)", "ndimage.gaussian_filter1d(u, 2, order=1)"),
    *("ndimage.gaussian_filter(u, 2.2, mode='constant')", "ndimage.convolve(u, v[:6], origin=1)"),
    *("ndimage.correlate1d(u, EVEN, origin=-1)", "ndimage.correlate(u, SHORT)", "ndimage.convolve1d(u, LONG)"),
    *(
        "ndimage.uniform_filter1d(u, 4)",
        "ndimage.uniform_filter(u, 5, mode='nearest')",
        "signal.savgol_filter(u, 7, 2)",
    ),
    *(
        "np.real(np.fft.ifft(np.fft.fft(u) * np.fft.fft(x)))",
        "np.fft.irfft(np.fft.rfft(EVEN, 40) * np.fft.rfft(u, 40) * c)",
    ),
    *("np.fft.ifft(np.fft.fft(u) * np.conj(np.fft.fft(v, N))).real", "fft.irfft(fft.rfft(u) * fft.rfft(x), N)"),
    *(
        "np.cumsum(u)",
        "u.cumsum()",
        "np.add.accumulate(u)",
        "np.cumprod(1 + c * u)",
        "np.maximum.accumulate(np.sin(5 * u))",
    ),
    *("integrate.cumulative_trapezoid(u, x, initial=0)", "integrate.cumulative_trapezoid(v, dx=c)"),
    *("integrate.cumulative_trapezoid(x, u)", "integrate.cumulative_simpson(u, x=x, initial=0.5)"),
    *("np.diff(u)", "np.diff(u, 2)", "np.diff(u, prepend=0)", "np.diff(u, append=c)", "np.ediff1d(u, to_begin=b)"),
    *(
        "np.gradient(u)",
        "np.gradient(u, c)",
        "np.gradient(u, x)",
        "np.gradient(u, x, edge_order=2)",
        "np.gradient(x, c * x + b * x**2)",
    ),
    *(
        "np.roll(u, 3)",
        "np.flip(u)",
        "np.tile(u, 2)",
        "np.repeat(u, 2)",
        "np.delete(u, 4)",
        "np.insert(u, 0, c)",
        "np.fft.fftshift(u)",
    ),
    *(f"np.pad(u, (3, 30), {mode!r})" for mode in ("constant", "edge", "reflect", "symmetric", "wrap")),
    *("np.pad(u, 2, constant_values=c)", "np.pad(u, 2, constant_values=(1, c))", "np.pad(u.reshape(1, -1), 1).ravel()"),
    *(
        "u[1:] - u[:-1]",
        "u[::-2]",
        "u[ORDER]",
        "u[[1, 1, -2]]",
        "u - u[0]",
        "u / u[-1]",
        "u - u[np.argmin(u)]",
        "np.take(u, ORDER)",
    ),
    *(
        "np.concatenate([[0], np.cumsum(u)])",
        "np.append(np.diff(u), c)",
        "np.r_[0, np.cumsum(u), b]",
        "np.hstack([u[:5], v[3:]])",
    ),
    *(
        "u / u.sum()",
        "u / np.sum(v)",
        "u / sum(u)",
        "u - u.mean()",
        "u / np.max(u)",
        "u / max(u)",
        "u - u.min()",
        "u / np.ptp(u)",
    ),
    *("u / np.nanmax(u)", "u / np.nansum(u)", "u / u.std()", "u / np.var(u, ddof=1)", "u / np.linalg.norm(u)"),
    *(
        "u - np.average(x, weights=u)",
        "u / np.trapezoid(u, x)",
        "u / np.trapezoid(v, dx=0.1)",
        "u / integrate.trapezoid(x, u)",
    ),
    *(
        "u / integrate.simpson(u, x=x)",
        "u / u[x > 1].sum()",
        "u / u[u > 0.5].mean()",
        "u if u.max() < 9 else -u",
        "np.outer(x, v).sum(axis=1)",
        "u / np.dot(u, x)",
        "u / (u @ u)",
        "u / u[5:9].mean()",
    ),
    *(
        "MATRIX @ v",
        "MATRIX.dot(v)",
        "np.dot(u, MATRIX)",
        "u @ MATRIX",
        "np.einsum('ij,j->i', MATRIX, v)",
        "(MATRIX * v).sum(axis=1)",
    ),
    *("np.exp(-c * MATRIX) @ v", "v[:36].reshape(12, 3).mean(axis=1)", "v[:36].reshape(3, 12).sum(0)"),
    *(
        "np.trapezoid(np.exp(-x[:, None] * v), FINE, axis=1)",
        "np.bincount(ORDER // 2, u)",
        "np.add.reduceat(v, [0, 4, 5, 20])",
    ),
    *(
        "np.interp(x, FINE, v)",
        "np.interp(x - c, FINE, v)",
        "np.interp(x, FINE + c, v, left=0, right=b)",
        "np.interp(x, FINE * a, FINE**2)",
    ),
    *("u / np.interp(1.5, FINE, v)", "u / np.interp(c, FINE, v)", "interpolate.interp1d(FINE[::-1], v)(x)"),
    *(
        "interpolate.interp1d(FINE + c, v, fill_value='extrapolate')(x)",
        "interpolate.interp1d(FINE, v, kind='cubic')(x)",
    ),
    *(
        "interpolate.interp1d(FINE, v, bounds_error=False, fill_value=(0, 1))(2 * x - c)",
        "interpolate.CubicSpline(FINE, v)(x)",
    ),
    *(
        "signal.lfilter([1 - c], [1, -c], u)",
        "signal.lfilter([b, 0.2, c], [2, -c, 0.1], x)",
        "signal.lfilter(SHORT, 2, u)",
    ),
    *("signal.lfilter([1], [1, -0.5], u, zi=[c])[0]", "signal.lfilter([a], [1, -c], u, zi=[0.1])[1] * x"),
]
TEMPLATE = """
def model(x, a, b, c):
    u, v = a * np.exp(-b * x) * (x + c), b / (1 + (FINE - a) ** 2) + c * FINE
    result = {}
    return FOLD[:, : len(result)] @ result
"""


def model_of(expression):
    scope = dict(globals())
    exec(TEMPLATE.format(expression), scope)
    return scope["model"]


def washout(t, gain, tau, start):
    keep = np.exp(-np.diff(t) / tau)
    y = np.zeros(len(t))
    y[0] = start
    for i in range(1, len(t)):
        y[i] = keep[i - 1] * y[i - 1] + gain * (1 - keep[i - 1]) * LONG[i]
    return y


def logistic_by_euler(t, rate, limit, start):
    sizes = [start]
    for step in np.diff(t):
        sizes.append(sizes[-1] + step * rate * sizes[-1] * (1 - sizes[-1] / limit))
    return np.array(sizes)


def epidemic_by_euler(t, contact, recovery, first):
    healthy, ill, out = 1.0, 0.1 * first, np.empty_like(t)
    for i in range(len(t)):
        out[i] = ill
        new = 0.3 * contact * healthy * ill
        healthy, ill = healthy - new, ill + new - 0.3 * recovery * ill
    return out


def second_order(t, a, b, c):
    y = np.ones_like(t) * c
    for i in range(2, len(t)):
        y[i] = b * y[i - 1] - 0.3 * y[i - 2] + a * np.sin(t[i])
    return y


def with_a_dose(t, a, b, c):
    hidden, level, levels = a, 0.0, []
    for time in t:
        if time > 1.5:
            level += c
        level, hidden = level * b + hidden, hidden * c
        levels.append(level)
    return np.asarray(levels)


def backward(t, a, b, c):
    y = a * np.exp(-c * t)
    for i in range(len(t) - 2, -1, -1):
        y[i] += b * y[i + 1]
    return y / y[0]


def two_in_turn(t, a, b, c):
    first, second = np.zeros(len(t)), np.zeros(len(t))
    for i in range(1, len(t)):
        first[i] = b * first[i - 1] + a * t[i]
    for i in range(1, len(t)):
        second[i] = c * second[i - 1] + first[i]
    return np.convolve(second, SHORT, "same") + first


def integral_at_each_point(t, a, b, c):
    y = np.zeros_like(t)
    for i in range(1, len(t)):
        y[i] = a * np.trapezoid(LONG[: i + 1] * np.exp(-b * (t[i] - t[: i + 1])), t[: i + 1])
    return y + c


def sum_over_a_curve(t, a, b, c):
    curve = a * np.exp(-b * t)
    return np.array([np.sum(curve[: i + 1] * np.cos(c * t[i] * t[: i + 1])) for i in range(len(t))])


def written_by_slices(t, a, b, c):
    u, y = a * np.exp(-b * t), np.zeros_like(t)
    y[1:] = np.cumsum(u[1:] + u[:-1])
    y[-3:] *= c
    y[ORDER[:4]] += u[:4]
    y[0] = c
    return y


PROGRAMS = [washout, logistic_by_euler, epidemic_by_euler, second_order, with_a_dose, backward, two_in_turn]
PROGRAMS += [integral_at_each_point, sum_over_a_curve, written_by_slices]
