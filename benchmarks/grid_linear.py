"""The same pairs of calls for linear models."""

import numpy as np
import pandas as pd
import statsmodels.api as sm
from sklearn.linear_model import HuberRegressor, Lasso, LassoCV, LinearRegression, RANSACRegressor, Ridge, RidgeCV
from sklearn.model_selection import cross_validate

import fastfit as ff
from benchmarks.grid_work import (
    HUGE,
    LARGE,
)
from benchmarks.problems import contaminated


def regress(peer, **options):
    return lambda d: (lambda: ff.fit(ff.models.linear(), d.x, d.y, **options), lambda: peer(d))


def normal_equations(d):
    inverse = np.linalg.inv(d.with_constant.T @ d.with_constant)
    return inverse @ (d.with_constant.T @ d.y), inverse


def framed(d):
    frame, y = pd.DataFrame(d.x).add_prefix("x"), pd.Series(d.y)
    return lambda: ff.fit(ff.models.linear(), frame, y), lambda: LinearRegression().fit(frame, y)


def lasso(d):
    return regress(lambda d: Lasso(0.05).fit(d.x, d.y), lasso=0.1 * len(d.y))(d)


def linear_consensus(d):
    y, limits = contaminated(d.y, 0.1), {"stop_probability": 0.999, "max_trials": 10_000, "random_state": 0}
    return d.x.shape[1] < 20 and (
        lambda: ff.ransac(ff.models.linear(), d.x, y, threshold=4),
        lambda: RANSACRegressor(residual_threshold=4, **limits).fit(d.x, y),
    )


def linear_validation(d):
    return lambda: ff.cross_validate(ff.models.linear(), d.x, d.y), lambda: cross_validate(LinearRegression(), d.x, d.y)


LINEAR_WORK = {
    "Linear": (regress(normal_equations), HUGE),
    "Linear, on a DataFrame": (framed, HUGE),
    "Ridge": (regress(lambda d: Ridge(1.0).fit(d.x, d.y), ridge=1.0), HUGE),
    "Lasso": (lasso, HUGE),
    '`ridge="cv"`': (regress(lambda d: RidgeCV(np.geomspace(1e-3, 1e3, 50)).fit(d.x, d.y), ridge="cv"), LARGE),
    '`lasso="cv"`': (regress(lambda d: LassoCV().fit(d.x, d.y), lasso="cv"), LARGE),
    "Linear, Huber": (regress(lambda d: HuberRegressor().fit(d.x, d.y), loss="huber"), LARGE),
    "Linear, absolute": (regress(lambda d: sm.QuantReg(d.y, d.with_constant).fit(), loss="absolute"), LARGE),
    "Linear, quantile": (
        regress(lambda d: sm.QuantReg(d.y, d.with_constant).fit(0.75), loss="quantile", quantile=0.75),
        LARGE,
    ),
    "Linear, `ransac`": (linear_consensus, LARGE),
    "Linear, `cross_validate`": (linear_validation, LARGE),
}
