"""A simulation that refits at every step, inside its own compiled loop.

A lifetime drifts at random. Each step counts photons in 32 bins and refits the decay from the last
step's answer. If the errors are right, the pulls (error over standard error) are a standard normal.
"""

import numba
import numpy as np

import fastfit as ff


def decay(t, amplitude, lifetime, background):
    return amplitude * np.exp(-t / lifetime) + background


@numba.njit
def simulate(fitter, steps):
    np.random.seed(0)
    times, counts = np.linspace(0, 10, 32), np.empty(32)
    params, cov = np.array([400.0, 1.5, 5.0]), np.empty((3, 3))
    lifetime, pulls = 2.0, np.full(steps, np.nan)
    for step in range(steps):
        lifetime += 0.01 * (2 - lifetime) + 0.02 * np.random.randn()
        for i in range(len(times)):
            counts[i] = np.random.poisson(500 * np.exp(-times[i] / lifetime) + 10)
        if fitter.solve(times, counts, params, cov=cov) == 0:
            pulls[step] = (params[1] - lifetime) / np.sqrt(cov[1, 1])
    return pulls


pulls = simulate(ff.Fitter(decay, loss="poisson"), 50_000)
print(f"{np.isfinite(pulls).sum()} of {len(pulls)} fits converged")
print(f"pulls of the lifetime: mean {np.nanmean(pulls):.3f}, standard deviation {np.nanstd(pulls):.3f}")
