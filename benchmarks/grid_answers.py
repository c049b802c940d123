"""Whether fastfit's answer in a cell of the grid is as good as its peer's."""

import re

import numpy as np

import fastfit as ff

# Work in which the two minimise different things, or draw different samples.
UNLIKE = re.compile("huber|soft_l1|cauchy|arctan|tukey|absolute|quantile|mm|poisson|ransac|cv", re.IGNORECASE)
# In standard errors of the curve: how far apart two answers may be, and how much further from the truth.
APART, FURTHER = 0.05, 3.0


def params_of(answer):
    """Those of the first fit in it. None if it holds none."""
    if isinstance(answer, np.ndarray):
        return answer if answer.ndim == 1 else answer[0]
    if isinstance(answer, list | tuple):
        return params_of(answer[0])
    if isinstance(answer, ff.Comparison):
        return params_of(answer[answer.best].result)
    if hasattr(answer, "coef_"):
        return np.r_[answer.intercept_, answer.coef_]
    inner = (getattr(answer, name) for name in ("params", "x", "result", "estimator_") if hasattr(answer, name))
    return None if (found := next(inner, None)) is None else params_of(found)


def is_as_good(work, data, ours, theirs):
    """The curves are the same; or ours fits better; or, where their aims differ, it is about as near the truth."""
    if (peer := params_of(theirs)) is None:
        return True
    with np.errstate(all="ignore"):
        curves = np.array([data.curve(params_of(ours)), data.curve(peer)])
    error = data.noise * len(peer) ** 0.5
    if np.linalg.norm(curves[0] - curves[1]) < APART * error:
        return True
    unlike = UNLIKE.search(work)
    first, second = np.nan_to_num(np.linalg.norm(curves - (data.clean if unlike else data.y), axis=1), nan=np.inf)
    return bool(first <= second + FURTHER * error * bool(unlike))
