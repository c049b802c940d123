"""Binding at three doses. No one curve determines the rates, and all three together do."""

import numpy as np

import fastfit as ff


def response(t, top, k_on, k_off, dose):
    return top * dose / (dose + k_off / k_on) * (1 - np.exp(-(k_on * dose + k_off) * t))


t, random = np.linspace(0, 300, 100), np.random.default_rng(0)  # seconds
curves = {dose: random.normal(response(t, 120, 2e5, 4e-3, dose), 1.0) for dose in (1e-8, 5e-8, 2.5e-7)}  # molar

result = ff.fit_joint({f"{dose:g} M": ff.Term(response, t, y, fixed={"dose": dose}) for dose, y in curves.items()})
print(result)
print("K_D = {:.3g} +/- {:.1g} M".format(*result.derived(lambda k_on, k_off: k_off / k_on)))
result.plot(xlabel="time (s)", ylabel="response").savefig("kinetics.png")
