"""The exact minimum of a bounded or penalised polynomial, by trying every face in 150 digits."""

import itertools

import mpmath
import numpy as np


def exact_minimum(x, y, degree, lower=-np.inf, upper=np.inf, ridge=0, lasso=0):
    """The coefficients and the curve. The intercept has no penalty."""
    count = degree + 1
    lower, upper = (np.broadcast_to(side, count).tolist() for side in (lower, upper))
    with mpmath.workdps(150):
        design = np.array([[mpmath.mpf(value) ** k for k in range(count)] for value in x.tolist()])
        curvature, pull = design.T @ design + np.diag([0] + [mpmath.mpf(ridge)] * degree), y.astype(object) @ design
        states = [
            [("free", sign) for sign in ((1, -1) if lasso and k else (0,)) if lower[k] < upper[k]]
            + [("held", value) for value in {lower[k], upper[k], 0 if lasso and k else np.inf} if np.isfinite(value)]
            for k in range(count)
        ]
        found = []
        for face in itertools.product(*states):
            free = [k for k, (state, _) in enumerate(face) if state == "free"]
            params = np.array([mpmath.mpf(0 if state == "free" else value) for state, value in face])
            if free:
                right = (pull - curvature @ params)[free] - [mpmath.mpf(lasso) * face[k][1] / 2 for k in free]
                sizes = np.array([mpmath.sqrt(curvature[k, k]) for k in free])
                scaled = mpmath.matrix((curvature[np.ix_(free, free)] / sizes / sizes[:, None]).tolist())
                params[free] = np.array(list(mpmath.lu_solve(scaled, (right / sizes).tolist()))) / sizes
            if all(low <= value <= high for low, value, high in zip(lower, params, upper, strict=True)):
                found.append((params @ (curvature @ params - 2 * pull) + lasso * sum(abs(params[1:])), params))
        params = min(found, key=lambda each: each[0])[1]
        return params.astype(float), (design @ params).astype(float)
