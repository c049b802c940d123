"""An impedance spectrum: a Randles cell with a constant phase element, weighted by the modulus."""

import numpy as np

import fastfit as ff


def randles(f, series, transfer, warburg, q, alpha):
    s = 2j * np.pi * f
    return series + 1 / (1 / (transfer + warburg / np.sqrt(s)) + q * s**alpha)


f, random = np.geomspace(0.1, 1e5, 30), np.random.default_rng(0)  # hertz
z = randles(f, 12, 150, 40, 2e-5, 0.88) * (1 + random.normal(0, 0.005, (30, 2)) @ [1, 1j])  # ohms

result = ff.fit(randles, f, z, (10, 100, 10, 1e-5, 0.8), sigma=0.005 * abs(z))
print(result)
result.plot().savefig("impedance.png")
