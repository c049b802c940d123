"""A gold 4f doublet on a sloping background: the areas are as 4 to 3, and the splitting and the shape are common."""

import numpy as np

import fastfit as ff

peak = ff.models.pseudo_voigt_peak
model = ff.Model(peak, "f7") + ff.Model(peak, "f5") + ff.models.line
energy = np.linspace(80, 92, 240)  # eV
counts = np.random.default_rng(0).poisson(model(energy, 4000, 84, 0.9, 0.4, 3000, 87.67, 0.9, 0.4, -1400, 20))

tied = {
    "f5_area": lambda f7_area: 0.75 * f7_area,
    "f5_center": lambda f7_center: f7_center + 3.67,
    "f5_fwhm": lambda f7_fwhm: f7_fwhm,
    "f5_fraction": lambda f7_fraction: f7_fraction,
}
result = ff.fit(model, energy, counts, loss="poisson", tied=tied)
print(result)
result.plot(xlabel="binding energy (eV)", ylabel="counts").savefig("doublet.png")
