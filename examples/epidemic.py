"""Daily cases of an epidemic, whose contact rate fell on a day that is not known. `odeint` is called as usual."""

import numpy as np
from scipy.integrate import odeint

import fastfit as ff

POPULATION, RECOVERY = 1e6, 0.2


def cases(days, before, after, change, first):
    def slopes(state, day):
        susceptible, infected = state
        infections = (before if day < change else after) * susceptible * infected / POPULATION
        return [-infections, infections - RECOVERY * infected]

    susceptible = odeint(slopes, [POPULATION - first, first], np.r_[0, days])[:, 0]
    return -np.diff(susceptible)


days = np.arange(1.0, 91)
counts = np.random.default_rng(0).poisson(cases(days, 0.45, 0.15, 28.4, 10))
result = ff.fit(cases, days, counts, (0.4, 0.1, 25, 20), loss="poisson")
print(result)
before, after = result.params[:2] / RECOVERY
print(f"compiled: {result.compiled}; reproduction number {before:.2f}, then {after:.2f}")
result.plot(xlabel="day", ylabel="new cases").savefig("epidemic.png")
