"""Hard problems, with the answers that they should get."""

from functools import partial

import mpmath
import numpy as np
import statsmodels.api as sm
from scipy.optimize import linprog

from fastfit import Status
from tests.api.every_route import ANY, NO_FREEDOM, UNDETERMINED, Answer, Case, ask, scipy_keywords
from tests.routes import NOISE, START, X, Y, by_scipy, decay


def fails(status):
    return lambda case: Answer(status)


def scipy_answer(model, x, y, p0, **keywords):
    params, cov = by_scipy(model, x, y, p0, **keywords)
    return Answer(params=params, stderr=np.sqrt(cov.diagonal()))


def as_scipy(case, **changes):
    case = case._replace(**changes)
    return scipy_answer(case.model, case.x, case.y, case.p0, **scipy_keywords(case))


def with_errors_of_fit(case, params, warning=None):
    """For errors that no peer defines as the manual does."""
    return Answer(params=params, stderr=ask("fit", case).stderr, warning=warning)


def in_units(x=1.0, y=1.0, expect=None, sigma=None):
    """The usual decay in other units, which scale the answer and change nothing else."""
    units = np.array([y, 1 / x, y])

    def scaled(case):
        usual = scipy_answer(decay, X, Y, START)
        return Answer(params=usual.params * units, stderr=usual.stderr * units)

    return Case(expect or scaled, x=X * x, y=Y * y, p0=tuple((START * units).tolist()), sigma=sigma)


def exactly(case):
    """Linear least squares in 100 digits, to a tolerance that only a refined solution meets."""
    with mpmath.workdps(100):
        design = mpmath.matrix([[case.model(mpmath.mpf(x), *unit) for unit in np.eye(3).tolist()] for x in case.x])
        y, inverse = mpmath.matrix(case.y.tolist()), (design.T * design) ** -1
        params = inverse * design.T * y
        variance = mpmath.norm(y - design * params) ** 2 / (len(y) - 3)
        stderr = [mpmath.sqrt(variance * inverse[k, k]) for k in range(3)]
    return Answer(params=np.array(list(params), float), stderr=np.array(stderr, float), rtol=1e-10)


def without_c(case):
    """The fit of a and b alone."""
    free = scipy_answer(lambda x, a, b: case.model(x, a, b, case.p0[2]), case.x, case.y, case.p0[:2])
    return Answer(params=[*free.params, case.p0[2]], stderr=[*free.stderr, 0.0])


def only_b(case):
    """Either of a and c can make up for the other. Each still takes a degree of freedom."""
    rest, points = without_c(case), len(case.y)
    stderr = rest.stderr[1] * np.sqrt((points - 2) / (points - 3))
    return Answer(params=[ANY, rest.params[1], ANY], stderr=[np.inf, stderr, np.inf], warning=UNDETERMINED)


def through_the_points(case):
    return with_errors_of_fit(case, as_scipy(case, sigma=1.0).params, NO_FREEDOM)


def without_the_gap(case):
    return scipy_answer(decay, X[~np.isnan(case.y)], Y[~np.isnan(case.y)], START)


def robustly(case):
    return with_errors_of_fit(case, as_scipy(case).params)


def as_rlm(norm, case):
    peer = sm.RLM(case.y, np.vander(case.x, 3, increasing=True), norm).fit(tol=1e-13, maxiter=500, conv="coefs")
    return Answer(params=peer.params, stderr=peer.bse)


def as_linear_program(case):
    dual = linprog(-case.y, A_eq=np.vander(case.x, 3, increasing=True).T, b_eq=np.zeros(3), bounds=(-1, 1))
    return with_errors_of_fit(case, -dual.eqlin.marginals)


def as_glm(case):
    peer = sm.GLM(case.y, np.vander(case.x, 3, increasing=True), sm.families.Poisson()).fit(tol=1e-13)
    return Answer(params=peer.params, stderr=peer.bse)


# The cases


def peak(x, a, b, c):
    return a * np.exp(-(((x - b) / c) ** 2))


def root(x, a, b, c):
    return a * np.sqrt(x + b) + c


def redundant(x, a, b, c):
    return a * np.exp(-b * x + c)


def quadratic(x, a, b, c):
    return a + b * x + c * x**2


def log_quadratic(x, a, b, c):
    return np.exp(a + b * x + c * x**2)


def dependent(x, a, b, c):
    return a + b * x + 2 * c


def nearly_dependent(x, a, b, c):
    """At small whole numbers its columns are exact, so any error is the solver's."""
    return a + b * x + c * (x + x**3 / 2**34)


def with_value(values, value):
    return np.where(np.arange(len(values)) == 4, value, values)


def with_loss(loss):
    return Case(robustly, y=Y + OUTLIERS, options={"loss": loss, "scale": 0.01, "tuning": 2.0})


def with_own_scale(loss, expect):
    return Case(expect, quadratic, y=quadratic(X, *START) + NOISE + OUTLIERS, options={"loss": loss})


INDEX = np.arange(30.0)
OUTLIERS = 0.3 * (INDEX % 11 == 5)
PEAK = peak(X, 3, 2, 0.5) + NOISE
COUNTS = np.random.default_rng(0).poisson(log_quadratic(X, 2, 1, -0.5)).astype(float)
INVALID_DATA, INVALID_START = fails(Status.INVALID_DATA), fails(Status.INVALID_START)

CASES = {
    "ordinary": Case(as_scipy),
    "ordinary, with sigma": Case(as_scipy, sigma=0.02),
    # Bad starts
    "start is NaN": Case(INVALID_START, p0=(2.0, np.nan, 0.1)),
    "start outside the bounds": Case(INVALID_START, options={"bounds": (0, [9, 0.5, 9])}),
    "start outside the domain": Case(fails(Status.NOT_FINITE), root, p0=(1.0, -2.0, 0.0)),
    "start overflows": Case(fails(Status.NOT_FINITE), p0=(2.0, -500.0, 0.1)),
    "start far off": Case(partial(as_scipy, p0=START), p0=(500.0, 8.0, -100.0)),
    "start without effect": Case(partial(as_scipy, p0=(3, 2, 0.5)), peak, y=PEAK, p0=(1.0, 50.0, 0.5)),
    "max_iter": Case(fails(Status.MAX_ITERATIONS), p0=(9.0, 9.0, 9.0), options={"max_iter": 2}),
    # Extreme scales: the limit of y, and of y/sigma, is 1e±130
    "y 1e140": in_units(y=1e140, expect=INVALID_DATA),
    "y 1e-140": in_units(y=1e-140, expect=INVALID_DATA),
    "y 1e160": in_units(y=1e160, expect=INVALID_DATA),
    "y 1e-132": in_units(y=1e-132, expect=INVALID_DATA),
    "y 1e140, linear": Case(INVALID_DATA, quadratic, y=Y * 1e140),
    "one y 1e140": Case(INVALID_DATA, y=with_value(Y, 1e140)),
    "y/sigma 1e140": in_units(y=1e70, sigma=1e-70, expect=INVALID_DATA),
    "y/sigma 1e-140": in_units(y=1e-70, sigma=1e70, expect=INVALID_DATA),
    "y 1e100": in_units(y=1e100),
    "y 1e-100": in_units(y=1e-100),
    "x 1e100": in_units(x=1e100),
    "x 1e-100": in_units(x=1e-100),
    "x 1e40, y 1e100": in_units(x=1e40, y=1e100),
    "x 1e100, y 1e-100": in_units(x=1e100, y=1e-100),
    "x 1e-100, y 1e100": in_units(x=1e-100, y=1e100),
    "x 1e-40, y 1e-100": in_units(x=1e-40, y=1e-100),
    # Ill conditioning
    "polynomial in years": Case(exactly, quadratic, 2000 + INDEX),
    "polynomial in day numbers": Case(exactly, quadratic, 60_000 + INDEX),
    "polynomial in timestamps": Case(exactly, quadratic, 1.7e9 + 60 * INDEX),
    "nearly dependent columns": Case(exactly, nearly_dependent, INDEX),
    # Undetermined parameters
    "redundant parameter": Case(only_b, redundant),
    "dependent columns": Case(only_b, dependent),
    # Constraints
    "active bound": Case(as_scipy, options={"bounds": (0, [9, 1.2, 9])}),
    "active bound, linear": Case(as_scipy, quadratic, options={"bounds": (-9, [9, 9, 0.15])}),
    "start on a bound": Case(as_scipy, p0=(2.0, 1.0, 0.0), options={"bounds": (0, 9)}),
    "fixed parameter": Case(without_c, p0=(2.0, 1.0, 0.4), options={"fixed": {"c": 0.4}}),
    # Few points
    "no freedom": Case(through_the_points, x=X[::10], y=Y[::10]),
    "no freedom, with sigma": Case(as_scipy, x=X[::10], y=Y[::10], sigma=0.02),
    "no freedom, linear": Case(through_the_points, quadratic, X[::10], Y[::10]),
    "too few points, linear": Case(fails(Status.TOO_FEW_POINTS), quadratic, X[:2], Y[:2]),
    "too few points": Case(fails(Status.TOO_FEW_POINTS), x=X[:2], y=Y[:2]),
    # Bad data
    "NaN in y": Case(INVALID_DATA, y=with_value(Y, np.nan)),
    "NaN in x": Case(INVALID_DATA, x=with_value(X, np.nan)),
    "infinity in x": Case(INVALID_DATA, x=with_value(X, np.inf)),
    "sigma of zero": Case(INVALID_DATA, sigma=0.0),
    "NaN omitted": Case(without_the_gap, y=with_value(Y, np.nan), options={"nan_policy": "omit"}),
    "negative count": Case(INVALID_DATA, y=with_value(COUNTS, -1), options={"loss": "poisson"}),
    # Losses
    **{loss: with_loss(loss) for loss in ("huber", "soft_l1", "cauchy", "arctan")},
    "huber, own scale": with_own_scale("huber", partial(as_rlm, sm.robust.norms.HuberT())),
    "tukey, own scale": with_own_scale("tukey", partial(as_rlm, sm.robust.norms.TukeyBiweight())),
    "absolute": with_own_scale("absolute", as_linear_program),
    "poisson": Case(as_glm, log_quadratic, y=COUNTS, p0=(1.0, 0.5, -0.2), options={"loss": "poisson"}),
}


# The differences that the manual gives a reason for
